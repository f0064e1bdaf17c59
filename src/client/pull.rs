//! `nunatak pull`. The server does the copying; this starts it and follows its progress.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, bail};
use http::Method;
use serde_json::{Value, json};

use super::output::{columns, items, text};
use super::tiers::size;
use super::{Api, Output};
use crate::settings::variable;

pub const HELP: &str = "\
The source's credentials come from the environment:
  NUNATAK_SOURCE_CREDENTIAL     CLIENT_ID:CLIENT_SECRET, for a REST catalog's OAuth
  NUNATAK_SOURCE_TOKEN          A REST catalog's bearer token
  NUNATAK_SOURCE_ACCESS_KEY     With NUNATAK_SOURCE_SECRET_KEY and, if need be, NUNATAK_SOURCE_SESSION_TOKEN

Example:
  nunatak pull --catalog rest --endpoint http://old:9000/iceberg --warehouse lake --tables 'sales.*' lake";

const FOLLOWING: &str = "Run this again to catch up. Maintenance of the copies is paused while they follow \
                         their source:\n`nunatak table resume TABLE` cuts one over.";

#[derive(clap::Args)]
pub struct Arguments {
    /// The table bucket here that the tables go into
    table_bucket: String,
    /// The source's protocol
    #[arg(long, value_parser = ["rest", "s3tables", "glue"])]
    catalog: String,
    /// The source catalog's URL
    #[arg(long, value_name = "URL")]
    endpoint: String,
    /// A REST catalog's warehouse, an S3 table bucket's ARN, or a Glue catalog's id
    #[arg(long)]
    warehouse: Option<String>,
    /// The source's region
    #[arg(long, default_value = "us-east-1")]
    region: String,
    /// Where the source's files are read, in place of what the catalog says
    #[arg(long, value_name = "URL")]
    s3_endpoint: Option<String>,
    /// Where OAuth tokens come from, if not from the catalog
    #[arg(long, value_name = "URL")]
    oauth_url: Option<String>,
    /// The OAuth scope, if not `catalog`
    #[arg(long)]
    scope: Option<String>,
    /// Sign a REST catalog's requests for this AWS service, such as s3tables or glue
    #[arg(long, value_name = "SERVICE")]
    sign_as: Option<String>,
    /// NAMESPACE.TABLE or NAMESPACE.*; may be repeated. Without it, every table
    #[arg(long, value_name = "NAME")]
    tables: Vec<String>,
    /// Say what would be copied, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

fn source_keys() -> Result<Value> {
    let session_token = variable("NUNATAK_SOURCE_SESSION_TOKEN");
    match (variable("NUNATAK_SOURCE_ACCESS_KEY"), variable("NUNATAK_SOURCE_SECRET_KEY")) {
        (None, None) if session_token.is_none() => Ok(Value::Null),
        (Some(access_key), Some(secret_key)) => {
            Ok(json!({ "access_key": access_key, "secret_key": secret_key, "session_token": session_token }))
        }
        _ => bail!("the source's keys are both NUNATAK_SOURCE_ACCESS_KEY and NUNATAK_SOURCE_SECRET_KEY"),
    }
}

fn progress_line(report: &Value) -> String {
    let Some(table) = items(&report["tables"]).next() else { return "listing the source's tables".into() };
    let [done, total, name, files] =
        [&report["done"], &report["total"], &table["table"], &table["files"]].map(text);
    format!("{done} of {total} tables done; {name}: {files} files, {}", size(&table["bytes"]))
}

/// Returns the last report. A terminal gets one line that changes, and a log a line for each table.
async fn follow(api: &Api, id: &str) -> Result<Value> {
    let (is_terminal, mut logged) = (std::io::stderr().is_terminal(), Value::Null);
    loop {
        let report = api.call(Method::GET, &["pulls", id], None).await?;
        let (is_finished, latest) =
            (report["finished"].as_bool() != Some(false), &report["tables"][0]["table"]);
        let line = if is_finished { String::new() } else { progress_line(&report) };
        // A closed standard error is no reason to stop.
        if is_terminal {
            let _ = write!(std::io::stderr(), "\r\x1b[K{line}");
        } else if !is_finished && *latest != logged {
            let _ = writeln!(std::io::stderr(), "{line}");
            logged = latest.clone();
        }
        if is_finished {
            return Ok(report);
        }
    }
}

fn describe(report: &Value) -> String {
    let (is_dry_run, mut has_copies) = (report["dry_run"].as_bool() == Some(true), false);
    let mut rows = vec![["table", "status", "files", "size", ""].map(String::from)];
    for table in items(&report["tables"]) {
        let status = text(&table["status"]).replace('_', " ");
        let is_copy = ["copied", "caught up"].contains(&status.as_str());
        has_copies |= is_copy && !is_dry_run;
        rows.push([
            text(&table["table"]),
            if is_copy && is_dry_run { format!("would be {status}") } else { status },
            text(&table["files"]),
            size(&table["bytes"]),
            if table["reason"].is_null() { String::new() } else { text(&table["reason"]) },
        ]);
    }
    if has_copies { format!("{}\n\n{FOLLOWING}", columns(rows)) } else { columns(rows) }
}

impl Arguments {
    pub async fn run(&self, api: &Api) -> Result<()> {
        let request = json!({
            "catalog": self.catalog,
            "endpoint": self.endpoint,
            "warehouse": self.warehouse,
            "region": self.region,
            "s3_endpoint": self.s3_endpoint,
            "oauth_url": self.oauth_url,
            "scope": self.scope,
            "sign_as": self.sign_as,
            "tables": self.tables,
            "bucket": self.table_bucket,
            "dry_run": self.dry_run,
            "credential": variable("NUNATAK_SOURCE_CREDENTIAL"),
            "token": variable("NUNATAK_SOURCE_TOKEN"),
            "keys": source_keys()?,
        });
        let started = api.call(Method::POST, &["pulls"], Some(request)).await?;
        let id = started["id"].as_str().context("the server started no pull")?;
        let report = tokio::select! {
            report = follow(api, id) => report?,
            _ = tokio::signal::ctrl_c() => {
                api.call(Method::DELETE, &["pulls", id], None).await?;
                follow(api, id).await?
            }
        };

        if report["error"].is_null() || items(&report["tables"]).next().is_some() {
            self.output.print(&report, describe)?;
        }
        if !report["error"].is_null() {
            bail!("{}", text(&report["error"]));
        }
        let failed = items(&report["tables"]).filter(|table| table["status"].as_str() == Some("failed"));
        let causes: Vec<_> =
            failed.map(|table| format!("{}: {}", text(&table["table"]), text(&table["reason"]))).collect();
        if !causes.is_empty() {
            bail!("{} of {} tables failed\n{}", causes.len(), text(&report["total"]), causes.join("\n"));
        }
        Ok(())
    }
}
