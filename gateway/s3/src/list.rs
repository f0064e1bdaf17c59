//! ListObjects in both versions, ListObjectVersions and ListMultipartUploads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderMap;
use nunatak_auth::sigv4::ESCAPED_IN_PATH;
use nunatak_store::{Bucket, ListQuery, Listing, Summary, UploadId};
use percent_encoding::utf8_percent_encode;
use s3s::dto;

use crate::access::{Subject, object_owner};
use crate::acl;
use crate::call::{Call, parse_version};
use crate::error::{Error, Result};
use crate::reply::{Response, Xml};

pub const MAX_PAGE: usize = 1000;
const USUAL_ROW_BYTES: usize = 384;

pub fn page_size(call: &Call, name: &str) -> Result<usize> {
    Ok(call.number_parameter::<u32>(name)?.map_or(MAX_PAGE, |size| MAX_PAGE.min(size as usize)))
}

pub fn encode_token(after: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("1{after}"))
}

pub fn decode_token(token: &str) -> Result<String> {
    let text = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let after = text.and_then(|text| Some(text.strip_prefix('1')?.to_owned()));
    after.ok_or_else(|| Error::argument("the continuation token is not valid"))
}

/// The names of the accounts on one page, each looked up once.
pub struct Owners<'a> {
    bucket: &'a Bucket,
    known: BTreeMap<&'a str, dto::Owner>,
}

impl<'a> Owners<'a> {
    pub async fn of(call: &'a Call, accounts: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let bucket = call.bucket()?;
        let mut known: BTreeMap<_, _> =
            accounts.into_iter().map(|account| (&**account, dto::Owner::default())).collect();
        known.entry(&bucket.owner).or_default();
        for (account, owner) in &mut known {
            *owner = acl::owner(call, account).await?;
        }
        Ok(Self { bucket, known })
    }

    pub fn write(&self, xml: &mut Xml, element: &str, account: &str) {
        if let Some(owner) = self.known.get(account) {
            xml.nest(element, |xml| {
                _ = xml.optional("ID", owner.id.as_ref()).optional("DisplayName", owner.display_name.as_ref())
            });
        }
    }

    pub fn write_owner(&self, xml: &mut Xml, writer: &str) {
        self.write(xml, "Owner", object_owner(self.bucket, writer));
    }
}

/// What every kind of listing shares.
struct Page<'a> {
    query: ListQuery<'a>,
    escapes: bool,
    shows_restores: bool,
}

impl<'a> Page<'a> {
    fn new(call: &'a Call, after: &'a str, limit: &str) -> Result<Self> {
        let escapes = match call.query.get("encoding-type") {
            Some(other) if !other.eq_ignore_ascii_case("url") => {
                return Err(Error::argument("encoding-type must be url"));
            }
            encoding => encoding.is_some(),
        };
        let (prefix, delimiter) = (call.parameter("prefix"), call.parameter("delimiter"));
        let shows_restores = call
            .header("x-amz-optional-object-attributes")
            .is_some_and(|names| names.contains("RestoreStatus"));
        Ok(Self {
            query: ListQuery { prefix, delimiter, after, limit: page_size(call, limit)? },
            escapes,
            shows_restores,
        })
    }

    fn name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.escapes { utf8_percent_encode(name, ESCAPED_IN_PATH).into() } else { name.into() }
    }

    fn open<T>(&self, xml: &mut Xml, listing: &Listing<T>, limit: &str) {
        let ListQuery { prefix, delimiter, .. } = self.query;
        xml.reserve(listing.items.len() * USUAL_ROW_BYTES);
        xml.field("Prefix", self.name(prefix)).field(limit, self.query.limit);
        xml.optional("Delimiter", (!delimiter.is_empty()).then(|| self.name(delimiter)));
        xml.optional("EncodingType", self.escapes.then_some("url"))
            .field("IsTruncated", listing.is_truncated);
    }

    fn close<T>(&self, mut xml: Xml, listing: &Listing<T>) -> Response {
        for prefix in &listing.common_prefixes {
            xml.nest("CommonPrefixes", |xml| _ = xml.text("Prefix", &self.name(prefix)));
        }
        xml.ok(HeaderMap::new())
    }

    fn object(&self, xml: &mut Xml, key: &str, object: &Summary, owners: Option<&Owners<'_>>) {
        xml.text("Key", &self.name(key)).modified("LastModified", object.modified);
        if !object.is_delete_marker {
            xml.etag(&object.etag);
            if let Some(checksum) = &object.checksum {
                xml.word("ChecksumAlgorithm", checksum.algorithm.name()).checksum_kind(Some(checksum));
            }
            xml.field("Size", object.size).word("StorageClass", object.storage().class.name());
            if let Some(restore) = object.storage().restore.filter(|_| self.shows_restores) {
                xml.restore_status(restore);
            }
        }
        owners.into_iter().for_each(|owners| owners.write_owner(xml, &object.owner));
    }
}

async fn owners<'a>(call: &'a Call, listing: &'a Listing<Summary>) -> Result<Owners<'a>> {
    let accounts: Vec<_> = listing.items.iter().map(|listed| &listed.item.owner).collect();
    Owners::of(call, accounts).await
}

/// Iceberg lists a table's location without the last slash. For keys confined to the table, that is its folder.
fn effective_prefix(call: &Call) -> &str {
    let (asked, grant) = (
        call.parameter("prefix"),
        call.caller.principal.as_ref().and_then(|principal| principal.table_grant()),
    );
    let is_folder =
        |folder: &&str| folder.strip_suffix('/') == Some(asked) && call.parameter("delimiter").is_empty();
    grant.map(|grant| &*grant.prefix).filter(is_folder).unwrap_or(asked)
}

pub async fn objects(call: &Call) -> Result<Response> {
    let (bucket, prefix) = (call.bucket()?, effective_prefix(call));
    let stated = [("s3:prefix", prefix)];
    call.require(
        "s3:ListBucket",
        Subject {
            keys: if prefix == call.parameter("prefix") { &[] } else { &stated },
            ..Subject::new(bucket, "")
        },
    )?;
    let is_v2 = call.query.get("list-type") == Some("2");
    let token = call.query.get("continuation-token");
    let after = match token.filter(|token| is_v2 && !token.is_empty()) {
        Some(token) => decode_token(token)?,
        None => call.parameter(if is_v2 { "start-after" } else { "marker" }).into(),
    };
    let page = Page::new(call, &after, "max-keys")?;
    let listing = call.store().list_objects(bucket, &ListQuery { prefix, ..page.query }).await?;
    let shows_owners = !is_v2 || call.parameter("fetch-owner").eq_ignore_ascii_case("true");
    let owners = if shows_owners { Some(owners(call, &listing).await?) } else { None };

    let (mut xml, next) = (Xml::new("ListBucketResult"), listing.next().map(|(key, _)| key));
    page.open(xml.field("Name", &bucket.name), &listing, "MaxKeys");
    if is_v2 {
        xml.field("KeyCount", listing.items.len() + listing.common_prefixes.len());
        xml.optional("ContinuationToken", token).optional("NextContinuationToken", next.map(encode_token));
        xml.optional("StartAfter", call.query.get("start-after").map(|after| page.name(after)));
    } else {
        xml.field("Marker", page.name(&after)).optional("NextMarker", next.map(|next| page.name(next)));
    }
    for listed in &listing.items {
        xml.nest("Contents", |xml| page.object(xml, &listed.key, &listed.item, owners.as_ref()));
    }
    Ok(page.close(xml, &listing))
}

pub async fn versions(call: &Call) -> Result<Response> {
    let bucket = call.bucket_for("s3:ListBucketVersions")?;
    let (after, marker) = (call.parameter("key-marker"), call.parameter("version-id-marker"));
    if after.is_empty() && !marker.is_empty() {
        return Err(Error::argument("version-id-marker needs a key-marker"));
    }
    let page = Page::new(call, after, "max-keys")?;
    let after_version = Some(marker).filter(|marker| !marker.is_empty()).map(parse_version).transpose()?;
    let listing = call.store().list_versions(bucket, &page.query, after_version).await?;
    let owners = owners(call, &listing).await?;

    let mut xml = Xml::new("ListVersionsResult");
    page.open(xml.field("Name", &bucket.name), &listing, "MaxKeys");
    xml.field("KeyMarker", page.name(after)).field("VersionIdMarker", marker);
    if let Some((key, version)) = listing.next() {
        xml.field("NextKeyMarker", page.name(key))
            .optional("NextVersionIdMarker", version.map(Summary::version_id));
    }
    for listed in &listing.items {
        xml.nest(if listed.item.is_delete_marker { "DeleteMarker" } else { "Version" }, |xml| {
            page.object(xml, &listed.key, &listed.item, Some(&owners));
            xml.field("VersionId", listed.item.version_id()).field("IsLatest", listed.is_latest);
        });
    }
    Ok(page.close(xml, &listing))
}

pub async fn uploads(call: &Call) -> Result<Response> {
    let bucket = call.bucket_for("s3:ListBucketMultipartUploads")?;
    let (after, marker) = (call.parameter("key-marker"), call.parameter("upload-id-marker"));
    let page = Page::new(call, after, "max-uploads")?;
    let parse =
        |marker| UploadId::parse(marker).ok_or_else(|| Error::argument("upload-id-marker is not valid"));
    let after_upload =
        Some(marker).filter(|marker| !marker.is_empty() && !after.is_empty()).map(parse).transpose()?;
    let listing = call.store().list_uploads(bucket, &page.query, after_upload).await?;
    let accounts: Vec<_> = listing
        .items
        .iter()
        .flat_map(|listed| [&listed.item.plan.initiator, &listed.item.plan.owner])
        .collect();
    let owners = Owners::of(call, accounts).await?;

    let mut xml = Xml::new("ListMultipartUploadsResult");
    page.open(xml.field("Bucket", &bucket.name), &listing, "MaxUploads");
    xml.field("KeyMarker", page.name(after)).field("UploadIdMarker", marker);
    if let Some((key, upload)) = listing.next() {
        xml.field("NextKeyMarker", page.name(key))
            .optional("NextUploadIdMarker", upload.map(|upload| upload.id));
    }
    for listed in &listing.items {
        xml.nest("Upload", |xml| {
            xml.field("Key", page.name(&listed.key)).upload(&listed.item, &owners);
            xml.modified("Initiated", listed.item.initiated);
        });
    }
    Ok(page.close(xml, &listing))
}
