//! From a URL and its options to a client of object_store.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nunatak_store::{Result, StoreError};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Name;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use crate::connector::NoRedirects;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For any one request. Reads that a client waits for get less.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
pub const READ_TIMEOUT: Duration = Duration::from_secs(10);
const AMBIENT: &str = "ambient_credentials";

/// It has no `Debug`, so that its options cannot reach a log.
#[derive(Clone)]
pub struct Address {
    pub url: String,
    pub options: BTreeMap<String, String>,
}

/// Somewhere to keep a tier.
pub struct Backend {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) prefix: Name,
    /// Changes when the settings may mean another place. It holds no secret.
    pub(crate) identity: String,
    /// Set if the store is the file system.
    pub(crate) folder: Option<PathBuf>,
    /// Whether a missing folder means that a disk is not there.
    pub(crate) must_exist: bool,
}

pub(crate) struct Cloud {
    pub store: Arc<dyn ObjectStore>,
    pub lister: Arc<dyn PaginatedListStore>,
    pub prefix: Name,
}

pub(crate) fn invalid(cause: impl Display) -> StoreError {
    StoreError::InvalidRequest(cause.to_string())
}

impl Backend {
    pub fn new(store: Arc<dyn ObjectStore>, identity: &str) -> Self {
        Self { store, prefix: Name::default(), identity: identity.into(), folder: None, must_exist: false }
    }

    pub(crate) fn own_folder(folder: &Path) -> Result<Self> {
        let store = Arc::new(LocalFileSystem::new().with_fsync(true));
        let prefix = Name::from_absolute_path(folder).map_err(invalid)?;
        Ok(Self { prefix, folder: Some(folder.into()), ..Self::new(store, "the data folder") })
    }
}

impl Cloud {
    fn of<S: ObjectStore + PaginatedListStore>(store: object_store::Result<S>, prefix: Name) -> Result<Self> {
        let store = Arc::new(store.map_err(invalid)?);
        Ok(Self { store: store.clone(), lister: store, prefix })
    }
}

/// The three builders have the same methods and no common trait.
macro_rules! configured {
    ($builder:ident, $address:expr) => {{
        let builder = if $address.is_on(AMBIENT) { $builder::from_env() } else { $builder::new() };
        let client = ClientOptions::new().with_connect_timeout(CONNECT_TIMEOUT).with_timeout(REQUEST_TIMEOUT);
        let retry = RetryConfig { max_retries: 1, retry_timeout: CONNECT_TIMEOUT, ..RetryConfig::default() };
        let mut builder =
            builder.with_client_options(client).with_retry(retry).with_http_connector(NoRedirects);
        for (key, value) in $address.options.iter().filter(|(key, _)| key.as_str() != AMBIENT) {
            let key = key.parse().map_err(|_| invalid(format_args!("the option {key} is unknown")))?;
            builder = builder.with_config(key, value.as_str());
        }
        builder
    }};
}

impl Address {
    /// The folder that a `file://` address names.
    pub(crate) fn folder(&self) -> Result<Option<PathBuf>> {
        match self.url.strip_prefix("file://") {
            Some(path) if !path.starts_with('/') => Err(invalid("a folder's URL has the form file:///PATH")),
            Some(_) if !self.options.is_empty() => Err(invalid("a folder takes no options")),
            path => Ok(path.map(PathBuf::from)),
        }
    }

    pub(crate) fn backend(&self) -> Result<Backend> {
        if let Some(folder) = self.folder()? {
            let backend = Backend::own_folder(&folder.canonicalize().unwrap_or(folder))?;
            return Ok(Backend { identity: self.url.clone(), must_exist: true, ..backend });
        }
        let mut identity = self.url.clone();
        for (key, value) in &self.options {
            if ["endpoint", "endpoint_url", "account_name", "base_url"].iter().any(|end| key.ends_with(end)) {
                identity = format!("{identity} {value}");
            }
        }
        let Cloud { store, prefix, .. } = self.cloud()?;
        Ok(Backend { prefix, ..Backend::new(store, &identity) })
    }

    /// The objects under a cloud URL, by their names below it.
    pub fn objects(&self) -> Result<Arc<dyn ObjectStore>> {
        let Cloud { store, prefix, .. } = self.cloud()?;
        Ok(Arc::new(object_store::prefix::PrefixStore::new(store, prefix)))
    }

    fn is_on(&self, switch: &str) -> bool {
        self.options.iter().any(|(key, value)| key.ends_with(switch) && value == "true")
    }

    /// Without one whole set of them, object_store would turn to the machine's metadata service unasked.
    fn require_credentials(&self, sets: &[&[&str]]) -> Result<()> {
        let has = |end: &&str| self.options.keys().any(|key| key.ends_with(end));
        let has_key = sets.iter().any(|set| set.iter().all(has));
        if has_key || [AMBIENT, "skip_signature", "use_emulator"].iter().any(|switch| self.is_on(switch)) {
            return Ok(());
        }
        Err(invalid(format_args!("the options need credentials, or skip_signature or {AMBIENT} set to true")))
    }

    pub(crate) fn cloud(&self) -> Result<Cloud> {
        let malformed = || invalid("a URL is file:///PATH, or s3://, gs:// or az:// and then BUCKET/PREFIX");
        let (scheme, path) = self.url.split_once("://").ok_or_else(malformed)?;
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        if bucket.is_empty()
            || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        {
            return Err(malformed());
        }
        let prefix = Name::parse(prefix).map_err(invalid)?;
        #[expect(deprecated, reason = "the other provider is a second crypto library")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        match scheme {
            "s3" => {
                self.require_credentials(&[&["secret_access_key"]])?;
                Cloud::of(configured!(AmazonS3Builder, self).with_bucket_name(bucket).build(), prefix)
            }
            "gs" => {
                self.require_credentials(&[
                    &["account"],
                    &["account_key"],
                    &["account_path"],
                    &["application_credentials"],
                    &["token"],
                ])?;
                Cloud::of(
                    configured!(GoogleCloudStorageBuilder, self).with_bucket_name(bucket).build(),
                    prefix,
                )
            }
            "az" => {
                self.require_credentials(&[
                    &["account_key"],
                    &["access_key"],
                    &["master_key"],
                    &["sas_key"],
                    &["token"],
                    &["client_secret", "client_id", "tenant_id"],
                    &["token_file", "client_id", "tenant_id"],
                ])?;
                Cloud::of(
                    configured!(MicrosoftAzureBuilder, self).with_container_name(bucket).build(),
                    prefix,
                )
            }
            _ => Err(malformed()),
        }
    }
}
