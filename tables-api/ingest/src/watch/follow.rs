//! Following one watch. The store's word of new keys is only a hint: listings and the ledger make it exact.

use std::sync::Arc;
use std::time::Duration;

use nunatak_catalog::{CatalogError, Location, Result};
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{Millis, Txn};
use nunatak_store::{Arrivals, StoreError};

use super::relay::Inbox;
use super::{Authors, Watch};
use crate::Ingest;
use crate::import::Run;

/// How often the rule and its table are looked at when no file arrives.
const TICK: Duration = Duration::from_secs(1);
/// Files that arrive within this time of a pass's start share the next commit.
const PASS_EVERY: Duration = Duration::from_millis(500);
/// Between listings of a bucket of this server, of a mounted folder, and of a mounted cloud bucket.
const LIST_LOCAL: Millis = 600_000;
const LIST_FOLDER: Millis = 1000;
const LIST_CLOUD: Millis = 5000;
/// A listing is also followed by a rest this many times its length.
const REST: Millis = 4;
const RETRY_AFTER: [Millis; 2] = [1000, 60_000];

pub struct Follower<A> {
    ingest: Arc<Ingest>,
    authors: Arc<A>,
    key: Vec<u8>,
    arrivals: Option<Arc<Arrivals>>,
    /// The arrivals on other nodes.
    inbox: Arc<Inbox>,
    list_at: Millis,
    retry_after: Millis,
}

impl<A: Authors> Follower<A> {
    pub fn new(ingest: Arc<Ingest>, authors: Arc<A>, key: Vec<u8>) -> Self {
        let inbox = ingest.relay.open_inbox(&key);
        Self { ingest, authors, key, inbox, arrivals: None, list_at: 0, retry_after: 0 }
    }

    /// Ends when the rule is gone.
    pub async fn run(mut self) {
        loop {
            let pause = tokio::time::sleep(PASS_EVERY);
            match self.step().await {
                Ok(None) => return,
                Ok(Some(true)) => pause.await,
                Ok(Some(false)) => {}
                Err(error) => {
                    tracing::warn!(%error, "a watch could not read or write its rule");
                    self.list_at = 0;
                    tokio::time::sleep(TICK).await;
                }
            }
            match &self.arrivals {
                Some(arrivals) => _ = tokio::time::timeout(TICK, arrivals.wait()).await,
                None => tokio::time::sleep(TICK).await,
            }
        }
    }

    /// Says whether it made a pass. `None` if the watch is over.
    async fn step(&mut self) -> Result<Option<bool>> {
        let (catalog, mut txn) = (self.ingest.catalog.clone(), Txn::new());
        let stored: Option<Versioned<Watch>> = record::load(catalog.rows(), &self.key).await?;
        let Some(stored) = stored else { return Ok(None) };
        let mut watch = stored.record.clone();
        let table = match watch.table {
            Some(id) => catalog.table_by_id(id).await?,
            None => match catalog.table(&watch.name).await {
                Err(CatalogError::NoSuchTable(_)) => None,
                table => Some(table?),
            },
        };
        match table {
            Some(table) => {
                if watch.table.is_none() {
                    self.list_at = 0;
                }
                (watch.table, watch.name) = (Some(table.id), table.record.name);
            }
            None if watch.table.is_some() => {
                txn.delete(self.key.clone());
                catalog.rows().commit(txn).await?;
                return Ok(None);
            }
            None => {}
        }

        let outcome = if watch.is_stopped { Ok(false) } else { self.pass(&mut watch).await };
        let has_worked = match outcome {
            Ok(has_worked) => has_worked,
            Err(error) => {
                watch.is_stopped = matches!(
                    error,
                    CatalogError::Forbidden(_) | CatalogError::Invalid(_) | CatalogError::NoSuchBucket(_)
                );
                tracing::warn!(table = %watch.name, is_stopped = watch.is_stopped, %error, "a watch failed");
                watch.error = Some(error.to_string());
                self.retry_after = (self.retry_after * 2).clamp(RETRY_AFTER[0], RETRY_AFTER[1]);
                self.list_at = catalog.env().now() + self.retry_after;
                true
            }
        };
        if watch.is_stopped {
            self.arrivals = None;
        }
        if (watch.table, watch.is_stopped, &watch.error) != (stored.table, stored.is_stopped, &stored.error) {
            txn.expect(self.key.clone(), Some(stored.version)).put(self.key.clone(), record::encode(&watch));
            catalog.rows().commit(txn).await?;
        }
        Ok(Some(has_worked))
    }

    /// Imports what has arrived, or all of the folder if a listing is due. Returns false if there is nothing to do.
    async fn pass(&mut self, watch: &mut Watch) -> Result<bool> {
        let (ingest, folder) = (self.ingest.clone(), Location::parse(&watch.request.source)?);
        let (store, env) = (ingest.catalog.store(), ingest.catalog.env());
        // Before the first listing, so that no key falls between the two.
        let arrivals = self.arrivals.get_or_insert_with(|| store.watch_arrivals(&folder.bucket, &folder.key));
        let (arrived, started) = (self.inbox.take_with(arrivals.take()), env.now());
        if arrived.as_ref().is_some_and(Vec::is_empty) && started < self.list_at {
            return Ok(false);
        }
        // A new table is made from all that the folder holds.
        let only = arrived.filter(|_| started < self.list_at && watch.table.is_some());
        let is_listing = only.is_none();

        let rights = self.authors.rights(&watch.author, &watch.name).await?;
        let mut run = Run::begin(&ingest, watch.request.clone(), rights).await?;
        run.rule = Some(self.key.clone());
        watch.table = run.pass(&watch.name, watch.table, only).await?;
        let summary = run.finish()?;
        for rejected in &summary.rejections {
            tracing::warn!(table = %watch.name, path = rejected.path, reason = rejected.reason, "a file was rejected");
        }
        if !summary.ignored_columns.is_empty() {
            tracing::warn!(table = %watch.name, columns = ?summary.ignored_columns, "the table lacks columns of new files");
        }
        if is_listing {
            let bucket = match store.bucket(&folder.bucket).await {
                Err(StoreError::NoSuchBucket) => None,
                bucket => Some(bucket?),
            };
            let interval = match bucket.as_ref().and_then(|bucket| bucket.config.mount.as_ref()) {
                None => LIST_LOCAL,
                Some(mount) if mount.url.starts_with("file:") => LIST_FOLDER,
                Some(_) => LIST_CLOUD,
            };
            (self.list_at, self.retry_after) = (started + interval.max((env.now() - started) * REST), 0);
            // Without a table there is no dead-letter list to say why.
            let rejected = summary.rejections.first().filter(|_| watch.table.is_none());
            watch.error = rejected.map(|rejected| format!("{}: {}", rejected.path, rejected.reason));
        }
        Ok(true)
    }
}
