//! AWS Signature Version 4. Any region is accepted, so that a client's settings need no change.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use nunatak_meta::Millis;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ring::digest::{SHA256, digest};
use ring::hmac;

use crate::signature::{MAX_SKEW, header};
use crate::{AuthError, Directory, Payload, Principal, Query, Result};

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
pub(crate) const UNSIGNED: &str = "UNSIGNED-PAYLOAD";
pub(crate) const CONTENT_HASH: &str = "x-amz-content-sha256";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const MAX_PRESIGNED_SECONDS: i64 = 7 * 24 * 3600;

/// Everything but RFC 3986's unreserved characters.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
pub const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    let mut text = [0; 64];
    hex::encode_to_slice(digest(&SHA256, bytes), &mut text).expect("a SHA-256 has 32 bytes");
    String::from_utf8_lossy(&text).into()
}

/// `ACCESS_KEY/DATE/REGION/SERVICE/aws4_request`.
pub struct Credential {
    pub access_key: String,
    scope: String,
}

impl Credential {
    pub fn parse(text: &str) -> Option<Self> {
        let (access_key, scope) = text.split_once('/')?;
        let is_scope = scope.split('/').count() == 4 && scope.ends_with("/aws4_request");
        is_scope.then(|| Self { access_key: access_key.into(), scope: scope.into() })
    }

    fn signing_key(&self, secret: &str) -> hmac::Key {
        let first = hmac::Key::new(hmac::HMAC_SHA256, format!("AWS4{secret}").as_bytes());
        let step = |key: hmac::Key, part: &str| {
            hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref())
        };
        self.scope.split('/').fold(first, step)
    }

    /// Whether `signature` signs `text` directly, as in a POST form.
    pub fn signs(&self, secret: &str, text: &str, signature: &str) -> bool {
        matches(&self.signing_key(secret), text, signature)
    }
}

fn matches(key: &hmac::Key, text: &str, signature: &str) -> bool {
    let mut tag = [0; 32];
    hex::decode_to_slice(signature, &mut tag).is_ok() && hmac::verify(key, text.as_bytes(), &tag).is_ok()
}

pub struct Signed {
    pub(crate) credential: Credential,
    signed_headers: String,
    signature: String,
    timestamp: String,
    pub(crate) time: Millis,
    pub(crate) token: Option<String>,
    /// In seconds, for a presigned URL.
    pub(crate) lifetime: Option<i64>,
}

/// Every request has one, and chrono's parser of formats would cost as much as the signature's hashes.
fn parse_basic_time(text: &str) -> Option<Millis> {
    let (date, time) = text.strip_suffix('Z')?.split_once('T')?;
    let number = |digits: &str, length: usize| {
        let is_plain = digits.len() == length && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<u32>().ok().filter(|_| is_plain)
    };
    let (date, time) = (number(date, 8)?, number(time, 6)?);
    let date = NaiveDate::from_ymd_opt((date / 10_000) as i32, date / 100 % 100, date % 100)?;
    Some(date.and_hms_opt(time / 10_000, time / 100 % 100, time % 100)?.and_utc().timestamp_millis())
}

/// The time, and its spelling in the text to sign.
fn parse_time(text: &str) -> Option<(Millis, String)> {
    if let Some(time) = parse_basic_time(text) {
        return Some((time, text.into()));
    }
    let time = DateTime::parse_from_rfc2822(text).ok()?.timestamp_millis();
    Some((time, format_time(time)))
}

fn format_time(time: Millis) -> String {
    DateTime::from_timestamp_millis(time).unwrap_or_default().format(TIME_FORMAT).to_string()
}

impl Signed {
    pub(crate) fn from_header(fields: &str, headers: &HeaderMap) -> Result<Self> {
        let field = |name: &str| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let malformed = AuthError::MalformedHeader;
        let credential =
            field("Credential=").and_then(Credential::parse).ok_or(malformed("no valid Credential"))?;
        let signed_headers = field("SignedHeaders=").ok_or(malformed("no SignedHeaders"))?.into();
        let signature = field("Signature=").ok_or(malformed("no Signature"))?.into();
        let time = header(headers, "x-amz-date").or(header(headers, "date")).and_then(parse_time);
        let (time, timestamp) =
            time.ok_or_else(|| AuthError::Denied("the request has no valid Date or x-amz-date".into()))?;
        let token = header(headers, "x-amz-security-token").map(Into::into);
        Ok(Self { credential, signed_headers, signature, timestamp, time, token, lifetime: None })
    }

    pub(crate) fn from_query(query: &Query) -> Result<Self> {
        let malformed = AuthError::MalformedQuery;
        if query.get("X-Amz-Algorithm") != Some(ALGORITHM) {
            return Err(malformed("X-Amz-Algorithm is not AWS4-HMAC-SHA256"));
        }
        let lifetime = query.get("X-Amz-Expires").and_then(|seconds| seconds.parse().ok());
        let lifetime = lifetime.filter(|seconds| (0..=MAX_PRESIGNED_SECONDS).contains(seconds));
        let (time, timestamp) =
            query.get("X-Amz-Date").and_then(parse_time).ok_or(malformed("no valid X-Amz-Date"))?;
        let credential = query.get("X-Amz-Credential").and_then(Credential::parse);
        Ok(Self {
            credential: credential.ok_or(malformed("no valid X-Amz-Credential"))?,
            signed_headers: query
                .get("X-Amz-SignedHeaders")
                .ok_or(malformed("no X-Amz-SignedHeaders"))?
                .into(),
            signature: query.get("X-Amz-Signature").ok_or(malformed("no X-Amz-Signature"))?.into(),
            timestamp,
            time,
            token: query.get("X-Amz-Security-Token").map(Into::into),
            lifetime: Some(lifetime.ok_or(malformed("X-Amz-Expires must be from 0 to 604800 seconds"))?),
        })
    }

    pub(crate) fn service(&self) -> &str {
        self.credential.scope.split('/').nth(2).unwrap_or_default()
    }

    pub(crate) async fn check_key(&self, directory: &Directory) -> Result<()> {
        directory.credentials(&self.credential.access_key, self.token.as_deref()).await.map(drop)
    }

    fn covers(&self, header: &str) -> bool {
        self.signed_headers.split(';').any(|signed| signed == header)
    }

    pub(crate) async fn verify_s3(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
    ) -> Result<(Principal, Payload)> {
        let is_unsigned = |name: &&str| {
            name.starts_with("x-amz-") && ![CONTENT_HASH, "x-amz-cf-id"].contains(name) && !self.covers(name)
        };
        if let Some(name) = request.headers.keys().map(|name| name.as_str()).find(is_unsigned) {
            return Err(AuthError::Denied(format!("the header {name} is present but not signed")));
        }
        let declared = header(&request.headers, CONTENT_HASH);
        let hash = match self.lifetime {
            Some(_) => query
                .get("X-Amz-Content-Sha256")
                .or(declared.filter(|_| self.covers(CONTENT_HASH)))
                .unwrap_or(UNSIGNED),
            None => {
                declared.ok_or_else(|| AuthError::Invalid(format!("the header {CONTENT_HASH} is missing")))?
            }
        };
        let path = request.uri.path();
        let decoded = Cow::from(percent_decode_str(path));
        let tidy = Cow::from(percent_encode(&decoded, ESCAPED_IN_PATH));
        let hashes =
            if self.lifetime.is_some() && hash != UNSIGNED { &[hash, UNSIGNED][..] } else { &[hash] };
        let (principal, key) = self.check(directory, request, query, [&tidy, path], hashes).await?;
        let chain = || ChunkChain {
            key,
            time_and_scope: format!("{}\n{}", self.timestamp, self.credential.scope),
            previous: self.signature.clone(),
        };
        Ok((
            principal,
            Payload::declared(declared.filter(|_| hash == UNSIGNED).unwrap_or(hash), Some(chain))?,
        ))
    }

    pub(crate) async fn verify(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
        body: &[u8],
    ) -> Result<Principal> {
        let is_unsigned = header(&request.headers, CONTENT_HASH) == Some(UNSIGNED);
        let hash = if is_unsigned { UNSIGNED.into() } else { sha256_hex(body) };
        self.verify_hash(directory, request, query, &hash).await
    }

    /// `None` if the request does not declare its body's hash, which the signature covers.
    pub(crate) async fn verify_head(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
    ) -> Result<Option<(Principal, Payload)>> {
        let Some(hash) = header(&request.headers, CONTENT_HASH) else { return Ok(None) };
        let principal = self.verify_hash(directory, request, query, hash).await?;
        Ok(Some((principal, Payload::declared(hash, None::<fn() -> ChunkChain>)?)))
    }

    async fn verify_hash(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
        hash: &str,
    ) -> Result<Principal> {
        // Every service but S3 escapes the path a second time.
        let path = request.uri.path();
        let twice = percent_encode(path.as_bytes(), ESCAPED_IN_PATH).to_string();
        Ok(self.check(directory, request, query, [&twice, path], &[hash]).await?.0)
    }

    async fn check(
        &self,
        directory: &Directory,
        request: &Parts,
        query: &Query,
        paths: [&str; 2],
        hashes: &[&str],
    ) -> Result<(Principal, Arc<hmac::Key>)> {
        self.check_time(directory.env.now())?;
        if !self.covers("host") {
            return Err(AuthError::MalformedHeader("the host is not among the signed headers"));
        }
        let (principal, secret) =
            directory.credentials(&self.credential.access_key, self.token.as_deref()).await?;
        let source = [&self.credential.scope, "\n", &secret].concat();
        let known = directory.signing_keys.get(&source);
        let is_known = known.is_some();
        let key = known.unwrap_or_else(|| Arc::new(self.credential.signing_key(&secret)));
        let query = canonical_query(query);
        let host =
            header(&request.headers, "host").or(request.uri.authority().map(|authority| authority.as_str()));
        let signs = |host: &str| {
            let headers = canonical_headers(&request.headers, &self.signed_headers, host);
            let forms = paths.iter().flat_map(|path| hashes.iter().map(move |hash| (path, hash)));
            forms.into_iter().any(|(path, hash)| {
                let text = self.text_to_sign(&request.method, path, &query, &headers, hash);
                matches(&key, &text, &self.signature)
            })
        };
        let host = host.unwrap_or_default();
        if signs(host) || other_spellings(host).iter().any(|host| signs(host)) {
            if !is_known {
                directory.signing_keys.insert(source, key.clone());
            }
            return Ok((principal, key));
        }
        Err(AuthError::BadSignature)
    }

    fn check_time(&self, now: Millis) -> Result<()> {
        if self.credential.scope.get(..8) != self.timestamp.get(..8) {
            return Err(AuthError::MalformedHeader("the credential's date is not the request's"));
        }
        match self.lifetime {
            None if (now - self.time).abs() > MAX_SKEW => Err(AuthError::ClockSkew),
            Some(_) if self.time - now > MAX_SKEW => {
                Err(AuthError::Denied("Request is not valid yet".into()))
            }
            Some(seconds) if now >= self.time + seconds * 1000 => {
                Err(AuthError::Denied("Request has expired".into()))
            }
            _ => Ok(()),
        }
    }

    fn text_to_sign(&self, method: &Method, path: &str, query: &str, headers: &[u8], hash: &str) -> String {
        let (method, signed) = (method.as_str().as_bytes(), self.signed_headers.as_bytes());
        let lines = [method, path.as_bytes(), query.as_bytes(), headers, signed, hash.as_bytes()];
        [ALGORITHM, &self.timestamp, &self.credential.scope, &sha256_hex(&lines.join(&b'\n'))].join("\n")
    }
}

/// A proxy may add or drop a default port after the client has signed.
fn other_spellings(host: &str) -> Vec<String> {
    match host.strip_suffix(":443").or(host.strip_suffix(":80")) {
        Some(bare) => vec![bare.into()],
        None => vec![format!("{host}:443"), format!("{host}:80")],
    }
}

fn canonical_query(query: &Query) -> String {
    let signed = query.0.iter().filter(|(name, _)| name != "X-Amz-Signature");
    let mut pairs: Vec<_> =
        signed.map(|(name, value)| (Cow::from(percent_encode(name.as_bytes(), ESCAPED)), value)).collect();
    // Stable: which of two values of one name comes first decides what the request means.
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    let mut text = String::with_capacity(pairs.len() * 48);
    for (position, (name, value)) in pairs.iter().enumerate() {
        text.extend([if position == 0 { "" } else { "&" }, name, "="]);
        text.extend(percent_encode(value.as_bytes(), ESCAPED));
    }
    text
}

fn canonical_headers(headers: &HeaderMap, signed: &str, host: &str) -> Vec<u8> {
    let mut text = Vec::with_capacity(256);
    for name in signed.split(';') {
        text.extend_from_slice(name.as_bytes());
        text.push(b':');
        if name == "host" {
            text.extend_from_slice(host.as_bytes());
        } else {
            for (position, value) in headers.get_all(name).iter().enumerate() {
                text.extend((position > 0).then_some(b','));
                let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                for (position, word) in words.enumerate() {
                    text.extend((position > 0).then_some(b' '));
                    text.extend_from_slice(word);
                }
            }
        }
        text.push(b'\n');
    }
    text
}

/// The signatures of a chunked body. Each covers the one before it.
pub(crate) struct ChunkChain {
    key: Arc<hmac::Key>,
    time_and_scope: String,
    previous: String,
}

impl ChunkChain {
    pub fn check_chunk(&mut self, hash: &[u8], signature: &str) -> Result<()> {
        self.check("PAYLOAD", &format!("{}\n{}", sha256_hex(b""), hex::encode(hash)), signature)
    }

    pub fn check_trailer(&mut self, trailer: &str, signature: &str) -> Result<()> {
        self.check("TRAILER", &sha256_hex(trailer.as_bytes()), signature)
    }

    fn check(&mut self, kind: &str, hashes: &str, signature: &str) -> Result<()> {
        let text = format!("{ALGORITHM}-{kind}\n{}\n{}\n{hashes}", self.time_and_scope, self.previous);
        self.previous = signature.into();
        if matches(&self.key, &text, signature) { Ok(()) } else { Err(AuthError::BadSignature) }
    }
}

/// Signs requests in their headers.
pub struct Signer<'a> {
    pub access_key: &'a str,
    pub secret_key: &'a str,
    pub token: Option<&'a str>,
    pub region: &'a str,
    pub service: &'a str,
}

impl Signer<'_> {
    /// Without a `body`, the payload is unsigned unless the request states how it is sent.
    pub fn sign(&self, request: &mut Parts, body: Option<&[u8]>, time: Millis) -> Result<()> {
        let set = |headers: &mut HeaderMap, name: &'static str, value: &str| {
            let value = HeaderValue::try_from(value)
                .map_err(|_| AuthError::Invalid(format!("{name} cannot be a header")))?;
            headers
                .try_insert(name, value)
                .map(drop)
                .map_err(|_| AuthError::Invalid("the request has too many headers".into()))
        };
        let (timestamp, headers) = (format_time(time), &mut request.headers);
        let hash = body.map_or_else(|| header(headers, CONTENT_HASH).unwrap_or(UNSIGNED).into(), sha256_hex);
        set(headers, CONTENT_HASH, &hash)?;
        set(headers, "x-amz-date", &timestamp)?;
        self.token.into_iter().try_for_each(|token| set(headers, "x-amz-security-token", token))?;
        let mut names: Vec<_> = headers
            .keys()
            .map(|name| name.as_str())
            .filter(|name| name.starts_with("x-amz-"))
            .chain(["host"])
            .collect();
        names.sort_unstable();

        let scope = format!("{}/{}/{}/aws4_request", &timestamp[..8], self.region, self.service);
        let credential = Credential { access_key: self.access_key.into(), scope };
        let signed = Signed {
            credential,
            signed_headers: names.join(";"),
            signature: String::new(),
            timestamp,
            time,
            token: None,
            lifetime: None,
        };
        let path = match self.service {
            "s3" => request.uri.path().into(),
            _ => percent_encode(request.uri.path().as_bytes(), ESCAPED_IN_PATH).to_string(),
        };
        let host = request.uri.authority().map_or("", |authority| authority.as_str());
        let query = canonical_query(&Query::parse(request.uri.query().unwrap_or_default()));
        let text = signed.text_to_sign(
            &request.method,
            &path,
            &query,
            &canonical_headers(headers, &signed.signed_headers, host),
            &hash,
        );
        let signature =
            hex::encode(hmac::sign(&signed.credential.signing_key(self.secret_key), text.as_bytes()));
        let Signed { credential: Credential { access_key, scope }, signed_headers, .. } = signed;
        set(
            headers,
            "authorization",
            &format!(
                "{ALGORITHM} Credential={access_key}/{scope}, SignedHeaders={signed_headers}, Signature={signature}"
            ),
        )
    }
}
