//! Retrying of optimistic commits.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};

use crate::{Meta, MetaError, Result, Txn};

const STRIPES: usize = 256;
const MAX_ATTEMPTS: u32 = 1000;

/// Queues the writers that lost a race on the same subject, so that none starves. For speed only.
pub struct Turns {
    stripes: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for Turns {
    fn default() -> Self {
        Self { stripes: (0..STRIPES).map(|_| Mutex::new(())).collect(), hasher: RandomState::new() }
    }
}

impl Turns {
    fn position(&self, subject: impl Hash) -> usize {
        self.hasher.hash_one(subject) as usize % STRIPES
    }

    fn stripe(&self, subject: impl Hash) -> &Mutex<()> {
        &self.stripes[self.position(subject)]
    }

    /// Takes several turns, always in one order, so that two takers cannot wait for each other.
    pub async fn take_all(&self, subjects: impl IntoIterator<Item = impl Hash>) -> Vec<MutexGuard<'_, ()>> {
        let positions: BTreeSet<_> = subjects.into_iter().map(|subject| self.position(subject)).collect();
        let mut turns = Vec::new();
        for position in positions {
            turns.push(self.stripes[position].lock().await);
        }
        turns
    }

    /// Waits for a turn before the first attempt, for changes whose attempts are costly.
    pub async fn take(&self, subject: impl Hash) -> MutexGuard<'_, ()> {
        self.stripe(subject).lock().await
    }

    pub fn retries<'a>(&'a self, meta: &'a dyn Meta, subject: impl Hash) -> Retries<'a> {
        Retries { meta, stripe: self.stripe(subject), turn: None, attempts: 0 }
    }
}

/// Turns that may last for minutes, and so are not shared between subjects. For speed only.
pub struct LongTurns<K>(parking_lot::Mutex<HashMap<K, Weak<Mutex<()>>>>);

impl<K> Default for LongTurns<K> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<K: Hash + Eq> LongTurns<K> {
    pub async fn take(&self, subject: K) -> OwnedMutexGuard<()> {
        self.lock_of(subject).lock_owned().await
    }

    fn lock_of(&self, subject: K) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let known = locks.entry(subject).or_default();
        known.upgrade().unwrap_or_else(|| {
            let lock = Arc::default();
            *known = Arc::downgrade(&lock);
            lock
        })
    }
}

/// The attempts at one read-then-commit change.
pub struct Retries<'a> {
    meta: &'a dyn Meta,
    stripe: &'a Mutex<()>,
    turn: Option<MutexGuard<'a, ()>>,
    attempts: u32,
}

impl Retries<'_> {
    /// Returns false when the commit lost a race and the caller should read again. After too many losses
    /// the conflict is returned as an error.
    pub async fn commit(&mut self, txn: Txn) -> Result<bool> {
        self.attempts += 1;
        match self.meta.commit(txn).await {
            Err(MetaError::Conflict) if self.attempts < MAX_ATTEMPTS => {
                if self.turn.is_none() {
                    self.turn = Some(self.stripe.lock().await);
                }
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }
}
