//! Which files, manifests and snapshots hold matching rows, or bounds that were taken from them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nunatak_catalog::metadata::{Snapshot, TableMetadata};
use nunatak_catalog::{Loaded, Result};
use nunatak_files::rows::{Format, Positions, SourceFile};
use nunatak_files::{DELETED_PATH_ID, DELETED_POSITION_ID, DataFile, FileContent, FileError, ManifestFile};
use nunatak_scan::{Matching, Predicate};
use nunatak_store::Object;
use rayon::prelude::*;

use crate::bridge::Bridge;
use crate::listed::{Listed, entries};
use crate::run::Run;
use crate::survey::Survey;

pub struct Taint {
    pub predicate: Arc<Predicate>,
    /// The verdicts on the data and delete files that bounds did not clear.
    files: HashMap<String, bool>,
    /// The verdicts on manifests and manifest lists, which follow from those.
    listings: HashMap<String, bool>,
    /// Of each file that has matching rows, hidden by a delete or not: those, and its identity partition's columns.
    found: HashMap<String, (Positions, Vec<i32>)>,
    /// The snapshots that removed a tainted file.
    removers: HashSet<i64>,
}

impl Taint {
    pub fn new(predicate: Predicate) -> Self {
        let (files, listings, found, removers) = Default::default();
        Self { predicate: Arc::new(predicate), files, listings, found, removers }
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.get(path).or(self.listings.get(path)) == Some(&true)
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().chain(&self.listings).filter(|(_, is_tainted)| **is_tainted).map(|(path, _)| path)
    }

    pub fn rows_of(&self, path: &str) -> Positions {
        self.found.get(path).map(|(rows, _)| rows.clone()).unwrap_or_default()
    }

    pub fn partition_columns(&self, path: &str) -> Vec<i32> {
        self.found.get(path).map(|(_, columns)| columns.clone()).unwrap_or_default()
    }

    /// The tainted snapshots.
    pub async fn snapshots(&mut self, run: &mut Run<'_>, table: &Arc<TableMetadata>) -> Result<Vec<i64>> {
        let mut tainted = Vec::new();
        for snapshot in &table.snapshots {
            tainted.extend(self.holds_rows(run, table, snapshot).await?.then_some(snapshot.snapshot_id));
        }
        Ok(tainted)
    }

    pub async fn holds_rows(
        &mut self,
        run: &mut Run<'_>,
        table: &Arc<TableMetadata>,
        snapshot: &Snapshot,
    ) -> Result<bool> {
        if let Some(verdict) = snapshot.manifest_list.as_ref().and_then(|list| self.listings.get(list)) {
            return Ok(*verdict);
        }
        let mut is_tainted = false;
        for manifest in run.catalog.files().manifests(snapshot).await? {
            if !self.listings.contains_key(&manifest.path) {
                let verdict = self.examine(run, table, &manifest).await?;
                self.listings.insert(manifest.path.clone(), verdict);
            }
            is_tainted |= self.has(&manifest.path);
        }
        self.listings.extend(snapshot.manifest_list.clone().map(|list| (list, is_tainted)));
        Ok(is_tainted)
    }

    /// An equality delete that applies to a tainted file may name a matching row by columns that the condition
    /// does not test. The last snapshot in which the file is live has all such deletes.
    pub async fn spread_to_keys(&mut self, run: &mut Run<'_>, table: &Arc<TableMetadata>) -> Result<()> {
        let (tainted, mut keys) = (self.snapshots(run, table).await?, Vec::new());
        let mut last: HashSet<_> = table.refs.values().map(|head| head.snapshot_id).collect();
        last.extend(self.removers.iter().filter_map(|id| table.snapshot(*id)?.parent_snapshot_id));
        for snapshot in tainted.into_iter().filter(|id| last.contains(id)).filter_map(|id| table.snapshot(id))
        {
            Survey::read(&Bridge::new(run.maintenance, table), snapshot, |_, entry, deletes| {
                let applying = deletes.equalities.iter().filter(|_| self.has(&entry.file.path));
                keys.extend(applying.map(|delete| delete.file.path.clone()).filter(|path| !self.has(path)));
                false
            })
            .await?;
        }
        if !keys.is_empty() {
            self.files.extend(keys.into_iter().map(|path| (path, true)));
            self.listings.retain(|_, is_tainted| *is_tainted);
        }
        Ok(())
    }

    async fn examine(
        &mut self,
        run: &mut Run<'_>,
        table: &Arc<TableMetadata>,
        manifest: &ManifestFile,
    ) -> Result<bool> {
        let (judge, mut unread) = (self.predicate.judge(table)?, Vec::new());
        let entries = entries(run.catalog, table, manifest).await?;
        for entry in &entries {
            let (file, matching) = (&entry.file, judge.matching(manifest.spec_id, &entry.file));
            if matching == Matching::NoRows || self.files.contains_key(&file.path) {
                continue;
            }
            if file.content == FileContent::PositionDeletes {
                self.files.extend(
                    (matching == Matching::AllRows || holds_values(file)).then(|| (file.path.clone(), true)),
                );
            } else if entry.is_live() || is_pinned(run, &file.path).await? {
                unread.push(Listed::of(manifest.spec_id, entry));
            } else {
                // The file is gone, or was never the table's to read. Its bounds may have come from a matching row.
                self.files.insert(file.path.clone(), true);
            }
        }
        if !unread.is_empty() {
            self.read(run, table, unread).await?;
        }
        let tainted: Vec<_> = entries.iter().filter(|entry| self.has(&entry.file.path)).collect();
        self.removers.extend(tainted.iter().filter(|entry| !entry.is_live()).map(|entry| entry.snapshot_id));
        Ok(!tainted.is_empty())
    }

    async fn read(
        &mut self,
        run: &mut Run<'_>,
        table: &Arc<TableMetadata>,
        files: Vec<Listed>,
    ) -> Result<()> {
        let (predicate, progress) = (self.predicate.clone(), run.progress.clone());
        progress.expect(files.iter().map(|file| file.rows).fold(0, i64::saturating_add));
        let read = move |bridge: &Bridge| {
            let find = |file: Listed| {
                let rows = bridge.open(&file).and_then(|opened| bridge.matches(&opened, &predicate));
                progress.advance(file.rows.max(0) as u64);
                (file, rows)
            };
            files.into_par_iter().map(find).collect::<Vec<_>>()
        };
        for (Listed { path, partition, .. }, rows) in
            Bridge::new(run.maintenance, table).compute(read).await?
        {
            // Without proof that a file holds such rows, its snapshots stay. The erasure is then not complete.
            let rows = rows.inspect_err(|error| {
                run.note(format!("{path} may hold such rows, and cannot be read: {error}"))
            });
            let rows = rows.unwrap_or_default();
            self.files.insert(path.clone(), !rows.is_empty());
            if !rows.is_empty() {
                let columns = partition.constants(table).into_iter().map(|(id, _)| id).collect();
                self.found.insert(path, (rows, columns));
            }
        }
        Ok(())
    }

    /// Whether an object that no manifest describes has matching rows. One of no known format has none.
    pub async fn is_in(&self, run: &Run<'_>, table: &Loaded, object: Object) -> Result<Result<bool, String>> {
        let predicate = self.predicate.clone();
        let read = move |bridge: &Bridge| -> Result<bool, FileError> {
            let source = bridge.source(object);
            let Some(format) = Format::of(&*source)? else { return Ok(false) };
            let file = SourceFile { source, format, rows: None, constants: Vec::new() };
            Ok(!bridge.matches(&file, &predicate)?.is_empty())
        };
        Ok(Bridge::new(run.maintenance, &table.metadata)
            .compute(read)
            .await?
            .map_err(|error| error.to_string()))
    }
}

/// Whether a commit has named the file, and so shown that its author may read it. A manifest can say of any path
/// that it was removed.
pub async fn is_pinned(run: &Run<'_>, path: &str) -> Result<bool> {
    let Some(file) = run.catalog.files().find_all(path).await?.into_iter().next() else { return Ok(false) };
    Ok(run
        .catalog
        .store()
        .pin_of(&file.bucket, &file.location.key, run.table.id.into_bytes())
        .await?
        .is_some())
}

/// A position delete file may carry a copy of each row that it deletes.
fn holds_values(file: &DataFile) -> bool {
    let mut columns = file.metrics.column_sizes.iter().chain(&file.metrics.value_counts);
    columns.any(|(id, _)| ![DELETED_PATH_ID, DELETED_POSITION_ID].contains(id))
}
