//! PutObject, and receiving any body.

use http::{HeaderMap, StatusCode};
use nunatak_auth::{AuthError, RequestBody};
use nunatak_store::limits::MAX_BODY_BYTES;
use nunatak_store::{Algorithm, Content, DataKey, EventKind, Object, StoreError};
use s3s::Body;

use crate::call::{Call, set_new_version};
use crate::checksums::{self, Claims};
use crate::error::{Error, Result};
use crate::reply::{Response, SetHeader, quoted, respond};
use crate::{encryption, lifecycle, write};

fn declared_length(call: &Call) -> Result<Option<u64>> {
    let length =
        call.number_header(if call.is_chunked { "x-amz-decoded-content-length" } else { "content-length" })?;
    let is_streamed = !call.is_chunked && call.headers.contains_key("transfer-encoding");
    match length {
        Some(length) if length > MAX_BODY_BYTES => Err(StoreError::TooLarge(MAX_BODY_BYTES).into()),
        None if !is_streamed => {
            Err(Error::new(411, "MissingContentLength", "the request does not state its length"))
        }
        length => Ok(length),
    }
}

/// Takes in the body and checks its length, signature and digests. On any failure nothing is stored.
pub async fn receive(
    call: &Call,
    body: &mut RequestBody,
    claims: &Claims,
    algorithms: &[Algorithm],
    key: Option<DataKey>,
) -> Result<Content> {
    let length = declared_length(call)?;
    let wrong_length = || AuthError::IncompleteBody("its length is not the one stated");
    let (mut writer, mut received) = (call.store().body_writer(algorithms, key), 0);
    writer.expect_bytes(length.unwrap_or_default());
    while let Some(piece) = body.next().await? {
        received += piece.len() as u64;
        match length {
            Some(length) if received > length => return Err(wrong_length().into()),
            _ if received > MAX_BODY_BYTES => return Err(StoreError::TooLarge(MAX_BODY_BYTES).into()),
            _ => writer.write(&piece).await?,
        }
    }
    if length.is_some_and(|length| length != received) {
        return Err(wrong_length().into());
    }
    let content = writer.finish().await?;
    claims.verify(Some(body), &content.md5, &content.checksums)?;
    Ok(content)
}

/// The headers that answer the creation of an object.
pub fn created(call: &Call, object: &Object) -> HeaderMap {
    let mut headers = HeaderMap::new();
    set_new_version(&mut headers, object.summary.version_id());
    lifecycle::describe_expiry(call, &mut headers, object);
    encryption::describe(call, &mut headers, object.detail.encryption.as_ref());
    headers
}

/// As [`created`], for the operations that also state the content in headers.
pub fn stored(call: &Call, object: &Object) -> HeaderMap {
    let mut headers = created(call, object);
    headers.set("etag", quoted(&object.summary.etag));
    if let Some(checksum) = &object.summary.checksum {
        checksums::set_value(&mut headers, checksum);
        checksums::set_kind(&mut headers, checksum);
    }
    headers
}

pub async fn object(call: &Call, body: &mut RequestBody) -> Result<Response> {
    let write = write::prepare(call, EventKind::Put).await?;
    let (claims, key) = (Claims::of(call)?, encryption::new_key(call).await?);
    let content =
        receive(call, body, &claims, &[claims.algorithm.unwrap_or(Algorithm::DEFAULT)], key).await?;
    let object = call.store().put(call.bucket()?, &call.key, content, &write).await?;
    Ok(respond(StatusCode::OK, stored(call, &object), Body::empty()))
}
