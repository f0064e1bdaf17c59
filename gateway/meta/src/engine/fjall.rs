//! fjall, a log-structured merge tree, which holds object metadata and small bodies.

mod frozen;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode, Readable,
    Snapshot,
};
use parking_lot::RwLock;

use super::opening::Opening;
use super::pace::Pace;
use super::row_cache::RowCache;
use super::seek_cache::SeekCache;
use super::{Batch, Engine, first_by_scan, torn_journal, unavailable};
use crate::{KeyRange, PAYLOAD_PREFIX, Result};

const CACHE_BYTES: u64 = 128 << 20;
const MEMTABLE_BYTES: u64 = 16 << 20;
/// The journal is replayed at start, so its size bounds the time to restart.
const JOURNAL_BYTES: u64 = 128 << 20;

pub struct FjallEngine {
    index: Keyspace,
    /// Small bodies: kept out of the index so that neither listing nor its compaction moves them.
    payloads: Keyspace,
    /// fjall applies a batch row by row, so while one is written readers use the state from before it.
    before_batch: RwLock<Option<Snapshot>>,
    /// Changes only under the lock above: filled by readers, and cleared of a batch's keys as that is shown.
    rows: RowCache,
    /// Of the index alone. It too is cleared of a batch's keys under that lock.
    seeks: SeekCache,
    pace: Pace,
    database: Database,
}

impl FjallEngine {
    pub fn open(folder: &Path) -> Result<Self> {
        let opening = Opening::begin(folder).map_err(unavailable)?;
        let open = || {
            Database::builder(folder)
                .cache_size(CACHE_BYTES)
                .max_journaling_size(JOURNAL_BYTES)
                .journal_compression(CompressionType::None)
                .open()
        };
        let database = torn_journal::open_past_it(folder, open).map_err(unavailable)?;
        let options = || {
            // Deep levels page their filters and indexes through the cache, whatever the number of keys.
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .filter_block_pinning_policy(PinningPolicy::new([true, false]))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        };
        let separated = || {
            let separation = KvSeparationOptions::default().compression(CompressionType::None);
            options().with_kv_separation(Some(separation))
        };
        let index = database.keyspace("index", options).map_err(unavailable)?;
        let payloads = database.keyspace("payloads", separated).map_err(unavailable)?;
        // A killed process can leave a batch in the page cache only, and the replay has just made it visible.
        database.persist(PersistMode::SyncAll).map_err(unavailable)?;
        opening.finish().map_err(unavailable)?;
        let (before_batch, rows, seeks, pace) = Default::default();
        Ok(Self { index, payloads, before_batch, rows, seeks, pace, database })
    }

    fn keyspace(&self, key: &[u8]) -> &Keyspace {
        if is_payload(key) { &self.payloads } else { &self.index }
    }
}

fn is_payload(key: &[u8]) -> bool {
    key.first() == Some(&PAYLOAD_PREFIX)
}

impl Engine for FjallEngine {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if let Some(value) = self.rows.get(key) {
            return Ok(Some(value));
        }
        let (before_batch, began) = (self.before_batch.read(), Instant::now());
        let value = match &*before_batch {
            Some(snapshot) => snapshot.get(self.keyspace(key), key),
            None => self.keyspace(key).get(key),
        };
        self.pace.note(began.elapsed());
        Ok(value.map_err(unavailable)?.map(Bytes::from).inspect(|value| self.rows.offer(key, value)))
    }

    fn is_far(&self, key: &[u8]) -> bool {
        self.pace.is_slow() && self.rows.get(key).is_none()
    }

    fn snapshot(&self) -> Option<Arc<dyn Engine>> {
        Some(Arc::new(frozen::Frozen::of(self)))
    }

    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<()> {
        let snapshot = match &*self.before_batch.read() {
            Some(snapshot) => snapshot.clone(),
            None => self.database.snapshot(),
        };
        for row in snapshot.range(self.keyspace(&range.start), range.start.as_slice()..range.end.as_slice()) {
            let (key, value) = row.into_inner().map_err(unavailable)?;
            if !visit(key.into(), value.into()) {
                break;
            }
        }
        Ok(())
    }

    fn first(&self, range: &KeyRange) -> Result<Option<(Bytes, Bytes)>> {
        if is_payload(&range.start) {
            return first_by_scan(self, range);
        }
        match self.seeks.get(&range.start) {
            Ok(row) => Ok(Some(row).filter(|(key, _)| range.contains(key))),
            Err(began) => Ok(first_by_scan(self, range)?
                .inspect(|(key, value)| self.seeks.offer(began, &range.start, key, value))),
        }
    }

    fn write_durably(&self, batch: Batch) -> Result<()> {
        let _timer = crate::meters::INDEX_SYNCS.start();
        let mut writes = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, value) in &batch {
            let keyspace = self.keyspace(key);
            match value {
                Some(value) => writes.insert(keyspace, &**key, value.clone()),
                None => writes.remove(keyspace, &**key),
            }
        }
        *self.before_batch.write() = Some(self.database.snapshot());
        writes.commit().map_err(unavailable)?;
        let mut before_batch = self.before_batch.write();
        batch.keys().for_each(|key| self.rows.forget(key));
        self.seeks.forget(batch.keys().map(Vec::as_slice));
        *before_batch = None;
        Ok(())
    }
}
