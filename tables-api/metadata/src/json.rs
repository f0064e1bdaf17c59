//! What the records share in reading and writing JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Refusal, ensure};

/// The fields of a record that this crate does not model.
pub type Extra = BTreeMap<String, Value>;

/// Levels of JSON in a schema, spec or order; a struct takes three. The parser stops at 128, and whatever
/// is accepted must load again from inside a metadata file or a reply.
const MAX_DEPTH: usize = 100;

/// Reads `null` as an absent field.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::<T>::deserialize(deserializer)?.unwrap_or_default())
}

pub(crate) fn to_text(record: &impl Serialize) -> String {
    // Writing to memory fails only for map keys that aren't strings, and no record has those.
    serde_json::to_string(record).unwrap_or_default()
}

pub(crate) fn check_depth(what: &str, record: &impl Serialize) -> Result<(), Refusal> {
    let shallow = serde_json::to_value(record).is_ok_and(|value| fits(&value, MAX_DEPTH));
    ensure!(shallow, "The {what} is nested more than {MAX_DEPTH} levels deep");
    Ok(())
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(items) => levels > 0 && items.values().all(|item| fits(item, levels - 1)),
        _ => true,
    }
}
