//! Proves from a column's statistics that a transform of it has one value in a whole file.

use arrow_schema::DataType;
use iceberg::spec::{PrimitiveType, Transform};

use super::statistics::{Statistics, ordered};
use crate::PartitionValue;
use crate::rows::transform::BoundTerm;
use crate::rows::values::{array_of, value_at};

/// What holds for every row.
#[derive(Debug)]
pub(super) enum Known {
    Value(PartitionValue),
    /// None is null. The ends need not be values of the column.
    Between(PartitionValue, PartitionValue),
    /// With the reason.
    Nothing(&'static str),
}

impl Known {
    pub fn from_statistics(primitive: &PrimitiveType, statistics: &Statistics) -> Self {
        let is_float = matches!(primitive, PrimitiveType::Float | PrimitiveType::Double);
        match (statistics.nulls, &statistics.ends) {
            _ if statistics.is_all_null() => Self::Value(PartitionValue::Null),
            (None, _) => Self::Nothing("the file does not count its nulls"),
            (Some(1..), _) => Self::Nothing("it holds both nulls and values"),
            (_, None) => Self::Nothing("the file has no usable minimum and maximum for it"),
            _ if is_float => Self::Nothing("its minimum and maximum may hide a NaN"),
            (_, Some(ends)) if ends.lower == ends.upper => Self::Value(ends.lower.clone()),
            (_, Some(ends)) => Self::Between(ends.lower.clone(), ends.upper.clone()),
        }
    }

    /// The one value of `term`, or why there may be several. `data_type` is that of its column.
    pub fn transformed(
        &self,
        term: &BoundTerm,
        transform: Transform,
        data_type: &DataType,
    ) -> Result<PartitionValue, &'static str> {
        let apply = |value: &PartitionValue| {
            let result = array_of(value, data_type).and_then(|value| term.apply(value).ok());
            result.and_then(|result| value_at(&result, 0)).ok_or("the transform does not apply to its values")
        };
        match self {
            Self::Nothing(reason) => Err(*reason),
            Self::Value(value) => apply(value),
            // Every other transform keeps the order, so what lies between equal ends is equal too.
            Self::Between(..) if matches!(transform, Transform::Bucket(_)) => {
                Err("it holds several values, which may lie in any bucket")
            }
            Self::Between(lower, upper) => {
                let first = apply(lower)?;
                if first == apply(upper)? { Ok(first) } else { Err("its values span partitions") }
            }
        }
    }
}

/// Whether the statistics speak against every row holding `constant`.
pub(super) fn contradict(
    primitive: &PrimitiveType,
    statistics: &Statistics,
    constant: &PartitionValue,
) -> bool {
    let Some(value) = ordered(primitive, constant) else {
        return statistics.ends.is_some() || (statistics.nulls.is_some() && !statistics.is_all_null());
    };
    let differs = statistics.ends.as_ref().is_some_and(|ends| {
        match (ordered(primitive, &ends.lower), ordered(primitive, &ends.upper)) {
            (Some(lower), Some(upper)) if ends.are_cut => value < lower || value > upper,
            (Some(lower), Some(upper)) => value != lower || value != upper,
            _ => false,
        }
    });
    differs || statistics.nulls.is_some_and(|nulls| nulls > 0)
}
