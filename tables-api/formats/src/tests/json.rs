use super::{assert_refused, load, table};

#[test]
fn every_layout_gives_the_same_rows() {
    let first =
        r#"{"id": 1, "at": "1970-01-01T00:00:01Z", "code": "12", "tags": [1, {"a": " b"}], "none": null}"#;
    let second = r#"{"code": "\u00e9", "id": 2.5}"#;
    let layouts =
        [format!("{first}\n{second}\n"), format!("{first}{second}"), format!("[\n{first},\n{second}\n]")];
    for input in layouts {
        let loaded = load(input, "{}", None);
        assert_eq!(loaded.columns(), "id double, at timestamptz, code string, tags string");
        assert_eq!(loaded.rows, [r#"1.0|1000000|12|[1,{"a":" b"}]"#, "2.5|null|é|null"]);
    }
    assert_eq!(load(r#"{"none": null}"#, "{}", None).columns(), "none string");
    assert_refused("{\"a\":1}\n\n{\"a\":\nx}", "{}", None, "line 4");
    assert_refused("[{\"a\":1}", "{}", None, "never closed");
    assert_refused(format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200)), "{}", None, "nested");
}

#[test]
fn a_key_past_the_sample_becomes_a_column() {
    let input = format!("{}{{\"late\":true}}", "{\"a\":-1.25e+2,\"b\":1,\"c\":1,\"d\":1}\n".repeat(80_000));
    let loaded = load(input, "{}", None);
    assert_eq!(loaded.columns(), "a double, b long, c long, d long, late boolean");
    assert_eq!(loaded.rows[79_999..], ["-125.0|1|1|1|null", "null|null|null|null|true"]);
}

#[test]
fn nested_values_take_the_table_s_types() {
    let table = table("p struct<x int not null, tags list<date>>, m map<int, decimal(4, 1)>");
    let json = "{\"p\":{\"X\":1,\"tags\":[\"2024-01-31\",null]},\"m\":{\"7\":1.5}}\n{}";
    let rows = ["{x: 1, tags: [2024-01-31, null]}|{7: 1.5}", "null|null"];
    assert_eq!(load(json, "{}", Some(&table)).rows, rows);
    assert_eq!(load("m\n\"{\"\"7\"\":2}\"\n", "{}", Some(&table)).rows, ["null|{7: 2.0}"]);
    let misfit = "{\"p\":{\"x\":1,\"tags\":[]}}\n{\"p\":{\"x\":1,\"tags\":[\"soon\"]}}";
    assert_refused(misfit, "{}", Some(&table), "line 2, column p.tags.element");
    assert_refused("{\"p\":{}}", "{}", Some(&table), "column p.x: it is required");
    assert_refused("{\"p\":{\"x\":1,\"y\":2}}", "{}", Some(&table), "no member \"y\"");
}

#[test]
fn debezium_events_become_rows_and_deletes() {
    let schema = r#"{"fields":[{"field":"after","fields":[
        {"field":"day","type":"int32","name":"io.debezium.time.Date"},
        {"field":"at","type":"int64","name":"io.debezium.time.Timestamp"},
        {"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal",
         "parameters":{"scale":"2","connect.decimal.precision":"9"}}]}]}"#;
    let created =
        r#"{"op":"c","after":{"id":1,"day":1,"at":-1,"price":"/w=="},"source":{"lsn":10,"ts_ms":5}}"#;
    let deleted = r#"{"op":"d","before":{"id":1,"day":"junk"},"after":null,"ts_ms":11}"#;
    let input = format!("{{\"schema\":{schema},\"payload\":{created}}}\n{deleted}\nnull\n");
    let settings = r#"{"debezium":true,"key":["id"]}"#;
    let loaded = load(input, settings, None);
    assert_eq!(loaded.columns(), "id long!, day date, at timestamp, price decimal(9, 2), _cdc_position long");
    assert_eq!(loaded.rows, ["1|1970-01-02|-1000|-0.01|10", "1|null|null|null|11"]);
    assert_eq!(loaded.deletes, [1]);
    assert_refused(r#"{"op":"t"}"#, settings, None, "truncate");
}
