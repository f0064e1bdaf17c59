//! Buckets that show another place's objects, read-only. The index holds only their pins.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_meta::{KeyRange, Millis};

use crate::change::Change;
use crate::limits::MAX_KEY_BYTES;
use crate::stack::Stack;
use crate::{
    BodyStream, Bucket, BucketRecord, ListQuery, Listed, Listing, Object, Result, Store, StoreError, Summary,
    keys,
};

/// Reads of a mount start and end within one such chunk.
pub const MOUNT_CHUNK_BYTES: u64 = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 4;

/// An object as its source describes it.
#[derive(Debug, Clone, Default)]
pub struct SourceObject {
    pub size: u64,
    pub modified: Millis,
    /// Without quotes.
    pub etag: String,
    /// The ETag as the source wrote it, for conditional reads.
    pub validator: Option<String>,
    pub content_type: Option<String>,
}

#[derive(Debug)]
pub struct MountedObject {
    pub bucket: BucketRecord,
    pub key: String,
    pub source: SourceObject,
}

#[async_trait]
pub trait MountedBytes: Send + Sync + 'static {
    async fn find(&self, bucket: &BucketRecord, key: &str) -> Result<Option<SourceObject>>;

    /// The keys and common prefixes that follow `query.after`, in order: all of them, or more than the limit.
    async fn list(
        &self,
        bucket: &BucketRecord,
        query: ListQuery<'_>,
    ) -> Result<Vec<(String, Option<SourceObject>)>>;

    /// Fails if the object has changed since it was found.
    async fn read(&self, object: &MountedObject, range: Range<u64>) -> Result<Bytes>;
}

fn summarize(bucket: &Bucket, source: &SourceObject) -> Summary {
    let (etag, owner) = (source.etag.clone(), bucket.owner.clone());
    Summary { size: source.size, modified: source.modified, etag, owner, ..Summary::default() }
}

async fn read_chunk(
    mounts: Arc<dyn MountedBytes>,
    object: Arc<MountedObject>,
    range: Range<u64>,
) -> Result<Bytes> {
    mounts.read(&object, range).await
}

impl Store {
    pub fn reach_mounts_with(&self, mounts: Arc<dyn MountedBytes>) {
        self.mounts.get_or_init(|| mounts);
    }

    fn mounts(&self) -> Result<Arc<dyn MountedBytes>> {
        self.mounts.get().cloned().ok_or_else(|| StoreError::PlaceDown("the mount".into()))
    }

    pub(crate) async fn mounted_object(&self, bucket: &Bucket, key: &str) -> Result<Option<Object>> {
        if key.len() > MAX_KEY_BYTES {
            return Err(StoreError::KeyTooLong);
        }
        let Some(source) = self.mounts()?.find(bucket, key).await? else { return Ok(None) };
        let mut object = Object { summary: summarize(bucket, &source), ..Object::default() };
        if let Some(content_type) = &source.content_type {
            object.detail.attributes.headers.insert("content-type".into(), content_type.clone());
        }
        object.detail.mounted =
            Some(Arc::new(MountedObject { bucket: bucket.record.clone(), key: key.into(), source }));
        Ok(Some(object))
    }

    pub(crate) async fn list_mounted(
        &self,
        bucket: &Bucket,
        query: &ListQuery<'_>,
    ) -> Result<Listing<Summary>> {
        let mut listing = Listing { items: Vec::new(), common_prefixes: Vec::new(), is_truncated: false };
        if query.limit == 0 {
            return Ok(listing);
        }
        let found = self.mounts()?.list(bucket, *query).await?;
        listing.is_truncated = found.len() > query.limit;
        for (key, source) in found.into_iter().take(query.limit) {
            match source {
                Some(source) => {
                    listing.items.push(Listed { key, item: summarize(bucket, &source), is_latest: true });
                }
                None => listing.common_prefixes.push(key),
            }
        }
        Ok(listing)
    }

    pub(crate) fn read_mounted(&self, object: Arc<MountedObject>, range: Range<u64>) -> BodyStream {
        let mounts = match self.mounts() {
            Ok(mounts) => mounts,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        if range.is_empty() {
            return stream::empty().boxed();
        }
        let Range { start, end } = range;
        let read = move |chunk: u64| {
            let range = start.max(chunk * MOUNT_CHUNK_BYTES)..end.min((chunk + 1) * MOUNT_CHUNK_BYTES);
            read_chunk(mounts.clone(), object.clone(), range)
        };
        let chunks = start / MOUNT_CHUNK_BYTES..end.div_ceil(MOUNT_CHUNK_BYTES);
        stream::iter(chunks).map(read).buffered(CHUNKS_IN_FLIGHT).boxed()
    }

    pub async fn mounted_buckets(&self) -> Result<Vec<BucketRecord>> {
        let mut buckets = self.all_buckets().await?;
        buckets.retain(|bucket| bucket.config.mount.is_some());
        Ok(buckets)
    }

    /// Removes a mount, unless a table can reach one of its files.
    pub async fn unmount(&self, bucket: &Bucket) -> Result<()> {
        if bucket.config.mount.is_none() {
            return Err(StoreError::InvalidRequest(format!("the bucket {} is not a mount", bucket.name)));
        }
        let space = keys::objects(bucket.id);
        let mut range = KeyRange::prefix(&*space);
        loop {
            let page = self.meta.scan(&range, 1000).await?;
            for (row, _) in &page.rows {
                range.resume_after(row);
                let (key, _) = keys::split(&row[space.len()..])?;
                self.drop_pins(bucket, &key).await?;
            }
            if !page.more {
                return self.delete_empty_bucket(bucket).await;
            }
        }
    }

    async fn drop_pins(&self, bucket: &Bucket, key: &str) -> Result<()> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin_in_any(self, bucket).await?;
            let mut stack = Stack::load(self, bucket, key).await?;
            let Some(head) = stack.head.clone() else { return Ok(()) };
            stack.remove(&mut change, &head).await?;
            stack.save(&mut change);
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }
}
