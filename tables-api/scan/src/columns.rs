//! Finding a schema's columns by name and by id.

use std::collections::HashMap;

use nunatak_catalog::Result;
use nunatak_catalog::metadata::{Field, Nested, Schema, TableMetadata, Type};

use crate::invalid;
use crate::value::Kind;

/// Columns that readers make up, and that engines name beside a table's own.
const METADATA_COLUMNS: [&str; 7] =
    ["_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"];

#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub id: i32,
    pub kind: Kind,
    /// Inside a list or a map, where metrics count elements and not rows.
    pub is_repeated: bool,
}

#[derive(Default)]
pub(crate) struct Columns {
    by_id: HashMap<i32, Column>,
    by_name: HashMap<String, Column>,
    /// Names that leave out the `element` or `value` before a struct's field.
    by_short_name: HashMap<String, Column>,
    /// Empty if case matters. `None` stands for a name that several columns share.
    by_lower_name: HashMap<String, Option<Column>>,
}

impl Columns {
    pub fn new(schema: &Schema, case_sensitive: bool) -> Self {
        let mut columns = Self::default();
        for field in &schema.fields {
            columns.add(field.id, &field.field_type, field.name.clone(), field.name.clone(), false);
        }
        if !case_sensitive {
            for (name, column) in columns.by_name.iter().chain(&columns.by_short_name) {
                let slot = columns.by_lower_name.entry(name.to_lowercase()).or_insert(Some(*column));
                *slot = slot.filter(|first| first.id == column.id);
            }
        }
        columns
    }

    fn add(&mut self, id: i32, ty: &Type, name: String, short: String, is_repeated: bool) {
        if let Type::Nested(nested) = ty {
            match &**nested {
                Nested::Struct { fields, .. } => {
                    for field in fields {
                        let (name, short) =
                            (format!("{name}.{}", field.name), format!("{short}.{}", field.name));
                        self.add(field.id, &field.field_type, name, short, is_repeated);
                    }
                }
                Nested::List { element_id, element, .. } => {
                    self.add(*element_id, element, format!("{name}.element"), short.clone(), true);
                }
                Nested::Map { key_id, key, value_id, value, .. } => {
                    self.add(*key_id, key, format!("{name}.key"), format!("{short}.key"), true);
                    self.add(*value_id, value, format!("{name}.value"), short.clone(), true);
                }
            }
        }
        // After its children, so that a list takes its short name back from its element.
        let column = Column { id, kind: Kind::of(ty), is_repeated };
        self.by_id.insert(id, column);
        self.by_name.insert(name, column);
        self.by_short_name.insert(short, column);
    }

    pub fn with_id(&self, id: i32) -> Option<Column> {
        self.by_id.get(&id).copied()
    }

    /// `None` for a metadata column.
    pub fn named(&self, name: &str) -> Result<Option<Column>> {
        if let Some(column) = self.by_name.get(name).or_else(|| self.by_short_name.get(name)) {
            return Ok(Some(*column));
        }
        match self.by_lower_name.get(&name.to_lowercase()) {
            Some(Some(column)) => Ok(Some(*column)),
            Some(None) => {
                Err(invalid(format!("the name {name:?} fits several columns when case is ignored")))
            }
            None if METADATA_COLUMNS.contains(&name) || name.starts_with("_partition.") => Ok(None),
            None => Err(invalid(format!("the column {name:?} does not exist"))),
        }
    }
}

/// A primitive column outside lists and maps.
pub(crate) struct Leaf {
    pub id: i32,
    /// With dots after the names of its structs.
    pub name: String,
    pub kind: Kind,
}

pub(crate) fn leaves(fields: &[Field]) -> Vec<Leaf> {
    let mut found = Vec::new();
    for Field { id, name, field_type, .. } in fields {
        match field_type {
            Type::Primitive(ty) => found.push(Leaf { id: *id, name: name.clone(), kind: Kind::parse(ty) }),
            Type::Nested(nested) => {
                if let Nested::Struct { fields: members, .. } = &**nested {
                    let qualified = |leaf: Leaf| Leaf { name: format!("{name}.{}", leaf.name), ..leaf };
                    found.extend(leaves(members).into_iter().map(qualified));
                }
            }
        }
    }
    found
}

/// The kind that reads the bounds of each leaf in files of any age, or `Other` if its type changed too much.
pub(crate) fn settled_kinds(table: &TableMetadata) -> HashMap<i32, Kind> {
    let mut kinds = HashMap::new();
    let newest_first = std::iter::once(table.current_schema()).chain(table.schemas.iter().rev());
    for leaf in newest_first.flat_map(|schema| leaves(&schema.fields)) {
        let kind = kinds.entry(leaf.id).or_insert(leaf.kind);
        let is_promoted = leaf.kind == Kind::Date && matches!(*kind, Kind::Timestamp { .. });
        if *kind != leaf.kind && !is_promoted {
            *kind = Kind::Other;
        }
    }
    kinds
}

/// The type of a column that may be a partition's source, which rules out lists and maps.
pub(crate) fn source_kind(fields: &[Field], id: i32) -> Option<Kind> {
    fields.iter().find_map(|field| match &field.field_type {
        ty if field.id == id => Some(Kind::of(ty)),
        Type::Nested(nested) => match &**nested {
            Nested::Struct { fields, .. } => source_kind(fields, id),
            _ => None,
        },
        Type::Primitive(_) => None,
    })
}
