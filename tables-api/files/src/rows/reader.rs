//! The rows of a file of any format, in the columns that the table wants.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use arrow_schema::{DataType, Field, Fields, Schema};
use iceberg::spec::{NameMapping, NestedFieldRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::avro::AvroFile;
use super::columns::Column;
use super::conform::conform_struct;
use super::orc::OrcFile;
use super::parquet::ParquetFile;
use super::plan::{Constants, Ids, Member, Step, plan_struct};
use super::{Batches, RangeSource, malformed, unsupported};
use crate::{PartitionValue, Result};

/// A file up to this size is fetched in one read.
const SMALL_FILE_BYTES: u64 = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Avro,
    Orc,
}

impl Format {
    /// By the name that a manifest gives it.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "PARQUET" => Some(Self::Parquet),
            "AVRO" => Some(Self::Avro),
            "ORC" => Some(Self::Orc),
            _ => None,
        }
    }

    /// By its first bytes, for a file that no manifest describes.
    pub fn of(source: &dyn RangeSource) -> Result<Option<Self>> {
        Ok(match &source.read(0..source.size().min(4))?[..] {
            b"PAR1" | b"PARE" => Some(Self::Parquet),
            b"Obj\x01" => Some(Self::Avro),
            [b'O', b'R', b'C', _] => Some(Self::Orc),
            _ => None,
        })
    }
}

/// A data or delete file, with what its manifest says about it.
#[derive(Clone)]
pub struct SourceFile {
    pub source: Arc<dyn RangeSource>,
    pub format: Format,
    /// A file that holds another number is refused.
    pub rows: Option<i64>,
    /// Its identity partition's values, by source column. They stand in for columns that it lacks.
    pub constants: Vec<(i32, PartitionValue)>,
}

pub(super) struct Reader {
    pub columns: Vec<Column>,
    mapping: Option<NameMapping>,
}

impl Reader {
    pub fn new(fields: &[NestedFieldRef], properties: &BTreeMap<String, String>) -> Result<Self> {
        // A broken mapping stops only the files that need one.
        let mapping = properties.get("schema.name-mapping.default").and_then(|json| json.parse().ok());
        Ok(Self { columns: Column::from_fields(fields, 0)?, mapping })
    }

    /// Fails at once if the file's columns do not fit. Its values can still be refused as they are read.
    pub fn read(&self, file: &SourceFile) -> Result<Batches> {
        read_planned(file, |found| self.plan(found, &file.constants))
    }

    /// As [`Self::read`], in parts that can be decoded at once, each with the position of its first row. A row group
    /// is left out if `is_wanted` refuses the extremes of the column at `position`.
    pub fn read_parts(
        &self,
        file: &SourceFile,
        position: usize,
        is_wanted: impl Fn(&ArrayRef) -> bool,
    ) -> Result<Vec<(u64, Batches)>> {
        if file.format != Format::Parquet || file.source.size() <= SMALL_FILE_BYTES {
            return Ok(vec![(0, self.read(file)?)]);
        }
        let opened = ParquetFile::open(file.source.clone())?;
        if let Some(stated) = file.rows.filter(|rows| *rows != opened.footer().file_metadata().num_rows()) {
            return Err(malformed(format!("it does not have the {stated} rows that its manifest states")));
        }
        let members = self.plan(opened.fields(), &file.constants)?;
        let column = members[position].source.filter(|_| matches!(members[position].step, Step::Cast));
        let (members, kept) = narrowed(members);
        let (members, mut first, mut parts) = (Arc::new(members), 0, Vec::new());
        for (index, group) in opened.footer().row_groups().iter().enumerate() {
            if column
                .and_then(|column| opened.extremes(index, column))
                .is_none_or(|extremes| is_wanted(&extremes))
            {
                let (batches, members) =
                    (opened.clone().batches_in(index..index + 1, &kept)?, members.clone());
                parts.push((
                    first,
                    Box::new(batches.map(move |batch| conform_batch(&members, batch?))) as Batches,
                ));
            }
            first += group.num_rows() as u64;
        }
        Ok(parts)
    }

    fn plan(&self, found: &Fields, constants: &Constants) -> Result<Vec<Member>> {
        let ids = match &self.mapping {
            _ if found.iter().any(|field| has_ids(field)) => Ids::Stored,
            Some(mapping) => Ids::Mapped(mapping.fields().iter().collect()),
            None => {
                return Err(unsupported("the file has no field ids and the table no usable name mapping"));
            }
        };
        plan_struct(&self.columns, found, &ids, constants)
    }
}

/// `plan` is given the file's columns.
pub(super) fn read_planned(
    file: &SourceFile,
    plan: impl FnOnce(&Fields) -> Result<Vec<Member>>,
) -> Result<Batches> {
    let source: Arc<dyn RangeSource> = match file.source.size() {
        size @ 0..=SMALL_FILE_BYTES => Arc::new(file.source.read(0..size)?),
        _ => file.source.clone(),
    };
    let (members, mut batches) = match file.format {
        Format::Parquet => {
            let opened = ParquetFile::open(source)?;
            let (members, kept) = narrowed(plan(opened.fields())?);
            (members, opened.batches(&kept)?)
        }
        Format::Avro => {
            let opened = AvroFile::open(source)?;
            let (members, kept) = narrowed(plan(opened.fields())?);
            (members, opened.batches(&kept)?)
        }
        Format::Orc => {
            let opened = OrcFile::open(source)?;
            let (members, kept) = narrowed(plan(opened.fields())?);
            (members, opened.batches(&kept)?)
        }
    };
    let (stated, mut rows) = (file.rows, 0);
    let mut next = move || {
        let batch = batches.next().transpose()?;
        rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as i64);
        if let Some(stated) = stated.filter(|stated| rows > *stated || (batch.is_none() && rows < *stated)) {
            return Err(malformed(format!("it does not have the {stated} rows that its manifest states")));
        }
        batch.map(|batch| conform_batch(&members, batch)).transpose()
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// Also gives the positions of the file's columns that are needed.
fn narrowed(mut members: Vec<Member>) -> (Vec<Member>, Vec<usize>) {
    // Other columns are not decoded, which moves these up.
    let mut kept: Vec<usize> = members.iter().filter_map(|member| member.source).collect();
    kept.sort_unstable();
    for member in &mut members {
        member.source = member.source.and_then(|position| kept.binary_search(&position).ok());
    }
    (members, kept)
}

fn conform_batch(members: &[Member], batch: RecordBatch) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let conformed = conform_struct(members, &StructArray::from(batch)).map_err(unsupported)?;
    let (fields, columns, _) = conformed.into_parts();
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options).map_err(unsupported)
}

pub(super) fn has_ids(field: &Field) -> bool {
    field.metadata().contains_key(PARQUET_FIELD_ID_META_KEY)
        || match field.data_type() {
            DataType::Struct(members) => members.iter().any(|member| has_ids(member)),
            DataType::List(inner) | DataType::Map(inner, _) => has_ids(inner),
            _ => false,
        }
}
