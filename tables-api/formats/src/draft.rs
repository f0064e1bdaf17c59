//! The table's schema on its way to what the input needs.

use std::collections::{HashMap, HashSet};

use iceberg::spec::PrimitiveType;
use nunatak_table_metadata::{Extra, Field, Nested, Schema, TableMetadata, Type};

use crate::names::Names;
use crate::{Result, invalid, stated};

/// The id of anything new, until the draft is finished.
pub const UNNUMBERED: i32 = -1;

#[derive(Clone)]
pub struct Draft {
    pub schema: Schema,
    pub changes: Vec<String>,
    /// There is no table yet.
    pub is_new: bool,
    /// The columns of the stated schema, in its order.
    pub stated: Vec<String>,
    /// Those of them that it calls `not null`.
    pub not_null: HashSet<String>,
    positions: HashMap<String, usize>,
    last_id: i32,
}

impl Draft {
    pub fn new(table: Option<&TableMetadata>, stated: Option<&str>) -> Result<Self> {
        let schema = table.map(|table| table.current_schema().clone()).unwrap_or_default();
        let known = Names::new(schema.fields.iter().map(|field| field.name.as_str()));
        let mut draft = Self {
            changes: Vec::new(),
            is_new: table.is_none(),
            stated: Vec::new(),
            not_null: HashSet::new(),
            positions: known.all().iter().cloned().zip(0..).collect(),
            last_id: table.map_or(0, |table| table.last_column_id).max(schema.highest_field_id()),
            schema,
        };
        let fields = stated.map(stated::parse).transpose()?.unwrap_or_default();
        let exact: HashSet<String> = fields.iter().map(|field| field.name.clone()).collect();
        for field in fields {
            // A column that is also stated by its exact name is not meant by a similar one.
            let similar = known.spell(&field.name);
            let name = if exact.contains(similar) { field.name.clone() } else { similar.to_owned() };
            if field.required {
                draft.not_null.insert(name.clone());
            }
            match draft.positions.get(&name) {
                Some(position) => {
                    let held = &mut draft.schema.fields[*position].field_type;
                    merge(held, field.field_type, &name, &mut draft.changes)?;
                }
                None => draft.add(Field { required: field.required && draft.is_new, ..field }),
            }
            draft.stated.push(name);
        }
        Ok(draft)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.positions.get(name).map(|position| &self.schema.fields[*position])
    }

    fn add(&mut self, field: Field) {
        self.changes.push(format!("added {} ({})", field.name, field.field_type));
        self.positions.insert(field.name.clone(), self.schema.fields.len());
        self.schema.fields.push(field);
    }

    /// Adds the column, or widens it.
    pub fn ensure(&mut self, name: &str, primitive: &PrimitiveType) -> Result<()> {
        let wanted = Type::Primitive(type_name(primitive));
        match self.positions.get(name) {
            Some(position) => {
                merge(&mut self.schema.fields[*position].field_type, wanted, name, &mut self.changes)?
            }
            None => self.add(new_field(name, wanted)),
        }
        Ok(())
    }

    pub fn make_optional(&mut self, position: usize) {
        let field = &mut self.schema.fields[position];
        field.required = false;
        self.changes.push(format!("made {} optional", field.name));
        self.schema.identifier_field_ids.retain(|id| !holds(field, *id));
    }

    /// Gives out the ids. A new table also gets its key.
    pub fn finish(&mut self, key: &[String]) {
        number_fields(&mut self.schema.fields, &mut self.last_id);
        if !self.is_new {
            return;
        }
        let (mut ids, mut is_exact) = (Vec::new(), true);
        for position in key.iter().filter_map(|name| self.positions.get(name)) {
            let field = &mut self.schema.fields[*position];
            field.required = true;
            is_exact &= !matches!(
                primitive_of(&field.field_type),
                None | Some(PrimitiveType::Float | PrimitiveType::Double)
            );
            ids.push(field.id);
        }
        // Part of a key identifies nothing.
        if is_exact {
            self.schema.identifier_field_ids = ids;
        }
    }
}

pub fn new_field(name: &str, field_type: Type) -> Field {
    Field {
        id: UNNUMBERED,
        name: name.to_owned(),
        required: false,
        field_type,
        doc: None,
        extra: Extra::new(),
    }
}

pub fn primitive_of(field_type: &Type) -> Option<PrimitiveType> {
    let Type::Primitive(name) = field_type else { return None };
    serde_json::from_value(name.as_str().into()).ok()
}

/// As table metadata spells it.
pub fn type_name(primitive: &PrimitiveType) -> String {
    match primitive {
        PrimitiveType::Fixed(length) => format!("fixed[{length}]"),
        other => other.to_string(),
    }
}

/// Such a column holds only nulls, and may become any type.
pub fn is_unknown(field_type: &Type) -> bool {
    matches!(field_type, Type::Primitive(name) if name == "unknown")
}

/// Whether the id is the field's own or that of a member.
fn holds(field: &Field, id: i32) -> bool {
    let Type::Nested(nested) = &field.field_type else { return field.id == id };
    matches!(&**nested, Nested::Struct { fields, .. } if fields.iter().any(|member| holds(member, id)))
}

fn merge(held: &mut Type, wanted: Type, path: &str, changes: &mut Vec<String>) -> Result<()> {
    use PrimitiveType as P;
    let widens = match (primitive_of(held), primitive_of(&wanted)) {
        (Some(from), Some(to)) if from == to => return Ok(()),
        (Some(P::Int), Some(P::Long)) | (Some(P::Float), Some(P::Double)) => true,
        (Some(P::Decimal { precision: from, scale }), Some(P::Decimal { precision: to, scale: same })) => {
            from < to && scale == same
        }
        _ => is_unknown(held),
    };
    if widens {
        changes.push(format!("widened {path} from {held} to {wanted}"));
        *held = wanted;
        return Ok(());
    }
    let refusal = invalid!("column {path} is {held} in the table, and cannot become {wanted}");
    let (Type::Nested(held), Type::Nested(wanted)) = (held, wanted) else { return Err(refusal) };
    match (&mut **held, *wanted) {
        (Nested::Struct { fields, .. }, Nested::Struct { fields: members, .. }) => {
            let known = Names::new(fields.iter().map(|field| field.name.as_str()));
            for member in members {
                let path = format!("{path}.{}", known.spell(&member.name));
                match known.find(&member.name) {
                    Some(position) => {
                        merge(&mut fields[position].field_type, member.field_type, &path, changes)?
                    }
                    None => {
                        changes.push(format!("added {path} ({})", member.field_type));
                        fields.push(Field { required: false, ..member });
                    }
                }
            }
            Ok(())
        }
        (Nested::List { element, .. }, Nested::List { element: wanted, .. }) => {
            merge(element, wanted, &format!("{path}.element"), changes)
        }
        (Nested::Map { key, value, .. }, Nested::Map { key: same, value: wanted, .. })
            if key.to_string().replace(' ', "") == same.to_string().replace(' ', "") =>
        {
            merge(value, wanted, &format!("{path}.value"), changes)
        }
        _ => Err(refusal),
    }
}

/// In the order in which a new table is numbered, so that creating it changes no id.
fn number_fields(fields: &mut [Field], last: &mut i32) {
    fields.iter_mut().for_each(|field| number(&mut field.id, last));
    fields.iter_mut().for_each(|field| number_inside(&mut field.field_type, last));
}

fn number_inside(outer: &mut Type, last: &mut i32) {
    let Type::Nested(nested) = outer else { return };
    match &mut **nested {
        Nested::Struct { fields, .. } => number_fields(fields, last),
        Nested::List { element_id, element, .. } => {
            number(element_id, last);
            number_inside(element, last);
        }
        Nested::Map { key_id, key, value_id, value, .. } => {
            number(key_id, last);
            number(value_id, last);
            number_inside(key, last);
            number_inside(value, last);
        }
    }
}

fn number(id: &mut i32, last: &mut i32) {
    if *id == UNNUMBERED {
        *last = last.saturating_add(1);
        *id = *last;
    }
}
