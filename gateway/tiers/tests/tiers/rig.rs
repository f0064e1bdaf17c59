//! A store and its tiers on a simulated clock, with the background passes run by hand.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use nunatak_meta::engine::MemoryEngine;
use nunatak_meta::{Embedded, Env, KeyRange, ManualClock, Meta, SealingKey};
use nunatak_store::config::BucketConfig;
use nunatak_store::{
    Algorithm, Bucket, DeleteRequest, KeySource, LocalDisk, Object, StorageClass, Store, Tier, Write,
};
use nunatak_tiers::{Backend, Settings, TierSettings, Tiers};
use object_store::{ObjectMeta, ObjectStore};
use tempfile::TempDir;

use crate::flaky::Flaky;

pub const GRACE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);

pub struct Rig {
    pub store: Arc<Store>,
    pub tiers: Tiers,
    pub bucket: Arc<Bucket>,
    pub clock: Arc<ManualClock>,
    pub remote: Arc<Flaky>,
    meta: Arc<dyn Meta>,
    folder: TempDir,
}

async fn open(folder: &Path, meta: Arc<dyn Meta>, remote: &Arc<Flaky>, env: Env) -> (Arc<Store>, Tiers) {
    let disk = Arc::new(LocalDisk::new(folder));
    let store = Arc::new(Store::open(meta, disk, SealingKey([7; 32]), env).await.unwrap());
    let settings = Settings {
        data_folder: folder.into(),
        tiers: Tier::ALL.map(TierSettings::default_for),
        grace: GRACE,
        mount_cache_bytes: 0,
        secret_files: Vec::new(),
    };
    let backends = Vec::from(Tier::ALL.map(|_| Backend::new(remote.clone(), "memory")));
    (store.clone(), Tiers::on_backends(store, settings, backends).await.unwrap())
}

fn files_under(folder: &Path) -> usize {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { files_under(&path) } else { 1 }).sum()
}

/// Bytes that compress a little, and in which no two blocks are alike.
pub fn pattern(seed: u64, length: usize) -> Vec<u8> {
    (0..length.div_ceil(8) as u64).flat_map(|n| (n ^ (seed << 32)).to_le_bytes()).take(length).collect()
}

impl Rig {
    pub async fn new(seed: u64) -> Self {
        let (folder, (env, clock)) = (tempfile::tempdir().unwrap(), Env::simulated(seed));
        let meta: Arc<dyn Meta> = Arc::new(Embedded::start(MemoryEngine::default()).unwrap());
        let remote = Flaky::shared();
        let (store, tiers) = open(folder.path(), meta.clone(), &remote, env).await;
        let bucket = store.create_bucket("bucket", "owner", BucketConfig::default()).await.unwrap();
        Self { store, tiers, bucket, clock, remote, meta, folder }
    }

    pub async fn restart(&mut self) {
        let env = self.store.env().clone();
        (self.store, self.tiers) = open(self.folder.path(), self.meta.clone(), &self.remote, env).await;
        self.store.sweep().await.unwrap();
    }

    pub fn write(&self, class: StorageClass) -> Write {
        let mut write = Write::by_owner_of(&self.bucket);
        write.attributes.class = Some(class);
        write
    }

    pub async fn put(&self, key: &str, bytes: &[u8], class: StorageClass, is_encrypted: bool) {
        let source = is_encrypted.then_some(KeySource::Managed);
        let data_key = self.store.new_data_key(source.as_ref(), None).await.unwrap();
        let mut writer = self.store.body_writer(&[Algorithm::DEFAULT], data_key);
        writer.write(bytes).await.unwrap();
        self.store.put(&self.bucket, key, writer.finish().await.unwrap(), &self.write(class)).await.unwrap();
    }

    pub async fn object(&self, key: &str) -> Object {
        self.store.object(&self.bucket, key).await.unwrap().unwrap()
    }

    pub async fn delete(&self, key: &str) {
        self.store.delete(&self.bucket, key, &DeleteRequest::default()).await.unwrap();
    }

    pub async fn assert_holds(&self, key: &str, bytes: &[u8]) {
        let object = self.object(key).await;
        for range in [0..bytes.len(), bytes.len() / 3..bytes.len() / 2] {
            let read = self.store.read_bytes(&object, range.start as u64..range.end as u64).await.unwrap();
            assert!(read[..] == bytes[range], "{key} has other bytes");
        }
    }

    /// One round of every pass, with the grace between its halves. Failures are left for the next round.
    pub async fn round(&self) {
        self.store.store_reads().await.unwrap();
        while self.store.rescan().await.unwrap() {}
        self.store.age(0).await.unwrap();
        for tier in Tier::ALL {
            let _ = self.tiers.move_into(tier, 0).await;
        }
        self.clock.advance(GRACE);
        self.store.collect(GRACE).await.unwrap();
        for tier in Tier::ALL {
            let _ = self.tiers.clear(tier).await;
        }
    }

    pub async fn settle(&self) {
        for _ in 0..4 {
            self.round().await;
        }
        let usage = self.store.usage().await.unwrap();
        assert_eq!((usage.pending_moves, usage.pending_deletes), (0, 0));
    }

    /// The bytes on each tier.
    pub async fn bytes(&self) -> [u64; Tier::COUNT] {
        self.store.usage().await.unwrap().buckets[0].1.map(|amount| amount.bytes)
    }

    /// Every stored segment belongs to a body's placement.
    pub async fn assert_no_stray_segment(&self) {
        let listed: Vec<ObjectMeta> = self.remote.memory.list(None).try_collect().await.unwrap();
        let segments = listed.iter().filter(|object| object.location.filename() != Some("marker"));
        let placed: u64 = self.store.stored_bytes().await.unwrap().into_iter().sum();
        assert_eq!(segments.map(|object| object.size).sum::<u64>(), placed);
    }

    pub async fn assert_empty(&self) {
        self.assert_no_stray_segment().await;
        assert_eq!(files_under(self.folder.path()), 0);
        for space in *b"dgilmoqrvx~" {
            let rows = self.meta.scan_all(&KeyRange::prefix([space])).await.unwrap();
            assert!(rows.is_empty(), "rows are left under {}", char::from(space));
        }
    }
}
