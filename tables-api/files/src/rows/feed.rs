//! The live rows of a list of files, in order. Small files are decoded several at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_buffer::BooleanBufferBuilder;
use arrow_select::filter::filter_record_batch;
use rayon::prelude::*;

use super::{Batches, Layout, Positions, SourceFile, unsupported};
use crate::{FileError, Result};

/// Files are open together up to this number and this size. A larger one is open alone.
const OPEN_FILES: usize = 16;
const OPEN_BYTES: u64 = 16 << 20;

/// A data file to copy.
pub struct Input {
    pub file: SourceFile,
    pub deleted: Positions,
    /// What rows without lineage of their own inherit.
    pub first_row_id: Option<i64>,
    pub sequence_number: i64,
}

impl Input {
    pub(super) fn live_rows(&self) -> i64 {
        let rows = self.file.rows.unwrap_or(0);
        rows - self.deleted.range_cardinality(..rows.max(0) as u64) as i64
    }

    /// `first` is the position of the batch's first row in the file.
    fn live(&self, layout: &Layout, mut batch: RecordBatch, first: u64) -> Result<RecordBatch> {
        if layout.has_lineage {
            let (schema, mut columns, _) = batch.into_parts();
            if let [.., ids, updated] = &mut columns[..] {
                *ids = inherit(ids, |row| self.first_row_id?.checked_add(first as i64 + row as i64));
                *updated = inherit(updated, |_| Some(self.sequence_number));
            }
            batch = RecordBatch::try_new(schema, columns).map_err(unsupported)?;
        }
        let (rows, mut deleted) = (batch.num_rows(), self.deleted.iter());
        deleted.advance_to(first);
        let mut deleted = deleted.map(|at| (at - first) as usize).take_while(|row| *row < rows).peekable();
        if deleted.peek().is_none() {
            return Ok(batch);
        }
        let mut kept = BooleanBufferBuilder::new(rows);
        kept.append_n(rows, true);
        deleted.for_each(|row| kept.set_bit(row, false));
        filter_record_batch(&batch, &BooleanArray::new(kept.finish(), None)).map_err(unsupported)
    }
}

fn inherit(stored: &ArrayRef, inherited: impl Fn(usize) -> Option<i64>) -> ArrayRef {
    if stored.null_count() == 0 {
        return stored.clone();
    }
    let values = stored.as_primitive::<Int64Type>().iter().enumerate();
    Arc::new(values.map(|(row, value)| value.or_else(|| inherited(row))).collect::<Int64Array>())
}

struct Open<'a> {
    index: usize,
    input: &'a Input,
    batches: Option<Batches>,
    position: u64,
    ready: Vec<RecordBatch>,
    has_given_rows: bool,
    end: Option<Result<()>>,
}

impl Open<'_> {
    /// Returns whether the file has ended.
    fn fill(&mut self, layout: &Layout, bytes: usize) -> Result<bool> {
        let batches = match &mut self.batches {
            Some(batches) => batches,
            none => none.insert(layout.reader.read(&self.input.file)?),
        };
        while self.ready.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() < bytes {
            let Some(batch) = batches.next().transpose()? else { return Ok(true) };
            let first = self.position;
            self.position += batch.num_rows() as u64;
            self.ready
                .extend(Some(self.input.live(layout, batch, first)?).filter(|live| live.num_rows() > 0));
        }
        Ok(false)
    }
}

pub(super) struct Feed<'a> {
    layout: &'a Layout,
    inputs: &'a [Input],
    unopened: usize,
    open: VecDeque<Open<'a>>,
    /// What one open file decodes ahead.
    ahead_bytes: usize,
    progress: &'a (dyn Fn(u64) + Sync),
    /// The files whose rows are missing, by their position.
    pub refused: Vec<(usize, FileError)>,
    /// A file was refused after some of its rows had gone out. That ends the feed.
    pub is_spoiled: bool,
}

impl<'a> Feed<'a> {
    /// `progress` is told of rows as they are read.
    pub fn new(
        layout: &'a Layout,
        inputs: &'a [Input],
        ahead_bytes: usize,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Self {
        let (open, refused) = Default::default();
        Self { layout, inputs, unopened: 0, open, ahead_bytes, progress, refused, is_spoiled: false }
    }

    fn open_more(&mut self) {
        let mut bytes: u64 = self.open.iter().map(|open| open.input.file.source.size()).sum();
        while let Some(input) = self.inputs.get(self.unopened) {
            bytes += input.file.source.size();
            if !self.open.is_empty() && (self.open.len() == OPEN_FILES || bytes > OPEN_BYTES) {
                break;
            }
            let (batches, position, ready, has_given_rows, end) = Default::default();
            let index = self.unopened;
            self.open.push_back(Open { index, input, batches, position, ready, has_given_rows, end });
            self.unopened += 1;
        }
    }

    /// Empty at the end.
    pub fn next_batches(&mut self) -> Vec<RecordBatch> {
        let (mut batches, layout, ahead_bytes, progress) =
            (Vec::new(), self.layout, self.ahead_bytes, self.progress);
        while batches.is_empty() && !self.is_spoiled {
            self.open_more();
            if self.open.is_empty() {
                break;
            }
            self.open.par_iter_mut().with_max_len(1).filter(|open| open.end.is_none()).for_each(|open| {
                let before = open.position;
                open.end =
                    open.fill(layout, ahead_bytes).map(|has_ended| has_ended.then_some(())).transpose();
                open.batches.take_if(|_| open.end.is_some());
                progress(open.position - before);
            });
            self.take_ready(&mut batches);
        }
        batches
    }

    fn take_ready(&mut self, batches: &mut Vec<RecordBatch>) {
        while let Some(mut first) = self.open.pop_front() {
            match first.end.take() {
                Some(Ok(())) => batches.append(&mut first.ready),
                Some(Err(error)) => {
                    self.is_spoiled |= first.has_given_rows;
                    self.refused.push((first.index, error));
                }
                None => {
                    first.has_given_rows = true;
                    batches.append(&mut first.ready);
                    return self.open.push_front(first);
                }
            }
        }
    }
}
