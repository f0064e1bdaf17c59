//! GetObject and HeadObject.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use nunatak_store::limits::MAX_PARTS;
use nunatak_store::{Checksum, DataKey, Object, StoreError};
use s3s::Body;

use crate::access::{GET_OBJECT, Subject};
use crate::call::{Call, shown_version};
use crate::conditions::{self, Verdict};
use crate::error::{Error, Result};
use crate::reply::{Response, SetHeader, http_time, quoted, respond};
use crate::{checksums, encryption, lifecycle, lock, replication, restore, write};

/// The bytes that a request selects, and their checksum if one is stored for exactly them.
struct Selection<'a> {
    range: Range<u64>,
    is_partial: bool,
    checksum: Option<&'a Checksum>,
}

pub fn part_number(call: &Call) -> Result<Option<u32>> {
    match call.number_parameter("partNumber")? {
        Some(number) if !(1..=MAX_PARTS).contains(&number) => {
            Err(Error::argument("partNumber is from 1 to 10000"))
        }
        number => Ok(number),
    }
}

fn select<'a>(call: &Call, object: &'a Object) -> Result<Selection<'a>> {
    let (size, parts) = (object.summary.size, &object.detail.parts);
    let whole = Selection { range: 0..size, is_partial: false, checksum: object.summary.checksum.as_ref() };
    // HTTP says to ignore a range that is malformed, and allows it for several ranges.
    let range = call.header("range").and_then(|range| s3s::dto::Range::parse(range).ok());
    match (part_number(call)?, range) {
        (Some(_), Some(_)) => Err(Error::request("a request has a range or a part number, not both")),
        (Some(1), None) if parts.is_empty() => Ok(Selection { is_partial: size > 0, ..whole }),
        (Some(number), None) => {
            let missing = || Error::new(416, "InvalidPartNumber", "the object has fewer parts");
            let part = parts.get(number as usize - 1).ok_or_else(missing)?;
            let start = parts[..number as usize - 1].iter().map(|part| part.size).sum();
            Ok(Selection {
                range: start..start + part.size,
                is_partial: part.size > 0,
                checksum: part.checksum.as_ref(),
            })
        }
        (None, Some(range)) if is_range_current(call, object) => match range.check(size) {
            Ok(range) if !range.is_empty() => Ok(Selection { range, is_partial: true, checksum: None }),
            _ => {
                let mut headers = HeaderMap::new();
                headers.set("content-range", format_args!("bytes */{size}"));
                Err(Error::new(416, "InvalidRange", "the range is outside the object").with_headers(headers))
            }
        },
        (None, _) => Ok(whole),
    }
}

/// A download that resumes on a changed object gets all of it.
fn is_range_current(call: &Call, object: &Object) -> bool {
    call.header("if-range").is_none_or(|validator| match conditions::parse_http_time(validator) {
        Some(time) => time / 1000 == object.summary.modified / 1000,
        None => validator.trim_matches('"') == object.summary.etag,
    })
}

fn apply_overrides(call: &Call, headers: &mut HeaderMap) -> Result<()> {
    for (name, value) in &call.query.0 {
        let overridden = name.strip_prefix("response-");
        let Some(name) = write::STORED_HEADERS[..6].iter().find(|name| Some(**name) == overridden) else {
            continue;
        };
        if call.caller.principal.is_none() {
            return Err(Error::request("an anonymous request cannot override response headers"));
        }
        let invalid = |_| Error::argument(format!("response-{name} cannot be a header"));
        headers.insert(*name, HeaderValue::try_from(value).map_err(invalid)?);
    }
    Ok(())
}

pub async fn object(call: &Call) -> Result<Response> {
    let (bucket, object) = (call.bucket()?, call.object_for(GET_OBJECT).await?);
    if call.headers.contains_key(encryption::ALGORITHM) {
        return Err(Error::argument("x-amz-server-side-encryption does not apply to a read"));
    }
    let Object { summary, detail } = &object;
    let mut headers = HeaderMap::with_capacity(16);
    headers.set("etag", quoted(&summary.etag));
    headers.set("last-modified", http_time(summary.modified));
    shown_version(bucket, summary.version_id())
        .into_iter()
        .for_each(|id| headers.set("x-amz-version-id", id));
    let key = encryption::open_key(call, detail.encryption.as_ref(), encryption::CUSTOMER).await?;
    let verdict = conditions::for_read(call, conditions::READ, summary);
    for (name, value) in &detail.attributes.headers {
        if verdict == Verdict::Proceed || name == "cache-control" || name == "expires" {
            headers.set_bytes(name, &write::wire_form(value));
        }
    }
    match verdict {
        Verdict::Failed => return Err(StoreError::PreconditionFailed.into()),
        Verdict::NotModified => return Ok(respond(StatusCode::NOT_MODIFIED, headers, Body::empty())),
        Verdict::Proceed => {}
    }

    if call.method != Method::HEAD && summary.storage().is_archived() {
        return Err(StoreError::Archived.into());
    }
    restore::describe(&mut headers, summary.storage());
    replication::describe(&mut headers, bucket, &object);
    if !call.query.has("versionId") {
        lifecycle::describe_expiry(call, &mut headers, &object);
    }
    let Selection { range, is_partial, checksum } = select(call, &object)?;
    headers.entry("content-type").or_insert(HeaderValue::from_static("binary/octet-stream"));
    headers.insert("accept-ranges", HeaderValue::from_static("bytes"));
    headers.insert("content-length", (range.end - range.start).into());
    if is_partial {
        headers
            .set("content-range", format_args!("bytes {}-{}/{}", range.start, range.end - 1, summary.size));
    }
    if call.query.has("partNumber") && !detail.parts.is_empty() {
        headers.set("x-amz-mp-parts-count", detail.parts.len());
    }
    if let Some(checksum) = checksum.filter(|_| {
        call.header("x-amz-checksum-mode").is_some_and(|mode| mode.eq_ignore_ascii_case("ENABLED"))
    }) {
        checksums::set_value(&mut headers, checksum);
        checksums::set_kind(&mut headers, summary.checksum.as_ref().unwrap_or(checksum));
    }
    let subject = Subject { object: Some(&object), ..Subject::new(bucket, &call.key) };
    if !detail.attributes.tags.is_empty() && call.may("s3:GetObjectTagging", subject)? {
        headers.set("x-amz-tagging-count", detail.attributes.tags.len());
    }
    lock::describe(call, &mut headers, subject, &detail.attributes)?;
    encryption::describe(call, &mut headers, detail.encryption.as_ref());
    apply_overrides(call, &mut headers)?;
    crate::sandbox::confine(call, &mut headers)?;

    let body =
        if call.method == Method::HEAD { Body::empty() } else { content(call, &object, range, key).await? };
    Ok(respond(if is_partial { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK }, headers, body))
}

/// The first piece is read before the status is sent, so most damage is an error and not a broken download.
async fn content(call: &Call, object: &Object, range: Range<u64>, key: Option<DataKey>) -> Result<Body> {
    let length = range.end - range.start;
    let mut pieces = call.store().read(object, range, key);
    let first = pieces.try_next().await?.unwrap_or_default();
    call.store().note_read(call.bucket()?, &call.key, object);
    if first.len() as u64 == length {
        return Ok(first.into());
    }
    let pieces = stream::iter([Ok(first)]).chain(pieces).map_ok(Frame::data);
    let logged = pieces.inspect_err(|error| tracing::error!(%error, "a download was cut off"));
    Ok(Body::http_body_unsync(StreamBody::new(logged)))
}
