//! CopyObject and UploadPartCopy. Both need the right to read the source and to write the target.

use std::sync::Arc;

use http::HeaderMap;
use nunatak_store::limits::MAX_BODY_BYTES;
use nunatak_store::{Bucket, DataKey, EventKind, Object, Source, StoreError, VersionId};
use percent_encoding::percent_decode_str;

use crate::access::{GET_OBJECT, Subject};
use crate::call::{Call, parse_version, shown_version};
use crate::conditions::{self, Verdict};
use crate::error::{Error, Result};
use crate::reply::{Response, SetHeader, Xml};
use crate::{checksums, encryption, multipart, put, tags, write};

/// A source that is replaced during a copy is looked up again this often.
const ATTEMPTS: usize = 5;

struct Found {
    bucket: Arc<Bucket>,
    key: String,
    version: Option<VersionId>,
    object: Object,
    data_key: Option<DataKey>,
}

impl Found {
    async fn by(call: &Call) -> Result<Self> {
        let text = call.header("x-amz-copy-source").unwrap_or_default();
        let (path, version) = match text.split_once("?versionId=") {
            Some((path, version)) => (path, Some(parse_version(version)?)),
            None => (text, None),
        };
        let invalid = || Error::argument("x-amz-copy-source is not an escaped BUCKET/KEY");
        let path = percent_decode_str(path).decode_utf8().map_err(|_| invalid())?;
        let address = path.strip_prefix('/').unwrap_or(&path).split_once('/');
        let (bucket, key) = address.filter(|(_, key)| !key.is_empty()).ok_or_else(invalid)?;

        let bucket = call.store().bucket(bucket).await?;
        call.require_owner(&bucket, "x-amz-source-expected-bucket-owner")?;
        let object = match call.find(GET_OBJECT, Subject { version, ..Subject::new(&bucket, key) }).await {
            Err(error) if error.status == 405 => return Err(Error::request("the source is a delete marker")),
            object => object?,
        };
        if conditions::for_read(call, conditions::COPY_SOURCE, &object.summary) != Verdict::Proceed {
            return Err(StoreError::PreconditionFailed.into());
        }
        let data_key =
            encryption::open_key(call, object.detail.encryption.as_ref(), encryption::SOURCE_CUSTOMER)
                .await?;
        if object.summary.storage().is_archived() {
            return Err(StoreError::Archived.into());
        }
        call.store().note_read(&bucket, key, &object);
        Ok(Self { bucket, key: key.into(), version, object, data_key })
    }

    fn source(&self) -> Source<'_> {
        Source { object: &self.object, key: self.data_key.clone() }
    }

    fn describe(&self, headers: &mut HeaderMap) {
        if let Some(version) = shown_version(&self.bucket, self.object.summary.version_id()) {
            headers.set("x-amz-copy-source-version-id", version);
        }
    }
}

fn replaces(call: &Call, directive: &str) -> Result<bool> {
    match call.header(directive) {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(Error::argument(format!("{directive} is COPY or REPLACE"))),
    }
}

fn require_copyable(length: u64) -> Result<()> {
    if length > MAX_BODY_BYTES {
        return Err(Error::request("one request copies at most 5 GiB; copy a larger object in parts"));
    }
    Ok(())
}

pub async fn object(call: &Call) -> Result<Response> {
    let bucket = call.bucket()?;
    let replaces_headers = replaces(call, "x-amz-metadata-directive")?;
    let replaces_tags = replaces(call, "x-amz-tagging-directive")?;
    let algorithm = call.header("x-amz-checksum-algorithm").map(checksums::algorithm).transpose()?;
    let data_key = encryption::new_key(call).await?;
    let changes_something = replaces_headers
        || replaces_tags
        || algorithm.is_some()
        || data_key.is_some()
        || call.headers.contains_key("x-amz-storage-class");
    for _ in 0..ATTEMPTS {
        let found = Found::by(call).await?;
        let attributes = &found.object.detail.attributes;
        // The target's policy must see the tags that the copy will really have.
        let tags = if replaces_tags { tags::from_header(call)? } else { attributes.tags.clone() };
        let mut write = write::prepare_with_tags(call, EventKind::Copy, tags).await?;
        if !replaces_tags && !attributes.tags.is_empty() {
            call.require(
                "s3:GetObjectTagging",
                Subject { object: Some(&found.object), ..Subject::new(&found.bucket, &found.key) },
            )?;
        }
        require_copyable(found.object.summary.size)?;
        let is_itself = found.bucket.id == bucket.id && found.key == call.key && found.version.is_none();
        if is_itself && !changes_something && found.data_key.is_none() {
            return Err(Error::request(
                "a copy of an object onto itself must change its metadata or encryption",
            ));
        }
        if !replaces_headers {
            write.attributes.headers.clone_from(&attributes.headers);
        }

        let copy = match call
            .store()
            .copy(found.source(), (bucket, &call.key), algorithm, data_key.clone(), &write)
            .await
        {
            Err(StoreError::SourceGone) => continue,
            copy => copy?,
        };
        let (mut headers, mut xml) = (put::created(call, &copy), Xml::new("CopyObjectResult"));
        found.describe(&mut headers);
        let checksum = copy.summary.checksum.as_ref();
        xml.modified("LastModified", copy.summary.modified).etag(&copy.summary.etag);
        xml.checksum(checksum).checksum_kind(checksum);
        return Ok(xml.ok(headers));
    }
    Err(StoreError::SourceGone.into())
}

pub async fn part(call: &Call) -> Result<Response> {
    let (upload, number, data_key) = multipart::open_part(call).await?;
    let found = Found::by(call).await?;
    let size = found.object.summary.size;
    let range = match call.header("x-amz-copy-source-range").map(s3s::dto::Range::parse) {
        None => 0..size,
        Some(Ok(s3s::dto::Range::Int { first, last: Some(last) })) if last < size => first..last + 1,
        Some(Ok(s3s::dto::Range::Int { last: Some(_), .. })) => {
            return Err(Error::new(400, "InvalidRange", format!("the source has only {size} bytes")));
        }
        Some(_) => return Err(Error::argument("x-amz-copy-source-range has the form bytes=FIRST-LAST")),
    };
    require_copyable(range.end - range.start)?;
    let content = call.store().copy_range(found.source(), range, &[upload.algorithm()], data_key).await?;
    let part = call.store().put_part((call.bucket()?, &call.key), upload.id, number, content).await?;

    let (mut headers, mut xml) = (HeaderMap::new(), Xml::new("CopyPartResult"));
    found.describe(&mut headers);
    encryption::describe(call, &mut headers, upload.plan.encryption.as_ref());
    xml.modified("LastModified", part.modified).etag(&part.etag);
    xml.checksum(upload.plan.algorithm.and_then(|algorithm| part.checksum(algorithm)));
    Ok(xml.ok(headers))
}
