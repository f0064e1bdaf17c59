//! The storage class of table buckets and tables.

use nunatak_catalog::{TableBucket, TableName};
use nunatak_store::config::BucketConfig;
use nunatak_store::{StorageClass, StoreError};
use serde_json::{Value, json};

use super::ok;
use crate::{Call, Error, Response, Result};

/// The body's `storageClassConfiguration`.
pub fn requested(body: &Value) -> Result<Option<StorageClass>> {
    let configuration = &body["storageClassConfiguration"];
    if configuration.is_null() {
        return Ok(None);
    }
    let class = configuration["storageClass"].as_str().and_then(StorageClass::parse);
    let class = class.filter(|class| class.can_be_default());
    class.map(Some).ok_or_else(|| Error::invalid("the storage class is STANDARD or INTELLIGENT_TIERING"))
}

fn describe(class: StorageClass) -> Result<Response> {
    ok(json!({ "storageClassConfiguration": { "storageClass": class.name() } }))
}

/// It is the default of the S3 bucket that holds the files.
pub async fn set_default(call: &Call<'_>, bucket: &str, class: StorageClass) -> Result<()> {
    let store = call.catalog().store();
    let set = |config: &mut BucketConfig| {
        config.default_class = class;
        Ok::<_, StoreError>(())
    };
    let objects = store.bucket(bucket).await?;
    Ok(store.configure_bucket(&objects, set).await?)
}

pub async fn put_of_bucket(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("PutTableBucketStorageClass", bucket, None)?;
    let class = requested(&call.json::<Value>()?)?;
    let class = class.ok_or_else(|| Error::invalid("storageClassConfiguration is missing"))?;
    set_default(call, &bucket.name, class).await?;
    ok(json!({}))
}

pub async fn get_of_bucket(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("GetTableBucketStorageClass", bucket, None)?;
    describe(call.catalog().store().bucket(&bucket.name).await?.config.default_class)
}

pub async fn get_of_table(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    describe(call.table_for(&["GetTableStorageClass"], bucket, name).await?.storage_class.unwrap_or_default())
}
