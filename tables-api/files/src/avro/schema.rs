//! A writer's schema, reduced to what decides the layout of its bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::{MAX_DEPTH, MAX_HEADER_TREE_BYTES, MAX_SCHEMA_BYTES};
use crate::check_json;
use crate::error::{Result, malformed, unsupported};

/// The ids to assume, by name, for fields that carry no `field-id`.
pub(crate) type KnownIds = &'static [(&'static str, i32)];

#[derive(Clone)]
pub(crate) enum Type {
    Null,
    Boolean,
    /// An int or a long: they are encoded alike.
    Integer,
    Float,
    Double,
    /// Bytes or a string.
    Bytes,
    Fixed(usize),
    Enum,
    Array(Rc<Type>),
    Map(Rc<Type>),
    Union(Rc<[Type]>),
    Record(Rc<[Field]>),
}

pub(crate) struct Field {
    pub name: String,
    /// The `field-id` attribute.
    pub declared_id: Option<i32>,
    /// The declared id, or else the one known for the name.
    pub id: Option<i32>,
    pub ty: Type,
}

const RECENT_SCHEMAS: usize = 4;
const MAX_RECENT_SCHEMA_BYTES: usize = 8 << 10;

thread_local! {
    /// A table's files share a few schemas, and parsing one takes longer than reading a small manifest's records.
    static RECENT: RefCell<Vec<(Vec<u8>, KnownIds, Type)>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn parse(text: &[u8], known_ids: KnownIds) -> Result<Type> {
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, _, ty)) = recent.iter().find(|(seen, ids, _)| seen == text && *ids == known_ids) {
            return Ok(ty.clone());
        }
        let json = parse_json(text)?;
        let (ty, _) = Parser { named: HashMap::new(), known_ids }.parse(&json, "")?;
        if text.len() <= MAX_RECENT_SCHEMA_BYTES {
            recent.truncate(RECENT_SCHEMAS - 1);
            recent.insert(0, (text.to_vec(), known_ids, ty.clone()));
        }
        Ok(ty)
    })
}

pub(super) fn parse_json(text: &[u8]) -> Result<Value> {
    if text.len() > MAX_SCHEMA_BYTES {
        return Err(unsupported(format!("an Avro schema is longer than {MAX_SCHEMA_BYTES} bytes")));
    }
    check_json(text, MAX_HEADER_TREE_BYTES)?;
    serde_json::from_slice(text).map_err(|e| malformed(format!("the Avro schema is not JSON: {e}")))
}

/// A type and how deeply it nests.
type Measured = (Type, usize);

struct Parser<'a> {
    /// By namespace and name. A type enters only when it is complete, so none can contain itself.
    named: HashMap<(&'a str, &'a str), Measured>,
    known_ids: KnownIds,
}

impl<'a> Parser<'a> {
    // serde_json limits the nesting of the text, and with it this recursion.
    fn parse(&mut self, json: &'a Value, namespace: &'a str) -> Result<Measured> {
        let (ty, depth) = match json {
            Value::String(name) => self.by_name(name, namespace)?,
            Value::Array(branches) => {
                let mut types = Vec::new();
                let mut deepest = 0;
                for branch in branches {
                    let (ty, depth) = self.parse(branch, namespace)?;
                    deepest = deepest.max(depth);
                    types.push(ty);
                }
                (Type::Union(types.into()), deepest + 1)
            }
            _ => self.object(json, namespace)?,
        };
        if depth > MAX_DEPTH {
            return Err(unsupported(format!("an Avro schema nests more than {MAX_DEPTH} levels")));
        }
        Ok((ty, depth))
    }

    fn by_name(&self, name: &'a str, namespace: &'a str) -> Result<Measured> {
        let primitive = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => Type::Integer,
            "float" => Type::Float,
            "double" => Type::Double,
            "bytes" | "string" => Type::Bytes,
            _ => {
                let found = self.named.get(&qualify(name, namespace)).or_else(|| self.named.get(&("", name)));
                return found
                    .cloned()
                    .ok_or_else(|| malformed(format!("the Avro type {name:?} is undefined or recursive")));
            }
        };
        Ok((primitive, 0))
    }

    fn object(&mut self, json: &'a Value, namespace: &'a str) -> Result<Measured> {
        let kind = attribute(json, "type")?;
        match kind.as_str() {
            Some("array") => {
                let (items, depth) = self.parse(attribute(json, "items")?, namespace)?;
                Ok((Type::Array(Rc::new(items)), depth + 1))
            }
            Some("map") => {
                let (values, depth) = self.parse(attribute(json, "values")?, namespace)?;
                Ok((Type::Map(Rc::new(values)), depth + 1))
            }
            Some(kind @ ("record" | "error" | "fixed" | "enum")) => {
                let namespace = json.get("namespace").and_then(Value::as_str).unwrap_or(namespace);
                let key = qualify(name_of(json)?, namespace);
                let measured = match kind {
                    "enum" => (Type::Enum, 0),
                    "fixed" => {
                        let size = attribute(json, "size")?.as_u64().and_then(|n| usize::try_from(n).ok());
                        (Type::Fixed(size.ok_or_else(|| malformed("an Avro fixed has a bad size"))?), 0)
                    }
                    _ => self.record(json, key.0)?,
                };
                self.named.insert(key, measured.clone());
                Ok(measured)
            }
            _ => self.parse(kind, namespace),
        }
    }

    fn record(&mut self, json: &'a Value, namespace: &'a str) -> Result<Measured> {
        let listed = attribute(json, "fields")?.as_array();
        let mut fields = Vec::new();
        let mut deepest = 0;
        for field in listed.ok_or_else(|| malformed("an Avro record's fields are not a list"))? {
            let name = name_of(field)?;
            let (ty, depth) = self.parse(attribute(field, "type")?, namespace)?;
            deepest = deepest.max(depth);
            let declared_id = match field.get("field-id") {
                Some(Value::String(text)) => text.parse::<i32>().ok(),
                other => other.and_then(Value::as_i64).and_then(|id| i32::try_from(id).ok()),
            };
            let id = declared_id.or_else(|| self.known_ids.iter().find(|k| k.0 == name).map(|k| k.1));
            fields.push(Field { name: name.to_owned(), declared_id, id, ty });
        }
        Ok((Type::Record(fields.into()), deepest + 1))
    }
}

fn qualify<'a>(name: &'a str, namespace: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

fn attribute<'a>(json: &'a Value, key: &str) -> Result<&'a Value> {
    json.get(key).ok_or_else(|| malformed(format!("part of the Avro schema lacks {key:?}")))
}

fn name_of(json: &Value) -> Result<&str> {
    attribute(json, "name")?.as_str().ok_or_else(|| malformed("an Avro name is not a string"))
}
