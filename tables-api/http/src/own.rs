//! The routes under `/_nunatak/v1/tables`, behind the `nunatak table` commands.

use std::collections::HashSet;

use nunatak_catalog::metadata::{MAIN_BRANCH, Requirement, SnapshotRef, Update};
use nunatak_catalog::{
    CatalogError, Change, JobOutcome, JobReport, Jobs, Kind, Loaded, Table, TableBucket, TableName,
};
use nunatak_meta::record::Versioned;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::{READ_TABLE, WRITE_TABLE};
use crate::call::{iso_time, ok};
use crate::{Call, Error, Response, Result};

impl Call<'_> {
    /// `path` follows `tables`.
    pub async fn route_tables(&self, path: &[&str]) -> Result<Response> {
        match (self.parts.method.as_str(), path) {
            ("GET", []) => list(self).await,
            ("GET", [name]) => show(self, &load(self, READ_TABLE, name).await?).await,
            ("GET", [name, "history"]) => history(&load(self, READ_TABLE, name).await?),
            ("POST", [name, "rollback"]) => rollback(self, &load(self, WRITE_TABLE, name).await?).await,
            ("POST", [name, "maintain"]) => {
                let table = find(self, &["PutTableMaintenanceConfiguration"], name).await?;
                ok(&describe_jobs(&table, &self.front.maintenance.maintain(table.id).await?))
            }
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

async fn find(call: &Call<'_>, actions: &[&str], dotted: &str) -> Result<Versioned<Table>> {
    let parts: Vec<String> = dotted.split('.').map(Into::into).collect();
    let [bucket, namespace @ .., name] = &parts[..] else { return Err(malformed(dotted)) };
    if namespace.is_empty() {
        return Err(malformed(dotted));
    }
    let bucket = call.catalog().bucket(bucket).await?;
    let mut name = TableName { bucket: bucket.name.clone(), namespace: namespace.into(), name: name.clone() };
    // A dot may also be part of a name.
    if parts.len() > 3 && matches!(call.catalog().table(&name).await, Err(CatalogError::NoSuchTable(_))) {
        name = names_in(call, &bucket).await?.find(|name| name.to_string() == dotted).unwrap_or(name);
    }
    call.table_for(actions, &bucket, &name).await
}

fn malformed(name: &str) -> Error {
    Error::invalid(format!("{name} is not of the form bucket.namespace.table"))
}

async fn load(call: &Call<'_>, actions: &[&str], dotted: &str) -> Result<Loaded> {
    Ok(call.catalog().load(find(call, actions, dotted).await?).await?)
}

/// As S3 Tables words it.
pub(crate) fn job_status(enabled: bool, report: Option<&JobReport>) -> &'static str {
    match report.map(|report| report.outcome) {
        _ if !enabled => "Disabled",
        None => "Not_Yet_Run",
        Some(JobOutcome::Successful) => "Successful",
        Some(JobOutcome::Failed) => "Failed",
    }
}

fn describe_jobs(table: &Table, jobs: &Jobs) -> Value {
    let describe = |enabled: bool, report: Option<&JobReport>| {
        let message = report.filter(|_| enabled).map(|report| {
            let lines = [&report.summary].into_iter().chain(&report.problems).filter(|line| !line.is_empty());
            lines.cloned().collect::<Vec<_>>().join("; ")
        });
        json!({ "status": job_status(enabled, report), "last_run": report.map(|report| iso_time(report.time)), "message": message })
    };
    json!({
        "compaction": describe(table.maintenance.compaction.enabled, jobs.compaction.as_ref()),
        "expiry": describe(table.maintenance.expiry.enabled, jobs.expiry.as_ref()),
    })
}

async fn show(call: &Call<'_>, loaded: &Loaded) -> Result<Response> {
    let (metadata, contents) = (&loaded.metadata, call.catalog().files().contents(&loaded.metadata).await?);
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
        "jobs": describe_jobs(&loaded.table, &call.catalog().jobs(loaded.table.id).await?),
    }))
}

fn history(Loaded { metadata, .. }: &Loaded) -> Result<Response> {
    let mut snapshots: Vec<_> = metadata.snapshots.iter().collect();
    snapshots.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
    let current = metadata.current_snapshot_id();
    let on_main: HashSet<_> = current
        .into_iter()
        .flat_map(|id| metadata.ancestors(id))
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    let rows = snapshots.into_iter().map(|snapshot| {
        json!({
            "snapshot_id": snapshot.snapshot_id,
            "parent_id": snapshot.parent_snapshot_id,
            "time": iso_time(snapshot.timestamp_ms),
            "operation": snapshot.operation(),
            "current": Some(snapshot.snapshot_id) == current,
            "on_main": on_main.contains(&snapshot.snapshot_id),
            "summary": snapshot.summary,
        })
    });
    ok(&rows.collect::<Vec<_>>())
}

async fn rollback(call: &Call<'_>, loaded: &Loaded) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        snapshot_id: i64,
    }
    let (Body { snapshot_id }, metadata) = (call.json()?, &loaded.metadata);
    if metadata.snapshot(snapshot_id).is_none() {
        return Err(Error::invalid(format!("the table {} has no snapshot {snapshot_id}", loaded.table.name)));
    }
    let previous = metadata.current_snapshot_id();
    let reference = SnapshotRef {
        snapshot_id,
        ..metadata.refs.get(MAIN_BRANCH).cloned().unwrap_or(SnapshotRef::branch(snapshot_id))
    };
    let unmoved = Requirement::RefSnapshotId { ref_name: MAIN_BRANCH.into(), snapshot_id: previous };
    let update = Update::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference };
    call.catalog()
        .commit(&loaded.table, Change::new(vec![unmoved], vec![update], call.rights.clone()))
        .await?;
    ok(&json!({ "previous_snapshot_id": previous, "current_snapshot_id": snapshot_id }))
}
