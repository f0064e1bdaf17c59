use std::collections::HashSet;

use bytes::Bytes;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_files::{DataFile, FileContent, ManifestEntry, PartitionValue, Status};
use serde_json::{Value, json};

use crate::columns::Columns;
use crate::layout::Layout;
use crate::tasks::Tasks;
use crate::transform::Transform;
use crate::value::{Kind, Scalar};
use crate::{ScanRequest, filter, literal, render};

/// One column, `x`. Spec 0 has no fields, and spec 1 transforms `x`.
fn table(ty: &str, transform: &str) -> TableMetadata {
    let schema = json!({"type": "struct", "fields": [{"id": 1, "name": "x", "required": false, "type": ty}]});
    let field = json!({"name": "p", "transform": transform, "source-id": 1, "field-id": 1000});
    let specs = json!([{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [field]}]);
    TableMetadata {
        schemas: vec![serde_json::from_value(schema).unwrap()],
        partition_specs: serde_json::from_value(specs).unwrap(),
        ..TableMetadata::default()
    }
}

fn layout(table: &TableMetadata, spec_id: i32, json: &Value) -> Layout {
    let columns = Columns::new(table.current_schema(), true);
    Layout::new(table, spec_id, &columns, &filter::bind(json, &columns).unwrap()).unwrap()
}

fn keeps(layout: &Layout, file: &DataFile) -> bool {
    layout.may_match(file, &layout.partition(file).unwrap())
}

fn in_partition(value: PartitionValue) -> DataFile {
    DataFile { format: "PARQUET".into(), partition: vec![(1000, value)], ..DataFile::default() }
}

fn compare(op: &str, value: Value) -> Value {
    json!({"type": op, "term": "x", "value": value})
}

#[test]
fn a_partition_is_kept_exactly_if_a_row_of_it_matches() {
    let table = table("long", "truncate[10]");
    for op in ["lt", "lt-eq", "gt", "gt-eq", "eq"] {
        for (limit, negated) in (-12..12i64).flat_map(|limit| [(limit, false), (limit, true)]) {
            let json = compare(op, json!(limit));
            let json = if negated { json!({"type": "not", "child": json}) } else { json };
            let layout = layout(&table, 1, &json);
            let passes = |x: i64| match op {
                "lt" => x < limit,
                "lt-eq" => x <= limit,
                "gt" => x > limit,
                "gt-eq" => x >= limit,
                _ => x == limit,
            };
            for start in [-20i64, -10, 0, 10] {
                let expected = (start..start + 10).any(|x| passes(x) != negated);
                assert_eq!(
                    keeps(&layout, &in_partition(PartitionValue::Integer(start))),
                    expected,
                    "{json} {start}"
                );
            }
            assert_eq!(keeps(&layout, &in_partition(PartitionValue::Null)), negated, "{json}");
        }
    }
}

#[test]
fn transforms_give_the_values_of_the_spec() {
    let whole = i128::from(i32::MAX);
    for (ty, value, transform, expected) in [
        ("int", json!(34), "bucket[2147483647]", 2_017_239_379),
        ("decimal(9, 2)", json!("14.20"), "bucket[2147483647]", -500_754_589 & whole),
        ("string", json!("iceberg"), "bucket[2147483647]", 1_210_000_089),
        ("timestamptz", json!("2017-11-16T14:31:08-08:00"), "bucket[2147483647]", -2_047_944_441 & whole),
        ("timestamp", json!("1969-12-31T23:59:59"), "hour", -1),
        ("date", json!("2017-11-16"), "month", 574),
    ] {
        let kind = Kind::parse(ty);
        let value = literal::readings(kind, &value).unwrap().remove(0);
        assert_eq!(Transform::parse(transform).apply(kind, &value), Some(Scalar::Integer(expected)), "{ty}");
    }
}

#[test]
fn metrics_prune_only_what_they_prove() {
    let keeps_between = |ty: &str, json: Value, lower: &[u8], upper: &[u8]| {
        let mut file = DataFile::default();
        file.metrics.lower_bounds.push((1, Bytes::copy_from_slice(lower)));
        file.metrics.upper_bounds.push((1, Bytes::copy_from_slice(upper)));
        keeps(&layout(&table(ty, "identity"), 0, &json), &file)
    };
    let (one, float) = (1i32.to_le_bytes(), 1.1f32.to_le_bytes());
    assert!(!keeps_between("long", compare("gt", json!(1)), &one, &one));
    assert!(keeps_between("long", compare("not-eq", json!(1)), &one, &one), "it may hold nulls");
    assert!(keeps_between("timestamp", compare("eq", json!("1970-01-02T00:00:00")), &one, &one));
    assert!(keeps_between("float", compare("eq", json!(1.1)), &float, &float));
    assert!(keeps_between("double", compare("gt", json!(5.0)), &float, &float), "it may hold NaN");
    assert!(!keeps_between("double", compare("lt", json!("0.5")), &float, &float));
    assert!(keeps_between("string", compare("starts-with", json!("abcd")), b"ab", b"ac"));
    assert!(!keeps_between("string", compare("starts-with", json!("b")), b"ab", b"ac"));
    let mirrored = json!({"type": "lt", "left": 1, "right": {"type": "reference", "name": "x"}});
    assert!(!keeps_between("long", mirrored, &one, &one));
}

#[test]
fn bad_filters_are_refused() {
    let columns = Columns::new(table("long", "identity").current_schema(), true);
    let deep = (0..200).fold(json!(true), |child, _| json!({"type": "not", "child": child}));
    let unknown = json!({"type": "is-null", "term": "X"});
    for json in
        [deep, unknown, compare("eq", json!("a")), compare("eq", Value::Null), compare("like", json!(1))]
    {
        assert!(filter::bind(&json, &columns).is_err(), "{json}");
    }
}

#[test]
fn deletes_follow_the_scope_rules() {
    let (table, all) = (table("long", "identity"), json!(true));
    let (global, local) = (layout(&table, 0, &all), layout(&table, 1, &all));
    let entry = |path: &str, content: FileContent, partition: i64, sequence_number: i64| ManifestEntry {
        status: Status::Added,
        snapshot_id: 1,
        sequence_number,
        file_sequence_number: None,
        file: DataFile { path: path.into(), content, ..in_partition(PartitionValue::Integer(partition)) },
    };
    let mut tasks = Tasks::new(&all, HashSet::new());
    for (path, partition, number) in [("a", 1, 2), ("b", 1, 1), ("c", 2, 3)] {
        tasks.add_data(&local, entry(path, FileContent::Data, partition, number)).unwrap();
    }
    let index = tasks.index();
    let mut vector = entry("vector", FileContent::PositionDeletes, 1, 4);
    vector.file.format = "PUFFIN".into();
    vector.file.referenced_data_file = Some("b".into());
    for (layout, delete) in [
        (&local, entry("replaced", FileContent::PositionDeletes, 1, 1)),
        (&local, entry("position", FileContent::PositionDeletes, 1, 2)),
        (&local, entry("equality", FileContent::EqualityDeletes, 1, 2)),
        (&global, entry("global", FileContent::EqualityDeletes, 0, 3)),
        (&local, vector),
    ] {
        tasks.add_delete(&index, layout, delete).unwrap();
    }
    let plan = tasks.finish(&all);
    let paths: Vec<&str> = plan["delete-files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["file-path"].as_str().unwrap())
        .collect();
    assert_eq!(paths, ["position", "global", "vector", "equality"]);
    let references = |task: usize| plan["file-scan-tasks"][task]["delete-file-references"].clone();
    assert_eq!([references(0), references(1), references(2)], [json!([0, 1]), json!([2, 3, 1]), Value::Null]);
}

#[test]
fn partition_values_take_their_json_form() {
    for (ty, value, expected) in [
        ("decimal(9,2)", PartitionValue::Bytes(Bytes::from_static(&[0xff, 0xfb])), "-0.05"),
        ("timestamptz", PartitionValue::Integer(-1), "1969-12-31T23:59:59.999999+00:00"),
        ("date", PartitionValue::Integer(17_486), "2017-11-16"),
    ] {
        assert_eq!(render::partition_value(&value, Kind::parse(ty)), Some(json!(expected)));
    }
}

#[test]
fn a_pin_survives_serialization() {
    let mut request: ScanRequest = serde_json::from_value(json!({"filter": false})).unwrap();
    request.pin(&table("long", "identity"));
    assert_eq!(serde_json::to_value(&request).unwrap(), json!({"filter": false, "pinned-schema-id": 0}));
}
