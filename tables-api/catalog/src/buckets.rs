//! Table buckets. Each is also an S3 bucket of the same name, which is made first and removed last.

use std::collections::BTreeMap;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn};
use nunatak_store::config::BucketConfig;
use nunatak_store::{KeySource, ListQuery, StoreError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Catalog, CatalogError, OrphanRemoval, Result, keys};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableBucket {
    pub name: String,
    pub id: Uuid,
    pub owner: String,
    pub created: Millis,
    #[serde(default)]
    pub orphan_removal: OrphanRemoval,
    /// A resource policy's text.
    #[serde(default)]
    pub policy: Option<String>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    /// The id of the metrics configuration, while there is one.
    #[serde(default)]
    pub metrics: Option<Uuid>,
    #[serde(default)]
    pub replication: Option<Box<crate::replication::Rule>>,
}

impl Catalog {
    pub async fn create_bucket(
        &self,
        name: &str,
        owner: &str,
        encryption: Option<KeySource>,
        tags: BTreeMap<String, String>,
    ) -> Result<TableBucket> {
        let exists = || CatalogError::Exists(format!("Bucket already exists: {name}"));
        if name.contains('.') {
            return Err(CatalogError::Invalid("a table bucket's name has no dots".into()));
        }
        let _turn = self.table_turns.take(name).await;
        self.store.new_data_key(encryption.as_ref(), None).await.map_err(invalid_if_refused)?;
        let config = BucketConfig { holds_tables: true, encryption, ..BucketConfig::default() };
        match self.store.create_bucket(name, owner, config).await {
            // A crash between the two stores leaves the S3 half, which its owner takes up again.
            Err(StoreError::BucketExists) => {
                let half = self.store.bucket(name).await?;
                if !half.config.holds_tables || half.owner != owner {
                    return Err(exists());
                }
            }
            created => drop(created.map_err(invalid_if_refused)?),
        }
        let (id, created, orphan_removal) = (self.new_uuid(), self.env.now(), OrphanRemoval::default());
        let bucket = TableBucket {
            name: name.into(),
            id,
            owner: owner.into(),
            created,
            orphan_removal,
            policy: None,
            tags,
            metrics: None,
            replication: None,
        };
        let mut txn = Txn::new();
        txn.expect(keys::bucket(name), None).put(keys::bucket(name), record::encode(&bucket));
        match self.pointers.commit(txn).await {
            Err(MetaError::Conflict) => Err(exists()),
            outcome => Ok(outcome.map(|_| bucket)?),
        }
    }

    pub async fn bucket(&self, name: &str) -> Result<Versioned<TableBucket>> {
        record::load(&*self.pointers, &keys::bucket(name))
            .await?
            .ok_or_else(|| CatalogError::NoSuchBucket(name.into()))
    }

    pub async fn list_buckets(
        &self,
        owner: &str,
        prefix: &str,
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Page<TableBucket>> {
        self.page(keys::bucket(prefix), after, limit, |bucket: &TableBucket| bucket.owner == owner).await
    }

    /// `change` may run more than once, and may refuse.
    pub async fn update_bucket(
        &self,
        name: &str,
        change: impl Fn(&mut TableBucket) -> Result<()>,
    ) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, name);
        loop {
            let Versioned { record: mut bucket, version } = self.bucket(name).await?;
            change(&mut bucket)?;
            let mut txn = Txn::new();
            txn.expect(keys::bucket(name), Some(version)).put(keys::bucket(name), record::encode(&bucket));
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    pub async fn require_no_namespaces(&self, name: &str) -> Result<()> {
        let is_empty = self.list_namespaces(name, &[], "", None, 1).await?.items.is_empty();
        if is_empty {
            Ok(())
        } else {
            Err(CatalogError::NotEmpty(format!("Table bucket {name} is not empty")))
        }
    }

    /// Deletes a table bucket that has no namespaces and no objects.
    pub async fn delete_bucket(&self, name: &str) -> Result<()> {
        let _turn = self.table_turns.take(name).await;
        let (bucket, objects) = (self.bucket(name).await?, self.store.bucket(name).await?);
        self.require_no_namespaces(name).await?;
        self.delete_view_remains(name).await?;
        self.delete_unborn_tables(&objects).await?;
        let left =
            self.store.list_versions(&objects, &ListQuery { limit: 1, ..ListQuery::all("") }, None).await?;
        if let Some(object) = left.items.first() {
            return Err(CatalogError::NotEmpty(format!(
                "Table bucket {name} is not empty: it holds the object {}",
                object.key
            )));
        }
        let mut txn = Txn::new();
        txn.expect(keys::bucket(name), Some(bucket.version)).delete(keys::bucket(name));
        txn.expect_empty(KeyRange::prefix(keys::namespaces(name, &[])));
        match self.pointers.commit(txn).await {
            Err(MetaError::Conflict) => {
                return Err(CatalogError::Conflict("the table bucket is in use".into()));
            }
            outcome => outcome?,
        };
        match self.store.delete_bucket(&objects).await {
            // An object arrived in between. It stays, in what is now an ordinary bucket.
            Err(StoreError::BucketNotEmpty) => {
                let release = |config: &mut BucketConfig| {
                    config.holds_tables = false;
                    Ok(())
                };
                self.store.configure_bucket(&objects, release).await
            }
            outcome => Ok(outcome?),
        }
    }

    /// Up to `limit` of the records under `prefix` that pass `keep`, after the cursor of an earlier page.
    pub(crate) async fn page<T: DeserializeOwned>(
        &self,
        prefix: Vec<u8>,
        after: Option<&[u8]>,
        limit: usize,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Page<T>> {
        let mut range = KeyRange::prefix(prefix);
        after.into_iter().for_each(|cursor| range.resume_after(cursor));
        let (mut items, mut last) = (Vec::new(), Vec::new());
        loop {
            let rows = self.pointers.scan(&range, limit.saturating_add(1).clamp(32, 1001)).await?;
            for (key, entry) in &rows.rows {
                range.resume_after(key);
                let item = record::decode(&entry.value)?;
                if keep(&item) {
                    if items.len() == limit {
                        return Ok(Page { items, cursor: Some(last) });
                    }
                    items.push(item);
                    last = key.to_vec();
                }
            }
            if !rows.more {
                return Ok(Page { items, cursor: None });
            }
        }
    }
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Set when more follow.
    pub cursor: Option<Vec<u8>>,
}

fn invalid_if_refused(error: StoreError) -> CatalogError {
    match error {
        StoreError::InvalidBucketName | StoreError::NoSuchKmsKey(_) => {
            CatalogError::Invalid(error.to_string())
        }
        error => error.into(),
    }
}
