//! Which sources a table has taken and rejected. Rows are keyed by the object, however its path was spelled.

use nunatak_catalog::{Catalog, Location, Page, Result, Space, TableId};
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{Entry, KeyRange, Meta, Millis, Txn, Version};
use nunatak_store::Object;
use serde::{Deserialize, Serialize};

use super::{RejectionKind, Request};

/// These two are neighbours, so that one scan gives a table's whole status.
const TAKEN: u8 = b'a';
const REJECTED: u8 = b'b';
const FOLDERS: u8 = b'f';
/// The taken sources that are still to be deleted.
const OWNED: u8 = b'o';
const MAX_FOLDERS: usize = 16;

/// The very object whose rows went in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Taken {
    pub etag: String,
    pub size: u64,
    pub modified: Millis,
    pub version_id: String,
    /// Whether the table has every column of it.
    pub is_whole: bool,
    pub is_owned: bool,
    pub is_deleted: bool,
}

impl Taken {
    /// A source that holds more than the table shows is never the table's to delete.
    pub fn of(Object { summary, .. }: &Object, is_whole: bool, request: &Request) -> Self {
        Self {
            etag: summary.etag.clone(),
            size: summary.size,
            modified: summary.modified,
            version_id: summary.version_id().to_string(),
            is_whole,
            is_owned: is_whole && request.take_ownership,
            is_deleted: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rejection {
    pub kind: RejectionKind,
    pub reason: String,
    pub etag: String,
    pub request: Request,
}

pub enum Row {
    Taken(Taken),
    Rejected,
}

#[derive(Clone, Copy)]
pub struct Ledger<'a> {
    rows: &'a dyn Meta,
    table: TableId,
}

impl<'a> Ledger<'a> {
    pub fn of(catalog: &'a Catalog, table: TableId) -> Self {
        Self { rows: catalog.rows(), table }
    }

    fn space(self, kind: u8) -> Vec<u8> {
        [Space::Imports.of_table(self.table), vec![kind]].concat()
    }

    fn key(self, kind: u8, file: &Location) -> Vec<u8> {
        [self.space(kind), format!("{}/{}", file.bucket, file.key).into_bytes()].concat()
    }

    /// It tells the sweep that this table owns sources.
    pub fn owner_key(self) -> Vec<u8> {
        [Space::Imports.prefix(), self.table.as_bytes().to_vec()].concat()
    }

    pub fn owned_range(self) -> KeyRange {
        KeyRange::prefix(self.space(OWNED))
    }

    pub async fn taken(self, file: &Location) -> Result<Option<Versioned<Taken>>> {
        Ok(record::load(self.rows, &self.key(TAKEN, file)).await?)
    }

    pub async fn rejection(self, file: &Location) -> Result<Option<Versioned<Rejection>>> {
        Ok(record::load(self.rows, &self.key(REJECTED, file)).await?)
    }

    pub async fn has_taken_under(self, prefix: &Location) -> Result<bool> {
        Ok(!self.rows.scan(&KeyRange::prefix(self.key(TAKEN, prefix)), 1).await?.rows.is_empty())
    }

    /// `seen` is the version of the file's row that the decision rests on.
    pub fn take(self, txn: &mut Txn, file: &Location, seen: Option<Version>, taken: &Taken) {
        txn.expect(self.key(TAKEN, file), seen).put(self.key(TAKEN, file), record::encode(taken));
        if taken.is_owned {
            txn.put(self.key(OWNED, file), record::encode(&())).put(self.owner_key(), record::encode(&()));
        }
    }

    pub fn reject(self, txn: &mut Txn, file: &Location, seen: Option<Version>, rejection: &Rejection) {
        txn.expect(self.key(TAKEN, file), seen).put(self.key(REJECTED, file), record::encode(rejection));
    }

    pub fn disown(self, txn: &mut Txn, file: &Location) {
        txn.delete(self.key(OWNED, file));
    }

    pub fn pardon(self, txn: &mut Txn, file: &Location) {
        txn.delete(self.key(REJECTED, file));
    }

    pub async fn folders(self) -> Result<Option<Versioned<Vec<String>>>> {
        Ok(record::load(self.rows, &self.space(FOLDERS)).await?)
    }

    /// Past the limit, folders give way to their buckets.
    pub async fn add_folder(self, txn: &mut Txn, folder: &Location) -> Result<()> {
        let (held, path) = (self.folders().await?, folder.to_string());
        let mut folders = held.as_ref().map(|held| held.record.clone()).unwrap_or_default();
        if folders.iter().any(|known| path.starts_with(known.as_str())) {
            return Ok(());
        }
        folders.push(path);
        if folders.len() > MAX_FOLDERS {
            let places = folders.iter().filter_map(|path| Location::parse(path).ok());
            folders = places.map(|place| format!("s3://{}/", place.bucket)).collect();
            folders.sort();
            folders.dedup();
            folders.truncate(MAX_FOLDERS);
        }
        txn.expect(self.space(FOLDERS), held.map(|held| held.version));
        txn.put(self.space(FOLDERS), record::encode(&folders));
        Ok(())
    }

    /// The rows of the kinds from `first` to `last`. A page may be short, and the last may be empty.
    async fn page<T>(
        self,
        [first, last]: [u8; 2],
        after: Option<Vec<u8>>,
        limit: usize,
        decode: fn(u8, &Entry) -> Result<T>,
    ) -> Result<Page<(Location, T)>> {
        let mut range = KeyRange { start: self.space(first), end: self.space(last + 1) };
        let path_start = range.start.len();
        if let Some(cursor) = after {
            range.resume_after(&cursor);
        }
        let (page, mut items) = (self.rows.scan(&range, limit).await?, Vec::new());
        for (key, entry) in &page.rows {
            let file = Location::parse(&format!("s3://{}", String::from_utf8_lossy(&key[path_start..])))?;
            items.push((file, decode(key[path_start - 1], entry)?));
        }
        Ok(Page { items, cursor: page.rows.last().filter(|_| page.more).map(|(key, _)| key.to_vec()) })
    }

    pub async fn rejections(
        self,
        after: Option<Vec<u8>>,
        limit: usize,
    ) -> Result<Page<(Location, Rejection)>> {
        self.page([REJECTED; 2], after, limit, |_, entry| Ok(record::decode(&entry.value)?)).await
    }

    pub async fn owned(self, after: Option<Vec<u8>>, limit: usize) -> Result<Page<(Location, ())>> {
        self.page([OWNED; 2], after, limit, |_, _| Ok(())).await
    }

    /// An overwritten source has a row of each kind.
    pub async fn all(self, after: Option<Vec<u8>>, limit: usize) -> Result<Page<(Location, Row)>> {
        self.page([TAKEN, REJECTED], after, limit, |kind, entry| match kind {
            TAKEN => Ok(Row::Taken(record::decode(&entry.value)?)),
            _ => Ok(Row::Rejected),
        })
        .await
    }
}
