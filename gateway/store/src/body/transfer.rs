//! Taking over the bodies of a stopped node, whose rows this store already has.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_meta::{KeyRange, Meta, record};
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;

use super::blocks::{CRC_BYTES, stride};
use super::remote::{read_blocks, read_range};
use super::{Body, BodyId, Placement};
use crate::{Disk, DiskFile, Result, Store, StoreError, keys};

const PAGE: usize = 1000;
const BODIES_AT_ONCE: usize = 16;
const BATCH_BLOCKS: u64 = 256;
const BATCH_BYTES: u64 = 4 << 20;

/// What has been read back and found intact.
#[derive(Debug, Clone, Copy, Default)]
pub struct Verified {
    pub bodies: u64,
    pub bytes: u64,
    /// Those of the bodies that were not there yet.
    pub copied: u64,
}

/// As [`Store::note`], of a store that is not open. Opening one writes to it.
pub async fn note<T: DeserializeOwned + Default>(meta: &dyn Meta, name: &str) -> Result<T> {
    Ok(record::load::<T>(meta, &keys::note(name)).await?.map(|note| note.record).unwrap_or_default())
}

/// Names a store that is not open, as it is now: every start claims a new run. `None` if it never had one.
pub async fn state_of(meta: &dyn Meta) -> Result<Option<String>> {
    let runs = meta.scan_all(&KeyRange::prefix([keys::RUNS])).await?;
    Ok(runs.iter().max_by_key(|(_, entry)| entry.version).map(|(row, _)| hex::encode(row)))
}

pub fn is_note(row: &[u8], name: &str) -> bool {
    keys::note(name) == row
}

/// Whether opening a store makes rows like this one.
pub fn is_run(row: &[u8]) -> bool {
    row.first() == Some(&keys::RUNS)
}

fn has_intact_blocks(file: &dyn DiskFile, length: u64, stride: u64) -> io::Result<bool> {
    let crc = CRC_BYTES as u64;
    let count = length.div_ceil(stride + crc);
    let table = length.saturating_sub(count * crc);
    if count == 0 || table.div_ceil(stride) != count {
        return Ok(false);
    }
    for first in (0..count).step_by(BATCH_BLOCKS as usize) {
        let end = count.min(first + BATCH_BLOCKS);
        let (blocks, crcs) =
            (first * stride..table.min(end * stride), table + first * crc..table + end * crc);
        if !read_blocks(file, blocks, crcs)?.are_intact(stride as usize) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The file's length, if it is there and passes its checksums. A reference does not say whether its body is
/// encrypted, so both forms are tried.
fn intact_length(disk: &dyn Disk, body: BodyId) -> io::Result<Option<u64>> {
    let check = || -> io::Result<Option<u64>> {
        let file = disk.open(&body.path())?;
        let length = file.size()?;
        let is_intact = has_intact_blocks(&*file, length, stride(false) as u64)?
            || has_intact_blocks(&*file, length, stride(true) as u64)?;
        Ok(is_intact.then_some(length))
    };
    match check() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome,
    }
}

/// `inline` is the body's row, if it has one and no file.
fn copy(body: BodyId, inline: Option<Bytes>, source: &dyn Disk, target: &dyn Disk) -> Result<u64> {
    let path = body.path();
    let damaged = |what: &str| StoreError::Damaged(format!("body {} {what}", path.display()));
    let mut copy = target.create(&path)?;
    if let Some(value) = inline {
        copy.append(record::content(&value)?)?;
    } else {
        let original = match source.open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(damaged("is missing")),
            original => original?,
        };
        let length = original.size()?;
        for start in (0..length).step_by(BATCH_BYTES as usize) {
            copy.append(&read_range(&*original, start..length.min(start + BATCH_BYTES))?)?;
        }
    }
    copy.sync()?;
    intact_length(target, body)?.ok_or_else(|| damaged("fails its checksum"))
}

impl Store {
    /// Whether any object or part has content.
    pub async fn has_bodies(&self) -> Result<bool> {
        Ok(!self.meta.scan(&BodyId::all_references(), 1).await?.rows.is_empty())
    }

    /// Makes sure that each body with a reference reads back intact, from its tier or from this store's disk, which
    /// must not be local. One that the disk lacks is copied from the node that had `meta` and `disk`.
    pub async fn take_over_bodies(
        &self,
        meta: &dyn Meta,
        disk: Arc<dyn Disk>,
        report: &mut dyn FnMut(u64),
    ) -> Result<Verified> {
        let (mut range, mut total) = (BodyId::all_references(), Verified::default());
        loop {
            let page = self.meta.scan(&range, PAGE).await?;
            let mut pending = Vec::new();
            for (row, _) in &page.rows {
                range.resume_after(row);
                pending.push(self.take_over(BodyId::at_end_of(row)?, meta, disk.clone()));
            }
            let mut outcomes = stream::iter(pending).buffer_unordered(BODIES_AT_ONCE);
            while let Some(outcome) = outcomes.next().await {
                let (bytes, is_copied) = outcome?;
                total.bodies += 1;
                total.bytes += bytes;
                total.copied += u64::from(is_copied);
                report(total.bodies);
            }
            if !page.more {
                return Ok(total);
            }
        }
    }

    /// Gives the body's stored size, and whether it had to be copied.
    async fn take_over(&self, body: BodyId, meta: &dyn Meta, source: Arc<dyn Disk>) -> Result<(u64, bool)> {
        if let Some(placement) = self.bodies.placement(body).await? {
            self.verify_placed(body, placement.record).await?;
            return Ok((placement.stored_bytes, false));
        }
        let (target, inline) = (self.bodies.disk.clone(), meta.get(&keys::payload(body)).await?);
        let work = move || -> Result<(u64, bool)> {
            Ok(match intact_length(&*target, body)? {
                Some(length) => (length, false),
                None => (copy(body, inline.map(|entry| entry.value), &*source, &*target)?, true),
            })
        };
        spawn_blocking(work).await?
    }

    async fn verify_placed(&self, id: BodyId, placement: Placement) -> Result<()> {
        let (body, count) = (Body { id, size: placement.size, is_file: true }, placement.block_count());
        for first in (0..count).step_by(BATCH_BLOCKS as usize) {
            let numbers = first..count.min(first + BATCH_BLOCKS);
            self.bodies.read_stored(body, Some(placement), placement.is_encrypted, numbers).await?;
        }
        Ok(())
    }
}
