//! Pairs a file's columns with the table's by name, and notes where engines would pair them otherwise.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use iceberg::spec::{MappedField, NameMapping};

use super::node::Node;
use super::{Footer, Misfit, mapping};
use crate::rows::avro::builder::{field, map_type};
use crate::rows::columns::{Column, Shape};

#[derive(Default)]
pub(super) struct Matching<'a> {
    has_ids: bool,
    /// The file's columns under the table's ids. Those that the table lacks have negative ones.
    pub fields: Fields,
    /// At every depth.
    pub pairs: Vec<(&'a Column, &'a Node)>,
    /// The outermost of the table's columns that the file lacks.
    pub absent: Vec<&'a Column>,
    /// The file's columns that the table lacks, at any depth, as `address.city`.
    pub unknown: Vec<String>,
    pub obstacle: Option<String>,
}

impl<'a> Matching<'a> {
    pub fn new(columns: &'a [Column], footer: &'a Footer, mapping: &NameMapping) -> Result<Self, Misfit> {
        let mut matching = Self { has_ids: footer.has_ids(), ..Self::default() };
        let entries: Vec<&MappedField> = mapping.fields().iter().collect();
        matching.fields = matching.members(columns, &footer.outline.columns, &entries)?;
        if matching.pairs.is_empty() {
            return Err(Misfit::Schema("the file shares no column with the table".to_owned()));
        }
        Ok(matching)
    }

    fn members(
        &mut self,
        columns: &'a [Column],
        nodes: &'a [Node],
        entries: &[&MappedField],
    ) -> Result<Fields, Misfit> {
        let by_name: HashMap<&str, &Column> = columns.iter().map(|column| (column.name(), column)).collect();
        let by_id: HashMap<i32, &Column> = columns.iter().map(|column| (column.id, column)).collect();
        let by_lowercase = LazyCell::new(|| {
            columns.iter().map(|column| (column.name().to_lowercase(), column)).collect::<HashMap<_, _>>()
        });
        let mut mapped: HashMap<&str, &MappedField> = HashMap::new();
        for &entry in entries {
            mapped.extend(entry.names().iter().map(|name| (name.as_str(), entry)));
        }

        let (mut fields, mut matched) = (Vec::<Field>::new(), HashSet::new());
        for (spare_id, node) in (i32::MIN..).zip(nodes) {
            let name = node.name();
            let entry = mapped.get(name).copied();
            let mapped_id = entry.and_then(MappedField::field_id);
            let column = by_name.get(name).or_else(|| by_id.get(&mapped_id?));
            let Some(&column) = column.or_else(|| by_lowercase.get(&name.to_lowercase())) else {
                // Only a dropped column is safe. PyIceberg fails on a name that the mapping lacks, DuckDB may
                // then give nulls for other columns, and a file's own id may go to a column added later.
                if mapped_id.is_none() || (self.has_ids && node.id() != mapped_id) {
                    self.object(format!("the table has no column {name}, and not every engine can skip it"));
                }
                self.unknown.push(name.to_owned());
                fields.push(field(name, node.field.data_type().clone(), Some(spare_id)));
                continue;
            };
            if !matched.insert(column.id) {
                return Err(Misfit::Schema(format!(
                    "two columns of the file match column {}",
                    column.name()
                )));
            }
            fields.push(self.pair(column, node, entry)?);
        }
        self.absent.extend(columns.iter().filter(|column| !matched.contains(&column.id)));
        Ok(fields.into())
    }

    /// `entry` is what the mapping has under the node's name.
    fn pair(
        &mut self,
        column: &'a Column,
        node: &'a Node,
        entry: Option<&MappedField>,
    ) -> Result<Field, Misfit> {
        let (name, id) = (node.name(), column.id);
        if self.has_ids && node.id() != Some(id) {
            let own = node.id().map_or("no field id".to_owned(), |own| format!("field id {own}"));
            self.object(format!("column {name} has {own} in the file and {id} in the table"));
        } else if !self.has_ids && entry.and_then(MappedField::field_id) != Some(id) {
            self.object(format!("the name mapping does not take {name} for column {}", column.name()));
        }
        self.pairs.push((column, node));

        let (entries, first_unknown) = (mapping::children(entry), self.unknown.len());
        let part = |name: &str| entries.iter().copied().find(|entry| entry.names().iter().any(|n| n == name));
        let data_type = match (&column.shape, node.field.data_type(), &node.children[..]) {
            (Shape::Struct(members), DataType::Struct(_), nodes) => {
                DataType::Struct(self.members(members, nodes, &entries)?)
            }
            (Shape::List(element), DataType::List(_), [found]) => {
                DataType::List(Arc::new(self.pair(element, found, part("element"))?))
            }
            (Shape::Map(key, value), DataType::Map(..), [found_key, found_value]) => map_type(
                self.pair(key, found_key, part("key"))?,
                self.pair(value, found_value, part("value"))?,
            ),
            (_, other, _) => other.clone(),
        };
        for inner in &mut self.unknown[first_unknown..] {
            *inner = format!("{name}.{inner}");
        }
        Ok(field(name, data_type, Some(id)))
    }

    fn object(&mut self, reason: String) {
        self.obstacle.get_or_insert(reason);
    }
}
