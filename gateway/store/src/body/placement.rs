//! Where a body is once it has left the place where it was written.

use std::ops::Range;

use async_trait::async_trait;
use minicbor::{Decode, Encode};
use nunatak_meta::record::Versioned;

use super::blocks::{BLOCK_BYTES, Blocks, Window, stride};
use super::{Bodies, BodyId};
use crate::object::RowReader;
use crate::{Result, StoreError, Tier, keys};

/// One copy of a body on a tier. Its row outlives the body's references, for the reads in flight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Placement {
    #[n(0)]
    pub tier: Tier,
    /// Drawn like a body's id, and so never used twice.
    #[n(1)]
    pub(crate) id: BodyId,
    /// Of the content.
    #[n(2)]
    pub size: u64,
    #[n(3)]
    pub(crate) is_encrypted: bool,
    /// What it takes on the tier.
    #[n(4)]
    pub(crate) stored_bytes: u64,
}

impl Placement {
    pub fn name(&self) -> u128 {
        u128::from_be_bytes(self.id.to_bytes())
    }

    pub fn block_count(&self) -> u64 {
        self.size.div_ceil(BLOCK_BYTES as u64)
    }

    /// The stored size of every block but the last.
    pub fn stride(&self) -> usize {
        stride(self.is_encrypted)
    }
}

/// How the store reaches the bytes on the tiers.
#[async_trait]
pub trait ColdBytes: Send + Sync + 'static {
    /// The blocks with these numbers, unverified.
    async fn blocks(&self, placement: Placement, numbers: Range<u64>) -> Result<Blocks>;
}

impl Bodies {
    pub async fn placement(&self, body: BodyId) -> Result<Option<Versioned<Placement>>> {
        let Some(entry) = self.meta.get(&keys::placement(body)).await? else { return Ok(None) };
        Ok(Some(Versioned { record: RowReader::new(&entry.value)?.item()?, version: entry.version }))
    }

    pub async fn tier_of(&self, body: BodyId) -> Result<Tier> {
        Ok(self.placement(body).await?.map_or(Tier::Hot, |placement| placement.tier))
    }

    pub(super) async fn read_placed(&self, placement: Placement, window: &Window) -> Result<Blocks> {
        let unreachable = || StoreError::PlaceDown(format!("the tier {}", placement.tier.name()));
        let blocks =
            self.cold.get().ok_or_else(unreachable)?.blocks(placement, window.numbers.clone()).await?;
        if blocks.bytes.len() as u64 != window.blocks.end - window.blocks.start {
            return Err(window.damaged("is cut short"));
        }
        Ok(blocks)
    }

    /// A read that fails is tried again if the body has moved on in the meantime.
    pub(super) async fn read_moved(&self, body: BodyId, window: &Window) -> Result<Blocks> {
        let mut placement = self.placement(body).await?.ok_or_else(|| window.damaged("is missing"))?.record;
        loop {
            let error = match self.read_placed(placement, window).await {
                Ok(blocks) => return Ok(blocks),
                Err(error) => error,
            };
            match self.placement(body).await? {
                Some(now) if now.record != placement => placement = now.record,
                _ => return Err(error),
            }
        }
    }
}
