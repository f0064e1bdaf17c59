//! One Parquet output. Its columns are encoded in parallel.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::Layout;
use super::columns::fields_of;
use super::dictionaries::properties_for;
use super::metrics::Collector;
use super::parquet::chunk_start;
use crate::{FileError, Metrics, PartitionValue, Result};

/// Room for dictionaries and bloom filters, beyond the encoded row group.
const ENCODER_BYTES: usize = 64 << 20;
/// Engines share out their work by row group.
const MAX_GROUP_ROWS: usize = 1 << 20;

/// What a manifest says about a finished file.
pub struct Written {
    pub rows: i64,
    pub size: i64,
    pub metrics: Metrics,
    pub split_offsets: Vec<i64>,
    /// One value for each term that the rows were partitioned by.
    pub partition: Vec<PartitionValue>,
}

pub(super) struct FileWriter<'a, W: Write + Send> {
    layout: &'a Layout,
    file: SerializedFileWriter<Counted<W>>,
    factory: ArrowRowGroupWriterFactory,
    /// The encoders of the open row group, one for each leaf.
    encoders: Vec<ArrowColumnWriter>,
    group_rows: usize,
    collector: Collector,
    pub partition: Vec<PartitionValue>,
}

impl<'a, W: Write + Send> FileWriter<'a, W> {
    /// `first` are the rows that will be written first.
    pub fn new(
        layout: &'a Layout,
        output: W,
        first: &[RecordBatch],
        partition: Vec<PartitionValue>,
    ) -> Result<Self> {
        let options = ArrowWriterOptions::new()
            .with_properties(properties_for(layout, first))
            .with_parquet_schema(SchemaDescriptor::new(layout.root.clone()))
            .with_skip_arrow_metadata(true);
        let schema = Arc::new(Schema::new(fields_of(&layout.written)));
        let (file, factory) =
            ArrowWriter::try_new_with_options(Counted { inner: output, bytes: 0 }, schema, options)
                .and_then(ArrowWriter::into_serialized_writer)
                .map_err(write_error)?;
        let collector = Collector::new(layout.leaves.clone());
        Ok(Self { layout, file, factory, encoders: Vec::new(), group_rows: 0, collector, partition })
    }

    /// Returns whether the file is now near enough to `target` bytes to end.
    pub fn write(&mut self, batches: &[RecordBatch], target: usize) -> Result<bool> {
        batches.iter().for_each(|batch| self.collector.count_nans(batch.columns()));
        self.encode(batches).map_err(write_error)?;
        let encoded: usize = self.encoders.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        let memory: usize = self.encoders.iter().map(ArrowColumnWriter::memory_size).sum();
        let limit = self.layout.row_group_bytes;
        if self.group_rows >= MAX_GROUP_ROWS
            || encoded >= limit.min(target.saturating_sub(self.file.bytes_written()))
            || memory >= limit + ENCODER_BYTES
        {
            self.close_group().map_err(write_error)?;
        }
        // The estimate runs high, so only bytes that are written count. A file that ends here is never small.
        Ok(self.file.bytes_written() >= target / 8 * 7)
    }

    fn encode(&mut self, batches: &[RecordBatch]) -> ParquetResult<()> {
        if self.encoders.is_empty() {
            self.encoders = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        self.group_rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let (mut rest, mut columns) = (&mut self.encoders[..], Vec::new());
        for (position, column) in self.layout.written.iter().enumerate() {
            let own;
            (own, rest) = rest.split_at_mut(column.leaf_count());
            columns.push((position, &column.field, own));
        }
        // The slowest first, so that no thread is left alone with it at the end.
        columns.sort_by_cached_key(|(_, _, encoders)| {
            std::cmp::Reverse(
                encoders.iter().map(|encoder| encoder.get_estimated_total_bytes()).sum::<usize>(),
            )
        });
        columns.into_par_iter().with_max_len(1).try_for_each(|(position, field, encoders)| {
            for batch in batches {
                let leaves = compute_leaves(field, batch.column(position))?;
                encoders.iter_mut().zip(&leaves).try_for_each(|(encoder, leaf)| encoder.write(leaf))?;
            }
            Ok(())
        })
    }

    fn close_group(&mut self) -> ParquetResult<()> {
        if std::mem::take(&mut self.group_rows) == 0 {
            return Ok(());
        }
        let chunks = std::mem::take(&mut self.encoders).into_par_iter().map(ArrowColumnWriter::close);
        let (chunks, mut group) = (chunks.collect::<ParquetResult<Vec<_>>>()?, self.file.next_row_group()?);
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }

    /// Writes the footer and hands the output back, flushed.
    pub fn finish(mut self) -> Result<(W, Written)> {
        self.close_group().map_err(write_error)?;
        let groups = self.file.flushed_row_groups();
        let rows = groups.iter().map(|group| group.num_rows()).sum();
        let split_offsets =
            groups.iter().filter_map(|group| group.columns().first()).map(chunk_start).collect();
        let (metrics, partition) = (self.collector.metrics(groups), self.partition);
        let mut output = self.file.into_inner().map_err(write_error)?;
        output.flush()?;
        Ok((output.inner, Written { rows, size: output.bytes, metrics, split_offsets, partition }))
    }
}

fn write_error(error: ParquetError) -> FileError {
    FileError::Io(match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(error) => *error,
            Err(cause) => io::Error::other(cause),
        },
        other => io::Error::other(other),
    })
}

struct Counted<W> {
    inner: W,
    bytes: i64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(buffer)?;
        self.bytes += written as i64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
