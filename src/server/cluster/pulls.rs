//! A pull runs on the node that was asked. Its report is stored, so that any node can show or stop it.

use std::time::Duration;

use futures::future::join_all;
use nunatak_catalog::{Catalog, Space};
use nunatak_meta::{KeyRange, Millis, Result, Txn, record};
use nunatak_pull::Report;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::server::router::Router;

const TICK: Duration = Duration::from_millis(250);
/// A running pull's report is written about every second. One that is this old has lost its node.
const SILENT_AFTER: Millis = 30_000;
const KEPT_FOR: Millis = 24 * 3_600_000;
const TICKS_FOR_A_STOP: usize = 12;

#[derive(Serialize, Deserialize)]
struct Stored {
    time: Millis,
    report: Value,
}

/// The links of tables share the space, and begin with a record's format byte.
fn row(kind: char, id: &str) -> Vec<u8> {
    [Space::Pulls.prefix(), format!("#{kind}{id}").into_bytes()].concat()
}

fn report_row(id: &str) -> Vec<u8> {
    row('r', id)
}

fn stop_row(id: &str) -> Vec<u8> {
    row('s', id)
}

async fn put(catalog: &Catalog, key: Vec<u8>, report: Value) -> Result<()> {
    let mut txn = Txn::new();
    txn.put(key, record::encode(&Stored { time: catalog.env().now(), report }));
    catalog.rows().commit(txn).await.map(drop)
}

async fn forget_old(catalog: &Catalog) -> Result<()> {
    let (mut txn, cutoff) = (Txn::new(), catalog.env().now() - KEPT_FOR);
    for range in [report_row(""), stop_row("")].map(KeyRange::prefix) {
        for (key, entry) in catalog.rows().scan_all(&range).await? {
            if record::decode::<Stored>(&entry.value)?.time < cutoff {
                txn.delete(key.to_vec());
            }
        }
    }
    catalog.rows().commit(txn).await.map(drop)
}

/// This node's pulls whose last report is not stored yet.
#[derive(Default)]
pub struct SharedPulls(Mutex<Vec<String>>);

impl SharedPulls {
    /// Call it before anyone learns the id.
    pub async fn announce(&self, catalog: &Catalog, id: &str) -> Result<()> {
        let stored = put(catalog, report_row(id), json!(Report::default())).await;
        self.0.lock().push(id.into());
        stored?;
        forget_old(catalog).await
    }

    /// Of a pull on another node. Like a local one's, it comes after a short wait unless the pull has ended.
    pub async fn report(&self, catalog: &Catalog, id: &str, stops: bool) -> Result<Option<Value>> {
        let (mut ticks, key) = (0, report_row(id));
        loop {
            let Some(stored) = record::load::<Stored>(catalog.rows(), &key).await? else { return Ok(None) };
            let Stored { time, mut report } = stored.record;
            if report["finished"] != true && catalog.env().now() - time > SILENT_AFTER {
                report["finished"] = true.into();
                report["error"] = "the pull's node has stopped; run it again to carry on".into();
            }
            if report["finished"] == true || ticks == if stops { TICKS_FOR_A_STOP } else { 1 } {
                return Ok(Some(report));
            }
            if stops && ticks == 0 {
                put(catalog, stop_row(id), Value::Null).await?;
            }
            ticks += 1;
            sleep(TICK).await;
        }
    }

    pub(super) async fn keep_reports(&self, router: &Router) {
        loop {
            let (ids, mut updates) = (self.0.lock().clone(), Vec::new());
            for id in &ids {
                updates.push(self.update(router, id));
            }
            for error in join_all(updates).await.into_iter().filter_map(Result::err) {
                tracing::warn!(%error, "a pull's report was not stored");
            }
            sleep(TICK).await;
        }
    }

    async fn update(&self, router: &Router, id: &str) -> Result<()> {
        let catalog = &router.tables.catalog;
        if catalog.rows().get(&stop_row(id)).await?.is_some() {
            router.pulls.stop(id);
        }
        let report = router.pulls.report(id).await;
        if let Some(report) = &report {
            put(catalog, report_row(id), json!(report)).await?;
        }
        if report.is_none_or(|report| report.finished) {
            self.0.lock().retain(|other| other != id);
        }
        Ok(())
    }
}
