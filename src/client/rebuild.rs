//! `nunatak rebuild-catalog`. Unlike its neighbours it opens the data folder itself, since no server can start.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nunatak_catalog::Catalog;
use nunatak_meta::engine::{FjallEngine, SledEngine};
use nunatak_meta::{Embedded, Env};
use nunatak_safekeeping::{RebuildOptions, Rebuilt, outrun_lost_versions, rebuild};
use nunatak_store::LocalDisk;
use nunatak_tiers::Tiers;
use serde_json::{Value, json};

use super::Output;
use super::output::{columns, items, text};
use crate::data_folder::DataFolder;
use crate::server::bodies::Bodies;
use crate::settings::{Flags, Settings};

#[derive(clap::Args)]
pub struct Rebuild {
    #[command(flatten)]
    flags: Flags,
    /// Only say what would be brought back
    #[arg(long)]
    dry_run: bool,
    /// Fall back on older metadata files, and go on without the tables that have none that can be used
    #[arg(long)]
    accept_losses: bool,
    #[command(flatten)]
    output: Output,
}

fn describe(report: &Value) -> String {
    let mut rows = vec![["table", "state", "metadata file"].map(String::from)];
    let mut notes: Vec<String> = items(&report["problems"]).map(text).collect();
    for table in items(&report["tables"]) {
        let name = text(&table[if table["table"].is_null() { "id" } else { "table" }]);
        notes.extend(items(&table["problems"]).map(|problem| format!("{name}: {}", text(problem))));
        if table["state"] == "unconfirmed" {
            let before =
                table["earlier_snapshot_id"].as_i64().map(|id| format!("; before it, the snapshot was {id}"));
            notes.push(format!("{name}: its last commit may have failed{}", before.unwrap_or_default()));
        }
        rows.push([name, text(&table["state"]), text(&table["metadata_location"])]);
    }
    if report["is_done"] == true {
        notes.push(
            "snapshot expiry and orphan removal are paused for each table, until `nunatak table resume`"
                .into(),
        );
    }
    [columns(rows), notes.join("\n")].join("\n\n").trim_end().into()
}

async fn open_and_rebuild(settings: Settings, options: RebuildOptions) -> Result<Rebuilt> {
    ensure!(settings.cluster.is_none(), "a cluster's catalog is in its database; restore that");
    ensure!(DataFolder::exists(&settings.data), "{} is not a data folder", settings.data.display());
    let (env, folder) = (Env::system(), DataFolder::open(&settings.data)?);
    let master_key = folder.master_key(settings.master_key_file.as_deref(), &env)?;
    let index = FjallEngine::open(&folder.object_index()).and_then(Embedded::start);
    let index = Arc::new(index.context("cannot open the object index")?);
    let pointers = SledEngine::open(&folder.catalog())
        .context("cannot open the catalog; if it is damaged, move the folder `catalog` away first")?;
    outrun_lost_versions(&pointers, env.now())?;

    let (mount_key, disk) = (master_key.derive(b"mounts"), LocalDisk::new(folder.bodies()));
    let bodies = Bodies {
        objects: settings.objects.as_ref(),
        cache_bytes: settings.cache_bytes,
        data_folder: &settings.data,
    };
    let store =
        Arc::new(bodies.open_store(index.clone(), disk, master_key, env).await?.with_aging(settings.aging));
    Tiers::open(store.clone(), settings.tiers).await?.open_mounts(mount_key)?;
    let catalog = Catalog::open(Arc::new(Embedded::start(pointers)?), store, settings.catalog).await?;
    Ok(Box::pin(rebuild(&catalog, &*index, options)).await?)
}

impl Rebuild {
    pub async fn run(self) -> Result<()> {
        let options = RebuildOptions { is_dry_run: self.dry_run, accepts_losses: self.accept_losses };
        let rebuilt = Box::pin(open_and_rebuild(Settings::resolve(self.flags)?, options)).await?;
        self.output.print(&json!(rebuilt), describe)?;
        ensure!(
            rebuilt.is_done || self.dry_run,
            "the catalog is not whole yet: mend the problems and run it again, or add --accept-losses"
        );
        Ok(())
    }
}
