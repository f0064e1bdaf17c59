//! Arrow's types beside a table's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};
use iceberg::spec::PrimitiveType;

use crate::time::{MICROS, NANOS, rescale};

/// A value that does not fit is an error, never a null.
pub fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The type of the values, under any dictionary or run-length encoding.
pub fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => unpacked(values),
        DataType::RunEndEncoded(_, values) => unpacked(values.data_type()),
        other => other,
    }
}

fn decimal_of(data_type: &DataType) -> Option<(u32, u32)> {
    use DataType as D;
    match data_type {
        D::Decimal32(precision, scale)
        | D::Decimal64(precision, scale)
        | D::Decimal128(precision, scale)
        | D::Decimal256(precision, scale) => {
            let whole = (i32::from(*precision) - i32::from(*scale)).max(0) as u32;
            let scale = u32::try_from(*scale).unwrap_or(0);
            Some((whole + scale, scale))
        }
        D::UInt64 => Some((20, 0)),
        _ => None,
    }
}

/// The type of a new column.
pub fn natural(field: &Field) -> PrimitiveType {
    use {DataType as D, PrimitiveType as P};
    let data_type = unpacked(field.data_type());
    if let Some((precision @ 1..=38, scale)) = decimal_of(data_type) {
        return P::Decimal { precision, scale };
    }
    match data_type {
        D::Boolean => P::Boolean,
        _ if data_type.is_integer() => P::Long,
        _ if data_type.is_floating() => P::Double,
        D::Date32 | D::Date64 => P::Date,
        D::Time32(_) | D::Time64(_) => P::Time,
        D::Timestamp(_, None) => P::Timestamp,
        D::Timestamp(_, Some(_)) => P::Timestamptz,
        D::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => P::Uuid,
        D::FixedSizeBinary(length @ 1..=16_384) => P::Fixed(*length as u64),
        D::Binary | D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => P::Binary,
        _ => P::String,
    }
}

/// What an existing column becomes in order to hold any value of the input's type.
pub fn widened(existing: PrimitiveType, field: &Field) -> PrimitiveType {
    use {DataType as D, PrimitiveType as P};
    let data_type = unpacked(field.data_type());
    match (existing, data_type, decimal_of(data_type)) {
        (P::Int, D::Int64 | D::UInt32 | D::UInt64, _) => P::Long,
        (P::Float, D::Float64, _) => P::Double,
        (P::Decimal { precision, scale }, _, Some((given, given_scale))) => {
            P::Decimal { precision: (given - given_scale + scale).min(38).max(precision), scale }
        }
        (existing, ..) => existing,
    }
}

/// The array in a column's memory type. `None` if it has to go by way of text, which also names a misfit.
pub fn direct(array: &dyn Array, target: &PrimitiveType) -> Option<ArrayRef> {
    use {DataType as D, PrimitiveType as P};
    let from = array.data_type();
    let is_bytes = matches!(from, D::Binary | D::LargeBinary | D::BinaryView);
    let to = match (from, target) {
        (D::Boolean, P::Boolean) => D::Boolean,
        (_, P::Int) if from.is_integer() => D::Int32,
        (_, P::Long) if from.is_integer() => D::Int64,
        (D::Float16 | D::Float32, P::Float) => D::Float32,
        (_, P::Double) if from.is_floating() => D::Float64,
        (D::Date32, P::Date) => D::Date32,
        (D::Utf8 | D::LargeUtf8 | D::Utf8View, P::String) => D::Utf8,
        // Older writers do not mark their strings.
        (_, P::String) if is_bytes => {
            let bytes = cast(array, &D::LargeBinary).ok()?;
            let texts = bytes.as_binary::<i64>().iter().map(|value| value.map(str::from_utf8).transpose());
            let texts: StringArray = texts.collect::<Result<_, _>>().ok()?;
            return Some(Arc::new(texts));
        }
        (_, P::Binary) if is_bytes => D::Binary,
        (D::FixedSizeBinary(16), P::Uuid) => from.clone(),
        (D::FixedSizeBinary(length), P::Fixed(wanted)) if *length as u64 == *wanted => from.clone(),
        (D::Decimal128(_, given), P::Decimal { precision, scale })
            if i64::from(*given) == i64::from(*scale) =>
        {
            let values = array.as_primitive::<Decimal128Type>();
            values.validate_decimal_precision(*precision as u8).ok()?;
            return Some(Arc::new(values.clone().with_precision_and_scale(*precision as u8, *given).ok()?));
        }
        (D::Time64(unit), P::Time) => {
            let micros = ticks(array, unit, MICROS)?;
            let mut values = micros.as_primitive::<Int64Type>().iter().flatten();
            let is_in_day = values.all(|time| (0..86_400 * MICROS).contains(&time));
            return is_in_day.then(|| Arc::clone(&micros));
        }
        (D::Timestamp(unit, _), P::Timestamp | P::Timestamptz) => return ticks(array, unit, MICROS),
        (D::Timestamp(unit, _), P::TimestampNs | P::TimestamptzNs) => return ticks(array, unit, NANOS),
        _ => return None,
    };
    cast(array, &to).ok()
}

fn ticks(array: &dyn Array, unit: &TimeUnit, to: i64) -> Option<ArrayRef> {
    let from = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => MICROS,
        TimeUnit::Nanosecond => NANOS,
    };
    let ticks = cast(array, &DataType::Int64).ok()?;
    if from == to {
        return Some(ticks);
    }
    let scaled = ticks
        .as_primitive::<Int64Type>()
        .try_unary::<_, Int64Type, ()>(|tick| rescale(tick, from, to).ok_or(()));
    Some(Arc::new(scaled.ok()?))
}
