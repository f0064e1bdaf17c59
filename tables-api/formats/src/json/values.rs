//! One level of a JSON value at a time, with numbers left as they are spelled.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::block::Kind;
use crate::limits::MAX_JSON_DEPTH;

/// The members of an object, in order.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((key, value)) = map.next_entry::<Key<'de>, &'de RawValue>()? {
            members.push((key.0, value));
        }
        Ok(Members(members))
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor)
    }
}

impl<'a> Members<'a> {
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
    }

    /// The member of that name, if it is an object.
    pub fn object(&self, name: &str) -> Option<Members<'a>> {
        serde_json::from_str(self.get(name)?.get()).ok()
    }
}

pub struct Value<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
}

impl<'a> Value<'a> {
    pub fn of(raw: &'a RawValue) -> Result<Self, String> {
        let raw = raw.get();
        let (kind, text) = match raw.as_bytes().first() {
            Some(b'n') => (Kind::Null, Cow::Borrowed("")),
            Some(b'"') if !raw.contains('\\') => (Kind::String, Cow::Borrowed(&raw[1..raw.len() - 1])),
            Some(b'"') => (
                Kind::String,
                Cow::Owned(serde_json::from_str::<String>(raw).map_err(|error| cause(&error))?),
            ),
            Some(b'{' | b'[') => (Kind::Nested, Cow::Owned(compact(raw)?)),
            _ => (Kind::Literal, Cow::Borrowed(raw)),
        };
        Ok(Self { kind, text })
    }
}

/// Drops the spaces between tokens, so that the stored text does not depend on the file's layout.
fn compact(json: &str) -> Result<String, String> {
    let mut out = String::with_capacity(json.len());
    let (mut depth, mut in_string, mut is_escaped, mut kept_from) = (0usize, false, false, 0);
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'"' => in_string = !in_string,
            _ if in_string => is_escaped = byte == b'\\',
            b'{' | b'[' if depth == MAX_JSON_DEPTH => {
                return Err(format!("the value is nested more than {MAX_JSON_DEPTH} deep"));
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b' ' | b'\t' | b'\n' | b'\r' => {
                out.push_str(&json[kept_from..at]);
                kept_from = at + 1;
            }
            _ => {}
        }
    }
    out.push_str(&json[kept_from..]);
    Ok(out)
}

/// The parser's message without its position, which counts from the wrong start.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    cause.chars().take(120).collect()
}
