//! The jobs that run beside requests. In a cluster, those under a name run on one node at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;

use super::cluster;
use super::router::Router;

type Job = Box<dyn Fn(Arc<Router>) -> BoxFuture<'static, ()> + Send + Sync>;

fn job<F: Future<Output = ()> + Send + 'static>(run: impl Fn(Arc<Router>) -> F + Send + Sync + 'static) -> Job {
    Box::new(move |router| run(router).boxed())
}

pub fn start(router: &Arc<Router>, grace: Duration) -> JoinSet<()> {
    // These take leases of their own, where they need any.
    let on_every_node = [
        job(cluster::keep_in_touch),
        job(move |router| async move { router.store().keep_run_open(grace).await }),
        job(|router| router.tables.ingest.clone().run_imports(router.tables.clone())),
        job(|router| router.tiers.tiers.clone().run()),
        job(|router| async move { router.s3.deliver_events().await }),
        job(|router| async move { router.tables.maintenance.run().await }),
    ];
    let on_one_node = [
        ("collector", job(move |router| async move { router.store().keep_collecting(grace).await })),
        ("load keys", job(|router| async move { router.tables.ingest.forget_old_loads().await })),
        ("bucket replication", job(|router| async move { router.s3.replicate().await })),
        ("table replication", job(|router| async move { router.replication.run().await })),
    ];
    let mut running: JoinSet<()> = on_every_node.iter().map(|job| job(router.clone())).collect();
    for (name, job) in on_one_node {
        let router = router.clone();
        running.spawn(router.store().duties().run(name, move || job(router.clone())));
    }
    running
}
