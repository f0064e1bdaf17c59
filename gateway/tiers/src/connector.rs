//! The HTTP client under object_store. Its own follows redirects, and requests go only where the administrator said.

use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientConfigKey as Key, ClientOptions};
use object_store_reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, redirect};

const USER_AGENT: &str = concat!("nunatak/", env!("CARGO_PKG_VERSION"));
/// These are refused unless they have their defaults.
const UNSUPPORTED: [Key; 8] = [
    Key::Http1Only,
    Key::Http2Only,
    Key::Http2KeepAliveInterval,
    Key::Http2KeepAliveTimeout,
    Key::Http2KeepAliveWhileIdle,
    Key::Http2MaxFrameSize,
    Key::NoSystemCertificates,
    Key::RandomizeAddresses,
];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug)]
pub struct NoRedirects;

impl HttpConnector for NoRedirects {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        client(options).map_err(|source| object_store::Error::Generic { store: "HTTP client", source })
    }
}

fn client(options: &ClientOptions) -> Result<HttpClient> {
    let (value, defaults) = (|key: Key| options.get_config_value(&key), ClientOptions::new());
    if let Some(key) = UNSUPPORTED.into_iter().find(|key| value(*key) != defaults.get_config_value(key)) {
        return Err(format!("the option {} is not supported", key.as_ref()).into());
    }
    let is_on = |key: Key| match value(key).unwrap_or_default().to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" | "y" => Ok(true),
        "0" | "false" | "off" | "no" | "n" => Ok(false),
        _ => Err(format!("the option {} is true or false", key.as_ref())),
    };
    let duration = |key: Key| value(key).map(|text| humantime::parse_duration(&text)).transpose();
    let mut builder = ClientBuilder::new()
        .redirect(redirect::Policy::none())
        .http1_only()
        .user_agent(value(Key::UserAgent).unwrap_or_else(|| USER_AGENT.into()))
        .https_only(!is_on(Key::AllowHttp)?)
        .danger_accept_invalid_certs(is_on(Key::AllowInvalidCertificates)?);
    if let Some(time) = duration(Key::Timeout)? {
        builder = builder.timeout(time);
    }
    if let Some(time) = duration(Key::ConnectTimeout)? {
        builder = builder.connect_timeout(time);
    }
    if let Some(time) = duration(Key::ReadTimeout)? {
        builder = builder.read_timeout(time);
    }
    if let Some(time) = duration(Key::PoolIdleTimeout)? {
        builder = builder.pool_idle_timeout(time);
    }
    if let Some(count) = value(Key::PoolMaxIdlePerHost) {
        builder = builder.pool_max_idle_per_host(count.parse::<usize>()?);
    }
    if let Some(url) = value(Key::ProxyUrl) {
        let excluded = value(Key::ProxyExcludes).and_then(|hosts| NoProxy::from_string(&hosts));
        builder = builder.proxy(Proxy::all(url)?.no_proxy(excluded));
    }
    if let Some(pem) = value(Key::ProxyCaCertificate) {
        builder = builder.tls_certs_merge([Certificate::from_pem(pem.as_bytes())?]);
    }
    Ok(HttpClient::new(builder.build()?))
}
