//! A node's commits. Those that wait go to the database together, and share a round trip and a sync.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nunatak_meta::{Check, Fence, MetaError, Result, Txn, Version};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::Space;
use crate::connections::{Connections, column, only};
use crate::locks::{self, Locks};

/// Groups in flight at once, each on a connection of its own.
pub(crate) const LANES: usize = 4;
/// An entry of PostgreSQL's index holds 2,704 bytes.
pub(crate) const MAX_KEY_BYTES: usize = 2600;
const QUEUE_DEPTH: usize = 4096;
const GROUP_BYTES: usize = 4 << 20;
/// A commit that has not been sent by then is refused, so that a silent database builds no endless queue.
const QUEUE_PATIENCE: Duration = Duration::from_secs(10);
const APPLY: &str = "CALL nunatak.apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, NULL)";

struct Waiting {
    space: Space,
    txn: Txn,
    fence: Option<u64>,
    locks: Locks,
    since: Instant,
    reply: oneshot::Sender<Result<Version>>,
}

pub(crate) fn lease_lost() -> MetaError {
    MetaError::Unavailable("the lease of this work has run out".into())
}

pub(crate) fn require_storable(key: &[u8]) -> Result<()> {
    if key.len() > MAX_KEY_BYTES {
        return Err(MetaError::Unavailable(format!("a key is longer than {MAX_KEY_BYTES} bytes")));
    }
    Ok(())
}

#[derive(Clone)]
pub(crate) struct Commits(mpsc::Sender<Waiting>);

impl Commits {
    /// The task ends with the last clone.
    pub fn start(connections: Connections) -> Self {
        let (queue, waiting) = mpsc::channel(QUEUE_DEPTH);
        tokio::spawn(dispatch(connections, waiting));
        Self(queue)
    }

    pub async fn commit(&self, space: Space, txn: Txn) -> Result<Version> {
        txn.writes().iter().try_for_each(|(key, _)| require_storable(key))?;
        let (fence, mut locks) = (Fence::current(), Locks::of(space, &txn));
        if let Some(lease) = &fence.0 {
            locks.add(locks::of_lease(&lease.name), false);
        }
        let (reply, outcome) = oneshot::channel();
        let waiting = Waiting { space, txn, fence: fence.token(), locks, since: Instant::now(), reply };
        let stopping = "the node is stopping";
        self.0.send(waiting).await.map_err(|_| MetaError::Unavailable(stopping.into()))?;
        outcome.await.unwrap_or_else(|_| Err(MetaError::OutcomeUnknown(stopping.into())))
    }
}

async fn dispatch(connections: Connections, mut queue: mpsc::Receiver<Waiting>) {
    let (lanes, mut next) = (Arc::new(Semaphore::new(LANES)), None);
    while let Ok(lane) = lanes.clone().acquire_owned().await {
        if next.is_none() {
            next = queue.recv().await;
        }
        if next.is_none() {
            return;
        }
        let mut group = Group::default();
        while let Some(waiting) = next.take_if(|waiting| group.has_room_for(waiting)) {
            group.add(waiting);
            next = queue.try_recv().ok();
        }
        let connections = connections.clone();
        tokio::spawn(async move {
            group.send(&connections).await;
            drop(lane);
        });
    }
}

/// The arguments of `nunatak.apply`, and who waits for each outcome.
#[derive(Default)]
struct Group {
    locks: Locks,
    bytes: usize,
    fences: Vec<Option<i64>>,
    last_checks: Vec<i32>,
    last_writes: Vec<i32>,
    check_keys: Vec<Vec<u8>>,
    check_ends: Vec<Option<Vec<u8>>>,
    check_versions: Vec<Option<i64>>,
    write_keys: Vec<Vec<u8>>,
    write_values: Vec<Option<bytes::Bytes>>,
    write_leads: Vec<Option<Vec<u8>>>,
    replies: Vec<oneshot::Sender<Result<Version>>>,
}

impl Group {
    fn has_room_for(&self, waiting: &Waiting) -> bool {
        self.replies.is_empty() || (self.bytes < GROUP_BYTES && self.locks.has_room_for(&waiting.locks))
    }

    fn add(&mut self, Waiting { space, txn, fence, locks, since, reply }: Waiting) {
        if since.elapsed() > QUEUE_PATIENCE {
            let _ = reply.send(Err(MetaError::Unavailable("the database takes commits too slowly".into())));
            return;
        }
        locks.0.into_iter().for_each(|(id, is_exclusive)| self.locks.add(id, is_exclusive));
        for check in txn.checks() {
            let (key, end, version) = match check {
                Check::Version(key, version) => (key, None, Some(version.unwrap_or(0) as i64)),
                Check::Exists(key) => (key, None, None),
                Check::Empty(range) => (&range.start, Some(space.key(&range.end)), None),
            };
            self.check_keys.push(space.key(key));
            self.check_ends.push(end);
            self.check_versions.push(version);
        }
        for (position, (key, value)) in txn.writes().iter().enumerate() {
            self.bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
            self.write_keys.push(space.key(key));
            self.write_values.push(value.clone());
            self.write_leads.push(txn.lead_of(position).map(Vec::from));
        }
        self.fences.push(fence.map(|token| token as i64));
        self.last_checks.push(self.check_keys.len() as i32);
        self.last_writes.push(self.write_keys.len() as i32);
        self.replies.push(reply);
    }

    async fn send(self, connections: &Connections) {
        if self.replies.is_empty() {
            return;
        }
        let outcomes = self.apply(connections).await;
        for (position, reply) in self.replies.into_iter().enumerate() {
            let _ = reply.send(match outcomes.as_ref().map(|outcomes| outcomes.get(position).copied()) {
                Ok(Some(0)) => Err(MetaError::Conflict),
                Ok(Some(version)) => Version::try_from(version).map_err(|_| lease_lost()),
                Ok(None) => Err(MetaError::OutcomeUnknown("the database gave no outcome".into())),
                Err(error) => Err(error.clone()),
            });
        }
    }

    async fn apply(&self, connections: &Connections) -> Result<Vec<i64>> {
        let locks: Vec<i64> = self.locks.0.keys().copied().collect();
        let are_exclusive: Vec<bool> = self.locks.0.values().copied().collect();
        let values: Vec<Option<&[u8]>> = self.write_values.iter().map(|value| value.as_deref()).collect();
        let parameters: [&(dyn tokio_postgres::types::ToSql + Sync); 11] = [
            &locks,
            &are_exclusive,
            &self.fences,
            &self.last_checks,
            &self.last_writes,
            &self.check_keys,
            &self.check_ends,
            &self.check_versions,
            &self.write_keys,
            &values,
            &self.write_leads,
        ];
        let rows = connections.write(APPLY, &parameters).await?;
        only(&rows)
            .and_then(|row| column(row, 0))
            .map_err(|error| MetaError::OutcomeUnknown(error.to_string()))
    }
}
