//! Table buckets and namespaces.

use nunatak_catalog::{Namespace, TableBucket};
use nunatak_meta::iso_time;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{levels, ok, paging, require_plain_name, settings, storage_class};
use crate::call::{no_content, page_token};
use crate::{Call, Response, Result};

fn describe(call: &Call<'_>, bucket: &TableBucket) -> Value {
    json!({
        "arn": call.arn(&bucket.owner, &bucket.name),
        "name": bucket.name,
        "ownerAccountId": bucket.owner,
        "createdAt": iso_time(bucket.created),
        "tableBucketId": bucket.id,
        "type": "customer",
    })
}

pub async fn create(call: &Call<'_>) -> Result<Response> {
    let (body, tags) = (call.json::<Value>()?, settings::requested_tags(call)?);
    let name = body["name"].as_str().unwrap_or_default();
    let account = call.require_in_account("CreateTableBucket", name)?;
    if !tags.is_empty() {
        call.require_in_account("TagResource", name)?;
    }
    let class = storage_class::requested(&body)?;
    if class.is_some() {
        call.require_in_account("PutTableBucketStorageClass", name)?;
    }
    call.catalog().create_bucket(name, account, settings::requested_encryption(call).await?, tags).await?;
    if let Some(class) = class {
        storage_class::set_default(call, name, class).await?;
    }
    ok(json!({ "arn": call.arn(account, name) }))
}

pub async fn list(call: &Call<'_>) -> Result<Response> {
    let (account, (after, limit)) =
        (call.require_in_account("ListTableBuckets", "*")?, paging(call, "maxBuckets")?);
    if call.query.get("type") == Some("aws") {
        return ok(json!({ "tableBuckets": [] }));
    }
    let page = call
        .catalog()
        .list_buckets(account, call.query.get("prefix").unwrap_or_default(), after.as_deref(), limit)
        .await?;
    let buckets: Vec<_> = page.items.iter().map(|bucket| describe(call, bucket)).collect();
    ok(json!({ "tableBuckets": buckets, "continuationToken": page_token(page.cursor) }))
}

pub fn get(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("GetTableBucket", bucket, None).and_then(|()| ok(describe(call, bucket)))
}

/// The files of dropped tables go with the bucket. Any other object keeps it.
pub async fn delete(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("DeleteTableBucket", bucket, None)?;
    call.catalog().require_no_namespaces(&bucket.name).await?;
    for table in call.catalog().dropped_in(&bucket.name).await? {
        call.front.maintenance.purge(table).await?;
    }
    call.catalog().delete_bucket(&bucket.name).await?;
    no_content()
}

fn describe_namespace(bucket: &TableBucket, namespace: &Namespace) -> Value {
    json!({
        "namespace": [namespace.levels.join(".")],
        "createdAt": iso_time(namespace.created),
        "createdBy": bucket.owner,
        "ownerAccountId": bucket.owner,
        "namespaceId": namespace.id,
        "tableBucketId": bucket.id,
    })
}

pub async fn create_namespace(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        namespace: [String; 1],
    }
    let Body { namespace } = call.json()?;
    call.require_on_bucket("CreateNamespace", bucket, Some(&namespace))?;
    require_plain_name(&namespace[0])?;
    call.catalog().create_namespace(&bucket.name, &namespace, Default::default(), Default::default()).await?;
    ok(json!({ "tableBucketARN": call.arn(&bucket.owner, &bucket.name), "namespace": namespace }))
}

pub async fn list_namespaces(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("ListNamespaces", bucket, None)?;
    let (prefix, (after, limit)) =
        (call.query.get("prefix").unwrap_or_default(), paging(call, "maxNamespaces")?);
    let page = call.catalog().list_namespaces(&bucket.name, &[], prefix, after.as_deref(), limit).await?;
    let namespaces: Vec<_> =
        page.items.iter().map(|namespace| describe_namespace(bucket, namespace)).collect();
    ok(json!({ "namespaces": namespaces, "continuationToken": page_token(page.cursor) }))
}

pub async fn get_namespace(call: &Call<'_>, bucket: &TableBucket, name: &str) -> Result<Response> {
    let levels = levels(call, bucket, name).await;
    call.require_on_bucket("GetNamespace", bucket, Some(&levels))?;
    ok(describe_namespace(bucket, &*call.catalog().namespace(&bucket.name, &levels).await?))
}

pub async fn delete_namespace(call: &Call<'_>, bucket: &TableBucket, name: &str) -> Result<Response> {
    let levels = levels(call, bucket, name).await;
    call.require_on_bucket("DeleteNamespace", bucket, Some(&levels))?;
    call.catalog().drop_namespace(&bucket.name, &levels).await?;
    no_content()
}
