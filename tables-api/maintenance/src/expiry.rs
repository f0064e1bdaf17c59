//! Snapshot expiry. The commit that removes snapshots also queues their files for clean-up.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::{Expiry, Requirement, Retention, TableMetadata, Update, expirable};
use nunatak_catalog::{Change, Cleanup, Loaded, Result, Unrestricted};

use crate::run::{Run, Trigger};
use crate::{HOUR, Settings, cleanup, count, keying};

/// Bounds the row that lists what to clean up.
const SNAPSHOTS_PER_COMMIT: usize = 1000;

/// A table's `history.expire.*` properties, where set, come before its maintenance settings.
fn retention(Loaded { table, metadata, .. }: &Loaded, settings: &Settings) -> Retention {
    let expiry = &table.maintenance.expiry;
    let max_age = metadata
        .property::<u64>("history.expire.max-snapshot-age-ms")
        .map(|age| age.min(i64::MAX as u64) as i64);
    Retention {
        min_snapshots: metadata
            .property("history.expire.min-snapshots-to-keep")
            .unwrap_or(expiry.min_snapshots as usize),
        max_age_ms: settings.scaled(max_age.unwrap_or(i64::from(expiry.max_age_hours) * HOUR)),
        scale_age: settings.scale(),
    }
}

/// The change that removes refs and snapshots, and queues their files.
pub fn removal(table: &TableMetadata, refs: Vec<String>, snapshot_ids: Vec<i64>) -> Change {
    let going: HashSet<_> = snapshot_ids.iter().collect();
    let snapshots = || table.snapshots.iter().filter(|snapshot| going.contains(&snapshot.snapshot_id));
    let cleanup = Cleanup {
        manifest_lists: snapshots().filter_map(|snapshot| snapshot.manifest_list.clone()).collect(),
        manifests: snapshots().flat_map(|snapshot| snapshot.manifests.clone()).collect(),
        files: table.attached_paths().collect::<HashSet<_>>().into_iter().map(Into::into).collect(),
    };
    let mut updates: Vec<_> =
        refs.into_iter().map(|ref_name| Update::RemoveSnapshotRef { ref_name }).collect();
    updates.push(Update::RemoveSnapshots { snapshot_ids });
    // The choice holds only for the refs that it was made on.
    let requirements = table.refs.iter().map(|(name, reference)| Requirement::RefSnapshotId {
        ref_name: name.clone(),
        snapshot_id: Some(reference.snapshot_id),
    });
    Change { cleanup, ..Change::new(requirements.collect(), updates, Arc::new(Unrestricted)) }
}

fn is_empty(expiry: &Expiry) -> bool {
    expiry.refs.is_empty() && expiry.snapshots.is_empty()
}

pub async fn run(run: &mut Run<'_>) -> Result<()> {
    let (mut snapshots, mut refs) = (0, Vec::new());
    loop {
        let turn = run.catalog.turn(run.table).await;
        let loaded = turn.load().await?;
        let metadata = &*loaded.metadata;
        if !cleanup::may_delete_files(metadata) {
            run.note("gc.enabled is false, so no snapshot expires and no file is deleted".into());
            break;
        }
        if !loaded.table.maintenance.expiry.enabled || loaded.table.maintenance.pause.is_some() {
            break;
        }
        let (retention, now) = (retention(&loaded, run.settings), run.now());
        // Each expiry rereads what the table reaches, so unasked it waits a little and takes many at once.
        let patience = (retention.max_age_ms / 24).min(run.settings.scaled(HOUR));
        let mut expiry = expirable(metadata, &retention, now);
        if is_empty(&expiry) {
            run.again_at(expiry.next_due.unwrap_or(i64::MAX).saturating_add(patience));
            break;
        }
        if run.trigger == Trigger::Schedule
            && snapshots == 0
            && is_empty(&expirable(metadata, &retention, now - patience))
        {
            run.again_at(now + patience);
            break;
        }
        refs.extend_from_slice(&expiry.refs);
        if run.trigger == Trigger::DryRun {
            snapshots = expiry.snapshots.len();
            break;
        }
        expiry.snapshots.truncate(SNAPSHOTS_PER_COMMIT);
        snapshots += expiry.snapshots.len();
        turn.commit(&removal(metadata, expiry.refs, expiry.snapshots)).await?;
    }
    let with_refs =
        if refs.is_empty() { String::new() } else { format!(", with the refs {}", refs.join(", ")) };
    if run.trigger == Trigger::DryRun {
        run.summary = format!("would expire {}{with_refs}", count(snapshots, "snapshot"));
        return Ok(());
    }
    if snapshots > 0 || !refs.is_empty() {
        run.reason = "the retention period was over".into();
    }
    keying::retire(run).await?;
    let deleted = cleanup::run_queued(run.catalog, run.table).await?;
    run.summary =
        format!("expired {} and deleted {}{with_refs}", count(snapshots, "snapshot"), count(deleted, "file"));
    Ok(())
}
