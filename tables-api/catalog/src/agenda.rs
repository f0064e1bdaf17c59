//! Stored background work: which tables are due, and what is to be cleaned up.

use std::collections::HashMap;

use bytes::Bytes;
use nunatak_meta::record;
use nunatak_meta::{KeyRange, Meta, MetaError, Millis, Txn, Version};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Catalog, Result, TableId, keys};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Due {
    /// The table has changed, first and last at these times, since maintenance saw it.
    Changed {
        first: Millis,
        last: Millis,
    },
    At(Millis),
}

/// The stored due times, in memory, so that the runner reads no table that has no work. In a cluster it may be
/// behind them.
pub(crate) struct Agenda(Mutex<HashMap<TableId, Due>>);

async fn stored(pointers: &dyn Meta) -> Result<Vec<(TableId, Due, Version)>> {
    let mut all = Vec::new();
    for (key, entry) in pointers.scan_all(&KeyRange::prefix([keys::DUE])).await? {
        let id = TableId::from_slice(&key[1..]).map_err(|error| MetaError::Damaged(error.to_string()))?;
        all.push((id, record::decode(&entry.value)?, entry.version));
    }
    Ok(all)
}

impl Agenda {
    pub async fn load(pointers: &dyn Meta) -> Result<Self> {
        Ok(Self(Mutex::new(stored(pointers).await?.into_iter().map(|(id, due, _)| (id, due)).collect())))
    }

    pub fn add(&self, id: TableId, due: Due) {
        let merge = |known: &mut Due| match (known, due) {
            (Due::Changed { first, last }, Due::Changed { first: other_first, last: other_last }) => {
                (*first, *last) = (other_first.min(*first), other_last.max(*last));
            }
            (known, due) => *known = due,
        };
        self.0.lock().entry(id).and_modify(merge).or_insert(due);
    }
}

/// Files that a commit let go of. Each is deleted if nothing reaches it when its turn comes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cleanup {
    /// With the manifests and files that they lead to.
    pub manifest_lists: Vec<String>,
    /// With the files that they lead to.
    pub manifests: Vec<String>,
    pub files: Vec<String>,
}

impl Cleanup {
    pub fn extend(&mut self, other: Self) {
        self.manifest_lists.extend(other.manifest_lists);
        self.manifests.extend(other.manifests);
        self.files.extend(other.files);
    }
}

pub struct QueuedCleanup {
    pub cleanup: Cleanup,
    row: Bytes,
}

impl Catalog {
    pub(crate) fn changed_now(&self) -> Due {
        let now = self.env.now();
        Due::Changed { first: now, last: now }
    }

    /// Records in `txn` that the table needs a look. The caller adds it to the agenda once that commits.
    pub(crate) fn mark_changed(&self, txn: &mut Txn, id: TableId) -> Due {
        let due = self.changed_now();
        txn.put(keys::due(id), record::encode(&due));
        due
    }

    pub(crate) fn queue_cleanup(&self, txn: &mut Txn, id: TableId, cleanup: &Cleanup) {
        if [&cleanup.manifest_lists, &cleanup.manifests, &cleanup.files].iter().any(|paths| !paths.is_empty())
        {
            txn.put([keys::cleanups(id), self.env.random::<12>().into()].concat(), record::encode(cleanup));
        }
    }

    /// Takes off the agenda the tables whose time, by `when`, has come, longest waiting first.
    pub fn take_due(&self, when: impl Fn(Due) -> Millis) -> Vec<(TableId, Due)> {
        let now = self.env.now();
        let mut due: Vec<_> = self.agenda.0.lock().extract_if(|_, due| when(*due) <= now).collect();
        due.sort_by_key(|(_, due)| when(*due));
        due
    }

    /// Adds to the agenda what other nodes have made due. `seen` holds the rows' versions between calls.
    pub async fn refresh_agenda(&self, seen: &mut HashMap<TableId, Version>) -> Result<()> {
        let rows = stored(&*self.pointers).await?;
        let earlier = std::mem::take(seen);
        for (id, due, version) in rows {
            if earlier.get(&id) != Some(&version) {
                self.put_back(id, due);
            }
            seen.insert(id, version);
        }
        Ok(())
    }

    /// When a table that was taken as `known` is due, given the commits and visits of other nodes.
    pub async fn stored_due(&self, id: TableId, known: Due) -> Result<Option<Due>> {
        let stored = record::load::<Due>(&*self.pointers, &keys::due(id)).await?;
        Ok(stored.map(|stored| match (known, stored.record) {
            (Due::At(0), Due::Changed { .. }) => known,
            (Due::Changed { first, .. }, Due::Changed { last, .. }) => Due::Changed { first, last },
            (_, stored) => stored,
        }))
    }

    pub fn put_back(&self, id: TableId, due: Due) {
        let is_urgent = matches!(self.agenda.0.lock().get(&id), Some(Due::At(0)));
        match due {
            Due::At(time) => self.look_again(id, time),
            Due::Changed { .. } if is_urgent => {}
            Due::Changed { .. } => self.agenda.add(id, due),
        }
    }

    /// Read before a run and passed to [`Self::finish_run`], so that a change during the run is not forgotten.
    pub async fn due_version(&self, id: TableId) -> Result<Option<Version>> {
        Ok(self.pointers.get(&keys::due(id)).await?.map(|entry| entry.version))
    }

    pub async fn finish_run(&self, id: TableId, seen: Option<Version>, next: Option<Millis>) -> Result<()> {
        let mut txn = Txn::new();
        match next {
            Some(time) => txn.put(keys::due(id), record::encode(&Due::At(time))),
            None => txn.delete(keys::due(id)),
        }
        .expect(keys::due(id), seen);
        next.into_iter().for_each(|time| self.look_again(id, time));
        match self.pointers.commit(txn).await {
            Ok(_) | Err(MetaError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Puts the table back on the agenda, unless a commit already has.
    pub fn look_again(&self, id: TableId, time: Millis) {
        let mut agenda = self.agenda.0.lock();
        if !matches!(agenda.get(&id), Some(Due::Changed { .. } | Due::At(0))) {
            agenda.insert(id, Due::At(time));
        }
    }

    pub async fn queued_cleanups(&self, id: TableId, limit: usize) -> Result<Vec<QueuedCleanup>> {
        let rows = self.pointers.scan(&KeyRange::prefix(keys::cleanups(id)), limit).await?.rows.into_iter();
        rows.map(|(row, entry)| Ok(QueuedCleanup { cleanup: record::decode(&entry.value)?, row })).collect()
    }

    pub async fn finish_cleanups(&self, done: &[QueuedCleanup]) -> Result<()> {
        let mut txn = Txn::new();
        for queued in done {
            txn.delete(queued.row.to_vec());
        }
        Ok(self.pointers.commit(txn).await.map(drop)?)
    }
}
