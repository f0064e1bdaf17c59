//! Keeping the hot tier within its capacity, by pushing the least recently read objects one tier down.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use futures::future::join_all;
use nunatak_meta::Millis;

use super::{CONCURRENT_CHANGES, Planner, Seen};
use crate::usage::Versions;
use crate::{BucketRecord, Result, Storage, Store, Tier};

/// The most objects that one walk pushes down.
const MAX_CANDIDATES: usize = 100_000;

struct Candidate {
    bucket: usize,
    key: String,
    seen: Seen,
    size: u64,
    used: Option<Millis>,
}

impl Store {
    /// Walks the index only if the hot tier may be over its capacity.
    pub async fn enforce_capacity(&self) -> Result<()> {
        let bound = self.activity.hot_bound.load(Ordering::Relaxed);
        let settled = self.activity.hot_settled.load(Ordering::Relaxed);
        let Some(capacity) = self.aging.hot_capacity.filter(|capacity| bound > settled.max(*capacity)) else {
            return Ok(());
        };
        let buckets = self.own_buckets().await?;
        let (mut hot, candidates) = self.weigh_hot_tier(&buckets).await?;
        // Going well below the limit keeps walks rare.
        let mut excess = if hot > capacity { hot - (capacity - capacity / 10) } else { 0 };
        let mut chosen = Vec::new();
        for candidate in candidates {
            if excess == 0 {
                break;
            }
            excess = excess.saturating_sub(candidate.size);
            chosen.push(candidate);
        }
        for batch in chosen.chunks(CONCURRENT_CHANGES) {
            let mut pushes = Vec::new();
            for candidate in batch {
                pushes.push(self.push_down(&buckets[candidate.bucket], candidate));
            }
            for freed in join_all(pushes).await {
                hot -= freed?;
            }
        }
        // If nothing could or had to go, another walk is of no use until a little more has been written.
        let settled = if chosen.is_empty() { hot + capacity / 100 } else { 0 };
        self.activity.hot_settled.store(settled, Ordering::Relaxed);
        // What was added during the walk stays counted.
        self.activity.hot_bound.fetch_add(hot.wrapping_sub(bound), Ordering::Relaxed);
        Ok(())
    }

    /// The bytes on the hot tier, and the objects that could leave it, least recently read first. Small ones
    /// come last, since each costs a move and frees little.
    async fn weigh_hot_tier(&self, buckets: &[BucketRecord]) -> Result<(u64, Vec<Candidate>)> {
        let (mut hot, mut oldest, mut count) = (0, BTreeMap::new(), 0_u64);
        for (position, bucket) in buckets.iter().enumerate() {
            let mut versions = Versions::of(bucket);
            while let Some(page) = versions.next_page(self).await? {
                for (key, object, is_pinned) in page {
                    let (summary, storage) = (&object.summary, object.summary.storage());
                    if storage.home() != Tier::Hot || summary.size == 0 {
                        continue;
                    }
                    hot += summary.size;
                    let planner =
                        Planner { aging: &self.aging, config: &bucket.config, key: &key, is_pinned };
                    if planner.stays_hot() || storage.is_archived() {
                        continue;
                    }
                    let (seen, size, used) = (Seen::from(summary), summary.size, storage.used);
                    count += 1;
                    oldest.insert(
                        (size < self.aging.min_object_size, summary.last_used(), count),
                        Candidate { bucket: position, key, seen, size, used },
                    );
                    if oldest.len() > MAX_CANDIDATES {
                        oldest.pop_last();
                    }
                }
            }
        }
        Ok((hot, oldest.into_values().collect()))
    }

    /// Returns the bytes that left the hot tier. An object that has been read since the walk stays.
    async fn push_down(&self, bucket: &BucketRecord, candidate: &Candidate) -> Result<u64> {
        let Some(bucket) = self.bucket_by_id(&bucket.name, bucket.id).await? else { return Ok(0) };
        let used = candidate.used;
        let edit = move |storage: Storage| -> Result<Storage> {
            Ok(Storage { is_pushed_down: storage.is_pushed_down || storage.used == used, ..storage })
        };
        let before = self.edit_storage(&bucket, &candidate.key, candidate.seen, None, &edit).await?;
        Ok(if before.is_none_or(|before| before.used == used) { candidate.size } else { 0 })
    }
}
