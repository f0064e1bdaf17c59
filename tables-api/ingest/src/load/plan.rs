//! What a load means for its table: the mode, the key, and the changes of schema and properties.

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_catalog::metadata::{
    CURSOR_PROPERTY, Field, KEY_PROPERTY, LAST_ADDED, NewTable, Schema, TableMetadata, Update,
};
use nunatak_catalog::{FileRights, Result, invalid};
use nunatak_formats::Options;

use super::{Load, Mode};
use crate::Ingest;
use crate::partitioning::parse_spec;
use crate::target::Target;

const MAX_BRANCH_BYTES: usize = 255;

/// Top-level columns of the table's current schema.
#[derive(Clone)]
pub struct Key {
    pub columns: Vec<Column>,
    pub cursor: Option<Column>,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub id: i32,
    /// In a batch.
    pub position: usize,
}

impl Key {
    pub fn ids(&self) -> Vec<i32> {
        self.columns.iter().map(|column| column.id).collect()
    }

    pub fn text(&self) -> String {
        self.ids().iter().map(i32::to_string).collect::<Vec<_>>().join(",")
    }
}

pub struct Plan {
    pub target: Target,
    pub mode: Mode,
    pub key: Option<Key>,
}

/// The names of the columns that an earlier load, or the table's creator, made its key and its cursor.
fn remembered(table: &TableMetadata) -> (Result<Vec<String>>, Option<String>) {
    let schema = table.current_schema();
    let name = |id: i32| Some(schema.fields.iter().find(|field| field.id == id)?.name.clone());
    let key: Option<Vec<_>> = match table.properties.get(KEY_PROPERTY) {
        Some(ids) => ids.split(',').map(|id| name(id.trim().parse().ok()?)).collect(),
        None => schema.identifier_field_ids.iter().copied().map(name).collect(),
    };
    let lost = || invalid("the table's key is no longer among its top-level columns; name a key, or a mode");
    (key.ok_or_else(lost), table.property(CURSOR_PROPERTY).and_then(name))
}

/// The mode, and the reader's options with the key and the cursor that the table remembers.
pub fn settle(load: &Load, table: Option<&TableMetadata>) -> Result<(Mode, Options)> {
    if load.branch.as_ref().is_some_and(|branch| !(1..=MAX_BRANCH_BYTES).contains(&branch.len())) {
        return Err(invalid("a branch's name has 1 to 255 bytes"));
    }
    let mut options = load.options.clone();
    if let Some((key, cursor)) = table.filter(|_| load.mode != Some(Mode::Append)).map(remembered) {
        if options.key.is_empty() {
            options.key =
                key.or_else(
                    |lost| if load.mode == Some(Mode::Overwrite) { Ok(Vec::new()) } else { Err(lost) },
                )?;
        }
        options.cursor = options.cursor.or(cursor.filter(|_| !options.key.is_empty()));
    }
    options.cursor.take_if(|cursor| cursor.is_empty());
    let mode = load.mode.unwrap_or(if options.key.is_empty() { Mode::Append } else { Mode::Upsert });
    let needs_key = mode == Mode::Upsert
        || options.cursor.is_some()
        || options.delete_column.is_some()
        || options.debezium;
    if load.mode == Some(Mode::Append) && (needs_key || !options.key.is_empty()) {
        return Err(invalid("an append takes no key, cursor or delete records"));
    }
    if needs_key && options.key.is_empty() {
        return Err(invalid("upserts, a cursor and delete records need a key; name its columns with --key"));
    }
    if mode == Mode::Upsert && table.is_some_and(|table| table.format_version < 2) {
        return Err(invalid("upserts need format version 2 or later; set the table's format-version to 2"));
    }
    Ok((mode, options))
}

impl Ingest {
    /// `None` if there is neither a table nor anything to make one from.
    pub(super) async fn plan(
        &self,
        load: &Load,
        mode: Mode,
        found: Option<Target>,
        (schema, key, cursor): (Option<Schema>, &[String], Option<String>),
        rights: &Arc<dyn FileRights>,
    ) -> Result<Option<Plan>> {
        let Some(mut schema) = schema else { return Ok(None) };
        let spec = load.partition_by.as_ref().map(|text| parse_spec(text, &schema)).transpose()?;
        let mut target = match found {
            None => {
                let new =
                    NewTable { schema, partition_spec: spec, write_order: None, properties: BTreeMap::new() };
                self.stage(&load.table, new, rights).await?
            }
            Some(mut target) => {
                let held = target.metadata.spec(target.metadata.default_spec_id);
                if spec.is_some_and(|spec| !held.is_some_and(|held| held.same_terms_as(&spec))) {
                    return Err(invalid(
                        "the table exists and is partitioned otherwise; leave --partition-by out",
                    ));
                }
                identify(&mut schema, key);
                if schema != *target.metadata.current_schema() {
                    let current = Update::SetCurrentSchema { schema_id: LAST_ADDED };
                    target.update(vec![Update::AddSchema { schema, last_column_id: None }, current])?;
                }
                target
            }
        };
        let key = if key.is_empty() { None } else { Some(find_key(&target.metadata, key, cursor)?) };
        if let Some(key) = &key {
            let cursor = key.cursor.map(|cursor| cursor.id.to_string());
            target.set_properties([(KEY_PROPERTY, Some(key.text())), (CURSOR_PROPERTY, cursor)])?;
        }
        Ok(Some(Plan { target, mode, key }))
    }
}

/// Makes a new key the identifier fields, or removes those if Iceberg does not allow it to be.
fn identify(schema: &mut Schema, key: &[String]) {
    let fields: Vec<_> = schema.fields.iter().filter(|field| key.contains(&field.name)).collect();
    let known = &schema.identifier_field_ids;
    if key.is_empty() || (known.len() == fields.len() && fields.iter().all(|field| known.contains(&field.id)))
    {
        return;
    }
    let is_exact =
        |field: &&Field| field.required && !["float", "double"].contains(&&*field.field_type.to_string());
    let are_exact = fields.iter().all(is_exact);
    schema.identifier_field_ids = fields.iter().map(|field| field.id).filter(|_| are_exact).collect();
}

fn find_key(table: &TableMetadata, key: &[String], cursor: Option<String>) -> Result<Key> {
    let schema = table.current_schema().to_iceberg()?;
    let column = |name: &String| {
        let found = schema.as_struct().fields().iter().enumerate().find(|(_, field)| field.name == *name);
        let (position, field) = found.ok_or_else(|| invalid(format!("there is no column {name}")))?;
        match field.field_type.is_primitive() {
            true => Ok(Column { id: field.id, position }),
            false => Err(invalid(format!("the column {name} is nested, and cannot be a key or a cursor"))),
        }
    };
    let columns = key.iter().map(column).collect::<Result<_>>()?;
    Ok(Key { columns, cursor: cursor.as_ref().map(column).transpose()? })
}
