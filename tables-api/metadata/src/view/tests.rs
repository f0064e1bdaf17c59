use serde_json::{Value, json};

use super::{Requirement, Update, ViewMetadata, commit, create};
use crate::Refusal;

fn schema(column: &str) -> Value {
    json!({ "type": "struct", "schema-id": 5, "fields": [{ "id": 3, "name": column, "required": true, "type": "int" }] })
}

fn version(sql: &str, dialects: &[&str]) -> Value {
    let queries: Vec<_> =
        dialects.iter().map(|dialect| json!({ "type": "sql", "sql": sql, "dialect": dialect })).collect();
    json!({ "version-id": 2, "timestamp-ms": 20, "schema-id": -1, "summary": {}, "default-namespace": ["ns"],
        "representations": queries })
}

fn view() -> ViewMetadata {
    let request = json!({ "name": "v", "schema": schema("a"), "view-version": version("one", &["spark"]) });
    create(serde_json::from_value(request).unwrap(), "uuid", "s3://b/v/", 10).unwrap()
}

fn apply(base: &ViewMetadata, updates: Value) -> Result<Option<ViewMetadata>, Refusal> {
    commit(base, &[], &serde_json::from_value::<Vec<Update>>(updates).unwrap(), 30)
}

fn replace(base: &ViewMetadata, column: &str, dialects: &[&str]) -> Result<Option<ViewMetadata>, Refusal> {
    let updates = json!([
        { "action": "add-schema", "schema": schema(column), "last-column-id": 3 },
        { "action": "add-view-version", "view-version": version("two", dialects) },
        { "action": "set-current-view-version", "view-version-id": -1 },
    ]);
    apply(base, updates)
}

fn set(base: &ViewMetadata, name: &str, value: &str) -> Result<Option<ViewMetadata>, Refusal> {
    apply(base, json!([{ "action": "set-properties", "updates": { name: value } }]))
}

fn ids(view: &ViewMetadata) -> Vec<(i32, i32)> {
    view.versions.iter().map(|version| (version.version_id, version.schema_id)).collect()
}

fn log(view: &ViewMetadata) -> Vec<(i32, i64)> {
    view.version_log.iter().map(|entry| (entry.version_id, entry.timestamp_ms)).collect()
}

#[test]
fn ids_are_reassigned_and_a_resend_changes_nothing() {
    let second = replace(&view(), "b", &["spark"]).unwrap().unwrap();
    assert_eq!(replace(&second, "b", &["spark"]), Ok(None));
    let third = replace(&second, "a", &["spark"]).unwrap().unwrap();
    assert_eq!(ids(&third), [(1, 0), (2, 1), (3, 0)]);
    assert_eq!(log(&third), [(1, 10), (2, 20), (3, 20)]);
    assert_eq!(third.schemas[0].fields[0].id, 3);
}

#[test]
fn expiry_keeps_the_current_version_and_leaves_no_gap_in_the_log() {
    let second = replace(&view(), "b", &["spark"]).unwrap().unwrap();
    let third = replace(&second, "c", &["spark"]).unwrap().unwrap();
    let back = json!([{ "action": "set-current-view-version", "view-version-id": 1 }]);
    let back = apply(&third, back).unwrap().unwrap();
    let cut = set(&back, "version.history.num-entries", "2").unwrap().unwrap();
    assert_eq!(ids(&cut), [(1, 0), (3, 2)]);
    assert_eq!(log(&cut), [(3, 20), (1, 30)]);
    assert!(set(&cut, "version.history.num-entries", "0").is_err());
}

#[test]
fn dialects_are_distinct_and_dropped_only_on_request() {
    let refusal = |dialects: &[&str]| replace(&view(), "a", dialects).unwrap_err().to_string();
    assert!(refusal(&["spark", "SPARK"]).ends_with("Cannot add multiple queries for dialect spark"));
    assert!(refusal(&["trino"]).ends_with("=false):\nPrevious dialects: [spark]\nNew dialects: [trino]"));
    let open = set(&view(), "replace.drop-dialect.allowed", "true").unwrap().unwrap();
    assert_eq!(replace(&open, "a", &["trino"]).unwrap().unwrap().current_version_id, 2);
}

#[test]
fn another_uuid_is_a_conflict() {
    let other = [Requirement::ViewUuid { uuid: "other".to_owned() }];
    assert!(matches!(commit(&view(), &other, &[], 30), Err(Refusal::Conflict(_))));
}

#[test]
fn unknown_fields_survive_and_dangling_ids_do_not_load() {
    let mut file = serde_json::to_value(view()).unwrap();
    file["later"] = json!([1]);
    file["versions"][0]["later"] = json!(true);
    file["versions"][0]["representations"][0] = json!({ "type": "plan", "sql": 7 });
    let parsed = ViewMetadata::parse(file.to_string().as_bytes()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&parsed.to_json()).unwrap(), file);
    file["current-version-id"] = json!(9);
    assert!(ViewMetadata::parse(file.to_string().as_bytes()).is_err());
}
