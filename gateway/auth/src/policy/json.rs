//! JSON that refuses a repeated key. `serde_json::Value` keeps the last one, which could hide a Deny.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{PolicyError, refuse};

pub(super) type Object = BTreeMap<String, Json>;

/// No element of a policy may be null, so there is no such variant.
pub(super) enum Json {
    String(String),
    /// A number or a boolean, as text.
    Scalar(String),
    List(Vec<Json>),
    Object(Object),
}

impl Json {
    /// Depth is bounded by serde_json's recursion limit.
    pub(super) fn parse(text: &str) -> Result<Json, PolicyError> {
        serde_json::from_str(text).map_err(|cause| PolicyError(format!("invalid policy JSON: {cause}")))
    }

    pub(super) fn into_object(self, what: &str) -> Result<Object, PolicyError> {
        match self {
            Json::Object(object) => Ok(object),
            _ => refuse(format!("{what} must be a JSON object")),
        }
    }

    pub(super) fn into_string(self, what: &str) -> Result<String, PolicyError> {
        match self {
            Json::String(text) => Ok(text),
            _ => refuse(format!("a value of {what} must be a string")),
        }
    }

    pub(super) fn into_scalar(self, what: &str) -> Result<String, PolicyError> {
        match self {
            Json::String(text) | Json::Scalar(text) => Ok(text),
            _ => refuse(format!("a value of {what} must be a string, a number or a boolean")),
        }
    }

    /// A single value counts as a list of one.
    pub(super) fn into_list(self) -> Vec<Json> {
        match self {
            Json::List(items) => items,
            single => vec![single],
        }
    }

    /// One string, or a list of at least one.
    pub(super) fn into_strings(self, what: &str) -> Result<Vec<String>, PolicyError> {
        let items = self.into_list();
        if items.is_empty() {
            return refuse(format!("{what} is empty"));
        }
        items.into_iter().map(|item| item.into_string(what)).collect()
    }
}

pub(super) fn check_elements(object: &Object, known: &[&str]) -> Result<(), PolicyError> {
    match object.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => refuse(format!("unknown element {name:?}")),
        None => Ok(()),
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string, a number, a boolean, a list or an object")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Scalar(value.to_string()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Scalar(value.to_string()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Scalar(value.to_string()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Json, E> {
        // Unlike Display, Debug keeps the point of 1.0 and does not spell out 1e300.
        Ok(Json::Scalar(format!("{value:?}")))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Json, E> {
        Ok(Json::String(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Json>()? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let mut object = Object::new();
        while let Some((key, value)) = access.next_entry::<String, Json>()? {
            if object.insert(key.clone(), value).is_some() {
                return Err(A::Error::custom(format!("duplicate key {key:?}")));
            }
        }
        Ok(Json::Object(object))
    }
}
