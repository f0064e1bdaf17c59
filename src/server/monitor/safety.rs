//! The metrics of checks and of replication.

use std::sync::Arc;

use futures::FutureExt;
use nunatak_replication::Replication;
use nunatak_safekeeping::{Checker, Report};
use nunatak_store::Store;
use serde_json::Value;

use super::census::Census;
use super::page::Page;
use crate::server::replication;

#[derive(Clone)]
pub struct Sources {
    pub store: Arc<Store>,
    pub checker: Arc<Checker>,
    pub replication: Arc<Replication>,
}

/// Of all the destinations of buckets, or of tables.
#[derive(Default)]
struct Destinations {
    failing: u64,
    longest_lag: f64,
}

struct Figures {
    last_check: Report,
    buckets: Destinations,
    tables: Destinations,
}

pub struct Safety {
    sources: Sources,
    figures: Census<Figures>,
}

/// `statuses` are those of the route `replication`.
fn sum_up(statuses: &[Value]) -> Destinations {
    let mut all = Destinations::default();
    for status in statuses {
        let is_failing = status["state"] == "failed" || status["failed"].as_i64().unwrap_or(0) > 0;
        all.failing += u64::from(is_failing);
        all.longest_lag = all.longest_lag.max(status["lag_seconds"].as_f64().unwrap_or(0.0));
    }
    all
}

async fn walk(sources: Sources) -> anyhow::Result<Figures> {
    let last_check = sources.checker.last().await?.unwrap_or_default();
    let buckets =
        replication::status(&sources.store).await.map_err(|error| anyhow::anyhow!(error.message))?;
    let tables = sources.replication.status().await?;
    Ok(Figures { last_check, buckets: sum_up(&buckets), tables: sum_up(&tables) })
}

impl Safety {
    pub fn new(sources: Sources) -> Self {
        Self { sources, figures: Census::new("safety") }
    }

    pub async fn report(&self, page: &mut Page) {
        self.figures.refresh(walk(self.sources.clone()).boxed()).await;
        let Some(figures) = self.figures.read(page) else { return };
        let check = &figures.last_check;
        for (kind, count) in [("damaged", check.damaged), ("unreadable", check.unreadable)] {
            page.gauge("nunatak_check_findings", "What the last check or scrub found")
                .count(&[("kind", kind)], count);
        }
        page.gauge("nunatak_check_end_time_seconds", "When the last check or scrub ended")
            .number(&[], check.finished.unwrap_or(0) as f64 / 1000.0);
        for (kind, destinations) in [("bucket", &figures.buckets), ("table", &figures.tables)] {
            page.gauge("nunatak_replication_lag_seconds", "How far behind the slowest destination is")
                .number(&[("kind", kind)], destinations.longest_lag);
            page.gauge("nunatak_replication_failing", "Destinations that something failed to reach")
                .count(&[("kind", kind)], destinations.failing);
        }
    }
}
