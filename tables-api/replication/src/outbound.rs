//! The two ends of a pass: this server's store, and a replica on another.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_catalog::replication::{HeldFile, MAX_LOOKUPS, MAX_WHOLE_BYTES, NewFile, mark};
use nunatak_catalog::{Catalog, Location, StoredFile, Table, TableId};
use nunatak_pull::copying::{Ends, PullError, Result, failed, require_size};
use nunatak_store::StoreError;
use parking_lot::Mutex;

use crate::site::{Site, Upload};

/// Small enough that a slow link is not taken for a silent one.
const PIECE_BYTES: usize = 256 << 10;

pub struct Outbound<'a> {
    catalog: &'a Catalog,
    table: &'a Table,
    site: &'a Site<'a>,
    replica: TableId,
    /// What the replica has said since the last look ahead.
    known: Mutex<HashMap<String, Option<HeldFile>>>,
    /// What is rewritten from an encrypted file must not be stored in the clear.
    has_read_encrypted: AtomicBool,
}

fn upload_of(bytes: Bytes) -> Upload {
    let starts = (0..bytes.len()).step_by(PIECE_BYTES);
    let piece =
        move |start: usize| Ok::<_, StoreError>(bytes.slice(start..bytes.len().min(start + PIECE_BYTES)));
    Upload::of(stream::iter(starts.map(piece)).boxed())
}

impl<'a> Outbound<'a> {
    pub fn new(catalog: &'a Catalog, table: &'a Table, site: &'a Site<'a>, replica: TableId) -> Self {
        Self {
            catalog,
            table,
            site,
            replica,
            known: Mutex::default(),
            has_read_encrypted: AtomicBool::new(false),
        }
    }

    async fn find(&self, path: &str, stated: Option<i64>) -> Result<StoredFile> {
        let found = self.catalog.files().find_all(path).await?.into_iter().next();
        let file = found.ok_or_else(|| PullError::Gone(format!("{path} is missing at the source")))?;
        require_size(path, file.object.summary.size, stated).map(|()| file)
    }

    /// A table can name a file that appears only later, whose reader no commit has then judged.
    async fn require_named(&self, file: &StoredFile) -> Result<()> {
        let (home, id) = (Location::parse(&self.table.location)?, self.table.id.into_bytes());
        let is_own = home.is_assigned_in(&self.table.name.bucket) && home.contains(&file.location);
        if is_own || self.catalog.store().pin_of(&file.bucket, &file.location.key, id).await?.is_some() {
            return Ok(());
        }
        Err(PullError::Gone(format!("{} is not the file that was committed to the table", file.path)))
    }

    async fn held(&self, copy: &str) -> Result<Option<HeldFile>> {
        let known = self.known.lock().get(copy).copied();
        if let Some(held) = known {
            return Ok(held);
        }
        Ok(self.site.held(self.replica, &[copy.to_owned()]).await?.pop().flatten())
    }

    async fn send(&self, file: NewFile, upload: Upload) -> Result<i64> {
        let held = self.site.write(self.replica, &file, upload).await?;
        self.known.lock().insert(file.path, Some(held));
        Ok(held.size)
    }
}

#[async_trait]
impl Ends for Outbound<'_> {
    async fn read_original(&self, path: &str, stated: Option<i64>) -> Result<Bytes> {
        let file = self.find(path, stated).await?;
        self.require_named(&file).await?;
        let size = file.object.summary.size;
        if size > MAX_WHOLE_BYTES as u64 {
            return Err(failed(format!("{path} is larger than 256 MiB, and must be rewritten in memory")));
        }
        self.has_read_encrypted.fetch_or(file.encryption().is_some(), Ordering::Relaxed);
        let read = self.catalog.store().read_bytes(&file.object, 0..size).await;
        read.map_err(|error| failed(format!("{path}: {error}")))
    }

    async fn look_ahead(&self, copies: Vec<String>) -> Result<()> {
        self.known.lock().clear();
        for copies in copies.chunks(MAX_LOOKUPS) {
            let held = self.site.held(self.replica, copies).await?;
            self.known.lock().extend(copies.iter().cloned().zip(held));
        }
        Ok(())
    }

    async fn size_of(&self, copy: &str) -> Result<Option<i64>> {
        Ok(self.held(copy).await?.map(|held| held.size))
    }

    async fn read_copy(&self, copy: &str) -> Result<Bytes> {
        self.site.read(self.replica, copy).await
    }

    async fn write(&self, copy: &str, bytes: Vec<u8>, _fetched: u64) -> Result<i64> {
        let is_encrypted = self.has_read_encrypted.load(Ordering::Relaxed);
        let file = NewFile { path: copy.into(), size: bytes.len() as u64, original: None, is_encrypted };
        self.send(file, upload_of(bytes.into())).await
    }

    async fn carry(&self, path: &str, copy: &str, stated: Option<i64>) -> Result<()> {
        let (store, file) = (self.catalog.store(), self.find(path, stated).await?);
        let (size, original) = (file.object.summary.size, Some(mark(&file.object.summary.etag)));
        if self.held(copy).await?.is_some_and(|held| held.original == original) {
            return Ok(());
        }
        self.require_named(&file).await?;
        let key = store.data_key(file.object.detail.encryption.as_ref(), None).await;
        let key = key.map_err(|error| failed(format!("{path}: {error}")))?;
        let new = NewFile { path: copy.into(), size, original, is_encrypted: key.is_some() };
        let upload = Upload::of(store.read(&file.object, 0..size, key));
        self.send(new, upload).await.map(drop)
    }
}
