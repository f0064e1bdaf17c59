//! Giving back the space of bodies that nothing names.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nunatak_meta::{KeyRange, Millis, Txn};
use tokio::task::spawn_blocking;

use crate::body::{Body, BodyId};
use crate::object::{RowReader, RowWriter};
use crate::{Disk, Result, Store, keys};

const BATCH: usize = 1000;

impl Store {
    /// Queues a body as garbage, or as vacated.
    pub(crate) fn queue_body(&self, txn: &mut Txn, space: u8, body: Body) {
        txn.put(keys::dropped(space, self.env.now(), body.id), RowWriter::new().with(&body).finish());
    }

    /// Frees the bodies that lost their last reference more than `grace` ago and that no stream holds. The
    /// grace covers a reader between finding an object and opening its stream. Returns how many were freed.
    pub async fn collect(&self, grace: Duration) -> Result<usize> {
        let cutoff = self.env.now().saturating_sub(i64::try_from(grace.as_millis()).unwrap_or(i64::MAX));
        Ok(self.free(keys::VACATED, cutoff).await? + self.free(keys::GARBAGE, cutoff).await?)
    }

    /// A vacated body loses only its first copy. Garbage also gives up its place on a tier.
    async fn free(&self, space: u8, cutoff: Millis) -> Result<usize> {
        let (mut due, mut freed) = (keys::between(&[space], 0, cutoff), 0);
        loop {
            let page = self.meta.scan(&due, BATCH).await?;
            let (mut txn, mut files) = (Txn::new(), Vec::new());
            for (key, entry) in &page.rows {
                due.resume_after(key);
                let body: Body = RowReader::new(&entry.value)?.item()?;
                if self.bodies.is_being_read(body.id) {
                    continue;
                }
                if body.is_file {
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

    /// Queues the files that earlier runs wrote and never committed. Each run is walked once.
    pub async fn sweep(&self) -> Result<()> {
        for (key, _) in self.meta.scan_all(&KeyRange::prefix([keys::RUNS])).await? {
            let run = key.last_chunk().map_or(self.bodies.run, |run| u64::from_be_bytes(*run));
            if run == self.bodies.run {
                continue;
            }
            for folder in self.names_in(BodyId::run_folder(run)).await? {
                self.sweep_folder(run, BodyId::run_folder(run).join(folder)).await?;
            }
            let mut txn = Txn::new();
            txn.delete(key.to_vec());
            self.meta.commit(txn).await?;
        }
        Ok(())
    }

    async fn sweep_folder(&self, run: u64, folder: PathBuf) -> Result<()> {
        // A killed run may have removed a file without a sync, and a power cut would bring it back unswept.
        let (disk, path) = (self.bodies.disk.clone(), folder.clone());
        unless_missing(spawn_blocking(move || disk.sync_folder(&path)).await?)?;
        let mut txn = Txn::new();
        for name in self.names_in(folder).await? {
            let Ok(number) = u64::from_str_radix(&name, 16) else { continue };
            let id = BodyId { run, number };
            if self.meta.get(&keys::references(id)).await?.is_none() {
                self.queue_body(&mut txn, keys::GARBAGE, Body { id, size: 0, is_file: true });
            }
            tokio::task::coop::consume_budget().await;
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
    files.iter().try_for_each(|id| unless_missing(disk.remove(&id.path())))?;
    let folders: BTreeSet<_> = files.iter().map(|id| id.folder()).collect();
    folders.iter().try_for_each(|folder| unless_missing(disk.sync_folder(folder)))
}

fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        outcome => outcome,
    }
}
