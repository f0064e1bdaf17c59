//! The requests of the table buckets that have a metrics configuration. Each has one of a fixed number of
//! slots, from the first scrape that finds the configuration to the first that does not.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use nunatak_catalog::Catalog;
use nunatak_catalog::census::MAX_METERED_BUCKETS;
use nunatak_meta::meters::Counter;

use super::Api;
use super::page::Page;
use super::requests::{ByStatus, STATUSES, class_of};

const FREE: u64 = 0;

/// Each table bucket's name and slot.
pub type Seating = Vec<(String, usize)>;

pub struct TableBuckets {
    /// The numbers by which the catalog and S3 know each slot's bucket.
    numbers: Vec<[AtomicU64; 2]>,
    requests: Vec<[ByStatus; Api::COUNT]>,
    /// The slots from here on are free.
    used: AtomicUsize,
}

impl Default for TableBuckets {
    fn default() -> Self {
        Self {
            numbers: (0..MAX_METERED_BUCKETS).map(|_| Default::default()).collect(),
            requests: (0..MAX_METERED_BUCKETS).map(|_| Default::default()).collect(),
            used: AtomicUsize::new(0),
        }
    }
}

impl TableBuckets {
    fn slot_of(&self, number: u64, among: usize) -> Option<usize> {
        self.numbers[..among].iter().position(|pair| pair.iter().any(|known| known.load(Relaxed) == number))
    }

    pub fn count(&self, number: u64, api: Api, status: Option<u16>) {
        if let Some(slot) = self.slot_of(number, self.used.load(Relaxed)) {
            self.requests[slot][api as usize][class_of(status)].add(1);
        }
    }

    /// Follows the stored configurations. Only one call runs at a time.
    pub async fn seat(&self, catalog: &Catalog) -> anyhow::Result<Seating> {
        let mut wanted = Vec::new();
        for bucket in catalog.metered_buckets().await? {
            // Its S3 half is missing only while the table bucket is being deleted.
            let objects = catalog.store().bucket(&bucket.name).await.map_or(bucket.number(), |half| half.id);
            wanted.push(([bucket.number(), objects], bucket.name));
        }
        for pair in &self.numbers {
            if wanted.iter().all(|(numbers, _)| numbers[0] != pair[0].load(Relaxed)) {
                pair.iter().for_each(|number| number.store(FREE, Relaxed));
            }
        }
        let seat = |(numbers, name): ([u64; 2], String)| Some((name, self.take_slot(numbers)?));
        let seating: Seating = wanted.into_iter().filter_map(seat).collect();
        self.used.store(seating.iter().map(|(_, slot)| slot + 1).max().unwrap_or(0), Relaxed);
        Ok(seating)
    }

    fn take_slot(&self, numbers: [u64; 2]) -> Option<usize> {
        let held = self.slot_of(numbers[0], MAX_METERED_BUCKETS);
        let slot = held.or_else(|| self.slot_of(FREE, MAX_METERED_BUCKETS))?;
        if held.is_none() {
            self.requests[slot].iter().flatten().for_each(Counter::reset);
        }
        self.numbers[slot].iter().zip(numbers).for_each(|(known, number)| known.store(number, Relaxed));
        Some(slot)
    }

    pub fn report(&self, name: &str, slot: usize, page: &mut Page) {
        for api in [Api::S3, Api::Iceberg, Api::S3Tables, Api::Glue, Api::Own] {
            for (status, counter) in STATUSES.into_iter().zip(&self.requests[slot][api as usize]) {
                page.counter("nunatak_table_bucket_requests", "Requests about a table bucket or its objects")
                    .count(&[("table_bucket", name), ("api", api.name()), ("status", status)], counter.get());
            }
        }
    }
}
