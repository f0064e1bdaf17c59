//! Schemas and the rules for a new one.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::json::{check_depth, or_default, to_text};
use crate::types::first_format;
use crate::{Extra, Field, Nested, Refusal, Type, ensure};

/// Higher ids belong to metadata columns such as `_row_id`.
const MAX_FIELD_ID: i32 = i32::MAX - 200;
/// Data files hold computed keys under these ids. A column that had one would read those as its values.
pub const KEY_FIELD_IDS: RangeInclusive<i32> = 2_000_000_000..=MAX_FIELD_ID;

/// Types whose values cannot identify a row.
const INEXACT: [&str; 3] = ["float", "double", "variant"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Schema {
    #[serde(rename = "type", default)]
    tag: Tag,
    #[serde(default, deserialize_with = "or_default")]
    pub schema_id: i32,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub identifier_field_ids: Vec<i32>,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Tag {
    #[default]
    Struct,
}

/// Anything in a schema that has an id: a field, a list's element, a map's key or value.
pub(crate) struct Node<'a> {
    id: i32,
    pub name: &'a str,
    pub node_type: &'a Type,
    required: bool,
    extra: Option<&'a Extra>,
    pub place: Place,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub in_collection: bool,
    in_optional: bool,
}

impl Schema {
    pub fn to_json(&self) -> String {
        to_text(self)
    }

    /// Columns of type `unknown`, which no file stores, are left out. Fails for geometry and geography, which the
    /// library lacks.
    pub fn to_iceberg(&self) -> Result<iceberg::spec::Schema, Refusal> {
        let mut stored = self.clone();
        remove_unknown(&mut stored.fields);
        for node in stored.nodes() {
            if let Type::Primitive(name) = node.node_type {
                let supported = name == "variant" || crate::types::primitive(name).is_some();
                ensure!(
                    supported,
                    "Column {} has type {name}, which this operation does not support",
                    node.name
                );
            }
        }
        serde_json::to_value(stored)
            .and_then(serde_json::from_value)
            .map_err(|error| Refusal::Invalid(format!("Cannot use schema {}: {error}", self.schema_id)))
    }

    /// The name, type and requiredness of each top-level column.
    pub fn columns(&self) -> Vec<(String, String, bool)> {
        self.fields
            .iter()
            .map(|field| (field.name.clone(), field.field_type.to_string(), field.required))
            .collect()
    }

    pub fn highest_field_id(&self) -> i32 {
        self.nodes().iter().map(|node| node.id).max().unwrap_or(0)
    }

    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let identifiers =
            |schema: &Self| schema.identifier_field_ids.iter().copied().collect::<BTreeSet<_>>();
        self.fields == other.fields && identifiers(self) == identifiers(other)
    }

    pub(crate) fn by_id(&self) -> BTreeMap<i32, Node<'_>> {
        self.nodes().into_iter().map(|node| (node.id, node)).collect()
    }

    fn nodes(&self) -> Vec<Node<'_>> {
        let mut pending: Vec<_> = self.fields.iter().map(|field| Node::of(field, Place::default())).collect();
        let mut found = Vec::new();
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            found.push(node);
        }
        found
    }

    pub(crate) fn validate(&self, format_version: u8) -> Result<(), Refusal> {
        check_depth("schema", self)?;
        check_names(&self.fields)?;
        let mut ids = HashSet::new();
        for node in self.nodes() {
            ensure!(ids.insert(node.id), "Field id {} is used more than once", node.id);
            node.validate(format_version)?;
        }
        let nodes = self.by_id();
        for id in &self.identifier_field_ids {
            let node = nodes
                .get(id)
                .ok_or_else(|| Refusal::Invalid(format!("Identifier field {id} does not exist")))?;
            ensure!(
                node.required && !node.place.in_optional && !node.place.in_collection,
                "Identifier field {} must be required, and nested in required structs only",
                node.name
            );
            ensure!(
                matches!(node.node_type, Type::Primitive(name) if !INEXACT.contains(&name.as_str())),
                "Identifier field {} cannot have type {}",
                node.name,
                node.node_type
            );
        }
        Ok(())
    }
}

impl<'a> Node<'a> {
    fn of(field: &'a Field, place: Place) -> Self {
        let Field { id, name, required, field_type, extra, .. } = field;
        Self { id: *id, name, node_type: field_type, required: *required, extra: Some(extra), place }
    }

    fn member(id: i32, name: &'a str, node_type: &'a Type, required: bool) -> Self {
        let place = Place { in_collection: true, in_optional: true };
        Self { id, name, node_type, required, extra: None, place }
    }

    fn children(&self) -> Vec<Self> {
        let Type::Nested(nested) = self.node_type else { return Vec::new() };
        match &**nested {
            Nested::Struct { fields, .. } => {
                let place = Place { in_optional: self.place.in_optional || !self.required, ..self.place };
                fields.iter().map(|field| Self::of(field, place)).collect()
            }
            Nested::List { element_id, element, element_required, .. } => {
                vec![Self::member(*element_id, "element", element, *element_required)]
            }
            Nested::Map { key_id, key, value_id, value, value_required, .. } => {
                vec![
                    Self::member(*key_id, "key", key, true),
                    Self::member(*value_id, "value", value, *value_required),
                ]
            }
        }
    }

    fn validate(&self, format_version: u8) -> Result<(), Refusal> {
        let column = self.name;
        ensure!(
            (0..=MAX_FIELD_ID).contains(&self.id),
            "Column {column} has id {}, which is out of range",
            self.id
        );
        ensure!(
            !KEY_FIELD_IDS.contains(&self.id),
            "Column {column} has id {}, which is reserved for computed keys",
            self.id
        );
        let default =
            |key: &str| self.extra.and_then(|extra| extra.get(key)).filter(|value| !value.is_null());
        ensure!(
            format_version >= 3 || default("initial-default").is_none(),
            "Column {column} has an initial default, which needs format version 3"
        );
        let name = match self.node_type {
            Type::Primitive(name) => name.as_str(),
            Type::Nested(nested) => {
                return match &**nested {
                    Nested::Struct { fields, .. } => check_names(fields),
                    _ => Ok(()),
                };
            }
        };
        let first = first_format(name).ok_or_else(|| {
            Refusal::Invalid(format!("Column {column} has type {name}, which does not exist"))
        })?;
        ensure!(
            first <= format_version,
            "Column {column} has type {name}, which needs format version {first}"
        );
        ensure!(
            name != "unknown" || !self.required,
            "Column {column} has type unknown, so it must be optional"
        );
        for value in [default("initial-default"), default("write-default")].into_iter().flatten() {
            let suits = match name {
                "boolean" => value.is_boolean(),
                "int" => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
                "long" => value.is_i64(),
                "float" | "double" => value.is_number(),
                "unknown" | "variant" => false,
                _ => value.is_string(),
            };
            ensure!(suits, "The default of column {column} is not a value of type {name}");
        }
        Ok(())
    }
}

fn remove_unknown(fields: &mut Vec<Field>) {
    fields.retain(|field| !matches!(&field.field_type, Type::Primitive(name) if name == "unknown"));
    for field in fields {
        let mut inner = &mut field.field_type;
        while let Type::Nested(nested) = inner {
            match &mut **nested {
                Nested::Struct { fields, .. } => {
                    remove_unknown(fields);
                    break;
                }
                Nested::List { element: member, .. } | Nested::Map { value: member, .. } => inner = member,
            }
        }
    }
}

fn check_names(siblings: &[Field]) -> Result<(), Refusal> {
    let mut names = HashSet::new();
    for field in siblings {
        ensure!(names.insert(&field.name), "Column name {} is used more than once", field.name);
    }
    Ok(())
}
