//! Counting what each bucket and tier holds, by walking the index.

use nunatak_meta::{KeyRange, record};

use crate::object::RowReader;
use crate::stack::KeyState;
use crate::{BucketRecord, Object, Placement, Result, Store, Tier, keys};

const PAGE: usize = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub struct Usage {
    /// By name, then by tier.
    pub buckets: Vec<(String, [Amount; Tier::COUNT])>,
    /// What the moved bodies take on each tier.
    pub stored_bytes: [u64; Tier::COUNT],
    pub pending_moves: u64,
    pub pending_deletes: u64,
    pub pending_rescans: u64,
}

/// A walk of every version in a bucket.
pub(crate) struct Versions {
    space: usize,
    rest: Option<KeyRange>,
}

impl Versions {
    pub fn of(bucket: &BucketRecord) -> Self {
        let space = keys::objects(bucket.id);
        Self { space: space.len(), rest: Some(KeyRange::prefix(space)) }
    }

    /// Each version with its key, and whether it has pins.
    pub async fn next_page(&mut self, store: &Store) -> Result<Option<Vec<(String, Object, bool)>>> {
        let Some(mut range) = self.rest.take() else { return Ok(None) };
        let page = store.meta.scan(&range, PAGE).await?;
        let mut versions = Vec::new();
        for (row, entry) in &page.rows {
            range.resume_after(row);
            let (key, suffix) = keys::split(&row[self.space..])?;
            let mut reader = RowReader::new(&entry.value)?;
            let object = reader.object()?;
            versions.push((key, object, suffix.is_empty() && !reader.item::<KeyState>()?.pins.is_empty()));
        }
        self.rest = page.more.then_some(range);
        tokio::task::yield_now().await;
        Ok(Some(versions))
    }
}

impl Store {
    pub(crate) async fn all_buckets(&self) -> Result<Vec<BucketRecord>> {
        let mut buckets = Vec::new();
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix([keys::BUCKETS])).await? {
            buckets.push(record::decode(&entry.value)?);
        }
        Ok(buckets)
    }

    /// Every bucket but the mounts.
    pub(crate) async fn own_buckets(&self) -> Result<Vec<BucketRecord>> {
        let mut buckets = self.all_buckets().await?;
        buckets.retain(|bucket| bucket.config.mount.is_none());
        Ok(buckets)
    }

    pub async fn usage(&self) -> Result<Usage> {
        // Queues are counted first: if they are empty, the rest shows the end of every move.
        let pending_rescans = self.count(keys::RESCANS).await?;
        let pending_moves = self.count(keys::MOVES).await?;
        let mut usage = Usage { pending_rescans, pending_moves, ..Usage::default() };
        for space in [keys::INTENTS, keys::VACATED, keys::DISCARDS] {
            usage.pending_deletes += self.count(space).await?;
        }
        for bucket in self.own_buckets().await? {
            let amounts = self.usage_of(&bucket).await?;
            usage.buckets.push((bucket.name, amounts));
        }
        usage.stored_bytes = self.stored_bytes().await?;
        Ok(usage)
    }

    pub async fn stored_bytes(&self) -> Result<[u64; Tier::COUNT]> {
        let (mut range, mut stored) = (KeyRange::prefix([keys::PLACEMENTS]), [0; Tier::COUNT]);
        loop {
            let page = self.meta.scan(&range, PAGE).await?;
            for (row, entry) in &page.rows {
                range.resume_after(row);
                let placement: Placement = RowReader::new(&entry.value)?.item()?;
                stored[placement.tier as usize] += placement.stored_bytes;
            }
            if !page.more {
                return Ok(stored);
            }
        }
    }

    /// Whether any body has been moved to `tier` and is still there.
    pub async fn has_placement_on(&self, tier: Tier) -> Result<bool> {
        let mut range = KeyRange::prefix([keys::PLACEMENTS]);
        loop {
            let page = self.meta.scan(&range, PAGE).await?;
            for (row, entry) in &page.rows {
                range.resume_after(row);
                let placement: Placement = RowReader::new(&entry.value)?.item()?;
                if placement.tier == tier {
                    return Ok(true);
                }
            }
            if !page.more {
                return Ok(false);
            }
        }
    }

    async fn usage_of(&self, bucket: &BucketRecord) -> Result<[Amount; Tier::COUNT]> {
        let (mut versions, mut amounts) = (Versions::of(bucket), [Amount::default(); Tier::COUNT]);
        while let Some(page) = versions.next_page(self).await? {
            for (_, object, _) in page {
                let mut tier = object.summary.storage().home();
                for extent in &object.detail.extents {
                    tier = self.bodies.tier_of(extent.body.id).await?;
                    amounts[tier as usize].bytes += extent.length;
                }
                amounts[tier as usize].objects += u64::from(!object.summary.is_delete_marker);
            }
        }
        Ok(amounts)
    }

    async fn count(&self, space: u8) -> Result<u64> {
        let (mut range, mut count) = (KeyRange::prefix([space]), 0);
        loop {
            let page = self.meta.scan(&range, PAGE).await?;
            count += page.rows.len() as u64;
            match page.rows.last() {
                Some((row, _)) if page.more => range.resume_after(row),
                _ => return Ok(count),
            }
        }
    }
}
