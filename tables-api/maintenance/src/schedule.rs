//! Which table is visited when, and by which node. Every node knows all due tables, and takes the next whose
//! lease is free.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nunatak_catalog::{CatalogError, Due, Result, TableId};
use nunatak_meta::{MetaError, Millis};
use nunatak_store::StoreError;
use tokio::time::sleep;

use crate::run::Trigger;
use crate::{Maintenance, PATIENCE, RETRY_AFTER, TICK};

const RECEIPT_SWEEP_PAUSE: Duration = Duration::from_secs(600);
const REFRESH_PAUSE: Duration = Duration::from_secs(1);
/// A reading of all due times is followed by a pause this many times as long.
const REFRESH_REST_FACTOR: u32 = 50;
/// For a table that another node is visiting, and after an outage of the metadata store.
const SOON: Millis = 1000;

fn lease_on(id: TableId) -> String {
    format!("table {id}")
}

pub fn retry_after(error: &CatalogError) -> Millis {
    match error {
        CatalogError::Store(StoreError::Meta(MetaError::Unavailable(_) | MetaError::OutcomeUnknown(_))) => {
            SOON
        }
        _ => RETRY_AFTER,
    }
}

impl Maintenance {
    /// Runs due work until the future is dropped.
    pub async fn run(&self) {
        let receipts = self.duties.clone().run("receipts", || self.keep_sweeping_receipts());
        tokio::join!(self.keep_visiting(), self.keep_agenda_fresh(), receipts);
    }

    async fn keep_visiting(&self) {
        loop {
            self.run_due().await;
            sleep(TICK).await;
        }
    }

    async fn keep_sweeping_receipts(&self) {
        loop {
            if let Err(error) = self.catalog.expire_receipts().await {
                tracing::error!(%error, "old receipts were not removed");
            }
            sleep(RECEIPT_SWEEP_PAUSE).await;
        }
    }

    async fn keep_agenda_fresh(&self) {
        let mut seen = HashMap::new();
        while self.duties.is_shared() {
            let started = Instant::now();
            let rest = match self.catalog.refresh_agenda(&mut seen).await {
                Ok(()) => started.elapsed() * REFRESH_REST_FACTOR,
                Err(error) => {
                    tracing::debug!(%error, "the due tables were not read");
                    Duration::ZERO
                }
            };
            sleep(REFRESH_PAUSE.max(rest)).await;
        }
    }

    fn when(&self, due: Due) -> Millis {
        let quiet = self.settings.quiet.as_millis() as Millis;
        match due {
            Due::Changed { first, last } => (last + quiet).min(first + PATIENCE * quiet),
            Due::At(time) => time,
        }
    }

    pub async fn run_due(&self) {
        for (id, due) in self.catalog.take_due(|due| self.when(due)) {
            if let Err(error) = self.visit_if_due(id, due).await {
                tracing::error!(table = %id, %error, "maintenance failed and will be tried again");
                self.catalog.look_again(id, self.catalog.env().now() + retry_after(&error));
            }
        }
    }

    async fn visit_if_due(&self, id: TableId, known: Due) -> Result<()> {
        let (catalog, _running) = (&self.catalog, self.running.lock().await);
        if self.duties.is_shared() {
            let Some(due) = catalog.stored_due(id, known).await? else { return Ok(()) };
            if self.when(due) > catalog.env().now() {
                catalog.put_back(id, due);
                return Ok(());
            }
        }
        let visit = Box::pin(self.visit(id, Trigger::Schedule));
        match self.duties.unless_taken(&lease_on(id), visit).await? {
            Some(visited) => visited.map(drop),
            None => {
                catalog.look_again(id, catalog.env().now() + SOON);
                Ok(())
            }
        }
    }

    /// Waits for this node's turn and the table's lease, for work that a client has asked for.
    pub(crate) async fn alone_on<T>(&self, id: TableId, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _running = self.running.lock().await;
        self.duties.exclusively(&lease_on(id), work).await?
    }
}
