//! The routes for tiers and mounts, under `/_nunatak/v1/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_store::StoreError;
use nunatak_tables_http::{Call, Error, Kind, Result};
use nunatak_tiers::{Address, Mounts, Tiers};
use serde::Deserialize;
use serde_json::{Value, json};

pub struct TierRoutes {
    pub tiers: Arc<Tiers>,
    pub mounts: Arc<Mounts>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewMount {
    url: String,
    #[serde(default)]
    options: BTreeMap<String, String>,
}

fn refusal(error: StoreError) -> Error {
    let kind = match error {
        StoreError::NoSuchBucket => Kind::NotFound,
        StoreError::BucketExists => Kind::Exists,
        StoreError::InvalidBucketName => Kind::Invalid,
        StoreError::LiveFile(_) | StoreError::BucketNotEmpty => Kind::Conflict,
        _ => return error.into(),
    };
    Error::new(kind, error.to_string())
}

impl TierRoutes {
    /// The caller is known to be an administrator.
    pub async fn handle(&self, call: &Call<'_>, path: &[&str]) -> Result<Value> {
        let store = call.front.catalog.store();
        Ok(match (call.parts.method.as_str(), path) {
            ("GET", ["tiers"]) => self.tiers.report().await?,
            ("GET", ["mounts"]) => {
                let mut mounts = Vec::new();
                for bucket in store.mounted_buckets().await? {
                    mounts.push(
                        json!({ "bucket": bucket.name, "url": bucket.config.mount.map(|mount| mount.url) }),
                    );
                }
                Value::Array(mounts)
            }
            ("PUT", ["mounts", name]) => {
                let NewMount { url, options } = call.json()?;
                let (owner, address) =
                    (call.front.directory.root_account(), Address { url: url.clone(), options });
                self.mounts.add(store, name, owner, address).await.map_err(refusal)?;
                json!({ "bucket": name, "url": url })
            }
            ("DELETE", ["mounts", name]) => {
                let bucket = store.bucket(name).await.map_err(refusal)?;
                store.unmount(&bucket).await.map_err(refusal)?;
                json!({ "bucket": name })
            }
            _ => return Err(call.unknown_route()),
        })
    }
}
