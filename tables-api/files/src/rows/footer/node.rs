//! A file's columns, in terms that do not depend on its format.

use arrow_schema::{DataType, FieldRef, TimeUnit};
use iceberg::spec::PrimitiveType;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::statistics::Statistics;

pub(super) struct Outline {
    pub rows: i64,
    pub columns: Vec<Node>,
    pub split_offsets: Vec<i64>,
    /// Why some engine cannot read the file, whatever the table.
    pub obstacle: Option<String>,
    pub has_rle_booleans: bool,
}

pub(super) struct Node {
    /// As the format's reader gives it.
    pub field: FieldRef,
    /// The narrowest of Iceberg's types that holds its values.
    pub primitive: Option<PrimitiveType>,
    pub is_variant: bool,
    /// One for each of its `parts`.
    pub children: Vec<Node>,
    /// In a row that has the column around it.
    pub may_be_null: bool,
    pub statistics: Statistics,
}

impl Node {
    pub fn new(field: &FieldRef, children: Vec<Node>) -> Self {
        Self {
            field: field.clone(),
            primitive: primitive_of(field.data_type()),
            is_variant: false,
            children,
            may_be_null: field.is_nullable(),
            statistics: Statistics::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    pub fn id(&self) -> Option<i32> {
        self.field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
    }

    /// For a format whose reader leaves the zone out of the Arrow type.
    pub fn mark_as_utc(&mut self) {
        let has_nanos = self.primitive == Some(PrimitiveType::TimestampNs);
        self.primitive =
            Some(if has_nanos { PrimitiveType::TimestamptzNs } else { PrimitiveType::Timestamptz });
    }
}

/// A struct's members, a list's element, or a map's key and value.
pub(super) fn parts(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(members) => &members[..],
        DataType::List(element) => std::slice::from_ref(element),
        DataType::Map(entries, _) => parts(entries.data_type()),
        _ => &[],
    }
}

fn primitive_of(data_type: &DataType) -> Option<PrimitiveType> {
    use {DataType as D, PrimitiveType as P};
    Some(match data_type {
        D::Boolean => P::Boolean,
        D::Int8 | D::Int16 | D::Int32 | D::UInt8 | D::UInt16 => P::Int,
        D::Int64 | D::UInt32 => P::Long,
        D::UInt64 => P::Decimal { precision: 20, scale: 0 },
        D::Float16 | D::Float32 => P::Float,
        D::Float64 => P::Double,
        D::Decimal128(precision @ 1..=38, scale) => {
            P::Decimal { precision: u32::from(*precision), scale: u32::try_from(*scale).ok()? }
        }
        D::Date32 => P::Date,
        D::Time32(_) | D::Time64(_) => P::Time,
        D::Timestamp(TimeUnit::Nanosecond, None) => P::TimestampNs,
        D::Timestamp(TimeUnit::Nanosecond, Some(_)) => P::TimestamptzNs,
        D::Timestamp(_, None) => P::Timestamp,
        D::Timestamp(_, Some(_)) => P::Timestamptz,
        // Any type would hold a column of nulls.
        D::Utf8 | D::Null => P::String,
        D::Binary => P::Binary,
        D::FixedSizeBinary(length) => P::Fixed(u64::try_from(*length).ok()?),
        _ => return None,
    })
}
