//! Sharing background work between nodes. On a single node all of this just runs the work.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use crate::{MetaError, Result};

const STANDBY_PAUSE: Duration = Duration::from_millis(250);
const WAITING_PAUSE: Duration = Duration::from_millis(50);

tokio::task_local! {
    static FENCE: Fence;
}

/// The right to do one named piece of work, until it ends.
pub struct Lease {
    pub name: String,
    /// Higher for each new holder of the name.
    pub token: u64,
    has_ended: watch::Sender<bool>,
}

impl Lease {
    pub fn new(name: &str, token: u64) -> Arc<Self> {
        Arc::new(Self { name: name.into(), token, has_ended: watch::Sender::new(false) })
    }

    pub fn end(&self) {
        self.has_ended.send_replace(true);
    }

    /// As far as this node knows. Only the check inside a commit is exact.
    pub fn has_ended(&self) -> bool {
        *self.has_ended.borrow()
    }

    async fn ended(&self) {
        let mut has_ended = self.has_ended.subscribe();
        let _ = has_ended.wait_for(|has_ended| *has_ended).await;
    }
}

/// The lease that a task's commits are conditional on, if any. Work that moves to another task or thread takes
/// it along.
#[derive(Clone, Default)]
pub struct Fence(pub Option<Arc<Lease>>);

impl Fence {
    pub fn current() -> Self {
        FENCE.try_with(Self::clone).unwrap_or_default()
    }

    pub fn token(&self) -> Option<u64> {
        self.0.as_ref().map(|lease| lease.token)
    }

    pub fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        FENCE.scope(self, work)
    }
}

/// Other nodes wait for the same turn until this is dropped.
pub struct SharedTurn(pub oneshot::Sender<()>);

/// What a store that several nodes share offers them.
#[async_trait]
pub trait Peers: Send + Sync + 'static {
    /// Whether this node is the one that should run the standing duty `name`.
    fn prefers(&self, name: &str) -> bool;

    /// `None` if the name is held. A standing lease ends once another node is preferred.
    async fn acquire(&self, name: &str, is_standing: bool) -> Result<Option<Arc<Lease>>>;

    fn release(&self, lease: &Lease);

    /// `None` if the caller should go ahead without the turn.
    async fn turn(&self, subject: &[u8]) -> Option<SharedTurn>;
}

struct Held<'a>(&'a dyn Peers, Arc<Lease>);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.release(&self.1);
    }
}

/// `work` is dropped if the lease ends first.
async fn hold<F: Future>(peers: &dyn Peers, lease: Arc<Lease>, work: F) -> Result<F::Output> {
    let _held = Held(peers, lease.clone());
    let fenced = Fence(Some(lease.clone())).around(Box::pin(work));
    tokio::select! {
        biased;
        () = lease.ended() => Err(MetaError::OutcomeUnknown(format!("this node lost the lease on {}", lease.name))),
        outcome = fenced => Ok(outcome),
    }
}

/// Runs work on one node at a time. Every commit that the work makes fails once its lease has run out.
#[derive(Clone, Default)]
pub struct Duties(Option<Arc<dyn Peers>>);

impl Duties {
    pub fn among(peers: Arc<dyn Peers>) -> Self {
        Self(Some(peers))
    }

    pub fn is_shared(&self) -> bool {
        self.0.is_some()
    }

    pub fn prefers(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|peers| peers.prefers(name))
    }

    /// A standing duty, which every node offers to run and one does. The job may be dropped at any await, and
    /// begun again here or elsewhere. Returns when the job does.
    pub async fn run<F: Future<Output = ()>>(self, name: impl Into<String>, job: impl Fn() -> F) {
        let name: String = name.into();
        let Some(peers) = self.0.as_deref() else { return Box::pin(job()).await };
        loop {
            if peers.prefers(&name)
                && let Ok(Some(lease)) = peers.acquire(&name, true).await
                && hold(peers, lease, Box::pin(job())).await.is_ok()
            {
                return;
            }
            sleep(STANDBY_PAUSE).await;
        }
    }

    /// Waits until no node does `name`, then does it.
    pub async fn exclusively<F: Future>(&self, name: &str, work: F) -> Result<F::Output> {
        let Some(peers) = self.0.as_deref() else { return Ok(work.await) };
        loop {
            if let Some(lease) = peers.acquire(name, false).await? {
                return hold(peers, lease, work).await;
            }
            sleep(WAITING_PAUSE).await;
        }
    }

    /// Gives `None`, and does nothing, if a node is doing `name`.
    pub async fn unless_taken<F: Future>(&self, name: &str, work: F) -> Result<Option<F::Output>> {
        let Some(peers) = self.0.as_deref() else { return Ok(Some(work.await)) };
        let Some(lease) = peers.acquire(name, false).await? else { return Ok(None) };
        hold(peers, lease, work).await.map(Some)
    }

    /// Queues the nodes that would otherwise race. For speed only: nothing is fenced.
    pub async fn turn(&self, subject: &[u8]) -> Option<SharedTurn> {
        self.0.as_deref()?.turn(subject).await
    }
}
