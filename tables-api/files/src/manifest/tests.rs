use bytes::Bytes;
use iceberg::spec::{Datum, FormatVersion, Manifest, ManifestList, Schema};
use serde_json::{Value, json};

use super::*;
use crate::avro::{Encoder, write_container};
use crate::error::FileError;

const SCHEMA: &str = r#"{"type":"struct","schema-id":0,"fields":[
    {"id":1,"name":"id","required":true,"type":"long"},
    {"id":2,"name":"at","required":false,"type":"timestamptz"},
    {"id":3,"name":"price","required":false,"type":"decimal(9, 2)"},
    {"id":4,"name":"ratio","required":false,"type":"float"},
    {"id":5,"name":"key","required":false,"type":"uuid"}]}"#;
const BY_DAY: &str = r#"[{"source-id":2,"field-id":1000,"name":"at_day","transform":"day"}]"#;

fn write(version: u8, spec: &str, entries: &[ManifestEntry]) -> Result<(Vec<u8>, ManifestFile)> {
    let schema: Schema = serde_json::from_str(SCHEMA).unwrap();
    let header = ManifestHeader {
        format_version: version,
        content: ManifestContent::Data,
        schema_json: SCHEMA,
        schema: &schema,
        spec_id: 0,
        spec_fields_json: spec,
        snapshot_id: 77,
        sequence_number: 9,
    };
    write_manifest(&header, "s3://b/m.avro", entries)
}

fn entry(status: Status, sequence_number: i64, value: PartitionValue) -> ManifestEntry {
    let metrics = Metrics {
        value_counts: vec![(1, 10)],
        lower_bounds: vec![(1, bytes(&5i64.to_le_bytes()))],
        ..Metrics::default()
    };
    let file = DataFile {
        path: "s3://b/d.parquet".to_owned(),
        format: "PARQUET".to_owned(),
        partition: vec![(1000, value)],
        record_count: 10,
        size: 400,
        metrics,
        split_offsets: vec![4],
        ..DataFile::default()
    };
    ManifestEntry {
        status,
        snapshot_id: 77,
        sequence_number,
        file_sequence_number: Some(sequence_number),
        file,
    }
}

fn bytes(value: &[u8]) -> Bytes {
    Bytes::copy_from_slice(value)
}

fn summarize(source: i32, values: Vec<PartitionValue>) -> Option<FieldSummary> {
    let spec = json!([{"source-id": source, "field-id": 1000, "name": "1 p", "transform": "identity"}]);
    let entries: Vec<_> = values.into_iter().map(|value| entry(Status::Added, 9, value)).collect();
    let (file, row) = write(2, &spec.to_string(), &entries).unwrap();
    assert_eq!(read_manifest(Bytes::from(file), &row).unwrap().len(), entries.len());
    row.partitions?.pop()
}

#[test]
fn every_version_round_trips_and_the_iceberg_crate_agrees() {
    for (version, theirs) in [(1, FormatVersion::V1), (2, FormatVersion::V2), (3, FormatVersion::V3)] {
        let number = |n: i64| if version == 1 { 0 } else { n };
        let entries = vec![
            entry(Status::Added, number(9), PartitionValue::Integer(20_000)),
            entry(Status::Existing, number(4), PartitionValue::Integer(-3)),
            entry(Status::Deleted, number(2), PartitionValue::Null),
        ];
        let (file, row) = write(version, BY_DAY, &entries).unwrap();
        assert_eq!(read_manifest(bytes(&file), &row).unwrap(), entries);
        assert_eq!((row.min_sequence_number, row.existing_rows_count), (number(4), Some(10)));
        assert_eq!(row.partitions.as_ref().unwrap()[0].lower_bound, Some(bytes(&(-3i32).to_le_bytes())));

        let judged = Manifest::parse_avro(&file).unwrap();
        assert_eq!(judged.entries().len(), 3);
        assert_eq!(judged.entries()[1].sequence_number(), Some(number(4)));
        assert_eq!(judged.entries()[1].data_file().lower_bounds().get(&1), Some(&Datum::long(5i64)));

        let header = ListHeader {
            format_version: version,
            snapshot_id: 77,
            parent_snapshot_id: None,
            sequence_number: number(9),
            first_row_id: Some(100),
        };
        let rows = vec![ManifestFile { first_row_id: (version == 3).then_some(100), ..row }];
        let list = write_manifest_list(&header, &rows).unwrap();
        assert_eq!(read_manifest_list(bytes(&list)).unwrap(), rows);
        let judged = ManifestList::parse_with_version(&list, theirs).unwrap();
        assert_eq!(judged.entries()[0].manifest_length, file.len() as i64);
        assert_eq!(judged.entries()[0].min_sequence_number, number(4));
    }
}

#[test]
fn live_entries_without_row_ids_inherit_them() {
    let mut entries = [Status::Added, Status::Deleted, Status::Existing, Status::Existing]
        .map(|status| entry(status, 9, PartitionValue::Null));
    entries[2].file.first_row_id = Some(7);
    let (file, row) = write(3, BY_DAY, &entries).unwrap();
    let read = read_manifest(Bytes::from(file), &ManifestFile { first_row_id: Some(100), ..row }).unwrap();
    let ids: Vec<_> = read.iter().map(|entry| entry.file.first_row_id).collect();
    assert_eq!(ids, [Some(100), None, Some(7), Some(110)]);
}

#[test]
fn a_manifest_without_ids_or_a_version_is_read_by_name() {
    let read = |path_name: &str, status: i32| {
        let schema: Value = json!({"type": "record", "name": "e", "fields": [
            {"name": "status", "type": "int"},
            {"name": "sequence_number", "type": ["null", "long"]},
            {"name": "data_file", "type": {"type": "record", "name": "f", "fields": [
                {"name": path_name, "type": "string"},
                {"name": "file_format", "type": "string"},
                {"name": "partition", "type": {"type": "record", "name": "p", "fields": []}},
                {"name": "record_count", "type": "long"},
                {"name": "file_size_in_bytes", "type": "long"}]}}]});
        let file = write_container(&schema, &[], "", &[status], |out, status| {
            out.int(*status);
            out.optional(None, Encoder::long);
            out.string("s3://b/d");
            out.string("parquet");
            out.long(1);
            out.long(2);
            Ok(())
        });
        let row = ManifestFile { sequence_number: 6, added_snapshot_id: 42, ..ManifestFile::default() };
        read_manifest(Bytes::from(file.unwrap()), &row)
    };
    let added = read("file_path", 1).unwrap().remove(0);
    assert_eq!((added.snapshot_id, added.sequence_number, added.file_sequence_number), (42, 6, Some(6)));
    assert_eq!(added.file.format, "PARQUET");
    assert!(read("file_path", 0).unwrap_err().to_string().contains("no sequence number"));
    assert!(read("other", 1).unwrap_err().to_string().contains("file_path"));
}

#[test]
fn summaries_follow_the_order_of_the_type() {
    let decimals = [bytes(&[0, 0, 0x80]), bytes(&[0xff, 0xfe]), bytes(&[5])].map(PartitionValue::Bytes);
    let price = summarize(3, decimals.to_vec()).unwrap();
    assert_eq!((price.lower_bound, price.upper_bound), (Some(bytes(&[0xfe])), Some(bytes(&[0, 0x80]))));

    let floats = [0.0, f64::NAN, -0.0].map(|value: f64| PartitionValue::Float(value.to_bits()));
    let ratio = summarize(4, floats.to_vec()).unwrap();
    assert_eq!((ratio.contains_null, ratio.contains_nan), (false, Some(true)));
    assert_eq!(ratio.lower_bound, Some(bytes(&(-0.0f32).to_le_bytes())));
    assert_eq!(ratio.upper_bound, Some(bytes(&0.0f32.to_le_bytes())));

    assert_eq!(summarize(5, vec![PartitionValue::Bytes(bytes(&[1; 16]))]), None);
}

#[test]
fn partitions_that_cannot_be_written_are_unsupported() {
    let entries = [entry(Status::Added, 9, PartitionValue::Integer(i64::MAX))];
    for spec in [BY_DAY, "[]", &BY_DAY.replace(":2,", ":99,"), &BY_DAY.replace("\"day\"", "\"week\"")] {
        assert!(matches!(write(2, spec, &entries), Err(FileError::Unsupported(_))), "{spec}");
    }
}

#[test]
fn a_manifest_cut_anywhere_is_an_error() {
    let (file, row) = write(2, BY_DAY, &[entry(Status::Added, 9, PartitionValue::Null)]).unwrap();
    for length in 0..file.len() {
        assert!(read_manifest(bytes(&file[..length]), &row).is_err(), "{length}");
    }
}
