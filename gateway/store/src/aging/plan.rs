//! What is to happen to one version, and when. Nothing here reads or writes.

use nunatak_meta::Millis;

use super::Aging;
use super::rules::{Noncurrent, Rule};
use crate::config::BucketConfig;
use crate::{Object, Restore, StorageClass, Tier};

/// Of the steps that are due, the greatest is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Age(Tier),
    Transition(StorageClass),
    EndRestore,
    FinishRestore,
    Expire,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Role {
    Current {
        /// Whether the key has no other version.
        is_alone: bool,
    },
    Noncurrent {
        since: Millis,
        /// How many newer versions are noncurrent too.
        newer: u32,
    },
}

pub(crate) fn is_in_metadata_folder(key: &str) -> bool {
    key.starts_with("metadata/") || key.contains("/metadata/")
}

pub(crate) struct Planner<'a> {
    pub aging: &'a Aging,
    pub config: &'a BucketConfig,
    pub key: &'a str,
    pub is_pinned: bool,
}

impl Planner<'_> {
    /// Every query reads a table's metadata.
    pub fn stays_hot(&self) -> bool {
        (self.is_pinned || self.config.holds_tables) && is_in_metadata_folder(self.key)
    }

    pub fn steps(&self, object: &Object, role: Role) -> Vec<(Millis, Step)> {
        let mut steps = Vec::new();
        for rule in self.config.lifecycle.iter().flat_map(|lifecycle| lifecycle.rules_for(self.key)) {
            if rule.filter.covers(self.key, object) {
                steps.extend(self.expiry(rule, object, role).map(|time| (time, Step::Expire)));
                self.add_transitions(&mut steps, rule, object, role);
            }
        }
        self.add_aging(&mut steps, object);
        match object.summary.storage().restore {
            Some(Restore::Ongoing { .. }) => {
                steps.retain(|(_, step)| *step == Step::Expire);
                steps.push((0, Step::FinishRestore));
            }
            Some(Restore::Done { until }) => steps.push((until, Step::EndRestore)),
            None => {}
        }
        steps
    }

    fn noncurrent_deadline(&self, wait: Noncurrent, since: Millis, newer: u32) -> Option<Millis> {
        (newer >= wait.spared.unwrap_or(0)).then(|| self.aging.deadline(since, wait.days))
    }

    fn expiry(&self, rule: &Rule, object: &Object, role: Role) -> Option<Millis> {
        let summary = &object.summary;
        match role {
            Role::Noncurrent { since, newer } => {
                self.noncurrent_deadline(rule.noncurrent_expiration?, since, newer)
            }
            Role::Current { is_alone: false } if summary.is_delete_marker => None,
            _ if summary.is_delete_marker && rule.removes_lone_markers == Some(true) => Some(0),
            _ => Some(rule.expiration?.deadline(self.aging, summary.modified)),
        }
    }

    fn add_transitions(&self, steps: &mut Vec<(Millis, Step)>, rule: &Rule, object: &Object, role: Role) {
        let (summary, storage) = (&object.summary, object.summary.storage());
        if summary.is_delete_marker || self.stays_hot() {
            return;
        }
        let is_large = rule.filter.limits_size() || summary.size >= self.aging.min_object_size;
        let archives_small = self.config.lifecycle.as_ref().is_some_and(|all| all.archives_small_objects);
        let mut add = |time: Millis, class: StorageClass| {
            let goes_down = class > storage.class
                && (class == StorageClass::IntelligentTiering || class.tier() >= storage.tier);
            if goes_down && (is_large || (archives_small && class.tier().needs_restore())) {
                steps.push((time, Step::Transition(class)));
            }
        };
        match role {
            Role::Current { .. } => {
                for (when, class) in &rule.transitions {
                    add(when.deadline(self.aging, summary.modified), *class);
                }
            }
            Role::Noncurrent { since, newer } => {
                for (wait, class) in &rule.noncurrent_transitions {
                    if let Some(time) = self.noncurrent_deadline(*wait, since, newer) {
                        add(time, *class);
                    }
                }
            }
        }
    }

    fn add_aging(&self, steps: &mut Vec<(Millis, Step)>, object: &Object) {
        let (summary, storage) = (&object.summary, object.summary.storage());
        if storage.class != StorageClass::IntelligentTiering
            || summary.size < self.aging.min_object_size
            || self.stays_hot()
        {
            return;
        }
        let mut tiers = vec![
            (Tier::Infrequent, self.aging.infrequent_after_days),
            (Tier::ArchiveInstant, self.aging.archive_instant_after_days),
        ];
        for archiving in self.config.archiving.values() {
            if archiving.is_enabled && archiving.filter.covers(self.key, object) {
                tiers.extend_from_slice(&archiving.tiers);
            }
        }
        for (tier, days) in tiers.into_iter().filter(|(tier, _)| *tier > storage.tier) {
            steps.push((self.aging.after(summary.last_used(), days), Step::Age(tier)));
        }
    }
}
