//! Which keys and which endpoint a file is read with. A client always gets keys, so that object_store never
//! looks for the machine's own.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use nunatak_catalog::Location;
use object_store::RetryConfig;
use object_store::aws::{AmazonS3, AmazonS3Builder};

use super::Source;
use super::connector::NoRedirects;
use crate::error::{Result, failed};
use crate::request::{Keys, Protocol, base_url, is_label};

const MAX_RETRIES: usize = 3;
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CLIENTS: usize = 64;

/// A catalog's properties.
pub type Config = BTreeMap<String, String>;

fn keys_in(config: &Config) -> Option<Keys> {
    Some(Keys {
        access_key: config.get("s3.access-key-id")?.clone(),
        secret_key: config.get("s3.secret-access-key")?.clone(),
        session_token: config.get("s3.session-token").cloned(),
    })
}

/// What a catalog has handed out for one table, and the clients made from it.
#[derive(Default)]
pub struct Vended {
    config: Config,
    /// Keys by the prefix that they are for. Of two with the same prefix, the later counts.
    grants: Vec<(String, Keys, Config)>,
    /// By grant and bucket.
    clients: HashMap<(Option<usize>, String), Arc<AmazonS3>>,
}

impl Vended {
    pub fn new(config: Config, table_location: &str) -> Self {
        let mut vended = Self { config: config.clone(), ..Self::default() };
        vended.grant(table_location, config);
        vended
    }

    pub fn grant(&mut self, prefix: &str, config: Config) {
        let prefix = Location::parse(prefix).map_or_else(|_| prefix.to_owned(), |prefix| prefix.to_string());
        if let Some(keys) = keys_in(&config) {
            self.grants.push((prefix, keys, config));
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.grants.is_empty()
    }

    /// Outside every prefix the administrator's keys are used, and without those any that were handed out.
    pub fn client(&mut self, source: &Source, file: &Location) -> Result<Arc<AmazonS3>> {
        let (path, own_keys) = (file.to_string(), source.request.keys.as_ref());
        let covering = self.grants.iter().enumerate().filter(|(_, grant)| path.starts_with(&grant.0));
        let chosen = covering.max_by_key(|(_, grant)| grant.0.len()).map(|(at, _)| at);
        let chosen = chosen.or((own_keys.is_none() && self.has_keys()).then_some(0));
        let key = (chosen, file.bucket.clone());
        if let Some(client) = self.clients.get(&key) {
            return Ok(client.clone());
        }

        let (mut config, grant) = (self.config.clone(), chosen.map(|at| &self.grants[at]));
        config.extend(grant.into_iter().flat_map(|grant| grant.2.clone()));
        let keys = grant.map(|grant| &grant.1).or(own_keys).ok_or_else(|| {
            failed("the catalog hands out no keys, so reading needs the source's access key and secret key")
        })?;
        let client = Arc::new(connect(source, &config, keys, &file.bucket)?);
        if self.clients.len() >= MAX_CLIENTS {
            self.clients.clear();
        }
        self.clients.insert(key, client.clone());
        Ok(client)
    }
}

fn connect(source: &Source, config: &Config, keys: &Keys, bucket: &str) -> Result<AmazonS3> {
    let request = &source.request;
    let region = config.get("s3.region").or(config.get("client.region")).unwrap_or(&request.region);
    if !is_label(bucket) || !is_label(region) || !keys.fit_in_headers() {
        return Err(failed(format!("the name, the region or the keys of the bucket {bucket} are malformed")));
    }
    // What speaks AWS's protocols without being AWS serves its files at the same address.
    let is_own_store = request.catalog != Protocol::Rest && !source.endpoint.contains(".amazonaws.com");
    let endpoint = request
        .s3_endpoint
        .as_ref()
        .or(config.get("s3.endpoint"))
        .or(is_own_store.then_some(&source.endpoint));

    #[expect(deprecated, reason = "the other provider is a second crypto library")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = AmazonS3Builder::new()
        .with_allow_http(true)
        .with_http_connector(NoRedirects)
        .with_retry(RetryConfig {
            max_retries: MAX_RETRIES,
            retry_timeout: RETRY_TIMEOUT,
            ..RetryConfig::default()
        })
        .with_bucket_name(bucket)
        .with_region(region)
        .with_access_key_id(&keys.access_key)
        .with_secret_access_key(&keys.secret_key);
    if let Some(token) = &keys.session_token {
        builder = builder.with_token(token);
    }
    builder = match endpoint {
        Some(url) => {
            builder.with_endpoint(base_url(url).ok_or_else(|| failed("the S3 endpoint is not a URL"))?)
        }
        None => builder.with_virtual_hosted_style_request(!bucket.contains('.')),
    };
    builder.build().map_err(failed)
}
