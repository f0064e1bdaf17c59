//! One run of one job, and what it has to say.

use std::sync::Arc;

use nunatak_catalog::{
    Catalog, CatalogError, Job, JobOutcome, JobReport, Jobs, Loaded, Removed, Result, Table,
};
use nunatak_files::FileError;
use nunatak_meta::Millis;

use crate::progress::{Progress, Shown};
use crate::schedule::retry_after;
use crate::{Maintenance, RETRY_AFTER, Settings, count};

const MAX_PROBLEMS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Schedule,
    Request,
    DryRun,
}

pub struct Run<'a> {
    pub maintenance: &'a Maintenance,
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub table: &'a Table,
    pub trigger: Trigger,
    pub jobs: &'a mut Jobs,
    pub started: Millis,
    /// While this is empty, the job has not looked and its last report stands.
    pub summary: String,
    /// Why there was work. Empty if there was none.
    pub reason: String,
    pub removed: Removed,
    pub next_due: Millis,
    pub is_waiting: bool,
    pub progress: Arc<Progress>,
    job: Job,
    problems: Vec<String>,
    unlisted_problems: usize,
    has_failed: bool,
    _shown: Shown,
}

impl<'a> Run<'a> {
    pub fn begin(
        maintenance: &'a Maintenance,
        table: &'a Table,
        job: Job,
        trigger: Trigger,
        jobs: &'a mut Jobs,
    ) -> Self {
        // A dry run takes no turn, so another job may be running beside it.
        let progress = if trigger == Trigger::DryRun { Arc::default() } else { maintenance.progress.clone() };
        Self {
            maintenance,
            catalog: &maintenance.catalog,
            settings: &maintenance.settings,
            table,
            trigger,
            jobs,
            started: maintenance.catalog.env().now(),
            summary: String::new(),
            reason: String::new(),
            removed: Removed::default(),
            next_due: Millis::MAX,
            is_waiting: false,
            _shown: progress.show(table.id, job),
            progress,
            job,
            problems: Vec::new(),
            unlisted_problems: 0,
            has_failed: false,
        }
    }

    pub fn now(&self) -> Millis {
        self.catalog.env().now()
    }

    pub async fn load(&self) -> Result<Loaded> {
        self.catalog.load(self.catalog.current(self.table).await?).await
    }

    pub fn again_at(&mut self, time: Millis) {
        self.next_due = self.next_due.min(time);
    }

    /// For a job that runs once a day: whether, unasked, it is too early. It then asks for a visit in time.
    pub fn ran_today(&mut self) -> bool {
        // Trouble with single files does not undo the rest of a run. One that broke off has no summary.
        let pause = |last: &JobReport| {
            if last.summary.is_empty() {
                RETRY_AFTER.min(self.settings.days(1))
            } else {
                self.settings.days(1)
            }
        };
        let due = self.jobs.last(self.job).map(|last| last.time + pause(last));
        let due = due.filter(|due| self.trigger == Trigger::Schedule && *due > self.started);
        due.inspect(|due| self.again_at(*due)).is_some()
    }

    pub fn note(&mut self, problem: String) {
        if self.problems.len() == MAX_PROBLEMS {
            self.unlisted_problems += 1;
        } else if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    pub fn fail(&mut self, error: &CatalogError) {
        self.has_failed = true;
        self.problems.insert(0, error.to_string());
        self.unlisted_problems += self.problems.drain(self.problems.len().min(MAX_PROBLEMS)..).count();
        self.again_at(self.now() + retry_after(error));
    }

    /// A file that is beyond us is only reported. One that is damaged fails the job.
    pub fn leave_alone(&mut self, path: &str, error: &FileError) {
        match error {
            FileError::Unsupported(_) => self.note(format!("left alone {path}: {error}")),
            error => self.fail(&CatalogError::Invalid(format!("{path}: {error}"))),
        }
    }

    pub fn problems(&self) -> Vec<String> {
        let more =
            (self.unlisted_problems > 0).then(|| format!("and {}", count(self.unlisted_problems, "other")));
        self.problems.iter().cloned().chain(more).collect()
    }

    /// Makes this the job's last run. Returns it if it belongs in the history: it had work, or new problems.
    pub fn end(self) -> Option<(Job, JobReport)> {
        let (time, problems) = (self.now(), self.problems());
        if self.summary.is_empty() && problems.is_empty() {
            return None;
        }
        let report = JobReport {
            outcome: if self.has_failed { JobOutcome::Failed } else { JobOutcome::Successful },
            time,
            summary: self.summary,
            problems,
            reason: self.reason,
            duration: time - self.started,
            was_requested: self.trigger != Trigger::Schedule,
            removed: self.removed,
        };
        let last = self.jobs.last(self.job);
        let is_repeat =
            last.is_some_and(|last| (&last.summary, &last.problems) == (&report.summary, &report.problems));
        let has_trouble = self.is_waiting || !report.problems.is_empty();
        let is_news = if has_trouble { !is_repeat } else { !report.reason.is_empty() };
        let (table, job) = (&self.table.name, self.job.name());
        if self.has_failed {
            tracing::warn!(%table, job, problems = ?report.problems, "a maintenance job failed");
        } else if is_news && self.trigger != Trigger::DryRun {
            tracing::info!(%table, job, "{}", report.summary);
        }
        if self.trigger != Trigger::DryRun {
            crate::meters::count_run(self.job, &report);
        }
        self.jobs.set_last(self.job, report.clone());
        is_news.then_some((self.job, report))
    }
}
