//! The name mapping, by which engines read files that have no field ids.

use std::collections::{HashMap, HashSet};

use iceberg::spec::{MappedField, NameMapping, NestedFieldRef, Schema, Type};

use crate::Result;
use crate::rows::unsupported;

pub(super) const PROPERTY: &str = "schema.name-mapping.default";

/// `schema.name-mapping.default` for `schema`. A name in `existing` keeps its id, since files of the table
/// depend on it.
pub fn name_mapping(schema: &Schema, existing: Option<&str>) -> Result<String> {
    serde_json::to_string(&extended(schema, existing)?).map_err(unsupported)
}

pub(super) fn extended(schema: &Schema, existing: Option<&str>) -> Result<NameMapping> {
    let existing: Vec<MappedField> = serde_json::from_str(existing.unwrap_or("[]"))
        .map_err(|error| unsupported(format!("table property {PROPERTY} is not a name mapping: {error}")))?;
    let existing: Vec<&MappedField> = existing.iter().collect();
    Ok(NameMapping::new(extend(schema.as_struct().fields(), &existing)))
}

pub(super) fn children(entry: Option<&MappedField>) -> Vec<&MappedField> {
    entry.map(MappedField::fields).unwrap_or_default().iter().map(|child| &**child).collect()
}

fn extend(fields: &[NestedFieldRef], existing: &[&MappedField]) -> Vec<MappedField> {
    let taken: HashSet<&String> = existing.iter().flat_map(|entry| entry.names()).collect();
    let mut left: HashMap<i32, &MappedField> =
        existing.iter().filter_map(|&entry| Some((entry.field_id()?, entry))).collect();
    let mut entries = Vec::with_capacity(fields.len());
    for field in fields {
        let entry = left.remove(&field.id);
        let mut names = entry.map(MappedField::names).unwrap_or_default().to_vec();
        if !taken.contains(&field.name) {
            names.push(field.name.clone());
        }
        let parts = match &*field.field_type {
            Type::Struct(members) => members.fields().to_vec(),
            Type::List(list) => vec![list.element_field.clone()],
            Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
            Type::Primitive(_) | Type::Variant(_) => Vec::new(),
        };
        if !names.is_empty() {
            entries.push(MappedField::new(Some(field.id), names, extend(&parts, &children(entry))));
        }
    }
    // PyIceberg and DuckDB can only skip a dropped column that the mapping still names.
    let dropped =
        existing.iter().copied().filter(|entry| entry.field_id().is_none_or(|id| left.contains_key(&id)));
    entries.extend(dropped.cloned());
    entries
}
