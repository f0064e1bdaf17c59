//! Merging racing appends. A commit that would fail only because its branch moved, and that adds one pure
//! append, is re-parented: a new manifest list, the next sequence number, fresh totals and row ids, the same
//! snapshot id. Anything in doubt stays a conflict.

mod manifests;
mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_table_metadata::{self as metadata, Requirement, Snapshot, TableMetadata, Update};
use serde_json::json;

use rules::Race;
pub(crate) use rules::changes_rows;
pub use rules::{COMPACTION_MARK, REMOVAL_MARK};

use crate::draft::Draft;
use crate::{Catalog, CatalogError, Change, Loaded, Location, Result, SnapshotFiles};

/// In a merged snapshot's summary: the manifest list that its writer sent.
const SENT_LIST: &str = "nunatak.sent-manifest-list";

pub(crate) fn is_replay(table: &TableMetadata, updates: &[Update]) -> bool {
    let was_merged = |sent: &Arc<Snapshot>| {
        let recorded = table.snapshot(sent.snapshot_id).and_then(|stored| stored.summary.get(SENT_LIST));
        recorded.is_some() && recorded == sent.manifest_list.as_ref()
    };
    metadata::is_replay(table, updates) || updates.iter().filter_map(Update::added_snapshot).any(was_merged)
}

impl Catalog {
    /// The change to apply in place of `change`, if that lost a race that is no real conflict.
    pub(crate) async fn merge(
        &self,
        draft: &mut Draft,
        current: &Loaded,
        change: &Change,
    ) -> Result<Option<Change>> {
        let table = &*current.metadata;
        let Some(race) = Race::find(current, change) else { return Ok(None) };
        let requirements: Vec<Requirement> =
            change.requirements.iter().filter(|requirement| !race.is_lost(requirement)).cloned().collect();
        requirements.iter().try_for_each(|requirement| requirement.check(Some(table)))?;

        let home = Location::parse(&table.location)?;
        let sent_list = self.files.find_nameable(race.sent_list, &home, &*change.rights).await?;
        let Some(appended) =
            manifests::appended(self, draft, table, &race, &sent_list, &*change.rights).await?
        else {
            return Ok(None);
        };
        if manifests::adds_a_known_path(self, draft, &appended).await? {
            return Ok(None);
        }
        let mut cleanup = change.cleanup.clone();
        cleanup.manifest_lists.push(race.sent_list.into());

        let (snapshot_id, encryption) = (race.sent.snapshot_id, sent_list.encryption());
        let mut files = SnapshotFiles::encrypted(self, table, snapshot_id, encryption, &mut draft.written);
        let Some(mut listed) = manifests::renumber(&mut files, appended).await? else { return Ok(None) };
        if let Some(head) = race.head {
            let inherited = draft.lists.manifests(&self.files, head).await?;
            listed.extend(manifests::carry_over(self, table, &mut files, inherited).await?);
        }
        let parent_id = race.head.map(|head| head.snapshot_id);
        let sequence_number = files.sequence_number;
        let (list, row_ids) = files.unwritten_list(parent_id, listed)?;

        let invalid = |error: serde_json::Error| CatalogError::Invalid(error.to_string());
        let mut moved = serde_json::to_value(race.sent).map_err(invalid)?;
        parent_id.into_iter().for_each(|id| moved["parent-snapshot-id"] = json!(id));
        moved["timestamp-ms"] = json!(self.env.now().max(race.head.map_or(0, |head| head.timestamp_ms)));
        moved["manifest-list"] = json!(list.path);
        draft.lists.0.push(list);
        moved["summary"] = json!(summary(&race));
        if table.format_version >= 2 {
            moved["sequence-number"] = json!(sequence_number);
        }
        if table.format_version >= 3 {
            (moved["first-row-id"], moved["added-rows"]) = (json!(table.next_row_id), json!(row_ids));
        }
        let snapshot: Arc<Snapshot> = serde_json::from_value(moved).map_err(invalid)?;
        let rewrite = |update: &Update| match (update, table.refs.get(race.branch)) {
            (Update::AddSnapshot { .. }, _) => Update::AddSnapshot { snapshot: snapshot.clone() },
            // The writer's copy of the branch's retention may be stale.
            (Update::SetSnapshotRef { ref_name, .. }, Some(held)) => Update::SetSnapshotRef {
                ref_name: ref_name.clone(),
                reference: metadata::SnapshotRef { snapshot_id: snapshot.snapshot_id, ..held.clone() },
            },
            _ => update.clone(),
        };
        Ok(Some(Change {
            requirements,
            updates: change.updates.iter().map(rewrite).collect(),
            cleanup,
            rights: change.rights.clone(),
            forgets_earlier_metadata: change.forgets_earlier_metadata,
        }))
    }
}

/// The writer's totals started from its parent's. One that cannot be carried forward is left out.
fn summary(race: &Race<'_>) -> BTreeMap<String, String> {
    let mut summary = race.sent.summary.clone();
    summary.retain(|name, value| {
        let count = |snapshot: Option<&Arc<Snapshot>>| {
            snapshot.map_or(Some(0), |snapshot| snapshot.summary.get(name)?.parse::<i64>().ok())
        };
        let total =
            || count(Some(race.sent))?.checked_sub(count(race.parent)?)?.checked_add(count(race.head)?);
        !name.starts_with("total-") || total().map(|total| *value = total.to_string()).is_some()
    });
    summary.insert(SENT_LIST.into(), race.sent_list.into());
    summary
}
