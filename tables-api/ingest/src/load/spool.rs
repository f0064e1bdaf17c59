//! An input on its way in. A small one stays in memory, and a larger one goes to a scratch file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use nunatak_catalog::{CatalogError, FileRights, Result, TableName};
use nunatak_files::rows::{RangeSource, Spill};
use nunatak_maintenance::editing::Scratch;
use nunatak_store::StoreError;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use xxhash_rust::xxh3::Xxh3Default;

use crate::Ingest;

const BLOCK_BYTES: usize = 1 << 20;
const MAX_INPUT_BYTES: u64 = 256 << 30;

pub struct Spool {
    scratch: Arc<Scratch>,
    blocks: Vec<Range<u64>>,
    /// The block before `tail`, which is written while the next arrives.
    writing: Option<JoinHandle<io::Result<Range<u64>>>>,
    tail: Vec<u8>,
    size: u64,
    digest: Box<Xxh3Default>,
}

/// A whole input, which can be read any number of times.
pub struct Received {
    pub(super) source: Arc<dyn RangeSource>,
    pub(super) digest: u128,
}

impl Ingest {
    pub async fn spool(&self, name: &TableName, rights: Arc<dyn FileRights>) -> Result<Spool> {
        let is_secret = self.catalog.store().bucket(&name.bucket).await?.config.encryption.is_some()
            || self.open(name, &rights).await?.is_some_and(|table| table.encryption.is_some());
        let scratch = Scratch::new(&self.maintenance.settings.scratch, self.catalog.env(), is_secret);
        let (blocks, writing, tail, size, digest) = Default::default();
        Ok(Spool { scratch: Arc::new(scratch), blocks, writing, tail, size, digest })
    }
}

impl Spool {
    pub fn check_size(bytes: u64) -> Result<()> {
        if bytes > MAX_INPUT_BYTES {
            return Err(CatalogError::Invalid("one load takes at most 256 GiB; split the input".into()));
        }
        Ok(())
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        Self::check_size(self.size)?;
        self.digest.update(bytes);
        while !bytes.is_empty() {
            if self.tail.len() == BLOCK_BYTES {
                self.flush().await?;
                let block = std::mem::replace(&mut self.tail, Vec::with_capacity(BLOCK_BYTES));
                let scratch = self.scratch.clone();
                self.writing = Some(tokio::task::spawn_blocking(move || scratch.put(block)));
            }
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.tail.len()));
            self.tail.extend_from_slice(fitting);
            bytes = rest;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            self.blocks.push(writing.await.map_err(StoreError::from)?.map_err(StoreError::from)?);
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Received> {
        self.flush().await?;
        let Self { scratch, blocks, tail, digest, .. } = self;
        let spooled = Spooled { scratch, blocks, tail: tail.into(), last: Mutex::default() };
        Ok(Received { source: Arc::new(spooled), digest: digest.digest128() })
    }
}

struct Spooled {
    scratch: Arc<Scratch>,
    blocks: Vec<Range<u64>>,
    tail: Bytes,
    /// Reads need not end where blocks do.
    last: Mutex<Option<(usize, Bytes)>>,
}

impl Spooled {
    fn block(&self, number: usize) -> io::Result<Bytes> {
        let Some(place) = self.blocks.get(number) else { return Ok(self.tail.clone()) };
        if let Some((_, block)) = self.last.lock().as_ref().filter(|(last, _)| *last == number) {
            return Ok(block.clone());
        }
        let block = Bytes::from(self.scratch.get(place.clone())?);
        *self.last.lock() = Some((number, block.clone()));
        Ok(block)
    }
}

impl RangeSource for Spooled {
    fn size(&self) -> u64 {
        (self.blocks.len() * BLOCK_BYTES + self.tail.len()) as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (start, end) = (range.start as usize, range.end as usize);
        let piece = |number: usize| {
            let first = number * BLOCK_BYTES;
            self.block(number)
                .map(|block| block.slice(start.saturating_sub(first)..block.len().min(end - first)))
        };
        let pieces = (start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES)).map(piece);
        Ok(match &pieces.collect::<io::Result<Vec<_>>>()?[..] {
            [only] => only.clone(),
            pieces => pieces.concat().into(),
        })
    }
}
