//! A table's jobs: running, pausing and watching them.

use nunatak_catalog::{Job, JobOutcome, JobReport, JobState, Jobs, Pause, Table, TableBucket};
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::ok;
use crate::{Call, Response, Result};

/// A job's state and its last run.
pub(crate) struct JobStatus<'a> {
    pub state: JobState,
    pub last: Option<&'a JobReport>,
}

impl<'a> JobStatus<'a> {
    pub fn of(job: Job, table: &Table, bucket: &TableBucket, jobs: &'a Jobs) -> Self {
        let state = table.maintenance.state(job, bucket);
        Self { state, last: jobs.last(job).filter(|_| state != JobState::Disabled) }
    }

    /// As S3 Tables words it, which has no word for a pause.
    pub fn word(&self) -> &'static str {
        match (self.state, self.last) {
            (JobState::Disabled | JobState::Paused(_), _) => "Disabled",
            (_, None) => "Not_Yet_Run",
            (_, Some(last)) => outcome(last),
        }
    }

    /// Why the job is paused, or else what its last run failed at or left alone.
    pub fn trouble(&self) -> Option<String> {
        match self.state {
            JobState::Paused(reason) => Some(reason.into()),
            _ => self.last.map(|last| last.problems.join("; ")).filter(|problems| !problems.is_empty()),
        }
    }
}

fn outcome(report: &JobReport) -> &'static str {
    if report.outcome == JobOutcome::Failed { "Failed" } else { "Successful" }
}

pub fn describe(table: &Table, bucket: &TableBucket, jobs: &Jobs) -> Value {
    let describe = |job: Job| {
        let status = JobStatus::of(job, table, bucket, jobs);
        let is_paused = matches!(status.state, JobState::Paused(_));
        let summary =
            status.last.map(|last| last.summary.clone()).filter(|summary| !is_paused && !summary.is_empty());
        let described = json!({
            "status": if is_paused { "Paused" } else { status.word() },
            "last_run": status.last.map(|last| iso_time(last.time)),
            "message": summary.into_iter().chain(status.trouble()).reduce(|all, line| all + "; " + &line),
        });
        (job.name(), described)
    };
    Job::SCHEDULED.into_iter().map(describe).collect()
}

async fn reply(call: &Call<'_>, table: &Table, jobs: &Jobs) -> Result<Response> {
    let (table, bucket) =
        (call.catalog().current(table).await?, call.catalog().bucket(&table.name.bucket).await?);
    ok(&describe(&table, &bucket, jobs))
}

pub async fn maintain(call: &Call<'_>, table: &Table) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        #[serde(default)]
        dry_run: bool,
    }
    let (Body { dry_run }, maintenance) = (call.json()?, &call.front.maintenance);
    let jobs =
        if dry_run { maintenance.dry_run(table).await? } else { maintenance.maintain(table.id).await? };
    reply(call, table, &jobs).await
}

pub async fn pause(call: &Call<'_>, table: &Table, is_paused: bool) -> Result<Response> {
    let change = |table: &mut Table| {
        table.refuse_if_replica()?;
        table.maintenance.pause = is_paused.then_some(Pause::Requested);
        Ok(())
    };
    call.catalog().update_table(table, change).await?;
    reply(call, table, &call.catalog().jobs(table.id).await?).await
}

pub async fn jobs(call: &Call<'_>, table: &Table) -> Result<Response> {
    let describe = |(job, run): (Job, JobReport)| {
        json!({
            "job": job,
            "time": iso_time(run.time),
            "seconds": run.duration as f64 / 1000.0,
            "trigger": if run.was_requested { "request" } else { "schedule" },
            "status": outcome(&run),
            "reason": run.reason,
            "summary": run.summary,
            "problems": run.problems,
        })
    };
    let history: Vec<_> = call.catalog().job_history(table.id).await?.into_iter().map(describe).collect();
    ok(&json!({ "running": call.front.maintenance.running(table.id), "history": history }))
}

pub async fn erase(call: &Call<'_>, table: &Table) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        #[serde(rename = "where")]
        condition: String,
        #[serde(default)]
        dry_run: bool,
    }
    let Body { condition, dry_run } = call.json()?;
    ok(&call.front.maintenance.erase(table, &condition, dry_run).await?)
}
