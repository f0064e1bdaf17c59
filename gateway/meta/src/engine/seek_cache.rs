//! Where recent seeks have landed. Listing folders takes a seek for each, through every level of the tree.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use bytes::Bytes;
use parking_lot::RwLock;

const CAPACITY_BYTES: usize = 8 << 20;
const MOST_VALUE_BYTES: usize = 4 << 10;
const OVERHEAD_BYTES: usize = 160;

/// A row, and how far before it there is known to be no other.
struct Landing {
    clear_from: Box<[u8]>,
    value: Bytes,
}

impl Landing {
    fn weight(&self, key: &[u8]) -> usize {
        key.len() + self.clear_from.len() + self.value.len() + OVERHEAD_BYTES
    }
}

/// How many batches had been written when a seek began.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Batches(u64);

/// No two landings overlap, since each ends at a row and has none before that.
#[derive(Default)]
struct Landings {
    by_key: BTreeMap<Bytes, Landing>,
    bytes: usize,
    batches: Batches,
}

impl Landings {
    fn covering(&self, place: &[u8]) -> Option<(&Bytes, &Landing)> {
        let next = self.by_key.range::<[u8], _>((Included(place), Unbounded)).next();
        next.filter(|(_, landing)| *landing.clear_from <= *place)
    }

    fn remove(&mut self, key: &[u8]) {
        self.bytes -= self.by_key.remove(key).map_or(0, |landing| landing.weight(key));
    }
}

#[derive(Default)]
pub struct SeekCache(RwLock<Landings>);

impl SeekCache {
    /// The first row from `start` on, or else what [`Self::offer`] needs.
    pub fn get(&self, start: &[u8]) -> Result<(Bytes, Bytes), Batches> {
        let landings = self.0.read();
        let row = landings.covering(start).map(|(key, landing)| (key.clone(), landing.value.clone()));
        row.ok_or(landings.batches)
    }

    /// Copies the row, which may keep a whole block alive. A seek that a batch overtook is not kept.
    pub fn offer(&self, began: Batches, start: &[u8], key: &[u8], value: &[u8]) {
        if value.len() > MOST_VALUE_BYTES {
            return;
        }
        let landing = Landing { clear_from: start.into(), value: Bytes::copy_from_slice(value) };
        let mut landings = self.0.write();
        if landings.batches != began {
            return;
        }
        landings.remove(key);
        if landings.bytes > CAPACITY_BYTES {
            // Starting over needs no record of use, and a listing refills what it needs in one pass.
            *landings = Landings { batches: began, ..Landings::default() };
        }
        landings.bytes += landing.weight(key);
        landings.by_key.insert(Bytes::copy_from_slice(key), landing);
    }

    /// Drops every landing that a batch with these keys could move or change.
    pub fn forget<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let mut landings = self.0.write();
        landings.batches.0 += 1;
        for written in keys {
            if let Some(key) = landings.covering(written).map(|(key, _)| key.clone()) {
                landings.remove(&key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_write_from_the_start_to_the_row_drops_a_landing() {
        for (written, is_kept) in [("a", true), ("b", false), ("c", false), ("d", false), ("d0", true)] {
            let cache = SeekCache::default();
            cache.offer(Batches(0), b"b", b"d", b"value");
            cache.forget([written.as_bytes()].into_iter());
            assert_eq!(cache.get(b"c").ok(), is_kept.then(|| ("d".into(), "value".into())), "{written}");
            assert_eq!(cache.0.read().bytes > 0, is_kept);
        }
    }

    #[test]
    fn a_seek_that_a_batch_overtook_is_not_kept() {
        let cache = SeekCache::default();
        let Err(began) = cache.get(b"b") else { panic!("the cache is empty") };
        cache.forget([b"c".as_slice()].into_iter());
        cache.offer(began, b"b", b"d", b"value");
        assert!(cache.get(b"b").is_err());
    }

    #[test]
    fn memory_is_bounded() {
        let (cache, value) = (SeekCache::default(), [0; MOST_VALUE_BYTES]);
        for key in (0..10_000_u32).map(u32::to_be_bytes) {
            cache.offer(Batches(0), &key, &key, &value);
            assert!(cache.get(&key).is_ok());
            assert!(cache.0.read().by_key.len() <= CAPACITY_BYTES / MOST_VALUE_BYTES);
        }
    }
}
