//! One S3 request, after its signature has been checked.

use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};
use nunatak_auth::{Caller, Principal, Query, Signing};
use nunatak_store::config::{BucketConfig, Versioning};
use nunatak_store::{Bucket, KeySource, Object, Origin, Store, StoreError, Update, VersionId};

use crate::error::{Error, Result};
use crate::front::Shared;
use crate::replication;
use crate::reply::SetHeader;

#[derive(Clone)]
pub struct Call {
    pub shared: Arc<Shared>,
    pub caller: Caller,
    pub method: Method,
    pub headers: HeaderMap,
    pub query: Query,
    pub bucket_name: String,
    pub bucket: Option<Arc<Bucket>>,
    pub key: String,
    pub request_id: String,
    /// Whether the body is in `aws-chunked` framing.
    pub is_chunked: bool,
    pub is_virtual_host: bool,
    pub signing: Option<Signing>,
    /// Of the table whose folder the key is in.
    pub table_encryption: Option<KeySource>,
    /// The body, for the operations that s3s serves.
    pub document: Bytes,
}

impl Call {
    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    pub fn bucket(&self) -> Result<&Bucket> {
        Ok(self.bucket.as_deref().ok_or(StoreError::NoSuchBucket)?)
    }

    /// A header that is not UTF-8 reads as a value that nothing accepts, never as absent.
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(std::str::from_utf8(self.headers.get(name)?.as_bytes()).unwrap_or("\u{fffd}"))
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.header(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).unwrap_or_default()
    }

    pub fn number_header<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        number(name, self.header(name))
    }

    pub fn number_parameter<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        number(name, self.query.get(name))
    }

    pub fn version(&self) -> Result<Option<VersionId>> {
        self.query.get("versionId").map(parse_version).transpose()
    }

    /// Changes the bucket's settings, and gives an operation's empty output.
    pub async fn configure<T: Default>(
        &self,
        bucket: &Bucket,
        change: impl Fn(&mut BucketConfig) -> Result<()>,
    ) -> Result<T> {
        self.store().configure_bucket(bucket, change).await.map(|()| T::default())
    }

    /// As [`Self::configure`], for a change that cannot be refused.
    pub async fn set<T: Default>(&self, bucket: &Bucket, change: impl Fn(&mut BucketConfig)) -> Result<T> {
        self.configure(bucket, |config| {
            change(config);
            Ok(())
        })
        .await
    }

    /// Changes the version of the request's object that was authorized, and gives the id to show for it.
    pub async fn update(&self, object: &Object, update: Update) -> Result<Option<String>> {
        let bucket = self.bucket()?;
        self.store().update(bucket, &self.key, &object.summary, &update, &self.origin()).await?;
        Ok(shown_version(bucket, object.summary.version_id()))
    }

    pub fn origin(&self) -> Origin {
        let replica = replication::mark(self);
        // Only events record the rest.
        if self.bucket.as_ref().is_none_or(|bucket| bucket.config.notifications.is_empty()) {
            return Origin { replica, ..Origin::default() };
        }
        Origin {
            principal: self.caller.principal.as_ref().map_or("Anonymous".into(), Principal::id),
            address: self.caller.connection.peer.to_canonical().to_string(),
            request_id: self.request_id.clone(),
            replica,
        }
    }
}

fn number<T: FromStr>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    text.map(|text| text.parse().map_err(|_| Error::argument(format!("{name} is not a number in range"))))
        .transpose()
}

pub fn parse_version(text: &str) -> Result<VersionId> {
    VersionId::parse(text).ok_or_else(|| Error::argument("the version id is not valid"))
}

/// The version to name in a response about an existing object. Buckets that never had versioning name none.
pub fn shown_version(bucket: &Bucket, version: VersionId) -> Option<String> {
    (bucket.config.versioning != Versioning::Never).then(|| version.to_string())
}

/// Names the version that a write made, unless it is the null version.
pub fn set_new_version(headers: &mut HeaderMap, version: VersionId) {
    if version != VersionId::Null {
        headers.set("x-amz-version-id", version);
    }
}
