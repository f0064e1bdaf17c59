//! The guard on files that tables can reach.
//!
//! Before a table commit swaps its pointer, it pins each file that it newly names. A delete or overwrite that
//! meets a pin asks the catalog, and commits only if the row, and so its pins, are still as it saw them.

use std::sync::Weak;

use async_trait::async_trait;
use minicbor::{Decode, Encode};
use nunatak_meta::Version;

use crate::change::Change;
use crate::stack::Stack;
use crate::{Bucket, Result, StorageClass, Store, StoreError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Pin {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub table: [u8; 16],
    /// The version of the table's pointer that the pinning commit expects; `None` if it creates the table.
    #[n(1)]
    pub base: Option<Version>,
}

#[async_trait]
pub trait LiveFiles: Send + Sync + 'static {
    /// The name of the pin's table if it can reach the file. Answers `None` only once the pinning commit can
    /// no longer swap.
    async fn holder(&self, pin: Pin, bucket: &str, key: &str) -> Result<Option<String>>;

    /// The name of the pin's table if that is dropped and can still be brought back.
    async fn restorable(&self, pin: Pin) -> Result<Option<String>>;

    /// The storage class of the table whose folder holds the key.
    async fn class_of(&self, bucket: &str, key: &str) -> Result<Option<StorageClass>>;
}

impl Store {
    pub fn guard_with(&self, live_files: Weak<dyn LiveFiles>) {
        self.live_files.get_or_init(|| live_files);
    }

    /// Pins the current object at `key`, provided that it still has the ETag that the caller checked, and
    /// is not archived. A restore does not help, since it ends.
    pub async fn pin(&self, bucket: &Bucket, key: &str, etag: &str, pin: Pin) -> Result<()> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin_in_any(self, bucket).await?;
            let mut stack = Stack::load(self, bucket, key).await?;
            if bucket.config.mount.is_some() {
                stack.head = self.mounted_object(bucket, key).await?;
            }
            let summary = &stack.current().ok_or(StoreError::NoSuchKey)?.summary;
            if summary.etag != etag {
                return Err(StoreError::PreconditionFailed);
            }
            if summary.storage().tier.needs_restore() {
                return Err(StoreError::Archived);
            }
            // The later base stays: only a commit on that one can still swap.
            let pins = &mut stack.state.pins;
            match pins.iter_mut().find(|other| other.table == pin.table) {
                Some(other) => other.base = other.base.max(pin.base),
                None => pins.push(pin),
            }
            // An examination now would ask the catalog, which would fail the pinning commit.
            let due = stack.state.due;
            stack.save_as_due(&mut change, due);
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }

    /// The pin that `table` left, if it has ever named the current object at `key`.
    pub async fn pin_of(&self, bucket: &Bucket, key: &str, table: [u8; 16]) -> Result<Option<Pin>> {
        Ok(self.pins_on(bucket, key).await?.into_iter().find(|pin| pin.table == table))
    }

    pub async fn pins_on(&self, bucket: &Bucket, key: &str) -> Result<Vec<Pin>> {
        Ok(Stack::load(self, bucket, key).await?.state.pins)
    }

    /// Whether `table` has named the current object at `key`, and can still reach it.
    pub async fn is_held_by(&self, bucket: &Bucket, key: &str, table: [u8; 16]) -> Result<bool> {
        let Some(pin) = self.pin_of(bucket, key, table).await? else { return Ok(false) };
        match self.require_unreachable(pin, bucket, key).await {
            Err(StoreError::LiveFile(_)) => Ok(true),
            outcome => outcome.map(|()| false),
        }
    }

    /// Clients may delete a dropped table's files, but the server's own rules wait until it cannot come back.
    pub(crate) async fn require_unwanted(&self, pin: Pin, bucket: &Bucket, key: &str) -> Result<()> {
        // In this order, so that a drop in between is seen. A table that comes back pins its files again.
        self.require_unreachable(pin, bucket, key).await?;
        let Some(live_files) = self.live_files.get().and_then(Weak::upgrade) else { return Ok(()) };
        live_files.restorable(pin).await?.map_or(Ok(()), |table| Err(StoreError::LiveFile(table)))
    }

    pub(crate) async fn require_unreachable(&self, pin: Pin, bucket: &Bucket, key: &str) -> Result<()> {
        let holder = match self.live_files.get().and_then(Weak::upgrade) {
            Some(live_files) => live_files.holder(pin, &bucket.name, key).await?,
            None => Some(hex::encode(pin.table)),
        };
        holder.map_or(Ok(()), |table| Err(StoreError::LiveFile(table)))
    }
}
