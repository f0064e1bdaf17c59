//! `nunatak import`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use http::Method;
use serde_json::{Value, json};

use super::output::{columns, items, text};
use super::{Api, Output};

const PROGRESS_EVERY: Duration = Duration::from_millis(500);
const STATES: [&str; 5] = ["imported", "partly_imported", "rejected", "safe_to_delete", "deleted"];
const IMPORT_OPTIONS: [&str; 8] =
    ["source", "table", "partition_by", "infer", "watch", "copy", "take_ownership", "source_column"];

#[derive(clap::Args)]
#[command(group(
    clap::ArgGroup::new("query").args(["rejected", "status", "unwatch"]).conflicts_with_all(IMPORT_OPTIONS)
        .conflicts_with_all(["retry", "rewrite_rejected", "dry_run"])
))]
pub struct Command {
    /// A folder or a file as s3://bucket/key, or an Iceberg table's *.metadata.json to adopt
    #[arg(requires = "table", required_unless_present_any = ["rejected", "retry", "status", "unwatch"])]
    source: Option<String>,
    /// bucket.namespace.table, which is created if it is missing
    table: Option<String>,
    /// For a new table, such as "region, day(placed), bucket(16, id)" [default: the columns in the paths]
    #[arg(long, value_name = "SPEC")]
    partition_by: Option<String>,
    /// Take partitions only from the paths, or only from the files' statistics [default: from either]
    #[arg(long, value_parser = ["path", "metrics"])]
    infer: Option<String>,
    /// Have the server go on importing each new file of the folder
    #[arg(long)]
    watch: bool,
    /// Copy the files, byte for byte, under the table's location
    #[arg(long)]
    copy: bool,
    /// Let the server delete each source once no snapshot reaches it
    #[arg(long)]
    take_ownership: bool,
    /// Keep the path of each row's file in this column
    #[arg(long, value_name = "NAME")]
    source_column: Option<String>,
    /// Rewrite the files that span partitions, or that engines would misread, instead of rejecting them
    #[arg(long)]
    rewrite_rejected: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// List the files that a table has rejected, and why
    #[arg(long, value_name = "TABLE")]
    rejected: Option<String>,
    /// Try a table's rejected files again
    #[arg(long, value_name = "TABLE", conflicts_with_all = IMPORT_OPTIONS)]
    retry: Option<String>,
    /// List a table's watches, and which sources are imported, rejected or safe to delete
    #[arg(long, value_name = "TABLE")]
    status: Option<String>,
    /// End a table's watches
    #[arg(long, value_name = "TABLE")]
    unwatch: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let output = self.output;
        if let Some(table) = &self.rejected {
            let reply = all_pages(api, &["tables", table, "imports", "rejected"]).await?;
            return output.print(&reply["sources"], rejections);
        }
        if let Some(table) = &self.status {
            return output.print(&with_counts(all_pages(api, &["tables", table, "imports"]).await?), status);
        }
        if let Some(table) = &self.unwatch {
            let reply = api.call(Method::DELETE, &["tables", table, "imports", "watches"], None).await?;
            return output.print(&reply, |reply| format!("no longer watching {}", text(&reply["unwatched"])));
        }
        let (table, reply) = match (&self.retry, &self.table) {
            (Some(table), _) => {
                let body = json!({ "rewrite_rejected": self.rewrite_rejected, "dry_run": self.dry_run });
                (table, with_progress(api, table, &["tables", table, "imports", "retry"], body).await?)
            }
            (None, Some(table)) => {
                let body = json!({
                    "source": self.source,
                    "partition_by": self.partition_by,
                    "infer": self.infer,
                    "watch": self.watch,
                    "copy": self.copy,
                    "take_ownership": self.take_ownership,
                    "source_column": self.source_column,
                    "rewrite_rejected": self.rewrite_rejected,
                    "dry_run": self.dry_run,
                });
                (table, with_progress(api, table, &["tables", table, "imports"], body).await?)
            }
            (None, None) => bail!("name a source and a table"),
        };
        output.print(&reply, |reply| summary(reply, table))?;
        let rejected = &reply["rejected"];
        ensure!(!self.dry_run || *rejected == 0, "files that would be rejected: {rejected}");
        ensure!(*rejected == 0, "files rejected: {rejected}; `nunatak import --rejected {table}` lists them");
        Ok(())
    }
}

/// The last page, with the sources of them all.
async fn all_pages(api: &Api, path: &[&str]) -> Result<Value> {
    let (mut sources, mut query) = (Vec::<Value>::new(), Vec::<(&str, String)>::new());
    loop {
        let mut page = api.send(api.signed(Method::GET, path, &query, Some(&[]))?).await?;
        if let Value::Array(more) = page["sources"].take() {
            sources.extend(more);
        }
        let Some(token) = page["next_page_token"].as_str() else {
            page["sources"] = sources.into();
            return Ok(page);
        };
        query = vec![("page_token", token.to_owned())];
    }
}

fn with_counts(mut reply: Value) -> Value {
    let mut status = json!({ "watches": reply["watches"].take() });
    for state in STATES {
        status[state] = items(&reply["sources"]).filter(|source| source["state"] == state).count().into();
    }
    status["sources"] = reply["sources"].take();
    status
}

/// Posts `body`, and meanwhile keeps a line on the terminal that says how far the import has come.
async fn with_progress(api: &Api, table: &str, path: &[&str], body: Value) -> Result<Value> {
    let request = api.call(Method::POST, path, Some(body));
    if !std::io::stderr().is_terminal() {
        return request.await;
    }
    let show = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let progress = api.call(Method::GET, &["tables", table, "imports", "progress"], None).await;
            if let Some(progress) = progress.ok().filter(Value::is_object) {
                eprint!("\r\x1b[K{} of {} files", progress["done"], progress["found"]);
            }
        }
    };
    let reply = tokio::select! {
        reply = request => reply,
        never = show => never,
    };
    eprint!("\r\x1b[K");
    reply
}

fn rejections(list: &Value) -> String {
    columns(items(list).map(|file| ["path", "kind", "reason"].map(|name| text(&file[name]))))
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn summary(reply: &Value, table: &str) -> String {
    let counts = ["imported", "rewritten", "rejected", "skipped", "ignored", "rows"];
    let mut lines = Vec::new();
    if reply["dry_run"] == true {
        lines.push("a dry run, so nothing has changed".to_owned());
    }
    if reply["created"] == true {
        lines.push(format!("new table {table}"));
    }
    lines.extend([super::output::fields(reply, &counts), rejections(&reply["rejections"])]);
    if items(&reply["ignored_columns"]).next().is_some() {
        lines.push(format!(
            "left out, since the table lacks these columns: {}",
            text(&reply["ignored_columns"])
        ));
    }
    lines.extend(items(&reply["notes"]).map(text));
    if reply["watching"] == true {
        lines.push(format!("watching for new files, until `nunatak import --unwatch {table}`"));
    }
    paragraphs(lines)
}

fn status(reply: &Value) -> String {
    let sources = items(&reply["sources"])
        .map(|source| [text(&source["state"]).replace('_', " "), text(&source["path"])]);
    let watches = items(&reply["watches"]).map(|watch| {
        let error = if watch["error"].is_null() { String::new() } else { text(&watch["error"]) };
        [text(&watch["state"]), text(&watch["source"]), error]
    });
    let totals = STATES.map(|state| format!("{} {}", reply[state], state.replace('_', " ")));
    paragraphs([columns(sources), columns(watches), totals.join(", ")])
}
