//! Updates to snapshots and refs, and the logs that record them.

use std::collections::HashSet;
use std::sync::Arc;

use super::Draft;
use crate::{
    Extra, MAIN_BRANCH, MetadataLogEntry, Refusal, Snapshot, SnapshotLogEntry, SnapshotRef, TableMetadata,
    ensure,
};

/// Java refuses to load a table whose logs run backwards, or ahead of `last-updated-ms`, by more than this.
const TOLERATED_SKEW_MS: i64 = 60_000;

const PREVIOUS_VERSIONS_MAX: &str = "write.metadata.previous-versions-max";
const DEFAULT_PREVIOUS_VERSIONS: i64 = 100;

impl Draft {
    pub(super) fn add_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<(), Refusal> {
        let table = &mut self.table;
        let (id, sequence) = (snapshot.snapshot_id, snapshot.sequence_number);
        snapshot.validate(table.format_version)?;
        ensure!(table.snapshot(id).is_none(), "Snapshot {id} already exists");

        // A snapshot without a parent replaces the table, so there is nothing for it to be ordered after.
        let last = table.last_sequence_number;
        if table.format_version > 1 && snapshot.parent_snapshot_id.is_some() && sequence <= last {
            return Err(Refusal::Conflict(format!(
                "Cannot add a snapshot with sequence number {sequence}: the table has reached {last}"
            )));
        }
        if let (3.., Some(first), Some(rows)) =
            (table.format_version, snapshot.first_row_id, snapshot.added_rows)
        {
            let next = table.next_row_id;
            if first < next {
                return Err(Refusal::Conflict(format!(
                    "Cannot add a snapshot with first-row-id {first}: the table's next-row-id is {next}"
                )));
            }
            table.next_row_id = first
                .checked_add(rows)
                .ok_or_else(|| Refusal::Invalid(format!("The row ids of snapshot {id} are out of range")))?;
        }
        table.last_sequence_number = last.max(sequence);
        table.snapshots.push(Arc::clone(snapshot));
        self.added_snapshots.insert(id);
        Ok(())
    }

    pub(super) fn set_ref(&mut self, name: &str, reference: &SnapshotRef) -> Result<(), Refusal> {
        let id = reference.snapshot_id;
        reference.validate(name)?;
        ensure!(self.table.snapshot(id).is_some(), "Cannot set {name} to unknown snapshot {id}");
        if name == MAIN_BRANCH && self.table.current_snapshot_id() != Some(id) {
            self.heads.push(id);
        }
        self.table.refs.insert(name.to_owned(), reference.clone());
        Ok(())
    }

    pub(super) fn drop_removed_snapshots(&mut self) {
        if self.pending_removals.is_empty() {
            return;
        }
        let ids = std::mem::take(&mut self.pending_removals);
        let table = &mut self.table;
        table.settle_deleted_keys();
        table.snapshots.retain(|snapshot| !ids.contains(&snapshot.snapshot_id));
        table.refs.retain(|_, reference| !ids.contains(&reference.snapshot_id));
        table.statistics.retain(|file| !ids.contains(&file.snapshot_id));
        table.partition_statistics.retain(|file| !ids.contains(&file.snapshot_id));
        self.removed_snapshots = true;
    }

    pub(super) fn write_logs(&mut self, base: Option<(&TableMetadata, &str)>, now: i64) {
        let table = &mut self.table;
        let last_file = table.metadata_log.last().map_or(i64::MIN, |entry| entry.timestamp_ms);
        let last_head = table.snapshot_log.last().map_or(i64::MIN, |entry| entry.timestamp_ms);
        let previous = table.last_updated_ms.max(last_file);
        table.last_updated_ms = now.max(previous).max(last_head.saturating_sub(TOLERATED_SKEW_MS));

        if let Some((_, location)) = base {
            let limit = table.property::<i64>(PREVIOUS_VERSIONS_MAX).unwrap_or(DEFAULT_PREVIOUS_VERSIONS);
            let limit = usize::try_from(limit.max(1)).unwrap_or(usize::MAX);
            let metadata_file = location.to_owned();
            table.metadata_log.push(MetadataLogEntry {
                timestamp_ms: previous,
                metadata_file,
                extra: Extra::new(),
            });
            let excess = table.metadata_log.len().saturating_sub(limit);
            table.metadata_log.drain(..excess);
        }
        self.log_heads(last_head);
        if self.removed_snapshots {
            self.cut_snapshot_log();
        }
    }

    fn log_heads(&mut self, mut timestamp_ms: i64) {
        let table = &mut self.table;
        let latest = table.last_updated_ms.saturating_add(TOLERATED_SKEW_MS);
        for &snapshot_id in &self.heads {
            let changed_at = if !self.added_snapshots.contains(&snapshot_id) {
                table.last_updated_ms
            } else if let Some(head) = table.current_snapshot().filter(|head| head.snapshot_id == snapshot_id)
            {
                head.timestamp_ms.min(latest)
            } else {
                // Added and passed within one transaction: no reader ever saw it as current.
                continue;
            };
            timestamp_ms = timestamp_ms.max(changed_at);
            table.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id, extra: Extra::new() });
        }
    }

    /// Forgets everything up to the last removed snapshot. With a gap instead, time travel into it would
    /// read the wrong snapshot.
    fn cut_snapshot_log(&mut self) {
        let held: HashSet<i64> = self.table.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        let log = &mut self.table.snapshot_log;
        if let Some(gap) = log.iter().rposition(|entry| !held.contains(&entry.snapshot_id)) {
            log.drain(..=gap);
        }
    }
}
