//! Signs on several nodes. One writer's read, upload and commit may each reach another node, so every node hears
//! of all of them, and applies them in the order of their times.

use std::collections::HashSet;

use nunatak_meta::{Env, Millis};
use serde::{Deserialize, Serialize};

use super::{Event, Folder};

/// By then every node's word of that moment has arrived.
const SETTLES_AFTER: Millis = 2000;
/// A commit follows its uploads, even if its node's clock is a little behind.
const CLOCK_ALLOWANCE: Millis = 250;
const MAX_UNTOLD: usize = 10_000;
const MAX_UNSETTLED: usize = 100_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub(super) time: Millis,
    pub(super) folder: Folder,
    pub(super) event: Event,
}

pub(super) struct Journal {
    env: Env,
    untold: Vec<Sighting>,
    /// Events that `untold` has, and needs only once.
    told_once: HashSet<(Folder, Event)>,
    unsettled: Vec<Sighting>,
}

impl Journal {
    pub fn new(env: Env) -> Self {
        Self { env, untold: Vec::new(), told_once: HashSet::new(), unsettled: Vec::new() }
    }

    pub fn note(&mut self, folder: Folder, event: Event) {
        let is_full = self.untold.len() >= MAX_UNTOLD;
        let event = match event {
            // Forgetting all of the table's uploads is better than waiting for one that has been committed.
            Event::Named(_) if is_full => Event::Refusal,
            Event::Read | Event::Upload { .. } if is_full => return,
            event => event,
        };
        if event == Event::RowChange {
            self.told_once.remove(&(folder.clone(), Event::Read));
        } else if (is_full || event == Event::Read) && !self.told_once.insert((folder.clone(), event.clone()))
        {
            return;
        }
        let delay = if matches!(event, Event::Named(_)) { CLOCK_ALLOWANCE } else { 0 };
        self.untold.push(Sighting { time: self.env.now() + delay, folder, event });
    }

    pub fn take_untold(&mut self) -> Vec<Sighting> {
        self.told_once.clear();
        self.unsettled.extend(self.untold.iter().cloned());
        std::mem::take(&mut self.untold)
    }

    /// Adds other nodes' sightings, and gives all that can no longer be overtaken, in order.
    pub fn settle(&mut self, heard: Vec<Sighting>) -> Vec<Sighting> {
        self.unsettled.extend(heard);
        self.unsettled.sort_by_key(|sighting| sighting.time);
        let cutoff = self.env.now() - SETTLES_AFTER;
        let old = self.unsettled.partition_point(|sighting| sighting.time <= cutoff);
        let count = old.max(self.unsettled.len().saturating_sub(MAX_UNSETTLED));
        self.unsettled.drain(..count).collect()
    }

    /// What is known of `folder` and has not settled, in order.
    pub fn recent(&self, folder: &Folder) -> Vec<Sighting> {
        let all = self.unsettled.iter().chain(&self.untold);
        let mut recent: Vec<_> = all.filter(|sighting| sighting.folder == *folder).cloned().collect();
        recent.sort_by_key(|sighting| sighting.time);
        recent
    }
}
