//! Which lost races may be merged, as far as the metadata can tell.

use std::sync::Arc;

use nunatak_table_metadata::{KEY_PROPERTY, RefKind, Requirement, Snapshot, Update};

use crate::{Change, Loaded};

/// In the summary of the snapshots that compaction makes.
pub const COMPACTION_MARK: &str = "nunatak.compaction";
/// In the summary of the snapshots in which the server removes rows.
pub const REMOVAL_MARK: &str = "nunatak.removal";
const MERGE_PROPERTY: &str = "nunatak.merge-appends";

/// Summary keys that only describe. Any other may be a writer's exactly-once marker, which relies on the conflict.
const DESCRIPTIVE_KEYS: [&str; 14] = [
    "operation",
    "changed-partition-count",
    "partition-summaries-included",
    "entries-processed",
    "engine-name",
    "engine-version",
    "iceberg-version",
    "app-id",
    "app-name",
    "spark.app.id",
    "spark.app.name",
    "trino_query_id",
    "trino_user",
    "source-app-id",
];
const DESCRIPTIVE_PREFIXES: [&str; 6] =
    ["added-", "total-", "deleted-", "removed-", "manifests-", "partitions."];

/// Whether a writer changed rows. Rows that expire or are erased are no sign of upserts.
pub(crate) fn changes_rows(snapshot: &Arc<Snapshot>) -> bool {
    !matches!(snapshot.operation(), "append" | "replace") && !snapshot.summary.contains_key(REMOVAL_MARK)
}

/// An append whose branch has moved on.
pub(super) struct Race<'a> {
    pub branch: &'a str,
    pub sent: &'a Arc<Snapshot>,
    pub sent_list: &'a str,
    pub parent: Option<&'a Arc<Snapshot>>,
    pub head: Option<&'a Arc<Snapshot>>,
}

impl<'a> Race<'a> {
    pub fn find(current: &'a Loaded, change: &'a Change) -> Option<Self> {
        let table = &*current.metadata;
        let (mut sent, mut moved) = (None, None);
        for update in &change.updates {
            let is_plain = match update {
                Update::AddSnapshot { snapshot } => sent.replace(snapshot).is_none(),
                Update::SetSnapshotRef { ref_name, reference } => {
                    moved.replace((ref_name, reference)).is_none()
                }
                update => matches!(update, Update::SetProperties { .. }),
            };
            is_plain.then_some(())?;
        }
        let (sent, (branch, reference)) = (sent?, moved?);
        let held = table.refs.get(branch).filter(|held| held.kind == RefKind::Branch)?;
        let parent = match sent.parent_snapshot_id {
            Some(id) => Some(table.snapshot(id)?),
            None => None,
        };
        let race = Self {
            branch,
            sent,
            sent_list: sent.manifest_list.as_deref()?,
            parent,
            head: table.snapshot(held.snapshot_id),
        };
        let is_same_format = (sent.sequence_number > 0) == (table.format_version >= 2)
            && sent.first_row_id.is_some() == (table.format_version >= 3);
        // A commit to another branch does not move this one, but it takes the next sequence number.
        let is_outrun = table.format_version >= 2 && sent.sequence_number <= table.last_sequence_number;
        let fits = (Some(held.snapshot_id) != sent.parent_snapshot_id || is_outrun)
            && sent.operation() == "append"
            && reference.snapshot_id == sent.snapshot_id
            && is_same_format
            && sent.schema_id.is_none_or(|id| id == table.current_schema_id)
            && table.snapshot(sent.snapshot_id).is_none()
            && change.requirements.iter().any(|requirement| race.is_lost(requirement));
        fits.then_some(())?;

        let between: Vec<_> = table
            .ancestors(held.snapshot_id)
            .take_while(|snapshot| Some(snapshot.snapshot_id) != sent.parent_snapshot_id)
            .collect();
        let descends =
            between.last().is_none_or(|oldest| oldest.parent_snapshot_id == sent.parent_snapshot_id);
        // Compaction changes no row, so no writer can depend on losing to it.
        let is_compaction = |snapshot: &&Arc<Snapshot>| {
            snapshot.operation() == "replace" && snapshot.summary.contains_key(COMPACTION_MARK)
        };
        let passes_row_changes =
            || current.table.has_row_changes && between.iter().copied().any(changes_rows);
        let may_pass_writers = || !passes_row_changes() && race.is_blind(current);
        (descends && (between.iter().all(is_compaction) || may_pass_writers())).then_some(race)
    }

    /// Whether this is the requirement that the branch's move broke.
    pub fn is_lost(&self, requirement: &Requirement) -> bool {
        matches!(requirement, Requirement::RefSnapshotId { ref_name, snapshot_id } if ref_name == self.branch && *snapshot_id == self.sent.parent_snapshot_id)
    }

    /// Whether the append can be taken not to depend on what its writer read. An upsert that found no match
    /// also looks like an append, so tables that show signs of upserts do not merge unless told to.
    fn is_blind(&self, current: &Loaded) -> bool {
        let by_default = || {
            !current.table.has_row_changes
                && current.metadata.current_schema().identifier_field_ids.is_empty()
                && !current.metadata.properties.contains_key(KEY_PROPERTY)
        };
        let is_on = current
            .metadata
            .properties
            .get(MERGE_PROPERTY)
            .map_or_else(by_default, |value| value.eq_ignore_ascii_case("true"));
        let describes = |key: &String| {
            DESCRIPTIVE_KEYS.contains(&key.as_str())
                || DESCRIPTIVE_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        };
        is_on && self.sent.summary.keys().all(describes)
    }
}
