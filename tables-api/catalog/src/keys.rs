//! Where each record lives in the pointer store. Names hold no control characters, so those separate them.

use crate::{Location, TableId, TableName};

pub const BUCKETS: u8 = b'B';
pub const DUE: u8 = b'D';
pub const DROPPED: u8 = b'X';
pub const RECEIPTS: u8 = b'I';
pub const REPLICATION: u8 = b'R';
/// Rows of the crates above, which add a byte of their own.
pub const SHARED: u8 = b'S';

pub fn bucket(name: &str) -> Vec<u8> {
    [&[BUCKETS], name.as_bytes()].concat()
}

fn path(space: char, bucket: &str, levels: &[String]) -> String {
    levels.iter().fold(format!("{space}{bucket}\u{1}"), |path, level| path + level + "\u{1}")
}

/// What the rows of the namespaces directly under `parent` start with.
pub fn namespaces(bucket: &str, parent: &[String]) -> Vec<u8> {
    (path('N', bucket, parent) + "\0").into()
}

pub fn namespace(bucket: &str, levels: &[String]) -> Vec<u8> {
    let (name, parent) = levels.split_last().map_or(("", levels), |(name, parent)| (name, parent));
    [namespaces(bucket, parent), name.into()].concat()
}

/// What the rows of a namespace's tables start with, or of all the bucket's.
pub fn table_names(bucket: &str, namespace: Option<&[String]>) -> Vec<u8> {
    namespace.map_or_else(|| path('T', bucket, &[]), |levels| path('T', bucket, levels) + "\0").into()
}

pub fn table_name(name: &TableName) -> Vec<u8> {
    [table_names(&name.bucket, Some(&name.namespace)), name.name.clone().into()].concat()
}

fn by_id(space: u8, id: TableId) -> Vec<u8> {
    [&[space], &id.as_bytes()[..]].concat()
}

pub fn pointer(id: TableId) -> Vec<u8> {
    by_id(b'P', id)
}

pub fn view(id: TableId) -> Vec<u8> {
    by_id(b'V', id)
}

/// What the rows that name the last files of a bucket's dropped views start with.
pub fn view_remains(bucket: &str) -> Vec<u8> {
    path('W', bucket, &[]).into()
}

pub fn dropped(id: TableId) -> Vec<u8> {
    by_id(DROPPED, id)
}

pub fn due(id: TableId) -> Vec<u8> {
    by_id(DUE, id)
}

pub fn jobs(id: TableId) -> Vec<u8> {
    by_id(b'J', id)
}

pub fn job_history(id: TableId) -> Vec<u8> {
    by_id(b'H', id)
}

pub fn table_rows(id: TableId) -> Vec<u8> {
    by_id(b'G', id)
}

pub fn orphan_mark(id: TableId, path: &str) -> Vec<u8> {
    [by_id(b'O', id), path.into()].concat()
}

pub fn cleanups(id: TableId) -> Vec<u8> {
    by_id(b'C', id)
}

/// What the claims on every location in a bucket start with.
pub fn claims(bucket: &str) -> Vec<u8> {
    format!("L{bucket}/").into()
}

pub fn claim(location: &Location) -> Vec<u8> {
    [claims(&location.bucket), location.folder().into()].concat()
}
