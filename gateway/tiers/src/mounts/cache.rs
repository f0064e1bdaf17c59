//! Chunks of mounted objects, kept in files within a size limit. A failure here only costs a fetch.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use nunatak_store::MOUNT_CHUNK_BYTES;
use tokio::task::spawn_blocking;

/// What a chunk counts for at least, which bounds their number.
const LEAST_WEIGHT: u64 = 16 << 10;
const CHUNK_ENDING: &str = ".chunk";

/// The bucket's id, the key, the ETag and the offset.
pub type ChunkName = (u64, String, String, u64);

/// Its file goes with it.
struct Chunk {
    path: PathBuf,
    size: u64,
    crc: u32,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<ChunkName, Arc<Chunk>> for BySize {
    fn weight(&self, _: &ChunkName, chunk: &Arc<Chunk>) -> u64 {
        chunk.size.max(LEAST_WEIGHT)
    }
}

pub struct Cache {
    folder: PathBuf,
    capacity: u64,
    next_file: AtomicU64,
    chunks: quick_cache::sync::Cache<ChunkName, Arc<Chunk>, BySize>,
}

/// Whatever else is in the folder is not the cache's to delete.
fn is_chunk(name: &str) -> bool {
    name.strip_suffix(CHUNK_ENDING).is_some_and(|number| number.parse::<u64>().is_ok())
}

impl Cache {
    pub fn open(folder: PathBuf, capacity: u64) -> io::Result<Self> {
        if folder.is_dir() {
            for entry in std::fs::read_dir(&folder)? {
                let entry = entry?;
                if entry.file_name().to_str().is_some_and(is_chunk) && entry.file_type()?.is_file() {
                    std::fs::remove_file(entry.path())?;
                }
            }
        }
        let expected = (capacity / MOUNT_CHUNK_BYTES).clamp(1, 1 << 16) as usize;
        let chunks = quick_cache::sync::Cache::with_weighter(expected, capacity, BySize);
        Ok(Self { folder, capacity, next_file: AtomicU64::new(0), chunks })
    }

    pub fn is_on(&self) -> bool {
        self.capacity > 0
    }

    pub async fn get(&self, name: &ChunkName) -> Option<Bytes> {
        let chunk = self.chunks.get(name)?;
        let read =
            move || std::fs::read(&chunk.path).ok().filter(|bytes| crc_fast::crc32_iscsi(bytes) == chunk.crc);
        spawn_blocking(read).await.ok()?.map(Bytes::from)
    }

    pub async fn put(&self, name: ChunkName, bytes: Bytes) {
        let (folder, number) = (self.folder.clone(), self.next_file.fetch_add(1, Ordering::Relaxed));
        let write = move || -> io::Result<Chunk> {
            let path = folder.join(format!("{number}{CHUNK_ENDING}"));
            let chunk = Chunk { path, size: bytes.len() as u64, crc: crc_fast::crc32_iscsi(&bytes) };
            std::fs::create_dir_all(&folder)?;
            std::fs::write(&chunk.path, &bytes)?;
            Ok(chunk)
        };
        if let Ok(Ok(chunk)) = spawn_blocking(write).await {
            self.chunks.insert(name, Arc::new(chunk));
        }
    }
}
