//! Giving back the space of bodies that nothing names.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nunatak_meta::{KeyRange, MetaError, Millis, Txn};
use tokio::task::spawn_blocking;

use crate::body::runs::{CLOSED_RUNS, Silences, run_of, schedule_sweep};
use crate::body::{Body, BodyId};
use crate::object::{RowReader, RowWriter};
use crate::{Disk, Result, Store, keys};

const BATCH: usize = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A paused node may upload to its closed run at any later time. So the run is swept for ever, each time after
/// a pause this many times as long as the last.
const SWEEP_BACKOFF: Millis = 8;

impl Store {
    /// Sweeps and collects until the future is dropped. Any number of nodes may run it at once.
    pub async fn keep_collecting(&self, grace: Duration) {
        let (mut silences, mut is_swept) = (Silences::default(), false);
        let is_local = self.bodies.disk.is_local();
        loop {
            tokio::time::sleep(grace.min(LONGEST_PAUSE)).await;
            if !is_local && let Err(error) = self.bodies.close_silent_runs(&mut silences, grace).await {
                tracing::error!(%error, "the search for dead nodes failed");
            }
            if !is_swept {
                match self.sweep().await {
                    Ok(()) => is_swept = is_local,
                    Err(error) => tracing::error!(%error, "the sweep for unfinished bodies failed"),
                }
            }
            if let Err(error) = self.collect(grace).await {
                tracing::error!(%error, "garbage collection failed");
            }
        }
    }

    /// Queues a body as garbage, or as vacated.
    pub(crate) fn queue_body(&self, txn: &mut Txn, space: u8, body: Body) {
        txn.put(keys::dropped(space, self.env.now(), body.id), RowWriter::new().with(&body).finish());
    }

    /// Frees the bodies that lost their last reference more than `grace` ago and that no stream holds. The
    /// grace covers a reader between finding an object and opening its stream, or its node's saying so.
    /// Returns how many were freed.
    pub async fn collect(&self, grace: Duration) -> Result<usize> {
        let cutoff = self.env.now().saturating_sub(i64::try_from(grace.as_millis()).unwrap_or(i64::MAX));
        Ok(self.free(keys::VACATED, cutoff).await? + self.free(keys::GARBAGE, cutoff).await?)
    }

    /// A vacated body loses only its first copy. Garbage also gives up its place on a tier.
    async fn free(&self, space: u8, cutoff: Millis) -> Result<usize> {
        let (mut due, mut freed) = (keys::between(&[space], 0, cutoff), 0);
        loop {
            let page = self.meta.scan(&due, BATCH).await?;
            if page.rows.is_empty() {
                return Ok(freed);
            }
            let held = self.bodies.held_elsewhere().await?;
            let held_from = self.held_from().await?;
            let (mut txn, mut files) = (Txn::new(), Vec::new());
            for (key, entry) in &page.rows {
                due.resume_after(key);
                let body: Body = RowReader::new(&entry.value)?.item()?;
                if self.bodies.is_being_read(body.id)
                    || held.contains(body.id)
                    || (space == keys::GARBAGE && entry.version >= held_from)
                {
                    continue;
                }
                if body.is_file || !self.bodies.disk.is_local() {
                    files.push(body.id);
                } else {
                    txn.delete(keys::payload(body.id));
                }
                if space == keys::GARBAGE
                    && let Some(placement) = self.bodies.placement(body.id).await?
                {
                    txn.delete(keys::placement(body.id));
                    Self::discard(&mut txn, body.id, placement.record, cutoff);
                }
                txn.delete(key.to_vec());
                freed += 1;
            }
            if txn.has_writes() {
                let disk = self.bodies.disk.clone();
                spawn_blocking(move || remove_files(&*disk, &files)).await??;
                self.meta.commit(txn).await?;
            }
            if !page.more {
                return Ok(freed);
            }
        }
    }

    /// Queues the files that ended runs wrote and never committed. On a local disk each run is walked once.
    pub async fn sweep(&self) -> Result<()> {
        if !self.bodies.disk.is_local() {
            return self.sweep_closed_runs().await;
        }
        for (key, _) in self.meta.scan_all(&KeyRange::prefix([keys::RUNS])).await? {
            let run = run_of(&key)?;
            if run == self.bodies.run() {
                continue;
            }
            self.sweep_run(run).await?;
            let mut txn = Txn::new();
            txn.delete(key.to_vec());
            self.meta.commit(txn).await?;
        }
        Ok(())
    }

    async fn sweep_closed_runs(&self) -> Result<()> {
        let due = self.meta.scan(&keys::between(&CLOSED_RUNS, 0, self.env.now()), BATCH).await?.rows;
        if !due.is_empty() {
            self.cancel_interrupted_moves().await?;
        }
        for (key, entry) in due {
            let (run, pause) = (run_of(&key)?, RowReader::new(&entry.value)?.item::<Millis>()?);
            self.sweep_run(run).await?;
            let (mut txn, next) = (Txn::new(), self.env.now().saturating_add(pause));
            txn.expect(key.to_vec(), Some(entry.version)).delete(key.to_vec());
            schedule_sweep(&mut txn, run, next, pause.saturating_mul(SWEEP_BACKOFF));
            match self.meta.commit(txn).await {
                Ok(_) | Err(MetaError::Conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn sweep_run(&self, run: u64) -> Result<()> {
        for folder in self.names_in(BodyId::run_folder(run)).await? {
            self.sweep_folder(run, BodyId::run_folder(run).join(folder)).await?;
        }
        Ok(())
    }

    /// The run has ended, so a body without a reference can never get one.
    async fn sweep_folder(&self, run: u64, folder: PathBuf) -> Result<()> {
        // A killed run may have removed a file without a sync, and a power cut would bring it back unswept.
        let (disk, path) = (self.bodies.disk.clone(), folder.clone());
        unless_missing(spawn_blocking(move || disk.sync_folder(&path)).await?)?;
        let mut found = BTreeSet::<BodyId>::new();
        for name in self.names_in(folder.clone()).await? {
            let id = u64::from_str_radix(&name, 16).map(|number| BodyId { run, number });
            found.extend(id.ok().filter(|id| id.folder() == folder));
        }
        let (Some(&first), Some(&last)) = (found.first(), found.last()) else { return Ok(()) };
        let mut named = HashSet::new();
        for (row, _) in self.meta.scan_all(&first.references_through(last)).await? {
            named.insert(BodyId::at_end_of(&row)?);
        }
        let mut txn = Txn::new();
        for id in found {
            if !named.contains(&id) {
                self.queue_body(&mut txn, keys::GARBAGE, Body { id, size: 0, is_file: true });
            }
        }
        if txn.has_writes() {
            self.meta.commit(txn).await?;
        }
        Ok(())
    }

    async fn names_in(&self, folder: PathBuf) -> Result<Vec<String>> {
        let disk = self.bodies.disk.clone();
        Ok(unless_missing(spawn_blocking(move || disk.list(&folder)).await?)?)
    }
}

/// The folders are synced before the queue forgets the files, or a power cut could bring them back for good.
fn remove_files(disk: &dyn Disk, files: &[BodyId]) -> io::Result<()> {
    disk.remove_all(&files.iter().map(|id| id.path()).collect::<Vec<_>>())?;
    let folders: BTreeSet<_> = files.iter().map(|id| id.folder()).collect();
    folders.iter().try_for_each(|folder| unless_missing(disk.sync_folder(folder)))
}

fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        outcome => outcome,
    }
}
