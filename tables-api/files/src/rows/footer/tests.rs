use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray, TimestampMillisecondArray, TimestampNanosecondArray, UInt32Array,
};
use arrow_schema::Field;
use bytes::Bytes;
use iceberg::spec::Schema;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::{Footer, Matcher, Misfit, name_mapping};
use crate::avro::write_container;
use crate::rows::{RangeSource, Term};
use crate::{FileError, PartitionValue, Result};

/// One column, in row groups of two rows.
fn parquet_file(name: &str, id: Option<i32>, values: impl Array + 'static) -> Bytes {
    let metadata: HashMap<_, _> =
        id.iter().map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())).collect();
    let field = Field::new(name, values.data_type().clone(), true).with_metadata(metadata);
    let schema = Arc::new(arrow_schema::Schema::new(vec![field]));
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties)).unwrap();
    writer.write(&RecordBatch::try_new(schema, vec![Arc::new(values) as ArrayRef]).unwrap()).unwrap();
    writer.into_inner().unwrap().into()
}

fn open(file: Bytes) -> Footer {
    Footer::read(Arc::new(file)).unwrap().unwrap()
}

fn footer(values: impl Array + 'static) -> Footer {
    open(parquet_file("a", None, values))
}

fn schema(first: &str, is_required: bool) -> Schema {
    let schema = json!({"type": "struct", "schema-id": 0, "fields": [
        {"id": 1, "name": "a", "required": is_required, "type": first},
        {"id": 2, "name": "b", "required": false, "type": "long"},
    ]});
    serde_json::from_str(&schema.to_string()).unwrap()
}

fn table(first: &str) -> Matcher {
    Matcher::new(schema(first, false), &BTreeMap::new()).unwrap()
}

fn partition(first: &str, transform: &str, values: impl Array + 'static) -> Option<PartitionValue> {
    let (table, term) = (table(first), Term { source_id: 1, transform: transform.to_owned() });
    match table.partition(&table.describe(&footer(values), &[]).unwrap(), &term) {
        Ok(value) => Some(value),
        Err(Misfit::Partition(_)) => None,
        Err(other) => panic!("{other}"),
    }
}

fn rewritten(table: &Matcher, footer: &Footer) -> Result<Vec<i64>> {
    assert!(matches!(table.describe(footer, &[]), Err(Misfit::NeedsRewrite(_))));
    let batches = table.read(footer, &[])?.collect::<Result<Vec<_>>>()?;
    Ok(batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec())
        .collect())
}

fn long(value: i64) -> Bytes {
    Bytes::copy_from_slice(&value.to_le_bytes())
}

struct Counted(Bytes, AtomicUsize);

impl RangeSource for Counted {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }
}

#[test]
fn a_parquet_file_takes_one_read_and_damage_is_told_from_other_formats() {
    let file = parquet_file("a", None, StringArray::from(vec!["x".repeat(200_000)]));
    let source = Arc::new(Counted(file.clone(), AtomicUsize::new(0)));
    assert_eq!(Footer::read(source.clone()).unwrap().unwrap().rows(), 1);
    assert_eq!(source.1.load(Ordering::Relaxed), 1);

    for damaged in [file.slice(..file.len() - 1), file.slice(100_000..)] {
        assert!(matches!(Footer::read(Arc::new(damaged)), Err(FileError::Malformed(_))));
    }
    for other in ["", "ORCID,name\n1,ORC\n"] {
        assert!(Footer::read(Arc::new(Bytes::from(other))).unwrap().is_none());
    }
}

#[test]
fn metrics_are_in_the_tables_types_and_cover_constants() {
    let values = Int32Array::from(vec![Some(5), Some(-3), None, None, Some(9)]);
    let described = table("long").describe(&footer(values), &[(2, PartitionValue::Integer(7))]).unwrap();
    assert_eq!((described.rows, described.split_offsets.len()), (5, 3));
    assert_eq!(described.metrics.value_counts, [(1, 5), (2, 5)]);
    assert_eq!(described.metrics.null_value_counts, [(1, 2), (2, 0)]);
    assert_eq!(described.metrics.lower_bounds, [(1, long(-3)), (2, long(7))]);
    assert_eq!(described.metrics.upper_bounds, [(1, long(9)), (2, long(7))]);
}

#[test]
fn a_row_group_of_nans_leaves_no_bounds_and_no_count() {
    let values = Float64Array::from(vec![1.0, 2.0, f64::NAN, f64::NAN]);
    let metrics = table("double").describe(&footer(values), &[]).unwrap().metrics;
    assert!(metrics.lower_bounds.is_empty() && metrics.upper_bounds.is_empty());
    assert!(metrics.nan_value_counts.is_empty());
}

#[test]
fn only_proof_gives_a_partition() {
    use PartitionValue as V;
    let longs = |values: &[Option<i64>]| Int64Array::from(values.to_vec());
    assert_eq!(partition("long", "identity", longs(&[Some(4); 3])), Some(V::Integer(4)));
    assert_eq!(partition("long", "identity", longs(&[None; 3])), Some(V::Null));
    assert_eq!(partition("long", "identity", longs(&[Some(4), None])), None);
    assert_eq!(partition("long", "truncate[10]", longs(&[Some(-10), Some(-1)])), Some(V::Integer(-10)));
    assert_eq!(partition("long", "truncate[10]", longs(&[Some(-1), Some(0)])), None);
    assert_eq!(partition("long", "bucket[16]", longs(&[Some(34)])), Some(V::Integer(3)));
    assert_eq!(partition("long", "bucket[1]", longs(&[Some(1), Some(2)])), None);
    assert_eq!(partition("long", "void", longs(&[Some(1), None])), Some(V::Null));
    assert_eq!(partition("double", "identity", Float64Array::from(vec![1.0, f64::NAN])), None);
    let before_1970 = TimestampMicrosecondArray::from(vec![-5, -1]);
    assert_eq!(partition("timestamp", "day", before_1970), Some(V::Integer(-1)));
    let alike = || StringArray::from(vec!["x".repeat(99) + "a", "x".repeat(99) + "b"]);
    assert_eq!(partition("string", "identity", alike()), None);
    assert_eq!(partition("string", "truncate[2]", alike()), Some(V::Bytes(Bytes::from("xx"))));
}

#[test]
fn a_constant_must_agree_with_the_files_own_column() {
    let file = footer(Int64Array::from(vec![4, 4]));
    let fits = |value: PartitionValue| match table("long").describe(&file, &[(1, value)]) {
        Err(Misfit::Partition(_)) => false,
        other => other.unwrap().rows == 2,
    };
    assert!(fits(PartitionValue::Integer(4)));
    assert!(!fits(PartitionValue::Integer(5)) && !fits(PartitionValue::Null));
}

#[test]
fn what_engines_would_misread_is_rewritten_without_loss() {
    let seven = |name: &str, id: Option<i32>| open(parquet_file(name, id, Int64Array::from(vec![7])));
    assert!(table("long").describe(&seven("a", Some(1)), &[]).is_ok());
    assert_eq!(rewritten(&table("long"), &seven("a", Some(2))).unwrap(), [7]);
    assert_eq!(rewritten(&table("long"), &seven("A", None)).unwrap(), [7]);
    let unsigned = footer(UInt32Array::from(vec![u32::MAX]));
    assert_eq!(rewritten(&table("long"), &unsigned).unwrap(), [i64::from(u32::MAX)]);
    let times = table("timestamp");
    assert_eq!(rewritten(&times, &footer(TimestampMillisecondArray::from(vec![2]))).unwrap(), [2000]);
    assert_eq!(rewritten(&times, &footer(TimestampNanosecondArray::from(vec![2000]))).unwrap(), [2]);
    assert!(rewritten(&times, &footer(TimestampNanosecondArray::from(vec![2001]))).is_err());
}

#[test]
fn columns_that_cannot_become_the_tables_are_refused() {
    let required = Matcher::new(schema("long", true), &BTreeMap::new()).unwrap();
    let refused = |name: &str, values: Vec<Option<i64>>| {
        let file = open(parquet_file(name, None, Int64Array::from(values)));
        matches!(required.describe(&file, &[]), Err(Misfit::Schema(_)))
    };
    assert!(!refused("a", vec![Some(1)]));
    assert!(refused("a", vec![Some(1), None]) && refused("b", vec![Some(1)]) && refused("c", vec![Some(1)]));
    assert!(matches!(table("int").describe(&footer(Int64Array::from(vec![1])), &[]), Err(Misfit::Schema(_))));
}

#[test]
fn avro_blocks_are_counted_and_columns_numbered_as_in_java() {
    let stored = json!({"type": "record", "name": "row", "fields": [
        {"name": "a", "type": {"type": "map", "values": {"type": "array", "items": "int"}}},
        {"name": "b", "type": {"type": "long", "logicalType": "timestamp-micros"}}]});
    let rows: Vec<i64> = (0..3).collect();
    let written = write_container(&stored, &[], "", &rows, |out, row| {
        out.long(0);
        out.long(*row);
        Ok(())
    });
    let file = open(written.unwrap().into());
    let schema = file.schema(2).unwrap();
    let ids = ["a", "b", "a.key", "a.value", "a.value.element"].map(|name| schema.field_id_by_name(name));
    assert_eq!(ids, [1, 2, 3, 4, 5].map(Some));
    assert_eq!(schema.field_by_id(2).unwrap().field_type.to_string(), "timestamptz");
    let described = Matcher::new(schema, &BTreeMap::new()).unwrap().describe(&file, &[]).unwrap();
    assert_eq!((described.rows, described.metrics.null_value_counts), (3, vec![(2, 0)]));
}

#[test]
fn a_mapping_keeps_the_names_of_renamed_and_dropped_columns() {
    let existing = json!([{"field-id": 1, "names": ["old"]}, {"field-id": 9, "names": ["gone"]}]).to_string();
    let mapping: Value =
        serde_json::from_str(&name_mapping(&schema("long", false), Some(&existing)).unwrap()).unwrap();
    let expected = json!([
        {"field-id": 1, "names": ["old", "a"]}, {"field-id": 2, "names": ["b"]}, {"field-id": 9, "names": ["gone"]}]);
    assert_eq!(mapping, expected);
}

#[test]
fn path_values_are_exact_or_refused() {
    use PartitionValue as V;
    let parse = |first: &str, text: &str| table(first).parse_value(1, text).ok();
    let decimal = |unscaled: i128| Some(V::Bytes(Bytes::copy_from_slice(&unscaled.to_be_bytes())));
    assert_eq!(parse("int", "007"), Some(V::Integer(7)));
    assert_eq!(parse("int", "__HIVE_DEFAULT_PARTITION__"), Some(V::Null));
    assert_eq!(parse("date", "1969-12-31"), Some(V::Integer(-1)));
    assert_eq!(parse("timestamptz", "1970-01-01 00:00:01.5"), Some(V::Integer(1_500_000)));
    assert_eq!(parse("decimal(4, 2)", "-0.5"), decimal(-50));
    for (first, text) in
        [("int", "2147483648"), ("decimal(4, 2)", "1.005"), ("decimal(4, 2)", "100"), ("date", "")]
    {
        assert_eq!(parse(first, text), None, "{text}");
    }
}
