//! `nunatak table`.

use anyhow::{Result, ensure};
use clap::Subcommand;
use http::Method;
use serde_json::{Value, json};

use super::output::{columns, fields, items, text};
use super::{Api, Output};

const JOBS: [&str; 2] = ["compaction", "expiry"];

#[derive(Subcommand)]
pub enum Command {
    /// List the tables of every table bucket
    #[command(after_help = "Example:\n  nunatak table list")]
    List,
    /// Show a table's size, schema and last maintenance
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
    /// Run a table's compaction and expiry now, and wait for them
    #[command(after_help = "Example:\n  nunatak table maintain lake.sales.orders")]
    Maintain {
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
                output.print(&api.call(Method::GET, &["tables", &table], None).await?, show)
            }
            Self::History { table } => {
                output.print(&api.call(Method::GET, &["tables", &table, "history"], None).await?, history)
            }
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
            Self::Maintain { table } => {
                let reply = api.call(Method::POST, &["tables", &table, "maintain"], None).await?;
                output.print(&reply, jobs)?;
                JOBS.iter().try_for_each(|job| {
                    ensure!(
                        reply[job]["status"] != "Failed",
                        "{job} failed: {}",
                        text(&reply[job]["message"])
                    );
                    Ok(())
                })
            }
            Self::ForceDelete { path } => output.print(
                &api.call(Method::POST, &["force-delete"], Some(json!({ "path": path }))).await?,
                |_| format!("deleted {path}"),
            ),
        }
    }
}

fn jobs(jobs: &Value) -> String {
    columns(JOBS.map(|job| {
        [job.into(), text(&jobs[job]["status"]), text(&jobs[job]["last_run"]), text(&jobs[job]["message"])]
    }))
}

fn show(table: &Value) -> String {
    let facts = [
        "table",
        "location",
        "format_version",
        "current_snapshot_id",
        "snapshots",
        "records",
        "data_files",
        "delete_files",
        "bytes",
    ];
    let column = |column: &Value| {
        [
            text(&column["name"]),
            text(&column["type"]),
            if column["required"] == true { "required" } else { "" }.into(),
        ]
    };
    [fields(table, &facts), columns(items(&table["schema"]).map(column)), jobs(&table["jobs"])].join("\n\n")
}

fn history(snapshots: &Value) -> String {
    let row = |snapshot: &Value| {
        let state = match (snapshot["current"] == true, snapshot["on_main"] == true) {
            (true, _) => "current",
            (_, true) => "",
            _ => "off main",
        };
        let [id, time, operation] = ["snapshot_id", "time", "operation"].map(|name| text(&snapshot[name]));
        let [records, files] =
            ["total-records", "total-data-files"].map(|name| text(&snapshot["summary"][name]));
        [id, time, operation, records, files, state.into()]
    };
    let heading = ["SNAPSHOT", "TIME", "OPERATION", "RECORDS", "FILES", ""].map(Into::into);
    columns([heading].into_iter().chain(items(snapshots).map(row)))
}
