//! One file to copy: its footer, and its rows in the table's schema.

use std::collections::HashSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{RecordBatch, StructArray};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Compression, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::TypePtr;

use super::conform::conform_struct;
use super::plan::{Ids, Member, plan_struct};
use super::{Layout, RangeSource, malformed, unsupported};
use crate::Result;

/// The first read, which holds most footers and the whole of a tiny file.
const TAIL_BYTES: u64 = 64 << 10;
/// A file up to this size is read at once, however many row groups it has.
const SMALL_FILE_BYTES: u64 = 8 << 20;
/// Footers and row groups are held whole; files with larger ones are left alone.
const MAX_FOOTER_BYTES: u64 = 64 << 20;
const MAX_ROW_GROUP_BYTES: u64 = 1 << 30;
const MAX_BATCH_ROWS: usize = 8192;

/// A file whose columns fit a layout. Its values can still be refused when they are read.
pub struct Input {
    source: Arc<dyn RangeSource>,
    /// The whole file, if the read of its footer brought it along.
    whole: Option<Window>,
    metadata: ArrowReaderMetadata,
    projection: ProjectionMask,
    /// The row groups that have rows, each with the span of the columns to read.
    groups: Vec<(usize, Range<u64>)>,
    members: Vec<Member>,
    pub(super) target: TypePtr,
}

impl Input {
    pub(super) fn open(
        layout: &Layout,
        source: Arc<dyn RangeSource>,
        constants: &HashSet<i32>,
    ) -> Result<Self> {
        let size = source.size();
        let tail = Window::read(source.as_ref(), size.saturating_sub(TAIL_BYTES)..size)?;
        let footer = Arc::new(read_footer(source.as_ref(), &tail)?);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = decode(|| ArrowReaderMetadata::try_new(footer.clone(), options).map_err(unsupported))?;

        let stored = metadata.parquet_schema();
        let roots = stored.root_schema().get_fields();
        let found = metadata.schema().fields();
        if found.len() != roots.len() {
            return Err(unsupported("the file has a group without columns"));
        }
        let has_ids = roots.iter().any(|root| root.get_basic_info().has_id())
            || stored.columns().iter().any(|leaf| leaf.self_type().get_basic_info().has_id());
        let ids = match &layout.mapping {
            _ if has_ids => Ids::Stored,
            Some(mapping) => Ids::Mapped(mapping.fields().iter().collect()),
            None => {
                return Err(unsupported("the file has no field ids and the table no usable name mapping"));
            }
        };
        let mut members = plan_struct(&layout.columns, found, &ids, constants)?;

        // Dropped columns are not decoded, which moves the others up.
        let mut kept: Vec<usize> = members.iter().filter_map(|member| member.source).collect();
        kept.sort_unstable();
        for member in &mut members {
            member.source = member.source.and_then(|position| kept.binary_search(&position).ok());
        }
        let projection = ProjectionMask::roots(stored, kept);
        let groups = locate_groups(&footer, &projection, size)?;
        let whole = (tail.start == 0).then_some(tail);
        Ok(Self { source, whole, metadata, projection, groups, members, target: layout.root.clone() })
    }

    pub fn rows(&self) -> i64 {
        self.metadata.metadata().file_metadata().num_rows()
    }

    /// Passes every row to `sink`, in order, in batches of about `batch_bytes`.
    pub(super) fn copy(
        &self,
        batch_bytes: usize,
        mut sink: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let size = self.source.size();
        let whole = match &self.whole {
            None if size <= SMALL_FILE_BYTES => Some(Window::read(self.source.as_ref(), 0..size)?),
            whole => whole.clone(),
        };
        for (index, span) in &self.groups {
            let group = self.metadata.metadata().row_group(*index);
            let window = match &whole {
                Some(whole) => whole.clone(),
                None => Window::read(self.source.as_ref(), span.clone())?,
            };
            for chunk in projected(group, &self.projection) {
                if chunk.column_type() == Physical::INT96 {
                    decode(|| check_int96(&window, chunk, group.num_rows()))?;
                }
            }
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(window, self.metadata.clone())
                .with_row_groups(vec![*index])
                .with_projection(self.projection.clone())
                .with_batch_size(batch_rows(group, batch_bytes));
            let mut batches = decode(|| builder.build().map_err(malformed))?;
            let mut rows = 0i64;
            while let Some(batch) = decode(|| batches.next().transpose().map_err(malformed))? {
                rows = rows.saturating_add(batch.num_rows() as i64);
                let batch = conform_struct(&self.members, &StructArray::from(batch)).map_err(unsupported)?;
                sink(RecordBatch::from(batch))?;
            }
            if rows != group.num_rows() {
                return Err(malformed(format!(
                    "a row group declares {} rows and holds {rows}",
                    group.num_rows()
                )));
            }
        }
        Ok(())
    }
}

/// The Parquet decoder panics on some damaged input.
fn decode<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(malformed("the Parquet data cannot be decoded")))
}

fn read_footer(source: &dyn RangeSource, tail: &Window) -> Result<ParquetMetaData> {
    let length = match tail.bytes.last_chunk::<8>() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
        Some(&[.., b'P', b'A', b'R', b'E']) => return Err(unsupported("the Parquet file is encrypted")),
        _ => return Err(malformed("the file does not end as a Parquet file does")),
    };
    let end = source.size().saturating_sub(8);
    let start =
        end.checked_sub(length).ok_or_else(|| malformed("the Parquet footer is longer than its file"))?;
    if length > MAX_FOOTER_BYTES {
        return Err(unsupported(format!("the Parquet footer takes {length} bytes")));
    }
    let footer = if start >= tail.start {
        tail.get_bytes(start, length as usize).map_err(malformed)?
    } else {
        Window::read(source, start..end)?.bytes
    };
    decode(|| ParquetMetaDataReader::decode_metadata(&footer).map_err(malformed))
}

fn projected<'a>(
    group: &'a RowGroupMetaData,
    projection: &'a ProjectionMask,
) -> impl Iterator<Item = &'a ColumnChunkMetaData> {
    group
        .columns()
        .iter()
        .enumerate()
        .filter(|(leaf, _)| projection.leaf_included(*leaf))
        .map(|(_, chunk)| chunk)
}

fn locate_groups(
    footer: &ParquetMetaData,
    projection: &ProjectionMask,
    size: u64,
) -> Result<Vec<(usize, Range<u64>)>> {
    let mut groups = Vec::new();
    let mut rows = 0i128;
    for (index, group) in footer.row_groups().iter().enumerate() {
        if group.num_rows() == 0 {
            continue;
        }
        if group.num_rows() < 0 || group.num_columns() != footer.file_metadata().schema_descr().num_columns()
        {
            return Err(malformed("a row group has a negative row count or the wrong number of columns"));
        }
        rows += i128::from(group.num_rows());
        let mut span: Option<Range<u64>> = None;
        for chunk in projected(group, projection) {
            if chunk.file_path().is_some_and(|path| !path.is_empty()) {
                return Err(unsupported("a column chunk is stored in another file"));
            }
            if chunk.compression() == Compression::LZO {
                return Err(unsupported("a column chunk is compressed with LZO"));
            }
            let range = chunk_range(chunk)
                .filter(|range| range.end <= size)
                .ok_or_else(|| malformed("a column chunk lies outside its file"))?;
            span = Some(match span {
                Some(span) => span.start.min(range.start)..span.end.max(range.end),
                None => range,
            });
        }
        let span = span.unwrap_or_default();
        if span.end - span.start > MAX_ROW_GROUP_BYTES {
            return Err(unsupported(format!("a row group takes {} bytes", span.end - span.start)));
        }
        groups.push((index, span));
    }
    let declared = footer.file_metadata().num_rows();
    if rows != i128::from(declared) {
        return Err(malformed(format!("the footer declares {declared} rows and its row groups {rows}")));
    }
    Ok(groups)
}

pub(super) fn chunk_start(chunk: &ColumnChunkMetaData) -> i64 {
    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())
}

fn chunk_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = u64::try_from(chunk_start(chunk)).ok()?;
    Some(start..start.checked_add(u64::try_from(chunk.compressed_size()).ok()?)?)
}

fn batch_rows(group: &RowGroupMetaData, batch_bytes: usize) -> usize {
    // A dictionary hides the decoded size, so prefer the writer's own count where it left one.
    let sizes = group
        .columns()
        .iter()
        .map(|chunk| chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)));
    let row_bytes = sizes.fold(0, i64::saturating_add) / group.num_rows().max(1);
    (batch_bytes / usize::try_from(row_bytes).unwrap_or(0).max(1)).clamp(1, MAX_BATCH_ROWS)
}

/// The Arrow reader turns INT96 into 64 bits of nanoseconds, which wrap silently outside the
/// years 1677 to 2262.
fn check_int96(window: &Window, chunk: &ColumnChunkMetaData, rows: i64) -> Result<()> {
    let rows = usize::try_from(rows).map_err(malformed)?;
    let pages = SerializedPageReader::new(Arc::new(window.clone()), chunk, rows, None).map_err(malformed)?;
    let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
    loop {
        let (mut definitions, mut repetitions) = (Vec::<i16>::new(), Vec::<i16>::new());
        let mut values = Vec::<Int96>::new();
        let (_, _, levels) = reader
            .read_records(MAX_BATCH_ROWS, Some(&mut definitions), Some(&mut repetitions), &mut values)
            .map_err(malformed)?;
        if !values.iter().all(fits_nanoseconds) {
            let column = chunk.column_path().string();
            return Err(unsupported(format!(
                "column {column} has an INT96 timestamp outside the years 1677 to 2262"
            )));
        }
        if levels == 0 {
            return Ok(());
        }
    }
}

fn fits_nanoseconds(value: &Int96) -> bool {
    const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
    const NANOSECONDS_IN_A_DAY: i128 = 86_400_000_000_000;
    let &[low, high, day] = value.data() else { return false };
    let within_day = (i128::from(high as i32) << 32) + i128::from(low);
    i64::try_from((i128::from(day as i32) - JULIAN_DAY_OF_EPOCH) * NANOSECONDS_IN_A_DAY + within_day).is_ok()
}

/// A part of a file in memory, addressed by the file's own offsets.
#[derive(Clone)]
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn read(source: &dyn RangeSource, range: Range<u64>) -> Result<Self> {
        let bytes = if range.is_empty() { Bytes::new() } else { source.read(range.clone())? };
        if bytes.len() as u64 != range.end - range.start {
            return Err(malformed(format!("a read of bytes {range:?} returned {}", bytes.len())));
        }
        Ok(Self { start: range.start, bytes })
    }

    /// What follows `start`, which must be `at_least` so many bytes.
    fn rest(&self, start: u64, at_least: usize) -> ParquetResult<Bytes> {
        start
            .checked_sub(self.start)
            .and_then(|offset| usize::try_from(offset).ok())
            .filter(|offset| offset.checked_add(at_least).is_some_and(|end| end <= self.bytes.len()))
            .map(|offset| self.bytes.slice(offset..))
            .ok_or_else(|| ParquetError::EOF(format!("the page at byte {start} overruns its row group")))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(self.rest(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.rest(start, length)?.slice(..length))
    }
}
