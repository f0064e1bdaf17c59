//! A body as it is stored, for those who verify or copy it without its key.

use std::ops::Range;

use super::blocks::{BLOCK_BYTES, CRC_BYTES, stride};
use super::{Blocks, Body, BodyId};
use crate::limits::MAX_OBJECT_BYTES;
use crate::{Result, Store, Tier};

/// As many as a segment on a tier has, so that a piece costs one request there.
const PIECE_BLOCKS: u64 = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredBody {
    pub(crate) body: Body,
    pub(crate) is_encrypted: bool,
}

impl StoredBody {
    /// These sort by the time of writing, and those of one folder together.
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = self.body.id.to_bytes().to_vec();
        bytes.extend(self.body.size.to_be_bytes());
        bytes.extend([u8::from(self.body.is_file), u8::from(self.is_encrypted)]);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[run, number, size], &[is_file, is_encrypted]) = bytes.as_chunks::<8>() else { return None };
        let id = BodyId { run: u64::from_be_bytes(run), number: u64::from_be_bytes(number) };
        let body = Body { id, size: u64::from_be_bytes(size), is_file: is_file != 0 };
        (1..=MAX_OBJECT_BYTES).contains(&body.size).then_some(Self { body, is_encrypted: is_encrypted != 0 })
    }

    pub fn is_file(self) -> bool {
        self.body.is_file
    }

    /// Of its file, below the folder of all bodies.
    pub fn path(self) -> String {
        self.body.id.path().display().to_string()
    }

    pub fn folder(self) -> String {
        self.body.id.folder().display().to_string()
    }

    fn block_count(self) -> u64 {
        self.body.size.div_ceil(BLOCK_BYTES as u64)
    }

    /// With its blocks' tags and CRCs.
    pub fn stored_size(self) -> u64 {
        self.body.size + self.block_count() * (stride(self.is_encrypted) - BLOCK_BYTES + CRC_BYTES) as u64
    }

    /// A piece holds 8 MiB of content, except for the last.
    pub fn piece_count(self) -> u64 {
        self.block_count().div_ceil(PIECE_BLOCKS)
    }

    fn blocks_of(self, piece: u64) -> Range<u64> {
        piece * PIECE_BLOCKS..self.block_count().min((piece + 1) * PIECE_BLOCKS)
    }

    /// The length of a piece's CRCs.
    pub fn crc_bytes(self, piece: u64) -> usize {
        let blocks = self.blocks_of(piece);
        blocks.end.saturating_sub(blocks.start) as usize * CRC_BYTES
    }
}

impl Store {
    /// A piece below [`StoredBody::piece_count`], verified, from wherever the body is now.
    pub async fn stored_piece(&self, stored: StoredBody, piece: u64) -> Result<Blocks> {
        let StoredBody { body, is_encrypted } = stored;
        let mut source = self.bodies.placement(body.id).await?.map(|placement| placement.record);
        loop {
            let error =
                match self.bodies.read_stored(body, source, is_encrypted, stored.blocks_of(piece)).await {
                    Ok(blocks) => return Ok(blocks),
                    Err(error) => error,
                };
            let now = self.bodies.placement(body.id).await?.map(|placement| placement.record);
            if now == source {
                return Err(error);
            }
            source = now;
        }
    }

    pub async fn tier_holding(&self, stored: StoredBody) -> Result<Tier> {
        self.bodies.tier_of(stored.body.id).await
    }

    /// How many extents are counted as naming the body.
    pub async fn reference_count(&self, stored: StoredBody) -> Result<i64> {
        Ok(self.references(stored.body.id).await?.map_or(0, |references| references.total()))
    }
}
