//! A text, read as the call of a plugin and as a condition on rows.

use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, Int64Array};
use nunatak_catalog::metadata::Schema;
use nunatak_plugins::Expression;
use nunatak_scan::Predicate;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| serde_json::from_str(super::SCHEMA).unwrap());

fn call(text: &str) -> bool {
    let Ok(expression) = text.parse::<Expression>() else { return false };
    // A table stores the printed form.
    assert_eq!(expression.to_string().parse::<Expression>().ok(), Some(expression));
    true
}

fn condition(text: &str) -> bool {
    let Ok(predicate) = Predicate::parse(text, &SCHEMA) else { return false };
    assert!(!predicate.column_ids().is_empty());
    if let ([1], Ok(opposite)) = (predicate.column_ids(), Predicate::parse(&format!("NOT ({text})"), &SCHEMA))
    {
        let ids: [ArrayRef; 1] = [Arc::new(Int64Array::from(vec![i64::MIN, -1, 0, 1, 7, 99, i64::MAX]))];
        let (chosen, others) = (predicate.rows(&ids).unwrap(), opposite.rows(&ids).unwrap());
        assert!(
            chosen.iter().zip(others.iter()).all(|(one, other)| one != other),
            "NOT must choose the rest"
        );
    }
    true
}

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let accepted = [call(&text), condition(&text)];
    accepted.contains(&true)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "geohash(lat, lon, 4)",
        r#"f(a.b, "my ""col""", `null`, -4, 4.0, 1e-7, 'it''s (so), é', TRUE, null)"#,
        "id = 99 OR NOT (id <= -1 AND id <> 7) OR id IN (0, 1) OR id IS NULL",
        "id NOT BETWEEN 1 AND 7e1",
        "name LIKE 'it''s%' AND user.`is known` = true",
        "at >= TIMESTAMP '2024-01-31 12:00:00.5+01:00' AND day < DATE '2024-02-29'",
        "price > 12.50 OR ratio != -1.5e300",
        "key = '00112233-4455-6677-8899-aabbccddeeff' OR raw = X'00ff'",
    ];
    seeds.map(Vec::from).into()
}
