//! `nunatak check` and the background scrub. Both are one stored pass, which goes on after a restart.

mod pass;
mod report;
mod table;

use std::sync::Arc;
use std::time::Duration;

use nunatak_catalog::Catalog;
use nunatak_meta::{Cuts, Meta, MetaError, Millis, Txn, record};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

pub use report::{Finding, Report};

use crate::Result;
use pass::{Pass, Progress};

/// What the rows about passes start with, in the object index.
pub(crate) const ROWS: &[u8] = b"cp";
const RUNNING: &[u8] = b"cpr";
const LAST: &[u8] = b"cpl";
const SCHEDULE: &[u8] = b"cps";
const POLL: Duration = Duration::from_millis(400);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub struct Scrub {
    /// From the start of one pass to that of the next. `None` turns the scrub off.
    pub interval: Option<Duration>,
    pub bytes_per_second: u64,
    pub reads_cold_tiers: bool,
}

/// The number and the start of the newest pass, or the store's first start.
#[derive(Serialize, Deserialize)]
struct Schedule {
    number: u64,
    since: Millis,
}

pub struct Checker {
    catalog: Arc<Catalog>,
    index: Arc<dyn Meta>,
    cuts: Option<Arc<dyn Cuts>>,
    scrub: Scrub,
    requested: Notify,
}

impl Checker {
    /// Without `cuts`, reference counts are not compared.
    pub fn new(
        catalog: Arc<Catalog>,
        index: Arc<dyn Meta>,
        cuts: Option<Arc<dyn Cuts>>,
        scrub: Scrub,
    ) -> Self {
        Self { catalog, index, cuts, scrub, requested: Notify::new() }
    }

    /// Starts a pass at full speed, in place of any that runs. Returns its number.
    pub async fn request(&self) -> Result<u64> {
        loop {
            let schedule = record::load::<Schedule>(&*self.index, SCHEDULE).await?;
            let number = schedule.as_ref().map_or(0, |schedule| schedule.number) + 1;
            let mut txn = self.beginning(number, true);
            txn.expect(SCHEDULE, schedule.map(|schedule| schedule.version));
            if self.lands(txn).await? {
                self.requested.notify_one();
                return Ok(number);
            }
        }
    }

    /// The pass in progress, as far as it has been stored.
    pub async fn running(&self) -> Result<Option<Report>> {
        let progress = record::load::<Progress>(&*self.index, RUNNING).await?;
        Ok(progress.map(|progress| progress.record.report))
    }

    /// The last pass that ended.
    pub async fn last(&self) -> Result<Option<Report>> {
        Ok(record::load::<Report>(&*self.index, LAST).await?.map(|report| report.record))
    }

    /// Runs the passes, until the future is dropped.
    pub async fn run(self: Arc<Self>) {
        loop {
            match Box::pin(self.work()).await {
                Ok(true) => {}
                Ok(false) => _ = timeout(POLL, self.requested.notified()).await,
                Err(error) => {
                    tracing::error!(%error, "a check was interrupted, and will go on");
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    fn beginning(&self, number: u64, is_requested: bool) -> Txn {
        let (now, mut txn) = (self.catalog.env().now(), Txn::new());
        let report = Report { number, is_requested, started: now, ..Report::default() };
        txn.put(SCHEDULE, record::encode(&Schedule { number, since: now }));
        txn.put(RUNNING, record::encode(&Progress::new(report)));
        txn
    }

    async fn lands(&self, txn: Txn) -> Result<bool> {
        match self.index.commit(txn).await {
            Ok(_) => Ok(true),
            Err(MetaError::Conflict) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns whether there was any.
    async fn work(&self) -> Result<bool> {
        let Some(progress) = record::load::<Progress>(&*self.index, RUNNING).await? else {
            return self.begin_if_due().await;
        };
        if !progress.report.is_requested && self.scrub.interval.is_none() {
            return Ok(false);
        }
        let number = progress.report.number;
        tokio::select! {
            ended = Box::pin(Pass::new(self, progress).finish()) => ended?,
            replaced = self.replacement_of(number) => replaced?,
        }
        Ok(true)
    }

    async fn begin_if_due(&self) -> Result<bool> {
        let (Some(interval), now) = (self.scrub.interval, self.catalog.env().now()) else { return Ok(false) };
        let txn = match record::load::<Schedule>(&*self.index, SCHEDULE).await? {
            Some(schedule) if now - schedule.since < interval.as_millis() as Millis => return Ok(false),
            Some(schedule) => {
                let mut txn = self.beginning(schedule.number + 1, false);
                txn.expect(SCHEDULE, Some(schedule.version));
                txn
            }
            None => {
                let mut txn = Txn::new();
                txn.expect(SCHEDULE, None).put(SCHEDULE, record::encode(&Schedule { number: 0, since: now }));
                txn
            }
        };
        self.lands(txn).await
    }

    /// Returns once a later pass has begun. A paced one may spend hours within one object.
    async fn replacement_of(&self, number: u64) -> Result<()> {
        loop {
            sleep(POLL).await;
            let schedule = record::load::<Schedule>(&*self.index, SCHEDULE).await?;
            if schedule.is_some_and(|schedule| schedule.number != number) {
                return Ok(());
            }
        }
    }
}
