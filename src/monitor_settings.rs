//! The `[metrics]` and `[audit]` sections of the configuration file.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsSection {
    pub public: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditSection {
    file: PathBuf,
    max_size_mb: Option<u64>,
    keep_files: Option<u32>,
}

pub struct AuditSettings {
    pub file: PathBuf,
    pub max_bytes: u64,
    /// Besides the one being written.
    pub keep_files: u32,
}

impl AuditSection {
    pub fn resolve(self) -> Result<AuditSettings> {
        let (megabytes, keep_files) = (self.max_size_mb.unwrap_or(100), self.keep_files.unwrap_or(9));
        ensure!((1..=65_536).contains(&megabytes), "audit.max_size_mb is from 1 to 65536");
        ensure!((1..=1000).contains(&keep_files), "audit.keep_files is from 1 to 1000");
        Ok(AuditSettings { file: self.file, max_bytes: megabytes << 20, keep_files })
    }
}
