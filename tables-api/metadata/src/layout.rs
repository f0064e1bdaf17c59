//! Partition specs and sort orders.

use std::collections::{HashMap, HashSet};

use iceberg::spec::Transform;
use serde::{Deserialize, Deserializer, Serialize};

use crate::json::{check_depth, or_default, to_text};
use crate::schema::Node;
use crate::types::primitive;
use crate::{Extra, Refusal, Schema, Type, ensure};

pub(crate) const FIRST_PARTITION_ID: i32 = 1000;

/// Stands for a partition field id that a request or a v1 file left out.
pub(crate) const UNASSIGNED: i32 = -1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionSpec {
    #[serde(default, deserialize_with = "or_default")]
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub name: String,
    pub transform: String,
    pub source_id: i32,
    #[serde(default = "unassigned", deserialize_with = "or_unassigned")]
    pub field_id: i32,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortOrder {
    #[serde(default, deserialize_with = "or_default")]
    pub order_id: i32,
    pub fields: Vec<SortField>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    pub transform: String,
    pub source_id: i32,
    pub direction: Direction,
    pub null_order: NullOrder,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Asc,
    Desc,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NullOrder {
    NullsFirst,
    NullsLast,
}

fn unassigned() -> i32 {
    UNASSIGNED
}

fn or_unassigned<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
    Ok(Option::<i32>::deserialize(deserializer)?.unwrap_or(UNASSIGNED))
}

impl PartitionSpec {
    /// The fields alone, as a manifest's header holds them.
    pub fn fields_json(&self) -> String {
        to_text(&self.fields)
    }

    pub(crate) fn highest_field_id(&self) -> i32 {
        self.fields.iter().map(|field| field.field_id).fold(FIRST_PARTITION_ID - 1, i32::max)
    }

    /// Gives each field without an id the one that its position implies, as format 1 does.
    pub(crate) fn number_by_position(&mut self) {
        for (field, id) in self.fields.iter_mut().zip(FIRST_PARTITION_ID..=i32::MAX) {
            if field.field_id == UNASSIGNED {
                field.field_id = id;
            }
        }
    }

    pub(crate) fn is_numbered_by_position(&self) -> bool {
        self.fields.iter().zip(FIRST_PARTITION_ID..=i32::MAX).all(|(field, id)| field.field_id == id)
    }

    /// Whether both apply the same transforms to the same columns in the same order, under whatever names.
    pub fn same_terms_as(&self, other: &Self) -> bool {
        self.fields.len() == other.fields.len()
            && self.fields.iter().zip(&other.fields).all(|(a, b)| a.same_values_as(b))
    }

    /// Field ids don't count: two specs that differ only in them partition alike.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        self.fields.len() == other.fields.len()
            && self.fields.iter().zip(&other.fields).all(|(a, b)| a.name == b.name && a.same_values_as(b))
    }

    pub(crate) fn validate(&self, schema: &Schema) -> Result<(), Refusal> {
        check_depth("partition spec", self)?;
        let nodes = schema.by_id();
        let columns: HashMap<_, _> = schema.fields.iter().map(|field| (&field.name, field.id)).collect();
        let (mut names, mut ids) = (HashSet::new(), HashSet::new());
        for PartitionField { name, transform, source_id, field_id, .. } in &self.fields {
            ensure!(!name.is_empty(), "A partition field needs a name");
            ensure!(names.insert(name), "Partition name {name} is used more than once");
            ensure!(
                *field_id >= 0 && ids.insert(field_id),
                "Partition field id {field_id} is negative or repeated"
            );
            let Some(source) = nodes.get(source_id) else {
                // Format 1 voids a field instead of removing it, and its column may then be dropped.
                ensure!(
                    transform == "void",
                    "Cannot find source column {source_id} of partition field {name}"
                );
                continue;
            };
            ensure!(
                !source.place.in_collection,
                "The source of partition field {name} is inside a list or map"
            );
            ensure!(
                columns.get(name).is_none_or(|id| id == source_id),
                "Partition field {name} has the name of a column that is not its source"
            );
            check_transform(transform, source)?;
        }
        Ok(())
    }
}

impl PartitionField {
    pub(crate) fn same_values_as(&self, other: &Self) -> bool {
        self.source_id == other.source_id && self.transform == other.transform
    }
}

impl SortOrder {
    pub(crate) fn validate(&self, schema: &Schema) -> Result<(), Refusal> {
        check_depth("sort order", self)?;
        let nodes = schema.by_id();
        for SortField { transform, source_id, .. } in &self.fields {
            let source = nodes.get(source_id).ok_or_else(|| {
                Refusal::Invalid(format!("Cannot find source column {source_id} of the sort order"))
            })?;
            check_transform(transform, source)?;
        }
        Ok(())
    }
}

fn check_transform(text: &str, source: &Node<'_>) -> Result<(), Refusal> {
    let is_legal = |transform: &Transform| match transform {
        Transform::Unknown => false,
        Transform::Bucket(size) => {
            i32::try_from(*size).is_ok_and(|size| size > 0) && text == format!("bucket[{size}]")
        }
        Transform::Truncate(width) => {
            i32::try_from(*width).is_ok_and(|width| width > 0) && text == format!("truncate[{width}]")
        }
        _ => true,
    };
    let transform = text
        .parse::<Transform>()
        .ok()
        .filter(is_legal)
        .ok_or_else(|| Refusal::Invalid(format!("There is no transform {text}")))?;
    let applies = match (transform, source.node_type) {
        (Transform::Void, _) => true,
        (Transform::Identity, Type::Primitive(name)) if name == "unknown" => true,
        (_, Type::Primitive(name)) => primitive(name)
            .is_some_and(|input| transform.result_type(&iceberg::spec::Type::Primitive(input)).is_ok()),
        (_, Type::Nested(_)) => false,
    };
    ensure!(
        applies,
        "Transform {text} does not apply to column {} of type {}",
        source.name,
        source.node_type
    );
    Ok(())
}
