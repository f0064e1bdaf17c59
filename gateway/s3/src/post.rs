//! Uploads from an HTML form. The fields come first and are authorized before the file is read.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use futures::stream;
use http::{HeaderMap, StatusCode};
use multer::{Field, Multipart};
use nunatak_auth::{AuthError, Place, RequestBody, Signing};
use nunatak_store::limits::MAX_BODY_BYTES;
use nunatak_store::{Algorithm, EventKind, Object, StoreError};
use s3s::Body;
use s3s::dto::Tagging;
use s3s::xml::{Deserialize, Deserializer};

use crate::call::Call;
use crate::checksums::Claims;
use crate::error::{Error, Result};
use crate::post_policy::{self, Fields};
use crate::reply::{Response, SetHeader, Xml, quoted, respond};
use crate::{encryption, multipart, put, tags, write};

const MAX_FIELD_BYTES: usize = 64 << 10;
/// The parser holds what it has not yet understood, so what may arrive before the file is bounded too.
const MAX_BYTES_BEFORE_FILE: usize = 2 << 20;

fn malformed(error: multer::Error) -> Error {
    match error {
        multer::Error::StreamReadFailed(cause) => match cause.downcast::<AuthError>() {
            Ok(cause) => (*cause).into(),
            Err(cause) => Error::new(400, "IncompleteBody", cause.to_string()),
        },
        error => Error::new(400, "MalformedPOSTRequest", error.to_string()),
    }
}

/// Lets the parser act on each piece before it takes the next; it would otherwise buffer all that is ready.
async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

async fn read_fields<'a>(form: &mut Multipart<'a>) -> Result<(Fields, Field<'a>)> {
    let (mut fields, mut bytes) = (Fields::new(), 0);
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        let name = field.name().unwrap_or_default().to_ascii_lowercase();
        if name == "file" {
            return Ok((fields, field));
        }
        let value = field.text().await.map_err(malformed)?;
        bytes += name.len() + value.len();
        if bytes > MAX_FIELD_BYTES {
            return Err(Error::new(
                400,
                "MaxPostPreDataLengthExceededError",
                "the fields are larger than 64 KB",
            ));
        }
        if fields.insert(name.clone(), value).is_some() {
            return Err(Error::argument(format!("the form has the field {name} twice")));
        }
    }
    Err(Error::argument("the form has no field named file"))
}

/// The PUT that the form stands for, and the sizes that its policy allows.
async fn as_put(call: &Call, fields: &Fields) -> Result<(Call, RangeInclusive<u64>)> {
    let field = |name: &str| fields.get(name).map(String::as_str);
    let key =
        field("key").filter(|key| !key.is_empty()).ok_or_else(|| Error::argument("the form has no key"))?;
    let mut put = Call { key: key.into(), headers: HeaderMap::new(), ..call.clone() };
    let mut sizes = 0..=u64::MAX;
    let credential = field("x-amz-credential").or(field("awsaccesskeyid"));
    match (credential, field("policy"), field("x-amz-signature").or(field("signature"))) {
        (None, None, None) => {}
        (Some(credential), Some(policy), Some(signature)) => {
            let verified = call.shared.directory.verify_form(
                credential,
                field("x-amz-security-token"),
                policy,
                signature,
            );
            put.caller.principal = Some(verified.await?);
            put.signing = Some(Signing { is_v4: credential.contains('/'), place: Place::Form, time: None });
            sizes = post_policy::check(policy, fields, call.caller.time)?;
        }
        _ => return Err(Error::argument("a signed form has a key id, a policy and a signature")),
    }
    call.header("host").into_iter().for_each(|host| put.headers.set("host", host));
    for (name, value) in fields {
        match name.as_str() {
            "acl" => put.headers.set("x-amz-acl", value),
            "tagging" => put.headers.set("x-amz-tagging", tagging_header(value)?),
            name if name.starts_with("x-amz-")
                || name == "content-md5"
                || write::STORED_HEADERS.contains(&name) =>
            {
                put.headers.set_bytes(name, value.as_bytes());
                if !put.headers.contains_key(name) {
                    return Err(Error::argument(format!("the field {name} cannot be a header")));
                }
            }
            _ => {}
        }
    }
    Ok((put, sizes))
}

fn tagging_header(document: &str) -> Result<String> {
    let tagging = Tagging::deserialize(&mut Deserializer::new(document.as_bytes()));
    let pairs = tags::pairs(tagging.map_err(|error| Error::malformed_xml(error.to_string()))?);
    Ok(form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub async fn object(call: &Call, body: &mut RequestBody) -> Result<Response> {
    let boundary = multer::parse_boundary(call.header("content-type").unwrap_or_default());
    let boundary = boundary
        .map_err(|_| Error::new(412, "PreconditionFailed", "a POST to a bucket is multipart/form-data"))?;
    let has_reached_file = &AtomicBool::new(false);
    let pieces = stream::try_unfold((&mut *body, 0), |(body, received)| async move {
        pause().await;
        if received > MAX_BYTES_BEFORE_FILE && !has_reached_file.load(Ordering::Relaxed) {
            return Err(AuthError::BodyTooLarge(MAX_BYTES_BEFORE_FILE));
        }
        Ok(body.next().await?.map(|piece| (piece.clone(), (body, received + piece.len()))))
    });
    let mut form = Multipart::new(pieces, boundary);
    let (mut fields, mut file) = read_fields(&mut form).await?;
    has_reached_file.store(true, Ordering::Relaxed);
    let file_name = file.file_name().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or_default();
    fields.entry("key".into()).and_modify(|key| *key = key.replace("${filename}", file_name));
    fields.insert("bucket".into(), call.bucket_name.clone());

    let (put, sizes) = as_put(call, &fields).await?;
    crate::naming::note_subject(&put);
    let put = put.in_folder_of(&put.key).await?;
    let write = write::prepare(&put, EventKind::Post).await?;
    let (claims, key) = (Claims::of(&put)?, encryption::new_key(&put).await?);
    let mut writer = call.store().body_writer(&[claims.algorithm.unwrap_or(Algorithm::DEFAULT)], key);
    let (most, mut size) = (MAX_BODY_BYTES.min(*sizes.end()), 0);
    while let Some(piece) = file.chunk().await.map_err(malformed)? {
        size += piece.len() as u64;
        if size > most {
            return Err(StoreError::TooLarge(most).into());
        }
        writer.write(&piece).await?;
    }
    if size < *sizes.start() {
        return Err(Error::new(400, "EntityTooSmall", "the file is smaller than the form's policy allows"));
    }
    // Fields after the file are ignored, but the body is verified only at its end.
    drop((file, form));
    while body.next().await?.is_some() {}
    let content = writer.finish().await?;
    claims.verify(None, &content.md5, &content.checksums)?;
    let object = call.store().put(call.bucket()?, &put.key, content, &write).await?;
    Ok(success(&put, &fields, &object))
}

fn success(call: &Call, fields: &Fields, object: &Object) -> Response {
    let (mut headers, etag, location) =
        (put::stored(call, object), quoted(&object.summary.etag), multipart::location(call));
    let redirect = fields.get("success_action_redirect").or(fields.get("redirect"));
    if let Some(mut url) = redirect.and_then(|url| reqwest::Url::parse(url).ok()) {
        url.query_pairs_mut().extend_pairs([
            ("bucket", &call.bucket_name),
            ("key", &call.key),
            ("etag", &etag),
        ]);
        headers.set("location", url);
        return respond(StatusCode::SEE_OTHER, headers, Body::empty());
    }
    headers.set("location", &location);
    match fields.get("success_action_status").map(String::as_str) {
        Some("200") => respond(StatusCode::OK, headers, Body::empty()),
        Some("201") => {
            let mut xml = Xml::in_namespace("PostResponse", None);
            xml.field("Location", location)
                .field("Bucket", &call.bucket_name)
                .field("Key", &call.key)
                .field("ETag", etag);
            xml.respond(StatusCode::CREATED, headers)
        }
        _ => respond(StatusCode::NO_CONTENT, headers, Body::empty()),
    }
}
