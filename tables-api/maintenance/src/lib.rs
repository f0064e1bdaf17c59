//! Background maintenance: one runner takes the tables that commits have made due, one at a time.
//!
//! Every step can be repeated after a crash. What is due, and what is to be deleted, is stored with the commit
//! that caused it.

mod cleanup;
mod compaction;
mod expiry;
mod plan;
mod replace;
mod rewrite;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nunatak_catalog::{Catalog, CatalogError, Due, JobOutcome, JobReport, Jobs, Result, TableId};
use nunatak_meta::Millis;
use tokio::sync::Mutex;

const TICK: Duration = Duration::from_millis(250);
const TICKS_BETWEEN_RECEIPT_SWEEPS: u64 = 2400;
/// A table that is never quiet gets its turn after this many quiet periods.
const PATIENCE: Millis = 6;
const RETRY_AFTER: Millis = 5 * 60 * 1000;
const MAX_PROBLEMS: usize = 10;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// How long a day lasts for every age rule.
    pub day: Duration,
    /// How long a table must be without commits before its jobs run.
    pub quiet: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trigger {
    Schedule,
    Request,
}

/// What a job has to say.
#[derive(Default)]
struct Findings {
    summary: String,
    problems: Vec<String>,
    has_failed: bool,
    /// When the job, which has put its work off, wants to run again.
    wait_until: Option<Millis>,
}

impl Findings {
    fn note(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn fail(&mut self, error: &CatalogError) {
        self.has_failed = true;
        self.problems.insert(0, error.to_string());
        self.problems.truncate(MAX_PROBLEMS);
    }

    fn into_report(self, time: Millis) -> JobReport {
        let outcome = if self.has_failed { JobOutcome::Failed } else { JobOutcome::Successful };
        JobReport { outcome, time, summary: self.summary, problems: self.problems }
    }
}

pub struct Maintenance {
    catalog: Arc<Catalog>,
    settings: Settings,
    /// The budget: one table at a time, and so one core and one row group of memory.
    running: Mutex<()>,
    is_stopping: Arc<AtomicBool>,
}

impl Maintenance {
    pub fn new(catalog: Arc<Catalog>, settings: Settings) -> Self {
        Self { catalog, settings, running: Mutex::new(()), is_stopping: Arc::default() }
    }

    /// Runs due work until the future is dropped.
    pub async fn run(&self) {
        for tick in 0u64.. {
            if tick % TICKS_BETWEEN_RECEIPT_SWEEPS == 0
                && let Err(error) = self.catalog.expire_receipts().await
            {
                tracing::error!(%error, "old receipts were not removed");
            }
            self.run_due().await;
            tokio::time::sleep(TICK).await;
        }
    }

    pub async fn run_due(&self) {
        let quiet = self.settings.quiet.as_millis() as Millis;
        let when = |due| match due {
            Due::Changed { first, last } => (last + quiet).min(first + PATIENCE * quiet),
            Due::At(time) => time,
        };
        for id in self.catalog.take_due(when) {
            if let Err(error) = self.visit(id, Trigger::Schedule).await {
                tracing::error!(table = %id, %error, "maintenance failed and will be tried again");
                self.catalog.look_again(id, self.catalog.env().now() + RETRY_AFTER);
            }
        }
    }

    /// Runs a table's jobs now, and waits for them. For a dropped table that is its purge.
    pub async fn maintain(&self, id: TableId) -> Result<Jobs> {
        self.visit(id, Trigger::Request).await
    }

    /// Makes a rewrite in progress give up, so that the process can end.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    async fn visit(&self, id: TableId, trigger: Trigger) -> Result<Jobs> {
        let (catalog, _running) = (&*self.catalog, self.running.lock().await);
        let (seen, mut jobs, mut next) = (catalog.due_version(id).await?, catalog.jobs(id).await?, None);
        match catalog.table_by_id(id).await? {
            None => cleanup::after_drop(catalog, id).await?,
            Some(table) if table.metadata_location.is_none() => {}
            Some(table) => {
                let (mut compacted, mut expired) = (Findings::default(), Findings::default());
                if table.maintenance.compaction.enabled {
                    if let Err(error) = compaction::run(self, &table, trigger, &mut compacted).await {
                        compacted.fail(&error);
                    }
                    if self.is_stopping.load(Ordering::Relaxed) {
                        return Ok(jobs);
                    }
                    tracing::debug!(table = %table.name, compacted.summary, problems = ?compacted.problems, "compaction ran");
                }
                match expiry::run(self, &table, trigger, &mut expired).await {
                    Ok(next_due) => next = next_due,
                    Err(error) => expired.fail(&error),
                }
                let now = catalog.env().now();
                next = next.into_iter().chain(compacted.wait_until).min();
                for findings in [&compacted, &expired].into_iter().filter(|findings| findings.has_failed) {
                    tracing::warn!(table = %table.name, problems = ?findings.problems, "a maintenance job failed");
                    next = Some(next.unwrap_or(Millis::MAX).min(now + RETRY_AFTER));
                }
                if table.maintenance.compaction.enabled {
                    jobs.compaction = Some(compacted.into_report(now));
                }
                if table.maintenance.expiry.enabled {
                    jobs.expiry = Some(expired.into_report(now));
                }
                catalog.save_jobs(id, &jobs).await?;
            }
        }
        catalog.finish_run(id, seen, next).await.map(|()| jobs)
    }
}
