//! The first rows of a file or a table, as text for people.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use iceberg::spec::{PrimitiveType, Schema};
use serde_json::{Value, json};

use super::columns::{Column, Shape};
use super::parquet::ParquetFile;
use super::reader::Reader;
use super::{Batches, Input, Positions, RangeSource, decode, unsupported};
use crate::Result;

const MAX_COLUMNS: usize = 200;
const MAX_CELL_BYTES: usize = 500;
const UTC: &str = "+00:00";

/// A column, with the type that its values are cast to for printing.
struct Heading {
    field: FieldRef,
    type_name: String,
}

pub struct Preview {
    headings: Vec<Heading>,
    omitted_columns: usize,
    rows: Vec<Vec<Option<String>>>,
    limit: usize,
}

impl Preview {
    pub const MAX_ROWS: usize = 100;

    fn new(headings: Vec<Heading>, columns: usize, limit: usize) -> Self {
        let omitted_columns = columns - headings.len();
        Self { headings, omitted_columns, rows: Vec::new(), limit: limit.min(Self::MAX_ROWS) }
    }

    /// Also says how many rows and row groups the file has.
    pub fn of_parquet(source: Arc<dyn RangeSource>, limit: usize) -> Result<Value> {
        let file = ParquetFile::open(source)?;
        let (rows, groups) = (file.footer().file_metadata().num_rows(), file.footer().num_row_groups());
        let headings: Vec<_> =
            file.fields().iter().take(MAX_COLUMNS).map(|field| heading(field, None)).collect();
        let kept: Vec<usize> = (0..headings.len()).collect();
        let mut preview = Self::new(headings, file.fields().len(), limit);
        preview.add(file.batches(&kept)?, &Positions::new())?;
        let mut described = preview.into_json();
        described["total_rows"] = rows.into();
        described["row_groups"] = groups.into();
        Ok(described)
    }

    /// Takes no more of `inputs` than it needs.
    pub fn of_table(
        schema: &Schema,
        properties: &BTreeMap<String, String>,
        inputs: &mut dyn Iterator<Item = Result<Input>>,
        limit: usize,
    ) -> Result<Value> {
        let fields = schema.as_struct().fields();
        let reader = Reader::new(&fields[..fields.len().min(MAX_COLUMNS)], properties)?;
        let headings = reader.columns.iter().map(|column| heading(&column.field, Some(column))).collect();
        let mut preview = Self::new(headings, fields.len(), limit);
        while preview.room() > 0 {
            let Some(input) = inputs.next().transpose()? else { break };
            preview.add(reader.read(&input.file)?, &input.deleted)?;
        }
        Ok(preview.into_json())
    }

    fn room(&self) -> usize {
        self.limit.saturating_sub(self.rows.len())
    }

    fn add(&mut self, mut batches: Batches, deleted: &Positions) -> Result<()> {
        let mut first = 0;
        while self.room() > 0 {
            let Some(batch) = batches.next().transpose()? else { break };
            let live = (0..batch.num_rows()).filter(|row| !deleted.contains(first + *row as u64));
            let chosen: Vec<usize> = live.take(self.room()).collect();
            let rows = decode(|| self.texts(&batch, &chosen))?;
            self.rows.extend(rows);
            first += batch.num_rows() as u64;
        }
        Ok(())
    }

    fn texts(&self, batch: &RecordBatch, chosen: &[usize]) -> Result<Vec<Vec<Option<String>>>> {
        let (mut rows, options) = (vec![Vec::new(); chosen.len()], FormatOptions::new().with_null("null"));
        for (heading, values) in self.headings.iter().zip(batch.columns()) {
            let values = cast(values.as_ref(), heading.field.data_type()).map_err(unsupported)?;
            let formatter = ArrayFormatter::try_new(values.as_ref(), &options).map_err(unsupported)?;
            let (nulls, is_uuid) = (values.logical_nulls(), heading.type_name == "uuid");
            for (cells, row) in rows.iter_mut().zip(chosen) {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(*row));
                cells.push((!is_null).then(|| text(&formatter, *row, is_uuid)));
            }
        }
        Ok(rows)
    }

    fn into_json(self) -> Value {
        let describe = |heading: &Heading| json!({ "name": heading.field.name(), "type": heading.type_name });
        let columns: Vec<_> = self.headings.iter().map(describe).collect();
        json!({ "columns": columns, "omitted_columns": self.omitted_columns, "rows": self.rows })
    }
}

fn heading(field: &FieldRef, column: Option<&Column>) -> Heading {
    let type_name = match (column.map(|column| &column.shape), field.data_type()) {
        (Some(Shape::Primitive(primitive)), _) => primitive.to_string(),
        (Some(Shape::Variant), _) => "variant".into(),
        (_, DataType::Struct(_)) => "struct".into(),
        (_, DataType::List(_)) => "list".into(),
        (_, DataType::Map(..)) => "map".into(),
        (_, DataType::Utf8) => "string".into(),
        (_, DataType::Date32) => "date".into(),
        (_, DataType::Timestamp(_, None)) => "timestamp".into(),
        (_, DataType::Timestamp(_, Some(_))) => "timestamptz".into(),
        (_, DataType::Decimal128(precision, scale)) => format!("decimal({precision}, {scale})"),
        (_, other) => other.to_string().to_lowercase(),
    };
    Heading { field: printable(field, column), type_name }
}

/// A table's times are plain integers in memory, and no named time zone can be printed.
fn printable(field: &FieldRef, column: Option<&Column>) -> FieldRef {
    use {DataType as D, PrimitiveType as P, TimeUnit as T};
    let children = column.map(Column::children).unwrap_or_default();
    let child = |place: usize, field: &FieldRef| printable(field, children.get(place).copied());
    let data_type = match (column.map(|column| &column.shape), field.data_type()) {
        (Some(Shape::Primitive(P::Time)), _) => D::Time64(T::Microsecond),
        (Some(Shape::Primitive(P::Timestamp)), _) => D::Timestamp(T::Microsecond, None),
        (Some(Shape::Primitive(P::Timestamptz)), _) => D::Timestamp(T::Microsecond, Some(UTC.into())),
        (Some(Shape::Primitive(P::TimestampNs)), _) => D::Timestamp(T::Nanosecond, None),
        (Some(Shape::Primitive(P::TimestamptzNs)), _) => D::Timestamp(T::Nanosecond, Some(UTC.into())),
        (_, D::Timestamp(unit, Some(_))) => D::Timestamp(*unit, Some(UTC.into())),
        (_, D::Struct(members)) => {
            D::Struct(members.iter().enumerate().map(|(place, member)| child(place, member)).collect())
        }
        (_, D::List(element)) => D::List(child(0, element)),
        // Its entries are a struct of the column's own children.
        (_, D::Map(entries, is_sorted)) => D::Map(printable(entries, column), *is_sorted),
        (_, other) => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// Refuses more text once it is full, so that a huge value is never printed whole.
struct Cell(String);

impl fmt::Write for Cell {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(MAX_CELL_BYTES - self.0.len());
        self.0.push_str(&text[..fitting]);
        if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

fn text(formatter: &ArrayFormatter<'_>, row: usize, is_uuid: bool) -> String {
    let mut cell = Cell(String::new());
    let outcome = formatter.value(row).write(&mut cell);
    let mut text = cell.0;
    if outcome.is_err() {
        text.push('…');
    } else if is_uuid && text.len() == 32 {
        for place in [20, 16, 12, 8] {
            text.insert(place, '-');
        }
    }
    text
}
