//! How far the running job has come.

use std::sync::Arc;

use nunatak_catalog::{Job, TableId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Maintenance;

/// Counted in rows to read. A job that reads none has a total of zero.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Running {
    pub job: Job,
    pub done: u64,
    pub total: u64,
}

#[derive(Default)]
pub struct Progress(Mutex<Option<(TableId, Running)>>);

/// The job shows as running until this is dropped.
pub struct Shown(Arc<Progress>);

impl Drop for Shown {
    fn drop(&mut self) {
        *self.0.0.lock() = None;
    }
}

impl Progress {
    pub fn show(self: &Arc<Self>, table: TableId, job: Job) -> Shown {
        *self.0.lock() = Some((table, Running { job, done: 0, total: 0 }));
        Shown(self.clone())
    }

    pub fn expect(&self, rows: i64) {
        if let Some((_, running)) = &mut *self.0.lock() {
            running.total = running.total.saturating_add(rows.max(0) as u64);
        }
    }

    pub fn advance(&self, rows: u64) {
        if let Some((_, running)) = &mut *self.0.lock() {
            running.done = running.total.min(running.done.saturating_add(rows));
        }
    }
}

impl Maintenance {
    pub fn running_here(&self) -> Option<(TableId, Running)> {
        *self.progress.0.lock()
    }

    pub fn set_running_elsewhere(&self, jobs: Vec<(TableId, Running)>) {
        *self.elsewhere.lock() = jobs;
    }

    /// On any node.
    pub fn running(&self, table: TableId) -> Option<Running> {
        let mut jobs = self.running_here().into_iter().chain(self.elsewhere.lock().clone());
        jobs.find(|(id, _)| *id == table).map(|(_, running)| running)
    }
}
