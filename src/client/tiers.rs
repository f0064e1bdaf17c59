//! `nunatak tiers` and `nunatak mount`.

use anyhow::{Context, Result};
use clap::Subcommand;
use http::Method;
use serde_json::{Map, Value, json};

use super::output::{columns, items, text};
use super::{Api, Output};

pub fn size(bytes: &Value) -> String {
    let bytes = bytes.as_u64().unwrap_or(0);
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    let decimals = usize::from(power > 0);
    format!("{:.decimals$} {unit}", bytes as f64 / (1_u64 << (10 * power)) as f64)
}

fn dollars(amount: &Value) -> String {
    format!("{:.2}", amount.as_f64().unwrap_or(0.0))
}

fn describe(report: &Value) -> String {
    let mut tiers = vec![["tier", "objects", "size", "stored", "USD a month", "place"].map(String::from)];
    for tier in items(&report["tiers"]) {
        let place = if tier["url"].is_null() { "the data folder".into() } else { text(&tier["url"]) };
        let state = if tier["available"].as_bool() == Some(false) { " (unavailable)" } else { "" };
        tiers.push([
            text(&tier["name"]),
            text(&tier["objects"]),
            size(&tier["bytes"]),
            size(&tier["stored_bytes"]),
            dollars(&tier["monthly_cost"]),
            format!("{place}{state}"),
        ]);
    }
    let mut buckets = vec![["bucket", "tier", "objects", "size"].map(String::from)];
    for bucket in items(&report["buckets"]) {
        for tier in items(&report["tiers"]).map(|tier| text(&tier["name"])) {
            if let Some(amount) = bucket["tiers"].get(tier.as_str()) {
                buckets.push([text(&bucket["name"]), tier, text(&amount["objects"]), size(&amount["bytes"])]);
            }
        }
    }
    let costs = ["storage", "moves", "retrievals", "total", "all_hot", "saving"]
        .map(|name| [name.replace('_', " "), format!("{} USD a month", dollars(&report["cost"][name]))]);
    let pending = format!("{} moves are pending", text(&report["pending_moves"]));
    [columns(tiers), columns(buckets), columns(costs), pending].join("\n\n")
}

pub async fn report(api: &Api, output: Output) -> Result<()> {
    output.print(&api.call(Method::GET, &["tiers"], None).await?, describe)
}

#[derive(Subcommand)]
pub enum MountCommand {
    /// Show a folder or a remote bucket as a read-only bucket
    #[command(after_help = "Example:\n  nunatak mount add photos file:///srv/photos")]
    Add {
        bucket: String,
        /// file:///PATH, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX
        url: String,
        /// A setting of the client, such as endpoint, region, access_key_id or secret_access_key
        #[arg(long = "option", value_name = "KEY=VALUE")]
        options: Vec<String>,
    },
    /// List the mounts
    #[command(after_help = "Example:\n  nunatak mount list")]
    List,
    /// Remove a mount. Nothing is deleted at its source
    #[command(after_help = "Example:\n  nunatak mount remove photos")]
    Remove { bucket: String },
}

fn row(mount: &Value) -> [String; 2] {
    ["bucket", "url"].map(|name| text(&mount[name]))
}

impl MountCommand {
    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Add { bucket, url, options } => {
                let mut pairs = Map::new();
                for option in &options {
                    let (key, value) = option.split_once('=').context("an option has the form KEY=VALUE")?;
                    pairs.insert(key.into(), value.into());
                }
                let body = Some(json!({ "url": url, "options": pairs }));
                output.print(&api.call(Method::PUT, &["mounts", &bucket], body).await?, |mount| {
                    columns([row(mount)])
                })
            }
            Self::List => output.print(&api.call(Method::GET, &["mounts"], None).await?, |mounts| {
                columns(items(mounts).map(row))
            }),
            Self::Remove { bucket } => {
                let reply = api.call(Method::DELETE, &["mounts", &bucket], None).await?;
                output.print(&reply, |_| format!("removed the mount {bucket}"))
            }
        }
    }
}
