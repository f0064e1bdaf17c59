//! Carries out a plan, a batch at a time.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, SchemaRef};
use arrow_select::take::take;
use arrow_select::zip::zip;
use iceberg::spec::{PrimitiveType, Type};
use rayon::prelude::*;

use crate::block::{Block, Cells, Column, Kind};
use crate::convert::{convert, convert_plain};
use crate::profile::{Profile, Reading};
use crate::records::Records;
use crate::survey::{PARALLEL_CELLS, Survey};
use crate::{Batch, Result, RowError, guarded, invalid, typed};

/// A column of the input.
pub struct Source {
    pub name: String,
    pub profile: Profile,
    pub reading: Reading,
    /// Values that are spelled plainly cannot change the reading.
    pub trusts_plain: bool,
}

/// Which records must have a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Never,
    /// All but the deletes.
    InRows,
    Always,
}

/// A column of the table.
pub struct Output {
    pub target: Type,
    pub source: Option<usize>,
    /// One value, for the records that do not mention the column.
    pub default: Option<ArrayRef>,
    pub need: Need,
}

pub struct Plan {
    pub schema: SchemaRef,
    pub outputs: Vec<Output>,
    pub sources: Vec<Source>,
    pub unit: &'static str,
    pub batch_rows: usize,
}

/// The rows of a block that make one batch.
struct Part<'a> {
    block: &'a Block,
    rows: Range<usize>,
    places: &'a [u64],
    deletes: Option<BooleanBuffer>,
    /// The survey has not seen them.
    is_unseen: bool,
}

impl Source {
    fn check_typical(&self, cells: Cells<'_>, part: &Part<'_>) -> Result<()> {
        if !part.is_unseen || self.profile.is_final() {
            return Ok(());
        }
        let mut profile = self.profile.clone();
        profile.observe(cells, part.places);
        if profile.reading().is_ok_and(|reading| reading == self.reading) {
            Ok(())
        } else {
            Err(RowError::Atypical)
        }
    }
}

impl Plan {
    fn batch(&self, part: Part<'_>) -> Result<Batch> {
        // A new column is left out of the table only while it has no value.
        for (source, column) in self.sources.iter().zip(&part.block.columns) {
            if let (None, Column::Cells(cells)) = (&source.reading.primitive, column) {
                source.check_typical(
                    Cells { text: &part.block.text, cells: &cells[part.rows.clone()] },
                    &part,
                )?;
            }
        }
        let column = |position: usize| self.column(position, &part);
        let count = self.outputs.len();
        let columns: Vec<Result<ArrayRef>> = match part.rows.len() * count < PARALLEL_CELLS {
            true => (0..count).map(column).collect(),
            false => (0..count).into_par_iter().map(column).collect(),
        };
        let columns = columns.into_iter().collect::<Result<Vec<_>>>()?;
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(|error| invalid!("{error}"))?;
        Ok(Batch { rows, deletes: part.deletes })
    }

    fn column(&self, position: usize, part: &Part<'_>) -> Result<ArrayRef> {
        let (output, field, rows) = (&self.outputs[position], self.schema.field(position), part.rows.len());
        let given =
            output.source.and_then(|source| Some((&self.sources[source], part.block.columns.get(source)?)));
        let values = match (given, &output.default) {
            (Some((source, column)), _) => self.given(source, column, output, field.data_type(), part)?,
            (None, Some(default)) => take(&**default, &UInt32Array::from_value(0, rows), None)
                .map_err(|error| invalid!("{error}"))?,
            (None, None) => new_null_array(field.data_type(), rows),
        };
        let is_excused = |row: usize| {
            output.need == Need::InRows && part.deletes.as_ref().is_some_and(|deletes| deletes.value(row))
        };
        if output.need != Need::Never
            && values.null_count() > 0
            && let Some(row) = (0..rows).find(|row| values.is_null(*row) && !is_excused(*row))
        {
            let (unit, place, name) = (self.unit, part.places[row], field.name());
            let role = if output.need == Need::Always { "the key or the cursor" } else { "required" };
            return Err(invalid!("{unit} {place}, column {name}: it is {role}, but has no value"));
        }
        Ok(values)
    }

    fn given(
        &self,
        source: &Source,
        column: &Column,
        output: &Output,
        memory: &DataType,
        part: &Part<'_>,
    ) -> Result<ArrayRef> {
        let texts;
        let cells = match column {
            Column::Cells(cells) => Cells { text: &part.block.text, cells: &cells[part.rows.clone()] },
            Column::Typed(array) => {
                let array = array.slice(part.rows.start, part.rows.len());
                if let Type::Primitive(primitive) = &output.target {
                    if let Some(values) = typed::direct(&*array, primitive) {
                        return Ok(values);
                    }
                    self.check_bytes(source, &*array, primitive, part)?;
                }
                texts = typed::texts(&*array, &source.name)?;
                texts.view()
            }
        };
        let style = source.reading.style;
        let plain = convert_plain(cells, &output.target, style);
        if plain.is_none() || !source.trusts_plain {
            source.check_typical(cells, part)?;
        }
        let values =
            plain.map_or_else(|| convert(cells, &output.target, memory, style), Ok).map_err(|fault| {
                let place = part.places[fault.row];
                invalid!("{} {place}, column {}{}: {}", self.unit, source.name, fault.path, fault.reason)
            })?;
        let Some(default) = &output.default else { return Ok(values) };
        let absent =
            BooleanBuffer::collect_bool(cells.cells.len(), |row| cells.cells[row].kind == Kind::Absent);
        zip(&BooleanArray::new(absent, None), &Scalar::new(default.clone()), &values)
            .map_err(|error| invalid!("{error}"))
    }

    /// Binary values go into a string column as the text that they hold, so none may be left for base64.
    fn check_bytes(
        &self,
        source: &Source,
        array: &dyn Array,
        target: &PrimitiveType,
        part: &Part<'_>,
    ) -> Result<()> {
        let is_binary =
            matches!(array.data_type(), DataType::Binary | DataType::LargeBinary | DataType::BinaryView);
        let is_misfit =
            |row: &usize| array.is_valid(*row) && typed::direct(&*array.slice(*row, 1), target).is_none();
        if is_binary
            && *target == PrimitiveType::String
            && let Some(row) = (0..array.len()).find(is_misfit)
        {
            return Err(invalid!(
                "{} {}, column {}: the bytes are not UTF-8 text",
                self.unit,
                part.places[row],
                source.name
            ));
        }
        Ok(())
    }
}

pub struct Batches {
    plan: Plan,
    blocks: VecDeque<Block>,
    /// How many rows of the first block are done.
    done: usize,
    /// `None` once it has ended.
    records: Option<Records>,
    is_whole: bool,
    is_past_sample: bool,
}

impl Batches {
    pub fn new(plan: Plan, survey: Survey) -> Self {
        let Survey { blocks, records, has_more, is_whole, .. } = survey;
        Self { plan, blocks, done: 0, records: has_more.then_some(records), is_whole, is_past_sample: false }
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.blocks.is_empty()
            && let Some(records) = &mut self.records
        {
            self.blocks.extend(records.next_block()?);
            self.is_past_sample = !self.is_whole;
            if records.reader.headings().len() > self.plan.sources.len() {
                return Err(RowError::Atypical);
            }
        }
        let Some(block) = self.blocks.front() else { return Ok(None) };
        let rows = self.done..block.places.len().min(self.done + self.plan.batch_rows);
        let batch = self.plan.batch(Part {
            block,
            rows: rows.clone(),
            places: &block.places[rows.clone()],
            deletes: block.deletes.as_ref().map(|deletes| deletes.slice(rows.start, rows.len())),
            is_unseen: self.is_past_sample,
        })?;
        self.done = rows.end;
        if self.done == block.places.len() {
            self.done = 0;
            self.blocks.pop_front();
        }
        Ok(Some(batch))
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let next = guarded(|| self.next_batch()).transpose();
        if !matches!(next, Some(Ok(_))) {
            self.records = None;
            self.blocks.clear();
        }
        match next {
            Some(Err(RowError::Atypical)) if self.is_whole => {
                Some(Err(invalid!("the input changed while it was read")))
            }
            next => next,
        }
    }
}
