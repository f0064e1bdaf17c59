//! The way of a request: address, signature, operation, response.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{EXPECT, HOST};
use http::request::Parts;
use http::{Method, Version};
use nunatak_auth::policy::Policy;
use nunatak_auth::{
    AuthError, Caller, Connection, Directory, Payload, Query, Remote, RequestBody, Signature, WireBody,
};
use nunatak_store::Store;
use percent_encoding::percent_decode_str;
use s3s::service::{S3Service, S3ServiceBuilder};

use crate::call::Call;
use crate::documents::Documents;
use crate::error::{Error, Result};
use crate::operations::{self, Operation};
use crate::reply::{Response, SetHeader};
use crate::{
    TableFolders, Touch, Webhook, attributes, buckets, copy, cors, delete, documents, get, list, multipart,
    post, put, replication, restore, tiering,
};

const CACHED_POLICIES: usize = 1024;
/// How much of a refused body is read, so that a client that is still sending gets the answer, not a reset.
const DISCARD_BYTES: u64 = 32 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(5);

pub struct Settings {
    pub region: String,
    /// The hosts under which `BUCKET.HOST` names a bucket.
    pub domains: Vec<String>,
    pub webhooks: Vec<Webhook>,
    pub remotes: Vec<Remote>,
}

pub(crate) struct Shared {
    pub store: Arc<Store>,
    pub directory: Arc<Directory>,
    pub table_folders: Arc<dyn TableFolders>,
    pub settings: Settings,
    /// Parsed bucket policies by the version of the bucket's record.
    pub policies: quick_cache::sync::Cache<(u64, u64), Arc<Policy>>,
}

pub struct S3Front {
    pub(crate) shared: Arc<Shared>,
    documents: S3Service,
}

/// A request with what the router has already learned about it.
pub struct Incoming {
    pub parts: Parts,
    pub query: Query,
    pub signature: Result<Option<Signature>, AuthError>,
    pub connection: Connection,
    pub request_id: String,
}

impl S3Front {
    pub fn new(
        store: Arc<Store>,
        directory: Arc<Directory>,
        table_folders: Arc<dyn TableFolders>,
        settings: Settings,
    ) -> Self {
        let policies = quick_cache::sync::Cache::new(CACHED_POLICIES);
        let shared = Arc::new(Shared { store, directory, table_folders, settings, policies });
        Self { shared, documents: S3ServiceBuilder::new(Documents).build() }
    }

    /// The bucket that the request's host names, if it uses virtual-host style.
    pub fn host_bucket(&self, request: &Parts) -> Option<String> {
        let host = request.headers.get(HOST).and_then(|host| host.to_str().ok()).or(request.uri.host())?;
        let host = host.split(':').next()?.to_ascii_lowercase();
        let domains = &self.shared.settings.domains;
        let buckets = domains.iter().filter_map(|domain| host.strip_suffix(domain)?.strip_suffix('.'));
        buckets.min_by_key(|bucket| bucket.len()).filter(|_| !domains.contains(&host)).map(Into::into)
    }

    /// The answer to a request for which the server has no room.
    pub fn slow_down(path: &str, request_id: &str) -> Response {
        Error::from(AuthError::Overloaded).render(path, request_id)
    }

    pub async fn handle(&self, request: Incoming, body: impl WireBody) -> Response {
        let Incoming { mut parts, query, signature, connection, request_id } = request;
        let (path, host_bucket) = (parts.uri.path().to_owned(), self.host_bucket(&parts));
        let (bucket_name, key) = match address(&path, host_bucket.as_deref()) {
            Ok(address) => address,
            Err(error) => return error.render(&path, &request_id),
        };
        let is_open = parts.method == Method::OPTIONS;
        let verified = match &signature {
            Ok(Some(signature)) if !is_open => {
                let verified =
                    signature.verify_s3(&self.shared.directory, &mut parts, &query, host_bucket.as_deref());
                verified.await.map(|(principal, payload)| (Some(principal), payload))
            }
            _ => Payload::unsigned(&parts.headers).map(|payload| (None, payload)),
        };
        let (signature, verified) = match signature {
            Err(error) if !is_open => (None, Err(error)),
            signature => (signature.ok().flatten(), verified),
        };
        let (principal, payload, refusal) = match verified {
            Ok((principal, payload)) => (principal, payload, None),
            Err(error) => (None, Payload::plain(), Some(error)),
        };
        let call = Call {
            caller: Caller::new(principal, connection, &parts.headers, self.shared.store.env().now()),
            shared: self.shared.clone(),
            bucket: self.shared.store.bucket(&bucket_name).await.ok(),
            is_chunked: payload.is_chunked(),
            is_virtual_host: host_bucket.is_some(),
            signing: signature.as_ref().map(Signature::signing),
            document: Bytes::new(),
            table_encryption: None,
            method: parts.method,
            headers: parts.headers,
            bucket_name,
            key,
            query,
            request_id,
        };
        crate::naming::note(&call);

        let mut body = RequestBody::new(body, payload);
        let outcome = match refusal {
            Some(error) => Err(error.into()),
            None if is_open => cors::preflight(&call),
            None => self.dispatch(&call, &mut body).await,
        };
        let mut response = outcome.unwrap_or_else(|error| error.render(&path, &call.request_id));
        cors::decorate(&call, response.headers_mut());
        if !response.status().is_success()
            && !settle_body(&call, &mut body).await
            && parts.version <= Version::HTTP_11
        {
            response.headers_mut().set("connection", "close");
        }
        response
    }

    async fn dispatch(&self, call: &Call, body: &mut RequestBody) -> Result<Response> {
        let operation =
            operations::resolve(&call.method, &call.bucket_name, &call.key, &call.query, &call.headers)?;
        if operation != Operation::AccountDocument {
            if call.bucket.is_none() {
                // Tells a missing bucket from a store that could not be read.
                call.store().bucket(&call.bucket_name).await?;
            }
            call.require_owner(call.bucket()?, "x-amz-expected-bucket-owner")?;
        }
        let call = &*call
            .in_folder_of(if call.key.is_empty() { call.parameter("prefix") } else { &call.key })
            .await?;
        replication::authorize(call)?;
        let response = match operation {
            Operation::GetObject => get::object(call).await,
            Operation::PutObject => put::object(call, body).await,
            Operation::DeleteObject => delete::object(call).await,
            Operation::ListObjects => list::objects(call).await,
            // The rest are boxed so that the common requests carry a small future.
            Operation::GetObjectAttributes => Box::pin(attributes::get(call)).await,
            Operation::PostObject => Box::pin(post::object(call, body)).await,
            Operation::CopyObject => Box::pin(copy::object(call)).await,
            Operation::CreateUpload => Box::pin(multipart::create(call)).await,
            Operation::UploadPart => Box::pin(multipart::upload_part(call, body)).await,
            Operation::UploadPartCopy => Box::pin(copy::part(call)).await,
            Operation::CompleteUpload => Box::pin(multipart::complete(call, body)).await,
            Operation::AbortUpload => Box::pin(multipart::abort(call)).await,
            Operation::ListParts => Box::pin(multipart::list_parts(call)).await,
            Operation::ListUploads => Box::pin(list::uploads(call)).await,
            Operation::ListVersions => Box::pin(list::versions(call)).await,
            Operation::RestoreObject => Box::pin(restore::object(call, body)).await,
            Operation::DefaultClass => Box::pin(tiering::default_class(call, body)).await,
            Operation::HeadBucket => buckets::head(call),
            Operation::AccountDocument | Operation::Document => {
                Box::pin(documents::serve(&self.documents, call, body)).await
            }
        }?;
        let touch = match operation {
            Operation::GetObject if call.method == Method::GET => Touch::Read,
            Operation::CreateUpload => Touch::UploadBegun,
            Operation::PutObject | Operation::CompleteUpload | Operation::AbortUpload => Touch::Written,
            _ => return Ok(response),
        };
        self.shared.table_folders.observe(&call.bucket_name, &call.key, touch);
        Ok(response)
    }
}

/// The bucket and the key, decoded exactly once. Either may be empty.
pub(crate) fn address(path: &str, host_bucket: Option<&str>) -> Result<(String, String)> {
    let path = percent_decode_str(path.strip_prefix('/').unwrap_or(path)).decode_utf8();
    let path = path.map_err(|_| Error::new(400, "InvalidURI", "the path is not UTF-8"))?;
    let (bucket, key) = match host_bucket {
        Some(bucket) => (bucket, &*path),
        None => path.split_once('/').unwrap_or((&path, "")),
    };
    Ok((bucket.into(), key.into()))
}

/// Deals with the unread body of a refused request. Returns whether the connection can be used again.
async fn settle_body(call: &Call, body: &mut RequestBody) -> bool {
    let length = call.header("content-length").and_then(|length| length.parse::<u64>().ok());
    let waits_to_send = call.headers.contains_key(EXPECT) && length != Some(0) && !body.has_started();
    if waits_to_send || length.is_some_and(|length| length > DISCARD_BYTES) {
        return false;
    }
    tokio::time::timeout(DISCARD_TIME, body.discard(DISCARD_BYTES)).await.is_ok()
}
