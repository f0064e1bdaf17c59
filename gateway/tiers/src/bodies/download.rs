//! Reading a body, through the cache if there is one.

use std::io;
use std::sync::Arc;

use nunatak_store::DiskFile;
use object_store::path::Path as Name;

use super::cache::{CHUNK_BYTES, Cache, Found, chunks_of};
use super::link::Link;
use crate::address::READ_TIMEOUT;

/// How far the fetches run ahead of a reader that goes from one chunk into the next.
const CHUNKS_AHEAD: u64 = 8;

pub struct Download {
    pub link: Arc<Link>,
    pub cache: Option<Arc<Cache>>,
    pub name: Name,
}

impl Download {
    fn read_directly(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let range = offset..offset + buffer.len() as u64;
        let (bytes, body_size) =
            self.link.call(READ_TIMEOUT, self.link.clone().get(self.name.clone(), range))?;
        Found::Fetched { bytes, body_size }.read_at(0, buffer)
    }

    /// `buffer` ends within the chunk that `offset` is in.
    fn read_in_chunk(&self, cache: &Arc<Cache>, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (number, within) = (offset / CHUNK_BYTES, offset % CHUNK_BYTES);
        let name = (self.name.clone(), number);
        let found = match cache.get(&name) {
            Some(found) => found,
            None => self.link.call(READ_TIMEOUT, cache.clone().fetch(self.link.clone(), name))?,
        };
        if within == 0 && number > 0 && cache.has(&(self.name.clone(), number - 1)) {
            self.fetch_ahead(cache, number, found.body_size());
        }
        found.read_at(within, buffer).or_else(|_| {
            cache.forget(&self.name, offset..offset + 1);
            self.read_directly(offset, buffer)
        })
    }

    fn fetch_ahead(&self, cache: &Arc<Cache>, current: u64, body_size: u64) {
        for number in current + 1..body_size.div_ceil(CHUNK_BYTES).min(current + 1 + CHUNKS_AHEAD) {
            let name = (self.name.clone(), number);
            if cache.has(&name) {
                continue;
            }
            let Ok(turn) = cache.early_fetches.clone().try_acquire_owned() else { return };
            let fetch = cache.clone().fetch(self.link.clone(), name);
            drop(self.link.start(READ_TIMEOUT, async move {
                let _turn = turn;
                fetch.await.map(drop)
            }));
        }
    }
}

impl DiskFile for Download {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let Some(cache) = &self.cache else { return self.read_directly(offset, buffer) };
        let wanted = offset..offset + buffer.len() as u64;
        for number in chunks_of(&wanted) {
            let (start, end) = (offset.max(number * CHUNK_BYTES), wanted.end.min((number + 1) * CHUNK_BYTES));
            self.read_in_chunk(
                cache,
                start,
                &mut buffer[(start - offset) as usize..(end - offset) as usize],
            )?;
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.link.call(READ_TIMEOUT, self.link.clone().size(self.name.clone()))
    }

    fn append(&mut self, _bytes: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
