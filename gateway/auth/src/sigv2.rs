//! AWS Signature Version 2, for old S3 clients and for the URLs that boto3 presigns by default.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use http::HeaderMap;
use http::request::Parts;
use nunatak_meta::Millis;
use ring::hmac;

use crate::signature::{MAX_SKEW, header};
use crate::{AuthError, Directory, Principal, Query, Result};

/// The query parameters that are part of the signed resource, besides `response-*`.
const SUBRESOURCES: &str = "accelerate acl analytics cors delete inventory lifecycle location logging metrics \
    notification object-lock partNumber policy replication requestPayment restore select select-type tagging \
    torrent uploadId uploads versionId versioning versions website";

/// Younger than version 2, so clients disagree on whether to sign them.
const YOUNG_SUBRESOURCES: &str =
    "attributes encryption legal-hold ownershipControls policyStatus publicAccessBlock retention";

pub struct Signed {
    pub(crate) access_key: String,
    signature: String,
    /// For a presigned URL, in seconds since the epoch.
    pub(crate) expires: Option<i64>,
    pub(crate) time: Millis,
}

pub(crate) fn signs(secret: &str, text: &[u8], signature: &str) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
    BASE64_STANDARD.decode(signature).is_ok_and(|signature| hmac::verify(&key, text, &signature).is_ok())
}

impl Signed {
    pub(crate) fn from_header(fields: &str, headers: &HeaderMap) -> Result<Self> {
        let fields = fields.split_once(':').filter(|(_, signature)| !signature.is_empty());
        let (access_key, signature) = fields
            .ok_or_else(|| AuthError::Invalid("expected Authorization: AWS AccessKeyId:Signature".into()))?;
        // The weekday is not checked.
        let date = header(headers, "x-amz-date").or(header(headers, "date")).unwrap_or_default();
        let date = date.rsplit(',').next().unwrap_or_default().trim().replace("UTC", "GMT");
        let time = DateTime::parse_from_rfc2822(&date)
            .ok()
            .map(|time| time.timestamp_millis())
            .filter(|time| *time >= 0);
        let time =
            time.ok_or_else(|| AuthError::Denied("the request has no valid Date or x-amz-date".into()))?;
        Ok(Self { access_key: access_key.into(), signature: signature.into(), expires: None, time })
    }

    pub(crate) fn from_query(query: &Query) -> Result<Self> {
        let missing =
            || AuthError::Denied("a presigned URL needs Signature, Expires and AWSAccessKeyId".into());
        Ok(Self {
            access_key: query.get("AWSAccessKeyId").ok_or_else(missing)?.into(),
            signature: query.get("Signature").ok_or_else(missing)?.replace(' ', "+"),
            expires: Some(query.get("Expires").and_then(|seconds| seconds.parse().ok()).ok_or_else(missing)?),
            time: 0,
        })
    }

    pub(crate) async fn verify(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
        host_bucket: Option<&str>,
    ) -> Result<Principal> {
        let (now, headers) = (directory.env.now(), &request.headers);
        match self.expires {
            Some(expires) if now / 1000 >= expires => {
                return Err(AuthError::Denied("Request has expired".into()));
            }
            None if (now - self.time).abs() > MAX_SKEW => return Err(AuthError::ClockSkew),
            _ => {}
        }
        let (principal, secret) =
            directory.credentials(&self.access_key, header(headers, "x-amz-security-token")).await?;

        let text = |name| header(headers, name).unwrap_or_default().trim();
        let date = match self.expires {
            Some(expires) => expires.to_string(),
            None if headers.contains_key("x-amz-date") => String::new(),
            None => text("date").into(),
        };
        let start =
            format!("{}\n{}\n{}\n{date}\n", request.method, text("content-md5"), text("content-type"));
        let path = format!(
            "{}{}",
            host_bucket.map(|bucket| format!("/{bucket}")).unwrap_or_default(),
            request.uri.path()
        );
        // botocore signs a bucket with a slash that it does not send.
        let slash = (path.matches('/').count() == 1 && path.len() > 1).then(|| format!("{path}/"));
        // Whoever holds a presigned URL could add an unsigned parameter, and so choose another operation.
        let mut ends = vec![subresources(query, &[SUBRESOURCES, YOUNG_SUBRESOURCES])];
        ends.extend(self.expires.is_none().then(|| subresources(query, &[SUBRESOURCES])));
        let is_signed = [Some(path), slash].iter().flatten().any(|path| {
            ends.iter().any(|end| {
                let text =
                    [start.as_bytes(), &amz_headers(headers), path.as_bytes(), end.as_bytes()].concat();
                signs(&secret, &text, &self.signature)
            })
        });
        if is_signed { Ok(principal) } else { Err(AuthError::BadSignature) }
    }
}

fn amz_headers(headers: &HeaderMap) -> Vec<u8> {
    let mut names: Vec<_> =
        headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-")).collect();
    names.sort_unstable();
    let line = |name: &str| {
        let values: Vec<_> =
            headers.get_all(name).iter().map(|value| value.as_bytes().trim_ascii()).collect();
        [name.as_bytes(), b":", &values.join(&b','), b"\n"].concat()
    };
    names.into_iter().flat_map(line).collect()
}

fn subresources(query: &Query, known: &[&str]) -> String {
    let is_signed = |name: &str| {
        name.starts_with("response-")
            || known.iter().flat_map(|names| names.split(' ')).any(|known| known == name)
    };
    let mut pairs: Vec<_> = query.0.iter().filter(|(name, _)| is_signed(name)).collect();
    pairs.sort_by_key(|(name, _)| name);
    let pair = |(name, value): &&(String, String)| {
        if value.is_empty() { name.clone() } else { format!("{name}={value}") }
    };
    let text = pairs.iter().map(pair).collect::<Vec<_>>().join("&");
    if text.is_empty() { text } else { format!("?{text}") }
}

impl Directory {
    /// Verifies the policy of a POST form. `credential` is version 4's, or a bare access key for version 2.
    pub async fn verify_form(
        &self,
        credential: &str,
        token: Option<&str>,
        policy: &str,
        signature: &str,
    ) -> Result<Principal> {
        let scoped = crate::sigv4::Credential::parse(credential);
        let access_key = scoped.as_ref().map_or(credential, |scoped| &scoped.access_key);
        let (principal, secret) = self.credentials(access_key, token).await?;
        let is_signed = match &scoped {
            Some(scoped) => scoped.signs(&secret, policy, signature),
            None => signs(&secret, policy.as_bytes(), signature),
        };
        if is_signed { Ok(principal) } else { Err(AuthError::BadSignature) }
    }
}
