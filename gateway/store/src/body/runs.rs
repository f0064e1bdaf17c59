//! Runs, and how nodes that share their bodies tell a live one from a dead one.
//!
//! A run is open while its row exists. On a local disk every run but this one has ended. Elsewhere a run beats,
//! any node closes one that has fallen silent, and the commit that names a new body checks that its run is open.
//! So a node that was wrongly taken for dead loses its uploads in flight, and never publishes a swept body.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use minicbor::{Decode, Encode};
use nunatak_meta::{Env, KeyRange, Meta, MetaError, Millis, Txn, Version, record};

use super::{Bodies, BodyId};
use crate::object::{RowReader, RowWriter};
use crate::{Result, Store, keys};

/// Apart from the runs' own rows, so that a beat disturbs no commit that checks one.
const BEATS: [u8; 2] = *b"wb";
/// Closed runs, by when each is next swept.
pub(crate) const CLOSED_RUNS: [u8; 2] = *b"wc";
const SHORTEST_BEAT: Duration = Duration::from_millis(50);
const LONGEST_BEAT: Duration = Duration::from_secs(5);
const LEAST_PATIENCE: Duration = Duration::from_secs(5);
const MAX_LISTED_HOLDS: usize = 50_000;

#[derive(Encode, Decode)]
struct Beat {
    /// The bodies that long reads need. `None` if they are too many to list, which holds every body.
    #[n(0)]
    held: Option<Vec<BodyId>>,
}

/// The bodies that other nodes are reading.
#[derive(Default)]
pub(crate) struct Holds {
    listed: HashSet<BodyId>,
    has_every_body: bool,
}

impl Holds {
    pub fn contains(&self, body: BodyId) -> bool {
        self.has_every_body || self.listed.contains(&body)
    }
}

/// Each other run's last beat, and when this process first saw it. No two clocks are ever compared.
#[derive(Default)]
pub(crate) struct Silences(HashMap<u64, (Option<Version>, Instant)>);

fn beat_row(run: u64) -> Vec<u8> {
    [BEATS.as_slice(), &run.to_be_bytes()].concat()
}

/// The run whose number ends `row`.
pub(crate) fn run_of(row: &[u8]) -> Result<u64> {
    let run = row.last_chunk().ok_or_else(|| MetaError::Damaged("a run's row has a short key".into()))?;
    Ok(u64::from_be_bytes(*run))
}

/// Has a closed run swept at `time`, and again `pause` after that.
pub(crate) fn schedule_sweep(txn: &mut Txn, run: u64, time: Millis, pause: Millis) {
    let row = [CLOSED_RUNS.as_slice(), &time.max(0).to_be_bytes(), &run.to_be_bytes()].concat();
    txn.put(row, RowWriter::new().with(&pause).finish());
}

pub(super) async fn claim(meta: &dyn Meta, env: &Env) -> Result<u64> {
    loop {
        // The time keeps names in write order; the random bits keep them unique if the clock steps back.
        let run = (env.now() as u64) << 20 | env.random_u64() >> 44;
        let mut txn = Txn::new();
        txn.expect(keys::run(run), None).put(keys::run(run), vec![record::FORMAT]);
        match meta.commit(txn).await {
            Ok(_) => return Ok(run),
            Err(MetaError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

impl Bodies {
    pub fn run(&self) -> u64 {
        self.run.load(Ordering::Relaxed)
    }

    pub async fn has_ended(&self, run: u64) -> Result<bool> {
        if self.disk.is_local() {
            return Ok(run != self.run());
        }
        Ok(self.meta.get(&keys::run(run)).await?.is_none())
    }

    /// Call it when a commit that named a body of `run` has lost: no retry can help if the run is closed.
    pub async fn require_open(&self, run: u64) -> Result<()> {
        if !self.has_ended(run).await? {
            return Ok(());
        }
        self.replace_run(run).await?;
        let cause = "this node lost touch with it during the upload, which must be sent again";
        Err(MetaError::Unavailable(cause.into()).into())
    }

    async fn replace_run(&self, closed: u64) -> Result<()> {
        let _turn = self.claiming.lock().await;
        if self.run() == closed {
            self.run.store(claim(&*self.meta, &self.env).await?, Ordering::Relaxed);
            tracing::warn!("this node was silent for too long, and its uploads in flight are lost");
        }
        Ok(())
    }

    async fn beat(&self, held: Vec<BodyId>) -> Result<()> {
        let (run, mut txn) = (self.run(), Txn::new());
        let beat = Beat { held: (held.len() <= MAX_LISTED_HOLDS).then_some(held) };
        txn.expect_present(keys::run(run)).put(beat_row(run), RowWriter::new().with(&beat).finish());
        match self.meta.commit(txn).await {
            Ok(_) => Ok(()),
            Err(MetaError::Conflict) if self.has_ended(run).await? => self.replace_run(run).await,
            Err(error) => Err(error.into()),
        }
    }

    fn being_read(&self) -> HashSet<BodyId> {
        self.readers.lock().keys().copied().collect()
    }

    pub async fn held_elsewhere(&self) -> Result<Holds> {
        let mut holds = Holds::default();
        if self.disk.is_local() {
            return Ok(holds);
        }
        for (row, entry) in self.meta.scan_all(&KeyRange::prefix(BEATS)).await? {
            if run_of(&row)? != self.run() {
                match RowReader::new(&entry.value)?.item::<Beat>()?.held {
                    Some(held) => holds.listed.extend(held),
                    None => holds.has_every_body = true,
                }
            }
        }
        Ok(holds)
    }

    /// Closes the runs that have not beaten for as long as `grace`. An error forgets what was seen, since
    /// nobody can beat while the metadata store is down.
    pub async fn close_silent_runs(&self, silences: &mut Silences, grace: Duration) -> Result<()> {
        let (earlier, patience) = (std::mem::take(&mut silences.0), grace.max(LEAST_PATIENCE));
        let mut seen = HashMap::new();
        for (row, _) in self.meta.scan_all(&KeyRange::prefix([keys::RUNS])).await? {
            let run = run_of(&row)?;
            if run == self.run() {
                continue;
            }
            let beat = self.meta.get(&beat_row(run)).await?.map(|entry| entry.version);
            let since = match earlier.get(&run) {
                Some((last, since)) if *last == beat => *since,
                _ => Instant::now(),
            };
            if since.elapsed() >= patience {
                self.close(run, beat, patience).await?;
            } else {
                seen.insert(run, (beat, since));
            }
        }
        silences.0 = seen;
        Ok(())
    }

    async fn close(&self, run: u64, beat: Option<Version>, patience: Duration) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect_present(keys::run(run)).delete(keys::run(run));
        txn.expect(beat_row(run), beat).delete(beat_row(run));
        schedule_sweep(&mut txn, run, self.env.now(), patience.as_millis() as Millis);
        match self.meta.commit(txn).await {
            Ok(_) => tracing::info!(run = format!("{run:x}"), "closed a silent run"),
            Err(MetaError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Store {
    /// Tells the other nodes that this one lives, and what it is reading. Every node must run it, under no lease.
    /// It returns at once on a local disk.
    pub async fn keep_run_open(&self, grace: Duration) {
        if self.bodies.disk.is_local() {
            return;
        }
        let (mut read_before, mut is_failing) = (HashSet::new(), false);
        loop {
            // A read is listed from its second beat on, which is within half of the grace.
            let read_now = self.bodies.being_read();
            let held: Vec<BodyId> = read_now.intersection(&read_before).copied().collect();
            read_before = read_now;
            let outcome = self.bodies.beat(held).await;
            if let Err(error) = &outcome
                && !is_failing
            {
                tracing::warn!(%error, "this node cannot tell the others that it lives");
            }
            is_failing = outcome.is_err();
            tokio::time::sleep((grace / 4).clamp(SHORTEST_BEAT, LONGEST_BEAT)).await;
        }
    }
}
