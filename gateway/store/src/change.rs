//! One attempt at a change: its rows, with the reference counts and events that must commit with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use minicbor::{Decode, Encode};
use nunatak_meta::{MetaError, Retries, Txn};

use crate::body::{Body, Extent, NewBody};
use crate::object::{RowReader, RowWriter};
use crate::{Bucket, Result, Store, StoreError, keys};

/// How many extents name a body. The row goes with the last, so a count is never raised from zero.
#[derive(Encode, Decode)]
struct References {
    #[n(0)]
    count: u64,
}

pub(crate) struct Change<'a> {
    pub store: &'a Store,
    /// The bucket as of this attempt. The commit fails if it has changed since.
    pub bucket: Arc<Bucket>,
    pub txn: Txn,
    pub queues_events: bool,
    references: BTreeMap<Body, i64>,
}

impl<'a> Change<'a> {
    pub async fn begin(store: &'a Store, bucket: &Bucket) -> Result<Self> {
        let bucket = store.reload(bucket).await?;
        let mut txn = Txn::new();
        txn.expect(keys::bucket(&bucket.name), Some(bucket.version));
        Ok(Self { store, bucket, txn, queues_events: false, references: BTreeMap::new() })
    }

    pub fn reference(&mut self, extents: &[Extent]) {
        extents.iter().for_each(|extent| *self.references.entry(extent.body).or_default() += 1);
    }

    /// The row that held the extents must be among the change's checks.
    pub fn release(&mut self, extents: &[Extent]) {
        extents.iter().for_each(|extent| *self.references.entry(extent.body).or_default() -= 1);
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
        for (body, by) in std::mem::take(&mut self.references) {
            if new_id == Some(body.id) {
                self.set_references(body, by);
            } else if by != 0 {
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
        if self.queues_events {
            self.store.events_queued.send_replace(());
        }
        Ok(outcome?)
    }

    async fn adjust_references(&mut self, body: Body, by: i64) -> Result<()> {
        let key = keys::references(body.id);
        match self.store.meta.get(&key).await? {
            Some(entry) => {
                let references: References = RowReader::new(&entry.value)?.item()?;
                self.txn.expect(key, Some(entry.version));
                self.set_references(body, references.count as i64 + by);
                Ok(())
            }
            None if by > 0 => Err(StoreError::SourceGone),
            // The row that named the body is stale, so its own check fails.
            None => Ok(()),
        }
    }

    fn set_references(&mut self, body: Body, count: i64) {
        let key = keys::references(body.id);
        if count > 0 {
            self.txn.put(key, RowWriter::new().with(&References { count: count as u64 }).finish());
        } else {
            self.txn.delete(key);
            self.store.queue_garbage(&mut self.txn, body);
        }
    }
}
