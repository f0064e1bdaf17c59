use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, StringArray,
};
use bytes::Bytes;
use nunatak_catalog::metadata::{Schema, TableMetadata};
use nunatak_files::{DataFile, PartitionValue};
use serde_json::{Value, json};

use super::Matching::{AllRows, NoRows, SomeRows};
use super::{Matching, Predicate, time_columns};
use crate::KeyRanges;
use crate::transform::Transform;
use crate::value::{Kind, Scalar};

const MICROS_PER_DAY: i64 = 86_400_000_000;

fn field(id: i32, name: &str, ty: Value) -> Value {
    json!({"id": id, "name": name, "required": false, "type": ty})
}

fn schema_of(fields: Vec<Value>) -> Schema {
    serde_json::from_value(json!({"type": "struct", "fields": fields})).unwrap()
}

fn schema(ty: &str) -> Schema {
    schema_of(vec![field(1, "x", json!(ty))])
}

/// One column, `x`. Spec 0 has no fields, and spec 1 transforms `x`.
fn table(ty: &str, transform: &str) -> TableMetadata {
    let field = json!({"name": "p", "transform": transform, "source-id": 1, "field-id": 1000});
    let specs = json!([{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [field]}]);
    TableMetadata {
        schemas: vec![schema(ty)],
        partition_specs: serde_json::from_value(specs).unwrap(),
        ..TableMetadata::default()
    }
}

fn file_with_metrics(values: &[Option<i64>]) -> DataFile {
    let mut file =
        DataFile { record_count: values.len() as i64, equality_ids: vec![1], ..DataFile::default() };
    let bound = |value: &i64| (1, Bytes::copy_from_slice(&value.to_le_bytes()));
    file.metrics.value_counts.push((1, file.record_count));
    file.metrics.null_value_counts.push((1, values.iter().filter(|value| value.is_none()).count() as i64));
    file.metrics.lower_bounds.extend(values.iter().flatten().min().map(bound));
    file.metrics.upper_bounds.extend(values.iter().flatten().max().map(bound));
    file
}

fn assert_rows(ty: &str, column: ArrayRef, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let rows = Predicate::parse(text, &schema(ty)).unwrap().rows(std::slice::from_ref(&column)).unwrap();
        let found: String = rows.iter().map(|is_set| if is_set { '1' } else { '0' }).collect();
        assert_eq!(found, *expected, "{text}");
    }
}

fn refusal(text: &str, schema: &Schema) -> String {
    Predicate::parse(text, schema).unwrap_err().to_string()
}

fn judged(table: &TableMetadata, text: &str, spec_id: i32, file: &DataFile) -> Matching {
    Predicate::parse(text, table.current_schema()).unwrap().judge(table).unwrap().matching(spec_id, file)
}

#[test]
fn logic_has_three_values() {
    let cases = [
        ("x = 1;", "0100"),
        ("x <> 1", "1010"),
        ("not (X == '1' or `x` < 0)", "0010"),
        ("1 <= \"x\"", "0110"),
        ("x IS NULL OR x > 1 AND x < 0", "0001"),
        ("NOT x IS NULL", "1110"),
        ("x NOT IN (2, 1.5, -2)", "0100"),
        ("x NOT BETWEEN -1.5 AND +.1e1", "1010"),
        ("x >= 1.5", "0010"),
        ("x < -1.5", "1000"),
        ("x != 1.5", "1110"),
    ];
    assert_rows("int", Arc::new(Int32Array::from(vec![Some(-2), Some(1), Some(2), None])), &cases);
}

#[test]
fn every_type_compares_by_value() {
    let flags = BooleanArray::from(vec![Some(true), Some(false), None]);
    assert_rows("boolean", Arc::new(flags), &[("x", "100"), ("NOT x", "010"), ("x = false", "010")]);
    assert_rows("float", Arc::new(Float32Array::from(vec![1.1, 1.2])), &[("x = 1.1", "10")]);
    let doubles = Float64Array::from(vec![-0.0, f64::NAN, 1.0]);
    assert_rows("double", Arc::new(doubles), &[("x = 0", "100"), ("x > 1e300", "010"), ("x < 0", "000")]);
    let decimals = Decimal128Array::from(vec![150, 151]).with_precision_and_scale(9, 2).unwrap();
    assert_rows("decimal(9, 2)", Arc::new(decimals), &[("x = 1.5", "10"), ("x >= 1.501", "01")]);
    let cases = [("x = DATE '1970-01-02'", "01"), ("x < '1970-01-01 12:00'", "10")];
    assert_rows("date", Arc::new(Date32Array::from(vec![0, 1])), &cases);
    let cases =
        [("x = TIMESTAMP '1970-01-01 01:00:00+01'", "10"), ("x > '1970-01-01T00:00:00.0000005Z'", "01")];
    assert_rows("timestamptz", Arc::new(Int64Array::from(vec![0, 1])), &cases);
    assert_rows("time", Arc::new(Int64Array::from(vec![0, 60_000_000])), &[("x = TIME '00:01'", "01")]);
    let cases = [("x = 'é''s'", "100"), ("x LIKE 'a\\_%'", "010"), ("x NOT LIKE 'ab'", "110")];
    assert_rows("string", Arc::new(StringArray::from(vec!["é's", "a_b", "ab"])), &cases);
    let bytes = BinaryArray::from_iter_values([[0u8], [0xff]]);
    assert_rows("binary", Arc::new(bytes), &[("x = x'FF'", "01")]);
}

#[test]
fn doubtful_text_is_refused() {
    for (ty, text, cause) in [
        ("int", "", "position 1: expected a column"),
        ("int", "x = 1 y", "position 7"),
        ("int", "x = NULL", "use IS NULL"),
        ("int", "x NOT IN (1, null)", "use IS NULL"),
        ("int", "x IN ()", "expected a constant"),
        ("int", "x = 3000000000", "does not fit"),
        ("int", "x = 10L", "does not fit"),
        ("int", "x", "expected a comparison"),
        ("int", "TRUE", "with a column"),
        ("float", "x < 1e39", "does not fit"),
        ("decimal(3, 2)", "x < 10", "does not fit"),
        ("date", "x < 20240131", "does not fit"),
        ("date", "x < '24-01-31'", "does not fit"),
        ("timestamp", "x < '2024-01-31 00:00+01:00 or so'", "does not fit"),
        ("timestamp_ns", "x < '9999-01-01'", "does not fit"),
        ("fixed[2]", "x = X'00'", "does not fit"),
        ("string", "x = 1", "does not fit"),
        ("string", "x = \"bob\"", "single quotes"),
        ("string", "\"bob\" = x", "single quotes"),
        ("string", "x = 'bob''", "never closed"),
        ("string", "x LIKE '%b'", "only prefix patterns"),
        ("string", "x LIKE 'a_'", "wildcard _"),
    ] {
        let message = refusal(text, &schema(ty));
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn size_is_limited() {
    let schema = schema("long");
    let chain = |count: usize| vec!["x = 1"; count].join(" OR ");
    let nested = |depth: usize| format!("{}x = 1{}", "(".repeat(depth), ")".repeat(depth));
    let ids: Vec<String> = (1..=100_000).map(|id| id.to_string()).collect();
    for text in [chain(10_000), nested(64), format!("x IN ({})", ids.join(", "))] {
        assert_rows("long", Arc::new(Int64Array::from(vec![0, 1])), &[(text.as_str(), "01")]);
    }
    assert!(refusal(&chain(10_001), &schema).contains("comparisons"));
    assert!(refusal(&nested(65), &schema).contains("deep"));
    assert!(refusal(&"NOT ".repeat(100_000), &schema).contains("deep"));
    assert!(refusal(&chain(200_000), &schema).contains("1 MiB"));
}

#[test]
fn names_reach_into_structs_only() {
    let list = json!({"type": "list", "element-id": 7, "element": "date", "element-required": true});
    let schema = schema_of(vec![
        field(1, "id", json!("int")),
        field(2, "ID", json!("int")),
        field(3, "a", json!({"type": "struct", "fields": [field(4, "date", json!("date"))]})),
        field(5, "a.date", json!("int")),
        field(6, "days", list),
    ]);
    let predicate =
        Predicate::parse("ID = 1 AND A.date IS NULL AND `a.date` = 1 AND ID = 2", &schema).unwrap();
    assert_eq!(predicate.column_ids(), [2, 4, 5]);
    assert!(refusal("Id = 1", &schema).contains("several columns"));
    assert!(refusal("days.element IS NULL", &schema).contains("list or a map"));
    assert!(refusal("a IS NULL", &schema).contains("cannot be tested"));
    assert_eq!(time_columns(&schema), [(4, "a.date".to_owned())]);
    assert!([1, 7, 8].into_iter().all(|id| Predicate::older_than(&schema, id, 0).is_err()));
}

#[test]
fn a_date_is_old_once_its_day_has_ended() {
    let days: [ArrayRef; 1] = [Arc::new(Date32Array::from(vec![Some(0), Some(1), None]))];
    for (millis, old) in [(86_399_999, 0), (86_400_000, 1), (i64::MAX, 2), (i64::MIN, 0)] {
        let rows = Predicate::older_than(&schema("date"), 1, millis).unwrap().rows(&days).unwrap();
        assert_eq!(rows.count_set_bits(), old, "{millis}");
    }
}

#[test]
fn a_partition_alone_can_be_proof() {
    for (ty, transform, value, text, expected) in [
        ("long", "identity", 5, "x IN (5, 6)", AllRows),
        ("long", "identity", 5, "x != 5", NoRows),
        ("date", "day", 31, "x = '1970-02-01'", AllRows),
        ("timestamp", "month", 1, "x < '1970-03-01'", AllRows),
        ("timestamp", "month", 1, "x < '1970-02-28'", SomeRows),
        ("timestamp", "hour", 2, "x < '1970-01-01 02:00'", NoRows),
    ] {
        let file =
            DataFile { partition: vec![(1000, PartitionValue::Integer(value))], ..DataFile::default() };
        assert_eq!(judged(&table(ty, transform), text, 1, &file), expected, "{text}");
    }
}

#[test]
fn doubt_is_no_proof() {
    let (mut table, file) = (table("long", "identity"), file_with_metrics(&[Some(1), Some(2)]));
    assert_eq!(judged(&table, "x < 3", 0, &file), AllRows);
    assert_eq!(judged(&table, "x < 3", 1, &file), SomeRows, "its partition is missing");
    assert_eq!(judged(&table, "x < 3", 9, &file), SomeRows, "its spec is unknown");
    assert_eq!(judged(&table, "x < 3", 0, &file_with_metrics(&[Some(1), None])), SomeRows);
    assert_eq!(judged(&table, "x IS NULL", 0, &DataFile::default()), SomeRows);
    assert_eq!(judged(&table, "x < 3", 0, &DataFile { record_count: 3, ..file.clone() }), SomeRows);
    let mut earlier = schema("string");
    earlier.schema_id = 1;
    table.schemas.push(earlier);
    assert_eq!(judged(&table, "x < 3", 0, &file), SomeRows, "its bounds may be of another type");
}

#[test]
fn keys_overlap_unless_proven_apart() {
    let ranges = KeyRanges::new(&table("long", "identity"));
    let overlap = |deletes: &[Option<i64>], data: &[Option<i64>]| {
        ranges.may_overlap(&file_with_metrics(deletes), &file_with_metrics(data))
    };
    assert!(overlap(&[Some(1), Some(3)], &[Some(3)]));
    assert!(overlap(&[Some(1), None], &[Some(3), None]));
    assert!(!overlap(&[Some(1), None], &[Some(3)]));
    assert!(!overlap(&[None], &[Some(3)]));
    assert!(ranges.may_overlap(&file_with_metrics(&[Some(1)]), &DataFile::default()));
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn condition(&mut self, constants: &[&str], depth: usize) -> String {
        let (a, b, not) = (self.pick(constants), self.pick(constants), self.pick(&["", "NOT"]));
        match self.below(if depth == 0 { 5 } else { 8 }) {
            0 => format!("x IS {not} NULL"),
            1 => format!("x {not} IN ({a}, {b})"),
            2 => format!("x {not} BETWEEN {a} AND {b}"),
            3 | 4 => format!("x {} {a}", self.pick(&["=", "!=", "<", "<=", ">", ">="])),
            _ => {
                let (left, right) =
                    (self.condition(constants, depth - 1), self.condition(constants, depth - 1));
                format!("{not} ({left} {} {right})", self.pick(&["AND", "OR"]))
            }
        }
    }
}

#[test]
fn a_judgement_never_contradicts_the_rows() {
    let numbers = ["-4", "-1.5", "0", "1", "2.5", "3", "4"];
    let times = ["'1969-12-31'", "'1970-01-01'", "'1970-01-01 12:00'", "'1970-01-02'", "'1970-01-03'"];
    let mut random = Random(7);
    let mut proofs = [0, 0];
    for _ in 0..4000 {
        let (ty, constants, step, transforms) = random.pick(&[
            ("long", &numbers[..], 1, ["identity", "truncate[3]", "bucket[2]", "void"]),
            ("timestamp", &times[..], MICROS_PER_DAY / 2, ["identity", "hour", "day", "month"]),
        ]);
        let transform = random.pick(&transforms);
        let partition_of = |value: Option<i64>| {
            let scalar = value.map(|value| Scalar::Integer(i128::from(value)));
            match scalar.and_then(|scalar| Transform::parse(transform).apply(Kind::parse(ty), &scalar)) {
                Some(Scalar::Integer(n)) => PartitionValue::Integer(n as i64),
                _ => PartitionValue::Null,
            }
        };
        let mut values: Vec<Option<i64>> =
            (0..3).map(|_| (random.below(6) > 0).then(|| (random.below(11) as i64 - 5) * step)).collect();
        let (spec_id, partition) = (random.pick(&[0, 1]), partition_of(values[0]));
        values.retain(|value| spec_id == 0 || partition_of(*value) == partition);
        let mut file = DataFile { partition: vec![(1000, partition)], ..file_with_metrics(&values) };
        file.metrics.null_value_counts.retain(|_| random.below(4) > 0);
        file.metrics.lower_bounds.retain(|_| random.below(4) > 0);
        file.metrics.upper_bounds.retain(|_| random.below(4) > 0);

        let (table, text) = (table(ty, transform), random.condition(constants, 2));
        let column: ArrayRef = Arc::new(Int64Array::from(values.clone()));
        let rows = Predicate::parse(&text, table.current_schema()).unwrap().rows(&[column]).unwrap();
        let (proof, expected) = match judged(&table, &text, spec_id, &file) {
            NoRows => (0, 0),
            AllRows => (1, values.len()),
            SomeRows => continue,
        };
        assert_eq!(rows.count_set_bits(), expected, "{text} on {values:?} by {transform}");
        proofs[proof] += 1;
    }
    assert!(proofs.iter().all(|count| *count > 200), "{proofs:?}");
}
