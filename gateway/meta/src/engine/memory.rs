//! An engine for tests. Clones share one map, so that a test can restart what runs on it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::RwLock;

use super::{Batch, Engine, unavailable};
use crate::{KeyRange, Result};

#[derive(Clone, Default)]
pub struct MemoryEngine {
    rows: Arc<RwLock<BTreeMap<Vec<u8>, Bytes>>>,
    syncs_fail: Arc<AtomicBool>,
}

impl MemoryEngine {
    pub fn fail_syncs(&self, fail: bool) {
        self.syncs_fail.store(fail, Ordering::SeqCst);
    }
}

impl Engine for MemoryEngine {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.rows.read().get(key).cloned())
    }

    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<()> {
        for (key, value) in self.rows.read().range(range.start.clone()..range.end.clone()) {
            if !visit(key.clone().into(), value.clone()) {
                break;
            }
        }
        Ok(())
    }

    fn write_durably(&self, batch: Batch) -> Result<()> {
        if self.syncs_fail.load(Ordering::SeqCst) {
            return Err(unavailable("the sync failed"));
        }
        let mut rows = self.rows.write();
        for (key, value) in batch {
            match value {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
        Ok(())
    }
}
