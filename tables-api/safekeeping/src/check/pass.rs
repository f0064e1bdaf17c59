//! One pass: every body by the objects that name it, then the reference counts, then the tables.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nunatak_catalog::TableId;
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{Txn, Version};
use nunatak_store::{Holder, Store, StoreError, StoredBody, Tier, recount};
use serde::{Deserialize, Serialize};

use super::{Checker, Finding, LAST, RUNNING, Report, table};
use crate::Result;

const SAVE_EVERY: Duration = Duration::from_secs(1);
/// A paced pass takes days, and each save is a sync.
const PACED_SAVE_EVERY: Duration = Duration::from_secs(10);
/// Verdicts on shared bodies. Beyond this many, some are read more than once.
const REMEMBERED_BODIES: usize = 100_000;
/// Each attempt on a tier that is down may take a timeout.
const OUTAGE_MEMORY: Duration = Duration::from_secs(30);
/// What a row or a table's file counts for in the pace.
const LOOKUP_BYTES: u64 = 4096;

#[derive(Clone, Serialize, Deserialize)]
enum Stage {
    /// After this row.
    Bodies(Vec<u8>),
    References,
    Tables(Option<TableId>),
    Done,
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    stage: Stage,
    pub report: Report,
}

impl Progress {
    pub fn new(report: Report) -> Self {
        Self { stage: Stage::Bodies(Vec::new()), report }
    }
}

/// Keeps a pass below a rate.
pub struct Pace {
    bytes_per_second: Option<u64>,
    unpaid: u64,
}

impl Pace {
    async fn pay(&mut self, bytes: u64) {
        tokio::task::coop::consume_budget().await;
        let Some(rate) = self.bytes_per_second else { return };
        self.unpaid += bytes;
        if self.unpaid >= rate / 20 {
            let owed = std::mem::take(&mut self.unpaid);
            tokio::time::sleep(Duration::from_secs_f64(owed as f64 / rate as f64)).await;
        }
    }

    pub async fn pay_for_lookup(&mut self) {
        self.pay(LOOKUP_BYTES).await;
    }
}

pub struct Pass<'a> {
    checker: &'a Checker,
    store: &'a Store,
    progress: Progress,
    /// `None` once another pass, or another node, has taken over.
    stored_at: Option<Version>,
    saved: Instant,
    pace: Pace,
    shared: BTreeMap<StoredBody, Option<Finding>>,
    outages: [Option<Instant>; Tier::COUNT],
}

impl<'a> Pass<'a> {
    pub fn new(checker: &'a Checker, progress: Versioned<Progress>) -> Self {
        let bytes_per_second = (!progress.report.is_requested).then_some(checker.scrub.bytes_per_second);
        Self {
            checker,
            store: checker.catalog.store().as_ref(),
            stored_at: Some(progress.version),
            progress: progress.record,
            saved: Instant::now(),
            pace: Pace { bytes_per_second, unpaid: 0 },
            shared: BTreeMap::new(),
            outages: [None; Tier::COUNT],
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        while self.stored_at.is_some() {
            match self.progress.stage.clone() {
                Stage::Bodies(after) => Box::pin(self.check_page(&after)).await?,
                Stage::References => Box::pin(self.count_references()).await,
                Stage::Tables(after) => Box::pin(self.check_table(after)).await,
                Stage::Done => return self.publish().await,
            }
            self.save_if_due().await?;
        }
        Ok(())
    }

    async fn save_if_due(&mut self) -> Result<()> {
        let every = if self.progress.report.is_requested { SAVE_EVERY } else { PACED_SAVE_EVERY };
        if self.saved.elapsed() < every || self.stored_at.is_none() {
            return Ok(());
        }
        let mut txn = Txn::new();
        txn.expect(RUNNING, self.stored_at).put(RUNNING, record::encode(&self.progress));
        self.stored_at = match self.checker.index.commit(txn).await {
            Err(nunatak_meta::MetaError::Conflict) => None,
            version => Some(version?),
        };
        self.saved = Instant::now();
        Ok(())
    }

    async fn publish(mut self) -> Result<()> {
        self.progress.report.finished = Some(self.store.env().now());
        let mut txn = Txn::new();
        txn.expect(RUNNING, self.stored_at).delete(RUNNING).put(LAST, record::encode(&self.progress.report));
        if self.checker.lands(txn).await? {
            let Report { objects, bytes, tables, damaged, unreadable, .. } = self.progress.report;
            tracing::info!(objects, bytes, tables, damaged, unreadable, "a check has ended");
        }
        Ok(())
    }

    /// A part of the store that cannot be walked is a finding, so that a check always ends.
    fn give_up(&mut self, what: &str, cause: &dyn std::fmt::Display, next: Stage) {
        self.progress.report.add(Finding::unreadable(format!("{what}: {cause}")));
        self.progress.stage = next;
    }

    async fn check_page(&mut self, after: &[u8]) -> Result<()> {
        let holders = match Holder::page(&*self.checker.index, after).await {
            Ok(holders) => holders,
            Err(error) => {
                self.give_up("the rest of the object index", &error, Stage::References);
                return Ok(());
            }
        };
        if holders.is_empty() {
            self.progress.stage = Stage::References;
        }
        for holder in &holders {
            self.pace.pay_for_lookup().await;
            if let Some(finding) = self.check_holder(holder).await? {
                let finding = self.with_name(finding, holder).await?;
                self.progress.report.add(finding);
            }
            self.progress.report.objects += 1;
            self.progress.stage = Stage::Bodies(holder.row.to_vec());
            self.save_if_due().await?;
        }
        Ok(())
    }

    async fn with_name(&self, finding: Finding, holder: &Holder) -> Result<Finding> {
        let buckets =
            if self.progress.report.has_room() { self.store.bucket_records().await? } else { Vec::new() };
        Ok(Finding {
            bucket: buckets
                .into_iter()
                .find(|bucket| bucket.id == holder.bucket_id)
                .map(|bucket| bucket.name),
            key: Some(holder.key.clone()),
            version_id: holder.version_id.map(|id| id.to_string()),
            is_latest: holder.is_latest,
            upload_id: holder.upload_id.map(|id| id.to_string()),
            ..finding
        })
    }

    /// Gives the first damage, or else the first failure to read.
    async fn check_holder(&mut self, holder: &Holder) -> Result<Option<Finding>> {
        if let Some(cause) = &holder.damage {
            return Ok(Some(Finding::damage(cause.clone())));
        }
        let mut failure = None;
        for &body in &holder.bodies {
            let Some(finding) = self.verdict_on(body).await else { continue };
            // It may have been deleted, and its body freed, since the page was read.
            if self.store.reference_count(body).await.is_ok_and(|count| count == 0)
                && self.store.has_changed(holder).await?
            {
                continue;
            }
            if finding.is_damage {
                return Ok(Some(finding));
            }
            failure.get_or_insert(finding);
        }
        Ok(failure)
    }

    async fn verdict_on(&mut self, body: StoredBody) -> Option<Finding> {
        if let Some(known) = self.shared.get(&body) {
            return known.clone();
        }
        let verdict = match self.read(body).await {
            Ok(()) => None,
            Err(StoreError::Damaged(cause)) => Some(Finding::damage(cause)),
            Err(error) => Some(Finding::unreadable(error.to_string())),
        };
        if self.store.reference_count(body).await.is_ok_and(|count| count > 1) {
            if self.shared.len() == REMEMBERED_BODIES {
                self.shared.clear();
            }
            self.shared.insert(body, verdict.clone());
        }
        verdict
    }

    async fn read(&mut self, body: StoredBody) -> Result<(), StoreError> {
        let tier = self.store.tier_holding(body).await?;
        if tier != Tier::Hot && !self.progress.report.is_requested && !self.checker.scrub.reads_cold_tiers {
            self.progress.report.skipped_bodies += 1;
            return Ok(());
        }
        if self.outages[tier as usize].is_some_and(|since| since.elapsed() < OUTAGE_MEMORY) {
            return Err(StoreError::PlaceDown(format!("the tier {}", tier.name())));
        }
        for piece in 0..body.piece_count() {
            let read = self.store.stored_piece(body, piece).await;
            if matches!(read, Err(StoreError::PlaceDown(_))) {
                self.outages[tier as usize] = Some(Instant::now());
            }
            let bytes = read.map(|blocks| (blocks.bytes.len() + blocks.crcs.len()) as u64)?;
            self.progress.report.bytes += bytes;
            self.pace.pay(bytes).await;
        }
        Ok(())
    }

    async fn count_references(&mut self) {
        if let Err(error) = self.compare_counts().await {
            self.give_up("the reference counts", &error, Stage::Tables(None));
        }
        self.progress.stage = Stage::Tables(None);
    }

    async fn compare_counts(&mut self) -> Result<()> {
        let Some(cuts) = &self.checker.cuts else { return Ok(()) };
        let index = cuts.cut().await?.index;
        for wrong in recount(&*index).await? {
            self.progress.report.add(Finding::damage(format!(
                "the reference counts of body {} are wrong: {} in all, for {} uses",
                wrong.body, wrong.counted, wrong.found
            )));
        }
        self.progress.report.has_counted_references = true;
        Ok(())
    }

    async fn check_table(&mut self, after: Option<TableId>) {
        let catalog = &*self.checker.catalog;
        let id = match catalog.table_id_after(after).await {
            Ok(Some(id)) => id,
            Ok(None) => {
                self.progress.stage = Stage::Done;
                return;
            }
            Err(error) => return self.give_up("the rest of the catalog", &error, Stage::Done),
        };
        let next = Stage::Tables(Some(id));
        match table::check(catalog, id, &mut self.progress.report, &mut self.pace).await {
            Ok(()) => self.progress.stage = next,
            Err(error) => self.give_up(&format!("the table with the id {id}"), &error, next),
        }
    }
}
