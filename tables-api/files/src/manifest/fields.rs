//! The Avro schemas that we write. Encoders must follow the order of the fields here.

use serde_json::{Value, json};

fn field(id: i32, name: &str, ty: impl Into<Value>) -> Value {
    let ty: Value = ty.into();
    json!({"name": name, "type": ty, "field-id": id})
}

pub(super) fn optional(id: i32, name: &str, ty: impl Into<Value>) -> Value {
    let ty: Value = ty.into();
    json!({"name": name, "type": ["null", ty], "default": null, "field-id": id})
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn list(element_id: i32, items: impl Into<Value>) -> Value {
    let items: Value = items.into();
    json!({"type": "array", "items": items, "element-id": element_id})
}

/// Avro's own maps have string keys, so a map by column id is an array of pairs.
fn column_map(key_id: i32, value_id: i32, value_type: &str) -> Value {
    let fields = vec![field(key_id, "key", "int"), field(value_id, "value", value_type)];
    let pair = record(&format!("k{key_id}_v{value_id}"), fields);
    json!({"type": "array", "items": pair, "logicalType": "map"})
}

pub(super) fn manifest_file(version: u8) -> Value {
    let mut fields = vec![
        field(500, "manifest_path", "string"),
        field(501, "manifest_length", "long"),
        field(502, "partition_spec_id", "int"),
    ];
    if version > 1 {
        fields.push(field(517, "content", "int"));
        fields.push(field(515, "sequence_number", "long"));
        fields.push(field(516, "min_sequence_number", "long"));
    }
    fields.push(field(503, "added_snapshot_id", "long"));
    for (id, name, ty) in [
        (504, "added_files_count", "int"),
        (505, "existing_files_count", "int"),
        (506, "deleted_files_count", "int"),
        (512, "added_rows_count", "long"),
        (513, "existing_rows_count", "long"),
        (514, "deleted_rows_count", "long"),
    ] {
        fields.push(if version == 1 { optional(id, name, ty) } else { field(id, name, ty) });
    }
    let summary = vec![
        field(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    fields.push(optional(507, "partitions", list(508, record("r508", summary))));
    fields.push(optional(519, "key_metadata", "bytes"));
    if version > 2 {
        fields.push(optional(520, "first_row_id", "long"));
    }
    record("manifest_file", fields)
}

pub(super) fn manifest_entry(version: u8, partition: Vec<Value>) -> Value {
    let mut fields = vec![field(0, "status", "int")];
    if version == 1 {
        fields.push(field(1, "snapshot_id", "long"));
    } else {
        fields.push(optional(1, "snapshot_id", "long"));
        fields.push(optional(3, "sequence_number", "long"));
        fields.push(optional(4, "file_sequence_number", "long"));
    }
    fields.push(field(2, "data_file", data_file(version, partition)));
    record("manifest_entry", fields)
}

fn data_file(version: u8, partition: Vec<Value>) -> Value {
    let (all, only_v1, from_v2, from_v3) = (true, version == 1, version > 1, version > 2);
    let fields = [
        (from_v2, field(134, "content", "int")),
        (all, field(100, "file_path", "string")),
        (all, field(101, "file_format", "string")),
        (all, field(102, "partition", record("r102", partition))),
        (all, field(103, "record_count", "long")),
        (all, field(104, "file_size_in_bytes", "long")),
        (only_v1, field(105, "block_size_in_bytes", "long")),
        (all, optional(108, "column_sizes", column_map(117, 118, "long"))),
        (all, optional(109, "value_counts", column_map(119, 120, "long"))),
        (all, optional(110, "null_value_counts", column_map(121, 122, "long"))),
        (all, optional(137, "nan_value_counts", column_map(138, 139, "long"))),
        (all, optional(125, "lower_bounds", column_map(126, 127, "bytes"))),
        (all, optional(128, "upper_bounds", column_map(129, 130, "bytes"))),
        (all, optional(131, "key_metadata", "bytes")),
        (all, optional(132, "split_offsets", list(133, "long"))),
        (from_v2, optional(135, "equality_ids", list(136, "int"))),
        (all, optional(140, "sort_order_id", "int")),
        (from_v3, optional(142, "first_row_id", "long")),
        (from_v2, optional(143, "referenced_data_file", "string")),
        (from_v3, optional(144, "content_offset", "long")),
        (from_v3, optional(145, "content_size_in_bytes", "long")),
    ];
    record("r2", fields.into_iter().filter(|(present, _)| *present).map(|(_, json)| json).collect())
}
