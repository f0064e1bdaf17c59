//! Copying tables, with their history, from another catalog.
//!
//! A pull runs in the background, and only its progress is kept in memory. What has been copied is known from the
//! files that are here and from one row for each table, so the same request carries on after any interruption.

mod copy;
mod error;
mod paths;
mod report;
mod request;
mod source;
mod table;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use nunatak_catalog::{Catalog, CatalogError, TableName};
use nunatak_meta::Turns;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;

pub use report::{Report, Status, TableReport};
pub use request::Request;

/// What replication needs to copy a table in the other direction.
pub mod copying {
    pub use crate::copy::{Copier, Ends, require_relocatable, require_size};
    pub use crate::error::{PullError, Result, failed, quoted, root_cause};
    pub use crate::paths::Paths;
}

use error::Result;
use report::Progress;
use source::{Listed, Source};
use table::TablePull;

const MAX_RUNNING: usize = 4;
const REMEMBERED_PULLS: usize = 32;
/// How long a question about a running pull waits for its end.
const REPORT_WAIT: Duration = Duration::from_millis(500);

struct Job {
    id: String,
    report: watch::Receiver<Report>,
    task: AbortHandle,
}

pub struct Pulls {
    catalog: Arc<Catalog>,
    jobs: Mutex<VecDeque<Job>>,
    /// Saves two pulls of one table from fetching the same files.
    turns: Arc<Turns>,
}

impl Pulls {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, jobs: Mutex::default(), turns: Arc::default() }
    }

    /// Returns the pull's id.
    pub async fn start(&self, request: Request) -> Result<String, CatalogError> {
        request.validate().map_err(CatalogError::Invalid)?;
        self.catalog.bucket(&request.bucket).await?;
        let id = self.catalog.new_uuid().to_string();
        let (progress, report) = Progress::new(request.dry_run);
        let (catalog, turns) = (self.catalog.clone(), self.turns.clone());

        let mut jobs = self.jobs.lock();
        if jobs.iter().filter(|job| !job.task.is_finished()).count() >= MAX_RUNNING {
            return Err(CatalogError::Conflict(format!("{MAX_RUNNING} pulls are running already")));
        }
        if jobs.len() >= REMEMBERED_PULLS
            && let Some(oldest) = jobs.iter().position(|job| job.task.is_finished())
        {
            jobs.remove(oldest);
        }
        let task = tokio::spawn(async move {
            let outcome = pull_all(&catalog, &turns, request, &progress).await;
            progress.finish(outcome.err().map(|error| error.to_string()));
        });
        jobs.push_back(Job { id: id.clone(), report, task: task.abort_handle() });
        Ok(id)
    }

    /// `None` for an id that this process does not know.
    pub async fn report(&self, id: &str) -> Option<Report> {
        let mut receiver = self.jobs.lock().iter().find(|job| job.id == id)?.report.clone();
        let end = async { while receiver.changed().await.is_ok() {} };
        let has_ended = tokio::time::timeout(REPORT_WAIT, end).await.is_ok();
        let report = receiver.borrow();
        Some(if has_ended { report.at_end() } else { report.so_far() })
    }

    /// Every step can be cut short. The files that have arrived are kept for the next run.
    pub fn stop(&self, id: &str) {
        self.jobs.lock().iter().filter(|job| job.id == id).for_each(|job| job.task.abort());
    }
}

async fn pull_all(catalog: &Catalog, turns: &Turns, request: Request, progress: &Progress) -> Result<()> {
    let source = Source::connect(request, catalog.env().clone()).await?;
    let tables = source.list().await?;
    progress.expect(tables.len());
    for Listed { table, verdict } in tables {
        progress.begin(table.dotted());
        let (status, reason) = match verdict {
            Some((status, reason)) => (status, Some(reason)),
            None => {
                let (bucket, namespace) = (source.request.bucket.clone(), table.namespace.clone());
                let name = TableName { bucket, namespace, name: table.name.clone() };
                let _turn = turns.take(name.to_string()).await;
                let pull = TablePull { catalog, source: &source, table: &table, name: &name, progress };
                match pull.run().await {
                    Ok(Status::Skipped) => (Status::Skipped, Some("it has no metadata file".into())),
                    Ok(status) => (status, None),
                    Err(error) => (Status::Failed, Some(error.to_string())),
                }
            }
        };
        let (dotted, dry_run) = (table.dotted(), source.request.dry_run);
        tracing::info!(bucket = source.request.bucket, table = dotted, dry_run, ?status, ?reason, "pulled");
        progress.end(status, reason);
    }
    Ok(())
}
