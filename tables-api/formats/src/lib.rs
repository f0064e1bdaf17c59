//! Rows from CSV, JSON Lines, Parquet and Arrow, in a table's types.
//!
//! Everything here blocks, and spreads its work over the rayon pool that it is called in.

mod batches;
mod block;
mod convert;
mod csv;
mod draft;
mod input;
mod json;
mod limits;
mod names;
mod number;
mod plan;
mod profile;
mod records;
mod settings;
mod stated;
mod survey;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod typed;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use nunatak_files::rows::RangeSource;
use nunatak_table_metadata::{Schema, TableMetadata};
use serde::{Deserialize, Serialize};

use draft::Draft;
use input::Input;
use settings::Settings;
use survey::Survey;

pub type Result<T, E = RowError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum RowError {
    /// The input or an option is wrong. The text names the line and the column.
    #[error("{0}")]
    Invalid(String),
    /// A row past the sample needs another schema. Open the input again with [`Inference::Whole`].
    #[error("the first rows were not typical")]
    Atypical,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::RowError::Invalid(format!($($message)+))
    };
}
pub(crate) use invalid;

/// What a user may say about an input. Each is text, as a query parameter gives it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// `csv`, `jsonl`, `parquet` or `arrow`. Without it the content decides.
    pub format: Option<String>,
    /// `id long not null, price decimal(9, 2), tags list<string>`.
    pub schema: Option<String>,
    pub delimiter: Option<String>,
    pub encoding: Option<String>,
    /// `.` or `,`.
    pub decimal: Option<String>,
    /// `dmy` or `mdy`.
    pub date_order: Option<String>,
    /// The number of the line that names the columns, or `none`.
    pub header: Option<String>,
    /// The text of a null in CSV, besides an empty field.
    pub null: Option<String>,
    /// A column that marks delete records, as `NAME` or `NAME=VALUE`. It is not stored.
    pub delete_column: Option<String>,
    /// Each record is a Debezium envelope.
    pub debezium: bool,
    /// The columns that identify a row. Every record must have a value in each.
    pub key: Vec<String>,
    /// The column that orders the versions of a row. Every record must have a value in it.
    pub cursor: Option<String>,
    /// Columns, each with its value in the records that do not mention it. A missing one is added as a string.
    #[serde(skip)]
    pub constants: Vec<(String, Option<String>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inference {
    /// From the first rows.
    Sample,
    /// From all of them, in a pass of its own.
    Whole,
}

pub struct Batch {
    /// The fields of `Layout::fields` for [`Rows::schema`], by position, except that every one is nullable.
    pub rows: RecordBatch,
    /// Which are delete records. Only their key and cursor mean anything.
    pub deletes: Option<BooleanBuffer>,
}

pub struct Rows {
    /// The table's schema as it must become. `None` if there is no table, no record and no stated schema.
    pub schema: Option<Schema>,
    /// What differs from the table's current schema, a phrase each: `added price (double)`.
    pub changes: Vec<String>,
    /// The key columns and the cursor, as `schema` spells them.
    pub key: Vec<String>,
    pub cursor: Option<String>,
    pub batches: Box<dyn Iterator<Item = Result<Batch>> + Send>,
}

/// `table` is `None` if it is still to be created.
pub fn open(
    source: Arc<dyn RangeSource>,
    options: &Options,
    table: Option<&TableMetadata>,
    inference: Inference,
) -> Result<Rows> {
    let draft = Draft::new(table, options.schema.as_deref())?;
    let settings = Arc::new(Settings::new(options, &draft)?);
    guarded(|| {
        let mut input = Input::detect(source, options)?;
        let mut read = |inference| {
            let survey = Survey::take(&mut input, &settings, &draft, inference)?;
            plan::rows(survey, draft.clone(), &settings)
        };
        match read(inference) {
            // The sample left a question open.
            Err(RowError::Atypical) => read(Inference::Whole),
            rows => rows,
        }
    })
}

/// Arrow's decoders and kernels panic on some damaged input.
fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err(invalid!("the data cannot be decoded")))
}

/// The start of a user's text, in quotes, for a message.
fn shown(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
