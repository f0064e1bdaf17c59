//! When loads run. Small ones to one table wait together, and whoever gets the turn commits them as one.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use nunatak_catalog::{CatalogError, Result, TableName};
use nunatak_files::rows::RangeSource;
use nunatak_meta::{Fence, LongTurns, MetaError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use super::attempt::Outcome;
use super::{Job, Load, LoadSummary, Mode};
use crate::Ingest;

const SMALL_BYTES: u64 = 1 << 20;
const MAX_GROUP: usize = 1000;
/// These bound the memory of all loads together. Others wait.
const CONCURRENT_LARGE_LOADS: usize = 2;
const CONCURRENT_GROUPS: usize = 8;

struct Waiting {
    load: Load,
    job: Job,
    /// It holds for the load, whichever task serves it.
    fence: Fence,
    /// `None` says that it is too large for a group, once expanded.
    reply: oneshot::Sender<Option<Result<LoadSummary>>>,
}

pub struct Loads {
    pub(super) resends: LongTurns<Vec<u8>>,
    turns: LongTurns<String>,
    waiting: Mutex<HashMap<String, VecDeque<Waiting>>>,
    running: Mutex<Vec<(TableName, Weak<Counted>)>>,
    large: Semaphore,
    groups: Semaphore,
}

impl Default for Loads {
    fn default() -> Self {
        let (resends, turns, waiting, running) = Default::default();
        let (large, groups) = (Semaphore::new(CONCURRENT_LARGE_LOADS), Semaphore::new(CONCURRENT_GROUPS));
        Self { resends, turns, waiting, running, large, groups }
    }
}

impl Loads {
    /// The oldest that wait, for as long as they ask for the same. One with riders goes alone: their conditions
    /// would not see each other's writes, and one that fails would fail all.
    fn take_group(&self, table: &str) -> Vec<Waiting> {
        let mut waiting = self.waiting.lock();
        let Some(queue) = waiting.get_mut(table) else { return Vec::new() };
        let can_join = |other: &&Waiting| {
            other.load == queue[0].load
                && !other.job.riders.has_writes()
                && other.fence.token() == queue[0].fence.token()
        };
        let alike = queue.iter().take(MAX_GROUP).take_while(can_join).count();
        let group = queue.drain(..alike.max(1)).collect();
        if queue.is_empty() {
            waiting.remove(table);
        }
        group
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LoadProgress {
    pub bytes: u64,
    /// How far into the input the present pass is.
    pub bytes_read: u64,
}

struct Counted {
    source: Arc<dyn RangeSource>,
    position: AtomicU64,
}

impl RangeSource for Counted {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.position.store(range.end, Ordering::Relaxed);
        self.source.read(range)
    }
}

fn unknown(cause: impl ToString) -> CatalogError {
    MetaError::OutcomeUnknown(cause.to_string()).into()
}

impl Ingest {
    pub(crate) fn loads_here(&self) -> Vec<(TableName, LoadProgress)> {
        let describe = |(table, input): &(TableName, Weak<Counted>)| {
            let input = input.upgrade()?;
            let bytes_read = input.position.load(Ordering::Relaxed);
            Some((table.clone(), LoadProgress { bytes: input.size(), bytes_read }))
        };
        self.loads.running.lock().iter().filter_map(describe).collect()
    }

    /// The future should run to its end: it may be committing for others.
    pub(super) async fn run_load(&self, load: Load, job: Job) -> Result<LoadSummary> {
        let can_share =
            job.source.size() <= SMALL_BYTES && !load.is_dry_run && load.mode != Some(Mode::Overwrite);
        if can_share && let Some(outcome) = self.run_in_group(load.clone(), job.clone()).await {
            return outcome;
        }
        let input = Arc::new(Counted { source: job.source.clone(), position: AtomicU64::new(0) });
        {
            let mut running = self.loads.running.lock();
            running.retain(|(_, input)| input.strong_count() > 0);
            running.push((load.table.clone(), Arc::downgrade(&input)));
        }
        // An empty overwrite need not wait for the large loads.
        let budget = if job.source.size() == 0 { &self.loads.groups } else { &self.loads.large };
        let _permit = budget.acquire().await;
        match self.load_all(&load, &[Job { source: input, ..job }], false).await?.pop() {
            Some(Outcome::Done(outcome)) => outcome,
            _ => Err(unknown("the load did not end")),
        }
    }

    async fn run_in_group(&self, load: Load, job: Job) -> Option<Result<LoadSummary>> {
        let ((reply, mut outcome), table) = (oneshot::channel(), load.table.to_string());
        self.loads.waiting.lock().entry(table.clone()).or_default().push_back(Waiting {
            load,
            job,
            fence: Fence::current(),
            reply,
        });
        loop {
            tokio::select! {
                biased;
                outcome = &mut outcome => {
                    return outcome.unwrap_or_else(|_| Some(Err(unknown("the load was interrupted"))));
                }
                _turn = self.loads.turns.take(table.clone()) => {
                    let _permit = self.loads.groups.acquire().await;
                    self.serve(self.loads.take_group(&table)).await;
                }
            }
        }
    }

    async fn serve(&self, group: Vec<Waiting>) {
        let mut groups = vec![group];
        while let Some(mut group) = groups.pop() {
            let Some(load) = group.first().map(|first| first.load.clone()) else { continue };
            let jobs: Vec<_> = group.iter().map(|waiting| waiting.job.clone()).collect();
            match group[0].fence.clone().around(Box::pin(self.load_all(&load, &jobs, true))).await {
                Ok(outcomes) => {
                    groups.push(group.split_off(outcomes.len()));
                    for (waiting, outcome) in group.into_iter().zip(outcomes) {
                        let _ = waiting.reply.send(match outcome {
                            Outcome::Done(outcome) => Some(outcome),
                            Outcome::TooLarge => None,
                        });
                    }
                }
                Err(CatalogError::Store(error)) => {
                    group.into_iter().for_each(|waiting| _ = waiting.reply.send(Some(Err(unknown(&error)))));
                }
                // A refusal may be one load's, so each gets an answer of its own.
                Err(_) if group.len() > 1 => {
                    groups.extend(group.into_iter().rev().map(|waiting| vec![waiting]))
                }
                Err(error) => _ = group.pop().map(|waiting| waiting.reply.send(Some(Err(error)))),
            }
        }
    }
}
