//! Handing a client the S3 endpoint, and short-lived keys that reach one table.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nunatak_auth::sigv4::ESCAPED;
use nunatak_auth::{SessionTerms, TableGrant};
use nunatak_catalog::{Location, Table, TableBucket, TableName};
use nunatak_meta::Millis;
use percent_encoding::utf8_percent_encode;
use serde::Serialize;
use serde_json::json;

use super::LEVEL_SEPARATOR;
use crate::access::READ_TABLE;
use crate::call::ok;
use crate::{Call, Error, Request, Response, Result};

type Config = BTreeMap<&'static str, String>;

#[derive(Serialize)]
struct Credential {
    prefix: String,
    config: Config,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StorageAccess {
    config: Config,
    storage_credentials: [Credential; 1],
}

pub fn endpoint(call: &Call<'_>) -> Config {
    let settings = &call.front.settings;
    let called = || {
        // The caller is only told about itself, so a proxy's word can be taken here.
        let is_tls = call.caller.connection.is_tls || call.header("x-forwarded-proto") == Some("https");
        let host = call.header("host").or(call.parts.uri.authority().map(|authority| authority.as_str()));
        format!("{}://{}", if is_tls { "https" } else { "http" }, host.unwrap_or_default())
    };
    Config::from([
        ("s3.endpoint", settings.public_url.clone().unwrap_or_else(called)),
        ("s3.path-style-access", "true".into()),
        ("s3.region", settings.region.clone()),
        ("client.region", settings.region.clone()),
    ])
}

/// A client that has keys of its own says so by asking for any other kind of delegation.
pub fn is_wanted(call: &Call<'_>) -> bool {
    call.header("x-iceberg-access-delegation").is_none_or(|kinds| kinds.contains("vended-credentials"))
}

/// `table` is `None` for a staged one.
async fn vend(
    call: &Call<'_>,
    name: &TableName,
    location: &str,
    table: Option<&Table>,
    may_write: bool,
) -> Result<StorageAccess> {
    let place = Location::parse(location)?;
    let mut expires = call.caller.time + call.front.settings.token_lifetime.as_millis() as Millis;
    // Temporary keys give nothing that outlasts them. A bearer token can be renewed, so it need not bound these.
    if Request::bearer_token(&call.parts).is_none() {
        expires = expires.min(call.principal.expires().unwrap_or(expires));
    }
    let grant = TableGrant {
        table: table.map(|table| table.id.into_bytes()),
        is_assigned: place.is_assigned_in(&name.bucket),
        prefix: place.folder(),
        bucket: place.bucket,
        may_write,
    };
    let terms = SessionTerms { table: Some(grant), ..call.principal.terms_until(expires) };
    let keys = call.front.directory.issue_keys(&call.principal, &call.principal.user().name, terms).await?;

    let mut config = endpoint(call);
    config.extend([
        ("s3.access-key-id", keys.access_key),
        ("s3.secret-access-key", keys.secret_key),
        ("s3.session-token", keys.token),
        ("s3.session-token-expires-at-ms", expires.to_string()),
    ]);
    let [namespace, escaped_name] = [&name.namespace.join(&LEVEL_SEPARATOR.to_string()), &name.name]
        .map(|text| utf8_percent_encode(text, ESCAPED).to_string());
    let route = table.map_or_else(
        || format!("staged-credentials/{}", BASE64_URL_SAFE_NO_PAD.encode(location)),
        |_| "credentials".into(),
    );
    config.insert(
        "client.refresh-credentials-endpoint",
        format!("v1/{}/namespaces/{namespace}/tables/{escaped_name}/{route}", name.bucket),
    );
    Ok(StorageAccess {
        config: config.clone(),
        storage_credentials: [Credential { prefix: location.into(), config }],
    })
}

pub async fn for_table(call: &Call<'_>, bucket: &TableBucket, table: &Table) -> Result<StorageAccess> {
    let may_write = call.require_on_table(&["PutTableData"], bucket, &table.name, Some(table.id)).is_ok();
    vend(call, &table.name, &table.location, Some(table), may_write).await
}

pub async fn for_staged(call: &Call<'_>, name: &TableName, location: &str) -> Result<StorageAccess> {
    vend(call, name, location, None, true).await
}

/// For a creation that outlasts its keys. Nothing is stored about a staged table, so it is checked afresh.
pub async fn refresh_staged(
    call: &Call<'_>,
    bucket: &TableBucket,
    name: &TableName,
    location: &str,
) -> Result<Response> {
    let location =
        BASE64_URL_SAFE_NO_PAD.decode(location).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let location = location.ok_or_else(|| Error::invalid("the staged location is malformed"))?;
    match call.catalog().table(name).await {
        Ok(table) if table.location == location => return refresh(call, bucket, name).await,
        _ => call.require_to_create(bucket, name)?,
    }
    call.catalog().check_free(name, &location, call).await?;
    ok(&json!({ "storage-credentials": for_staged(call, name, &location).await?.storage_credentials }))
}

pub async fn refresh(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let access = for_table(call, bucket, &*call.table_for(READ_TABLE, bucket, name).await?).await?;
    ok(&json!({ "storage-credentials": access.storage_credentials }))
}
