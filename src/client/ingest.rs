//! `nunatak ingest`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::Method;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::output::{items, text};
use super::{Api, Output};

const PIECE_BYTES: usize = 512 << 10;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Command {
    /// The file, gzipped or not, or - for standard input
    file: PathBuf,
    /// bucket.namespace.table. A missing namespace and table are created
    table: String,
    /// [default: upsert if the table has a key, else append]
    #[arg(long, value_parser = ["append", "overwrite", "upsert"])]
    mode: Option<String>,
    /// The columns that identify a row. The table remembers them
    #[arg(long, value_name = "COLUMN[,COLUMN]")]
    key: Option<String>,
    /// The column whose highest value wins. The table remembers it; '' forgets it
    #[arg(long, value_name = "COLUMN")]
    cursor: Option<String>,
    /// The column that marks delete records. It is not stored
    #[arg(long, value_name = "COLUMN[=VALUE]")]
    delete_column: Option<String>,
    /// The records are Debezium envelopes
    #[arg(long)]
    debezium: bool,
    /// Load into this branch, for `nunatak table publish`
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// A second load with this key changes nothing
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The types of some columns: "id long not null, price decimal(9, 2)"
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<String>,
    /// For a new table: "region, day(created)"
    #[arg(long, value_name = "TERMS")]
    partition_by: Option<String>,
    /// csv, jsonl, parquet or arrow [default: by the content]
    #[arg(long)]
    format: Option<String>,
    /// [default: by the content]
    #[arg(long, value_name = "CHARACTER", help_heading = "CSV")]
    delimiter: Option<String>,
    /// Such as windows-1252 [default: by the content]
    #[arg(long, value_name = "NAME", help_heading = "CSV")]
    encoding: Option<String>,
    /// The decimal mark, . or ,
    #[arg(long, value_name = "MARK", help_heading = "CSV")]
    decimal: Option<String>,
    /// dmy or mdy, for dates such as 01/02/2024
    #[arg(long, value_name = "ORDER", help_heading = "CSV")]
    date_order: Option<String>,
    /// The line that names the columns, or none
    #[arg(long, value_name = "LINE", help_heading = "CSV")]
    header: Option<String>,
    /// What stands for null, besides an empty field
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "CSV")]
    null: Option<String>,
    /// Read everything and say what would change, without changing it
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    fn query(&self) -> Vec<(&'static str, String)> {
        let flag = |is_set: bool| is_set.then(|| "true".to_owned());
        let parameters = [
            ("mode", &self.mode),
            ("key", &self.key),
            ("cursor", &self.cursor),
            ("delete_column", &self.delete_column),
            ("debezium", &flag(self.debezium)),
            ("branch", &self.branch),
            ("schema", &self.schema),
            ("partition_by", &self.partition_by),
            ("format", &self.format),
            ("delimiter", &self.delimiter),
            ("encoding", &self.encoding),
            ("decimal", &self.decimal),
            ("date_order", &self.date_order),
            ("header", &self.header),
            ("null", &self.null),
            ("dry_run", &flag(self.dry_run)),
        ];
        parameters.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect()
    }

    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        let cannot_read = || format!("cannot read {}", self.file.display());
        let input: Box<dyn Read + Send> = match self.file.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(&self.file).with_context(cannot_read)?),
        };
        let path = ["tables", &self.table, "rows"];
        // A wrong name or a missing right shows before the upload and not after it.
        api.call(Method::GET, &path, None).await?;

        let (sent, (failed, mut failure)) = (Arc::new(AtomicU64::new(0)), oneshot::channel());
        let mut request = api.signed(Method::POST, &path, &self.query(), None)?;
        if let Some(key) = &self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        let reply = tokio::select! {
            reply = api.send(request.body(stream(input, sent.clone(), failed))) => reply,
            never = show_progress(api, &path, &sent) => never,
        };
        if let Ok(error) = failure.try_recv() {
            return Err(error).with_context(cannot_read);
        }
        output.print(&reply?, summary)
    }
}

/// A failed read breaks the request off, so that the server loads nothing.
fn stream(
    mut input: Box<dyn Read + Send>,
    sent: Arc<AtomicU64>,
    failed: oneshot::Sender<io::Error>,
) -> reqwest::Body {
    let (pieces, mut receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        loop {
            let mut piece = vec![0; PIECE_BYTES];
            match input.read(&mut piece) {
                Ok(0) => break,
                Ok(length) => piece.truncate(length),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => {
                    let kind = error.kind();
                    let _ = (failed.send(error), pieces.blocking_send(Err(io::Error::from(kind))));
                    break;
                }
            }
            sent.fetch_add(piece.len() as u64, Ordering::Relaxed);
            if pieces.blocking_send(Ok(Bytes::from(piece))).is_err() {
                break;
            }
        }
    });
    reqwest::Body::wrap_stream(futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}

async fn show_progress(api: &Api, path: &[&str], sent: &AtomicU64) -> Result<Value> {
    // A log gets fewer lines than a person does.
    let pause = if io::stderr().is_terminal() { PROGRESS_EVERY } else { 5 * PROGRESS_EVERY };
    loop {
        tokio::time::sleep(pause).await;
        let (running, bytes) =
            (api.call(Method::GET, path, None).await.unwrap_or_default(), sent.load(Ordering::Relaxed));
        match items(&running).find(|load| load["bytes"] == bytes).and_then(|load| load["bytes_read"].as_u64())
        {
            Some(read) => eprintln!("loading: {}% of {} MiB", read * 100 / bytes.max(1), bytes >> 20),
            None => eprintln!("sending: {} MiB", bytes >> 20),
        }
    }
}

fn summary(reply: &Value) -> String {
    let (table, is_dry_run) = (text(&reply["table"]), reply["dry_run"] == true);
    let counts = ["inserted", "updated", "deleted", "stale"].map(|name| (name, &reply[name]));
    let counts: Vec<_> = counts
        .iter()
        .filter(|(_, count)| **count != 0)
        .map(|(name, count)| format!("{count} {name}"))
        .collect();
    let mut lines = Vec::new();
    if reply["replayed"] == true {
        lines.push("This load has been done before, and nothing changed now. Then:".into());
    } else if is_dry_run {
        lines.push("A dry run, which changed nothing. A real one would give:".into());
    }
    lines.extend((reply["created"] == true).then(|| format!("created {table}")));
    lines.extend(items(&reply["schema_changes"]).map(text));
    let records =
        if reply["records"] == 1 { "1 record".into() } else { format!("{} records", reply["records"]) };
    let counts = if counts.is_empty() { String::new() } else { format!(": {}", counts.join(", ")) };
    lines.push(format!("{} of {records} to {table} in {} s{counts}", text(&reply["mode"]), reply["seconds"]));
    lines.join("\n")
}
