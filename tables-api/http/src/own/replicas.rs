//! The routes under `/_nunatak/v1/replicas`, through which a source feeds its replica, and promotion.

use std::str::FromStr;

use nunatak_auth::RequestBody;
use nunatak_catalog::replication::{MAX_WHOLE_BYTES, NewFile, Opening};
use nunatak_catalog::{CatalogError, Table, TableBucket, TableId, TableName};
use serde_json::json;

use crate::access::WRITE_TABLE;
use crate::call::ok;
use crate::s3tables::bucket_at;
use crate::{Call, Error, Request, Response, Result, TablesFront};

const MAX_OPENING_BYTES: usize = 32 << 10;
const MAX_QUESTION_BYTES: usize = 8 << 20;
/// So much of a refused body is read, so that the source hears the cause.
const DRAINED_BYTES: u64 = 64 << 20;
/// Policies, tags, maintenance settings and deleting it are the destination's own affair.
const REFUSED_ON_REPLICAS: [&str; 5] = [
    "PutTableData",
    "UpdateTableMetadataLocation",
    "RenameTable",
    "PutTableRecordExpirationConfiguration",
    "PutTableReplication",
];

/// Every protocol, and every key that is handed out, comes past here.
pub(crate) fn refuse_replica_writes(actions: &[&str], table: Option<&Table>) -> Result<()> {
    let is_write = REFUSED_ON_REPLICAS.iter().any(|refused| actions.contains(refused));
    match table {
        Some(table) if is_write => Ok(table.refuse_if_replica()?),
        _ => Ok(()),
    }
}

impl Request {
    /// Whether this comes from a replica's source, which streams its bodies.
    pub fn is_for_replica(&self) -> bool {
        self.parts.uri.path().split('/').nth(3) == Some("replicas")
    }
}

impl TablesFront {
    pub async fn handle_replica(&self, request: Request) -> Result<Response> {
        let (mut call, mut body) = self.authenticate_head(request).await?;
        let outcome = route(&mut call, body.as_mut()).await;
        if let (Err(_), Some(body)) = (&outcome, &mut body) {
            body.discard(DRAINED_BYTES).await;
        }
        outcome
    }
}

async fn collect(call: &mut Call<'_>, body: Option<&mut RequestBody>, limit: usize) -> Result<()> {
    if let Some(body) = body {
        call.body = body.collect(limit).await?;
    }
    if call.body.len() > limit {
        return Err(Error::invalid(format!("the body is larger than {limit} bytes")));
    }
    Ok(())
}

async fn route(call: &mut Call<'_>, body: Option<&mut RequestBody>) -> Result<Response> {
    let (method, segments) = (call.parts.method.clone(), call.segments(3)?);
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let (table, subject) = match (method.as_str(), &segments[..]) {
        ("POST", []) => {
            collect(call, body, MAX_OPENING_BYTES).await?;
            return open(call, call.json()?).await;
        }
        ("POST", [id, "held"]) => (find(call, id).await?, "held"),
        ("GET" | "PUT", [id, "file"]) => (find(call, id).await?, "file"),
        ("PUT", [id, "state"]) => (find(call, id).await?, "state"),
        _ => return Err(call.unknown_route()),
    };
    match (method.as_str(), subject) {
        ("POST", "held") => {
            collect(call, body, MAX_QUESTION_BYTES).await?;
            let paths: Vec<String> = call.json()?;
            ok(&call.catalog().held_files(&table, &paths).await?)
        }
        ("GET", "file") => {
            let path: String = required(call, "path")?;
            Ok(Response::new(call.catalog().read_held_file(&table, &path).await?))
        }
        ("PUT", "file") => receive(call, &table, body).await,
        ("PUT", "state") => {
            collect(call, body, MAX_WHOLE_BYTES).await?;
            let landing = call.json()?;
            Box::pin(call.catalog().land_replica(&table, landing, &*call.rights)).await?;
            ok(&json!({}))
        }
        _ => Err(call.unknown_route()),
    }
}

/// The source needs the rights that a writer of an ordinary table would.
fn require(
    call: &Call<'_>,
    actions: &[&str],
    bucket: &TableBucket,
    name: &TableName,
    table: &Table,
) -> Result<()> {
    call.require_on_table(actions, bucket, name, Some(&table.as_if_promoted()))
}

async fn find(call: &Call<'_>, id: &str) -> Result<Table> {
    let missing = || CatalogError::NoSuchTable(id.into());
    let table = call.catalog().table_by_id(TableId::try_parse(id).map_err(|_| missing())?).await?;
    let table = table.ok_or_else(missing)?.record;
    let bucket = call.catalog().bucket(&table.name.bucket).await?;
    require(call, WRITE_TABLE, &bucket, &table.name, &table)?;
    table.require_replica()?;
    Ok(table)
}

async fn require_namespace(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<()> {
    match call.catalog().namespace(&bucket.name, &name.namespace).await {
        Err(CatalogError::NoSuchNamespace(_)) => {
            call.require_on_bucket("CreateNamespace", bucket, Some(&name.namespace))
        }
        found => Ok(found.map(drop)?),
    }
}

async fn rename(call: &Call<'_>, bucket: &TableBucket, table: &Table, to: &TableName) -> Result<()> {
    to.validate()?;
    require(call, &["RenameTable"], bucket, &table.name, table)?;
    require(call, &["RenameTable"], bucket, to, table)?;
    require_namespace(call, bucket, to).await?;
    call.catalog().ensure_namespace(&to.bucket, &to.namespace).await?;
    Ok(call.catalog().rename_table(table, to, Some(table.token.as_str())).await?)
}

/// Finds the replica, or makes it.
async fn open(call: &Call<'_>, opening: Opening) -> Result<Response> {
    let (catalog, bucket) = (call.catalog(), bucket_at(call, &opening.bucket).await?);
    let (namespace, name) = (opening.namespace.clone(), opening.name.clone());
    let name = TableName { bucket: bucket.name.clone(), namespace, name };
    let mut table = match catalog.opened_table(&name, &opening).await? {
        Some(table) => {
            require(call, WRITE_TABLE, &bucket, &table.name, &table)?;
            table.require_replica_of(&opening)?;
            table
        }
        None => {
            require_namespace(call, &bucket, &name).await?;
            call.require_to_create(&bucket, &name)?;
            Box::pin(catalog.create_replica(&name, &opening)).await?
        }
    };
    // A name that is taken must not hold up the rows.
    let mut misnamed = None;
    if table.name != name {
        misnamed = rename(call, &bucket, &table, &name).await.err().map(|error| error.message);
        table = catalog.current(&table).await?;
    }
    let arn = call.table_arn(&bucket, table.id);
    let mut opened = catalog.describe_replica(table, arn).await?;
    opened.misnamed = misnamed;
    ok(&opened)
}

fn optional<T: FromStr>(call: &Call<'_>, name: &str) -> Result<Option<T>> {
    let parsed = call.query.get(name).map(str::parse::<T>).transpose();
    parsed.map_err(|_| Error::invalid(format!("the parameter {name} is malformed")))
}

fn required<T: FromStr>(call: &Call<'_>, name: &str) -> Result<T> {
    optional(call, name)?.ok_or_else(|| Error::invalid(format!("the parameter {name} is missing")))
}

async fn receive(call: &Call<'_>, table: &Table, body: Option<&mut RequestBody>) -> Result<Response> {
    let file = NewFile {
        path: required(call, "path")?,
        size: required(call, "size")?,
        original: optional(call, "original")?,
        is_encrypted: required(call, "encrypted")?,
    };
    let mut arrival = call.catalog().begin_arrival(table, file).await?;
    arrival.write(&call.body).await?;
    if let Some(body) = body {
        while let Some(piece) = body.next().await? {
            arrival.write(&piece).await?;
        }
    }
    ok(&call.catalog().finish_arrival(table, arrival).await?)
}

pub async fn promote(call: &Call<'_>, dotted: &str) -> Result<Response> {
    let table = super::find(call, &["DeleteTableReplication"], dotted).await?;
    let bucket = call.catalog().bucket(&table.name.bucket).await?;
    require(call, WRITE_TABLE, &bucket, &table.name, &table)?;
    let promoted = call.catalog().load(call.catalog().promote(&table).await?).await?;
    ok(
        &json!({ "table": promoted.table.name.to_string(), "snapshot_id": promoted.metadata.current_snapshot_id() }),
    )
}
