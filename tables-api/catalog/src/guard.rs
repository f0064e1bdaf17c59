//! No file that a table can reach is deleted: commits check and pin what they name, and the store asks here
//! before it deletes or overwrites a pinned file.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use nunatak_files::{DELETED_PATH_ID, DataFile, FileContent, ManifestContent, ManifestFile, Metrics, Status};
use nunatak_meta::{MetaError, Txn, record};
use nunatak_store::{Bucket, LiveFiles, Object, Pin, StorageClass, StoreError};
use nunatak_table_metadata::{Snapshot, TableMetadata};

use crate::unwritten::UnwrittenLists;
use crate::{
    Catalog, CatalogError, Loaded, Location, Result, StoredFile, Table, TableId, keys, may_have_live_files,
};

/// Pins in flight at once. They share syncs.
const CONCURRENT_PINS: usize = 512;
/// Files being looked up at once. On a mount, each is a request.
const CONCURRENT_LOOKUPS: usize = 32;

/// What the author of a commit may do with objects. A table must not become a way to reach a file that its
/// author could not read.
pub trait FileRights: Send + Sync {
    fn may_read(&self, bucket: &Bucket, key: &str, object: &Object) -> bool;
    /// Whether everything under `prefix` may be read, written and deleted.
    fn may_own(&self, bucket: &Bucket, prefix: &str) -> bool;
}

/// The rights of the server's own work.
pub struct Unrestricted;

impl FileRights for Unrestricted {
    fn may_read(&self, _: &Bucket, _: &str, _: &Object) -> bool {
        true
    }

    fn may_own(&self, _: &Bucket, _: &str) -> bool {
        true
    }
}

/// An object as it was when a commit checked it.
pub(crate) struct Named {
    bucket: Arc<Bucket>,
    key: String,
    etag: String,
}

impl Named {
    pub fn address(&self) -> (&str, &str) {
        (&self.bucket.name, &self.key)
    }
}

/// The one data file that a position delete file or deletion vector is about, where its entry says so.
pub fn delete_target(deletes: &DataFile) -> Option<String> {
    let Metrics { lower_bounds, upper_bounds, .. } = &deletes.metrics;
    let [lower, upper] =
        [lower_bounds, upper_bounds].map(|bounds| bounds.iter().find(|(id, _)| *id == DELETED_PATH_ID));
    let from_bounds = || {
        let path = str::from_utf8(&lower.filter(|_| lower == upper)?.1).ok()?;
        // Bounds may be cut short, and then name no file.
        [".parquet", ".orc", ".avro"].iter().any(|ending| path.ends_with(ending)).then(|| path.to_owned())
    };
    deletes
        .referenced_data_file
        .clone()
        .or_else(from_bounds)
        .filter(|_| deletes.content == FileContent::PositionDeletes)
}

impl From<&StoredFile> for Named {
    fn from(file: &StoredFile) -> Self {
        Self {
            bucket: file.bucket.clone(),
            key: file.location.key.clone(),
            etag: file.object.summary.etag.clone(),
        }
    }
}

/// Collects the files that new metadata names and its base is not known to reach.
struct Survey<'a> {
    catalog: &'a Catalog,
    unwritten: &'a UnwrittenLists,
    home: Location,
    rights: &'a dyn FileRights,
    /// Files that are pinned or noted.
    seen: HashSet<String>,
    /// Lists and manifests whose contents are, too. Naming a file in another role does not make it one.
    surveyed: HashSet<String>,
    named: Vec<Named>,
}

impl Survey<'_> {
    /// Checks and notes a file. Returns `None` if it has been seen.
    async fn name(&mut self, path: &str) -> Result<Option<StoredFile>> {
        if !self.seen.insert(path.into()) {
            return Ok(None);
        }
        let meanings = self.catalog.files.find_all(path).await?;
        self.note(path, meanings).map(Some)
    }

    /// Checks and notes each object that `path` may mean, and gives the first.
    fn note(&mut self, path: &str, meanings: Vec<StoredFile>) -> Result<StoredFile> {
        for file in &meanings {
            file.require_nameable(&self.home, self.rights)?;
            self.named.push(file.into());
        }
        meanings.into_iter().next().ok_or_else(|| CatalogError::MissingFile(path.into()))
    }

    /// As [`Self::name`] for a list or a manifest. Returns `None` if its contents have been surveyed.
    async fn open(&mut self, path: &str) -> Result<Option<StoredFile>> {
        if !self.surveyed.insert(path.into()) {
            return Ok(None);
        }
        self.seen.remove(path);
        self.name(path).await
    }

    /// As [`Self::name`] for data, delete and statistics files, which are checked only if the settings say so.
    /// Each path comes with its stated size.
    async fn contents(&mut self, mut paths: Vec<(&str, Option<i64>)>) -> Result<()> {
        let (files, is_checked) = (&self.catalog.files, self.catalog.settings.check_files);
        paths.retain(|(path, _)| self.seen.insert((*path).to_owned()));
        let lookups = stream::iter(0..paths.len()).map(|at| files.find_all(paths[at].0));
        let mut found = lookups.buffered(CONCURRENT_LOOKUPS).enumerate();
        while let Some((at, meanings)) = found.next().await {
            let (path, stated) = paths[at];
            match (self.note(path, meanings?).map(|file| file.object.summary.size as i64), stated) {
                (Err(CatalogError::MissingFile(_)), _) if !is_checked => {}
                (Ok(size), Some(stated)) if is_checked && size != stated => {
                    return Err(CatalogError::Invalid(format!(
                        "the file {path} has {size} bytes, not {stated}"
                    )));
                }
                (noted, _) => _ = noted?,
            }
        }
        Ok(())
    }

    /// Deletes of a file that has been rewritten would leave their rows alive in its successor.
    async fn require_live(&self, mut targets: HashSet<String>, manifests: &[ManifestFile]) -> Result<()> {
        for manifest in manifests.iter().filter(|manifest| manifest.content == ManifestContent::Data) {
            if targets.is_empty() {
                break;
            }
            let entries = self.catalog.files.entries(manifest).await?;
            entries
                .iter()
                .filter(|entry| entry.is_live())
                .for_each(|entry| _ = targets.remove(&entry.file.path));
        }
        let refuse = |path| {
            Err(CatalogError::Invalid(format!(
                "position deletes name {path}, which is not live in the snapshot"
            )))
        };
        targets.into_iter().next().map_or(Ok(()), refuse)
    }

    async fn snapshot(&mut self, snapshot: &Snapshot, parent: Option<&Arc<Snapshot>>) -> Result<()> {
        let files = &self.catalog.files;
        let manifests = match &snapshot.manifest_list {
            Some(list) if let Some(manifests) = self.unwritten.get(list) => manifests.to_vec(),
            Some(list) => match self.open(list).await? {
                Some(list) => files.read_list(&list).await?,
                None => return Ok(()),
            },
            None => files.manifests(snapshot).await?,
        };
        let inherited = match parent {
            Some(parent) => self.unwritten.manifests(files, parent).await?,
            None => Vec::new(),
        };
        self.surveyed.extend(inherited.iter().map(|manifest| manifest.path.clone()));
        let kept: HashSet<_> = manifests.iter().map(|manifest| &manifest.path).collect();
        let mut replaced: Vec<&ManifestFile> =
            inherited.iter().filter(|manifest| !kept.contains(&manifest.path)).collect();

        let mut targets = HashSet::new();
        for manifest in &manifests {
            let Some(file) = self.open(&manifest.path).await? else { continue };
            let entries = files.read_entries(&file, manifest).await?;
            // Engines and maintenance drop a manifest that is listed as empty.
            if !may_have_live_files(manifest) && entries.iter().any(|entry| entry.is_live()) {
                return Err(CatalogError::Invalid(format!(
                    "{} is listed as empty and is not",
                    manifest.path
                )));
            }
            // Entries carried over from the parent's manifests are pinned already.
            if entries.iter().any(|entry| entry.status == Status::Existing) {
                for manifest in std::mem::take(&mut replaced) {
                    let entries = files.entries(manifest).await?.into_iter();
                    self.seen.extend(entries.filter(|entry| entry.is_live()).map(|entry| entry.file.path));
                }
            }
            let paths: Vec<(&str, Option<i64>)> = entries
                .iter()
                .filter(|entry| entry.is_live())
                .map(|entry| (entry.file.path.as_str(), Some(entry.file.size)))
                .collect();
            self.contents(paths).await?;
            for entry in entries.iter().filter(|entry| entry.is_live()) {
                // A table that is registered, or a rewrite, may carry deletes that have long been dangling.
                if entry.status == Status::Added && parent.is_some() && snapshot.operation() != "replace" {
                    targets.extend(files.delete_targets(&entry.file).await?);
                }
            }
        }
        if !self.catalog.settings.check_files {
            return Ok(());
        }
        self.require_live(targets, &manifests).await
    }
}

impl Catalog {
    pub(crate) async fn newly_named(
        &self,
        base: Option<&Loaded>,
        new: &TableMetadata,
        rights: &dyn FileRights,
    ) -> Result<Vec<Named>> {
        self.newly_named_beside(&UnwrittenLists::default(), base, new, rights).await
    }

    pub(crate) async fn newly_named_beside(
        &self,
        unwritten: &UnwrittenLists,
        base: Option<&Loaded>,
        new: &TableMetadata,
        rights: &dyn FileRights,
    ) -> Result<Vec<Named>> {
        let home = Location::parse(&new.location)?;
        let mut survey = Survey {
            catalog: self,
            unwritten,
            home,
            rights,
            seen: HashSet::new(),
            surveyed: HashSet::new(),
            named: Vec::new(),
        };
        let old = base.map(|base| &*base.metadata);
        survey.seen.extend(base.into_iter().flat_map(|base| base.side_files()).map(String::from));

        let identity =
            |snapshot: &Arc<Snapshot>| (snapshot.manifest_list.clone(), snapshot.manifests.clone());
        let old_snapshots = old.map_or(&[][..], |old| &old.snapshots);
        let shared =
            old_snapshots.iter().zip(&new.snapshots).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
        let known: HashSet<_> = old_snapshots[shared..].iter().map(identity).collect();
        for snapshot in new.snapshots[shared..].iter().filter(|snapshot| !known.contains(&identity(snapshot)))
        {
            survey.snapshot(snapshot, snapshot.parent_snapshot_id.and_then(|id| old?.snapshot(id))).await?;
        }
        let attached: Vec<(&str, Option<i64>)> = new.attached_paths().map(|path| (path, None)).collect();
        survey.contents(attached).await?;
        for entry in &new.metadata_log {
            match survey.name(&entry.metadata_file).await {
                // A table that comes from elsewhere may have lost its old metadata, which no reader needs.
                Ok(_) | Err(CatalogError::MissingFile(_) | CatalogError::Invalid(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(survey.named)
    }

    pub(crate) async fn pin_all(&self, pin: Pin, named: &[Named]) -> Result<()> {
        let pin_one = |at: usize| async move {
            let Named { bucket, key, etag } = &named[at];
            self.store.pin(bucket, key, etag, pin).await.map_err(|error| match error {
                StoreError::NoSuchBucket | StoreError::NoSuchKey | StoreError::PreconditionFailed => {
                    CatalogError::Invalid(format!(
                        "the file s3://{}/{key} changed during the commit",
                        bucket.name
                    ))
                }
                StoreError::Archived => CatalogError::Invalid(format!(
                    "the file s3://{}/{key} is archived; restore it and copy it to a warmer class",
                    bucket.name
                )),
                error => error.into(),
            })
        };
        named.iter().for_each(|named| self.activity.note_named(&named.bucket.name, &named.key));
        stream::iter(0..named.len()).map(pin_one).buffer_unordered(CONCURRENT_PINS).try_collect().await
    }

    async fn holder_of(&self, pin: Pin, file: &Location) -> Result<Option<String>> {
        let id = TableId::from_bytes(pin.table);
        loop {
            let pointer = self.pointers.get(&keys::pointer(id)).await?;
            let version = pointer.as_ref().map(|entry| entry.version);
            let could_swap = version == pin.base && (version.is_some() || self.dropped(id).await?.is_none());
            if could_swap {
                // Rewriting the pointer as it is fails the pinning commit's swap. Its retry pins again.
                let value =
                    pointer.map_or_else(|| record::encode(&None::<Table>).into(), |entry| entry.value);
                let mut fence = Txn::new();
                fence.expect(keys::pointer(id), version).put(keys::pointer(id), value);
                match self.pointers.commit(fence).await {
                    Ok(_) | Err(MetaError::Conflict) => continue,
                    Err(error) => return Err(error.into()),
                }
            }
            let table = self.table_by_id(id).await?.filter(|table| table.metadata_location.is_some());
            let Some(table) = table else { return Ok(None) };
            let loaded = self.load(table).await?;
            return Ok(self.reach(&loaded).await?.contains(file).then(|| loaded.table.name.to_string()));
        }
    }
}

#[async_trait]
impl LiveFiles for Catalog {
    async fn restorable(&self, pin: Pin) -> Result<Option<String>, StoreError> {
        let dropped = self.dropped(TableId::from_bytes(pin.table)).await.map_err(|error| match error {
            CatalogError::Store(error) => error,
            error => StoreError::Damaged(error.to_string()),
        })?;
        Ok(dropped.filter(|dropped| !dropped.is_condemned).map(|dropped| dropped.table.name.to_string()))
    }

    async fn class_of(&self, bucket: &str, key: &str) -> Result<Option<StorageClass>, StoreError> {
        let folder =
            Location { bucket: bucket.into(), key: key.split('/').next().unwrap_or_default().into() };
        if !folder.is_assigned_in(bucket) {
            return Ok(None);
        }
        match self.table_at(&folder).await {
            Ok(table) => Ok(table.map(|table| table.storage_class.unwrap_or_default())),
            Err(CatalogError::Store(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn holder(&self, pin: Pin, bucket: &str, key: &str) -> Result<Option<String>, StoreError> {
        self.holder_of(pin, &Location { bucket: bucket.into(), key: key.into() }).await.map_err(|error| {
            match error {
                CatalogError::Store(error) => error,
                error => {
                    StoreError::Damaged(format!("a table that may need this file cannot be read: {error}"))
                }
            }
        })
    }
}
