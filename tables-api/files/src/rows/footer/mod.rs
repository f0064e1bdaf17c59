//! Files that other programs wrote, judged by what they say about themselves: whether engines can read them
//! where they are as files of a table, and with what metrics and partition.

mod arrow_hints;
mod avro;
mod fit;
mod mapping;
mod matcher;
mod matching;
mod node;
mod orc;
mod parquet;
mod proof;
mod schema;
mod statistics;
#[cfg(test)]
mod tests;
mod text;

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::DataType;
use bytes::Bytes;
use iceberg::spec::Schema;

pub use self::mapping::name_mapping;
pub use self::matcher::{Described, Matcher, Misfit, VECTORIZED_READS};
use self::node::Outline;
use super::reader::has_ids;
use super::{Format, RangeSource};
use crate::{ParseTurn, Result};

/// Enough for the footer of most files.
const TAIL_BYTES: u64 = 64 << 10;
/// A file that starts with "ORC" is text if this many of its first bytes are printable.
const TEXT_BYTES: u64 = 16;
/// The most memory that a byte of a footer comes to take.
const FOOTER_GROWTH: usize = 128;

/// What a Parquet, ORC or Avro file says about itself.
pub struct Footer {
    source: Arc<dyn RangeSource>,
    format: Format,
    outline: Outline,
}

impl Footer {
    /// `None` for a file in none of these formats.
    pub fn read(source: Arc<dyn RangeSource>) -> Result<Option<Self>> {
        let start = source.size().saturating_sub(TAIL_BYTES);
        if source.size() == 0 {
            return Ok(None);
        }
        let bytes = source.read(start..source.size())?;
        if bytes.len() as u64 != source.size() - start {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let tail = Arc::new(Tail { source: source.clone(), start, bytes, turn: OnceLock::new() });
        let Some(format) = tail.format()? else { return Ok(None) };
        let outline = match format {
            Format::Parquet => self::parquet::outline(tail)?,
            Format::Orc => self::orc::outline(tail)?,
            Format::Avro => self::avro::outline(tail)?,
        };
        Ok(Some(Self { source, format, outline }))
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn rows(&self) -> i64 {
        self.outline.rows
    }

    /// For a table made from this file. Columns are optional, and numbered afresh.
    pub fn schema(&self, format_version: u8) -> Result<Schema> {
        self::schema::of(&self.outline.columns, format_version)
    }

    /// Whether a top-level column has the null type, which writers give to one that held no value.
    pub fn is_untyped(&self, position: usize) -> bool {
        self.outline.columns.get(position).is_some_and(|column| *column.field.data_type() == DataType::Null)
    }

    /// Whether it carries field ids of its own.
    pub fn has_ids(&self) -> bool {
        self.outline.columns.iter().any(|column| has_ids(&column.field))
    }
}

/// A file whose end has been fetched.
struct Tail {
    source: Arc<dyn RangeSource>,
    start: u64,
    bytes: Bytes,
    turn: OnceLock<ParseTurn>,
}

impl Tail {
    fn format(&self) -> Result<Option<Format>> {
        match self.bytes[..] {
            [.., b'P', b'A', b'R', b'1' | b'E'] => return Ok(Some(Format::Parquet)),
            // The last field of the postscript, and then the postscript's length.
            [.., 3, b'O', b'R', b'C', _] => return Ok(Some(Format::Orc)),
            _ => {}
        }
        // It is Avro, or cut short, or something else.
        let head = self.read(0..self.size().min(TEXT_BYTES))?;
        let is_text = head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        Ok(Format::of(&head)?.filter(|format| *format != Format::Orc || !is_text))
    }
}

impl RangeSource for Tail {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        match range.start.checked_sub(self.start) {
            Some(start) => Ok(self.bytes.slice(start as usize..(range.end - self.start) as usize)),
            None => self.source.read(range),
        }
    }

    fn expect_footer(&self, bytes: usize) {
        self.turn.get_or_init(|| ParseTurn::take(bytes * FOOTER_GROWTH));
    }
}
