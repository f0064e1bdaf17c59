//! The AWS S3 Tables API. A nested namespace appears in it with its levels joined by dots.

mod buckets;
mod maintenance;
mod new_table;
mod records;
mod replication;
mod settings;
mod storage_class;
mod tables;

use nunatak_catalog::{TableBucket, TableName};
use serde_json::Value;

use crate::access::bucket_name;
use crate::{Call, Error, Kind, Request, Response, Result, TablesFront};

const MAX_PAGE: usize = 1000;

impl TablesFront {
    pub async fn handle_s3tables(&self, request: Request) -> Response {
        let commits =
            request.parts.method == "PUT" && request.parts.uri.path().ends_with("/metadata-location");
        let outcome = async { route(&self.authenticate(request).await?).await }.await;
        outcome.unwrap_or_else(|error| if commits { error.during_commit() } else { error }.to_s3tables())
    }
}

async fn route(call: &Call<'_>) -> Result<Response> {
    let segments = call.segments(0)?;
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let method = call.parts.method.as_str();
    let (kind, bucket, rest) = match (method, &segments[..]) {
        ("PUT", ["buckets"]) => return buckets::create(call).await,
        ("GET", ["buckets"]) => return buckets::list(call).await,
        (_, ["tag", arn]) => return settings::tags_of(call, method, arn).await,
        ("PUT", ["table-record-expiration"]) => return records::put(call).await,
        ("GET", ["table-record-expiration"]) => return records::get(call).await,
        ("GET", ["table-record-expiration-job-status"]) => return records::status(call).await,
        (_, ["table-bucket-replication"]) => return replication::of_bucket(call, method).await,
        (_, ["table-replication"]) => return replication::of_table(call, method).await,
        ("GET", ["replication-status"]) => return replication::status(call).await,
        ("GET", ["get-table"]) => return tables::get_by_query(call).await,
        (_, [kind @ ("buckets" | "namespaces" | "tables"), arn, rest @ ..])
            if !["rows", "channel"].contains(arn) =>
        {
            (*kind, &bucket_at(call, arn).await?, rest)
        }
        _ => return Err(call.unknown_route()),
    };
    let (name, rest) = match (method, kind, rest) {
        ("GET", "buckets", []) => return buckets::get(call, bucket),
        ("DELETE", "buckets", []) => return buckets::delete(call, bucket).await,
        ("GET", "buckets", ["maintenance"]) => return maintenance::get_of_bucket(call, bucket),
        ("PUT", "buckets", ["maintenance", job]) => {
            return maintenance::put_of_bucket(call, bucket, job).await;
        }
        (_, "buckets", ["policy"]) => return settings::policy(call, method, bucket, None).await,
        (_, "buckets", ["encryption"]) => return settings::bucket_encryption(call, method, bucket).await,
        (_, "buckets", ["metrics"]) => return settings::metrics(call, method, bucket).await,
        ("GET", "buckets", ["storage-class"]) => return storage_class::get_of_bucket(call, bucket).await,
        ("PUT", "buckets", ["storage-class"]) => return storage_class::put_of_bucket(call, bucket).await,
        ("PUT", "namespaces", []) => return buckets::create_namespace(call, bucket).await,
        ("GET", "namespaces", []) => return buckets::list_namespaces(call, bucket).await,
        ("GET", "namespaces", [name]) => return buckets::get_namespace(call, bucket, name).await,
        ("DELETE", "namespaces", [name]) => return buckets::delete_namespace(call, bucket, name).await,
        ("GET", "tables", []) => return tables::list(call, bucket).await,
        ("PUT", "tables", [namespace]) => return new_table::create(call, bucket, namespace).await,
        (_, "tables", [namespace, name, rest @ ..]) => {
            (&table_name(call, bucket, namespace, name).await, rest)
        }
        _ => return Err(call.unknown_route()),
    };
    match (method, rest) {
        ("GET", []) => tables::get(call, bucket, name).await,
        ("DELETE", []) => tables::delete(call, bucket, name).await,
        (_, ["policy"]) => settings::policy(call, method, bucket, Some(name)).await,
        ("GET", ["encryption"]) => settings::table_encryption(call, bucket, name).await,
        ("GET", ["storage-class"]) => storage_class::get_of_table(call, bucket, name).await,
        ("PUT", ["rename"]) => tables::rename(call, bucket, name).await,
        ("GET", ["metadata-location"]) => tables::get_metadata_location(call, bucket, name).await,
        ("PUT", ["metadata-location"]) => tables::update_metadata_location(call, bucket, name).await,
        ("GET", ["maintenance"]) => maintenance::get(call, bucket, name).await,
        ("PUT", ["maintenance", job]) => maintenance::put(call, bucket, name, job).await,
        ("GET", ["maintenance-job-status"]) => maintenance::status(call, bucket, name).await,
        _ => Err(call.unknown_route()),
    }
}

pub(crate) async fn bucket_at(call: &Call<'_>, arn: &str) -> Result<TableBucket> {
    if !arn.starts_with("arn:") {
        return Err(Error::invalid(format!("{arn} is not a table bucket's ARN")));
    }
    let bucket = call.catalog().bucket(bucket_name(arn)?).await?.record;
    if arn.split(':').nth(4).is_some_and(|account| account != bucket.owner) {
        return Err(Error::new(Kind::NoSuchBucket, format!("the table bucket {arn} does not exist")));
    }
    Ok(bucket)
}

pub(crate) async fn levels(call: &Call<'_>, bucket: &TableBucket, namespace: &str) -> Vec<String> {
    let whole = vec![namespace.to_owned()];
    if !namespace.contains('.') || call.catalog().namespace(&bucket.name, &whole).await.is_ok() {
        return whole;
    }
    namespace.split('.').map(Into::into).collect()
}

async fn table_name(call: &Call<'_>, bucket: &TableBucket, namespace: &str, name: &str) -> TableName {
    TableName {
        bucket: bucket.name.clone(),
        namespace: levels(call, bucket, namespace).await,
        name: name.into(),
    }
}

/// AWS's rule for the names that this API creates.
fn require_plain_name(name: &str) -> Result<()> {
    let is_plain =
        name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) && !name.starts_with('_');
    if is_plain {
        Ok(())
    } else {
        Err(Error::invalid(format!(
            "the name {name} may have only lower-case letters, digits and inner underscores"
        )))
    }
}

fn paging(call: &Call<'_>, size: &str) -> Result<(Option<Vec<u8>>, usize)> {
    call.paging("continuationToken", size, MAX_PAGE).map(|(after, limit)| (after, limit.min(MAX_PAGE)))
}

/// AWS's replies leave out what is not set.
fn ok(mut reply: Value) -> Result<Response> {
    reply.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    crate::call::ok(&reply)
}
