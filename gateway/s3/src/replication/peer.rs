//! Signed requests to one bucket of a remote, and what each kind of failure means for the queue.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::{HeaderMap, Method, StatusCode};
use nunatak_auth::Remote;
use nunatak_auth::sigv4::{ESCAPED, ESCAPED_IN_PATH, Signer};
use nunatak_meta::Env;
use nunatak_store::{BodyStream, StoreError};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use tokio::time::timeout;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A request is given up after a stretch this long in which nothing moved.
const SILENCE: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARACTERS: usize = 300;

/// They would meet every object, and an administrator can mend them.
const OUTAGE_CODES: [&str; 9] = [
    "AuthorizationHeaderMalformed",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidBucketState",
    "InvalidRegion",
    "InvalidToken",
    "NoSuchBucket",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
];
const PASSING_CODES: [&str; 5] =
    ["ConditionalRequestConflict", "IncompleteBody", "NoSuchUpload", "OperationAborted", "RequestTimeout"];

/// Data goes only where the administrator said: through no proxy, and after no redirect.
static CLIENT: LazyLock<Result<reqwest::Client, String>> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    builder.connect_timeout(CONNECT_TIME).build().map_err(|error| causes(&error))
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Nothing can reach the destination now.
    Outage,
    /// This version may go at another attempt.
    Passing,
    /// This version will not go until someone acts.
    Refusal,
}

#[derive(Clone)]
pub struct Fault {
    pub kind: Kind,
    /// S3's code, if the remote gave one.
    pub code: String,
    pub message: String,
}

impl Fault {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, code: String::new(), message: message.into() }
    }

    fn of_store(error: &StoreError) -> Self {
        let kind = match error {
            StoreError::CustomerKeyMissing | StoreError::Damaged(_) | StoreError::NoSuchKmsKey(_) => {
                Kind::Refusal
            }
            _ => Kind::Passing,
        };
        Self::new(kind, error.to_string())
    }

    fn of_reply(status: StatusCode, body: &[u8]) -> Self {
        let Document { code, message, .. } = Document::parse(body);
        let kind = match status.as_u16() {
            _ if OUTAGE_CODES.contains(&code.as_str()) => Kind::Outage,
            _ if PASSING_CODES.contains(&code.as_str()) => Kind::Passing,
            // Without a code it is a proxy that answers, and not S3.
            403..=405 if code.is_empty() => Kind::Outage,
            300..=399 | 401 => Kind::Outage,
            408 | 429 => Kind::Passing,
            400..=499 | 501 => Kind::Refusal,
            _ => Kind::Passing,
        };
        let text = format!("the remote answered {} {code}: {message}", status.as_u16());
        let message = text.trim_end_matches([':', ' ']).chars().take(MAX_MESSAGE_CHARACTERS).collect();
        Self { kind, code, message }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::of_store(&error)
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Kind::Outage } else { Kind::Passing };
        Self::new(kind, causes(&error.without_url()))
    }
}

fn causes(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => format!("{error}: {}", causes(source)),
        None => error.to_string(),
    }
}

fn silent() -> Fault {
    Fault::new(Kind::Passing, "the remote has been silent for a minute")
}

/// The few fields that are read from any of S3's answers.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Document {
    code: String,
    message: String,
    status: String,
    pub upload_id: String,
}

impl Document {
    pub fn parse(body: &[u8]) -> Self {
        quick_xml::de::from_reader(body).unwrap_or_default()
    }
}

pub enum Payload {
    Document(Bytes),
    /// The request's headers state its length.
    Content(BodyStream),
}

pub struct Request {
    pub method: Method,
    pub query: Vec<(&'static str, String)>,
    pub headers: HeaderMap,
    pub payload: Payload,
}

impl Request {
    pub fn new(method: Method, query: Vec<(&'static str, String)>, headers: HeaderMap) -> Self {
        Self { method, query, headers, payload: Payload::Document(Bytes::new()) }
    }
}

pub struct Reply {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// What the stream of a request's content tells the task that waits for the answer.
#[derive(Default)]
struct Upload {
    has_moved: AtomicBool,
    fault: OnceLock<Fault>,
}

/// A URL would resolve these, and so name another key or even another bucket.
pub fn has_dot_segment(key: &str) -> bool {
    key.split('/').any(|segment| segment == "." || segment == "..")
}

fn client() -> Result<&'static reqwest::Client, Fault> {
    CLIENT.as_ref().map_err(|cause| Fault::new(Kind::Outage, cause.as_str()))
}

#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub env: &'a Env,
    pub remote: &'a Remote,
    pub bucket: &'a str,
}

impl Peer<'_> {
    fn build(
        &self,
        key: &str,
        request: Request,
        upload: &Arc<Upload>,
    ) -> Result<reqwest::RequestBuilder, Fault> {
        let Request { method, query, headers, payload } = request;
        let Remote { url, region, keys, .. } = self.remote;
        let slash = if key.is_empty() { "" } else { "/" };
        let path = format!("{}{slash}{}", self.bucket, utf8_percent_encode(key, ESCAPED_IN_PATH));
        let mut suffix = String::new();
        for (name, value) in &query {
            let sign = if suffix.is_empty() { '?' } else { '&' };
            suffix = format!("{suffix}{sign}{name}={}", utf8_percent_encode(value, ESCAPED));
        }
        let unfit = |cause: String| Fault::new(Kind::Refusal, format!("the request cannot be made: {cause}"));
        let head = http::Request::builder().method(&method).uri(format!("{url}/{path}{suffix}")).body(());
        let (mut head, ()) = head.map_err(|error| unfit(error.to_string()))?.into_parts();
        head.headers = headers;
        let (document, body) = match payload {
            Payload::Document(document) => {
                if !method.is_safe() && method != Method::DELETE {
                    head.headers.insert(http::header::CONTENT_LENGTH, document.len().into());
                }
                (Some(document.clone()), reqwest::Body::from(document))
            }
            Payload::Content(pieces) => {
                let (moving, failing) = (upload.clone(), upload.clone());
                let pieces = pieces
                    .inspect_ok(move |_| moving.has_moved.store(true, Ordering::Relaxed))
                    .inspect_err(move |error| _ = failing.fault.get_or_init(|| Fault::of_store(error)));
                (None, reqwest::Body::wrap_stream(pieces))
            }
        };
        let signer = Signer {
            access_key: &keys.access_key,
            secret_key: &keys.secret_key,
            token: None,
            region,
            service: "s3",
        };
        signer
            .sign(&mut head, document.as_deref(), self.env.now())
            .map_err(|error| unfit(error.to_string()))?;
        // A Nunatak decodes the path before it checks the signature and splits off the bucket.
        let path = if has_dot_segment(key) { path.replace('/', "%2F") } else { path };
        Ok(client()?.request(method, format!("{url}/{path}{suffix}")).headers(head.headers).body(body))
    }

    pub async fn call(&self, key: &str, request: Request) -> Result<Reply, Fault> {
        let upload = Arc::new(Upload::default());
        let mut sending = Box::pin(self.build(key, request, &upload)?.send());
        let sent = loop {
            match timeout(SILENCE, &mut sending).await {
                Ok(sent) => break sent,
                Err(_) if upload.has_moved.swap(false, Ordering::Relaxed) => {}
                Err(_) => return Err(silent()),
            }
        };
        if let Some(fault) = upload.fault.get() {
            return Err(fault.clone());
        }
        let (mut response, mut body) = (sent?, Vec::new());
        let status = response.status();
        while body.len() < MAX_REPLY_BYTES {
            match timeout(SILENCE, response.chunk()).await.map_err(|_| silent())? {
                Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                Err(error) if status.is_success() => return Err(error.into()),
                // A server that refuses a large body may hang up before its reasons have arrived.
                Ok(None) | Err(_) => break,
            }
        }
        // The completion of an upload can fail after its 200.
        if !status.is_success() || !Document::parse(&body).code.is_empty() {
            return Err(Fault::of_reply(status, &body));
        }
        Ok(Reply { headers: std::mem::take(response.headers_mut()), body })
    }

    pub async fn is_nunatak(&self) -> Result<bool, Fault> {
        let request = client()?.get(format!("{}/_nunatak/health", self.remote.url)).timeout(SILENCE);
        match request.send().await?.status() {
            status if status.is_server_error() => Err(Fault::of_reply(status, &[])),
            status => Ok(status == StatusCode::OK),
        }
    }

    /// Why the bucket cannot be a destination, if the remote says so now.
    pub async fn defect(&self) -> Option<&'static str> {
        let request = Request::new(Method::GET, vec![("versioning", String::new())], HeaderMap::new());
        let is_versioned = match self.call("", request).await {
            Ok(reply) => Document::parse(&reply.body).status == "Enabled",
            Err(fault) => return (fault.code == "NoSuchBucket").then_some("does not exist"),
        };
        // Not every S3 server has versions.
        (!is_versioned && self.is_nunatak().await.ok()?).then_some("must have versioning enabled")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(status: u16, code: &str) -> Kind {
        let body = format!("<Error><Code>{code}</Code><Message>why</Message></Error>");
        Fault::of_reply(StatusCode::from_u16(status).unwrap(), body.as_bytes()).kind
    }

    #[test]
    fn only_a_refusal_of_the_object_itself_ends_its_attempts() {
        assert!(kind(403, "AccessDenied") == Kind::Refusal);
        assert!(kind(501, "NotImplemented") == Kind::Refusal);
        assert!(kind(403, "InvalidAccessKeyId") == Kind::Outage);
        assert!(kind(307, "TemporaryRedirect") == Kind::Outage);
        assert!(kind(404, "") == Kind::Outage);
        assert!(kind(400, "RequestTimeout") == Kind::Passing);
        assert!(kind(200, "InternalError") == Kind::Passing);
        assert!(kind(507, "XMinioStorageFull") == Kind::Passing);
    }
}
