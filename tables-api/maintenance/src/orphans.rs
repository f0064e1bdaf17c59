//! Orphan removal, in two phases: an old file that the table cannot reach is marked, and is deleted if it is
//! still the same and still unreachable some days later.

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::{COMPANION_FOLDER, Catalog, Loaded, Location, OrphanMark, OrphanRemoval, Result};
use nunatak_store::{Bucket, DeleteRequest, EtagMatch, ListQuery, StoreError, Summary};

use crate::cleanup::{CONCURRENT_DELETES, may_delete_files};
use crate::count;
use crate::run::{Run, Trigger};

struct Scan<'a> {
    catalog: &'a Catalog,
    table: &'a Loaded,
    home: Location,
    bucket: &'a Bucket,
    changes_nothing: bool,
}

pub async fn run(run: &mut Run<'_>, periods: &OrphanRemoval) -> Result<()> {
    if run.ran_today() {
        return Ok(());
    }
    let table = &run.load().await?;
    if !may_delete_files(&table.metadata) {
        run.note("gc.enabled is false, so no file is deleted".into());
        return Ok(());
    }
    let (catalog, home) = (run.catalog, Location::parse(&table.table.location)?);
    let bucket = &*catalog.store().bucket(&home.bucket).await?;
    let scan = Scan { catalog, table, home, bucket, changes_nothing: run.trigger == Trigger::DryRun };
    let deleted =
        scan.delete_marked(run.started.saturating_sub(run.settings.days(periods.noncurrent_days))).await?;
    let mut marked = 0;
    for folder in own_folders(&scan.home) {
        marked += scan
            .mark(&folder, run.started.saturating_sub(run.settings.days(periods.unreferenced_days)))
            .await?;
    }
    let (marked_files, deleted_files) = (count(marked, "unreferenced file"), count(deleted, "file"));
    run.summary = match run.trigger {
        Trigger::DryRun => format!("would mark {marked_files} and delete {deleted_files}"),
        _ => format!("marked {marked_files} and deleted {deleted_files}"),
    };
    if marked + deleted > 0 {
        run.reason =
            format!("files had been unreferenced for over {}", count(periods.unreferenced_days, "day"));
    }
    Ok(())
}

/// Where a table's strays are looked for. A table at a bucket's root does not own the whole bucket.
pub fn own_folders(home: &Location) -> Vec<String> {
    match home.folder() {
        root if root.is_empty() => vec!["data/".into(), "metadata/".into()],
        folder => vec![folder],
    }
}

impl Scan<'_> {
    async fn mark_for(&self, key: &str, object: &Summary, marked: i64) -> Result<OrphanMark> {
        let pin = self.catalog.store().pin_of(self.bucket, key, self.table.table.id.into_bytes()).await?;
        Ok(OrphanMark {
            path: self.at(key).to_string(),
            etag: object.etag.clone(),
            modified: object.modified,
            named_at: pin.and_then(|pin| pin.base),
            marked,
        })
    }

    fn at(&self, key: &str) -> Location {
        Location { bucket: self.home.bucket.clone(), key: key.into() }
    }

    /// Files that no table names, and that are wanted all the same.
    fn is_spared(&self, key: &str) -> bool {
        let keeps_metadata =
            self.table.metadata.property("write.metadata.delete-after-commit.enabled") == Some(false);
        let is_in =
            |own: &str| key.rsplit_once('/').is_some_and(|(folder, _)| folder == self.home.join(own).key);
        // A view may have been put inside the table's location.
        let is_kept_metadata = key.ends_with(".metadata.json")
            && (keeps_metadata || !is_in("metadata"))
            && !is_in(COMPANION_FOLDER);
        key.ends_with('/') || key.ends_with("/version-hint.text") || is_kept_metadata
    }

    /// Returns how many files it marked.
    async fn mark(&self, folder: &str, written_before: i64) -> Result<usize> {
        let (id, mut after, mut marked) = (self.table.table.id, String::new(), 0);
        loop {
            let query = ListQuery { after: &after, ..ListQuery::all(folder) };
            let mut page = self.catalog.store().list_objects(self.bucket, &query).await?;
            let next = page.next().map(|(key, _)| key.to_owned());
            page.items.retain(|listed| listed.item.modified < written_before && !self.is_spared(&listed.key));
            if !page.items.is_empty() {
                let reach = self.catalog.reach(self.table).await?;
                page.items.retain(|listed| !reach.contains(&self.at(&listed.key)));
            }
            let mut marks = Vec::new();
            for listed in page.items {
                if !self.catalog.is_marked(id, &self.at(&listed.key)).await? {
                    marks.push(self.mark_for(&listed.key, &listed.item, self.catalog.env().now()).await?);
                }
            }
            marked += marks.len();
            if !self.changes_nothing {
                self.catalog.change_marks(id, &marks, &[]).await?;
            }
            let Some(next) = next else { return Ok(marked) };
            after = next;
        }
    }

    /// Also clears the marks that no longer hold. Returns how many files went.
    async fn delete_marked(&self, marked_before: i64) -> Result<usize> {
        let (id, mut last, mut deleted) = (self.table.table.id, None, 0);
        loop {
            let marks = self.catalog.orphan_marks(id, last.as_ref()).await?;
            let (mut cleared, mut due) = (Vec::new(), Vec::new());
            for mark in &marks {
                let file = Location::parse(&mark.path)?;
                if !self.holds(mark, &file).await? {
                    cleared.push(mark);
                } else if mark.marked <= marked_before {
                    cleared.push(mark);
                    due.push((file.key, mark.etag.clone(), mark.modified));
                }
            }
            if self.changes_nothing {
                deleted += due.len();
            } else {
                let deletes = stream::iter(due).map(|(key, etag, modified)| self.delete(key, etag, modified));
                deleted += deletes
                    .buffer_unordered(CONCURRENT_DELETES)
                    .try_collect::<Vec<_>>()
                    .await?
                    .into_iter()
                    .sum::<usize>();
                self.catalog.change_marks(id, &[], &cleared).await?;
            }
            let Some(mark) = marks.last() else { return Ok(deleted) };
            last = Some(mark.clone());
        }
    }

    async fn holds(&self, mark: &OrphanMark, file: &Location) -> Result<bool> {
        if !self.home.contains(file)
            || self.is_spared(&file.key)
            || self.catalog.reach(self.table).await?.contains(file)
        {
            return Ok(false);
        }
        match self.catalog.store().object(self.bucket, &file.key).await? {
            Some(object) => Ok(self.mark_for(&file.key, &object.summary, mark.marked).await? == *mark),
            None => Ok(false),
        }
    }

    /// The store refuses if a commit has named the file since the table was loaded.
    async fn delete(&self, key: String, etag: String, modified: i64) -> Result<usize> {
        let request = DeleteRequest {
            if_match: Some(EtagMatch::OneOf(vec![etag])),
            if_modified_at: Some(modified),
            ..DeleteRequest::default()
        };
        match self.catalog.store().delete(self.bucket, &key, &request).await {
            Err(StoreError::LiveFile(_) | StoreError::Locked(_) | StoreError::PreconditionFailed) => Ok(0),
            outcome => Ok(outcome.map(|_| 1)?),
        }
    }
}
