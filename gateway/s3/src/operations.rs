//! Which operation a request asks for.

use http::{HeaderMap, Method};
use nunatak_auth::Query;

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    GetObject,
    GetObjectAttributes,
    PutObject,
    PostObject,
    CopyObject,
    DeleteObject,
    CreateUpload,
    UploadPart,
    UploadPartCopy,
    CompleteUpload,
    AbortUpload,
    ListParts,
    ListUploads,
    ListObjects,
    ListVersions,
    HeadBucket,
    RestoreObject,
    DefaultClass,
    /// Served through s3s, without an existing bucket.
    AccountDocument,
    /// Served through s3s.
    Document,
}

const BUCKET_DOCUMENTS: &[&str] = &[
    "acl",
    "cors",
    "encryption",
    "intelligent-tiering",
    "lifecycle",
    "location",
    "notification",
    "object-lock",
    "ownershipControls",
    "policy",
    "policyStatus",
    "publicAccessBlock",
    "replication",
    "tagging",
    "versioning",
];
const OBJECT_DOCUMENTS: &[&str] = &["acl", "legal-hold", "retention", "tagging"];
const OTHER_SUBRESOURCES: &[&str] =
    &["attributes", "default-storage-class", "delete", "restore", "uploadId", "uploads", "versions"];
const NOT_BUILT: &str = "abac accelerate analytics annotation events \
    inventory logging metadataAnnotationTable metadataConfiguration metadataInventoryTable \
    metadataJournalTable metadataTable metrics part renameObject requestPayment select \
    session torrent website";

/// Headers that ask for something that is not built, and would change the result if it were ignored.
const NOT_BUILT_HEADERS: &[&str] = &[
    "x-amz-write-offset-bytes",
    "x-amz-object-lock-event-hold",
    "x-amz-object-lock-event-hold-duration-days",
    "x-amz-object-lock-event-hold-duration-years",
    "x-amz-mfa",
    "x-amz-request-route",
];

/// The one parameter that selects the operation. An unknown one never falls through to the plain operation,
/// which could be a delete.
pub fn subresource<'a>(method: &Method, query: &'a Query) -> Result<Option<&'a str>> {
    let mut found = None;
    for (name, value) in &query.0 {
        let name = name.as_str();
        if [BUCKET_DOCUMENTS, OBJECT_DOCUMENTS, OTHER_SUBRESOURCES].iter().any(|names| names.contains(&name))
        {
            if let Some(other) = found.replace(name).filter(|other| *other != name) {
                return Err(Error::argument(format!("the parameters {other} and {name} conflict")));
            }
        } else if value.is_empty() && !name.starts_with("x-") && name != "versionId" && !method.is_safe()
            || NOT_BUILT.split(' ').any(|unbuilt| unbuilt == name)
        {
            return Err(Error::not_implemented(format_args!("{method} ?{name}")));
        }
    }
    Ok(found)
}

pub fn resolve(
    method: &Method,
    bucket: &str,
    key: &str,
    query: &Query,
    headers: &HeaderMap,
) -> Result<Operation> {
    use Operation::*;
    if let Some(name) = NOT_BUILT_HEADERS.iter().find(|name| headers.contains_key(**name)) {
        return Err(Error::not_implemented(format_args!("the header {name}")));
    }
    let subresource = subresource(method, query)?;
    let copies = headers.contains_key("x-amz-copy-source");
    let is_one_of = |names: &[&str]| subresource.is_some_and(|name| names.contains(&name));
    let operation = match (method.as_str(), subresource) {
        ("GET", None) if bucket.is_empty() && query.get("x-id") == Some("ListDirectoryBuckets") => {
            return Err(Error::not_implemented("ListDirectoryBuckets"));
        }
        ("GET", None) if bucket.is_empty() => Some(AccountDocument),
        _ if bucket.is_empty() => None,
        (method, subresource) if key.is_empty() => match (method, subresource) {
            ("GET", None) => Some(ListObjects),
            ("HEAD", None) => Some(HeadBucket),
            ("PUT", None) => Some(AccountDocument),
            ("POST", None) => Some(PostObject),
            ("GET", Some("versions")) => Some(ListVersions),
            ("GET", Some("uploads")) => Some(ListUploads),
            ("GET" | "PUT", Some("default-storage-class")) => Some(DefaultClass),
            ("DELETE", Some("intelligent-tiering" | "lifecycle" | "replication")) => Some(Document),
            ("DELETE", None) | ("POST", Some("delete")) => Some(Document),
            ("PUT", Some("location" | "policyStatus")) => None,
            ("GET" | "PUT", _) if is_one_of(BUCKET_DOCUMENTS) => Some(Document),
            (
                "DELETE",
                Some(
                    "cors" | "encryption" | "ownershipControls" | "policy" | "publicAccessBlock" | "tagging",
                ),
            ) => Some(Document),
            _ => None,
        },
        ("GET" | "HEAD", None) => Some(GetObject),
        ("GET", Some("attributes")) => Some(GetObjectAttributes),
        ("PUT", None) if query.has("partNumber") => return Err(Error::argument("a part needs an uploadId")),
        ("PUT", None) => Some(if copies { CopyObject } else { PutObject }),
        ("PUT", Some("encryption")) => return Err(Error::not_implemented("UpdateObjectEncryption")),
        ("DELETE", None) => Some(DeleteObject),
        ("POST", Some("restore")) => Some(RestoreObject),
        ("POST", Some("uploads")) => Some(CreateUpload),
        ("PUT", Some("uploadId")) => Some(if copies { UploadPartCopy } else { UploadPart }),
        ("POST", Some("uploadId")) => Some(CompleteUpload),
        ("DELETE", Some("uploadId")) => Some(AbortUpload),
        ("GET", Some("uploadId")) => Some(ListParts),
        ("DELETE", Some("tagging")) => Some(Document),
        ("GET" | "PUT", _) if is_one_of(OBJECT_DOCUMENTS) => Some(Document),
        _ => None,
    };
    operation.ok_or_else(|| {
        Error::new(405, "MethodNotAllowed", format!("{method} is not allowed on this resource"))
    })
}
