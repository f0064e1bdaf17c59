//! Policies, tags, encryption and metrics configuration.

use nunatak_auth::policy::{Kind as PolicyKind, Policy};
use nunatak_catalog::census::MAX_METERED_BUCKETS;
use nunatak_catalog::{Table, TableBucket, TableName};
use nunatak_store::config::BucketConfig;
use nunatak_store::{KeySource, StoreError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{bucket_at, ok, tables};
use crate::access::{Subject, Tags};
use crate::call::no_content;
use crate::{Call, Error, Kind, Response, Result, tags};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    sse_algorithm: String,
    kms_key_arn: Option<String>,
}

/// The request's `encryptionConfiguration`, once its key is known to exist.
pub async fn requested_encryption(call: &Call<'_>) -> Result<Option<KeySource>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        encryption_configuration: Option<Encryption>,
    }
    let Some(Encryption { sse_algorithm, kms_key_arn }) = call.json::<Body>()?.encryption_configuration
    else {
        return Ok(None);
    };
    let source = match (&*sse_algorithm, kms_key_arn) {
        ("AES256", None) => KeySource::Managed,
        ("aws:kms", key_id @ Some(_)) => KeySource::Kms { key_id, context: None, bucket_key: false },
        _ => return Err(Error::invalid("the encryption is AES256, or aws:kms with a kmsKeyArn")),
    };
    call.catalog().store().new_data_key(Some(&source), None).await?;
    Ok(Some(source))
}

fn missing(what: &str) -> Error {
    Error::new(Kind::NotFound, format!("there is no {what}"))
}

fn describe_encryption(source: Option<&KeySource>) -> Result<Response> {
    let configuration = match source.ok_or_else(|| missing("encryption configuration"))? {
        KeySource::Kms { key_id, .. } => json!({ "sseAlgorithm": "aws:kms", "kmsKeyArn": key_id }),
        _ => json!({ "sseAlgorithm": "AES256" }),
    };
    ok(json!({ "encryptionConfiguration": configuration }))
}

/// The default of the S3 bucket that holds the files.
pub async fn bucket_encryption(call: &Call<'_>, method: &str, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket(&action(method, "TableBucketEncryption")?, bucket, None)?;
    let store = call.catalog().store();
    let objects = store.bucket(&bucket.name).await?;
    let source = match method {
        "GET" => return describe_encryption(objects.config.encryption.as_ref()),
        "PUT" => Some(
            requested_encryption(call)
                .await?
                .ok_or_else(|| Error::invalid("encryptionConfiguration is missing"))?,
        ),
        _ => None,
    };
    let set = |config: &mut BucketConfig| {
        config.encryption.clone_from(&source);
        Ok::<_, StoreError>(())
    };
    store.configure_bucket(&objects, set).await?;
    done(method)
}

pub async fn table_encryption(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let table = call.table_for(&["GetTableEncryption"], bucket, name).await?;
    let objects = call.catalog().store().bucket(&bucket.name).await?;
    describe_encryption(table.encryption.as_ref().or(objects.config.encryption.as_ref()))
}

fn action(method: &str, setting: &str) -> Result<String> {
    match method {
        "GET" => Ok(format!("Get{setting}")),
        "PUT" => Ok(format!("Put{setting}")),
        "DELETE" => Ok(format!("Delete{setting}")),
        _ => Err(Error::not_implemented(format_args!("{method} of a {setting}"))),
    }
}

fn done(method: &str) -> Result<Response> {
    if method == "PUT" { ok(json!({})) } else { no_content() }
}

/// Of a table, or else of its table bucket.
pub async fn policy(
    call: &Call<'_>,
    method: &str,
    bucket: &TableBucket,
    name: Option<&TableName>,
) -> Result<Response> {
    let action = action(method, if name.is_some() { "TablePolicy" } else { "TableBucketPolicy" })?;
    let table = match name {
        Some(name) if call.principal.is_root_of(&bucket.owner) => {
            Some(call.catalog().table(name).await?.record)
        }
        Some(name) => Some(call.table_for(&[&action], bucket, name).await?.record),
        None => call.require_for_policy(&action, Subject::bucket(bucket)).map(|()| None)?,
    };
    let text = match method {
        "GET" => {
            let text = table.as_ref().map_or(&bucket.policy, |table| &table.policy);
            return ok(json!({ "resourcePolicy": text.as_ref().ok_or_else(|| missing("policy"))? }));
        }
        "PUT" => Some(call.json::<Value>()?["resourcePolicy"].as_str().unwrap_or_default().to_owned()),
        _ => None,
    };
    let parsed = text.as_ref().map(|text| Policy::parse(text, PolicyKind::Resource)).transpose();
    parsed.map_err(|error| Error::invalid(format!("the policy is malformed: {error}")))?;
    let set = |policy: &mut Option<String>| {
        policy.clone_from(&text);
        Ok(())
    };
    match table {
        Some(table) => call.catalog().update_table(&table, |table| set(&mut table.policy)).await?,
        None => call.catalog().update_bucket(&bucket.name, |bucket| set(&mut bucket.policy)).await?,
    }
    done(method)
}

/// While a table bucket has one, it has series of its own, and its requests and its engines' reports are logged.
pub async fn metrics(call: &Call<'_>, method: &str, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket(&action(method, "TableBucketMetricsConfiguration")?, bucket, None)?;
    if method == "GET" {
        let id = bucket.metrics.ok_or_else(|| missing("metrics configuration"))?;
        return ok(json!({ "tableBucketARN": call.arn(&bucket.owner, &bucket.name), "id": id }));
    }
    if method == "PUT"
        && bucket.metrics.is_none()
        && call.catalog().metered_buckets().await?.len() >= MAX_METERED_BUCKETS
    {
        return Err(Error::invalid(format!("at most {MAX_METERED_BUCKETS} table buckets can have metrics")));
    }
    let id = (method == "PUT").then(|| bucket.metrics.unwrap_or_else(|| call.catalog().new_uuid()));
    let set = |bucket: &mut TableBucket| {
        bucket.metrics = id;
        Ok(())
    };
    call.catalog().update_bucket(&bucket.name, set).await?;
    no_content()
}

/// The tags of a creation, which need the right to tag.
pub fn requested_tags(call: &Call<'_>) -> Result<Tags> {
    #[derive(Deserialize)]
    struct Body {
        tags: Option<Tags>,
    }
    Ok(tags::checked(call.json::<Body>()?.tags)?)
}

pub async fn tags_of(call: &Call<'_>, method: &str, arn: &str) -> Result<Response> {
    let (bucket, table): (TableBucket, Option<Table>) = match arn.contains("/table/") {
        true => tables::by_arn(call, arn).await.map(|(bucket, table)| (bucket, Some(table)))?,
        false => (bucket_at(call, arn).await?, None),
    };
    let set = if method == "POST" { requested_tags(call)? } else { Tags::new() };
    let remove: Vec<_> = call
        .query
        .0
        .iter()
        .filter(|(name, _)| name == "tagKeys" && method == "DELETE")
        .map(|(_, key)| key.clone())
        .collect();
    let named = tags::named(&set, &remove);
    let subject = table
        .as_ref()
        .map_or(Subject::bucket(&bucket), |table| Subject::named(&bucket, &table.name, Some(table)));
    let action = match method {
        "GET" => "ListTagsForResource",
        "POST" => "TagResource",
        "DELETE" => "UntagResource",
        _ => return Err(call.unknown_route()),
    };
    call.require(&[action], Subject { request_tags: Some(&named), ..subject })?;
    match &table {
        _ if method == "GET" => {
            return ok(json!({ "tags": table.as_ref().map_or(&bucket.tags, |table| &table.tags) }));
        }
        Some(table) => {
            call.catalog().update_table(table, |table| tags::change(&mut table.tags, &set, &remove)).await?
        }
        None => {
            call.catalog()
                .update_bucket(&bucket.name, |bucket| tags::change(&mut bucket.tags, &set, &remove))
                .await?
        }
    }
    if method == "POST" { ok(json!({})) } else { no_content() }
}
