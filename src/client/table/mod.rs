//! `nunatak table`.

mod text;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use http::Method;
use serde_json::{Value, json};

use super::output::{columns, items, text};
use super::{Api, Output};

const JOBS: [&str; 4] = ["compaction", "record_expiry", "expiry", "orphans"];
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub enum Command {
    /// List the tables of every table bucket
    #[command(after_help = "Example:\n  nunatak table list")]
    List,
    /// Show a table's size, schema, health and last maintenance
    #[command(after_help = "Example:\n  nunatak table show lake.sales.orders")]
    Show {
        /// bucket.namespace.table
        table: String,
    },
    /// List a table's snapshots, oldest first
    #[command(after_help = "Example:\n  nunatak table history lake.sales.orders")]
    History {
        /// bucket.namespace.table
        table: String,
    },
    /// Make another snapshot the current one
    #[command(after_help = "Example:\n  nunatak table rollback lake.sales.orders 4207331989172233645")]
    Rollback {
        /// bucket.namespace.table
        table: String,
        #[arg(allow_negative_numbers = true)]
        snapshot_id: i64,
    },
    /// Make a staging branch the table's main, and remove the branch
    #[command(after_help = "Example:\n  nunatak table publish lake.sales.orders staging")]
    Publish {
        /// bucket.namespace.table
        table: String,
        branch: String,
    },
    /// Keep a snapshot from expiring, with a tag
    #[command(after_help = "Example:\n  nunatak table tag lake.sales.orders year-end --keep 180d")]
    Tag {
        /// bucket.namespace.table
        table: String,
        /// [default: keep-SNAPSHOT_ID]
        name: Option<String>,
        /// [default: the current snapshot]
        #[arg(long, value_name = "ID", allow_negative_numbers = true)]
        snapshot: Option<i64>,
        /// How long from now, such as 180d [default: for ever]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        keep: Option<Duration>,
        /// Remove the tag instead
        #[arg(long, requires = "name", conflicts_with_all = ["snapshot", "keep"])]
        remove: bool,
    },
    /// Split and sort a table's files by a key that a plugin computes, and serve TABLE__keyed
    #[command(
        after_help = "Example:\n  nunatak table partition-by lake.geo.points \"cell = geohash(lat, lon, 4)\""
    )]
    PartitionBy {
        /// bucket.namespace.table
        table: String,
        /// NAME = FUNCTION(ARGUMENTS)
        #[arg(required_unless_present = "remove")]
        key: Option<String>,
        /// Stop keying the table instead
        #[arg(long, conflicts_with = "key")]
        remove: bool,
    },
    /// Run a table's maintenance jobs now, and wait for them
    #[command(after_help = "Example:\n  nunatak table maintain lake.sales.orders")]
    Maintain {
        /// bucket.namespace.table
        table: String,
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the running job, and the last jobs that had work or trouble
    #[command(after_help = "Example:\n  nunatak table jobs lake.sales.orders")]
    Jobs {
        /// bucket.namespace.table
        table: String,
    },
    /// Stop all maintenance of a table
    #[command(after_help = "Example:\n  nunatak table pause lake.sales.orders")]
    Pause {
        /// bucket.namespace.table
        table: String,
    },
    /// Lift a pause, also the one that a registered table starts with
    #[command(after_help = "Example:\n  nunatak table resume lake.sales.orders")]
    Resume {
        /// bucket.namespace.table
        table: String,
    },
    /// Remove rows from a table, from its history and from its files, for good
    #[command(after_help = "Example:\n  nunatak table erase lake.sales.orders --where \"user_id = 99\"")]
    Erase {
        /// bucket.namespace.table
        table: String,
        /// The rows, as in SQL
        #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
        condition: String,
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
    },
    /// Make a replica an ordinary table, which no longer follows its source
    #[command(after_help = "Example:\n  nunatak table promote standby.sales.orders")]
    Promote {
        /// bucket.namespace.table
        table: String,
    },
    /// List the dropped tables that can be brought back
    #[command(after_help = "Example:\n  nunatak table dropped")]
    Dropped,
    /// Bring a dropped table back
    #[command(after_help = "Example:\n  nunatak table undrop lake.sales.orders")]
    Undrop {
        /// bucket.namespace.table
        table: String,
        /// Another name in the same table bucket
        #[arg(long = "as", value_name = "TABLE")]
        new_name: Option<String>,
    },
    /// Delete a dropped table's files now
    #[command(after_help = "Example:\n  nunatak table purge lake.sales.orders")]
    Purge {
        /// bucket.namespace.table
        table: String,
    },
    /// Delete a file even though a table can reach it. Reads that need the file will fail
    #[command(after_help = "Example:\n  nunatak table force-delete s3://lake/orders/data/leaked.parquet")]
    ForceDelete {
        /// s3://BUCKET/KEY
        path: String,
    },
}

impl Command {
    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::List => {
                let tables = api.call(Method::GET, &["tables"], None).await?;
                output.print(&tables, |tables| columns(items(tables).map(|table| [text(&table["table"])])))
            }
            Self::Show { table } => {
                output.print(&api.call(Method::GET, &["tables", &table], None).await?, text::show)
            }
            Self::History { table } => output
                .print(&api.call(Method::GET, &["tables", &table, "history"], None).await?, text::history),
            Self::Rollback { table, snapshot_id } => {
                let reply = api
                    .call(
                        Method::POST,
                        &["tables", &table, "rollback"],
                        Some(json!({ "snapshot_id": snapshot_id })),
                    )
                    .await?;
                output.print(&reply, |reply| {
                    format!(
                        "{table} is at snapshot {snapshot_id}; it was at {}",
                        text(&reply["previous_snapshot_id"])
                    )
                })
            }
            Self::Publish { table, branch } => {
                let reply = post(api, &table, "publish", json!({ "branch": branch })).await?;
                output.print(&reply, |reply| format!("{table} is at snapshot {}", reply["snapshot_id"]))
            }
            Self::Tag { table, name: Some(name), remove: true, .. } => {
                let reply = api.call(Method::DELETE, &["tables", &table, "tags", &name], None).await?;
                output.print(&reply, |reply| format!("removed the tag {}", text(&reply["tag"])))
            }
            Self::Tag { table, name, snapshot, keep, .. } => {
                let seconds = keep.map(|keep| u32::try_from(keep.as_secs())).transpose();
                let seconds =
                    seconds.context("--keep is at most 136 years; leave it out to keep a tag for ever")?;
                let body = json!({ "name": name, "snapshot_id": snapshot, "keep_seconds": seconds });
                output.print(&post(api, &table, "tags", body).await?, text::tag)
            }
            Self::PartitionBy { table, key, .. } => {
                let reply = match key {
                    Some(key) => post(api, &table, "partition-by", json!({ "key": key })).await?,
                    None => api.call(Method::DELETE, &["tables", &table, "partition-by"], None).await?,
                };
                output.print(&reply, text::partition_by)
            }
            Self::Maintain { table, dry_run } => {
                let reply = with_progress(api, &table, "maintain", json!({ "dry_run": dry_run })).await?;
                output.print(&reply, text::jobs)?;
                for job in JOBS {
                    ensure!(
                        reply[job]["status"] != "Failed",
                        "{job} failed: {}",
                        text(&reply[job]["message"])
                    );
                }
                Ok(())
            }
            Self::Jobs { table } => output
                .print(&api.call(Method::GET, &["tables", &table, "jobs"], None).await?, text::job_history),
            Self::Pause { table } => output.print(&post(api, &table, "pause", json!({})).await?, text::jobs),
            Self::Resume { table } => {
                output.print(&post(api, &table, "resume", json!({})).await?, text::jobs)
            }
            Self::Erase { table, condition, dry_run } => {
                let reply =
                    with_progress(api, &table, "erase", json!({ "where": condition, "dry_run": dry_run }))
                        .await?;
                output.print(&reply, |reply| text::erasure(reply, dry_run))?;
                let obstacles: Vec<_> = items(&reply["obstacles"]).map(text).collect();
                let verb = if dry_run { "would not be" } else { "is not" };
                ensure!(
                    reply["complete"] == true,
                    "the erasure {verb} complete:\n  {}",
                    obstacles.join("\n  ")
                );
                Ok(())
            }
            Self::Promote { table } => {
                let reply = post(api, &table, "promote", json!({})).await?;
                output.print(&reply, |reply| {
                    format!("{table} is an ordinary table, at snapshot {}", text(&reply["snapshot_id"]))
                })
            }
            Self::Dropped => {
                output.print(&api.call(Method::GET, &["tables", "dropped"], None).await?, text::dropped)
            }
            Self::Undrop { table, new_name } => {
                let reply = post(api, &table, "undrop", json!({ "as": new_name })).await?;
                output.print(&reply, |reply| format!("{} is back", text(&reply["table"])))
            }
            Self::Purge { table } => {
                let reply = post(api, &table, "purge", json!({})).await?;
                output.print(&reply, text::purge)
            }
            Self::ForceDelete { path } => output.print(
                &api.call(Method::POST, &["force-delete"], Some(json!({ "path": path }))).await?,
                |_| format!("deleted {path}"),
            ),
        }
    }
}

async fn post(api: &Api, table: &str, verb: &str, body: Value) -> Result<Value> {
    api.call(Method::POST, &["tables", table, verb], Some(body)).await
}

/// As [`post`], and says on standard error how far a long job has come.
async fn with_progress(api: &Api, table: &str, verb: &str, body: Value) -> Result<Value> {
    let watch = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            if let Ok(jobs) = api.call(Method::GET, &["tables", table, "jobs"], None).await {
                eprintln!(
                    "{}",
                    text::running(&jobs["running"]).unwrap_or("waiting for another table's job".into())
                );
            }
        }
    };
    tokio::select! {
        reply = post(api, table, verb, body) => reply,
        never = watch => never,
    }
}
