//! The copy's files in this server's store. Each is written once, and appears only when it is whole.

use std::collections::HashSet;

use bytes::Bytes;
use nunatak_catalog::{Catalog, Location};
use nunatak_store::{BodyWriter, Conditions, EtagMatch, KeySource, StoreError, Write};
use parking_lot::Mutex;

use crate::error::Result;
use crate::report::Progress;
use crate::source::Download;

pub struct Destination<'a> {
    catalog: &'a Catalog,
    /// `None` is the bucket's default.
    encryption: Option<KeySource>,
    progress: &'a Progress,
    /// In a dry run, the files that would have been written by now.
    planned: Option<Mutex<HashSet<String>>>,
}

impl<'a> Destination<'a> {
    pub fn new(
        catalog: &'a Catalog,
        encryption: Option<KeySource>,
        progress: &'a Progress,
        dry_run: bool,
    ) -> Self {
        Self { catalog, encryption, progress, planned: dry_run.then(Mutex::default) }
    }

    pub fn encryption(&self) -> Option<&KeySource> {
        self.encryption.as_ref()
    }

    /// Whether this is a dry run, which then counts the file.
    pub fn only_counts(&self, path: &str, bytes: u64) -> bool {
        let Some(planned) = &self.planned else { return false };
        if planned.lock().insert(path.into()) {
            self.progress.add(1, bytes);
        }
        true
    }

    pub async fn size_of(&self, path: &str) -> Result<Option<i64>> {
        Ok(self.catalog.files().find_all(path).await?.first().map(|file| file.object.summary.size as i64))
    }

    pub async fn read(&self, path: &str) -> Result<Bytes> {
        let object = self.catalog.files().find(path).await?.object;
        Ok(self.catalog.store().read_bytes(&object, 0..object.summary.size).await?)
    }

    /// `fetched` is the size of the original. Returns that of the file that is here.
    pub async fn write(&self, path: &str, bytes: &[u8], fetched: u64) -> Result<i64> {
        let mut writer = self.writer(path).await?;
        writer.write(bytes).await?;
        self.progress.add(0, fetched);
        self.publish(path, writer).await
    }

    pub async fn stream(&self, path: &str, mut download: Download<'_>) -> Result<()> {
        let mut writer = self.writer(path).await?;
        while let Some(piece) = download.next_piece().await? {
            writer.write(&piece).await?;
            self.progress.add(0, piece.len() as u64);
        }
        self.publish(path, writer).await.map(drop)
    }

    async fn writer(&self, path: &str) -> Result<BodyWriter> {
        let location = Location::parse(path)?;
        Ok(self.catalog.files().writer(&location, self.encryption()).await?)
    }

    /// If another pull came first, its file stays: a manifest may already state that file's size.
    async fn publish(&self, path: &str, writer: BodyWriter) -> Result<i64> {
        let (store, location) = (self.catalog.store(), Location::parse(path)?);
        let bucket = store.bucket(&location.bucket).await?;
        let conditions = Conditions { if_match: None, if_none_match: Some(EtagMatch::Any) };
        let write = Write { conditions, ..Write::by_owner_of(&bucket) };
        let content = writer.finish().await?;
        let object = match store.put(&bucket, &location.key, content, &write).await {
            Err(StoreError::PreconditionFailed) => self.catalog.files().find(path).await?.object,
            object => object?,
        };
        self.progress.add(1, 0);
        Ok(object.summary.size as i64)
    }
}
