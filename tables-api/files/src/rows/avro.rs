//! Avro data and delete files, read a block at a time.

pub(super) mod builder;
pub(super) mod schema;
#[cfg(test)]
pub(super) mod tests;

use std::sync::Arc;

use arrow_schema::Fields;
use bytes::Bytes;

use self::builder::{BatchSize, Builder, Rows};
use self::schema::Encoding;
use super::{Batches, RangeSource, malformed, unsupported};
use crate::Result;
use crate::avro::{BlockStream, Decoder};

pub(super) struct AvroFile {
    blocks: BlockStream,
    fields: Fields,
    pub encodings: Vec<Encoding>,
}

impl AvroFile {
    pub fn open(source: Arc<dyn RangeSource>) -> Result<Self> {
        let size = source.size();
        let (blocks, json) = BlockStream::open(size, Box::new(move |range| source.read(range)))?;
        let (fields, encodings) = schema::parse(&json)?;
        Ok(Self { blocks, fields, encodings })
    }

    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Adds up the blocks' counts without decoding them.
    pub fn count_rows(&mut self) -> Result<i64> {
        let mut rows = 0i64;
        while let Some(count) = self.blocks.skip_block()? {
            let sum = i64::try_from(count).ok().and_then(|count| rows.checked_add(count));
            rows = sum.ok_or_else(|| malformed("the Avro blocks count too many records"))?;
        }
        Ok(rows)
    }

    pub fn batches(self, kept: &[usize]) -> Result<Batches> {
        let schema = builder::kept_schema(&self.fields, kept)?;
        let columns = self.encodings.into_iter().enumerate();
        let rows = AvroRows {
            blocks: self.blocks,
            columns: columns.map(|(position, column)| (column, kept.binary_search(&position).ok())).collect(),
            decoder: Decoder::new(Bytes::new()),
            left_in_block: 0,
        };
        Ok(builder::batches(schema, rows))
    }
}

struct AvroRows {
    blocks: BlockStream,
    /// Each column of the file, with its position in the batches if it is kept.
    columns: Vec<(Encoding, Option<usize>)>,
    decoder: Decoder,
    left_in_block: usize,
}

impl Rows for AvroRows {
    fn append_row(&mut self, builders: &mut [Builder], size: &mut BatchSize) -> Result<bool> {
        while self.left_in_block == 0 {
            if !self.decoder.is_finished() {
                return Err(malformed("an Avro block holds more than its count of records"));
            }
            let Some((count, block)) = self.blocks.next_block()? else { return Ok(false) };
            self.decoder.load(block);
            self.left_in_block = count;
        }
        self.left_in_block -= 1;
        self.decoder.step()?;
        for (encoding, position) in &self.columns {
            match position {
                Some(position) => append(&mut self.decoder, encoding, &mut builders[*position], size)?,
                None => skip(&mut self.decoder, encoding)?,
            }
        }
        Ok(true)
    }
}

fn append(input: &mut Decoder, encoding: &Encoding, out: &mut Builder, size: &mut BatchSize) -> Result<()> {
    match encoding {
        Encoding::Null => {
            input.step()?;
            out.push_null(size)
        }
        Encoding::Boolean => match input.take_array::<1>()? {
            [byte @ (0 | 1)] => out.push(byte, size),
            _ => Err(malformed("an Avro boolean is neither 0 nor 1")),
        },
        Encoding::Int => {
            let value = i32::try_from(input.varint()?);
            out.push(value.map_err(|_| malformed("an Avro int is longer than 32 bits"))?, size)
        }
        Encoding::Long | Encoding::Timestamp(_) => out.push(input.varint()?, size),
        Encoding::Float => out.push(f32::from_le_bytes(input.take_array()?), size),
        Encoding::Double => out.push(f64::from_le_bytes(input.take_array()?), size),
        Encoding::Bytes => out.push_bytes(input.sized_slice()?, size),
        Encoding::Fixed(length) => out.push_fixed(input.take(*length)?, size),
        Encoding::FixedUuid => out.push_fixed(input.take(16)?, size),
        Encoding::FixedDecimal(length) => out.push(unscaled(input.take(*length)?)?, size),
        Encoding::BytesDecimal => out.push(unscaled(input.sized_slice()?)?, size),
        Encoding::TextUuid => {
            let uuid =
                parse_uuid(input.sized_slice()?).ok_or_else(|| malformed("an Avro uuid is not one"))?;
            out.push_fixed(&uuid.to_be_bytes(), size)
        }
        Encoding::Enum(symbols) => out.push_bytes(symbols[choice(input, symbols.len())?].as_bytes(), size),
        Encoding::Optional { null_branch, value } => {
            if choice(input, 2)? == *null_branch {
                out.push_null(size)
            } else {
                append(input, value, out, size)
            }
        }
        Encoding::OnlyBranch(value) => {
            choice(input, 1)?;
            append(input, value, out, size)
        }
        Encoding::Array(item) => {
            input.items(|input| append(input, item, &mut out.children[0], size))?;
            out.end_list(size)
        }
        Encoding::Record(members) => {
            if members.is_empty() {
                input.step()?;
            }
            for (member, child) in members.iter().zip(&mut out.children) {
                append(input, member, child, size)?;
            }
            out.end_struct(size)
        }
    }
}

fn skip(input: &mut Decoder, encoding: &Encoding) -> Result<()> {
    match encoding {
        Encoding::Null => input.step(),
        Encoding::Boolean => input.take(1).map(|_| ()),
        Encoding::Int | Encoding::Long | Encoding::Timestamp(_) | Encoding::Enum(_) => {
            input.varint().map(|_| ())
        }
        Encoding::Float => input.take(4).map(|_| ()),
        Encoding::Double => input.take(8).map(|_| ()),
        Encoding::FixedUuid => input.take(16).map(|_| ()),
        Encoding::Bytes | Encoding::BytesDecimal | Encoding::TextUuid => input.sized_slice().map(|_| ()),
        Encoding::Fixed(length) | Encoding::FixedDecimal(length) => input.take(*length).map(|_| ()),
        Encoding::Optional { null_branch, value } => {
            if choice(input, 2)? == *null_branch {
                Ok(())
            } else {
                skip(input, value)
            }
        }
        Encoding::OnlyBranch(value) => {
            choice(input, 1)?;
            skip(input, value)
        }
        Encoding::Array(item) => input.items(|input| skip(input, item)),
        Encoding::Record(members) if members.is_empty() => input.step(),
        Encoding::Record(members) => members.iter().try_for_each(|member| skip(input, member)),
    }
}

fn choice(input: &mut Decoder, choices: usize) -> Result<usize> {
    match input.length()? {
        index if index < choices => Ok(index),
        index => Err(malformed(format!("an Avro union or enum has no choice {index}"))),
    }
}

/// From big-endian two's complement of any length.
fn unscaled(bytes: &[u8]) -> Result<i128> {
    let (first, rest) = bytes.split_first().ok_or_else(|| malformed("an Avro decimal has no bytes"))?;
    rest.iter()
        .try_fold(i128::from(*first as i8), |high, byte| Some(high.checked_mul(256)? | i128::from(*byte)))
        .ok_or_else(|| unsupported("an Avro decimal is longer than 128 bits"))
}

pub(super) fn parse_uuid(text: &[u8]) -> Option<u128> {
    if text.len() != 36 {
        return None;
    }
    text.iter().enumerate().try_fold(0u128, |high, (position, byte)| match position {
        8 | 13 | 18 | 23 => (*byte == b'-').then_some(high),
        _ => Some((high << 4) | u128::from(char::from(*byte).to_digit(16)?)),
    })
}
