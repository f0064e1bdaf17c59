//! Fields and their types.

use std::fmt;

use iceberg::spec::PrimitiveType;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Extra;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub field_type: Type,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc: Option<String>,
    /// Holds `initial-default` and `write-default` too.
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Type {
    /// A type without children, as the metadata spells it: `long`, `decimal(9, 2)`, `variant`.
    Primitive(String),
    Nested(Box<Nested>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Nested {
    Struct {
        fields: Vec<Field>,
        #[serde(flatten)]
        extra: Extra,
    },
    List {
        element_id: i32,
        element: Type,
        element_required: bool,
        #[serde(flatten)]
        extra: Extra,
    },
    Map {
        key_id: i32,
        key: Type,
        value_id: i32,
        value: Type,
        value_required: bool,
        #[serde(flatten)]
        extra: Extra,
    },
}

impl TryFrom<Value> for Type {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(name) => Ok(Self::Primitive(name)),
            nested => serde_json::from_value(nested).map(Self::Nested),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Primitive(name) => out.write_str(name),
            Self::Nested(nested) => write!(out, "{nested}"),
        }
    }
}

impl fmt::Display for Nested {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Struct { fields, .. } => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}: {}", field.name, field.field_type)).collect();
                write!(out, "struct<{}>", fields.join(", "))
            }
            Self::List { element, .. } => write!(out, "list<{element}>"),
            Self::Map { key, value, .. } => write!(out, "map<{key}, {value}>"),
        }
    }
}

/// The library's type for a name. Its own parser lets `fixed[4` and `decimal(99, 0)` through.
pub(crate) fn primitive(name: &str) -> Option<PrimitiveType> {
    let parsed: PrimitiveType = serde_json::from_value(Value::from(name)).ok()?;
    let legal = match &parsed {
        PrimitiveType::Decimal { precision, scale } => {
            (1..=38).contains(precision)
                && *scale <= 38
                && name.replace(' ', "") == format!("decimal({precision},{scale})")
        }
        PrimitiveType::Fixed(length) => i32::try_from(*length).is_ok() && name == format!("fixed[{length}]"),
        _ => true,
    };
    legal.then_some(parsed)
}

/// The format version that introduced a type, or `None` if there is no such type.
pub(crate) fn first_format(name: &str) -> Option<u8> {
    match primitive(name) {
        Some(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => Some(3),
        Some(_) => Some(1),
        None => (matches!(name, "unknown" | "variant") || is_geospatial(name)).then_some(3),
    }
}

fn is_geospatial(name: &str) -> bool {
    const ALGORITHMS: [&str; 5] = ["spherical", "vincenty", "thomas", "andoyer", "karney"];
    let Some((kind, rest)) = name.split_once('(') else {
        return matches!(name, "geometry" | "geography");
    };
    let Some(arguments) = rest.strip_suffix(')') else { return false };
    match (kind, arguments.split_once(',')) {
        ("geography", Some((crs, algorithm))) => {
            !crs.trim().is_empty() && ALGORITHMS.contains(&algorithm.trim())
        }
        ("geometry" | "geography", _) => !arguments.trim().is_empty(),
        _ => false,
    }
}
