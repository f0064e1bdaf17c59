//! The table routes, commits apart.

use std::borrow::Cow;
use std::collections::HashSet;

use http::{HeaderValue, StatusCode};
use nunatak_catalog::metadata::{NewTable, TableMetadata};
use nunatak_catalog::{CatalogError, Kind, Loaded, Origin, Swap, TableBucket, TableName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::vending::{self, StorageAccess};
use crate::access::{READ_TABLE, WRITE_TABLE};
use crate::call::{no_content, ok, page_token};
use crate::{Call, Error, Response, Result};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct TableReply<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_location: Option<&'a str>,
    pub metadata: &'a TableMetadata,
    #[serde(flatten)]
    pub access: Option<StorageAccess>,
}

#[derive(Deserialize)]
pub struct Identifier {
    namespace: Vec<String>,
    name: String,
}

impl Identifier {
    pub fn name_in(self, bucket: &TableBucket) -> TableName {
        TableName { bucket: bucket.name.clone(), namespace: self.namespace, name: self.name }
    }
}

#[derive(Deserialize)]
pub struct Renaming {
    source: Identifier,
    destination: Identifier,
}

impl Renaming {
    pub fn names(self, bucket: &TableBucket) -> [TableName; 2] {
        [self.source.name_in(bucket), self.destination.name_in(bucket)]
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Registration {
    pub name: String,
    pub metadata_location: String,
    overwrite: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Snapshots {
    All,
    Refs,
}

pub fn wanted_snapshots(call: &Call<'_>) -> Result<Snapshots> {
    match call.query.get("snapshots").map(str::to_ascii_lowercase).as_deref() {
        None | Some("all") => Ok(Snapshots::All),
        Some("refs") => Ok(Snapshots::Refs),
        Some(_) => Err(Error::invalid("snapshots is all or refs")),
    }
}

impl Snapshots {
    pub fn trim<'a>(self, metadata: &'a TableMetadata, also: &HashSet<i64>) -> Cow<'a, TableMetadata> {
        let mut metadata = Cow::Borrowed(metadata);
        if self == Self::Refs {
            let mut kept = also.clone();
            kept.extend(metadata.refs.values().map(|reference| reference.snapshot_id));
            metadata.to_mut().snapshots.retain(|snapshot| kept.contains(&snapshot.snapshot_id));
        }
        metadata
    }
}

async fn reply(call: &Call<'_>, bucket: &TableBucket, loaded: &Loaded) -> Result<Response> {
    let snapshots = wanted_snapshots(call)?;
    let etag = format!("\"{}-{snapshots:?}\"", loaded.table.token);
    let is_known = call
        .header("if-none-match")
        .is_some_and(|known| known.split(',').any(|known| known.trim().trim_start_matches("W/") == etag));
    let mut response = if is_known && call.parts.method == "GET" {
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        response
    } else {
        let (metadata, access) = (
            snapshots.trim(&loaded.metadata, &HashSet::new()),
            vending::for_table(call, bucket, &loaded.table).await?,
        );
        ok(&TableReply { metadata_location: Some(&loaded.metadata_location), metadata: &metadata, access })?
    };
    response.headers_mut().extend(HeaderValue::try_from(etag).map(|etag| (http::header::ETAG, etag)));
    Ok(response)
}

pub async fn list(call: &Call<'_>, kind: Kind, bucket: &TableBucket, levels: &[String]) -> Result<Response> {
    call.require_on_bucket("ListTables", bucket, Some(levels))?;
    let (after, limit) = call.paging("pageToken", "pageSize", usize::MAX)?;
    let page = call.catalog().list(kind, &bucket.name, Some(levels), "", after.as_deref(), limit).await?;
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
    if call.is_replay {
        return load(call, bucket, &name).await;
    }
    let metadata = catalog
        .stage_table(&name, new, location.as_deref().filter(|location| !location.is_empty()), &*call.rights)
        .await?;
    if stage_create == Some(true) {
        let access = vending::for_staged(call, &name, &metadata.location).await?;
        return ok(&TableReply { metadata_location: None, metadata: &metadata, access });
    }
    let table =
        catalog.create_table(&name, Origin::Metadata(Box::new(metadata)), &|_| {}, &*call.rights).await?;
    reply(call, bucket, &catalog.load(table).await?).await
}

pub async fn register(call: &Call<'_>, bucket: &TableBucket, namespace: Vec<String>) -> Result<Response> {
    let Registration { name, metadata_location, overwrite } = call.json()?;
    let (catalog, name) = (call.catalog(), TableName { bucket: bucket.name.clone(), namespace, name });
    call.require_to_create(bucket, &name)?;
    match catalog.table(&name).await {
        _ if call.is_replay => load(call, bucket, &name).await,
        Ok(table) if overwrite == Some(true) => {
            call.require_on_table(WRITE_TABLE, bucket, &name, Some(&table))?;
            catalog
                .swap(
                    &table,
                    Swap {
                        token: None,
                        path: &metadata_location,
                        stays_home: false,
                        edit: &|_| {},
                        rights: &*call.rights,
                    },
                )
                .await?;
            load(call, bucket, &name).await
        }
        _ => {
            let table =
                catalog.create_table(&name, Origin::File(metadata_location), &|_| {}, &*call.rights).await?;
            reply(call, bucket, &catalog.load(table).await?).await
        }
    }
}

/// Drops the table, keeps its files, and gives the metadata that it had at that very moment.
pub async fn unregister(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let (catalog, table) =
        (call.catalog(), call.table_for(&["DeleteTable", "GetTableData"], bucket, name).await?);
    let turn = catalog.turn(&table).await;
    let last = turn.load().await?;
    catalog.drop_table(&last.table, false, Some(&last.table.token)).await?;
    ok(&TableReply {
        metadata_location: Some(&last.metadata_location),
        metadata: &last.metadata,
        access: None,
    })
}

pub async fn load(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    reply(call, bucket, &call.catalog().load(call.table_for(READ_TABLE, bucket, name).await?).await?).await
}

pub async fn exists(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    call.table_for(&["GetTable"], bucket, name).await.and(no_content())
}

pub async fn drop(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let purge = call.query.get("purgeRequested").map_or(Ok(false), |text| text.to_ascii_lowercase().parse());
    let purge = purge.map_err(|_| Error::invalid("purgeRequested is true or false"))?;
    call.catalog().drop_table(&*call.table_for(&["DeleteTable"], bucket, name).await?, purge, None).await?;
    no_content()
}

pub async fn rename(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    let [from, to] = call.json::<Renaming>()?.names(bucket);
    let table = call.table_for(&["RenameTable"], bucket, &from).await?;
    call.require_on_table(&["RenameTable"], bucket, &to, Some(&table))?;
    call.catalog().rename_table(&table, &to, None).await?;
    no_content()
}

/// The id of the metadata column `_file`.
const FILE_COLUMN_ID: i32 = 2_147_483_646;

/// Reports go to the log: at the level info if the table bucket has a metrics configuration.
pub async fn report_metrics(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let table = call.table_for(&["GetTableData"], bucket, name).await?;
    let report = call.json::<Value>()?;
    // An engine reads a row's file in order to change that row.
    if report["projected-field-ids"].as_array().is_some_and(|ids| ids.contains(&FILE_COLUMN_ID.into()))
        && call.require_on_table(&["PutTableData"], bucket, name, Some(&table)).is_ok()
    {
        call.catalog().activity().note_row_scan(&table.location, call.catalog().env().now());
    }
    let kind = report["report-type"]
        .as_str()
        .ok_or_else(|| CatalogError::Invalid("the report has no report-type".into()))?;
    // The filter is left out, since it holds values of rows.
    let (snapshot, metrics) = (&report["snapshot-id"], &report["metrics"]);
    if bucket.metrics.is_some() {
        tracing::info!(target: "nunatak::requests", table = %name, kind, %snapshot, %metrics, "metrics report");
    } else {
        tracing::debug!(target: "nunatak::requests", table = %name, kind, %snapshot, %metrics, "metrics report");
    }
    no_content()
}
