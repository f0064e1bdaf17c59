//! A bucket's lifecycle rules and Intelligent-Tiering configurations, as stored.

use std::collections::BTreeMap;

use nunatak_meta::Millis;
use serde::{Deserialize, Serialize};

use super::Aging;
use crate::{Object, StorageClass, Tier};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub rules: Vec<Rule>,
    /// Whether objects under the least size still go to the classes that need a restore.
    pub archives_small_objects: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub id: String,
    pub is_enabled: bool,
    pub filter: Filter,
    /// Whether the prefix was given outside a filter, and so is shown there.
    pub has_bare_prefix: bool,
    pub expiration: Option<When>,
    pub removes_lone_markers: Option<bool>,
    pub transitions: Vec<(When, StorageClass)>,
    pub noncurrent_expiration: Option<Noncurrent>,
    pub noncurrent_transitions: Vec<(Noncurrent, StorageClass)>,
    pub abort_after_days: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub prefix: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub larger_than: Option<u64>,
    pub smaller_than: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    Days(u32),
    Date(Millis),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Noncurrent {
    pub days: u32,
    /// How many of the newest noncurrent versions are spared.
    pub spared: Option<u32>,
}

/// Lets Intelligent-Tiering go on to the tiers that need a restore.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archiving {
    pub is_enabled: bool,
    pub filter: Filter,
    /// With the days unread after which each is reached.
    pub tiers: Vec<(Tier, u32)>,
}

impl Filter {
    pub fn limits_size(&self) -> bool {
        self.larger_than.is_some() || self.smaller_than.is_some()
    }

    pub(crate) fn covers_key(&self, key: &str) -> bool {
        self.prefix.as_deref().is_none_or(|prefix| key.starts_with(prefix))
    }

    pub(crate) fn covers(&self, key: &str, object: &Object) -> bool {
        let (size, tags) = (object.summary.size, &object.detail.attributes.tags);
        self.covers_key(key)
            && self.larger_than.is_none_or(|bound| size > bound)
            && self.smaller_than.is_none_or(|bound| size < bound)
            && self.tags.iter().all(|(name, value)| tags.get(name) == Some(value))
    }
}

impl When {
    pub(super) fn deadline(self, aging: &Aging, start: Millis) -> Millis {
        match self {
            Self::Days(days) => aging.deadline(start, days),
            Self::Date(date) => date,
        }
    }
}

impl Lifecycle {
    /// The enabled rules whose prefix `key` has.
    pub(crate) fn rules_for(&self, key: &str) -> Vec<&Rule> {
        self.rules.iter().filter(|rule| rule.is_enabled && rule.filter.covers_key(key)).collect()
    }

    /// When a current version expires by the calendar, and the id of the rule.
    pub fn expiry(&self, key: &str, object: &Object) -> Option<(Millis, &str)> {
        let (calendar, written) = (Aging::default(), object.summary.modified);
        let rules = self.rules_for(key).into_iter().filter(|rule| rule.filter.covers(key, object));
        rules.filter_map(|rule| Some((rule.expiration?.deadline(&calendar, written), rule.id.as_str()))).min()
    }

    /// When an upload is aborted, and the id of the rule.
    pub fn abortion(&self, aging: &Aging, key: &str, initiated: Millis) -> Option<(Millis, &str)> {
        let rules = self.rules_for(key).into_iter();
        rules
            .filter_map(|rule| Some((aging.deadline(initiated, rule.abort_after_days?), rule.id.as_str())))
            .min()
    }
}
