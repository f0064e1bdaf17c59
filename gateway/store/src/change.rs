//! One attempt at a change: its rows, with the reference counts and events that must commit with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_meta::{MetaError, Retries, Txn};

use crate::body::{Body, Extent, NewBody};
use crate::references::References;
use crate::{Bucket, Result, Store, StoreError, Tier, keys};

pub(crate) struct Change<'a> {
    pub store: &'a Store,
    /// The bucket as of this attempt. The commit fails if it has changed since.
    pub bucket: Arc<Bucket>,
    pub txn: Txn,
    pub queues_events: bool,
    references: BTreeMap<Body, References>,
    added_hot_bytes: u64,
}

impl<'a> Change<'a> {
    pub async fn begin(store: &'a Store, bucket: &Bucket) -> Result<Self> {
        bucket.require_writable()?;
        Self::begin_in_any(store, bucket).await
    }

    /// For pins, which mounts have too.
    pub async fn begin_in_any(store: &'a Store, bucket: &Bucket) -> Result<Self> {
        let bucket = store.reload(bucket).await?;
        let mut txn = Txn::new();
        txn.expect(keys::bucket(&bucket.name), Some(bucket.version));
        Ok(Self { store, bucket, txn, queues_events: false, references: BTreeMap::new(), added_hot_bytes: 0 })
    }

    /// Counts the extents as wanting their bodies on `tier`.
    pub fn reference(&mut self, extents: &[Extent], tier: Tier) {
        for extent in extents {
            self.references.entry(extent.body).or_default().0[tier as usize] += 1;
            self.added_hot_bytes += if tier == Tier::Hot { extent.length } else { 0 };
        }
    }

    /// The row that held the extents must be among the change's checks.
    pub fn release(&mut self, extents: &[Extent], tier: Tier) {
        for extent in extents {
            self.references.entry(extent.body).or_default().0[tier as usize] -= 1;
        }
    }

    /// Returns false if the change lost a race and must be built again.
    pub async fn commit(
        mut self,
        retries: &mut Retries<'_>,
        mut new_body: Option<&mut NewBody>,
    ) -> Result<bool> {
        let new_id = new_body.as_deref().map(|(NewBody::Inline(id, _) | NewBody::File(id, _))| *id);
        if let Some(NewBody::Inline(id, value)) = new_body.as_deref() {
            self.txn.put(keys::payload(*id), value.clone());
        }
        // Another node may have closed the body's run, and swept its files.
        let shared_run = new_id.filter(|_| !self.store.bodies.disk.is_local()).map(|id| id.run);
        if let Some(run) = shared_run {
            self.txn.expect_present(keys::run(run));
        }
        for (body, by) in std::mem::take(&mut self.references) {
            if new_id == Some(body.id) {
                self.set_references(body, Tier::Hot, by);
            } else if by != References::default() {
                self.adjust_references(body, by).await?;
            }
        }
        let mut keep_file = |keep| {
            if let Some(NewBody::File(_, file)) = &mut new_body {
                file.keep = keep;
            }
        };
        keep_file(true);
        let outcome = retries.commit(self.txn).await;
        keep_file(matches!(outcome, Ok(true) | Err(MetaError::OutcomeUnknown(_))));
        if matches!(outcome, Ok(true)) {
            self.store.activity.add_hot_bytes(self.added_hot_bytes);
        }
        if self.queues_events {
            self.store.events_queued.send_replace(());
        }
        let has_won = outcome?;
        if !has_won && let Some(run) = shared_run {
            Box::pin(self.store.bodies.require_open(run)).await?;
        }
        Ok(has_won)
    }

    async fn adjust_references(&mut self, body: Body, by: References) -> Result<()> {
        match self.store.references(body.id).await? {
            Some(old) => {
                self.txn.expect(keys::references(body.id), Some(old.version));
                self.set_references(body, old.warmest(), old.plus(by));
                Ok(())
            }
            None if by.total() > 0 => Err(StoreError::SourceGone),
            // The row that named the body is stale, so its own check fails.
            None => Ok(()),
        }
    }

    fn set_references(&mut self, body: Body, belonged: Tier, references: References) {
        let key = keys::references(body.id);
        if references.total() <= 0 {
            self.txn.delete(key);
            self.store.queue_body(&mut self.txn, keys::GARBAGE, body);
            return;
        }
        self.txn.put(key, references.encode());
        if references.warmest() != belonged {
            Store::queue_move(&mut self.txn, body, references.warmest(), self.store.env.now());
        }
    }
}
