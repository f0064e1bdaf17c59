//! What time does to objects: lifecycle rules, Intelligent-Tiering, restores and the hot tier's capacity.
//!
//! Each key's head row holds the time at which the key is next due, and an index orders those times. Aging
//! changes only rows. The bytes follow through the moves that its commits queue.

mod capacity;
mod examine;
mod pass;
mod plan;
mod reads;
mod restore;
pub mod rules;
mod shared;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nunatak_meta::Millis;
use parking_lot::Mutex;

pub(crate) use pass::{Due, queue_rescan};
pub(crate) use plan::{Planner, Role, is_in_metadata_folder};

use crate::{Store, Summary, VersionId};

const CALENDAR_DAY: Millis = 86_400_000;
/// Changes in flight at once. They share syncs.
const CONCURRENT_CHANGES: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct Aging {
    pub day: Duration,
    pub infrequent_after_days: u32,
    pub archive_instant_after_days: u32,
    /// Smaller objects do not age, and rules do not transition them by default.
    pub min_object_size: u64,
    pub hot_capacity: Option<u64>,
}

impl Default for Aging {
    fn default() -> Self {
        Self {
            day: Duration::from_millis(CALENDAR_DAY as u64),
            infrequent_after_days: 30,
            archive_instant_after_days: 90,
            min_object_size: 128 << 10,
            hot_capacity: None,
        }
    }
}

impl Aging {
    pub fn day_millis(&self) -> Millis {
        (self.day.as_millis() as Millis).max(1)
    }

    fn after(&self, start: Millis, days: u32) -> Millis {
        start.saturating_add(self.day_millis().saturating_mul(days.into()))
    }

    /// As [`Self::after`], rounded up to midnight if days are real ones.
    fn deadline(&self, start: Millis, days: u32) -> Millis {
        let exact = self.after(start, days);
        if self.day_millis() == CALENDAR_DAY { exact - exact % CALENDAR_DAY + CALENDAR_DAY } else { exact }
    }
}

/// One version, told apart from a later null version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Seen {
    id: VersionId,
    sequence: u64,
}

impl From<&Summary> for Seen {
    fn from(summary: &Summary) -> Self {
        Self { id: summary.version_id(), sequence: summary.sequence }
    }
}

/// What this process has seen. Losing it loses no data.
pub(crate) struct Activity {
    /// The names of the buckets of the reads that are not yet stored, by bucket id, key and version.
    reads: Mutex<HashMap<(u64, String, Seen), String>>,
    read_count: AtomicU64,
    /// No less than the bytes on the hot tier.
    hot_bound: AtomicU64,
    /// Up to this bound, the last walk for the capacity still stands.
    hot_settled: AtomicU64,
    untold_hot_bytes: AtomicU64,
    examined: AtomicU64,
    examining_micros: AtomicU64,
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            reads: Mutex::default(),
            read_count: AtomicU64::new(0),
            hot_bound: AtomicU64::new(u64::MAX / 2),
            hot_settled: AtomicU64::new(0),
            untold_hot_bytes: AtomicU64::new(0),
            examined: AtomicU64::new(0),
            examining_micros: AtomicU64::new(0),
        }
    }
}

impl Activity {
    pub fn add_hot_bytes(&self, bytes: u64) {
        self.hot_bound.fetch_add(bytes, Ordering::Relaxed);
        self.untold_hot_bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}

impl Store {
    pub fn with_aging(self, aging: Aging) -> Self {
        Self { aging, ..self }
    }

    pub fn aging(&self) -> &Aging {
        &self.aging
    }

    /// How many due keys and uploads this process has examined, and how long that took.
    pub fn aging_effort(&self) -> (u64, Duration) {
        let micros = self.activity.examining_micros.load(Ordering::Relaxed);
        (self.activity.examined.load(Ordering::Relaxed), Duration::from_micros(micros))
    }
}
