//! Merging sorted runs.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow_array::{Array, BinaryArray, RecordBatch};

use super::sort::{Run, gather, keys_of};
use crate::Result;

/// The next row of one run.
struct Cursor {
    run: usize,
    /// Its batch's place in `Merge::batches`.
    batch: usize,
    keys: BinaryArray,
    row: usize,
}

impl Ord for Cursor {
    /// Reversed, since the heap gives its greatest. Equal keys keep the order of their runs.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.keys.value(other.row), other.run).cmp(&(self.keys.value(self.row), self.run))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

pub(super) struct Merge<'a> {
    runs: Vec<Run<'a>>,
    batches: Vec<RecordBatch>,
    cursors: BinaryHeap<Box<Cursor>>,
    batch_rows: usize,
}

impl<'a> Merge<'a> {
    pub fn new(runs: Vec<Run<'a>>, batch_rows: usize) -> Result<Self> {
        let mut merge = Self { runs, batches: Vec::new(), cursors: BinaryHeap::new(), batch_rows };
        (0..merge.runs.len()).try_for_each(|run| merge.advance(run))?;
        Ok(merge)
    }

    fn advance(&mut self, run: usize) -> Result<()> {
        if let Some(batch) = self.runs[run].next().transpose()? {
            let keys = keys_of(&batch).clone();
            self.cursors.push(Box::new(Cursor { run, batch: self.batches.len(), keys, row: 0 }));
            self.batches.push(batch);
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        let mut rows = Vec::with_capacity(self.batch_rows);
        while rows.len() < self.batch_rows {
            let Some(mut least) = self.cursors.peek_mut() else { break };
            rows.push((least.batch, least.row));
            if least.row + 1 < least.keys.len() {
                least.row += 1;
            } else {
                let run = PeekMut::pop(least).run;
                self.advance(run)?;
            }
        }
        let merged = gather(&self.batches, &rows)?;

        // Only the batches that still have a cursor are kept.
        let (old, mut cursors) =
            (std::mem::take(&mut self.batches), std::mem::take(&mut self.cursors).into_vec());
        for (place, cursor) in cursors.iter_mut().enumerate() {
            self.batches.push(old[std::mem::replace(&mut cursor.batch, place)].clone());
        }
        self.cursors = cursors.into();
        Ok(merged)
    }
}

impl Iterator for Merge<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.cursors.is_empty()).then(|| self.next_batch())
    }
}
