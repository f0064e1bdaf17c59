//! Moving an append past the server's own compactions.
//!
//! Compaction moves the main branch but changes no row, so an append that lost only to it is re-parented and
//! not refused: a writer need not know that maintenance runs. A race with another writer stays a conflict.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_files::{ListHeader, ManifestContent, ManifestFile, Status, write_manifest_list};
use nunatak_table_metadata::{self as metadata, MAIN_BRANCH, Requirement, Snapshot, TableMetadata, Update};
use serde_json::json;

use crate::{Catalog, CatalogError, FileRights, Loaded, Location, Result};

/// In the summary of the snapshots that compaction makes.
pub const COMPACTION_MARK: &str = "nunatak.compaction";
/// In a re-parented snapshot's summary: the manifest list that its writer sent.
const SENT_LIST: &str = "nunatak.sent-manifest-list";

pub(crate) struct Rebased {
    pub requirements: Vec<Requirement>,
    pub updates: Vec<Update>,
    pub replaced_list: String,
}

pub(crate) fn is_replay(table: &TableMetadata, updates: &[Update]) -> bool {
    let was_rebased = |sent: &Arc<Snapshot>| {
        let recorded = table.snapshot(sent.snapshot_id).and_then(|stored| stored.summary.get(SENT_LIST));
        recorded.is_some() && recorded == sent.manifest_list.as_ref()
    };
    metadata::is_replay(table, updates) || updates.iter().filter_map(Update::added_snapshot).any(was_rebased)
}

/// The append in `updates`, if there is exactly one and only compactions follow its parent on the main branch.
fn stale_append<'a>(table: &'a TableMetadata, updates: &'a [Update]) -> Option<[&'a Arc<Snapshot>; 3]> {
    let mut added = updates.iter().filter_map(Update::added_snapshot);
    let (sent, None) = (added.next()?, added.next()) else { return None };
    let (head, parent) = (table.current_snapshot()?, table.snapshot(sent.parent_snapshot_id?)?);
    let moves_main = |update: &Update| matches!(update, Update::SetSnapshotRef { ref_name, reference } if ref_name == MAIN_BRANCH && reference.snapshot_id == sent.snapshot_id);
    let is_plain = |update: &Update| {
        moves_main(update) || matches!(update, Update::AddSnapshot { .. } | Update::SetProperties { .. })
    };
    let is_compaction = |snapshot: &Snapshot| {
        snapshot.operation() == "replace" && snapshot.summary.contains_key(COMPACTION_MARK)
    };
    let fork = table
        .ancestors(head.snapshot_id)
        .find(|snapshot| snapshot.snapshot_id == parent.snapshot_id || !is_compaction(snapshot))?;
    let fits = head.snapshot_id != parent.snapshot_id
        && fork.snapshot_id == parent.snapshot_id
        && table.format_version < 3
        && sent.operation() == "append"
        && updates.iter().any(moves_main)
        && updates.iter().all(is_plain);
    fits.then_some([sent, parent, head])
}

impl Catalog {
    pub(crate) async fn rebase(
        &self,
        base: &Loaded,
        requirements: &[Requirement],
        updates: &[Update],
        rights: &dyn FileRights,
    ) -> Result<Option<Rebased>> {
        let table = &*base.metadata;
        let Some([sent, parent, head]) = stale_append(table, updates) else { return Ok(None) };
        let is_about_parent = |requirement: &Requirement| matches!(requirement, Requirement::RefSnapshotId { ref_name, snapshot_id } if ref_name == MAIN_BRANCH && *snapshot_id == Some(parent.snapshot_id));
        let others: Vec<_> =
            requirements.iter().filter(|requirement| !is_about_parent(requirement)).cloned().collect();
        let (Some(sent_list), true) = (&sent.manifest_list, others.len() < requirements.len()) else {
            return Ok(None);
        };
        others.iter().try_for_each(|requirement| requirement.check(Some(table)))?;

        let sequence_number = if table.format_version == 1 { 0 } else { table.last_sequence_number + 1 };
        let Some(mut manifests) =
            self.appended_manifests(base, sent, parent, sequence_number, rights).await?
        else {
            return Ok(None);
        };
        manifests.extend(self.files.manifests(head).await?);
        let (snapshot_id, parent_snapshot_id) = (sent.snapshot_id, Some(head.snapshot_id));
        let header = ListHeader {
            format_version: table.format_version,
            snapshot_id,
            parent_snapshot_id,
            sequence_number,
            first_row_id: None,
        };
        let list = Location::parse(&table.location)?
            .join(&format!("metadata/snap-{snapshot_id}-{}.avro", self.new_uuid()));
        let encryption = self.files.find(sent_list).await?.encryption();
        self.files
            .write(&list, &write_manifest_list(&header, &manifests)?, encryption.as_ref(), None)
            .await?;

        let mut summary = sent.summary.clone();
        summary.insert(SENT_LIST.into(), sent_list.clone());
        // The writer's totals started from its parent's.
        summary.retain(|name, value| {
            let count = |snapshot: &Snapshot| snapshot.summary.get(name)?.parse::<i64>().ok();
            let total = || count(sent)?.checked_sub(count(parent)?)?.checked_add(count(head)?);
            !name.starts_with("total-") || total().map(|total| *value = total.to_string()).is_some()
        });
        let invalid = |error: serde_json::Error| CatalogError::Invalid(error.to_string());
        let mut moved = serde_json::to_value(sent).map_err(invalid)?;
        moved["parent-snapshot-id"] = json!(head.snapshot_id);
        moved["timestamp-ms"] = json!(sent.timestamp_ms.max(head.timestamp_ms));
        moved["manifest-list"] = json!(list.to_string());
        moved["summary"] = json!(summary);
        if table.format_version > 1 {
            moved["sequence-number"] = json!(sequence_number);
        }
        let moved = Update::AddSnapshot { snapshot: serde_json::from_value(moved).map_err(invalid)? };
        let updates = updates
            .iter()
            .map(|update| if update.added_snapshot().is_some() { &moved } else { update })
            .cloned();
        Ok(Some(Rebased {
            requirements: others,
            updates: updates.collect(),
            replaced_list: sent_list.clone(),
        }))
    }

    /// The manifests that `sent` adds, if they only add data files and it keeps all else. The summary is not trusted.
    async fn appended_manifests(
        &self,
        base: &Loaded,
        sent: &Snapshot,
        parent: &Snapshot,
        sequence_number: i64,
        rights: &dyn FileRights,
    ) -> Result<Option<Vec<ManifestFile>>> {
        let (home, list) = (
            Location::parse(&base.table.location)?,
            self.files.find(sent.manifest_list.as_deref().unwrap_or_default()).await?,
        );
        list.require_nameable(&home, rights)?;
        let (listed, inherited) = (self.files.read_list(&list).await?, self.files.manifests(parent).await?);
        let paths = |manifests: &[ManifestFile]| {
            manifests.iter().map(|manifest| manifest.path.clone()).collect::<HashSet<_>>()
        };
        let (kept, old) = (paths(&listed), paths(&inherited));
        if inherited.iter().any(|manifest| !kept.contains(&manifest.path) && may_have_live_files(manifest)) {
            return Ok(None);
        }
        let mut added = Vec::new();
        for manifest in listed.into_iter().filter(|manifest| !old.contains(&manifest.path)) {
            let mut manifest = ManifestFile { sequence_number, ..manifest };
            let entries = self.files.entries(&manifest).await?;
            if manifest.content != ManifestContent::Data
                || entries.iter().any(|entry| entry.status != Status::Added)
            {
                return Ok(None);
            }
            manifest.min_sequence_number =
                entries.iter().map(|entry| entry.sequence_number).min().unwrap_or(sequence_number);
            added.push(manifest);
        }
        Ok(Some(added))
    }
}

pub fn may_have_live_files(manifest: &ManifestFile) -> bool {
    manifest.added_files_count != Some(0) || manifest.existing_files_count != Some(0)
}
