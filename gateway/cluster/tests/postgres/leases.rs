//! Leases, fences and turns between two nodes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nunatak_cluster::{Database, Identity, Node};
use nunatak_meta::{Fence, Lease, MetaError, Result, SealingKey};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::server::Server;
use crate::suite::txn;
use crate::{refusal, until};

static KEY: SealingKey = SealingKey([7; 32]);
const DUTIES: usize = 20;

fn identity(id: u64, master_key: &SealingKey) -> Identity<'_> {
    Identity {
        id,
        label: format!("node {id}"),
        master_key,
        agreement: Vec::new(),
        lease: Duration::from_secs(3),
    }
}

pub async fn join(database: &Database, id: u64) -> Result<Arc<Node>> {
    database.join(identity(id, &KEY)).await
}

pub async fn all(server: &Server) {
    let url = server.new_database("leases");
    let (one, other) = (Database::connect(&url).await.unwrap(), Database::connect(&url).await.unwrap());
    let (first, _second) = (join(&one, 1).await.unwrap(), join(&other, 2).await.unwrap());

    assert!(refusal(one.join(identity(3, &SealingKey([8; 32]))).await).contains("master key"));
    let disagreeing = Identity { agreement: vec![1], ..identity(3, &KEY) };
    assert!(refusal(one.join(disagreeing).await).contains("other root keys"));

    a_holder_that_was_replaced_cannot_commit(server, &url, &one, &other).await;
    a_turn_is_held_by_one_node(&one, &other).await;
    until(|| first.live().len() == 2).await;
    duties_are_spread_and_handed_over(&one, &other, &first).await;
}

async fn a_holder_that_was_replaced_cannot_commit(
    server: &Server,
    url: &str,
    one: &Database,
    other: &Database,
) {
    let (meta, here, there) = (one.index(), one.index().duties(), other.index().duties());
    let work = async {
        meta.commit(txn(|t| t.put("in time", ""))).await.unwrap();
        assert_eq!(there.unless_taken("job", async {}).await.unwrap(), None);
        server.sql(url, "UPDATE nunatak.leases SET expires = now() - interval '1 second'");
        std::future::pending::<()>().await;
    };
    assert!(matches!(here.exclusively("job", work).await, Err(MetaError::OutcomeUnknown(_))));

    let token = here.exclusively("job", async { Fence::current().token().unwrap() }).await.unwrap();
    // As a node that was paused sees it: nothing has told it that its lease is over.
    let unaware = Fence(Some(Lease::new("job", token)));
    let successor = async {
        assert!(Fence::current().token() > Some(token));
        assert!(refusal(unaware.around(meta.commit(txn(|t| t.delete("in time")))).await).contains("lease"));
    };
    there.exclusively("job", successor).await.unwrap();
    assert!(meta.get(b"in time").await.unwrap().is_some());
}

async fn a_turn_is_held_by_one_node(one: &Database, other: &Database) {
    let (here, there) = (one.index().duties(), other.index().duties());
    let turn = here.turn(b"table").await.unwrap();
    assert!(timeout(Duration::from_millis(200), there.turn(b"table")).await.is_err());
    assert!(there.turn(b"another table").await.is_some());
    drop(turn);
    assert!(timeout(Duration::from_secs(2), there.turn(b"table")).await.unwrap().is_some());
}

struct Running(Arc<AtomicUsize>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

async fn count_while_running(count: Arc<AtomicUsize>) {
    count.fetch_add(1, Ordering::SeqCst);
    let _running = Running(count);
    std::future::pending::<()>().await;
}

async fn duties_are_spread_and_handed_over(one: &Database, other: &Database, first: &Node) {
    let (counts, mut tasks) = ([Arc::<AtomicUsize>::default(), Arc::default()], JoinSet::new());
    for (database, count) in [one, other].into_iter().zip(&counts) {
        for number in 0..DUTIES {
            let (duties, count) = (database.index().duties(), count.clone());
            tasks.spawn(duties.run(format!("duty {number}"), move || count_while_running(count.clone())));
        }
    }
    let running = |node: usize| counts[node].load(Ordering::SeqCst);
    until(|| running(0) + running(1) == DUTIES && running(0) > 0 && running(1) > 0).await;
    first.leave().await.unwrap();
    until(|| (running(0), running(1)) == (0, DUTIES)).await;
}
