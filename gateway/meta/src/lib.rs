//! The metadata seam: an ordered key-value store whose commits are conditional, atomic and durable.
//!
//! Everything above is written against [`Meta`], and no correctness may rest on a lock or cache in the
//! process. The crate also holds what every layer is handed with it: the clock, randomness and the master
//! key.

mod cut;
mod duties;
mod embedded;
pub mod engine;
mod env;
mod foresight;
pub mod meters;
pub mod record;
mod room;
mod seal;
mod turns;
mod txn;

use async_trait::async_trait;
use bytes::Bytes;

pub use cut::{Cut, Cuts, EmbeddedCuts};
pub use duties::{Duties, Fence, Lease, Peers, SharedTurn};
pub use embedded::Embedded;
pub use embedded::copies::load_rows;
pub use env::{Clock, Entropy, Env, ManualClock, Millis, iso_time};
pub use foresight::{Foresight, Recollection};
pub use room::Room;
pub use seal::SealingKey;
pub use turns::{LongTurns, Retries, Turns};
pub use txn::{Check, KeyRange, Txn};

/// Keys that start with this byte hold bulk values, which an engine may keep apart from the index.
pub const PAYLOAD_PREFIX: u8 = b'~';

/// Identifies the commit that last wrote a key. Never reused.
pub type Version = u64;

pub type Result<T, E = MetaError> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub value: Bytes,
    pub version: Version,
}

/// The first rows of a range, in key order.
#[derive(Debug, Default)]
pub struct Page {
    pub rows: Vec<(Bytes, Entry)>,
    /// Whether the range may hold rows after these.
    pub more: bool,
}

/// Sorted by what the caller can do next.
#[derive(Debug, Clone, thiserror::Error)]
pub enum MetaError {
    /// A check failed and nothing was written: read again and retry.
    #[error("another write changed the same data")]
    Conflict,
    /// Nothing was written.
    #[error("the metadata store is unavailable: {0}")]
    Unavailable(String),
    /// The commit may or may not survive a restart.
    #[error("the outcome of a write is unknown: {0}")]
    OutcomeUnknown(String),
    #[error("stored metadata is damaged: {0}")]
    Damaged(String),
}

#[async_trait]
pub trait Meta: Send + Sync + 'static {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>>;

    /// Returns at most `limit` rows, and fewer when they are large.
    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page>;

    /// Applies every write if every check holds. Serializable, and durable on return; no reader sees a write
    /// before it is durable.
    async fn commit(&self, txn: Txn) -> Result<Version>;

    /// How work is shared with the other processes that use this store. A wrapper must pass it on.
    fn duties(&self) -> Duties {
        Duties::default()
    }

    /// Reads a whole range. Only for ranges whose size has a stated limit.
    async fn scan_all(&self, range: &KeyRange) -> Result<Vec<(Bytes, Entry)>> {
        let mut range = range.clone();
        let mut rows = Vec::new();
        loop {
            let page = self.scan(&range, 1000).await?;
            rows.extend(page.rows);
            match rows.last() {
                Some((key, _)) if page.more => range.resume_after(key),
                _ => return Ok(rows),
            }
        }
    }
}
