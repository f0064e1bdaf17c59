//! What maintenance counts for the metrics: the runs of its jobs, and each table's files.

use nunatak_catalog::census::{Counted, FileCounts};
use nunatak_catalog::{Job, JobOutcome, JobReport, Jobs, Result, Table};
use nunatak_meta::meters::Counter;

use crate::Maintenance;
use crate::bridge::Bridge;
use crate::plan::{is_small, target_bytes};
use crate::survey::Survey;

/// The runs of one job in this process.
pub struct Runs {
    pub job: Job,
    pub successful: Counter,
    pub failed: Counter,
    pub millis: Counter,
}

const fn runs(job: Job) -> Runs {
    Runs { job, successful: Counter::new(), failed: Counter::new(), millis: Counter::new() }
}

pub static RUNS: [Runs; 5] =
    [runs(Job::RecordExpiry), runs(Job::Compaction), runs(Job::Expiry), runs(Job::Orphans), runs(Job::Erase)];

pub(crate) fn count_run(job: Job, report: &JobReport) {
    if let Some(runs) = RUNS.iter().find(|runs| runs.job == job) {
        let outcome = if report.outcome == JobOutcome::Failed { &runs.failed } else { &runs.successful };
        outcome.add(1);
        runs.millis.add(report.duration.max(0) as u64);
    }
}

pub(crate) fn counted(table: &Table, survey: &Survey, small_files: usize) -> Counted {
    let files = FileCounts {
        data_files: survey.contents.data_files as u64,
        small_files: small_files as u64,
        delete_files: survey.contents.delete_files as u64,
        bytes: survey.contents.bytes.max(0) as u64,
    };
    Counted { bucket: table.name.bucket.clone(), snapshot_id: survey.snapshot.snapshot_id, files }
}

impl Maintenance {
    /// Counts the current snapshot's files, unless compaction has. Where that is off, small files pile up most.
    pub(crate) async fn count_files(&self, table: &Table, jobs: &mut Jobs) {
        if let Err(error) = Box::pin(self.recount(table, jobs)).await {
            tracing::debug!(table = %table.name, %error, "a table's files were not counted");
        }
    }

    async fn recount(&self, table: &Table, jobs: &mut Jobs) -> Result<()> {
        let loaded = self.catalog.load(self.catalog.current(table).await?).await?;
        let Some(snapshot) = loaded.metadata.current_snapshot() else {
            jobs.counted = None;
            return Ok(());
        };
        if jobs.counted.as_ref().is_some_and(|counted| counted.snapshot_id == snapshot.snapshot_id) {
            return Ok(());
        }
        let target = target_bytes(&loaded.table.maintenance.compaction, &loaded.metadata);
        let mut small_files = 0;
        let survey = Survey::read(&Bridge::new(self, &loaded.metadata), snapshot, |_, entry, _| {
            small_files += usize::from(is_small(entry.file.size, target));
            false
        })
        .await?;
        jobs.counted = Some(counted(table, &survey, small_files));
        Ok(())
    }
}
