//! fjall's rows as they were at one instant.

use bytes::Bytes;
use fjall::{Database, Keyspace, Readable, Snapshot};

use super::{FjallEngine, is_payload};
use crate::engine::{Batch, Engine, unavailable};
use crate::{KeyRange, Result};

pub struct Frozen {
    snapshot: Snapshot,
    index: Keyspace,
    payloads: Keyspace,
    _database: Database,
}

impl Frozen {
    pub fn of(engine: &FjallEngine) -> Self {
        let before_batch = engine.before_batch.read();
        Self {
            snapshot: before_batch.as_ref().map_or_else(|| engine.database.snapshot(), Snapshot::clone),
            index: engine.index.clone(),
            payloads: engine.payloads.clone(),
            _database: engine.database.clone(),
        }
    }

    fn keyspace(&self, key: &[u8]) -> &Keyspace {
        if is_payload(key) { &self.payloads } else { &self.index }
    }
}

impl Engine for Frozen {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.snapshot.get(self.keyspace(key), key).map_err(unavailable)?.map(Bytes::from))
    }

    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<()> {
        let bounds = range.start.as_slice()..range.end.as_slice();
        for row in self.snapshot.range(self.keyspace(&range.start), bounds) {
            let (key, value) = row.into_inner().map_err(unavailable)?;
            if !visit(key.into(), value.into()) {
                break;
            }
        }
        Ok(())
    }

    fn write_durably(&self, _: Batch) -> Result<()> {
        Err(unavailable("a snapshot is read-only"))
    }
}
