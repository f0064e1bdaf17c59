//! `nunatak backup` and `nunatak restore`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use http::{Method, StatusCode};
use nunatak_safekeeping::{Archive, BackupOptions, Source, Step, Summary, back_up};
use nunatak_tiers::Address;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::progress::ProgressLine;
use super::tiers::size;
use super::{Api, Output};
use crate::data_folder::DataFolder;

const STEP_TIMEOUT: Duration = Duration::from_secs(600);
/// Of a step that the server is too busy for, or that needs a tier that is down.
const ATTEMPTS: u32 = 5;
const TICK: Duration = Duration::from_millis(500);

pub const BACKUP_HELP: &str = "Examples:\n  nunatak backup /mnt/backups/lake\n  \
    nunatak backup s3://backups/lake --option region=eu-west-1 --option ambient_credentials=true";
pub const RESTORE_HELP: &str = "Examples:\n  nunatak restore /mnt/backups/lake /var/lib/nunatak\n  \
    nunatak restore s3://backups/lake /var/lib/nunatak --option ambient_credentials=true";

#[derive(clap::Args)]
struct Place {
    /// A folder, or s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX
    #[arg(value_name = "BACKUP")]
    place: String,
    /// A setting of the object store's client, such as endpoint, region, access_key_id or secret_access_key
    #[arg(long = "option", value_name = "KEY=VALUE")]
    options: Vec<String>,
    /// Leave out damaged bodies and go on. The command still fails at its end
    #[arg(long)]
    skip_damaged: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    to: Place,
    /// Leave out the master key and the root key pair
    #[arg(long)]
    without_keys: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    #[command(flatten)]
    from: Place,
    /// The data folder to make. It must be empty or missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Api {
    async fn take_step(&self, step: &Step) -> Result<Bytes> {
        let (body, mut attempt) = (serde_json::to_vec(step)?, 0);
        loop {
            let request = self.signed(Method::POST, &["backup"], &[], Some(&body))?;
            let sent = request.body(body.clone()).timeout(STEP_TIMEOUT).send().await;
            let response = sent.context("cannot reach the server")?;
            let status = response.status();
            let reply = response.bytes().await.context("the server's answer was cut short")?;
            if status.is_success() {
                return Ok(reply);
            }
            attempt += 1;
            if status != StatusCode::SERVICE_UNAVAILABLE || attempt == ATTEMPTS {
                match serde_json::from_slice::<Value>(&reply).unwrap_or_default()["error"]["message"].as_str()
                {
                    Some(cause) => bail!("{cause}"),
                    None => bail!("the server answered {status}"),
                }
            }
            tokio::time::sleep(TICK * attempt).await;
        }
    }
}

#[async_trait::async_trait(?Send)]
impl Source for Api {
    async fn ask(&self, step: &Step) -> nunatak_safekeeping::Result<Bytes> {
        self.take_step(step).await.map_err(|error| nunatak_safekeeping::Error::Failed(format!("{error:#}")))
    }
}

impl Place {
    /// `None` for an object store.
    fn folder(&self) -> Result<Option<&Path>> {
        let path = match self.place.split_once("://") {
            Some(("file", path)) => path,
            Some(_) => return Ok(None),
            None => self.place.as_str(),
        };
        ensure!(!path.is_empty(), "the folder's name is empty");
        ensure!(self.options.is_empty(), "a folder takes no options");
        Ok(Some(Path::new(path)))
    }

    fn in_store(&self) -> Result<Archive> {
        let mut options = BTreeMap::new();
        for option in &self.options {
            let (key, value) = option.split_once('=').context("an option has the form KEY=VALUE")?;
            options.insert(key.to_owned(), value.to_owned());
        }
        let url = self.place.trim_end_matches('/');
        Ok(Archive::in_store(Address { url: url.into(), options }.objects()?, url))
    }

    /// Shows the progress of `work`, and then its result.
    async fn follow(
        &self,
        done: &str,
        summary: &RefCell<Summary>,
        mut work: LocalBoxFuture<'_, Result<()>>,
    ) -> Result<()> {
        let progress = ProgressLine;
        loop {
            match tokio::time::timeout(TICK, &mut work).await {
                Ok(outcome) => break outcome?,
                Err(_) => progress.show(&format!("copied {}", size(&json!(summary.borrow().copied_bytes)))),
            }
        }
        drop(progress);
        let summary = summary.take();
        self.output.print(&json!(summary), |_| describe(done, &summary))?;
        ensure!(summary.skipped_damaged == 0, "{} damaged bodies were left out", summary.skipped_damaged);
        Ok(())
    }
}

fn describe(done: &str, summary: &Summary) -> String {
    let time = DateTime::from_timestamp_millis(summary.time).unwrap_or_default();
    let keys = if summary.has_master_key {
        "the backup holds the master key: guard it as you guard the data folder"
    } else {
        "the backup does not hold the master key, and cannot be opened without it"
    };
    format!(
        "{done} the state of {}: {} in {} bodies, and copied {}\n{keys}",
        time.to_rfc3339_opts(SecondsFormat::Secs, true),
        size(&json!(summary.body_bytes)),
        summary.bodies,
        size(&json!(summary.copied_bytes)),
    )
}

impl Backup {
    pub async fn run(self, api: &Api) -> Result<()> {
        let (lock, archive) = match self.to.folder()? {
            Some(root) => DataFolder::open_to_back_up(root).map(|(lock, archive)| (Some(lock), archive))?,
            None => (None, self.to.in_store()?),
        };
        // So that the server is told, and the next backup need not wait for this one's hold to end.
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let (with_keys, skips_damage) = (!self.without_keys, self.to.skip_damaged);
        let (options, summary) =
            (BackupOptions { with_keys, skips_damage, is_locked: lock.is_some() }, RefCell::default());
        let work = back_up(api, &archive, options, &summary, stop.boxed_local());
        self.to
            .follow(
                "backed up",
                &summary,
                work.map(|outcome| outcome.map_err(anyhow::Error::from)).boxed_local(),
            )
            .await
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (_lock, backup) = match self.from.folder()? {
            Some(root) => DataFolder::open_to_restore_from(root)?,
            None => (None, self.from.in_store()?),
        };
        let summary = RefCell::default();
        let work = DataFolder::restore(&self.folder, &backup, self.from.skip_damaged, &summary);
        self.from.follow("restored", &summary, work.boxed_local()).await
    }
}
