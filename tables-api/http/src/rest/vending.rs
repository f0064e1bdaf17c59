//! Giving a client access to one table's files: the S3 endpoint, and short-lived keys or remote signing.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nunatak_auth::sigv4::{self, ESCAPED};
use nunatak_auth::{SessionKeys, SessionTerms, TableGrant};
use nunatak_catalog::{Location, Table, TableBucket, TableName};
use nunatak_meta::Millis;
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::LEVEL_SEPARATOR;
use crate::access::READ_TABLE;
use crate::call::ok;
use crate::{Call, Error, Request, Response, Result};

type Config = BTreeMap<&'static str, String>;

#[derive(Serialize)]
pub struct Credential {
    prefix: String,
    config: Config,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StorageAccess {
    config: Config,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_credentials: Option<Vec<Credential>>,
}

pub fn own_url(call: &Call<'_>) -> String {
    call.front.settings.public_url.clone().unwrap_or_else(|| {
        // The caller is only told about itself, so a proxy's word can be taken here.
        let is_tls = call.caller.connection.is_tls || call.header("x-forwarded-proto") == Some("https");
        let host = call.header("host").or(call.parts.uri.authority().map(|authority| authority.as_str()));
        format!("{}://{}", if is_tls { "https" } else { "http" }, host.unwrap_or_default())
    })
}

pub fn endpoint(call: &Call<'_>) -> Config {
    let region = &call.front.settings.region;
    Config::from([
        ("s3.endpoint", own_url(call)),
        ("s3.path-style-access", "true".into()),
        ("s3.region", region.clone()),
        ("client.region", region.clone()),
    ])
}

/// The files that a caller has been found entitled to.
pub struct Scope {
    name: TableName,
    location: String,
    grant: TableGrant,
}

impl Scope {
    fn new(name: &TableName, location: &str, table: Option<&Table>, may_write: bool) -> Result<Self> {
        let place = Location::parse(location)?;
        let (table, is_assigned) =
            (table.map(|table| table.id.into_bytes()), place.is_assigned_in(&name.bucket));
        let grant =
            TableGrant { table, is_assigned, prefix: place.folder(), bucket: place.bucket, may_write };
        Ok(Self { name: name.clone(), location: location.into(), grant })
    }

    fn of(call: &Call<'_>, bucket: &TableBucket, table: &Table) -> Result<Self> {
        let may_write = call.require_on_table(&["PutTableData"], bucket, &table.name, Some(table)).is_ok();
        Self::new(&table.name, &table.location, Some(table), may_write)
    }

    /// For a route under a table, or under `staged/LOCATION`. Nothing is stored about a staged table, so the
    /// right to create it is checked afresh.
    pub async fn requested(
        call: &Call<'_>,
        bucket: &TableBucket,
        name: &TableName,
        staged: Option<&str>,
    ) -> Result<Self> {
        if let Some(location) = staged {
            let location =
                BASE64_URL_SAFE_NO_PAD.decode(location).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let location = location.ok_or_else(|| Error::invalid("the staged location is malformed"))?;
            if !call.catalog().table(name).await.is_ok_and(|table| table.location == location) {
                call.require_to_create(bucket, name)?;
                call.catalog().check_free(name, &location, &*call.rights).await?;
                return Self::new(name, &location, None, true);
            }
        }
        Self::of(call, bucket, &*call.table_for(READ_TABLE, bucket, name).await?)
    }

    /// Relative to the catalog's URI.
    fn route(&self, last: &str) -> String {
        let TableName { bucket, namespace, name } = &self.name;
        let [namespace, name] = [&namespace.join(&LEVEL_SEPARATOR.to_string()), name]
            .map(|text| utf8_percent_encode(text, ESCAPED).to_string());
        let staged = self.grant.table.map_or_else(
            || format!("staged/{}/", BASE64_URL_SAFE_NO_PAD.encode(&self.location)),
            |_| String::new(),
        );
        format!("v1/{bucket}/namespaces/{namespace}/tables/{name}/{staged}{last}")
    }

    async fn keys(&self, call: &Call<'_>) -> Result<SessionKeys> {
        let mut expires = call.caller.time + call.front.settings.token_lifetime.as_millis() as Millis;
        // Temporary keys give nothing that outlasts them. A bearer token can be renewed, so it need not bound these.
        if Request::bearer_token(&call.parts).is_none() {
            expires = expires.min(call.principal.expires().unwrap_or(expires));
        }
        let terms = SessionTerms { table: Some(self.grant.clone()), ..call.principal.terms_until(expires) };
        Ok(call.front.directory.issue_keys(&call.principal, &call.principal.user().name, terms).await?)
    }

    async fn vend(&self, call: &Call<'_>) -> Result<StorageAccess> {
        let (keys, mut config) = (self.keys(call).await?, endpoint(call));
        config.extend([
            ("s3.session-token-expires-at-ms", keys.principal.expires().unwrap_or_default().to_string()),
            ("s3.access-key-id", keys.access_key),
            ("s3.secret-access-key", keys.secret_key),
            ("s3.session-token", keys.token),
            ("client.refresh-credentials-endpoint", self.route("credentials")),
        ]);
        Ok(StorageAccess {
            config: config.clone(),
            storage_credentials: Some(vec![Credential { prefix: self.location.clone(), config }]),
        })
    }

    /// Keys unless the client asks otherwise. One that has keys of its own names neither kind.
    async fn delegate(&self, call: &Call<'_>) -> Result<Option<StorageAccess>> {
        match call.header("x-iceberg-access-delegation") {
            Some(kinds) if !kinds.contains("vended-credentials") => {
                Ok(kinds.contains("remote-signing").then(|| {
                    let (mut config, uri) = (endpoint(call), format!("{}/iceberg", own_url(call)));
                    config.extend([
                        ("s3.remote-signing-enabled", "true".into()),
                        ("s3.signer", "S3V4RestSigner".into()),
                    ]);
                    config.extend(["signer.uri", "s3.signer.uri"].map(|name| (name, uri.clone())));
                    config.extend(
                        ["signer.endpoint", "s3.signer.endpoint"].map(|name| (name, self.route("sign"))),
                    );
                    StorageAccess { config, storage_credentials: None }
                }))
            }
            _ => self.vend(call).await.map(Some),
        }
    }

    pub async fn refresh(&self, call: &Call<'_>) -> Result<Response> {
        ok(&json!({ "storage-credentials": self.vend(call).await?.storage_credentials }))
    }

    /// Signs with keys confined to the table, which the client never sees. S3 then refuses whatever lies outside.
    pub async fn sign(&self, call: &Call<'_>) -> Result<Response> {
        #[derive(Deserialize)]
        struct Body {
            region: String,
            uri: String,
            method: String,
            headers: BTreeMap<String, Vec<String>>,
        }
        let Body { region, uri, method, headers } = call.json()?;
        let mut request = http::Request::builder().method(&*method).uri(&uri);
        for (name, value) in
            headers.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)))
        {
            request = request.header(name, value);
        }
        let mut request = request
            .body(())
            .map_err(|error| Error::invalid(format!("the request to sign is malformed: {error}")))?
            .into_parts()
            .0;
        let keys = self.keys(call).await?;
        let signer = sigv4::Signer {
            access_key: &keys.access_key,
            secret_key: &keys.secret_key,
            token: Some(&keys.token),
            region: &region,
            service: "s3",
        };
        signer.sign(&mut request, None, call.caller.time)?;

        // Clients merge the reply into their own headers, so those keep the spelling that they came in.
        let mut signed = BTreeMap::<&str, Vec<_>>::new();
        for (name, value) in &request.headers {
            let spelled = headers
                .keys()
                .find(|sent| sent.eq_ignore_ascii_case(name.as_str()))
                .map_or(name.as_str(), String::as_str);
            signed.entry(spelled).or_default().push(String::from_utf8_lossy(value.as_bytes()));
        }
        let mut response = ok(&json!({ "uri": uri, "headers": signed }))?;
        response.headers_mut().insert("cache-control", http::HeaderValue::from_static("no-cache"));
        Ok(response)
    }
}

pub async fn for_table(
    call: &Call<'_>,
    bucket: &TableBucket,
    table: &Table,
) -> Result<Option<StorageAccess>> {
    let mut access = Scope::of(call, bucket, table)?.delegate(call).await?;
    // The keys also read imported files, but DuckDB uses keys only under the prefixes that come with them. A
    // refresh must not name these: Java takes exactly one credential there.
    if let Some(StorageAccess { config, storage_credentials: Some(credentials) }) = &mut access {
        let folders = call.front.ingest.source_folders(table).await?;
        credentials.extend(folders.into_iter().map(|prefix| Credential { prefix, config: config.clone() }));
    }
    Ok(access)
}

pub async fn for_staged(call: &Call<'_>, name: &TableName, location: &str) -> Result<Option<StorageAccess>> {
    Scope::new(name, location, None, true)?.delegate(call).await
}
