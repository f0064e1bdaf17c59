//! Copying the live rows of some files into new ones, sorted and partitioned as asked.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use rayon::prelude::*;

use super::feed::Feed;
use super::order::{Keys, Terms};
use super::sort::Sorter;
use super::values::value_at;
use super::writer::FileWriter;
use super::{Input, Layout, Order, Spill, Term, Written, malformed, unsupported};
use crate::{FileError, PartitionValue, Result};

/// Rows are encoded in steps of about this many decoded bytes, while the next step is read.
const STEP_BYTES: usize = 8 << 20;

/// Where new files go.
pub trait Outputs: Send {
    type File: Write + Send;

    fn create(&mut self) -> io::Result<Self::File>;
    fn finish(&mut self, file: Self::File, written: Written) -> io::Result<()>;
}

pub struct Rewrite<'a> {
    pub layout: &'a Layout,
    pub order: &'a Order,
    /// Rows that differ in these go to different files.
    pub partition_by: &'a [Term],
    pub target_bytes: usize,
    /// What a sort may hold before it spills.
    pub sort_bytes: usize,
    pub spill: &'a dyn Spill,
    /// Is told of rows as they are read.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

/// The outcome of one pass over some files.
pub struct Pass {
    /// By position, in ascending order.
    pub refused: Vec<(usize, FileError)>,
    /// Whether the outputs hold the live rows of exactly the other files. Not if one was refused halfway.
    pub is_whole: bool,
}

impl Rewrite<'_> {
    pub fn run(&self, inputs: &[Input], outputs: &mut impl Outputs) -> Result<Pass> {
        let (step_bytes, mut files) = (self.step_bytes(), self.files(outputs)?);
        let mut feed = Feed::new(self.layout, inputs, step_bytes.div_ceil(2), self.progress);
        match Keys::new(self.layout, self.partition_by, self.order, inputs)? {
            None => overlap(|| Ok(feed.next_batches()), |batches| files.write(&batches))?,
            Some(keys) => {
                let mut sorter = Sorter::new(keys, self.spill, self.sort_bytes);
                overlap(|| Ok(feed.next_batches()), |batches| sorter.push(self.keyed(batches)?))?;
                if !feed.is_spoiled {
                    let mut sorted = sorter.finish()?;
                    overlap(|| take_step(&mut sorted, step_bytes), |batches| files.write(&batches))?;
                }
            }
        }
        let pass = Pass { refused: feed.refused, is_whole: !feed.is_spoiled };
        if pass.is_whole {
            files.finish_open()?;
            let refused = pass.refused.iter().map(|(position, _)| inputs[*position].live_rows());
            let rows = inputs.iter().map(Input::live_rows).sum::<i64>() - refused.sum::<i64>();
            if rows != files.rows {
                return Err(malformed(format!("{rows} rows went in and {} came out", files.rows)));
            }
        }
        Ok(pass)
    }

    /// Writes new rows, which have the layout's columns. A z-order needs samples, and so is not for these.
    pub fn write(
        &self,
        mut rows: impl Iterator<Item = Result<RecordBatch>> + Send,
        outputs: &mut impl Outputs,
    ) -> Result<()> {
        let (step_bytes, mut files) = (self.step_bytes(), self.files(outputs)?);
        match Keys::new(self.layout, self.partition_by, self.order, &[])? {
            None => overlap(|| take_step(&mut rows, step_bytes), |batches| files.write(&batches))?,
            Some(keys) => {
                let mut sorter = Sorter::new(keys, self.spill, self.sort_bytes);
                overlap(|| take_step(&mut rows, step_bytes), |batches| sorter.push(self.keyed(batches)?))?;
                let mut sorted = sorter.finish()?;
                overlap(|| take_step(&mut sorted, step_bytes), |batches| files.write(&batches))?;
            }
        }
        files.finish_open()
    }

    fn keyed(&self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        match &self.layout.key {
            Some(key) => batches.into_par_iter().map(|batch| key.append_to(batch)).collect(),
            None => Ok(batches),
        }
    }

    fn step_bytes(&self) -> usize {
        STEP_BYTES.min(self.target_bytes).min(self.layout.row_group_bytes).max(1)
    }

    fn files<'a, O: Outputs>(&'a self, outputs: &'a mut O) -> Result<Files<'a, O>> {
        let partition = Terms::ascending(self.layout, self.partition_by)?;
        let (step_bytes, (open, first_key, last_key, rows)) = (self.step_bytes(), Default::default());
        Ok(Files { rewrite: self, outputs, partition, step_bytes, open, first_key, last_key, rows })
    }
}

/// Consumes each step while the next is produced, until one is empty.
fn overlap(
    mut produce: impl FnMut() -> Result<Vec<RecordBatch>> + Send,
    mut consume: impl FnMut(Vec<RecordBatch>) -> Result<()> + Send,
) -> Result<()> {
    let mut step = produce()?;
    while !step.is_empty() {
        let (consumed, next) = rayon::join(|| consume(step), &mut produce);
        step = consumed.and(next)?;
    }
    Ok(())
}

fn take_step(batches: impl Iterator<Item = Result<RecordBatch>>, bytes: usize) -> Result<Vec<RecordBatch>> {
    let (mut step, mut taken) = (Vec::new(), 0);
    for batch in batches {
        let batch = batch?;
        if batch.num_rows() == 0 {
            continue;
        }
        taken += batch.get_array_memory_size();
        step.push(batch);
        if taken >= bytes {
            break;
        }
    }
    Ok(step)
}

/// Begins a new output whenever one is full or the partition changes.
struct Files<'a, O: Outputs> {
    rewrite: &'a Rewrite<'a>,
    outputs: &'a mut O,
    partition: Terms,
    step_bytes: usize,
    open: Option<FileWriter<'a, O::File>>,
    /// Of the open file. The last is known once the file is full, and only waits for that key to end.
    first_key: Option<PartitionValue>,
    last_key: Option<PartitionValue>,
    rows: i64,
}

impl<O: Outputs> Files<'_, O> {
    fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let is_keyed = self.rewrite.layout.key.is_some();
        if self.rewrite.partition_by.is_empty() && !is_keyed {
            let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
            let mut steps = batches.chunks((batches.len() * self.step_bytes).div_ceil(bytes.max(1)).max(1));
            return steps.try_for_each(|step| self.append(step, Vec::new()));
        }
        for batch in batches {
            let step_rows =
                (batch.num_rows() * self.step_bytes / batch.get_array_memory_size().max(1)).max(1);
            if self.rewrite.partition_by.is_empty() {
                self.append_keyed(batch, &[], step_rows)?;
                continue;
            }
            let values = self.partition.values(batch)?;
            let (keys, mut start) = (self.partition.encode(&values)?, 0);
            while start < batch.num_rows() {
                let rows =
                    (start..batch.num_rows()).take_while(|row| keys.row(*row) == keys.row(start)).count();
                let partition: Option<Vec<_>> = values.iter().map(|values| value_at(values, start)).collect();
                let partition = partition.ok_or_else(|| unsupported("a partition value is not primitive"))?;
                match batch.slice(start, rows) {
                    part if is_keyed => self.append_keyed(&part, &partition, step_rows)?,
                    part => self.append(&[part], partition)?,
                }
                start += rows;
            }
        }
        Ok(())
    }

    fn append(&mut self, batches: &[RecordBatch], partition: Vec<PartitionValue>) -> Result<()> {
        self.enter(&partition)?;
        if self.fill(batches, partition, self.rewrite.target_bytes)? { self.finish_open() } else { Ok(()) }
    }

    /// A full file takes the rest of its last key, within limits. One that holds a single key just ends.
    fn append_keyed(
        &mut self,
        batch: &RecordBatch,
        partition: &[PartitionValue],
        step_rows: usize,
    ) -> Result<()> {
        self.enter(partition)?;
        let key_at = |row: usize| value_at(batch.column(batch.num_columns() - 1), row);
        let (target, mut start) = (self.rewrite.target_bytes, 0);
        while start < batch.num_rows() {
            if self.last_key.is_some() && key_at(start) != self.last_key {
                self.finish_open()?;
            }
            if self.open.is_none() {
                self.first_key = key_at(start);
            }
            let (mut end, is_ending) = (batch.num_rows().min(start + step_rows), self.last_key.is_some());
            if is_ending && key_at(end - 1) != self.last_key {
                end = (start..end).find(|row| key_at(*row) != self.last_key).unwrap_or(end);
            }
            let limit = if is_ending { target + target / 2 } else { target };
            if self.fill(&[batch.slice(start, end - start)], partition.to_vec(), limit)? {
                self.last_key = key_at(end - 1);
                if is_ending || self.last_key == self.first_key {
                    self.finish_open()?;
                }
            }
            start = end;
        }
        Ok(())
    }

    fn enter(&mut self, partition: &[PartitionValue]) -> Result<()> {
        if self.open.as_ref().is_some_and(|open| open.partition != partition) {
            self.finish_open()?;
        }
        Ok(())
    }

    /// Returns whether the file is now full.
    fn fill(
        &mut self,
        batches: &[RecordBatch],
        partition: Vec<PartitionValue>,
        limit: usize,
    ) -> Result<bool> {
        let open = match &mut self.open {
            Some(open) => open,
            none => {
                none.insert(FileWriter::new(self.rewrite.layout, self.outputs.create()?, batches, partition)?)
            }
        };
        open.write(batches, limit)
    }

    fn finish_open(&mut self) -> Result<()> {
        self.last_key = None;
        let Some(open) = self.open.take() else { return Ok(()) };
        let (file, written) = open.finish()?;
        self.rows += written.rows;
        Ok(self.outputs.finish(file, written)?)
    }
}
