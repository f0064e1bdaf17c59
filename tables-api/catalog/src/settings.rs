//! Maintenance settings, with the defaults of AWS S3 Tables.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MaintenanceSettings {
    pub compaction: Compaction,
    pub expiry: SnapshotExpiry,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compaction {
    pub enabled: bool,
    pub target_file_mb: u32,
    /// `auto` or `binpack`, as it was set. Both pack files.
    pub strategy: String,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { enabled: true, target_file_mb: 512, strategy: "auto".into() }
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

/// The periods of unreferenced file removal, which is always off.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OrphanRemoval {
    pub unreferenced_days: u32,
    pub noncurrent_days: u32,
}

impl Default for OrphanRemoval {
    fn default() -> Self {
        Self { unreferenced_days: 3, noncurrent_days: 10 }
    }
}
