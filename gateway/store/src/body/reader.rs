//! Reading a range of an object. No byte is handed out before its block is verified.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nunatak_meta::record;
use tokio::task::spawn_blocking;

use super::blocks::{BLOCK_BYTES, Blocks, Window, plain_size, stride};
use super::{Bodies, Body, BodyId, Extent, Placement, slice};
use crate::{DataKey, Object, Result, Store, StoreError, keys};

pub type BodyStream = BoxStream<'static, Result<Bytes>>;

/// Small enough to stay in the processor's cache from the read, through the check, to the socket.
const PIECE_BYTES: u64 = 256 << 10;
/// For pieces that may each cost a round trip.
const FAR_PIECE_BYTES: u64 = 2 << 20;
/// One piece is read while the one before it is sent.
const PIECES_IN_FLIGHT: usize = 2;

/// Keeps bodies from the collector for as long as a stream needs them.
struct Hold {
    bodies: Arc<Bodies>,
    ids: Vec<BodyId>,
}

impl Hold {
    fn new(bodies: Arc<Bodies>, extents: &[Extent]) -> Self {
        let ids: Vec<_> = extents.iter().map(|extent| extent.body.id).collect();
        let mut readers = bodies.readers.lock();
        ids.iter().for_each(|id| *readers.entry(*id).or_default() += 1);
        drop(readers);
        Self { bodies, ids }
    }

    /// A method, so that a closure which uses it captures the whole hold.
    fn bodies(&self) -> &Arc<Bodies> {
        &self.bodies
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut readers = self.bodies.readers.lock();
        for id in &self.ids {
            match readers.get_mut(id) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(readers.remove(id)),
            }
        }
    }
}

impl Store {
    /// Streams `range` of an object. An encrypted one needs the key from [`Store::data_key`].
    pub fn read(&self, object: &Object, range: Range<u64>, key: Option<DataKey>) -> BodyStream {
        if object.detail.encryption.is_some() != key.is_some() {
            return stream::iter([Err(StoreError::CustomerKeyMissing)]).boxed();
        }
        if let Some(mounted) = &object.detail.mounted {
            return self.read_mounted(mounted.clone(), range);
        }
        let is_far = object.is_cold() || self.bodies.disk.is_uncached();
        let piece_bytes = if is_far { FAR_PIECE_BYTES } else { PIECE_BYTES };
        let extents = slice(&object.detail.extents, range);
        let hold = Hold::new(self.bodies.clone(), &extents);
        let read = move |(body, range): (Body, Range<u64>)| {
            read_piece(hold.bodies().clone(), body, Window::new(body, range, key.as_ref()))
        };
        let pieces = extents.into_iter().flat_map(move |extent| pieces(extent, piece_bytes));
        stream::iter(pieces).map(read).buffered(PIECES_IN_FLIGHT).boxed()
    }

    /// Reads `range` into memory. The caller bounds its length.
    pub async fn read_bytes(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let key = self.data_key(object.detail.encryption.as_ref(), None).await?;
        let mut pieces: Vec<Bytes> = self.read(object, range, key).try_collect().await?;
        Ok(if pieces.len() == 1 { pieces.swap_remove(0) } else { pieces.concat().into() })
    }
}

fn pieces(extent: Extent, piece_bytes: u64) -> impl Iterator<Item = (Body, Range<u64>)> {
    let end = extent.offset + extent.length;
    let starts = (extent.offset..end).step_by(piece_bytes as usize);
    starts.map(move |start| (extent.body, start..end.min(start + piece_bytes)))
}

/// Tries the place where the body was written, and looks it up only on a miss.
async fn read_piece(bodies: Arc<Bodies>, body: Body, window: Window) -> Result<Bytes> {
    if !bodies.disk.is_local() {
        return Box::pin(bodies.read_remote_piece(body.id, window)).await;
    }
    if body.is_file
        && let Some(blocks) = read_from_memory(&bodies, body.id, &window)
    {
        // Nothing above waits, so a fast reader would otherwise keep its thread from other requests.
        tokio::task::coop::consume_budget().await;
        return window.decode(blocks);
    }
    let window = Arc::new(window);
    if body.is_file {
        let (bodies, window) = (bodies.clone(), window.clone());
        let read = move || -> Result<Option<Bytes>> {
            read_file(&bodies, body.id, &window)?.map(|blocks| window.decode(blocks)).transpose()
        };
        if let Some(piece) = spawn_blocking(read).await?? {
            return Ok(piece);
        }
    } else if let Some(blocks) = read_inline(&bodies, body.id, &window).await? {
        return window.decode(blocks);
    }
    let blocks = Box::pin(bodies.read_moved(body.id, &window)).await?;
    spawn_blocking(move || window.decode(blocks)).await?
}

async fn read_inline(bodies: &Bodies, id: BodyId, window: &Window) -> Result<Option<Blocks>> {
    let Some(entry) = bodies.meta.get(&keys::payload(id)).await? else { return Ok(None) };
    let stored = record::content(&entry.value)?;
    let at = |range: &Range<u64>| {
        let found = stored.get(range.start as usize..range.end as usize);
        found.map(|bytes| entry.value.slice_ref(bytes)).ok_or_else(|| window.damaged("is cut short"))
    };
    Ok(Some(Blocks { bytes: at(&window.blocks)?, crcs: at(&window.crcs)? }))
}

fn read_from_memory(bodies: &Bodies, id: BodyId, window: &Window) -> Option<Blocks> {
    let [mut bytes, mut crcs] =
        [&window.blocks, &window.crcs].map(|at| vec![0; (at.end - at.start) as usize]);
    let reads = &mut [(window.crcs.start, &mut *crcs), (window.blocks.start, &mut *bytes)];
    bodies.disk.read_from_memory(&id.path(), reads).then(|| Blocks { bytes: bytes.into(), crcs: crcs.into() })
}

fn read_file(bodies: &Bodies, id: BodyId, window: &Window) -> Result<Option<Blocks>> {
    let file = match bodies.disk.open(&id.path()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let at = |range: &Range<u64>| -> Result<Bytes> {
        let mut buffer = vec![0; (range.end - range.start) as usize];
        match file.read_at(range.start, &mut buffer) {
            Ok(()) => Ok(buffer.into()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(window.damaged("is cut short")),
            Err(error) => Err(error.into()),
        }
    };
    Ok(Some(Blocks { bytes: at(&window.blocks)?, crcs: at(&window.crcs)? }))
}

impl Bodies {
    /// Of a body that is where it was written. Only its size tells.
    pub async fn is_encrypted(&self, body: Body) -> Result<bool> {
        let size = if body.is_file || !self.disk.is_local() {
            let disk = self.disk.clone();
            spawn_blocking(move || disk.open(&body.id.path()).and_then(|file| file.size())).await??
        } else {
            let missing = || StoreError::Damaged(format!("body {} is missing", body.id.path().display()));
            let entry = self.meta.get(&keys::payload(body.id)).await?.ok_or_else(missing)?;
            record::content(&entry.value)?.len() as u64
        };
        Ok(size > plain_size(body))
    }

    /// Whole blocks, verified and not decrypted, from `source` or else from where the body was written.
    pub async fn read_stored(
        self: &Arc<Self>,
        body: Body,
        source: Option<Placement>,
        is_encrypted: bool,
        numbers: Range<u64>,
    ) -> Result<Blocks> {
        let range = numbers.start * BLOCK_BYTES as u64..body.size.min(numbers.end * BLOCK_BYTES as u64);
        let window = Arc::new(Window::without_key(body, range, is_encrypted));
        let found = match source {
            Some(placement) => Some(self.read_placed(placement, &window).await?),
            None if !self.disk.is_local() => self.read_remote_afresh(body.id, &window).await?,
            None if body.is_file => {
                let (bodies, window) = (self.clone(), window.clone());
                spawn_blocking(move || read_file(&bodies, body.id, &window)).await??
            }
            None => read_inline(self, body.id, &window).await?,
        };
        let blocks = found.ok_or_else(|| window.damaged("is missing"))?;
        let verified =
            spawn_blocking(move || blocks.are_intact(stride(is_encrypted)).then_some(blocks)).await?;
        verified.ok_or_else(|| window.damaged("fails its checksum"))
    }
}
