//! Handing the queue's tasks to the workers. It is read in rounds, so that busy tables cannot starve the others.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use nunatak_catalog::replication::Task;
use nunatak_catalog::{Catalog, TableId};
use tokio::sync::Mutex;

use crate::PAUSE_AFTER_ERROR;

/// The commits that come in this time share a pass.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(200);
const TASKS_PER_READ: usize = 256;

#[derive(Default)]
struct Round {
    waiting: VecDeque<Task>,
    /// `None` once the round has been read to its end.
    cursor: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Tasks {
    round: Mutex<Round>,
    /// Saves two workers from sending the same files.
    taken: parking_lot::Mutex<HashSet<TableId>>,
}

impl Tasks {
    /// Waits for a task that no other worker has.
    pub async fn take(&self, catalog: &Catalog) -> Task {
        let mut round = self.round.lock().await;
        loop {
            while let Some(task) = round.waiting.pop_front() {
                if self.taken.lock().insert(task.id) {
                    return task;
                }
            }
            let cursor = round.cursor.take();
            if cursor.is_none() {
                tokio::time::sleep(BETWEEN_ROUNDS).await;
            }
            match catalog.replication_tasks(cursor.as_deref(), TASKS_PER_READ).await {
                Ok(page) => *round = Round { waiting: page.items.into(), cursor: page.cursor },
                Err(error) => {
                    tracing::error!(%error, "the tables to replicate could not be read");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    pub fn release(&self, task: &Task) {
        self.taken.lock().remove(&task.id);
    }
}
