//! The routes for the state of replication, under `/_nunatak/v1/replication`.

use chrono::{DateTime, SecondsFormat};
use nunatak_replication::Replication;
use nunatak_store::Store;
use nunatak_store::replication::{Report, Route};
use nunatak_tables_http::{Call, Error, Kind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Retry {
    bucket: Option<String>,
}

/// The caller is known to be an administrator.
pub async fn handle(call: &Call<'_>, tables: &Replication, path: &[&str]) -> Result<Value> {
    let store = call.front.catalog.store();
    match (call.parts.method.as_str(), path) {
        ("GET", []) => Ok(json!({ "buckets": status(store).await?, "tables": tables.status().await? })),
        ("POST", ["retry"]) => {
            let Retry { bucket } = call.json()?;
            retry(store, bucket.as_deref()).await
        }
        _ => Err(call.unknown_route()),
    }
}

/// By bucket and destination.
async fn routes(store: &Store) -> Result<Vec<Route>> {
    let mut routes = Vec::new();
    for route in store.replication_routes().await? {
        if store.source_of(&route).await?.is_some() {
            routes.push(route);
        }
    }
    routes.sort_by(|a, b| (&a.bucket, &a.destination).cmp(&(&b.bucket, &b.destination)));
    Ok(routes)
}

pub async fn status(store: &Store) -> Result<Vec<Value>> {
    let mut described = Vec::new();
    for route in routes(store).await? {
        let report = store.replication_report(&route).await?;
        described.push(describe(&route, report, store.env().now()));
    }
    Ok(described)
}

fn describe(route: &Route, report: Report, now: i64) -> Value {
    let last_error = report.last_error.map(|error| {
        let time = DateTime::from_timestamp_millis(error.time).unwrap_or_default();
        json!({ "time": time.to_rfc3339_opts(SecondsFormat::Secs, true), "message": error.message })
    });
    let lag = report.oldest.map_or(0, |oldest| (now - oldest).max(0));
    json!({
        "bucket": route.bucket,
        "remote": route.remote,
        "destination": route.destination,
        "pending": report.tally.pending,
        "pending_bytes": report.tally.bytes,
        "failed": report.tally.failed,
        "lag_seconds": lag as f64 / 1000.0,
        "backfilling": report.is_backfilling,
        "retrying": report.is_retrying,
        "last_error": last_error,
        "failures": report.failures,
    })
}

async fn retry(store: &Store, bucket: Option<&str>) -> Result<Value> {
    let mut routes = routes(store).await?;
    if let Some(name) = bucket {
        routes.retain(|route| route.bucket == name);
        if routes.is_empty() {
            return Err(Error::new(Kind::NotFound, format!("no bucket named {name} is replicated")));
        }
    }
    let mut failed = 0;
    for route in &routes {
        failed += store.replication_report(route).await?.tally.failed;
        store.retry_replication(route).await?;
    }
    Ok(json!({ "retried": failed }))
}
