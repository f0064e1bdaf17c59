//! The metrics of syncs, tiers, tables and jobs.

use std::sync::Arc;

use futures::FutureExt;
use nunatak_catalog::Catalog;
use nunatak_catalog::census::{Census as Tables, FileCounts, MERGED_APPENDS, POINTER_SWAPS};
use nunatak_maintenance::meters::RUNS;
use nunatak_meta::meters::{BODY_SYNCS, CATALOG_SYNCS, FAILED_SYNCS, INDEX_SYNCS};
use nunatak_store::{Tier, Usage};
use nunatak_tiers::{Tally, Tiers};

use super::census::{Census, WAIT};
use super::page::Page;
use super::table_buckets::{Seating, TableBuckets};

pub struct Lake {
    catalog: Arc<Catalog>,
    tiers: Arc<Tiers>,
    pub table_buckets: Arc<TableBuckets>,
    objects: Census<Usage>,
    tables: Census<Tables>,
    seating: Census<Seating>,
}

impl Lake {
    pub fn new(catalog: Arc<Catalog>, tiers: Arc<Tiers>) -> Self {
        Self {
            catalog,
            tiers,
            table_buckets: Arc::default(),
            objects: Census::new("objects"),
            tables: Census::new("tables"),
            seating: Census::new("table_buckets"),
        }
    }

    async fn refresh(&self) {
        let (store, table_buckets) = (self.catalog.store().clone(), self.table_buckets.clone());
        let (for_tables, for_seating) = (self.catalog.clone(), self.catalog.clone());
        let objects = async move { store.usage().await.map_err(anyhow::Error::from) }.boxed();
        let tables = async move { for_tables.census().await.map_err(anyhow::Error::from) }.boxed();
        let seating = async move { table_buckets.seat(&for_seating).await }.boxed();
        tokio::join!(
            self.objects.refresh(objects),
            self.tables.refresh(tables),
            self.seating.refresh(seating)
        );
    }

    /// What cannot be read in time is left out: a scrape matters most while a store is down.
    pub async fn report(&self, page: &mut Page) {
        self.refresh().await;
        if let Ok(Ok(traffic)) = tokio::time::timeout(WAIT, self.tiers.traffic()).await {
            report_traffic(&traffic, page);
        }
        for tier in Tier::ALL {
            page.gauge("nunatak_tier_available", "Whether a tier answered when it was last used")
                .count(&[("tier", tier.name())], u64::from(self.tiers.is_available(tier)));
        }
        if let Some(usage) = self.objects.read(page) {
            report_usage(&usage, page);
        }
        let (tables, seating) = (self.tables.read(page), self.seating.read(page).unwrap_or_default());
        if let Some(tables) = &tables {
            report_tables(tables, page);
        }
        for (name, slot) in seating.iter() {
            self.table_buckets.report(name, *slot, page);
            if let Some(tables) = &tables {
                report_table_bucket(name, tables.by_bucket.get(name).copied().unwrap_or_default(), page);
            }
        }
        report_work(page);
    }
}

fn report_traffic(traffic: &[Tally], page: &mut Page) {
    for (tier, tally) in Tier::ALL.into_iter().zip(traffic) {
        let labels = [("tier", tier.name())];
        page.counter("nunatak_tier_moves", "Bodies moved into a tier").count(&labels, tally.moves);
        page.counter("nunatak_tier_moved_bytes", "Bytes moved into a tier").count(&labels, tally.moved_bytes);
        page.counter("nunatak_tier_retrieved_bytes", "Bytes read back from a tier")
            .count(&labels, tally.retrieved_bytes);
    }
}

fn report_usage(usage: &Usage, page: &mut Page) {
    for tier in Tier::ALL {
        let amounts = || usage.buckets.iter().map(|(_, amounts)| amounts[tier as usize]);
        let labels = [("tier", tier.name())];
        page.gauge("nunatak_tier_objects", "Object versions on a tier")
            .count(&labels, amounts().map(|amount| amount.objects).sum());
        page.gauge("nunatak_tier_bytes", "Size of the object versions on a tier")
            .count(&labels, amounts().map(|amount| amount.bytes).sum());
    }
    page.gauge("nunatak_tier_pending_moves", "Bodies waiting for a move").count(&[], usage.pending_moves);
}

fn by_kind(files: FileCounts) -> [(&'static str, u64); 3] {
    let large = files.data_files.saturating_sub(files.small_files);
    [("small", files.small_files), ("large", large), ("delete", files.delete_files)]
}

fn report_tables(tables: &Tables, page: &mut Page) {
    page.gauge("nunatak_tables", "Tables that maintenance has visited").count(&[], tables.tables);
    page.gauge("nunatak_tables_failing", "Tables on which a job's last run failed")
        .count(&[], tables.failing);
    page.gauge("nunatak_tables_due", "Tables changed since maintenance visited them").count(&[], tables.due);
    page.gauge("nunatak_table_bytes", "Size of the current snapshots").count(&[], tables.files.bytes);
    for (kind, count) in by_kind(tables.files) {
        page.gauge("nunatak_table_files", "Files of the current snapshots").count(&[("kind", kind)], count);
    }
}

fn report_table_bucket(name: &str, files: FileCounts, page: &mut Page) {
    let bucket = ("table_bucket", name);
    page.gauge("nunatak_table_bucket_bytes", "Size of a table bucket's current snapshots")
        .count(&[bucket], files.bytes);
    for (kind, count) in by_kind(files) {
        page.gauge("nunatak_table_bucket_files", "Files of a table bucket's current snapshots")
            .count(&[bucket, ("kind", kind)], count);
    }
}

fn report_work(page: &mut Page) {
    for (store, timings) in [("index", &INDEX_SYNCS), ("catalog", &CATALOG_SYNCS), ("bodies", &BODY_SYNCS)] {
        page.histogram("nunatak_sync_duration_seconds", "Time to make a batch or a file durable")
            .timings(&[("store", store)], timings);
    }
    page.counter("nunatak_sync_failures", "Failed syncs of a metadata store").count(&[], FAILED_SYNCS.get());
    page.counter("nunatak_table_swaps", "New metadata files that tables were pointed at")
        .count(&[], POINTER_SWAPS.get());
    page.counter("nunatak_merged_appends", "Times that an append lost a race and was merged")
        .count(&[], MERGED_APPENDS.get());
    // Prometheus gives every series a label `job` of its own.
    for runs in &RUNS {
        let kind = ("kind", runs.job.name());
        for (outcome, counter) in [("successful", &runs.successful), ("failed", &runs.failed)] {
            page.counter("nunatak_job_runs", "Runs of a maintenance job")
                .count(&[kind, ("outcome", outcome)], counter.get());
        }
        page.counter("nunatak_job_seconds", "Time spent in a maintenance job")
            .number(&[kind], runs.millis.get() as f64 / 1000.0);
    }
}
