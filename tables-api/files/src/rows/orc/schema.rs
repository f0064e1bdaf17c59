//! The footer's list of types, as Arrow fields and a tree of columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use orc_rust::proto::Type;
use orc_rust::proto::r#type::Kind;

use super::super::avro::builder::{decimal_type, field, map_type};
use super::super::{malformed, unsupported};
use crate::Result;

/// It bounds recursion.
const MAX_DEPTH: usize = 32;
/// Each has a field, a decoder and a builder.
const MAX_COLUMNS: usize = 1 << 16;

pub struct Node {
    /// This column's number, then those of everything inside it.
    pub columns: Range<usize>,
    pub kind: Kind,
    pub data_type: DataType,
    pub children: Vec<Node>,
}

pub(super) fn parse(types: &[Type]) -> Result<(Fields, Vec<Node>)> {
    if types.len() > MAX_COLUMNS {
        return Err(unsupported(format!("an ORC file has over {MAX_COLUMNS} columns")));
    }
    let root = node(types, 0, 0)?;
    match root.data_type {
        DataType::Struct(fields) => Ok((fields, root.children)),
        _ => Err(unsupported("the rows of an ORC file are not structs")),
    }
}

fn node(types: &[Type], column: usize, depth: usize) -> Result<Node> {
    if depth > MAX_DEPTH {
        return Err(unsupported(format!("an ORC schema nests more than {MAX_DEPTH} levels")));
    }
    let ty = types.get(column).ok_or_else(|| malformed(format!("the ORC footer lacks type {column}")))?;
    let mut children = Vec::new();
    let mut end = column + 1;
    for subtype in &ty.subtypes {
        // The format demands this order, which rules out cycles and shared types.
        if *subtype as usize != end {
            return Err(malformed("the ORC types are not a tree in pre-order"));
        }
        let child = node(types, end, depth + 1)?;
        end = child.columns.end;
        children.push(child);
    }
    let number = ty.kind.unwrap_or_default();
    let kind = Kind::try_from(number).map_err(|_| unsupported(format!("the ORC type numbered {number}")))?;
    let named = |name: &str, child: &Node| -> Field {
        let id = attribute(&types[child.columns.start], "iceberg.id").and_then(|id| id.parse().ok());
        field(name, child.data_type.clone(), id)
    };
    let data_type = match (kind, &children[..]) {
        // Its values take no input, so nothing would bound the work of reading a list of them.
        (Kind::Struct, []) => return Err(unsupported("an ORC struct without fields")),
        (Kind::Struct, members) if members.len() == ty.field_names.len() => {
            let fields = ty.field_names.iter().zip(members).map(|(name, member)| named(name, member));
            DataType::Struct(fields.collect())
        }
        (Kind::List, [element]) => DataType::List(Arc::new(named("element", element))),
        (Kind::Map, [key, value]) => map_type(named("key", key), named("value", value)),
        (Kind::Union, _) => return Err(unsupported("an ORC union")),
        (Kind::Boolean, []) => DataType::Boolean,
        (Kind::Byte, []) => DataType::Int8,
        (Kind::Short, []) => DataType::Int16,
        (Kind::Int, []) => DataType::Int32,
        (Kind::Long, []) => DataType::Int64,
        (Kind::Float, []) => DataType::Float32,
        (Kind::Double, []) => DataType::Float64,
        (Kind::String | Kind::Varchar | Kind::Char, []) => DataType::Utf8,
        (Kind::Binary, []) => DataType::Binary,
        (Kind::Date, []) => DataType::Date32,
        (Kind::Decimal, []) => decimal_type(ty.precision().into(), ty.scale().into())?,
        (Kind::Timestamp | Kind::TimestampInstant, []) => {
            let unit = match attribute(ty, "iceberg.timestamp-unit") {
                None | Some("MICROS") => TimeUnit::Microsecond,
                Some("NANOS") => TimeUnit::Nanosecond,
                Some(other) => return Err(unsupported(format!("the ORC timestamp unit {other:?}"))),
            };
            DataType::Timestamp(unit, None)
        }
        _ => return Err(malformed(format!("ORC type {column} has the wrong number of subtypes"))),
    };
    Ok(Node { columns: column..end, kind, data_type, children })
}

fn attribute<'a>(ty: &'a Type, key: &str) -> Option<&'a str> {
    ty.attributes.iter().find(|pair| pair.key() == key).map(|pair| pair.value())
}
