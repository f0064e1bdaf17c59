//! A copy's form on a tier: segments, each small enough for one PUT, so that no unfinished upload is left.
//!
//! A segment starts with the offsets of its frames and of its end, 4 bytes each. A frame is a byte that says
//! whether the rest is compressed, then a few blocks, then their CRCs.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use nunatak_store::{Blocks, CRC_BYTES, Placement};

const FRAME_BLOCKS: usize = 4;
const SEGMENT_BLOCKS: u64 = 512;
const OFFSET_BYTES: usize = 4;
const RAW: u8 = 0;
const ZSTD: u8 = 1;
const ZSTD_LEVEL: i32 = 1;

#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub number: u64,
    block_count: usize,
    stride: usize,
}

impl Segment {
    pub fn all(placement: Placement) -> Vec<Self> {
        Self::covering(placement, &(0..placement.block_count()))
    }

    pub fn covering(placement: Placement, blocks: &Range<u64>) -> Vec<Self> {
        let segment = |number: u64| {
            let block_count =
                placement.block_count().saturating_sub(number * SEGMENT_BLOCKS).min(SEGMENT_BLOCKS);
            Self { number, block_count: block_count as usize, stride: placement.stride() }
        };
        (blocks.start / SEGMENT_BLOCKS..blocks.end.div_ceil(SEGMENT_BLOCKS)).map(segment).collect()
    }

    /// The numbers of its blocks in the body.
    pub fn blocks(self) -> Range<u64> {
        let first = self.number * SEGMENT_BLOCKS;
        first..first + self.block_count as u64
    }

    /// Those of `blocks` that it holds, numbered from its own first.
    pub fn share_of(self, blocks: &Range<u64>) -> Range<usize> {
        let own = self.blocks();
        (blocks.start.max(own.start) - own.start) as usize..(blocks.end.min(own.end) - own.start) as usize
    }

    pub fn whole(self) -> Range<usize> {
        0..self.block_count
    }

    pub fn index_bytes(self) -> usize {
        (self.block_count.div_ceil(FRAME_BLOCKS) + 1) * OFFSET_BYTES
    }

    pub fn encode(self, blocks: &Blocks, compresses: bool) -> Bytes {
        let mut index = Vec::with_capacity(self.index_bytes());
        let mut stored = Vec::with_capacity(blocks.bytes.len() + blocks.crcs.len() + 2 * self.index_bytes());
        stored.resize(self.index_bytes(), 0);
        let mut compressor = if compresses { zstd::bulk::Compressor::new(ZSTD_LEVEL).ok() } else { None };
        let crcs = blocks.crcs.chunks(FRAME_BLOCKS * CRC_BYTES);
        for (bytes, crcs) in blocks.bytes.chunks(FRAME_BLOCKS * self.stride).zip(crcs) {
            index.extend((stored.len() as u32).to_le_bytes());
            let raw = [bytes, crcs].concat();
            let packed = compressor.as_mut().and_then(|compressor| compressor.compress(&raw).ok());
            let (kind, frame) = match packed {
                Some(packed) if packed.len() < raw.len() => (ZSTD, packed),
                _ => (RAW, raw),
            };
            stored.push(kind);
            stored.extend_from_slice(&frame);
        }
        index.extend((stored.len() as u32).to_le_bytes());
        stored[..index.len()].copy_from_slice(&index);
        stored.into()
    }

    /// Where the frames that hold `wanted` are. Like the decoding functions, it gives `None` for damage.
    pub fn span(index: &[u8], wanted: &Range<usize>) -> Option<Range<usize>> {
        let frames = frames(wanted);
        Some(offset(index, frames.start)?..offset(index, frames.end)?).filter(|span| !span.is_empty())
    }

    /// Takes `wanted` out of the bytes at its span.
    pub fn decode(self, index: &[u8], fetched: &[u8], wanted: &Range<usize>) -> Option<Blocks> {
        let base = Self::span(index, wanted)?.start;
        let (mut bytes, mut crcs) = (Vec::with_capacity(wanted.len() * self.stride), Vec::new());
        for frame in frames(wanted) {
            let (start, end) =
                (offset(index, frame)?.checked_sub(base)?, offset(index, frame + 1)?.checked_sub(base)?);
            let first = frame * FRAME_BLOCKS;
            let count = self.block_count.checked_sub(first)?.min(FRAME_BLOCKS);
            let raw: Cow<'_, [u8]> = match fetched.get(start..end)?.split_first()? {
                (&RAW, raw) => Cow::Borrowed(raw),
                (&ZSTD, packed) => {
                    Cow::Owned(zstd::bulk::decompress(packed, count * (self.stride + CRC_BYTES)).ok()?)
                }
                _ => return None,
            };
            let (blocks, sums) = raw.split_at(raw.len().checked_sub(count * CRC_BYTES)?);
            for (number, (block, sum)) in
                (first..).zip(blocks.chunks(self.stride).zip(sums.chunks(CRC_BYTES)))
            {
                if wanted.contains(&number) {
                    bytes.extend_from_slice(block);
                    crcs.extend_from_slice(sum);
                }
            }
        }
        (crcs.len() == wanted.len() * CRC_BYTES).then(|| Blocks { bytes: bytes.into(), crcs: crcs.into() })
    }

    pub fn decode_whole(self, stored: &[u8]) -> Option<Blocks> {
        let whole = self.whole();
        self.decode(stored, stored.get(Self::span(stored, &whole)?)?, &whole)
    }
}

fn frames(blocks: &Range<usize>) -> Range<usize> {
    blocks.start / FRAME_BLOCKS..blocks.end.div_ceil(FRAME_BLOCKS)
}

fn offset(index: &[u8], frame: usize) -> Option<usize> {
    let bytes = index.get(frame * OFFSET_BYTES..)?.first_chunk::<OFFSET_BYTES>()?;
    Some(u32::from_le_bytes(*bytes) as usize)
}
