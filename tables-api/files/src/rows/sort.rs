//! An external sort. Rows are sorted in memory up to a budget, and each such run is spilled and then merged.
//!
//! While rows are in here, their sort key is the last column of their batch.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::interleave::interleave;
use rayon::prelude::*;

use super::merge::Merge;
use super::order::Keys;
use super::{Layout, Term, decode, unsupported};
use crate::Result;

/// The merge holds about two batches of each run, so more runs than this are first merged into one.
const MAX_RUNS: usize = 128;
const BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_ROWS: usize = 16_384;

/// Scratch space that lasts as long as one sort.
pub trait Spill: Sync {
    fn put(&self, bytes: Vec<u8>) -> io::Result<Range<u64>>;
    fn get(&self, place: Range<u64>) -> io::Result<Vec<u8>>;
}

/// Batches in the order of their keys.
pub(super) type Run<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// The start of the key, which settles most comparisons, then the batch and the row.
type Slot = ([u64; 2], u32, u32);

pub(super) struct Sorter<'a> {
    keys: Keys,
    spill: &'a dyn Spill,
    budget: usize,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    batch_rows: usize,
    runs: Vec<Run<'a>>,
}

pub(super) fn keys_of(batch: &RecordBatch) -> &BinaryArray {
    batch.column(batch.num_columns() - 1).as_binary()
}

/// Makes a batch of the given rows, each named by its batch and its place there.
pub(super) fn gather(batches: &[RecordBatch], rows: &[(usize, usize)]) -> Result<RecordBatch> {
    let schema = batches[0].schema();
    let columns = (0..schema.fields().len()).into_par_iter().map(|column| {
        let sources: Vec<&dyn Array> = batches.iter().map(|batch| &**batch.column(column)).collect();
        decode(|| interleave(&sources, rows).map_err(unsupported))
    });
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?).map_err(unsupported)
}

/// As [`gather`] for all the rows, in batches of `batch_rows`. It goes column by column, since one of those fits in
/// the processor's cache and can be freed when it is done.
fn permute(
    batches: Vec<RecordBatch>,
    rows: &[(usize, usize)],
    batch_rows: usize,
) -> Result<Vec<RecordBatch>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(Vec::new()) };
    let mut columns = vec![Vec::new(); schema.fields().len()];
    for batch in batches {
        columns.iter_mut().zip(batch.into_parts().1).for_each(|(column, part)| column.push(part));
    }
    let mut sorted = vec![Vec::new(); rows.len().div_ceil(batch_rows)];
    for column in columns {
        let sources: Vec<&dyn Array> = column.iter().map(|part| &**part).collect();
        sorted.par_iter_mut().zip(rows.par_chunks(batch_rows)).try_for_each(|(batch, rows)| {
            decode(|| interleave(&sources, rows).map_err(unsupported)).map(|part| batch.push(part))
        })?;
    }
    sorted
        .into_iter()
        .map(|columns| RecordBatch::try_new(schema.clone(), columns).map_err(unsupported))
        .collect()
}

/// Sorts by some of the layout's columns, and keeps the order of equal rows. More columns may follow the layout's.
pub fn sorted_by<'a>(
    layout: &Layout,
    column_ids: &[i32],
    mut rows: impl Iterator<Item = Result<RecordBatch>>,
    spill: &'a dyn Spill,
    budget: usize,
) -> Result<Run<'a>> {
    let term = |id: &i32| Term { source_id: *id, transform: "identity".into() };
    let terms: Vec<_> = column_ids.iter().map(term).collect();
    if terms.is_empty() {
        return Err(unsupported("a sort by no column"));
    }
    let mut sorter = Sorter::new(Keys::ascending(layout, &terms)?, spill, budget);
    rows.try_for_each(|batch| sorter.push(vec![batch?]))?;
    sorter.finish()
}

impl<'a> Sorter<'a> {
    pub fn new(keys: Keys, spill: &'a dyn Spill, budget: usize) -> Self {
        let (held, held_bytes, runs) = Default::default();
        Self { keys, spill, budget, held, held_bytes, batch_rows: MAX_BATCH_ROWS, runs }
    }

    pub fn push(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let keys = &self.keys;
        let keyed: Vec<_> =
            batches.into_par_iter().map(|batch| with_keys(keys, batch)).collect::<Result<_>>()?;
        for batch in keyed {
            if self.held_bytes >= self.budget {
                self.spill_held()?;
            }
            self.held_bytes += batch.get_array_memory_size() + batch.num_rows() * size_of::<Slot>();
            self.held.push(batch);
        }
        Ok(())
    }

    /// The rows in order, without their keys.
    pub fn finish(mut self) -> Result<Run<'a>> {
        let last = self.sort_held()?;
        let sorted: Run<'a> = if self.runs.is_empty() {
            last
        } else {
            self.runs.push(last);
            Box::new(Merge::new(self.runs, self.batch_rows)?)
        };
        Ok(Box::new(sorted.map(|batch| {
            let mut batch = batch?;
            batch.remove_column(batch.num_columns() - 1);
            Ok(batch)
        })))
    }

    fn sort_held(&mut self) -> Result<Run<'a>> {
        let (batches, bytes) = (std::mem::take(&mut self.held), std::mem::take(&mut self.held_bytes));
        let keys: Vec<_> = batches.iter().map(keys_of).collect();
        let mut slots: Vec<Slot> = Vec::with_capacity(keys.iter().map(|keys| keys.len()).sum());
        for (batch, keys) in keys.iter().enumerate() {
            slots.extend((0..keys.len()).map(|row| (prefix(keys.value(row)), batch as u32, row as u32)));
        }
        let key = |slot: &Slot| keys[slot.1 as usize].value(slot.2 as usize);
        // No key is the start of another, so short ones that tie in their slots are equal.
        if keys.iter().all(|keys| keys.value_offsets().windows(2).all(|ends| ends[1] - ends[0] <= 16)) {
            slots.par_sort_unstable();
        } else {
            slots.par_sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| key(a).cmp(key(b))).then_with(|| a.cmp(b))
            });
        }

        self.batch_rows = (BATCH_BYTES / (bytes / slots.len().max(1)).max(1)).clamp(1, MAX_BATCH_ROWS);
        let rows: Vec<_> = slots.into_iter().map(|(_, batch, row)| (batch as usize, row as usize)).collect();
        Ok(Box::new(permute(batches, &rows, self.batch_rows)?.into_iter().map(Ok)))
    }

    fn spill_held(&mut self) -> Result<()> {
        let sorted = self.sort_held()?;
        let spilled = spill_run(self.spill, sorted)?;
        self.runs.push(spilled);
        if self.runs.len() == MAX_RUNS {
            let merged = Merge::new(std::mem::take(&mut self.runs), self.batch_rows)?;
            self.runs.push(spill_run(self.spill, Box::new(merged))?);
        }
        Ok(())
    }
}

fn with_keys(keys: &Keys, batch: RecordBatch) -> Result<RecordBatch> {
    let keys = keys.of(&batch)?;
    let (schema, mut columns, _) = batch.into_parts();
    let fields = schema.fields().iter().cloned().chain([Field::new("", DataType::Binary, false).into()]);
    columns.push(Arc::new(keys));
    RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns).map_err(unsupported)
}

fn prefix(key: &[u8]) -> [u64; 2] {
    let mut padded = [0; 16];
    let length = key.len().min(16);
    padded[..length].copy_from_slice(&key[..length]);
    let number = u128::from_be_bytes(padded);
    [(number >> 64) as u64, number as u64]
}

fn spill_run<'a>(spill: &'a dyn Spill, mut run: Run<'_>) -> Result<Run<'a>> {
    let put = |batch: RecordBatch| -> Result<Range<u64>> {
        let buffer = Vec::with_capacity(batch.get_array_memory_size());
        let mut writer = StreamWriter::try_new(buffer, batch.schema_ref()).map_err(io::Error::other)?;
        writer.write(&batch).map_err(io::Error::other)?;
        Ok(spill.put(writer.into_inner().map_err(io::Error::other)?)?)
    };
    let (mut places, mut batch) = (Vec::new(), run.next());
    while let Some(current) = batch {
        let (next, place) = rayon::join(|| run.next(), || put(current?));
        places.push(place?);
        batch = next;
    }
    Ok(Box::new(places.into_iter().map(move |place| {
        let bytes = spill.get(place)?;
        let batch = StreamReader::try_new(&bytes[..], None).and_then(|mut reader| reader.next().transpose());
        Ok(batch.map_err(io::Error::other)?.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?)
    })))
}
