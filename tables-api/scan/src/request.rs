//! The request, and the snapshots and schema that it means.

use std::collections::HashSet;

use nunatak_catalog::Result;
use nunatak_catalog::metadata::{Schema, Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::columns::Columns;
use crate::invalid;

/// The REST spec's `PlanTableScanRequest`.
#[derive(Debug, Default, Clone, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ScanRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Value>,
    /// True if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case_sensitive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub use_snapshot_schema: Option<bool>,
    /// Exclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats_fields: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_rows_requested: Option<i64>,
    /// Set by `pin`, and no part of the protocol. With no snapshot id beside it, the table was empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned_schema_id: Option<i32>,
}

pub(crate) enum Scope<'a> {
    Snapshot(Option<&'a Snapshot>),
    /// What these snapshots added, oldest first. Later deletes do not apply.
    Appends {
        snapshots: Vec<&'a Snapshot>,
        ids: HashSet<i64>,
    },
}

impl ScanRequest {
    /// Fixes the snapshot and the schema, so that planning again after other commits gives the same files.
    pub fn pin(&mut self, table: &TableMetadata) {
        if self.pinned_schema_id.is_some() {
            return;
        }
        self.pinned_schema_id = Some(self.schema(table).schema_id);
        if self.snapshot_id.or(self.start_snapshot_id).or(self.end_snapshot_id).is_none() {
            self.snapshot_id = table.current_snapshot_id();
        }
    }

    pub(crate) fn is_case_sensitive(&self) -> bool {
        self.case_sensitive.unwrap_or(true)
    }

    fn snapshot_schema<'a>(&self, table: &'a TableMetadata) -> Option<&'a Schema> {
        table.schema(table.snapshot(self.snapshot_id.or(self.end_snapshot_id)?)?.schema_id?)
    }

    pub(crate) fn schema<'a>(&self, table: &'a TableMetadata) -> &'a Schema {
        let pinned = self.pinned_schema_id.and_then(|id| table.schema(id));
        let asked = self.snapshot_schema(table).filter(|_| self.use_snapshot_schema == Some(true));
        pinned.or(asked).unwrap_or_else(|| table.current_schema())
    }

    /// PyIceberg selects by the snapshot's schema without saying so, so its names are good too.
    pub(crate) fn check_selection(&self, table: &TableMetadata, columns: &Columns) -> Result<()> {
        let earlier =
            self.snapshot_schema(table).map(|schema| Columns::new(schema, self.is_case_sensitive()));
        for name in self.select.iter().flatten() {
            if name != "*" && earlier.as_ref().is_none_or(|earlier| earlier.named(name).is_err()) {
                columns.named(name)?;
            }
        }
        Ok(())
    }

    pub(crate) fn stats_ids(&self, columns: &Columns) -> Result<HashSet<i32>> {
        let mut ids = HashSet::new();
        for name in self.stats_fields.iter().flatten() {
            ids.extend(columns.named(name)?.map(|column| column.id));
        }
        Ok(ids)
    }

    pub(crate) fn scope<'a>(&self, table: &'a TableMetadata) -> Result<Scope<'a>> {
        match (self.snapshot_id, self.start_snapshot_id, self.end_snapshot_id) {
            (None, None, None) if self.pinned_schema_id.is_some() => Ok(Scope::Snapshot(None)),
            (None, None, None) => Ok(Scope::Snapshot(table.current_snapshot().map(|current| &**current))),
            (Some(id), None, None) => Ok(Scope::Snapshot(Some(snapshot(table, id)?))),
            (None, Some(start), Some(end)) => appends(table, start, end),
            (None, _, _) => Err(invalid("an incremental scan needs start-snapshot-id and end-snapshot-id")),
            (Some(_), _, _) => {
                Err(invalid("snapshot-id cannot go with start-snapshot-id or end-snapshot-id"))
            }
        }
    }
}

fn snapshot(table: &TableMetadata, id: i64) -> Result<&Snapshot> {
    let found = table.snapshot(id).ok_or_else(|| invalid(format!("the snapshot {id} does not exist")))?;
    Ok(found.as_ref())
}

/// The start may have expired, as long as its child has not.
fn appends(table: &TableMetadata, start: i64, end: i64) -> Result<Scope<'_>> {
    snapshot(table, end)?;
    let range: Vec<&Snapshot> =
        table.ancestors(end).map(|step| &**step).take_while(|step| step.snapshot_id != start).collect();
    if range.last().is_some_and(|oldest| oldest.parent_snapshot_id != Some(start)) {
        return Err(invalid(format!("the snapshot {start} is not a known ancestor of {end}")));
    }
    if let Some(silent) = range.iter().find(|step| step.operation().is_empty()) {
        return Err(invalid(format!("the snapshot {} does not say if it is an append", silent.snapshot_id)));
    }
    let snapshots: Vec<&Snapshot> =
        range.into_iter().rev().filter(|step| step.operation() == "append").collect();
    let ids = snapshots.iter().map(|step| step.snapshot_id).collect();
    Ok(Scope::Appends { snapshots, ids })
}
