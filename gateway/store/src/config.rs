//! A bucket's settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::replication::Replication;
use crate::rules::{Archiving, Lifecycle};
use crate::{Grant, KeySource, RetentionMode, StorageClass};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BucketConfig {
    pub versioning: Versioning,
    /// `None` is private.
    pub acl: Option<Vec<Grant>>,
    /// The policy's text, as it was sent.
    pub policy: Option<String>,
    pub ownership: Option<Ownership>,
    pub public_access_block: Option<PublicAccessBlock>,
    pub object_lock: Option<ObjectLock>,
    pub encryption: Option<KeySource>,
    pub tags: BTreeMap<String, String>,
    pub cors: Vec<CorsRule>,
    pub notifications: Vec<NotificationRule>,
    pub location_constraint: Option<String>,
    /// Set on the bucket that holds a table bucket's files. It goes only with the table bucket.
    pub holds_tables: bool,
    pub default_class: StorageClass,
    pub lifecycle: Option<Lifecycle>,
    /// Intelligent-Tiering configurations by id.
    pub archiving: BTreeMap<String, Archiving>,
    pub mount: Option<Mount>,
    pub replication: Option<Replication>,
}

/// The place whose objects a bucket shows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub url: String,
    /// They hold credentials.
    pub sealed_options: String,
}

impl BucketConfig {
    /// Whether anything is set that bears only on writes and on stored objects.
    pub(crate) fn governs_writes(&self) -> bool {
        self.versioning != Versioning::Never
            || self.object_lock.is_some()
            || self.encryption.is_some()
            || self.lifecycle.is_some()
            || self.default_class != StorageClass::Standard
            || !self.archiving.is_empty()
            || !self.notifications.is_empty()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Versioning {
    #[default]
    Never,
    Enabled,
    Suspended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    ObjectWriter,
    BucketOwnerPreferred,
    BucketOwnerEnforced,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicAccessBlock {
    pub block_public_acls: bool,
    pub ignore_public_acls: bool,
    pub block_public_policy: bool,
    pub restrict_public_buckets: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectLock {
    pub default_retention: Option<(RetentionMode, RetentionPeriod)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RetentionPeriod {
    Days(u16),
    Years(u16),
}

impl RetentionPeriod {
    pub fn millis(self) -> i64 {
        let days = match self {
            Self::Days(days) => i64::from(days),
            // Rounded up over leap days: a lock may run a day long, never a day short.
            Self::Years(years) => i64::from(years) * 365 + i64::from(years.div_ceil(4)),
        };
        days * 86_400_000
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CorsRule {
    pub id: Option<String>,
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub exposed_headers: Vec<String>,
    pub max_age_seconds: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotificationRule {
    pub id: String,
    pub kind: TargetKind,
    pub arn: String,
    /// Event names such as `s3:ObjectCreated:Put`; a last `*` matches any ending.
    pub events: Vec<String>,
    pub prefix: Option<String>,
    pub suffix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetKind {
    Queue,
    Topic,
    Function,
}

impl NotificationRule {
    /// The name of the webhook, which ends the ARN.
    pub fn target(&self) -> &str {
        self.arn.rsplit(':').next().unwrap_or_default()
    }

    pub fn covers(&self, event: &str) -> bool {
        let mut patterns = self.events.iter().map(|pattern| pattern.trim_start_matches("s3:"));
        patterns.any(|pattern| {
            pattern.strip_suffix('*').map_or(pattern == event, |start| event.starts_with(start))
        })
    }

    pub(crate) fn matches(&self, event: &str, key: &str) -> bool {
        self.covers(event)
            && self.prefix.as_ref().is_none_or(|prefix| key.starts_with(prefix))
            && self.suffix.as_ref().is_none_or(|suffix| key.ends_with(suffix))
    }
}
