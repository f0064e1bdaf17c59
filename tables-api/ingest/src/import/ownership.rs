//! Deleting the sources that a table owns, once no snapshot reaches them.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::{Location, Result, Space, TableId};
use nunatak_meta::{KeyRange, Millis, Txn, Version};
use nunatak_store::{DeleteRequest, EtagMatch, StoreError, VersionId};

use super::ledger::{Ledger, Taken};
use crate::Ingest;

const TICK: Duration = Duration::from_secs(1);
/// After a sweep, a table rests this many times as long as that took.
const REST: Millis = 20;
/// For sources that a lock or another table kept, and after a failure.
const RETRY_AFTER: Millis = 60_000;
const PAGE: usize = 1000;
const CONCURRENT_DELETES: usize = 64;

/// A table's last sweep. Only a change of its pointer, or of what it owns, can free more sources.
struct Swept {
    versions: (Version, Version),
    rests_until: Millis,
    retry_at: Option<Millis>,
}

impl Ingest {
    pub(crate) async fn sweep_sources(&self) {
        let mut swept = HashMap::new();
        loop {
            if let Err(error) = self.sweep_owners(&mut swept).await {
                tracing::error!(%error, "the tables that own sources were not found");
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn sweep_owners(&self, swept: &mut HashMap<TableId, Swept>) -> Result<()> {
        let (catalog, prefix) = (&self.catalog, Space::Imports.prefix());
        for (key, entry) in catalog.rows().scan_all(&KeyRange::prefix(prefix.clone())).await? {
            let Ok(id) = TableId::from_slice(&key[prefix.len()..]) else { continue };
            let (ledger, started) = (Ledger::of(catalog, id), catalog.env().now());
            let table = catalog.table_by_id(id).await?;
            let versions = (table.map_or(0, |table| table.version), entry.version);
            let is_due = |last: &Swept| {
                last.rests_until <= started
                    && (last.versions != versions || last.retry_at.is_some_and(|time| time <= started))
            };
            if !swept.get(&id).is_none_or(is_due) {
                continue;
            }
            let outcome = self.sweep_table(ledger, id).await;
            let must_retry = outcome.unwrap_or_else(|error| {
                tracing::error!(table = %id, %error, "owned sources were not deleted, and will be tried again");
                true
            });
            let now = catalog.env().now();
            let retry_at = must_retry.then_some(now + RETRY_AFTER);
            swept.insert(id, Swept { versions, rests_until: now + (now - started) * REST, retry_at });
            if catalog.rows().scan(&ledger.owned_range(), 1).await?.rows.is_empty() {
                let mut txn = Txn::new();
                txn.expect_empty(ledger.owned_range()).delete(ledger.owner_key());
                // A conflict means that the table has come to own more.
                if catalog.rows().commit(txn).await.is_ok() {
                    swept.remove(&id);
                }
            }
        }
        Ok(())
    }

    /// Returns whether anything but the table's own snapshots still keeps a source.
    async fn sweep_table(&self, ledger: Ledger<'_>, id: TableId) -> Result<bool> {
        let (catalog, mut cursor, mut is_kept) = (&self.catalog, None, false);
        loop {
            let page = ledger.owned(cursor.take(), PAGE).await?;
            // A dropped table may come back. If it does not, its rows go and its sources stay.
            let Some(table) = catalog.table_by_id(id).await? else { return Ok(true) };
            let table = catalog.load(table).await?;
            if table
                .metadata
                .properties
                .get("gc.enabled")
                .is_some_and(|value| !value.eq_ignore_ascii_case("true"))
            {
                return Ok(false);
            }
            let free: Vec<Location> = {
                let reach = catalog.reach(&table).await?;
                page.items.into_iter().map(|(file, ())| file).filter(|file| !reach.contains(file)).collect()
            };
            let deletes = stream::iter(free).map(|file| self.delete_source(ledger, file));
            let changes: Vec<Option<Txn>> =
                deletes.buffer_unordered(CONCURRENT_DELETES).try_collect().await?;
            is_kept |= changes.iter().any(Option::is_none);
            let mut txn = Txn::new();
            changes.into_iter().flatten().for_each(|change| txn.extend(change));
            if txn.has_writes() {
                catalog.rows().commit(txn).await?;
            }
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(is_kept);
            }
        }
    }

    /// Deletes the very version that went in, and gives the change that records it. `None` if it must stay.
    async fn delete_source(&self, ledger: Ledger<'_>, file: Location) -> Result<Option<Txn>> {
        let Some(taken) = ledger.taken(&file).await? else { return Ok(None) };
        let (store, mut txn) = (self.catalog.store(), Txn::new());
        let request = DeleteRequest {
            version: VersionId::parse(&taken.version_id),
            if_match: Some(EtagMatch::OneOf(vec![taken.etag.clone()])),
            if_modified_at: Some(taken.modified),
            ..DeleteRequest::default()
        };
        let outcome = match store.bucket(&file.bucket).await {
            Ok(bucket) => store.delete(&bucket, &file.key, &request).await.map(drop),
            Err(error) => Err(error),
        };
        let is_deleted = match outcome {
            Ok(()) | Err(StoreError::NoSuchBucket) => true,
            // What has been written over it is its writer's.
            Err(StoreError::PreconditionFailed | StoreError::ReadOnly) => false,
            Err(StoreError::LiveFile(_) | StoreError::Locked(_)) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        ledger.take(
            &mut txn,
            &file,
            Some(taken.version),
            &Taken { is_deleted, is_owned: false, ..taken.record },
        );
        ledger.disown(&mut txn, &file);
        Ok(Some(txn))
    }
}
