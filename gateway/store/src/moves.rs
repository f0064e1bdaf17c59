//! The rows of a move between tiers. The caller copies the bytes.
//!
//! Every copy on a tier is named by exactly one row: an intent while it is written, then the body's placement,
//! then a discard. Each commit turns one of these into the next, so that a crash neither loses nor leaks a copy.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use minicbor::{Decode, Encode};
use nunatak_meta::record::Versioned;
use nunatak_meta::{KeyRange, MetaError, Millis, Txn, Version};

use crate::body::{Body, BodyId};
use crate::object::{RowReader, RowWriter};
use crate::{Blocks, ColdBytes, Placement, Result, Store, Tier, keys};

/// A body that may belong on another tier than the one that it is on.
pub struct QueuedMove {
    row: Bytes,
    version: Version,
    body: Body,
    to: Tier,
}

/// A move whose intent is durable.
pub struct Move {
    body: Body,
    /// `None` while the body is where it was written.
    source: Option<Versioned<Placement>>,
    pub target: Placement,
}

/// A copy that nothing needs, once its grace is over.
#[derive(Clone, Copy, Encode, Decode)]
struct Unneeded {
    #[n(0)]
    body: BodyId,
    #[n(1)]
    placement: Placement,
}

pub struct Discard {
    row: Bytes,
    pub placement: Placement,
}

impl Store {
    pub fn reach_tiers_with(&self, cold: Arc<dyn ColdBytes>) {
        self.bodies.cold.get_or_init(|| cold);
    }

    pub(crate) fn queue_move(txn: &mut Txn, body: Body, to: Tier, time: Millis) {
        txn.put(keys::queued(keys::MOVES, to, time, body.id), RowWriter::new().with(&body).finish());
    }

    pub(crate) fn discard(txn: &mut Txn, body: BodyId, placement: Placement, time: Millis) {
        let row = keys::queued(keys::DISCARDS, placement.tier, time, placement.id);
        txn.put(row, RowWriter::new().with(&Unneeded { body, placement }).finish());
    }

    /// The oldest moves into a tier that were queued from `since` on, each with its time.
    pub async fn queued_moves(
        &self,
        to: Tier,
        since: Millis,
        limit: usize,
    ) -> Result<Vec<(Millis, QueuedMove)>> {
        let range = keys::between(&[keys::MOVES, to as u8], since, self.env.now());
        let mut moves = Vec::new();
        for (row, entry) in self.meta.scan(&range, limit).await?.rows {
            let (time, body) = (keys::time_queued(&row), RowReader::new(&entry.value)?.item()?);
            moves.push((time, QueuedMove { row, version: entry.version, body, to }));
        }
        Ok(moves)
    }

    pub async fn source_tier(&self, queued: &QueuedMove) -> Result<Tier> {
        self.bodies.tier_of(queued.body.id).await
    }

    /// Takes a move off the queue, or puts it back for `later`.
    pub async fn dequeue(&self, queued: &QueuedMove, later: Option<Duration>) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect(queued.row.to_vec(), Some(queued.version)).delete(queued.row.to_vec());
        if let Some(pause) = later {
            Self::queue_move(&mut txn, queued.body, queued.to, self.env.now() + pause.as_millis() as Millis);
        }
        self.commit_unless_raced(txn).await
    }

    async fn commit_unless_raced(&self, txn: Txn) -> Result<()> {
        match self.meta.commit(txn).await {
            Ok(_) | Err(MetaError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Records the intent. Returns `None`, and dequeues the move, if it is not needed: whatever changes that
    /// queues another.
    pub async fn begin_move(&self, queued: &QueuedMove) -> Result<Option<Move>> {
        let (body, to) = (queued.body, queued.to);
        let wanted = self.references(body.id).await?.map(|references| references.warmest());
        let source = self.bodies.placement(body.id).await?;
        if wanted != Some(to) || source.as_ref().map_or(Tier::Hot, |source| source.tier) == to {
            return self.dequeue(queued, None).await.map(|()| None);
        }
        let is_encrypted = match &source {
            Some(source) => source.is_encrypted,
            None => self.bodies.is_encrypted(body).await?,
        };
        let target =
            Placement { tier: to, id: self.bodies.next_id(), size: body.size, is_encrypted, stored_bytes: 0 };
        let mut txn = Txn::new();
        let intent = Unneeded { body: body.id, placement: target };
        txn.put(keys::intent(target.id), RowWriter::new().with(&intent).finish());
        self.meta.commit(txn).await?;
        Ok(Some(Move { body, source, target }))
    }

    /// The blocks with these numbers of the body that is being moved, as they are stored, verified.
    pub async fn blocks_to_move(&self, moving: &Move, numbers: Range<u64>) -> Result<Blocks> {
        let source = moving.source.as_ref().map(|source| source.record);
        self.bodies.read_stored(moving.body, source, moving.target.is_encrypted, numbers).await
    }

    /// Makes the verified copy the body's place. Returns false if the body no longer belongs there.
    pub async fn switch(&self, queued: &QueuedMove, moving: &Move, stored_bytes: u64) -> Result<bool> {
        let (body, intent) = (moving.body, keys::intent(moving.target.id));
        let placed_at = moving.source.as_ref().map(|source| source.version);
        let mut retries = self.turns.retries(&*self.meta, body.id);
        loop {
            let Some(references) = self.references(body.id).await? else { return Ok(false) };
            if references.warmest() != moving.target.tier
                || self.bodies.placement(body.id).await?.map(|placement| placement.version) != placed_at
                || self.meta.get(&intent).await?.is_none()
            {
                return Ok(false);
            }
            let mut txn = Txn::new();
            txn.expect(keys::references(body.id), Some(references.version));
            txn.expect_present(&*intent).delete(&*intent).delete(queued.row.to_vec());
            let placement = RowWriter::new().with(&Placement { stored_bytes, ..moving.target }).finish();
            txn.expect(keys::placement(body.id), placed_at).put(keys::placement(body.id), placement);
            match &moving.source {
                Some(source) => Self::discard(&mut txn, body.id, source.record, self.env.now()),
                None => self.queue_body(&mut txn, keys::VACATED, body),
            }
            if retries.commit(txn).await? {
                return Ok(true);
            }
        }
    }

    /// For the one node that moves into `tier`, between its batches. The moves are still queued.
    pub async fn cancel_moves_into(&self, tier: Tier) -> Result<()> {
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix([keys::INTENTS])).await? {
            let intent: Unneeded = RowReader::new(&entry.value)?.item()?;
            if intent.placement.tier == tier {
                self.cancel(intent).await?;
            }
        }
        Ok(())
    }

    /// Gives up the copy, unless the switch has happened after all.
    pub async fn abandon(&self, moving: &Move) -> Result<()> {
        self.cancel(Unneeded { body: moving.body.id, placement: moving.target }).await
    }

    async fn cancel(&self, intent: Unneeded) -> Result<()> {
        let (mut txn, row) = (Txn::new(), keys::intent(intent.placement.id));
        txn.expect_present(&*row).delete(row);
        Self::discard(&mut txn, intent.body, intent.placement, self.env.now());
        self.commit_unless_raced(txn).await
    }

    /// Gives up the moves that ended runs began. They are still queued.
    pub async fn cancel_interrupted_moves(&self) -> Result<()> {
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix([keys::INTENTS])).await? {
            let intent: Unneeded = RowReader::new(&entry.value)?.item()?;
            if self.bodies.has_ended(intent.placement.id.run).await? {
                self.cancel(intent).await?;
            }
        }
        Ok(())
    }

    /// The oldest copies on a tier that were discarded more than `grace` ago, and whose bodies no stream holds.
    pub async fn due_discards(&self, tier: Tier, grace: Duration, limit: usize) -> Result<Vec<Discard>> {
        let cutoff = self.env.now() - grace.as_millis() as Millis;
        let (mut range, mut due) = (keys::between(&[keys::DISCARDS, tier as u8], 0, cutoff), Vec::new());
        loop {
            let page = self.meta.scan(&range, limit).await?;
            if page.rows.is_empty() {
                return Ok(due);
            }
            let held = self.bodies.held_elsewhere().await?;
            for (row, entry) in page.rows {
                range.resume_after(&row);
                let Unneeded { body, placement } = RowReader::new(&entry.value)?.item()?;
                if !self.bodies.is_being_read(body) && !held.contains(body) {
                    due.push(Discard { row, placement });
                }
            }
            if !page.more || !due.is_empty() {
                return Ok(due);
            }
        }
    }

    /// Call it once the copy is deleted.
    pub async fn forget(&self, discard: &Discard) -> Result<()> {
        let mut txn = Txn::new();
        txn.delete(discard.row.to_vec());
        self.commit_unless_raced(txn).await
    }
}
