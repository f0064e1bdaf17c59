//! One pass over a snapshot's manifests: what it holds, and the data files that a job is after.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nunatak_catalog::metadata::Snapshot;
use nunatak_catalog::{Result, may_have_live_files};
use nunatak_files::rows::Positions;
use nunatak_files::{ManifestContent, ManifestEntry, ManifestFile};
use serde::Serialize;

use crate::bridge::Bridge;
use crate::deletes::{Applying, Delete, Deletes, Kind};
use crate::listed::{Listed, live_entries};

/// A data file that may be rewritten.
#[derive(Clone, Default)]
pub struct Input {
    pub file: Listed,
    /// The manifest that listed it in the planned snapshot.
    pub manifest: Arc<str>,
    pub positions: Vec<Arc<Delete>>,
    /// How many equality delete files apply.
    pub equalities: usize,
    /// By position, as far as is known.
    pub deleted_rows: i64,
    /// Rows that are to go although no delete file names them.
    pub doomed: Positions,
}

impl Input {
    pub fn delete_files(&self) -> usize {
        self.positions.len() + self.equalities
    }
}

/// Counted from the manifests, since writers' summaries are optional.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Contents {
    /// Before deletes are applied.
    pub records: i64,
    pub data_files: usize,
    pub delete_files: usize,
    pub manifests: usize,
    pub bytes: i64,
}

pub struct Survey {
    pub snapshot: Arc<Snapshot>,
    /// Those that have live files.
    pub manifests: Vec<ManifestFile>,
    pub deletes: Arc<Deletes>,
    pub inputs: Vec<Input>,
    pub contents: Contents,
    /// Delete files that apply to no data file.
    pub dangling: usize,
    /// Paths that are listed more than once. Their deletes are ambiguous, so they are not among the inputs.
    pub repeated: Vec<String>,
}

impl Survey {
    pub async fn read(
        bridge: &Bridge,
        snapshot: &Arc<Snapshot>,
        mut is_wanted: impl FnMut(i32, &ManifestEntry, &Applying<'_>) -> bool + Send,
    ) -> Result<Self> {
        let mut manifests = bridge.catalog.files().manifests(snapshot).await?;
        manifests.retain(may_have_live_files);
        let deletes = Arc::new(Deletes::read(bridge, &manifests, None).await?);
        let mut contents =
            Contents { manifests: manifests.len(), delete_files: deletes.all.len(), ..Contents::default() };
        for delete in &deletes.all {
            let size = if let Kind::Vector(_, size) = delete.kind { size } else { delete.file.size };
            contents.bytes = contents.bytes.saturating_add(size);
        }
        let (mut inputs, mut used) = (Vec::new(), vec![false; deletes.all.len()]);
        for manifest in manifests.iter().filter(|manifest| manifest.content == ManifestContent::Data) {
            let listed_in: Arc<str> = manifest.path.as_str().into();
            for entry in live_entries(&bridge.catalog, &bridge.table, manifest).await? {
                contents.data_files += 1;
                contents.records = contents.records.saturating_add(entry.file.record_count);
                contents.bytes = contents.bytes.saturating_add(entry.file.size);
                let applying = deletes.applying(manifest.spec_id, &entry);
                applying.all().for_each(|delete| used[delete.place] = true);
                if is_wanted(manifest.spec_id, &entry, &applying) {
                    inputs.push(Input {
                        file: Listed::of(manifest.spec_id, &entry),
                        manifest: listed_in.clone(),
                        positions: applying.positions.iter().copied().cloned().collect(),
                        equalities: applying.equalities.len(),
                        deleted_rows: applying.deleted_rows,
                        doomed: Positions::new(),
                    });
                }
            }
        }
        let dangling = used.into_iter().filter(|is_used| !is_used).count();
        let repeated = remove_repeated(&mut inputs);
        Ok(Self { snapshot: snapshot.clone(), manifests, deletes, inputs, contents, dangling, repeated })
    }
}

fn remove_repeated(inputs: &mut Vec<Input>) -> Vec<String> {
    let mut times = HashMap::<&str, usize>::new();
    inputs.iter().for_each(|input| *times.entry(&input.file.path).or_default() += 1);
    let repeated: HashSet<String> =
        times.into_iter().filter(|(_, times)| *times > 1).map(|(path, _)| path.into()).collect();
    inputs.retain(|input| !repeated.contains(&input.file.path));
    repeated.into_iter().collect()
}
