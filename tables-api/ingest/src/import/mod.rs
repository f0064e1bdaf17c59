//! Importing files in place. A ledger that commits with the table's pointer makes each file count once.

mod adopt;
mod batch;
mod content;
mod delta;
mod examine;
mod foreign;
mod hive;
mod landing;
mod ledger;
mod merging;
mod new_table;
mod ownership;
mod place;
mod run;
mod source;
mod status;
mod summary;
mod text;
mod triage;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use nunatak_catalog::{CatalogError, FileRights, Result, Table, TableName};
use nunatak_meta::LongTurns;
use nunatak_store::{Bucket, Object};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};

pub(crate) use run::Run;
pub use status::{SourceState, SourceStatus};
pub use summary::{Progress, Rejected, RejectionKind, Summary};

use crate::Ingest;
use ledger::Ledger;

/// Footers being read at once, by all imports. Each takes a blocking thread.
const CONCURRENT_FOOTERS: usize = 32;
const RETRIED_AT_ONCE: usize = 10_000;
const MAX_OPTION_BYTES: usize = 1024;

/// What the author of an import may do with its sources.
pub trait SourceRights: FileRights {
    fn may_list(&self, bucket: &Bucket, prefix: &str) -> bool;
    fn may_delete(&self, bucket: &Bucket, key: &str, object: &Object) -> bool;
}

/// Where partition values come from. Without a choice: from the path, and else from the statistics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Infer {
    Path,
    Metrics,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// A folder, a file, or an Iceberg table's metadata file.
    pub source: String,
    pub partition_by: Option<String>,
    pub infer: Option<Infer>,
    pub source_column: Option<String>,
    pub copy: bool,
    pub take_ownership: bool,
    pub rewrite_rejected: bool,
    pub watch: bool,
    pub dry_run: bool,
}

impl Request {
    fn validate(&self) -> Result<()> {
        let options = [&self.partition_by, &self.source_column];
        if options.into_iter().flatten().any(|text| !(1..=MAX_OPTION_BYTES).contains(&text.len())) {
            return Err(CatalogError::Invalid(format!(
                "a partition spec or a source column has 1 to {MAX_OPTION_BYTES} bytes"
            )));
        }
        Ok(())
    }
}

/// What the imports of this process share. It is for speed and for show, and nothing else rests on it.
pub(crate) struct Shared {
    /// Two imports into one table take turns by the batch, so that neither reads what the other is adding.
    turns: LongTurns<String>,
    footers: Semaphore,
    running: Mutex<HashMap<String, Weak<Progress>>>,
    pub watches_changed: Notify,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            turns: LongTurns::default(),
            footers: Semaphore::new(CONCURRENT_FOOTERS),
            running: Mutex::default(),
            watches_changed: Notify::new(),
        }
    }
}

impl Shared {
    fn show(&self, name: &TableName, progress: &Arc<Progress>) {
        let mut running = self.running.lock();
        running.retain(|_, progress| progress.strong_count() > 0);
        running.insert(name.to_string(), Arc::downgrade(progress));
    }
}

impl Ingest {
    /// Creates the table if it is missing. `author` is what [`crate::Authors`] is given while a watch lasts.
    pub async fn import(
        &self,
        name: &TableName,
        request: Request,
        rights: Arc<dyn SourceRights>,
        author: serde_json::Value,
    ) -> Result<Summary> {
        request.validate()?;
        let mut run = Run::begin(self, request, rights).await?;
        if run.source.is_metadata_file() {
            return run.adopt(name).await;
        }
        if run.request.watch {
            self.require_room_for_watch(name, &run.request).await?;
        }
        self.imports.show(name, &run.progress);
        let table = run.pass(name, None, None).await?;
        if run.request.watch && !run.request.dry_run {
            self.add_watch(name, table, &run.request, author).await?;
            run.summary.watching = true;
        }
        run.finish()
    }

    /// Tries each rejected file again, with the options of the import that rejected it.
    pub async fn retry_import(
        &self,
        table: &Table,
        rewrite_rejected: bool,
        dry_run: bool,
        rights: Arc<dyn SourceRights>,
    ) -> Result<Summary> {
        let (ledger, progress) = (Ledger::of(&self.catalog, table.id), Arc::<Progress>::default());
        let (mut total, mut cursor) = (Summary { dry_run, ..Summary::default() }, None);
        self.imports.show(&table.name, &progress);
        loop {
            let page = ledger.rejections(cursor.take(), RETRIED_AT_ONCE).await?;
            let mut groups: Vec<(Request, Vec<String>)> = Vec::new();
            for (file, rejection) in page.items {
                match groups.iter_mut().rev().find(|(request, _)| *request == rejection.request) {
                    Some((_, keys)) => keys.push(file.key),
                    None => groups.push((rejection.request, vec![file.key])),
                }
            }
            for (request, keys) in groups {
                let rewrite_rejected = rewrite_rejected || request.rewrite_rejected;
                let request =
                    Request { rewrite_rejected, dry_run, watch: false, partition_by: None, ..request };
                let mut run = Run::begin(self, request, rights.clone()).await?;
                run.progress = progress.clone();
                run.pass(&table.name, Some(table.id), Some(keys)).await?;
                total.absorb(run.finish()?);
            }
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(total);
            }
        }
    }

    pub(crate) fn imports_here(&self) -> Vec<(String, Arc<Progress>)> {
        let running = self.imports.running.lock();
        running.iter().filter_map(|(name, progress)| Some((name.clone(), progress.upgrade()?))).collect()
    }

    /// The folders in which a table has taken files in place.
    pub async fn source_folders(&self, table: &Table) -> Result<Vec<String>> {
        Ok(Ledger::of(&self.catalog, table.id).folders().await?.map(|row| row.record).unwrap_or_default())
    }
}
