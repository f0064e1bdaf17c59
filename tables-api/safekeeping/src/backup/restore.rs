//! Turning a backup into the stores of a data folder.

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_meta::engine::{Engine, FjallEngine, SledEngine};
use nunatak_meta::{Embedded, Millis, load_rows};
use nunatak_store::{StoredBody, transplant};

use super::archive::{Archive, Manifest, body_name};
use super::copy::Summary;
use super::steps::{Keys, body_in};
use crate::{Error, Result, check};

const PART_BYTES: u64 = 8 << 20;
const FILES_AT_ONCE: usize = 4;

/// Where the stores go. Both folders are empty.
#[derive(Clone, Copy)]
pub struct Unpacked<'a> {
    pub index: &'a Path,
    pub pointers: &'a Path,
    pub now: Millis,
}

struct Restore<'a> {
    backup: &'a Archive,
    manifest: Manifest,
    skips_damage: bool,
    summary: &'a RefCell<Summary>,
}

async fn complete_manifest(backup: &Archive) -> Result<Manifest> {
    let incomplete = || {
        Error::Refused(format!(
            "{} holds no complete backup: a backup or a restore was interrupted there, or none was made",
            backup.label
        ))
    };
    backup.manifest().await?.ok_or_else(incomplete)
}

fn missing(backup: &Archive, body: StoredBody) -> Error {
    Error::Damaged(format!("{} in {} is missing or cut short", body_name(body), backup.label))
}

async fn download(from: &Archive, to: &Archive, body: StoredBody) -> Result<u64> {
    let size = body.stored_size();
    let starts = stream::iter((0..size).step_by(PART_BYTES as usize));
    let parts = starts.then(move |start| from.read_body(body, start..size.min(start + PART_BYTES)));
    to.write_body(body, parts.boxed_local()).await.map(|()| size)
}

/// sled's threads let go of its lock a moment after the last handle is dropped.
async fn wait_for_unlock(folder: &Path) -> Result<()> {
    let log = File::open(folder.join("db"))?;
    for _ in 0..1000 {
        if log.try_lock().is_ok() {
            return Ok(log.unlock()?);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Err(Error::Failed(format!("{} stays locked", folder.display())))
}

impl Restore<'_> {
    fn tolerate(&self, error: Error) -> Result<()> {
        self.summary.borrow_mut().tolerate(error, self.skips_damage)
    }

    fn count(&self, bodies: &[(StoredBody, Bytes)]) {
        let mut summary = self.summary.borrow_mut();
        summary.bodies += bodies.len() as u64;
        summary.body_bytes += bodies.iter().map(|(body, _)| body.stored_size()).sum::<u64>();
    }

    async fn copy_files(&self, target: &Archive) -> Result<()> {
        for chunk in self.manifest.folders.values() {
            let mut wanted = target.lacking(&self.backup.listed(chunk).await?).await?;
            for body in self.backup.lacking(&wanted).await? {
                self.tolerate(missing(self.backup, body))?;
                wanted.retain(|other| *other != body);
            }
            let copies = stream::iter(wanted).map(|body| download(self.backup, target, body));
            let mut copies = copies.buffer_unordered(FILES_AT_ONCE);
            while let Some(size) = copies.next().await {
                let mut summary = self.summary.borrow_mut();
                summary.copied_bytes += size?;
                summary.copied_bodies += 1;
            }
        }
        Ok(())
    }

    async fn load(&self, engine: &dyn Engine, chunks: &[String], keep: fn(&[u8]) -> bool) -> Result<()> {
        for chunk in chunks {
            let mut rows = self.backup.chunk(chunk).await?;
            let newest = rows.iter().map(|(_, entry)| entry.version).max().unwrap_or(0);
            rows.retain(|(key, _)| keep(key));
            load_rows(engine, &rows, newest)?;
        }
        Ok(())
    }

    async fn load_stores(&self, to: Unpacked<'_>) -> Result<()> {
        let pointers = SledEngine::open(to.pointers)?;
        self.load(&pointers, &self.manifest.pointers, |_| true).await?;
        drop(pointers);
        let index = FjallEngine::open(to.index)?;
        // The original's checks say nothing about this disk.
        let keep = |key: &[u8]| transplant::travels(key) && !key.starts_with(check::ROWS);
        self.load(&index, &self.manifest.index, keep).await?;

        let index = Embedded::start(index)?;
        for chunk in self.manifest.packs.iter().chain(self.manifest.folders.values()) {
            let rows = match self.backup.chunk(chunk).await {
                Ok(rows) => rows,
                Err(error) => self.tolerate(error).map(|()| Vec::new())?,
            };
            let mut bodies = Vec::new();
            for (key, entry) in rows {
                bodies.push((body_in(&key)?, entry.value));
            }
            self.count(&bodies);
            transplant::take_in(&index, &bodies, to.now).await?;
        }
        transplant::mark_restored(&index).await?;
        drop(index);
        wait_for_unlock(to.pointers).await
    }
}

/// Builds the stores of a backup in a folder, whose large bodies stay where they are.
pub async fn unpack(backup: &Archive, to: Unpacked<'_>) -> Result<Keys> {
    let (manifest, summary) = (complete_manifest(backup).await?, RefCell::default());
    let restore = Restore { backup, manifest, skips_damage: false, summary: &summary };
    for chunk in restore.manifest.folders.values() {
        if let Some(body) = backup.lacking(&backup.listed(chunk).await?).await?.first() {
            let advice = "`nunatak restore --skip-damaged` copies the rest";
            return Err(Error::Damaged(format!("{}; {advice}", missing(backup, *body))));
        }
    }
    restore.load_stores(to).await?;
    // A later backup that was interrupted may have left some.
    backup.prune_bodies(&restore.manifest, backup).await?;
    Ok(restore.manifest.keys)
}

/// Copies the large bodies that the data folder `target` lacks, and builds its stores. `backup` is only read.
pub async fn restore(
    backup: &Archive,
    target: &Archive,
    to: Unpacked<'_>,
    skips_damage: bool,
    summary: &RefCell<Summary>,
) -> Result<Keys> {
    let manifest = complete_manifest(backup).await?;
    let has_master_key = manifest.keys.master.is_some();
    *summary.borrow_mut() = Summary { time: manifest.time, has_master_key, ..Summary::default() };
    let restore = Restore { backup, manifest, skips_damage, summary };
    restore.copy_files(target).await?;
    restore.load_stores(to).await?;
    target.prune_bodies(&restore.manifest, backup).await?;
    Ok(restore.manifest.keys)
}
