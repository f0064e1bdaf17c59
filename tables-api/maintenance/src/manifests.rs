//! The manifests of a snapshot that the server makes: those that it can keep, and new ones for the rest.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nunatak_catalog::metadata::{DELETED_KEYS, Snapshot, TableMetadata};
use nunatak_catalog::{CatalogError, ENTRIES_PER_MANIFEST, Result, SnapshotFiles};
use nunatak_files::{DataFile, ManifestContent, ManifestEntry, ManifestFile, Status};
use nunatak_meta::Millis;
use serde_json::json;

use crate::bridge::Bridge;
use crate::listed::live_entries;
use crate::summary::Tally;

/// Small manifests of one spec and content are merged once there are this many: unasked, and on request.
const MIN_FRAGMENTS: [usize; 2] = [20, 5];
/// Entries are sorted by partition this many at a time, which bounds the memory.
const SORTED_ENTRIES: usize = 2 * ENTRIES_PER_MANIFEST;

/// The paths of the manifests that are due to be merged.
pub fn fragments<'a>(
    table: &TableMetadata,
    manifests: &'a [ManifestFile],
    is_unasked: bool,
) -> HashSet<&'a str> {
    let mut small = BTreeMap::<_, Vec<&str>>::new();
    for manifest in
        manifests.iter().filter(|_| table.property("commit.manifest-merge.enabled") != Some(false))
    {
        let entries = [manifest.added_files_count, manifest.existing_files_count].into_iter().flatten();
        if entries.map(i64::from).sum::<i64>() < ENTRIES_PER_MANIFEST as i64 / 2 {
            small.entry((manifest.content, manifest.spec_id)).or_default().push(&manifest.path);
        }
    }
    small
        .into_values()
        .filter(|paths| paths.len() >= MIN_FRAGMENTS[usize::from(!is_unasked)])
        .flatten()
        .collect()
}

/// The records of what was removed go in manifests of their own, which the next snapshot drops.
type Destination = (ManifestContent, i32, bool);

pub struct Manifests<'a> {
    files: SnapshotFiles<'a>,
    records_removals: bool,
    pending: BTreeMap<Destination, Vec<ManifestEntry>>,
    written: Vec<ManifestFile>,
    kept: Vec<ManifestFile>,
    pub tally: Tally,
}

impl<'a> Manifests<'a> {
    pub fn new(files: SnapshotFiles<'a>, records_removals: bool) -> Self {
        let (pending, written, kept, tally) = Default::default();
        Self { files, records_removals, pending, written, kept, tally }
    }

    /// Takes over a manifest of the parent, without the files that are removed.
    pub async fn carry(
        &mut self,
        bridge: &Bridge,
        manifest: &ManifestFile,
        must_open: bool,
        is_removed: Option<&(impl Fn(ManifestContent, &DataFile) -> bool + Sync)>,
    ) -> Result<()> {
        // Format 1 may have left out the counts that a list now needs.
        let must_open =
            must_open || manifest.deleted_rows_count.is_none() || manifest.deleted_files_count.is_none();
        let entries = match must_open || is_removed.is_some() {
            true => live_entries(&bridge.catalog, &bridge.table, manifest).await?,
            false => Vec::new(),
        };
        let is_removed =
            |entry: &ManifestEntry| is_removed.is_some_and(|test| test(manifest.content, &entry.file));
        if !must_open && !entries.iter().any(is_removed) {
            self.kept.push(manifest.clone());
            return Ok(());
        }
        self.tally.manifests_replaced += 1;
        for mut entry in entries {
            entry.status = Status::Existing;
            if is_removed(&entry) {
                self.tally.remove(&entry.file);
                (entry.status, entry.snapshot_id) = (Status::Deleted, self.files.snapshot_id);
            }
            if entry.is_live() || self.records_removals {
                self.push((manifest.content, manifest.spec_id, entry.is_live()), entry).await?;
            }
        }
        Ok(())
    }

    pub async fn add(&mut self, spec_id: i32, entry: ManifestEntry) -> Result<()> {
        self.tally.add(&entry.file);
        self.push((entry.file.content.belongs_in(), spec_id, true), entry).await
    }

    async fn push(&mut self, destination: Destination, entry: ManifestEntry) -> Result<()> {
        let pending = self.pending.entry(destination).or_default();
        pending.push(entry);
        if pending.len() < SORTED_ENTRIES {
            return Ok(());
        }
        let entries = std::mem::take(pending);
        self.write(destination, entries).await
    }

    async fn write(
        &mut self,
        (content, spec_id, _): Destination,
        mut entries: Vec<ManifestEntry>,
    ) -> Result<()> {
        entries.sort_by(|a, b| a.file.partition.cmp(&b.file.partition));
        self.written.extend(self.files.manifests(content, spec_id, &entries).await?);
        Ok(())
    }

    /// Writes the list, and gives the snapshot that names it. `marks` go in its summary, its operation among them.
    pub async fn finish(
        mut self,
        table: &TableMetadata,
        parent: Option<&Snapshot>,
        now: Millis,
        marks: impl FnOnce(&Tally) -> Vec<(String, String)>,
    ) -> Result<(Arc<Snapshot>, Tally)> {
        for (destination, entries) in std::mem::take(&mut self.pending) {
            self.write(destination, entries).await?;
        }
        self.tally.manifests_created = self.written.len() as i64;
        self.written.append(&mut self.kept);
        let parent_id = parent.map(|parent| parent.snapshot_id);
        let (list, row_ids) = self.files.list(parent_id, self.written).await?;
        let mut summary = self.tally.summary(parent);
        // So that the snapshot still knows its deleted keys when its ancestors have expired.
        if let Some(list) = parent.and_then(|parent| table.deleted_keys_at(parent)) {
            summary.insert(DELETED_KEYS.into(), list.clone());
        }
        summary.extend(marks(&self.tally));
        let mut snapshot = json!({
            "snapshot-id": self.files.snapshot_id,
            "timestamp-ms": parent.map_or(now, |parent| now.max(parent.timestamp_ms)),
            "manifest-list": list,
            "summary": summary,
            "schema-id": table.current_schema_id,
        });
        if let Some(id) = parent_id {
            snapshot["parent-snapshot-id"] = json!(id);
        }
        if table.format_version >= 2 {
            snapshot["sequence-number"] = json!(self.files.sequence_number);
        }
        if table.format_version >= 3 {
            (snapshot["first-row-id"], snapshot["added-rows"]) = (json!(table.next_row_id), json!(row_ids));
        }
        let snapshot = serde_json::from_value(snapshot);
        Ok((snapshot.map_err(|error| CatalogError::Invalid(error.to_string()))?, self.tally))
    }
}
