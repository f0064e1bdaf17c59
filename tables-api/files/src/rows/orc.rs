//! ORC data and delete files, read a stripe at a time.
//!
//! `orc-rust` lends its protocol messages and two codecs, but not its reader. That one allocates whatever a
//! length claims, drops the digits of a decimal that don't fit the column's scale, and turns a timestamp
//! that it can't convert into a null.

mod column;
mod compression;
mod runs;
pub(super) mod schema;
mod stripe;
#[cfg(test)]
mod tests;
pub(super) mod time;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::Fields;
use bytes::Bytes;
use orc_rust::proto::{CalendarKind, ColumnStatistics, PostScript, StripeInformation, Type};
use prost::Message;

use self::column::Column;
use self::compression::Compression;
use self::runs::Presence;
use self::schema::Node;
use self::stripe::Stripe;
use super::avro::builder::{self, BatchSize, Builder, Rows};
use super::{Batches, RangeSource, malformed, unsupported};
use crate::Result;

const MAGIC: &str = "ORC";
/// Enough for the postscript and most footers.
const TAIL_BYTES: u64 = 256 << 10;
const READ_BYTES: u64 = 8 << 20;
/// A file's or stripe's footer, stored or decompressed. Its messages can take fifty times as much memory.
const MAX_FOOTER_BYTES: usize = 8 << 20;
/// Rows cost no input when no column is read, so their count alone must bound the work.
const MAX_ROWS: u64 = 1 << 32;

/// The parts of the footer that matter here. Statistics, which are most of it, are decoded on demand.
#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "3")]
    stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(uint64, optional, tag = "6")]
    number_of_rows: Option<u64>,
    #[prost(bytes = "vec", repeated, tag = "7")]
    statistics: Vec<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "10")]
    encryption: Option<Vec<u8>>,
    #[prost(int32, optional, tag = "11")]
    calendar: Option<i32>,
}

pub(super) struct OrcFile {
    storage: Storage,
    pub stripes: Vec<StripeInformation>,
    fields: Fields,
    pub nodes: Vec<Node>,
    proleptic: bool,
    statistics: Vec<Vec<u8>>,
}

impl OrcFile {
    pub fn open(source: Arc<dyn RangeSource>) -> Result<Self> {
        let size = source.size();
        let tail_start = size.saturating_sub(TAIL_BYTES);
        let tail = read(&*source, tail_start..size)?;
        let (postscript, footer_end) = postscript(&tail)?;
        let compression = Compression::of(&postscript)?;
        let storage = Storage { source, compression };
        let footer_end = tail_start + footer_end as u64;
        let footer_start = footer_end
            .checked_sub(postscript.footer_length())
            .ok_or_else(|| malformed("the ORC footer is longer than the file"))?;
        let footer: Footer = if footer_start >= tail_start {
            let stored = tail.slice((footer_start - tail_start) as usize..(footer_end - tail_start) as usize);
            compression.message(stored, &*storage.source)?
        } else {
            storage.message(footer_start..footer_end)?
        };
        if footer.encryption.as_ref().is_some_and(|encryption| !encryption.is_empty()) {
            return Err(unsupported("an ORC file with encrypted columns"));
        }
        check_stripes(&footer, footer_start)?;
        let (fields, nodes) = schema::parse(&footer.types)?;
        let proleptic = footer.calendar == Some(CalendarKind::ProlepticGregorian as i32);
        // The first writers merged statistics wrongly.
        let statistics = if postscript.writer_version() > 0 { footer.statistics } else { Vec::new() };
        Ok(Self { storage, stripes: footer.stripes, fields, nodes, proleptic, statistics })
    }

    /// Of the whole file, by the column's number.
    pub fn statistics(&self, column: usize) -> Option<ColumnStatistics> {
        ColumnStatistics::decode(self.statistics.get(column)?.as_slice()).ok()
    }

    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    pub fn batches(self, kept: &[usize]) -> Result<Batches> {
        let schema = builder::kept_schema(&self.fields, kept)?;
        let nodes = self.nodes.into_iter().enumerate();
        let nodes = nodes.filter(|(position, _)| kept.binary_search(position).is_ok());
        let rows = OrcRows {
            storage: self.storage,
            stripes: self.stripes.into_iter(),
            nodes: nodes.map(|(_, node)| node).collect(),
            proleptic: self.proleptic,
            root: Presence::default(),
            columns: Vec::new(),
            left_in_stripe: 0,
        };
        Ok(builder::batches(schema, rows))
    }
}

/// Also gives where in `tail` it starts.
fn postscript(tail: &[u8]) -> Result<(PostScript, usize)> {
    let not_orc = || malformed("not an ORC file");
    let (length, rest) = tail.split_last().ok_or_else(not_orc)?;
    let start = rest.len().checked_sub(usize::from(*length)).ok_or_else(not_orc)?;
    let postscript = PostScript::decode(&rest[start..]).map_err(|_| not_orc())?;
    if postscript.magic() != MAGIC {
        return Err(not_orc());
    }
    match postscript.version[..] {
        [] | [0, 11 | 12] => Ok((postscript, start)),
        _ => Err(unsupported(format!("ORC format version {:?}", postscript.version))),
    }
}

/// Afterwards, sums of a stripe's offset and lengths can't overflow.
fn check_stripes(footer: &Footer, footer_start: u64) -> Result<()> {
    let (mut previous_end, mut rows) = (0, 0u64);
    for stripe in &footer.stripes {
        let lengths = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
        let end = lengths.into_iter().fold(stripe.offset(), u64::saturating_add);
        if stripe.offset() < previous_end || end > footer_start {
            return Err(malformed("an ORC stripe overlaps another, or the footer"));
        }
        previous_end = end;
        rows = rows.saturating_add(stripe.number_of_rows());
    }
    if footer.number_of_rows.is_some_and(|total| total != rows) {
        return Err(malformed("the ORC stripes don't add up to the file's count of rows"));
    }
    if rows > MAX_ROWS {
        return Err(unsupported(format!("an ORC file has over {MAX_ROWS} rows")));
    }
    Ok(())
}

struct Storage {
    source: Arc<dyn RangeSource>,
    compression: Compression,
}

impl Storage {
    fn message<M: Message + Default>(&self, range: Range<u64>) -> Result<M> {
        check_footer_size(range.end - range.start)?;
        self.compression.message(read(&*self.source, range)?, &*self.source)
    }
}

fn check_footer_size(size: u64) -> Result<()> {
    if size > MAX_FOOTER_BYTES as u64 {
        return Err(unsupported(format!("an ORC footer holds over {MAX_FOOTER_BYTES} bytes")));
    }
    Ok(())
}

fn read(source: &dyn RangeSource, range: Range<u64>) -> Result<Bytes> {
    let length = range.end - range.start;
    let bytes = if length == 0 {
        Bytes::new()
    } else if length <= READ_BYTES {
        source.read(range)?
    } else {
        let mut joined = Vec::with_capacity(length as usize);
        for start in range.clone().step_by(READ_BYTES as usize) {
            joined.extend_from_slice(&source.read(start..range.end.min(start + READ_BYTES))?);
        }
        Bytes::from(joined)
    };
    if bytes.len() as u64 != length {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(bytes)
}

struct OrcRows {
    storage: Storage,
    stripes: std::vec::IntoIter<StripeInformation>,
    nodes: Vec<Node>,
    proleptic: bool,
    root: Presence,
    columns: Vec<Column>,
    left_in_stripe: u64,
}

impl OrcRows {
    fn open_stripe(&mut self, information: &StripeInformation) -> Result<()> {
        // Frees the last stripe before the next is read.
        self.columns.clear();
        self.root = Presence::default();
        let mut stripe = Stripe::read(&self.storage, information, &self.nodes)?;
        self.root = stripe.presence(0);
        for node in &self.nodes {
            self.columns.push(Column::open(node, &mut stripe, self.proleptic)?);
        }
        self.left_in_stripe = information.number_of_rows();
        Ok(())
    }
}

impl Rows for OrcRows {
    fn append_row(&mut self, builders: &mut [Builder], size: &mut BatchSize) -> Result<bool> {
        if self.left_in_stripe == 0 {
            match self.stripes.find(|stripe| stripe.number_of_rows() > 0) {
                Some(stripe) => self.open_stripe(&stripe)?,
                None => return Ok(false),
            }
        }
        self.left_in_stripe -= 1;
        if !self.root.is_present()? {
            return Err(unsupported("a whole ORC row is null"));
        }
        for (column, builder) in self.columns.iter_mut().zip(builders) {
            column.append(builder, size)?;
        }
        Ok(true)
    }
}
