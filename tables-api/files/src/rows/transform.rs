//! Iceberg's transforms, on whole columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, RecordBatch, new_null_array};
use arrow_schema::DataType;
use chrono::{Datelike, NaiveDate};
use iceberg::spec::{PrimitiveType, Transform};
use iceberg::transform::create_transform_function;

use super::columns::{Column, LeafPath};
use super::values::twos_complement;
use super::{decode, unsupported};
use crate::Result;

const MICROS_PER_HOUR: i64 = 3_600_000_000;

/// A transform of a column, as a partition spec or a sort order names it.
#[derive(Debug, Clone)]
pub struct Term {
    pub source_id: i32,
    pub transform: String,
}

pub(super) struct BoundTerm {
    transform: Transform,
    /// `None` for `void`, whose column may be gone.
    source: Option<LeafPath>,
}

impl BoundTerm {
    pub fn new(term: &Term, columns: &[Column]) -> Result<Self> {
        match term.transform.parse() {
            Ok(Transform::Unknown) | Err(_) => Err(unsupported(format!("the transform {}", term.transform))),
            Ok(Transform::Void) => Ok(Self { transform: Transform::Void, source: None }),
            Ok(transform) => Ok(Self { transform, source: Some(LeafPath::find(columns, term.source_id)?) }),
        }
    }

    pub fn result_type(&self) -> DataType {
        match (&self.source, self.transform) {
            (Some(source), Transform::Identity | Transform::Truncate(_)) => source.data_type.clone(),
            _ => DataType::Int32,
        }
    }

    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match &self.source {
            Some(source) => self.apply(source.values(batch)?),
            None => self.apply(new_null_array(&DataType::Int32, batch.num_rows())),
        }
    }

    /// `values` are those of the source column.
    pub fn apply(&self, values: ArrayRef) -> Result<ArrayRef> {
        let Some(source) = &self.source else { return Ok(new_null_array(&DataType::Int32, values.len())) };
        let is_nanos = matches!(source.primitive, PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs);
        let values: ArrayRef = match (self.transform, values.data_type()) {
            (Transform::Identity, _) => return Ok(values),
            (Transform::Bucket(_), DataType::Decimal128(..)) => {
                let unscaled = values.as_primitive::<Decimal128Type>().iter();
                Arc::new(unscaled.map(|value| value.map(twos_complement)).collect::<BinaryArray>())
            }
            _ if is_nanos => {
                let micros: Int64Array = values.as_primitive::<Int64Type>().unary(|n| n.div_euclid(1000));
                Arc::new(micros)
            }
            _ => values,
        };
        match self.transform {
            Transform::Bucket(_) | Transform::Truncate(_) => decode(|| {
                let function = create_transform_function(&self.transform).map_err(unsupported)?;
                let result = function.transform(values).map_err(unsupported)?;
                arrow_cast::cast(&result, &self.result_type()).map_err(unsupported)
            }),
            // The library's own puts some times before 1970 on the wrong day.
            _ => self.periods(&values),
        }
    }

    fn periods(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let hours: Int64Array = match values.data_type() {
            DataType::Date32 => values.as_primitive::<Date32Type>().unary(|days| i64::from(days) * 24),
            DataType::Int64 => values.as_primitive::<Int64Type>().unary(|n| n.div_euclid(MICROS_PER_HOUR)),
            other => return Err(unsupported(format!("the transform {} of {other}", self.transform))),
        };
        let period = |hours: i64| {
            let days = i32::try_from(hours.div_euclid(24)).ok()?;
            let date = || NaiveDate::from_epoch_days(days);
            match self.transform {
                Transform::Hour => i32::try_from(hours).ok(),
                Transform::Day => Some(days),
                Transform::Month => date().map(|date| (date.year() - 1970) * 12 + date.month0() as i32),
                _ => date().map(|date| date.year() - 1970),
            }
        };
        let out_of_range = || unsupported(format!("a time is out of range for {}", self.transform));
        Ok(Arc::new(hours.try_unary::<_, Int32Type, _>(|hours| period(hours).ok_or_else(out_of_range))?))
    }
}
