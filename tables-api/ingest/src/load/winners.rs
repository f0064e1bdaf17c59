//! The winning record of each key in a load.
//!
//! A record is a row with two more columns: whether it is a delete, and the place of its input in the group.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{BooleanArray, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use nunatak_files::Result;
use nunatak_formats::Batch;

use super::encoding::Versions;
use super::plan::Key;
use super::unsupported;

pub fn records(Batch { rows, deletes }: Batch, input: usize) -> Result<RecordBatch> {
    let (schema, mut columns, count) = rows.into_parts();
    columns
        .push(Arc::new(BooleanArray::new(deletes.unwrap_or_else(|| BooleanBuffer::new_unset(count)), None)));
    columns.push(Arc::new(UInt32Array::from_value(input as u32, count)));
    let more = [DataType::Boolean, DataType::UInt32].map(|kind| Arc::new(Field::new("", kind, false)));
    let fields: Vec<_> = schema.fields().iter().cloned().chain(more).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(unsupported)
}

pub fn deletes(records: &RecordBatch) -> &BooleanBuffer {
    records.column(records.num_columns() - 2).as_boolean().values()
}

pub fn inputs(records: &RecordBatch) -> &[u32] {
    records.column(records.num_columns() - 1).as_primitive::<UInt32Type>().values()
}

pub fn versions<'a>(records: &'a RecordBatch, key: &Key) -> Result<Versions<'a>> {
    let columns = key.columns.iter().map(|column| records.column(column.position));
    Versions::new(columns, key.cursor.map(|cursor| records.column(cursor.position)))
}

/// Takes records that are sorted by key, and otherwise in their order of arrival.
pub struct Winners<'a, I> {
    sorted: I,
    key: &'a Key,
    /// The best so far of the last key, which the next batch may have too.
    open: Option<RecordBatch>,
}

impl<'a, I: Iterator<Item = Result<RecordBatch>>> Winners<'a, I> {
    pub fn new(sorted: I, key: &'a Key) -> Self {
        Self { sorted, key, open: None }
    }

    fn choose(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        if let Some(open) = self.open.take() {
            batch = concat_batches(&batch.schema(), [&open, &batch]).map_err(unsupported)?;
        }
        let (versions, mut chosen) = (versions(&batch, self.key)?, Vec::new());
        let (mut key, mut cursor, mut best_key, mut best_cursor) = Default::default();
        for row in 0..batch.num_rows() {
            versions.key(row, &mut key);
            versions.cursor(row, &mut cursor);
            if key == best_key {
                if cursor < best_cursor {
                    continue;
                }
                chosen.pop();
            }
            chosen.push(row as u32);
            std::mem::swap(&mut key, &mut best_key);
            std::mem::swap(&mut cursor, &mut best_cursor);
        }
        self.open = chosen.pop().map(|row| batch.slice(row as usize, 1));
        take_record_batch(&batch, &UInt32Array::from(chosen)).map_err(unsupported)
    }
}

impl<I: Iterator<Item = Result<RecordBatch>>> Iterator for Winners<'_, I> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.sorted.next() {
            Some(batch) => Some(batch.and_then(|batch| self.choose(batch))),
            None => self.open.take().map(Ok),
        }
    }
}
