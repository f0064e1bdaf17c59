//! DeleteObject and DeleteObjects.

use std::collections::BTreeMap;

use futures::future::join_all;
use http::{HeaderMap, StatusCode};
use nunatak_store::{DeleteRequest, Deleted};
use s3s::{Body, dto};

use crate::access::Subject;
use crate::call::{Call, parse_version, shown_version};
use crate::error::{Error, Result};
use crate::reply::{Response, SetHeader, millis, respond};
use crate::{conditions, lock};

const MAX_KEYS: usize = 1000;

async fn delete(call: &Call, key: &str, request: DeleteRequest) -> Result<Deleted> {
    let subject = Subject { version: request.version, ..Subject::new(call.bucket()?, key) };
    call.require(
        if request.version.is_some() { "s3:DeleteObjectVersion" } else { "s3:DeleteObject" },
        subject,
    )?;
    let request = DeleteRequest {
        bypass_governance: lock::may_bypass(call, subject)?,
        origin: call.origin(),
        ..request
    };
    Ok(call.store().delete(subject.bucket, key, &request).await?)
}

pub async fn object(call: &Call) -> Result<Response> {
    let time = |text| {
        conditions::parse_http_time(text).ok_or_else(|| Error::argument("a condition's time is malformed"))
    };
    let request = DeleteRequest {
        version: call.version()?,
        if_match: call.header("if-match").map(conditions::etag_match),
        if_size: call.number_header("x-amz-if-match-size")?,
        if_modified_at: call.header("x-amz-if-match-last-modified-time").map(time).transpose()?,
        ..DeleteRequest::default()
    };
    let deleted = delete(call, &call.key, request).await?;
    let (bucket, mut headers) = (call.bucket()?, HeaderMap::new());
    if let Some(version) = deleted.version.and_then(|version| shown_version(bucket, version)) {
        headers.set("x-amz-version-id", version);
    }
    if deleted.is_delete_marker {
        headers.set("x-amz-delete-marker", true);
    }
    Ok(respond(StatusCode::NO_CONTENT, headers, Body::empty()))
}

async fn delete_listed(call: &Call, listed: &dto::ObjectIdentifier) -> Result<Deleted> {
    if listed.key.is_empty() {
        return Err(Error::argument("the key is empty"));
    }
    let request = DeleteRequest {
        version: listed.version_id.as_deref().filter(|id| !id.is_empty()).map(parse_version).transpose()?,
        if_match: listed.e_tag.as_ref().map(|etag| conditions::etag_match(etag.value())),
        if_size: listed.size.map(i64::cast_unsigned),
        if_modified_at: listed.last_modified_time.clone().map(millis),
        ..DeleteRequest::default()
    };
    delete(&*call.in_folder_of(&listed.key).await?, &listed.key, request).await
}

pub async fn objects(call: &Call, input: dto::DeleteObjectsInput) -> Result<dto::DeleteObjectsOutput> {
    let dto::Delete { objects, quiet } = input.delete;
    if !(1..=MAX_KEYS).contains(&objects.len()) {
        return Err(Error::malformed_xml("a request deletes from 1 to 1000 objects"));
    }
    crate::naming::note_keys(call, &objects);
    // Different keys go at once and share syncs. The versions of one key would only conflict, so they queue.
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    objects
        .iter()
        .enumerate()
        .for_each(|(position, listed)| by_key.entry(&listed.key).or_default().push(position));
    let listed = &objects;
    let runs = by_key.into_values().map(|positions| async move {
        let mut outcomes = Vec::new();
        for position in positions {
            outcomes.push((position, delete_listed(call, &listed[position]).await));
        }
        outcomes
    });
    let outcomes: BTreeMap<_, _> = join_all(runs).await.into_iter().flatten().collect();
    crate::naming::note_outcomes(outcomes.values());

    let (mut deleted, mut errors) = (Vec::new(), Vec::new());
    for (listed, outcome) in objects.into_iter().zip(outcomes.into_values()) {
        let (key, version_id) = (Some(listed.key), listed.version_id);
        match outcome {
            Ok(_) if quiet == Some(true) => {}
            Ok(Deleted { version, is_delete_marker }) => deleted.push(dto::DeletedObject {
                key,
                version_id,
                delete_marker: is_delete_marker.then_some(true),
                delete_marker_version_id: version
                    .filter(|_| is_delete_marker)
                    .map(|version| version.to_string()),
            }),
            Err(error) => errors.push(dto::Error {
                key,
                version_id,
                code: Some(error.code.into()),
                message: Some(error.message),
            }),
        }
    }
    Ok(dto::DeleteObjectsOutput { deleted: Some(deleted), errors: Some(errors), ..Default::default() })
}
