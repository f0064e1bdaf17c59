//! A container read one block at a time, for files too large to hold.

use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};
use serde_json::Value;

use super::container::{Codec, MAGIC, MAX_HEADER_KEYS, check_block_size, decompress, lookup};
use super::decode::truncated;
use super::{Decoder, schema};
use crate::error::{Result, malformed, unsupported};

/// Enough for most headers, and for the whole of a small file.
const FIRST_READ_BYTES: u64 = 1 << 20;
const READ_BYTES: u64 = 4 << 20;
/// A skipped block of this size costs more to fetch than another request does.
const LARGE_BLOCK_BYTES: usize = 256 << 10;
/// A sync marker, and the count and size of the next block.
const BETWEEN_BLOCKS_BYTES: u64 = 64;
/// The header holds the schema twice, in Avro's terms and in Iceberg's.
const MAX_HEADER_BYTES: usize = 16 << 20;
const MAX_VARINT_BYTES: usize = 10;

type ReadRange = Box<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>;

pub(crate) struct BlockStream {
    input: Input,
    codec: Codec,
    sync: Bytes,
}

impl BlockStream {
    /// Reads the header, and gives the writer's schema too.
    pub fn open(size: u64, read: ReadRange) -> Result<(Self, Value)> {
        let mut input = Input { read, unread: 0..size, buffered: Bytes::new(), next_read: FIRST_READ_BYTES };
        if input.take(MAGIC.len())? != MAGIC[..] {
            return Err(malformed("not an Avro container file"));
        }
        let header = input.header()?;
        let sync = Bytes::copy_from_slice(&input.take(16)?);
        let text =
            lookup(&header, "avro.schema").ok_or_else(|| malformed("the Avro header has no schema"))?;
        let codec = Codec::named(lookup(&header, "avro.codec"))?;
        Ok((Self { input, codec, sync }, schema::parse_json(text)?))
    }

    /// A count of records and their decompressed bytes.
    pub fn next_block(&mut self) -> Result<Option<(usize, Bytes)>> {
        let Some((count, size)) = self.start_block()? else { return Ok(None) };
        let stored = self.input.take(size)?;
        self.end_block()?;
        Ok(Some((count, decompress(self.codec, stored)?)))
    }

    /// Its count of records.
    pub fn skip_block(&mut self) -> Result<Option<usize>> {
        let Some((count, size)) = self.start_block()? else { return Ok(None) };
        self.input.skip(size);
        self.end_block()?;
        Ok(Some(count))
    }

    fn start_block(&mut self) -> Result<Option<(usize, usize)>> {
        if self.input.remaining() == 0 {
            return Ok(None);
        }
        let count = self.input.length()?;
        let size = self.input.size()?;
        check_block_size(size)?;
        Ok(Some((count, size)))
    }

    fn end_block(&mut self) -> Result<()> {
        if self.input.take(self.sync.len())? != self.sync {
            return Err(malformed("an Avro block does not end with the sync marker"));
        }
        Ok(())
    }
}

struct Input {
    read: ReadRange,
    unread: Range<u64>,
    buffered: Bytes,
    next_read: u64,
}

impl Input {
    fn remaining(&self) -> u64 {
        self.unread.end - self.unread.start + self.buffered.len() as u64
    }

    /// Makes sure that at least one byte is buffered.
    fn fill(&mut self) -> Result<()> {
        if !self.buffered.is_empty() {
            return Ok(());
        }
        let start = self.unread.start;
        let wanted = std::mem::replace(&mut self.next_read, READ_BYTES);
        let length = wanted.min(self.unread.end - start);
        if length == 0 {
            return Err(truncated());
        }
        let piece = (self.read)(start..start + length)?;
        if piece.len() as u64 != length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        self.buffered = piece;
        self.unread.start += length;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Result<Bytes> {
        if length <= self.buffered.len() {
            return Ok(self.buffered.split_to(length));
        }
        let mut joined = Vec::with_capacity(length);
        while joined.len() < length {
            self.fill()?;
            let part = self.buffered.len().min(length - joined.len());
            joined.extend_from_slice(&self.buffered.split_to(part));
        }
        Ok(joined.into())
    }

    /// `length` is at most what remains.
    fn skip(&mut self, length: usize) {
        let held = length.min(self.buffered.len());
        self.buffered.advance(held);
        self.unread.start += (length - held) as u64;
        self.next_read = if length < LARGE_BLOCK_BYTES { READ_BYTES } else { BETWEEN_BLOCKS_BYTES };
    }

    fn varint(&mut self) -> Result<i64> {
        let mut encoded = Vec::with_capacity(MAX_VARINT_BYTES);
        while encoded.len() < MAX_VARINT_BYTES && encoded.last().is_none_or(|byte| *byte >= 0x80) {
            self.fill()?;
            encoded.push(self.buffered.get_u8());
        }
        Decoder::new(encoded.into()).varint()
    }

    fn length(&mut self) -> Result<usize> {
        usize::try_from(self.varint()?).map_err(|_| malformed("an Avro length is negative"))
    }

    /// The length of something that the rest of the file must hold.
    fn size(&mut self) -> Result<usize> {
        let size = self.length()?;
        if size as u64 > self.remaining() { Err(truncated()) } else { Ok(size) }
    }

    fn header(&mut self) -> Result<Vec<(Bytes, Bytes)>> {
        let mut header = Vec::new();
        let mut bytes_left = MAX_HEADER_BYTES;
        let mut sized = |input: &mut Self| -> Result<Bytes> {
            let size = input.size()?;
            bytes_left = bytes_left
                .checked_sub(size)
                .ok_or_else(|| unsupported(format!("an Avro header holds over {MAX_HEADER_BYTES} bytes")))?;
            input.take(size)
        };
        loop {
            let count = self.varint()?;
            if count == 0 {
                return Ok(header);
            }
            if count < 0 {
                self.length()?;
            }
            for _ in 0..count.unsigned_abs() {
                if header.len() == MAX_HEADER_KEYS {
                    return Err(unsupported(format!("an Avro header has over {MAX_HEADER_KEYS} keys")));
                }
                header.push((sized(self)?, sized(self)?));
            }
        }
    }
}
