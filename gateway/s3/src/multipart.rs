//! Multipart uploads.

use std::collections::BTreeMap;

use http::{HeaderMap, StatusCode};
use nunatak_auth::RequestBody;
use nunatak_auth::sigv4::ESCAPED_IN_PATH;
use nunatak_store::{CompletedPart, Completion, DataKey, EventKind, NewUpload, StoreError, Upload, UploadId};
use percent_encoding::utf8_percent_encode;
use s3s::Body;
use serde::Deserialize;

use crate::access::Subject;
use crate::call::Call;
use crate::checksums::{self, Claims};
use crate::error::{Error, Result};
use crate::list::{Owners, page_size};
use crate::reply::{Response, SetHeader, Xml, quoted, respond};
use crate::{conditions, documents, encryption, get, lifecycle, put, write};

pub async fn create(call: &Call) -> Result<Response> {
    let (bucket, mut write) = (call.bucket()?, write::prepare(call, EventKind::CompleteUpload).await?);
    write.attributes.class = Some(call.store().class_for(bucket, &call.key, &write).await?);
    let algorithm = call.header("x-amz-checksum-algorithm").map(checksums::algorithm).transpose()?;
    let can_compose = algorithm.is_some_and(|algorithm| algorithm != nunatak_store::Algorithm::Crc64Nvme);
    let is_composite = match call.header("x-amz-checksum-type") {
        None => can_compose,
        Some("COMPOSITE") if can_compose => true,
        Some("FULL_OBJECT") if algorithm.is_some_and(|algorithm| algorithm.combines()) => false,
        Some(kind) => {
            return Err(Error::request(format!("the checksum type {kind} needs an algorithm that has it")));
        }
    };
    let plan = NewUpload {
        initiator: call.caller.account().unwrap_or(&bucket.owner).into(),
        owner: write.owner,
        attributes: write.attributes,
        encryption: encryption::new_key(call).await?.map(|key| key.encryption),
        algorithm,
        is_composite,
        condition_keys: condition_keys(call),
    };
    let upload = call.store().create_upload(bucket, &call.key, plan).await?;

    let (mut headers, mut xml) = (HeaderMap::new(), Xml::new("InitiateMultipartUploadResult"));
    encryption::describe(call, &mut headers, upload.plan.encryption.as_ref());
    lifecycle::describe_abortion(call, &mut headers, &upload);
    if let Some(algorithm) = algorithm {
        headers.set("x-amz-checksum-algorithm", algorithm.name());
        headers.set("x-amz-checksum-type", checksums::kind(is_composite));
    }
    xml.field("Bucket", &bucket.name).field("Key", &call.key).field("UploadId", upload.id);
    Ok(xml.ok(headers))
}

/// The request's upload, if it exists. Policies see the tags and headers that it was created with.
async fn find(call: &Call, action: &str) -> Result<(UploadId, Option<Upload>)> {
    let (bucket, id) = (call.bucket()?, UploadId::parse(call.parameter("uploadId")));
    let upload = match id {
        Some(id) => match call.store().upload(bucket, &call.key, id).await {
            Err(StoreError::NoSuchUpload) => None,
            upload => Some(upload?.record),
        },
        None => None,
    };
    let plan = upload.as_ref().map(|upload| &upload.plan);
    let keys = plan.iter().flat_map(|plan| &plan.condition_keys).map(|(name, value)| (&**name, &**value));
    let keys = &keys.collect::<Vec<_>>();
    let subject = Subject {
        keys,
        request_tags: plan.map(|plan| &plan.attributes.tags),
        ..Subject::new(bucket, &call.key)
    };
    // Another account's right to write covers looking after the uploads that it began.
    let is_guest = call.caller.account().is_some_and(|account| account != bucket.owner);
    let is_own = is_guest && plan.map(|plan| &*plan.initiator) == call.caller.account();
    if !(is_own && call.may("s3:PutObject", subject)?) {
        call.require(action, subject)?;
    }
    Ok((id.ok_or(StoreError::NoSuchUpload)?, upload))
}

fn condition_keys(call: &Call) -> BTreeMap<String, String> {
    let is_key = |name: &&str| {
        name.starts_with("x-amz-grant-")
            || [
                "x-amz-acl",
                "x-amz-storage-class",
                encryption::ALGORITHM,
                encryption::KMS_KEY_ID,
                encryption::CUSTOMER[0],
            ]
            .contains(name)
    };
    let names = call.headers.keys().map(|name| name.as_str()).filter(is_key);
    names.filter_map(|name| Some((format!("s3:{name}"), call.header(name)?.into()))).collect()
}

async fn existing(call: &Call, action: &str) -> Result<Upload> {
    Ok(find(call, action).await?.1.ok_or(StoreError::NoSuchUpload)?)
}

/// The upload, the part's number and the key to encrypt it with.
pub async fn open_part(call: &Call) -> Result<(Upload, u32, Option<DataKey>)> {
    let upload = existing(call, "s3:PutObject").await?;
    let number = get::part_number(call)?.ok_or_else(|| Error::argument("partNumber is missing"))?;
    let key = encryption::open_key(call, upload.plan.encryption.as_ref(), encryption::CUSTOMER).await?;
    Ok((upload, number, key))
}

pub async fn upload_part(call: &Call, body: &mut RequestBody) -> Result<Response> {
    let (upload, number, key) = open_part(call).await?;
    let claims = Claims::of(call)?;
    if let Some((planned, sent)) =
        upload.plan.algorithm.zip(claims.algorithm).filter(|(planned, sent)| planned != sent)
    {
        return Err(Error::request(format!(
            "the upload uses {}, and the part {}",
            planned.name(),
            sent.name()
        )));
    }
    let mut algorithms = vec![upload.algorithm()];
    algorithms.extend(claims.algorithm.filter(|sent| *sent != upload.algorithm()));
    let content = put::receive(call, body, &claims, &algorithms, key).await?;
    let part = call.store().put_part((call.bucket()?, &call.key), upload.id, number, content).await?;

    let mut headers = HeaderMap::new();
    headers.set("etag", quoted(&part.etag));
    encryption::describe(call, &mut headers, upload.plan.encryption.as_ref());
    if let Some(checksum) =
        claims.algorithm.or(upload.plan.algorithm).and_then(|algorithm| part.checksum(algorithm))
    {
        checksums::set_value(&mut headers, checksum);
    }
    Ok(respond(StatusCode::OK, headers, Body::empty()))
}

#[derive(Deserialize)]
struct PartList {
    #[serde(rename = "Part", default)]
    parts: Vec<BTreeMap<String, String>>,
}

fn parse_parts(document: &[u8]) -> Result<Vec<CompletedPart>> {
    let list: PartList =
        quick_xml::de::from_reader(document).map_err(|error| Error::malformed_xml(error.to_string()))?;
    let incomplete =
        || Error::malformed_xml("the list needs at least one part, each with a PartNumber and an ETag");
    let parse = |fields: &BTreeMap<String, String>| {
        let sums =
            fields.iter().filter_map(|(name, text)| Some((name.strip_prefix("Checksum")?, text.trim())));
        let sums = sums.filter(|(_, text)| !text.is_empty());
        Ok(CompletedPart {
            number: fields
                .get("PartNumber")
                .and_then(|number| number.trim().parse().ok())
                .ok_or_else(incomplete)?,
            etag: fields.get("ETag").ok_or_else(incomplete)?.trim().trim_matches('"').to_ascii_lowercase(),
            checksums: sums
                .map(|(name, text)| checksums::parse(checksums::algorithm(name)?, text))
                .collect::<Result<_>>()?,
        })
    };
    if list.parts.is_empty() { Err(incomplete()) } else { list.parts.iter().map(parse).collect() }
}

pub async fn complete(call: &Call, body: &mut RequestBody) -> Result<Response> {
    let (bucket, (id, upload)) = (call.bucket()?, find(call, "s3:PutObject").await?);
    if let Some(upload) = &upload {
        // The customer's key is optional here, but never wrong.
        if call.headers.contains_key(encryption::CUSTOMER[1]) {
            encryption::open_key(call, upload.plan.encryption.as_ref(), encryption::CUSTOMER).await?;
        }
        let planned = checksums::kind(upload.plan.is_composite);
        if upload.plan.algorithm.is_some()
            && call.header("x-amz-checksum-type").is_some_and(|kind| kind != planned)
        {
            return Err(Error::request(format!("the upload was created with the checksum type {planned}")));
        }
    }
    let completion = Completion {
        // Checksum headers describe the object here, not the document.
        parts: parse_parts(&documents::read(body, &Claims::of_md5(call)?, documents::MAX_LIST_BYTES).await?)?,
        expected_checksum: checksums::from_headers(call)?,
        expected_size: call.number_header("x-amz-mp-object-size")?,
        conditions: conditions::for_write(call),
        origin: call.origin(),
    };
    let object = call.store().complete_upload((bucket, &call.key), id, &completion).await?;

    let (mut xml, checksum) = (Xml::new("CompleteMultipartUploadResult"), object.summary.checksum.as_ref());
    xml.field("Location", location(call)).field("Bucket", &bucket.name).field("Key", &call.key);
    xml.etag(&object.summary.etag).checksum(checksum).checksum_kind(checksum);
    Ok(xml.ok(put::created(call, &object)))
}

/// The URL of the request's object.
pub fn location(call: &Call) -> String {
    let scheme = if call.caller.connection.is_tls { "https" } else { "http" };
    let host = call.header("host").unwrap_or_default();
    let bucket = if call.is_virtual_host { String::new() } else { format!("/{}", call.bucket_name) };
    format!("{scheme}://{host}{bucket}/{}", utf8_percent_encode(&call.key, ESCAPED_IN_PATH))
}

pub async fn abort(call: &Call) -> Result<Response> {
    let upload = existing(call, "s3:AbortMultipartUpload").await?;
    let expected = call.header("x-amz-if-match-initiated-time").map(conditions::parse_http_time);
    if expected.is_some_and(|time| time.map(|time| time / 1000) != Some(upload.initiated / 1000)) {
        return Err(StoreError::PreconditionFailed.into());
    }
    call.store().abort_upload(call.bucket()?, &call.key, upload.id).await?;
    Ok(respond(StatusCode::NO_CONTENT, HeaderMap::new(), Body::empty()))
}

impl Xml {
    pub fn upload(&mut self, upload: &Upload, owners: &Owners<'_>) -> &mut Self {
        let NewUpload { initiator, owner, algorithm, is_composite, attributes, .. } = &upload.plan;
        self.field("UploadId", upload.id).field("StorageClass", attributes.class.unwrap_or_default().name());
        owners.write(self, "Initiator", initiator);
        owners.write_owner(self, owner);
        self.optional("ChecksumAlgorithm", algorithm.map(|algorithm| algorithm.name()));
        self.optional("ChecksumType", algorithm.map(|_| checksums::kind(*is_composite)))
    }
}

pub async fn list_parts(call: &Call) -> Result<Response> {
    let upload = existing(call, "s3:ListMultipartUploadParts").await?;
    let (limit, after) =
        (page_size(call, "max-parts")?, call.number_parameter("part-number-marker")?.unwrap_or(0));
    let mut parts = call.store().list_parts(&upload, after, limit + 1).await?;
    let is_truncated = parts.len() > limit;
    parts.truncate(limit);

    let owners = Owners::of(call, [&upload.plan.initiator, &upload.plan.owner]).await?;
    let mut xml = Xml::new("ListPartsResult");
    xml.field("Bucket", &call.bucket_name).field("Key", &call.key).upload(&upload, &owners);
    xml.field("PartNumberMarker", after)
        .field("NextPartNumberMarker", parts.last().map_or(after, |part| part.number));
    xml.field("MaxParts", limit).field("IsTruncated", is_truncated);
    for part in &parts {
        xml.nest("Part", |xml| {
            xml.field("PartNumber", part.number).modified("LastModified", part.modified);
            xml.etag(&part.etag).field("Size", part.size);
            xml.checksum(upload.plan.algorithm.and_then(|algorithm| part.checksum(algorithm)));
        });
    }
    let mut headers = HeaderMap::new();
    lifecycle::describe_abortion(call, &mut headers, &upload);
    Ok(xml.ok(headers))
}
