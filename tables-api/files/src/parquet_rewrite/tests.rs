use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Float32Array, Int32Array, RecordBatch, TimestampNanosecondArray};
use arrow_schema::Field;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use serde_json::{Value, json};

use super::{Layout, RangeSource, Rewriter, Written};
use crate::{FileError, Result};

struct Memory(Bytes);

impl RangeSource for Memory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }
}

/// A file of one column, named `old`.
fn file(id: Option<i32>, values: impl Array + 'static) -> Bytes {
    let metadata: HashMap<_, _> =
        id.iter().map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())).collect();
    let field = Field::new("old", values.data_type().clone(), true).with_metadata(metadata);
    let schema = Arc::new(arrow_schema::Schema::new(vec![field]));
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
    writer.write(&RecordBatch::try_new(schema, vec![Arc::new(values) as ArrayRef]).unwrap()).unwrap();
    writer.into_inner().unwrap().into()
}

/// Field 1 has type `first`. Field 2, a map of lists, is in no input.
fn layout(first: &str, properties: &[(&str, &str)]) -> Layout {
    let list =
        json!({"type": "list", "element-id": 5, "element-required": true, "element": "decimal(38, 2)"});
    let map = json!({"type": "map", "key-id": 3, "key": "uuid", "value-id": 4, "value-required": false, "value": list});
    let schema: Value = json!({"type": "struct", "schema-id": 0, "fields": [
        {"id": 2, "name": "added", "required": false, "type": map},
        {"id": 1, "name": "new", "required": false, "type": first},
    ]});
    let properties: BTreeMap<_, _> =
        properties.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Layout::new(&serde_json::from_str(&schema.to_string()).unwrap(), &properties).unwrap()
}

fn rewrite(layout: &Layout, files: &[Bytes], constants: &[i32]) -> Result<(Bytes, Written)> {
    let constants: HashSet<i32> = constants.iter().copied().collect();
    let mut rewriter = Rewriter::new(layout, Vec::new())?;
    for file in files {
        rewriter.append(layout.open(Arc::new(Memory(file.clone())), &constants)?)?;
    }
    rewriter.finish().map(|(output, written)| (Bytes::from(output), written))
}

#[test]
fn columns_are_found_by_id_or_mapping_and_promoted() {
    let layout = layout("long", &[("schema.name-mapping.default", r#"[{"field-id": 1, "names": ["old"]}]"#)]);
    let files =
        [file(Some(1), Int32Array::from(vec![Some(7), None])), file(None, Int32Array::from(vec![-2]))];
    let (first, _) = rewrite(&layout, &files, &[1]).unwrap();
    let (output, written) = rewrite(&layout, &[first], &[1]).unwrap();

    assert_eq!((written.rows, written.size, written.split_offsets), (3, output.len() as i64, vec![4]));
    assert_eq!(written.metrics.null_value_counts, [(1, 1)]);
    assert_eq!(written.metrics.lower_bounds, [(1, Bytes::copy_from_slice(&(-2i64).to_le_bytes()))]);
    let batch = ParquetRecordBatchReader::try_new(output, 10).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).null_count(), 3);
    let values: Vec<_> = batch.column(1).as_primitive::<Int64Type>().iter().collect();
    assert_eq!(values, [Some(7), None, Some(-2)]);
}

#[test]
fn nan_is_counted_and_bounds_cover_both_zeros() {
    let files = [file(Some(1), Float32Array::from(vec![f32::NAN, 0.0]))];
    let (_, written) = rewrite(&layout("double", &[]), &files, &[]).unwrap();
    assert_eq!(written.metrics.nan_value_counts, [(1, 1)]);
    assert_eq!(written.metrics.lower_bounds, [(1, Bytes::copy_from_slice(&(-0f64).to_le_bytes()))]);
    assert_eq!(written.metrics.upper_bounds, [(1, Bytes::copy_from_slice(&0f64.to_le_bytes()))]);
}

#[test]
fn what_cannot_be_copied_faithfully_is_refused() {
    let refused = |first: &str, file: Bytes, constants: &[i32]| {
        matches!(rewrite(&layout(first, &[]), &[file], constants), Err(FileError::Unsupported(_)))
    };
    let one = |id: Option<i32>| file(id, Int32Array::from(vec![1]));
    assert!(refused("int", one(None), &[]));
    assert!(refused("string", one(Some(1)), &[]));
    assert!(refused("int", one(Some(9)), &[1]));
    assert!(!refused("int", one(Some(9)), &[]));
    assert!(refused("timestamp", file(Some(1), TimestampNanosecondArray::from(vec![1_001])), &[]));
    assert!(!refused("timestamp", file(Some(1), TimestampNanosecondArray::from(vec![1_000])), &[]));
    let zeros = [Bytes::from(vec![0u8; 64])];
    assert!(matches!(rewrite(&layout("int", &[]), &zeros, &[]), Err(FileError::Malformed(_))));
}
