//! The embedded engines beneath [`crate::Embedded`].

mod fjall;
mod memory;
mod opening;
mod pace;
mod row_cache;
mod seek_cache;
mod sled;
mod torn_journal;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

pub use self::fjall::FjallEngine;
pub use self::memory::MemoryEngine;
pub use self::sled::SledEngine;
use crate::{KeyRange, MetaError, Result};

/// Values by key; `None` deletes.
pub type Batch = BTreeMap<Vec<u8>, Option<Bytes>>;

/// An ordered map with one writer at a time.
pub trait Engine: Send + Sync + 'static {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;

    /// Whether `get` would probably wait for the drive.
    fn is_far(&self, _key: &[u8]) -> bool {
        false
    }

    /// Visits the rows of a non-empty range in order until `visit` returns false.
    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<()>;

    /// The first row of a non-empty range.
    fn first(&self, range: &KeyRange) -> Result<Option<(Bytes, Bytes)>> {
        first_by_scan(self, range)
    }

    /// Writes all of the batch or none of it, and shows it to readers only once it is on the drive.
    fn write_durably(&self, batch: Batch) -> Result<()>;

    /// The rows that readers see now, read-only, if the engine can keep them.
    fn snapshot(&self) -> Option<Arc<dyn Engine>> {
        None
    }
}

fn first_by_scan(engine: &(impl Engine + ?Sized), range: &KeyRange) -> Result<Option<(Bytes, Bytes)>> {
    let mut first = None;
    engine.scan(range, &mut |key, value| {
        first = Some((key, value));
        false
    })?;
    Ok(first)
}

fn unavailable(error: impl std::fmt::Display) -> MetaError {
    MetaError::Unavailable(error.to_string())
}
