//! One list of columns from those of many files.

use nunatak_catalog::metadata::{Field, Nested, Type};

/// The type of a column that has only ever been null. Any other type wins over it.
pub fn untyped() -> Type {
    Type::Primitive("unknown".into())
}

pub fn position(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name.eq_ignore_ascii_case(name))
}

/// The type that holds the values of both.
fn wider(one: &Type, other: &Type) -> Option<Type> {
    let (Type::Nested(first), Type::Nested(second)) = (one, other) else {
        return match (one.to_string().as_str(), other.to_string().as_str()) {
            ("int", "long") | ("float", "double") | ("unknown", _) => Some(other.clone()),
            ("long", "int") | ("double", "float") | (_, "unknown") => Some(one.clone()),
            (first, second) => (first == second).then(|| one.clone()),
        };
    };
    let mut merged = first.clone();
    match (&mut *merged, &**second) {
        (Nested::Struct { fields, .. }, Nested::Struct { fields: more, .. }) => {
            *fields = joined(fields, more)?
        }
        (Nested::List { element, .. }, Nested::List { element: more, .. }) => {
            *element = wider(element, more)?
        }
        (Nested::Map { key, value, .. }, Nested::Map { key: more_keys, value: more_values, .. }) => {
            *key = wider(key, more_keys)?;
            *value = wider(value, more_values)?;
        }
        _ => return None,
    }
    Some(Type::Nested(merged))
}

/// `None` if the two disagree on a column, or share none.
fn joined(known: &[Field], more: &[Field]) -> Option<Vec<Field>> {
    let (mut all, mut overlaps) = (known.to_vec(), false);
    for field in more {
        let Some(at) = position(known, &field.name) else {
            all.push(field.clone());
            continue;
        };
        overlaps = true;
        all[at].field_type = wider(&known[at].field_type, &field.field_type)?;
    }
    overlaps.then_some(all)
}

/// The commonest columns, widened and added to by the files that agree with them. Ids may repeat.
pub fn merge(samples: Vec<Vec<Field>>) -> Option<Vec<Field>> {
    let mut kinds: Vec<(usize, Vec<Field>)> = Vec::new();
    for fields in samples {
        match kinds.iter_mut().find(|(_, known)| *known == fields) {
            Some((count, _)) => *count += 1,
            None => kinds.push((1, fields)),
        }
    }
    kinds.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    let mut kinds = kinds.into_iter().map(|(_, fields)| fields);
    let mut merged = kinds.next()?;
    for fields in kinds {
        if let Some(all) = joined(&merged, &fields) {
            merged = all;
        }
    }
    for field in merged.iter_mut().filter(|field| field.field_type == untyped()) {
        field.field_type = Type::Primitive("string".into());
    }
    Some(merged)
}
