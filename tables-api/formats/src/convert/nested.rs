//! Structs, lists and maps from JSON text.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use iceberg::spec::{MapType, NestedField, StructType};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Fault, Style, convert};
use crate::block::{Cell, Cells, Kind, Texts};
use crate::json::{Members, Value, cause};
use crate::limits::MAX_NESTED_VALUES;
use crate::names::Names;
use crate::shown;

/// Parses each value one level deep, and returns which are not null.
fn each<'a, T: Deserialize<'a>>(
    cells: Cells<'a>,
    what: &str,
    mut take: impl FnMut(Option<T>) -> Result<(), String>,
) -> Result<Option<NullBuffer>, Fault> {
    let mut valid = Vec::with_capacity(cells.cells.len());
    for (row, cell) in cells.cells.iter().enumerate() {
        let text = cells.value(*cell).unwrap_or("null");
        let parsed = serde_json::from_str::<Option<T>>(text).map_err(|error| {
            Fault::new(row, format!("{} is not a JSON {what}: {}", shown(text), cause(&error)))
        })?;
        valid.push(parsed.is_some());
        take(parsed).map_err(|reason| Fault::new(row, reason))?;
    }
    Ok(valid.contains(&false).then(|| NullBuffer::from(valid)))
}

fn push(texts: &mut Texts, raw: &RawValue) -> Result<(), String> {
    let value = Value::of(raw)?;
    texts.push(&value.text, value.kind);
    Ok(())
}

/// `parents` says which of the values must be there if the member is required.
fn member(
    texts: &Texts,
    source: &NestedField,
    field: &Field,
    parents: Option<&NullBuffer>,
    style: Style,
) -> Result<ArrayRef, Fault> {
    let within = |fault: Fault| Fault { path: format!(".{}{}", field.name(), fault.path), ..fault };
    let values = convert(texts.view(), &source.field_type, field.data_type(), style).map_err(within)?;
    let is_missing =
        |row: &usize| values.is_null(*row) && parents.is_none_or(|parents| parents.is_valid(*row));
    if source.required
        && let Some(row) = (0..values.len()).find(is_missing)
    {
        return Err(within(Fault::new(row, "it is required, but has no value".to_owned())));
    }
    Ok(values)
}

/// Moves a fault from a member's position to the row that holds it.
fn in_row(offsets: &OffsetBuffer<i32>, fault: Fault) -> Fault {
    let row = offsets.partition_point(|start| *start as usize <= fault.row).saturating_sub(1);
    Fault { row, ..fault }
}

fn built<T: Array + 'static>(array: Result<T, ArrowError>) -> Result<ArrayRef, Fault> {
    match array {
        Ok(array) => Ok(Arc::new(array)),
        Err(error) => Err(Fault::new(0, error.to_string())),
    }
}

pub fn structs(
    cells: Cells<'_>,
    target: &StructType,
    fields: &Fields,
    style: Style,
) -> Result<ArrayRef, Fault> {
    if cells.cells.len() * fields.len() > MAX_NESTED_VALUES {
        return Err(Fault::new(0, "the rows from here on have too many nested values".to_owned()));
    }
    let names = Names::new(fields.iter().map(|field| field.name().as_str()));
    let mut members: Vec<Texts> = fields.iter().map(|_| Texts::default()).collect();
    let mut rows = 0;
    let nulls = each::<Members<'_>>(cells, "object", |object| {
        for (name, raw) in object.into_iter().flat_map(|object| object.0) {
            match names.find(&name) {
                Some(position) if members[position].cells.len() > rows => {
                    return Err(format!("it has the member {} twice", shown(&name)));
                }
                Some(position) => push(&mut members[position], raw)?,
                None if raw.get() == "null" => {}
                None => return Err(format!("the struct has no member {}: add it with schema", shown(&name))),
            }
        }
        rows += 1;
        members.iter_mut().for_each(|texts| texts.cells.resize(rows, Cell::NULL));
        Ok(())
    })?;
    let mut arrays = Vec::with_capacity(members.len());
    for ((texts, source), field) in members.iter().zip(target.fields()).zip(fields.iter()) {
        arrays.push(member(texts, source, field, nulls.as_ref(), style)?);
    }
    built(StructArray::try_new(fields.clone(), arrays, nulls))
}

pub fn lists(
    cells: Cells<'_>,
    element: &NestedField,
    field: &FieldRef,
    style: Style,
) -> Result<ArrayRef, Fault> {
    let (mut elements, mut lengths) = (Texts::default(), Vec::new());
    let nulls = each::<Vec<&RawValue>>(cells, "array", |list| {
        let list = list.unwrap_or_default();
        lengths.push(list.len());
        list.into_iter().try_for_each(|raw| push(&mut elements, raw))
    })?;
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let values = member(&elements, element, field, None, style).map_err(|fault| in_row(&offsets, fault))?;
    built(ListArray::try_new(field.clone(), offsets, values, nulls))
}

pub fn maps(cells: Cells<'_>, target: &MapType, field: &FieldRef, style: Style) -> Result<ArrayRef, Fault> {
    let DataType::Struct(pair) = field.data_type() else { return Err(Fault::unsupported(0)) };
    let (mut keys, mut values, mut lengths) = (Texts::default(), Texts::default(), Vec::new());
    let nulls = each::<Members<'_>>(cells, "object", |object| {
        let entries = object.map(|object| object.0).unwrap_or_default();
        let mut seen = HashSet::new();
        for (key, raw) in &entries {
            if !seen.insert(key) {
                return Err(format!("it has the key {} twice", shown(key)));
            }
            keys.push(key, Kind::String);
            push(&mut values, raw)?;
        }
        lengths.push(entries.len());
        Ok(())
    })?;
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let keys =
        member(&keys, &target.key_field, &pair[0], None, style).map_err(|fault| in_row(&offsets, fault))?;
    let values = member(&values, &target.value_field, &pair[1], None, style)
        .map_err(|fault| in_row(&offsets, fault))?;
    let entries = StructArray::try_new(pair.clone(), vec![keys, values], None);
    built(entries.and_then(|entries| MapArray::try_new(field.clone(), offsets, entries, nulls, false)))
}
