//! The `[remotes]` section of the configuration file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nunatak_auth::{KeyPair, Remote};
use serde::Deserialize;

use crate::settings::{http_url, is_plain};

/// As for the name of a role.
const MAX_NAME_BYTES: usize = 64;

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct RemotesSection(BTreeMap<String, RemoteSection>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RemoteSection {
    url: String,
    access_key: String,
    secret_key: String,
    region: Option<String>,
}

impl RemoteSection {
    fn resolve(self, name: String) -> Result<Remote> {
        ensure!(
            is_plain(&name) && name.len() <= MAX_NAME_BYTES,
            "a remote's name has up to 64 letters, digits and -_. unlike {name:?}"
        );
        let url = http_url(&format!("remotes.{name}.url"), &self.url)?;
        let origin = url.origin().ascii_serialization();
        ensure!(
            url.as_str().strip_suffix('/') == Some(origin.as_str()),
            "remotes.{name}.url has only a scheme, a host and a port"
        );
        let region = self.region.unwrap_or_else(|| "us-east-1".into());
        ensure!(is_plain(&region), "remotes.{name}.region has only letters, digits and -_.");
        let keys = KeyPair { access_key: self.access_key, secret_key: self.secret_key };
        keys.validate().with_context(|| format!("the key pair of remotes.{name} is not valid"))?;
        Ok(Remote { name, url: origin, region, keys })
    }
}

impl RemotesSection {
    pub fn resolve(self) -> Result<Vec<Remote>> {
        self.0.into_iter().map(|(name, section)| section.resolve(name)).collect()
    }
}
