//! Deleting, for good, the object versions that hold erased rows and that the table no longer reaches.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::{Catalog, Loaded, Location, Result};
use nunatak_files::ManifestFile;
use nunatak_scan::Matching;
use nunatak_store::{Bucket, DeleteRequest, ListQuery, Listed, Object, Pin, StoreError, Summary, VersionId};

use super::taint::Taint;
use crate::cleanup::CONCURRENT_DELETES;
use crate::orphans::own_folders;
use crate::run::{Run, Trigger};
use crate::versions::Versions;

type Doomed = Vec<(Location, VersionId)>;

pub struct Remains<'a> {
    catalog: &'a Catalog,
    table: &'a Loaded,
    taint: &'a Taint,
    home: Location,
    bucket: Arc<Bucket>,
    /// The keys in the table's bucket that are known to be tainted.
    known: HashSet<String>,
}

impl<'a> Remains<'a> {
    pub async fn new<'r: 'a>(run: &Run<'r>, table: &'a Loaded, taint: &'a Taint) -> Result<Self> {
        let home = Location::parse(&table.table.location)?;
        let files = taint.paths().filter_map(|path| Location::parse(path).ok());
        Ok(Self {
            catalog: run.catalog,
            table,
            taint,
            bucket: run.catalog.store().bucket(&home.bucket).await?,
            known: files.filter(|file| home.contains(file)).flat_map(|file| file.keys()).collect(),
            home,
        })
    }

    /// Returns how many versions went.
    pub async fn delete(&self, run: &mut Run<'_>) -> Result<usize> {
        let (store, mut deleted) = (self.catalog.store(), 0);
        for folder in own_folders(&self.home) {
            let mut versions = Versions::under(store, &self.bucket, &folder);
            while let Some(page) = versions.next_page().await? {
                let doomed = self.holding_rows(run, page).await?;
                deleted += self.delete_all(run, doomed).await?;
            }
        }
        for folder in own_folders(&self.home) {
            let mut versions = Versions::under(store, &self.bucket, &folder);
            while let Some(page) = versions.next_page().await? {
                let (markers, lists) = self.left_over(page).await?;
                self.delete_all(run, markers).await?;
                deleted += self.delete_all(run, lists).await?;
            }
        }
        Ok(deleted)
    }

    async fn holding_rows(&self, run: &mut Run<'_>, versions: Vec<Listed<Summary>>) -> Result<Doomed> {
        let mut doomed = Vec::new();
        for version in versions.into_iter().filter(|version| !version.item.is_delete_marker) {
            let file = Location { bucket: self.home.bucket.clone(), key: version.key.clone() };
            let is_live = version.is_latest && self.catalog.reach(self.table).await?.contains(&file);
            let id = version.item.version_id();
            let Some(object) = self.catalog.store().version(&self.bucket, &file.key, Some(id)).await? else {
                continue;
            };
            let is_doomed = if is_live {
                // A dry run has removed no snapshot, so the files that would go are still live.
                run.trigger == Trigger::DryRun && self.known.contains(&file.key)
            } else {
                let verdict = self.is_tainted(run, &file, version.is_latest, object.clone()).await?;
                verdict.inspect_err(|cause| {
                    run.note(format!("{file} may hold such rows, and cannot be read: {cause}"))
                }) == Ok(true)
            };
            if is_doomed && run.trigger == Trigger::DryRun {
                let lock = self.catalog.store().require_unlocked(&object, false).err();
                lock.into_iter().for_each(|lock| run.note(format!("{file} could not be deleted: {lock}")));
            }
            doomed.extend(is_doomed.then_some((file, id)));
        }
        Ok(doomed)
    }

    /// What is of no use once those are gone, and may show a partition value: delete markers with nothing beneath
    /// them, and uncommitted manifest lists that name a missing manifest.
    async fn left_over(&self, versions: Vec<Listed<Summary>>) -> Result<(Doomed, Doomed)> {
        let (files, mut markers, mut lists) = (self.catalog.files(), Vec::new(), Vec::new());
        for newest in versions.into_iter().filter(|version| version.is_latest) {
            let file = Location { bucket: self.home.bucket.clone(), key: newest.key };
            if newest.item.is_delete_marker {
                let mut all = self
                    .catalog
                    .store()
                    .list_versions(&self.bucket, &ListQuery::all(&file.key), None)
                    .await?;
                all.items.retain(|version| version.key == file.key);
                if all.items.len() < ListQuery::all("").limit
                    && all.items.iter().all(|version| version.item.is_delete_marker)
                {
                    markers.extend(all.items.iter().map(|marker| (file.clone(), marker.item.version_id())));
                }
            } else if self.is_metadata(&file) && self.pin(&file).await?.is_none() {
                for manifest in files.list_at(&file.to_string()).await.unwrap_or_default() {
                    if files.find_all(&manifest.path).await?.is_empty() {
                        lists.push((file, newest.item.version_id()));
                        break;
                    }
                }
            }
        }
        Ok((markers, lists))
    }

    fn is_metadata(&self, file: &Location) -> bool {
        self.home.join("metadata").contains(file)
    }

    async fn pin(&self, file: &Location) -> Result<Option<Pin>> {
        Ok(self.catalog.store().pin_of(&self.bucket, &file.key, self.table.table.id.into_bytes()).await?)
    }

    async fn delete_all(&self, run: &mut Run<'_>, doomed: Doomed) -> Result<usize> {
        if run.trigger == Trigger::DryRun {
            return Ok(doomed.len());
        }
        let deletes = stream::iter(doomed).map(|(file, id)| self.delete_version(file, id));
        let obstacles: Vec<_> = deletes.buffer_unordered(CONCURRENT_DELETES).try_collect().await?;
        obstacles.iter().flatten().for_each(|obstacle| run.note(obstacle.clone()));
        Ok(obstacles.iter().filter(|obstacle| obstacle.is_none()).count())
    }

    /// Returns what stands in the way, if anything does.
    async fn delete_version(&self, file: Location, version: VersionId) -> Result<Option<String>> {
        let request = DeleteRequest { version: Some(version), ..DeleteRequest::default() };
        match self.catalog.store().delete(&self.bucket, &file.key, &request).await {
            Err(error @ (StoreError::LiveFile(_) | StoreError::Locked(_))) => {
                Ok(Some(format!("{file} could not be deleted: {error}")))
            }
            outcome => Ok(outcome.map(|_| None)?),
        }
    }

    /// For a version that the table does not reach.
    async fn is_tainted(
        &self,
        run: &Run<'_>,
        file: &Location,
        is_latest: bool,
        object: Object,
    ) -> Result<Result<bool, String>> {
        // What the table has let go of is of no use, and may hold keys or bounds that the condition cannot find. A
        // pin on the table as it was loaded is that of a later commit.
        let pin = if is_latest { self.pin(file).await? } else { None };
        let was_let_go = pin.is_some_and(|pin| pin.base < Some(self.table.table.version));
        if was_let_go || self.known.contains(&file.key) || (self.is_metadata(file) && !is_latest) {
            return Ok(Ok(true));
        }
        if !self.is_metadata(file) {
            return self.taint.is_in(run, self.table, object).await;
        }
        if pin.is_some() {
            return Ok(Ok(false));
        }
        // A writer may be about to commit it, so it goes only if it is a manifest whose bounds leave room.
        let manifest = ManifestFile { path: file.to_string(), ..ManifestFile::default() };
        let (table, entries) =
            (&self.table.metadata, self.catalog.files().entries(&manifest).await.unwrap_or_default());
        let judge = self.taint.predicate.judge(table)?;
        Ok(Ok(entries
            .iter()
            .any(|entry| judge.matching(table.default_spec_id, &entry.file) != Matching::NoRows)))
    }
}
