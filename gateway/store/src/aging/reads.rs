//! Clients' reads: noted in memory, and stored in batches so that no GET waits for a sync.

use std::sync::atomic::Ordering;

use futures::future::join_all;
use nunatak_meta::Millis;

use super::{CONCURRENT_CHANGES, Seen};
use crate::change::Change;
use crate::stack::Stack;
use crate::{Bucket, EventKind, Object, Origin, Result, Storage, StorageClass, Store, Tier};

/// Further reads go unnoted until the next batch is stored.
const MAX_NOTED_READS: usize = 100_000;
const NOTES_A_DAY: Millis = 24;

fn after_read(storage: Storage, now: Millis) -> Storage {
    // An object that was archived in the meantime comes back too: it was not unread after all.
    let comes_back = storage.class == StorageClass::IntelligentTiering && storage.restore.is_none();
    let tier = if comes_back { Tier::Hot } else { storage.tier };
    Storage { tier, used: Some(now), is_pushed_down: false, ..storage }
}

impl Store {
    pub fn note_read(&self, bucket: &Bucket, key: &str, object: &Object) {
        self.activity.read_count.fetch_add(1, Ordering::Relaxed);
        let (summary, storage) = (&object.summary, object.summary.storage());
        let ages =
            storage.class == StorageClass::IntelligentTiering && summary.size >= self.aging.min_object_size;
        let competes = self.aging.hot_capacity.is_some() && storage.home() == Tier::Hot;
        if !(ages || competes || storage.is_pushed_down) || object.detail.mounted.is_some() {
            return;
        }
        let is_stale = self.env.now() - summary.last_used() >= self.aging.day_millis() / NOTES_A_DAY;
        if is_stale || storage.home() != Tier::Hot {
            let mut reads = self.activity.reads.lock();
            if reads.len() < MAX_NOTED_READS {
                reads.insert((bucket.id, key.into(), summary.into()), bucket.name.clone());
            }
        }
    }

    /// Grows with every read by a client.
    pub fn read_count(&self) -> u64 {
        self.activity.read_count.load(Ordering::Relaxed)
    }

    pub async fn store_reads(&self) -> Result<()> {
        let reads = std::mem::take(&mut *self.activity.reads.lock());
        let reads: Vec<_> = reads.into_iter().collect();
        for batch in reads.chunks(CONCURRENT_CHANGES) {
            let mut changes = Vec::new();
            for ((id, key, seen), name) in batch {
                changes.push(self.store_read(name, *id, key, *seen));
            }
            join_all(changes).await.into_iter().collect::<Result<Vec<()>>>()?;
        }
        Ok(())
    }

    async fn store_read(&self, bucket: &str, id: u64, key: &str, seen: Seen) -> Result<()> {
        let Some(bucket) = self.bucket_by_id(bucket, id).await? else { return Ok(()) };
        let now = self.env.now();
        let edit = move |storage: Storage| -> Result<Storage> { Ok(after_read(storage, now)) };
        self.edit_storage(&bucket, key, seen, None, &edit).await.map(drop)
    }

    /// Changes how one version is kept. Returns how it was kept before, or `None` if it is gone.
    pub(super) async fn edit_storage(
        &self,
        bucket: &Bucket,
        key: &str,
        seen: Seen,
        event: Option<(EventKind, &Origin)>,
        edit: &(dyn Fn(Storage) -> Result<Storage> + Sync),
    ) -> Result<Option<Storage>> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            let mut stack = Stack::load(self, bucket, key).await?;
            let mut object = match stack.find(seen.id).await? {
                Some(object) if object.summary.sequence == seen.sequence => object,
                None if stack.is_stale().await? => continue,
                _ => return Ok(None),
            };
            let old = object.summary.storage();
            let new = edit(old)?;
            if new == old {
                return Ok(Some(old));
            }
            stack.set_storage(&mut change, &mut object, new);
            stack.save(&mut change);
            if let Some((event, origin)) = event {
                change.announce(event, key, &object.summary, origin);
            }
            if change.commit(&mut retries, None).await? {
                return Ok(Some(old));
            }
        }
    }
}
