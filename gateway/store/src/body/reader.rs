//! Reading a range of an object. No byte is handed out before its block is verified.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nunatak_meta::record;

use super::blocks::Window;
use super::{Bodies, Body, BodyId, Extent, slice};
use crate::{DataKey, Object, Result, Store, StoreError, keys};

pub type BodyStream = BoxStream<'static, Result<Bytes>>;

const PIECE_BYTES: u64 = 512 << 10;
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
        let extents = slice(&object.detail.extents, range);
        let hold = Hold::new(self.bodies.clone(), &extents);
        let read = move |(body, range): (Body, Range<u64>)| {
            read_piece(hold.bodies().clone(), body, Window::new(body, range, key.as_ref()))
        };
        stream::iter(extents.into_iter().flat_map(pieces)).map(read).buffered(PIECES_IN_FLIGHT).boxed()
    }

    /// Reads `range` into memory. The caller bounds its length.
    pub async fn read_bytes(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let key = self.data_key(object.detail.encryption.as_ref(), None).await?;
        let mut pieces: Vec<Bytes> = self.read(object, range, key).try_collect().await?;
        Ok(if pieces.len() == 1 { pieces.swap_remove(0) } else { pieces.concat().into() })
    }
}

fn pieces(extent: Extent) -> impl Iterator<Item = (Body, Range<u64>)> {
    let end = extent.offset + extent.length;
    let starts = (extent.offset..end).step_by(PIECE_BYTES as usize);
    starts.map(move |start| (extent.body, start..end.min(start + PIECE_BYTES)))
}

async fn read_piece(bodies: Arc<Bodies>, body: Body, window: Window) -> Result<Bytes> {
    if body.is_file {
        return tokio::task::spawn_blocking(move || read_file(&bodies, body.id, &window)).await?;
    }
    let entry =
        bodies.meta.get(&keys::payload(body.id)).await?.ok_or_else(|| window.damaged("is missing"))?;
    let stored = record::content(&entry.value)?;
    let at = |range: &Range<u64>| {
        stored.get(range.start as usize..range.end as usize).ok_or_else(|| window.damaged("is cut short"))
    };
    window.decode(entry.value.slice_ref(at(&window.blocks)?), at(&window.crcs)?)
}

fn read_file(bodies: &Bodies, id: BodyId, window: &Window) -> Result<Bytes> {
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => window.damaged("is missing"),
        io::ErrorKind::UnexpectedEof => window.damaged("is cut short"),
        _ => error.into(),
    };
    let file = bodies.disk.open(&id.path()).map_err(explain)?;
    let at = |range: &Range<u64>| {
        let mut buffer = vec![0; (range.end - range.start) as usize];
        file.read_at(range.start, &mut buffer).map(|()| buffer).map_err(explain)
    };
    window.decode(at(&window.blocks)?.into(), &at(&window.crcs)?)
}
