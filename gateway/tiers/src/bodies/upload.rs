//! Writing a body: one PUT if it is small, or else a multipart upload that holds a few parts in memory.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use nunatak_store::DiskFile;
use object_store::path::Path as Name;
use object_store::{MultipartUpload, PutMultipartOptions, PutPayload};
use parking_lot::Mutex;

use super::cache::{CHUNK_BYTES, Cache};
use super::link::{Call, Link, wait};
use crate::address::READ_TIMEOUT;

/// Just above the 8 MiB of most clients' parts, so that one of those, with its checksums, is one request.
const PART_BYTES: usize = 9 << 20;
const PARTS_IN_FLIGHT: usize = 2;
/// A request that sends less than this each second is taken for an outage.
const SLOWEST_RATE: usize = 256 << 10;
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Upload {
    link: Arc<Link>,
    cache: Option<Arc<Cache>>,
    name: Name,
    pieces: Vec<Bytes>,
    unsent: usize,
    /// The lock only makes it `Sync`.
    parts: Mutex<Option<Box<dyn MultipartUpload>>>,
    in_flight: VecDeque<Call<()>>,
    is_closed: bool,
}

impl Upload {
    pub fn new(link: Arc<Link>, cache: Option<Arc<Cache>>, name: Name) -> Self {
        let (pieces, parts, in_flight) = (Vec::new(), Mutex::new(None), VecDeque::new());
        Self { link, cache, name, pieces, unsent: 0, parts, in_flight, is_closed: false }
    }

    fn require_open(&self) -> io::Result<()> {
        if self.is_closed {
            Err(io::Error::other("a body in an object store is synced only once"))
        } else {
            Ok(())
        }
    }

    /// With the time that sending it may take.
    fn take_unsent(&mut self) -> (PutPayload, Duration) {
        let seconds = std::mem::take(&mut self.unsent) / SLOWEST_RATE;
        let payload: PutPayload = std::mem::take(&mut self.pieces).into_iter().collect();
        (payload, READ_TIMEOUT + Duration::from_secs(seconds as u64))
    }

    fn wait_until_in_flight(&mut self, most: usize) -> io::Result<()> {
        while self.in_flight.len() > most
            && let Some(oldest) = self.in_flight.pop_front()
        {
            wait(oldest)?;
        }
        Ok(())
    }

    fn begin_parts(&self) -> io::Result<Box<dyn MultipartUpload>> {
        let (link, name) = (self.link.clone(), self.name.clone());
        self.link.call(READ_TIMEOUT, async move {
            let outcome = link.backend.store.put_multipart_opts(&name, PutMultipartOptions::default()).await;
            link.settle(outcome)
        })
    }

    fn send_part(&mut self) -> io::Result<()> {
        self.wait_until_in_flight(PARTS_IN_FLIGHT - 1)?;
        let mut parts = match self.parts.get_mut().take() {
            Some(parts) => parts,
            None => self.begin_parts()?,
        };
        let (link, (payload, limit)) = (self.link.clone(), self.take_unsent());
        let part = parts.put_part(payload);
        *self.parts.get_mut() = Some(parts);
        self.in_flight.push_back(self.link.start(limit, async move {
            let outcome = part.await;
            link.settle(outcome)
        }));
        Ok(())
    }

    fn put_whole(&mut self) -> io::Result<()> {
        let (payload, limit) = self.take_unsent();
        self.link.call(limit, self.link.clone().put(self.name.clone(), payload.clone()))?;
        // A table's metadata and manifests are read as soon as they are written.
        if let Some(cache) = &self.cache
            && payload.content_length() as u64 <= CHUNK_BYTES
        {
            cache.keep_whole(self.name.clone(), &Bytes::from(payload));
        }
        Ok(())
    }

    fn complete(&mut self) -> io::Result<()> {
        self.send_part()?;
        self.wait_until_in_flight(0)?;
        let mut parts = self.parts.get_mut().take().ok_or(io::ErrorKind::InvalidInput)?;
        let link = self.link.clone();
        wait(self.link.start(COMPLETION_TIMEOUT, async move {
            let outcome = parts.complete().await;
            if outcome.is_err() {
                let _ = parts.abort().await;
            }
            link.settle(outcome)?;
            link.require_mounted().await
        }))
    }
}

impl DiskFile for Upload {
    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.require_open()?;
        while !bytes.is_empty() {
            if self.unsent == PART_BYTES {
                self.send_part()?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(PART_BYTES - self.unsent));
            self.pieces.push(Bytes::copy_from_slice(now));
            self.unsent += now.len();
            bytes = later;
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.require_open()?;
        self.is_closed = true;
        if self.parts.get_mut().is_some() { self.complete() } else { self.put_whole() }
    }

    fn read_at(&self, _offset: u64, _buffer: &mut [u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn size(&self) -> io::Result<u64> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(mut parts) = self.parts.get_mut().take() else { return };
        let (link, in_flight) = (self.link.clone(), std::mem::take(&mut self.in_flight));
        drop(self.link.start(COMPLETION_TIMEOUT, async move {
            // A part that lands after the abort may stay.
            for part in in_flight {
                let _ = part.await;
            }
            let outcome = parts.abort().await;
            link.settle(outcome)
        }));
    }
}
