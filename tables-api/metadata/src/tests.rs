use serde_json::{Value, json};

use crate::{
    Expiry, Refusal, Requirement, Retention, TableMetadata, Update, commit, create, expirable, is_replay,
};

const UUID: &str = "00000000-0000-4000-8000-000000000001";

fn column(id: i32, name: &str, column_type: Value) -> Value {
    json!({"id": id, "name": name, "type": column_type, "required": false})
}

fn created(request: Value) -> Result<TableMetadata, Refusal> {
    create(serde_json::from_value(request).unwrap(), UUID, "s3://lake/t/", 0)
}

fn table_of(column_type: &str, format: &str) -> Result<TableMetadata, Refusal> {
    let fields = [column(0, "a", json!(column_type))];
    created(json!({"schema": {"fields": fields}, "properties": {"format-version": format}}))
}

fn updates(json: Value) -> Vec<Update> {
    let from_text: Vec<Update> = serde_json::from_str(&json.to_string()).unwrap();
    assert_eq!(from_text, serde_json::from_value::<Vec<Update>>(json).unwrap());
    from_text
}

fn changed(table: &TableMetadata, json: Value, now: i64) -> Result<TableMetadata, Refusal> {
    let next = commit(Some((table, "s3://lake/t/old.json")), &[], &updates(json), now)?.unwrap();
    assert_eq!(TableMetadata::parse(&next.to_json()).unwrap(), next);
    Ok(next)
}

fn append(id: i64, sequence: i64, timestamp: i64) -> Value {
    let snapshot = json!({
        "snapshot-id": id, "parent-snapshot-id": (id > 1).then_some(id - 1), "sequence-number": sequence,
        "timestamp-ms": timestamp, "manifest-list": format!("s3://lake/t/{id}.avro"),
        "summary": {"operation": "append"}, "first-row-id": (id - 1) * 10, "added-rows": 10,
    });
    json!([
        {"action": "add-snapshot", "snapshot": snapshot},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id},
    ])
}

/// Snapshots 1 to 4, made at 100 to 400.
fn history() -> TableMetadata {
    let empty = table_of("long", "3").unwrap();
    (1..=4).fold(empty, |table, id| changed(&table, append(id, id, id * 100), id * 100).unwrap())
}

#[test]
fn a_new_table_numbers_siblings_before_children() {
    let list = json!({"type": "list", "element-id": 1, "element": "int", "element-required": true});
    let table = created(json!({
        "schema": {"type": "struct", "fields": [column(0, "a", list), column(7, "b", json!("date"))]},
        "partition-spec": {"fields": [{"source-id": 7, "name": "day", "transform": "day"}]},
    }))
    .unwrap();
    let field = &table.partition_specs[0].fields[0];
    assert_eq!((field.source_id, field.field_id, table.last_column_id), (2, 1000, 3));
    assert_eq!(table.current_schema().columns()[0].1, "list<int>");
    assert_eq!(table.current_schema().to_iceberg().unwrap().highest_field_id(), 3);
    assert_eq!(TableMetadata::parse(&table.to_json()).unwrap(), table);
}

#[test]
fn a_type_needs_its_format_version() {
    for name in ["variant", "unknown", "timestamp_ns", "geometry", "geography(OGC:CRS84, karney)"] {
        assert!(table_of(name, "2").is_err() && table_of(name, "3").is_ok(), "{name}");
    }
    for name in ["blob", "fixed[4", "decimal(39, 0)"] {
        assert!(table_of(name, "3").is_err(), "{name}");
    }
}

#[test]
fn an_early_v1_file_keeps_what_we_do_not_model() {
    let file = json!({
        "format-version": 1, "location": "s3://lake/t", "last-updated-ms": 5, "last-column-id": 1, "x": 1,
        "schema": {"type": "struct", "fields": [
            {"id": 1, "name": "a", "type": "int", "required": true, "x": 2},
        ]},
        "partition-spec": [{"source-id": 1, "name": "a", "transform": "identity"}],
        "current-snapshot-id": 9,
        "snapshots": [
            {"snapshot-id": 9, "parent-snapshot-id": 9, "timestamp-ms": 5, "manifests": ["m"], "x": 3},
        ],
    });
    let table = TableMetadata::parse(file.to_string().as_bytes()).unwrap();
    assert_eq!(table.ancestors(9).count(), 1);
    let written: Value = serde_json::from_slice(&table.to_json()).unwrap();
    for (path, value) in [
        ("/x", 1),
        ("/schemas/0/fields/0/x", 2),
        ("/snapshots/0/x", 3),
        ("/partition-spec/0/field-id", 1000),
        ("/refs/main/snapshot-id", 9),
    ] {
        assert_eq!(written.pointer(path), Some(&json!(value)), "{path}");
    }
}

#[test]
fn stale_commits_conflict_and_resent_ones_are_recognised() {
    let table = history();
    assert_eq!((table.last_sequence_number, table.next_row_id), (4, 40));
    assert!(matches!(changed(&table, append(5, 4, 500), 500), Err(Refusal::Conflict(_))));
    assert!(is_replay(&table, &updates(append(4, 4, 400))));
    assert!(!is_replay(&table, &updates(append(5, 5, 500))) && !is_replay(&table, &[]));

    let unborn = json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": null});
    let unborn: Requirement = serde_json::from_value(unborn).unwrap();
    assert!(matches!(commit(Some((&table, "m")), &[unborn], &[], 0), Err(Refusal::Conflict(_))));
    assert_eq!(commit(Some((&table, "m")), &[], &[], 0), Ok(None));
}

#[test]
fn the_snapshot_log_has_no_gaps_and_survives_wrong_clocks() {
    let table = changed(&history(), json!([{"action": "remove-snapshots", "snapshot-ids": [2]}]), 0).unwrap();
    let table = changed(&table, append(5, 5, -9_000_000), 500).unwrap();
    let table = changed(&table, append(6, 6, 9_000_000), 600).unwrap();
    let log: Vec<_> =
        table.snapshot_log.iter().map(|entry| (entry.snapshot_id, entry.timestamp_ms)).collect();
    assert_eq!(log, [(3, 300), (4, 400), (5, 400), (6, 60_600)]);
}

#[test]
fn a_tag_holds_its_snapshot_until_it_expires() {
    let tag = json!([{
        "action": "set-snapshot-ref", "ref-name": "t", "type": "tag", "snapshot-id": 1,
        "max-ref-age-ms": 2000,
    }]);
    let table = changed(&history(), tag, 400).unwrap();
    let retention = Retention { min_snapshots: 1, max_age_ms: 250, scale_age: 0.5 };
    let at = |now| expirable(&table, &retention, now);
    assert_eq!(at(500), Expiry { refs: vec![], snapshots: vec![2], next_due: Some(551) });
    assert_eq!(at(551), Expiry { refs: vec![], snapshots: vec![2, 3], next_due: Some(1101) });
    assert_eq!(at(1101), Expiry { refs: vec!["t".to_owned()], snapshots: vec![1, 2, 3], next_due: None });
}
