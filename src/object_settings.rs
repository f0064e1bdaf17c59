//! The `objects` setting of `[storage]` or `[cluster]`: the object store that holds the bodies.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use nunatak_tiers::Address;
use serde::Deserialize;

const DEFAULT_CACHE_MB: u32 = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObjectsSection {
    url: String,
    #[serde(default)]
    options: BTreeMap<String, String>,
}

impl ObjectsSection {
    pub fn resolve(self) -> Result<Address> {
        ensure!(
            ["s3://", "gs://", "az://", "file:///"].iter().any(|scheme| self.url.starts_with(scheme)),
            "objects.url is file:///PATH, or s3://, gs:// or az:// and then BUCKET/PREFIX"
        );
        Ok(Address { url: self.url, options: self.options })
    }
}

pub fn cache_bytes(objects: Option<&Address>, cache_mb: Option<u32>) -> Result<u64> {
    ensure!(objects.is_some() || cache_mb.is_none(), "storage.cache_mb is set, and no object store is");
    Ok(u64::from(cache_mb.unwrap_or(DEFAULT_CACHE_MB)) << 20)
}

/// Puts the tiers that have no address beside the bodies, since only one node can reach a data folder.
pub fn with_tiers_in(
    objects: Option<&Address>,
    mut tiers: nunatak_tiers::Settings,
) -> nunatak_tiers::Settings {
    for tier in tiers.tiers.iter_mut().filter(|tier| tier.address.is_none()) {
        tier.address = objects.cloned();
    }
    tiers
}
