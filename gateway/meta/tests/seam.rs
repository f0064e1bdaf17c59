//! One suite that every engine must pass.

use std::sync::Arc;

use futures::future::join_all;
use nunatak_meta::engine::{FjallEngine, MemoryEngine, SledEngine};
use nunatak_meta::{Embedded, KeyRange, Meta, MetaError, Turns, Txn};

fn txn(build: impl FnOnce(&mut Txn) -> &mut Txn) -> Txn {
    let mut txn = Txn::new();
    build(&mut txn);
    txn
}

async fn conflicts(meta: &dyn Meta, txn: Txn) -> bool {
    matches!(meta.commit(txn).await, Err(MetaError::Conflict))
}

async fn failed_checks_write_nothing(meta: &dyn Meta) {
    let first = meta.commit(txn(|t| t.expect("a", None).put("a", "1"))).await.unwrap();
    assert!(conflicts(meta, txn(|t| t.expect("a", None).put("b", "x"))).await);
    assert!(conflicts(meta, txn(|t| t.expect("a", Some(first + 1)).put("b", "x"))).await);
    assert!(conflicts(meta, txn(|t| t.expect_present("none").put("b", "x"))).await);
    assert!(conflicts(meta, txn(|t| t.expect_empty(KeyRange::prefix("a")).put("b", "x"))).await);
    assert_eq!(meta.get(b"b").await.unwrap(), None);

    meta.commit(txn(|t| t.expect("a", Some(first)).delete("a"))).await.unwrap();
    meta.commit(txn(|t| t.expect_empty(KeyRange::prefix("a")).put("a", "1"))).await.unwrap();
    assert!(conflicts(meta, txn(|t| t.expect("a", Some(first)).delete("a"))).await);
}

async fn scans_are_ordered_and_paged(meta: &dyn Meta) {
    meta.commit(txn(|t| t.put("s2", "").put("s1", "").put("s3", "").put("t", "").put("~s", "bulk")))
        .await
        .unwrap();
    let page = meta.scan(&KeyRange::prefix("s"), 2).await.unwrap();
    assert_eq!(page.rows.iter().map(|(key, _)| &**key).collect::<Vec<_>>(), [b"s1", b"s2"]);
    assert!(page.more);
    assert_eq!(meta.scan_all(&KeyRange::prefix("s")).await.unwrap().len(), 3);
    assert_eq!(meta.get(b"~s").await.unwrap().unwrap().value, "bulk");
}

async fn commits_in_one_batch_see_each_other(meta: &dyn Meta) {
    let claims = (0..32).map(|n| txn(|t| t.expect_empty(KeyRange::prefix("r")).put(format!("r{n}"), "")));
    let outcomes = join_all(claims.map(|claim| meta.commit(claim))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
}

async fn no_increment_is_lost(meta: &dyn Meta) {
    let turns = Turns::default();
    let increment = || async {
        let mut retries = turns.retries(meta, "n");
        loop {
            let seen = meta.get(b"n").await.unwrap();
            let next = seen.as_ref().map_or(0, |entry| entry.value[0]) + 1;
            let swap = txn(|t| t.expect("n", seen.map(|entry| entry.version)).put("n", vec![next]));
            if retries.commit(swap).await.unwrap() {
                break;
            }
        }
    };
    join_all((0..40).map(|_| increment())).await;
    assert_eq!(meta.get(b"n").await.unwrap().unwrap().value[0], 40);
}

async fn readers_never_see_half_a_commit(meta: Arc<Embedded>) {
    let keys = || (0..400).map(|n| format!("h{n:03}"));
    let writer = meta.clone();
    let writing = tokio::spawn(async move {
        for _ in 0..60 {
            let mut all = Txn::new();
            keys().for_each(|key| _ = all.put(key, ""));
            writer.commit(all).await.unwrap();
        }
    });
    while !writing.is_finished() {
        for pair in [[b"h000", b"h399"], [b"h399", b"h000"]] {
            let first = meta.get(pair[0]).await.unwrap().map(|entry| entry.version);
            assert!(meta.get(pair[1]).await.unwrap().map(|entry| entry.version) >= first);
        }
        let rows = meta.scan(&KeyRange::prefix("h"), 1000).await.unwrap().rows;
        assert!(
            rows.is_empty() || rows.len() == 400 && rows.iter().all(|row| row.1.version == rows[0].1.version)
        );
        tokio::task::yield_now().await;
    }
    writing.await.unwrap();
}

async fn suite(open: impl Fn() -> Embedded) {
    let meta = Arc::new(open());
    failed_checks_write_nothing(&*meta).await;
    scans_are_ordered_and_paged(&*meta).await;
    commits_in_one_batch_see_each_other(&*meta).await;
    no_increment_is_lost(&*meta).await;
    readers_never_see_half_a_commit(meta.clone()).await;

    let large = vec![7; 200_000];
    meta.commit(txn(|t| t.put("large", large.clone()))).await.unwrap();
    let last = meta.commit(txn(|t| t.delete("a"))).await.unwrap();
    drop(meta);
    let meta = open();
    assert_eq!(meta.get(b"a").await.unwrap(), None);
    assert_eq!(meta.get(b"large").await.unwrap().unwrap().value, large);
    assert!(meta.commit(txn(|t| t.put("a", ""))).await.unwrap() > last, "a version was reused");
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
