//! Making a table from a sample of its files, and from all their paths.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::metadata::{Field, Nested, NewTable, PartitionSpec, Schema, Type};
use nunatak_catalog::{CatalogError, Result, TableName};
use nunatak_files::FileError;
use nunatak_files::rows::RangeSource;
use nunatak_formats::{Inference, Options};
use nunatak_maintenance::editing::Bridge;
use nunatak_store::Object;

use super::content::{Content, content_of, rejection_of};
use super::hive::PathColumns;
use super::merging::{merge, position, untyped};
use super::run::Run;
use super::source::Candidate;
use super::text::failure_of;
use super::triage::obstacle;
use super::{CONCURRENT_FOOTERS, Rejected, RejectionKind};
use crate::commit::Edit;
use crate::partitioning::{new_field, parse_spec};
use crate::target::Target;

const MAX_SAMPLE: usize = 256;
const FORMAT_VERSION: u8 = 2;

/// Files at even steps through the listing, and its last.
#[derive(Default)]
pub struct Sample {
    files: Vec<Candidate>,
    last: Option<Candidate>,
    seen: usize,
    halvings: u32,
    path_columns: PathColumns,
    /// A Delta table's partition columns, which need no guessing.
    pub stated_columns: Option<Vec<(String, String)>>,
}

impl Sample {
    pub fn offer(&mut self, run: &Run<'_>, candidate: Candidate) -> Result<()> {
        self.path_columns.observe(run.values_of(&candidate))?;
        if self.files.len() == MAX_SAMPLE {
            self.files = std::mem::take(&mut self.files).into_iter().step_by(2).collect();
            self.halvings += 1;
        }
        self.last = Some(candidate);
        if self.seen.trailing_zeros() >= self.halvings {
            self.files.extend(self.last.take());
        }
        self.seen += 1;
        Ok(())
    }
}

enum Sampled {
    Columns(Vec<Field>),
    Rows(Box<Object>),
    Unusable(RejectionKind, String),
}

pub fn optional_column(id: i32, name: &str, kind: &str) -> Field {
    let (name, field_type) = (name.into(), Type::Primitive(kind.into()));
    Field { id, name, required: false, field_type, doc: None, extra: Default::default() }
}

/// `None` for text.
fn columns_of(source: Arc<dyn RangeSource>, key: &str) -> Result<Option<Vec<Field>>, FileError> {
    let Content::Columns(footer) = content_of(source, key)? else { return Ok(None) };
    let schema =
        serde_json::to_value(footer.schema(FORMAT_VERSION)?).and_then(serde_json::from_value::<Schema>);
    let mut fields = schema.map_err(|error| FileError::Unsupported(error.to_string()))?.fields;
    for (at, field) in fields.iter_mut().enumerate() {
        if footer.is_untyped(at) {
            field.field_type = untyped();
        }
    }
    Ok(Some(fields))
}

fn renumber(id: &mut i32, kind: &mut Type, last: &mut i32) {
    *last += 1;
    *id = *last;
    let Type::Nested(nested) = kind else { return };
    match &mut **nested {
        Nested::Struct { fields, .. } => {
            fields.iter_mut().for_each(|field| renumber(&mut field.id, &mut field.field_type, last));
        }
        Nested::List { element_id, element, .. } => renumber(element_id, element, last),
        Nested::Map { key_id, key, value_id, value, .. } => {
            renumber(key_id, key, last);
            renumber(value_id, value, last);
        }
    }
}

fn new_table(
    mut fields: Vec<Field>,
    in_paths: &[(String, String)],
    partition_by: Option<&str>,
) -> Result<NewTable> {
    for (name, kind) in in_paths {
        if position(&fields, name).is_none() {
            fields.push(optional_column(0, name, kind));
        }
    }
    let (mut schema, mut last) = (Schema::default(), 0);
    fields.iter_mut().for_each(|field| renumber(&mut field.id, &mut field.field_type, &mut last));
    schema.fields = fields;
    let spec = match partition_by {
        Some(text) => parse_spec(text, &schema)?,
        None => {
            let columns =
                in_paths.iter().filter_map(|(name, _)| schema.fields.get(position(&schema.fields, name)?));
            let fields = columns.map(|column| new_field(&column.name, "identity", column.id)).collect();
            PartitionSpec { fields, ..PartitionSpec::default() }
        }
    };
    Ok(NewTable { schema, partition_spec: Some(spec), write_order: None, properties: Default::default() })
}

impl Run<'_> {
    async fn sample(&self, bridge: &Bridge, key: String) -> Result<Option<(String, Sampled)>> {
        let Some(object) = self.readable(&key).await?.filter(|object| object.summary.size > 0) else {
            return Ok(None);
        };
        if let Some(reason) = obstacle(&object) {
            return Ok(Some((key, Sampled::Unusable(RejectionKind::Damaged, reason.into()))));
        }
        let (source, name) = (bridge.source(object.clone()), key.clone());
        let sampled = match self.on_thread(move || columns_of(source, &name)).await? {
            Ok(Some(fields)) => Sampled::Columns(fields),
            Ok(None) => Sampled::Rows(Box::new(object)),
            Err(error) => rejection_of(error).map(|(kind, reason)| Sampled::Unusable(kind, reason))?,
        };
        Ok(Some((key, sampled)))
    }

    /// Creates the table, empty, or in a dry run stages it. `None` if no file gives it columns.
    pub(super) async fn create(&mut self, name: &TableName, sample: Sample) -> Result<Option<Target>> {
        let (ingest, rights) = (self.ingest, self.file_rights());
        let bridge = Bridge::new(&ingest.maintenance, &Arc::default());
        let keys: Vec<String> = sample.files.into_iter().chain(sample.last).map(|file| file.key).collect();
        let reads = stream::iter(keys).map(|key| self.sample(&bridge, key));
        let sampled: Vec<_> = reads.buffered(CONCURRENT_FOOTERS).try_collect().await?;
        let (mut schemas, mut texts, mut unusable) = (Vec::new(), Vec::new(), Vec::new());
        for (key, sampled) in sampled.into_iter().flatten() {
            let path = self.source.at(&key).to_string();
            match sampled {
                Sampled::Columns(fields) => schemas.push(fields),
                Sampled::Rows(object) => texts.push((path, *object)),
                Sampled::Unusable(kind, reason) => unusable.push(Rejected { path, kind, reason }),
            }
        }

        let fields = match merge(schemas) {
            None => self.columns_of_text(&bridge, texts, &mut unusable).await?,
            fields => fields,
        };
        let Some(fields) = fields else {
            unusable.into_iter().for_each(|rejected| self.summary.reject(rejected));
            self.summary.notes.push("there is no table yet, since no file gives it columns".into());
            return Ok(None);
        };
        let in_paths = sample.stated_columns.unwrap_or(sample.path_columns.finish());
        let new = new_table(fields, &in_paths, self.request.partition_by.as_deref())?;
        let created = self.create_as(name, new).await;
        match created {
            Ok(target) => {
                self.summary.created = true;
                Ok(Some(target))
            }
            Err(exists @ CatalogError::Exists(_)) => {
                ingest.open(name, &rights).await?.map(Some).ok_or(exists)
            }
            Err(error) => Err(error),
        }
    }

    async fn create_as(&self, name: &TableName, new: NewTable) -> Result<Target> {
        let staged = self.ingest.stage(name, new, &self.file_rights()).await?;
        if self.request.dry_run {
            return Ok(staged);
        }
        let created = self.ingest.commit(&staged, &Edit::default()).await?;
        self.ingest.target_of(created, &self.file_rights()).await
    }

    /// Those of the first file that has records.
    async fn columns_of_text(
        &self,
        bridge: &Bridge,
        texts: Vec<(String, Object)>,
        unusable: &mut Vec<Rejected>,
    ) -> Result<Option<Vec<Field>>> {
        for (path, object) in texts {
            let source = bridge.source(object);
            let read = move || {
                nunatak_formats::open(source, &Options::default(), None, Inference::Whole)
                    .map(|rows| rows.schema)
            };
            match self.on_thread(read).await?.map_err(failure_of) {
                Ok(Some(schema)) => return Ok(Some(schema.fields)),
                Ok(None) => {}
                Err(CatalogError::Invalid(reason)) => {
                    unusable.push(Rejected { path, kind: RejectionKind::Damaged, reason });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
