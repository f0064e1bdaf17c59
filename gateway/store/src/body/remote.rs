//! Reading from a disk that is not local. There every body is a file, whatever it was when it was written,
//! and a file turns out to be missing only when it is read.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join;
use tokio::task::spawn_blocking;

use super::blocks::{Blocks, Window};
use super::{Bodies, BodyId};
use crate::{DiskFile, Result, StoreError};

/// Reading this much that is not needed costs less than a second request.
const BRIDGED_BYTES: u64 = 256 << 10;

pub(super) fn read_range(file: &dyn DiskFile, range: Range<u64>) -> io::Result<Bytes> {
    let mut buffer = vec![0; (range.end - range.start) as usize];
    file.read_at(range.start, &mut buffer)?;
    Ok(buffer.into())
}

fn are_close(blocks: &Range<u64>, crcs: &Range<u64>) -> bool {
    crcs.start - blocks.end <= BRIDGED_BYTES
}

pub(super) fn read_blocks(file: &dyn DiskFile, blocks: Range<u64>, crcs: Range<u64>) -> io::Result<Blocks> {
    if !are_close(&blocks, &crcs) {
        return Ok(Blocks { bytes: read_range(file, blocks)?, crcs: read_range(file, crcs)? });
    }
    let both = read_range(file, blocks.start..crcs.end)?;
    let at = |offset: u64| (offset - blocks.start) as usize;
    Ok(Blocks { bytes: both.slice(..at(blocks.end)), crcs: both.slice(at(crcs.start)..) })
}

impl Bodies {
    /// Damage may be the cache's, so it counts only if it is there when the bytes are fetched again.
    pub(super) async fn read_remote_piece(&self, body: BodyId, window: Window) -> Result<Bytes> {
        let window = Arc::new(window);
        match self.decode_remote(body, window.clone()).await {
            Err(StoreError::Damaged(_)) => {
                self.forget_cached(body, &window);
                self.decode_remote(body, window).await
            }
            outcome => outcome,
        }
    }

    /// What the disk itself holds, and not what a cache remembers.
    pub(super) async fn read_remote_afresh(&self, body: BodyId, window: &Window) -> Result<Option<Blocks>> {
        self.forget_cached(body, window);
        self.read_remote(body, window).await
    }

    fn forget_cached(&self, body: BodyId, window: &Window) {
        if are_close(&window.blocks, &window.crcs) {
            self.disk.forget_cached(&body.path(), window.blocks.start..window.crcs.end);
        } else {
            self.disk.forget_cached(&body.path(), window.blocks.clone());
            self.disk.forget_cached(&body.path(), window.crcs.clone());
        }
    }

    async fn decode_remote(&self, body: BodyId, window: Arc<Window>) -> Result<Bytes> {
        let blocks = match self.read_remote(body, &window).await? {
            Some(blocks) => blocks,
            None => Box::pin(self.read_moved(body, &window)).await?,
        };
        spawn_blocking(move || window.decode(blocks)).await?
    }

    async fn read_remote(&self, body: BodyId, window: &Window) -> Result<Option<Blocks>> {
        let (blocks, crcs) = (window.blocks.clone(), window.crcs.clone());
        let outcome = if are_close(&blocks, &crcs) {
            let disk = self.disk.clone();
            spawn_blocking(move || read_blocks(&*disk.open(&body.path())?, blocks, crcs)).await?
        } else {
            let read = |range: Range<u64>| {
                let disk = self.disk.clone();
                spawn_blocking(move || read_range(&*disk.open(&body.path())?, range))
            };
            let (bytes, crcs) = try_join(read(blocks), read(crcs)).await?;
            bytes.and_then(|bytes| crcs.map(|crcs| Blocks { bytes, crcs }))
        };
        match outcome {
            Ok(blocks) => Ok(Some(blocks)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(window.damaged("is cut short")),
            Err(error) => Err(error.into()),
        }
    }
}
