//! A body's stored form: blocks, each encrypted on its own if there is a key, then a table of their CRCs.
//! The CRCs cover the stored bytes, so a body can be verified without its key.

use std::ops::Range;

use bytes::Bytes;
use ring::aead::{Aad, LessSafeKey, Nonce};

use super::{Body, BodyId};
use crate::{DataKey, Result, StoreError};

pub const BLOCK_BYTES: usize = 16 << 10;
const TAG_BYTES: usize = 16;
pub const CRC_BYTES: usize = 4;

/// Consecutive blocks as they are stored, and their CRCs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blocks {
    pub bytes: Bytes,
    pub crcs: Bytes,
}

impl Blocks {
    pub(super) fn are_intact(&self, stride: usize) -> bool {
        self.bytes.chunks(stride).flat_map(crc).eq(self.crcs.iter().copied())
    }
}

pub fn stride(is_encrypted: bool) -> usize {
    BLOCK_BYTES + if is_encrypted { TAG_BYTES } else { 0 }
}

/// The stored size of an unencrypted body.
pub fn plain_size(body: Body) -> u64 {
    body.size + body.size.div_ceil(BLOCK_BYTES as u64) * CRC_BYTES as u64
}

fn crc(block: &[u8]) -> [u8; CRC_BYTES] {
    crc_fast::crc32_iscsi(block).to_le_bytes()
}

/// Each body has a key of its own, so a block's number is a safe nonce and blocks cannot trade places.
fn cipher(key: Option<&DataKey>, body: BodyId) -> Option<Box<LessSafeKey>> {
    key.map(|key| Box::new(key.secret.derive(&body.to_bytes()).cipher()))
}

fn nonce(block: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&block.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

pub struct Encoder {
    cipher: Option<Box<LessSafeKey>>,
    pub crcs: Vec<u8>,
}

impl Encoder {
    pub fn new(body: BodyId, key: Option<&DataKey>) -> Self {
        Self { cipher: cipher(key, body), crcs: Vec::new() }
    }

    /// Gives the stored form of the next bytes. Every call but the last must pass whole blocks.
    pub fn encode(&mut self, plain: Bytes) -> Bytes {
        let Some(cipher) = &self.cipher else {
            self.crcs.extend(plain.chunks(BLOCK_BYTES).flat_map(crc));
            return plain;
        };
        let mut stored = Vec::with_capacity(plain.len() + plain.len().div_ceil(BLOCK_BYTES) * TAG_BYTES);
        for block in plain.chunks(BLOCK_BYTES) {
            let (start, number) = (stored.len(), (self.crcs.len() / CRC_BYTES) as u64);
            stored.extend_from_slice(block);
            let tag = cipher.seal_in_place_separate_tag(nonce(number), Aad::empty(), &mut stored[start..]);
            stored.extend_from_slice(tag.expect("a block is far below AES-GCM's size limit").as_ref());
            self.crcs.extend(crc(&stored[start..]));
        }
        stored.into()
    }
}

/// The read of one range of a body: where its blocks and CRCs are stored, and how to turn them into content.
pub struct Window {
    body: BodyId,
    cipher: Option<Box<LessSafeKey>>,
    wanted: Range<usize>,
    pub numbers: Range<u64>,
    pub blocks: Range<u64>,
    pub crcs: Range<u64>,
}

impl Window {
    pub fn new(body: Body, range: Range<u64>, key: Option<&DataKey>) -> Self {
        Self { cipher: cipher(key, body.id), ..Self::without_key(body, range, key.is_some()) }
    }

    /// Finds the stored bytes, and cannot decode encrypted ones.
    pub fn without_key(body: Body, range: Range<u64>, is_encrypted: bool) -> Self {
        let (block, crc) = (BLOCK_BYTES as u64, CRC_BYTES as u64);
        let tag = if is_encrypted { TAG_BYTES as u64 } else { 0 };
        let (first, end) = (range.start / block, range.end.div_ceil(block));
        let table = body.size + body.size.div_ceil(block) * tag;
        Self {
            body: body.id,
            cipher: None,
            numbers: first..end,
            wanted: (range.start - first * block) as usize..(range.end - first * block) as usize,
            blocks: first * (block + tag)..table.min(end * (block + tag)),
            crcs: table + first * crc..table + end * crc,
        }
    }

    pub fn damaged(&self, what: &str) -> StoreError {
        StoreError::Damaged(format!("body {} {what}", self.body.path().display()))
    }

    pub fn decode(&self, blocks: Blocks) -> Result<Bytes> {
        let stride = stride(self.cipher.is_some());
        if !blocks.are_intact(stride) {
            return Err(self.damaged("fails its checksum"));
        }
        let stored = blocks.bytes;
        let Some(cipher) = &self.cipher else { return Ok(stored.slice(self.wanted.clone())) };
        let mut plain = Vec::with_capacity(stored.len());
        for (number, block) in self.numbers.clone().zip(stored.chunks(stride)) {
            let start = plain.len();
            plain.extend_from_slice(block);
            let opened = cipher.open_in_place(nonce(number), Aad::empty(), &mut plain[start..]);
            let length = opened.map_err(|_| self.damaged("fails authentication"))?.len();
            plain.truncate(start + length);
        }
        Ok(Bytes::from(plain).slice(self.wanted.clone()))
    }
}
