//! Creating, finding, configuring and deleting buckets.

use std::net::Ipv4Addr;
use std::sync::Arc;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn};
use serde::{Deserialize, Serialize};

use crate::aging::queue_rescan;
use crate::config::BucketConfig;
use crate::replication::queue_routes;
use crate::{ListQuery, Result, Store, StoreError, keys};

pub type Bucket = Versioned<BucketRecord>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BucketRecord {
    pub name: String,
    /// Tells a bucket from an earlier one of the same name.
    pub id: u64,
    /// The owning account.
    pub owner: String,
    pub created: Millis,
    pub config: BucketConfig,
}

impl BucketRecord {
    pub fn require_writable(&self) -> Result<()> {
        if self.config.mount.is_some() { Err(StoreError::ReadOnly) } else { Ok(()) }
    }
}

fn is_valid_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    (3..=63).contains(&name.len())
        && !name.starts_with("xn--")
        && name.split('.').all(is_label)
        && name.parse::<Ipv4Addr>().is_err()
}

impl Store {
    pub async fn create_bucket(&self, name: &str, owner: &str, config: BucketConfig) -> Result<Arc<Bucket>> {
        if !is_valid_name(name) {
            return Err(StoreError::InvalidBucketName);
        }
        let (id, created) = (self.env.random_u64(), self.env.now());
        let record = BucketRecord { name: name.into(), id, owner: owner.into(), created, config };
        let mut txn = Txn::new();
        txn.expect(keys::bucket(name), None).put(keys::bucket(name), record::encode(&record));
        match self.meta.commit(txn).await {
            Err(MetaError::Conflict) => Err(StoreError::BucketExists),
            version => Ok(Arc::new(Versioned { record, version: version? })),
        }
    }

    pub async fn bucket(&self, name: &str) -> Result<Arc<Bucket>> {
        self.buckets.load(&*self.meta, &keys::bucket(name)).await?.ok_or(StoreError::NoSuchBucket)
    }

    /// The same bucket as it is now, and not a later one of its name.
    pub(crate) async fn reload(&self, bucket: &Bucket) -> Result<Arc<Bucket>> {
        Some(self.bucket(&bucket.name).await?)
            .filter(|now| now.id == bucket.id)
            .ok_or(StoreError::NoSuchBucket)
    }

    /// Up to `limit` of an account's buckets whose names start with `prefix` and follow `after`.
    pub async fn list_buckets(
        &self,
        owner: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<BucketRecord>> {
        let mut range = KeyRange::prefix(keys::bucket(prefix));
        if let Some(after) = after {
            range.resume_after(&keys::bucket(after));
        }
        let mut buckets = Vec::new();
        loop {
            let page = self.meta.scan(&range, 1000).await?;
            for (key, entry) in &page.rows {
                range.resume_after(key);
                let bucket: BucketRecord = record::decode(&entry.value)?;
                if bucket.owner == owner && buckets.len() < limit {
                    buckets.push(bucket);
                }
            }
            if !page.more || buckets.len() == limit {
                return Ok(buckets);
            }
        }
    }

    /// Changes the settings atomically. `change` may run more than once, and may refuse.
    pub async fn configure_bucket<E: From<StoreError>>(
        &self,
        bucket: &Bucket,
        change: impl Fn(&mut BucketConfig) -> Result<(), E>,
    ) -> Result<(), E> {
        let key = keys::bucket(&bucket.name);
        let mut retries = self.turns.retries(&*self.meta, &key);
        loop {
            let old = self.reload(bucket).await?;
            let Versioned { mut record, version } = Bucket::clone(&old);
            change(&mut record.config)?;
            if record.config.mount.is_some() && record.config.governs_writes() {
                return Err(StoreError::ReadOnly.into());
            }
            let mut txn = Txn::new();
            if record.config.lifecycle != old.config.lifecycle
                || record.config.archiving != old.config.archiving
            {
                queue_rescan(&mut txn, &record);
            }
            queue_routes(&mut txn, &old.config, &record);
            txn.expect(&*key, Some(version)).put(&*key, record::encode(&record));
            if retries.commit(txn).await.map_err(StoreError::from)? {
                return Ok(());
            }
        }
    }

    /// Deletes a bucket that has no object versions. Its unfinished uploads are aborted.
    pub async fn delete_bucket(&self, bucket: &Bucket) -> Result<()> {
        bucket.require_writable()?;
        self.delete_empty_bucket(bucket).await
    }

    pub(crate) async fn delete_empty_bucket(&self, bucket: &Bucket) -> Result<()> {
        let key = keys::bucket(&bucket.name);
        let objects = KeyRange::prefix(keys::objects(bucket.id));
        let mut retries = self.turns.retries(&*self.meta, &key);
        loop {
            let bucket = self.reload(bucket).await?;
            if !self.meta.scan(&objects, 1).await?.rows.is_empty() {
                return Err(StoreError::BucketNotEmpty);
            }
            let uploads = self.list_uploads(&bucket, &ListQuery::all(""), None).await?;
            if !uploads.items.is_empty() {
                // An abort queues for its own turn, which must not wait behind this one.
                retries = self.turns.retries(&*self.meta, &key);
                for upload in &uploads.items {
                    match self.abort_upload(&bucket, &upload.key, upload.item.id).await {
                        Err(StoreError::NoSuchUpload) => {}
                        outcome => outcome?,
                    }
                }
                continue;
            }
            let mut txn = Txn::new();
            txn.expect(&*key, Some(bucket.version)).expect_empty(objects.clone());
            txn.expect_empty(KeyRange::prefix(keys::uploads(bucket.id))).delete(&*key);
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }
}
