//! Where replication's rows live. All of a destination's, but for its route, share one prefix.

use nunatak_meta::Millis;

use super::Identity;
use crate::{Result, StoreError, keys};

const QUEUES: u8 = b'y';
pub const ROUTES: u8 = b'z';

/// Where the walk of existing versions goes on.
pub const BACKFILL: u8 = b'b';
pub const LAST_ERROR: u8 = b'e';
/// The versions that were refused, by key.
pub const FAILED: u8 = b'f';
/// The versions that wait, by key and oldest first.
pub const BY_KEY: u8 = b'k';
/// The counts, and after them the changes to them that are not yet added in.
pub const TALLY: u8 = b'n';
/// Where the walk of failed versions goes on.
pub const RETRY: u8 = b'r';
/// The versions that wait, by the time they were queued.
pub const BY_TIME: u8 = b't';

pub fn route(destination: u64) -> Vec<u8> {
    [&[ROUTES][..], &destination.to_be_bytes()].concat()
}

pub fn all(destination: u64) -> Vec<u8> {
    [&[QUEUES][..], &destination.to_be_bytes()].concat()
}

pub fn space(destination: u64, kind: u8) -> Vec<u8> {
    let mut row = all(destination);
    row.push(kind);
    row
}

pub fn at(destination: u64, kind: u8, time: Millis) -> Vec<u8> {
    let mut row = space(destination, kind);
    row.extend(time.max(0).to_be_bytes());
    row
}

pub(super) fn version(prefix: Vec<u8>, key: &str, identity: Identity) -> Vec<u8> {
    let mut row = keys::of(prefix, key);
    row.extend(identity.sequence.to_be_bytes());
    row.extend(identity.nonce.to_be_bytes());
    row
}

/// What [`space`] gives is this long.
const SPACE_BYTES: usize = 10;

fn damaged() -> StoreError {
    StoreError::Damaged("a row of a replication queue has a malformed key".into())
}

fn split(rest: &[u8]) -> Result<(String, Identity)> {
    let (key, identity) = keys::split(rest)?;
    let number = u128::from_be_bytes(identity.try_into().map_err(|_| damaged())?);
    Ok((key, Identity { sequence: (number >> 64) as u64, nonce: number as u64 }))
}

/// Of a row of [`BY_KEY`] or [`FAILED`].
pub(super) fn key_and_version(row: &[u8]) -> Result<(String, Identity)> {
    split(row.get(SPACE_BYTES..).ok_or_else(damaged)?)
}

/// Of a row of [`BY_TIME`].
pub fn time_and_key(row: &[u8]) -> Result<(Millis, String)> {
    let (time, rest) =
        row.get(SPACE_BYTES..).and_then(|rest| rest.split_first_chunk::<8>()).ok_or_else(damaged)?;
    Ok((Millis::from_be_bytes(*time), split(rest)?.0))
}
