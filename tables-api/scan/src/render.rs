//! Files and values in the REST spec's JSON.

use std::collections::HashSet;

use nunatak_files::{DataFile, FileContent, Metrics, PartitionValue};
use serde_json::{Map, Value, json};

use crate::value::{Kind, NANOS_PER_DAY, Scalar, date_of};

/// Removes from a plan each `partition` that holds a null. PyIceberg refuses such a plan, and needs the
/// partition only for columns that a file lacks. Java needs it always, so this is not for every client.
pub fn omit_null_partitions(plan: &mut Value) {
    for list in ["file-scan-tasks", "delete-files"] {
        for item in plan.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let file = if list == "delete-files" { Some(item) } else { item.get_mut("data-file") };
            if let Some(Value::Object(file)) = file
                && file
                    .get("partition")
                    .and_then(Value::as_array)
                    .is_some_and(|all| all.contains(&Value::Null))
            {
                file.remove("partition");
            }
        }
    }
}

pub(crate) fn file(file: DataFile, spec_id: i32, partition: Vec<Value>) -> Map<String, Value> {
    let content = match file.content {
        FileContent::Data => "data",
        FileContent::PositionDeletes => "position-deletes",
        FileContent::EqualityDeletes => "equality-deletes",
    };
    let members = [
        ("content", Value::from(content)),
        ("file-path", Value::from(file.path)),
        ("file-format", Value::from(file.format.to_ascii_lowercase())),
        ("spec-id", Value::from(spec_id)),
        ("partition", Value::Array(partition)),
        ("file-size-in-bytes", Value::from(file.size)),
        ("record-count", Value::from(file.record_count)),
        ("key-metadata", Value::from(file.key_metadata.map(hex::encode_upper))),
        ("split-offsets", Value::from(Some(file.split_offsets).filter(|offsets| !offsets.is_empty()))),
        ("equality-ids", Value::from(Some(file.equality_ids).filter(|ids| !ids.is_empty()))),
        ("sort-order-id", Value::from(file.sort_order_id)),
        ("first-row-id", Value::from(file.first_row_id)),
        ("referenced-data-file", Value::from(file.referenced_data_file)),
        ("content-offset", Value::from(file.content_offset)),
        ("content-size-in-bytes", Value::from(file.content_size)),
    ];
    present(members)
}

/// Bounds are the hex of their stored form, which is all that Java reads.
pub(crate) fn stats(metrics: &Metrics, ids: &HashSet<i32>) -> Map<String, Value> {
    if ids.is_empty() {
        return Map::new();
    }
    let count = |count: &i64| Value::from(*count);
    let bound = |bytes: &bytes::Bytes| Value::from(hex::encode_upper(bytes));
    present([
        ("column-sizes", by_column(&metrics.column_sizes, ids, count)),
        ("value-counts", by_column(&metrics.value_counts, ids, count)),
        ("null-value-counts", by_column(&metrics.null_value_counts, ids, count)),
        ("nan-value-counts", by_column(&metrics.nan_value_counts, ids, count)),
        ("lower-bounds", by_column(&metrics.lower_bounds, ids, bound)),
        ("upper-bounds", by_column(&metrics.upper_bounds, ids, bound)),
    ])
}

fn present<const N: usize>(members: [(&str, Value); N]) -> Map<String, Value> {
    members
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

fn by_column<T>(pairs: &[(i32, T)], ids: &HashSet<i32>, render: impl Fn(&T) -> Value) -> Value {
    let (keys, values): (Vec<i32>, Vec<Value>) =
        pairs.iter().filter(|pair| ids.contains(&pair.0)).map(|pair| (pair.0, render(&pair.1))).unzip();
    if keys.is_empty() { Value::Null } else { json!({"keys": keys, "values": values}) }
}

/// `None` if the value is not of the kind, or is a date too far off to be written.
pub(crate) fn partition_value(value: &PartitionValue, kind: Kind) -> Option<Value> {
    let text = match (value, kind) {
        (PartitionValue::Null, _) => return Some(Value::Null),
        (PartitionValue::Bool(flag), Kind::Boolean | Kind::Other) => return Some(Value::from(*flag)),
        (PartitionValue::Integer(n), Kind::Integer | Kind::Other) => return Some(Value::from(*n)),
        (PartitionValue::Float(bits), Kind::Float | Kind::Other) => match f64::from_bits(*bits) {
            number if number.is_finite() => return Some(Value::from(number)),
            number => number.to_string().replace("inf", "Infinity"),
        },
        (PartitionValue::Bytes(bytes), Kind::String | Kind::Other) => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => (kind == Kind::Other).then(|| hex::encode_upper(bytes))?,
        },
        _ => text_of(kind.scalar(value)?, kind)?,
    };
    Some(Value::String(text))
}

fn text_of(value: Scalar, kind: Kind) -> Option<String> {
    match (value, kind) {
        (Scalar::Integer(n), Kind::Decimal { scale }) => {
            let scale = usize::from(scale);
            let digits = format!("{:0>width$}", n.unsigned_abs(), width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let (sign, point) = (if n < 0 { "-" } else { "" }, if scale == 0 { "" } else { "." });
            Some(format!("{sign}{whole}{point}{fraction}"))
        }
        (Scalar::Integer(days), Kind::Date) => Some(date_of(days)?.to_string()),
        (Scalar::Integer(micros), Kind::Time) => clock(micros * 1000, false),
        (Scalar::Integer(ticks), Kind::Timestamp { nanos, utc }) => {
            let instant = ticks * kind.tick()?;
            let date = date_of(instant.div_euclid(NANOS_PER_DAY))?;
            let time = clock(instant.rem_euclid(NANOS_PER_DAY), nanos)?;
            Some(format!("{date}T{time}{}", if utc { "+00:00" } else { "" }))
        }
        (Scalar::Bytes(bytes), Kind::Uuid) => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| bytes.get(range).map(hex::encode));
            Some(groups.into_iter().collect::<Option<Vec<String>>>()?.join("-"))
        }
        (Scalar::Bytes(bytes), Kind::Binary) => Some(hex::encode_upper(bytes)),
        _ => None,
    }
}

fn clock(nanos: i128, show_nanos: bool) -> Option<String> {
    let (seconds, part) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    let fraction = if show_nanos { format!("{part:09}") } else { format!("{:06}", part / 1000) };
    (0..NANOS_PER_DAY)
        .contains(&nanos)
        .then(|| format!("{:02}:{:02}:{:02}.{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60))
}
