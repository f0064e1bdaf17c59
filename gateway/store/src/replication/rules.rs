//! A bucket's replication configuration, as stored.

use std::sync::Arc;

use nunatak_meta::{KeyRange, record};
use serde::{Deserialize, Serialize};

use super::rows;
use crate::config::BucketConfig;
use crate::rules::Filter;
use crate::{Bucket, KeySource, Object, Result, StorageClass, Store, StoreError};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replication {
    pub role: String,
    /// The name of the remote that the role stands for.
    pub remote: String,
    pub destinations: Vec<Destination>,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    /// Names its queue. A destination that is removed and added again has a new one.
    pub id: u64,
    pub bucket: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub id: String,
    pub is_enabled: bool,
    pub priority: Option<i32>,
    pub filter: Filter,
    /// Whether the prefix was given outside a filter, and so is shown there.
    pub has_bare_prefix: bool,
    pub sends_markers: bool,
    pub sends_existing: bool,
    pub bucket: String,
    /// The account that must own the destination.
    pub account: Option<String>,
    pub class: Option<StorageClass>,
    /// The destination's key for SSE-KMS objects. Without one they are not sent.
    pub kms_key: Option<String>,
}

impl Replication {
    pub(super) fn rules_to(&self, destination: &Destination) -> Vec<&Rule> {
        self.rules.iter().filter(|rule| rule.bucket == destination.bucket).collect()
    }

    /// The rule that sends a version to a destination. Of those that cover it, the highest priority decides.
    pub(super) fn sender(&self, destination: &Destination, key: &str, object: &Object) -> Option<&Rule> {
        let rules = self.rules_to(destination).into_iter();
        let covering = rules.filter(|rule| rule.is_enabled && rule.filter.covers(key, object));
        let rule = covering.max_by_key(|rule| rule.priority)?;
        let source = object.detail.encryption.as_ref().map(|encryption| &encryption.source);
        let is_left_out = (object.summary.is_delete_marker && !rule.sends_markers)
            || (matches!(source, Some(KeySource::Kms { .. })) && rule.kms_key.is_none());
        (!is_left_out).then_some(rule)
    }

    /// The rule whose settings a queued version goes with, even if its tags or the rules have changed since.
    pub(super) fn closest(&self, destination: &Destination, key: &str, object: &Object) -> Option<&Rule> {
        self.rules_to(destination).into_iter().max_by_key(|rule| {
            let covers = rule.filter.covers(key, object);
            (rule.is_enabled && covers, covers, rule.filter.covers_key(key), rule.priority)
        })
    }
}

impl BucketConfig {
    pub(super) fn destination(&self, id: u64) -> Option<(&Replication, &Destination)> {
        let replication = self.replication.as_ref()?;
        Some((replication, replication.destinations.iter().find(|destination| destination.id == id)?))
    }
}

/// One bucket and one of its destinations. Its row lasts until its queue has been cleared away.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Route {
    /// The destination's.
    pub id: u64,
    pub bucket: String,
    pub remote: String,
    pub destination: String,
}

impl Store {
    pub async fn replication_routes(&self) -> Result<Vec<Route>> {
        let mut routes = Vec::new();
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix([rows::ROUTES])).await? {
            routes.push(record::decode(&entry.value)?);
        }
        Ok(routes)
    }

    /// The route's bucket, while it has that destination.
    pub async fn source_of(&self, route: &Route) -> Result<Option<Arc<Bucket>>> {
        match self.bucket(&route.bucket).await {
            Err(StoreError::NoSuchBucket) => Ok(None),
            bucket => Ok(Some(bucket?).filter(|bucket| bucket.config.destination(route.id).is_some())),
        }
    }
}
