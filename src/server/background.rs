//! The jobs that run beside requests. In a cluster, those under a name run on one node at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;

use super::cluster;
use super::router::Router;

type Job = Box<dyn Fn(Arc<Router>) -> BoxFuture<'static, ()> + Send + Sync>;

fn job<F: Future<Output = ()> + Send + 'static>(
    run: impl Fn(Arc<Router>) -> F + Send + Sync + 'static,
) -> Job {
    Box::new(move |router| run(router).boxed())
}

/// A restored copy `is_muted` until its administrator lets it call the original's webhooks and replicas.
pub fn start(router: &Arc<Router>, grace: Duration, is_muted: bool) -> JoinSet<()> {
    // These take leases of their own, where they need any.
    let mut on_every_node = vec![
        job(cluster::keep_in_touch),
        job(move |router| async move { router.store().keep_run_open(grace).await }),
        job(|router| router.tables.ingest.clone().run_imports(router.tables.clone())),
        job(|router| router.tiers.tiers.clone().run()),
        job(|router| async move { router.tables.maintenance.run().await }),
    ];
    let mut on_one_node = vec![
        ("collector", job(move |router| async move { router.store().keep_collecting(grace).await })),
        ("load keys", job(|router| async move { router.tables.ingest.forget_old_loads().await })),
        ("scrub", job(|router| router.safekeeping.checker.clone().run())),
    ];
    if let Some(roster) = router.safekeeping.roster.clone() {
        on_every_node.push(job(move |_| roster.clone().run()));
    }
    if !is_muted {
        on_every_node.push(job(|router| async move { router.s3.deliver_events().await }));
        on_one_node.push(("bucket replication", job(|router| async move { router.s3.replicate().await })));
        on_one_node.push(("table replication", job(|router| async move { router.replication.run().await })));
    }
    let mut running: JoinSet<()> = on_every_node.iter().map(|job| job(router.clone())).collect();
    for (name, job) in on_one_node {
        let router = router.clone();
        running.spawn(router.store().duties().run(name, move || job(router.clone())));
    }
    running
}
