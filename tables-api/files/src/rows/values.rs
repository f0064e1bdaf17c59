//! Single values, between the form that manifests give them and Arrow's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array, StringArray, new_null_array,
};
use arrow_schema::DataType;
use bytes::Bytes;
use iceberg::spec::PrimitiveLiteral;

use crate::PartitionValue;

/// An array of that one value, if it has the type.
pub(super) fn array_of(value: &PartitionValue, data_type: &DataType) -> Option<ArrayRef> {
    use {DataType as D, PartitionValue as V};
    Some(match (data_type, value) {
        (_, V::Null) => new_null_array(data_type, 1),
        (D::Boolean, V::Bool(flag)) => Arc::new(BooleanArray::from(vec![*flag])),
        (D::Int32, V::Integer(n)) => Arc::new(Int32Array::from(vec![i32::try_from(*n).ok()?])),
        (D::Date32, V::Integer(n)) => Arc::new(Date32Array::from(vec![i32::try_from(*n).ok()?])),
        (D::Int64, V::Integer(n)) => Arc::new(Int64Array::from(vec![*n])),
        (D::Float32, V::Float(bits)) => Arc::new(Float32Array::from(vec![f64::from_bits(*bits) as f32])),
        (D::Float64, V::Float(bits)) => Arc::new(Float64Array::from(vec![f64::from_bits(*bits)])),
        (D::Utf8, V::Bytes(bytes)) => Arc::new(StringArray::from(vec![str::from_utf8(bytes).ok()?])),
        (D::Binary, V::Bytes(bytes)) => Arc::new(BinaryArray::from_vec(vec![bytes])),
        (D::FixedSizeBinary(width), V::Bytes(bytes)) if bytes.len() == *width as usize => {
            Arc::new(FixedSizeBinaryArray::try_from_iter([bytes].into_iter()).ok()?)
        }
        (D::Decimal128(precision, scale), V::Bytes(bytes)) if bytes.len() <= 16 => {
            let array = Decimal128Array::from(vec![unscaled(bytes)?])
                .with_precision_and_scale(*precision, *scale)
                .ok()?;
            array.validate_decimal_precision(*precision).ok()?;
            Arc::new(array)
        }
        _ => return None,
    })
}

/// `None` for a type that is not primitive.
pub(super) fn value_at(array: &ArrayRef, row: usize) -> Option<PartitionValue> {
    use {DataType as D, PartitionValue as V};
    let bytes = |bytes: &[u8]| V::Bytes(Bytes::copy_from_slice(bytes));
    Some(match array.data_type() {
        _ if array.is_null(row) => V::Null,
        D::Boolean => V::Bool(array.as_boolean().value(row)),
        D::Int32 => V::Integer(array.as_primitive::<Int32Type>().value(row).into()),
        D::Date32 => V::Integer(array.as_primitive::<Date32Type>().value(row).into()),
        D::Int64 => V::Integer(array.as_primitive::<Int64Type>().value(row)),
        D::Float32 => V::Float(f64::from(array.as_primitive::<Float32Type>().value(row)).to_bits()),
        D::Float64 => V::Float(array.as_primitive::<Float64Type>().value(row).to_bits()),
        D::Utf8 => bytes(array.as_string::<i32>().value(row).as_bytes()),
        D::Binary => bytes(array.as_binary::<i32>().value(row)),
        D::FixedSizeBinary(_) => bytes(array.as_fixed_size_binary().value(row)),
        D::Decimal128(..) => bytes(&array.as_primitive::<Decimal128Type>().value(row).to_be_bytes()),
        _ => return None,
    })
}

pub(super) fn value_of(literal: &PrimitiveLiteral) -> Option<PartitionValue> {
    use {PartitionValue as V, PrimitiveLiteral as L};
    let bytes = |bytes: &[u8]| V::Bytes(Bytes::copy_from_slice(bytes));
    Some(match literal {
        L::Boolean(flag) => V::Bool(*flag),
        L::Int(n) => V::Integer((*n).into()),
        L::Long(n) => V::Integer(*n),
        L::Float(x) => V::Float(f64::from(x.0).to_bits()),
        L::Double(x) => V::Float(x.0.to_bits()),
        L::String(text) => bytes(text.as_bytes()),
        L::Binary(raw) => bytes(raw),
        L::Int128(n) => bytes(&n.to_be_bytes()),
        L::UInt128(n) => bytes(&n.to_be_bytes()),
        L::AboveMax | L::BelowMin => return None,
    })
}

/// Reads big-endian two's complement.
pub(super) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    Some(rest.iter().fold(i128::from(*first as i8), |high, byte| (high << 8) | i128::from(*byte)))
}

/// Big-endian, in as few bytes as keep the sign.
pub(super) fn twos_complement(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes().into_iter().skip((sign_bits as usize - 1) / 8).collect()
}
