//! Moving a replica to a state of its source, in one swap of its pointer.
//!
//! A source reads its table only after it has learnt the replica's token, and the swap is refused once that token
//! has changed. So every landing shows a state no older than the one before it, however late a request arrives.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nunatak_meta::{MetaError, Txn};
use nunatak_store::StoreError;
use nunatak_table_metadata::{MetadataLogEntry, Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};

use super::mark;
use crate::commit::MAX_ATTEMPTS;
use crate::files::parse_metadata;
use crate::merge::changes_rows;
use crate::{Catalog, CatalogError, Cleanup, FileRights, Loaded, Result, Table};

const MAX_LOGGED_FILES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Landing {
    pub token: String,
    pub serial: u64,
    /// The JSON of the next metadata. It leaves out the snapshots that the replica has and no ref names.
    pub outline: String,
    /// Those of all its snapshots, in order.
    pub snapshot_ids: Vec<i64>,
    /// The length of the source's metadata log. An erasure empties that, and so the replica's too.
    pub logged_files: usize,
}

/// Tells a snapshot of the replica from any other. `list` is its manifest list there.
pub fn snapshot_mark(id: i64, list: Option<&str>) -> u64 {
    mark(&format!("{id} {}", list.unwrap_or_default()))
}

fn by_id(snapshots: &[Arc<Snapshot>]) -> HashMap<i64, &Arc<Snapshot>> {
    snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect()
}

impl Landing {
    /// The whole of the next metadata. It shares the snapshots of `base`, which the guard then passes over.
    fn complete(&self, outline: &TableMetadata, base: Option<&Loaded>) -> Result<TableMetadata> {
        let (mut sent, mut next) = (by_id(&outline.snapshots), outline.clone());
        let mut held = by_id(base.map_or(&[][..], |base| &base.metadata.snapshots));
        next.snapshots.clear();
        for id in &self.snapshot_ids {
            let snapshot = match (held.remove(id), sent.remove(id)) {
                (Some(held), Some(sent)) if held != sent => sent,
                (Some(snapshot), _) | (None, Some(snapshot)) => snapshot,
                (None, None) => {
                    return Err(CatalogError::Invalid(format!("snapshot {id} is unknown, or listed twice")));
                }
            };
            next.snapshots.push(Arc::clone(snapshot));
        }
        if let Some(id) = sent.keys().next() {
            return Err(CatalogError::Invalid(format!("snapshot {id} is sent and not listed")));
        }
        next.metadata_log.clear();
        if let Some(Loaded { metadata: before, metadata_location, .. }) = base {
            let (timestamp_ms, metadata_file) = (before.last_updated_ms, metadata_location.clone());
            let mut log = before.metadata_log.clone();
            log.push(MetadataLogEntry { timestamp_ms, metadata_file, extra: Default::default() });
            let forgotten = log.len().saturating_sub(self.logged_files.min(MAX_LOGGED_FILES));
            next.metadata_log = log.split_off(forgotten);
            next.last_updated_ms = next.last_updated_ms.max(timestamp_ms);
        }
        next.validate()?;
        Ok(next)
    }
}

/// What the replica may no longer need once it has moved from `base` to `next`.
fn left_behind(base: &Loaded, next: &TableMetadata) -> Cleanup {
    let (kept, mut cleanup) = (by_id(&next.snapshots), Cleanup::default());
    for snapshot in &base.metadata.snapshots {
        if kept.get(&snapshot.snapshot_id).is_none_or(|kept| !Arc::ptr_eq(kept, snapshot)) {
            cleanup.manifest_lists.extend(snapshot.manifest_list.clone());
            cleanup.manifests.extend_from_slice(&snapshot.manifests);
        }
    }
    let [before, after] =
        [&*base.metadata, next].map(|metadata| metadata.attached_paths().collect::<HashSet<_>>());
    cleanup.files.extend(before.difference(&after).copied().map(String::from));
    if next.metadata_log.is_empty() {
        cleanup.files.push(base.metadata_location.clone());
    }
    cleanup
}

impl Catalog {
    pub async fn land_replica(
        &self,
        table: &Table,
        mut landing: Landing,
        rights: &dyn FileRights,
    ) -> Result<()> {
        let text = std::mem::take(&mut landing.outline);
        let parsed = tokio::task::spawn_blocking(move || parse_metadata(text.as_bytes())).await;
        let outline = parsed.map_err(StoreError::from)??;
        if outline.location != table.location {
            return Err(CatalogError::Invalid(format!("the replica's location is {}", table.location)));
        }
        // Clean-up may have taken a file since the source saw it here, so the check is not left to the settings.
        let mut catalog = self.clone();
        catalog.settings.check_files = true;

        let _turn = self.turn(table).await;
        for _ in 0..MAX_ATTEMPTS {
            let mut draft = catalog.draft_of(self.current(table).await?).await?;
            draft.table.require_replica()?;
            draft.table.require_token(Some(landing.token.as_str()))?;
            let next = Arc::new(landing.complete(&outline, draft.base.as_ref())?);
            if let Some(base) = &draft.base {
                draft.cleanup = left_behind(base, &next);
            }
            let record = &mut draft.table.record;
            record.has_row_changes |= outline.snapshots.iter().any(changes_rows);
            if let Some(replica) = &mut record.replication.replica {
                replica.serial = replica.serial.max(landing.serial);
            }
            catalog.advance(&mut draft, next, rights).await?;
            if catalog.land(vec![draft], Txn::new()).await?.is_some() {
                return Ok(());
            }
        }
        Err(MetaError::Conflict.into())
    }
}
