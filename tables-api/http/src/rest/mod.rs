//! The Iceberg REST catalog under `/iceberg/v1/`. The prefix is a table bucket's name or ARN.

mod namespaces;
mod oauth;
mod tables;
mod vending;

use nunatak_catalog::{CatalogError, TableBucket, TableName};
use serde_json::json;

use crate::access::bucket_name;
use crate::call::{decode_segment, ok};
use crate::{Call, Request, Response, Result, TablesFront};

const DEFAULT_BUCKET: &str = "default";
const LEVEL_SEPARATOR: char = '\u{1f}';

const ENDPOINTS: [&str; 15] = [
    "GET /v1/{prefix}/namespaces",
    "POST /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "DELETE /v1/{prefix}/namespaces/{namespace}",
    "POST /v1/{prefix}/namespaces/{namespace}/properties",
    "POST /v1/{prefix}/namespaces/{namespace}/register",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "POST /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "DELETE /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials",
    "POST /v1/{prefix}/tables/rename",
];

impl TablesFront {
    pub async fn handle_rest(&self, request: Request) -> Response {
        let path = request.parts.uri.path();
        if path == "/iceberg/v1/oauth/tokens" {
            return oauth::tokens(self, request).await;
        }
        let may_commit = request.parts.method == "POST" && path.contains("/tables/");
        let outcome = async { route(&self.authenticate(request).await?).await }.await;
        outcome.unwrap_or_else(|error| if may_commit { error.during_commit() } else { error }.to_rest())
    }
}

async fn route(call: &Call<'_>) -> Result<Response> {
    let (method, segments) = (call.parts.method.as_str(), call.raw_segments(2));
    let (bucket, path) = match segments[..] {
        ["config"] if method == "GET" => return config(call).await,
        // Without a prefix, the path is about the default table bucket.
        [first @ ("namespaces" | "tables"), ..] if call.catalog().bucket(first).await.is_err() => {
            (warehouse(call, "").await?, &segments[..])
        }
        [prefix, _, ..] => (warehouse(call, &decode_segment(prefix)?).await?, &segments[1..]),
        _ => return Err(call.unknown_route()),
    };
    let bucket = &bucket;
    let (levels, rest) = match (method, path) {
        ("GET", ["namespaces"]) => return namespaces::list(call, bucket).await,
        ("POST", ["namespaces"]) => return namespaces::create(call, bucket).await,
        ("POST", ["tables", "rename"]) => return tables::rename(call, bucket).await,
        (_, ["namespaces", namespace, rest @ ..]) => {
            (namespace_in_path(call, bucket, namespace).await?, rest)
        }
        _ => return Err(call.unknown_route()),
    };
    let (name, rest) = match (method, rest) {
        ("GET" | "HEAD", []) => return namespaces::load(call, bucket, &levels).await,
        ("DELETE", []) => return namespaces::drop(call, bucket, &levels).await,
        ("POST", ["properties"]) => return namespaces::update(call, bucket, &levels).await,
        ("POST", ["register"]) => return tables::register(call, bucket, levels).await,
        ("GET", ["tables"]) => return tables::list(call, bucket, &levels).await,
        ("POST", ["tables"]) => return tables::create(call, bucket, levels).await,
        (_, ["tables", table, rest @ ..]) => (table_in_path(call, bucket, levels, table).await?, rest),
        _ => return Err(call.unknown_route()),
    };
    match (method, rest) {
        ("GET", []) => tables::load(call, bucket, &name).await,
        ("HEAD", []) => tables::exists(call, bucket, &name).await,
        ("POST", []) => tables::commit(call, bucket, &name).await,
        ("DELETE", []) => tables::drop(call, bucket, &name).await,
        ("GET", ["staged-credentials", location]) => {
            vending::refresh_staged(call, bucket, &name, location).await
        }
        ("GET", ["credentials"]) => vending::refresh(call, bucket, &name).await,
        _ => Err(call.unknown_route()),
    }
}

async fn config(call: &Call<'_>) -> Result<Response> {
    let bucket = warehouse(call, call.query.get("warehouse").unwrap_or_default()).await?;
    call.require_on_bucket("GetTableBucket", &bucket, None)?;
    ok(
        &json!({ "defaults": vending::endpoint(call), "overrides": { "prefix": bucket.name }, "endpoints": ENDPOINTS }),
    )
}

/// The table bucket that `text` names. With none it is `default`, which the root account's first use makes.
async fn warehouse(call: &Call<'_>, text: &str) -> Result<TableBucket> {
    let catalog = call.catalog();
    let name = if text.is_empty() {
        DEFAULT_BUCKET
    } else {
        bucket_name(text.trim_start_matches("s3://").trim_end_matches('/'))?
    };
    match catalog.bucket(name).await {
        Err(CatalogError::NoSuchBucket(_))
            if name == DEFAULT_BUCKET && call.principal.account() == call.front.directory.root_account() =>
        {
            match catalog.create_bucket(name, call.require_in_account("CreateTableBucket", name)?, None).await
            {
                Err(exists @ CatalogError::Exists(_)) => {
                    Ok(catalog.bucket(name).await.map_err(|_| exists)?.record)
                }
                created => Ok(created?),
            }
        }
        found => Ok(found?.record),
    }
}

fn levels(text: &str) -> Vec<String> {
    text.split(LEVEL_SEPARATOR).map(Into::into).collect()
}

/// What a path segment may mean, the likelier first. Java escapes a plus, and some versions send one for a
/// space; other clients may send a plus as it is.
fn readings(call: &Call<'_>, segment: &str) -> Result<(String, Option<String>)> {
    let (literal, spaced) = (decode_segment(segment)?, decode_segment(&segment.replace('+', " "))?);
    let is_java = call.header("x-client-version").is_some_and(|client| client.starts_with("Apache Iceberg"));
    Ok(if is_java || literal == spaced { (spaced, None) } else { (literal, Some(spaced)) })
}

async fn namespace_in_path(call: &Call<'_>, bucket: &TableBucket, segment: &str) -> Result<Vec<String>> {
    Ok(match readings(call, segment)? {
        (first, Some(second)) if call.catalog().namespace(&bucket.name, &levels(&first)).await.is_err() => {
            levels(&second)
        }
        (first, _) => levels(&first),
    })
}

async fn table_in_path(
    call: &Call<'_>,
    bucket: &TableBucket,
    namespace: Vec<String>,
    segment: &str,
) -> Result<TableName> {
    let (name, second) = readings(call, segment)?;
    let first = TableName { bucket: bucket.name.clone(), namespace, name };
    if let Some(second) = second.map(|name| TableName { name, ..first.clone() })
        && call.catalog().table(&first).await.is_err()
        && call.catalog().table(&second).await.is_ok()
    {
        return Ok(second);
    }
    Ok(first)
}
