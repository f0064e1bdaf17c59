//! Whether Spark, DuckDB and PyIceberg read a file's column as the table's, given that a rewrite could.

use arrow_schema::{DataType, TimeUnit};
use iceberg::spec::PrimitiveType;

use super::node::Node;
use crate::rows::Format;
use crate::rows::columns::{Column, Shape};

/// Each of these sentences goes on from the column's name.
pub(super) fn obstacle(format: Format, column: &Column, node: &Node) -> Option<String> {
    if !column.field.is_nullable() && node.may_be_null {
        return Some("is required, and the file does not show that it has no nulls".to_owned());
    }
    match (&column.shape, &node.primitive) {
        (Shape::Primitive(wanted), Some(stored)) if !reads_as(format, node, stored, wanted) => {
            Some(format!("is stored as {stored}, which not every engine reads unchanged as {wanted}"))
        }
        (shape, _) if matches!(shape, Shape::Variant) != node.is_variant => {
            Some("is a variant in only one of the file and the table".to_owned())
        }
        _ => None,
    }
}

/// For a column that the file lacks.
pub(super) fn absence_obstacle(format: Format, column: &Column) -> Option<String> {
    let reason = match column.initial_default {
        None if !column.field.is_nullable() => "is required, and PyIceberg wants such a column in the file",
        Some(_) if format == Format::Orc => "has a default, which Spark cannot apply to an ORC file",
        _ => return None,
    };
    Some(reason.to_owned())
}

fn reads_as(format: Format, node: &Node, stored: &PrimitiveType, wanted: &PrimitiveType) -> bool {
    use PrimitiveType as P;
    let data_type = node.field.data_type();
    match (stored, wanted) {
        (P::Int, P::Long) => format != Format::Orc || *data_type == DataType::Int32,
        (P::Float, P::Double) | (P::Decimal { .. }, P::Decimal { .. }) => true,
        (P::Fixed(16), P::Uuid) => format == Format::Parquet,
        (P::Long, P::Time) | (P::Binary, P::Uuid | P::Fixed(_)) => format == Format::Orc,
        // INT96 does not say whether it has a zone.
        (P::Timestamptz, P::Timestamp) => *data_type == DataType::Timestamp(TimeUnit::Nanosecond, None),
        _ => stored == wanted,
    }
}
