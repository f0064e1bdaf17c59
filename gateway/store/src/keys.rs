//! Where each record lives in the metadata store.
//!
//! An object key is stored with one added to each byte and a zero after it. UTF-8 has no 0xFF, so this keeps
//! the byte order, and everything about one key sorts together, before any longer key.

use nunatak_meta::{KeyRange, Millis, PAYLOAD_PREFIX};

use crate::body::BodyId;
use crate::limits::MAX_KEY_BYTES;
use crate::{Result, StoreError, Tier, UploadId};

pub const BUCKETS: u8 = b'b';
pub const DUE: u8 = b'd';
pub const EVENTS: u8 = b'e';
pub const GARBAGE: u8 = b'g';
pub const HOLDS: u8 = b'h';
pub const INTENTS: u8 = b'i';
pub const KMS_KEYS: u8 = b'k';
pub const PLACEMENTS: u8 = b'l';
pub const MOVES: u8 = b'm';
const NOTES: u8 = b'n';
pub const OBJECTS: u8 = b'o';
const PARTS: u8 = b'p';
pub const RESCANS: u8 = b'q';
pub const REFERENCES: u8 = b'r';
pub const RUNS: u8 = b's';
pub const UPLOADS: u8 = b'u';
/// Bodies that have moved, and still have a copy where they were written.
pub const VACATED: u8 = b'v';
pub const DISCARDS: u8 = b'x';
// `y` and `z` are laid out in `replication/rows.rs`.

fn join(space: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut key = Vec::with_capacity(64);
    key.push(space);
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

pub fn bucket(name: &str) -> Vec<u8> {
    join(BUCKETS, &[name.as_bytes()])
}

pub fn objects(bucket: u64) -> Vec<u8> {
    join(OBJECTS, &[&bucket.to_be_bytes()])
}

pub fn uploads(bucket: u64) -> Vec<u8> {
    join(UPLOADS, &[&bucket.to_be_bytes()])
}

/// What the rows of every key that starts with `prefix` start with. No key is long enough for a cut to show.
pub fn under(mut space: Vec<u8>, prefix: &str) -> Vec<u8> {
    space.extend(prefix.bytes().take(MAX_KEY_BYTES + 1).map(|byte| byte + 1));
    space
}

/// What the rows of exactly `key` start with.
pub fn of(space: Vec<u8>, key: &str) -> Vec<u8> {
    let mut row = under(space, key);
    row.push(0);
    row
}

/// Splits what follows a space's prefix into the object key and the rest.
pub fn split(row: &[u8]) -> Result<(String, &[u8])> {
    let damaged = || StoreError::Damaged("an index row has a malformed key".into());
    let end = row.iter().position(|&byte| byte == 0).ok_or_else(damaged)?;
    let key = String::from_utf8(row[..end].iter().map(|byte| byte - 1).collect()).map_err(|_| damaged())?;
    Ok((key, &row[end + 1..]))
}

/// The newest version of a key.
pub fn head(bucket: u64, key: &str) -> Vec<u8> {
    of(objects(bucket), key)
}

/// Older versions follow the head, newest first.
pub fn older(head: &[u8], sequence: u64) -> Vec<u8> {
    [head, &(!sequence).to_be_bytes()].concat()
}

pub fn upload(bucket: u64, key: &str, id: UploadId) -> Vec<u8> {
    [of(uploads(bucket), key).as_slice(), &id.0].concat()
}

pub fn parts(id: UploadId) -> Vec<u8> {
    join(PARTS, &[&id.0])
}

pub fn part(id: UploadId, number: u32) -> Vec<u8> {
    join(PARTS, &[&id.0, &number.to_be_bytes()])
}

pub fn references(body: BodyId) -> Vec<u8> {
    join(REFERENCES, &[&body.to_bytes()])
}

pub fn payload(body: BodyId) -> Vec<u8> {
    join(PAYLOAD_PREFIX, &[&body.to_bytes()])
}

/// A row of [`GARBAGE`] or [`VACATED`].
pub fn dropped(space: u8, time: Millis, body: BodyId) -> Vec<u8> {
    join(space, &[&time.max(0).to_be_bytes(), &body.to_bytes()])
}

/// A row of [`MOVES`] or [`DISCARDS`].
pub fn queued(space: u8, tier: Tier, time: Millis, id: BodyId) -> Vec<u8> {
    join(space, &[&[tier as u8], &time.max(0).to_be_bytes(), &id.to_bytes()])
}

pub fn time_queued(row: &[u8]) -> Millis {
    row.get(2..).and_then(|rest| rest.first_chunk()).map_or(0, |time| Millis::from_be_bytes(*time))
}

/// The rows that have a time from `first` to `last` after `prefix`.
pub fn between(prefix: &[u8], first: Millis, last: Millis) -> KeyRange {
    let at = |time: Millis| [prefix, time.max(0).to_be_bytes().as_slice()].concat();
    KeyRange { start: at(first), end: at(last.saturating_add(1)) }
}

pub fn due(time: Millis, bucket: u64, key: &str, upload: Option<UploadId>) -> Vec<u8> {
    let mut row = of(join(DUE, &[&time.max(0).to_be_bytes(), &bucket.to_be_bytes()]), key);
    row.extend(upload.into_iter().flat_map(|id| id.0));
    row
}

pub fn rescan(bucket: u64) -> Vec<u8> {
    join(RESCANS, &[&bucket.to_be_bytes()])
}

pub fn placement(body: BodyId) -> Vec<u8> {
    join(PLACEMENTS, &[&body.to_bytes()])
}

pub fn intent(copy: BodyId) -> Vec<u8> {
    join(INTENTS, &[&copy.to_bytes()])
}

pub fn note(name: &str) -> Vec<u8> {
    join(NOTES, &[name.as_bytes()])
}

pub fn run(run: u64) -> Vec<u8> {
    join(RUNS, &[&run.to_be_bytes()])
}

pub fn kms_key(name: &str) -> Vec<u8> {
    join(KMS_KEYS, &[name.as_bytes()])
}

pub fn events(target: &str) -> Vec<u8> {
    join(EVENTS, &[target.as_bytes(), &[0]])
}
