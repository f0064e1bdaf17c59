//! Deleting files. History only suggests candidates: a file goes if it is inside the table's own location and
//! no table can reach it, which the store checks again in the commit that deletes it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{Catalog, CatalogError, Cleanup, Location, Result, Table};
use nunatak_files::ManifestFile;

/// Deletes in flight at once. They share syncs.
pub const CONCURRENT_DELETES: usize = 64;
pub const QUEUED_PER_STEP: usize = 1000;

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

pub struct Sweeper<'a> {
    catalog: &'a Catalog,
    home: Location,
    /// `None` once it has been dropped.
    table: Option<&'a Table>,
    deleted: usize,
}

impl<'a> Sweeper<'a> {
    pub fn new(catalog: &'a Catalog, home: Location, table: Option<&'a Table>) -> Self {
        Self { catalog, home, table, deleted: 0 }
    }

    async fn unreachable(&self, mut paths: Vec<String>) -> Result<Vec<String>> {
        if let Some(table) = self.table.filter(|_| !paths.is_empty()) {
            let loaded = self.catalog.load(self.catalog.current(table).await?).await?;
            let reach = self.catalog.reach(&loaded).await?;
            paths.retain(|path| Location::parse(path).is_ok_and(|file| !reach.contains(&file)));
        }
        Ok(paths)
    }

    pub async fn delete(&mut self, paths: Vec<String>) -> Result<()> {
        let mut paths = self.unreachable(paths).await?;
        paths.retain(|path| Location::parse(path).is_ok_and(|file| self.home.contains(&file)));
        let files = self.catalog.files();
        let deletes = stream::iter(paths).map(|path| async move { files.delete(&path).await });
        let outcomes: Vec<bool> = deletes.buffer_unordered(CONCURRENT_DELETES).try_collect().await?;
        self.deleted += outcomes.into_iter().filter(|went| *went).count();
        Ok(())
    }

    /// Leaves before branches, so that after a crash what remains still leads to the rest.
    pub async fn sweep(&mut self, cleanup: Cleanup) -> Result<()> {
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
            let mut sweeper = Sweeper::new(catalog, Location::parse(&loaded.table.location)?, Some(table));
            sweeper.sweep(all).await?;
            deleted += sweeper.deleted;
        }
        catalog.finish_cleanups(&queued).await?;
    }
}
