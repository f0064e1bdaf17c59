use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::{Value, json};

use super::super::RangeSource;
use super::AvroFile;
use crate::avro::{Encoder, write_container};
use crate::{FileError, Result};

struct InMemory(Bytes);

impl RangeSource for InMemory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }
}

pub fn source(file: &[u8]) -> Arc<dyn RangeSource> {
    Arc::new(InMemory(Bytes::copy_from_slice(file)))
}

fn shown(batch: &RecordBatch, row: usize) -> Vec<String> {
    batch.columns().iter().map(|column| array_value_to_string(column.as_ref(), row).unwrap()).collect()
}

fn file(fields: Value, rows: i64, write: impl Fn(&mut Encoder, i64)) -> Vec<u8> {
    let schema = json!({"type": "record", "name": "row", "fields": fields});
    let rows: Vec<i64> = (0..rows).collect();
    let written = write_container(&schema, &[], "", &rows, |out, row| {
        write(out, *row);
        Ok(())
    });
    written.unwrap()
}

fn read(file: &[u8], kept: &[usize]) -> Result<Vec<RecordBatch>> {
    AvroFile::open(source(file))?.batches(kept)?.collect()
}

fn mixed(rows: i64) -> Vec<u8> {
    let pair = json!({"type": "record", "name": "pair", "fields": [
        {"name": "key", "type": "int", "field-id": 6}, {"name": "value", "type": "string", "field-id": 7}]});
    let fields = json!([
        {"name": "a_x20b", "iceberg-field-name": "a b", "field-id": 1, "type": ["long", "null"]},
        {"name": "price", "field-id": 2,
         "type": {"type": "fixed", "name": "d", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2}},
        {"name": "prices", "field-id": 3, "type": {"type": "array", "items": "d", "element-id": 8}},
        {"name": "names", "field-id": 4, "type": {"type": "array", "logicalType": "map", "items": pair}},
        {"name": "uuid", "field-id": 5, "type": {"type": "string", "logicalType": "uuid"}}]);
    file(fields, rows, |out, row| {
        out.long(row % 2);
        if row % 2 == 0 {
            out.long(row);
        }
        out.raw(&(-150i16).to_be_bytes());
        out.array(&[1i16, 256], |out, price| out.raw(&price.to_be_bytes()));
        out.array(&[7], |out, key| {
            out.int(*key);
            out.string("seven");
        });
        out.string("00112233-4455-6677-8899-AABBCCDDEEFF");
    })
}

#[test]
fn logical_types_names_and_ids_are_kept() {
    let file = mixed(3);
    let fields = AvroFile::open(source(&file)).unwrap().fields().clone();
    assert_eq!(fields[0].name(), "a b");
    let DataType::List(element) = fields[2].data_type() else { panic!("not a list") };
    assert_eq!(element.metadata()[PARQUET_FIELD_ID_META_KEY], "8");
    let batch = &read(&file, &[0, 1, 2, 3, 4]).unwrap()[0];
    assert_eq!(
        shown(batch, 2),
        ["2", "-1.50", "[0.01, 2.56]", "{7: seven}", "00112233445566778899aabbccddeeff"]
    );
    assert_eq!(batch.column(0).null_count(), 1);
}

#[test]
fn batches_end_by_rows_or_by_bytes() {
    let lengths = |batches: Vec<RecordBatch>| batches.iter().map(RecordBatch::num_rows).collect::<Vec<_>>();
    assert_eq!(lengths(read(&mixed(10_000), &[]).unwrap()), [8192, 1808]);
    let large = file(json!([{"name": "blob", "type": "bytes"}]), 6, |out, _| out.bytes(&vec![0; 1 << 20]));
    assert_eq!(lengths(read(&large, &[0]).unwrap()), [4, 2]);
}

#[test]
fn a_truncated_file_is_malformed() {
    let (file, header) = (mixed(3), mixed(0).len());
    for length in (0..file.len()).filter(|length| *length != header) {
        assert!(matches!(read(&file[..length], &[0]), Err(FileError::Malformed(_))), "{length}");
    }
}

#[test]
fn wide_unions_and_endless_nulls_are_refused() {
    let union = file(json!([{"name": "a", "type": ["int", "string"]}]), 0, |_, _| ());
    assert!(matches!(read(&union, &[]), Err(FileError::Unsupported(_))));
    let nulls = json!([{"name": "a", "type": {"type": "array", "items": "null"}}]);
    assert!(read(&file(nulls, 1, |out, _| out.long(i64::MAX)), &[0]).is_err());
}
