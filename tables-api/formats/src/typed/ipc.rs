//! The framing of Arrow's file and stream formats.
//!
//! The library's readers allocate whatever size a message declares. Here each size is checked first.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::convert::fb_to_schema;
use arrow_ipc::reader::FileDecoder;
use arrow_ipc::{Block, CompressionType, Message, MetadataVersion, root_as_footer, root_as_message};
use arrow_schema::Fields;
use lz4_flex::frame::FrameDecoder;
use nunatak_files::rows::RangeSource;

use super::Batches;
use crate::input::{Stream, read_up_to};
use crate::limits::MAX_HELD_BYTES;
use crate::{Result, RowError, invalid};

const CONTINUATION: [u8; 4] = [0xff; 4];
/// LZ4 expands 255 times at most, so a shorter buffer does no harm whatever it declares.
const HARMLESS_LZ4_BYTES: usize = 64 << 10;

fn damaged(cause: impl ToString) -> RowError {
    invalid!("the Arrow data is damaged: {}", cause.to_string())
}

fn held(bytes: i64) -> Result<usize> {
    usize::try_from(bytes).ok().filter(|bytes| *bytes <= MAX_HELD_BYTES).ok_or_else(|| {
        let most = MAX_HELD_BYTES >> 20;
        invalid!(
            "an Arrow message declares {bytes} bytes, and the limit is {most} MiB: write smaller batches"
        )
    })
}

/// A message with its length in front and its body behind.
struct Frame {
    bytes: Vec<u8>,
    body_start: usize,
}

impl Frame {
    fn message(&self) -> Result<Message<'_>> {
        let start = if self.bytes.starts_with(&CONTINUATION) { 8 } else { 4 };
        let header =
            self.bytes.get(start..self.body_start).ok_or_else(|| damaged("a message is cut short"))?;
        root_as_message(header).map_err(damaged)
    }

    /// `None` at the end of the stream.
    fn read(stream: &mut Stream) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        if read_up_to(stream, 8, &mut bytes)? && bytes.is_empty() {
            return Ok(None);
        }
        let &[0xff, 0xff, 0xff, 0xff, a, b, c, d] = bytes.as_slice() else {
            return Err(damaged("a message does not start as one does"));
        };
        let length = held(i32::from_le_bytes([a, b, c, d]).into())?;
        if length == 0 {
            let is_over = read_up_to(stream, 1, &mut bytes)?;
            return if is_over { Ok(None) } else { Err(damaged("more follows the end of the stream")) };
        }
        let mut frame = Self { bytes, body_start: 8 + length };
        frame.append(stream, length)?;
        let length = held(frame.message()?.bodyLength())?;
        frame.append(stream, length)?;
        Ok(Some(frame))
    }

    fn append(&mut self, stream: &mut Stream, count: usize) -> Result<()> {
        self.bytes.reserve_exact(count);
        if read_up_to(stream, count, &mut self.bytes)? {
            Err(damaged("a message is cut short"))
        } else {
            Ok(())
        }
    }

    fn fetch(source: &dyn RangeSource, block: &Block) -> Result<Self> {
        let body_start = held(block.metaDataLength().into())?;
        let length = (body_start + held(block.bodyLength())?) as u64;
        let start = u64::try_from(block.offset()).ok().filter(|start| start + length <= source.size());
        let start = start.ok_or_else(|| damaged("a batch lies outside the file"))?;
        Ok(Self { bytes: source.read(start..start + length)?.into(), body_start })
    }

    /// How much memory the batch takes once its buffers are decompressed.
    fn expanded_size(&self, batch: arrow_ipc::RecordBatch<'_>) -> Result<usize> {
        let body = &self.bytes[self.body_start..];
        // Nulls and runs take no bytes, however many there are.
        let lengths = batch.nodes().into_iter().flatten().map(|node| node.length());
        if lengths.fold(batch.length(), i64::max) > MAX_HELD_BYTES as i64 {
            return Err(invalid!("an Arrow batch has a column of more than {MAX_HELD_BYTES} values"));
        }
        let (codec, mut total) = (batch.compression().map(|compression| compression.codec()), 0);
        // Buffers may overlap, and each may be copied.
        for buffer in batch.buffers().into_iter().flatten().filter(|buffer| buffer.length() != 0) {
            let place = usize::try_from(buffer.offset()).ok().zip(usize::try_from(buffer.length()).ok());
            let stored = place.and_then(|(at, length)| body.get(at..)?.get(..length));
            let stored = stored.ok_or_else(|| damaged("a buffer lies outside its batch"))?;
            let (declared, frames) = match stored.split_first_chunk::<8>().filter(|_| codec.is_some()) {
                Some((size, frames)) => (i64::from_le_bytes(*size), frames),
                None => (0, stored),
            };
            total = held(declared.max(buffer.length()).saturating_add(total as i64))?;
            if codec == Some(CompressionType::LZ4_FRAME) && declared > 0 {
                check_lz4(frames, declared as u64)?;
            }
        }
        Ok(total.max(body.len()))
    }
}

/// The library expands LZ4 to its end before it compares the sizes.
fn check_lz4(frames: &[u8], declared: u64) -> Result<()> {
    if frames.len() > HARMLESS_LZ4_BYTES {
        let mut expanded = FrameDecoder::new(frames).take(declared + 1);
        if io::copy(&mut expanded, &mut io::sink()).map_err(damaged)? > declared {
            return Err(damaged("a buffer expands to more than it declares"));
        }
    }
    Ok(())
}

struct Decoder {
    inner: FileDecoder,
    dictionary_bytes: HashMap<i64, usize>,
}

impl Decoder {
    fn new(schema: Option<arrow_ipc::Schema<'_>>) -> Result<(Fields, Self)> {
        let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(invalid!("the Arrow data has another byte order than this machine"));
        }
        let schema = Arc::new(fb_to_schema(schema));
        // The first version stands for any.
        let inner = FileDecoder::new(schema.clone(), MetadataVersion::V1);
        Ok((schema.fields().clone(), Self { inner, dictionary_bytes: HashMap::new() }))
    }

    /// `None` for a dictionary.
    fn decode(&mut self, frame: Frame) -> Result<Option<RecordBatch>> {
        let message = frame.message()?;
        let dictionary = message.header_as_dictionary_batch();
        let batch = dictionary.and_then(|dictionary| dictionary.data()).or(message.header_as_record_batch());
        let size = frame.expanded_size(batch.ok_or_else(|| damaged("a message holds no batch"))?)?;
        let is_dictionary = dictionary.is_some();
        if let Some(dictionary) = dictionary {
            let bytes = self.dictionary_bytes.entry(dictionary.id()).or_default();
            *bytes = size + if dictionary.isDelta() { *bytes } else { 0 };
            held(self.dictionary_bytes.values().sum::<usize>() as i64)?;
        }
        let block = Block::new(0, frame.body_start as i32, (frame.bytes.len() - frame.body_start) as i64);
        let buffer = Buffer::from_vec(frame.bytes);
        if is_dictionary {
            return self.inner.read_dictionary(&block, &buffer).map(|()| None).map_err(damaged);
        }
        self.inner.read_record_batch(&block, &buffer).map_err(damaged)
    }

    fn batches(mut self, frames: impl Iterator<Item = Result<Frame>> + Send + 'static) -> Batches {
        Box::new(frames.filter_map(move |frame| frame.and_then(|frame| self.decode(frame)).transpose()))
    }
}

pub fn stream(mut stream: Stream) -> Result<(Fields, Batches)> {
    let first = Frame::read(&mut stream)?.ok_or_else(|| damaged("it has no schema"))?;
    let (fields, decoder) = Decoder::new(first.message()?.header_as_schema())?;
    Ok((fields, decoder.batches(std::iter::from_fn(move || Frame::read(&mut stream).transpose()))))
}

pub fn file(source: Arc<dyn RangeSource>) -> Result<(Fields, Batches)> {
    let end = source.size().saturating_sub(10);
    let length = match source.read(end..source.size())?[..] {
        [a, b, c, d, b'A', b'R', b'R', b'O', b'W', b'1'] => held(i32::from_le_bytes([a, b, c, d]).into())?,
        _ => return Err(damaged("the file does not end as an Arrow file does")),
    };
    let start =
        end.checked_sub(length as u64).ok_or_else(|| damaged("the footer is longer than its file"))?;
    let bytes = source.read(start..end)?;
    let footer = root_as_footer(&bytes).map_err(damaged)?;
    let (fields, decoder) = Decoder::new(footer.schema())?;
    let mut blocks: Vec<Block> = Vec::new();
    for listed in [footer.dictionaries(), footer.recordBatches()].into_iter().flatten() {
        blocks.extend(listed.iter().copied());
    }
    let size =
        |block: &Block| i128::from(block.metaDataLength().max(0)) + i128::from(block.bodyLength().max(0));
    if blocks.iter().map(size).sum::<i128>() > i128::from(source.size()) {
        return Err(damaged("its batches overlap, or lie outside the file"));
    }
    Ok((fields, decoder.batches(blocks.into_iter().map(move |block| Frame::fetch(&*source, &block)))))
}
