//! The files of `console/`, built in and served under `/_nunatak/ui/`. They hold no data, so they need no key.

use std::hash::{DefaultHasher, Hasher};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use nunatak_meta::Env;
use nunatak_tables_http::{Error, Kind, Response};

const ROOT: &str = "/_nunatak/ui";
const INDEX: &str = include_str!("../../../console/index.html");

macro_rules! built_in {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = built_in![
    "api/digests.js",
    "api/http.js",
    "api/lake.js",
    "api/s3.js",
    "api/session.js",
    "api/signing.js",
    "api/upload.js",
    "icon.svg",
    "main.js",
    "pages/bucket/actions.js",
    "pages/bucket/folder.js",
    "pages/bucket/list.js",
    "pages/bucket/object.js",
    "pages/bucket/preview.js",
    "pages/connect.js",
    "pages/imports.js",
    "pages/overview.js",
    "pages/plugins.js",
    "pages/safety.js",
    "pages/sign-in.js",
    "pages/table/files.js",
    "pages/table/list.js",
    "pages/table/maintenance.js",
    "pages/table/page.js",
    "pages/table/schema.js",
    "pages/table/snapshots.js",
    "pages/tiers.js",
    "pages/users.js",
    "styles/controls.css",
    "styles/data.css",
    "styles/shell.css",
    "styles/theme.css",
    "ui/charts.js",
    "ui/dialogs.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/icons.js",
    "ui/jump.js",
    "ui/routes.js",
    "ui/uploads.js",
    "ui/widgets.js",
];

pub fn is_page(path: &str) -> bool {
    path.strip_prefix(ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn serve(request: &Parts, env: &Env) -> Response {
    let path = request.uri.path();
    if request.method != Method::GET && request.method != Method::HEAD {
        return Error::not_implemented(format_args!("{} {path}", request.method)).to_rest();
    }
    match path.strip_prefix(ROOT).and_then(|rest| rest.strip_prefix('/')) {
        None => respond(StatusCode::PERMANENT_REDIRECT, &[("location", "/_nunatak/ui/")], Bytes::new()),
        Some("") => index(&hex::encode(env.random::<16>())),
        Some(name) => match FILES.iter().find(|file| file.0 == name) {
            Some(&(name, text)) => file(request, name, text),
            None => Error::new(Kind::NotFound, format!("the console has no file {name}")).to_rest(),
        },
    }
}

/// Scripts and styles are admitted by a nonce, since `'self'` would also admit every public object.
fn index(nonce: &str) -> Response {
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src 'self'; \
         connect-src 'self'; worker-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let headers = [
        ("content-type", "text/html; charset=utf-8"),
        ("content-security-policy", policy.as_str()),
        ("cross-origin-opener-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    respond(StatusCode::OK, &headers, INDEX.replace("{{nonce}}", nonce).into())
}

fn file(request: &Parts, name: &str, text: &'static str) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    let tag = format!("\"{:016x}\"", hasher.finish());
    let headers = [("content-type", kind), ("etag", tag.as_str()), ("cache-control", "no-cache")];
    if request.headers.get("if-none-match").is_some_and(|known| known.as_bytes() == tag.as_bytes()) {
        return respond(StatusCode::NOT_MODIFIED, &headers, Bytes::new());
    }
    respond(StatusCode::OK, &headers, Bytes::from_static(text.as_bytes()))
}

fn respond(status: StatusCode, headers: &[(&'static str, &str)], body: Bytes) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert("x-content-type-options", HeaderValue::from_static("nosniff"));
    for &(name, value) in headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_str(value).expect("the console's headers are ASCII"));
    }
    response
}
