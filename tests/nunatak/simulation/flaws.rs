//! Bugs that the simulation must catch. Each wraps a seam, so the product has no switch for it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use nunatak_catalog::Change;
use nunatak_catalog::metadata::Update;
use nunatak_meta::KeyRange;
use nunatak_meta::engine::{Batch, Engine};
use nunatak_store::{Disk, DiskFile, LiveFiles, Pin, StorageClass};
use serde_json::{Value, json};

use super::disk::SimulatedDisk;
use super::metadata::SimulatedEngine;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    UnsyncedFiles,
    UnsyncedFolders,
    UncheckedVersions,
    UncheckedRequirements,
    EarlyDeletes,
}

/// Leaves out the sync that its flaw names.
pub struct Careless(pub SimulatedDisk, pub Flaw);

impl Disk for Careless {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = self.0.create(path)?;
        if self.1 == Flaw::UnsyncedFiles {
            return Ok(Box::new(Unsynced(file)));
        }
        Ok(file)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.0.open(path)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.0.create_folder(path)
    }

    /// Only the sync of a body's own folder goes, which is the hardest to notice.
    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let is_skipped = self.1 == Flaw::UnsyncedFolders && path.components().count() > 1;
        if is_skipped { Ok(()) } else { self.0.sync_folder(path) }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.0.list(folder)
    }
}

struct Unsynced(Box<dyn DiskFile>);

impl DiskFile for Unsynced {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.append(bytes)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, buffer)
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
}

/// Shows every object's row at one version, so that the committer's comparison of versions always holds.
pub struct VersionBlind(pub SimulatedEngine);

impl Engine for VersionBlind {
    fn get(&self, key: &[u8]) -> nunatak_meta::Result<Option<Bytes>> {
        let stored = self.0.get(key)?;
        if !key.starts_with(b"o") {
            return Ok(stored);
        }
        Ok(stored.map(|stamped| {
            let mut value = stamped.to_vec();
            value[..8].fill(0);
            Bytes::from(value)
        }))
    }

    fn scan(
        &self,
        range: &KeyRange,
        visit: &mut dyn FnMut(Bytes, Bytes) -> bool,
    ) -> nunatak_meta::Result<()> {
        self.0.scan(range, visit)
    }

    fn write_durably(&self, batch: Batch) -> nunatak_meta::Result<()> {
        self.0.write_durably(batch)
    }
}

/// Takes from a commit what the catalog would check: its requirements, and its snapshot's parent.
pub fn strip_checks(change: &mut Change) {
    change.requirements.clear();
    for update in &mut change.updates {
        if let Update::AddSnapshot { snapshot } = update {
            let mut orphan = json!(**snapshot);
            orphan["parent-snapshot-id"] = Value::Null;
            *snapshot = Arc::new(serde_json::from_value(orphan).unwrap());
        }
    }
}

/// Tells the store that no table needs any file.
pub struct Unguarded;

#[async_trait]
impl LiveFiles for Unguarded {
    async fn holder(&self, _: Pin, _: &str, _: &str) -> nunatak_store::Result<Option<String>> {
        Ok(None)
    }

    async fn restorable(&self, _: Pin) -> nunatak_store::Result<Option<String>> {
        Ok(None)
    }

    async fn class_of(&self, _: &str, _: &str) -> nunatak_store::Result<Option<StorageClass>> {
        Ok(None)
    }
}
