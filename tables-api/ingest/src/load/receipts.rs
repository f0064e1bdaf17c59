//! Idempotency keys. Each is stored in the commit of its load, with the answer that the load got.

use std::time::Duration;

use nunatak_catalog::{CatalogError, Result, Space};
use nunatak_meta::{KeyRange, Millis, Txn, Version, record};
use nunatak_store::Algorithm;
use serde::{Deserialize, Serialize};

use super::{Load, LoadSummary};
use crate::Ingest;

const LIFETIME: Millis = 7 * 24 * 3_600_000;
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Receipt {
    pub row: Vec<u8>,
    /// Of the input, and of where and how it goes.
    request: String,
    /// That of the row, if an earlier table of the same name has left one.
    version: Option<Version>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    time: Millis,
    request: String,
    /// A new table of the same name has not had the load.
    table_uuid: String,
    summary: LoadSummary,
}

impl Receipt {
    pub fn new(load: &Load, sender: &str, key: &str, digest: u128) -> Self {
        let name = Algorithm::Sha256.digest(&record::encode(&(&load.table, sender, key))).digest;
        let (mode, branch) = (load.mode.map_or("", |mode| mode.name()), load.branch.as_deref().unwrap_or(""));
        Self {
            row: [Space::Loads.prefix(), name].concat(),
            request: format!("{digest:x} {mode} {branch}"),
            version: None,
        }
    }

    pub fn sign(&self, txn: &mut Txn, table_uuid: &str, summary: &LoadSummary, time: Millis) {
        let (request, table_uuid, summary) = (self.request.clone(), table_uuid.into(), summary.clone());
        txn.expect(&*self.row, self.version)
            .put(&*self.row, record::encode(&Stored { time, request, table_uuid, summary }));
    }
}

impl Ingest {
    pub(super) async fn earlier_load(
        &self,
        load: &Load,
        receipt: &mut Receipt,
    ) -> Result<Option<LoadSummary>> {
        let Some(stored) = record::load::<Stored>(self.catalog.rows(), &receipt.row).await? else {
            return Ok(None);
        };
        receipt.version = Some(stored.version);
        if self.table_of(load).await?.is_none_or(|table| table.metadata.table_uuid != stored.table_uuid) {
            return Ok(None);
        }
        if stored.request != receipt.request {
            return Err(CatalogError::Invalid("the idempotency key has been used for another load".into()));
        }
        Ok(Some(LoadSummary { replayed: true, ..stored.record.summary }))
    }

    /// Runs until the future is dropped.
    pub async fn forget_old_loads(&self) {
        loop {
            if let Err(error) = self.sweep_receipts().await {
                tracing::error!(%error, "old idempotency keys were not removed");
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    async fn sweep_receipts(&self) -> Result<()> {
        let (rows, cutoff) = (self.catalog.rows(), self.catalog.env().now() - LIFETIME);
        let mut range = KeyRange::prefix(Space::Loads.prefix());
        loop {
            let (page, mut txn) = (rows.scan(&range, 1000).await?, Txn::new());
            for (key, entry) in &page.rows {
                range.resume_after(key);
                if record::decode::<Stored>(&entry.value)?.time < cutoff {
                    txn.expect(key.to_vec(), Some(entry.version)).delete(key.to_vec());
                }
            }
            if txn.has_writes() {
                rows.commit(txn).await?;
            }
            if !page.more {
                return Ok(());
            }
        }
    }
}
