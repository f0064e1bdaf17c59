//! Taking rows out of an embedded store and putting them into another, each with its version.

use bytes::Bytes;

use super::{Embedded, LAST_VERSION_KEY, read, stamp};
use crate::engine::{Batch, Engine};
use crate::{Entry, MetaError, Result, Version};

impl Embedded {
    /// The durable rows of this instant. The result refuses commits.
    pub(crate) fn frozen(&self) -> Result<Self> {
        let unable = || MetaError::Unavailable("the engine takes no snapshots".into());
        Ok(Self { engine: self.engine.snapshot().ok_or_else(unable)?, queue: None, thread: None })
    }
}

/// Writes rows to an engine that nothing has been started on. Later commits get versions above these rows',
/// and above `floor`.
pub fn load_rows(engine: &dyn Engine, rows: &[(Bytes, Entry)], floor: Version) -> Result<()> {
    let mut last = read(engine, LAST_VERSION_KEY)?.map_or(0, |entry| entry.version).max(floor);
    let mut batch = Batch::new();
    for (key, entry) in rows {
        last = last.max(entry.version);
        batch.insert(key.to_vec(), Some(stamp(entry.version, &entry.value)));
    }
    batch.insert(LAST_VERSION_KEY.to_vec(), Some(stamp(last, &[])));
    engine.write_durably(batch)
}
