//! A table's schema from a file's columns.

use std::sync::Arc;

use arrow_schema::DataType;
use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType, Type, VariantType,
};

use super::node::Node;
use crate::Result;
use crate::rows::unsupported;

pub(super) fn of(columns: &[Node], format_version: u8) -> Result<Schema> {
    let fields = Numbering { last_id: 0, format_version }.fields(columns)?;
    Schema::builder().with_fields(fields).build().map_err(|error| unsupported(error.message()))
}

struct Numbering {
    last_id: i32,
    format_version: u8,
}

impl Numbering {
    /// As in Java, siblings are numbered before anything inside them.
    fn fields(&mut self, nodes: &[Node]) -> Result<Vec<NestedFieldRef>> {
        if nodes.is_empty() {
            return Err(unsupported("the file, or a struct in it, has no columns"));
        }
        let first = self.reserve(nodes.len());
        let mut fields = Vec::with_capacity(nodes.len());
        for (id, node) in (first..).zip(nodes) {
            fields.push(Arc::new(NestedField::optional(id, node.name(), self.type_of(node)?)));
        }
        Ok(fields)
    }

    /// Gives the first of them.
    fn reserve(&mut self, ids: usize) -> i32 {
        let first = self.last_id + 1;
        self.last_id += ids as i32;
        first
    }

    fn type_of(&mut self, node: &Node) -> Result<Type> {
        use PrimitiveType as P;
        let (name, is_before_3) = (node.name(), self.format_version < 3);
        Ok(match (node.field.data_type(), &node.children[..]) {
            _ if node.is_variant && is_before_3 => {
                return Err(unsupported(format!("column {name} is a variant, which needs format version 3")));
            }
            _ if node.is_variant => Type::Variant(VariantType),
            (DataType::Struct(_), members) => Type::Struct(StructType::new(self.fields(members)?)),
            (DataType::List(_), [element]) => {
                let id = self.reserve(1);
                Type::List(ListType::new(Arc::new(NestedField::list_element(
                    id,
                    self.type_of(element)?,
                    false,
                ))))
            }
            (DataType::Map(..), [key, value]) => {
                let id = self.reserve(2);
                Type::Map(MapType::optional(id, self.type_of(key)?, id + 1, self.type_of(value)?))
            }
            (other, _) => Type::Primitive(match node.primitive.clone() {
                // Such a file is rewritten, which fails on a value that would lose digits.
                Some(P::TimestampNs) if is_before_3 => P::Timestamp,
                Some(P::TimestamptzNs) if is_before_3 => P::Timestamptz,
                Some(primitive) => primitive,
                None => {
                    return Err(unsupported(format!("column {name} has type {other}, which Iceberg lacks")));
                }
            }),
        })
    }
}
