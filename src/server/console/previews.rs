//! The first rows of a Parquet object or of a table, for a caller who could read the same bytes through S3.

use nunatak_auth::Caller;
use nunatak_maintenance::Sample;
use nunatak_s3::S3Front;
use nunatak_store::Object;
use nunatak_tables_http::{Call, Error, Kind, Result};
use serde_json::Value;

fn row_limit(call: &Call<'_>) -> Result<usize> {
    let limit = call.query.get("rows").map_or(Some(Sample::MAX_ROWS), |text| text.parse().ok());
    let limit = limit.filter(|limit| (1..=Sample::MAX_ROWS).contains(limit));
    limit.ok_or_else(|| Error::invalid(format!("rows is a number from 1 to {}", Sample::MAX_ROWS)))
}

async fn readable(
    s3: &S3Front,
    caller: &Caller,
    bucket: &str,
    key: &str,
    version: Option<&str>,
) -> Result<Object> {
    s3.readable(caller, bucket, key, version).await.map_err(|(status, message)| {
        let kind = match status.as_u16() {
            403 => Kind::Forbidden,
            404 => Kind::NotFound,
            400..500 => Kind::Invalid,
            503 => Kind::Unavailable,
            _ => Kind::Internal,
        };
        Error::new(kind, message)
    })
}

pub async fn object(call: &Call<'_>, s3: &S3Front) -> Result<Value> {
    let required = |name: &str| {
        let value = call.query.get(name).filter(|value| !value.is_empty()).map(String::from);
        value.ok_or_else(|| Error::invalid(format!("the parameter {name} is missing")))
    };
    let (bucket, key, limit) = (required("bucket")?, required("key")?, row_limit(call)?);
    let object = readable(s3, &call.caller, &bucket, &key, call.query.get("version")).await?;
    Ok(call.front.maintenance.preview(object, limit).await?)
}

pub async fn table(call: &Call<'_>, s3: &S3Front, name: &str) -> Result<Value> {
    let (maintenance, limit) = (&call.front.maintenance, row_limit(call)?);
    let (table, reader) = Box::pin(call.table_and_reader(name)).await?;
    let snapshot = match call.query.get("snapshot_id") {
        None => None,
        Some(id) => {
            let found = id.parse::<i64>().ok().and_then(|id| table.metadata.snapshot(id));
            Some(found.ok_or_else(|| Error::invalid(format!("the table {name} has no snapshot {id}")))?)
        }
    };
    let sample = Box::pin(maintenance.choose_sample(&table, snapshot, limit)).await?;
    for path in sample.paths() {
        let location = call.front.catalog.files().find(&path).await?.location;
        readable(s3, &reader, &location.bucket, &location.key, None).await?;
    }
    Ok(maintenance.read_sample(sample).await?)
}
