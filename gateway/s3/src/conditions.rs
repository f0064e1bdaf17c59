//! Conditional requests, by RFC 9110's order of precedence.

use chrono::DateTime;
use nunatak_meta::Millis;
use nunatak_store::{Conditions, EtagMatch, Summary};

use crate::call::Call;

/// Clients send ETags with or without quotes, alone or in lists.
pub fn etag_match(text: &str) -> EtagMatch {
    let bare = |etag: &str| etag.trim().trim_start_matches("W/").trim_matches('"').to_owned();
    let etags: Vec<_> = text.split(',').map(bare).collect();
    if etags == ["*"] { EtagMatch::Any } else { EtagMatch::OneOf(etags) }
}

pub fn parse_http_time(text: &str) -> Option<Millis> {
    let strict = || httpdate::parse_http_date(text).ok().map(DateTime::<chrono::Utc>::from);
    let loose = || DateTime::parse_from_rfc2822(text).ok().map(|time| time.to_utc());
    strict().or_else(loose).map(|time| time.timestamp_millis())
}

pub fn for_write(call: &Call) -> Conditions {
    let header = |name| call.header(name).filter(|text| !text.is_empty()).map(etag_match);
    Conditions { if_match: header("if-match"), if_none_match: header("if-none-match") }
}

#[derive(PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    NotModified,
    Failed,
}

/// The headers of a read, and of a copy's source, in the order match, unmodified, none-match, modified.
pub const READ: [&str; 4] = ["if-match", "if-unmodified-since", "if-none-match", "if-modified-since"];
pub const COPY_SOURCE: [&str; 4] = [
    "x-amz-copy-source-if-match",
    "x-amz-copy-source-if-unmodified-since",
    "x-amz-copy-source-if-none-match",
    "x-amz-copy-source-if-modified-since",
];

/// A date that cannot be read is ignored, as HTTP requires.
pub fn for_read(call: &Call, names: [&str; 4], object: &Summary) -> Verdict {
    let header = |name| call.header(name).filter(|text| !text.is_empty());
    let is_same = |etags, since| match header(etags) {
        Some(etags) => Some(etag_match(etags).matches(&object.etag)),
        None => Some(object.modified / 1000 <= parse_http_time(header(since)?)? / 1000),
    };
    if is_same(names[0], names[1]) == Some(false) {
        Verdict::Failed
    } else if is_same(names[2], names[3]) == Some(true) {
        Verdict::NotModified
    } else {
        Verdict::Proceed
    }
}
