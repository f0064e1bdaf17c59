//! The audit log of changes. A request only queues its entry; a thread of its own formats and writes it.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use nunatak_auth::Principal;
use nunatak_auth::trail::{Change, Resource};
use nunatak_meta::meters::Counter;
use nunatak_meta::{Env, Millis, iso_time};
use parking_lot::Mutex;
use serde::Serialize;

use super::Api;
use super::audit_file::AuditFile;
use super::page::Page;
use crate::monitor_settings::AuditSettings;

const MAX_QUEUED_BYTES: usize = 16 << 20;
/// Room for any real name. A refused request may have sent a longer one.
const MAX_NAME_BYTES: usize = 2048;
const BATCH_BYTES: usize = 64 << 10;
/// The writer looks for entries, since waking it would cost each request a system call.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Denied,
    Conflict,
    Refused,
    Failed,
    /// The request was dropped before it had an answer.
    Unknown,
}

impl Outcome {
    pub fn of(status: u16) -> Self {
        match status {
            0..=399 => Self::Succeeded,
            401 | 403 => Self::Denied,
            412 => Self::Conflict,
            500.. => Self::Failed,
            _ => Self::Refused,
        }
    }
}

pub struct Entry {
    pub time: Millis,
    pub request_id: u64,
    pub api: Api,
    pub operation: &'static str,
    pub peer: IpAddr,
    pub status: Option<u16>,
    pub outcome: Outcome,
    pub change: Change,
}

impl Entry {
    fn size(&self) -> usize {
        let size = |Resource { name, version, .. }: &Resource| {
            size_of::<Resource>() + name.len() + version.as_ref().map_or(0, String::len)
        };
        size_of::<Self>() + self.change.resources.iter().map(size).sum::<usize>()
    }
}

#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    request_id: &'a str,
    principal: Option<&'a str>,
    access_key: Option<&'a str>,
    address: IpAddr,
    api: &'static str,
    operation: &'static str,
    resource: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_id: Option<&'a str>,
    status: Option<u16>,
    outcome: Outcome,
}

#[derive(Default)]
struct Shared {
    queued_bytes: AtomicUsize,
    is_stopping: AtomicBool,
    written: Counter,
    lost: Counter,
}

pub struct Audit {
    env: Env,
    queue: mpsc::Sender<Entry>,
    shared: Arc<Shared>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl Audit {
    pub fn start(settings: AuditSettings, env: Env) -> Result<Self> {
        let ((queue, entries), shared) = (mpsc::channel(), Arc::new(Shared::default()));
        let writer = Writer {
            file: AuditFile::open(settings)?,
            env: env.clone(),
            shared: shared.clone(),
            batch: Vec::new(),
            batch_lines: 0,
            admitted_loss: 0,
            is_failing: false,
        };
        let writer = thread::Builder::new().name("audit".into()).spawn(move || writer.run(&entries))?;
        Ok(Self { env, queue, shared, writer: Mutex::new(Some(writer)) })
    }

    pub fn now(&self) -> Millis {
        self.env.now()
    }

    pub fn record(&self, entry: Entry) {
        let (size, lines) = (entry.size(), entry.change.resources.len() as u64);
        let has_room = self.shared.queued_bytes.fetch_add(size, Ordering::Relaxed) < MAX_QUEUED_BYTES;
        if !has_room || self.queue.send(entry).is_err() {
            self.shared.queued_bytes.fetch_sub(size, Ordering::Relaxed);
            self.shared.lost.add(lines);
        }
    }

    pub fn stop(&self) {
        self.shared.is_stopping.store(true, Ordering::SeqCst);
        let writer = self.writer.lock().take();
        if writer.is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the audit log's thread panicked");
        }
    }

    pub fn report(&self, page: &mut Page) {
        for (outcome, counter) in [("written", &self.shared.written), ("lost", &self.shared.lost)] {
            page.counter("nunatak_audit_lines", "Lines of the audit log")
                .count(&[("outcome", outcome)], counter.get());
        }
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

struct Writer {
    file: AuditFile,
    env: Env,
    shared: Arc<Shared>,
    batch: Vec<u8>,
    batch_lines: u64,
    /// How many of the lost lines the file tells of.
    admitted_loss: u64,
    is_failing: bool,
}

impl Writer {
    fn run(mut self, entries: &mpsc::Receiver<Entry>) {
        loop {
            let is_last_round = self.shared.is_stopping.load(Ordering::SeqCst);
            for entry in entries.try_iter() {
                self.add(&entry);
                self.shared.queued_bytes.fetch_sub(entry.size(), Ordering::Relaxed);
            }
            self.flush();
            if is_last_round {
                break;
            }
            thread::sleep(PAUSE);
        }
        if let Err(error) = self.file.sync() {
            tracing::error!(%error, "the audit log was not synced");
        }
    }

    fn add(&mut self, entry: &Entry) {
        let principal = entry.change.principal.as_ref();
        let (time, request_id) = (iso_time(entry.time), format!("{:016X}", entry.request_id));
        let arn = principal.map(Principal::arn);
        for resource in &entry.change.resources {
            let line = Line {
                time: &time,
                request_id: &request_id,
                principal: arn.as_deref(),
                access_key: principal.map(Principal::origin_access_key),
                address: entry.peer.to_canonical(),
                api: entry.api.name(),
                operation: entry.operation,
                resource: cut(&resource.name),
                version_id: resource.version.as_deref().map(cut),
                status: resource.status.or(entry.status),
                outcome: resource.status.map_or(entry.outcome, Outcome::of),
            };
            serde_json::to_writer(&mut self.batch, &line).expect("a line has string keys");
            self.batch.push(b'\n');
            self.batch_lines += 1;
            if self.batch.len() >= BATCH_BYTES {
                self.flush();
            }
        }
    }

    fn flush(&mut self) {
        let lost = self.shared.lost.get();
        if lost > self.admitted_loss {
            let (time, count) = (iso_time(self.env.now()), lost - self.admitted_loss);
            self.batch.extend_from_slice(format!("{{\"time\":\"{time}\",\"lost\":{count}}}\n").as_bytes());
        }
        if self.batch.is_empty() {
            return;
        }
        let (lines, outcome) = (std::mem::take(&mut self.batch_lines), self.file.append(&self.batch));
        self.batch.clear();
        match &outcome {
            Ok(()) => {
                self.shared.written.add(lines);
                self.admitted_loss = lost;
            }
            Err(error) => {
                self.shared.lost.add(lines);
                if !self.is_failing {
                    tracing::error!(%error, "the audit log cannot be written, and is losing lines");
                }
            }
        }
        self.is_failing = outcome.is_err();
    }
}
