//! What is certain about the values of a primitive column, and the metrics that follow from it.

use bytes::Bytes;
use iceberg::spec::PrimitiveType;

use crate::rows::metrics::{Leaf, Mode, Side, Value, encode};
use crate::rows::values::unscaled;
use crate::{Metrics, PartitionValue};

#[derive(Default)]
pub(super) struct Statistics {
    pub size: Option<i64>,
    /// Nulls included.
    pub values: Option<i64>,
    /// Those of the structs around it included. Unknown under a list or a map.
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub ends: Option<Ends>,
}

/// Every value that is neither null nor NaN lies between these.
pub(super) struct Ends {
    pub lower: PartitionValue,
    pub upper: PartitionValue,
    /// They may be shortened forms of longer values.
    pub are_cut: bool,
}

impl Ends {
    /// None if they are out of order, or if one is NaN.
    pub fn new(primitive: &PrimitiveType, lower: PartitionValue, upper: PartitionValue) -> Option<Self> {
        let are_in_order = ordered(primitive, &lower)? <= ordered(primitive, &upper)?;
        are_in_order.then_some(Self { lower, upper, are_cut: false })
    }
}

impl Statistics {
    pub fn of_constant(value: &PartitionValue, rows: i64) -> Self {
        let is_null = *value == PartitionValue::Null;
        let is_nan = matches!(value, PartitionValue::Float(bits) if f64::from_bits(*bits).is_nan());
        let ends = Ends { lower: value.clone(), upper: value.clone(), are_cut: false };
        Self {
            size: None,
            values: Some(rows),
            nulls: Some(if is_null { rows } else { 0 }),
            nans: Some(if is_nan { rows } else { 0 }),
            ends: (!is_null && !is_nan).then_some(ends),
        }
    }

    pub fn is_all_null(&self) -> bool {
        self.nulls.is_some() && self.nulls == self.values
    }

    /// Adds as much as the mode of the table's column allows.
    pub fn add_to(&self, metrics: &mut Metrics, leaf: &Leaf) {
        let Some(id) = leaf.id else { return };
        let keyed = |count: Option<i64>| count.map(|count| (id, count));
        metrics.column_sizes.extend(keyed(self.size));
        if leaf.mode == Mode::None {
            return;
        }
        metrics.value_counts.extend(keyed(self.values));
        metrics.null_value_counts.extend(keyed(self.nulls));
        metrics.nan_value_counts.extend(keyed(self.nans.filter(|_| leaf.counts_nans())));
        let (Some(ends), Some(length)) = (&self.ends, leaf.bound_length()) else { return };
        let bound = |end: &PartitionValue, side: Side| {
            let bytes = encode(&leaf.primitive, ordered(&leaf.primitive, end)?, side, length)?;
            Some((id, Bytes::from(bytes)))
        };
        metrics.lower_bounds.extend(bound(&ends.lower, Side::Lower));
        metrics.upper_bounds.extend(bound(&ends.upper, Side::Upper));
    }
}

/// The value in a form that sorts as its column does.
pub(super) fn ordered<'a>(primitive: &PrimitiveType, value: &'a PartitionValue) -> Option<Value<'a>> {
    Some(match (primitive, value) {
        (_, PartitionValue::Null) => return None,
        (_, PartitionValue::Bool(flag)) => Value::Integer(i128::from(*flag)),
        (_, PartitionValue::Integer(number)) => Value::Integer(i128::from(*number)),
        (_, PartitionValue::Float(bits)) => Value::Float(f64::from_bits(*bits)),
        (PrimitiveType::Decimal { .. }, PartitionValue::Bytes(bytes)) => Value::Integer(unscaled(bytes)?),
        (_, PartitionValue::Bytes(bytes)) => Value::Bytes(&bytes[..]),
    })
}

/// The reverse of `ordered`.
pub(super) fn owned(primitive: &PrimitiveType, value: Value<'_>) -> Option<PartitionValue> {
    let bytes = |bytes: &[u8]| PartitionValue::Bytes(Bytes::copy_from_slice(bytes));
    Some(match (primitive, value) {
        (PrimitiveType::Boolean, Value::Integer(number)) => PartitionValue::Bool(number != 0),
        (PrimitiveType::Decimal { .. }, Value::Integer(number)) => bytes(&number.to_be_bytes()),
        (_, Value::Integer(number)) => PartitionValue::Integer(i64::try_from(number).ok()?),
        (_, Value::Float(number)) => PartitionValue::Float(number.to_bits()),
        (_, Value::Bytes(value)) => bytes(value),
    })
}
