//! Sort keys: bytes that compare as the rows should, by partition, by the table's key, and then by sort order
//! or z-order.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, SortOptions};
use arrow_select::take::take;
use rayon::prelude::*;

use super::transform::BoundTerm;
use super::{Input, Layout, Selection, Term, unsupported};
use crate::Result;

/// Z-order interleaves ranks and not raw values, so that a skewed column gets its share of the bits.
const RANK_BITS: usize = 16;
const SAMPLED_ROWS: u64 = 4096;
const SAMPLED_BYTES: usize = 128;

#[derive(Debug, Clone)]
pub struct SortKey {
    pub term: Term,
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, Default)]
pub enum Order {
    #[default]
    AsWritten,
    Sorted(Vec<SortKey>),
    ZOrder(Vec<Term>),
}

fn converter(types: impl IntoIterator<Item = SortField>) -> Result<RowConverter> {
    RowConverter::new(types.into_iter().collect()).map_err(unsupported)
}

/// Some terms of a batch, as bytes that compare in order.
pub(super) struct Terms {
    terms: Vec<BoundTerm>,
    converter: RowConverter,
}

impl Terms {
    pub fn ascending(layout: &Layout, terms: &[Term]) -> Result<Self> {
        let terms = terms.iter().map(|term| BoundTerm::new(term, &layout.written));
        let terms: Vec<_> = terms.collect::<Result<_>>()?;
        Ok(Self { converter: converter(terms.iter().map(|term| SortField::new(term.result_type())))?, terms })
    }

    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.terms.iter().map(|term| term.values(batch)).collect()
    }

    pub fn encode(&self, values: &[ArrayRef]) -> Result<Rows> {
        self.converter.convert_columns(values).map_err(unsupported)
    }
}

/// One column of a z-order, with a sorted sample of its values.
struct Axis {
    term: Terms,
    sample: Vec<Box<[u8]>>,
}

impl Axis {
    fn new(layout: &Layout, term: &Term, inputs: &[Input]) -> Result<Self> {
        let source = std::iter::once(layout.schema.clone());
        let selection = Selection::new(source, &[term.source_id], &layout.properties)?;
        let term = Terms::ascending(layout, std::slice::from_ref(term))?;
        let mut starts = vec![0u64];
        inputs
            .iter()
            .for_each(|input| starts.push(starts[starts.len() - 1] + input.live_rows().max(0) as u64));
        let stride = (starts[inputs.len()] / SAMPLED_ROWS).max(1);
        let sample_of = |(input, start): (&Input, &u64)| {
            let mut sample = Vec::new();
            // A file that cannot be read is refused when its turn comes.
            let _ = selection.visit(&input.file, |first, columns| {
                let is_drawn = |row: &u32| scatter(start + first + u64::from(*row)).is_multiple_of(stride);
                let rows: UInt32Array = (0..columns[0].len() as u32).filter(is_drawn).collect();
                let drawn = term.terms[0].apply(take(&columns[0], &rows, None).map_err(unsupported)?)?;
                sample.extend(term.encode(&[drawn])?.iter().map(|value| Box::from(cut(value.data()))));
                Ok(())
            });
            sample
        };
        let mut sample: Vec<Box<[u8]>> = inputs.par_iter().zip(&starts).flat_map_iter(sample_of).collect();
        sample.sort_unstable();
        Ok(Self { term, sample })
    }

    fn rank(&self, value: &[u8]) -> usize {
        let below = self.sample.partition_point(|drawn| **drawn < *cut(value));
        (below << RANK_BITS) / (self.sample.len() + 1)
    }
}

fn cut(value: &[u8]) -> &[u8] {
    &value[..value.len().min(SAMPLED_BYTES)]
}

/// Every n-th row would miss the values of a column that repeats with that period.
fn scatter(row: u64) -> u64 {
    row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24
}

pub(super) struct Keys {
    terms: Terms,
    axes: Vec<Axis>,
}

impl Keys {
    /// Without the layout's key, which the rows need not hold yet.
    pub fn ascending(layout: &Layout, terms: &[Term]) -> Result<Self> {
        Ok(Self { terms: Terms::ascending(layout, terms)?, axes: Vec::new() })
    }

    /// `None` if the rows may stay in the order in which they come.
    pub fn new(layout: &Layout, partition: &[Term], order: &Order, inputs: &[Input]) -> Result<Option<Self>> {
        let mut terms: Vec<_> = partition.to_vec();
        terms.extend(layout.key.as_ref().map(|key| key.term()));
        let (mut options, mut axes) = (BTreeMap::new(), Vec::new());
        match order {
            Order::AsWritten => {}
            Order::Sorted(keys) => {
                for SortKey { term, is_descending, nulls_first } in keys {
                    let direction = SortOptions { descending: *is_descending, nulls_first: *nulls_first };
                    options.insert(terms.len(), direction);
                    terms.push(term.clone());
                }
            }
            Order::ZOrder(columns) => {
                axes = columns.iter().map(|term| Axis::new(layout, term, inputs)).collect::<Result<_>>()?;
            }
        }
        if terms.is_empty() && axes.is_empty() {
            return Ok(None);
        }
        let Terms { terms, .. } = Terms::ascending(layout, &terms)?;
        let fields = terms.iter().enumerate().map(|(position, term)| {
            SortField::new_with_options(
                term.result_type(),
                options.get(&position).copied().unwrap_or_default(),
            )
        });
        let curve = DataType::FixedSizeBinary((axes.len() * RANK_BITS / 8) as i32);
        let converter = converter(fields.chain((!axes.is_empty()).then(|| SortField::new(curve))))?;
        Ok(Some(Self { terms: Terms { terms, converter }, axes }))
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<BinaryArray> {
        let mut values = self.terms.values(batch)?;
        if !self.axes.is_empty() {
            values.push(self.curve(batch)?);
        }
        self.terms.encode(&values)?.try_into_binary().map_err(unsupported)
    }

    fn curve(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let width = self.axes.len() * RANK_BITS / 8;
        let mut points = vec![0u8; width * batch.num_rows()];
        for (dimension, axis) in self.axes.iter().enumerate() {
            let values = axis.term.encode(&axis.term.values(batch)?)?;
            for (value, point) in values.iter().zip(points.chunks_exact_mut(width)) {
                let rank = axis.rank(value.data());
                for bit in 0..RANK_BITS {
                    let at = bit * self.axes.len() + dimension;
                    point[at / 8] |= ((rank >> (RANK_BITS - 1 - bit)) as u8 & 1) << (7 - at % 8);
                }
            }
        }
        Ok(Arc::new(FixedSizeBinaryArray::try_new(width as i32, points.into(), None).map_err(unsupported)?))
    }
}
