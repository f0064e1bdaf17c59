//! The commit function: metadata, requirements and updates in; new metadata or a refusal out.

mod definitions;
mod history;

use std::collections::HashSet;

use crate::layout::{FIRST_PARTITION_ID, UNASSIGNED};
use crate::metadata::{DEFAULT_FORMAT_VERSION, check_format_version};
use crate::{Refusal, Requirement, TableMetadata, Update, ensure};

/// Applies `updates` to `base`, a table and the location of its metadata file. Returns `None` if they
/// change nothing.
///
/// Without a base the updates create a table, and every id stays as sent, since staged files carry them.
/// If they assign no UUID or location, that field is empty and the caller must fill it.
pub fn commit(
    base: Option<(&TableMetadata, &str)>,
    requirements: &[Requirement],
    updates: &[Update],
    now: i64,
) -> Result<Option<TableMetadata>, Refusal> {
    let is_counted = |update: &&Update| !matches!(update, Update::RemoveSnapshots { .. });
    let count = requirements.len() + updates.iter().filter(is_counted).count();
    crate::ensure!(count <= MAX_CHANGES, "a commit has at most {MAX_CHANGES} requirements and updates");
    let before = base.map(|(table, _)| table);
    for requirement in requirements {
        requirement.check(before)?;
    }
    let mut draft = Draft::new(before, updates)?;
    for update in updates {
        draft.apply(update)?;
    }
    draft.drop_removed_snapshots();
    if before == Some(&draft.table) {
        return Ok(None);
    }
    draft.check_definitions(before)?;
    draft.write_logs(base, now);
    Ok(Some(draft.table))
}

/// Each may scan the table's snapshots. Removals of snapshots, which are applied in one pass, do not count.
const MAX_CHANGES: usize = 10_000;

/// A table part of the way through a commit.
#[derive(Default)]
struct Draft {
    table: TableMetadata,
    creating: bool,
    last_added_schema: Option<i32>,
    last_added_spec: Option<i32>,
    last_added_order: Option<i32>,
    added_snapshots: HashSet<i64>,
    /// Java sends one update for each expired snapshot; a run of them is applied in one pass.
    pending_removals: HashSet<i64>,
    removed_snapshots: bool,
    /// The snapshots that `main` was moved to, in order.
    heads: Vec<i64>,
}

impl Draft {
    fn new(base: Option<&TableMetadata>, updates: &[Update]) -> Result<Self, Refusal> {
        if let Some(table) = base {
            return Ok(Self { table: table.clone(), ..Self::default() });
        }
        let requested = updates.iter().find_map(|update| match update {
            Update::UpgradeFormatVersion { format_version } => Some(*format_version),
            _ => None,
        });
        let table = TableMetadata {
            format_version: requested.unwrap_or(DEFAULT_FORMAT_VERSION),
            current_schema_id: UNASSIGNED,
            last_partition_id: FIRST_PARTITION_ID - 1,
            ..TableMetadata::default()
        };
        check_format_version(table.format_version)?;
        Ok(Self { table, creating: true, ..Self::default() })
    }

    fn apply(&mut self, update: &Update) -> Result<(), Refusal> {
        if !matches!(update, Update::RemoveSnapshots { .. }) {
            self.drop_removed_snapshots();
        }
        match update {
            Update::AssignUuid { uuid } => self.assign_uuid(uuid)?,
            Update::UpgradeFormatVersion { format_version } => self.upgrade(*format_version)?,
            Update::AddSchema { schema, last_column_id } => self.add_schema(schema, *last_column_id)?,
            Update::SetCurrentSchema { schema_id } => self.set_current_schema(*schema_id)?,
            Update::RemoveSchemas { schema_ids } => self.remove_schemas(schema_ids)?,
            Update::AddSpec { spec } => self.add_spec(spec)?,
            Update::SetDefaultSpec { spec_id } => self.set_default_spec(*spec_id)?,
            Update::RemovePartitionSpecs { spec_ids } => self.remove_specs(spec_ids)?,
            Update::AddSortOrder { sort_order } => self.add_order(sort_order)?,
            Update::SetDefaultSortOrder { sort_order_id } => self.set_default_order(*sort_order_id)?,
            Update::AddSnapshot { snapshot } => self.add_snapshot(snapshot)?,
            Update::RemoveSnapshots { snapshot_ids } => self.pending_removals.extend(snapshot_ids),
            Update::SetSnapshotRef { ref_name, reference } => self.set_ref(ref_name, reference)?,
            Update::RemoveSnapshotRef { ref_name } => {
                self.table.refs.remove(ref_name);
            }
            Update::SetLocation { location } => {
                let location = location.trim_end_matches('/');
                ensure!(!location.is_empty(), "A table's location cannot be empty");
                self.table.location = location.to_owned();
            }
            Update::SetProperties { updates } => self.table.properties.extend(updates.clone()),
            Update::RemoveProperties { removals } => {
                for name in removals {
                    self.table.properties.remove(name);
                }
            }
            Update::SetStatistics { statistics: new } => {
                put(&mut self.table.statistics, new, |file| file.snapshot_id);
            }
            Update::RemoveStatistics { snapshot_id } => {
                self.table.statistics.retain(|file| file.snapshot_id != *snapshot_id);
            }
            Update::SetPartitionStatistics { partition_statistics: new } => {
                put(&mut self.table.partition_statistics, new, |file| file.snapshot_id);
            }
            Update::RemovePartitionStatistics { snapshot_id } => {
                self.table.partition_statistics.retain(|file| file.snapshot_id != *snapshot_id);
            }
            Update::AddEncryptionKey { encryption_key: new } => {
                if self.table.encryption_keys.iter().all(|key| key.key_id != new.key_id) {
                    self.table.encryption_keys.push(new.clone());
                }
            }
            Update::RemoveEncryptionKey { key_id } => {
                self.table.encryption_keys.retain(|key| key.key_id != *key_id)
            }
        }
        Ok(())
    }

    fn assign_uuid(&mut self, uuid: &str) -> Result<(), Refusal> {
        let held = &self.table.table_uuid;
        if !self.creating && !held.is_empty() {
            ensure!(held.eq_ignore_ascii_case(uuid), "Cannot change the table's UUID from {held} to {uuid}");
            return Ok(());
        }
        let well_formed = uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && uuid.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
        ensure!(well_formed, "{uuid} is not a UUID");
        self.table.table_uuid = uuid.to_ascii_lowercase();
        Ok(())
    }

    fn upgrade(&mut self, version: u8) -> Result<(), Refusal> {
        check_format_version(version)?;
        let held = self.table.format_version;
        ensure!(version >= held, "Cannot downgrade a v{held} table to v{version}");
        self.table.format_version = version;
        Ok(())
    }
}

/// Replaces the file for the same snapshot, or adds one.
fn put<T: Clone>(files: &mut Vec<T>, new: &T, snapshot_of: fn(&T) -> i64) {
    match files.iter_mut().find(|file| snapshot_of(file) == snapshot_of(new)) {
        Some(file) => file.clone_from(new),
        None => files.push(new.clone()),
    }
}
