//! How many extents name a body, by the tier that each wants it on. The warmest of them decides.

use minicbor::{Decode, Encode};
use nunatak_meta::record::Versioned;

use crate::body::BodyId;
use crate::object::{RowReader, RowWriter};
use crate::{Result, Store, Tier, keys};

/// The row goes with the last reference, so a count is never raised from zero.
#[derive(Encode, Decode)]
struct Row {
    #[n(0)]
    count: u64,
    /// Those of `count` that are on each tier below the hot one.
    #[n(1)]
    colder: Option<Vec<u64>>,
}

/// Counts, or changes to them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct References(pub [i64; Tier::COUNT]);

impl References {
    pub fn total(self) -> i64 {
        self.0.iter().sum()
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|tier| self.0[tier] + other.0[tier]))
    }

    pub fn warmest(self) -> Tier {
        Tier::ALL.into_iter().find(|tier| self.0[*tier as usize] > 0).unwrap_or_default()
    }

    pub fn decode(value: &[u8]) -> Result<Self> {
        let Row { count, colder } = RowReader::new(value)?.item()?;
        let mut record = Self::default();
        for (slot, count) in record.0[1..].iter_mut().zip(colder.unwrap_or_default()) {
            *slot = count as i64;
        }
        record.0[0] = count as i64 - record.total();
        Ok(record)
    }

    pub fn encode(self) -> Vec<u8> {
        let colder = &self.0[1..];
        let is_any_cold = colder.iter().any(|count| *count > 0);
        let colder = is_any_cold.then(|| colder.iter().map(|count| (*count).max(0) as u64).collect());
        RowWriter::new().with(&Row { count: self.total() as u64, colder }).finish()
    }
}

impl Store {
    pub(crate) async fn references(&self, body: BodyId) -> Result<Option<Versioned<References>>> {
        let Some(entry) = self.meta.get(&keys::references(body)).await? else { return Ok(None) };
        Ok(Some(Versioned { record: References::decode(&entry.value)?, version: entry.version }))
    }
}
