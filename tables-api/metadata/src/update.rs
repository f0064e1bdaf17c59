//! The changes that a commit can ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::{
    EncryptedKey, PartitionSpec, PartitionStatisticsFile, Schema, Snapshot, SnapshotRef, SortOrder,
    StatisticsFile, TableMetadata,
};

/// As the id of a schema, spec or order: the one that this commit added last.
pub const LAST_ADDED: i32 = -1;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Update {
    AssignUuid {
        uuid: String,
    },
    UpgradeFormatVersion {
        format_version: u8,
    },
    AddSchema {
        schema: Schema,
        last_column_id: Option<i32>,
    },
    SetCurrentSchema {
        schema_id: i32,
    },
    RemoveSchemas {
        schema_ids: Vec<i32>,
    },
    AddSpec {
        spec: PartitionSpec,
    },
    SetDefaultSpec {
        spec_id: i32,
    },
    RemovePartitionSpecs {
        spec_ids: Vec<i32>,
    },
    AddSortOrder {
        sort_order: SortOrder,
    },
    SetDefaultSortOrder {
        sort_order_id: i32,
    },
    AddSnapshot {
        snapshot: Arc<Snapshot>,
    },
    RemoveSnapshots {
        snapshot_ids: Vec<i64>,
    },
    SetSnapshotRef {
        ref_name: String,
        #[serde(flatten)]
        reference: SnapshotRef,
    },
    RemoveSnapshotRef {
        ref_name: String,
    },
    SetLocation {
        location: String,
    },
    SetProperties {
        updates: BTreeMap<String, String>,
    },
    RemoveProperties {
        removals: Vec<String>,
    },
    SetStatistics {
        statistics: StatisticsFile,
    },
    RemoveStatistics {
        snapshot_id: i64,
    },
    SetPartitionStatistics {
        partition_statistics: PartitionStatisticsFile,
    },
    RemovePartitionStatistics {
        snapshot_id: i64,
    },
    AddEncryptionKey {
        encryption_key: EncryptedKey,
    },
    RemoveEncryptionKey {
        key_id: String,
    },
}

impl Update {
    pub fn added_snapshot(&self) -> Option<&Arc<Snapshot>> {
        match self {
            Self::AddSnapshot { snapshot } => Some(snapshot),
            _ => None,
        }
    }
}

/// Whether these updates have landed already: they add snapshots, the table has each of them, and if they move
/// the main branch, it has been there.
pub fn is_replay(table: &TableMetadata, updates: &[Update]) -> bool {
    let last_main = updates.iter().rev().find_map(|update| match update {
        Update::SetSnapshotRef { ref_name, reference } if ref_name == crate::MAIN_BRANCH => {
            Some(reference.snapshot_id)
        }
        _ => None,
    });
    let was_main = |id: i64| {
        let mut ancestors = table.current_snapshot_id().into_iter().flat_map(|head| table.ancestors(head));
        table.snapshot_log.iter().any(|entry| entry.snapshot_id == id)
            || ancestors.any(|snapshot| snapshot.snapshot_id == id)
    };
    let mut added = updates.iter().filter_map(Update::added_snapshot).peekable();
    added.peek().is_some()
        && added.all(|sent| {
            table.snapshot(sent.snapshot_id).is_some_and(|held| {
                held.manifest_list == sent.manifest_list && held.manifests == sent.manifests
            })
        })
        && last_main.is_none_or(was_main)
}
