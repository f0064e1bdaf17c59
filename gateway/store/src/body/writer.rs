//! Taking in a body. Receiving, hashing and writing overlap, and memory stays at a few batches.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use nunatak_meta::record;
use tokio::task::{JoinHandle, spawn_blocking};

use super::blocks::{BLOCK_BYTES, Encoder};
use super::file::{FileSink, Unpublished};
use super::{Bodies, Body, BodyId, Extent};
use crate::disk::DIRECT_ALIGNMENT;
use crate::limits::MIN_PART_BYTES;
use crate::{Algorithm, Checksum, DataKey, Encryption, Hasher, Result, Store};

/// Bodies up to this size are values in the metadata store.
const INLINE_BYTES: usize = 128 << 10;
const BATCH_BYTES: usize = 64 * BLOCK_BYTES;

/// Bytes that are ready to become an object or a part. Dropping it leaves nothing behind.
pub struct Content {
    pub size: u64,
    pub md5: Vec<u8>,
    /// One for each algorithm asked for, in that order.
    pub checksums: Vec<Checksum>,
    pub(crate) key: Option<DataKey>,
    pub(crate) extents: Vec<Extent>,
    pub(crate) new_body: Option<NewBody>,
}

impl Content {
    /// The MD5, except where AWS hides it: under a KMS or customer key it would give the content away.
    pub fn etag(&self) -> String {
        match &self.key {
            Some(key) if key.encryption.hides_md5() => hex::encode(&key.secret.derive(&self.md5).0[..16]),
            _ => hex::encode(&self.md5),
        }
    }

    pub fn encryption(&self) -> Option<&Encryption> {
        self.key.as_ref().map(|key| &key.encryption)
    }
}

pub(crate) enum NewBody {
    Inline(BodyId, Bytes),
    File(BodyId, Unpublished),
}

/// MD5 and the checksums asked for, over the same bytes.
pub(crate) struct Hashes {
    size: u64,
    md5: Hasher,
    others: Vec<Hasher>,
}

impl Hashes {
    pub fn new(algorithms: &[Algorithm]) -> Self {
        let others = algorithms.iter().copied().map(Hasher::new).collect();
        Self { size: 0, md5: Hasher::new(Algorithm::Md5), others }
    }

    pub fn with(mut self, bytes: &[u8]) -> Self {
        self.size += bytes.len() as u64;
        self.md5.update(bytes);
        self.others.iter_mut().for_each(|hasher| hasher.update(bytes));
        self
    }

    pub fn into_content(self, extents: Vec<Extent>) -> Content {
        let checksums = self.others.into_iter().map(Hasher::finish).collect();
        Content {
            size: self.size,
            md5: self.md5.finish().digest,
            checksums,
            key: None,
            extents,
            new_body: None,
        }
    }
}

enum Progress {
    Buffering(Hashes),
    Streaming(JoinHandle<Hashes>, JoinHandle<io::Result<FileSink>>),
    Failed,
}

pub struct BodyWriter {
    bodies: Arc<Bodies>,
    id: BodyId,
    key: Option<DataKey>,
    is_direct: bool,
    batch: BytesMut,
    progress: Progress,
}

impl Store {
    /// Starts a body, encrypted if there is a `key`.
    pub fn body_writer(&self, algorithms: &[Algorithm], key: Option<DataKey>) -> BodyWriter {
        let progress = Progress::Buffering(Hashes::new(algorithms));
        BodyWriter {
            bodies: self.bodies.clone(),
            id: self.bodies.next_id(),
            key,
            is_direct: false,
            batch: BytesMut::new(),
            progress,
        }
    }
}

impl BodyWriter {
    /// A long body then goes to the drive directly. Filling the page cache would cost more than hashing it, and
    /// push out what is being read. Encrypted blocks have a size that does not allow this.
    pub fn expect_bytes(&mut self, length: u64) {
        self.is_direct = length >= MIN_PART_BYTES && self.key.is_none();
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.batch.len() == BATCH_BYTES {
                self.hand_over().await?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(BATCH_BYTES - self.batch.len()));
            let is_file = self.batch.len() + now.len() > INLINE_BYTES
                || matches!(self.progress, Progress::Streaming(..));
            if is_file && self.batch.capacity() < BATCH_BYTES {
                self.batch = aligned_batch(&self.batch);
            }
            self.batch.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    /// Waits for the previous batch, then starts hashing and writing this one.
    async fn hand_over(&mut self) -> Result<()> {
        let (hashes, sink) = match std::mem::replace(&mut self.progress, Progress::Failed) {
            Progress::Buffering(hashes) => {
                let (bodies, id, encoder, is_direct) =
                    (self.bodies.clone(), self.id, self.encoder(), self.is_direct);
                (hashes, spawn_blocking(move || FileSink::create(bodies, id, encoder, is_direct)).await??)
            }
            Progress::Streaming(hashing, writing) => (hashing.await?, writing.await??),
            Progress::Failed => return Err(earlier_failure()),
        };
        let batch = std::mem::take(&mut self.batch).freeze();
        let (to_hash, mut sink) = (batch.clone(), sink);
        self.progress = Progress::Streaming(
            spawn_blocking(move || hashes.with(&to_hash)),
            spawn_blocking(move || sink.append(batch).map(|()| sink)),
        );
        Ok(())
    }

    fn encoder(&self) -> Encoder {
        Encoder::new(self.id, self.key.as_ref())
    }

    /// Returns once a file and its folder are synced. A small body waits for the commit that names it.
    pub async fn finish(mut self) -> Result<Content> {
        let most_inline = if self.bodies.disk.is_local() { INLINE_BYTES } else { 0 };
        if self.batch.len() > most_inline || matches!(self.progress, Progress::Streaming(..)) {
            self.hand_over().await?;
        }
        let (hashes, new_body) = match std::mem::replace(&mut self.progress, Progress::Failed) {
            Progress::Buffering(hashes) if self.batch.is_empty() => (hashes, None),
            Progress::Buffering(hashes) => {
                self.bodies.disk.require_room()?;
                let (hashes, mut encoder) = (hashes.with(&self.batch), self.encoder());
                let stored = encoder.encode(self.batch.freeze());
                let value = [&[record::FORMAT], &*stored, &encoder.crcs].concat();
                (hashes, Some(NewBody::Inline(self.id, value.into())))
            }
            Progress::Streaming(hashing, writing) => {
                let sink = writing.await??;
                let file = spawn_blocking(move || sink.finish()).await??;
                (hashing.await?, Some(NewBody::File(self.id, file)))
            }
            Progress::Failed => return Err(earlier_failure()),
        };
        let body =
            Body { id: self.id, size: hashes.size, is_file: matches!(new_body, Some(NewBody::File(..))) };
        let extents = new_body.iter().map(|_| Extent { body, offset: 0, length: body.size }).collect();
        Ok(Content { key: self.key, new_body, ..hashes.into_content(extents) })
    }
}

fn aligned_batch(start: &[u8]) -> BytesMut {
    let mut batch = BytesMut::with_capacity(BATCH_BYTES + DIRECT_ALIGNMENT);
    batch.resize(batch.as_ptr().align_offset(DIRECT_ALIGNMENT), 0);
    batch.advance(batch.len());
    batch.extend_from_slice(start);
    batch
}

fn earlier_failure() -> crate::StoreError {
    io::Error::other("an earlier write of this body failed").into()
}
