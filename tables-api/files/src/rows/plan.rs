//! Matches a file's columns to the table's, from the two schemas alone.

use std::collections::{HashMap, HashSet};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use iceberg::spec::{Literal, MappedField, PrimitiveType};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::columns::{Column, Shape, variant_fields};
use super::unsupported;
use super::values::{array_of, value_of};
use crate::{FileError, PartitionValue, Result};

const SECONDS_PER_DAY: i64 = 86_400;

/// The values of a file's identity partition, by source column.
pub(super) type Constants = [(i32, PartitionValue)];

/// How one array of the file becomes one of the table.
pub(super) enum Step {
    Nulls,
    /// The same value in every row, as an array of one.
    Constant(ArrayRef),
    Cast,
    Decimal,
    /// A date, time or timestamp, with the ticks in a day on each side.
    Rescale {
        from: i64,
        to: i64,
    },
    Struct(Vec<Member>),
    List(Box<Member>),
    Map(Vec<Member>),
}

pub(super) struct Member {
    pub field: FieldRef,
    /// The position among the file's sibling columns; none if the file lacks the column.
    pub source: Option<usize>,
    pub step: Step,
}

/// Where the ids of a set of sibling columns come from.
pub(super) enum Ids<'a> {
    Stored,
    Mapped(Vec<&'a MappedField>),
}

impl<'a> Ids<'a> {
    /// The id of `field`, which a mapping knows as `name`, and the source of its children's ids.
    fn resolve(&self, field: &Field, name: &str) -> (Option<i32>, Ids<'a>) {
        match self {
            Ids::Stored => {
                (field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok()), Ids::Stored)
            }
            Ids::Mapped(entries) => {
                let entry =
                    entries.iter().copied().find(|entry| entry.names().iter().any(|known| known == name));
                let children = entry.map(MappedField::fields).unwrap_or_default();
                (
                    entry.and_then(MappedField::field_id),
                    Ids::Mapped(children.iter().map(|child| &**child).collect()),
                )
            }
        }
    }
}

pub(super) fn plan_struct(
    columns: &[Column],
    found: &Fields,
    ids: &Ids<'_>,
    constants: &Constants,
) -> Result<Vec<Member>> {
    let mut by_id = HashMap::new();
    let mut unmapped = HashSet::new();
    for (position, field) in found.iter().enumerate() {
        let name = field.name();
        match ids.resolve(field, name) {
            (Some(id), inner) => {
                if by_id.insert(id, (position, field, inner)).is_some() {
                    return Err(unsupported(format!("two columns of the file have field id {id}")));
                }
            }
            (None, Ids::Stored) => {
                return Err(unsupported(format!(
                    "column {name} has no field id, though others in the file do"
                )));
            }
            (None, Ids::Mapped(_)) => {
                unmapped.insert(name.to_lowercase());
            }
        }
    }

    let mut members = Vec::with_capacity(columns.len());
    for column in columns {
        let (source, step) = match by_id.remove(&column.id) {
            // The partition comes before a column that only the mapping identifies.
            Some((_, _, Ids::Mapped(_))) | None if constant(column, constants).is_some() => {
                (None, plan_absent(column, constants)?)
            }
            Some((position, field, inner)) => (Some(position), plan(column, field, &inner, constants)?),
            // The mapping may only be out of date, and a rewrite would lose the values for good.
            None if unmapped.contains(&column.name().to_lowercase()) => {
                return Err(unsupported(format!(
                    "the name mapping leaves out the file's column {}",
                    column.name()
                )));
            }
            None => (None, plan_absent(column, constants)?),
        };
        members.push(Member { field: column.field.clone(), source, step });
    }
    Ok(members)
}

pub(super) fn constant<'a>(column: &Column, constants: &'a Constants) -> Option<&'a PartitionValue> {
    constants.iter().find(|(id, _)| *id == column.id).map(|(_, value)| value)
}

/// A column that the file lacks takes its value from the partition, or else its initial default.
fn plan_absent(column: &Column, constants: &Constants) -> Result<Step> {
    let value = match (constant(column, constants), &column.initial_default, &column.shape) {
        (Some(value), ..) => Some(value.clone()),
        (_, Some(Literal::Primitive(literal)), _) => value_of(literal),
        // A struct's default is always empty: its members bring their own.
        (_, Some(Literal::Struct(values)), Shape::Struct(members)) if values.iter().all(|v| v.is_none()) => {
            return plan_struct(members, &Fields::empty(), &Ids::Stored, constants).map(Step::Struct);
        }
        (_, Some(_), _) => None,
        (None, None, _) => return plan_nulls(column, constants),
    };
    let array = value.and_then(|value| array_of(&value, column.field.data_type()));
    array
        .map(Step::Constant)
        .ok_or_else(|| lacks(column, "has a default or partition value that is unusable"))
}

fn plan_nulls(column: &Column, constants: &Constants) -> Result<Step> {
    if holds_constant(column, constants) {
        return Err(lacks(column, "takes its value from the partition"));
    }
    if !column.field.is_nullable() {
        return Err(lacks(column, "is required"));
    }
    Ok(Step::Nulls)
}

fn holds_constant(column: &Column, constants: &Constants) -> bool {
    constant(column, constants).is_some_and(|value| *value != PartitionValue::Null)
        || column.children().into_iter().any(|child| holds_constant(child, constants))
}

fn lacks(column: &Column, why: &str) -> FileError {
    unsupported(format!("the file lacks column {}, which {why}", column.name()))
}

fn plan(column: &Column, found: &Field, ids: &Ids<'_>, constants: &Constants) -> Result<Step> {
    let step = match (&column.shape, found.data_type()) {
        (_, DataType::Null) => Some(plan_nulls(column, constants)?),
        (Shape::Primitive(primitive), from) => plan_primitive(primitive, from, column.field.data_type()),
        (Shape::Struct(children), DataType::Struct(fields)) => {
            Some(Step::Struct(plan_struct(children, fields, ids, constants)?))
        }
        (Shape::Variant, DataType::Struct(fields)) if fields.find("typed_value").is_some() => {
            return Err(unsupported(format!("the variant column {} is shredded", column.name())));
        }
        (Shape::Variant, DataType::Struct(fields)) => plan_variant(fields),
        (Shape::List(element), DataType::List(field)) => {
            Some(Step::List(Box::new(plan_part(element, 0, field, ids, constants)?)))
        }
        (Shape::Map(key, value), DataType::Map(entries, _)) => match entries.data_type() {
            DataType::Struct(pair) => match &pair[..] {
                [found_key, found_value] => Some(Step::Map(vec![
                    plan_part(key, 0, found_key, ids, constants)?,
                    plan_part(value, 1, found_value, ids, constants)?,
                ])),
                _ => None,
            },
            _ => None,
        },
        _ => None,
    };
    step.ok_or_else(|| {
        let (name, from) = (column.name(), found.data_type());
        unsupported(format!("column {name} is stored as {from}, which does not widen to the table's type"))
    })
}

fn plan_variant(found: &Fields) -> Option<Step> {
    let member = |field: &FieldRef| {
        let (position, _) =
            found.find(field.name()).filter(|(_, found)| found.data_type() == field.data_type())?;
        Some(Member { field: field.clone(), source: Some(position), step: Step::Cast })
    };
    let members: Vec<_> = variant_fields().iter().map(member).collect::<Option<_>>()?;
    (members.len() == found.len()).then_some(Step::Struct(members))
}

/// A list's element, or a map's key or value. Its place identifies it, so its id need only not
/// disagree: two-level lists carry none.
fn plan_part(
    column: &Column,
    position: usize,
    found: &Field,
    ids: &Ids<'_>,
    constants: &Constants,
) -> Result<Member> {
    let (id, inner) = match ids.resolve(found, column.name()) {
        (None, _) => ids.resolve(found, found.name()),
        resolved => resolved,
    };
    if id.map_or(matches!(ids, Ids::Mapped(_)), |id| id != column.id) {
        return Err(unsupported(format!("a list's or map's {} is not field {}", column.name(), column.id)));
    }
    let step = plan(column, found, &inner, constants)?;
    Ok(Member { field: column.field.clone(), source: Some(position), step })
}

fn plan_primitive(primitive: &PrimitiveType, from: &DataType, to: &DataType) -> Option<Step> {
    use {DataType as D, PrimitiveType as P};
    let rescale = |from: &TimeUnit, to: TimeUnit| Step::Rescale { from: ticks(from), to: ticks(&to) };
    Some(match (primitive, from) {
        (P::Time, D::Time32(unit) | D::Time64(unit))
        | (P::Timestamp | P::Timestamptz, D::Timestamp(unit, _)) => rescale(unit, TimeUnit::Microsecond),
        (P::TimestampNs | P::TimestamptzNs, D::Timestamp(unit, _)) => rescale(unit, TimeUnit::Nanosecond),
        (P::Timestamp, D::Date32) => Step::Rescale { from: 1, to: ticks(&TimeUnit::Microsecond) },
        (P::TimestampNs, D::Date32) => Step::Rescale { from: 1, to: ticks(&TimeUnit::Nanosecond) },
        (P::Decimal { precision, scale }, D::Decimal128(digits, places))
            if u32::from(*digits) <= *precision && i64::from(*places) == i64::from(*scale) =>
        {
            Step::Decimal
        }
        (P::Decimal { precision: 20.., scale: 0 }, D::UInt64)
        | (P::Int | P::Long, D::Int8 | D::Int16 | D::Int32 | D::UInt8 | D::UInt16 | D::UInt32)
        | (P::Long, D::Int64 | D::UInt64)
        | (P::Boolean, D::Boolean)
        | (P::Float, D::Float16 | D::Float32)
        | (P::Double, D::Float16 | D::Float32 | D::Float64)
        | (P::Date, D::Date32)
        | (P::String | P::Binary, D::Utf8 | D::Binary)
        | (P::Binary, D::FixedSizeBinary(_))
        // ORC has no types of its own for these.
        | (P::Time, D::Int64)
        | (P::Uuid | P::Fixed(_), D::Binary) => Step::Cast,
        (P::Uuid | P::Fixed(_), _) if from == to => Step::Cast,
        _ => return None,
    })
}

fn ticks(unit: &TimeUnit) -> i64 {
    SECONDS_PER_DAY
        * match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        }
}
