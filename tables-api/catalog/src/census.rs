//! Figures about all tables, from what maintenance has stored. No table's files are read.

use std::collections::HashMap;
use std::ops::AddAssign;

use nunatak_meta::meters::Counter;
use nunatak_meta::{KeyRange, record};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Catalog, Due, Job, JobOutcome, Jobs, Result, TableBucket, TableId, keys};

const PAGE: usize = 200;
/// Table buckets with a metrics configuration. Each has series of its own.
pub const MAX_METERED_BUCKETS: usize = 100;

pub static POINTER_SWAPS: Counter = Counter::new();
pub static MERGED_APPENDS: Counter = Counter::new();

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileCounts {
    pub data_files: u64,
    /// Of the data files.
    pub small_files: u64,
    pub delete_files: u64,
    pub bytes: u64,
}

impl AddAssign for FileCounts {
    fn add_assign(&mut self, other: Self) {
        self.data_files += other.data_files;
        self.small_files += other.small_files;
        self.delete_files += other.delete_files;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// A table's current snapshot, as maintenance last saw it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Counted {
    pub bucket: String,
    pub snapshot_id: i64,
    pub files: FileCounts,
}

#[derive(Debug, Default)]
pub struct Census {
    /// Those that maintenance has visited.
    pub tables: u64,
    pub failing: u64,
    /// Those that have changed since their last visit.
    pub due: u64,
    pub files: FileCounts,
    pub by_bucket: HashMap<String, FileCounts>,
}

impl TableBucket {
    /// Stands for the table bucket in a request's trail. It is never zero.
    pub fn number(&self) -> u64 {
        self.id.as_u64_pair().1
    }
}

impl Catalog {
    async fn each_record<T: DeserializeOwned>(
        &self,
        space: u8,
        visit: &mut (dyn FnMut(T) + Send),
    ) -> Result<()> {
        let mut range = KeyRange::prefix([space]);
        loop {
            let page = self.pointers.scan(&range, PAGE).await?;
            for (key, entry) in &page.rows {
                range.resume_after(key);
                visit(record::decode(&entry.value)?);
            }
            if !page.more {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }

    pub async fn census(&self) -> Result<Census> {
        let (mut census, jobs_space) = (Census::default(), keys::jobs(TableId::nil())[0]);
        let mut add_table = |jobs: Jobs| {
            let has_failed = |job: Job| jobs.last(job).is_some_and(|last| last.outcome == JobOutcome::Failed);
            census.tables += 1;
            census.failing += u64::from(Job::SCHEDULED.into_iter().any(has_failed));
            if let Some(Counted { bucket, files, .. }) = jobs.counted {
                census.files += files;
                *census.by_bucket.entry(bucket).or_default() += files;
            }
        };
        self.each_record::<Jobs>(jobs_space, &mut add_table).await?;
        let mut add_due = |due: Due| census.due += u64::from(matches!(due, Due::Changed { .. }));
        self.each_record::<Due>(keys::DUE, &mut add_due).await?;
        Ok(census)
    }

    /// The table buckets, of every account, that have a metrics configuration.
    pub async fn metered_buckets(&self) -> Result<Vec<TableBucket>> {
        let mut metered = Vec::new();
        let mut add = |bucket: TableBucket| {
            if bucket.metrics.is_some() && metered.len() < MAX_METERED_BUCKETS {
                metered.push(bucket);
            }
        };
        self.each_record::<TableBucket>(keys::BUCKETS, &mut add).await?;
        Ok(metered)
    }
}
