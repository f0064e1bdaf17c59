//! Reading, writing and deleting on one tier.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_store::{Blocks, ColdBytes, Placement, Result, StoreError, Tier};
use object_store::path::Path as Name;
use object_store::{GetOptions, GetRange, GetResultPayload, ObjectStore, PutOptions, PutPayload};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use crate::Backend;
use crate::address::READ_TIMEOUT;
use crate::counters::Counters;
use crate::marker::{self, Marker};
use crate::segment::Segment;

/// Of 516 bytes at most.
const CACHED_INDEXES: usize = 16_384;
/// The blocks that moves into one tier hold in memory at once, each in up to three forms.
const BLOCKS_IN_TRANSIT: usize = 1024;

pub struct Place {
    pub tier: Tier,
    pub backend: Backend,
    root: String,
    is_down: AtomicBool,
    indexes: quick_cache::sync::Cache<(u128, u64), Bytes>,
    pub transit: Semaphore,
    pub marker: Mutex<Marker>,
    /// The turn to probe.
    pub marking: tokio::sync::Mutex<()>,
}

pub struct Places {
    places: Vec<Place>,
    pub counters: Counters,
}

/// Fails after a silence, however long the whole takes.
async fn fetch(
    store: Arc<dyn ObjectStore>,
    name: Name,
    range: Option<Range<usize>>,
) -> Result<object_store::Result<Bytes>, Elapsed> {
    let range = range.map(|range| GetRange::Bounded(range.start as u64..range.end as u64));
    let found =
        match timeout(READ_TIMEOUT, store.get_opts(&name, GetOptions { range, ..GetOptions::default() }))
            .await?
        {
            Ok(found) if matches!(found.payload, GetResultPayload::Stream(_)) => found,
            Ok(file) => return timeout(READ_TIMEOUT, file.bytes()).await,
            Err(error) => return Ok(Err(error)),
        };
    let (mut stream, mut chunks) = (found.into_stream(), Vec::new());
    while let Some(chunk) = timeout(READ_TIMEOUT, stream.next()).await? {
        chunks.push(chunk);
    }
    Ok(chunks.into_iter().collect::<object_store::Result<Vec<_>>>().map(|chunks| chunks.concat().into()))
}

impl Place {
    fn name(&self, rest: &str) -> Result<Name> {
        Name::parse(format!("{}/{rest}", self.root)).map_err(crate::address::invalid)
    }

    fn folder_of(placement: Placement) -> String {
        format!("{:02x}", placement.name() & 0xff)
    }

    fn segment_path(placement: Placement, segment: Segment) -> String {
        format!("{}/{:032x}.{}", Self::folder_of(placement), placement.name(), segment.number)
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Ordering::Relaxed)
    }

    pub fn mark_up(&self) {
        if self.is_down.swap(false, Ordering::Relaxed) {
            tracing::info!(tier = self.tier.name(), "a tier is available again");
        }
    }

    /// The cause goes only to the log: it may name hosts and paths.
    pub fn mark_down(&self, cause: &dyn std::fmt::Display) -> StoreError {
        if !self.is_down.swap(true, Ordering::Relaxed) {
            tracing::warn!(tier = self.tier.name(), %cause, "a tier is unavailable");
        }
        StoreError::PlaceDown(format!("the tier {}", self.tier.name()))
    }

    /// Gives `None` if the object is not there.
    async fn get(&self, path: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        match fetch(self.backend.store.clone(), self.name(path)?, range).await {
            Ok(Ok(bytes)) => Ok(Some(bytes)),
            Ok(Err(object_store::Error::NotFound { .. })) => Ok(None),
            Ok(Err(error)) => Err(self.mark_down(&error)),
            Err(elapsed) => Err(self.mark_down(&elapsed)),
        }
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        let name = self.name(path)?;
        let written =
            self.backend.store.put_opts(&name, PutPayload::from(bytes), PutOptions::default()).await;
        written.map(drop).map_err(|error| self.mark_down(&error))
    }

    pub async fn read_marker(&self) -> Result<Option<Bytes>> {
        self.get("marker", None).await
    }

    pub async fn write_marker(&self, content: Bytes) -> Result<()> {
        self.put("marker", content).await
    }

    fn damaged(&self, path: &str, what: &str) -> StoreError {
        StoreError::Damaged(format!("{path} on the tier {} {what}", self.tier.name()))
    }

    /// A missing object is damage only if the tier is still there.
    async fn get_existing(&self, path: &str, range: Option<Range<usize>>) -> Result<Bytes> {
        if let Some(bytes) = self.get(path, range).await? {
            return Ok(bytes);
        }
        marker::require(self).await?;
        Err(self.damaged(path, "is missing"))
    }

    /// Writes a segment, and reads it back.
    pub async fn write(&self, placement: Placement, segment: Segment, stored: Bytes) -> Result<()> {
        let path = Self::segment_path(placement, segment);
        self.put(&path, stored.clone()).await?;
        if self.get_existing(&path, None).await? != stored {
            return Err(self.damaged(&path, "does not read back as it was written"));
        }
        Ok(())
    }

    async fn read(&self, placement: Placement, segment: Segment, wanted: Range<usize>) -> Result<Blocks> {
        let path = Self::segment_path(placement, segment);
        if wanted == segment.whole() {
            let stored = self.get_existing(&path, None).await?;
            let blocks = spawn_blocking(move || segment.decode_whole(&stored)).await?;
            return blocks.ok_or_else(|| self.damaged(&path, "is malformed"));
        }
        let key = (placement.name(), segment.number);
        let index = match self.indexes.get(&key) {
            Some(index) => index,
            // Copied, so that the cache does not keep a connection's buffer.
            None => Bytes::copy_from_slice(&self.get_existing(&path, Some(0..segment.index_bytes())).await?),
        };
        let span =
            Segment::span(&index, &wanted).ok_or_else(|| self.damaged(&path, "has a malformed index"))?;
        let (fetched, offsets) = (self.get_existing(&path, Some(span)).await?, index.clone());
        let blocks = spawn_blocking(move || segment.decode(&offsets, &fetched, &wanted)).await?;
        let blocks = blocks.ok_or_else(|| self.damaged(&path, "is malformed"))?;
        self.indexes.insert(key, index);
        Ok(blocks)
    }

    /// Deletes every segment that the copy may have.
    pub async fn delete(&self, placement: Placement) -> Result<()> {
        let mut names: Vec<object_store::Result<Name>> = Vec::new();
        for segment in Segment::all(placement) {
            let name = self.name(&Self::segment_path(placement, segment))?;
            if self.backend.folder.is_some() {
                // object_store writes a file under this name first, and a crash leaves it there.
                let _ = tokio::fs::remove_file(format!("/{name}#1")).await;
            }
            names.push(Ok(name));
        }
        let mut outcomes = self.backend.store.delete_stream(stream::iter(names).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(self.mark_down(&error)),
            }
        }
        if self.backend.folder.is_none() {
            return Ok(());
        }
        // object_store syncs no delete, and a copy that a power cut brought back would have no row.
        let folder = format!("/{}", self.name(&Self::folder_of(placement))?);
        match spawn_blocking(move || std::fs::File::open(folder).and_then(|folder| folder.sync_all())).await?
        {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(self.mark_down(&error)),
            _ => Ok(()),
        }
    }
}

impl Places {
    pub fn new(store_id: &str, backends: Vec<Backend>) -> Self {
        let place = |(tier, backend): (Tier, Backend)| Place {
            tier,
            root: format!("{}/nunatak-{store_id}/{}", backend.prefix, tier.name()),
            backend,
            is_down: AtomicBool::new(false),
            indexes: quick_cache::sync::Cache::new(CACHED_INDEXES),
            transit: Semaphore::new(BLOCKS_IN_TRANSIT),
            marker: Mutex::default(),
            marking: tokio::sync::Mutex::default(),
        };
        Self {
            places: Tier::ALL.into_iter().zip(backends).map(place).collect(),
            counters: Counters::default(),
        }
    }

    pub fn of(&self, tier: Tier) -> &Place {
        &self.places[tier as usize]
    }
}

#[async_trait]
impl ColdBytes for Places {
    async fn blocks(&self, placement: Placement, numbers: Range<u64>) -> Result<Blocks> {
        let mut runs = Vec::new();
        for segment in Segment::covering(placement, &numbers) {
            runs.push(self.of(placement.tier).read(placement, segment, segment.share_of(&numbers)).await?);
        }
        let blocks = if runs.len() == 1 { runs.swap_remove(0) } else { join(&runs) };
        if placement.tier != Tier::Hot {
            self.counters.count_retrieval(placement.tier, blocks.bytes.len() as u64);
        }
        Ok(blocks)
    }
}

fn join(runs: &[Blocks]) -> Blocks {
    let (mut bytes, mut crcs) = (Vec::new(), Vec::new());
    for run in runs {
        bytes.extend_from_slice(&run.bytes);
        crcs.extend_from_slice(&run.crcs);
    }
    Blocks { bytes: bytes.into(), crcs: crcs.into() }
}
