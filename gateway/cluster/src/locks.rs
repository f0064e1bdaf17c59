//! The advisory locks that make commits serializable.
//!
//! A commit locks each key that it checks as shared and each that it writes as exclusive, whether or not the key
//! exists. So PUTs that all check one bucket do not wait for each other. It also shares the lock of each key's
//! family, the keys with the same first byte, which a check of a range takes exclusively.

use std::collections::BTreeMap;

use nunatak_meta::{Check, KeyRange, Txn};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Space;

/// For one group of commits. PostgreSQL's table of locks has a fixed size.
pub(crate) const MAX_LOCKS: usize = 256;
const LEASE_SEED: u64 = 0;

/// Whether each is exclusive. They are taken in this order, and two subjects with one number only wait more.
#[derive(Default)]
pub(crate) struct Locks(pub BTreeMap<i64, bool>);

pub(crate) fn of_lease(name: &str) -> i64 {
    xxh3_64_with_seed(name.as_bytes(), LEASE_SEED) as i64
}

fn family_of(key: &[u8]) -> u8 {
    key.first().copied().unwrap_or(0)
}

fn families_in(range: &KeyRange) -> std::ops::RangeInclusive<u8> {
    let last = family_of(&range.end);
    family_of(&range.start)..=if range.end.len() == 1 { last.saturating_sub(1) } else { last }
}

impl Locks {
    pub fn of(space: Space, txn: &Txn) -> Self {
        let (mut locks, mut keys) = (Self::default(), Vec::new());
        let family = |byte: u8| (space as i64) << 8 | i64::from(byte);
        for check in txn.checks() {
            match check {
                Check::Version(key, _) | Check::Exists(key) => keys.push((key, false)),
                Check::Empty(range) => families_in(range).for_each(|byte| locks.add(family(byte), true)),
            }
        }
        keys.extend(txn.writes().iter().map(|(key, _)| (key, true)));
        // A large commit takes whole families instead.
        let is_large = keys.len() > MAX_LOCKS;
        for (key, is_written) in keys {
            locks.add(family(family_of(key)), is_large);
            if !is_large {
                locks.add(xxh3_64_with_seed(key, space as u64) as i64, is_written);
            }
        }
        locks
    }

    pub fn add(&mut self, id: i64, is_exclusive: bool) {
        *self.0.entry(id).or_default() |= is_exclusive;
    }

    pub fn has_room_for(&self, other: &Self) -> bool {
        self.0.len() + other.0.keys().filter(|id| !self.0.contains_key(*id)).count() <= MAX_LOCKS
    }
}
