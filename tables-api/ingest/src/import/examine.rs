//! Deciding from a file's footer and path how it can enter a table. Everything here blocks.

use std::collections::HashMap;
use std::sync::Arc;

use nunatak_catalog::metadata::{LAST_ADDED, Schema, TableMetadata, Type, Update};
use nunatak_catalog::{CatalogError, Location, Result};
use nunatak_files::rows::{Footer, Format, Matcher, Misfit, RangeSource, Term, name_mapping};
use nunatak_files::{DataFile, FileError, PartitionValue};
use serde_json::Value;

use super::content::{Content, content_of};
use super::hive::PathValue;
use super::new_table::optional_column;
use super::summary::MAX_NAMED_COLUMNS;
use super::{Infer, RejectionKind, Request};
use crate::target::Target;

const NAME_MAPPING: &str = "schema.name-mapping.default";

pub type Constants = Vec<(i32, PartitionValue)>;

pub enum Finding {
    /// The file can be read as it is. Its partition is still empty.
    Fits {
        file: Box<DataFile>,
        /// For the default spec's fields, then for `extra`.
        partition: Vec<PartitionValue>,
        /// Columns that only an identity partition beyond the default spec can supply.
        extra: Vec<i32>,
        needs_plain_reads: bool,
    },
    Empty,
    Rewrite {
        constants: Constants,
        rows: i64,
    },
    Text,
    Rejected(RejectionKind, String),
}

pub struct Plan {
    pub matcher: Matcher,
    /// Top-level columns by their lower-case names, earlier names included.
    columns: HashMap<String, i32>,
    terms: Vec<Term>,
    source_column: Option<i32>,
    /// The columns that a spec beyond the default may partition by.
    extensible: Vec<i32>,
    request: Request,
}

/// Gives the table the source column, and the mapping by which engines read files without field ids.
fn prepare(target: &mut Target, source_column: Option<&str>) -> Result<Option<i32>> {
    let mut source_id = None;
    if let Some(name) = source_column {
        let mut schema: Schema = target.metadata.current_schema().clone();
        source_id = Some(match schema.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name)) {
            Some(field) if field.field_type == Type::Primitive("string".into()) => field.id,
            Some(_) => {
                return Err(CatalogError::Invalid(format!("the source column {name} is not a string")));
            }
            None => {
                let id = target.metadata.last_column_id.saturating_add(1);
                schema.fields.push(optional_column(id, name, "string"));
                let current = Update::SetCurrentSchema { schema_id: LAST_ADDED };
                target.update(vec![Update::AddSchema { schema, last_column_id: None }, current])?;
                id
            }
        });
    }
    let held = target.metadata.properties.get(NAME_MAPPING).map(String::as_str);
    let mapping = name_mapping(&target.metadata.current_schema().to_iceberg()?, held)?;
    if held != Some(mapping.as_str()) {
        target
            .update(vec![Update::SetProperties { updates: [(NAME_MAPPING.to_owned(), mapping)].into() }])?;
    }
    Ok(source_id)
}

fn column_ids(table: &TableMetadata) -> HashMap<String, i32> {
    let (mut ids, fields) = (HashMap::new(), &table.current_schema().fields);
    let mapping: Vec<Value> = table
        .properties
        .get(NAME_MAPPING)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    for entry in &mapping {
        let Some(field) = fields.iter().find(|field| entry["field-id"] == field.id) else { continue };
        let names = entry["names"].as_array().into_iter().flatten().filter_map(Value::as_str);
        ids.extend(names.map(|name| (name.to_lowercase(), field.id)));
    }
    ids.extend(fields.iter().map(|field| (field.name.to_lowercase(), field.id)));
    ids
}

impl Plan {
    pub fn new(target: &mut Target, request: &Request) -> Result<Self> {
        let source_column = prepare(target, request.source_column.as_deref())?;
        let (table, schema) = (&*target.metadata, target.metadata.current_schema());
        let fields = table.spec(table.default_spec_id).map_or(&[][..], |spec| &spec.fields);
        // Format 1 ties a partition field's id to its position, and an equality delete reaches only its own spec.
        let may_extend = table.format_version > 1 && schema.identifier_field_ids.is_empty();
        let is_free = |name: &str| may_extend && fields.iter().all(|field| field.name != name);
        Ok(Self {
            matcher: Matcher::new(schema.to_iceberg()?, &table.properties)?,
            columns: column_ids(table),
            terms: fields
                .iter()
                .map(|field| Term { source_id: field.source_id, transform: field.transform.clone() })
                .collect(),
            source_column,
            extensible: schema
                .fields
                .iter()
                .filter(|column| is_free(&column.name))
                .map(|column| column.id)
                .collect(),
            request: request.clone(),
        })
    }

    fn id_of(&self, name: &str) -> Option<i32> {
        self.columns.get(&name.to_lowercase()).copied()
    }

    fn is_partition(&self, id: i32) -> bool {
        self.terms.iter().any(|term| term.source_id == id && term.transform == "identity")
    }

    /// Also gives the columns, of the file or its path, that the table lacks.
    pub fn examine(
        &self,
        source: Arc<dyn RangeSource>,
        file: &Location,
        values: &[PathValue],
    ) -> Result<(Finding, Vec<String>), FileError> {
        let size = source.size();
        let Content::Columns(footer) = content_of(source, &file.key)? else {
            return Ok((Finding::Text, Vec::new()));
        };
        let (mut constants, mut ignored) = (Constants::new(), Vec::new());
        let described = self.constants(&footer, file, values, &mut constants, &mut ignored);
        let finding = match described.and_then(|()| self.fit(&footer, &constants, &mut ignored)) {
            Ok(Finding::Fits { file: found, partition, extra, needs_plain_reads }) => {
                let file = DataFile { path: file.to_string(), size: size as i64, ..*found };
                Finding::Fits { file: Box::new(file), partition, extra, needs_plain_reads }
            }
            Ok(finding) => finding,
            Err(Misfit::Schema(reason)) => Finding::Rejected(RejectionKind::Schema, reason),
            Err(Misfit::Partition(reason)) if !self.request.rewrite_rejected => {
                Finding::Rejected(RejectionKind::Partition, self.with_remedy(&footer, &reason))
            }
            Err(Misfit::NeedsRewrite(reason)) if !self.request.rewrite_rejected => {
                Finding::Rejected(RejectionKind::Schema, self.with_remedy(&footer, &reason))
            }
            Err(_) => {
                ignored.extend(self.matcher.left_out(&footer));
                Finding::Rewrite { constants, rows: footer.rows() }
            }
        };
        ignored.truncate(MAX_NAMED_COLUMNS);
        ignored.shrink_to_fit();
        Ok((finding, ignored))
    }

    fn with_remedy(&self, footer: &Footer, reason: &str) -> String {
        let remedy = format!("{reason}; --rewrite-rejected rewrites such a file");
        match self.matcher.left_out(footer).join(", ") {
            names if names.is_empty() => remedy,
            names => format!("{remedy}, and leaves out the columns that the table lacks: {names}"),
        }
    }

    /// The path gives a partition, and a column that the file lacks.
    fn constants(
        &self,
        footer: &Footer,
        file: &Location,
        values: &[PathValue],
        constants: &mut Constants,
        ignored: &mut Vec<String>,
    ) -> Result<(), Misfit> {
        if values.is_empty() && self.source_column.is_none() {
            return Ok(());
        }
        let schema = footer.schema(3).ok();
        let columns = schema.iter().flat_map(|schema| schema.as_struct().fields());
        let held: Vec<i32> = columns.filter_map(|field| self.id_of(&field.name)).collect();
        for PathValue { column, value, is_inside } in values {
            let Some(id) = self.id_of(column) else {
                ignored.extend(is_inside.then(|| column.clone()));
                continue;
            };
            let counts = self.is_partition(id) || (*is_inside && !held.contains(&id));
            if counts && Some(id) != self.source_column {
                let parsed = value.as_ref().map(|text| self.matcher.parse_value(id, text)).transpose();
                constants.retain(|(other, _)| *other != id);
                // No rewrite can mend a value of the wrong type.
                let parsed = parsed.map_err(|misfit| Misfit::Schema(misfit.to_string()))?;
                constants.push((id, parsed.unwrap_or(PartitionValue::Null)));
            }
        }
        if let Some(id) = self.source_column {
            if held.contains(&id) {
                return Err(Misfit::Schema("the file has a column with the source column's name".into()));
            }
            constants.push((id, PartitionValue::Bytes(file.to_string().into())));
        }
        constants.sort();
        Ok(())
    }

    fn fit(
        &self,
        footer: &Footer,
        constants: &[(i32, PartitionValue)],
        ignored: &mut Vec<String>,
    ) -> Result<Finding, Misfit> {
        if footer.rows() == 0 {
            return Ok(Finding::Empty);
        }
        let mut described = self.matcher.describe(footer, constants)?;
        ignored.append(&mut described.unknown_columns);
        let mut partition = Vec::new();
        for term in &self.terms {
            let is_in_path = constants.iter().any(|(id, _)| *id == term.source_id);
            if self.request.infer == Some(Infer::Path) && term.transform == "identity" && !is_in_path {
                return Err(Misfit::Partition("its path does not name every partition column".into()));
            }
            partition.push(self.matcher.partition(&described, term)?);
        }
        let (extra, values): (Vec<i32>, Vec<PartitionValue>) =
            constants.iter().filter(|(id, _)| !self.is_partition(*id)).cloned().unzip();
        if !extra.iter().all(|id| self.extensible.contains(id)) {
            return Ok(Finding::Rewrite { constants: constants.to_vec(), rows: footer.rows() });
        }
        partition.extend(values);
        let format = match footer.format() {
            Format::Parquet => "PARQUET",
            Format::Orc => "ORC",
            Format::Avro => "AVRO",
        };
        let file = DataFile {
            format: format.into(),
            record_count: described.rows,
            metrics: std::mem::take(&mut described.metrics),
            split_offsets: std::mem::take(&mut described.split_offsets),
            ..DataFile::default()
        };
        Ok(Finding::Fits {
            file: Box::new(file),
            partition,
            extra,
            needs_plain_reads: described.needs_plain_reads,
        })
    }
}
