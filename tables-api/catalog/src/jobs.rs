//! How a table's jobs went.

use nunatak_meta::{MetaError, Millis, Txn, record};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Catalog, Result, TableId, keys};

const HISTORY_RUNS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    RecordExpiry,
    Compaction,
    Expiry,
    Orphans,
    Erase,
}

impl Job {
    /// The jobs that run by themselves, in their order.
    pub const SCHEDULED: [Self; 4] = [Self::RecordExpiry, Self::Compaction, Self::Expiry, Self::Orphans];

    pub fn name(self) -> &'static str {
        match self {
            Self::RecordExpiry => "record_expiry",
            Self::Compaction => "compaction",
            Self::Expiry => "expiry",
            Self::Orphans => "orphans",
            Self::Erase => "erase",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobOutcome {
    Successful,
    Failed,
}

/// What left the table with rows that expired or were erased.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removed {
    pub files: i64,
    pub rows: i64,
    pub bytes: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobReport {
    pub outcome: JobOutcome,
    /// When it ended.
    pub time: Millis,
    /// What was done.
    pub summary: String,
    /// What failed or was left alone, and why.
    pub problems: Vec<String>,
    /// Why there was something to do.
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub duration: Millis,
    #[serde(default)]
    pub was_requested: bool,
    #[serde(default)]
    pub removed: Removed,
}

/// Each job's last run, and what the jobs remember between runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Jobs {
    record_expiry: Option<JobReport>,
    compaction: Option<JobReport>,
    expiry: Option<JobReport>,
    orphans: Option<JobReport>,
    erase: Option<JobReport>,
    /// Since when compaction has had work and has given way to writers.
    pub waiting_since: Option<Millis>,
    /// The column and the days of the last record expiry that left nothing undone.
    pub expired_by: Option<(i32, u32)>,
    /// Files outside the table's location that an erasure could not delete. The next one looks at them again.
    pub unerased: Vec<Unerased>,
    pub key_failure: Option<KeyFailure>,
    pub counted: Option<crate::census::Counted>,
}

/// The last time that a table's plugin failed on its rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyFailure {
    /// That of the pin.
    pub mark: String,
    pub time: Millis,
    pub cause: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unerased {
    pub path: String,
    /// The source columns of its identity partition.
    pub partition_columns: Vec<i32>,
}

impl Jobs {
    pub fn last(&self, job: Job) -> Option<&JobReport> {
        [&self.record_expiry, &self.compaction, &self.expiry, &self.orphans, &self.erase][job as usize]
            .as_ref()
    }

    pub fn set_last(&mut self, job: Job, report: JobReport) {
        let Self { record_expiry, compaction, expiry, orphans, erase, .. } = self;
        *[record_expiry, compaction, expiry, orphans, erase][job as usize] = Some(report);
    }
}

impl Catalog {
    async fn load_or_default<T: DeserializeOwned + Default>(&self, key: &[u8]) -> Result<T> {
        Ok(record::load::<T>(&*self.pointers, key).await?.map(|found| found.record).unwrap_or_default())
    }

    pub async fn jobs(&self, id: TableId) -> Result<Jobs> {
        self.load_or_default(&keys::jobs(id)).await
    }

    /// Newest first.
    pub async fn job_history(&self, id: TableId) -> Result<Vec<(Job, JobReport)>> {
        self.load_or_default(&keys::job_history(id)).await
    }

    /// Adds `news` to the history. Does nothing if the table has been dropped.
    pub async fn save_jobs(&self, id: TableId, jobs: &Jobs, news: Vec<(Job, JobReport)>) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect_present(keys::pointer(id)).put(keys::jobs(id), record::encode(jobs));
        if !news.is_empty() {
            let history = news.into_iter().rev().chain(self.job_history(id).await?).take(HISTORY_RUNS);
            txn.put(keys::job_history(id), record::encode(&history.collect::<Vec<_>>()));
        }
        match self.pointers.commit(txn).await {
            Ok(_) | Err(MetaError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
