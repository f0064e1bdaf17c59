//! Loading rows from a request's body, and publishing a staging branch.

use std::time::Instant;

use nunatak_auth::RequestBody;
use nunatak_catalog::{CatalogError, Table, TableId, TableName};
use nunatak_ingest::{Load, Mode, RowOptions, Spool};
use serde::Deserialize;
use serde_json::json;

use super::destination_with_id;
use crate::call::ok;
use crate::{Call, Error, Request, Response, Result, TablesFront};

const MAX_KEY_BYTES: usize = 255;
/// So much of a refused body is read, since many clients send it all before they listen.
const DRAINED_BYTES: u64 = 64 << 20;

impl Request {
    /// Whether this is a load, whose body is streamed.
    pub fn is_load(&self) -> bool {
        let table = self
            .parts
            .uri
            .path()
            .strip_prefix("/_nunatak/v1/tables/")
            .and_then(|rest| rest.strip_suffix("/rows"));
        self.parts.method == "POST" && table.is_some_and(|table| !table.contains('/'))
    }
}

impl TablesFront {
    pub async fn handle_load(&self, request: Request) -> Result<Response> {
        let (call, mut body) = self.authenticate_head(request).await?;
        let outcome = load(&call, body.as_mut()).await;
        if let (Err(_), Some(body)) = (&outcome, &mut body) {
            body.discard(DRAINED_BYTES).await;
        }
        outcome
    }
}

async fn load(call: &Call<'_>, body: Option<&mut RequestBody>) -> Result<Response> {
    let (started, ingest) = (Instant::now(), &call.front.ingest);
    let dotted = call.segments(3)?.remove(0);
    let (name, table_id) = destination_with_id(call, &dotted).await?;
    let mut load = parameters(call, name, table_id)?;
    let key = call.parts.headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()));
    if key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        return Err(Error::invalid("an idempotency key has 1 to 255 bytes"));
    }
    Spool::check_size(call.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0))?;
    let mut spool = ingest.spool(&load.table, call.rights.clone()).await?;
    spool.write(&call.body).await?;
    if let Some(body) = body {
        while let Some(piece) = body.next().await? {
            spool.write(&piece).await?;
        }
    }
    let (table, is_dry_run, sender) = (load.table.to_string(), load.is_dry_run, call.principal.arn());
    let idempotency = key.as_deref().map(|key| (&*sender, key));
    let input = spool.finish().await?;
    let mut outcome = ingest.load(load.clone(), &input, idempotency, call.rights.clone()).await;
    // Another has created the table meanwhile, and the right to create one is no right to write to theirs.
    if matches!(outcome, Err(CatalogError::Exists(_))) {
        (load.table, load.table_id) = destination_with_id(call, &dotted).await?;
        outcome = ingest.load(load, &input, idempotency, call.rights.clone()).await;
    }
    let mut reply = json!(outcome?);
    (reply["table"], reply["dry_run"]) = (json!(table), json!(is_dry_run));
    reply["seconds"] = json!(started.elapsed().as_millis() as f64 / 1000.0);
    ok(&reply)
}

fn parameters(call: &Call<'_>, table: TableName, table_id: Option<TableId>) -> Result<Load> {
    let options = RowOptions::default();
    let mut load =
        Load { table, table_id, mode: None, options, branch: None, partition_by: None, is_dry_run: false };
    for (place, (name, value)) in call.query.0.iter().enumerate() {
        if call.query.0[..place].iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::invalid(format!("the parameter {name} is given twice")));
        }
        let flag =
            || value.parse().map_err(|_| Error::invalid(format!("{name} is true or false, not {value}")));
        let (text, options) = (Some(value.clone()), &mut load.options);
        match &**name {
            "mode" => {
                let mode = [Mode::Append, Mode::Overwrite, Mode::Upsert]
                    .into_iter()
                    .find(|mode| mode.name() == value);
                let unknown = || Error::invalid(format!("mode is append, overwrite or upsert, not {value}"));
                load.mode = Some(mode.ok_or_else(unknown)?);
            }
            "key" => options.key = value.split(',').map(|column| column.trim().into()).collect(),
            "cursor" => options.cursor = text,
            "delete_column" => options.delete_column = text,
            "debezium" => options.debezium = flag()?,
            "branch" => load.branch = text,
            "partition_by" => load.partition_by = text,
            "dry_run" => load.is_dry_run = flag()?,
            "schema" => options.schema = text,
            "format" => options.format = text,
            "delimiter" => options.delimiter = text,
            "encoding" => options.encoding = text,
            "decimal" => options.decimal = text,
            "date_order" => options.date_order = text,
            "header" => options.header = text,
            "null" => options.null = text,
            _ if name.starts_with("X-Amz-") => {}
            _ => return Err(Error::invalid(format!("a load has no parameter {name}"))),
        }
    }
    Ok(load)
}

pub async fn publish(call: &Call<'_>, table: &Table) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        branch: String,
    }
    let Body { branch } = call.json()?;
    let snapshot_id = call.front.ingest.publish(table, &branch, call.rights.clone()).await?;
    ok(&json!({ "table": table.name.to_string(), "branch": branch, "snapshot_id": snapshot_id }))
}
