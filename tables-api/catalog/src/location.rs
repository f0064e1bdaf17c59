//! Paths in table metadata, as buckets and keys.

use std::borrow::Cow;
use std::fmt;

use crate::{CatalogError, Result};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub bucket: String,
    /// Exactly as written.
    pub key: String,
}

impl Location {
    pub fn parse(uri: &str) -> Result<Self> {
        let (scheme, path) = uri.split_once("://").unwrap_or_default();
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        if bucket.is_empty() || !["s3", "s3a", "s3n"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err(CatalogError::Invalid(format!("{uri} is not a path of the form s3://BUCKET/KEY")));
        }
        Ok(Self { bucket: bucket.into(), key: key.into() })
    }

    /// The key without doubled, leading or trailing slashes, which is where Hadoop's file systems look.
    pub fn tidy_key(&self) -> Cow<'_, str> {
        if self.key.split('/').all(|segment| !segment.is_empty()) {
            return Cow::Borrowed(&self.key);
        }
        self.key.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/").into()
    }

    /// The keys that this path may mean: the literal one, then the tidy one if that differs.
    pub fn keys(&self) -> Vec<String> {
        let mut keys = vec![self.key.clone(), self.tidy_key().into()];
        keys.dedup();
        keys
    }

    /// The prefix of the keys inside this location.
    pub fn folder(&self) -> String {
        let key = self.tidy_key();
        if key.is_empty() { String::new() } else { format!("{key}/") }
    }

    pub fn contains(&self, file: &Location) -> bool {
        self.bucket == file.bucket && file.key.starts_with(&self.folder())
    }

    pub fn join(&self, path: &str) -> Self {
        Self { bucket: self.bucket.clone(), key: self.folder() + path }
    }

    /// Whether this is a folder of the kind that the catalog makes in `table_bucket`, which holds one table's
    /// files and nothing else.
    pub fn is_assigned_in(&self, table_bucket: &str) -> bool {
        self.bucket == table_bucket && uuid::Uuid::try_parse(&self.tidy_key()).is_ok()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "s3://{}/{}", self.bucket, self.key)
    }
}
