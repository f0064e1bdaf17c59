//! Finding a request's signature, in its headers or its URL.

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use nunatak_meta::Millis;

use crate::{AuthError, Directory, Payload, Principal, Result, sigv2, sigv4};

pub(crate) const MAX_SKEW: Millis = 15 * 60 * 1000;
const ONLY_V4: AuthError = AuthError::MalformedHeader("this service takes Signature Version 4 only");

/// A request's query parameters, decoded once.
#[derive(Debug, Clone, Default)]
pub struct Query(pub Vec<(String, String)>);

impl Query {
    pub fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, value)| &**value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// How a request was signed, which policies can ask about.
#[derive(Debug, Clone, Copy)]
pub struct Signing {
    pub is_v4: bool,
    pub place: Place,
    pub time: Option<Millis>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Header,
    Url,
    Form,
}

pub enum Signature {
    V4(sigv4::Signed),
    V2(sigv2::Signed),
}

impl Signature {
    /// `None` for an anonymous request.
    pub fn find(request: &Parts, query: &Query) -> Result<Option<Self>> {
        let in_url =
            (query.has("X-Amz-Algorithm") || query.has("X-Amz-Signature"), query.has("AWSAccessKeyId"));
        let authorization = request.headers.get(AUTHORIZATION).filter(|value| !value.is_empty());
        let Some(authorization) = authorization else {
            return Ok(match in_url {
                (true, _) => Some(Self::V4(sigv4::Signed::from_query(query)?)),
                (_, true) => Some(Self::V2(sigv2::Signed::from_query(query)?)),
                _ => None,
            });
        };
        if in_url != (false, false) {
            return Err(AuthError::Invalid(
                "a request is signed in its headers or in its URL, not both".into(),
            ));
        }
        Ok(Some(match authorization.to_str().unwrap_or_default().split_once(' ') {
            Some((sigv4::ALGORITHM, fields)) => {
                Self::V4(sigv4::Signed::from_header(fields, &request.headers)?)
            }
            Some(("AWS", fields)) => Self::V2(sigv2::Signed::from_header(fields, &request.headers)?),
            _ => {
                return Err(AuthError::Invalid(
                    "the type of the Authorization header is not supported".into(),
                ));
            }
        }))
    }

    pub fn service(&self) -> &str {
        match self {
            Self::V4(signed) => signed.service(),
            Self::V2(_) => "s3",
        }
    }

    pub fn signing(&self) -> Signing {
        let (is_v4, time) = match self {
            Self::V4(signed) => (true, Some(signed.time)),
            Self::V2(signed) => (false, signed.expires.is_none().then_some(signed.time)),
        };
        Signing { is_v4, place: if self.is_presigned() { Place::Url } else { Place::Header }, time }
    }

    /// Refuses an unknown key before a body is taken in for [`Self::verify`].
    pub async fn check_key(&self, directory: &Directory) -> Result<()> {
        match self {
            Self::V4(signed) => signed.check_key(directory).await,
            Self::V2(_) => Err(ONLY_V4),
        }
    }

    fn is_presigned(&self) -> bool {
        match self {
            Self::V4(signed) => signed.lifetime.is_some(),
            Self::V2(signed) => signed.expires.is_some(),
        }
    }

    /// Verifies an S3 request before its body is read; the returned [`Payload`] verifies the body. Headers
    /// that a presigned URL carries in its query are added to the request.
    pub async fn verify_s3(
        &self,
        directory: &Directory,
        request: &mut Parts,
        query: &Query,
        host_bucket: Option<&str>,
    ) -> Result<(Principal, Payload)> {
        match self {
            Self::V4(signed) => {
                let verified = signed.verify_s3(directory, request, query).await?;
                if self.is_presigned() {
                    adopt_headers(&mut request.headers, query)?;
                }
                Ok(verified)
            }
            // Version 2 signs these as headers, and most of the query not at all.
            Self::V2(signed) => {
                if self.is_presigned() {
                    adopt_headers(&mut request.headers, query)?;
                }
                let principal = signed.verify(directory, request, query, host_bucket).await?;
                Ok((principal, Payload::unsigned(&request.headers)?))
            }
        }
    }

    /// As [`Self::verify`] before the body is read. `None` if the request declares no hash, and so needs its body.
    pub async fn verify_head(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
    ) -> Result<Option<(Principal, Payload)>> {
        match self {
            Self::V4(signed) => signed.verify_head(directory, request, query).await,
            Self::V2(_) => Err(ONLY_V4),
        }
    }

    /// Verifies a request to any other service, whose whole body is at hand.
    pub async fn verify(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
        body: &[u8],
    ) -> Result<Principal> {
        match self {
            Self::V4(signed) => signed.verify(directory, request, query, body).await,
            Self::V2(_) => Err(ONLY_V4),
        }
    }
}

fn adopt_headers(headers: &mut HeaderMap, query: &Query) -> Result<()> {
    for (name, value) in &query.0 {
        let name = &name.to_ascii_lowercase();
        // The JavaScript SDK presigns with the checksum of an empty body, which S3 disregards.
        let is_placeholder = name == "x-amz-checksum-crc32" && value == "AAAAAA==";
        let is_signature = |part| {
            ["algorithm", "credential", "date", "expires", "signature", "signedheaders"].contains(&part)
        };
        if name.strip_prefix("x-amz-").is_some_and(|part| !is_signature(part)) && !is_placeholder {
            let invalid = || AuthError::Invalid(format!("the parameter {name} cannot be a header"));
            let (name, value) = (HeaderName::try_from(name).ok(), HeaderValue::try_from(value).ok());
            headers
                .try_insert(name.ok_or_else(invalid)?, value.ok_or_else(invalid)?)
                .map_err(|_| invalid())?;
        }
    }
    Ok(())
}
