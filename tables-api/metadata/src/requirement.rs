//! What a commit expects of the table that it changes.

use serde::Deserialize;

use crate::{Refusal, TableMetadata};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(tag = "type", rename_all_fields = "kebab-case")]
pub enum Requirement {
    #[serde(rename = "assert-create")]
    Create,
    #[serde(rename = "assert-table-uuid")]
    TableUuid { uuid: String },
    /// Without a snapshot id, the ref must not exist.
    #[serde(rename = "assert-ref-snapshot-id")]
    RefSnapshotId {
        #[serde(rename = "ref")]
        ref_name: String,
        snapshot_id: Option<i64>,
    },
    #[serde(rename = "assert-last-assigned-field-id")]
    LastAssignedFieldId { last_assigned_field_id: i32 },
    #[serde(rename = "assert-current-schema-id")]
    CurrentSchemaId { current_schema_id: i32 },
    #[serde(rename = "assert-last-assigned-partition-id")]
    LastAssignedPartitionId { last_assigned_partition_id: i32 },
    #[serde(rename = "assert-default-spec-id")]
    DefaultSpecId { default_spec_id: i32 },
    #[serde(rename = "assert-default-sort-order-id")]
    DefaultSortOrderId { default_sort_order_id: i32 },
}

impl Requirement {
    /// `table` is `None` when the table does not exist.
    pub fn check(&self, table: Option<&TableMetadata>) -> Result<(), Refusal> {
        let Some(table) = table else {
            return match self {
                Self::Create | Self::RefSnapshotId { snapshot_id: None, .. } => Ok(()),
                _ => failed("table does not exist".to_owned()),
            };
        };
        match self {
            Self::Create => failed("table already exists".to_owned()),
            Self::TableUuid { uuid } if uuid.eq_ignore_ascii_case(&table.table_uuid) => Ok(()),
            Self::TableUuid { uuid } => {
                failed(format!("UUID does not match: expected {uuid}, found {}", table.table_uuid))
            }
            Self::RefSnapshotId { ref_name, snapshot_id } => {
                let held = table.refs.get(ref_name);
                let kind =
                    if held.is_some_and(|held| held.kind == crate::RefKind::Tag) { "tag" } else { "branch" };
                match (*snapshot_id, held.map(|held| held.snapshot_id)) {
                    (None, None) => Ok(()),
                    (None, Some(_)) => failed(format!("{kind} {ref_name} was created concurrently")),
                    (Some(expected), None) => {
                        failed(format!("branch or tag {ref_name} is missing, expected {expected}"))
                    }
                    (Some(expected), Some(found)) => {
                        unchanged(&format!("{kind} {ref_name} has"), expected, found)
                    }
                }
            }
            Self::LastAssignedFieldId { last_assigned_field_id: id } => {
                unchanged("last assigned field id", *id, table.last_column_id)
            }
            Self::CurrentSchemaId { current_schema_id: id } => {
                unchanged("current schema", *id, table.current_schema_id)
            }
            Self::LastAssignedPartitionId { last_assigned_partition_id: id } => {
                unchanged("last assigned partition id", *id, table.last_partition_id)
            }
            Self::DefaultSpecId { default_spec_id: id } => {
                unchanged("default partition spec", *id, table.default_spec_id)
            }
            Self::DefaultSortOrderId { default_sort_order_id: id } => {
                unchanged("default sort order", *id, table.default_sort_order_id)
            }
        }
    }
}

fn unchanged<T: PartialEq + std::fmt::Display>(what: &str, expected: T, found: T) -> Result<(), Refusal> {
    if expected == found {
        return Ok(());
    }
    failed(format!("{what} changed: expected id {expected} != {found}"))
}

fn failed(reason: String) -> Result<(), Refusal> {
    Err(Refusal::Conflict(format!("Requirement failed: {reason}")))
}
