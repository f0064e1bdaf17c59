//! Bodies: immutable runs of bytes with generated names, shared between objects by reference count.
//!
//! A stored body is its blocks followed by a CRC32C of each. A small one is a value in the metadata store and
//! rides in the commit that names it. A large one is a file, synced with its folder before that commit.
//! On a disk that is not local, every body is a file.

mod blocks;
mod file;
mod placement;
mod reader;
mod remote;
pub(crate) mod runs;
mod stored;
pub mod transfer;
mod writer;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use minicbor::{Decode, Encode};
use nunatak_meta::{Env, KeyRange, Meta};
use parking_lot::Mutex;

pub use blocks::{Blocks, CRC_BYTES};
pub use placement::{ColdBytes, Placement};
pub use reader::BodyStream;
pub use stored::StoredBody;
pub use writer::{BodyWriter, Content};
pub(crate) use writer::{Hashes, NewBody};

use crate::{Disk, Result, StoreError, keys};

/// Never reused: each start of the store claims a new run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct BodyId {
    #[n(0)]
    pub run: u64,
    #[n(1)]
    pub number: u64,
}

impl BodyId {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.run) << 64 | u128::from(self.number)).to_be_bytes()
    }

    pub fn at_end_of(row: &[u8]) -> Result<Self> {
        let bytes =
            row.last_chunk().ok_or_else(|| StoreError::Damaged("a body's row has a short key".into()))?;
        let both = u128::from_be_bytes(*bytes);
        Ok(Self { run: (both >> 64) as u64, number: both as u64 })
    }

    /// The rows that count the references of the bodies from this one to `last`.
    pub fn references_through(self, last: Self) -> KeyRange {
        KeyRange { start: keys::references(self), end: [keys::references(last), vec![0]].concat() }
    }

    pub fn all_references() -> KeyRange {
        Self { run: 0, number: 0 }.references_through(Self { run: u64::MAX, number: u64::MAX })
    }

    pub fn run_folder(run: u64) -> PathBuf {
        format!("{run:x}").into()
    }

    /// At most 16,384 files share a folder.
    pub fn folder(self) -> PathBuf {
        Self::run_folder(self.run).join(format!("{:x}", self.number >> 14))
    }

    pub fn path(self) -> PathBuf {
        self.folder().join(format!("{:x}", self.number))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Body {
    #[n(0)]
    pub id: BodyId,
    /// Before encryption and checksums.
    #[n(1)]
    pub size: u64,
    #[n(2)]
    pub is_file: bool,
}

/// A stretch of a body. An object is a list of them, so completing an upload or copying moves no bytes.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Extent {
    #[n(0)]
    pub body: Body,
    #[n(1)]
    pub offset: u64,
    #[n(2)]
    pub length: u64,
}

/// The extents that hold `range` of their concatenation.
pub(crate) fn slice(extents: &[Extent], range: Range<u64>) -> Vec<Extent> {
    let mut position = 0;
    let overlap = |extent: &Extent| {
        let start = position;
        position += extent.length;
        let (from, to) = (range.start.max(start), range.end.min(position));
        (from < to).then(|| Extent {
            body: extent.body,
            offset: extent.offset + from - start,
            length: to - from,
        })
    };
    extents.iter().filter_map(overlap).collect()
}

pub(crate) struct Bodies {
    meta: Arc<dyn Meta>,
    pub disk: Arc<dyn Disk>,
    pub cold: OnceLock<Arc<dyn ColdBytes>>,
    env: Env,
    run: AtomicU64,
    /// The turn to replace a run that another node has closed.
    claiming: tokio::sync::Mutex<()>,
    next_number: AtomicU64,
    durable_folders: Mutex<HashSet<PathBuf>>,
    /// How many open streams need each body. The collector leaves these alone.
    readers: Mutex<HashMap<BodyId, usize>>,
}

impl Bodies {
    pub async fn open(meta: Arc<dyn Meta>, disk: Arc<dyn Disk>, env: &Env) -> Result<Self> {
        let run = runs::claim(&*meta, env).await?;
        let (durable_folders, readers) = Default::default();
        Ok(Self {
            meta,
            disk,
            cold: OnceLock::new(),
            env: env.clone(),
            run: AtomicU64::new(run),
            claiming: tokio::sync::Mutex::default(),
            next_number: AtomicU64::new(0),
            durable_folders,
            readers,
        })
    }

    pub fn next_id(&self) -> BodyId {
        BodyId { run: self.run(), number: self.next_number.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn is_being_read(&self, body: BodyId) -> bool {
        self.readers.lock().contains_key(&body)
    }
}
