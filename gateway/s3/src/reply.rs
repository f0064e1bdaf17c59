//! Writing responses.

use std::fmt::{Display, Write};
use std::time::{Duration, SystemTime};

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use nunatak_meta::{Millis, iso_time};
use s3s::Body;
use s3s::dto::Timestamp;

use crate::error::Error;

pub type Response = http::Response<Body>;

pub fn respond(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

pub trait SetHeader {
    /// A value that cannot be a header, such as one with a line break, is left out.
    fn set(&mut self, name: &'static str, value: impl Display);
    fn set_bytes(&mut self, name: &str, value: &[u8]);
}

impl SetHeader for HeaderMap {
    fn set(&mut self, name: &'static str, value: impl Display) {
        if let Ok(value) = HeaderValue::try_from(value.to_string()) {
            self.insert(HeaderName::from_static(name), value);
        }
    }

    fn set_bytes(&mut self, name: &str, value: &[u8]) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value)) {
            self.insert(name, value);
        }
    }
}

/// Listings show whole seconds, as `Last-Modified` does, so that clients can compare the two.
fn modified_time(time: Millis) -> String {
    iso_time(time - time % 1000)
}

/// The last moment that dates in headers and documents can name.
const LATEST_TIME: Millis = 253_402_300_799_999;

fn system_time(time: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.clamp(0, LATEST_TIME) as u64)
}

pub fn http_time(time: Millis) -> httpdate::HttpDate {
    system_time(time).into()
}

pub fn timestamp(time: Millis) -> Timestamp {
    system_time(time).into()
}

pub fn millis(time: Timestamp) -> Millis {
    (time::OffsetDateTime::from(time).unix_timestamp_nanos() / 1_000_000) as Millis
}

pub fn quoted(etag: &str) -> String {
    format!("\"{etag}\"")
}

/// An XML document under construction. Text is always escaped.
pub struct Xml {
    text: String,
    root: &'static str,
}

struct Escaped<'a>(&'a mut String);

fn is_special(byte: u8) -> bool {
    (byte == b'&') | (byte == b'<') | (byte == b'>') | (byte < 0x20)
}

impl Write for Escaped<'_> {
    fn write_str(&mut self, mut text: &str) -> std::fmt::Result {
        // Most text has nothing to escape, and a scan with no early exit takes many bytes at a step.
        if !text.bytes().fold(false, |found, byte| found | is_special(byte)) {
            return self.0.write_str(text);
        }
        while let Some(at) = text.bytes().position(is_special) {
            self.0.push_str(&text[..at]);
            match text.as_bytes()[at] {
                b'&' => self.0.push_str("&amp;"),
                b'<' => self.0.push_str("&lt;"),
                b'>' => self.0.push_str("&gt;"),
                control => write!(self.0, "&#x{control:x};")?,
            }
            text = &text[at + 1..];
        }
        self.0.write_str(text)
    }
}

impl Xml {
    pub fn new(root: &'static str) -> Self {
        Self::in_namespace(root, Some("http://s3.amazonaws.com/doc/2006-03-01/"))
    }

    pub fn in_namespace(root: &'static str, namespace: Option<&str>) -> Self {
        let namespace = namespace.map(|namespace| format!(" xmlns=\"{namespace}\"")).unwrap_or_default();
        Self { text: format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{namespace}>"), root }
    }

    pub fn reserve(&mut self, bytes: usize) -> &mut Self {
        self.text.reserve(bytes);
        self
    }

    #[inline]
    pub fn nest(&mut self, name: &str, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.markup("<").markup(name).markup(">");
        content(self);
        self.markup("</").markup(name).markup(">")
    }

    #[inline]
    fn markup(&mut self, markup: &str) -> &mut Self {
        self.text.push_str(markup);
        self
    }

    /// As [`Self::field`], without the cost of formatting, for the rows of a listing.
    #[inline]
    pub fn text(&mut self, name: &str, text: &str) -> &mut Self {
        self.nest(name, |xml| Escaped(&mut xml.text).write_str(text).unwrap_or_default())
    }

    /// For one of the protocol's own words, which need no escaping.
    #[inline]
    pub fn word(&mut self, name: &str, word: &'static str) -> &mut Self {
        self.nest(name, |xml| _ = xml.markup(word))
    }

    pub fn etag(&mut self, etag: &str) -> &mut Self {
        self.nest("ETag", |xml| {
            Escaped(&mut xml.markup("\"").text).write_str(etag).unwrap_or_default();
            xml.markup("\"");
        })
    }

    #[inline]
    pub fn modified(&mut self, name: &str, time: Millis) -> &mut Self {
        self.nest(name, |xml| _ = xml.markup(&modified_time(time)))
    }

    pub fn field(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.nest(name, |xml| write!(Escaped(&mut xml.text), "{value}").unwrap_or_default())
    }

    pub fn optional(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub fn finish(mut self) -> String {
        self.text.extend(["</", self.root, ">"]);
        self.text
    }

    pub fn respond(self, status: StatusCode, mut headers: HeaderMap) -> Response {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
        respond(status, headers, self.finish().into())
    }

    pub fn ok(self, headers: HeaderMap) -> Response {
        self.respond(StatusCode::OK, headers)
    }
}

impl Error {
    pub fn render(self, resource: &str, request_id: &str) -> Response {
        let mut xml = Xml::in_namespace("Error", None);
        xml.field("Code", self.code).field("Message", self.message);
        xml.field("Resource", resource).field("RequestId", request_id);
        xml.respond(self.status, self.headers.map(|headers| *headers).unwrap_or_default())
    }
}
