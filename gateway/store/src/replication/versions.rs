//! What a write does for replication, in its own commit: it queues its version, or places a replica.

use super::{Identity, Mark, Progress, Status};
use crate::change::Change;
use crate::config::Versioning;
use crate::object::RowReader;
use crate::stack::Stack;
use crate::{Bucket, Object, Origin, Result, Store, StoreError, Update, keys};

/// A sequence counts microseconds, and the clock gives only milliseconds.
const SEQUENCES_A_TICK: u64 = 1000;

impl Store {
    /// A miss proves something only in a commit that saves `stack`.
    pub(super) async fn version_at(
        &self,
        bucket: &Bucket,
        stack: &Stack<'_>,
        sequence: u64,
    ) -> Result<Option<Object>> {
        match &stack.head {
            Some(head) if head.summary.sequence == sequence => Ok(Some(head.clone())),
            Some(head) if head.summary.sequence > sequence => {
                let entry = self.meta.get(&keys::older(&keys::head(bucket.id, stack.key), sequence)).await?;
                entry.map(|entry| RowReader::new(&entry.value)?.object()).transpose()
            }
            _ => Ok(None),
        }
    }

    pub(super) async fn identified(
        &self,
        bucket: &Bucket,
        stack: &Stack<'_>,
        identity: Identity,
    ) -> Result<Option<Object>> {
        let found = self.version_at(bucket, stack, identity.sequence).await?;
        Ok(found.filter(|object| Identity::of(&object.summary) == identity))
    }
}

impl Change<'_> {
    /// Adds a version that a caller wrote, and gives it its id.
    pub(crate) async fn add_version(
        &mut self,
        stack: &mut Stack<'_>,
        object: &mut Object,
        origin: &Origin,
    ) -> Result<()> {
        // A copy starts from its source's row.
        object.detail.replication = None;
        if let Some(mark) = origin.replica {
            return Box::pin(self.add_replica(stack, object, mark)).await;
        }
        stack.push(self, object).await?;
        if self.bucket.config.replication.is_some() {
            self.queue_new(stack, object);
        }
        Ok(())
    }

    fn queue_new(&mut self, stack: &mut Stack<'_>, object: &mut Object) {
        // Two sites that write one key in the same millisecond then rarely need the same place.
        object.summary.sequence += self.store.env.random_u64() % SEQUENCES_A_TICK;
        let bucket = self.bucket.clone();
        if let Some(replication) = &bucket.config.replication {
            for destination in &replication.destinations {
                if replication.sender(destination, stack.key, object).is_some() {
                    self.queue_content(destination.id, stack.key, object);
                }
            }
        }
        stack.head = Some(object.clone());
    }

    /// Puts a replica where its source's id sorts, however late it comes. One that is there already stays.
    async fn add_replica(&mut self, stack: &mut Stack<'_>, object: &mut Object, mark: Mark) -> Result<()> {
        if self.bucket.config.versioning != Versioning::Enabled {
            return Err(StoreError::InvalidRequest("a replica needs a bucket with versioning".into()));
        }
        let (mut sequence, nonce) = (mark.identity.sequence, mark.identity.nonce);
        let (mut direction, mut is_known) = (None, false);
        while let Some(other) = self.store.version_at(&self.bucket, stack, sequence).await? {
            let others = Identity::of(&other.summary).nonce;
            if others == nonce {
                is_known = true;
                break;
            }
            // The other site makes the opposite choice for the other version, so both end in one order.
            let step: i64 = *direction.get_or_insert(if nonce > others { 1 } else { -1 });
            sequence = sequence.saturating_add_signed(step);
        }
        let is_newest = !is_known && stack.head.as_ref().is_none_or(|head| head.summary.sequence < sequence);
        if is_newest {
            stack.push(self, object).await?;
        } else {
            self.reference(&object.detail.extents, object.summary.storage().home());
        }
        object.summary.sequence = sequence;
        object.summary.nonce = Some(nonce);
        object.summary.modified = mark.modified;
        let progress = Progress { is_replica: true, revision: mark.revision, ..Progress::default() };
        object.detail.replication = Some(Box::new(progress));
        if is_newest {
            stack.head = Some(object.clone());
        } else if is_known {
            // Counted and let go in one commit, the bodies of this request go to the collector.
            self.release(&object.detail.extents, object.summary.storage().home());
        } else {
            stack.replace(self, object);
        }
        Ok(())
    }

    /// Queues a change of a version's attributes. Returns false for another site's change that is out of date.
    pub(crate) fn follow_update(
        &mut self,
        key: &str,
        object: &mut Object,
        update: &Update,
        origin: &Origin,
    ) -> bool {
        let Some(progress) = object.detail.replication.as_deref_mut() else { return true };
        if let Some(mark) = origin.replica {
            let is_current = progress.is_replica && mark.revision >= progress.revision;
            progress.revision = mark.revision;
            return is_current;
        }
        match update {
            _ if progress.is_replica => return true,
            Update::Acl(_) => return true,
            Update::SetTags(_) | Update::DeleteTags => progress.changed.tags = true,
            Update::Retention { .. } => progress.changed.retention = true,
            Update::LegalHold(_) => progress.changed.legal_hold = true,
        }
        progress.revision += 1;
        for delivery in &mut progress.deliveries {
            let is_configured = self.bucket.config.destination(delivery.destination).is_some();
            if is_configured && delivery.status == Status::Completed {
                self.enqueue(key, &object.summary, delivery);
            }
        }
        true
    }
}
