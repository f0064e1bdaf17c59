//! A table's snapshots: listing them, going back to one, and pinning one with a tag.

use std::collections::HashSet;

use nunatak_catalog::metadata::{MAIN_BRANCH, RefKind, Requirement, Snapshot, SnapshotRef, Update};
use nunatak_catalog::{Change, Loaded};
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::json;

use crate::call::ok;
use crate::{Call, Error, Response, Result};

const MAX_TAG_BYTES: usize = 255;

pub fn list(Loaded { metadata, .. }: &Loaded) -> Result<Response> {
    let mut snapshots: Vec<_> = metadata.snapshots.iter().collect();
    snapshots.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
    let current = metadata.current_snapshot_id();
    let on_main: HashSet<_> = current
        .into_iter()
        .flat_map(|id| metadata.ancestors(id))
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    let rows = snapshots.into_iter().map(|snapshot| {
        json!({
            "snapshot_id": snapshot.snapshot_id,
            "parent_id": snapshot.parent_snapshot_id,
            "time": iso_time(snapshot.timestamp_ms),
            "operation": snapshot.operation(),
            "current": Some(snapshot.snapshot_id) == current,
            "on_main": on_main.contains(&snapshot.snapshot_id),
            "refs": metadata.refs.iter().filter(|(_, held)| held.snapshot_id == snapshot.snapshot_id).map(|(name, _)| name).collect::<Vec<_>>(),
            "summary": snapshot.summary,
        })
    });
    ok(&rows.collect::<Vec<_>>())
}

pub async fn rollback(call: &Call<'_>, loaded: &Loaded) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        snapshot_id: i64,
    }
    let (Body { snapshot_id }, metadata) = (call.json()?, &loaded.metadata);
    snapshot(loaded, snapshot_id)?;
    let previous = metadata.current_snapshot_id();
    let reference = SnapshotRef {
        snapshot_id,
        ..metadata.refs.get(MAIN_BRANCH).cloned().unwrap_or(SnapshotRef::branch(snapshot_id))
    };
    change_ref(call, loaded, MAIN_BRANCH, Some(reference)).await?;
    ok(&json!({ "previous_snapshot_id": previous, "current_snapshot_id": snapshot_id }))
}

pub async fn tag(call: &Call<'_>, loaded: &Loaded) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: Option<String>,
        snapshot_id: Option<i64>,
        keep_seconds: Option<u32>,
    }
    let (Body { name, snapshot_id, keep_seconds }, table) = (call.json()?, &loaded.metadata);
    let snapshot_id = snapshot_id.or(table.current_snapshot_id());
    let snapshot_id =
        snapshot_id.ok_or_else(|| Error::invalid(format!("{} has no snapshot", loaded.table.name)))?;
    let (name, made) =
        (name.unwrap_or(format!("keep-{snapshot_id}")), snapshot(loaded, snapshot_id)?.timestamp_ms);
    if !(1..=MAX_TAG_BYTES).contains(&name.len()) || keep_seconds == Some(0) {
        return Err(Error::invalid("a tag's name has 1 to 255 bytes, and it is kept for at least a second"));
    }
    // Tagging a snapshot again only changes how long it is kept.
    if table.refs.get(&name).is_some_and(|held| (held.kind, held.snapshot_id) != (RefKind::Tag, snapshot_id))
    {
        return Err(Error::invalid(format!(
            "the name {name} is taken by a branch, or a tag of another snapshot"
        )));
    }
    // Iceberg counts a tag's age from its snapshot's time, and the server's day scales it.
    let (now, scale) = (call.catalog().env().now(), call.front.maintenance.settings.scale());
    let keep = keep_seconds.map(|seconds| f64::from(seconds) * 1000.0);
    // With no age of its own, the tag would follow the table's `history.expire.max-ref-age-ms`.
    let max_ref_age_ms =
        Some(keep.map_or(i64::MAX, |keep| (now.saturating_sub(made).max(0) as f64 / scale + keep) as i64));
    let reference = SnapshotRef { kind: RefKind::Tag, max_ref_age_ms, ..SnapshotRef::branch(snapshot_id) };
    change_ref(call, loaded, &name, Some(reference)).await?;
    let until = keep.map(|keep| iso_time(now + (keep * scale) as i64));
    ok(&json!({ "tag": name, "snapshot_id": snapshot_id, "kept_until": until }))
}

pub async fn untag(call: &Call<'_>, loaded: &Loaded, name: &str) -> Result<Response> {
    let held = loaded.metadata.refs.get(name).filter(|held| held.kind == RefKind::Tag);
    let held =
        held.ok_or_else(|| Error::invalid(format!("the table {} has no tag {name}", loaded.table.name)))?;
    change_ref(call, loaded, name, None).await?;
    ok(&json!({ "tag": name, "snapshot_id": held.snapshot_id }))
}

fn snapshot(loaded: &Loaded, id: i64) -> Result<&Snapshot> {
    let missing = || Error::invalid(format!("the table {} has no snapshot {id}", loaded.table.name));
    Ok(loaded.metadata.snapshot(id).ok_or_else(missing)?)
}

/// Sets or removes a ref, unless it has moved since the table was loaded.
async fn change_ref(
    call: &Call<'_>,
    loaded: &Loaded,
    name: &str,
    reference: Option<SnapshotRef>,
) -> Result<()> {
    let (ref_name, snapshot_id) =
        (name.to_owned(), loaded.metadata.refs.get(name).map(|held| held.snapshot_id));
    let unmoved = Requirement::RefSnapshotId { ref_name: ref_name.clone(), snapshot_id };
    let update = match reference {
        Some(reference) => Update::SetSnapshotRef { ref_name, reference },
        None => Update::RemoveSnapshotRef { ref_name },
    };
    call.catalog()
        .commit(&loaded.table, Change::new(vec![unmoved], vec![update], call.rights.clone()))
        .await?;
    Ok(())
}
