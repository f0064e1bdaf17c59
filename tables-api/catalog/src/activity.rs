//! Signs that a writer is in the middle of a change that compaction would spoil.
//!
//! They only decide when maintenance runs. Those in memory may be lost, which costs a writer a retry at worst.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nunatak_meta::Millis;
use nunatak_table_metadata::{MAIN_BRANCH, RefKind, TableMetadata};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Location;

const WATCHED_TABLES: usize = 4096;
const MAX_UPLOADS: usize = 256;
const MAX_BRANCHES: usize = 16;

/// A data file that was written after a read of the table's data, and that no commit has named.
#[derive(Debug, Clone, Copy)]
pub struct Upload {
    pub time: Millis,
    pub last_read: Millis,
    /// A multipart upload has no object yet.
    pub is_complete: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Signs {
    last_read: Option<Millis>,
    /// When an engine last planned a scan for a MERGE, UPDATE or DELETE that has not committed.
    pub row_scan: Option<Millis>,
    /// By key.
    pub uploads: HashMap<String, Upload>,
}

/// By bucket and table folder.
pub struct Activity(quick_cache::sync::Cache<(String, String), Arc<Mutex<Signs>>>);

impl Default for Activity {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(WATCHED_TABLES))
    }
}

/// The table that a key would belong to, if it looks like a data file's.
fn folder_of(bucket: &str, key: &str) -> Option<(String, String)> {
    let end = key.rfind("/data/").map(|slash| slash + 1).or(key.starts_with("data/").then_some(0))?;
    Some((bucket.into(), key[..end].into()))
}

fn folder_at(location: &str) -> Option<(String, String)> {
    Location::parse(location).ok().map(|home| (home.bucket.clone(), home.folder()))
}

impl Activity {
    fn start(&self, folder: Option<(String, String)>, change: impl FnOnce(&mut Signs)) {
        let signs = folder.map(|folder| self.0.get_or_insert_with(&folder, || Ok::<_, ()>(Arc::default())));
        if let Some(Ok(signs)) = signs {
            change(&mut signs.lock());
        }
    }

    fn update(&self, folder: Option<(String, String)>, change: impl FnOnce(&mut Signs)) {
        if let Some(signs) = folder.and_then(|folder| self.0.get(&folder)) {
            change(&mut signs.lock());
        }
    }

    pub fn note_read(&self, bucket: &str, key: &str, now: Millis) {
        self.start(folder_of(bucket, key), |signs| signs.last_read = Some(now));
    }

    pub fn note_upload(&self, bucket: &str, key: &str, is_complete: bool, time: Millis) {
        self.update(folder_of(bucket, key), |signs| {
            let Some(last_read) = signs.last_read else { return };
            if signs.uploads.len() == MAX_UPLOADS {
                let oldest = signs.uploads.values().map(|upload| upload.time).min();
                signs.uploads.retain(|_, upload| Some(upload.time) > oldest);
            }
            signs.uploads.insert(key.into(), Upload { time, last_read, is_complete });
        });
    }

    pub fn note_row_scan(&self, location: &str, now: Millis) {
        self.start(folder_at(location), |signs| signs.row_scan = Some(now));
    }

    pub(crate) fn note_named(&self, bucket: &str, key: &str) {
        self.update(folder_of(bucket, key), |signs| _ = signs.uploads.remove(key));
    }

    /// Not every writer deletes the files of a commit that was refused.
    pub(crate) fn note_refusal(&self, location: &str) {
        self.update(folder_at(location), |signs| signs.uploads.clear());
    }

    pub(crate) fn note_row_change(&self, location: &str) {
        self.update(folder_at(location), |signs| *signs = Signs::default());
    }

    pub fn signs(&self, location: &str) -> Signs {
        let mut found = Signs::default();
        self.update(folder_at(location), |signs| found.clone_from(signs));
        found
    }
}

/// When a branch other than main was last made or moved, by the server's clock.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct BranchWrite {
    pub time: Millis,
    /// Main was moved to the branch at that time.
    pub is_published: bool,
}

pub(crate) fn note_branches(
    writes: &mut BTreeMap<String, BranchWrite>,
    before: &TableMetadata,
    next: &TableMetadata,
    time: Millis,
) {
    writes.retain(|name, _| next.refs.contains_key(name));
    let new_main = next.current_snapshot_id().filter(|id| Some(*id) != before.current_snapshot_id());
    for (name, branch) in
        next.refs.iter().filter(|(name, held)| held.kind == RefKind::Branch && *name != MAIN_BRANCH)
    {
        let is_published = new_main == Some(branch.snapshot_id);
        if is_published || before.refs.get(name).is_none_or(|held| held.snapshot_id != branch.snapshot_id) {
            writes.insert(name.clone(), BranchWrite { time, is_published });
        }
    }
    if writes.len() > MAX_BRANCHES {
        let mut newest: Vec<_> = std::mem::take(writes).into_iter().collect();
        newest.sort_by_key(|(_, write)| std::cmp::Reverse(write.time));
        writes.extend(newest.into_iter().take(MAX_BRANCHES));
    }
}
