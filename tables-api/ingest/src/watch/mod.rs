//! Watches: stored imports that take each new file of a folder.

mod follow;
mod relay;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nunatak_catalog::{CatalogError, Result, Space, TableId, TableName};
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, Txn};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet};

use crate::Ingest;
use crate::import::{Request, SourceRights};
use follow::Follower;
pub use relay::Arrived;
pub(crate) use relay::Relay;

const MAX_WATCHES: usize = 1000;
const TICK: Duration = Duration::from_secs(5);
/// In a cluster, where a watch may be added through another node.
const SHARED_TICK: Duration = Duration::from_secs(1);

/// Knows the users, which this crate does not.
pub trait Authors: Send + Sync + 'static {
    /// What `author` may do now. `Forbidden` if they may no longer write `table`, or create it if it is missing.
    fn rights(
        &self,
        author: &Value,
        table: &TableName,
    ) -> impl Future<Output = Result<Arc<dyn SourceRights>>> + Send;
}

#[derive(Clone, Serialize, Deserialize)]
struct Watch {
    /// It counts only until the table exists.
    name: TableName,
    table: Option<TableId>,
    request: Request,
    author: Value,
    is_stopped: bool,
    /// Why it has stopped, or why its last pass failed.
    error: Option<String>,
}

#[derive(Serialize)]
pub struct WatchStatus {
    pub source: String,
    /// `waiting` for the file that creates the table, `watching` or `stopped`.
    pub state: &'static str,
    pub error: Option<String>,
}

type Stored = (Vec<u8>, Versioned<Watch>);

fn lease_on(key: &[u8]) -> String {
    format!("watch {:032x}", key.last_chunk().map_or(0, |id| u128::from_be_bytes(*id)))
}

impl Ingest {
    async fn all_watches(&self) -> Result<Vec<Stored>> {
        let mut watches = Vec::new();
        for (key, entry) in self.catalog.rows().scan_all(&KeyRange::prefix(Space::Watches.prefix())).await? {
            watches.push((
                key.to_vec(),
                Versioned { record: record::decode(&entry.value)?, version: entry.version },
            ));
        }
        Ok(watches)
    }

    async fn watches_of(&self, name: &TableName) -> Result<Vec<Stored>> {
        let id = match self.catalog.table(name).await {
            Err(CatalogError::NoSuchTable(_)) => None,
            table => Some(table?.id),
        };
        let mut watches = self.all_watches().await?;
        watches
            .retain(|(_, watch)| if watch.table.is_some() { watch.table == id } else { watch.name == *name });
        Ok(watches)
    }

    pub(crate) async fn require_room_for_watch(&self, name: &TableName, request: &Request) -> Result<()> {
        name.validate()?;
        let replaces =
            self.watches_of(name).await?.iter().any(|(_, watch)| watch.request.source == request.source);
        if replaces || self.all_watches().await?.len() < MAX_WATCHES {
            return Ok(());
        }
        Err(CatalogError::Invalid(format!("a server has at most {MAX_WATCHES} watches")))
    }

    /// Replaces the table's watch of the same folder.
    pub(crate) async fn add_watch(
        &self,
        name: &TableName,
        table: Option<TableId>,
        request: &Request,
        author: Value,
    ) -> Result<()> {
        let mut txn = Txn::new();
        for (key, watch) in self.watches_of(name).await? {
            if watch.request.source == request.source {
                txn.delete(key);
            }
        }
        let (name, request) = (name.clone(), request.clone());
        let watch = Watch { name, table, request, author, is_stopped: false, error: None };
        txn.put(
            [Space::Watches.prefix(), self.catalog.new_uuid().as_bytes().to_vec()].concat(),
            record::encode(&watch),
        );
        self.catalog.rows().commit(txn).await?;
        self.imports.watches_changed.notify_one();
        Ok(())
    }

    pub async fn watches(&self, name: &TableName) -> Result<Vec<WatchStatus>> {
        let status = |(_, Versioned { record: watch, .. }): Stored| {
            let running = if watch.table.is_some() { "watching" } else { "waiting" };
            let state = if watch.is_stopped { "stopped" } else { running };
            WatchStatus { source: watch.request.source, state, error: watch.error }
        };
        let mut watches: Vec<_> = self.watches_of(name).await?.into_iter().map(status).collect();
        watches.sort_by(|one, other| one.source.cmp(&other.source));
        Ok(watches)
    }

    /// Ends all of a table's watches, and gives their folders.
    pub async fn unwatch(&self, name: &TableName) -> Result<Vec<String>> {
        let (mut txn, mut sources) = (Txn::new(), Vec::new());
        for (key, watch) in self.watches_of(name).await? {
            txn.delete(key);
            sources.push(watch.record.request.source);
        }
        if txn.has_writes() {
            self.catalog.rows().commit(txn).await?;
        }
        Ok(sources)
    }

    /// Follows every watch and deletes owned sources, until the future is dropped. In a cluster, each watch and
    /// the deleting are duties of one node.
    pub async fn run_imports<A: Authors>(self: Arc<Self>, authors: Arc<A>) {
        let (duties, mut tasks) = (self.catalog.rows().duties(), JoinSet::new());
        let (mut followed, sweeper) = (HashMap::<Vec<u8>, AbortHandle>::new(), self.clone());
        tasks.spawn(duties.clone().run("owned sources", move || {
            let sweeper = sweeper.clone();
            async move { sweeper.sweep_sources().await }
        }));
        loop {
            while tasks.try_join_next().is_some() {}
            followed.retain(|_, task| !task.is_finished());
            match self.all_watches().await {
                Ok(watches) => {
                    if duties.is_shared() {
                        self.relay.cover(self.catalog.store(), &watches);
                    }
                    // A follower ends by itself, between passes. A node that only stands by never learns.
                    for (key, task) in &followed {
                        if !duties.prefers(&lease_on(key)) && watches.iter().all(|(other, _)| other != key) {
                            task.abort();
                        }
                    }
                    for (key, _) in watches {
                        let (ingest, authors, row, lease) =
                            (self.clone(), authors.clone(), key.clone(), lease_on(&key));
                        let follow =
                            move || Follower::new(ingest.clone(), authors.clone(), row.clone()).run();
                        followed.entry(key).or_insert_with(|| tasks.spawn(duties.clone().run(lease, follow)));
                    }
                }
                Err(error) => tracing::error!(%error, "the watches were not read"),
            }
            let tick = if duties.is_shared() { SHARED_TICK } else { TICK };
            let _ = tokio::time::timeout(tick, self.imports.watches_changed.notified()).await;
        }
    }
}
