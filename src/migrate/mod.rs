//! `nunatak migrate`: taking a stopped node's data into a cluster.
//!
//! It keeps no record of its progress. Every step can be repeated, and sends only the bytes that are not there.

mod rows;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nunatak_cluster::Database;
use nunatak_meta::engine::{FjallEngine, SledEngine};
use nunatak_meta::{Embedded, Env};
use nunatak_store::{LocalDisk, Store, transfer};
use nunatak_tiers::{ObjectDisk, handover};
use serde_json::json;

use crate::client::output::{Output, fields};
use crate::data_folder::{DataFolder, ROOT_KEYS, parse_root_keys, read_or_create};
use crate::logging;
use crate::settings::{Flags, Settings, read_text};
use rows::Rows;

const HANDED_OVER: &str = "migrated";
const REPORT_PAUSE: Duration = Duration::from_secs(5);
const REPORTED: [&str; 7] = [
    "index_rows",
    "catalog_rows",
    "bodies_verified",
    "bytes_verified",
    "bodies_copied",
    "root_keys",
    "source_can_start",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The data folder of the node, which must be stopped
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The configuration file of the cluster's nodes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// Two deployments on one tier or prefix would delete each other's bytes.
pub fn require_not_handed_over(data_folder: &Path) -> Result<()> {
    let path = data_folder.join(HANDED_OVER);
    ensure!(
        !path.exists(),
        "a cluster has taken over the bytes that {} kept outside it; if no node of that cluster has ever \
         started, or ever will, remove {} to go back",
        data_folder.display(),
        path.display()
    );
    Ok(())
}

/// Logs how far a step is, now and then.
fn progress(step: &'static str) -> impl FnMut(u64) {
    let mut reported = Instant::now();
    move |done| {
        if reported.elapsed() >= REPORT_PAUSE {
            reported = Instant::now();
            tracing::info!(step, done, "migrating");
        }
    }
}

/// Root keys are in no row, so the cluster may have others. Only a generated pair can be compared.
fn describe_root_keys(settings: &Settings) -> &'static str {
    let generated = read_text(&settings.data.join(ROOT_KEYS)).ok().and_then(|text| parse_root_keys(&text));
    match (generated, &settings.root_keys) {
        (Some(old), Some(new)) if old.access_key == new.access_key && old.secret_key == new.secret_key => {
            "the pair that the node generated"
        }
        (Some(_), _) => "not the pair that the node generated, which the cluster will refuse",
        (None, _) => "as the cluster's settings give them",
    }
}

pub async fn run(arguments: Arguments) -> Result<()> {
    logging::start(logging::Format::Text)?;
    let Arguments { data, config, output } = arguments;
    ensure!(data.join("master.fingerprint").is_file(), "{} is not a node's data folder", data.display());
    let settings = Settings::resolve(Flags::of(data.clone(), config.clone()))?;
    let (Some(cluster), Some(objects)) = (&settings.cluster, &settings.objects) else {
        bail!("{} has no [cluster] section", config.display());
    };
    let disk = Arc::new(ObjectDisk::new(objects).context("cluster.objects")?);
    let (env, folder) = (Env::system(), DataFolder::open(&data)?);
    let master_key = folder.master_key(settings.master_key_file.as_deref(), &env)?;
    let index = FjallEngine::open(&folder.object_index()).and_then(Embedded::start);
    let index = index.context("cannot open the object index")?;
    let pointers = SledEngine::open(&folder.catalog()).and_then(Embedded::start);
    let pointers = pointers.context("cannot open the catalog")?;
    let source = transfer::state_of(&index).await?;
    let source = source.with_context(|| format!("no single node has served from {}", data.display()))?;

    let database = Database::connect(&cluster.metadata).await?;
    database.begin_import(&source).await.context("the migration cannot begin")?;
    database.require_master_key(&master_key).await?;
    let index_rows = Rows { source: &index, database: &database, is_index: true };
    let index_rows = index_rows.copy_and_compare(&mut progress("rows of the object index")).await?;
    let catalog_rows = Rows { source: &pointers, database: &database, is_index: false };
    let catalog_rows = catalog_rows.copy_and_compare(&mut progress("rows of the catalog")).await?;

    let store = Store::open(database.index(), disk.clone(), master_key, env).await?;
    disk.claim_for_migration(&store).await?;
    handover::take_over_tiers(&store, &settings.tiers, &data).await?;
    let local = Arc::new(LocalDisk::new(folder.bodies()));
    let bodies = store.take_over_bodies(&index, local, &mut progress("bodies")).await?;

    let is_handed_over = handover::reaches_outside(&index, &data).await?;
    if is_handed_over {
        read_or_create(&data.join(HANDED_OVER), || "A cluster has taken over this node's bytes.\n".into())?;
    }
    database.finish_import().await?;
    let report = json!({
        "index_rows": index_rows,
        "catalog_rows": catalog_rows,
        "bodies_verified": bodies.bodies,
        "bytes_verified": bodies.bytes,
        "bodies_copied": bodies.copied,
        "root_keys": describe_root_keys(&settings),
        "source_can_start": !is_handed_over,
    });
    output.print(&report, |report| fields(report, &REPORTED))
}
