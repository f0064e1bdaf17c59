//! A data file's schema as Arrow fields, and the encoding of each. Unlike a manifest's, it needs its logical
//! types, and every use of a named type becomes a column of its own.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use serde_json::Value;

use super::super::{malformed, unsupported};
use super::builder::{decimal_type, field, map_type};
use crate::Result;
use crate::avro::MAX_DEPTH;

/// Memory for the schema with its references expanded, which can be exponential in its text.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Roughly what a type costs as a field and a builder, apart from its names.
const BYTES_PER_TYPE: usize = 256;

/// What a timestamp's type says about its zone.
pub enum Zone {
    Utc,
    /// Iceberg's way of saying that there is none.
    NotAdjusted,
    /// Avro's own way.
    Local,
}

pub enum Encoding {
    Null,
    Boolean,
    Int,
    Long,
    Timestamp(Zone),
    Float,
    Double,
    /// Bytes or a string.
    Bytes,
    Fixed(usize),
    FixedDecimal(usize),
    BytesDecimal,
    FixedUuid,
    TextUuid,
    Enum(Vec<String>),
    Optional {
        null_branch: usize,
        value: Box<Encoding>,
    },
    /// A union of one type.
    OnlyBranch(Box<Encoding>),
    /// Also a map, which is encoded as an array of pairs.
    Array(Box<Encoding>),
    Record(Vec<Encoding>),
}

type Parsed = (DataType, Encoding);

pub(super) fn parse(json: &Value) -> Result<(Fields, Vec<Encoding>)> {
    match (Parser { named: HashMap::new(), bytes_left: MAX_EXPANDED_BYTES }).parse(json, "", 0)? {
        (DataType::Struct(fields), Encoding::Record(encodings)) => Ok((fields, encodings)),
        _ => Err(unsupported("the rows of an Avro file are not records")),
    }
}

struct Parser<'a> {
    /// Definitions by namespace and name. One enters only when it is complete.
    named: HashMap<(&'a str, &'a str), &'a Value>,
    bytes_left: usize,
}

impl<'a> Parser<'a> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or_else(|| {
            unsupported(format!("an Avro schema expands to over {MAX_EXPANDED_BYTES} bytes"))
        })?;
        Ok(())
    }

    fn parse(&mut self, json: &'a Value, namespace: &'a str, depth: usize) -> Result<Parsed> {
        // An optional type takes two levels, one of them for its union.
        if depth > 2 * MAX_DEPTH {
            return Err(unsupported(format!("an Avro schema nests more than {} levels", 2 * MAX_DEPTH)));
        }
        self.spend(BYTES_PER_TYPE)?;
        let depth = depth + 1;
        let kind = match json {
            Value::String(name) => name.as_str(),
            Value::Array(branches) => return self.union(branches, namespace, depth),
            _ => match attribute(json, "type")? {
                Value::String(name) => name.as_str(),
                inner => return self.parse(inner, namespace, depth),
            },
        };
        if let Some(parsed) = primitive(kind, json)? {
            return Ok(parsed);
        }
        match kind {
            "array" if json.is_object() => self.array(json, namespace, depth),
            "map" if json.is_object() => {
                let (data_type, value) = self.parse(attribute(json, "values")?, namespace, depth)?;
                let key = field("key", DataType::Utf8, id(json, "key-id"));
                let map = map_type(key, field("value", data_type, id(json, "value-id")));
                Ok((map, Encoding::Array(Box::new(Encoding::Record(vec![Encoding::Bytes, value])))))
            }
            "record" | "error" | "fixed" | "enum" if json.is_object() => {
                let key = self.qualify(name_of(json)?, text(json, "namespace").unwrap_or(namespace))?;
                let parsed = match kind {
                    "fixed" => fixed(json)?,
                    "enum" => self.symbols(json)?,
                    _ => self.record(json, key.0, depth)?,
                };
                self.named.insert(key, json);
                Ok(parsed)
            }
            name => {
                let key = self.qualify(name, namespace)?;
                let found =
                    [key, ("", name)].into_iter().find_map(|key| Some((key.0, *self.named.get(&key)?)));
                let (namespace, definition) = found
                    .ok_or_else(|| malformed(format!("the Avro type {name:?} is undefined or recursive")))?;
                self.parse(definition, namespace, depth)
            }
        }
    }

    fn qualify(&mut self, name: &'a str, namespace: &'a str) -> Result<(&'a str, &'a str)> {
        self.spend(name.len() + namespace.len())?;
        Ok(name.rsplit_once('.').unwrap_or((namespace, name)))
    }

    fn union(&mut self, branches: &'a [Value], namespace: &'a str, depth: usize) -> Result<Parsed> {
        let refused = || unsupported("an Avro union of anything but null and one other type");
        match branches {
            [only] => {
                let (data_type, encoding) = self.parse(only, namespace, depth)?;
                Ok((data_type, Encoding::OnlyBranch(Box::new(encoding))))
            }
            [first, second] => {
                let first = self.parse(first, namespace, depth)?;
                let (null_branch, (data_type, value)) = match (first, self.parse(second, namespace, depth)?) {
                    ((_, Encoding::Null), other) => (0, other),
                    (other, (_, Encoding::Null)) => (1, other),
                    _ => return Err(refused()),
                };
                Ok((data_type, Encoding::Optional { null_branch, value: Box::new(value) }))
            }
            _ => Err(refused()),
        }
    }

    fn array(&mut self, json: &'a Value, namespace: &'a str, depth: usize) -> Result<Parsed> {
        let (item_type, item) = self.parse(attribute(json, "items")?, namespace, depth)?;
        let data_type = match (text(json, "logicalType"), item_type) {
            (Some("map"), DataType::Struct(pair))
                if pair.len() == 2 && matches!(item, Encoding::Record(_)) =>
            {
                map_type(Field::clone(&pair[0]), Field::clone(&pair[1]))
            }
            (Some("map"), _) => return Err(malformed("the items of an Avro map are not pairs")),
            (_, item_type) => DataType::List(Arc::new(field("element", item_type, id(json, "element-id")))),
        };
        Ok((data_type, Encoding::Array(Box::new(item))))
    }

    fn record(&mut self, json: &'a Value, namespace: &'a str, depth: usize) -> Result<Parsed> {
        let (mut fields, mut encodings) = (Vec::<Field>::new(), Vec::new());
        for member in list(json, "fields")? {
            let name = text(member, "iceberg-field-name").unwrap_or(name_of(member)?);
            self.spend(name.len())?;
            let (data_type, encoding) = self.parse(attribute(member, "type")?, namespace, depth)?;
            fields.push(field(name, data_type, id(member, "field-id")));
            encodings.push(encoding);
        }
        Ok((DataType::Struct(fields.into()), Encoding::Record(encodings)))
    }

    fn symbols(&mut self, json: &Value) -> Result<Parsed> {
        let mut symbols = Vec::new();
        for symbol in list(json, "symbols")? {
            let symbol = symbol.as_str().ok_or_else(|| malformed("an Avro symbol is not a string"))?;
            self.spend(size_of::<String>() + symbol.len())?;
            symbols.push(symbol.to_owned());
        }
        Ok((DataType::Utf8, Encoding::Enum(symbols)))
    }
}

/// Avro has readers ignore a logical type that they don't know. Whether a timestamp has a zone is left to the
/// table's schema, since the number is the same.
fn primitive(kind: &str, json: &Value) -> Result<Option<Parsed>> {
    use {DataType as D, Encoding as E};
    let logical = text(json, "logicalType").unwrap_or_default();
    let timestamp = |unit| {
        let zone = match json.get("adjust-to-utc").and_then(Value::as_bool) {
            _ if logical.starts_with("local-") => Zone::Local,
            Some(false) => Zone::NotAdjusted,
            _ => Zone::Utc,
        };
        (D::Timestamp(unit, None), E::Timestamp(zone))
    };
    Ok(Some(match (kind, logical) {
        ("null", _) => (D::Null, E::Null),
        ("boolean", _) => (D::Boolean, E::Boolean),
        ("int", "date") => (D::Date32, E::Int),
        ("int", "time-millis") => (D::Time32(TimeUnit::Millisecond), E::Int),
        ("int", _) => (D::Int32, E::Int),
        ("long", "time-micros") => (D::Time64(TimeUnit::Microsecond), E::Long),
        ("long", "timestamp-millis" | "local-timestamp-millis") => timestamp(TimeUnit::Millisecond),
        ("long", "timestamp-micros" | "local-timestamp-micros") => timestamp(TimeUnit::Microsecond),
        ("long", "timestamp-nanos" | "local-timestamp-nanos") => timestamp(TimeUnit::Nanosecond),
        ("long", _) => (D::Int64, E::Long),
        ("float", _) => (D::Float32, E::Float),
        ("double", _) => (D::Float64, E::Double),
        ("bytes", "decimal") => (decimal(json)?, E::BytesDecimal),
        ("bytes", _) => (D::Binary, E::Bytes),
        ("string", "uuid") => (D::FixedSizeBinary(16), E::TextUuid),
        ("string", _) => (D::Utf8, E::Bytes),
        _ => return Ok(None),
    }))
}

fn fixed(json: &Value) -> Result<Parsed> {
    let size = attribute(json, "size")?.as_u64().and_then(|size| i32::try_from(size).ok());
    match (size.ok_or_else(|| malformed("an Avro fixed has a bad size"))?, text(json, "logicalType")) {
        (0, _) => Err(unsupported("an Avro fixed of no bytes")),
        (size, Some("decimal")) => Ok((decimal(json)?, Encoding::FixedDecimal(size as usize))),
        (16, Some("uuid")) => Ok((DataType::FixedSizeBinary(16), Encoding::FixedUuid)),
        (size, _) => Ok((DataType::FixedSizeBinary(size), Encoding::Fixed(size as usize))),
    }
}

fn decimal(json: &Value) -> Result<DataType> {
    match (attribute(json, "precision")?.as_u64(), json.get("scale").map_or(Some(0), Value::as_u64)) {
        (Some(precision), Some(scale)) => decimal_type(precision, scale),
        _ => Err(malformed("an Avro decimal has a bad precision or scale")),
    }
}

fn id(json: &Value, key: &str) -> Option<i32> {
    match json.get(key)? {
        Value::String(text) => text.parse().ok(),
        other => i32::try_from(other.as_i64()?).ok(),
    }
}

fn attribute<'a>(json: &'a Value, key: &str) -> Result<&'a Value> {
    json.get(key).ok_or_else(|| malformed(format!("part of the Avro schema lacks {key:?}")))
}

fn list<'a>(json: &'a Value, key: &str) -> Result<&'a Vec<Value>> {
    attribute(json, key)?.as_array().ok_or_else(|| malformed(format!("an Avro type's {key} are not a list")))
}

fn text<'a>(json: &'a Value, key: &str) -> Option<&'a str> {
    json.get(key)?.as_str()
}

fn name_of(json: &Value) -> Result<&str> {
    text(json, "name").ok_or_else(|| malformed("part of the Avro schema lacks a name"))
}
