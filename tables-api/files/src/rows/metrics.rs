//! A file's column metrics. Engines skip files by them, so one that is in doubt is left out.

use std::str::FromStr;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use bytes::Bytes;
use iceberg::spec::PrimitiveType;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::values::{twos_complement, unscaled};
use crate::Metrics;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    None,
    Counts,
    Truncate(usize),
    Full,
}

impl FromStr for Mode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Full),
            _ => {
                let length = text.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'));
                length
                    .and_then(|length| length.parse::<usize>().ok())
                    .filter(|n| *n > 0)
                    .map(Self::Truncate)
                    .ok_or(())
            }
        }
    }
}

/// A primitive column.
#[derive(Clone)]
pub(super) struct Leaf {
    /// The members of a variant have none, and so no metrics.
    pub id: Option<i32>,
    pub primitive: PrimitiveType,
    /// Under a list or a map.
    pub repeated: bool,
    pub mode: Mode,
}

impl Leaf {
    pub fn counts_nans(&self) -> bool {
        !self.repeated && matches!(self.primitive, PrimitiveType::Float | PrimitiveType::Double)
    }

    /// The characters or bytes that a bound may have; none if the column gets no bounds.
    pub fn bound_length(&self) -> Option<usize> {
        // Engines disagree about the order of UUIDs.
        if self.repeated || self.primitive == PrimitiveType::Uuid {
            return None;
        }
        match self.mode {
            Mode::None | Mode::Counts => None,
            Mode::Truncate(length) => Some(length),
            Mode::Full => Some(usize::MAX),
        }
    }

    /// How many leading bytes of a string of bytes its bounds can need.
    pub fn bound_bytes(&self) -> usize {
        match (&self.primitive, self.bound_length()) {
            (PrimitiveType::String, Some(length)) => length.saturating_mul(4),
            (PrimitiveType::Binary, Some(length)) => length,
            (PrimitiveType::Fixed(length), Some(_)) => *length as usize,
            _ => 0,
        }
    }
}

pub(super) struct Collector {
    leaves: Vec<Leaf>,
    /// One count for each float column outside lists and maps, in schema order. Parquet's
    /// statistics have none.
    nans: Vec<i64>,
}

impl Collector {
    pub fn new(leaves: Vec<Leaf>) -> Self {
        let floats = leaves.iter().filter(|leaf| leaf.counts_nans()).count();
        Self { leaves, nans: vec![0; floats] }
    }

    pub fn count_nans(&mut self, columns: &[ArrayRef]) {
        let mut counts = Vec::with_capacity(self.nans.len());
        count_nans(columns, &[], &mut counts);
        for (total, count) in self.nans.iter_mut().zip(counts) {
            *total += count as i64;
        }
    }

    pub fn metrics(&self, groups: &[RowGroupMetaData]) -> Metrics {
        let mut metrics = Metrics::default();
        let mut nans = self.nans.iter().copied();
        for (index, leaf) in self.leaves.iter().enumerate() {
            let Some(id) = leaf.id else { continue };
            let nan_count = if leaf.counts_nans() { nans.next() } else { None };
            let chunks: Vec<_> = groups.iter().filter_map(|group| group.columns().get(index)).collect();
            metrics.column_sizes.push((id, chunks.iter().map(|chunk| chunk.compressed_size()).sum()));
            if leaf.mode == Mode::None {
                continue;
            }
            metrics.value_counts.push((id, chunks.iter().map(|chunk| chunk.num_values()).sum()));
            if leaf.repeated {
                continue;
            }
            let nulls: Option<i64> = chunks.iter().copied().map(null_count).sum();
            metrics.null_value_counts.extend(nulls.map(|count| (id, count)));
            metrics.nan_value_counts.extend(nan_count.map(|count| (id, count)));
            metrics.lower_bounds.extend(bound(leaf, &chunks, Side::Lower).map(|bytes| (id, bytes)));
            metrics.upper_bounds.extend(bound(leaf, &chunks, Side::Upper).map(|bytes| (id, bytes)));
        }
        metrics
    }
}

fn count_nans(columns: &[ArrayRef], parents: &[&ArrayRef], counts: &mut Vec<usize>) {
    for column in columns {
        // The slots of a null struct hold leftovers, which are not written.
        let present = |row: usize| column.is_valid(row) && parents.iter().all(|parent| parent.is_valid(row));
        if let Some(floats) = column.as_primitive_opt::<Float32Type>() {
            counts.push(
                floats.values().iter().enumerate().filter(|(row, x)| x.is_nan() && present(*row)).count(),
            );
        } else if let Some(floats) = column.as_primitive_opt::<Float64Type>() {
            counts.push(
                floats.values().iter().enumerate().filter(|(row, x)| x.is_nan() && present(*row)).count(),
            );
        } else if let Some(inner) = column.as_struct_opt() {
            let mut parents = parents.to_vec();
            parents.push(column);
            count_nans(inner.columns(), &parents, counts);
        }
    }
}

pub(super) fn null_count(chunk: &ColumnChunkMetaData) -> Option<i64> {
    i64::try_from(chunk.statistics()?.null_count_opt()?).ok()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Lower,
    Upper,
}

impl Side {
    fn of<T>(self, statistics: &ValueStatistics<T>) -> Option<&T> {
        match self {
            Self::Lower => statistics.min_opt(),
            Self::Upper => statistics.max_opt(),
        }
    }
}

/// A statistic in a form that sorts as the column's values do.
#[derive(PartialEq, PartialOrd)]
pub(super) enum Value<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

fn bound(leaf: &Leaf, chunks: &[&ColumnChunkMetaData], side: Side) -> Option<Bytes> {
    let length = leaf.bound_length()?;
    encode(&leaf.primitive, extreme(&leaf.primitive, chunks, side)?, side, length).map(Bytes::from)
}

/// None unless every chunk that holds a value has the statistic.
pub(super) fn extreme<'a>(
    primitive: &PrimitiveType,
    chunks: &[&'a ColumnChunkMetaData],
    side: Side,
) -> Option<Value<'a>> {
    let mut extreme: Option<Value<'a>> = None;
    for &chunk in chunks {
        if null_count(chunk) == Some(chunk.num_values()) {
            continue;
        }
        let value = statistic(primitive, chunk.statistics()?, side)?;
        if extreme
            .as_ref()
            .is_none_or(|known| if side == Side::Lower { value < *known } else { value > *known })
        {
            extreme = Some(value);
        }
    }
    extreme
}

fn statistic<'a>(primitive: &PrimitiveType, statistics: &'a Statistics, side: Side) -> Option<Value<'a>> {
    let value = match statistics {
        Statistics::Boolean(values) => Value::Integer(i128::from(*side.of(values)?)),
        Statistics::Int32(values) => Value::Integer(i128::from(*side.of(values)?)),
        Statistics::Int64(values) => Value::Integer(i128::from(*side.of(values)?)),
        Statistics::Float(values) => Value::Float(f64::from(*side.of(values)?)),
        Statistics::Double(values) => Value::Float(*side.of(values)?),
        Statistics::ByteArray(values) => Value::Bytes(side.of(values)?.data()),
        Statistics::FixedLenByteArray(values) => Value::Bytes(side.of(values)?.data()),
        Statistics::Int96(_) => return None,
    };
    match (primitive, value) {
        (_, Value::Float(float)) if float.is_nan() => None,
        (PrimitiveType::Decimal { .. }, Value::Bytes(bytes)) => unscaled(bytes).map(Value::Integer),
        (_, value) => Some(value),
    }
}

/// Iceberg's single-value form.
pub(super) fn encode(
    primitive: &PrimitiveType,
    value: Value<'_>,
    side: Side,
    length: usize,
) -> Option<Vec<u8>> {
    use PrimitiveType as P;
    // Parquet's comparison takes the two zeros as equal, while Iceberg sorts -0 first.
    let zero: f64 = if side == Side::Lower { -0.0 } else { 0.0 };
    let widened = |float: f64| if float == 0.0 { zero } else { float };
    Some(match (primitive, value) {
        (P::Boolean, Value::Integer(value)) => vec![u8::from(value != 0)],
        (P::Int | P::Date, Value::Integer(value)) => i32::try_from(value).ok()?.to_le_bytes().to_vec(),
        (P::Decimal { .. }, Value::Integer(value)) => twos_complement(value),
        (_, Value::Integer(value)) => i64::try_from(value).ok()?.to_le_bytes().to_vec(),
        (P::Float, Value::Float(value)) => (widened(value) as f32).to_le_bytes().to_vec(),
        (_, Value::Float(value)) => widened(value).to_le_bytes().to_vec(),
        (P::String, Value::Bytes(bytes)) => {
            truncate_text(str::from_utf8(bytes).ok()?, side, length)?.into_bytes()
        }
        (P::Binary, Value::Bytes(bytes)) => truncate_bytes(bytes, side, length)?,
        (_, Value::Bytes(bytes)) => bytes.to_vec(),
    })
}

fn truncate_text(text: &str, side: Side, length: usize) -> Option<String> {
    let mut kept: String = text.chars().take(length).collect();
    if side == Side::Lower || kept.len() == text.len() {
        return Some(kept);
    }
    loop {
        // A range of characters steps over the surrogates.
        if let Some(next) = (kept.pop()?..=char::MAX).nth(1) {
            kept.push(next);
            return Some(kept);
        }
    }
}

fn truncate_bytes(bytes: &[u8], side: Side, length: usize) -> Option<Vec<u8>> {
    let mut kept: Vec<u8> = bytes.iter().copied().take(length).collect();
    if side == Side::Lower || kept.len() == bytes.len() {
        return Some(kept);
    }
    loop {
        if let Some(next) = kept.pop()?.checked_add(1) {
            kept.push(next);
            return Some(kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_truncated_upper_bound_is_rounded_up_or_left_out() {
        let upper = |text: &str| truncate_text(text, Side::Upper, 2);
        assert_eq!(upper("éé").as_deref(), Some("éé"));
        assert_eq!(upper("ééa").as_deref(), Some("éê"));
        assert_eq!(upper("a\u{D7FF}a").as_deref(), Some("a\u{E000}"));
        assert_eq!(upper("a\u{10FFFF}a").as_deref(), Some("b"));
        assert_eq!(upper("\u{10FFFF}\u{10FFFF}a"), None);
        assert_eq!(truncate_bytes(&[1, 255, 0], Side::Upper, 2), Some(vec![2]));
        assert_eq!(truncate_bytes(&[255, 255, 0], Side::Upper, 2), None);
    }

    #[test]
    fn decimals_take_the_fewest_bytes_that_keep_their_sign() {
        let expected = [vec![0u8], vec![127], vec![0, 128], vec![255], vec![128], vec![255, 127]];
        assert_eq!([0, 127, 128, -1, -128, -129].map(twos_complement), expected);
    }
}
