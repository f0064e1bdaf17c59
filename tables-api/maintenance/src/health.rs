//! A plain verdict on a table.

use nunatak_catalog::{Job, JobOutcome, JobState, Jobs, Loaded, Result, TableBucket};
use serde::Serialize;

use crate::Maintenance;
use crate::compaction::Plan;
use crate::survey::Contents;

/// From the best to the worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Healthy,
    #[serde(rename = "needs maintenance")]
    NeedsMaintenance,
    Paused,
    Failing,
}

#[derive(Debug, Default)]
pub struct Health {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    pub contents: Contents,
    pub small_files: usize,
    pub unkeyed_files: usize,
    pub key_error: Option<String>,
}

impl Health {
    fn find(&mut self, verdict: Verdict, reason: String) {
        self.verdict = self.verdict.max(verdict);
        self.reasons.push(reason);
    }
}

impl Maintenance {
    pub async fn health(&self, table: &Loaded, bucket: &TableBucket, jobs: &Jobs) -> Result<Health> {
        let (settings, mut health) = (&table.table.maintenance, Health::default());
        for job in Job::SCHEDULED.into_iter().filter(|job| settings.state(*job, bucket) == JobState::Enabled)
        {
            if let Some(last) = jobs.last(job).filter(|last| last.outcome == JobOutcome::Failed) {
                health.find(Verdict::Failing, format!("{} failed: {}", job.name(), last.problems.join("; ")));
            }
        }
        if let Some(pause) = settings.pause {
            health.find(Verdict::Paused, pause.reason().into());
        }
        let _looking = self.looking.acquire().await;
        health.key_error = self.key_error(table, jobs).await;
        if let Some(error) = health.key_error.clone() {
            health.find(Verdict::Failing, format!("keying failed: {error}"));
        }
        let Some(plan) = Plan::make(self, table, true, health.key_error.is_none()).await? else {
            return Ok(health);
        };
        (health.contents, health.small_files) = (plan.survey.contents, plan.small_files);
        health.unkeyed_files = plan.unkeyed_files;
        let reasons = plan.reasons().join(", ");
        if !reasons.is_empty() && !table.table.is_companion {
            let outlook = match (settings.state(Job::Compaction, bucket), jobs.last(Job::Compaction)) {
                (JobState::Enabled, Some(last)) if jobs.waiting_since.is_some() => {
                    format!("is {}", last.summary)
                }
                (JobState::Enabled, Some(last)) if !last.problems.is_empty() => {
                    format!("last said: {}", last.problems.join("; "))
                }
                (JobState::Enabled, _) => "is due".into(),
                _ => "is off".into(),
            };
            health.find(
                Verdict::NeedsMaintenance,
                format!("the table has {reasons}, and compaction {outlook}"),
            );
        }
        Ok(health)
    }
}
