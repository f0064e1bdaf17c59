//! `nunatak demo`: a sample lake in one table bucket, which the demo marks as its own.

mod bucket;
mod rows;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::output::{columns, items, text};
use super::tiers::size;
use super::{Api, Output};
use bucket::Bucket;

pub const HELP: &str = "Examples:\n  nunatak demo\n  nunatak demo --remove";

/// Each with its namespace.
const ORDERS: (&str, &str) = ("shop", "orders");
const DELIVERIES: (&str, &str) = ("geo", "deliveries");
const ORDER_LOADS: u64 = 40;
const KEY: &str = "cell = geohash(lat, lon, 4)";
/// A key, its storage class, and the tier that the class belongs on.
const EXPORTS: [(&str, &str, &str); 4] = [
    ("exports/orders-2024.csv", "STANDARD_IA", "infrequent"),
    ("exports/orders-2023.csv", "GLACIER_IR", "archive_instant"),
    ("exports/orders-2022.csv", "GLACIER", "archive"),
    ("exports/orders-2021.csv", "DEEP_ARCHIVE", "deep_archive"),
];
const WAIT_FOR_MOVES: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Arguments {
    /// The table bucket to fill. One that the demo did not make is refused
    #[arg(long, value_name = "NAME", default_value = "nunatak-demo")]
    bucket: String,
    /// Delete what the demo made
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    output: Output,
}

impl Arguments {
    pub async fn run(self, api: &Api) -> Result<()> {
        let (name, found) = (&self.bucket, Bucket::find(api, &self.bucket).await?);
        if self.remove {
            if let Some(bucket) = &found {
                bucket.remove(&[ORDERS, DELIVERIES], &EXPORTS.map(|(key, ..)| key)).await?;
            }
            let said = if found.is_some() { "removed the" } else { "there is no" };
            let reply = json!({ "bucket": name, "removed": found.is_some() });
            return self.output.print(&reply, |_| format!("{said} table bucket {name}"));
        }
        let bucket = match found {
            Some(bucket) => bucket,
            None => Bucket::create(api, name).await?,
        };
        // These come first, so that they move while the tables fill.
        for (seed, (key, class, _)) in (0..).zip(EXPORTS) {
            bucket.put(key, class, rows::export(seed)).await?;
        }
        let dotted = |(namespace, table): (&str, &str)| format!("{name}.{namespace}.{table}");
        let (orders, deliveries) = (dotted(ORDERS), dotted(DELIVERIES));
        let compaction = Box::pin(compact(api, &orders)).await?;
        let plugin = Box::pin(key_by_plugin(api, &deliveries)).await?;
        let tiers = await_moves(api, name).await?;
        let report = json!({ "bucket": name, "compaction": compaction, "plugin": plugin, "tiers": tiers });
        self.output.print(&report, |report| describe(report, &api.console_url()))
    }
}

async fn load(api: &Api, table: &str, mode: &str, csv: Vec<u8>) -> Result<Value> {
    let query = [("mode", mode.to_owned())];
    let request = api.signed(Method::POST, &["tables", table, "rows"], &query, Some(csv.as_slice()))?;
    api.send(request.body(csv)).await
}

/// Runs the table's jobs, and gives the table as it is then.
async fn maintain(api: &Api, table: &str) -> Result<Value> {
    let jobs = api.call(Method::POST, &["tables", table, "maintain"], None).await?;
    let compaction = &jobs["compaction"];
    ensure!(
        compaction["status"] == "Successful",
        "the compaction of {table} is {}: {}",
        text(&compaction["status"]),
        text(&compaction["message"])
    );
    api.call(Method::GET, &["tables", table], None).await
}

async fn compact(api: &Api, table: &str) -> Result<Value> {
    for batch in 0..ORDER_LOADS {
        // So a second run ends with the same rows.
        load(api, table, if batch == 0 { "overwrite" } else { "append" }, rows::orders(batch)).await?;
    }
    let before = api.call(Method::GET, &["tables", table], None).await?;
    let after = maintain(api, table).await?;
    let amount = |table: &Value| json!({ "files": table["data_files"], "bytes": table["bytes"] });
    Ok(json!({
        "table": table,
        "loads": ORDER_LOADS,
        "records": after["records"],
        "before": amount(&before),
        "after": amount(&after),
    }))
}

async fn key_by_plugin(api: &Api, table: &str) -> Result<Value> {
    load(api, table, "overwrite", rows::deliveries()).await?;
    api.call(Method::POST, &["tables", table, "partition-by"], Some(json!({ "key": KEY }))).await?;
    let keyed = maintain(api, table).await?;
    let (city, lat, lon) = rows::CITIES[0];
    let arguments = json!({ "arguments": [lat, lon, 4] });
    let evaluated = api.call(Method::POST, &["plugins", "geohash", "eval"], Some(arguments)).await?;
    Ok(json!({
        "table": table,
        "records": keyed["records"],
        "key": KEY,
        "companion": keyed["keying"]["companion"]["table"],
        "city": city,
        "cell": evaluated["values"][0],
    }))
}

/// What the bucket has on each tier, once the exports have arrived or the wait is over.
async fn await_moves(api: &Api, name: &str) -> Result<Value> {
    let started = Instant::now();
    loop {
        let report = api.call(Method::GET, &["tiers"], None).await?;
        let bucket = items(&report["buckets"]).find(|bucket| bucket["name"] == name);
        let tiers = bucket.map_or(Value::Null, |bucket| bucket["tiers"].clone());
        if EXPORTS.iter().all(|(.., tier)| !tiers[*tier].is_null()) || started.elapsed() > WAIT_FOR_MOVES {
            return Ok(tiers);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn describe(report: &Value, console: &str) -> String {
    let (bucket, compaction, plugin) = (text(&report["bucket"]), &report["compaction"], &report["plugin"]);
    let [orders, loads, records] = ["table", "loads", "records"].map(|name| text(&compaction[name]));
    let [before, after] = ["before", "after"].map(|when| {
        let plural = if compaction[when]["files"] == 1 { "" } else { "s" };
        format!("{} file{plural} of {}", compaction[when]["files"], size(&compaction[when]["bytes"]))
    });
    let [deliveries, points, companion, city, cell] =
        ["table", "records", "companion", "city", "cell"].map(|name| text(&plugin[name]));
    let exports = columns(EXPORTS.map(|(key, class, tier)| {
        let place = if report["tiers"][tier].is_null() { "waits for" } else { "is on" };
        [format!("  s3://{bucket}/{key}"), class.to_owned(), format!("{place} the tier {tier}")]
    }));
    let namespace = DELIVERIES.0;
    let keyed = companion.rsplit('.').next().unwrap_or_default();
    format!(
        "Compaction
  {loads} loads put {records} rows into {orders}, as {before}.
  Maintenance made them {after}. Unasked, it does that once a table is quiet.

A plugin
  The {points} rows of {deliveries} are sorted by {KEY}, in WebAssembly.
  With the warehouse {bucket}, any engine finds those in {city} by:
  SELECT * FROM {namespace}.{keyed} WHERE cell = '{cell}'

Tiers
{exports}

Look closer in the console, at {console} or with:
  nunatak table show {orders}
  nunatak table jobs {orders}
  nunatak table show {deliveries}
  nunatak tiers
  nunatak demo --bucket {bucket} --remove"
    )
}
