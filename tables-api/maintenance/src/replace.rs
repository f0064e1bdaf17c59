//! Committing rewritten files as a `replace` snapshot on whatever the main branch has become.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use nunatak_catalog::metadata::{MAIN_BRANCH, Requirement, Snapshot, SnapshotRef, Update};
use nunatak_catalog::{
    COMPACTION_MARK, Catalog, CatalogError, Change, Loaded, Result, SnapshotFiles, Unrestricted,
    may_have_live_files,
};
use nunatak_files::{DataFile, ManifestContent, ManifestEntry, ManifestFile, Status};
use serde_json::json;

use crate::plan::{Deletes, Input, live_entries};

pub struct Rewritten {
    pub spec_id: i32,
    pub inputs: Vec<Input>,
    pub output: DataFile,
}

/// Returns the positions of the rewrites that landed. One whose inputs a writer has since touched is left out.
pub async fn commit(catalog: &Catalog, planned: &Loaded, batch: &[Rewritten]) -> Result<Vec<usize>> {
    let turn = catalog.turn(&planned.table).await;
    let head = turn.load().await?;
    let (table, before) = (&*head.metadata, &*planned.metadata);
    let (Some(parent), Some(source)) = (table.current_snapshot(), before.current_snapshot()) else {
        return Ok(Vec::new());
    };
    // After a rollback or a change of schema, the outputs may lack columns that the table has again.
    let is_same_table = table.format_version == before.format_version
        && table.current_schema_id == before.current_schema_id
        && table.ancestors(parent.snapshot_id).any(|snapshot| snapshot.snapshot_id == source.snapshot_id);
    if !is_same_table {
        return Ok(Vec::new());
    }

    let manifests = catalog.files().manifests(parent).await?;
    let deletes = Deletes::read(catalog, table, &manifests).await?;
    let wanted: HashSet<&str> =
        batch.iter().flat_map(|rewritten| &rewritten.inputs).map(|input| &*input.path).collect();
    // Writers wait meanwhile, so the manifests that the plan saw without an input are not read again.
    let mut without_inputs: HashSet<_> =
        catalog.files().manifests(source).await?.into_iter().map(|manifest| manifest.path).collect();
    batch
        .iter()
        .flat_map(|rewritten| &rewritten.inputs)
        .for_each(|input| _ = without_inputs.remove(&*input.manifest));
    let (mut kept, mut opened) = (Vec::new(), BTreeMap::<i32, Vec<ManifestEntry>>::new());
    for manifest in manifests.into_iter().filter(may_have_live_files) {
        let may_have_inputs =
            manifest.content == ManifestContent::Data && !without_inputs.contains(&manifest.path);
        let entries =
            if may_have_inputs { live_entries(catalog, table, &manifest).await? } else { Vec::new() };
        if entries.iter().any(|entry| wanted.contains(&*entry.file.path)) {
            opened.entry(manifest.spec_id).or_default().extend(entries);
        } else {
            kept.push(manifest);
        }
    }
    let landed = still_valid(batch, &opened, &deletes);
    if landed.is_empty() {
        return Ok(landed);
    }

    let snapshot_id = (catalog.env().random_u64() >> 1) as i64;
    let (like, mut written) = (parent.manifest_list.as_deref().unwrap_or_default(), Vec::new());
    let mut files = SnapshotFiles::new(catalog, table, snapshot_id, like, &mut written).await?;
    let sequence_number = files.sequence_number;
    let rewrites = || landed.iter().map(|position| &batch[*position]);
    let replaced: HashSet<&str> =
        rewrites().flat_map(|rewritten| &rewritten.inputs).map(|input| &*input.path).collect();
    for entry in opened.values_mut().flatten() {
        entry.status = Status::Existing;
        if replaced.contains(&*entry.file.path) {
            (entry.status, entry.snapshot_id) = (Status::Deleted, snapshot_id);
        }
    }
    for Rewritten { spec_id, output, .. } in rewrites() {
        // With the planned snapshot's sequence number, an equality delete that comes later still applies.
        let (status, file_sequence_number) = (Status::Added, Some(sequence_number));
        let entry = ManifestEntry {
            status,
            snapshot_id,
            sequence_number: source.sequence_number,
            file_sequence_number,
            file: output.clone(),
        };
        opened.entry(*spec_id).or_default().push(entry);
    }

    let committed = async {
        let mut snapshot = json!({
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent.snapshot_id,
            "timestamp-ms": catalog.env().now().max(parent.timestamp_ms),
            "manifest-list": write_files(&mut files, parent, opened, kept).await?,
            "summary": summary(parent, &rewrites().collect::<Vec<_>>()),
            "schema-id": table.current_schema_id,
        });
        if table.format_version > 1 {
            snapshot["sequence-number"] = json!(sequence_number);
        }
        let snapshot =
            serde_json::from_value(snapshot).map_err(|error| CatalogError::Invalid(error.to_string()))?;
        let reference = SnapshotRef {
            snapshot_id,
            ..table.refs.get(MAIN_BRANCH).cloned().unwrap_or(SnapshotRef::branch(snapshot_id))
        };
        let updates = [
            Update::AddSnapshot { snapshot },
            Update::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference },
        ];
        let requirements = [
            Requirement::RefSnapshotId {
                ref_name: MAIN_BRANCH.into(),
                snapshot_id: Some(parent.snapshot_id),
            },
            Requirement::CurrentSchemaId { current_schema_id: table.current_schema_id },
        ];
        turn.commit(&Change::new(requirements.into(), updates.into(), Arc::new(Unrestricted))).await
    };
    let outcome = committed.await;
    if outcome.is_err() {
        catalog.files().discard(&written).await;
    }
    outcome.map(|_| landed)
}

/// The rewrites whose every input is still live, exactly once, as the same file, and with no deletes.
fn still_valid(
    batch: &[Rewritten],
    opened: &BTreeMap<i32, Vec<ManifestEntry>>,
    deletes: &Deletes,
) -> Vec<usize> {
    let mut live = HashMap::<&str, Vec<(i32, &ManifestEntry)>>::new();
    for (spec_id, entries) in opened {
        entries.iter().for_each(|entry| live.entry(&entry.file.path).or_default().push((*spec_id, entry)));
    }
    let is_untouched = |input: &Input| {
        matches!(live.get(&*input.path).map(Vec::as_slice), Some([(spec_id, entry)])
            if entry.sequence_number == input.sequence_number && !deletes.may_apply(*spec_id, entry))
    };
    (0..batch.len()).filter(|position| batch[*position].inputs.iter().all(is_untouched)).collect()
}

fn summary(parent: &Snapshot, rewrites: &[&Rewritten]) -> BTreeMap<String, String> {
    let inputs = || rewrites.iter().flat_map(|rewritten| &rewritten.inputs);
    let (files_in, files_out) = (inputs().count() as i64, rewrites.len() as i64);
    let (bytes_in, bytes_out) = (
        inputs().map(|input| input.size).sum::<i64>(),
        rewrites.iter().map(|rewritten| rewritten.output.size).sum::<i64>(),
    );
    let rows = inputs().map(|input| input.rows).sum();
    let partitions: HashSet<_> =
        rewrites.iter().map(|rewritten| (rewritten.spec_id, &rewritten.output.partition)).collect();
    let counts = [
        ("added-data-files", files_out),
        ("deleted-data-files", files_in),
        ("added-records", rows),
        ("deleted-records", rows),
        ("added-files-size", bytes_out),
        ("removed-files-size", bytes_in),
        ("changed-partition-count", partitions.len() as i64),
    ];
    let totals =
        parent.summary.iter().filter(|(name, _)| name.starts_with("total-")).filter_map(|(name, total)| {
            let change = match name.as_str() {
                "total-data-files" => files_out - files_in,
                "total-files-size" => bytes_out - bytes_in,
                _ => 0,
            };
            Some((name.as_str(), total.parse::<i64>().ok()?.checked_add(change)?))
        });
    let marks = [("operation", "replace"), (COMPACTION_MARK, "binpack")]
        .map(|(name, value)| (name.into(), value.into()));
    counts
        .into_iter()
        .chain(totals)
        .map(|(name, count)| (name.into(), count.to_string()))
        .chain(marks)
        .collect()
}

/// Writes the manifests and their list, and returns the list's path.
async fn write_files(
    files: &mut SnapshotFiles<'_>,
    parent: &Snapshot,
    entries: BTreeMap<i32, Vec<ManifestEntry>>,
    kept: Vec<ManifestFile>,
) -> Result<String> {
    let mut manifests = Vec::new();
    for (spec_id, mut entries) in entries {
        // The records of what was removed go in manifests of their own, which the next snapshot drops.
        entries.sort_by(|a, b| (a.is_live(), &a.file.partition).cmp(&(b.is_live(), &b.file.partition)));
        let (removed, live) = entries.split_at(entries.partition_point(|entry| !entry.is_live()));
        manifests.extend(files.data_manifests(spec_id, live).await?);
        manifests.extend(files.data_manifests(spec_id, removed).await?);
    }
    manifests.extend(kept);
    Ok(files.list(Some(parent.snapshot_id), manifests).await?.0)
}
