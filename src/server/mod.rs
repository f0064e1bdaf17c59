//! Wiring the parts together, and running them until a signal comes.

mod admin;
mod empty_continue;
mod listener;
mod overload;
mod plugins;
mod pulls;
mod room;
mod router;
mod tiers;

use std::fmt::Write as _;
use std::io::Write as _;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use nunatak_auth::Directory;
use nunatak_catalog::Catalog;
use nunatak_ingest::Ingest;
use nunatak_maintenance::Maintenance;
use nunatak_meta::engine::{FjallEngine, SledEngine};
use nunatak_meta::{Embedded, Env, Room};
use nunatak_plugins::Plugins;
use nunatak_pull::Pulls;
use nunatak_s3::S3Front;
use nunatak_store::{LocalDisk, Store};
use nunatak_tables_http::TablesFront;
use nunatak_tiers::Tiers;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::data_folder::{DataFolder, ROOT_KEYS};
use crate::settings::Settings;
use listener::Listener;
use overload::Budget;
pub use overload::Limits;
use router::{Folders, Router};
use tiers::TierRoutes;

const LONGEST_COLLECTOR_PAUSE: Duration = Duration::from_secs(10);

pub async fn run(settings: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = Listener::bind(&settings.listen, settings.tls.as_ref(), settings.limits).await?;
    let (env, folder) = (Env::system(), DataFolder::open(&settings.data)?);
    let key_file = settings.root_keys.is_none().then(|| settings.data.join(ROOT_KEYS));
    let root_keys = settings.root_keys.map_or_else(|| folder.root_keys(&env), Ok)?;
    let master_key = folder.master_key(settings.master_key_file.as_deref(), &env)?;

    let room = Arc::new(Room::open(&settings.data, settings.reserve).context("cannot measure the disk")?);
    let index = FjallEngine::open(&folder.object_index())
        .and_then(|engine| Embedded::start_within(Arc::new(engine), Some(room.clone())));
    let index = Arc::new(index.context("cannot open the object index")?);
    let pointers = SledEngine::open(&folder.catalog())
        .and_then(|engine| Embedded::start_within(Arc::new(engine), Some(room.clone())))
        .context("cannot open the catalog")?;
    let pointers = Arc::new(pointers);
    let plugins = Arc::new(Plugins::new(pointers.clone(), env.clone()));
    let directory =
        Arc::new(Directory::new(index.clone(), &master_key, &settings.account, root_keys, env.clone()));
    let mount_key = master_key.derive(b"mounts");
    let store =
        Store::open(index, Arc::new(LocalDisk::new(folder.bodies()).within(room.clone())), master_key, env)
            .await?;
    let store = Arc::new(store.with_aging(settings.aging));
    let tiers = Arc::new(Tiers::open(store.clone(), settings.tiers).await?);
    let tier_routes = TierRoutes { mounts: tiers.open_mounts(mount_key)?, tiers: tiers.clone() };
    let catalog = Catalog::open(pointers, store.clone(), settings.catalog).await?;
    let maintenance = Arc::new(Maintenance::new(catalog.clone(), settings.maintenance, plugins.clone()));

    let url = public_url(listener.address()?, settings.tls.is_some());
    let banner =
        banner(settings.tables.public_url.as_ref().unwrap_or(&url), &settings.s3.region, key_file.as_deref());
    let tables = Arc::new(TablesFront {
        ingest: Arc::new(Ingest::new(catalog.clone(), maintenance.clone())),
        catalog,
        maintenance: maintenance.clone(),
        directory: directory.clone(),
        settings: settings.tables,
    });
    let s3 = S3Front::new(store.clone(), directory, Arc::new(Folders(tables.clone())), settings.s3);
    let pulls = Pulls::new(tables.catalog.clone());
    let router = Arc::new(Router {
        s3,
        tables,
        tiers: tier_routes,
        pulls,
        plugins,
        budget: Budget::new(settings.limits),
    });
    let mut background = JoinSet::new();
    background.spawn(router.tables.ingest.clone().run_imports(router.tables.clone()));
    background.spawn(collect_garbage(store, settings.grace));
    background.spawn(tiers.clone().run());
    let for_loads = router.tables.ingest.clone();
    background.spawn(async move { for_loads.forget_old_loads().await });
    let (for_events, for_jobs) = (router.clone(), maintenance.clone());
    background.spawn(async move { for_events.s3.deliver_events().await });
    background.spawn(async move { for_jobs.run().await });

    tracing::info!(url, data = %settings.data.display(), version = env!("CARGO_PKG_VERSION"), "ready");
    // A closed standard output is no reason not to serve.
    let _ = std::io::stdout().write_all(banner.as_bytes());
    let mut restarts = false;
    let stop = async {
        tokio::select! {
            () = room::watch(room) => restarts = true,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        maintenance.stop();
    };
    listener.serve(router, stop).await;
    background.shutdown().await;
    if let Err(error) = tiers.flush().await {
        tracing::warn!(%error, "the last reads and moves were not counted");
    }
    // A signal that came while the server was stopping to restart is still obeyed.
    let is_signalled = terminate.recv().now_or_never().is_some() || interrupt.recv().now_or_never().is_some();
    if restarts && !is_signalled { Err(room::restart()) } else { Ok(()) }
}

async fn collect_garbage(store: Arc<Store>, grace: Duration) {
    let mut is_swept = false;
    loop {
        tokio::time::sleep(grace.min(LONGEST_COLLECTOR_PAUSE)).await;
        if !is_swept {
            is_swept = store
                .sweep()
                .await
                .inspect_err(|error| tracing::error!(%error, "the sweep for unfinished bodies failed"))
                .is_ok();
        }
        if let Err(error) = store.collect(grace).await {
            tracing::error!(%error, "garbage collection failed");
        }
    }
}

fn public_url(address: SocketAddr, is_tls: bool) -> String {
    let address = if address.ip().is_unspecified() {
        SocketAddr::from(([127, 0, 0, 1], address.port()))
    } else {
        address
    };
    format!("{}://{address}", if is_tls { "https" } else { "http" })
}

/// How to connect. It names the keys' file and never the secret, since standard output often ends in a log.
fn banner(url: &str, region: &str, key_file: Option<&Path>) -> String {
    let mut text = format!("Nunatak is ready at {url}\n\nIn another shell:\n\n");
    if let Some(path) = key_file {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let _ = writeln!(text, "  . '{}'", path.display().to_string().replace('\'', r"'\''"));
    }
    text + &format!(
        "  export AWS_ACCESS_KEY_ID=$NUNATAK_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$NUNATAK_SECRET_KEY
  export AWS_ENDPOINT_URL={url} AWS_DEFAULT_REGION={region} NUNATAK_URL={url}
  aws s3 mb s3://files
  aws s3tables create-table-bucket --name lake

For Spark, PyIceberg or DuckDB:

  uri         {url}/iceberg
  warehouse   lake
  credential  $NUNATAK_ACCESS_KEY:$NUNATAK_SECRET_KEY

"
    )
}
