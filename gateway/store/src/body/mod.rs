//! Bodies: immutable runs of bytes with generated names, shared between objects by reference count.
//!
//! A stored body is its blocks followed by a CRC32C of each. A small one is a value in the metadata store and
//! rides in the commit that names it. A large one is a file, synced with its folder before that commit.

mod blocks;
mod file;
mod placement;
mod reader;
mod writer;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use minicbor::{Decode, Encode};
use nunatak_meta::{Env, Meta, MetaError, Txn, record};
use parking_lot::Mutex;

pub use blocks::{Blocks, CRC_BYTES};
pub use placement::{ColdBytes, Placement};
pub use reader::BodyStream;
pub use writer::{BodyWriter, Content};
pub(crate) use writer::{Hashes, NewBody};

use crate::{Disk, Result, keys};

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
    pub run: u64,
    next_number: AtomicU64,
    durable_folders: Mutex<HashSet<PathBuf>>,
    /// How many open streams need each body. The collector leaves these alone.
    readers: Mutex<HashMap<BodyId, usize>>,
}

impl Bodies {
    pub async fn open(meta: Arc<dyn Meta>, disk: Arc<dyn Disk>, env: &Env) -> Result<Self> {
        // The time keeps names in write order; the random bits keep them unique if the clock steps back.
        let run = loop {
            let run = (env.now() as u64) << 20 | env.random_u64() >> 44;
            let mut txn = Txn::new();
            txn.expect(keys::run(run), None).put(keys::run(run), vec![record::FORMAT]);
            match meta.commit(txn).await {
                Err(MetaError::Conflict) => {}
                outcome => break outcome.map(|_| run)?,
            }
        };
        let (durable_folders, readers) = Default::default();
        Ok(Self {
            meta,
            disk,
            cold: OnceLock::new(),
            run,
            next_number: AtomicU64::new(0),
            durable_folders,
            readers,
        })
    }

    pub fn next_id(&self) -> BodyId {
        BodyId { run: self.run, number: self.next_number.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn is_being_read(&self, body: BodyId) -> bool {
        self.readers.lock().contains_key(&body)
    }
}
