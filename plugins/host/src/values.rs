//! Values as JSON, for constants, test vectors and evaluation.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::date32_to_datetime;
use arrow_array::types::{Date32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Float64Array, Int32Array, Int64Array,
    StringArray,
};
use arrow_cast::parse::string_to_datetime;
use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};
use serde_json::Value;

use crate::{Result, ValueType, excerpt, limits};

fn int(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok()
}

fn double(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some("NaN") => Some(f64::NAN),
        Some("Infinity") => Some(f64::INFINITY),
        Some("-Infinity") => Some(f64::NEG_INFINITY),
        _ => value.as_f64(),
    }
}

fn date(value: &Value) -> Option<i32> {
    let Some(text) = value.as_str() else { return int(value) };
    let since_1970 = text.parse::<NaiveDate>().ok()? - DateTime::<Utc>::UNIX_EPOCH.date_naive();
    since_1970.num_days().try_into().ok()
}

fn timestamp(value: &Value) -> Option<i64> {
    let Some(text) = value.as_str() else { return value.as_i64() };
    string_to_datetime(&Utc, text).ok().map(|time| time.timestamp_micros())
}

/// The error is the first value that `read` refuses.
fn collect<'a, A, T>(
    values: &'a [Value],
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<ArrayRef, &'a Value>
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    let mut items = Vec::with_capacity(values.len());
    for value in values {
        items.push(if value.is_null() { None } else { Some(read(value).ok_or(value)?) });
    }
    Ok(Arc::new(items.into_iter().collect::<A>()))
}

/// An error continues a sentence that starts with the argument's name.
pub fn column(kind: ValueType, values: &[Value]) -> Result<ArrayRef, String> {
    let (column, form) = match kind {
        ValueType::Boolean => (collect::<BooleanArray, _>(values, Value::as_bool), "true or false"),
        ValueType::Int => (collect::<Int32Array, _>(values, int), "an int"),
        ValueType::Long => (collect::<Int64Array, _>(values, Value::as_i64), "a long"),
        ValueType::Double => (collect::<Float64Array, _>(values, double), "a double"),
        ValueType::String => (collect::<StringArray, _>(values, Value::as_str), "a string"),
        ValueType::Binary => {
            (collect::<BinaryArray, _>(values, |value| hex::decode(value.as_str()?).ok()), "hexadecimal text")
        }
        ValueType::Date => (collect::<Date32Array, _>(values, date), "a date such as '2024-01-31'"),
        ValueType::Timestamp => {
            (collect::<Int64Array, _>(values, timestamp), "a timestamp such as '2024-01-31 12:00:00'")
        }
    };
    column.map_err(|value| format!("must be {form}, not {}", excerpt(&value.to_string())))
}

/// A column of one row.
pub fn constant(kind: ValueType, value: &Value) -> Result<ArrayRef, String> {
    if value.as_str().is_some_and(|text| text.len() > limits::CONSTANT_BYTES) {
        return Err(format!("is a constant of over {} KiB", limits::CONSTANT_BYTES >> 10));
    }
    column(kind, std::slice::from_ref(value))
}

/// `column` has the Arrow type of `kind`.
pub fn to_json(kind: ValueType, column: &dyn Array) -> Vec<Value> {
    let value = |row: usize| -> Value {
        match kind {
            _ if column.is_null(row) => Value::Null,
            ValueType::Boolean => column.as_boolean().value(row).into(),
            ValueType::Int => column.as_primitive::<Int32Type>().value(row).into(),
            ValueType::Long => column.as_primitive::<Int64Type>().value(row).into(),
            ValueType::Double => match column.as_primitive::<Float64Type>().value(row) {
                number if number.is_finite() => number.into(),
                number if number.is_nan() => "NaN".into(),
                number if number > 0.0 => "Infinity".into(),
                _ => "-Infinity".into(),
            },
            ValueType::String => column.as_string::<i32>().value(row).into(),
            ValueType::Binary => hex::encode(column.as_binary::<i32>().value(row)).into(),
            ValueType::Date => {
                let days = column.as_primitive::<Date32Type>().value(row);
                date32_to_datetime(days).map_or(Value::from(days), |time| time.date().to_string().into())
            }
            ValueType::Timestamp => {
                let micros = column.as_primitive::<Int64Type>().value(row);
                DateTime::from_timestamp_micros(micros).map_or(Value::from(micros), |time| {
                    time.to_rfc3339_opts(SecondsFormat::AutoSi, true).into()
                })
            }
        }
    };
    (0..column.len()).map(value).collect()
}
