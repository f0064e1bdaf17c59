//! `nunatak replication`.

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use serde_json::{Value, json};

use super::output::{columns, items, text};
use super::tiers::size;
use super::{Api, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Show how far behind each destination is, and what has failed
    #[command(after_help = "Example:\n  nunatak replication status --json")]
    Status,
    /// Queue the failed versions again
    #[command(after_help = "Example:\n  nunatak replication retry photos")]
    Retry {
        /// The source bucket [default: all of them]
        bucket: Option<String>,
    },
}

fn describe_buckets(routes: &Value) -> String {
    if items(routes).next().is_none() {
        return "no bucket is replicated".into();
    }
    let mut rows = vec![["bucket", "destination", "pending", "size", "failed", "lag", ""].map(String::from)];
    let mut notes = Vec::new();
    for route in items(routes) {
        let bucket = text(&route["bucket"]);
        let destination = format!("{}/{}", text(&route["remote"]), text(&route["destination"]));
        let error = &route["last_error"];
        if !error.is_null() {
            let (time, message) = (text(&error["time"]), text(&error["message"]));
            notes.push(format!("{bucket} to {destination}: last error at {time}: {message}"));
        }
        for failure in items(&route["failures"]) {
            let [key, version, reason] = ["key", "version_id", "reason"].map(|name| text(&failure[name]));
            notes.push(format!("{bucket}/{key} ({version}) to {destination} failed: {reason}"));
        }
        let walks =
            ["backfilling", "retrying"].into_iter().filter(|name| route[*name].as_bool() == Some(true));
        rows.push([
            bucket,
            destination,
            text(&route["pending"]),
            size(&route["pending_bytes"]),
            text(&route["failed"]),
            format!("{:.1} s", route["lag_seconds"].as_f64().unwrap_or(0.0)),
            walks.collect::<Vec<_>>().join(", "),
        ]);
    }
    [columns(rows), notes.join("\n")].join("\n\n").trim_end().to_owned()
}

fn describe_tables(replicas: &Value) -> String {
    if items(replicas).next().is_none() {
        return "no table is replicated".into();
    }
    let mut rows = vec![["table", "destination", "state", "lag", ""].map(String::from)];
    rows.extend(items(replicas).map(|replica| {
        [
            text(&replica["table"]),
            format!("{}/{}", text(&replica["remote"]), text(&replica["destination"])),
            text(&replica["state"]),
            format!("{:.1} s", replica["lag_seconds"].as_f64().unwrap_or(0.0)),
            replica["last_error"].as_str().unwrap_or_default().into(),
        ]
    }));
    columns(rows)
}

impl Command {
    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Status => {
                let reply = api.call(Method::GET, &["replication"], None).await?;
                output.print(&reply, |status| {
                    [describe_buckets(&status["buckets"]), describe_tables(&status["tables"])].join("\n\n")
                })
            }
            Self::Retry { bucket } => {
                let body = Some(json!({ "bucket": bucket }));
                let reply = api.call(Method::POST, &["replication", "retry"], body).await?;
                output.print(&reply, |reply| {
                    format!("{} failed versions will be sent again", text(&reply["retried"]))
                })
            }
        }
    }
}
