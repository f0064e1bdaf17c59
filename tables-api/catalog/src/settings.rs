//! Maintenance settings, with the defaults of AWS S3 Tables.

use serde::{Deserialize, Serialize};

use crate::{Job, TableBucket};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MaintenanceSettings {
    pub compaction: Compaction,
    pub expiry: SnapshotExpiry,
    /// In place of the table bucket's.
    pub orphans: Option<OrphanRemoval>,
    pub record_expiry: Option<RecordExpiry>,
    pub pause: Option<Pause>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pause {
    /// Every job.
    Requested,
    /// The jobs that delete files, of a table that came with a history.
    Registered,
    /// Every job, of a copy that is kept in step with its source.
    Following,
    /// Whatever commits, of a replica. The files that it has let go of are still deleted.
    Replica,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    Enabled,
    Disabled,
    /// With the reason, and the way out.
    Paused(&'static str),
}

impl MaintenanceSettings {
    pub fn orphan_removal<'a>(&'a self, bucket: &'a TableBucket) -> &'a OrphanRemoval {
        self.orphans.as_ref().unwrap_or(&bucket.orphan_removal)
    }

    pub fn state(&self, job: Job, bucket: &TableBucket) -> JobState {
        let is_enabled = match job {
            Job::Compaction => self.compaction.enabled,
            Job::RecordExpiry => self.record_expiry.as_ref().is_some_and(|records| records.enabled),
            Job::Expiry => self.expiry.enabled,
            Job::Orphans => self.orphan_removal(bucket).enabled,
            Job::Erase => return JobState::Enabled,
        };
        match (self.pause, job) {
            _ if !is_enabled => JobState::Disabled,
            (Some(Pause::Replica), Job::Expiry | Job::Orphans) => JobState::Enabled,
            (Some(pause @ (Pause::Requested | Pause::Following | Pause::Replica)), _)
            | (Some(pause), Job::Expiry | Job::Orphans) => JobState::Paused(pause.reason()),
            _ => JobState::Enabled,
        }
    }
}

impl Pause {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Requested => "maintenance is paused until `nunatak table resume`",
            Self::Replica => {
                "the table is a replica, so its source compacts it until `nunatak table promote`"
            }
            Self::Following => {
                "the table follows the one that it was pulled from, so maintenance is paused until \
                 `nunatak table resume`"
            }
            Self::Registered => {
                "the table was registered with an existing history, so snapshot expiry and orphan removal are \
                 paused until `nunatak table resume`"
            }
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compaction {
    pub enabled: bool,
    pub target_file_mb: u32,
    pub strategy: Strategy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// Sorts if the table has a sort order.
    Auto,
    Binpack,
    Sort,
    ZOrder,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { enabled: true, target_file_mb: 512, strategy: Strategy::Auto }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SnapshotExpiry {
    pub enabled: bool,
    pub min_snapshots: u32,
    pub max_age_hours: u32,
}

impl Default for SnapshotExpiry {
    fn default() -> Self {
        Self { enabled: true, min_snapshots: 1, max_age_hours: 120 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct OrphanRemoval {
    pub enabled: bool,
    /// Until a file is marked.
    pub unreferenced_days: u32,
    /// From then until it is deleted.
    pub noncurrent_days: u32,
}

impl Default for OrphanRemoval {
    fn default() -> Self {
        Self { enabled: true, unreferenced_days: 3, noncurrent_days: 10 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordExpiry {
    pub enabled: bool,
    pub days: Option<u32>,
    /// Chosen when expiry is turned on, so that a column added later cannot take its place.
    pub column_id: Option<i32>,
}
