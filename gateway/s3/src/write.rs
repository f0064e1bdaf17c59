//! What PUT, POST, copy and multipart creation share: the new object's owner and attributes, and the right to
//! set them.

use std::collections::BTreeMap;

use nunatak_store::config::Ownership;
use nunatak_store::limits::MAX_KEY_BYTES;
use nunatak_store::{Attributes, EventKind, StorageClass, StoreError, Write};

use crate::access::{Subject, acls_are_disabled};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::{acl, conditions, lock, tags};

const MAX_USER_METADATA_BYTES: usize = 2 << 10;
const MAX_HEADER_BYTES: usize = 8 << 10;
const USER_METADATA: &str = "x-amz-meta-";
pub const STORED_HEADERS: [&str; 7] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
    "x-amz-website-redirect-location",
];

/// Header values are stored a character to a byte, so that any bytes come back as they were sent.
fn stored_form(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub fn wire_form(stored: &str) -> Vec<u8> {
    stored.chars().map(|character| character as u8).collect()
}

fn stored_headers(call: &Call) -> Result<BTreeMap<String, String>> {
    let (mut headers, mut user_bytes, mut all_bytes) = (BTreeMap::new(), 0, 0);
    for name in call.headers.keys().map(|name| name.as_str()) {
        let user_name = name.strip_prefix(USER_METADATA);
        if user_name.is_none() && !STORED_HEADERS.contains(&name) {
            continue;
        }
        let bytes =
            call.headers.get_all(name).iter().map(|value| value.as_bytes()).collect::<Vec<_>>().join(&b',');
        let mut value = stored_form(&bytes);
        if name == "content-encoding" {
            let codings: Vec<_> = value.split(',').filter(|coding| coding.trim() != "aws-chunked").collect();
            value = codings.join(",").trim().into();
        }
        user_bytes += user_name.map_or(0, |name| name.len() + bytes.len());
        all_bytes += name.len() + bytes.len();
        if user_name.is_some() || !value.is_empty() {
            headers.insert(name.into(), value);
        }
    }
    if user_bytes > MAX_USER_METADATA_BYTES {
        return Err(Error::new(400, "MetadataTooLarge", "user metadata is larger than 2 KB"));
    }
    if all_bytes > MAX_HEADER_BYTES {
        return Err(Error::new(
            400,
            "RequestHeaderSectionTooLarge",
            "the object's headers are larger than 8 KB",
        ));
    }
    Ok(headers)
}

fn storage_class(call: &Call) -> Result<Option<StorageClass>> {
    let Some(name) = call.header("x-amz-storage-class").filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let unknown = || Error::new(400, "InvalidStorageClass", format!("{name} is not a storage class"));
    StorageClass::parse(name).map(Some).ok_or_else(unknown)
}

/// Authorizes the write and describes it.
pub async fn prepare(call: &Call, event: EventKind) -> Result<Write> {
    prepare_with_tags(call, event, tags::from_header(call)?).await
}

pub async fn prepare_with_tags(
    call: &Call,
    event: EventKind,
    tags: BTreeMap<String, String>,
) -> Result<Write> {
    let bucket = call.bucket()?;
    let subject = Subject { request_tags: Some(&tags), ..Subject::new(bucket, &call.key) };
    call.require("s3:PutObject", subject)?;
    if call.key.len() > MAX_KEY_BYTES {
        return Err(StoreError::KeyTooLong.into());
    }
    bucket.require_writable()?;
    let class = storage_class(call)?;

    let hands_over = call.header("x-amz-acl") == Some("bucket-owner-full-control");
    let owner = match (bucket.config.ownership, call.caller.account()) {
        (Some(Ownership::BucketOwnerEnforced), _) | (_, None) => &bucket.owner,
        (Some(Ownership::BucketOwnerPreferred), _) if hands_over => &bucket.owner,
        (_, Some(writer)) => writer,
    };
    let mut acl = acl::from_headers(call, owner, &bucket.owner).await?;
    if acls_are_disabled(bucket) && acl::names_others(acl.take().as_ref(), &[owner]) {
        return Err(acl::not_supported());
    }
    acl::require_not_blocked(&bucket.config, acl.as_deref().unwrap_or_default())?;
    let (retention, legal_hold) = lock::from_headers(call)?;
    let settings = [
        ("s3:PutObjectAcl", acl::names_others(acl.as_ref(), &[owner, &bucket.owner])),
        ("s3:PutObjectTagging", !tags.is_empty()),
    ];
    for (action, _) in settings.into_iter().filter(|(_, is_set)| *is_set) {
        call.require_with_write(action, subject)?;
    }
    if let Some(retention) = retention {
        lock::require_retention_right(call, subject, Some(retention))?;
    }
    if legal_hold.is_some() {
        call.require("s3:PutObjectLegalHold", subject)?;
    }
    Ok(Write {
        owner: owner.into(),
        attributes: Attributes { headers: stored_headers(call)?, tags, acl, retention, legal_hold, class },
        conditions: conditions::for_write(call),
        event,
        origin: call.origin(),
        pin: None,
    })
}
