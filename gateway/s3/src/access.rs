//! Asking the evaluator about buckets and objects: S3's resources, ACLs and condition keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use nunatak_auth::policy::{Context, Kind, Policy};
use nunatak_auth::{Access, AclMatch, Place};
use nunatak_store::config::Ownership;
use nunatak_store::{Bucket, Grant, Grantee, Object, Permission, StoreError, VersionId};

use crate::call::{Call, shown_version};
use crate::error::{Error, Result};
use crate::reply::SetHeader;

/// What a request is about, for the evaluator.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub bucket: &'a Bucket,
    /// Empty for the bucket itself.
    pub key: &'a str,
    pub object: Option<&'a Object>,
    pub version: Option<VersionId>,
    pub request_tags: Option<&'a BTreeMap<String, String>>,
    /// Condition keys whose value is not simply a header or a parameter.
    pub keys: &'a [(&'a str, &'a str)],
}

impl<'a> Subject<'a> {
    pub fn new(bucket: &'a Bucket, key: &'a str) -> Self {
        Self { bucket, key, object: None, version: None, request_tags: None, keys: &[] }
    }
}

/// An action on an object, and its name when the request names a version.
#[derive(Clone, Copy)]
pub struct ObjectAction(pub &'static str, pub &'static str);

pub const GET_OBJECT: ObjectAction = ObjectAction("s3:GetObject", "s3:GetObjectVersion");

pub fn acls_are_disabled(bucket: &Bucket) -> bool {
    bucket.config.ownership == Some(Ownership::BucketOwnerEnforced)
}

pub fn object_owner<'a>(bucket: &'a Bucket, writer: &'a str) -> &'a str {
    if acls_are_disabled(bucket) { &bucket.owner } else { writer }
}

/// The permission that grants an action, and whether it is looked for on the object and not on the bucket.
fn permission_for(action: &str) -> Option<(Permission, bool)> {
    Some(match action.strip_prefix("s3:")? {
        "ListBucket" | "ListBucketVersions" | "ListBucketMultipartUploads" => (Permission::Read, false),
        "PutObject" | "DeleteObject" => (Permission::Write, false),
        "GetBucketAcl" => (Permission::ReadAcl, false),
        "PutBucketAcl" => (Permission::WriteAcl, false),
        "GetObject" | "GetObjectVersion" => (Permission::Read, true),
        "GetObjectAcl" | "GetObjectVersionAcl" => (Permission::ReadAcl, true),
        "PutObjectAcl" | "PutObjectVersionAcl" => (Permission::WriteAcl, true),
        _ => return None,
    })
}

impl Call {
    pub fn bucket_policy(&self, bucket: &Bucket) -> Result<Option<Arc<Policy>>> {
        let Some(text) = &bucket.config.policy else { return Ok(None) };
        let parse = || Policy::parse(text, Kind::Resource).map(Arc::new);
        let policy = self.shared.policies.get_or_insert_with(&(bucket.id, bucket.version), parse);
        Ok(Some(policy.map_err(|error| StoreError::Damaged(format!("the bucket's policy: {error}")))?))
    }

    fn acl_match(&self, bucket: &Bucket, grants: Option<&Vec<Grant>>, wanted: Permission) -> AclMatch {
        let ignores_public = bucket.config.public_access_block.is_some_and(|block| block.ignore_public_acls);
        let grants = grants.into_iter().flatten().filter(|_| !acls_are_disabled(bucket));
        let relevant = grants.filter(|grant| [wanted, Permission::FullControl].contains(&grant.permission));
        let matches = relevant.map(|grant| match (&grant.grantee, self.caller.account()) {
            (Grantee::Account(granted), Some(account)) if granted == account => AclMatch::Account,
            (Grantee::Everyone, _) | (Grantee::Authenticated, Some(_)) if !ignores_public => AclMatch::Group,
            _ => AclMatch::None,
        });
        matches.max().unwrap_or(AclMatch::None)
    }

    fn ask<T>(
        &self,
        action: &str,
        subject: Subject<'_>,
        question: impl FnOnce(&Access<'_>) -> T,
    ) -> Result<T> {
        let Subject { bucket, key, object, .. } = subject;
        let slash = if key.is_empty() { "" } else { "/" };
        let resource = ["arn:aws:s3:::", &bucket.name, slash, key].concat();
        let (owner, acl) = match (permission_for(action), object) {
            (Some((permission, true)), Some(object)) => (
                object_owner(bucket, &object.summary.owner),
                self.acl_match(bucket, object.detail.attributes.acl.as_ref(), permission),
            ),
            (Some((permission, false)), _) => {
                (&*bucket.owner, self.acl_match(bucket, bucket.config.acl.as_ref(), permission))
            }
            _ => (&*bucket.owner, AclMatch::None),
        };
        let policy = self.bucket_policy(bucket)?;
        let is_restricted =
            bucket.config.public_access_block.is_some_and(|block| block.restrict_public_buckets)
                && self.caller.account() != Some(&bucket.owner)
                && policy.as_ref().is_some_and(|policy| policy.is_public());
        Ok(question(&Access {
            action,
            resource: &resource,
            owner,
            policy: policy.as_deref(),
            policy_may_allow: owner == bucket.owner && !is_restricted,
            acl,
            keys: &Keys { call: self, action, subject: Some(subject) },
        }))
    }

    pub fn may(&self, action: &str, subject: Subject<'_>) -> Result<bool> {
        self.ask(action, subject, |access| self.caller.may(access))
    }

    pub fn is_denied(&self, action: &str, subject: Subject<'_>) -> Result<bool> {
        self.ask(action, subject, |access| self.caller.is_explicitly_denied(access))
    }

    pub fn require(&self, action: &str, subject: Subject<'_>) -> Result<()> {
        Ok(self.ask(action, subject, |access| self.caller.require(access))??)
    }

    /// For a setting that comes with a write, where the bucket's ACL may have allowed the write itself.
    pub fn require_with_write(&self, action: &str, subject: Subject<'_>) -> Result<()> {
        let acl = self.acl_match(subject.bucket, subject.bucket.config.acl.as_ref(), Permission::Write);
        Ok(self.ask(action, subject, |access| self.caller.require(&Access { acl, ..*access }))??)
    }

    /// The request's bucket, if the caller may do `action` on it.
    pub fn bucket_for(&self, action: &str) -> Result<&Bucket> {
        let bucket = self.bucket()?;
        self.require(action, Subject::new(bucket, "")).map(|()| bucket)
    }

    /// As [`Self::bucket_for`], except that no bucket policy can lock its owner's root out of changing it.
    pub fn bucket_for_policy(&self, action: &str) -> Result<&Bucket> {
        let bucket = self.bucket()?;
        let is_root =
            self.caller.principal.as_ref().is_some_and(|principal| principal.is_root_of(&bucket.owner));
        if is_root { Ok(bucket) } else { self.bucket_for(action) }
    }

    pub fn require_owner(&self, bucket: &Bucket, header: &str) -> Result<()> {
        match self.header(header) {
            Some(expected) if expected != bucket.owner => {
                Err(Error::denied("another account owns the bucket"))
            }
            _ => Ok(()),
        }
    }

    /// The request's object, if the caller may do `action` on it.
    pub async fn object_for(&self, action: ObjectAction) -> Result<Object> {
        self.find(action, Subject { version: self.version()?, ..Subject::new(self.bucket()?, &self.key) })
            .await
    }

    /// Keys for a table also read the files that it names outside its location, but not their neighbours.
    async fn is_file_of_granted_table(&self, subject: Subject<'_>) -> Result<bool> {
        let grant = self.caller.principal.as_ref().and_then(|principal| principal.table_grant());
        let Some(table) = grant.and_then(|grant| grant.table) else {
            return Ok(false);
        };
        Ok(!self.is_denied(GET_OBJECT.0, subject)?
            && self.store().is_held_by(subject.bucket, subject.key, table).await?)
    }

    /// Only a caller who may list the bucket learns that a key is missing.
    pub async fn find(&self, action: ObjectAction, subject: Subject<'_>) -> Result<Object> {
        let Subject { bucket, key, version, .. } = subject;
        let action = if version.is_some() { action.1 } else { action.0 };
        let found = match self.store().version(bucket, key, version).await? {
            Some(object) if !object.summary.is_delete_marker => {
                let subject = Subject { object: Some(&object), ..subject };
                return match self.require(action, subject) {
                    Err(_) if action == GET_OBJECT.0 && self.is_file_of_granted_table(subject).await? => {
                        Ok(object)
                    }
                    verdict => verdict.map(|()| object),
                };
            }
            found => found,
        };
        if self.is_denied(action, subject)?
            || !self
                .may("s3:ListBucket", Subject { keys: &[("s3:prefix", key)], ..Subject::new(bucket, "") })?
        {
            return Err(Error::denied(format!(
                "the caller is not allowed {action} here, or may not list the bucket"
            )));
        }
        existing(bucket, version, found)
    }
}

/// The object that a look-up of `version` found, or the error for finding none or a delete marker.
pub fn existing(bucket: &Bucket, version: Option<VersionId>, found: Option<Object>) -> Result<Object> {
    let marker = match found {
        Some(object) if !object.summary.is_delete_marker => return Ok(object),
        marker => marker,
    };
    let mut headers = HeaderMap::new();
    if let Some(marker) = &marker {
        headers.set("x-amz-delete-marker", true);
        headers
            .set("x-amz-version-id", shown_version(bucket, marker.summary.version_id()).unwrap_or_default());
    }
    let error = match (version, marker) {
        (Some(version), Some(_)) => StoreError::DeleteMarker(version),
        (Some(_), None) => StoreError::NoSuchVersion,
        (None, _) => StoreError::NoSuchKey,
    };
    Err(Error::from(error).with_headers(headers))
}

/// S3's condition keys for one action.
pub struct Keys<'a> {
    pub call: &'a Call,
    pub action: &'a str,
    /// `None` before the bucket exists.
    pub subject: Option<Subject<'a>>,
}

impl Context for Keys<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        let Self { call, action, subject } = *self;
        if let Some((_, value)) =
            subject.iter().flat_map(|subject| subject.keys).find(|(name, _)| *name == key)
        {
            return Some(vec![value.to_string()]);
        }
        let name = key.strip_prefix("s3:")?;
        let value = match name.split_once('/').unwrap_or((name, "")) {
            ("existingobjecttag", tag) => subject?.object?.detail.attributes.tags.get(tag)?.clone(),
            ("requestobjecttag", tag) => subject?.request_tags?.get(tag)?.clone(),
            ("requestobjecttagkeys", _) => return Some(subject?.request_tags?.keys().cloned().collect()),
            // Any other operation ignores these parameters, so there they must not satisfy a condition.
            ("prefix" | "delimiter" | "max-keys", _) if action.starts_with("s3:ListBucket") => {
                call.query.get(name)?.into()
            }
            ("versionid", _) => subject?.version?.to_string(),
            ("signatureversion", _) => if call.signing?.is_v4 { "AWS4-HMAC-SHA256" } else { "AWS" }.into(),
            ("signatureage", _) => (call.caller.time - call.signing?.time?).max(0).to_string(),
            ("authtype", _) => match call.signing?.place {
                Place::Header => "REST-HEADER",
                Place::Url => "REST-QUERY-STRING",
                Place::Form => "POST",
            }
            .into(),
            ("objectcreationoperation", _) if action == "s3:PutObject" => {
                let is_part = call.query.has("uploads")
                    || call.query.has("partNumber") && call.method == http::Method::PUT;
                (!is_part).to_string()
            }
            ("if-match" | "if-none-match", _) => call.header(name).filter(|value| !value.is_empty())?.into(),
            ("object-lock-mode" | "object-lock-retain-until-date" | "object-lock-legal-hold", _) => {
                call.header(&format!("x-amz-{name}"))?.into()
            }
            ("x-amz-copy-source", _) => {
                let source = call.header(name)?.trim_start_matches('/');
                percent_encoding::percent_decode_str(source).decode_utf8_lossy().into()
            }
            ("x-amz-server-side-encryption-customer-key", _) => return None,
            _ if name.starts_with("x-amz-") => call.header(name)?.into(),
            _ => return None,
        };
        Some(vec![value])
    }
}
