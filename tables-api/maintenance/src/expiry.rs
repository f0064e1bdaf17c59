//! Snapshot expiry. The commit that removes snapshots also queues their files for clean-up.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::{Expiry, Requirement, Retention, TableMetadata, Update, expirable};
use nunatak_catalog::{Change, Cleanup, Result, SnapshotExpiry, Table, Unrestricted};
use nunatak_meta::Millis;

use crate::{Findings, Maintenance, Settings, Trigger, cleanup};

/// Bounds the row that lists what to clean up.
const SNAPSHOTS_PER_COMMIT: usize = 1000;
const HOUR: f64 = 3_600_000.0;

/// A table's `history.expire.*` properties, where set, come before its maintenance settings.
fn retention(table: &TableMetadata, expiry: &SnapshotExpiry, settings: Settings) -> Retention {
    let scale_age = settings.day.as_secs_f64() * 1000.0 / (24.0 * HOUR);
    let max_age = table.property::<u64>("history.expire.max-snapshot-age-ms").map(|age| age as f64);
    Retention {
        min_snapshots: table
            .property("history.expire.min-snapshots-to-keep")
            .unwrap_or(expiry.min_snapshots as usize),
        max_age_ms: (max_age.unwrap_or(f64::from(expiry.max_age_hours) * HOUR) * scale_age) as i64,
        scale_age,
    }
}

/// Returns when more will expire without a further commit.
pub async fn run(
    maintenance: &Maintenance,
    table: &Table,
    trigger: Trigger,
    findings: &mut Findings,
) -> Result<Option<Millis>> {
    let (catalog, mut expired) = (&*maintenance.catalog, 0);
    let next_due = loop {
        let turn = catalog.turn(table).await;
        let loaded = turn.load().await?;
        let (metadata, settings) = (&*loaded.metadata, &loaded.table.maintenance.expiry);
        if !cleanup::may_delete_files(metadata) {
            findings.note("gc.enabled is false, so no snapshot expires and no file is deleted".into());
            break None;
        }
        if !settings.enabled {
            break None;
        }
        let (retention, now) = (retention(metadata, settings, maintenance.settings), catalog.env().now());
        let is_empty = |expiry: &Expiry| expiry.refs.is_empty() && expiry.snapshots.is_empty();
        // Each expiry rereads what the table reaches, so unasked it waits a little and takes many at once.
        let patience = (retention.max_age_ms / 24).min((HOUR * retention.scale_age) as Millis);
        let mut expiry = expirable(metadata, &retention, now);
        if is_empty(&expiry) {
            break expiry.next_due.map(|due| due.saturating_add(patience));
        }
        if trigger == Trigger::Schedule
            && expired == 0
            && is_empty(&expirable(metadata, &retention, now - patience))
        {
            break Some(now + patience);
        }
        expiry.snapshots.truncate(SNAPSHOTS_PER_COMMIT);
        let going: HashSet<_> = expiry.snapshots.iter().collect();
        let snapshots = || metadata.snapshots.iter().filter(|snapshot| going.contains(&snapshot.snapshot_id));
        let cleanup = Cleanup {
            manifest_lists: snapshots().filter_map(|snapshot| snapshot.manifest_list.clone()).collect(),
            manifests: snapshots().flat_map(|snapshot| snapshot.manifests.clone()).collect(),
            files: metadata.statistics_paths().map(Into::into).collect(),
        };
        expired += going.len();
        let mut updates: Vec<_> =
            expiry.refs.into_iter().map(|ref_name| Update::RemoveSnapshotRef { ref_name }).collect();
        updates.push(Update::RemoveSnapshots { snapshot_ids: expiry.snapshots });
        // The choice holds only for the refs that it was made on.
        let requirements: Vec<_> = metadata
            .refs
            .iter()
            .map(|(name, reference)| Requirement::RefSnapshotId {
                ref_name: name.clone(),
                snapshot_id: Some(reference.snapshot_id),
            })
            .collect();
        turn.commit(&Change { requirements, updates, cleanup, rights: Arc::new(Unrestricted) }).await?;
    };
    let deleted = cleanup::run_queued(catalog, table).await?;
    findings.summary = format!("expired {expired} snapshots and deleted {deleted} files");
    if expired > 0 {
        tracing::info!(table = %table.name, expired, deleted, "expired snapshots");
    }
    Ok(next_due)
}
