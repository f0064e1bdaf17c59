//! A metadata store: the real committer, between the scheduler and an engine on the simulated power supply.

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::join_all;
use nunatak_meta::engine::{Batch, Engine, MemoryEngine};
use nunatak_meta::{Embedded, Entry, KeyRange, Meta, MetaError, PAYLOAD_PREFIX, Page, Result, Txn, Version};
use parking_lot::{Mutex, ReentrantMutex};
use tokio::sync::oneshot;

use super::world::{Fate, World};

/// A failed sync stops all writes, so it is rarer than other faults.
const FRAILTY: f64 = 0.1;
/// Reading this key waits for the door.
const DOOR_KEY: &[u8] = b"\0door";

#[derive(Clone)]
pub struct SimulatedEngine {
    world: Arc<World>,
    step: &'static str,
    rows: MemoryEngine,
    /// The batch whose sync failed or was interrupted. No reader sees it, and the next start may find it.
    in_doubt: Arc<Mutex<Option<Batch>>>,
    door: Arc<ReentrantMutex<()>>,
}

impl SimulatedEngine {
    /// `step` is what the journal calls a write.
    pub fn new(world: Arc<World>, step: &'static str) -> Self {
        Self { world, step, rows: MemoryEngine::default(), in_doubt: Arc::default(), door: Arc::default() }
    }

    pub fn recover(&self) {
        let in_doubt = self.in_doubt.lock().take();
        if let Some(batch) = in_doubt
            && self.world.dice.chance(0.5)
        {
            self.world.count("fault: unanswered batch that landed");
            self.rows.write_durably(batch).unwrap();
        }
    }
}

impl Engine for SimulatedEngine {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if key == DOOR_KEY {
            drop(self.door.lock());
        }
        self.rows.get(key)
    }

    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<()> {
        self.rows.scan(range, visit)
    }

    fn write_durably(&self, batch: Batch) -> Result<()> {
        match self.world.step(self.step, FRAILTY) {
            Fate::Done => return self.rows.write_durably(batch),
            Fate::Broken => *self.in_doubt.lock() = Some(batch),
            Fate::Lost => {}
        }
        Err(MetaError::Unavailable("a simulated failure".into()))
    }
}

type Request = (Txn, oneshot::Sender<Result<Version>>);

pub struct Scheduled {
    store: Embedded,
    engine: SimulatedEngine,
    waiting: Mutex<Vec<Request>>,
}

impl Scheduled {
    /// `store` runs on `engine`.
    pub fn new(store: Embedded, engine: &SimulatedEngine) -> Self {
        Self { store, engine: engine.clone(), waiting: Mutex::default() }
    }

    /// Makes the waiting commits one batch. A commit that writes nothing goes first, and its check keeps the
    /// committer at the door until the others are in its queue.
    fn flush(&self) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        if waiting.is_empty() {
            return;
        }
        let mut first = Txn::new();
        first.expect(DOOR_KEY, None);
        let (mut commits, mut replies) = (vec![self.store.commit(first)], Vec::new());
        for (txn, reply) in waiting {
            commits.push(self.store.commit(txn));
            replies.push(reply);
        }
        let mut commits = pin!(join_all(commits));
        let door = self.engine.door.lock();
        let finished = commits.as_mut().now_or_never();
        drop(door);
        let outcomes = finished.unwrap_or_else(|| block_on(commits));
        for (reply, outcome) in replies.into_iter().zip(outcomes.into_iter().skip(1)) {
            let _ = reply.send(outcome);
        }
    }
}

#[async_trait]
impl Meta for Scheduled {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        // Small bodies are read under permits that blocking work may need, and they never change.
        if key.first() != Some(&PAYLOAD_PREFIX) {
            self.engine.world.gate.pass().await;
        }
        self.store.get(key).await
    }

    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page> {
        self.engine.world.gate.pass().await;
        self.store.scan(range, limit).await
    }

    async fn commit(&self, txn: Txn) -> Result<Version> {
        let gate = &self.engine.world.gate;
        if !gate.holds_this_thread() {
            return self.store.commit(txn).await;
        }
        let (reply, outcome) = oneshot::channel();
        self.waiting.lock().push((txn, reply));
        gate.pass().await;
        self.flush();
        // Others may see the write, and the power may go, before its writer hears of it.
        gate.pass().await;
        outcome.await.expect("a flush answers every commit")
    }
}
