//! Signed calls to the server's own API.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Method;
use nunatak_auth::KeyPair;
use nunatak_auth::sigv4::{ESCAPED, Signer};
use nunatak_meta::Env;
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use crate::data_folder::{ROOT_KEYS, parse_root_keys};
use crate::settings::{DEFAULT_DATA, key_pair, read_text, variable};

pub struct Api {
    url: String,
    client: reqwest::Client,
}

/// From the environment, or else the pair that a server on this machine generated.
fn keys() -> Result<KeyPair> {
    if let Some(keys) = key_pair(variable("NUNATAK_ACCESS_KEY"), variable("NUNATAK_SECRET_KEY"))? {
        return Ok(keys);
    }
    let file = Path::new(&variable("NUNATAK_DATA").unwrap_or_else(|| DEFAULT_DATA.into())).join(ROOT_KEYS);
    let keys = read_text(&file).ok().and_then(|text| parse_root_keys(&text));
    keys.with_context(|| {
        format!("set NUNATAK_ACCESS_KEY and NUNATAK_SECRET_KEY; there is no key pair in {}", file.display())
    })
}

impl Api {
    pub fn from_environment() -> Result<Self> {
        let url = variable("NUNATAK_URL").unwrap_or_else(|| "http://127.0.0.1:9000".into());
        let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).build()?;
        Ok(Self { url: url.trim_end_matches('/').into(), client })
    }

    fn address(&self, path: &str) -> Result<reqwest::Url> {
        let url =
            reqwest::Url::parse(&format!("{}/_nunatak/{path}", self.url)).ok().filter(|url| url.has_host());
        url.with_context(|| format!("NUNATAK_URL is a URL such as http://127.0.0.1:9000, not {}", self.url))
    }

    pub fn console_url(&self) -> String {
        format!("{}/_nunatak/ui/", self.url)
    }

    pub async fn health(&self) -> Result<Value> {
        self.send(self.client.get(self.address("health")?)).await
    }

    pub async fn call(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        self.call_with_bytes(method, path, body.map(|body| body.to_string()).unwrap_or_default().into()).await
    }

    pub async fn call_with_bytes(&self, method: Method, path: &[&str], body: Vec<u8>) -> Result<Value> {
        self.send(self.signed(method, path, &[], Some(&body))?.body(body)).await
    }

    /// Without `body`, the signature does not cover the one that is sent.
    pub fn signed(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
        body: Option<&[u8]>,
    ) -> Result<reqwest::RequestBuilder> {
        let escaped = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let path: Vec<_> = path.iter().map(|segment| escaped(segment)).collect();
        let mut url = self.address(&format!("v1/{}", path.join("/")))?;
        let pairs: Vec<_> = query.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect();
        url.set_query(Some(&*pairs.join("&")).filter(|query| !query.is_empty()));
        self.sign("nunatak", http::Request::builder().method(method).uri(url.as_str()), body)
    }

    /// A request to one of the AWS APIs. `target` is an escaped path and query.
    pub fn signed_for(
        &self,
        service: &str,
        method: Method,
        target: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<reqwest::RequestBuilder> {
        let mut request =
            http::Request::builder().method(method).uri(self.address("")?.join(target)?.as_str());
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        self.sign(service, request, Some(body))
    }

    fn sign(
        &self,
        service: &str,
        request: http::request::Builder,
        body: Option<&[u8]>,
    ) -> Result<reqwest::RequestBuilder> {
        let (mut request, ()) = request.body(())?.into_parts();
        let KeyPair { access_key, secret_key } = &keys()?;
        let signer = Signer { access_key, secret_key, token: None, region: "us-east-1", service };
        signer.sign(&mut request, body, Env::system().now())?;
        Ok(self.client.request(request.method, request.uri.to_string()).headers(request.headers))
    }

    pub async fn respond_to(&self, request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
        let response = request.send().await.map_err(reqwest::Error::without_url);
        response.with_context(|| format!("cannot reach {}", self.url))
    }

    pub async fn send(&self, request: reqwest::RequestBuilder) -> Result<Value> {
        let response = self.respond_to(request).await?;
        let status = response.status();
        let reply: Value = response
            .json()
            .await
            .with_context(|| format!("{} answered {status}, and not as Nunatak does", self.url))?;
        match reply["error"]["message"].as_str() {
            _ if status.is_success() => Ok(reply),
            Some(cause) if status.is_server_error() => {
                bail!("{cause} (request {})", super::output::text(&reply["error"]["request_id"]))
            }
            Some(cause) => bail!("{cause}"),
            None => bail!("{} answered {status}", self.url),
        }
    }
}
