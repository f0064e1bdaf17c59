//! The table routes.

use std::collections::HashSet;

use futures::future::OptionFuture;
use nunatak_catalog::metadata::{NewTable, Requirement, TableMetadata, Update};
use nunatak_catalog::{Loaded, Origin, TableBucket, TableName};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::vending::{self, StorageAccess};
use crate::access::{READ_TABLE, WRITE_TABLE};
use crate::call::{no_content, ok, page_token};
use crate::{Call, Error, Response, Result};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct TableReply<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata_location: Option<&'a str>,
    metadata: &'a TableMetadata,
    #[serde(flatten)]
    access: Option<StorageAccess>,
}

async fn reply(
    call: &Call<'_>,
    bucket: &TableBucket,
    loaded: &Loaded,
    metadata: &TableMetadata,
) -> Result<Response> {
    let access = vending::is_wanted(call).then(|| vending::for_table(call, bucket, &loaded.table));
    let access = OptionFuture::from(access).await.transpose()?;
    ok(&TableReply { metadata_location: Some(&loaded.metadata_location), metadata, access })
}

pub async fn list(call: &Call<'_>, bucket: &TableBucket, levels: &[String]) -> Result<Response> {
    call.require_on_bucket("ListTables", bucket, Some(levels))?;
    let (after, limit) = call.paging("pageToken", "pageSize", usize::MAX)?;
    let page = call.catalog().list_tables(&bucket.name, Some(levels), "", after.as_deref(), limit).await?;
    let identifiers: Vec<_> =
        page.items.iter().map(|(_, name)| json!({ "namespace": levels, "name": name.name })).collect();
    ok(&json!({ "identifiers": identifiers, "next-page-token": page_token(page.cursor) }))
}

pub async fn create(call: &Call<'_>, bucket: &TableBucket, namespace: Vec<String>) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Body {
        name: String,
        location: Option<String>,
        stage_create: Option<bool>,
    }
    let (Body { name, location, stage_create }, new) = (call.json()?, call.json::<NewTable>()?);
    let (catalog, name) = (call.catalog(), TableName { bucket: bucket.name.clone(), namespace, name });
    call.require_to_create(bucket, &name)?;
    let metadata = catalog
        .stage_table(&name, new, location.as_deref().filter(|location| !location.is_empty()), call)
        .await?;
    if stage_create == Some(true) {
        let access = vending::is_wanted(call).then(|| vending::for_staged(call, &name, &metadata.location));
        let access = OptionFuture::from(access).await.transpose()?;
        return ok(&TableReply { metadata_location: None, metadata: &metadata, access });
    }
    let loaded =
        catalog.load(catalog.create_table(&name, Origin::Metadata(Box::new(metadata)), call).await?).await?;
    reply(call, bucket, &loaded, &loaded.metadata).await
}

pub async fn register(call: &Call<'_>, bucket: &TableBucket, namespace: Vec<String>) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Body {
        name: String,
        metadata_location: String,
        overwrite: Option<bool>,
    }
    let Body { name, metadata_location, overwrite } = call.json()?;
    if overwrite == Some(true) {
        return Err(Error::not_implemented("registering over a table"));
    }
    let (catalog, name) = (call.catalog(), TableName { bucket: bucket.name.clone(), namespace, name });
    call.require_to_create(bucket, &name)?;
    let loaded =
        catalog.load(catalog.create_table(&name, Origin::File(metadata_location), call).await?).await?;
    reply(call, bucket, &loaded, &loaded.metadata).await
}

pub async fn load(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let loaded = call.catalog().load(call.table_for(READ_TABLE, bucket, name).await?).await?;
    match call.query.get("snapshots").map(str::to_ascii_lowercase).as_deref() {
        None | Some("all") => reply(call, bucket, &loaded, &loaded.metadata).await,
        Some("refs") => {
            let mut metadata = TableMetadata::clone(&loaded.metadata);
            let named: HashSet<_> = metadata.refs.values().map(|reference| reference.snapshot_id).collect();
            metadata.snapshots.retain(|snapshot| named.contains(&snapshot.snapshot_id));
            reply(call, bucket, &loaded, &metadata).await
        }
        Some(_) => Err(Error::invalid("snapshots is all or refs")),
    }
}

pub async fn exists(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    call.table_for(&["GetTable"], bucket, name).await.and(no_content())
}

pub async fn commit(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        #[serde(default)]
        requirements: Vec<Requirement>,
        updates: Vec<Update>,
    }
    let Body { requirements, updates } = call.json()?;
    let is_creation = requirements.iter().any(|requirement| matches!(requirement, Requirement::Create));
    let loaded = if is_creation && call.catalog().table(name).await.is_err() {
        call.require_to_create(bucket, name)?;
        call.catalog().create_by_commit(name, &requirements, &updates, call).await?
    } else {
        call.catalog()
            .commit(&*call.table_for(WRITE_TABLE, bucket, name).await?, &requirements, &updates, call)
            .await?
    };
    ok(&TableReply {
        metadata_location: Some(&loaded.metadata_location),
        metadata: &loaded.metadata,
        access: None,
    })
}

pub async fn drop(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let purge = call.query.get("purgeRequested").map_or(Ok(false), |text| text.to_ascii_lowercase().parse());
    let purge = purge.map_err(|_| Error::invalid("purgeRequested is true or false"))?;
    call.catalog().drop_table(&*call.table_for(&["DeleteTable"], bucket, name).await?, purge, None).await?;
    no_content()
}

pub async fn rename(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    #[derive(Deserialize)]
    struct Identifier {
        namespace: Vec<String>,
        name: String,
    }
    #[derive(Deserialize)]
    struct Body {
        source: Identifier,
        destination: Identifier,
    }
    let Body { source, destination } = call.json()?;
    let [from, to] = [source, destination].map(|Identifier { namespace, name }| TableName {
        bucket: bucket.name.clone(),
        namespace,
        name,
    });
    let table = call.table_for(&["RenameTable"], bucket, &from).await?;
    call.require_on_table(&["RenameTable"], bucket, &to, Some(table.id))?;
    call.catalog().rename_table(&table, &to, None).await?;
    no_content()
}
