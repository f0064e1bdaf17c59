//! Signs that a writer is in the middle of a change that compaction would spoil.
//!
//! They only decide when maintenance runs. Those in memory may be lost, which costs a writer a retry at worst.

mod journal;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nunatak_meta::{Env, Millis};
use nunatak_table_metadata::{MAIN_BRANCH, RefKind, TableMetadata};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Location;
use journal::Journal;
pub use journal::Sighting;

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

/// A bucket, and a table's folder in it.
type Folder = (String, String);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Event {
    Read,
    RowScan,
    Upload { key: String, is_complete: bool },
    Named(String),
    Refusal,
    RowChange,
}

impl Signs {
    fn apply(&mut self, event: Event, time: Millis) {
        match event {
            Event::Read => self.last_read = Some(time),
            Event::RowScan => self.row_scan = Some(time),
            Event::Upload { key, is_complete } => {
                let Some(last_read) = self.last_read else { return };
                if self.uploads.len() == MAX_UPLOADS {
                    let oldest = self.uploads.values().map(|upload| upload.time).min();
                    self.uploads.retain(|_, upload| Some(upload.time) > oldest);
                }
                self.uploads.insert(key, Upload { time, last_read, is_complete });
            }
            Event::Named(key) => _ = self.uploads.remove(&key),
            Event::Refusal => self.uploads.clear(),
            Event::RowChange => *self = Self::default(),
        }
    }
}

pub struct Activity {
    tables: quick_cache::sync::Cache<Folder, Arc<Mutex<Signs>>>,
    /// Only in a cluster.
    journal: Option<Mutex<Journal>>,
}

/// The table that a key would belong to, if it looks like a data file's.
fn folder_of(bucket: &str, key: &str) -> Option<Folder> {
    let end = key.rfind("/data/").map(|slash| slash + 1).or(key.starts_with("data/").then_some(0))?;
    Some((bucket.into(), key[..end].into()))
}

fn folder_at(location: &str) -> Option<Folder> {
    Location::parse(location).ok().map(|home| (home.bucket.clone(), home.folder()))
}

impl Activity {
    pub(crate) fn new(env: &Env, is_shared: bool) -> Self {
        let journal = is_shared.then(|| Mutex::new(Journal::new(env.clone())));
        Self { tables: quick_cache::sync::Cache::new(WATCHED_TABLES), journal }
    }

    /// Only a read or a scan begins the watch on a table.
    fn apply(&self, folder: &Folder, event: Event, time: Millis) {
        let signs = match event {
            Event::Read | Event::RowScan => {
                self.tables.get_or_insert_with(folder, || Ok::<_, ()>(Arc::default())).ok()
            }
            _ => self.tables.get(folder),
        };
        if let Some(signs) = signs {
            signs.lock().apply(event, time);
        }
    }

    /// Events that only remove signs need no `time`.
    fn note(&self, folder: Option<Folder>, time: Millis, event: impl FnOnce() -> Event) {
        let Some(folder) = folder else { return };
        match &self.journal {
            Some(journal) => journal.lock().note(folder, event()),
            None => self.apply(&folder, event(), time),
        }
    }

    pub fn note_read(&self, bucket: &str, key: &str, now: Millis) {
        self.note(folder_of(bucket, key), now, || Event::Read);
    }

    pub fn note_upload(&self, bucket: &str, key: &str, is_complete: bool, time: Millis) {
        self.note(folder_of(bucket, key), time, || Event::Upload { key: key.into(), is_complete });
    }

    pub fn note_row_scan(&self, location: &str, now: Millis) {
        self.note(folder_at(location), now, || Event::RowScan);
    }

    pub(crate) fn note_named(&self, bucket: &str, key: &str) {
        self.note(folder_of(bucket, key), 0, || Event::Named(key.into()));
    }

    /// Not every writer deletes the files of a commit that was refused.
    pub(crate) fn note_refusal(&self, location: &str) {
        self.note(folder_at(location), 0, || Event::Refusal);
    }

    pub(crate) fn note_row_change(&self, location: &str) {
        self.note(folder_at(location), 0, || Event::RowChange);
    }

    pub fn signs(&self, location: &str) -> Signs {
        let Some(folder) = folder_at(location) else { return Signs::default() };
        let journal = self.journal.as_ref().map(|journal| journal.lock());
        let mut signs = self.tables.get(&folder).map(|signs| signs.lock().clone()).unwrap_or_default();
        for Sighting { event, time, .. } in journal.iter().flat_map(|journal| journal.recent(&folder)) {
            signs.apply(event, time);
        }
        signs
    }

    /// What the other nodes have not been told.
    pub fn take_untold(&self) -> Vec<Sighting> {
        self.journal.as_ref().map(|journal| journal.lock().take_untold()).unwrap_or_default()
    }

    /// Call it regularly, even if the other nodes have said nothing.
    pub fn hear(&self, sightings: Vec<Sighting>) {
        let Some(mut journal) = self.journal.as_ref().map(|journal| journal.lock()) else { return };
        for Sighting { time, folder, event } in journal.settle(sightings) {
            self.apply(&folder, event, time);
        }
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
