//! Making a staging branch the table's main.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::{
    DELETED_KEYS, MAIN_BRANCH, RefKind, Requirement, Snapshot, SnapshotRef, TableMetadata, Update,
};
use nunatak_catalog::{CatalogError, Change, FileRights, Result, Table};

use super::{LOAD_MARK, Mode};
use crate::Ingest;
use crate::commit::BRANCH_MARK;

impl Ingest {
    /// Moves main to the branch's head and removes the branch. Returns that snapshot's id.
    pub async fn publish(&self, table: &Table, branch: &str, rights: Arc<dyn FileRights>) -> Result<i64> {
        let turn = self.catalog.turn(table).await;
        let mut target = self.target_of(turn.load().await?, &rights).await?;
        let metadata = target.metadata.clone();
        let held =
            metadata.refs.get(branch).filter(|held| held.kind == RefKind::Branch && branch != MAIN_BRANCH);
        let head = held.and_then(|held| metadata.snapshot(held.snapshot_id));
        let head = head
            .ok_or_else(|| CatalogError::Invalid(format!("{} has no staging branch {branch}", table.name)))?;
        if would_lose_rows(&metadata, head) {
            return Err(CatalogError::Conflict(format!(
                "the rows of main have changed since the branch {branch} began; load into a new branch"
            )));
        }
        let list = metadata.deleted_keys_at(head).filter(|list| list.lines().count() > 1);
        target.set_properties([(DELETED_KEYS, list.cloned())])?;
        let snapshot_id = head.snapshot_id;
        let main =
            metadata.refs.get(MAIN_BRANCH).cloned().unwrap_or_else(|| SnapshotRef::branch(snapshot_id));
        target.updates.extend([
            Update::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference: SnapshotRef { snapshot_id, ..main },
            },
            Update::RemoveSnapshotRef { ref_name: branch.into() },
        ]);
        let unmoved = [MAIN_BRANCH, branch].map(|name| Requirement::RefSnapshotId {
            ref_name: name.into(),
            snapshot_id: metadata.refs.get(name).map(|held| held.snapshot_id),
        });
        turn.commit(&Change::new(unmoved.into(), target.updates, rights)).await.map(|()| snapshot_id)
    }
}

/// Main may have been compacted meanwhile. An overwrite is meant to replace whatever main holds.
fn would_lose_rows(table: &TableMetadata, head: &Snapshot) -> bool {
    let line = |id: Option<i64>| Vec::from_iter(id.into_iter().flat_map(|id| table.ancestors(id)));
    let (main, staged) = (line(table.current_snapshot_id()), line(Some(head.snapshot_id)));
    let ids = |line: &[&Arc<Snapshot>]| -> HashSet<i64> {
        line.iter()
            .flat_map(|snapshot| [Some(snapshot.snapshot_id), snapshot.parent_snapshot_id])
            .flatten()
            .collect()
    };
    let (on_main, on_branch) = (ids(&main), ids(&staged));
    let mut only_staged: Vec<_> =
        staged.iter().take_while(|snapshot| !on_main.contains(&snapshot.snapshot_id)).collect();
    // What precedes the branch's start was main's, even if main has since been rolled back or lost its history.
    let start = only_staged.iter().position(|snapshot| snapshot.summary.contains_key(BRANCH_MARK));
    let base = start.and_then(|start| only_staged[start].parent_snapshot_id);
    only_staged.truncate(start.map_or(usize::MAX, |start| start + 1));
    let only_main: Vec<_> =
        main.iter().take_while(|snapshot| !on_branch.contains(&snapshot.snapshot_id)).collect();
    // Where main's history has expired, nothing says what it held.
    let is_accounted_for = only_main
        .last()
        .is_none_or(|oldest| oldest.parent_snapshot_id.is_none_or(|id| on_branch.contains(&id)));
    let is_unchanged = is_accounted_for
        && base.is_none_or(|id| on_main.contains(&id))
        && only_main.iter().all(|snapshot| snapshot.operation() == "replace");
    !is_unchanged
        && !only_staged.iter().any(|snapshot| {
            snapshot.summary.get(LOAD_MARK).is_some_and(|mode| mode == Mode::Overwrite.name())
        })
}
