//! The state of a table, and questions about it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::types::primitive;
use crate::{Extra, MAIN_BRANCH, PartitionSpec, Refusal, Schema, Snapshot, SnapshotRef, SortOrder, ensure};

pub(crate) const DEFAULT_FORMAT_VERSION: u8 = 2;

/// The current snapshot is not a field: it is the one that the `main` ref names.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableMetadata {
    pub format_version: u8,
    /// Empty if none was assigned, which format 1 allows.
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub schemas: Vec<Schema>,
    pub current_schema_id: i32,
    pub partition_specs: Vec<PartitionSpec>,
    pub default_spec_id: i32,
    pub last_partition_id: i32,
    pub sort_orders: Vec<SortOrder>,
    pub default_sort_order_id: i32,
    pub properties: BTreeMap<String, String>,
    pub snapshots: Vec<Arc<Snapshot>>,
    pub refs: BTreeMap<String, SnapshotRef>,
    pub snapshot_log: Vec<SnapshotLogEntry>,
    pub metadata_log: Vec<MetadataLogEntry>,
    pub statistics: Vec<StatisticsFile>,
    pub partition_statistics: Vec<PartitionStatisticsFile>,
    /// Zero before format 3.
    pub next_row_id: i64,
    pub encryption_keys: Vec<EncryptedKey>,
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotLogEntry {
    pub timestamp_ms: i64,
    pub snapshot_id: i64,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MetadataLogEntry {
    pub timestamp_ms: i64,
    pub metadata_file: String,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StatisticsFile {
    pub snapshot_id: i64,
    pub statistics_path: String,
    pub file_size_in_bytes: i64,
    pub file_footer_size_in_bytes: i64,
    pub blob_metadata: Vec<BlobMetadata>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct BlobMetadata {
    #[serde(rename = "type")]
    pub kind: String,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub fields: Vec<i32>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionStatisticsFile {
    pub snapshot_id: i64,
    pub statistics_path: String,
    pub file_size_in_bytes: i64,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EncryptedKey {
    pub key_id: String,
    pub encrypted_key_metadata: String,
    #[serde(flatten)]
    pub extra: Extra,
}

impl TableMetadata {
    pub fn current_snapshot_id(&self) -> Option<i64> {
        self.refs.get(MAIN_BRANCH).map(|main| main.snapshot_id)
    }

    pub fn current_snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot(self.current_snapshot_id()?)
    }

    /// Searches from the newest, which is where most questions end.
    pub fn snapshot(&self, id: i64) -> Option<&Arc<Snapshot>> {
        self.snapshots.iter().rev().find(|snapshot| snapshot.snapshot_id == id)
    }

    /// That snapshot and then its ancestors, as far back as the table still has them.
    pub fn ancestors(&self, id: i64) -> impl Iterator<Item = &Arc<Snapshot>> {
        // A parent usually stands just before its child. The index is built only once one does not.
        let (mut next, mut position, mut by_id) = (Some(id), self.snapshots.len(), None);
        let walk = std::iter::from_fn(move || {
            let id = next?;
            position = position.saturating_sub(1);
            let snapshot = match self.snapshots.get(position) {
                Some(snapshot) if snapshot.snapshot_id == id => snapshot,
                _ => *by_id.get_or_insert_with(|| self.snapshots_by_id()).get(&id)?,
            };
            next = snapshot.parent_snapshot_id;
            Some(snapshot)
        });
        walk.take(self.snapshots.len())
    }

    /// Parsing and committing both ensure that there is one. Without it, the schema has no columns.
    pub fn current_schema(&self) -> &Schema {
        static EMPTY: LazyLock<Schema> = LazyLock::new(Schema::default);
        self.schema(self.current_schema_id).unwrap_or(&EMPTY)
    }

    pub fn schema(&self, id: i32) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.schema_id == id)
    }

    pub fn spec(&self, id: i32) -> Option<&PartitionSpec> {
        self.partition_specs.iter().find(|spec| spec.spec_id == id)
    }

    /// The current schema, then the others from the newest.
    pub fn schemas_by_age(&self) -> impl Iterator<Item = &Schema> {
        let others = self.schemas.iter().rev().filter(|schema| schema.schema_id != self.current_schema_id);
        std::iter::once(self.current_schema()).chain(others)
    }

    /// The newest schema that has all of the spec's source columns, or else the current one.
    pub fn schema_for(&self, spec: &PartitionSpec) -> &Schema {
        let has_sources = |schema: &&Schema| {
            let nodes = schema.by_id();
            spec.fields.iter().all(|field| field.transform == "void" || nodes.contains_key(&field.source_id))
        };
        self.schemas_by_age().find(has_sources).unwrap_or(self.current_schema())
    }

    /// Only the spec's source columns, dropped ones too, each in the last type that it had.
    pub fn partition_sources(&self, spec: &PartitionSpec) -> Result<iceberg::spec::Schema, Refusal> {
        use iceberg::spec::{NestedField, PrimitiveType};
        let ids: BTreeSet<i32> = spec.fields.iter().map(|field| field.source_id).collect();
        let sources = ids.into_iter().map(|id| {
            let name =
                self.schemas_by_age().find_map(|schema| Some(schema.by_id().get(&id)?.node_type.to_string()));
            // A source without a type has only nulls, which any type can hold.
            let source = name.as_deref().and_then(primitive).unwrap_or(PrimitiveType::Int);
            Arc::new(NestedField::optional(id, id.to_string(), source.into()))
        });
        let builder = iceberg::spec::Schema::builder().with_schema_id(self.schema_for(spec).schema_id);
        builder.with_fields(sources).build().map_err(|error| Refusal::Invalid(error.to_string()))
    }

    pub fn sort_order(&self, id: i32) -> Option<&SortOrder> {
        self.sort_orders.iter().find(|order| order.order_id == id)
    }

    /// The table's and the partitions' statistics files.
    pub fn statistics_paths(&self) -> impl Iterator<Item = &str> {
        let partitions = self.partition_statistics.iter().map(|file| file.statistics_path.as_str());
        self.statistics.iter().map(|file| file.statistics_path.as_str()).chain(partitions)
    }

    /// `None` if the property is absent or does not parse.
    pub fn property<T: FromStr>(&self, name: &str) -> Option<T> {
        self.properties.get(name)?.trim().parse().ok()
    }

    pub(crate) fn snapshots_by_id(&self) -> HashMap<i64, &Arc<Snapshot>> {
        self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect()
    }

    /// Every id is unique, and every id that must lead somewhere does.
    pub(crate) fn check_definition_ids(&self) -> Result<(), Refusal> {
        let schemas = distinct("schema", self.schemas.iter().map(|schema| schema.schema_id))?;
        let specs = distinct("partition spec", self.partition_specs.iter().map(|spec| spec.spec_id))?;
        let orders = distinct("sort order", self.sort_orders.iter().map(|order| order.order_id))?;
        for (what, known, id) in [
            ("current schema", schemas, self.current_schema_id),
            ("default partition spec", specs, self.default_spec_id),
            ("default sort order", orders, self.default_sort_order_id),
        ] {
            ensure!(known.contains(&id), "Cannot find the {what}, which has id {id}");
        }
        Ok(())
    }

    /// For a whole file. A commit keeps these rules as it goes.
    pub(crate) fn check_snapshot_ids(&self) -> Result<(), Refusal> {
        let snapshots = distinct("snapshot", self.snapshots.iter().map(|snapshot| snapshot.snapshot_id))?;
        for (name, SnapshotRef { snapshot_id, .. }) in &self.refs {
            ensure!(
                snapshots.contains(snapshot_id),
                "Cannot find snapshot {snapshot_id}, which {name} refers to"
            );
        }
        Ok(())
    }

    /// Checks what [`crate::commit`] would have, for metadata that a client wrote itself.
    pub fn validate(&self) -> Result<(), Refusal> {
        let schema = self.current_schema();
        schema.validate(self.format_version)?;
        self.spec(self.default_spec_id).into_iter().try_for_each(|spec| spec.validate(schema))?;
        self.sort_order(self.default_sort_order_id)
            .into_iter()
            .try_for_each(|order| order.validate(schema))?;
        self.check_no_cycle()
    }

    pub(crate) fn check_no_cycle(&self) -> Result<(), Refusal> {
        let links = self
            .snapshots
            .iter()
            .filter_map(|snapshot| Some((snapshot.snapshot_id, snapshot.parent_snapshot_id?)));
        let mut parents: std::collections::HashMap<_, _> = links.collect();
        for snapshot in &self.snapshots {
            let (mut id, mut path) = (snapshot.snapshot_id, HashSet::new());
            while let Some(parent) = parents.remove(&id) {
                path.insert(id);
                ensure!(!path.contains(&parent), "Snapshot {parent} is its own ancestor");
                id = parent;
            }
        }
        Ok(())
    }
}

pub(crate) fn check_format_version(version: u8) -> Result<(), Refusal> {
    ensure!((1..=3).contains(&version), "Format version {version} is not supported: use 1, 2 or 3");
    Ok(())
}

fn distinct<T>(what: &str, ids: impl Iterator<Item = T>) -> Result<HashSet<T>, Refusal>
where
    T: Copy + Eq + Hash + std::fmt::Display,
{
    let mut seen = HashSet::with_capacity(ids.size_hint().0);
    for id in ids {
        ensure!(seen.insert(id), "More than one {what} has id {id}");
    }
    Ok(seen)
}
