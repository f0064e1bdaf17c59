//! The routes under `/_nunatak/v1/tables`, behind the `nunatak table` commands.

mod dropped;
mod history;
mod imports;
mod inspect;
mod keying;
mod replicas;
mod rows;
mod upkeep;

use nunatak_catalog::{CatalogError, Kind, Loaded, Table, TableBucket, TableId, TableName};
use nunatak_meta::record::Versioned;
use serde_json::json;

pub(crate) use replicas::refuse_replica_writes;
pub(crate) use upkeep::JobStatus;

use crate::access::{READ_TABLE, WRITE_TABLE};
use crate::call::ok;
use crate::{Call, Error, Response, Result};

const CONFIGURE: &[&str] = &["PutTableMaintenanceConfiguration"];

impl Call<'_> {
    /// `path` follows `tables`.
    pub async fn route_tables(&self, path: &[&str]) -> Result<Response> {
        match (self.parts.method.as_str(), path) {
            ("GET", []) => list(self).await,
            ("GET", ["dropped"]) => dropped::list(self).await,
            ("GET", [name]) => show(self, &load(self, READ_TABLE, name).await?).await,
            ("GET", [name, "history"]) => history::list(&load(self, READ_TABLE, name).await?),
            ("GET", [name, "definition"]) => inspect::definition(&load(self, READ_TABLE, name).await?),
            ("GET", [name, "files"]) => inspect::files(self, &load(self, READ_TABLE, name).await?).await,
            ("POST", [name, "rollback"]) => {
                history::rollback(self, &load(self, WRITE_TABLE, name).await?).await
            }
            ("POST", [name, "tags"]) => history::tag(self, &load(self, WRITE_TABLE, name).await?).await,
            ("DELETE", [name, "tags", tag]) => {
                history::untag(self, &load(self, WRITE_TABLE, name).await?, tag).await
            }
            ("GET", [name, "jobs"]) => {
                upkeep::jobs(self, &*find(self, &["GetTableMaintenanceJobStatus"], name).await?).await
            }
            ("POST", [name, "maintain"]) => {
                upkeep::maintain(self, &*find(self, CONFIGURE, name).await?).await
            }
            ("POST", [name, verb @ ("pause" | "resume")]) => {
                upkeep::pause(self, &*find(self, CONFIGURE, name).await?, *verb == "pause").await
            }
            ("POST", [name, "erase"]) => {
                upkeep::erase(self, &*find(self, &[WRITE_TABLE, CONFIGURE].concat(), name).await?).await
            }
            ("GET", [name, "rows"]) => ok(&self.front.ingest.running_loads(&destination(self, name).await?)),
            ("POST", [name, "publish"]) => rows::publish(self, &*find(self, WRITE_TABLE, name).await?).await,
            (_, [name, "imports", rest @ ..]) => Box::pin(imports::route(self, name, rest)).await,
            ("POST", [name, "partition-by"]) => {
                keying::set(self, &load(self, WRITE_TABLE, name).await?).await
            }
            ("DELETE", [name, "partition-by"]) => {
                keying::change(self, &load(self, WRITE_TABLE, name).await?, None).await
            }
            ("POST", [name, "promote"]) => replicas::promote(self, name).await,
            ("POST", [name, "undrop"]) => dropped::undrop(self, name).await,
            ("POST", [name, "purge"]) => dropped::purge(self, name).await,
            _ => Err(self.unknown_route()),
        }
    }
}

async fn names_in(call: &Call<'_>, bucket: &TableBucket) -> Result<impl Iterator<Item = TableName>> {
    Ok(call
        .catalog()
        .list(Kind::Table, &bucket.name, None, "", None, usize::MAX)
        .await?
        .items
        .into_iter()
        .map(|(_, name)| name))
}

async fn list(call: &Call<'_>) -> Result<Response> {
    let account = call.require_in_account("ListTableBuckets", "*")?;
    let mut tables = Vec::new();
    for bucket in call.catalog().list_buckets(account, "", None, usize::MAX).await?.items {
        let visible = names_in(call, &bucket)
            .await?
            .filter(|name| call.require_on_bucket("ListTables", &bucket, Some(&name.namespace)).is_ok());
        tables.extend(visible.map(|name| json!({ "table": name.to_string() })));
    }
    ok(&tables)
}

fn parse_name(dotted: &str) -> Result<TableName> {
    match &dotted.split('.').map(Into::into).collect::<Vec<String>>()[..] {
        [bucket, namespace @ .., name] if !namespace.is_empty() => {
            Ok(TableName { bucket: bucket.clone(), namespace: namespace.into(), name: name.clone() })
        }
        _ => Err(Error::invalid(format!("{dotted} is not of the form bucket.namespace.table"))),
    }
}

async fn find(call: &Call<'_>, actions: &[&str], dotted: &str) -> Result<Versioned<Table>> {
    let mut name = parse_name(dotted)?;
    let bucket = call.catalog().bucket(&name.bucket).await?;
    // A dot may also be part of a name.
    if name.namespace.len() > 1
        && matches!(call.catalog().table(&name).await, Err(CatalogError::NoSuchTable(_)))
    {
        name = names_in(call, &bucket).await?.find(|name| name.to_string() == dotted).unwrap_or(name);
    }
    call.table_for(actions, &bucket, &name).await
}

/// The name of a table that the caller may write or, if it is missing, create together with its namespace.
async fn destination(call: &Call<'_>, dotted: &str) -> Result<TableName> {
    Ok(destination_with_id(call, dotted).await?.0)
}

/// The rights hold for the table with that id or, without one, only for a table that the caller creates.
async fn destination_with_id(call: &Call<'_>, dotted: &str) -> Result<(TableName, Option<TableId>)> {
    let name = match find(call, WRITE_TABLE, dotted).await {
        Err(error) if error.kind == crate::Kind::NoSuchTable => parse_name(dotted)?,
        table => return table.map(|table| (table.name.clone(), Some(table.id))),
    };
    let bucket = call.catalog().bucket(&name.bucket).await?;
    if call.catalog().namespace(&name.bucket, &name.namespace).await.is_err() {
        call.require_on_bucket("CreateNamespace", &bucket, Some(&name.namespace))?;
    }
    call.require_to_create(&bucket, &name).map(|()| (name, None))
}

async fn load(call: &Call<'_>, actions: &[&str], dotted: &str) -> Result<Loaded> {
    Ok(call.catalog().load(find(call, actions, dotted).await?).await?)
}

async fn show(call: &Call<'_>, loaded: &Loaded) -> Result<Response> {
    let (Loaded { table, metadata, .. }, maintenance) = (loaded, &call.front.maintenance);
    let (bucket, jobs) =
        (call.catalog().bucket(&table.name.bucket).await?, call.catalog().jobs(table.id).await?);
    let health = maintenance.health(loaded, &bucket, &jobs).await?;
    let contents = health.contents;
    let columns = metadata.current_schema().columns().into_iter();
    let schema: Vec<_> = columns
        .map(|(name, kind, required)| json!({ "name": name, "type": kind, "required": required }))
        .collect();
    ok(&json!({
        "table": loaded.table.name.to_string(),
        "location": metadata.location,
        "metadata_location": loaded.metadata_location,
        "format_version": metadata.format_version,
        "current_snapshot_id": metadata.current_snapshot_id(),
        "snapshots": metadata.snapshots.len(),
        "records": contents.records,
        "data_files": contents.data_files,
        "delete_files": contents.delete_files,
        "bytes": contents.bytes,
        "schema": schema,
        "small_files": health.small_files,
        "manifests": contents.manifests,
        "health": { "verdict": health.verdict, "reasons": health.reasons },
        "keying": keying::describe(loaded, &health),
        "running": maintenance.running(table.id),
        "jobs": upkeep::describe(table, &bucket, &jobs),
    }))
}
