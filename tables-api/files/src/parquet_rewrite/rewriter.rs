//! The output file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_schema::Schema;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::columns::fields_of;
use super::input::chunk_start;
use super::metrics::Collector;
use super::{Input, Layout, unsupported};
use crate::{FileError, Metrics, Result};

const BATCH_BYTES: usize = 8 << 20;
/// Room for dictionaries and bloom filters, beyond the encoded row group.
const ENCODER_BYTES: usize = 64 << 20;

/// What a manifest says about a finished file.
pub struct Written {
    pub rows: i64,
    pub size: i64,
    pub metrics: Metrics,
    pub split_offsets: Vec<i64>,
}

pub struct Rewriter<W: Write + Send> {
    writer: ArrowWriter<Counted<W>>,
    root: TypePtr,
    collector: Collector,
    row_group_bytes: usize,
    /// An append failed, and may have left some of its rows in the output.
    spoiled: bool,
}

impl<W: Write + Send> Rewriter<W> {
    pub fn new(layout: &Layout, output: W) -> Result<Self> {
        let options = ArrowWriterOptions::new()
            .with_properties(layout.writer.clone())
            .with_parquet_schema(SchemaDescriptor::new(layout.root.clone()))
            .with_skip_arrow_metadata(true);
        let schema = Arc::new(Schema::new(fields_of(&layout.columns)));
        let output = Counted { inner: output, bytes: 0 };
        Ok(Self {
            writer: ArrowWriter::try_new_with_options(output, schema, options).map_err(write_error)?,
            root: layout.root.clone(),
            collector: Collector::new(layout.leaves.clone()),
            row_group_bytes: layout.row_group_bytes,
            spoiled: false,
        })
    }

    /// Copies every row of `input` and returns their number. After an error the output is of no
    /// use, and every later call fails.
    pub fn append(&mut self, input: Input) -> Result<i64> {
        self.check_unspoiled()?;
        self.spoiled = true;
        if input.target != self.root {
            return Err(unsupported("the input was opened for another schema"));
        }
        let limit = self.row_group_bytes;
        input.copy(BATCH_BYTES.min(limit), |batch| {
            self.collector.count_nans(batch.columns());
            self.writer.write(&batch).map_err(write_error)?;
            if self.writer.in_progress_size() >= limit || self.writer.memory_size() >= limit + ENCODER_BYTES {
                self.writer.flush().map_err(write_error)?;
            }
            Ok(())
        })?;
        self.spoiled = false;
        Ok(input.rows())
    }

    /// Writes the footer and hands the output back, flushed.
    pub fn finish(mut self) -> Result<(W, Written)> {
        self.check_unspoiled()?;
        self.writer.flush().map_err(write_error)?;
        let groups = self.writer.flushed_row_groups();
        let rows = groups.iter().map(|group| group.num_rows()).sum();
        let split_offsets =
            groups.iter().filter_map(|group| group.columns().first()).map(chunk_start).collect();
        let metrics = self.collector.metrics(groups);
        let mut output = self.writer.into_inner().map_err(write_error)?;
        output.flush()?;
        Ok((output.inner, Written { rows, size: output.bytes, metrics, split_offsets }))
    }

    fn check_unspoiled(&self) -> Result<()> {
        if self.spoiled { Err(unsupported("an earlier input was not copied in full")) } else { Ok(()) }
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
