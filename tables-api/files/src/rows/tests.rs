use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, Float32Array, Int32Array, Int64Array, RecordBatch, TimestampMicrosecondArray,
    TimestampNanosecondArray,
};
use arrow_schema::Field;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use serde_json::{Value, json};

use super::{Format, Input, Layout, Order, Outputs, Rewrite, SortKey, SourceFile, Spill, Term, Written};
use crate::{FileError, PartitionValue, Result};

#[derive(Default)]
struct Scratch(Mutex<Vec<u8>>);

impl Spill for Scratch {
    fn put(&self, bytes: Vec<u8>) -> io::Result<Range<u64>> {
        let mut all = self.0.lock().unwrap();
        all.extend_from_slice(&bytes);
        Ok((all.len() - bytes.len()) as u64..all.len() as u64)
    }

    fn get(&self, place: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.0.lock().unwrap()[place.start as usize..place.end as usize].to_vec())
    }
}

impl Outputs for Vec<(Bytes, Written)> {
    type File = Vec<u8>;

    fn create(&mut self) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn finish(&mut self, file: Vec<u8>, written: Written) -> io::Result<()> {
        self.push((file.into(), written));
        Ok(())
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
    Layout::new(serde_json::from_str(&schema.to_string()).unwrap(), &properties, false).unwrap()
}

fn input(bytes: &Bytes, constants: &[(i32, PartitionValue)]) -> Input {
    let rows = ParquetRecordBatchReader::try_new(bytes.clone(), 1000).into_iter().flatten();
    let rows = Some(rows.map(|batch| batch.unwrap().num_rows() as i64).sum());
    let file = SourceFile {
        source: Arc::new(bytes.clone()),
        format: Format::Parquet,
        rows,
        constants: constants.into(),
    };
    Input { file, deleted: Default::default(), first_row_id: None, sequence_number: 1 }
}

/// Each batch is a run of its own.
fn arrange(
    layout: &Layout,
    inputs: &[Input],
    order: &Order,
    partition_by: &[Term],
) -> Result<Vec<(Bytes, Written)>> {
    let (mut outputs, spill) = (Vec::new(), &Scratch::default());
    let rewrite = Rewrite {
        layout,
        order,
        partition_by,
        target_bytes: 1 << 20,
        sort_bytes: 1,
        spill,
        progress: &|_| {},
    };
    rewrite.run(inputs, &mut outputs)?.refused.pop().map_or(Ok(outputs), |(_, error)| Err(error))
}

fn rewrite(
    layout: &Layout,
    files: &[Bytes],
    constants: &[(i32, PartitionValue)],
) -> Result<(Bytes, Written)> {
    let inputs: Vec<_> = files.iter().map(|file| input(file, constants)).collect();
    arrange(layout, &inputs, &Order::AsWritten, &[]).map(|mut outputs| outputs.remove(0))
}

fn longs(output: &Bytes) -> Vec<Option<i64>> {
    let batches =
        ParquetRecordBatchReader::try_new(output.clone(), 1000).unwrap().map(|batch| batch.unwrap());
    let column =
        |batch: RecordBatch| arrow_cast::cast(batch.column(1), &arrow_schema::DataType::Int64).unwrap();
    batches.flat_map(|batch| column(batch).as_primitive::<Int64Type>().iter().collect::<Vec<_>>()).collect()
}

fn term(transform: &str) -> Term {
    Term { source_id: 1, transform: transform.into() }
}

#[test]
fn a_sort_of_more_runs_than_one_merge_takes_keeps_every_live_row_in_order() {
    let value = |n: i64| (n % 11 != 0).then_some(n.wrapping_mul(7919) % 1009 - 500);
    let run = |start: i64| file(Some(1), (start..start + 20).map(value).collect::<Int64Array>());
    let mut inputs: Vec<_> = (0..250).map(|n| input(&run(n * 20), &[])).collect();
    inputs.iter_mut().for_each(|input| input.deleted.extend([3, 19, 20, 1 << 40]));
    let order =
        Order::Sorted(vec![SortKey { term: term("identity"), is_descending: true, nulls_first: false }]);
    let outputs = arrange(&layout("long", &[]), &inputs, &order, &[]).unwrap();

    let mut expected: Vec<_> = (0..5000).filter(|n| ![3, 19].contains(&(n % 20))).map(value).collect();
    expected.sort_by(|a, b| b.cmp(a));
    assert_eq!(longs(&outputs[0].0), expected);
}

#[test]
fn times_before_1970_fall_on_their_own_day() {
    const DAY: i64 = 86_400_000_000;
    let times = [Some(-DAY - 500_000), Some(0), None, Some(-DAY), Some(-1), Some(-2 * DAY)];
    let inputs = [input(&file(Some(1), TimestampMicrosecondArray::from(times.to_vec())), &[])];
    let outputs = arrange(&layout("timestamp", &[]), &inputs, &Order::AsWritten, &[term("day")]).unwrap();
    let days: Vec<_> =
        outputs.iter().map(|(_, written)| (written.partition[0].clone(), written.rows)).collect();
    let day = PartitionValue::Integer;
    assert_eq!(days, [(PartitionValue::Null, 1), (day(-2), 2), (day(-1), 2), (day(0), 1)]);
}

#[test]
fn a_column_that_the_file_lacks_comes_from_its_partition() {
    let files = [file(Some(9), Int32Array::from(vec![1, 2]))];
    let (output, _) = rewrite(&layout("long", &[]), &files, &[(1, PartitionValue::Integer(7))]).unwrap();
    assert_eq!(longs(&output), [Some(7), Some(7)]);
}

#[test]
fn columns_are_found_by_id_or_mapping_and_promoted() {
    let layout = layout("long", &[("schema.name-mapping.default", r#"[{"field-id": 1, "names": ["old"]}]"#)]);
    let files =
        [file(Some(1), Int32Array::from(vec![Some(7), None])), file(None, Int32Array::from(vec![-2]))];
    let (first, _) = rewrite(&layout, &files, &[]).unwrap();
    let (output, written) = rewrite(&layout, &[first], &[]).unwrap();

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
    let refused = |first: &str, file: Bytes, constants: &[(i32, PartitionValue)]| {
        matches!(rewrite(&layout(first, &[]), &[file], constants), Err(FileError::Unsupported(_)))
    };
    let one = |id: Option<i32>| file(id, Int32Array::from(vec![1]));
    assert!(refused("int", one(None), &[]));
    assert!(refused("string", one(Some(1)), &[]));
    assert!(refused("int", one(Some(9)), &[(1, PartitionValue::Bool(true))]));
    assert!(!refused("int", one(Some(9)), &[]));
    assert!(refused("timestamp", file(Some(1), TimestampNanosecondArray::from(vec![1_001])), &[]));
    assert!(!refused("timestamp", file(Some(1), TimestampNanosecondArray::from(vec![1_000])), &[]));
    let zeros = [Bytes::from(vec![0u8; 64])];
    assert!(matches!(rewrite(&layout("int", &[]), &zeros, &[]), Err(FileError::Malformed(_))));
}
