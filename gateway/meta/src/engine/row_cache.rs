//! The rows that are read most. A hit costs a hash, where the tree costs a search of each of its levels.

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

const CAPACITY_BYTES: u64 = 16 << 20;
const MOST_VALUE_BYTES: usize = 16 << 10;
const OVERHEAD_BYTES: usize = 96;

#[derive(Clone)]
struct BySize;

impl Weighter<Box<[u8]>, Bytes> for BySize {
    fn weight(&self, key: &Box<[u8]>, value: &Bytes) -> u64 {
        (key.len() + value.len() + OVERHEAD_BYTES) as u64
    }
}

pub struct RowCache(Cache<Box<[u8]>, Bytes, BySize>);

impl Default for RowCache {
    fn default() -> Self {
        Self(Cache::with_weighter(16 << 10, CAPACITY_BYTES, BySize))
    }
}

impl RowCache {
    pub fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.0.get(key)
    }

    /// Copies the value, which may be a slice that keeps a whole block alive.
    pub fn offer(&self, key: &[u8], value: &[u8]) {
        if value.len() <= MOST_VALUE_BYTES {
            self.0.insert(key.into(), Bytes::copy_from_slice(value));
        }
    }

    pub fn forget(&self, key: &[u8]) {
        self.0.remove(key);
    }
}
