//! Background maintenance: one runner takes the tables that commits have made due, one at a time.
//!
//! Every step can be repeated after a crash. What is due, and what is to be deleted, is stored with the commit
//! that caused it. In a cluster each node has a runner, and a lease on each table that it visits.

mod bridge;
mod cleanup;
mod compaction;
mod deletes;
mod dropped;
mod erase;
mod expiry;
mod health;
mod inspect;
mod keying;
mod listed;
mod manifests;
pub mod meters;
mod orphans;
mod outputs;
mod plan;
mod positions;
mod progress;
mod records;
mod replace;
mod rewrite;
mod rewriter;
mod run;
mod schedule;
mod spill;
mod summary;
mod survey;
mod versions;
mod writers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nunatak_catalog::{Catalog, Job, JobState, Jobs, Result, Table, TableId};
use nunatak_meta::{Duties, LongTurns, Millis};
use nunatak_plugins::Plugins;
use tokio::sync::{Mutex, Semaphore};

pub use erase::Erasure;
pub use health::{Health, Verdict};
pub use inspect::Sample;
pub use progress::Running;
pub use records::time_column;
pub use survey::Contents;

/// What a writer inside the server needs to read a snapshot's files and make the next.
pub mod editing {
    pub use crate::bridge::{Bridge, source_of};
    pub use crate::deletes::{Delete, Deletes, Kind as DeleteKind};
    pub use crate::listed::{Listed, Partition, live_entries};
    pub use crate::manifests::Manifests;
    pub use crate::outputs::TableFiles;
    pub use crate::plan::target_bytes;
    pub use crate::positions::open_all;
    pub use crate::spill::{Scratch, ScratchSpace};
    pub use crate::summary::Tally;
    pub use crate::survey::{Input, Survey};
}

use progress::Progress;
use run::{Run, Trigger};

const TICK: Duration = Duration::from_millis(250);
/// A table that is never quiet gets its turn after this many quiet periods.
const PATIENCE: Millis = 6;
const CONCURRENT_LOOKS: usize = 2;
const RETRY_AFTER: Millis = 5 * MINUTE;

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;

#[derive(Debug, Clone)]
pub struct Settings {
    /// How long a day lasts for every age rule.
    pub day: Duration,
    /// How long a table must be without commits before its jobs run.
    pub quiet: Duration,
    /// How long a dropped table can be brought back.
    pub drop_grace_days: u32,
    /// How many threads a rewrite may use.
    pub threads: usize,
    /// What a sort, or the keys of equality deletes, may hold in memory.
    pub sort_bytes: usize,
    /// Where a sort spills.
    pub scratch: spill::ScratchSpace,
}

impl Settings {
    /// How much longer than in nature a day lasts.
    pub fn scale(&self) -> f64 {
        self.day.as_secs_f64() * 1000.0 / DAY as f64
    }

    /// An age as the server's day makes it.
    fn scaled(&self, age: Millis) -> Millis {
        (age as f64 * self.scale()) as Millis
    }

    fn days(&self, days: u32) -> Millis {
        self.scaled(Millis::from(days) * DAY)
    }
}

pub struct Maintenance {
    catalog: Arc<Catalog>,
    duties: Duties,
    plugins: Arc<Plugins>,
    pub settings: Settings,
    /// The budget: one table at a time, and so the threads and the memory of one rewrite.
    running: Mutex<()>,
    /// Surveys that change nothing run beside it, a few at a time.
    looking: Semaphore,
    /// Upserts take these, and so does a compaction that has lost to one.
    pub row_turns: LongTurns<TableId>,
    progress: Arc<Progress>,
    /// The jobs of the other nodes, as they last told.
    elsewhere: parking_lot::Mutex<Vec<(TableId, Running)>>,
    is_stopping: Arc<AtomicBool>,
}

impl Maintenance {
    pub fn new(catalog: Arc<Catalog>, settings: Settings, plugins: Arc<Plugins>) -> Self {
        let (running, row_turns, progress, elsewhere, is_stopping) = Default::default();
        Self {
            duties: catalog.rows().duties(),
            catalog,
            plugins,
            settings,
            running,
            looking: Semaphore::new(CONCURRENT_LOOKS),
            row_turns,
            progress,
            elsewhere,
            is_stopping,
        }
    }

    /// Runs a table's jobs now, and waits for them.
    pub async fn maintain(&self, id: TableId) -> Result<Jobs> {
        self.alone_on(id, Box::pin(self.visit(id, Trigger::Request))).await
    }

    /// Says what [`Self::maintain`] would do, and changes nothing.
    pub async fn dry_run(&self, table: &Table) -> Result<Jobs> {
        let (_looking, mut jobs) = (self.looking.acquire().await, self.catalog.jobs(table.id).await?);
        self.run_jobs(table, Trigger::DryRun, &mut jobs).await.map(|_| jobs)
    }

    /// Deletes a dropped table's files without waiting for the grace period. Returns whether all of them went.
    pub async fn purge(&self, id: TableId) -> Result<bool> {
        self.catalog.condemn(id).await?;
        self.maintain(id).await?;
        Ok(self.catalog.dropped(id).await?.is_none())
    }

    /// Makes a rewrite in progress give up, so that the process can end.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// The caller has this node's turn and the table's lease.
    async fn visit(&self, id: TableId, trigger: Trigger) -> Result<Jobs> {
        let catalog = &*self.catalog;
        let (seen, mut jobs) = (catalog.due_version(id).await?, catalog.jobs(id).await?);
        let next = match catalog.table_by_id(id).await? {
            None => dropped::run(self, id).await?,
            Some(table) => self.run_jobs(&table, trigger, &mut jobs).await?,
        };
        if !self.is_stopping() {
            catalog.finish_run(id, seen, next).await?;
        }
        Ok(jobs)
    }

    /// Returns when the table needs its next visit, if no commit comes first.
    async fn run_jobs(&self, table: &Table, trigger: Trigger, jobs: &mut Jobs) -> Result<Option<Millis>> {
        if table.metadata_location.is_none() {
            return Ok(None);
        }
        let bucket = self.catalog.bucket(&table.name.bucket).await?;
        // Stray files come without a commit, and so does a change of the table bucket's settings.
        let mut next = self.catalog.env().now() + self.settings.days(1);
        let (mut news, mut is_waiting) = (Vec::new(), false);
        for job in Job::SCHEDULED {
            // The job before may have taken long enough for a pause to come.
            let Some(table) = &self.catalog.table_by_id(table.id).await? else { return Ok(None) };
            let state = table.maintenance.state(job, &bucket);
            // What commits have let go of is cleaned up even if no snapshot is to expire.
            if state != JobState::Enabled
                && (job, state, table.maintenance.pause) != (Job::Expiry, JobState::Disabled, None)
            {
                continue;
            }
            let mut run = Run::begin(self, table, job, trigger, jobs);
            let outcome = match job {
                Job::RecordExpiry => records::run(&mut run).await,
                Job::Compaction => compaction::run(&mut run).await,
                Job::Expiry => expiry::run(&mut run).await,
                _ => orphans::run(&mut run, table.maintenance.orphan_removal(&bucket)).await,
            };
            if self.is_stopping() {
                return Ok(None);
            }
            if let Err(error) = outcome {
                run.fail(&error);
            }
            next = next.min(run.next_due);
            is_waiting |= run.is_waiting;
            news.extend(run.end());
        }
        jobs.waiting_since.take_if(|_| !is_waiting);
        if trigger != Trigger::DryRun {
            self.count_files(table, jobs).await;
            self.catalog.save_jobs(table.id, jobs, news).await?;
        }
        Ok(Some(next))
    }
}

/// `3 files`, `1 file`.
fn count(number: impl TryInto<i64>, noun: &str) -> String {
    match number.try_into().unwrap_or(i64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
