//! Deleting files. History only suggests candidates: a file goes if it is inside the table's own location and
//! no table can reach it, which the store checks again in the commit that deletes it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{Catalog, CatalogError, Cleanup, Location, Result, Table, TableId};
use nunatak_files::ManifestFile;
use nunatak_meta::record::Versioned;
use nunatak_store::{DeleteRequest, ListQuery, StoreError};

/// Deletes in flight at once. They share syncs.
const CONCURRENT_DELETES: usize = 64;
const QUEUED_PER_STEP: usize = 1000;

pub fn may_delete_files(table: &TableMetadata) -> bool {
    table.properties.get("gc.enabled").is_none_or(|enabled| enabled.eq_ignore_ascii_case("true"))
}

/// A file that an interrupted run has already deleted leads nowhere.
fn unless_missing<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(CatalogError::MissingFile(_)) => Ok(T::default()),
        read => read,
    }
}

struct Sweeper<'a> {
    catalog: &'a Catalog,
    home: Location,
    /// `None` once it has been dropped.
    table: Option<&'a Table>,
    deleted: usize,
}

impl Sweeper<'_> {
    async fn unreachable(&self, mut paths: Vec<String>) -> Result<Vec<String>> {
        if let Some(table) = self.table.filter(|_| !paths.is_empty()) {
            let loaded = self.catalog.load(self.catalog.current(table).await?).await?;
            let reach = self.catalog.reach(&loaded).await?;
            paths.retain(|path| Location::parse(path).is_ok_and(|file| !reach.contains(&file)));
        }
        Ok(paths)
    }

    async fn delete(&mut self, paths: Vec<String>) -> Result<()> {
        let mut paths = self.unreachable(paths).await?;
        paths.retain(|path| Location::parse(path).is_ok_and(|file| self.home.contains(&file)));
        let files = self.catalog.files();
        let deletes = stream::iter(paths).map(|path| async move { files.delete(&path).await });
        let outcomes: Vec<bool> = deletes.buffer_unordered(CONCURRENT_DELETES).try_collect().await?;
        self.deleted += outcomes.into_iter().filter(|went| *went).count();
        Ok(())
    }

    /// Leaves before branches, so that after a crash what remains still leads to the rest.
    async fn sweep(&mut self, cleanup: Cleanup) -> Result<()> {
        let files = self.catalog.files();
        let bare = |path: String| (path.clone(), ManifestFile { path, ..ManifestFile::default() });
        let mut manifests: BTreeMap<_, _> = cleanup.manifests.into_iter().map(bare).collect();
        for list in &cleanup.manifest_lists {
            manifests.extend(
                unless_missing(files.list_at(list).await)?
                    .into_iter()
                    .map(|manifest| (manifest.path.clone(), manifest)),
            );
        }
        let going = self.unreachable(manifests.keys().cloned().collect()).await?;
        for paths in going.chunks(CONCURRENT_DELETES) {
            let mut named = BTreeSet::new();
            for path in paths {
                let entries = unless_missing(files.entries(&manifests[path]).await)?;
                named
                    .extend(entries.into_iter().filter(|entry| entry.is_live()).map(|entry| entry.file.path));
            }
            self.delete(named.into_iter().collect()).await?;
            self.delete(paths.to_vec()).await?;
        }
        self.delete([cleanup.manifest_lists, cleanup.files].concat()).await
    }
}

/// Works off what commits have queued for a table. Returns how many files went.
pub async fn run_queued(catalog: &Catalog, table: &Table) -> Result<usize> {
    let mut deleted = 0;
    loop {
        let queued = catalog.queued_cleanups(table.id, QUEUED_PER_STEP).await?;
        if queued.is_empty() {
            return Ok(deleted);
        }
        let mut all = Cleanup::default();
        queued.iter().for_each(|queued| all.extend(queued.cleanup.clone()));
        let loaded = catalog.load(catalog.current(table).await?).await?;
        if may_delete_files(&loaded.metadata) {
            let mut sweeper = Sweeper {
                catalog,
                home: Location::parse(&loaded.table.location)?,
                table: Some(table),
                deleted,
            };
            sweeper.sweep(all).await?;
            deleted = sweeper.deleted;
        }
        catalog.finish_cleanups(&queued).await?;
    }
}

/// Forgets a dropped table's queued work, and deletes its files if the drop asked for that.
pub async fn after_drop(catalog: &Catalog, id: TableId) -> Result<()> {
    loop {
        match catalog.queued_cleanups(id, QUEUED_PER_STEP).await? {
            queued if queued.is_empty() => break,
            queued => catalog.finish_cleanups(&queued).await?,
        }
    }
    let Some(dropped) = catalog.dropped(id).await?.filter(|dropped| dropped.purge) else { return Ok(()) };
    let home = Location::parse(&dropped.table.location)?;
    let last = match &dropped.table.metadata_location {
        Some(path) if !catalog.files().find_all(path).await?.is_empty() => {
            Some(catalog.load(Versioned { record: dropped.table.clone(), version: dropped.version }).await?)
        }
        _ => None,
    };
    match last {
        Some(last) if !may_delete_files(&last.metadata) => {}
        _ if home.is_assigned_in(&dropped.table.name.bucket) => empty_folder(catalog, &home).await?,
        // A location that the user chose may hold other things, so only what the table named goes.
        Some(last) => {
            let snapshots = || last.metadata.snapshots.iter();
            let mut sweeper = Sweeper { catalog, home, table: None, deleted: 0 };
            let cleanup = Cleanup {
                manifest_lists: snapshots().filter_map(|snapshot| snapshot.manifest_list.clone()).collect(),
                manifests: snapshots().flat_map(|snapshot| snapshot.manifests.clone()).collect(),
                files: last
                    .side_files()
                    .filter(|path| *path != last.metadata_location)
                    .map(Into::into)
                    .collect(),
            };
            sweeper.sweep(cleanup).await?;
            sweeper.delete(vec![last.metadata_location.clone()]).await?;
        }
        None => {}
    }
    tracing::info!(table = %dropped.table.name, "purged");
    catalog.forget_dropped(&dropped).await
}

/// Deletes every version in a folder, except what another table reaches or a lock holds.
async fn empty_folder(catalog: &Catalog, folder: &Location) -> Result<()> {
    let (store, prefix) = (&**catalog.store(), folder.folder());
    let bucket = &*match store.bucket(&folder.bucket).await {
        Err(StoreError::NoSuchBucket) => return Ok(()),
        bucket => bucket?,
    };
    let (mut after, mut after_version) = (String::new(), None);
    loop {
        let page = store
            .list_versions(bucket, &ListQuery { after: &after, ..ListQuery::all(&prefix) }, after_version)
            .await?;
        let next = page.next().map(|(key, last)| (key.to_owned(), last.map(|last| last.version_id())));
        let deletes = stream::iter(page.items).map(|listed| async move {
            let request =
                DeleteRequest { version: Some(listed.item.version_id()), ..DeleteRequest::default() };
            match store.delete(bucket, &listed.key, &request).await {
                Ok(_) | Err(StoreError::LiveFile(_) | StoreError::Locked(_)) => Ok(()),
                Err(error) => Err(error),
            }
        });
        deletes.buffer_unordered(CONCURRENT_DELETES).try_collect::<()>().await?;
        let Some(next) = next else { return Ok(()) };
        (after, after_version) = next;
    }
}
