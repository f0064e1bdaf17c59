//! The versions of one key. Every change checks and rewrites the head row, so changes to a key are serial.

use minicbor::{Decode, Encode};
use nunatak_meta::{KeyRange, Millis, Version};

use crate::aging::{Due, Planner, Role};
use crate::change::Change;
use crate::config::{BucketConfig, Versioning};
use crate::limits::MAX_KEY_BYTES;
use crate::object::RowReader;
use crate::{Bucket, Object, Pin, Result, Storage, Store, StoreError, VersionId, keys};

/// What the head row holds about the key as a whole.
#[derive(Default, Encode, Decode)]
pub(crate) struct KeyState {
    /// The sequence of the null version, when that is not the head.
    #[n(0)]
    older_null: Option<u64>,
    /// The tables that have named the head version.
    #[n(1)]
    pub pins: Vec<Pin>,
    /// When aging next has work here. The index of due times has the matching row.
    #[n(2)]
    pub due: Option<Millis>,
}

pub(crate) struct Stack<'a> {
    store: &'a Store,
    pub key: &'a str,
    row: Vec<u8>,
    read_at: Option<Version>,
    pub head: Option<Object>,
    pub state: KeyState,
    has_changed_older: bool,
}

impl<'a> Stack<'a> {
    pub async fn load(store: &'a Store, bucket: &Bucket, key: &'a str) -> Result<Self> {
        if key.len() > MAX_KEY_BYTES {
            return Err(StoreError::KeyTooLong);
        }
        let row = keys::head(bucket.id, key);
        let (read_at, head, state) = match store.meta.get(&row).await? {
            Some(entry) => {
                let mut reader = RowReader::new(&entry.value)?;
                (Some(entry.version), Some(reader.object()?), reader.item()?)
            }
            None => (None, None, KeyState::default()),
        };
        Ok(Self { store, key, row, read_at, head, state, has_changed_older: false })
    }

    /// What a read without a version sees.
    pub fn current(&self) -> Option<&Object> {
        self.head.as_ref().filter(|head| !head.summary.is_delete_marker)
    }

    pub fn is_head(&self, id: VersionId) -> bool {
        self.head.as_ref().is_some_and(|head| head.summary.version_id() == id)
    }

    /// Where `id` sorts among the versions, if that is known.
    pub fn sequence_of(&self, id: VersionId) -> Option<u64> {
        match id {
            VersionId::Unique { sequence, .. } => Some(sequence),
            VersionId::Null if self.is_head(id) => self.head.as_ref().map(|head| head.summary.sequence),
            VersionId::Null => self.state.older_null,
        }
    }

    pub async fn find(&self, id: VersionId) -> Result<Option<Object>> {
        if self.is_head(id) {
            return Ok(self.head.clone());
        }
        let Some(sequence) = self.sequence_of(id) else { return Ok(None) };
        let Some(entry) = self.store.meta.get(&keys::older(&self.row, sequence)).await? else {
            return Ok(None);
        };
        Ok(Some(RowReader::new(&entry.value)?.object()?).filter(|older| older.summary.version_id() == id))
    }

    /// Whether the key has changed since it was loaded, so that a miss in [`Self::find`] proves nothing.
    pub async fn is_stale(&self) -> Result<bool> {
        Ok(self.store.meta.get(&self.row).await?.map(|entry| entry.version) != self.read_at)
    }

    /// Makes `object` the newest version, and gives it its id.
    pub async fn push(&mut self, change: &mut Change<'_>, object: &mut Object) -> Result<()> {
        let env = &self.store.env;
        let is_versioned = change.bucket.config.versioning == Versioning::Enabled;
        let after_head = self.head.as_ref().map_or(0, |head| head.summary.sequence + 1);
        object.summary.sequence = after_head.max(env.now() as u64 * 1000);
        object.summary.nonce = is_versioned.then(|| env.random_u64());
        object.summary.modified = env.now();

        self.unpin(&change.bucket).await?;
        if !is_versioned && let Some(null) = self.find(VersionId::Null).await? {
            self.forget(change, &null);
        }
        if let Some(previous) = self.head.take() {
            if previous.summary.nonce.is_none() {
                self.state.older_null = Some(previous.summary.sequence);
            }
            change.txn.put(keys::older(&self.row, previous.summary.sequence), previous.row().finish());
        }
        change.reference(&object.detail.extents, object.summary.storage().home());
        self.head = Some(object.clone());
        Ok(())
    }

    /// Removes a version for good. If it is the head, the next newest takes its place.
    pub async fn remove(&mut self, change: &mut Change<'_>, object: &Object) -> Result<()> {
        let was_head = self.is_head(object.summary.version_id());
        if was_head {
            self.unpin(&change.bucket).await?;
        }
        self.forget(change, object);
        if was_head && change.bucket.config.versioning != Versioning::Never {
            let mut older = KeyRange::prefix(&*self.row);
            older.resume_after(&self.row);
            if let Some((row, entry)) = self.store.meta.scan(&older, 1).await?.rows.pop() {
                let next = RowReader::new(&entry.value)?.object()?;
                self.state.older_null.take_if(|sequence| *sequence == next.summary.sequence);
                change.txn.delete(row.to_vec());
                self.head = Some(next);
            }
        }
        Ok(())
    }

    fn forget(&mut self, change: &mut Change<'_>, object: &Object) {
        change.release(&object.detail.extents, object.summary.storage().home());
        if self.is_head(object.summary.version_id()) {
            self.head = None;
        } else {
            self.state.older_null.take_if(|sequence| *sequence == object.summary.sequence);
            change.txn.delete(keys::older(&self.row, object.summary.sequence));
        }
    }

    /// Stores new attributes for a version that exists.
    pub fn replace(&mut self, change: &mut Change<'_>, object: &Object) {
        if self.is_head(object.summary.version_id()) {
            self.head = Some(object.clone());
        } else {
            change.txn.put(keys::older(&self.row, object.summary.sequence), object.row().finish());
            self.has_changed_older = true;
        }
    }

    /// Changes how a version is kept, and with that where its bodies belong.
    pub fn set_storage(&mut self, change: &mut Change<'_>, object: &mut Object, storage: Storage) {
        let old_home = object.summary.storage().home();
        if storage.home() != old_home {
            change.release(&object.detail.extents, old_home);
            change.reference(&object.detail.extents, storage.home());
        }
        object.summary.set_storage(storage);
        self.replace(change, object);
    }

    /// Refuses while a table can reach the head. A table that names it later must pin it first, which
    /// rewrites the head row and so fails this change.
    async fn unpin(&mut self, bucket: &Bucket) -> Result<()> {
        for pin in std::mem::take(&mut self.state.pins) {
            self.store.require_unreachable(pin, bucket, self.key).await?;
        }
        Ok(())
    }

    /// Never later than the truth. The older versions are not read here, so if they may have come due, it is now.
    fn next_due(&self, config: &BucketConfig) -> Option<Millis> {
        let (head, is_versioned) = (self.head.as_ref()?, config.versioning != Versioning::Never);
        let has_rules = || config.lifecycle.as_ref().is_some_and(|all| !all.rules_for(self.key).is_empty());
        if is_versioned && (self.has_changed_older || has_rules()) {
            return Some(self.store.env.now());
        }
        let is_pinned = !self.state.pins.is_empty();
        let planner = Planner { aging: &self.store.aging, config, key: self.key, is_pinned };
        let times = planner.steps(head, Role::Current { is_alone: true }).into_iter().map(|(time, _)| time);
        times.chain(self.state.due.filter(|_| is_versioned)).min()
    }

    pub fn save(self, change: &mut Change<'_>) {
        let due = self.next_due(&change.bucket.config);
        self.save_as_due(change, due);
    }

    pub fn save_as_due(mut self, change: &mut Change<'_>, due: Option<Millis>) {
        let due = due.filter(|_| self.head.is_some());
        if due != self.state.due {
            if let Some(old) = self.state.due {
                change.txn.delete(keys::due(old, change.bucket.id, self.key, None));
            }
            // Passes look at the recent past most often.
            self.state.due = due.map(|due| due.max(self.store.env.now()));
            if let Some(new) = self.state.due {
                Due::put(&mut change.txn, new, &change.bucket, self.key, None);
            }
        }
        change.txn.expect(&*self.row, self.read_at);
        match self.head {
            Some(head) => {
                let body = head.detail.extents.first().map(|extent| extent.body.id.to_bytes());
                change.txn.put(self.row, head.row().with(&self.state).finish()).lead_to(body)
            }
            None => change.txn.delete(self.row),
        };
    }
}

impl Store {
    /// The named version, or the newest. It may be a delete marker.
    pub async fn version(&self, bucket: &Bucket, key: &str, id: Option<VersionId>) -> Result<Option<Object>> {
        if bucket.config.mount.is_some() {
            let found = Box::pin(self.mounted_object(bucket, key)).await?;
            return Ok(found.filter(|_| id.is_none_or(|id| id == VersionId::Null)));
        }
        loop {
            let stack = Stack::load(self, bucket, key).await?;
            let Some(id) = id else { return Ok(stack.head) };
            let found = stack.find(id).await?;
            if found.is_some() || !stack.is_stale().await? {
                return Ok(found);
            }
        }
    }

    /// The object that a read of `key` sees.
    pub async fn object(&self, bucket: &Bucket, key: &str) -> Result<Option<Object>> {
        Ok(self.version(bucket, key, None).await?.filter(|head| !head.summary.is_delete_marker))
    }
}
