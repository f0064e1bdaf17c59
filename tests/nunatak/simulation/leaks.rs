//! Given time on a sound machine, the server frees everything that outages left behind.

use futures::FutureExt;
use nunatak_catalog::{Job, JobOutcome, Location, Table};
use nunatak_meta::KeyRange;
use nunatak_store::{DeleteRequest, ListQuery, Tier};

use super::machine::{DAY, GRACE, Machine, Server};
use super::objects::BUCKETS;
use super::tables::{BUCKET, NAMES, Tables, table_name};
use super::violation::{Checked, Promise};

/// Orphans are marked in one round and deleted in the next, and the first round may make more.
const ROUNDS: usize = 4;
/// Outlasts every grace and every pause before a retry.
const DAYS_BETWEEN_ROUNDS: u32 = 50;
/// Due times, garbage, intents, placements, moves, objects, parts, references, uploads, vacated bodies, discards
/// and small bodies.
const CONTENT_SPACES: [u8; 12] = *b"dgilmopruvx~";

async fn live_tables(server: &Server) -> Vec<Table> {
    let mut tables = Vec::new();
    for name in NAMES {
        if let Ok(table) = server.catalog.table(&table_name(name)).await {
            tables.push(table.record);
        }
    }
    tables
}

/// Runs all background work to its end. The tiers then hold the bodies placed there, and nothing else.
pub async fn settle(machine: &Machine, server: &Server) -> Checked {
    server.store.sweep().await?;
    for _ in 0..ROUNDS {
        machine.world.clock.advance(DAY * DAYS_BETWEEN_ROUNDS);
        for table in live_tables(server).await {
            let jobs = server.maintenance.maintain(table.id).boxed_local().await?;
            let mut reports = Job::SCHEDULED.into_iter().filter_map(|job| jobs.last(job));
            if let Some(report) = reports.find(|report| report.outcome == JobOutcome::Failed) {
                return Err(Promise::Progress.broken(format!("a job on {} failed: {report:?}", table.name)));
            }
        }
        server.store.age(0).await?;
        for tier in Tier::ALL {
            while server.tiers.move_into(tier, 0).await?.is_some() {}
        }
        machine.world.clock.advance(GRACE);
        server.store.collect(GRACE).await?;
        for tier in Tier::ALL {
            while server.tiers.clear(tier).await? {}
        }
    }
    let placed: u64 = server.store.stored_bytes().await?.into_iter().sum();
    let stored = machine.remote.stored_bytes().await?;
    if stored != placed {
        return Err(Promise::NoLeak.broken(format!("the tiers hold {stored} bytes, for bodies of {placed}")));
    }
    Ok(())
}

/// A table's folder holds only what the table reaches.
pub async fn require_no_orphans(server: &Server, tables: &Tables) -> Checked {
    let reached = tables.check(&server.catalog).await?;
    let bucket = server.store.bucket(BUCKET).await?;
    for table in live_tables(server).await {
        let folder = Location::parse(&table.location)?.folder();
        let listing = server.store.list_objects(&bucket, &ListQuery::all(&folder)).await?;
        let mut paths = listing.items.iter().map(|file| format!("s3://{BUCKET}/{}", file.key));
        if let Some(orphan) = paths.find(|path| !reached.contains(path)) {
            return Err(Promise::NoLeak.broken(format!("{} does not reach {orphan}", table.name)));
        }
    }
    Ok(())
}

pub async fn delete_everything(server: &Server) -> Checked {
    let store = &server.store;
    for table in live_tables(server).await {
        server.catalog.drop_table(&table, true, None).await?;
    }
    for dropped in server.catalog.list_dropped(|_| true).await? {
        if !server.maintenance.purge(dropped.table.id).boxed_local().await? {
            return Err(Promise::NoLeak.broken(format!("a purge left files in {}", dropped.table.location)));
        }
    }
    // The table bucket still holds what was written for creations that were cut short, or after a purge.
    for name in [BUCKETS[0].0, BUCKETS[1].0, BUCKET] {
        let (bucket, all) = (store.bucket(name).await?, ListQuery::all(""));
        for upload in store.list_uploads(&bucket, &all, None).await?.items {
            store.abort_upload(&bucket, &upload.key, upload.item.id).await?;
        }
        for listed in store.list_versions(&bucket, &all, None).await?.items {
            let request =
                DeleteRequest { version: Some(listed.item.version_id()), ..DeleteRequest::default() };
            store.delete(&bucket, &listed.key, &request).await?;
        }
    }
    Ok(())
}

pub async fn require_no_rows(server: &Server) -> Checked {
    for space in CONTENT_SPACES {
        let left = server.index.scan_all(&KeyRange::prefix([space])).await?.len();
        if left > 0 {
            return Err(Promise::NoLeak.broken(format!("{left} rows are left under {}", char::from(space))));
        }
    }
    Ok(())
}
