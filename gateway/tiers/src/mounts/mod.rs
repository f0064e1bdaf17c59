//! Existing buckets and folders, shown as read-only buckets.

mod cache;
mod folder;
mod page;
mod remote;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use nunatak_meta::SealingKey;
use nunatak_store::config::{BucketConfig, Mount};
use nunatak_store::{
    BucketRecord, ListQuery, MOUNT_CHUNK_BYTES, MountedBytes, MountedObject, Result, SourceObject, Store,
    StoreError,
};
use tokio::task::spawn_blocking;

use crate::address::{Cloud, invalid};
use crate::{Address, Settings};
use cache::Cache;
use folder::Folder;
use page::Page;

const CACHED_CLIENTS: usize = 256;
const MAX_ADDRESS_BYTES: usize = 16 << 10;

#[derive(Clone)]
enum Source {
    Folder(Arc<Folder>),
    Cloud(Arc<Cloud>),
}

/// Why a source gave no answer.
enum Failure {
    Changed,
    Down(String),
}

type Outcome<T> = std::result::Result<T, Failure>;

impl Failure {
    fn down(cause: impl std::fmt::Display) -> Self {
        Self::Down(cause.to_string())
    }

    /// The cause goes only to the log: it may name hosts and paths.
    fn of(self, bucket: &str) -> StoreError {
        let Self::Down(cause) = self else { return StoreError::SourceGone };
        tracing::warn!(bucket, cause, "the source of a mount is unavailable");
        StoreError::PlaceDown(format!("the source of the mount {bucket}"))
    }
}

impl Source {
    async fn list(self, page: Page) -> Outcome<Page> {
        match self {
            Self::Folder(folder) => spawn_blocking(move || folder.list(page)).await.map_err(Failure::down)?,
            Self::Cloud(cloud) => remote::list(&cloud, page).await,
        }
    }
}

pub struct Mounts {
    key: SealingKey,
    /// What no folder may hold or lie in.
    private: Vec<PathBuf>,
    /// By bucket id. A mount's address never changes.
    sources: quick_cache::sync::Cache<u64, Source>,
    cache: Cache,
}

impl Mounts {
    pub(crate) fn open(settings: &Settings, key: SealingKey) -> Result<Self> {
        let mut private = settings.secret_files.clone();
        private.push(settings.data_folder.clone());
        for address in settings.tiers.iter().filter_map(|tier| tier.address.as_ref()) {
            private.extend(address.folder()?);
        }
        let cache = Cache::open(settings.cache_folder(), settings.mount_cache_bytes)?;
        Ok(Self { key, private, sources: quick_cache::sync::Cache::new(CACHED_CLIENTS), cache })
    }

    fn connect(&self, address: &Address) -> Result<Source> {
        Ok(match address.folder()? {
            Some(root) => Source::Folder(Arc::new(Folder::open(&root, &self.private)?)),
            None => Source::Cloud(Arc::new(address.cloud()?)),
        })
    }

    /// Makes the bucket, once its source has answered a listing.
    pub async fn add(&self, store: &Store, name: &str, owner: &str, address: Address) -> Result<()> {
        let options = serde_json::to_vec(&address.options).map_err(invalid)?;
        if address.url.len() + options.len() > MAX_ADDRESS_BYTES {
            return Err(invalid("a mount's URL and options are larger than 16 KiB"));
        }
        let page = Page::new(ListQuery { prefix: "", delimiter: "/", after: "", limit: 1 });
        if let Err(Failure::Down(cause)) = self.connect(&address)?.list(page).await {
            return Err(invalid(format!("{} cannot be listed: {cause}", address.url)));
        }
        let sealed_options = hex::encode(self.key.seal(store.env(), address.url.as_bytes(), &options));
        let mount = Some(Mount { url: address.url, sealed_options });
        store.create_bucket(name, owner, BucketConfig { mount, ..BucketConfig::default() }).await.map(drop)
    }

    fn source(&self, bucket: &BucketRecord) -> Result<Source> {
        if let Some(source) = self.sources.get(&bucket.id) {
            return Ok(source);
        }
        let Mount { url, sealed_options } = bucket.config.mount.clone().ok_or(StoreError::NoSuchBucket)?;
        let opened =
            hex::decode(sealed_options).ok().and_then(|sealed| self.key.open(url.as_bytes(), &sealed));
        let options = opened
            .and_then(|json| serde_json::from_slice(&json).ok())
            .ok_or_else(|| StoreError::Damaged("the master key does not open a mount's options".into()))?;
        let source =
            self.connect(&Address { url, options }).map_err(|error| Failure::down(error).of(&bucket.name))?;
        self.sources.insert(bucket.id, source.clone());
        Ok(source)
    }

    async fn read_cached(&self, cloud: &Cloud, object: &MountedObject, range: Range<u64>) -> Outcome<Bytes> {
        if !self.cache.is_on() || object.source.validator.is_none() {
            return remote::read(cloud, object, range).await;
        }
        let start = range.start - range.start % MOUNT_CHUNK_BYTES;
        let name = (object.bucket.id, object.key.clone(), object.source.etag.clone(), start);
        let chunk = match self.cache.get(&name).await {
            Some(chunk) => chunk,
            None => {
                let end = object.source.size.min(start + MOUNT_CHUNK_BYTES);
                let chunk = remote::read(cloud, object, start..end).await?;
                self.cache.put(name, chunk.clone()).await;
                chunk
            }
        };
        let wanted = (range.start - start) as usize..(range.end - start) as usize;
        if wanted.end > chunk.len() { Err(Failure::Changed) } else { Ok(chunk.slice(wanted)) }
    }
}

#[async_trait]
impl MountedBytes for Mounts {
    async fn find(&self, bucket: &BucketRecord, key: &str) -> Result<Option<SourceObject>> {
        // No source can hold such a key, and a folder must not follow it.
        if key.split('/').any(|segment| matches!(segment, "" | "." | "..")) || key.contains('\0') {
            return Ok(None);
        }
        let found = match self.source(bucket)? {
            Source::Folder(folder) => {
                let key = key.to_owned();
                spawn_blocking(move || folder.find(&key)).await?
            }
            Source::Cloud(cloud) => remote::find(&cloud, key).await,
        };
        found.map_err(|failure| failure.of(&bucket.name))
    }

    async fn list(
        &self,
        bucket: &BucketRecord,
        query: ListQuery<'_>,
    ) -> Result<Vec<(String, Option<SourceObject>)>> {
        let page = self.source(bucket)?.list(Page::new(query)).await;
        page.map(Page::into_entries).map_err(|failure| failure.of(&bucket.name))
    }

    async fn read(&self, object: &MountedObject, range: Range<u64>) -> Result<Bytes> {
        let bytes = match self.source(&object.bucket)? {
            Source::Folder(folder) => {
                let (key, etag) = (object.key.clone(), object.source.etag.clone());
                spawn_blocking(move || folder.read(&key, &etag, range)).await?
            }
            Source::Cloud(cloud) => self.read_cached(&cloud, object, range).await,
        };
        bytes.map_err(|failure| failure.of(&object.bucket.name))
    }
}
