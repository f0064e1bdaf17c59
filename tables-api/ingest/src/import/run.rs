//! One import: its files are surveyed, then taken a batch at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use nunatak_catalog::{CatalogError, FileRights, Result, TableId, TableName};
use nunatak_store::{Object, Store};

use super::hive::{PathValue, path_values};
use super::ledger::Ledger;
use super::new_table::Sample;
use super::source::{Candidate, Source, Walk};
use super::{Infer, Progress, Request, SourceRights, Summary};
use crate::Ingest;
use crate::partitioning::parse_spec;
use crate::target::Target;

/// A batch holds the statistics of about this many columns of files, within the range of files below.
const BATCH_COLUMNS: usize = 400_000;
const BATCH_FILES: [usize; 2] = [500, 10_000];

pub struct Run<'a> {
    pub(super) ingest: &'a Ingest,
    pub(super) request: Request,
    pub(super) rights: Arc<dyn SourceRights>,
    pub(super) source: Source,
    pub(super) summary: Summary,
    pub(super) progress: Arc<Progress>,
    /// The row of the watch that this run is for.
    pub(crate) rule: Option<Vec<u8>>,
    /// Why some files were neither taken nor rejected.
    pub(super) failure: Option<CatalogError>,
}

impl<'a> Run<'a> {
    pub(crate) async fn begin(
        ingest: &'a Ingest,
        mut request: Request,
        rights: Arc<dyn SourceRights>,
    ) -> Result<Self> {
        let source = Source::resolve(ingest.catalog.store(), &request.source, &*rights).await?;
        request.source = source.location().to_string();
        if request.watch && source.file.is_some() {
            return Err(CatalogError::Invalid(format!(
                "{} is a file, and only a folder is watched",
                request.source
            )));
        }
        if request.take_ownership && source.bucket.config.mount.is_some() {
            return Err(CatalogError::Invalid("a mount is read-only, so its files cannot be owned".into()));
        }
        let summary = Summary { dry_run: request.dry_run, ..Summary::default() };
        Ok(Self {
            ingest,
            request,
            rights,
            source,
            summary,
            progress: Arc::default(),
            rule: None,
            failure: None,
        })
    }

    pub(crate) fn finish(self) -> Result<Summary> {
        self.failure.map_or(Ok(self.summary), Err)
    }

    pub(super) fn store(&self) -> &Store {
        self.ingest.catalog.store()
    }

    pub(super) fn file_rights(&self) -> Arc<dyn FileRights> {
        self.rights.clone()
    }

    /// A table that a dry run has only staged gets an id that has no rows.
    pub(super) fn ledger(&self, target: &Target) -> Ledger<'a> {
        let ingest = self.ingest;
        Ledger::of(&ingest.catalog, target.base.as_ref().map_or(TableId::nil(), |base| base.table.id))
    }

    pub(super) fn values_of(&self, candidate: &Candidate) -> Vec<PathValue> {
        match &candidate.values {
            Some(stated) => stated.clone(),
            None if self.request.infer == Some(Infer::Metrics) => Vec::new(),
            None => path_values(&self.source.folder, &candidate.key),
        }
    }

    /// The object at `key`, provided that the caller may do to it all that this import does.
    pub(super) async fn readable(&self, key: &str) -> Result<Option<Object>> {
        let bucket = &self.source.bucket;
        let Some(object) = self.store().object(bucket, key).await? else { return Ok(None) };
        let verb = if !self.rights.may_read(bucket, key, &object) {
            "read"
        } else if self.request.take_ownership && !self.rights.may_delete(bucket, key, &object) {
            "delete"
        } else {
            return Ok(Some(object));
        };
        Err(CatalogError::Forbidden(format!("the caller may not {verb} {}", self.source.at(key))))
    }

    /// The table as it is now, whatever it has been renamed to.
    pub(super) async fn reload(&self, id: TableId, name: &TableName) -> Result<Target> {
        let catalog = &self.ingest.catalog;
        let table = catalog.table_by_id(id).await?.ok_or_else(|| CatalogError::NoSuchTable(name.local()))?;
        self.ingest.target_of(catalog.load(table).await?, &self.file_rights()).await
    }

    /// Imports the source's files, or `only` those. Gives the table's id, unless there is still no table.
    pub(crate) async fn pass(
        &mut self,
        name: &TableName,
        id: Option<TableId>,
        only: Option<Vec<String>>,
    ) -> Result<Option<TableId>> {
        let existing = match id {
            Some(id) => Some(self.reload(id, name).await?),
            None => self.ingest.open(name, &self.file_rights()).await?,
        };
        let (mut sample, is_whole) = (Sample::default(), only.is_none());
        let named = self.select(existing.as_ref(), only, &mut sample).await?;

        // Nothing is committed before the whole folder is known to be free of other tables.
        let (mut walk, mut found) = (Walk::new(named.as_deref()), 0);
        while let Some(page) = walk.next_page(self).await? {
            found += page.len();
            self.progress.found.fetch_add(page.len() as u64, Ordering::Relaxed);
            if existing.is_none() {
                page.into_iter().try_for_each(|candidate| sample.offer(self, candidate))?;
            }
        }
        self.summary.ignored += walk.ignored;
        if found == 0 && is_whole && !self.request.watch {
            self.require_known(existing.as_ref()).await?;
        }
        let target = match existing {
            Some(target) => self.compare_spec(&target).map(|()| Some(target))?,
            None => Box::pin(self.create(name, sample)).await?,
        };
        let Some(target) = target else { return Ok(None) };

        let columns = target.metadata.last_column_id.max(1) as usize;
        let size = (BATCH_COLUMNS / columns).clamp(BATCH_FILES[0], BATCH_FILES[1]);
        let (mut walk, mut batch) = (Walk::new(named.as_deref()), Vec::new());
        while let Some(page) = walk.next_page(self).await? {
            batch.extend(page);
            while batch.len() >= size {
                let rest = batch.split_off(size);
                self.batch(&target, std::mem::replace(&mut batch, rest)).await?;
            }
        }
        if !batch.is_empty() {
            self.batch(&target, batch).await?;
        }
        Ok(target.base.map(|base| base.table.id))
    }

    /// The files to consider, if they are not simply all that the folder holds.
    async fn select(
        &self,
        table: Option<&Target>,
        only: Option<Vec<String>>,
        sample: &mut Sample,
    ) -> Result<Option<Vec<Candidate>>> {
        let Some(root) = self.delta_root().await? else {
            if let Some(file) = &self.source.file {
                return Ok(Some(vec![Candidate::named(file.clone())]));
            }
            let Some(mut keys) = only else { return Ok(None) };
            keys.retain(|key| self.rule.is_none() || !self.source.hides(key));
            self.require_plain_above(&keys).await?;
            return Ok(Some(keys.into_iter().map(Candidate::named).collect()));
        };
        let mut delta = self.read_delta(&root).await?;
        if let Some(table) = table {
            for key in &delta.removed {
                let file = self.source.at(key);
                if self.ledger(table).taken(&file).await?.is_some() {
                    return Err(CatalogError::Invalid(format!(
                        "the Delta table has removed {file} since that was imported: import it into a new table"
                    )));
                }
            }
        }
        if let Some(mut keys) = only {
            keys.sort_unstable();
            delta.live.retain(|file| keys.binary_search(&file.key).is_ok());
        }
        sample.stated_columns = Some(delta.partition_columns);
        Ok(Some(delta.live))
    }

    /// An empty folder is a mistake, unless the table has had files from it.
    async fn require_known(&self, table: Option<&Target>) -> Result<()> {
        if let Some(table) = table
            && self.ledger(table).has_taken_under(&self.source.location()).await?
        {
            return Ok(());
        }
        Err(CatalogError::Invalid(format!("there are no files to import in {}", self.request.source)))
    }

    fn compare_spec(&mut self, target: &Target) -> Result<()> {
        let Some(text) = self.request.partition_by.as_ref().filter(|_| self.rule.is_none()) else {
            return Ok(());
        };
        let (table, wanted) = (&target.metadata, parse_spec(text, target.metadata.current_schema())?);
        if !table.spec(table.default_spec_id).is_some_and(|spec| spec.same_terms_as(&wanted)) {
            self.summary.notes.push(format!("the table keeps its own partition spec, which is not {text}"));
        }
        Ok(())
    }
}
