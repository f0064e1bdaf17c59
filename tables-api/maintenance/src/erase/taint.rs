//! Which files, manifests and snapshots hold matching rows, or bounds that were taken from them.

use std::collections::HashMap;
use std::sync::Arc;

use nunatak_catalog::Result;
use nunatak_catalog::metadata::{Snapshot, TableMetadata};
use nunatak_files::rows::Positions;
use nunatak_files::{DELETED_PATH_ID, DELETED_POSITION_ID, DataFile, FileContent, ManifestFile};
use nunatak_scan::{Matching, Predicate};
use rayon::prelude::*;

use crate::bridge::Bridge;
use crate::listed::{Listed, entries};
use crate::run::Run;
use crate::survey::Survey;

pub struct Taint {
    pub predicate: Arc<Predicate>,
    /// The verdicts on manifest lists and manifests, and on the files that had to be read.
    verdicts: HashMap<String, bool>,
    /// The matching rows of each file that has some, hidden by a delete or not.
    rows: HashMap<String, Positions>,
}

impl Taint {
    pub fn new(predicate: Predicate) -> Self {
        Self { predicate: Arc::new(predicate), verdicts: HashMap::new(), rows: HashMap::new() }
    }

    pub fn has(&self, path: &str) -> bool {
        self.verdicts.get(path) == Some(&true)
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.verdicts.iter().filter(|(_, is_tainted)| **is_tainted).map(|(path, _)| path)
    }

    pub fn rows_of(&self, path: &str) -> Positions {
        self.rows.get(path).cloned().unwrap_or_default()
    }

    pub async fn holds_rows(
        &mut self,
        run: &mut Run<'_>,
        table: &Arc<TableMetadata>,
        snapshot: &Snapshot,
    ) -> Result<bool> {
        if let Some(verdict) = snapshot.manifest_list.as_ref().and_then(|list| self.verdicts.get(list)) {
            return Ok(*verdict);
        }
        let mut is_tainted = false;
        for manifest in run.catalog.files().manifests(snapshot).await? {
            if !self.verdicts.contains_key(&manifest.path) {
                let verdict = self.examine(run, table, &manifest).await?;
                self.verdicts.insert(manifest.path.clone(), verdict);
            }
            is_tainted |= self.has(&manifest.path);
        }
        self.verdicts.extend(snapshot.manifest_list.clone().map(|list| (list, is_tainted)));
        Ok(is_tainted)
    }

    /// An equality delete that applies to a tainted file may name a matching row by columns that the condition
    /// does not test.
    pub async fn spread_to_keys(&mut self, bridge: &Bridge, head: &Arc<Snapshot>) -> Result<()> {
        let mut keys = Vec::new();
        Survey::read(bridge, head, |_, entry, deletes| {
            let applying = deletes.equalities.iter().filter(|_| self.has(&entry.file.path));
            keys.extend(applying.map(|delete| (delete.file.path.clone(), true)));
            false
        })
        .await?;
        self.verdicts.extend(keys);
        Ok(())
    }

    async fn examine(
        &mut self,
        run: &mut Run<'_>,
        table: &Arc<TableMetadata>,
        manifest: &ManifestFile,
    ) -> Result<bool> {
        let (judge, mut unread, mut suspects) = (self.predicate.judge(table)?, Vec::new(), Vec::new());
        for entry in entries(run.catalog, table, manifest).await? {
            let (file, matching) = (&entry.file, judge.matching(manifest.spec_id, &entry.file));
            if matching == Matching::NoRows {
                continue;
            }
            suspects.push(file.path.clone());
            if file.content == FileContent::PositionDeletes {
                *self.verdicts.entry(file.path.clone()).or_default() |=
                    matching == Matching::AllRows || holds_values(file);
            } else if self.verdicts.contains_key(&file.path) {
                continue;
            } else if !entry.is_live() && run.catalog.files().find_all(&file.path).await?.is_empty() {
                // Only its bounds are left, and they may have come from a matching row.
                self.verdicts.insert(file.path.clone(), true);
            } else {
                unread.push(Listed::of(manifest.spec_id, &entry));
            }
        }
        if !unread.is_empty() {
            self.read(run, table, unread).await?;
        }
        Ok(suspects.iter().any(|path| self.has(path)))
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
                (file.path, rows)
            };
            files.into_par_iter().map(find).collect::<Vec<_>>()
        };
        for (path, rows) in Bridge::new(run.maintenance, table).compute(read).await? {
            // Without proof that a file holds such rows, its snapshots stay. The erasure is then not complete.
            let rows = rows.inspect_err(|error| {
                run.note(format!("{path} may hold such rows, and cannot be read: {error}"))
            });
            let rows = rows.unwrap_or_default();
            self.verdicts.insert(path.clone(), !rows.is_empty());
            self.rows.extend((!rows.is_empty()).then_some((path, rows)));
        }
        Ok(())
    }
}

/// A position delete file may carry a copy of each row that it deletes.
fn holds_values(file: &DataFile) -> bool {
    let mut columns = file.metrics.column_sizes.iter().chain(&file.metrics.value_counts);
    columns.any(|(id, _)| ![DELETED_PATH_ID, DELETED_POSITION_ID].contains(id))
}
