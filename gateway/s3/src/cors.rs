//! Cross-origin resource sharing.

use http::{HeaderMap, Method, StatusCode};
use nunatak_store::config::CorsRule;
use s3s::{Body, dto};

use crate::bucket_settings::missing;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::{Response, SetHeader, respond};

const MAX_RULES: usize = 100;
const MAX_CONFIGURATION_BYTES: usize = 64 << 10;
const METHODS: [&str; 5] = ["GET", "PUT", "POST", "DELETE", "HEAD"];
const REQUEST_METHOD: &str = "access-control-request-method";

/// A pattern has at most one `*`.
fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == text,
    }
}

fn requested_headers(call: &Call) -> Vec<String> {
    let names = call.header("access-control-request-headers").unwrap_or_default().split(',');
    names.map(|name| name.trim().to_ascii_lowercase()).filter(|name| !name.is_empty()).collect()
}

fn rule(call: &Call) -> Option<&CorsRule> {
    let (rules, origin) = (&call.bucket.as_ref()?.config.cors, call.header("origin")?);
    let method = call.header(REQUEST_METHOD).unwrap_or(call.method.as_str());
    let headers = requested_headers(call);
    rules.iter().find(|rule| {
        rule.origins.iter().any(|pattern| matches(pattern, origin))
            && rule.methods.iter().any(|allowed| allowed == method)
            && headers
                .iter()
                .all(|name| rule.headers.iter().any(|pattern| matches(&pattern.to_ascii_lowercase(), name)))
    })
}

pub fn preflight(call: &Call) -> Result<Response> {
    if !call.headers.contains_key("origin") || !call.headers.contains_key(REQUEST_METHOD) {
        return Err(Error::new(
            400,
            "BadRequest",
            "a preflight needs Origin and Access-Control-Request-Method",
        ));
    }
    call.bucket()?;
    rule(call).ok_or_else(|| {
        Error::new(403, "AccessForbidden", "no CORS rule of the bucket allows this request")
    })?;
    Ok(respond(StatusCode::OK, HeaderMap::new(), Body::empty()))
}

/// Adds the matching rule's headers to any response, errors included.
pub fn decorate(call: &Call, headers: &mut HeaderMap) {
    if call.bucket.as_ref().is_none_or(|bucket| bucket.config.cors.is_empty()) {
        return;
    }
    headers.set("vary", "Origin, Access-Control-Request-Headers, Access-Control-Request-Method");
    let Some(rule) =
        rule(call).filter(|_| call.method != Method::OPTIONS || call.headers.contains_key(REQUEST_METHOD))
    else {
        return;
    };
    if rule.origins.iter().any(|pattern| pattern == "*") {
        headers.set("access-control-allow-origin", "*");
    } else {
        headers.set("access-control-allow-origin", call.header("origin").unwrap_or_default());
        headers.set("access-control-allow-credentials", true);
    }
    let lists = [
        ("access-control-allow-methods", &rule.methods),
        ("access-control-allow-headers", &requested_headers(call)),
        ("access-control-expose-headers", &rule.exposed_headers),
    ];
    lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .for_each(|(name, list)| headers.set(name, list.join(", ")));
    rule.max_age_seconds.into_iter().for_each(|seconds| headers.set("access-control-max-age", seconds));
}

pub async fn get(call: &Call, _: dto::GetBucketCorsInput) -> Result<dto::GetBucketCorsOutput> {
    let rules = call.bucket_for("s3:GetBucketCORS")?.config.cors.clone();
    if rules.is_empty() {
        return Err(missing("NoSuchCORSConfiguration", "CORS configuration"));
    }
    let rules = rules.into_iter().map(|rule| dto::CORSRule {
        id: rule.id,
        allowed_origins: rule.origins,
        allowed_methods: rule.methods,
        allowed_headers: Some(rule.headers),
        expose_headers: Some(rule.exposed_headers),
        max_age_seconds: rule.max_age_seconds,
    });
    Ok(dto::GetBucketCorsOutput { cors_rules: Some(rules.collect()) })
}

fn parse(rule: dto::CORSRule) -> Result<CorsRule> {
    let rule = CorsRule {
        id: rule.id,
        origins: rule.allowed_origins,
        methods: rule.allowed_methods,
        headers: rule.allowed_headers.unwrap_or_default(),
        exposed_headers: rule.expose_headers.unwrap_or_default(),
        max_age_seconds: rule.max_age_seconds,
    };
    if let Some(method) = rule.methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
        return Err(Error::request(format!("CORS cannot allow the method {method}")));
    }
    match rule.origins.iter().chain(&rule.headers).find(|pattern| pattern.matches('*').count() > 1) {
        Some(pattern) => Err(Error::request(format!("{pattern} has more than one wildcard"))),
        None => Ok(rule),
    }
}

pub async fn put(call: &Call, input: dto::PutBucketCorsInput) -> Result<dto::PutBucketCorsOutput> {
    let bucket = call.bucket_for("s3:PutBucketCORS")?;
    let rules = input.cors_configuration.cors_rules.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
    if rules.len() > MAX_RULES || nunatak_meta::record::encode(&rules).len() > MAX_CONFIGURATION_BYTES {
        return Err(Error::request("a CORS configuration has at most 100 rules and 64 KB"));
    }
    call.set(bucket, |config| config.cors = rules.clone()).await
}

pub async fn delete(call: &Call, _: dto::DeleteBucketCorsInput) -> Result<dto::DeleteBucketCorsOutput> {
    call.set(call.bucket_for("s3:PutBucketCORS")?, |config| config.cors.clear()).await
}
