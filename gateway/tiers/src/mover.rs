//! Moving bodies into one tier, and deleting the copies there that nothing needs.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use nunatak_meta::Millis;
use nunatak_store::{Blocks, Move, QueuedMove, Result, StoreError, Tier};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::segment::Segment;
use crate::{Tiers, marker};

/// Moves or deletes in flight at once on one tier. They share syncs.
const BATCH: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// A damaged body waits this many times as long as its attempt took.
const RETRY_FACTOR: u32 = 50;
/// While clients read, encoding rests this many times as long as it works.
const REST_FACTOR: u32 = 19;

/// The turn to encode, with the count of clients' reads at the end of the last one.
#[derive(Default)]
pub struct Pace(Mutex<u64>);

impl Tiers {
    /// Tries one batch of the moves into `tier` that were queued from `since` on. Returns the time of the last.
    pub async fn move_into(&self, tier: Tier, since: Millis) -> Result<Option<Millis>> {
        let batch = self.store.queued_moves(tier, since, BATCH).await?;
        let Some(last) = batch.last().map(|(time, _)| *time) else { return Ok(None) };
        marker::probe(&self.store, self.places.of(tier)).await?;
        // A tier that is full or read-only passes the probe, and should cost one attempt and not a batch of them.
        self.move_or_postpone(&batch[0].1, tier).await?;
        if self.places.of(tier).is_down() {
            return Err(self.places.of(tier).mark_down(&"a move failed"));
        }
        let mut moves = Vec::new();
        for (_, queued) in &batch[1..] {
            moves.push(self.move_or_postpone(queued, tier));
        }
        join_all(moves).await.into_iter().collect::<Result<Vec<()>>>()?;
        Ok(Some(last))
    }

    async fn move_or_postpone(&self, queued: &QueuedMove, to: Tier) -> Result<()> {
        let (from, mut pause) = (self.store.source_tier(queued).await?, RETRY_PAUSE);
        // Waiting for a source that is down would hold up the moves behind this one.
        if from == to || !self.places.of(from).is_down() {
            let started = Instant::now();
            match self.try_move(queued).await {
                Ok(()) => return Ok(()),
                Err(StoreError::PlaceDown(_)) => {}
                Err(error) => {
                    tracing::warn!(%error, to = to.name(), "a move failed and will be tried again");
                    pause = pause.max(started.elapsed() * RETRY_FACTOR);
                }
            }
        }
        self.store.dequeue(queued, Some(pause)).await
    }

    async fn try_move(&self, queued: &QueuedMove) -> Result<()> {
        let Some(moving) = self.store.begin_move(queued).await? else { return Ok(()) };
        let outcome = self.copy_and_switch(queued, &moving).await;
        if matches!(outcome, Ok(true)) {
            self.places.counters.count_move(moving.target.tier, moving.target.size);
        } else {
            self.store.abandon(&moving).await?;
        }
        outcome.map(drop)
    }

    async fn copy_and_switch(&self, queued: &QueuedMove, moving: &Move) -> Result<bool> {
        let (target, mut stored_bytes) = (moving.target, 0);
        let place = self.places.of(target.tier);
        let marker_writes = place.marker.lock().writes;
        for segment in Segment::all(target) {
            let _room = place.transit.acquire_many(segment.whole().len() as u32).await;
            if place.is_down() {
                return Err(place.mark_down(&"an earlier call failed"));
            }
            let blocks = self.store.blocks_to_move(moving, segment.blocks()).await?;
            let stored = self.encode(segment, blocks, target.tier).await?;
            stored_bytes += stored.len() as u64;
            place.write(target, segment, stored).await?;
        }
        // Writes to a folder whose disk has been unmounted succeed, on the bare mount point.
        marker::require(place).await?;
        if place.marker.lock().writes != marker_writes {
            return Err(place.mark_down(&"its marker went missing during a move"));
        }
        self.store.switch(queued, moving, stored_bytes).await
    }

    /// The result is decoded again, since the source is about to be deleted on its word.
    async fn encode(&self, segment: Segment, blocks: Blocks, to: Tier) -> Result<Bytes> {
        // A reader waits for a move to the hot tier, and a filling disk for one that makes room on it.
        let is_urgent =
            to == Tier::Hot || (to == Tier::Infrequent && self.store.aging().hot_capacity.is_some());
        let turn = if is_urgent { None } else { Some(self.pace.0.lock().await) };
        let compresses = self.settings.of(to).compresses;
        let work = move || {
            let started = Instant::now();
            let stored = segment.encode(&blocks, compresses);
            let is_faithful = segment.decode_whole(&stored).is_some_and(|decoded| decoded == blocks);
            (is_faithful.then_some(stored), started.elapsed())
        };
        let (stored, took) = spawn_blocking(work).await?;
        if let Some(mut reads) = turn {
            if *reads != self.store.read_count() {
                tokio::time::sleep(took * REST_FACTOR).await;
            }
            *reads = self.store.read_count();
        }
        stored.ok_or_else(|| StoreError::Damaged("a segment does not decode to what was encoded".into()))
    }

    /// Deletes one batch of the copies on `tier` whose grace is over. Returns whether there were any.
    pub async fn clear(&self, tier: Tier) -> Result<bool> {
        let batch = self.store.due_discards(tier, self.settings.grace, BATCH).await?;
        if batch.is_empty() {
            return Ok(false);
        }
        let place = self.places.of(tier);
        marker::probe(&self.store, place).await?;
        let mut deletes = Vec::new();
        for discard in &batch {
            deletes.push(place.delete(discard.placement));
        }
        let outcomes = join_all(deletes).await;
        // On a bare mount point, every copy seems to be gone.
        marker::require(place).await?;
        let mut forgets = Vec::new();
        for (discard, outcome) in batch.iter().zip(&outcomes) {
            if outcome.is_ok() {
                forgets.push(self.store.forget(discard));
            }
        }
        let forgotten = join_all(forgets).await;
        outcomes.into_iter().chain(forgotten).collect::<Result<Vec<()>>>()?;
        Ok(true)
    }
}
