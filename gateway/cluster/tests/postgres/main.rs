//! The seam, leases and migrations on a real PostgreSQL.

mod leases;
mod server;
#[path = "../../../meta/tests/suite/mod.rs"]
mod suite;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use nunatak_cluster::{Database, Space, as_request, check_url};
use nunatak_meta::{Entry, Foresight, KeyRange, Meta, MetaError, Page, Recollection, Result, Txn, Version};

use server::Server;
use suite::txn;

/// Sends each call through the other of two nodes, so that only the database can order them.
struct Alternating([Arc<dyn Meta>; 2], AtomicUsize);

impl Alternating {
    fn pick(&self) -> &dyn Meta {
        &*self.0[self.1.fetch_add(1, Ordering::Relaxed) % 2]
    }
}

#[async_trait]
impl Meta for Alternating {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        self.pick().get(key).await
    }

    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page> {
        self.pick().scan(range, limit).await
    }

    async fn commit(&self, txn: Txn) -> Result<Version> {
        self.pick().commit(txn).await
    }
}

fn refusal<T>(outcome: Result<T>) -> String {
    outcome.map(drop).unwrap_err().to_string()
}

async fn until(is_true: impl Fn() -> bool) {
    for _ in 0..2000 {
        if is_true() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the condition never held");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_across_two_nodes_and_a_crash() {
    let server = Server::new();
    let url = server.new_database("suite");
    // The last commit before the crash would be lost if this held.
    server.sql(&url, "ALTER DATABASE suite SET synchronous_commit = off");
    let (one, other) = futures::join!(Database::connect(&url), Database::connect(&url));
    let (one, other) = (one.unwrap(), other.unwrap());
    let meta = Arc::new(Alternating([one.index(), other.index()], AtomicUsize::new(0)));
    let last = suite::on_an_empty_store(meta.clone()).await;

    server.crash();
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(matches!(meta.get(b"a").await, Err(MetaError::Unavailable(_))));
    assert!(matches!(meta.commit(txn(|t| t.put("a", ""))).await, Err(MetaError::Unavailable(_))));
    as_request(async {
        assert!(meta.get(b"a").await.is_err());
        server.start("");
        assert!(meta.commit(txn(|t| t.put("a", ""))).await.is_err(), "a request went on after an outage");
    })
    .await;
    suite::after_a_restart(&*meta, last).await;
    assert_eq!(one.pointers().get(b"large").await.unwrap(), None);

    server.crash();
    server.start("--fsync=off");
    assert!(refusal(Database::connect(&url).await).contains("fsync = off"));
    server.crash();
    server.demote();
    server.start("");
    assert!(refusal(Database::connect(&url).await).contains("standby"));
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_requests_imports_and_leases() {
    let server = Server::new();
    a_connection_lost_during_a_commit_leaves_its_outcome_unknown(&server).await;
    rows_fetched_ahead_answer_until_the_next_round_trip(&server).await;
    an_import_keeps_versions_and_keeps_nodes_out(&server).await;
    leases::all(&server).await;
}

async fn a_connection_lost_during_a_commit_leaves_its_outcome_unknown(server: &Server) {
    let url = server.new_database("lost");
    let meta = Database::connect(&url).await.unwrap().index();
    server.sql(
        &url,
        "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); RETURN NEW; END';
         CREATE TRIGGER hang_up BEFORE INSERT ON nunatak.entries
             FOR EACH ROW WHEN (NEW.value = 'doomed') EXECUTE FUNCTION hang_up()",
    );
    assert!(matches!(meta.commit(txn(|t| t.put("a", "doomed"))).await, Err(MetaError::OutcomeUnknown(_))));
    meta.commit(txn(|t| t.expect("a", None).put("a", "1"))).await.unwrap();
}

async fn rows_fetched_ahead_answer_until_the_next_round_trip(server: &Server) {
    let database = Database::connect(&server.new_database("ahead")).await.unwrap();
    let (meta, recollection, body) =
        (database.index(), Recollection::default(), [b"~".as_slice(), &[7; 16]].concat());
    meta.commit(txn(|t| t.put("head", "1").lead_to(Some([7; 16])).put(body.clone(), "body"))).await.unwrap();
    let mut foresight = Foresight::new(&recollection);
    assert_eq!(foresight.recall(b"head".to_vec()), None);
    foresight.want(b"absent".to_vec());
    foresight.follow = Some(b'~');
    let request = async {
        assert_eq!(meta.get(b"head").await.unwrap().unwrap().value, "1");
        assert_eq!(meta.get(&body).await.unwrap().unwrap().value, "body");
        assert_eq!(meta.get(b"absent").await.unwrap(), None);
        meta.commit(txn(|t| t.put("head", "2"))).await.unwrap();
        assert_eq!(meta.get(b"head").await.unwrap().unwrap().value, "2");
    };
    database.serve(foresight, request).await;
    assert_eq!(database.round_trips().for_s3, 3);
    assert_eq!(Foresight::new(&recollection).recall(b"head".to_vec()).unwrap(), "1");
}

async fn an_import_keeps_versions_and_keeps_nodes_out(server: &Server) {
    let database = Database::connect(&server.new_database("import")).await.unwrap();
    let rows = [(Bytes::from("a"), Entry { value: "1".into(), version: 5000 })];
    assert!(refusal(database.import(Space::Pointers, &rows).await).contains("no migration"));
    for _ in 0..2 {
        database.begin_import("source").await.unwrap();
        database.import(Space::Pointers, &rows).await.unwrap();
    }
    assert!(refusal(database.begin_import("another").await).contains("other data"));
    assert!(refusal(leases::join(&database, 1).await).contains("has not finished"));
    database.finish_import().await.unwrap();
    assert_eq!(database.pointers().get(b"a").await.unwrap().as_ref(), Some(&rows[0].1));
    assert!(database.index().commit(txn(|t| t.put("a", ""))).await.unwrap() > 5000);
    leases::join(&database, 1).await.unwrap();
    assert!(refusal(database.begin_import("source").await).contains("already served"));
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    for (url, cause) in [
        ("mysql://user:hunter2@127.0.0.1/lake", "postgres://"),
        ("postgres://user:hunter2@127.0.0.1/lake?sslmode=verify-ca", "verify-full"),
        ("postgres://user:hunter2@127.0.0.1/lake?colour=red", "colour"),
        (
            "postgres://user:hunter2@127.0.0.1/lake?sslmode=verify-full&sslrootcert=/missing.pem",
            "/missing.pem",
        ),
    ] {
        let message = check_url(url).unwrap_err();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}
