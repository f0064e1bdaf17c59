//! Evaluates a predicate on columns of rows.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use nunatak_catalog::Result;

use super::{Comparison, Condition, Predicate};
use crate::invalid;
use crate::prune::Test;
use crate::value::{Kind, Scalar};

struct Batch<'a> {
    ids: &'a [i32],
    columns: &'a [ArrayRef],
    rows: usize,
}

/// A `Scalar` that borrows its bytes.
#[derive(Clone, Copy)]
enum Cell<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

pub(super) fn matching(predicate: &Predicate, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
    let ids = predicate.column_ids();
    let rows = columns.first().map_or(0, |column| column.len());
    if columns.len() != ids.len() || columns.iter().any(|column| column.len() != rows) {
        return Err(invalid(format!("the predicate needs {} columns of one length", ids.len())));
    }
    Batch { ids, columns, rows }.evaluate(&predicate.condition)
}

impl Batch<'_> {
    fn evaluate(&self, condition: &Condition) -> Result<BooleanBuffer> {
        match condition {
            Condition::All(parts) => parts.iter().try_fold(BooleanBuffer::new_set(self.rows), |all, part| {
                self.evaluate(part).map(|passed| &all & &passed)
            }),
            Condition::Any(parts) => {
                parts.iter().try_fold(BooleanBuffer::new_unset(self.rows), |any, part| {
                    self.evaluate(part).map(|passed| &any | &passed)
                })
            }
            Condition::Comparison(comparison) => self.compare(comparison),
        }
    }

    fn compare(&self, comparison: &Comparison) -> Result<BooleanBuffer> {
        let Comparison { column_id, kind, test, negated } = comparison;
        let position = self.ids.iter().position(|id| id == column_id);
        let column = position.and_then(|position| self.columns.get(position));
        let column: &dyn Array =
            column.ok_or_else(|| invalid(format!("the column {column_id} was not read")))?.as_ref();
        let passed = test_values(column, *kind, test).ok_or_else(|| {
            invalid(format!(
                "the column {column_id} was read as {}, which is not its type",
                column.data_type()
            ))
        })?;
        let passed = if *negated { !&passed } else { passed };
        Ok(match column.nulls() {
            Some(nulls) if matches!(test, Test::Null) && !*negated => !nulls.inner(),
            Some(nulls) => &passed & nulls.inner(),
            None => passed,
        })
    }
}

/// Takes no notice of nulls. `None` if the array is not of the kind.
fn test_values(column: &dyn Array, kind: Kind, test: &Test) -> Option<BooleanBuffer> {
    match (kind, column.data_type()) {
        (Kind::Boolean, DataType::Boolean) => {
            let array = column.as_boolean_opt()?;
            Some(test_cells(column.len(), test, |row| Cell::Integer(i128::from(array.value(row)))))
        }
        (Kind::Integer, DataType::Int32) => test_integers::<Int32Type>(column, test),
        (Kind::Integer | Kind::Time | Kind::Timestamp { .. }, DataType::Int64) => {
            test_integers::<Int64Type>(column, test)
        }
        (Kind::Date, DataType::Date32) => test_integers::<Date32Type>(column, test),
        (Kind::Decimal { scale }, DataType::Decimal128(_, read)) if i16::from(scale) == i16::from(*read) => {
            test_integers::<Decimal128Type>(column, test)
        }
        (Kind::Float, DataType::Float32) => test_floats::<Float32Type>(column, test),
        (Kind::Float, DataType::Float64) => test_floats::<Float64Type>(column, test),
        (Kind::String, DataType::Utf8) => {
            let array = column.as_string_opt::<i32>()?;
            Some(test_cells(column.len(), test, |row| Cell::Bytes(array.value(row).as_bytes())))
        }
        (Kind::Binary, DataType::Binary) => {
            let array = column.as_binary_opt::<i32>()?;
            Some(test_cells(column.len(), test, |row| Cell::Bytes(array.value(row))))
        }
        (Kind::Binary | Kind::Uuid, DataType::FixedSizeBinary(_)) => {
            let array = column.as_fixed_size_binary_opt()?;
            Some(test_cells(column.len(), test, |row| Cell::Bytes(array.value(row))))
        }
        _ => None,
    }
}

fn test_integers<T>(column: &dyn Array, test: &Test) -> Option<BooleanBuffer>
where
    T: ArrowPrimitiveType,
    T::Native: Into<i128>,
{
    let array = column.as_primitive_opt::<T>()?;
    Some(test_cells(column.len(), test, |row| Cell::Integer(array.value(row).into())))
}

fn test_floats<T>(column: &dyn Array, test: &Test) -> Option<BooleanBuffer>
where
    T: ArrowPrimitiveType,
    T::Native: Into<f64>,
{
    let array = column.as_primitive_opt::<T>()?;
    Some(test_cells(column.len(), test, |row| Cell::Float(array.value(row).into())))
}

fn test_cells<'a>(rows: usize, test: &Test, cell: impl Fn(usize) -> Cell<'a>) -> BooleanBuffer {
    let on_side = |side: Ordering, limit: &Scalar, or_equal: bool| {
        BooleanBuffer::collect_bool(rows, |row| {
            let order = cell(row).order(limit);
            order == side || (or_equal && order.is_eq())
        })
    };
    match test {
        Test::Null => BooleanBuffer::new_unset(rows),
        Test::Nan => {
            BooleanBuffer::collect_bool(rows, |row| matches!(cell(row), Cell::Float(value) if value.is_nan()))
        }
        Test::Below(limit, or_equal) => on_side(Ordering::Less, limit, *or_equal),
        Test::Above(limit, or_equal) => on_side(Ordering::Greater, limit, *or_equal),
        Test::OneOf(members) => BooleanBuffer::collect_bool(rows, |row| {
            let value = cell(row);
            members.binary_search_by(|member| value.order(member).reverse()).is_ok()
        }),
        Test::Prefix(prefix) => BooleanBuffer::collect_bool(rows, |row| match (cell(row), prefix) {
            (Cell::Bytes(value), Scalar::Bytes(head)) => value.starts_with(head),
            _ => false,
        }),
    }
}

impl Cell<'_> {
    /// A constant is of its column's kind and never NaN, so only a NaN cell has no order. It sorts last.
    fn order(self, constant: &Scalar) -> Ordering {
        let order = match (self, constant) {
            (Self::Integer(value), Scalar::Integer(other)) => Some(value.cmp(other)),
            (Self::Float(value), Scalar::Float(other)) => value.partial_cmp(other),
            (Self::Bytes(value), Scalar::Bytes(other)) => Some(value.cmp(other.as_slice())),
            _ => None,
        };
        order.unwrap_or(Ordering::Greater)
    }
}
