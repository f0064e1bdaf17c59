//! The background loops. Each tier has its own, so that one that is down holds up no other.
//!
//! In a cluster each loop that works through a stored queue is the duty of one node. Those about what a process
//! has seen run on all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nunatak_meta::Millis;
use nunatak_store::{Result, StoreError, Tier};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::{Tiers, marker};

const TICK: Duration = Duration::from_millis(250);
const SLOW_TICK: Duration = Duration::from_secs(1);
/// A row is stored this soon after the time that it bears, unless a sync is very slow.
const COMMIT_LAG: Millis = 2000;
const FULL_SCAN_PAUSE: Duration = Duration::from_secs(10);
/// A walk of the whole index is followed by a pause this many times as long.
const WALK_REST_FACTOR: u32 = 4;

/// Where to read a queue from. The deleted rows at its front are slow to skip, so that is done only now and then.
struct Cursor {
    since: Millis,
    rewound: Instant,
}

impl Cursor {
    fn new() -> Self {
        Self { since: 0, rewound: Instant::now() }
    }

    /// Call it when the queue had nothing more up to `time`.
    fn drained_at(&mut self, time: Millis) {
        self.since = time - COMMIT_LAG;
        if self.rewound.elapsed() >= FULL_SCAN_PAUSE {
            *self = Self::new();
        }
    }
}

/// Waits before the next round, unless this one had work. A tier that is down has been logged already.
async fn rest(job: &str, outcome: Result<bool>, idle: Duration) {
    match outcome {
        Ok(true) => tokio::task::yield_now().await,
        Ok(false) => sleep(idle).await,
        Err(StoreError::PlaceDown(_)) => sleep(SLOW_TICK).await,
        Err(error) => {
            tracing::error!(job, %error, "a background pass failed");
            sleep(SLOW_TICK).await;
        }
    }
}

impl Tiers {
    /// Runs until the future is dropped.
    pub async fn run(self: Arc<Self>) {
        let mut loops = JoinSet::new();
        loops.spawn(self.clone().duty("aging".into(), Self::keep_aging));
        loops.spawn(self.clone().duty("capacity".into(), Self::keep_capacity));
        loops.spawn(self.clone().keep_counters());
        if self.store.duties().is_shared() {
            loops.spawn(self.clone().keep_storing_reads());
        }
        for tier in Tier::ALL {
            let (moves, deletes) =
                (format!("moves to {}", tier.name()), format!("deletes on {}", tier.name()));
            loops.spawn(self.clone().duty(moves, move |tiers| tiers.keep_moving(tier)));
            loops.spawn(self.clone().duty(deletes, move |tiers| tiers.keep_clearing(tier)));
            loops.spawn(self.clone().keep_probing(tier));
        }
        while let Some(ended) = loops.join_next().await {
            tracing::error!(?ended, "a background loop of the tiers has stopped");
        }
    }

    async fn duty<F: Future<Output = ()>>(self: Arc<Self>, name: String, job: impl Fn(Arc<Self>) -> F) {
        let duties = self.store.duties();
        duties.run(name, move || job(self.clone())).await;
    }

    /// Stores the reads and counts that are only in memory.
    pub async fn flush(&self) -> Result<()> {
        self.store.store_reads().await?;
        self.places.counters.flush(&self.store).await
    }

    async fn keep_storing_reads(self: Arc<Self>) {
        loop {
            let outcome = self.store.store_reads().await.map(|()| false);
            rest("reads", outcome, TICK).await;
        }
    }

    async fn keep_aging(self: Arc<Self>) {
        let mut cursor = Cursor::new();
        loop {
            let outcome = self.age(&mut cursor).await;
            rest("aging", outcome, TICK).await;
        }
    }

    async fn age(&self, cursor: &mut Cursor) -> Result<bool> {
        self.store.store_reads().await?;
        let started = self.store.env().now();
        let stopped_at = self.store.age(cursor.since).await?;
        match stopped_at {
            Some(time) => cursor.since = time,
            None => cursor.drained_at(started),
        }
        Ok(self.store.rescan().await? || stopped_at.is_some())
    }

    async fn keep_capacity(self: Arc<Self>) {
        loop {
            let started = Instant::now();
            let outcome = self.store.enforce_capacity().await.map(|()| false);
            rest("capacity", outcome, SLOW_TICK.max(started.elapsed() * WALK_REST_FACTOR)).await;
        }
    }

    async fn keep_counters(self: Arc<Self>) {
        loop {
            let outcome = self.places.counters.flush(&self.store).await.map(|()| false);
            rest("counters", outcome, SLOW_TICK).await;
        }
    }

    async fn keep_moving(self: Arc<Self>, tier: Tier) {
        // In a cluster, the last holder of this duty may have been stopped in the middle of a batch.
        let (mut cursor, is_shared) = (Cursor::new(), self.store.duties().is_shared());
        let mut has_loose_ends = is_shared;
        loop {
            if has_loose_ends && let Err(error) = self.store.cancel_moves_into(tier).await {
                rest("moves", Err(error), TICK).await;
                continue;
            }
            let started = self.store.env().now();
            let outcome = self.move_into(tier, cursor.since).await;
            has_loose_ends = is_shared && outcome.is_err();
            match outcome {
                Ok(Some(last)) => cursor.since = last - COMMIT_LAG,
                Ok(None) => cursor.drained_at(started),
                Err(_) => {}
            }
            rest("moves", outcome.map(|last| last.is_some()), TICK).await;
        }
    }

    async fn keep_clearing(self: Arc<Self>, tier: Tier) {
        loop {
            let outcome = if self.places.of(tier).is_down() { Ok(false) } else { self.clear(tier).await };
            rest("deletes", outcome, SLOW_TICK).await;
        }
    }

    /// Each process finds out for itself that a tier is back.
    async fn keep_probing(self: Arc<Self>, tier: Tier) {
        loop {
            let started = Instant::now();
            if self.places.of(tier).is_down() {
                let _ = marker::probe(&self.store, self.places.of(tier)).await;
            }
            sleep(SLOW_TICK.max(started.elapsed())).await;
        }
    }
}
