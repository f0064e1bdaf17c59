//! Counts and timings that any layer can keep. Recording takes no lock and allocates nothing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const BOUNDS_MICROS: [u64; 16] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 10_000_000, 60_000_000,
];
const BUCKETS: usize = BOUNDS_MICROS.len() + 1;

pub static INDEX_SYNCS: Timings = Timings::new();
pub static CATALOG_SYNCS: Timings = Timings::new();
pub static BODY_SYNCS: Timings = Timings::new();
pub static FAILED_SYNCS: Counter = Counter::new();

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

/// A histogram of durations.
#[derive(Default)]
pub struct Timings {
    counts: [Counter; BUCKETS],
    micros: Counter,
}

impl Timings {
    pub const fn new() -> Self {
        Self { counts: [const { Counter::new() }; BUCKETS], micros: Counter::new() }
    }

    pub fn record(&self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.counts[BOUNDS_MICROS.partition_point(|bound| *bound < micros)].add(1);
        self.micros.add(micros);
    }

    /// Records the time until the timer is dropped.
    pub fn start(&self) -> Timer<'_> {
        Timer { timings: self, started: Instant::now() }
    }

    pub fn total(&self) -> Duration {
        Duration::from_micros(self.micros.get())
    }

    /// Each bucket's upper bound in seconds, and how many fell into that bucket alone.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS_MICROS.iter().map(|bound| *bound as f64 / 1e6).chain([f64::INFINITY]);
        bounds.zip(self.counts.iter().map(Counter::get)).collect()
    }
}

#[must_use]
pub struct Timer<'a> {
    timings: &'a Timings,
    started: Instant,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.timings.record(self.started.elapsed());
    }
}
