//! A partition spec with its types, and the filter projected onto it.

use bytes::Bytes;
use nunatak_catalog::Result;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_files::{DataFile, ManifestFile, PartitionValue};
use serde_json::Value;

use crate::columns::{Columns, source_kind};
use crate::filter::Filter;
use crate::prune::{Range, Source, lookup};
use crate::transform::Transform;
use crate::value::{Kind, parse_uuid, shortest};
use crate::{invalid, render};

/// A spec's id and values in its order, in a form in which equal partitions compare equal.
pub(crate) type Partition = (i32, Vec<PartitionValue>);

pub(crate) struct Layout {
    spec_id: i32,
    fields: Vec<Field>,
    filter: Filter,
}

struct Field {
    id: i32,
    source_id: i32,
    transform: Transform,
    /// The type of its values.
    kind: Kind,
    /// Its values may be days or ticks, since the source was once a date.
    is_ambiguous: bool,
    /// Its type is that of a dropped column. Java then knows no type for it, and reads nothing but null.
    is_untyped: bool,
}

impl Layout {
    pub fn new(table: &TableMetadata, spec_id: i32, columns: &Columns, filter: &Filter) -> Result<Self> {
        let spec = table.spec(spec_id);
        let spec =
            spec.ok_or_else(|| invalid(format!("a manifest has the unknown partition spec {spec_id}")))?;
        let mut fields = Vec::new();
        for field in &spec.fields {
            let transform = Transform::parse(&field.transform);
            let current = source_kind(&table.current_schema().fields, field.source_id);
            let history: Vec<Kind> = table
                .schemas
                .iter()
                .filter_map(|schema| source_kind(&schema.fields, field.source_id))
                .collect();
            let source = current.or(history.last().copied()).unwrap_or(Kind::Other);
            let is_dropped = current.is_none() && columns.with_id(field.source_id).is_none();
            fields.push(Field {
                id: field.field_id,
                source_id: field.source_id,
                transform,
                kind: transform.result(source),
                is_ambiguous: source != Kind::Date
                    && history.contains(&Kind::Date)
                    && !transform.is_temporal(),
                is_untyped: is_dropped && matches!(transform, Transform::Identity | Transform::Truncate(_)),
            });
        }
        Ok(Self { spec_id, filter: project(filter, &fields), fields })
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// Whether the manifest may list a file of a matching partition.
    pub fn admits(&self, manifest: &ManifestFile) -> bool {
        let summaries = manifest.partitions.as_ref().filter(|summaries| summaries.len() == self.fields.len());
        self.filter.may_match(&|source, _| {
            let Source::Partition(position) = source else { return None };
            let field = self.fields.get(position)?;
            Some(Range::of_summary(summaries?.get(position)?, field.kind).widened_for(field.transform))
        })
    }

    pub fn may_match(&self, file: &DataFile, partition: &Partition) -> bool {
        self.may_match_columns(partition, &|id, kind| Some(Range::of_column(&file.metrics, id, kind)))
    }

    /// `column` gives `None` for a column of which nothing is known.
    pub fn may_match_columns(
        &self,
        partition: &Partition,
        column: &dyn Fn(i32, Kind) -> Option<Range>,
    ) -> bool {
        self.filter.may_match(&|source, kind| match source {
            Source::Column(id) => column(id, kind),
            Source::Partition(position) => {
                let field = self.fields.get(position)?;
                Some(Range::of_value(partition.1.get(position)?, field.kind)?.widened_for(field.transform))
            }
        })
    }

    pub fn partition(&self, file: &DataFile) -> Result<Partition> {
        let values = self.fields.iter().map(|field| match lookup(&file.partition, field.id) {
            _ if field.transform == Transform::Void => Ok(PartitionValue::Null),
            Some(value) => Ok(canonical(value, field.kind)),
            None => Err(invalid(format!("{} lacks the partition field {}", file.path, field.id))),
        });
        Ok((self.spec_id, values.collect::<Result<_>>()?))
    }

    pub fn partition_json(&self, partition: &Partition, path: &str) -> Result<Vec<Value>> {
        let values = self.fields.iter().zip(&partition.1).map(|(field, value)| {
            if field.is_untyped {
                return Ok(Value::Null);
            }
            render::partition_value(value, field.kind).ok_or_else(|| {
                invalid(format!("the partition field {} of {path} does not fit its type", field.id))
            })
        });
        values.collect()
    }
}

/// Joins each check of a column with those that it implies for the partition.
fn project(filter: &Filter, fields: &[Field]) -> Filter {
    let each = |parts: &[Filter]| -> Vec<Filter> { parts.iter().map(|part| project(part, fields)).collect() };
    match filter {
        Filter::Always(value) => Filter::Always(*value),
        Filter::All(parts) => Filter::All(each(parts)),
        Filter::Any(parts) => Filter::Any(each(parts)),
        Filter::Check(check) => {
            let implied = fields
                .iter()
                .enumerate()
                .filter(|(_, field)| check.source == Source::Column(field.source_id) && !field.is_ambiguous)
                .filter_map(|(position, field)| check.project(position, field.transform));
            Filter::All(implied.chain([check.clone()]).map(Filter::Check).collect())
        }
    }
}

/// Bytes are copied, since they would otherwise keep their manifest in memory.
fn canonical(value: &PartitionValue, kind: Kind) -> PartitionValue {
    match value {
        PartitionValue::Float(bits) if f64::from_bits(*bits).is_nan() => {
            PartitionValue::Float(f64::NAN.to_bits())
        }
        PartitionValue::Bytes(bytes) => PartitionValue::Bytes(Bytes::from(match kind {
            Kind::Decimal { .. } => shortest(bytes).to_vec(),
            Kind::Uuid => {
                std::str::from_utf8(bytes).ok().and_then(parse_uuid).unwrap_or_else(|| bytes.to_vec())
            }
            _ => bytes.to_vec(),
        })),
        _ => value.clone(),
    }
}
