//! The job that works off the queues. Each destination has a lane of its own, so an outage holds up no other.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use nunatak_store::replication::{Cursor, Outcome, Route};
use nunatak_store::{Store, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::pace::Pace;
use super::peer::{Fault, Kind, Peer};
use super::send::Sender;
use crate::S3Front;
use crate::front::Shared;

const POLL: Duration = Duration::from_millis(400);
/// After a wake-up, so that a burst of writes costs each lane one scan.
const GATHER: Duration = Duration::from_millis(10);
const KEYS_IN_FLIGHT: usize = 16;
/// A key that is written without end then gives the others their turn.
const VERSIONS_A_TURN: usize = 256;
/// The back-fill waits while this many versions are pending, so that new writes never queue behind all of it.
const BACKFILL_AHEAD: i64 = 1000;

impl S3Front {
    /// Replicates buckets until the future is dropped.
    pub async fn replicate(&self) {
        let shared = &*self.shared;
        let (mut lanes, mut running) = (FuturesUnordered::new(), HashSet::new());
        let mut look = Box::pin(routes_after(&shared.store, Duration::ZERO));
        loop {
            tokio::select! {
                routes = &mut look => {
                    for route in routes {
                        if running.insert(route.id) {
                            lanes.push(Box::pin(serve(shared, route)));
                        }
                    }
                    look = Box::pin(routes_after(&shared.store, POLL));
                }
                Some(ended) = lanes.next() => {
                    running.remove(&ended);
                }
            }
        }
    }
}

async fn routes_after(store: &Store, pause: Duration) -> Vec<Route> {
    sleep(pause).await;
    let routes = store.replication_routes().await;
    routes
        .inspect_err(|error| tracing::warn!(%error, "replication cannot read its routes"))
        .unwrap_or_default()
}

/// Gives the route's id when the bucket no longer has the route.
async fn serve(shared: &Shared, route: Route) -> u64 {
    let feed = Feed {
        keys: VecDeque::new(),
        cursor: Cursor::default(),
        next_pass: Instant::now(),
        queued: shared.store.watch_events(),
    };
    let lane = Lane { shared, route: &route, pace: Mutex::default(), feed: tokio::sync::Mutex::new(feed) };
    let mut workers = Vec::new();
    for _ in 0..KEYS_IN_FLIGHT {
        workers.push(Box::pin(lane.work()));
    }
    tokio::select! {
        _ = join_all(workers) => {}
        () = lane.keep_house() => {}
    }
    if let Err(error) = shared.store.clear_route(&route).await {
        tracing::warn!(%error, route.bucket, "the queue of a former destination was not cleared");
    }
    route.id
}

struct Feed {
    keys: VecDeque<String>,
    cursor: Cursor,
    /// When to go back for the keys that were passed over.
    next_pass: Instant,
    queued: watch::Receiver<()>,
}

struct Lane<'a> {
    shared: &'a Shared,
    route: &'a Route,
    pace: Mutex<Pace>,
    feed: tokio::sync::Mutex<Feed>,
}

impl Lane<'_> {
    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn warn(&self, cause: &str) {
        let Route { bucket, remote, destination, .. } = self.route;
        tracing::warn!(%bucket, %remote, %destination, cause, "replication met an error");
    }

    async fn work(&self) {
        loop {
            let key = self.next_key().await;
            if let Err(fault) = Box::pin(self.drain(&key)).await {
                if fault.kind == Kind::Outage {
                    self.pace().back_off(Instant::now());
                } else {
                    self.pace().hold(&key, Instant::now());
                }
                self.report(&fault).await;
            }
            self.pace().release(&key);
        }
    }

    async fn next_key(&self) -> String {
        let mut feed = self.feed.lock().await;
        loop {
            let paused_until = self.pace().paused_until(Instant::now());
            if let Some(until) = paused_until {
                sleep_until(until).await;
            }
            while let Some(key) = feed.keys.pop_front() {
                if self.pace().claim(&key, Instant::now()) {
                    return key;
                }
            }
            if let Err(error) = self.refill(&mut feed).await {
                self.warn(&error.to_string());
                sleep(POLL).await;
            }
        }
    }

    async fn refill(&self, feed: &mut Feed) -> Result<(), StoreError> {
        let store = &self.shared.store;
        if feed.cursor.is_at_end() {
            if timeout_at(feed.next_pass, feed.queued.changed()).await.is_ok() {
                sleep(GATHER).await;
            }
            if Instant::now() >= feed.next_pass {
                feed.cursor.rewind(store.env().now());
                feed.next_pass = Instant::now() + POLL;
            }
        }
        feed.queued.mark_unchanged();
        feed.keys = store.waiting_keys(self.route, &mut feed.cursor).await?.into();
        Ok(())
    }

    /// Sends the versions of one key, each only after the one before it is settled.
    async fn drain(&self, key: &str) -> Result<(), Fault> {
        let (store, route) = (&*self.shared.store, self.route);
        let remote = self.shared.settings.remotes.iter().find(|remote| remote.name == route.remote);
        let remote = remote.ok_or_else(|| {
            Fault::new(Kind::Outage, format!("the configuration file has no remote {}", route.remote))
        })?;
        let peer = Peer { env: store.env(), remote, bucket: &route.destination };
        for _ in 0..VERSIONS_A_TURN {
            let Some(task) = store.next_task(route, key).await? else { break };
            let sender = Sender { store, peer, task: &task };
            let outcome = match sender.send().await {
                Err(fault) if fault.kind == Kind::Refusal => {
                    self.report(&fault).await;
                    Outcome::Refused(fault.message)
                }
                outcome => outcome?,
            };
            store.settle_task(route, &task, &outcome).await?;
            self.pace().succeed(key);
        }
        Ok(())
    }

    async fn report(&self, fault: &Fault) {
        let may_report = self.pace().may_report(Instant::now());
        if may_report {
            self.warn(&fault.message);
            // The log has it, should the index not take it.
            let _ = self.shared.store.note_replication_error(self.route, &fault.message).await;
        }
    }

    /// Adds up the counts and walks, for as long as the bucket has the route.
    async fn keep_house(&self) {
        let mut cursor = Cursor::default();
        loop {
            cursor.rewind(self.shared.store.env().now());
            match Box::pin(self.tend(&cursor)).await {
                Ok(None) => return,
                Ok(Some(true)) => continue,
                Ok(Some(false)) => {}
                Err(error) => self.warn(&error.to_string()),
            }
            sleep(POLL).await;
        }
    }

    /// Whether a walk went on, unless the route is gone.
    async fn tend(&self, cursor: &Cursor) -> Result<Option<bool>, StoreError> {
        let (store, route) = (&self.shared.store, self.route);
        let Some(bucket) = store.source_of(route).await? else { return Ok(None) };
        let has_room = store.replication_tally(route, cursor).await?.pending < BACKFILL_AHEAD;
        let has_retried = store.retry_step(&bucket, route).await?;
        let has_filled = has_room && store.backfill_step(route).await?;
        Ok(Some(has_retried || has_filled))
    }
}
