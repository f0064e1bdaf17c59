//! The seam's suite on every embedded engine. `gateway/cluster` runs it on PostgreSQL.

mod suite;

use std::sync::Arc;

use nunatak_meta::engine::{FjallEngine, MemoryEngine, SledEngine};
use nunatak_meta::{Embedded, Meta, MetaError};
use suite::txn;

async fn suite(open: impl Fn() -> Embedded) {
    let last = suite::on_an_empty_store(Arc::new(open())).await;
    suite::after_a_restart(&open(), last).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory() {
    let engine = MemoryEngine::default();
    suite(|| Embedded::start(engine.clone()).unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn fjall() {
    let folder = tempfile::tempdir().unwrap();
    suite(|| Embedded::start(FjallEngine::open(folder.path()).unwrap()).unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sled() {
    let folder = tempfile::tempdir().unwrap();
    // sled's own threads let go of its lock file a moment after the last handle is dropped.
    let open = || {
        let opened = (0..100).find_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            SledEngine::open(folder.path()).ok()
        });
        Embedded::start(opened.unwrap()).unwrap()
    };
    suite(open).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_sync_stops_writes_but_not_reads() {
    let engine = MemoryEngine::default();
    let meta = Embedded::start(engine.clone()).unwrap();
    meta.commit(txn(|t| t.put("a", "1"))).await.unwrap();
    engine.fail_syncs(true);
    assert!(matches!(meta.commit(txn(|t| t.put("a", "2"))).await, Err(MetaError::OutcomeUnknown(_))));
    engine.fail_syncs(false);
    assert!(matches!(meta.commit(txn(|t| t.put("a", "3"))).await, Err(MetaError::Unavailable(_))));
    assert_eq!(meta.get(b"a").await.unwrap().unwrap().value, "1");
}
