//! The Iceberg REST catalog under `/iceberg/v1/`. The prefix is a table bucket's name or ARN.

mod commits;
mod namespaces;
mod oauth;
mod planning;
mod tables;
pub(crate) mod vending;
mod views;

use nunatak_catalog::{CatalogError, Kind, RECEIPT_LIFETIME, Receipt, TableBucket, TableName};
use serde_json::json;

use crate::access::bucket_name;
use crate::call::{decode_segment, no_content, ok};
use crate::{Call, Request, Response, Result, TablesFront};
use vending::Scope;

const DEFAULT_BUCKET: &str = "default";
const LEVEL_SEPARATOR: char = '\u{1f}';

/// The methods of each route under `/v1/{prefix}/`.
const ENDPOINTS: [(&str, &str); 21] = [
    ("GET POST", "namespaces"),
    ("GET HEAD DELETE", "namespaces/{namespace}"),
    ("POST", "namespaces/{namespace}/properties"),
    ("POST", "namespaces/{namespace}/register"),
    ("POST", "namespaces/{namespace}/register-view"),
    ("GET", "namespaces/{namespace}/functions"),
    ("GET", "namespaces/{namespace}/functions/{function}"),
    ("GET POST", "namespaces/{namespace}/tables"),
    ("GET HEAD POST DELETE", "namespaces/{namespace}/tables/{table}"),
    ("GET", "namespaces/{namespace}/tables/{table}/credentials"),
    ("POST", "namespaces/{namespace}/tables/{table}/metrics"),
    ("POST", "namespaces/{namespace}/tables/{table}/plan"),
    ("GET DELETE", "namespaces/{namespace}/tables/{table}/plan/{plan-id}"),
    ("POST", "namespaces/{namespace}/tables/{table}/sign"),
    ("POST", "namespaces/{namespace}/tables/{table}/tasks"),
    ("POST", "namespaces/{namespace}/tables/{table}/unregister"),
    ("GET POST", "namespaces/{namespace}/views"),
    ("GET HEAD POST DELETE", "namespaces/{namespace}/views/{view}"),
    ("POST", "tables/rename"),
    ("POST", "transactions/commit"),
    ("POST", "views/rename"),
];

impl TablesFront {
    pub async fn handle_rest(&self, request: Request) -> Response {
        let path = request.parts.uri.path();
        if path == "/iceberg/v1/oauth/tokens" {
            return oauth::tokens(self, request).await;
        }
        let may_commit = request.parts.method == "POST"
            && ["/tables/", "/views/", "/transactions/"].iter().any(|part| path.contains(part));
        let outcome = async { route_once(self.authenticate(request).await?).await }.await;
        outcome.unwrap_or_else(|error| if may_commit { error.during_commit() } else { error }.to_rest())
    }
}

/// A change that carries an `Idempotency-Key` lands at most once. Sent again, it is answered from the present state.
async fn route_once(mut call: Call<'_>) -> Result<Response> {
    let Some(key) = call.header("idempotency-key").filter(|_| !call.parts.method.is_safe()) else {
        return route(&call).await;
    };
    let (front, uri) = (call.front, call.parts.uri.to_string());
    let (catalog, body) = (&front.catalog, String::from_utf8_lossy(&call.body));
    let receipt = Receipt::of(&[&call.principal.user().id, key, call.parts.method.as_str(), &uri, &body]);
    drop(body);
    let _turn = catalog.receipt_turn(receipt).await;
    let answer = Box::pin(async move {
        call.is_replay = catalog.has_receipt(receipt).await?;
        call.with_receipt = Some(catalog.with_receipt(receipt));
        route(&call).await
    });
    // The resend may have reached another node.
    let duties = catalog.rows().duties();
    duties.exclusively(&format!("request {receipt}"), answer).await.map_err(CatalogError::from)?
}

async fn route(call: &Call<'_>) -> Result<Response> {
    let (method, segments) = (call.parts.method.as_str(), call.raw_segments(2));
    let (bucket, path) = match segments[..] {
        ["config"] if method == "GET" => return config(call).await,
        // Without a prefix, the path is about the default table bucket.
        [first @ ("namespaces" | "tables" | "views" | "transactions"), ..]
            if call.catalog().bucket(first).await.is_err() =>
        {
            (warehouse(call, "").await?, &segments[..])
        }
        [prefix, _, ..] => (warehouse(call, &decode_segment(prefix)?).await?, &segments[1..]),
        _ => return Err(call.unknown_route()),
    };
    let bucket = &bucket;
    match (method, path) {
        ("DELETE", _) | ("POST", ["tables" | "views" | "transactions", _]) if call.is_replay => no_content(),
        ("GET", ["namespaces"]) => namespaces::list(call, bucket).await,
        ("POST", ["namespaces"]) => namespaces::create(call, bucket).await,
        ("POST", ["tables", "rename"]) => tables::rename(call, bucket).await,
        ("POST", ["views", "rename"]) => views::rename(call, bucket).await,
        ("POST", ["transactions", "commit"]) => commits::together(call, bucket).await,
        (_, ["namespaces", namespace, rest @ ..]) => {
            in_namespace(call, bucket, namespace_in_path(call, bucket, namespace).await?, rest).await
        }
        _ => Err(call.unknown_route()),
    }
}

async fn in_namespace(
    call: &Call<'_>,
    bucket: &TableBucket,
    levels: Vec<String>,
    path: &[&str],
) -> Result<Response> {
    match (call.parts.method.as_str(), path) {
        ("GET" | "HEAD", []) => namespaces::load(call, bucket, &levels).await,
        ("DELETE", []) => namespaces::drop(call, bucket, &levels).await,
        ("POST", ["properties"]) => namespaces::update(call, bucket, &levels).await,
        ("GET", ["functions"] | ["functions", _]) => {
            namespaces::functions(call, bucket, &levels, path.get(1).copied()).await
        }
        ("POST", ["register"]) => tables::register(call, bucket, levels).await,
        ("POST", ["register-view"]) => views::register(call, bucket, levels).await,
        ("GET", ["tables"]) => tables::list(call, Kind::Table, bucket, &levels).await,
        ("GET", ["views"]) => tables::list(call, Kind::View, bucket, &levels).await,
        ("POST", ["tables"]) => tables::create(call, bucket, levels).await,
        ("POST", ["views"]) => views::create(call, bucket, levels).await,
        (_, ["tables", table, rest @ ..]) => {
            on_table(call, bucket, &name_in_path(call, bucket, levels, table).await?, rest).await
        }
        (method, ["views", view]) => {
            let name = &name_in_path(call, bucket, levels, view).await?;
            match method {
                "GET" => views::load(call, bucket, name).await,
                "HEAD" => views::exists(call, bucket, name).await,
                "POST" => views::commit(call, bucket, name).await,
                "DELETE" => views::drop(call, bucket, name).await,
                _ => Err(call.unknown_route()),
            }
        }
        _ => Err(call.unknown_route()),
    }
}

async fn on_table(
    call: &Call<'_>,
    bucket: &TableBucket,
    name: &TableName,
    path: &[&str],
) -> Result<Response> {
    let scope = || Scope::requested(call, bucket, name, path.get(1).copied());
    match (call.parts.method.as_str(), path) {
        ("GET", []) => tables::load(call, bucket, name).await,
        ("HEAD", []) => tables::exists(call, bucket, name).await,
        ("POST", []) => commits::one(call, bucket, name).await,
        ("DELETE", []) => tables::drop(call, bucket, name).await,
        ("POST", ["unregister"]) => tables::unregister(call, bucket, name).await,
        ("POST", ["metrics"]) => tables::report_metrics(call, bucket, name).await,
        ("GET", ["credentials"] | ["staged", _, "credentials"]) => scope().await?.refresh(call).await,
        ("POST", ["sign"] | ["staged", _, "sign"]) => scope().await?.sign(call).await,
        ("POST", ["plan"]) => planning::submit(call, bucket, name).await,
        ("GET", ["plan", id]) => planning::fetch(call, bucket, name, id).await,
        ("DELETE", ["plan", _]) => planning::cancel(call, bucket, name).await,
        ("POST", ["tasks"]) => planning::tasks(call, bucket, name).await,
        _ => Err(call.unknown_route()),
    }
}

async fn config(call: &Call<'_>) -> Result<Response> {
    let bucket = warehouse(call, call.query.get("warehouse").unwrap_or_default()).await?;
    call.require_on_bucket("GetTableBucket", &bucket, None)?;
    let endpoints = ENDPOINTS.iter().flat_map(|(methods, path)| {
        methods.split(' ').map(move |method| format!("{method} /v1/{{prefix}}/{path}"))
    });
    ok(&json!({
        "defaults": vending::endpoint(call),
        "overrides": { "prefix": bucket.name },
        "endpoints": endpoints.collect::<Vec<_>>(),
        "idempotency-key-lifetime": format!("PT{}M", RECEIPT_LIFETIME.as_secs() / 60),
    }))
}

/// The table bucket that `text` names. With none it is `default`, which the root account's first use makes.
pub(crate) async fn warehouse(call: &Call<'_>, text: &str) -> Result<TableBucket> {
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
            match catalog
                .create_bucket(
                    name,
                    call.require_in_account("CreateTableBucket", name)?,
                    None,
                    Default::default(),
                )
                .await
            {
                Err(exists @ CatalogError::Exists(_)) => match catalog.bucket(name).await {
                    Err(CatalogError::NoSuchBucket(_)) => Err(exists.into()),
                    found => Ok(found?.record),
                },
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

async fn name_in_path(
    call: &Call<'_>,
    bucket: &TableBucket,
    namespace: Vec<String>,
    segment: &str,
) -> Result<TableName> {
    let (name, second) = readings(call, segment)?;
    let first = TableName { bucket: bucket.name.clone(), namespace, name };
    if let Some(second) = second.map(|name| TableName { name, ..first.clone() })
        && call.catalog().holder_of_name(&first).await?.is_none()
        && call.catalog().holder_of_name(&second).await?.is_some()
    {
        return Ok(second);
    }
    Ok(first)
}
