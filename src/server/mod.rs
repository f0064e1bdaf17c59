//! Wiring the parts together, and running them until a signal comes.

mod admin;
mod background;
mod banner;
pub mod bodies;
mod cluster;
mod console;
mod empty_continue;
mod listener;
mod monitor;
mod overload;
mod plugins;
mod pulls;
mod replication;
mod room;
mod router;
mod safekeeping;
mod tiers;

use std::io::Write as _;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use nunatak_auth::Directory;
use nunatak_catalog::Catalog;
use nunatak_ingest::Ingest;
use nunatak_maintenance::Maintenance;
use nunatak_meta::engine::{Engine, FjallEngine, SledEngine};
use nunatak_meta::{Cuts, Embedded, EmbeddedCuts, Env, Room};
use nunatak_plugins::Plugins;
use nunatak_pull::Pulls;
use nunatak_replication::Replication;
use nunatak_s3::S3Front;
use nunatak_store::LocalDisk;
use nunatak_tables_http::TablesFront;
use nunatak_tiers::Tiers;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster_settings::ClusterSettings;
use crate::data_folder::{DataFolder, ROOT_KEYS};
use crate::settings::Settings;
use banner::{banner, public_url};
use bodies::Bodies;
use cluster::{Cluster, Stores};
use listener::Listener;
use monitor::Monitor;
use overload::Budget;
pub use overload::Limits;
use router::{Folders, Router};
use safekeeping::Safekeeping;
pub use safekeeping::ScrubSection;
use tiers::TierRoutes;

pub async fn run(settings: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = Listener::bind(&settings.listen, settings.tls.as_ref(), settings.limits).await?;
    DataFolder::unpack_if_backup(&settings.data).await?;
    let (address, folder) = (listener.address()?, DataFolder::open(&settings.data)?);
    let room = Arc::new(Room::open(&settings.data, settings.reserve).context("cannot measure the disk")?);

    let (url, data, grace) =
        (public_url(address, settings.tls.is_some()), settings.data.clone(), settings.grace);
    let key_file = settings.root_keys.is_none().then(|| data.join(ROOT_KEYS));
    let banner =
        banner(settings.tables.public_url.as_ref().unwrap_or(&url), &settings.s3.region, key_file.as_deref());
    let router = Arc::new(assemble(settings, &folder, &room, address.to_string()).await?);
    let mut background = background::start(&router, grace, folder.is_muted());

    tracing::info!(url, data = %data.display(), version = env!("CARGO_PKG_VERSION"), "ready");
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
        router.tables.maintenance.stop();
    };
    listener.serve(router.clone(), stop).await;
    router.monitor.stop();
    background.shutdown().await;
    if let Some(roster) = &router.safekeeping.roster {
        roster.update().await;
    }
    if let Err(error) = router.tiers.tiers.flush().await {
        tracing::warn!(%error, "the last reads and moves were not counted");
    }
    if let Some(cluster) = &router.cluster {
        cluster.leave().await;
    }
    // A signal that came while the server was stopping to restart is still obeyed.
    let is_signalled = terminate.recv().now_or_never().is_some() || interrupt.recv().now_or_never().is_some();
    if restarts && !is_signalled { Err(room::restart()) } else { Ok(()) }
}

/// `label` names this node in a cluster.
async fn assemble(
    settings: Settings,
    folder: &DataFolder,
    room: &Arc<Room>,
    label: String,
) -> Result<Router> {
    let env = Env::system();
    let has_own_root_keys = settings.root_keys.is_none();
    let root_keys = settings.root_keys.map_or_else(|| folder.root_keys(&env), Ok)?;
    settings.cluster.iter().try_for_each(ClusterSettings::require_master_key_file)?;
    let master_key = folder.master_key(settings.master_key_file.as_deref(), &env)?;
    let cluster = match &settings.cluster {
        Some(shared) => Some(Cluster::join(shared, label, &master_key, &env).await?),
        None => None,
    };
    let keys = folder.keys_to_back_up(settings.master_key_file.is_none(), has_own_root_keys)?;
    let ((index, pointers), cuts) = match &cluster {
        Some(cluster) => (cluster.stores(), None),
        None => open_embedded(folder, room).map(|(stores, cuts)| (stores, Some(cuts)))?,
    };

    let plugins = Arc::new(Plugins::new(pointers.clone(), env.clone()));
    let directory =
        Arc::new(Directory::new(index.clone(), &master_key, &settings.account, root_keys, env.clone()));
    let mount_key = master_key.derive(b"mounts");
    let bodies = Bodies {
        objects: settings.objects.as_ref(),
        cache_bytes: settings.cache_bytes,
        data_folder: &settings.data,
    };
    let disk = LocalDisk::new(folder.bodies()).within(room.clone());
    let store =
        Arc::new(bodies.open_store(index.clone(), disk, master_key, env).await?.with_aging(settings.aging));
    let tiers = Arc::new(Tiers::open(store.clone(), settings.tiers).await?);
    let tiers = TierRoutes { mounts: tiers.open_mounts(mount_key)?, tiers };
    let catalog = Catalog::open(pointers, store.clone(), settings.catalog).await?;
    let safekeeping = Safekeeping::open(&catalog, index, cuts, keys, settings.scrub).await?;
    let watched = monitor::Settings {
        data: settings.data.clone(),
        has_public_metrics: settings.has_public_metrics,
        audit: settings.audit,
    };
    let maintenance = Arc::new(Maintenance::new(catalog.clone(), settings.maintenance, plugins.clone()));
    let replication =
        Arc::new(Replication::new(catalog.clone(), settings.remotes.clone(), settings.tables.region.clone()));
    let sources = monitor::Sources {
        store: store.clone(),
        checker: safekeeping.checker.clone(),
        replication: replication.clone(),
    };
    let monitor = Monitor::start(catalog.clone(), tiers.tiers.clone(), sources, watched)?;
    let tables = Arc::new(TablesFront {
        ingest: Arc::new(Ingest::new(catalog.clone(), maintenance.clone())),
        catalog: catalog.clone(),
        maintenance,
        directory: directory.clone(),
        remotes: settings.remotes,
        settings: settings.tables,
    });
    let s3 = S3Front::new(store, directory, Arc::new(Folders(tables.clone())), settings.s3);
    let (pulls, budget) = (Pulls::new(catalog), Budget::new(settings.limits));
    Ok(Router { s3, tables, tiers, pulls, plugins, replication, cluster, safekeeping, monitor, budget })
}

fn open_embedded(folder: &DataFolder, room: &Arc<Room>) -> Result<(Stores, Arc<dyn Cuts>)> {
    let start = |engine: Arc<dyn Engine>| Embedded::start_within(engine, Some(room.clone()));
    let index = FjallEngine::open(&folder.object_index()).and_then(|engine| start(Arc::new(engine)));
    let index = Arc::new(index.context("cannot open the object index")?);
    let pointers = SledEngine::open(&folder.catalog()).and_then(|engine| start(Arc::new(engine)));
    let cuts = Arc::new(EmbeddedCuts::new(index.clone(), pointers.context("cannot open the catalog")?));
    Ok(((index, cuts.pointers()), cuts))
}
