//! Guessing the rows that a request will read, so that a store across a network can fetch them together.
//!
//! A guess only chooses keys. A wrong one costs a round trip, and never changes an answer.

use bytes::Bytes;

use crate::Entry;

const RECALLED_ROWS: usize = 8192;
/// Rows are recalled for the keys that they lead to, and a large one is not worth its memory.
const RECALLED_BYTES: usize = 32 << 10;

/// What some rows held when they were last fetched.
pub struct Recollection(quick_cache::sync::Cache<Vec<u8>, Bytes>);

impl Default for Recollection {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(RECALLED_ROWS))
    }
}

pub struct Foresight<'a> {
    recollection: &'a Recollection,
    recalled: Vec<Vec<u8>>,
    pub keys: Vec<Vec<u8>>,
    /// Also wanted: this byte followed by the [lead](crate::Txn::lead_to) of any of the rows.
    pub follow: Option<u8>,
}

impl<'a> Foresight<'a> {
    pub fn new(recollection: &'a Recollection) -> Self {
        Self { recollection, recalled: Vec::new(), keys: Vec::new(), follow: None }
    }

    pub fn want(&mut self, key: Vec<u8>) {
        if !self.keys.contains(&key) {
            self.keys.push(key);
        }
    }

    /// Wants a row that others are found through, and gives its last known value.
    pub fn recall(&mut self, key: Vec<u8>) -> Option<Bytes> {
        let value = self.recollection.0.get(&key);
        self.recalled.push(key.clone());
        self.want(key);
        value
    }

    /// Is told of each row that was fetched.
    pub fn learn(&self, key: &[u8], entry: &Entry) {
        if entry.value.len() <= RECALLED_BYTES
            && self.recalled.iter().any(|recalled| recalled == key)
            && self.recollection.0.get(key).is_none_or(|known| known != entry.value)
        {
            self.recollection.0.insert(key.to_vec(), entry.value.clone());
        }
    }
}
