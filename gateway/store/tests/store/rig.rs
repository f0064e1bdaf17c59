//! A store on a simulated clock that can be restarted.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use nunatak_meta::engine::{FjallEngine, MemoryEngine};
use nunatak_meta::{Embedded, Env, KeyRange, ManualClock, Meta, SealingKey};
use nunatak_store::config::BucketConfig;
use nunatak_store::{Algorithm, Bucket, Content, DataKey, LocalDisk, Object, Result, Store, Write};
use tempfile::TempDir;

pub const GRACE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub store: Store,
    pub bucket: Arc<Bucket>,
    pub clock: Arc<ManualClock>,
    meta: Arc<dyn Meta>,
    /// `None` runs on the real engine.
    memory: Option<MemoryEngine>,
    folder: TempDir,
}

async fn open(folder: &Path, memory: &Option<MemoryEngine>, env: Env) -> (Store, Arc<dyn Meta>) {
    let meta: Arc<dyn Meta> = Arc::new(match memory {
        Some(engine) => Embedded::start(engine.clone()).unwrap(),
        None => Embedded::start(FjallEngine::open(&folder.join("meta")).unwrap()).unwrap(),
    });
    let disk = Arc::new(LocalDisk::new(folder.join("bodies")));
    (Store::open(meta.clone(), disk, SealingKey([7; 32]), env).await.unwrap(), meta)
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Rig {
    pub async fn new(seed: u64, memory: Option<MemoryEngine>) -> Self {
        let (folder, (env, clock)) = (tempfile::tempdir().unwrap(), Env::simulated(seed));
        let (store, meta) = open(folder.path(), &memory, env).await;
        let bucket = store.create_bucket("bucket", "owner", BucketConfig::default()).await.unwrap();
        Self { store, bucket, clock, meta, memory, folder }
    }

    pub async fn in_memory() -> Self {
        Self::new(0, Some(MemoryEngine::default())).await
    }

    pub async fn restart(self) -> Self {
        let Self { store, bucket, clock, meta, memory, folder } = self;
        let env = store.env().clone();
        drop((store, meta));
        let (store, meta) = open(folder.path(), &memory, env).await;
        store.sweep().await.unwrap();
        Self { store, bucket, clock, meta, memory, folder }
    }

    pub fn write(&self) -> Write {
        Write::by_owner_of(&self.bucket)
    }

    pub async fn content(&self, bytes: &[u8], key: Option<DataKey>) -> Content {
        let mut writer = self.store.body_writer(&[Algorithm::DEFAULT], key);
        for piece in bytes.chunks(70_001) {
            writer.write(piece).await.unwrap();
        }
        writer.finish().await.unwrap()
    }

    pub async fn put(&self, key: &str, bytes: &[u8]) -> Result<Object> {
        self.store.put(&self.bucket, key, self.content(bytes, None).await, &self.write()).await
    }

    pub async fn read(&self, object: &Object, range: std::ops::Range<u64>) -> Result<Vec<u8>> {
        let key = self.store.data_key(object.detail.encryption.as_ref(), None).await?;
        Ok(self.store.read(object, range, key).try_collect::<Vec<_>>().await?.concat())
    }

    pub async fn collect(&self) {
        self.clock.advance(GRACE);
        self.store.collect(GRACE).await.unwrap();
    }

    pub fn body_files(&self) -> Vec<PathBuf> {
        files_under(&self.folder.path().join("bodies"))
    }

    /// Rows of objects, parts, uploads, references, garbage and small bodies.
    pub async fn content_rows(&self) -> usize {
        let mut rows = 0;
        for space in *b"opurg~" {
            rows += self.meta.scan_all(&KeyRange::prefix([space])).await.unwrap().len();
        }
        rows
    }
}

/// Bytes in which no two blocks are alike.
pub fn pattern(seed: u64, length: usize) -> Vec<u8> {
    let words = (0..length.div_ceil(8) as u64).map(|n| (n ^ seed << 32).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    words.flat_map(u64::to_le_bytes).take(length).collect()
}
