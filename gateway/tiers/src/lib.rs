//! Storage tiers and mounts. The store decides where each body belongs; this crate takes it there, reads it
//! back, and runs the background passes.

mod address;
mod background;
mod bodies;
mod connector;
mod counters;
pub mod handover;
mod marker;
mod mounts;
mod mover;
mod place;
mod report;
mod segment;
mod settings;
mod vitals;

use std::sync::Arc;

use nunatak_meta::SealingKey;
use nunatak_store::{Result, Store, Tier};

pub use address::{Address, Backend};
pub use bodies::{ObjectDisk, require_local_bodies};
pub use counters::Tally;
pub use marker::store_id;
pub use mounts::Mounts;
pub use settings::{Prices, Settings, TierSettings};

use place::Places;

pub struct Tiers {
    store: Arc<Store>,
    places: Arc<Places>,
    settings: Settings,
    pace: mover::Pace,
}

impl Tiers {
    /// Connects to the tiers in the settings, and lets the store read from them.
    pub async fn open(store: Arc<Store>, settings: Settings) -> Result<Self> {
        let mut backends = Vec::new();
        for tier in Tier::ALL {
            backends.push(settings.backend(tier)?);
        }
        Self::on_backends(store, settings, backends).await
    }

    /// As [`Self::open`], with a back end for each tier from the hot one down.
    pub async fn on_backends(store: Arc<Store>, settings: Settings, backends: Vec<Backend>) -> Result<Self> {
        let places = Arc::new(Places::new(&marker::store_id(&store).await?, backends));
        marker::check_addresses(&store, &places).await?;
        store.adopt_aging_settings().await?;
        store.cancel_interrupted_moves().await?;
        store.reach_tiers_with(places.clone());
        Ok(Self { store, places, settings, pace: mover::Pace::default() })
    }

    /// Lets the store read from mounts. Their options are sealed under `key`.
    pub fn open_mounts(&self, key: SealingKey) -> Result<Arc<Mounts>> {
        let mounts = Arc::new(Mounts::open(&self.settings, key)?);
        self.store.reach_mounts_with(mounts.clone());
        Ok(mounts)
    }
}
