//! A table, as the judge of files that it did not write.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{Literal, NameMapping, Schema, Transform};

use super::matching::Matching;
use super::node::Node;
use super::proof::{Known, contradict};
use super::statistics::Statistics;
use super::{Footer, fit, mapping, text};
use crate::rows::columns::{Column, LeafPath, Shape};
use crate::rows::plan::{Constants, Ids, Member, constant, plan_struct};
use crate::rows::reader::read_planned;
use crate::rows::transform::BoundTerm;
use crate::rows::values::{array_of, value_of};
use crate::rows::{Batches, Layout, SourceFile, Term, malformed, unsupported};
use crate::{FileError, Metrics, PartitionValue, Result};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Why a file cannot join a table as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    /// The columns cannot become the table's.
    #[error("{0}")]
    Schema(String),
    /// Some engine would misread the file in place, or fail on it. `Matcher::read` handles it.
    #[error("{0}")]
    NeedsRewrite(String),
    /// The file spans partitions, or its statistics do not prove that it does not. `Matcher::read` handles it.
    #[error("{0}")]
    Partition(String),
}

pub const VECTORIZED_READS: &str = "read.parquet.vectorization.enabled";

/// A file that engines can read in place.
#[derive(Debug)]
pub struct Described {
    pub rows: i64,
    pub metrics: Metrics,
    pub split_offsets: Vec<i64>,
    /// The file's columns that the table has dropped, which no reader of the table will see.
    pub unknown_columns: Vec<String>,
    /// Spark can read it only if the table property [`VECTORIZED_READS`] is false.
    pub needs_plain_reads: bool,
    /// By field id, whatever the metrics modes.
    known: HashMap<i32, Known>,
}

pub struct Matcher {
    layout: Layout,
    mapping: NameMapping,
}

impl Matcher {
    /// Files are judged for a table whose mapping is what `name_mapping` makes of the one in `properties`.
    pub fn new(schema: Schema, properties: &BTreeMap<String, String>) -> Result<Self> {
        let mapping = mapping::extended(&schema, properties.get(mapping::PROPERTY).map(String::as_str))?;
        Ok(Self { layout: Layout::new(schema, properties, false)?, mapping })
    }

    /// `constants` are the values of columns that come from the path or the file's name, by field id.
    pub fn describe(
        &self,
        footer: &Footer,
        constants: &[(i32, PartitionValue)],
    ) -> Result<Described, Misfit> {
        let (matching, _) = self.plan(footer, constants)?;
        if let Some(reason) = self.obstacle(footer, &matching) {
            return Err(Misfit::NeedsRewrite(reason));
        }
        let insists = self
            .layout
            .properties
            .get(VECTORIZED_READS)
            .is_some_and(|is_on| is_on.eq_ignore_ascii_case("true"));
        if footer.outline.has_rle_booleans && insists {
            let reason = format!("Spark cannot read its RLE booleans while {VECTORIZED_READS} is true");
            return Err(Misfit::NeedsRewrite(reason));
        }
        let mut known = HashMap::new();
        matching.absent.iter().for_each(|column| note_absent(column, &mut known));
        let nodes: HashMap<i32, &Node> =
            matching.pairs.iter().map(|(column, node)| (column.id, *node)).collect();
        let mut metrics = Metrics::default();
        for leaf in &self.layout.leaves {
            let Some(id) = leaf.id else { continue };
            let statistics = nodes.get(&id).map(|node| &node.statistics);
            let value = constants.iter().find(|(source, _)| *source == id).map(|(_, value)| value);
            match (statistics, value) {
                (Some(found), Some(value)) if contradict(&leaf.primitive, found, value) => {
                    let name = self.name(id);
                    return Err(Misfit::Partition(format!(
                        "column {name} holds other values than the path says"
                    )));
                }
                (Some(found), _) => found.add_to(&mut metrics, leaf),
                (None, Some(value)) => {
                    Statistics::of_constant(value, footer.rows()).add_to(&mut metrics, leaf)
                }
                (None, None) => {}
            }
            let stated = value.cloned().map(Known::Value);
            let found = stated.or_else(|| Some(Known::from_statistics(&leaf.primitive, statistics?)));
            known.extend(found.map(|found| (id, found)));
        }
        let split_offsets = footer.outline.split_offsets.clone();
        Ok(Described {
            rows: footer.rows(),
            metrics,
            split_offsets,
            needs_plain_reads: footer.outline.has_rle_booleans,
            unknown_columns: matching.unknown,
            known,
        })
    }

    /// The one value that `term` has in every row, if the statistics or the constants prove it.
    pub fn partition(&self, described: &Described, term: &Term) -> Result<PartitionValue, Misfit> {
        let bound = BoundTerm::new(term, self.columns()).map_err(schema_misfit)?;
        let transform = term.transform.parse().unwrap_or(Transform::Unknown);
        if transform == Transform::Void {
            return Ok(PartitionValue::Null);
        }
        let source = LeafPath::find(self.columns(), term.source_id).map_err(schema_misfit)?;
        let known = described.known.get(&term.source_id).ok_or("the file lacks it");
        known.and_then(|known| known.transformed(&bound, transform, &source.data_type)).map_err(|reason| {
            let name = self.name(term.source_id);
            Misfit::Partition(format!(
                "no one partition is proved for {transform} of column {name}: {reason}"
            ))
        })
    }

    /// A value as a Hive-style path spells it, already unescaped, in the type of column `id`.
    pub fn parse_value(&self, id: i32, text: &str) -> Result<PartitionValue, Misfit> {
        let column = LeafPath::find(self.columns(), id).map_err(schema_misfit)?;
        if text == HIVE_NULL {
            return Ok(PartitionValue::Null);
        }
        let value = text::parse(&column.primitive, text);
        value.filter(|value| array_of(value, &column.data_type).is_some()).ok_or_else(|| {
            let (name, primitive) = (self.name(id), &column.primitive);
            Misfit::Schema(format!("{text:?} is not a value of column {name}, which has type {primitive}"))
        })
    }

    /// Every row in the table's columns, matched by name whatever ids the file has. A constant fills only a
    /// column that the file lacks.
    pub fn read(&self, footer: &Footer, constants: &[(i32, PartitionValue)]) -> Result<Batches> {
        let (_, members) = self.plan(footer, constants).map_err(unsupported)?;
        let (source, format) = (footer.source.clone(), footer.format);
        read_planned(&SourceFile { source, format, rows: None, constants: Vec::new() }, |found| {
            let is_same = found.iter().eq(footer.outline.columns.iter().map(|node| &node.field));
            is_same.then_some(members).ok_or_else(|| malformed("the file changed after its footer was read"))
        })
    }

    /// The file's columns, at any depth, that [`Self::read`] leaves out.
    pub fn left_out(&self, footer: &Footer) -> Vec<String> {
        Matching::new(self.columns(), footer, &self.mapping)
            .map(|matching| matching.unknown)
            .unwrap_or_default()
    }

    /// Fails if not even a rewrite would fit the file to the table.
    fn plan<'a>(
        &'a self,
        footer: &'a Footer,
        constants: &Constants,
    ) -> Result<(Matching<'a>, Vec<Member>), Misfit> {
        let matching = Matching::new(self.columns(), footer, &self.mapping)?;
        let members =
            plan_struct(self.columns(), &matching.fields, &Ids::Stored, constants).map_err(schema_misfit)?;
        let has_nulls = |(column, node): &&(&Column, &Node)| {
            !column.field.is_nullable()
                && node.statistics.nulls.is_some_and(|nulls| nulls > 0)
                && self.layout.schema.as_struct().field_by_id(column.id).is_some()
        };
        let with_nulls = matching.pairs.iter().find(has_nulls).map(|(column, _)| *column);
        let null_constant = matching.absent.iter().copied().find(|column| {
            !column.field.is_nullable() && constant(column, constants) == Some(&PartitionValue::Null)
        });
        match with_nulls.or(null_constant) {
            Some(column) => {
                Err(Misfit::Schema(format!("column {} is required, but holds nulls", column.name())))
            }
            None => Ok((matching, members)),
        }
    }

    fn obstacle(&self, footer: &Footer, matching: &Matching<'_>) -> Option<String> {
        let format = footer.format;
        let present =
            matching.pairs.iter().map(|(column, node)| (column.id, fit::obstacle(format, column, node)));
        let absent = matching.absent.iter().map(|column| (column.id, fit::absence_obstacle(format, column)));
        footer.outline.obstacle.clone().or_else(|| matching.obstacle.clone()).or_else(|| {
            present
                .chain(absent)
                .find_map(|(id, reason)| reason.map(|why| format!("column {} {why}", self.name(id))))
        })
    }

    fn columns(&self) -> &[Column] {
        &self.layout.reader.columns
    }

    fn name(&self, id: i32) -> &str {
        self.layout.schema.name_by_field_id(id).unwrap_or_default()
    }
}

/// A column that the file lacks reads as its default, or as null.
fn note_absent(column: &Column, known: &mut HashMap<i32, Known>) {
    match (&column.shape, &column.initial_default) {
        (Shape::Primitive(_), None) => known.extend([(column.id, Known::Value(PartitionValue::Null))]),
        (Shape::Primitive(_), Some(Literal::Primitive(literal))) => {
            known.extend(value_of(literal).map(|value| (column.id, Known::Value(value))));
        }
        (Shape::Struct(members), None) => {
            let plain = members.iter().filter(|member| member.initial_default.is_none());
            plain.for_each(|member| note_absent(member, known));
        }
        _ => {}
    }
}

fn schema_misfit(error: FileError) -> Misfit {
    match error {
        FileError::Unsupported(reason) => Misfit::Schema(reason),
        other => Misfit::Schema(other.to_string()),
    }
}
