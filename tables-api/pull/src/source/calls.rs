//! Requests to the source's catalog: logging in, signing, trying again and paging.

use std::time::Duration;

use http::Method;
use nunatak_auth::sigv4::{ESCAPED, Signer};
use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value};

use super::{MAX_WHOLE_BYTES, Source};
use crate::error::{PullError, Result, failed, quoted, root_cause};

const MAX_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAGES: usize = 10_000;
const MAX_ITEMS: usize = 1_000_000;

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Its members make up the query of a GET, or the JSON body of a POST.
pub struct Call {
    path: String,
    is_post: bool,
    members: Map<String, Value>,
    headers: Vec<(&'static str, String)>,
}

impl Call {
    /// `path` is escaped, and follows the endpoint.
    pub fn get(path: String) -> Self {
        Self { path, is_post: false, members: Map::new(), headers: Vec::new() }
    }

    pub fn glue(operation: &str) -> Self {
        let call = Self { is_post: true, ..Self::get(String::new()) };
        call.header("x-amz-target", format!("AWSGlue.{operation}"))
            .header("content-type", "application/x-amz-json-1.1".into())
    }

    /// A null is left out.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        if !value.is_null() {
            self.members.insert(name.into(), value);
        }
        self
    }

    pub fn header(mut self, name: &'static str, value: String) -> Self {
        self.headers.push((name, value));
        self
    }

    fn query(&self) -> String {
        let pair = |(name, value): (&String, &Value)| {
            format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), escaped))
        };
        self.members.iter().map(pair).collect::<Vec<_>>().join("&")
    }
}

/// The members that a kind of listing is paged by.
pub struct Paging {
    pub items: &'static str,
    pub token_sent: &'static str,
    pub token_returned: &'static str,
}

pub fn parse_json(reply: &[u8]) -> Result<Value> {
    serde_json::from_slice(reply).map_err(|error| failed(format!("the catalog's reply is not JSON: {error}")))
}

fn refusal(status: u16, body: &[u8]) -> PullError {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let places = ["/error/message", "/message", "/Message", "/error_description", "/error", "/__type"];
    let message = places.into_iter().find_map(|place| reply.pointer(place)?.as_str());
    PullError::Answered(status, quoted(message.unwrap_or("it gave no reason")))
}

async fn exchange(request: reqwest::RequestBuilder) -> Result<Vec<u8>> {
    let unreachable = |error: reqwest::Error| {
        let origin = error.url().map(|url| url.origin().ascii_serialization());
        let cause = root_cause(&error.without_url());
        failed(format!("cannot reach {}: {cause}", origin.as_deref().unwrap_or("the catalog")))
    };
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        if (body.len() + piece.len()) as u64 > MAX_WHOLE_BYTES {
            return Err(PullError::Answered(response.status().as_u16(), "over 256 MiB".into()));
        }
        body.extend_from_slice(&piece);
    }
    nunatak_files::check_json(&body, nunatak_catalog::MAX_JSON_TREE_BYTES)
        .map_err(|error| PullError::Answered(response.status().as_u16(), error.to_string()))?;
    if response.status().is_success() { Ok(body) } else { Err(refusal(response.status().as_u16(), &body)) }
}

impl Source {
    async fn log_in(&self, credential: &str) -> Result<String> {
        let (id, secret) =
            credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
        let form = Call::get(String::new())
            .with("grant_type", "client_credentials")
            .with("client_id", id)
            .with("client_secret", secret)
            .with("scope", self.request.scope.as_deref().unwrap_or("catalog"));
        let url =
            self.request.oauth_url.clone().unwrap_or_else(|| format!("{}/v1/oauth/tokens", self.endpoint));
        let request = self
            .client
            .post(url)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form.query());
        let reply = parse_json(&exchange(request).await?)?;
        reply["access_token"]
            .as_str()
            .map(Into::into)
            .ok_or_else(|| failed("logging in gave no access token"))
    }

    async fn bearer_token(&self) -> Result<Option<String>> {
        let mut token = self.token.lock().await;
        if token.is_none()
            && let Some(credential) = &self.request.credential
        {
            *token = Some(self.log_in(credential).await?);
        }
        Ok(Option::clone(&token))
    }

    fn prepare(&self, call: &Call, token: Option<String>) -> Result<reqwest::RequestBuilder> {
        let mut url = reqwest::Url::parse(&format!("{}/{}", self.endpoint, call.path)).map_err(failed)?;
        let (method, body) = if call.is_post {
            (Method::POST, Value::Object(call.members.clone()).to_string())
        } else {
            url.set_query(Some(call.query()).filter(|query| !query.is_empty()).as_deref());
            (Method::GET, String::new())
        };
        let mut request = http::Request::builder().method(&method).uri(url.as_str());
        for (name, value) in &call.headers {
            request = request.header(*name, value);
        }
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let (mut parts, ()) = request.body(()).map_err(failed)?.into_parts();
        if let Some((service, keys)) = self.request.signing_name().zip(self.request.keys.as_ref()) {
            let signer = Signer {
                access_key: &keys.access_key,
                secret_key: &keys.secret_key,
                token: keys.session_token.as_deref(),
                region: &self.request.region,
                service,
            };
            signer.sign(&mut parts, Some(body.as_bytes()), self.env.now()).map_err(failed)?;
        }
        Ok(self.client.request(method, url).headers(parts.headers).body(body))
    }

    async fn send_once(&self, call: &Call) -> Result<Vec<u8>> {
        let token = self.bearer_token().await?;
        let request = self.prepare(call, token)?;
        exchange(request).await
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Vec<u8>> {
        let (mut retries, mut may_log_in) = (0, self.request.credential.is_some());
        loop {
            let outcome = self.send_once(call).await;
            let is_passing = match &outcome {
                Err(PullError::Answered(401 | 419, _)) if may_log_in => {
                    *self.token.lock().await = None;
                    may_log_in = false;
                    continue;
                }
                Err(PullError::Answered(429 | 500 | 502..=504, _) | PullError::Failed(_)) => true,
                // Glue throttles with this status.
                Err(PullError::Answered(400, message)) => message.starts_with("Rate exceeded"),
                _ => false,
            };
            if !is_passing || retries == MAX_RETRIES {
                return outcome;
            }
            tokio::time::sleep(FIRST_PAUSE * 2_u32.pow(retries)).await;
            retries += 1;
        }
    }

    pub(super) async fn json(&self, call: &Call) -> Result<Value> {
        parse_json(&self.send(call).await?)
    }

    /// What `keep` takes from the items of every page.
    pub(super) async fn pages<T>(
        &self,
        mut call: Call,
        paging: Paging,
        keep: fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.json(&call).await?;
            found.extend(page[paging.items].as_array().into_iter().flatten().filter_map(keep));
            match page[paging.token_returned].as_str().filter(|token| !token.is_empty()) {
                _ if found.len() > MAX_ITEMS => break,
                Some(token) => call = call.with(paging.token_sent, token),
                None => return Ok(found),
            }
        }
        Err(failed(format!("a listing has over {MAX_PAGES} pages or {MAX_ITEMS} items")))
    }
}
