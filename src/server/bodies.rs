//! Opening the store over the place that the settings give its bodies.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use nunatak_meta::{Env, Meta, SealingKey};
use nunatak_store::{LocalDisk, Store};
use nunatak_tiers::{Address, ObjectDisk, require_local_bodies};

const CACHE_FOLDER: &str = "body-cache";

pub struct Bodies<'a> {
    pub objects: Option<&'a Address>,
    pub cache_bytes: u64,
    pub data_folder: &'a Path,
}

impl Bodies<'_> {
    /// `local` is used if there is no object store. Refuses an index whose bodies are somewhere else.
    pub async fn open_store(
        self,
        index: Arc<dyn Meta>,
        local: LocalDisk,
        master_key: SealingKey,
        env: Env,
    ) -> Result<Store> {
        crate::migrate::require_not_handed_over(self.data_folder)?;
        let Some(address) = self.objects else {
            let store = Store::open(index, Arc::new(local), master_key, env).await?;
            require_local_bodies(&store).await?;
            return Ok(store);
        };
        let disk = ObjectDisk::new(address).context("objects")?;
        let disk = disk.with_cache(self.data_folder.join(CACHE_FOLDER), self.cache_bytes);
        let disk = Arc::new(disk.context("cannot open the cache of bodies")?);
        let store = Store::open(index, disk.clone(), master_key, env).await?;
        disk.claim(&store).await?;
        Ok(store)
    }
}
