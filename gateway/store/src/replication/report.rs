//! How far behind each destination is.
//!
//! One counter would make all writes to a bucket conflict. So each commit leaves its change to the counts in a
//! row of its own, and those are added up in the background.

use nunatak_meta::{KeyRange, Millis, Txn, record};
use serde::{Deserialize, Serialize};

use super::{Cursor, Route, rows};
use crate::change::Change;
use crate::{Result, Store};

const PAGE: usize = 1000;
const SHOWN_FAILURES: usize = 10;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub pending: i64,
    /// Of the pending versions.
    pub bytes: i64,
    pub failed: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub key: String,
    pub version_id: String,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LastError {
    pub time: Millis,
    pub message: String,
}

#[derive(Debug)]
pub struct Report {
    pub tally: Tally,
    /// When the version that has waited longest was queued.
    pub oldest: Option<Millis>,
    pub is_backfilling: bool,
    pub is_retrying: bool,
    pub last_error: Option<LastError>,
    /// The first few, by key.
    pub failures: Vec<Failure>,
}

impl Change<'_> {
    pub(super) fn count(&mut self, destination: u64, by: Tally) {
        let mut row = rows::at(destination, rows::TALLY, self.store.env.now());
        row.extend(self.store.bodies.next_id().to_bytes());
        self.txn.put(row, record::encode(&by));
    }
}

impl Store {
    /// Adds in the changes from the start of the cursor's pass on, and returns the counts.
    pub async fn replication_tally(&self, route: &Route, cursor: &Cursor) -> Result<Tally> {
        let sum_row = rows::space(route.id, rows::TALLY);
        let mut range = KeyRange::prefix(&*sum_row);
        range.resume_at(rows::at(route.id, rows::TALLY, cursor.from));
        let mut retries = self.turns.retries(&*self.meta, &sum_row);
        loop {
            let stored = record::load::<Tally>(&*self.meta, &sum_row).await?;
            let mut sum = stored.as_ref().map(|stored| stored.record).unwrap_or_default();
            let page = self.meta.scan(&range, PAGE).await?;
            let Some((last, _)) = page.rows.last() else {
                // Another node may have added everything in between the two reads.
                let now = record::load::<Tally>(&*self.meta, &sum_row).await?;
                return Ok(now.map_or(sum, |now| now.record));
            };
            let mut txn = Txn::new();
            txn.expect(&*sum_row, stored.map(|stored| stored.version));
            for (row, entry) in &page.rows {
                let by: Tally = record::decode(&entry.value)?;
                sum.pending += by.pending;
                sum.bytes += by.bytes;
                sum.failed += by.failed;
                txn.delete(row.to_vec());
            }
            // Nothing may come back once the route's rows are cleared.
            txn.expect_present(last.to_vec()).put(&*sum_row, record::encode(&sum));
            if retries.commit(txn).await? {
                if !page.more {
                    return Ok(sum);
                }
                range.resume_after(last);
            }
        }
    }

    pub async fn note_replication_error(&self, route: &Route, message: &str) -> Result<()> {
        let error = LastError { time: self.env.now(), message: message.into() };
        let mut txn = Txn::new();
        txn.expect_present(rows::route(route.id));
        txn.put(rows::space(route.id, rows::LAST_ERROR), record::encode(&error));
        Ok(self.meta.commit(txn).await.map(drop)?)
    }

    /// Reads a few rows, however many versions wait.
    pub async fn replication_report(&self, route: &Route) -> Result<Report> {
        // The walks are read first: if they have ended, the counts hold all that they queued.
        let is_backfilling = self.meta.get(&rows::space(route.id, rows::BACKFILL)).await?.is_some();
        let is_retrying = self.meta.get(&rows::space(route.id, rows::RETRY)).await?.is_some();
        let tally = self.replication_tally(route, &Cursor::default()).await?;
        let first = self.meta.scan(&KeyRange::prefix(rows::space(route.id, rows::BY_TIME)), 1).await?;
        let oldest = first.rows.first().map(|(row, _)| rows::time_and_key(row)).transpose()?;
        let failed = KeyRange::prefix(rows::space(route.id, rows::FAILED));
        let mut failures = Vec::new();
        for (_, entry) in self.meta.scan(&failed, SHOWN_FAILURES).await?.rows {
            failures.push(record::decode(&entry.value)?);
        }
        let last_error =
            record::load::<LastError>(&*self.meta, &rows::space(route.id, rows::LAST_ERROR)).await?;
        Ok(Report {
            tally,
            oldest: oldest.map(|(time, _)| time),
            is_backfilling,
            is_retrying,
            last_error: last_error.map(|error| error.record),
            failures,
        })
    }
}
