//! Word of new files, from the node that stored them to the node that follows the watch.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use nunatak_catalog::Location;
use nunatak_store::{Arrivals, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Stored;
use crate::Ingest;

const MAX_WAITING_KEYS: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub struct Arrived {
    watch: Vec<u8>,
    /// `None` asks for a listing.
    keys: Option<Vec<String>>,
}

/// `None` once a key may have been missed.
pub(super) struct Inbox(Mutex<Option<BTreeSet<String>>>);

impl Inbox {
    fn add(&self, keys: Option<Vec<String>>) {
        let mut waiting = self.0.lock();
        match (waiting.as_mut(), keys) {
            (Some(waiting), Some(keys)) if waiting.len() + keys.len() <= MAX_WAITING_KEYS => {
                waiting.extend(keys)
            }
            _ => *waiting = None,
        }
    }

    /// The keys that came here and on other nodes, in order. `None` if only a listing can tell.
    pub fn take_with(&self, here: Option<Vec<String>>) -> Option<Vec<String>> {
        self.add(here);
        self.0.lock().replace(BTreeSet::new()).map(Vec::from_iter)
    }
}

struct Outbox {
    arrivals: Arc<Arrivals>,
    /// Files may have come before this node knew of the watch.
    is_new: bool,
}

/// Both by the watch's row.
#[derive(Default)]
pub(crate) struct Relay {
    outboxes: Mutex<HashMap<Vec<u8>, Outbox>>,
    inboxes: Mutex<HashMap<Vec<u8>, Weak<Inbox>>>,
}

impl Relay {
    pub(super) fn open_inbox(&self, watch: &[u8]) -> Arc<Inbox> {
        let (inbox, mut inboxes) = (Arc::new(Inbox(Mutex::new(Some(BTreeSet::new())))), self.inboxes.lock());
        inboxes.retain(|_, inbox| inbox.strong_count() > 0);
        inboxes.insert(watch.to_vec(), Arc::downgrade(&inbox));
        inbox
    }

    /// Collects this node's arrivals for exactly these watches.
    pub(super) fn cover(&self, store: &Store, watches: &[Stored]) {
        let mut outboxes = self.outboxes.lock();
        let mut earlier = std::mem::take(&mut *outboxes);
        for (key, watch) in watches.iter().filter(|(_, watch)| !watch.is_stopped) {
            let Ok(folder) = Location::parse(&watch.request.source) else { continue };
            let open =
                || Outbox { arrivals: store.watch_arrivals(&folder.bucket, &folder.key), is_new: true };
            outboxes.insert(key.clone(), earlier.remove(key).unwrap_or_else(open));
        }
    }
}

impl Ingest {
    /// What has been written to watched folders through this node since the last call.
    pub fn untold_arrivals(&self) -> Vec<Arrived> {
        let mut untold = Vec::new();
        for (watch, outbox) in self.relay.outboxes.lock().iter_mut() {
            let is_new = std::mem::take(&mut outbox.is_new);
            let keys = outbox.arrivals.take().filter(|_| !is_new);
            if keys.as_ref().is_none_or(|keys| !keys.is_empty()) {
                untold.push(Arrived { watch: watch.clone(), keys });
            }
        }
        untold
    }

    pub fn hear_of_arrivals(&self, arrived: Vec<Arrived>) {
        let inboxes = self.relay.inboxes.lock();
        for Arrived { watch, keys } in arrived {
            if let Some(inbox) = inboxes.get(&watch).and_then(Weak::upgrade) {
                inbox.add(keys);
            }
        }
    }

    /// For when word from another node has been lost.
    pub fn list_watched_folders(&self) {
        self.relay.inboxes.lock().values().filter_map(Weak::upgrade).for_each(|inbox| inbox.add(None));
    }
}
