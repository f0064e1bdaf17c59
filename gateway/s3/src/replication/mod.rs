//! Bucket replication: its configuration, the sending of versions, and the marks on those that arrive.

pub mod configuration;
mod lane;
mod pace;
mod peer;
mod send;

use http::{HeaderMap, Method};
use nunatak_store::config::Versioning;
use nunatak_store::replication::Mark;
use nunatak_store::{Bucket, Object};

use crate::access::Subject;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::SetHeader;

/// Carries a [`Mark`]. A signature covers every parameter, and S3 ignores those that start with `x-`.
const MARK: &str = "x-nunatak-replica";
const STATUS: &str = "x-amz-replication-status";

/// Refuses a request that marks a replica without the right to.
pub fn authorize(call: &Call) -> Result<()> {
    let Some(text) = call.query.get(MARK) else { return Ok(()) };
    let bucket = call.bucket()?;
    let is_delete =
        call.method == Method::DELETE && !call.query.has("tagging") && !call.query.has("uploadId");
    let action = if is_delete { "s3:ReplicateDelete" } else { "s3:ReplicateObject" };
    call.require(action, Subject::new(bucket, &call.key))?;
    // Version 2 leaves the parameter unsigned, so the holder of a presigned URL could add it.
    if call.key.is_empty() || !call.signing.is_some_and(|signing| signing.is_v4) {
        return Err(Error::request(format!("{MARK} needs an object's key and Signature Version 4")));
    }
    if Mark::parse(text).is_none() {
        return Err(Error::argument(format!("{MARK} is malformed")));
    }
    if bucket.config.versioning != Versioning::Enabled {
        return Err(Error::new(
            409,
            "InvalidBucketState",
            "a replica needs a bucket with versioning enabled",
        ));
    }
    Ok(())
}

/// Of a request that has passed [`authorize`].
pub fn mark(call: &Call) -> Option<Mark> {
    Mark::parse(call.query.get(MARK)?)
}

pub fn describe(headers: &mut HeaderMap, bucket: &Bucket, object: &Object) {
    if let Some(status) = object.replication_status(&bucket.config) {
        headers.set(STATUS, status.name());
    }
}
