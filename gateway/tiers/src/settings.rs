//! Where the tiers are, and what they cost.

use std::path::PathBuf;
use std::time::Duration;

use nunatak_store::{Result, StoreError, Tier};

use crate::address::invalid;
use crate::{Address, Backend};

const CACHE_FOLDER: &str = "mount-cache";

/// In US dollars. A GB is 2^30 bytes.
#[derive(Debug, Clone, Copy)]
pub struct Prices {
    pub per_gb_month: f64,
    pub per_thousand_moves: f64,
    pub per_gb_retrieved: f64,
}

pub struct TierSettings {
    /// `None` is a folder in the data folder.
    pub address: Option<Address>,
    pub compresses: bool,
    pub prices: Prices,
}

pub struct Settings {
    pub data_folder: PathBuf,
    /// From the hot one down.
    pub tiers: [TierSettings; Tier::COUNT],
    /// How long a copy outlives its use.
    pub grace: Duration,
    pub mount_cache_bytes: u64,
    /// Files outside the data folder that no mount may show.
    pub secret_files: Vec<PathBuf>,
}

impl TierSettings {
    pub fn default_for(tier: Tier) -> Self {
        let (per_gb_month, per_thousand_moves, per_gb_retrieved) = match tier {
            Tier::Hot => (0.023, 0.0, 0.0),
            Tier::Infrequent => (0.0125, 0.01, 0.01),
            Tier::ArchiveInstant => (0.004, 0.02, 0.03),
            Tier::Archive => (0.0036, 0.03, 0.01),
            Tier::DeepArchive => (0.00099, 0.05, 0.02),
        };
        let prices = Prices { per_gb_month, per_thousand_moves, per_gb_retrieved };
        Self { address: None, compresses: tier != Tier::Hot, prices }
    }
}

impl Settings {
    pub(crate) fn of(&self, tier: Tier) -> &TierSettings {
        &self.tiers[tier as usize]
    }

    pub(crate) fn cache_folder(&self) -> PathBuf {
        self.data_folder.join(CACHE_FOLDER)
    }

    /// People delete caches.
    fn require_outside_cache(&self, address: &Address) -> Result<()> {
        let Some(folder) = address.folder()? else { return Ok(()) };
        let resolve = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let cache = resolve(&resolve(&self.data_folder).join(CACHE_FOLDER));
        if folder.starts_with(self.cache_folder()) || resolve(&folder).starts_with(cache) {
            return Err(invalid(format_args!("a tier cannot lie in the data folder's {CACHE_FOLDER}")));
        }
        Ok(())
    }

    pub(crate) fn backend(&self, tier: Tier) -> Result<Backend> {
        let backend = match &self.of(tier).address {
            Some(address) => self.require_outside_cache(address).and_then(|()| address.backend()),
            None => Backend::own_folder(&self.data_folder.canonicalize()?.join("tiers").join(tier.name())),
        };
        backend.map_err(|error| StoreError::InvalidRequest(format!("tiers.{}: {error}", tier.name())))
    }
}
