//! The container: a header, then compressed blocks of records, each closed by the sync marker.

use std::io::{Read, Write};

use bytes::Bytes;
use crc_fast::CrcAlgorithm;
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::schema::{self, KnownIds, Type};
use super::{Decoder, Encoder, MAX_BLOCK_BYTES, MAX_FILE_BYTES};
use crate::error::{FileError, Result, malformed, unsupported};

pub(super) const MAGIC: &[u8; 4] = b"Obj\x01";
/// A block is closed once it holds this many bytes before compression.
const TARGET_BLOCK_BYTES: usize = 256 << 10;
/// Iceberg writes fewer than ten.
pub(super) const MAX_HEADER_KEYS: usize = 1024;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

impl Codec {
    pub(super) fn named(name: Option<&[u8]>) -> Result<Self> {
        match name.map(String::from_utf8_lossy).as_deref() {
            None | Some("null") => Ok(Self::Null),
            Some("deflate") => Ok(Self::Deflate),
            Some("snappy") => Ok(Self::Snappy),
            Some("zstandard") => Ok(Self::Zstandard),
            Some(other) => Err(unsupported(format!("the Avro codec {other:?}"))),
        }
    }
}

pub(crate) struct Container {
    pub(super) header: Vec<(Bytes, Bytes)>,
    schema: Type,
    codec: Codec,
    sync: [u8; 16],
    blocks: Decoder,
}

impl Container {
    pub fn open(file: Bytes, known_ids: KnownIds) -> Result<Self> {
        if !file.starts_with(MAGIC) {
            return Err(malformed("not an Avro container file"));
        }
        let mut blocks = Decoder::new(file.slice(MAGIC.len()..));
        let mut header = Vec::new();
        blocks.items(|decoder| {
            if header.len() == MAX_HEADER_KEYS {
                return Err(unsupported(format!("an Avro header has over {MAX_HEADER_KEYS} keys")));
            }
            header.push((decoder.sized()?, decoder.sized()?));
            Ok(())
        })?;
        let sync = blocks.take_array::<16>()?;
        let text =
            lookup(&header, "avro.schema").ok_or_else(|| malformed("the Avro header has no schema"))?;
        let schema = schema::parse(text, known_ids)?;
        let codec = Codec::named(lookup(&header, "avro.codec"))?;
        Ok(Self { header, schema, codec, sync, blocks })
    }

    pub fn header(&self, key: &str) -> Option<&[u8]> {
        lookup(&self.header, key)
    }

    /// Whether the file's records have a top-level field with this id.
    pub fn has_field(&self, id: i32) -> bool {
        matches!(&self.schema, Type::Record(fields) if fields.iter().any(|field| field.id == Some(id)))
    }

    pub fn records<T>(self, read: impl FnMut(&mut Decoder, &Type) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.weighed_records(read)?.0)
    }

    /// Also gives the memory that they and their blocks take.
    pub fn weighed_records<T>(
        mut self,
        mut read: impl FnMut(&mut Decoder, &Type) -> Result<T>,
    ) -> Result<(Vec<T>, usize)> {
        let mut records = Vec::new();
        let mut decoder = Decoder::new(Bytes::new());
        let mut bytes_left = MAX_FILE_BYTES;
        while !self.blocks.is_finished() {
            let count = self.blocks.length()?;
            let stored = self.blocks.sized()?;
            if self.blocks.take_array::<16>()? != self.sync {
                return Err(malformed("an Avro block does not end with the sync marker"));
            }
            let block = decompress(self.codec, stored)?;
            bytes_left = bytes_left
                .checked_sub(block.len())
                .ok_or_else(|| unsupported(format!("an Avro file holds over {MAX_FILE_BYTES} bytes")))?;
            decoder.hold(block.len());
            decoder.load(block);
            for _ in 0..count {
                let record = read(&mut decoder, &self.schema)?;
                decoder.keep(&mut records, record)?;
            }
            if !decoder.is_finished() {
                return Err(malformed("an Avro block holds more than its count of records"));
            }
        }
        Ok((records, decoder.held))
    }
}

pub(super) fn lookup<'a>(header: &'a [(Bytes, Bytes)], key: &str) -> Option<&'a [u8]> {
    header.iter().find(|pair| pair.0 == key.as_bytes()).map(|pair| &pair.1[..])
}

pub(super) fn decompress(codec: Codec, stored: Bytes) -> Result<Bytes> {
    let block = match codec {
        Codec::Null => stored,
        Codec::Deflate => read_block(DeflateDecoder::new(&stored[..]))?,
        Codec::Zstandard => read_block(zstd::stream::read::Decoder::with_buffer(&stored[..])?)?,
        Codec::Snappy => {
            let (body, crc) = stored.split_last_chunk::<4>().ok_or_else(|| corrupt("no checksum"))?;
            check_block_size(snap::raw::decompress_len(body).map_err(corrupt)?)?;
            let block = snap::raw::Decoder::new().decompress_vec(body).map_err(corrupt)?;
            if crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &block) != u64::from(u32::from_be_bytes(*crc)) {
                return Err(corrupt("wrong checksum"));
            }
            Bytes::from(block)
        }
    };
    check_block_size(block.len())?;
    Ok(block)
}

/// Stops one byte past the limit, which is enough to refuse the block.
fn read_block(reader: impl Read) -> Result<Bytes> {
    let mut block = Vec::new();
    reader.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut block).map_err(corrupt)?;
    // Decoded values share the block, and would keep its spare room alive too.
    block.shrink_to_fit();
    Ok(Bytes::from(block))
}

pub(super) fn check_block_size(size: usize) -> Result<()> {
    if size > MAX_BLOCK_BYTES {
        return Err(unsupported(format!("an Avro block holds over {MAX_BLOCK_BYTES} bytes")));
    }
    Ok(())
}

fn corrupt(cause: impl std::fmt::Display) -> FileError {
    malformed(format!("an Avro block can't be decompressed: {cause}"))
}

/// Writes a deflated file. Its sync marker comes from the header and `seed`: equal input gives equal bytes.
pub(crate) fn write_container<T>(
    schema: &serde_json::Value,
    header: &[(&str, String)],
    seed: &str,
    records: &[T],
    mut write: impl FnMut(&mut Encoder, &T) -> Result<()>,
) -> Result<Vec<u8>> {
    let schema = schema.to_string();
    let mut pairs = vec![("avro.schema", schema.as_str()), ("avro.codec", "deflate")];
    pairs.extend(header.iter().map(|(key, value)| (*key, value.as_str())));
    let mut file = Encoder::default();
    file.raw(MAGIC);
    file.array(&pairs, |out, (key, value)| {
        out.string(key);
        out.string(value);
    });
    let high = crc_fast::checksum(CrcAlgorithm::Crc64Nvme, &file.out);
    let low = crc_fast::checksum(CrcAlgorithm::Crc64Nvme, format!("{high}{seed}").as_bytes());
    let sync = ((u128::from(high) << 64) | u128::from(low)).to_be_bytes();
    file.raw(&sync);

    let mut block = Encoder::default();
    let mut count = 0;
    for (index, record) in records.iter().enumerate() {
        write(&mut block, record)?;
        count += 1;
        if block.out.len() >= TARGET_BLOCK_BYTES || index + 1 == records.len() {
            check_block_size(block.out.len())?;
            let mut deflater = DeflateEncoder::new(Vec::new(), Compression::fast());
            deflater.write_all(&block.out)?;
            file.long(count);
            file.bytes(&deflater.finish()?);
            file.raw(&sync);
            block.out.clear();
            count = 0;
        }
    }
    Ok(file.out)
}
