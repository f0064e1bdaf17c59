//! Reading a Parquet file, a page of each column at a time.

mod bounds;
mod codecs;
mod counts;
mod meter;
mod pages;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int32Array, Int64Array};
use arrow_schema::{DataType, Fields};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Compression, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;

use super::{Batches, RangeSource, decode, malformed, unsupported};
use crate::Result;
use meter::{MAX_BATCH_BYTES, Meter, value_bits};
use pages::{Pages, RowGroup};

/// A footer is held whole; a file with a larger one is left alone.
const MAX_FOOTER_BYTES: u64 = 64 << 20;
const MAX_BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct ParquetFile {
    pages: Pages,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(source: Arc<dyn RangeSource>) -> Result<Self> {
        let footer = Arc::new(read_footer(&*source)?);
        check_row_groups(&footer)?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = decode(|| ArrowReaderMetadata::try_new(footer, options).map_err(unsupported))?;
        if metadata.schema().fields().len() != metadata.parquet_schema().root_schema().get_fields().len() {
            return Err(unsupported("the file has a group without columns"));
        }
        Ok(Self { pages: Pages(source), metadata })
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn footer(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// The least and the greatest value of a top-level column in a row group, if it is a signed integer, a date or
    /// a string and has usable statistics. A string's may be cut short, and still enclose the values.
    pub fn extremes(&self, group: usize, column: usize) -> Option<ArrayRef> {
        let schema = self.metadata.parquet_schema();
        let leaf = (0..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == column)?;
        let statistics = self.footer().row_group(group).column(leaf).statistics()?;
        Some(match (self.fields()[column].data_type(), statistics) {
            (DataType::Int32 | DataType::Date32, Statistics::Int32(values)) => {
                Arc::new(Int32Array::from(vec![*values.min_opt()?, *values.max_opt()?]))
            }
            (DataType::Int64, Statistics::Int64(values)) => {
                Arc::new(Int64Array::from(vec![*values.min_opt()?, *values.max_opt()?]))
            }
            (DataType::Utf8, Statistics::ByteArray(values)) if !statistics.is_min_max_deprecated() => {
                Arc::new(BinaryArray::from_vec(vec![values.min_opt()?.data(), values.max_opt()?.data()]))
            }
            _ => return None,
        })
    }

    pub fn batches(self, kept: &[usize]) -> Result<Batches> {
        let groups = 0..self.footer().num_row_groups();
        self.batches_in(groups, kept)
    }

    pub fn batches_in(self, wanted: Range<usize>, kept: &[usize]) -> Result<Batches> {
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), kept.iter().copied());
        let groups = self.metadata.metadata().row_groups();
        for chunk in groups[wanted.clone()].iter().flat_map(|group| projected(group, &projection)) {
            check_chunk(chunk, self.pages.0.size())?;
        }
        let mut filled = wanted.filter(|index| groups[*index].num_rows() > 0).collect::<Vec<_>>().into_iter();
        let (mut reader, mut owed) = (None::<Batches>, 0);
        let mut next = move || loop {
            if let Some(batch) = reader.as_mut().and_then(Iterator::next).transpose()? {
                owed -= batch.num_rows() as i64;
                return Ok(Some(batch));
            }
            if owed != 0 {
                return Err(malformed("a row group does not hold the number of rows that it declares"));
            }
            let Some(index) = filled.next() else { return Ok(None) };
            owed = self.metadata.metadata().row_group(index).num_rows();
            reader = Some(self.row_group(index, &projection)?);
        };
        Ok(Box::new(std::iter::from_fn(move || decode(&mut next).transpose())))
    }

    fn row_group(&self, index: usize, projection: &ProjectionMask) -> Result<Batches> {
        let (footer, size) = (self.metadata.metadata(), self.pages.0.size());
        let group = footer.row_group(index);
        let metered = |rows| RowGroup { pages: &self.pages, footer, group, meter: Meter::new(size, rows) };
        for chunk in projected(group, projection).filter(|chunk| chunk.column_type() == Physical::INT96) {
            check_int96(&metered(1), chunk)?;
        }
        let levels = parquet_to_arrow_field_levels(self.metadata.parquet_schema(), projection.clone(), None)
            .map_err(malformed)?;
        let mut rows = batch_rows(group).min(rows_of_fixed_values(group, projection)?);
        // The first batch reads the dictionaries, which may call for smaller batches.
        loop {
            let pages = metered(rows);
            let mut reader = ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, rows, None)
                .map_err(malformed)?;
            let (first, meter) = (reader.next(), pages.meter);
            if let Some(fewer) = meter.fewer_rows() {
                rows = fewer;
                continue;
            }
            return Ok(Box::new(first.into_iter().chain(reader).map(move |batch| {
                meter.end_batch();
                batch.map_err(malformed)
            })));
        }
    }
}

fn read_footer(source: &dyn RangeSource) -> Result<ParquetMetaData> {
    let end = source.size().saturating_sub(8);
    let length = match source.read(end..source.size())?[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(unsupported("the Parquet file is encrypted")),
        _ => return Err(malformed("the file does not end as a Parquet file does")),
    };
    let start =
        end.checked_sub(length).ok_or_else(|| malformed("the Parquet footer is longer than its file"))?;
    if length > MAX_FOOTER_BYTES {
        return Err(unsupported(format!("the Parquet footer takes {length} bytes")));
    }
    source.expect_footer(length as usize);
    let footer = source.read(start..end)?;
    bounds::check_footer(&footer)?;
    decode(|| ParquetMetaDataReader::decode_metadata(&footer).map_err(malformed))
}

fn projected<'a>(
    group: &'a RowGroupMetaData,
    projection: &'a ProjectionMask,
) -> impl Iterator<Item = &'a ColumnChunkMetaData> {
    let chunks = group.columns().iter().enumerate().filter(|_| group.num_rows() > 0);
    chunks.filter(|(leaf, _)| projection.leaf_included(*leaf)).map(|(_, chunk)| chunk)
}

fn check_row_groups(footer: &ParquetMetaData) -> Result<()> {
    let (columns, declared) =
        (footer.file_metadata().schema_descr().num_columns(), footer.file_metadata().num_rows());
    let mut rows = 0i128;
    for group in footer.row_groups().iter().filter(|group| group.num_rows() != 0) {
        if group.num_rows() < 0 || group.num_columns() != columns {
            return Err(malformed("a row group has a negative row count or the wrong number of columns"));
        }
        rows += i128::from(group.num_rows());
    }
    if rows != i128::from(declared) {
        return Err(malformed(format!("the footer declares {declared} rows and its row groups {rows}")));
    }
    Ok(())
}

pub(super) fn check_chunk(chunk: &ColumnChunkMetaData, file_size: u64) -> Result<()> {
    if chunk.file_path().is_some_and(|path| !path.is_empty()) {
        return Err(unsupported("a column chunk is stored in another file"));
    }
    if chunk.compression() == Compression::LZO {
        return Err(unsupported("a column chunk is compressed with LZO"));
    }
    match (u64::try_from(chunk_start(chunk)), u64::try_from(chunk.compressed_size())) {
        (Ok(start), Ok(length)) if start + length <= file_size => Ok(()),
        _ => Err(malformed("a column chunk lies outside its file")),
    }
}

pub(super) fn chunk_start(chunk: &ColumnChunkMetaData) -> i64 {
    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())
}

fn batch_rows(group: &RowGroupMetaData) -> usize {
    // A dictionary hides the decoded size, so prefer the writer's own count where it left one.
    let sizes = group
        .columns()
        .iter()
        .map(|chunk| chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)));
    let row_bytes = sizes.fold(0, i64::saturating_add) / group.num_rows().max(1);
    let rows = (BATCH_BYTES / usize::try_from(row_bytes).unwrap_or(0).max(1)).clamp(1, MAX_BATCH_ROWS);
    rows.min(group.num_rows() as usize)
}

/// How many fit in a batch. A null takes as much memory as a value, and next to nothing in the file.
fn rows_of_fixed_values(group: &RowGroupMetaData, projection: &ProjectionMask) -> Result<usize> {
    let bits: usize = projected(group, projection).map(|chunk| value_bits(chunk.column_descr())).sum();
    match MAX_BATCH_BYTES / bits.div_ceil(8).max(1) {
        0 => Err(unsupported("the values of fixed length in a row take more than 256 MiB")),
        rows => Ok(rows),
    }
}

/// The Arrow reader turns INT96 into 64 bits of nanoseconds, which wrap silently outside the
/// years 1677 to 2262.
fn check_int96(rows: &RowGroup<'_>, chunk: &ColumnChunkMetaData) -> Result<()> {
    let pages = rows.pages_of(chunk).map_err(malformed)?;
    let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), pages);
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
        rows.meter.end_batch();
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
