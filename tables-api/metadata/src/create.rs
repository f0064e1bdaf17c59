//! The first metadata of a table.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::json::{check_depth, or_default};
use crate::layout::UNASSIGNED;
use crate::metadata::DEFAULT_FORMAT_VERSION;
use crate::{
    Field, LAST_ADDED, Nested, PartitionSpec, Refusal, Schema, SortOrder, TableMetadata, Type, Update,
    commit, ensure,
};

/// Engines show these as properties, but they come from the metadata itself and are never stored.
const RESERVED_PROPERTIES: [&str; 9] = [
    "format-version",
    "uuid",
    "snapshot-count",
    "current-snapshot-id",
    "current-snapshot-summary",
    "current-snapshot-timestamp-ms",
    "current-schema",
    "default-partition-spec",
    "default-sort-order",
];

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct NewTable {
    pub schema: Schema,
    pub partition_spec: Option<PartitionSpec>,
    pub write_order: Option<SortOrder>,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: BTreeMap<String, String>,
}

/// Every id is assigned afresh; those in the request only tie its parts together.
pub fn create(new: NewTable, uuid: &str, location: &str, now: i64) -> Result<TableMetadata, Refusal> {
    let NewTable { mut schema, partition_spec, write_order, mut properties } = new;
    let format_version: u8 = match properties.get("format-version") {
        None => DEFAULT_FORMAT_VERSION,
        Some(text) => text.parse().map_err(|_| {
            Refusal::Invalid(format!("Format version {text} is not supported: use 1, 2 or 3"))
        })?,
    };
    properties.retain(|name, _| !RESERVED_PROPERTIES.contains(&name.as_str()));
    properties.entry("write.parquet.compression-codec".to_owned()).or_insert_with(|| "zstd".to_owned());

    check_depth("schema", &schema)?;
    let mut ids = FreshIds::default();
    ids.number_fields(&mut schema.fields)?;
    schema.schema_id = 0;
    for id in &mut schema.identifier_field_ids {
        *id = ids.of(*id, "identifier")?;
    }
    let mut spec = PartitionSpec { spec_id: 0, ..partition_spec.unwrap_or_default() };
    for field in &mut spec.fields {
        field.source_id = ids.of(field.source_id, "partition")?;
        field.field_id = UNASSIGNED;
        field.extra.remove("source-ids");
    }
    let mut sort_order = SortOrder { order_id: 1, ..write_order.unwrap_or_default() };
    for field in &mut sort_order.fields {
        field.source_id = ids.of(field.source_id, "sort")?;
        field.extra.remove("source-ids");
    }

    let updates = [
        Update::AssignUuid { uuid: uuid.to_owned() },
        Update::UpgradeFormatVersion { format_version },
        Update::AddSchema { schema, last_column_id: None },
        Update::SetCurrentSchema { schema_id: LAST_ADDED },
        Update::AddSpec { spec },
        Update::SetDefaultSpec { spec_id: LAST_ADDED },
        Update::AddSortOrder { sort_order },
        Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED },
        Update::SetLocation { location: location.to_owned() },
        Update::SetProperties { updates: properties },
    ];
    commit(None, &[], &updates, now)?
        .ok_or_else(|| Refusal::Invalid("The request defines no table".to_owned()))
}

/// Numbers from 1 in Java's order, which clients rely on: all the fields of a struct, then what is in each.
#[derive(Default)]
struct FreshIds {
    last: i32,
    by_old_id: HashMap<i32, i32>,
}

impl FreshIds {
    fn of(&self, old: i32, role: &str) -> Result<i32, Refusal> {
        let fresh = self.by_old_id.get(&old).copied();
        fresh.ok_or_else(|| Refusal::Invalid(format!("Cannot find {role} column {old} in the schema")))
    }

    fn number(&mut self, id: &mut i32) -> Result<(), Refusal> {
        self.last = self.last.saturating_add(1);
        ensure!(self.by_old_id.insert(*id, self.last).is_none(), "Field id {id} is used more than once");
        *id = self.last;
        Ok(())
    }

    fn number_fields(&mut self, fields: &mut [Field]) -> Result<(), Refusal> {
        fields.iter_mut().try_for_each(|field| self.number(&mut field.id))?;
        fields.iter_mut().try_for_each(|field| self.number_inside(&mut field.field_type))
    }

    fn number_inside(&mut self, outer: &mut Type) -> Result<(), Refusal> {
        let Type::Nested(nested) = outer else { return Ok(()) };
        match &mut **nested {
            Nested::Struct { fields, .. } => self.number_fields(fields),
            Nested::List { element_id, element, .. } => {
                self.number(element_id)?;
                self.number_inside(element)
            }
            Nested::Map { key_id, key, value_id, value, .. } => {
                self.number(key_id)?;
                self.number(value_id)?;
                self.number_inside(key)?;
                self.number_inside(value)
            }
        }
    }
}
