//! Chunks of bodies, kept in files within a size limit. A body never changes, so no chunk is ever stale, and the
//! reader checks each block, so none needs a checksum here. A failure costs only a fetch.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::path::Path as Name;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::link::Link;

pub const CHUNK_BYTES: u64 = 1 << 20;
/// Bounds the memory of the index, whatever the capacity.
const MAX_CHUNKS: u64 = 1 << 18;
const LEAST_WEIGHT: u64 = 16 << 10;
const CHUNK_ENDING: &str = ".chunk";
const REMEMBERED_MISSES: usize = 4096;
/// Every piece of a body that has moved to a tier is looked for here first.
const MISS_MEMORY: Duration = Duration::from_secs(60);
const EARLY_FETCHES: usize = 64;

/// A body, and the number of a chunk in it.
pub type ChunkName = (Name, u64);

/// Its file goes with it.
pub struct Chunk {
    path: PathBuf,
    length: u64,
    body_size: u64,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub enum Found {
    Kept(Arc<Chunk>),
    Fetched { bytes: Bytes, body_size: u64 },
}

impl Found {
    pub fn body_size(&self) -> u64 {
        match self {
            Self::Kept(chunk) => chunk.body_size,
            Self::Fetched { body_size, .. } => *body_size,
        }
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Kept(chunk) => File::open(&chunk.path)?.read_exact_at(buffer, offset),
            Self::Fetched { bytes, .. } => {
                let wanted = bytes.get(offset as usize..offset as usize + buffer.len());
                buffer.copy_from_slice(wanted.ok_or(io::ErrorKind::UnexpectedEof)?);
                Ok(())
            }
        }
    }
}

#[derive(Clone)]
struct BySize {
    least: u64,
}

impl quick_cache::Weighter<ChunkName, Arc<Chunk>> for BySize {
    fn weight(&self, _: &ChunkName, chunk: &Arc<Chunk>) -> u64 {
        chunk.length.max(self.least)
    }
}

pub struct Cache {
    folder: PathBuf,
    next_file: AtomicU64,
    chunks: quick_cache::sync::Cache<ChunkName, Arc<Chunk>, BySize>,
    misses: quick_cache::sync::Cache<Name, Instant>,
    /// For the fetches that no reader waits for yet.
    pub early_fetches: Arc<Semaphore>,
}

pub fn chunks_of(range: &Range<u64>) -> Range<u64> {
    range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES)
}

impl Cache {
    pub fn open(folder: PathBuf, capacity: u64) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().ends_with(CHUNK_ENDING) {
                fs::remove_file(entry.path())?;
            }
        }
        let expected = (capacity / CHUNK_BYTES).clamp(1, MAX_CHUNKS) as usize;
        let weighter = BySize { least: LEAST_WEIGHT.max(capacity / MAX_CHUNKS) };
        Ok(Self {
            folder,
            next_file: AtomicU64::new(0),
            chunks: quick_cache::sync::Cache::with_weighter(expected, capacity.max(1), weighter),
            misses: quick_cache::sync::Cache::new(REMEMBERED_MISSES),
            early_fetches: Arc::new(Semaphore::new(EARLY_FETCHES)),
        })
    }

    pub fn get(&self, name: &ChunkName) -> Option<Found> {
        self.chunks.get(name).map(Found::Kept)
    }

    pub fn has(&self, name: &ChunkName) -> bool {
        self.chunks.contains_key(name)
    }

    /// Readers that want the same chunk share one request.
    pub async fn fetch(self: Arc<Self>, link: Arc<Link>, name: ChunkName) -> io::Result<Found> {
        let vacancy = match self.chunks.get_value_or_guard_async(&name).await {
            Ok(chunk) => return Ok(Found::Kept(chunk)),
            Err(vacancy) => vacancy,
        };
        if self.misses.get(&name.0).is_some_and(|seen| seen.elapsed() < MISS_MEMORY) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let start = name.1 * CHUNK_BYTES;
        let outcome = link.get(name.0.clone(), start..start + CHUNK_BYTES).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            self.misses.insert(name.0.clone(), Instant::now());
        }
        let (bytes, body_size) = outcome?;
        let (cache, to_keep) = (self.clone(), bytes.clone());
        if let Ok(Ok(chunk)) = spawn_blocking(move || cache.write(&to_keep, body_size)).await {
            let _ = vacancy.insert(chunk);
        }
        Ok(Found::Fetched { bytes, body_size })
    }

    /// For a body that is one chunk, and has just been stored.
    pub fn keep_whole(&self, body: Name, bytes: &[u8]) {
        if let Ok(chunk) = self.write(bytes, bytes.len() as u64) {
            self.chunks.insert((body, 0), chunk);
        }
    }

    fn write(&self, bytes: &[u8], body_size: u64) -> io::Result<Arc<Chunk>> {
        let path =
            self.folder.join(format!("{}{CHUNK_ENDING}", self.next_file.fetch_add(1, Ordering::Relaxed)));
        let chunk = Chunk { path, length: bytes.len() as u64, body_size };
        // People delete caches.
        fs::write(&chunk.path, bytes)
            .or_else(|_| fs::create_dir_all(&self.folder).and_then(|()| fs::write(&chunk.path, bytes)))?;
        Ok(Arc::new(chunk))
    }

    pub fn forget(&self, body: &Name, range: Range<u64>) {
        self.misses.remove(body);
        for number in chunks_of(&range) {
            self.chunks.remove(&(body.clone(), number));
        }
    }

    pub fn forget_bodies(&self, bodies: &HashSet<&Name>) {
        self.chunks.retain(|(body, _), _| !bodies.contains(body));
    }
}
