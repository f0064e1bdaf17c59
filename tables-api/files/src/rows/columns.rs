//! The table's schema as Parquet stores it and as Arrow holds it in memory.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use arrow_select::nullif::nullif;
use iceberg::spec::{Literal, NestedField, NestedFieldRef, PrimitiveType, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{PrimitiveTypeBuilder, Type as ParquetType, TypePtr};

use super::unsupported;
use crate::Result;

/// Every walk over a schema recurses, so its depth is capped.
const MAX_DEPTH: usize = 48;
/// The binary members of a variant that is not shredded.
pub(super) const VARIANT_MEMBERS: [&str; 2] = ["metadata", "value"];

pub(super) struct Column {
    pub id: i32,
    pub initial_default: Option<Literal>,
    pub field: FieldRef,
    pub stored: TypePtr,
    pub shape: Shape,
}

pub(super) enum Shape {
    Primitive(PrimitiveType),
    Struct(Vec<Column>),
    List(Box<Column>),
    Map(Box<Column>, Box<Column>),
    Variant,
}

impl Column {
    pub fn from_fields(fields: &[NestedFieldRef], depth: usize) -> Result<Vec<Self>> {
        if fields.is_empty() {
            return Err(unsupported("Parquet cannot store a struct that has no fields"));
        }
        fields.iter().map(|field| Self::new(field, &field.name, depth)).collect()
    }

    fn new(source: &NestedField, name: &str, depth: usize) -> Result<Self> {
        if depth >= MAX_DEPTH {
            return Err(unsupported(format!("column {name} is nested more than {MAX_DEPTH} deep")));
        }
        let child = |field: &NestedField, name: &str| Self::new(field, name, depth + 1).map(Box::new);
        let shape = match source.field_type.as_ref() {
            Type::Primitive(primitive) => Shape::Primitive(primitive.clone()),
            Type::Struct(inner) => Shape::Struct(Self::from_fields(inner.fields(), depth + 1)?),
            Type::List(list) => Shape::List(child(&list.element_field, "element")?),
            Type::Map(map) => Shape::Map(child(&map.key_field, "key")?, child(&map.value_field, "value")?),
            Type::Variant(_) => Shape::Variant,
        };
        let data_type = match &shape {
            Shape::Primitive(primitive) => memory_type(primitive)
                .ok_or_else(|| unsupported(format!("column {name} has type {primitive}")))?,
            Shape::Struct(children) => DataType::Struct(fields_of(children)),
            Shape::Variant => DataType::Struct(variant_fields()),
            Shape::List(element) => DataType::List(element.field.clone()),
            Shape::Map(key, value) => {
                let pair = Fields::from(vec![key.field.clone(), value.field.clone()]);
                DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(pair), false)), false)
            }
        };
        let stored = stored_type(source, name, &shape)
            .map_err(|error| unsupported(format!("column {name} cannot be stored: {error}")))?;
        Ok(Self {
            id: source.id,
            initial_default: source.initial_default.clone(),
            field: Arc::new(Field::new(name, data_type, !source.required)),
            stored: Arc::new(stored),
            shape,
        })
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    pub fn children(&self) -> Vec<&Column> {
        match &self.shape {
            Shape::Primitive(_) | Shape::Variant => Vec::new(),
            Shape::Struct(children) => children.iter().collect(),
            Shape::List(element) => vec![element.as_ref()],
            Shape::Map(key, value) => vec![key.as_ref(), value.as_ref()],
        }
    }

    /// How many Parquet columns store it.
    pub fn leaf_count(&self) -> usize {
        match &self.shape {
            Shape::Primitive(_) => 1,
            Shape::Variant => VARIANT_MEMBERS.len(),
            _ => self.children().into_iter().map(Self::leaf_count).sum(),
        }
    }
}

/// The way to a primitive column, through structs only.
pub(super) struct LeafPath {
    /// Innermost first.
    positions: Vec<usize>,
    pub primitive: PrimitiveType,
    pub data_type: DataType,
}

impl LeafPath {
    pub fn find(columns: &[Column], id: i32) -> Result<Self> {
        Self::search(columns, id).ok_or_else(|| {
            unsupported(format!("field {id} is not a primitive column outside lists and maps"))
        })
    }

    fn search(columns: &[Column], id: i32) -> Option<Self> {
        columns.iter().enumerate().find_map(|(position, column)| {
            let mut path = match &column.shape {
                Shape::Primitive(primitive) if column.id == id => {
                    let data_type = column.field.data_type().clone();
                    Self { positions: Vec::new(), primitive: primitive.clone(), data_type }
                }
                Shape::Struct(members) => Self::search(members, id)?,
                _ => return None,
            };
            path.positions.push(position);
            Some(path)
        })
    }

    /// The position of the top-level column that it is, or lies in.
    pub fn top(&self) -> usize {
        self.positions.last().copied().unwrap_or(0)
    }

    /// Null where a struct around the column is.
    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let mut positions = self.positions.iter().rev();
        let mut values = batch.column(positions.next().copied().unwrap_or(0)).clone();
        for position in positions {
            let member = values.as_struct().column(*position);
            values = match values.nulls() {
                Some(nulls) => {
                    nullif(member, &BooleanArray::new(!nulls.inner(), None)).map_err(unsupported)?
                }
                None => member.clone(),
            };
        }
        Ok(values)
    }
}

pub(super) fn variant_fields() -> Fields {
    VARIANT_MEMBERS.iter().map(|name| Field::new(*name, DataType::Binary, false)).collect()
}

pub(super) fn fields_of(columns: &[Column]) -> Fields {
    columns.iter().map(|column| column.field.clone()).collect()
}

pub(super) fn stored_types(columns: &[Column]) -> Vec<TypePtr> {
    columns.iter().map(|column| column.stored.clone()).collect()
}

/// Times are held as plain integers, out of reach of any zone arithmetic. The Parquet schema
/// says what they mean.
fn memory_type(primitive: &PrimitiveType) -> Option<DataType> {
    use PrimitiveType as P;
    Some(match primitive {
        P::Boolean => DataType::Boolean,
        P::Int => DataType::Int32,
        P::Long | P::Time | P::Timestamp | P::Timestamptz | P::TimestampNs | P::TimestamptzNs => {
            DataType::Int64
        }
        P::Float => DataType::Float32,
        P::Double => DataType::Float64,
        P::Decimal { precision, scale } if (1..=38).contains(precision) && scale <= precision => {
            DataType::Decimal128(*precision as u8, *scale as i8)
        }
        P::Date => DataType::Date32,
        P::String => DataType::Utf8,
        P::Uuid => DataType::FixedSizeBinary(16),
        // A column of nulls takes this width for every row of a batch.
        P::Fixed(length) if (1..=16_384).contains(length) => DataType::FixedSizeBinary(*length as i32),
        P::Binary => DataType::Binary,
        P::Decimal { .. } | P::Fixed(_) => return None,
    })
}

fn stored_type(source: &NestedField, name: &str, shape: &Shape) -> ParquetResult<ParquetType> {
    let repetition = if source.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let repeated = |name: &str, fields: Vec<TypePtr>| {
        let group = ParquetType::group_type_builder(name).with_repetition(Repetition::REPEATED);
        group.with_fields(fields).build().map(|group| vec![Arc::new(group)])
    };
    let (logical, fields) = match shape {
        Shape::Primitive(primitive) => {
            return stored_primitive(name, primitive)
                .with_repetition(repetition)
                .with_id(Some(source.id))
                .build();
        }
        Shape::Struct(children) => (None, stored_types(children)),
        Shape::Variant => {
            let members = VARIANT_MEMBERS.iter().map(|name| {
                let binary = stored_primitive(name, &PrimitiveType::Binary);
                binary.with_repetition(Repetition::REQUIRED).build().map(Arc::new)
            });
            (
                Some(LogicalType::Variant { specification_version: Some(1) }),
                members.collect::<ParquetResult<_>>()?,
            )
        }
        Shape::List(element) => (Some(LogicalType::List), repeated("list", vec![element.stored.clone()])?),
        Shape::Map(key, value) => {
            (Some(LogicalType::Map), repeated("key_value", vec![key.stored.clone(), value.stored.clone()])?)
        }
    };
    ParquetType::group_type_builder(name)
        .with_repetition(repetition)
        .with_logical_type(logical)
        .with_fields(fields)
        .with_id(Some(source.id))
        .build()
}

/// Expects a type that `memory_type` accepts.
fn stored_primitive<'a>(name: &'a str, primitive: &PrimitiveType) -> PrimitiveTypeBuilder<'a> {
    use PrimitiveType as P;
    let plain = |physical: Physical| ParquetType::primitive_type_builder(name, physical);
    let fixed = |length: i32| plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(length);
    let timestamp = |is_adjusted_to_u_t_c: bool, unit: TimeUnit| {
        plain(Physical::INT64).with_logical_type(Some(LogicalType::Timestamp { is_adjusted_to_u_t_c, unit }))
    };
    match primitive {
        P::Boolean => plain(Physical::BOOLEAN),
        P::Int => plain(Physical::INT32),
        P::Long => plain(Physical::INT64),
        P::Float => plain(Physical::FLOAT),
        P::Double => plain(Physical::DOUBLE),
        P::Decimal { precision, scale } => {
            let builder = match precision {
                0..=9 => plain(Physical::INT32),
                10..=18 => plain(Physical::INT64),
                _ => {
                    // The digits, and one bit for the sign.
                    let bits = 10u128.saturating_pow(*precision).ilog2() + 2;
                    fixed(bits.div_ceil(8) as i32)
                }
            };
            let (precision, scale) = (*precision as i32, *scale as i32);
            builder
                .with_logical_type(Some(LogicalType::Decimal { scale, precision }))
                .with_precision(precision)
                .with_scale(scale)
        }
        P::Date => plain(Physical::INT32).with_logical_type(Some(LogicalType::Date)),
        P::Time => plain(Physical::INT64).with_logical_type(Some(LogicalType::Time {
            is_adjusted_to_u_t_c: false,
            unit: TimeUnit::MICROS,
        })),
        P::Timestamp => timestamp(false, TimeUnit::MICROS),
        P::Timestamptz => timestamp(true, TimeUnit::MICROS),
        P::TimestampNs => timestamp(false, TimeUnit::NANOS),
        P::TimestamptzNs => timestamp(true, TimeUnit::NANOS),
        P::String => plain(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
        P::Uuid => fixed(16).with_logical_type(Some(LogicalType::Uuid)),
        P::Fixed(length) => fixed(*length as i32),
        P::Binary => plain(Physical::BYTE_ARRAY),
    }
}
