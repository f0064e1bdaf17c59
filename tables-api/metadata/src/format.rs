//! Reading and writing metadata files.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::json::to_text;
use crate::layout::FIRST_PARTITION_ID;
use crate::metadata::check_format_version;
use crate::snapshot::NO_SNAPSHOT;
use crate::{
    EncryptedKey, Extra, MAIN_BRANCH, MetadataLogEntry, PartitionField, PartitionSpec,
    PartitionStatisticsFile, Refusal, Schema, Snapshot, SnapshotLogEntry, SnapshotRef, SortOrder,
    StatisticsFile, TableMetadata, ensure,
};

/// A file of any format version.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Stored {
    format_version: u8,
    table_uuid: Option<String>,
    location: String,
    last_sequence_number: Option<i64>,
    last_updated_ms: i64,
    last_column_id: i32,
    schema: Option<Schema>,
    schemas: Option<Vec<Schema>>,
    current_schema_id: Option<i32>,
    partition_spec: Option<Vec<PartitionField>>,
    partition_specs: Option<Vec<PartitionSpec>>,
    default_spec_id: Option<i32>,
    last_partition_id: Option<i32>,
    sort_orders: Option<Vec<SortOrder>>,
    default_sort_order_id: Option<i32>,
    properties: Option<BTreeMap<String, String>>,
    current_snapshot_id: Option<i64>,
    snapshots: Option<Vec<Box<RawValue>>>,
    refs: Option<BTreeMap<String, SnapshotRef>>,
    snapshot_log: Option<Vec<SnapshotLogEntry>>,
    metadata_log: Option<Vec<MetadataLogEntry>>,
    statistics: Option<Vec<StatisticsFile>>,
    partition_statistics: Option<Vec<PartitionStatisticsFile>>,
    next_row_id: Option<i64>,
    encryption_keys: Option<Vec<EncryptedKey>>,
    #[serde(flatten)]
    extra: Extra,
}

impl TableMetadata {
    /// Types and transforms are not judged here, so a table with some that we don't know still loads.
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        let stored: Stored = serde_json::from_slice(json).map_err(unreadable)?;
        check_format_version(stored.format_version)?;
        stored.check_required_fields()?;
        let table = stored.into_metadata()?;
        table.check_definition_ids()?;
        table.check_snapshot_ids()?;
        for (name, reference) in &table.refs {
            reference.validate(name)?;
        }
        for snapshot in &table.snapshots {
            ensure!(
                snapshot.sequence_number <= table.last_sequence_number,
                "Snapshot {} is ahead of the table's last sequence number",
                snapshot.snapshot_id
            );
        }
        Ok(table)
    }

    pub fn to_json(&self) -> Vec<u8> {
        to_text(self).into_bytes()
    }
}

fn unreadable(error: serde_json::Error) -> Refusal {
    Refusal::Invalid(format!("Cannot read the table metadata: {error}"))
}

impl Stored {
    fn check_required_fields(&self) -> Result<(), Refusal> {
        for (name, since, present) in [
            ("table-uuid", 2, self.table_uuid.is_some()),
            ("last-sequence-number", 2, self.last_sequence_number.is_some()),
            ("schemas", 2, self.schemas.is_some()),
            ("current-schema-id", 2, self.current_schema_id.is_some()),
            ("partition-specs", 2, self.partition_specs.is_some()),
            ("default-spec-id", 2, self.default_spec_id.is_some()),
            ("next-row-id", 3, self.next_row_id.is_some()),
        ] {
            ensure!(present || self.format_version < since, "The table metadata lacks {name}");
        }
        Ok(())
    }

    fn into_metadata(self) -> Result<TableMetadata, Refusal> {
        let lone_schema_id = self.schema.as_ref().map(|schema| schema.schema_id);
        let lone_spec =
            self.partition_spec.map(|fields| PartitionSpec { fields, ..PartitionSpec::default() });
        let mut partition_specs = self.partition_specs.unwrap_or(Vec::from_iter(lone_spec));
        partition_specs.iter_mut().for_each(PartitionSpec::number_by_position);
        let highest_partition_id = partition_specs
            .iter()
            .map(PartitionSpec::highest_field_id)
            .fold(FIRST_PARTITION_ID - 1, i32::max);

        let mut refs = self.refs.unwrap_or_default();
        if let Some(current) = self.current_snapshot_id.filter(|id| *id != NO_SNAPSHOT) {
            let main = refs.entry(MAIN_BRANCH.to_owned()).or_insert_with(|| SnapshotRef::branch(current));
            ensure!(main.snapshot_id == current, "The current snapshot, {current}, is not the head of main");
        }
        let snapshots = self.snapshots.into_iter().flatten().map(|raw| Snapshot::from_raw(raw).map(Arc::new));

        Ok(TableMetadata {
            format_version: self.format_version,
            table_uuid: self.table_uuid.unwrap_or_default(),
            location: self.location.trim_end_matches('/').to_owned(),
            // Format 1 has no such field, so a value here would not be written again.
            last_sequence_number: self.last_sequence_number.filter(|_| self.format_version > 1).unwrap_or(0),
            last_updated_ms: self.last_updated_ms,
            last_column_id: self.last_column_id,
            schemas: self.schemas.unwrap_or(Vec::from_iter(self.schema)),
            current_schema_id: self.current_schema_id.or(lone_schema_id).unwrap_or(0),
            partition_specs,
            default_spec_id: self.default_spec_id.unwrap_or(0),
            last_partition_id: self.last_partition_id.unwrap_or(highest_partition_id),
            sort_orders: self.sort_orders.unwrap_or_else(|| vec![SortOrder::default()]),
            default_sort_order_id: self.default_sort_order_id.unwrap_or(0),
            properties: self.properties.unwrap_or_default(),
            snapshots: snapshots.collect::<Result<_, _>>().map_err(unreadable)?,
            refs,
            snapshot_log: self.snapshot_log.unwrap_or_default(),
            metadata_log: self.metadata_log.unwrap_or_default(),
            statistics: self.statistics.unwrap_or_default(),
            partition_statistics: self.partition_statistics.unwrap_or_default(),
            next_row_id: self.next_row_id.unwrap_or(0),
            encryption_keys: self.encryption_keys.unwrap_or_default(),
            extra: self.extra,
        })
    }
}

impl Serialize for TableMetadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format-version", &self.format_version)?;
        if !self.table_uuid.is_empty() {
            map.serialize_entry("table-uuid", &self.table_uuid)?;
        }
        map.serialize_entry("location", &self.location)?;
        map.serialize_entry("last-updated-ms", &self.last_updated_ms)?;
        map.serialize_entry("last-column-id", &self.last_column_id)?;
        if self.format_version == 1 {
            let fields = self.spec(self.default_spec_id).map(|spec| spec.fields.as_slice());
            map.serialize_entry("schema", self.current_schema())?;
            map.serialize_entry("partition-spec", fields.unwrap_or_default())?;
        } else {
            map.serialize_entry("last-sequence-number", &self.last_sequence_number)?;
        }
        map.serialize_entry("current-schema-id", &self.current_schema_id)?;
        map.serialize_entry("schemas", &self.schemas)?;
        map.serialize_entry("default-spec-id", &self.default_spec_id)?;
        map.serialize_entry("partition-specs", &self.partition_specs)?;
        map.serialize_entry("last-partition-id", &self.last_partition_id)?;
        map.serialize_entry("default-sort-order-id", &self.default_sort_order_id)?;
        map.serialize_entry("sort-orders", &self.sort_orders)?;
        map.serialize_entry("properties", &self.properties)?;
        if self.format_version >= 3 {
            map.serialize_entry("current-snapshot-id", &self.current_snapshot_id())?;
            map.serialize_entry("next-row-id", &self.next_row_id)?;
        } else {
            // Older readers need a number here.
            map.serialize_entry("current-snapshot-id", &self.current_snapshot_id().unwrap_or(NO_SNAPSHOT))?;
        }
        if !self.encryption_keys.is_empty() {
            map.serialize_entry("encryption-keys", &self.encryption_keys)?;
        }
        map.serialize_entry("refs", &self.refs)?;
        map.serialize_entry("snapshots", &self.snapshots)?;
        map.serialize_entry("statistics", &self.statistics)?;
        map.serialize_entry("partition-statistics", &self.partition_statistics)?;
        map.serialize_entry("snapshot-log", &self.snapshot_log)?;
        map.serialize_entry("metadata-log", &self.metadata_log)?;
        for (name, value) in &self.extra {
            map.serialize_entry(name, value)?;
        }
        map.end()
    }
}
