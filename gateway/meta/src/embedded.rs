//! The seam over an embedded engine. One thread takes whatever commits are waiting, checks them in order,
//! writes one batch and syncs once.

pub mod copies;

use std::ops::Bound;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use tokio::sync::{mpsc, oneshot};

use crate::engine::{Batch, Engine};
use crate::txn::Check;
use crate::{Entry, KeyRange, Meta, MetaError, Page, Result, Room, Txn, Version};

/// Commits that may wait for the thread. Further callers wait for room.
const QUEUE_DEPTH: usize = 4096;
/// A batch stops taking commits at this size, which bounds its memory and its latency.
const BATCH_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 4 << 20;
/// No row has a longer key. Look-ups and ranges may, since clients choose them.
const MAX_KEY_BYTES: usize = 16 << 10;
const LAST_VERSION_KEY: &[u8] = b"\0version";

type Request = (Txn, oneshot::Sender<Result<Version>>);

pub struct Embedded {
    engine: Arc<dyn Engine>,
    queue: Option<mpsc::Sender<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl Embedded {
    pub fn start(engine: impl Engine) -> Result<Self> {
        Self::start_within(Arc::new(engine), None)
    }

    /// With `room`, commits are refused before the engine would meet a full disk.
    pub fn start_within(engine: Arc<dyn Engine>, room: Option<Arc<Room>>) -> Result<Self> {
        let last_version = read(&*engine, LAST_VERSION_KEY)?.map_or(0, |entry| entry.version);
        let (queue, requests) = mpsc::channel(QUEUE_DEPTH);
        let committer = Committer {
            engine: engine.clone(),
            last_version,
            failure: None,
            room,
            last_good: Instant::now(),
        };
        let thread = std::thread::Builder::new()
            .name("commit".into())
            .spawn(move || committer.run(requests))
            .map_err(|error| MetaError::Unavailable(error.to_string()))?;
        Ok(Self { engine, queue: Some(queue), thread: Some(thread) })
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.queue = None;
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the commit thread panicked");
        }
    }
}

#[async_trait]
impl Meta for Embedded {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        if !self.engine.is_far(key) {
            return read(&*self.engine, key);
        }
        // Here it would hold up other requests, and the drive would get only one read for each core.
        let (engine, key) = (self.engine.clone(), key.to_vec());
        let reading = tokio::task::spawn_blocking(move || read(&*engine, &key));
        reading.await.map_err(|error| MetaError::Unavailable(error.to_string()))?
    }

    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page> {
        let cut = |bound: &[u8]| bound[..bound.len().min(MAX_KEY_BYTES + 1)].to_vec();
        let range = &KeyRange { start: cut(&range.start), end: cut(&range.end) };
        if range.is_empty() || limit == 0 {
            return Ok(Page { rows: Vec::new(), more: !range.is_empty() });
        }
        let (mut page, mut bytes, mut damage) = (Page::default(), 0, None);
        let mut take = |key, value: Bytes| {
            bytes += value.len();
            match unstamp(value) {
                Ok(entry) => page.rows.push((key, entry)),
                Err(error) => damage = Some(error),
            }
            page.more = page.rows.len() >= limit || bytes >= PAGE_BYTES;
            !page.more && damage.is_none()
        };
        match limit {
            1 => _ = self.engine.first(range)?.map(|(key, value)| take(key, value)),
            _ => self.engine.scan(range, &mut take)?,
        }
        damage.map_or(Ok(()), Err)?;
        // Scans never wait, so a long walk would otherwise keep its thread from other requests.
        tokio::task::coop::consume_budget().await;
        Ok(page)
    }

    async fn commit(&self, txn: Txn) -> Result<Version> {
        let stopped = || MetaError::Unavailable("the commit thread has stopped".into());
        let (reply, outcome) = oneshot::channel();
        self.queue.as_ref().ok_or_else(stopped)?.send((txn, reply)).await.map_err(|_| stopped())?;
        outcome.await.unwrap_or_else(|_| Err(MetaError::OutcomeUnknown(stopped().to_string())))
    }
}

struct Committer {
    engine: Arc<dyn Engine>,
    last_version: Version,
    /// Set by a failed sync. The kernel may have dropped the pages, so a later success would prove nothing.
    failure: Option<String>,
    room: Option<Arc<Room>>,
    /// When a write last succeeded.
    last_good: Instant,
}

impl Committer {
    fn run(mut self, mut requests: mpsc::Receiver<Request>) {
        while let Some(first) = requests.blocking_recv() {
            let (mut batch, mut replies, mut bytes) = (Batch::new(), Vec::new(), 0);
            let mut next = Some(first);
            while let Some((txn, reply)) = next {
                bytes += txn.size();
                replies.push((reply, self.stage(txn, &mut batch)));
                next = if bytes < BATCH_BYTES { requests.try_recv().ok() } else { None };
            }
            let written = self.write(batch);
            for (reply, staged) in replies {
                // A conflict with a write of this batch is real only if that write landed.
                let _ = reply.send(match (staged, &written) {
                    (staged, Ok(())) => staged,
                    (Ok(_), Err(error)) => Err(error.clone()),
                    (Err(_), Err(error)) => Err(MetaError::Unavailable(error.to_string())),
                });
            }
        }
    }

    fn stage(&mut self, txn: Txn, batch: &mut Batch) -> Result<Version> {
        if let Some(cause) = &self.failure {
            return Err(MetaError::Unavailable(format!("writes are stopped until a restart: {cause}")));
        }
        if txn.writes.iter().any(|(key, _)| key.len() > MAX_KEY_BYTES) {
            return Err(MetaError::Unavailable(format!("a key is longer than {MAX_KEY_BYTES} bytes")));
        }
        for check in &txn.checks {
            if !self.holds(check, batch)? {
                return Err(MetaError::Conflict);
            }
        }
        self.last_version += 1;
        for (key, value) in txn.writes {
            batch.insert(key, value.map(|value| stamp(self.last_version, &value)));
        }
        Ok(self.last_version)
    }

    fn holds(&self, check: &Check, batch: &Batch) -> Result<bool> {
        Ok(match check {
            Check::Version(key, expected) => self.version_of(key, batch)? == *expected,
            Check::Exists(key) => self.version_of(key, batch)?.is_some(),
            Check::Empty(range) if range.is_empty() => true,
            Check::Empty(range) => {
                let bounds = (Bound::Included(&*range.start), Bound::Excluded(&*range.end));
                let mut empty = batch.range::<[u8], _>(bounds).all(|(_, value)| value.is_none());
                self.engine.scan(range, &mut |key, _| {
                    empty = empty && batch.contains_key(&*key);
                    empty
                })?;
                empty
            }
        })
    }

    fn version_of(&self, key: &[u8], batch: &Batch) -> Result<Option<Version>> {
        let entry = match batch.get(key) {
            Some(staged) => staged.clone().map(unstamp).transpose()?,
            None => read(&*self.engine, key)?,
        };
        Ok(entry.map(|entry| entry.version))
    }

    fn write(&mut self, mut batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        if let Some(room) = &self.room {
            room.require_for_metadata().map_err(|error| MetaError::Unavailable(error.to_string()))?;
        }
        batch.insert(LAST_VERSION_KEY.to_vec(), Some(stamp(self.last_version, &[])));
        self.engine.write_durably(batch).map_err(|error| {
            tracing::error!(%error, "a metadata sync failed; writes are stopped until a restart");
            self.failure = Some(error.to_string());
            crate::meters::FAILED_SYNCS.add(1);
            self.room.iter().for_each(|room| room.note_failed_write(self.last_good));
            MetaError::OutcomeUnknown(error.to_string())
        })?;
        self.last_good = Instant::now();
        Ok(())
    }
}

fn read(engine: &dyn Engine, key: &[u8]) -> Result<Option<Entry>> {
    if key.len() > MAX_KEY_BYTES {
        return Ok(None);
    }
    engine.get(key)?.map(unstamp).transpose()
}

fn stamp(version: Version, value: &[u8]) -> Bytes {
    [&version.to_be_bytes(), value].concat().into()
}

fn unstamp(mut value: Bytes) -> Result<Entry> {
    let version = value.try_get_u64().map_err(|_| MetaError::Damaged("a value has no version".into()))?;
    Ok(Entry { value, version })
}
