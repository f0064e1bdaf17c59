//! Whole columns whose values are all spelled the plainest way. This is where a large CSV spends its time.
//!
//! A CSV value that passes here must never be a reason to give its column another type.

use std::sync::Arc;

use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use iceberg::spec::PrimitiveType;

use crate::block::{Cell, Cells, Kind};
use crate::number::{Mark, boolean};
use crate::time::{MICROS, Moment, iso_day};

const POWERS: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// `None` if any value needs a closer look.
pub fn column(cells: Cells<'_>, target: &PrimitiveType, mark: Mark) -> Option<ArrayRef> {
    use PrimitiveType as P;
    let mark = mark.byte();
    let stamp = |text: &[u8], is_zoned: bool| {
        Moment::iso(text).filter(|moment| moment.offset.is_some() == is_zoned)?.ticks(MICROS)
    };
    let array: ArrayRef = match target {
        P::String => Arc::new(strings(cells)?),
        P::Boolean => {
            let (values, nulls) = parse_all(cells, boolean)?;
            Arc::new(BooleanArray::new(BooleanBuffer::from(values), nulls))
        }
        P::Int => Arc::new(primitives::<Int32Type>(cells, |text| i32::try_from(long(text)?).ok())?),
        P::Long => Arc::new(primitives::<Int64Type>(cells, long)?),
        P::Double => Arc::new(primitives::<Float64Type>(cells, |text| double(text, mark))?),
        P::Decimal { precision, scale } => {
            let bound = 10u128.checked_pow(*precision)?;
            let values = primitives::<Decimal128Type>(cells, |text| decimal(text, mark, *scale, bound))?;
            Arc::new(values.with_precision_and_scale(*precision as u8, *scale as i8).ok()?)
        }
        P::Date => Arc::new(primitives::<Date32Type>(cells, iso_day)?),
        P::Timestamp => Arc::new(primitives::<Int64Type>(cells, |text| stamp(text, false))?),
        P::Timestamptz => Arc::new(primitives::<Int64Type>(cells, |text| stamp(text, true))?),
        _ => return None,
    };
    Some(array)
}

fn nulls(cells: Cells<'_>, is_null: impl Fn(Cell) -> bool) -> NullBuffer {
    NullBuffer::new(BooleanBuffer::collect_bool(cells.cells.len(), |row| !is_null(cells.cells[row])))
}

fn parse_all<T: Default>(
    cells: Cells<'_>,
    parse: impl Fn(&[u8]) -> Option<T>,
) -> Option<(Vec<T>, Option<NullBuffer>)> {
    let (bytes, mut has_nulls) = (cells.text.as_bytes(), false);
    let mut values = Vec::with_capacity(cells.cells.len());
    for cell in cells.cells {
        let text = &bytes[cell.range()];
        values.push(if !text.is_empty() && !matches!(cell.kind, Kind::Bytes) {
            parse(text)?
        } else if matches!(cell.kind, Kind::Absent | Kind::Null | Kind::Field) {
            has_nulls = true;
            T::default()
        } else {
            return None;
        });
    }
    Some((values, has_nulls.then(|| nulls(cells, |cell| cell.range().is_empty()))))
}

fn primitives<T: ArrowPrimitiveType>(
    cells: Cells<'_>,
    parse: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<PrimitiveArray<T>> {
    let (values, nulls) = parse_all(cells, parse)?;
    Some(PrimitiveArray::new(values.into(), nulls))
}

fn strings(cells: Cells<'_>) -> Option<StringArray> {
    let offsets = OffsetBuffer::<i32>::from_lengths(cells.cells.iter().map(|cell| cell.range().len()));
    let (bytes, mut has_nulls) = (cells.text.as_bytes(), false);
    let mut values: Vec<u8> = Vec::with_capacity(offsets[cells.cells.len()] as usize);
    for cell in cells.cells {
        values.extend_from_slice(&bytes[cell.range()]);
        has_nulls |= cell.is_null();
    }
    StringArray::try_new(offsets, Buffer::from_vec(values), has_nulls.then(|| nulls(cells, Cell::is_null)))
        .ok()
}

/// A sign, digits with no leading zero, and perhaps a mark with more digits.
struct Digits {
    is_negative: bool,
    /// Without the mark. It has wrapped if there are more than 19.
    value: u64,
    count: usize,
    scale: usize,
}

#[inline(always)]
fn digits(text: &[u8], mark: u8) -> Option<Digits> {
    let is_negative = text.first() == Some(&b'-');
    let text = &text[usize::from(is_negative)..];
    let (mut value, mut whole) = (0u64, text.len());
    for (at, byte) in text.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit < 10 {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit));
        } else if *byte == mark && whole == text.len() && at + 1 < text.len() {
            whole = at;
        } else {
            return None;
        }
    }
    if whole == 0 || (whole > 1 && text[0] == b'0') {
        return None;
    }
    let scale = text.len().saturating_sub(whole + 1);
    Some(Digits { is_negative, value, count: whole + scale, scale })
}

#[inline]
fn long(text: &[u8]) -> Option<i64> {
    let number = digits(text, b'.').filter(|number| number.scale == 0 && number.count <= 19)?;
    let value = i64::try_from(number.value).ok()?;
    Some(if number.is_negative { -value } else { value })
}

#[inline]
fn double(text: &[u8], mark: u8) -> Option<f64> {
    let number = digits(text, mark)?;
    if number.count <= 15 {
        // Both are exact, so the quotient is the nearest double.
        let value = number.value as i64 as f64 / POWERS[number.scale];
        return Some(if number.is_negative { -value } else { value });
    }
    if number.scale == 0 || number.count > 100 {
        return None;
    }
    str::from_utf8(text).ok()?.parse().ok()
}

#[inline]
fn decimal(text: &[u8], mark: u8, scale: u32, bound: u128) -> Option<i128> {
    let number = digits(text, mark).filter(|number| number.count <= 19)?;
    let factor = 10u64.checked_pow(scale.checked_sub(number.scale as u32)?)?;
    let value = u128::from(number.value) * u128::from(factor);
    (value < bound).then(|| if number.is_negative { -(value as i128) } else { value as i128 })
}
