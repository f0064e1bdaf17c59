//! GetObjectAttributes.

use http::HeaderMap;
use nunatak_store::PartInfo;

use crate::access::{GET_OBJECT, Subject};
use crate::call::{Call, shown_version};
use crate::encryption;
use crate::error::{Error, Result};
use crate::list::MAX_PAGE;
use crate::reply::{Response, SetHeader, Xml, http_time};

const ATTRIBUTES: [&str; 5] = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"];

pub async fn get(call: &Call) -> Result<Response> {
    let object = call.object_for(GET_OBJECT).await?;
    let subject = Subject {
        object: Some(&object),
        version: call.version()?,
        ..Subject::new(call.bucket()?, &call.key)
    };
    let action =
        if subject.version.is_some() { "s3:GetObjectVersionAttributes" } else { "s3:GetObjectAttributes" };
    if call.is_denied(action, subject)? {
        return Err(Error::denied(format!("a policy denies {action}")));
    }
    encryption::open_key(call, object.detail.encryption.as_ref(), encryption::CUSTOMER).await?;
    let lists =
        call.headers.get_all("x-amz-object-attributes").iter().map(|list| list.to_str().unwrap_or_default());
    let wanted: Vec<_> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
    if wanted.is_empty() || wanted.iter().any(|name| !ATTRIBUTES.contains(name)) {
        return Err(Error::argument(format!(
            "x-amz-object-attributes lists some of {}",
            ATTRIBUTES.join(", ")
        )));
    }
    let limit = call.number_header("x-amz-max-parts")?.unwrap_or(MAX_PAGE).min(MAX_PAGE);
    let after = call.number_header("x-amz-part-number-marker")?.unwrap_or(0);

    let (summary, parts) = (&object.summary, &object.detail.parts);
    let checksum = summary.checksum.as_ref();
    let mut xml = Xml::new("GetObjectAttributesResponse");
    for name in ATTRIBUTES.into_iter().filter(|name| wanted.contains(name)) {
        match name {
            "ETag" => xml.field(name, &summary.etag),
            "Checksum" => xml.nest(name, |xml| _ = xml.checksum(checksum).checksum_kind(checksum)),
            "ObjectParts" if parts.is_empty() => continue,
            "ObjectParts" => xml.nest(name, |xml| write_parts(xml, parts, after, limit)),
            "StorageClass" => xml.field(name, summary.storage().class.name()),
            _ => xml.field(name, summary.size),
        };
    }
    let mut headers = HeaderMap::new();
    headers.set("last-modified", http_time(summary.modified));
    shown_version(call.bucket()?, summary.version_id())
        .into_iter()
        .for_each(|id| headers.set("x-amz-version-id", id));
    Ok(xml.ok(headers))
}

fn write_parts(xml: &mut Xml, parts: &[PartInfo], after: u32, limit: usize) {
    let rest = &parts[parts.partition_point(|part| part.number <= after)..];
    let page = &rest[..rest.len().min(limit)];
    xml.field("PartsCount", parts.len()).field("PartNumberMarker", after).field("MaxParts", limit);
    xml.optional("NextPartNumberMarker", page.last().map(|part| part.number));
    xml.field("IsTruncated", page.len() < rest.len());
    for part in page {
        xml.nest("Part", |xml| {
            _ = xml.field("PartNumber", part.number).field("Size", part.size).checksum(part.checksum.as_ref())
        });
    }
}
