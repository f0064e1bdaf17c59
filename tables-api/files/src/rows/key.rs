//! A key that is computed from each row, and stored in a last column that the table's schema does not have.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef, Schema};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};

use super::columns::{Column, LeafPath};
use super::{Term, unsupported};
use crate::{FileError, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// From the source columns and the number of rows to the keys, or to the cause of a failure.
pub type KeyFunction = Box<dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef, String> + Send + Sync>;

/// Types are named as Iceberg names them, and held as [`super::Layout::fields`] holds them.
pub struct Key {
    pub field_id: i32,
    pub kind: String,
    /// Each by its field id, with the type in which the function takes it.
    pub sources: Vec<(i32, String)>,
    /// For the names of the files that hold this key.
    pub mark: String,
    pub function: KeyFunction,
}

fn primitive(name: &str) -> Result<PrimitiveType> {
    serde_json::from_value(name.into()).map_err(|_| unsupported(format!("a key cannot use the type {name}")))
}

impl Key {
    /// Its name is none of `others`'. Readers go by its id.
    pub(super) fn field(&self, others: &[NestedFieldRef]) -> Result<NestedFieldRef> {
        let mut name = format!("_key_{}", self.field_id);
        while others.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            name.push('_');
        }
        Ok(Arc::new(NestedField::optional(self.field_id, name, Type::Primitive(primitive(&self.kind)?))))
    }
}

pub(super) struct BoundKey {
    pub key: Key,
    field: FieldRef,
    sources: Vec<Source>,
}

impl BoundKey {
    /// `columns` end with the key's.
    pub fn new(key: Key, columns: &[Column]) -> Result<Self> {
        let (own, others) = columns.split_last().ok_or_else(|| unsupported("the table has no columns"))?;
        let sources = key.sources.iter().map(|(id, kind)| Source::new(others, *id, primitive(kind)?));
        let sources = sources.collect::<Result<_>>()?;
        Ok(Self { key, field: own.field.clone(), sources })
    }

    pub fn term(&self) -> Term {
        Term { source_id: self.key.field_id, transform: "identity".into() }
    }

    pub fn append_to(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let values: Vec<_> =
            self.sources.iter().map(|source| source.values(&batch)).collect::<Result<_>>()?;
        let keys = (self.key.function)(&values, batch.num_rows()).map_err(FileError::Key)?;
        let (schema, mut columns, _) = batch.into_parts();
        let fields: Vec<_> = schema.fields().iter().cloned().chain([self.field.clone()]).collect();
        columns.push(keys);
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
            .map_err(|error| FileError::Key(error.to_string()))
    }
}

/// A value gives the same argument before and after its column is widened, so stored keys stay right.
enum Conversion {
    Cast(DataType),
    /// Each with the ticks in a day of the source.
    ToDays(i64),
    ToMicros(i64),
}

struct Source {
    path: LeafPath,
    wanted: PrimitiveType,
    conversion: Conversion,
}

impl Source {
    fn new(columns: &[Column], id: i32, wanted: PrimitiveType) -> Result<Self> {
        use PrimitiveType as P;
        let path = LeafPath::find(columns, id)?;
        let ticks = match path.primitive {
            P::Date => Some(1),
            P::Timestamp | P::Timestamptz => Some(MICROS_PER_DAY),
            P::TimestampNs | P::TimestamptzNs => Some(MICROS_PER_DAY * 1000),
            _ => None,
        };
        let conversion = match (&path.primitive, &wanted, ticks) {
            (_, P::Date, Some(ticks)) => Conversion::ToDays(ticks),
            (_, P::Timestamp, Some(ticks)) => Conversion::ToMicros(ticks),
            (P::Boolean, P::Boolean, _) => Conversion::Cast(DataType::Boolean),
            (P::Int | P::Long, P::Int, _) => Conversion::Cast(DataType::Int32),
            (P::Int | P::Long, P::Long, _) => Conversion::Cast(DataType::Int64),
            (P::Int | P::Long | P::Float | P::Double | P::Decimal { .. }, P::Double, _) => {
                Conversion::Cast(DataType::Float64)
            }
            (P::String, P::String, _) => Conversion::Cast(DataType::Utf8),
            (P::Binary | P::Fixed(_) | P::Uuid, P::Binary, _) => Conversion::Cast(DataType::Binary),
            (found, ..) => {
                return Err(FileError::Key(format!("a {found} column cannot be passed as {wanted}")));
            }
        };
        Ok(Self { path, wanted, conversion })
    }

    fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        // The library's message would quote the row's value.
        let misfit = || FileError::Key(format!("a value is out of range for {}", self.wanted));
        let (values, strict) = (self.path.values(batch)?, CastOptions { safe: false, ..Default::default() });
        let cast = |to: &DataType| cast_with_options(&values, to, &strict).map_err(|_| misfit());
        Ok(match &self.conversion {
            Conversion::Cast(to) => cast(to)?,
            Conversion::ToDays(ticks) => {
                let days = |time: i64| i32::try_from(time.div_euclid(*ticks)).map_err(|_| misfit());
                let times = cast(&DataType::Int64)?;
                Arc::new(times.as_primitive::<Int64Type>().try_unary::<_, Date32Type, _>(days)?)
            }
            Conversion::ToMicros(ticks) => {
                let (factor, divisor) = ((MICROS_PER_DAY / ticks).max(1), (ticks / MICROS_PER_DAY).max(1));
                let micros = |time: i64| time.div_euclid(divisor).checked_mul(factor).ok_or_else(misfit);
                let times = cast(&DataType::Int64)?;
                Arc::new(times.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(micros)?)
            }
        })
    }
}
