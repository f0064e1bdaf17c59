//! Keys and cursors as bytes. Files of deleted keys hold these, so the forms are fixed, and survive a widening.

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, StringArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use nunatak_files::Result;

use super::unsupported;

enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a [i128]),
    Text(&'a StringArray),
    Binary(&'a BinaryArray),
    Fixed(&'a FixedSizeBinaryArray),
}

pub struct Encoder<'a> {
    values: Values<'a>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Encoder<'a> {
    pub fn new(array: &'a ArrayRef) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int32 => Values::Int(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Values::Int(array.as_primitive::<Date32Type>().values()),
            DataType::Int64 => Values::Long(array.as_primitive::<Int64Type>().values()),
            DataType::Float32 => Values::Float(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Values::Double(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => Values::Decimal(array.as_primitive::<Decimal128Type>().values()),
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Binary => Values::Binary(array.as_binary()),
            DataType::FixedSizeBinary(_) => Values::Fixed(array.as_fixed_size_binary()),
            other => return Err(unsupported(format!("a key or a cursor of type {other}"))),
        };
        Ok(Self { values, nulls: array.nulls().filter(|nulls| nulls.null_count() > 0) })
    }

    /// Appends bytes that compare as the values do, with null lowest.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return out.push(0);
        }
        out.push(1);
        let integer = |value: i64| (value ^ i64::MIN).to_be_bytes();
        let float = |bits: u64| (if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes();
        match &self.values {
            Values::Boolean(values) => out.push(values.value(row).into()),
            Values::Int(values) => out.extend(integer(values[row].into())),
            Values::Long(values) => out.extend(integer(values[row])),
            Values::Float(values) => out.extend(float(f64::from(values[row]).to_bits())),
            Values::Double(values) => out.extend(float(values[row].to_bits())),
            Values::Decimal(values) => out.extend((values[row] ^ i128::MIN).to_be_bytes()),
            Values::Text(values) => out.extend(values.value(row).as_bytes()),
            Values::Binary(values) => out.extend(values.value(row)),
            Values::Fixed(values) => out.extend(values.value(row)),
        }
    }

    pub fn encoded(&self, row: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(row, &mut bytes);
        bytes
    }

    /// The rows with the least and the greatest value, where that is cheap to tell.
    pub fn extreme_rows(&self) -> Option<[usize; 2]> {
        fn of<T: Ord>(values: &[T]) -> Option<[usize; 2]> {
            let row_of = |wanted: &T| values.iter().position(|value| value == wanted);
            Some([row_of(values.iter().min()?)?, row_of(values.iter().max()?)?])
        }
        match &self.values {
            Values::Int(values) if self.nulls.is_none() => of(values),
            Values::Long(values) if self.nulls.is_none() => of(values),
            _ => None,
        }
    }

    /// The value as a manifest bounds it, if its type has bounds that engines agree on.
    pub fn bound(&self, row: usize) -> Option<Vec<u8>> {
        Some(match &self.values {
            Values::Int(values) => values[row].to_le_bytes().into(),
            Values::Long(values) => values[row].to_le_bytes().into(),
            Values::Decimal(values) => values[row].to_be_bytes().into(),
            Values::Text(values) => values.value(row).into(),
            Values::Binary(values) => values.value(row).into(),
            _ => return None,
        })
    }
}

/// The keys and the cursors of some rows.
pub struct Versions<'a> {
    pub key: Vec<Encoder<'a>>,
    cursor: Option<Encoder<'a>>,
}

impl<'a> Versions<'a> {
    pub fn new(key: impl Iterator<Item = &'a ArrayRef>, cursor: Option<&'a ArrayRef>) -> Result<Self> {
        Ok(Self {
            key: key.map(Encoder::new).collect::<Result<_>>()?,
            cursor: cursor.map(Encoder::new).transpose()?,
        })
    }

    /// Equal for equal keys only.
    #[inline]
    pub fn key<'b>(&self, row: usize, out: &'b mut Vec<u8>) -> &'b [u8] {
        out.clear();
        for column in &self.key {
            let start = out.len();
            column.write(row, out);
            if self.key.len() > 1 {
                out.extend(((out.len() - start) as u32).to_be_bytes());
            }
        }
        out
    }

    /// Empty without a cursor, so that all versions tie.
    pub fn cursor<'b>(&self, row: usize, out: &'b mut Vec<u8>) -> &'b [u8] {
        out.clear();
        self.cursor.iter().for_each(|cursor| cursor.write(row, out));
        out
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Float64Array, Int32Array, Int64Array};

    use super::*;

    fn keys(columns: &[ArrayRef]) -> Vec<Vec<u8>> {
        let versions = Versions::new(columns.iter(), None).unwrap();
        (0..columns[0].len()).map(|row| versions.key(row, &mut Vec::new()).to_vec()).collect()
    }

    #[test]
    fn values_keep_their_order_and_their_stored_form_when_widened() {
        let narrow = keys(&[Arc::new(Int32Array::from(vec![None, Some(-2), Some(0), Some(258)]))]);
        assert_eq!(narrow, keys(&[Arc::new(Int64Array::from(vec![None, Some(-2), Some(0), Some(258)]))]));
        assert_eq!(narrow[3], [1, 0x80, 0, 0, 0, 0, 0, 1, 2]);
        assert!(narrow.is_sorted());
        assert!(
            keys(&[Arc::new(Float64Array::from(vec![f64::MIN, -0.5, 0.0, 0.5, f64::INFINITY]))]).is_sorted()
        );
    }

    #[test]
    fn the_parts_of_a_key_do_not_run_together() {
        let column = |values: [&str; 2]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
        let both = keys(&[column(["a\u{1}", "a"]), column(["b", "\u{1}b"])]);
        assert_ne!(both[0], both[1]);
    }
}
