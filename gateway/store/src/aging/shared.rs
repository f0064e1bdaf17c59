//! The node that keeps the hot tier within its capacity must hear of what the others add.

use std::sync::atomic::Ordering;

use crate::Store;

impl Store {
    /// What this node has added to the hot tier since the last call. Zero if the tier has no capacity.
    pub fn untold_hot_bytes(&self) -> u64 {
        let bytes = self.activity.untold_hot_bytes.swap(0, Ordering::Relaxed);
        if self.aging.hot_capacity.is_some() { bytes } else { 0 }
    }

    pub fn hear_of_hot_bytes(&self, bytes: u64) {
        self.activity.hot_bound.fetch_add(bytes, Ordering::Relaxed);
    }

    /// For when word from another node has been lost.
    pub fn weigh_hot_tier_again(&self) {
        self.activity.hot_bound.fetch_max(u64::MAX / 2, Ordering::Relaxed);
    }
}
