//! What has become of a table's sources.

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::{Location, Page, Result, Table};
use nunatak_store::{Object, StoreError};
use serde::Serialize;

use super::ledger::{Ledger, Row};
use super::{CONCURRENT_FOOTERS, Rejected};
use crate::Ingest;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    /// A snapshot reaches the file.
    Imported,
    /// Its rows went in, and no snapshot reaches the file.
    SafeToDelete,
    /// No snapshot reaches the file, and it has a column that did not go in.
    PartlyImported,
    /// Its rows went in, and it is gone.
    Deleted,
    /// The object holds something that did not go in.
    Rejected,
}

#[derive(Serialize)]
pub struct SourceStatus {
    pub path: String,
    pub state: SourceState,
}

impl Ingest {
    /// The dead-letter list, in the order of the paths.
    pub async fn rejected_sources(
        &self,
        table: &Table,
        after: Option<Vec<u8>>,
        limit: usize,
    ) -> Result<Page<Rejected>> {
        let Page { items, cursor } = Ledger::of(&self.catalog, table.id).rejections(after, limit).await?;
        let items = items.into_iter().map(|(file, row)| Rejected {
            path: file.to_string(),
            kind: row.kind,
            reason: row.reason,
        });
        Ok(Page { items: items.collect(), cursor })
    }

    /// The sources that went in, then the rest.
    pub async fn source_states(
        &self,
        table: &Table,
        after: Option<Vec<u8>>,
        limit: usize,
    ) -> Result<Page<SourceStatus>> {
        let ledger = Ledger::of(&self.catalog, table.id);
        let Page { items, cursor } = ledger.all(after, limit).await?;
        // The pointer is read after the rows, so that it is no older than any of them.
        let table = self.catalog.load(self.catalog.current(table).await?).await?;
        let rows: Vec<(bool, Location, Row)> = {
            let reach = self.catalog.reach(&table).await?;
            items.into_iter().map(|(file, row)| (reach.contains(&file), file, row)).collect()
        };
        let states =
            stream::iter(rows).map(|(is_reached, file, row)| self.status_of(ledger, is_reached, file, row));
        let states: Vec<_> = states.buffered(CONCURRENT_FOOTERS).try_collect().await?;
        Ok(Page { items: states.into_iter().flatten().collect(), cursor })
    }

    /// `None` for the first of an overwritten source's two rows.
    async fn status_of(
        &self,
        ledger: Ledger<'_>,
        is_reached: bool,
        file: Location,
        row: Row,
    ) -> Result<Option<SourceStatus>> {
        let state = match row {
            Row::Rejected => SourceState::Rejected,
            Row::Taken(taken) => {
                if ledger.rejection(&file).await?.is_some() {
                    return Ok(None);
                }
                if is_reached {
                    SourceState::Imported
                } else {
                    match self.object_at(&file).await? {
                        None => SourceState::Deleted,
                        Some(object) if object.summary.etag == taken.etag => match taken.is_whole {
                            true => SourceState::SafeToDelete,
                            false => SourceState::PartlyImported,
                        },
                        Some(_) if taken.is_deleted => SourceState::Deleted,
                        Some(_) => SourceState::Rejected,
                    }
                }
            }
        };
        Ok(Some(SourceStatus { path: file.to_string(), state }))
    }

    async fn object_at(&self, file: &Location) -> Result<Option<Object>> {
        let store = self.catalog.store();
        match store.bucket(&file.bucket).await {
            Err(StoreError::NoSuchBucket) => Ok(None),
            bucket => Ok(store.object(&*bucket?, &file.key).await?),
        }
    }
}
