//! The demo's table bucket, through the S3 Tables API and S3. A tag that it is created with marks it.

use anyhow::{Context, Result, bail, ensure};
use http::{Method, StatusCode};
use nunatak_auth::sigv4::ESCAPED;
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use crate::client::Api;
use crate::client::output::{items, text};

const TAG: &str = "nunatak-demo";

pub struct Bucket<'a> {
    api: &'a Api,
    /// These are escaped.
    name: String,
    arn: String,
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Gives the reply's JSON, if it has any. What is to be deleted may be missing.
async fn call(
    api: &Api,
    service: &str,
    method: Method,
    target: &str,
    headers: &[(&str, &str)],
    body: Vec<u8>,
) -> Result<Value> {
    let is_delete = method == Method::DELETE;
    let request = api.signed_for(service, method, target, headers, &body)?;
    let response = api.respond_to(request.body(body)).await?;
    let (status, reply) = (response.status(), response.text().await?);
    let parsed: Value = serde_json::from_str(&reply).unwrap_or_default();
    if status.is_success() || is_delete && status == StatusCode::NOT_FOUND {
        return Ok(parsed);
    }
    let in_xml = reply.split_once("<Message>").and_then(|(_, rest)| rest.split_once("</Message>"));
    match parsed["message"].as_str().or(in_xml.map(|(message, _)| message)) {
        Some(cause) => bail!("{cause}"),
        None => bail!("the server answered {status}"),
    }
}

async fn call_tables(api: &Api, method: Method, target: &str, body: Option<Value>) -> Result<Value> {
    let body = body.map(|body| body.to_string()).unwrap_or_default();
    call(api, "s3tables", method, target, &[], body.into_bytes()).await
}

impl<'a> Bucket<'a> {
    /// Fails if a table bucket of this name is not the demo's.
    pub async fn find(api: &'a Api, name: &str) -> Result<Option<Self>> {
        let target = format!("/buckets?prefix={}", escaped(name));
        let listed = call_tables(api, Method::GET, &target, None).await?;
        let found = items(&listed["tableBuckets"]).find(|bucket| bucket["name"] == name);
        let Some(arn) = found.map(|bucket| escaped(&text(&bucket["arn"]))) else { return Ok(None) };
        let tagged = call_tables(api, Method::GET, &format!("/tag/{arn}"), None).await?;
        ensure!(
            tagged["tags"][TAG] == "true",
            "the table bucket {name} was not made by the demo; name another with --bucket"
        );
        Ok(Some(Self { api, name: escaped(name), arn }))
    }

    pub async fn create(api: &'a Api, name: &str) -> Result<Self> {
        let request = json!({ "name": name, "tags": { TAG: "true" } });
        let created = call_tables(api, Method::PUT, "/buckets", Some(request)).await;
        let created = created.with_context(|| format!("cannot create the table bucket {name}"))?;
        Ok(Self { api, name: escaped(name), arn: escaped(&text(&created["arn"])) })
    }

    pub async fn put(&self, key: &str, class: &str, body: Vec<u8>) -> Result<()> {
        let (target, headers) = (format!("/{}/{key}", self.name), [("x-amz-storage-class", class)]);
        call(self.api, "s3", Method::PUT, &target, &headers, body).await.map(drop)
    }

    /// Anything else that has been put into the bucket stays, and keeps the bucket.
    pub async fn remove(&self, tables: &[(&str, &str)], keys: &[&str]) -> Result<()> {
        let Self { api, name, arn } = self;
        for key in keys {
            call(api, "s3", Method::DELETE, &format!("/{name}/{key}"), &[], Vec::new()).await?;
        }
        let mut targets = Vec::new();
        for (namespace, table) in tables {
            targets.push(format!("/tables/{arn}/{namespace}/{table}"));
        }
        for (namespace, _) in tables {
            targets.push(format!("/namespaces/{arn}/{namespace}"));
        }
        targets.push(format!("/buckets/{arn}"));
        for target in targets {
            call_tables(api, Method::DELETE, &target, None).await?;
        }
        Ok(())
    }
}
