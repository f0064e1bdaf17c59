//! Reading and writing a table's files, through the store's own API.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use nunatak_files::rows::{Format, SourceFile, read_position_deletes};
use nunatak_files::{
    DataFile, FileContent, Manifest, ManifestEntry, ManifestFile, ParseTurn, check_json, read_manifest_list,
    weigh_json,
};
use nunatak_store::{
    Algorithm, BodyWriter, Bucket, DeleteRequest, KeySource, Object, Pin, Store, StoreError, Write,
};
use nunatak_table_metadata::view::ViewMetadata;
use nunatak_table_metadata::{Snapshot, TableMetadata};
use tokio::sync::Semaphore;

use crate::unwritten::UnwrittenList;
use crate::{CatalogError, FileRights, Location, Result, Table, delete_target};

/// The most that a metadata file, a manifest list or a manifest may hold.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// The memory that a metadata file may take once parsed.
pub const MAX_JSON_TREE_BYTES: usize = 1 << 30;
/// Counted in bytes of JSON.
const METADATA_CACHE_BYTES: u64 = 64 << 20;
const LIST_CACHE_BYTES: u64 = 8 << 20;
/// An append's manifest is read for its merge, its pins and a later fold.
const MANIFEST_CACHE_BYTES: u64 = 4 << 20;
const MOST_CACHED_MANIFEST_BYTES: usize = 64 << 10;
/// Files held and parsed at once. Even a small one can expand to the limits.
pub(crate) const CONCURRENT_PARSES: usize = 4;

#[derive(Clone)]
pub struct StoredFile {
    /// As the table spells it.
    pub path: String,
    pub location: Location,
    pub bucket: Arc<Bucket>,
    pub object: Object,
}

impl StoredFile {
    pub fn encryption(&self) -> Option<KeySource> {
        self.object.detail.encryption.as_ref().map(|encryption| encryption.source.clone())
    }

    fn cache_key(&self) -> CacheKey {
        (self.path.clone(), self.object.summary.etag.clone())
    }

    fn invalid(&self, cause: impl std::fmt::Display) -> CatalogError {
        CatalogError::Invalid(format!("{}: {cause}", self.path))
    }

    /// The right to write a table covers the files in `home` only if the catalog made that folder.
    pub(crate) fn require_nameable(&self, home: &Location, rights: &dyn FileRights) -> Result<()> {
        if home.contains(&self.location) {
            if self.bucket.config.holds_tables && home.is_assigned_in(&home.bucket) {
                return Ok(());
            }
            // Expiry and purge will delete it on the caller's behalf.
            if !rights.may_own(&self.bucket, &self.location.key) {
                return Err(CatalogError::Forbidden(format!(
                    "the caller may not read and write {}",
                    self.path
                )));
            }
        }
        self.require_readable(rights)
    }

    pub(crate) fn require_readable(&self, rights: &dyn FileRights) -> Result<()> {
        if rights.may_read(&self.bucket, &self.location.key, &self.object) {
            return Ok(());
        }
        Err(CatalogError::Forbidden(format!("the caller may not read {}", self.path)))
    }
}

#[derive(Clone)]
struct BySize;

/// A path and the ETag that it had.
type CacheKey = (String, String);

type Cache<T> = quick_cache::sync::Cache<CacheKey, (Arc<T>, u64), BySize>;

impl<T> quick_cache::Weighter<CacheKey, (T, u64)> for BySize {
    fn weight(&self, _: &CacheKey, (_, size): &(T, u64)) -> u64 {
        (*size).max(1)
    }
}

pub struct Files {
    store: Arc<Store>,
    metadata: Cache<TableMetadata>,
    lists: Cache<Vec<ManifestFile>>,
    small_manifests: Cache<Manifest>,
    parses: Semaphore,
}

impl Files {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            parses: Semaphore::new(CONCURRENT_PARSES),
            metadata: quick_cache::sync::Cache::with_weighter(32, METADATA_CACHE_BYTES, BySize),
            lists: quick_cache::sync::Cache::with_weighter(256, LIST_CACHE_BYTES, BySize),
            small_manifests: quick_cache::sync::Cache::with_weighter(512, MANIFEST_CACHE_BYTES, BySize),
        }
    }

    /// The objects that exist under the keys that `path` may mean.
    pub async fn find_all(&self, path: &str) -> Result<Vec<StoredFile>> {
        let Ok(location) = Location::parse(path) else { return Ok(Vec::new()) };
        let bucket = match self.store.bucket(&location.bucket).await {
            Err(StoreError::NoSuchBucket) => return Ok(Vec::new()),
            bucket => bucket?,
        };
        let mut found = Vec::new();
        for key in location.keys().into_iter().filter(|key| key.len() <= nunatak_store::limits::MAX_KEY_BYTES)
        {
            if let Some(object) = self.store.object(&bucket, &key).await? {
                let location = Location { bucket: location.bucket.clone(), key };
                found.push(StoredFile { path: path.into(), location, bucket: bucket.clone(), object });
            }
        }
        Ok(found)
    }

    pub async fn find(&self, path: &str) -> Result<StoredFile> {
        self.find_all(path).await?.into_iter().next().ok_or_else(|| CatalogError::MissingFile(path.into()))
    }

    /// A file that a commit to the table at `home` names.
    pub(crate) async fn find_nameable(
        &self,
        path: &str,
        home: &Location,
        rights: &dyn FileRights,
    ) -> Result<StoredFile> {
        let file = self.find(path).await?;
        file.require_nameable(home, rights)?;
        Ok(file)
    }

    async fn parse<T: Send + 'static>(
        &self,
        file: &StoredFile,
        parse: impl FnOnce(Bytes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if file.object.summary.size > MAX_FILE_BYTES {
            return Err(file.invalid("the file is larger than 256 MiB"));
        }
        let _permit = self.parses.acquire().await;
        let bytes = match self.store.read_bytes(&file.object, 0..file.object.summary.size).await {
            Err(error @ StoreError::CustomerKeyMissing) => return Err(file.invalid(error)),
            bytes => bytes?,
        };
        let parsed = tokio::task::spawn_blocking(|| parse(bytes)).await.map_err(StoreError::from)?;
        parsed.map_err(|error| file.invalid(error))
    }

    /// The table location that a metadata file states.
    pub async fn location_in(&self, path: &str) -> Result<Location> {
        Location::parse(&self.metadata(path).await?.location)
    }

    pub(crate) async fn metadata(&self, path: &str) -> Result<Arc<TableMetadata>> {
        self.read_metadata(&self.find(path).await?).await
    }

    pub(crate) async fn read_metadata(&self, file: &StoredFile) -> Result<Arc<TableMetadata>> {
        let key = file.cache_key();
        if let Some((metadata, _)) = self.metadata.get(&key) {
            return Ok(metadata);
        }
        let parse =
            |bytes| gunzip(bytes).and_then(|json| Ok((Arc::new(parse_metadata(&json)?), json.len() as u64)));
        let parsed = self.parse(file, parse).await?;
        self.metadata.insert(key, parsed.clone());
        Ok(parsed.0)
    }

    pub(crate) async fn read_view(&self, file: &StoredFile) -> Result<ViewMetadata> {
        self.parse(file, |bytes| Ok(ViewMetadata::parse(&gunzip(bytes)?)?)).await
    }

    pub(crate) async fn read_list(&self, list: &StoredFile) -> Result<Vec<ManifestFile>> {
        let key = list.cache_key();
        if let Some((manifests, _)) = self.lists.get(&key) {
            return Ok(manifests.to_vec());
        }
        let manifests = self.parse(list, |bytes| Ok(read_manifest_list(bytes)?)).await?;
        self.remember_list(key, manifests.clone());
        Ok(manifests)
    }

    fn remember_list(&self, key: CacheKey, manifests: Vec<ManifestFile>) {
        let size = |manifest: &ManifestFile| {
            let summaries = manifest.partitions.iter().flatten();
            let bounds = summaries.flat_map(|summary| [&summary.lower_bound, &summary.upper_bound]);
            let held =
                bounds.chain([&manifest.key_metadata]).map(|bytes| 40 + bytes.as_ref().map_or(0, Bytes::len));
            size_of::<ManifestFile>() + manifest.path.len() + held.sum::<usize>()
        };
        let bytes = key.0.len() + manifests.iter().map(size).sum::<usize>();
        self.lists.insert(key, (Arc::new(manifests), bytes as u64));
    }

    pub(crate) async fn write_list(&self, list: UnwrittenList, pin: Pin) -> Result<()> {
        let object = self.write(&list.location, &list.bytes, list.encryption.as_ref(), Some(pin)).await?;
        self.remember_list((list.path, object.summary.etag), list.manifests);
        Ok(())
    }

    pub async fn list_at(&self, path: &str) -> Result<Vec<ManifestFile>> {
        self.read_list(&self.find(path).await?).await
    }

    /// Early snapshots of format 1 name their manifests directly, and say nothing else about them.
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        match &snapshot.manifest_list {
            Some(list) => self.list_at(list).await,
            None => Ok(snapshot
                .manifests
                .iter()
                .map(|path| ManifestFile { path: path.clone(), ..ManifestFile::default() })
                .collect()),
        }
    }

    pub(crate) async fn read_entries(
        &self,
        file: &StoredFile,
        manifest: &ManifestFile,
    ) -> Result<Vec<ManifestEntry>> {
        let key = file.cache_key();
        if let Some((parsed, _)) = self.small_manifests.get(&key) {
            return Manifest::clone(&parsed)
                .into_entries(manifest)
                .map_err(|error| file.invalid(CatalogError::from(error)));
        }
        let manifest = manifest.clone();
        let read = move |bytes| {
            let parsed = Manifest::parse(bytes)?;
            let small = (parsed.memory_bytes() <= MOST_CACHED_MANIFEST_BYTES).then(|| parsed.clone());
            Ok((parsed.into_entries(&manifest)?, small))
        };
        let (entries, small) = self.parse(file, read).await?;
        if let Some(parsed) = small {
            let bytes = key.0.len() + parsed.memory_bytes();
            self.small_manifests.insert(key, (Arc::new(parsed), bytes as u64));
        }
        Ok(entries)
    }

    pub async fn entries(&self, manifest: &ManifestFile) -> Result<Vec<ManifestEntry>> {
        self.read_entries(&self.find(&manifest.path).await?, manifest).await
    }

    /// The data files that position deletes name. A file that cannot be read names none.
    pub(crate) async fn delete_targets(&self, deletes: &DataFile) -> Result<Vec<String>> {
        let (target, format) = (delete_target(deletes), Format::named(&deletes.format));
        let is_unknown = target.is_none() && deletes.content == FileContent::PositionDeletes;
        let Some(format) = format.filter(|_| is_unknown) else { return Ok(target.into_iter().collect()) };
        let read = move |bytes| {
            let file = SourceFile { source: Arc::new(bytes), format, rows: None, constants: Vec::new() };
            Ok(read_position_deletes(&file, |_| true)?.into_keys().collect())
        };
        match async { self.parse(&self.find(&deletes.path).await?, read).await }.await {
            Err(CatalogError::Invalid(_) | CatalogError::MissingFile(_)) => Ok(Vec::new()),
            targets => targets,
        }
    }

    /// Starts a file under `encryption`, or else under its bucket's default.
    pub async fn writer(&self, location: &Location, encryption: Option<&KeySource>) -> Result<BodyWriter> {
        let bucket = self.store.bucket(&location.bucket).await?;
        let key = self.store.new_data_key(encryption.or(bucket.config.encryption.as_ref()), None).await?;
        Ok(self.store.body_writer(&[Algorithm::DEFAULT], key))
    }

    pub async fn publish(&self, location: &Location, writer: BodyWriter, pin: Option<Pin>) -> Result<Object> {
        let bucket = self.store.bucket(&location.bucket).await?;
        Ok(self
            .store
            .put(
                &bucket,
                &location.key,
                writer.finish().await?,
                &Write { pin, ..Write::by_owner_of(&bucket) },
            )
            .await?)
    }

    pub async fn write(
        &self,
        location: &Location,
        bytes: &[u8],
        encryption: Option<&KeySource>,
        pin: Option<Pin>,
    ) -> Result<Object> {
        let mut writer = self.writer(location, encryption).await?;
        writer.write(bytes).await?;
        self.publish(location, writer, pin).await
    }

    /// The file is born pinned, under the table's encryption or else that of the file before it.
    pub(crate) async fn write_metadata(
        &self,
        location: &Location,
        metadata: &Arc<TableMetadata>,
        table: &Table,
        pin: Pin,
    ) -> Result<()> {
        let json = metadata.to_json();
        if json.len() as u64 > MAX_FILE_BYTES {
            return Err(CatalogError::Invalid("the table's metadata would be larger than 256 MiB".into()));
        }
        // What is written must load again.
        check_json(&json, MAX_JSON_TREE_BYTES)?;
        let previous = match &table.metadata_location {
            Some(path) => Some(self.find(path).await?),
            None => None,
        };
        let encryption = table.encryption.clone().or_else(|| previous.as_ref()?.encryption());
        let object = self.write(location, &json, encryption.as_ref(), Some(pin)).await?;
        self.metadata
            .insert((location.to_string(), object.summary.etag), (metadata.clone(), json.len() as u64));
        previous
            .into_iter()
            .for_each(|file| drop(self.metadata.remove(&(file.path, file.object.summary.etag))));
        Ok(())
    }

    /// Deletes what `path` names unless a table, a lock or a mount keeps it. Returns whether anything went.
    pub async fn delete(&self, path: &str) -> Result<bool> {
        let Some(file) = self.find_all(path).await?.into_iter().next() else { return Ok(false) };
        match self.store.delete(&file.bucket, &file.location.key, &DeleteRequest::default()).await {
            Err(StoreError::LiveFile(_) | StoreError::Locked(_) | StoreError::ReadOnly) => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    /// Removes files that were written for a commit that did not land. A failure only leaves a stray file.
    pub async fn discard(&self, paths: &[String]) {
        for path in paths {
            if let Err(error) = self.delete(path).await {
                tracing::warn!(path, %error, "an unused file was left behind");
            }
        }
    }
}

/// Parsing makes a manifest several times larger.
pub(crate) fn may_be_cached(manifest: &ManifestFile) -> bool {
    manifest.length <= MOST_CACHED_MANIFEST_BYTES as i64 / 4
}

/// Blocks while other heavy parses run.
pub(crate) fn parse_metadata(json: &[u8]) -> Result<TableMetadata> {
    let _turn = ParseTurn::take(weigh_json(json, MAX_JSON_TREE_BYTES)?);
    Ok(TableMetadata::parse(json)?)
}

/// The JSON of a metadata file, which may be compressed.
pub fn gunzip(bytes: Bytes) -> Result<Bytes> {
    let json = if bytes.starts_with(&[0x1f, 0x8b]) { inflate(&bytes)? } else { bytes };
    check_json(&json, MAX_JSON_TREE_BYTES)?;
    Ok(json)
}

fn inflate(gzipped: &[u8]) -> Result<Bytes> {
    let mut json = Vec::new();
    match flate2::read::GzDecoder::new(gzipped).take(MAX_FILE_BYTES + 1).read_to_end(&mut json) {
        Ok(size) if size as u64 <= MAX_FILE_BYTES => Ok(json.into()),
        Ok(_) => Err(CatalogError::Invalid("the file expands to more than 256 MiB".into())),
        Err(error) => Err(CatalogError::Invalid(error.to_string())),
    }
}
