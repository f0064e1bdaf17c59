//! Records from Parquet and Arrow, which bring their own types.

mod ipc;
mod render;
mod types;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::Fields;
use nunatak_files::FileError;
use nunatak_files::rows::{RangeSource, read_parquet};

use crate::block::{Block, Column, Heading, Reader, Texts};
use crate::input::Stream;
use crate::limits::{BATCH_BYTES, BATCH_ROWS};
use crate::names::Names;
use crate::{Result, RowError, invalid};
pub use types::{direct, natural, widened};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct TypedReader {
    headings: Vec<Heading>,
    batches: Batches,
    /// What is left of a batch, and the size of a row in it.
    rest: Option<(RecordBatch, usize)>,
    next_row: u64,
}

impl TypedReader {
    pub fn parquet(source: Arc<dyn RangeSource>, known: &Names) -> Result<Self> {
        let (fields, batches) = read_parquet(source).map_err(unreadable)?;
        let batches: Batches = Box::new(batches.map(|batch| batch.map_err(unreadable)));
        Self::new((fields, batches), known)
    }

    pub fn arrow_file(source: Arc<dyn RangeSource>, known: &Names) -> Result<Self> {
        Self::new(ipc::file(source)?, known)
    }

    pub fn arrow_stream(stream: Stream, known: &Names) -> Result<Self> {
        Self::new(ipc::stream(stream)?, known)
    }

    fn new((fields, batches): (Fields, Batches), known: &Names) -> Result<Self> {
        let given: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
        let named = known.assign(&given)?.into_iter().zip(fields.iter());
        let headings =
            named.map(|(name, field)| Heading { name, field: Some(field.clone()), is_tentative: false });
        Ok(Self { headings: headings.collect(), batches, rest: None, next_row: 1 })
    }
}

impl Reader for TypedReader {
    fn headings(&self) -> &[Heading] {
        &self.headings
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        let (batch, row_bytes) = loop {
            if let Some(rest) = self.rest.take().filter(|(batch, _)| batch.num_rows() > 0) {
                break rest;
            }
            let Some(batch) = self.batches.next().transpose()? else { return Ok(None) };
            let row_bytes = batch.columns().iter().map(value_bytes).sum::<usize>();
            self.rest = Some((batch, row_bytes.max(1)));
        };
        if self.headings.is_empty() {
            return Err(invalid!("the input has rows but no columns"));
        }
        let rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS).min(batch.num_rows());
        let mut columns = Vec::with_capacity(self.headings.len());
        for (column, heading) in batch.columns().iter().zip(&self.headings) {
            let values = types::cast(&*column.slice(0, rows), types::unpacked(column.data_type()));
            columns
                .push(Column::Typed(values.map_err(|error| invalid!("column {}: {error}", heading.name))?));
        }
        self.rest = Some((batch.slice(rows, batch.num_rows() - rows), row_bytes));
        let places = (self.next_row..self.next_row + rows as u64).collect();
        self.next_row += rows as u64;
        Ok(Some(Block { text: String::new(), columns, places, deletes: None, bytes: rows * (row_bytes + 8) }))
    }
}

/// The mean size of a value, with any dictionary looked up.
fn value_bytes(array: &ArrayRef) -> usize {
    let values = array.as_any_dictionary_opt().map_or(array, |dictionary| dictionary.values());
    let viewed = match (values.as_string_view_opt(), values.as_binary_view_opt()) {
        (Some(strings), _) => strings.total_buffer_bytes_used(),
        (_, Some(bytes)) => bytes.total_buffer_bytes_used(),
        _ => 0,
    };
    values.to_data().get_slice_memory_size().unwrap_or(0).max(viewed).div_ceil(values.len().max(1))
}

pub fn texts(array: &dyn Array, column: &str) -> Result<Texts> {
    render::render(array).map_err(|error| invalid!("column {column}: {error}"))
}

fn unreadable(error: FileError) -> RowError {
    match error {
        FileError::Io(error) => RowError::Io(error),
        FileError::Malformed(cause) | FileError::Unsupported(cause) | FileError::Key(cause) => {
            invalid!("cannot read the Parquet file: {cause}")
        }
    }
}
