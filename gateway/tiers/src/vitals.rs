//! What can be said about the tiers without walking the index.

use nunatak_store::{Result, Tier};

use crate::Tiers;
use crate::counters::{Ledger, Tallies};

impl Tiers {
    pub fn is_available(&self, tier: Tier) -> bool {
        !self.places.of(tier).is_down() && (tier != Tier::Hot || self.store.are_bodies_available())
    }

    /// The moves and retrievals of all time, by tier, as they were stored a moment ago.
    pub async fn traffic(&self) -> Result<Tallies> {
        Ok(Ledger::load(&self.store).await?.total)
    }
}
