//! Word of new objects under a prefix, for followers in this process. It is only a hint: it is lost in a restart,
//! and a write whose client hangs up may land unannounced.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::Store;

const MAX_WAITING_KEYS: usize = 10_000;

pub struct Arrivals {
    bucket: String,
    prefix: String,
    /// `None` once too many have come.
    keys: Mutex<Option<BTreeSet<String>>>,
    signal: Notify,
}

impl Arrivals {
    /// Returns when a key may be waiting.
    pub async fn wait(&self) {
        self.signal.notified().await;
    }

    /// The keys written since the last call, in order. `None` if there were too many to keep.
    pub fn take(&self) -> Option<Vec<String>> {
        let keys = self.keys.lock().replace(BTreeSet::new());
        keys.map(Vec::from_iter)
    }
}

#[derive(Default)]
pub(crate) struct Followers(RwLock<Vec<Weak<Arrivals>>>);

impl Followers {
    pub fn tell(&self, bucket: &str, key: &str) {
        for follower in self.0.read().iter().filter_map(Weak::upgrade) {
            if follower.bucket == bucket && key.starts_with(&follower.prefix) {
                let mut keys = follower.keys.lock();
                match keys.as_mut().filter(|keys| keys.len() < MAX_WAITING_KEYS) {
                    Some(keys) => _ = keys.insert(key.into()),
                    None => *keys = None,
                }
                follower.signal.notify_one();
            }
        }
    }
}

impl Store {
    /// Collects the keys that are put, copied or completed, for as long as the result is kept.
    pub fn watch_arrivals(&self, bucket: &str, prefix: &str) -> Arc<Arrivals> {
        let (keys, signal) = (Mutex::new(Some(BTreeSet::new())), Notify::new());
        let arrivals = Arc::new(Arrivals { bucket: bucket.into(), prefix: prefix.into(), keys, signal });
        let mut followers = self.followers.0.write();
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&arrivals));
        arrivals
    }
}
