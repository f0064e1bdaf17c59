//! Server-side scan planning. A plan is complete in its first reply and nothing is stored: its id is the
//! request with its snapshot fixed, so fetching it plans again.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nunatak_catalog::{Loaded, TableBucket, TableName};
use nunatak_scan::ScanRequest;
use serde_json::json;

use super::vending;
use crate::access::READ_TABLE;
use crate::call::{no_content, ok};
use crate::{Call, Error, Kind, Response, Result};

/// An id travels in a URL. A request with a longer filter gets one that cannot be fetched again.
const MAX_ID_BYTES: usize = 4096;

async fn load(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Loaded> {
    Ok(call.catalog().load(call.table_for(READ_TABLE, bucket, name).await?).await?)
}

async fn reply(
    call: &Call<'_>,
    bucket: &TableBucket,
    loaded: &Loaded,
    request: &ScanRequest,
    id: Option<String>,
) -> Result<Response> {
    let mut plan = nunatak_scan::plan(call.catalog(), &loaded.metadata, request).await?;
    // PyIceberg refuses a partition that holds a null, which Java needs.
    if call.header("user-agent").is_some_and(|agent| agent.starts_with("PyIceberg")) {
        nunatak_scan::omit_null_partitions(&mut plan);
    }
    plan["status"] = json!("completed");
    id.into_iter().for_each(|id| plan["plan-id"] = json!(id));
    if let Some(credentials) =
        vending::for_table(call, bucket, &loaded.table).await?.and_then(|access| access.storage_credentials)
    {
        plan["storage-credentials"] = json!(credentials);
    }
    ok(&plan)
}

pub async fn submit(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let (loaded, mut request) = (load(call, bucket, name).await?, call.json::<ScanRequest>()?);
    request.pin(&loaded.metadata);
    let id =
        Some(BASE64_URL_SAFE_NO_PAD.encode(json!(request).to_string())).filter(|id| id.len() <= MAX_ID_BYTES);
    reply(call, bucket, &loaded, &request, Some(id.unwrap_or_else(|| call.catalog().new_uuid().to_string())))
        .await
}

fn request_in(id: &str) -> Result<ScanRequest> {
    let request = BASE64_URL_SAFE_NO_PAD.decode(id).ok().and_then(|json| serde_json::from_slice(&json).ok());
    request.ok_or_else(|| Error::new(Kind::NoSuchPlan, "The plan does not exist"))
}

pub async fn fetch(call: &Call<'_>, bucket: &TableBucket, name: &TableName, id: &str) -> Result<Response> {
    reply(call, bucket, &load(call, bucket, name).await?, &request_in(id)?, None).await
}

pub async fn cancel(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    call.table_for(READ_TABLE, bucket, name).await.and(no_content())
}

pub async fn tasks(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    call.table_for(READ_TABLE, bucket, name).await?;
    Err(Error::new(
        Kind::NoSuchPlanTask,
        "The plan task does not exist: plans here have all their files in the first reply",
    ))
}
