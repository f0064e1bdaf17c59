//! What a pass has covered and found.

use nunatak_meta::Millis;
use serde::{Deserialize, Serialize};

/// Further findings are only counted.
const NAMED_FINDINGS: usize = 1000;
const CAUSE_CHARS: usize = 500;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// If not, it could not be read, and may be sound.
    pub is_damage: bool,
    pub bucket: Option<String>,
    pub key: Option<String>,
    pub version_id: Option<String>,
    pub is_latest: bool,
    pub upload_id: Option<String>,
    pub table: Option<String>,
    /// The table's file.
    pub file: Option<String>,
    pub cause: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Counts the passes of this store.
    pub number: u64,
    /// If not, it is the background scrub.
    pub is_requested: bool,
    pub started: Millis,
    pub finished: Option<Millis>,
    /// Versions, delete markers and unfinished uploads.
    pub objects: u64,
    /// Stored bytes that were read and verified.
    pub bytes: u64,
    /// Bodies on colder tiers that the settings keep the scrub from.
    pub skipped_bodies: u64,
    pub has_counted_references: bool,
    pub tables: u64,
    pub damaged: u64,
    pub unreadable: u64,
    pub findings: Vec<Finding>,
}

impl Finding {
    pub(super) fn damage(cause: String) -> Self {
        Self { is_damage: true, cause, ..Self::default() }
    }

    pub(super) fn unreadable(cause: String) -> Self {
        Self { cause, ..Self::default() }
    }
}

impl Report {
    pub(super) fn has_room(&self) -> bool {
        self.findings.len() < NAMED_FINDINGS
    }

    pub(super) fn add(&mut self, mut finding: Finding) {
        if finding.is_damage {
            self.damaged += 1;
        } else {
            self.unreadable += 1;
        }
        if self.has_room() {
            finding.cause = finding.cause.chars().take(CAUSE_CHARS).collect();
            let Finding { is_damage, bucket, key, version_id, table, file, cause, .. } = &finding;
            tracing::error!(is_damage, ?bucket, ?key, ?version_id, ?table, ?file, %cause, "a check found a fault");
            self.findings.push(finding);
        }
    }
}
