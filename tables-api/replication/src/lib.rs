//! Replicating tables to read-only replicas.
//!
//! The source pushes. A pass asks the replica what it has, sends the files of the snapshots that it lacks, and then
//! moves its pointer in one swap. What is to be done and how far it has come are stored rows, so a pass can be cut
//! short anywhere, or run on two nodes at once.

mod outbound;
mod pass;
mod site;
mod status;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use nunatak_auth::Remote;
use nunatak_catalog::replication::{Task, Work};
use nunatak_catalog::{Catalog, CatalogError, Result, TableId};
use nunatak_meta::{MetaError, Millis};
use nunatak_store::StoreError;
use tokio::sync::OnceCell;

use pass::Pass;
use tasks::Tasks;

const TABLES_AT_ONCE: usize = 8;
/// After trouble with this server's own stores.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub struct Replication {
    catalog: Arc<Catalog>,
    remotes: Vec<Remote>,
    /// This server's, for the ARNs of its tables.
    region: String,
    /// Made at first use, since that reads the system's certificates.
    client: OnceCell<reqwest::Client>,
}

impl Replication {
    pub fn new(catalog: Arc<Catalog>, remotes: Vec<Remote>, region: String) -> Self {
        Self { catalog, remotes, region, client: OnceCell::new() }
    }

    /// Works off the queue until the future is dropped.
    pub async fn run(&self) {
        let tasks = Tasks::default();
        let workers: Vec<_> = (0..TABLES_AT_ONCE).map(|_| self.work(&tasks)).collect();
        join_all(workers).await;
    }

    async fn work(&self, tasks: &Tasks) {
        loop {
            let task = tasks.take(&self.catalog).await;
            match self.perform(&task).await {
                // Another node has overtaken this one, or the table is gone. The task is still queued.
                Ok(()) | Err(CatalogError::Store(StoreError::Meta(MetaError::Conflict))) => {}
                Err(error) => {
                    tracing::error!(id = %task.id, %error, "replication failed and will be tried again");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
            tasks.release(&task);
        }
    }

    async fn perform(&self, task: &Task) -> Result<()> {
        match &task.work {
            Work::Bucket { name, after } => self.catalog.enlist_tables(task, name, after.as_deref()).await,
            Work::Table => {
                let again = self.visit(task.id).await?;
                self.catalog.finish_replication(task, again).await
            }
        }
    }

    /// Returns when to come back, if no commit comes first.
    async fn visit(&self, id: TableId) -> Result<Option<Millis>> {
        let Some(followed) = self.catalog.follow(id).await? else { return Ok(None) };
        if followed.table.metadata_location.is_none() {
            return Ok(None);
        }
        let mut passes = Vec::new();
        for destination in &followed.rule.destinations {
            passes.push(Box::pin(Pass { replication: self, followed: &followed, destination }.run()));
        }
        let mut retries: Vec<Millis> = Vec::new();
        for outcome in join_all(passes).await {
            retries.extend(outcome?);
        }
        Ok(retries.into_iter().min())
    }
}
