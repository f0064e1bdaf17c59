//! A stream is a series of chunks, each stored as it is or compressed alone.

use std::io::Read;

use bytes::{Buf, Bytes};
use flate2::bufread::DeflateDecoder;
use orc_rust::compression::{Compression as LibraryCodec, Decompressor};
use orc_rust::proto::{CompressionKind, PostScript, Type, r#type};
use orc_rust::reader::metadata::read_metadata;
use prost::Message;

use super::super::{RangeSource, decode, malformed, unsupported};
use super::{Footer, check_footer_size};
use crate::{FileError, Result};

const CHUNK_HEADER_BYTES: usize = 3;
const DEFAULT_CHUNK_BYTES: u64 = 256 << 10;
/// The most that a chunk's header can describe.
const MAX_CHUNK_BYTES: u64 = 8 << 20;
/// The LZO decoder can't be stopped early, and a chunk can grow 255 times.
const MAX_STORED_LZO_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Codec {
    Zlib,
    Snappy,
    Zstd,
    Lz4(LibraryCodec),
    Lzo(LibraryCodec),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Compression {
    codec: Option<Codec>,
    /// The most that a chunk decompresses to.
    pub chunk_bytes: usize,
}

impl Compression {
    pub fn of(postscript: &PostScript) -> Result<Self> {
        let number = postscript.compression.unwrap_or_default();
        let kind = CompressionKind::try_from(number)
            .map_err(|_| unsupported(format!("the ORC codec numbered {number}")))?;
        let chunk_bytes = postscript.compression_block_size.unwrap_or(DEFAULT_CHUNK_BYTES);
        let codec = match kind {
            CompressionKind::None => return Ok(Self::default()),
            _ if chunk_bytes > MAX_CHUNK_BYTES => {
                return Err(unsupported(format!("ORC chunks of over {MAX_CHUNK_BYTES} bytes")));
            }
            CompressionKind::Zlib => Codec::Zlib,
            CompressionKind::Snappy => Codec::Snappy,
            CompressionKind::Zstd => Codec::Zstd,
            CompressionKind::Lz4 => Codec::Lz4(library_codec(kind, chunk_bytes)?),
            CompressionKind::Lzo => Codec::Lzo(library_codec(kind, chunk_bytes)?),
        };
        Ok(Self { codec: Some(codec), chunk_bytes: chunk_bytes as usize })
    }

    pub fn message<M: Message + Default>(self, mut stored: Bytes, source: &dyn RangeSource) -> Result<M> {
        let mut encoded = Vec::new();
        while !stored.is_empty() {
            encoded.extend_from_slice(&self.take_chunk(&mut stored)?);
            check_footer_size(encoded.len() as u64)?;
        }
        source.expect_footer(encoded.len());
        M::decode(&encoded[..]).map_err(|cause| malformed(format!("an ORC footer: {cause}")))
    }

    fn take_chunk(self, stored: &mut Bytes) -> Result<Bytes> {
        let Some(codec) = self.codec else { return Ok(std::mem::take(stored)) };
        let [low, middle, high] = *stored.first_chunk::<CHUNK_HEADER_BYTES>().ok_or_else(truncated)?;
        let header = u32::from_le_bytes([low, middle, high, 0]);
        let length = CHUNK_HEADER_BYTES + (header >> 1) as usize;
        if length > stored.len() {
            return Err(truncated());
        }
        let chunk = stored.split_to(length);
        let body = chunk.slice(CHUNK_HEADER_BYTES..);
        if header & 1 == 1 {
            return Ok(body);
        }
        let limit = self.chunk_bytes;
        let too_long = || corrupt("it is longer than the file allows");
        let plain = match codec {
            Codec::Zlib => read_up_to(DeflateDecoder::new(&body[..]), limit + 1)?,
            Codec::Zstd => zstd::bulk::decompress(&body, limit).map_err(corrupt)?,
            Codec::Snappy => {
                if snap::raw::decompress_len(&body).map_err(corrupt)? > limit {
                    return Err(too_long());
                }
                snap::raw::Decoder::new().decompress_vec(&body).map_err(corrupt)?
            }
            Codec::Lzo(_) if body.len() > MAX_STORED_LZO_BYTES => {
                return Err(unsupported(format!("an LZO chunk of over {MAX_STORED_LZO_BYTES} bytes")));
            }
            Codec::Lz4(codec) | Codec::Lzo(codec) => {
                decode(move || read_up_to(Decompressor::new(chunk, Some(codec), Vec::new()), limit + 1))?
            }
        };
        if plain.len() > limit { Err(too_long()) } else { Ok(plain.into()) }
    }
}

fn read_up_to(reader: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    reader.take(limit as u64).read_to_end(&mut plain).map_err(corrupt)?;
    Ok(plain)
}

/// The library gives out a codec only after parsing a file's tail, which it does without limits. So it is
/// shown the tail of an empty file.
fn library_codec(kind: CompressionKind, chunk_bytes: u64) -> Result<LibraryCodec> {
    let root = Type { kind: Some(r#type::Kind::Struct as i32), ..Type::default() };
    let footer = Footer { types: vec![root], ..Footer::default() }.encode_to_vec();
    let mut tail = vec![((footer.len() as u8) << 1) | 1, 0, 0];
    tail.extend(footer);
    let postscript = PostScript {
        footer_length: Some(tail.len() as u64),
        metadata_length: Some(0),
        compression: Some(kind as i32),
        compression_block_size: Some(chunk_bytes),
        ..PostScript::default()
    };
    tail.extend(postscript.encode_to_vec());
    tail.push(postscript.encoded_len() as u8);
    let codec = read_metadata(&mut Bytes::from(tail)).map_err(unsupported)?.compression();
    codec.ok_or_else(|| unsupported(format!("the ORC codec {}", kind.as_str_name())))
}

/// Decompresses a chunk at a time. The default is empty, which is what an omitted stream means.
#[derive(Default)]
pub(super) struct Stream {
    compression: Compression,
    stored: Bytes,
    chunk: Bytes,
}

impl Stream {
    pub fn new(stored: Bytes, compression: Compression) -> Self {
        Self { compression, stored, chunk: Bytes::new() }
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        while self.chunk.is_empty() {
            if self.stored.is_empty() {
                return Err(truncated());
            }
            self.chunk = self.compression.take_chunk(&mut self.stored)?;
        }
        Ok(())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        if self.chunk.is_empty() {
            self.refill()?;
        }
        let byte = self.chunk[0];
        self.chunk.advance(1);
        Ok(byte)
    }

    /// Passes on the next `length` bytes, in pieces if they span chunks.
    pub fn pieces(&mut self, mut length: usize, mut accept: impl FnMut(&[u8])) -> Result<()> {
        while length > 0 {
            if self.chunk.is_empty() {
                self.refill()?;
            }
            let part = length.min(self.chunk.len());
            accept(&self.chunk[..part]);
            self.chunk.advance(part);
            length -= part;
        }
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (mut array, mut filled) = ([0u8; N], 0usize);
        self.pieces(N, |piece| {
            array[filled..filled + piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })?;
        Ok(array)
    }

    pub fn varint(&mut self) -> Result<u128> {
        let mut value = 0u128;
        for shift in (0..128u32).step_by(7) {
            let byte = self.byte()?;
            if shift == 126 && byte > 3 {
                break;
            }
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(malformed("an ORC integer is longer than 128 bits"))
    }
}

fn truncated() -> FileError {
    malformed("an ORC stream ends early")
}

fn corrupt(cause: impl std::fmt::Display) -> FileError {
    malformed(format!("an ORC chunk can't be decompressed: {cause}"))
}
