//! sled, which holds the catalog's pointers.
//!
//! On Linux its `flush` ends in `sync_file_range`, which flushes neither the file's metadata nor the drive's
//! cache, and it never syncs the side files that hold large pages. It also shows a write before any flush,
//! and leaves the splitting of a full page to whoever next reads it. This adapter makes up for all four.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use super::opening::{Opening, remove_draft_snapshots};
use super::{Batch, Engine, unavailable};
use crate::{KeyRange, Result};

const CACHE_BYTES: u64 = 16 << 20;

pub struct SledEngine {
    database: sled::Db,
    /// The durable values of the keys that the batch in flight changes. Readers see these instead.
    before_sync: RwLock<Batch>,
    log: File,
    side_folder: PathBuf,
    synced_side_files: Mutex<HashSet<PathBuf>>,
}

impl SledEngine {
    pub fn open(folder: &Path) -> Result<Self> {
        let opening = Opening::begin(folder).map_err(unavailable)?;
        remove_draft_snapshots(folder).map_err(unavailable)?;
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let engine = Self {
            database: config.open().map_err(unavailable)?,
            before_sync: RwLock::default(),
            log: File::open(folder.join("db")).map_err(unavailable)?,
            side_folder: folder.join("blobs"),
            synced_side_files: Mutex::default(),
        };
        engine.sync_side_files().and_then(|()| engine.sync_log()).map_err(unavailable)?;
        File::open(folder).and_then(|file| file.sync_all()).map_err(unavailable)?;
        opening.finish().map_err(unavailable)?;
        Ok(engine)
    }

    /// Readers must be kept out. The second pass changes no value: it splits and merges the pages that the first
    /// has left too full or too empty, so that no reader does so beside the flush.
    fn apply(&self, writes: sled::Batch) -> io::Result<()> {
        for pass in [writes.clone(), writes] {
            // A batch starts by writing out the log. Recovery skips a record whose side file is missing, and
            // applies those around it.
            self.sync_side_files()?;
            self.database.apply_batch(pass)?;
        }
        self.sync_side_files()
    }

    fn sync_log(&self) -> io::Result<()> {
        self.database.flush()?;
        // A reader can still come upon a page that a crash left unsplit.
        let no_readers = self.before_sync.write();
        self.sync_side_files()?;
        drop(no_readers);
        self.log.sync_data()
    }

    /// Readers must be kept out, or a file that one is still writing would count as synced.
    fn sync_side_files(&self) -> io::Result<()> {
        let present = fs::read_dir(&self.side_folder)?.map(|entry| Ok(entry?.path()));
        let present = present.collect::<io::Result<HashSet<_>>>()?;
        let mut synced = self.synced_side_files.lock();
        for path in present.difference(&synced) {
            match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => file?.sync_all()?,
            }
        }
        if !present.is_subset(&synced) {
            File::open(&self.side_folder)?.sync_all()?;
        }
        *synced = present;
        Ok(())
    }

    fn latest(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.database.get(key).map_err(unavailable)?.map(Bytes::from_owner))
    }
}

impl Engine for SledEngine {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let before_sync = self.before_sync.read();
        before_sync.get(key).map_or_else(|| self.latest(key), |durable| Ok(durable.clone()))
    }

    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<()> {
        let before_sync = self.before_sync.read();
        let mut durable = before_sync
            .iter()
            .filter(|(key, _)| range.contains(key))
            .filter_map(|(key, value)| Some((Bytes::from(key.clone()), value.clone()?)))
            .peekable();
        for row in self.database.range(range.start.as_slice()..range.end.as_slice()) {
            let (key, value) = row.map_err(unavailable)?;
            while let Some((key, value)) = durable.next_if(|(earlier, _)| **earlier <= *key) {
                if !visit(key, value) {
                    return Ok(());
                }
            }
            if !before_sync.contains_key(&*key) && !visit(Bytes::from_owner(key), Bytes::from_owner(value)) {
                return Ok(());
            }
        }
        durable.all(|(key, value)| visit(key, value));
        Ok(())
    }

    fn write_durably(&self, batch: Batch) -> Result<()> {
        let _timer = crate::meters::CATALOG_SYNCS.start();
        let (mut writes, mut durable) = (sled::Batch::default(), Batch::new());
        for (key, value) in batch {
            match value {
                Some(value) => writes.insert(&*key, &*value),
                None => writes.remove(&*key),
            }
            let previous = self.latest(&key)?;
            durable.insert(key, previous);
        }
        let mut before_sync = self.before_sync.write();
        *before_sync = durable;
        self.apply(writes).map_err(unavailable)?;
        drop(before_sync);
        self.sync_log().map_err(unavailable)?;
        self.before_sync.write().clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_find_nothing_to_write() {
        let folder = tempfile::tempdir().unwrap();
        let engine = SledEngine::open(folder.path()).unwrap();
        // Half a page of these needs a side file.
        let value = Bytes::from(vec![1; 20_000]);
        let puts = (0..60).map(|number| (number, Some(value.clone())));
        for (number, value) in puts.chain((0..60).rev().map(|number| (number, None))) {
            engine.write_durably(Batch::from([(vec![b'k', number], value)])).unwrap();
            engine.scan(&KeyRange::prefix("k"), &mut |_, _| true).unwrap();
            engine.get(&[b'k', number]).unwrap();
            assert_eq!(engine.database.flush().unwrap(), 0, "after row {number}");
        }
        assert!(!engine.synced_side_files.lock().is_empty());
    }
}
