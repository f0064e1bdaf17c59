mod changes;
mod csv;
mod json;
mod typed;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use nunatak_table_metadata::{NewTable, Schema, TableMetadata, create};

use crate::{Inference, Options, Result, RowError, open};

#[derive(Debug)]
struct Loaded {
    schema: Option<Schema>,
    changes: Vec<String>,
    /// The values of each row, joined with `|`.
    rows: Vec<String>,
    deletes: Vec<usize>,
}

impl Loaded {
    /// A required column ends in `!`.
    fn columns(&self) -> String {
        let columns = self.schema.iter().flat_map(Schema::columns);
        let spelled =
            columns.map(|(name, kind, required)| format!("{name} {kind}{}", if required { "!" } else { "" }));
        spelled.collect::<Vec<_>>().join(", ")
    }
}

fn options(json: &str) -> Options {
    serde_json::from_str(json).unwrap()
}

fn read(
    input: &[u8],
    options: &Options,
    table: Option<&TableMetadata>,
    inference: Inference,
) -> Result<Loaded> {
    let opened = open(Arc::new(Bytes::copy_from_slice(input)), options, table, inference)?;
    let (mut rows, mut deletes) = (Vec::<String>::new(), Vec::<usize>::new());
    let style = FormatOptions::new().with_null("null");
    for batch in opened.batches {
        let batch = batch?;
        let first = rows.len();
        deletes.extend(batch.deletes.iter().flat_map(|marks| marks.set_indices()).map(|row| first + row));
        let columns = batch.rows.columns().iter();
        let columns: Vec<_> =
            columns.map(|column| ArrayFormatter::try_new(&**column, &style).unwrap()).collect();
        for row in 0..batch.rows.num_rows() {
            rows.push(
                columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|"),
            );
        }
    }
    Ok(Loaded { schema: opened.schema, changes: opened.changes, rows, deletes })
}

/// As a caller does: from a sample first.
fn attempt(input: &[u8], settings: &str, table: Option<&TableMetadata>) -> Result<Loaded> {
    match read(input, &options(settings), table, Inference::Sample) {
        Err(RowError::Atypical) => read(input, &options(settings), table, Inference::Whole),
        loaded => loaded,
    }
}

fn load(input: impl AsRef<[u8]>, settings: &str, table: Option<&TableMetadata>) -> Loaded {
    attempt(input.as_ref(), settings, table).unwrap()
}

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, settings: &str, table: Option<&TableMetadata>, wanted: &str) {
    match attempt(input.as_ref(), settings, table) {
        Err(RowError::Invalid(message)) => assert!(message.contains(wanted), "{message}"),
        other => panic!("{other:?}"),
    }
}

fn table_of(schema: Schema) -> TableMetadata {
    let new = NewTable { schema, partition_spec: None, write_order: None, properties: BTreeMap::new() };
    create(new, "9c12d441-03fe-4693-9a96-a0705ddf69c1", "s3://lake/t", 0).unwrap()
}

fn table(schema: &str) -> TableMetadata {
    let options = Options { schema: Some(schema.to_owned()), ..Options::default() };
    table_of(read(b"", &options, None, Inference::Sample).unwrap().schema.unwrap())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
