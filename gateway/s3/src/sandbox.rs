//! Objects share an origin with the console, so a browser must not run what a user has uploaded.

use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue};

use crate::call::Call;
use crate::error::{Error, Result};

/// Browsers download these, or show them without running anything. Some viewers do not work in a sandbox.
const PASSIVE: [&str; 14] = [
    "binary/octet-stream",
    "application/octet-stream",
    "application/pdf",
    "audio/mpeg",
    "audio/ogg",
    "audio/wav",
    "image/avif",
    "image/gif",
    "image/jpeg",
    "image/png",
    "image/webp",
    "video/mp4",
    "video/ogg",
    "video/webm",
];

/// `headers` are those of an object's response, with the request's overrides.
pub fn confine(call: &Call, headers: &mut HeaderMap) -> Result<()> {
    // A service worker outlives its page, and answers later requests in the server's place.
    if call.headers.contains_key("service-worker") {
        return Err(Error::denied("an object cannot be a service worker"));
    }
    // Only the exact text counts: in `image/png; a=b, text/html` a browser obeys the last type.
    if !headers.get(CONTENT_TYPE).is_some_and(|kind| PASSIVE.iter().any(|passive| kind == *passive)) {
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    }
    Ok(())
}
