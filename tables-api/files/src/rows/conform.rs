//! Carries out a plan on decoded arrays. A value that does not fit is an error, never a null.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array, new_null_array};
use arrow_cast::cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType};
use arrow_select::take::take;

use super::plan::{Member, Step};

type Result<T> = std::result::Result<T, ArrowError>;

/// Building the struct also refuses nulls in its required fields.
pub(super) fn conform_struct(members: &[Member], found: &StructArray) -> Result<StructArray> {
    let mut arrays = Vec::with_capacity(members.len());
    for member in members {
        arrays.push(match member.source {
            Some(position) => {
                conform(member, found.columns().get(position).ok_or_else(|| mismatch(member))?)?
            }
            None => fill(member, found.len())?,
        });
    }
    let fields = members.iter().map(|member| member.field.clone()).collect();
    StructArray::try_new_with_length(fields, arrays, found.nulls().cloned(), found.len())
}

/// The values of a column that the file lacks.
fn fill(member: &Member, rows: usize) -> Result<ArrayRef> {
    match &member.step {
        Step::Constant(value) => take(value, &UInt32Array::from_value(0, rows), None),
        Step::Struct(members) => {
            Ok(Arc::new(conform_struct(members, &StructArray::new_empty_fields(rows, None))?))
        }
        _ => Ok(new_null_array(member.field.data_type(), rows)),
    }
}

fn conform(member: &Member, found: &ArrayRef) -> Result<ArrayRef> {
    let to = member.field.data_type();
    let named = |error: ArrowError| ArrowError::CastError(format!("column {}: {error}", member.field.name()));
    match (&member.step, to) {
        (Step::Nulls, _) => Ok(new_null_array(to, found.len())),
        (Step::Cast, _) => cast(found, to).map_err(named),
        (Step::Rescale { from, to }, _) => rescale(found, *from, *to).map_err(named),
        (Step::Decimal, DataType::Decimal128(precision, scale)) => {
            let values = found.as_primitive_opt::<Decimal128Type>().ok_or_else(|| mismatch(member))?;
            // The writer would drop the high bytes of a value that exceeds the precision.
            values.validate_decimal_precision(*precision).map_err(named)?;
            Ok(Arc::new(values.clone().with_precision_and_scale(*precision, *scale)?))
        }
        (Step::Struct(members), _) => {
            Ok(Arc::new(conform_struct(members, found.as_struct_opt().ok_or_else(|| mismatch(member))?)?))
        }
        (Step::List(element), _) => {
            let list = found.as_list_opt::<i32>().ok_or_else(|| mismatch(member))?;
            let values = conform(element, list.values())?;
            let list = ListArray::try_new(
                element.field.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            );
            Ok(Arc::new(list.map_err(named)?))
        }
        (Step::Map(pair), DataType::Map(field, _)) => {
            let map = found.as_map_opt().ok_or_else(|| mismatch(member))?;
            let entries = conform_struct(pair, map.entries())?;
            let map =
                MapArray::try_new(field.clone(), map.offsets().clone(), entries, map.nulls().cloned(), false);
            Ok(Arc::new(map.map_err(named)?))
        }
        _ => Err(mismatch(member)),
    }
}

fn cast(found: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if found.data_type() == to {
        return Ok(found.clone());
    }
    cast_with_options(found.as_ref(), to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn rescale(found: &ArrayRef, from: i64, to: i64) -> Result<ArrayRef> {
    let ticks = match found.data_type() {
        DataType::Time32(_) | DataType::Date32 => cast(&cast(found, &DataType::Int32)?, &DataType::Int64)?,
        _ => cast(found, &DataType::Int64)?,
    };
    if from == to {
        return Ok(ticks);
    }
    let scaled = ticks.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|value| {
        let exact = if from < to {
            value.checked_mul(to / from)
        } else {
            (value % (from / to) == 0).then_some(value / (from / to))
        };
        exact.ok_or_else(|| {
            ArrowError::CastError(format!("time {value} has no exact value in the table's unit"))
        })
    })?;
    Ok(Arc::new(scaled))
}

fn mismatch(member: &Member) -> ArrowError {
    ArrowError::SchemaError(format!("column {} is not what the footer declares", member.field.name()))
}
