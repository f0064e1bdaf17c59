//! Counts of moves and retrievals: kept in memory, and added to a stored ledger in batches.

use std::collections::BTreeMap;

use nunatak_meta::{MetaError, Millis};
use nunatak_store::{Result, Store, StoreError, Tier};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const LEDGER: &str = "tier traffic";
const MONTH_DAYS: Millis = 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub moves: u64,
    pub moved_bytes: u64,
    pub retrievals: u64,
    pub retrieved_bytes: u64,
}

pub type Tallies = [Tally; Tier::COUNT];

fn add(sums: &mut Tallies, more: &Tallies) {
    for (sum, more) in sums.iter_mut().zip(more) {
        sum.moves += more.moves;
        sum.moved_bytes += more.moved_bytes;
        sum.retrievals += more.retrievals;
        sum.retrieved_bytes += more.retrieved_bytes;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub total: Tallies,
    /// The last month's, by the start of each day.
    days: BTreeMap<Millis, Tallies>,
}

fn month_start(store: &Store) -> Millis {
    store.env().now() - MONTH_DAYS * store.aging().day_millis()
}

impl Ledger {
    pub async fn load(store: &Store) -> Result<Self> {
        store.note::<Self>(LEDGER).await
    }

    pub fn last_month(&self, store: &Store) -> Tallies {
        let mut sums = Tallies::default();
        self.days.range(month_start(store)..).for_each(|(_, day)| add(&mut sums, day));
        sums
    }
}

#[derive(Default)]
pub struct Counters {
    unstored: Mutex<Tallies>,
    /// Lets a report wait for a flush that has already taken the counts.
    flushing: tokio::sync::Mutex<()>,
}

impl Counters {
    pub fn count_move(&self, into: Tier, bytes: u64) {
        let mut tallies = self.unstored.lock();
        tallies[into as usize].moves += 1;
        tallies[into as usize].moved_bytes += bytes;
    }

    pub fn count_retrieval(&self, from: Tier, bytes: u64) {
        let mut tallies = self.unstored.lock();
        tallies[from as usize].retrievals += 1;
        tallies[from as usize].retrieved_bytes += bytes;
    }

    pub async fn flush(&self, store: &Store) -> Result<()> {
        let _turn = self.flushing.lock().await;
        let tallies = std::mem::take(&mut *self.unstored.lock());
        if tallies == Tallies::default() {
            return Ok(());
        }
        let (now, oldest) = (store.env().now(), month_start(store));
        let today = now - now % store.aging().day_millis();
        let enter = move |ledger: &mut Ledger| {
            add(&mut ledger.total, &tallies);
            add(ledger.days.entry(today).or_default(), &tallies);
            ledger.days.retain(|day, _| *day >= oldest);
        };
        let outcome = store.edit_note::<Ledger>(LEDGER, &enter).await.map(drop);
        if matches!(outcome, Err(StoreError::Meta(MetaError::Unavailable(_)))) {
            add(&mut self.unstored.lock(), &tallies);
        }
        outcome
    }
}
