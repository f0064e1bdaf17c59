//! Telling a request's trail which operation it is, by AWS's name, and on what. Refused requests get one too.

use http::Method;
use nunatak_auth::trail::{self, Resource};
use s3s::dto::ObjectIdentifier;

use crate::call::Call;
use crate::error::Result;
use Target::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Account,
    Bucket,
    Object,
    /// An object, in a request that names a source.
    Copied,
}

/// The method, the target, the parameters that select the operation, and its name. The first fit counts.
const OPERATIONS: &[(&str, Target, &str, &str)] = &[
    ("GET", Object, "", "GetObject"),
    ("HEAD", Object, "", "HeadObject"),
    ("PUT", Copied, "", "CopyObject"),
    ("PUT", Object, "", "PutObject"),
    ("DELETE", Object, "", "DeleteObject"),
    ("GET", Bucket, "", "ListObjects"),
    ("HEAD", Bucket, "", "HeadBucket"),
    ("PUT", Bucket, "", "CreateBucket"),
    ("DELETE", Bucket, "", "DeleteBucket"),
    ("POST", Bucket, "", "PostObject"),
    ("GET", Account, "", "ListBuckets"),
    ("POST", Object, "uploads", "CreateMultipartUpload"),
    ("PUT", Copied, "uploadId", "UploadPartCopy"),
    ("PUT", Object, "uploadId", "UploadPart"),
    ("POST", Object, "uploadId", "CompleteMultipartUpload"),
    ("DELETE", Object, "uploadId", "AbortMultipartUpload"),
    ("GET", Object, "uploadId", "ListParts"),
    ("GET", Object, "attributes", "GetObjectAttributes"),
    ("POST", Object, "restore", "RestoreObject"),
    ("POST", Bucket, "delete", "DeleteObjects"),
    ("GET", Bucket, "list-type", "ListObjectsV2"),
    ("GET", Bucket, "uploads", "ListMultipartUploads"),
    ("GET", Bucket, "versions", "ListObjectVersions"),
    ("GET", Bucket, "intelligent-tiering id", "GetBucketIntelligentTieringConfiguration"),
    ("GET", Bucket, "intelligent-tiering", "ListBucketIntelligentTieringConfigurations"),
    ("PUT", Bucket, "intelligent-tiering", "PutBucketIntelligentTieringConfiguration"),
    ("DELETE", Bucket, "intelligent-tiering", "DeleteBucketIntelligentTieringConfiguration"),
    ("GET", Object, "acl", "GetObjectAcl"),
    ("PUT", Object, "acl", "PutObjectAcl"),
    ("GET", Object, "legal-hold", "GetObjectLegalHold"),
    ("PUT", Object, "legal-hold", "PutObjectLegalHold"),
    ("GET", Object, "retention", "GetObjectRetention"),
    ("PUT", Object, "retention", "PutObjectRetention"),
    ("GET", Object, "tagging", "GetObjectTagging"),
    ("PUT", Object, "tagging", "PutObjectTagging"),
    ("DELETE", Object, "tagging", "DeleteObjectTagging"),
    ("GET", Bucket, "acl", "GetBucketAcl"),
    ("PUT", Bucket, "acl", "PutBucketAcl"),
    ("GET", Bucket, "cors", "GetBucketCors"),
    ("PUT", Bucket, "cors", "PutBucketCors"),
    ("DELETE", Bucket, "cors", "DeleteBucketCors"),
    ("GET", Bucket, "default-storage-class", "GetBucketDefaultStorageClass"),
    ("PUT", Bucket, "default-storage-class", "PutBucketDefaultStorageClass"),
    ("GET", Bucket, "encryption", "GetBucketEncryption"),
    ("PUT", Bucket, "encryption", "PutBucketEncryption"),
    ("DELETE", Bucket, "encryption", "DeleteBucketEncryption"),
    ("GET", Bucket, "lifecycle", "GetBucketLifecycleConfiguration"),
    ("PUT", Bucket, "lifecycle", "PutBucketLifecycleConfiguration"),
    ("DELETE", Bucket, "lifecycle", "DeleteBucketLifecycle"),
    ("GET", Bucket, "location", "GetBucketLocation"),
    ("GET", Bucket, "notification", "GetBucketNotificationConfiguration"),
    ("PUT", Bucket, "notification", "PutBucketNotificationConfiguration"),
    ("GET", Bucket, "object-lock", "GetObjectLockConfiguration"),
    ("PUT", Bucket, "object-lock", "PutObjectLockConfiguration"),
    ("GET", Bucket, "ownershipControls", "GetBucketOwnershipControls"),
    ("PUT", Bucket, "ownershipControls", "PutBucketOwnershipControls"),
    ("DELETE", Bucket, "ownershipControls", "DeleteBucketOwnershipControls"),
    ("GET", Bucket, "policy", "GetBucketPolicy"),
    ("PUT", Bucket, "policy", "PutBucketPolicy"),
    ("DELETE", Bucket, "policy", "DeleteBucketPolicy"),
    ("GET", Bucket, "policyStatus", "GetBucketPolicyStatus"),
    ("GET", Bucket, "publicAccessBlock", "GetPublicAccessBlock"),
    ("PUT", Bucket, "publicAccessBlock", "PutPublicAccessBlock"),
    ("DELETE", Bucket, "publicAccessBlock", "DeletePublicAccessBlock"),
    ("GET", Bucket, "replication", "GetBucketReplication"),
    ("PUT", Bucket, "replication", "PutBucketReplication"),
    ("DELETE", Bucket, "replication", "DeleteBucketReplication"),
    ("GET", Bucket, "tagging", "GetBucketTagging"),
    ("PUT", Bucket, "tagging", "PutBucketTagging"),
    ("DELETE", Bucket, "tagging", "DeleteBucketTagging"),
    ("GET", Bucket, "versioning", "GetBucketVersioning"),
    ("PUT", Bucket, "versioning", "PutBucketVersioning"),
];

pub const STS_OPERATIONS: [&str; 3] = ["AssumeRole", "GetCallerIdentity", "GetSessionToken"];

/// The list that the trail of an S3 request refers to.
pub fn s3_operations() -> Vec<&'static str> {
    OPERATIONS.iter().map(|(.., name)| *name).collect()
}

fn operation(call: &Call) -> Option<usize> {
    let target = match (call.bucket_name.is_empty(), call.key.is_empty()) {
        (true, _) => Account,
        (_, true) => Bucket,
        _ if call.method == Method::PUT && call.headers.contains_key("x-amz-copy-source") => Copied,
        _ => Object,
    };
    let find = |is_selected: bool| {
        OPERATIONS.iter().position(|&(method, wanted, parameters, _)| {
            (wanted == target || (wanted, target) == (Object, Copied))
                && parameters.is_empty() != is_selected
                && method == call.method.as_str()
                && parameters.split_terminator(' ').all(|name| call.query.has(name))
        })
    };
    if call.query.0.is_empty() { find(false) } else { find(true).or_else(|| find(false)) }
}

fn resource(call: &Call, key: &str, version: Option<&str>) -> Resource {
    let name = ["s3://", call.bucket_name.as_str(), if key.is_empty() { "" } else { "/" }, key].concat();
    Resource { name, version: version.map(String::from), status: None }
}

pub fn note(call: &Call) {
    trail::with(|trail| {
        trail.operation = operation(call);
        trail.table_bucket =
            call.bucket.as_ref().filter(|bucket| bucket.config.holds_tables).map(|bucket| bucket.id);
    });
    note_subject(call);
}

/// A form's upload learns its sender and its key late.
pub fn note_subject(call: &Call) {
    trail::note_change(|change| {
        change.principal.clone_from(&call.caller.principal);
        change.resources = vec![resource(call, &call.key, call.query.get("versionId"))];
    });
}

/// Before any is deleted, since the request may be dropped halfway.
pub fn note_keys(call: &Call, listed: &[ObjectIdentifier]) {
    trail::note_change(|change| {
        change.resources =
            listed.iter().map(|object| resource(call, &object.key, object.version_id.as_deref())).collect();
    });
}

/// In the order of the keys.
pub fn note_outcomes<'a, T: 'a>(outcomes: impl Iterator<Item = &'a Result<T>>) {
    trail::note_change(|change| {
        for (resource, outcome) in change.resources.iter_mut().zip(outcomes) {
            resource.status = outcome.as_ref().err().map(|error| error.status.as_u16());
        }
    });
}

pub fn note_sts(action: Option<&str>) {
    trail::with(|trail| trail.operation = STS_OPERATIONS.iter().position(|name| Some(*name) == action));
}
