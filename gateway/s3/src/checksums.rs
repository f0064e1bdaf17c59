//! `Content-MD5` and `x-amz-checksum-*`, in headers, trailers and documents.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use nunatak_auth::{AuthError, Place, RequestBody};
use nunatak_store::{Algorithm, Checksum, StoreError};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::{SetHeader, Xml};

const HEADER_PREFIX: &str = "x-amz-checksum-";

fn header_name(algorithm: Algorithm) -> String {
    format!("{HEADER_PREFIX}{}", algorithm.name().to_ascii_lowercase())
}

pub fn algorithm(name: &str) -> Result<Algorithm> {
    Algorithm::parse(name).ok_or_else(|| Error::request(format!("{name} is not a checksum algorithm")))
}

/// `BASE64`, or `BASE64-N` for a composite.
pub fn parse(algorithm: Algorithm, text: &str) -> Result<Checksum> {
    let (digest, parts) =
        text.split_once('-').map_or((text, None), |(digest, parts)| (digest, parts.parse().ok()));
    let digest = BASE64_STANDARD.decode(digest).map_err(|_| StoreError::BadDigest(algorithm.name()))?;
    Ok(Checksum { algorithm, digest, composite_of: parts })
}

fn text(checksum: &Checksum) -> String {
    let parts = checksum.composite_of.map(|parts| format!("-{parts}")).unwrap_or_default();
    BASE64_STANDARD.encode(&checksum.digest) + &parts
}

pub fn kind(is_composite: bool) -> &'static str {
    if is_composite { "COMPOSITE" } else { "FULL_OBJECT" }
}

pub fn set_value(headers: &mut HeaderMap, checksum: &Checksum) {
    headers.set_bytes(&header_name(checksum.algorithm), text(checksum).as_bytes());
}

pub fn set_kind(headers: &mut HeaderMap, checksum: &Checksum) {
    headers.set("x-amz-checksum-type", kind(checksum.composite_of.is_some()));
}

impl Xml {
    pub fn checksum(&mut self, checksum: Option<&Checksum>) -> &mut Self {
        match checksum {
            Some(checksum) => self.field(&format!("Checksum{}", checksum.algorithm.name()), text(checksum)),
            None => self,
        }
    }

    pub fn checksum_kind(&mut self, checksum: Option<&Checksum>) -> &mut Self {
        match checksum {
            Some(checksum) => self.word("ChecksumType", kind(checksum.composite_of.is_some())),
            None => self,
        }
    }
}

/// The request's one checksum header.
pub fn from_headers(call: &Call) -> Result<Option<Checksum>> {
    let mut named = call.headers.keys().filter_map(|name| {
        Some((Algorithm::parse(name.as_str().strip_prefix(HEADER_PREFIX)?)?, call.header(name.as_str())?))
    });
    match (named.next(), named.next()) {
        (Some(_), Some(_)) => Err(Error::request("a request has at most one x-amz-checksum header")),
        (only, _) => only.map(|(algorithm, text)| parse(algorithm, text)).transpose(),
    }
}

/// What a request says about its body's digests.
#[derive(Default)]
pub struct Claims {
    md5: Option<Vec<u8>>,
    pub algorithm: Option<Algorithm>,
    in_header: Option<Checksum>,
    in_trailer: bool,
}

impl Claims {
    pub fn of_md5(call: &Call) -> Result<Self> {
        let decode = |text| BASE64_STANDARD.decode(text).ok().filter(|digest| digest.len() == 16);
        let invalid = || Error::new(400, "InvalidDigest", "Content-MD5 is not 16 bytes in base64");
        let md5 = call.header("content-md5").map(|text| decode(text).ok_or_else(invalid)).transpose()?;
        Ok(Self { md5, ..Self::default() })
    }

    pub fn of(call: &Call) -> Result<Self> {
        let in_header = from_headers(call)?;
        let trailer = call.header("x-amz-trailer").map(str::to_ascii_lowercase);
        let in_trailer =
            trailer.map(|name| algorithm(name.trim().trim_start_matches(HEADER_PREFIX))).transpose()?;
        let sent = match (&in_header, in_trailer) {
            (Some(_), Some(_)) => {
                return Err(Error::request("a checksum is in a header or a trailer, not both"));
            }
            (in_header, in_trailer) => in_header.as_ref().map(|checksum| checksum.algorithm).or(in_trailer),
        };
        // Presigners announce an algorithm for a body that they never see.
        let is_presigned = call.signing.is_some_and(|signing| signing.place == Place::Url);
        if sent.is_none() && !is_presigned && call.headers.contains_key("x-amz-sdk-checksum-algorithm") {
            return Err(Error::request(
                "x-amz-sdk-checksum-algorithm needs a checksum in a header or a trailer",
            ));
        }
        let named = call.header("x-amz-sdk-checksum-algorithm").or(call.header("x-amz-checksum-algorithm"));
        let algorithm = sent.or(named.map(algorithm).transpose()?);
        Ok(Self { algorithm, in_header, in_trailer: in_trailer.is_some(), ..Self::of_md5(call)? })
    }

    /// Compares the claims with what was received. `body` must have been read to its end.
    pub fn verify(&self, body: Option<&RequestBody>, md5: &[u8], checksums: &[Checksum]) -> Result<()> {
        if self.md5.as_ref().is_some_and(|claimed| claimed != md5) {
            return Err(StoreError::BadDigest("Content-MD5").into());
        }
        let claimed = match self.algorithm.filter(|_| self.in_trailer) {
            Some(algorithm) => {
                let text = body.and_then(|body| body.trailer(&header_name(algorithm)));
                Some(parse(algorithm, text.ok_or(AuthError::MalformedTrailer)?)?)
            }
            None => self.in_header.clone(),
        };
        match claimed {
            Some(claimed) if !checksums.contains(&claimed) => {
                Err(StoreError::BadDigest(claimed.algorithm.name()).into())
            }
            _ => Ok(()),
        }
    }
}
