//! A JSON request: who sent it, and what it says.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use nunatak_auth::{AuthError, Caller, Connection, KeyPair, Principal, Query, RequestBody, Signature, trail};
use nunatak_catalog::{Catalog, check_json};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::access::ObjectRights;
use crate::{Error, Kind, Result, TablesFront};

const MAX_BODY_BYTES: usize = 16 << 20;
/// The memory that a body may take once parsed.
const MAX_TREE_BYTES: usize = 128 << 20;

pub type Response = http::Response<Bytes>;

pub fn json_response(status: u16, body: &impl Serialize) -> Response {
    let mut response = Response::new(serde_json::to_vec(body).expect("replies have string keys").into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(crate) fn ok(body: &impl Serialize) -> Result<Response> {
    Ok(json_response(200, body))
}

pub(crate) fn no_content() -> Result<Response> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

pub(crate) fn page_token(cursor: Option<Vec<u8>>) -> Option<String> {
    cursor.map(|cursor| BASE64_URL_SAFE_NO_PAD.encode(cursor))
}

pub(crate) fn decode_segment(segment: &str) -> Result<String> {
    Ok(percent_decode_str(segment).decode_utf8().map_err(|_| Error::invalid("the path is not UTF-8"))?.into())
}

pub struct Request {
    pub parts: Parts,
    pub query: Query,
    pub signature: Result<Option<Signature>, AuthError>,
    pub connection: Connection,
    pub body: RequestBody,
}

impl Request {
    pub fn bearer_token(parts: &Parts) -> Option<&str> {
        let (scheme, token) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
    }

    pub fn basic_keys(parts: &Parts) -> Option<KeyPair> {
        let basic = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(basic).ok()?).ok()?;
        pair.split_once(':').map(|(access_key, secret_key)| KeyPair {
            access_key: access_key.into(),
            secret_key: secret_key.into(),
        })
    }
}

/// An authenticated request.
pub struct Call<'a> {
    pub front: &'a TablesFront,
    pub principal: Principal,
    pub caller: Caller,
    pub parts: Parts,
    pub query: Query,
    pub body: Bytes,
    pub(crate) rights: Arc<ObjectRights>,
    /// For a request with an idempotency key: the catalog that records it, and whether it has already landed.
    pub(crate) with_receipt: Option<Catalog>,
    pub(crate) is_replay: bool,
}

impl TablesFront {
    /// Accepts a bearer token or Signature Version 4.
    pub async fn authenticate(&self, request: Request) -> Result<Call<'_>> {
        let (mut call, rest) = self.authenticate_head(request).await?;
        if let Some(mut body) = rest {
            call.body = body.collect(MAX_BODY_BYTES).await?;
        }
        Ok(call)
    }

    /// Leaves the body unread, unless the signature cannot be checked without it.
    pub(crate) async fn authenticate_head(
        &self,
        request: Request,
    ) -> Result<(Call<'_>, Option<RequestBody>)> {
        let Request { parts, query, signature, connection, mut body } = request;
        let (principal, body, rest) = match Request::bearer_token(&parts) {
            Some(token) => (self.directory.bearer(token).await?, Bytes::new(), Some(body)),
            None => {
                let signature =
                    signature.map_err(|error| Error::new(Kind::Unauthenticated, error.to_string()))?;
                let signature = signature.ok_or_else(|| {
                    Error::new(Kind::Unauthenticated, "the request has no token or signature")
                })?;
                signature.check_key(&self.directory).await?;
                // Some clients of the catalog declare a hash in another form than they sign.
                let is_own = parts.uri.path().starts_with("/_nunatak/");
                if is_own
                    && let Some((principal, payload)) =
                        signature.verify_head(&self.directory, &parts, &query).await?
                {
                    body.verify_as(payload);
                    (principal, Bytes::new(), Some(body))
                } else {
                    let body = body.collect(MAX_BODY_BYTES).await?;
                    (signature.verify(&self.directory, &parts, &query, &body).await?, body, None)
                }
            }
        };
        trail::note_principal(&principal);
        let caller =
            Caller::new(Some(principal.clone()), connection, &parts.headers, self.catalog.env().now());
        let rights = Arc::new(ObjectRights(caller.clone()));
        let (with_receipt, is_replay) = Default::default();
        Ok((
            Call { front: self, principal, caller, parts, query, body, rights, with_receipt, is_replay },
            rest,
        ))
    }
}

impl Call<'_> {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text = if self.body.is_empty() {
            b"{}"
        } else {
            self.body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.body)
        };
        check_json(text, MAX_TREE_BYTES).map_err(|error| Error::invalid(error.to_string()))?;
        serde_json::from_slice(text)
            .map_err(|error| Error::invalid(format!("the body is malformed: {error}")))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    /// The path's segments after the first `skip`, still escaped.
    pub(crate) fn raw_segments(&self, skip: usize) -> Vec<&str> {
        self.parts.uri.path().trim_matches('/').split('/').skip(skip).collect()
    }

    pub fn segments(&self, skip: usize) -> Result<Vec<String>> {
        self.raw_segments(skip).into_iter().map(decode_segment).collect()
    }

    /// The cursor and the size of the page that two parameters ask for.
    pub(crate) fn paging(&self, token: &str, size: &str, default: usize) -> Result<(Option<Vec<u8>>, usize)> {
        let token = self.query.get(token).filter(|token| !token.is_empty());
        let cursor = token.map(|token| BASE64_URL_SAFE_NO_PAD.decode(token)).transpose();
        let limit =
            self.query.get(size).map_or(Some(default), |text| text.parse().ok()).filter(|limit| *limit > 0);
        Ok((
            cursor.map_err(|_| Error::invalid("the page token is not valid"))?,
            limit.ok_or_else(|| Error::invalid(format!("{size} is not a positive number")))?,
        ))
    }

    pub fn unknown_route(&self) -> Error {
        Error::not_implemented(format_args!("{} {}", self.parts.method, self.parts.uri.path()))
    }
}
