use super::{assert_refused, gzip, load, options, read, table};
use crate::{Inference, RowError};

#[test]
fn infers_types_without_losing_a_value() {
    let loaded = load(
        "n,x,ok,day,at,utc,time,zip,huge,none\n\
         -1,2,TRUE,2024-01-31,1970-01-01 00:00:01,1970-01-01T01:00:00.5+01:00,00:00:02,01234,99999999999999999999,\n\
         7,1e-1,false,,1970-01-02,1970-01-01T00:00:00Z,12:01 AM,99999,1.5,\n",
        "{}",
        None,
    );
    assert_eq!(
        loaded.columns(),
        "n long, x double, ok boolean, day date, at timestamp, utc timestamptz, time time, zip string, \
         huge string, none string"
    );
    assert_eq!(
        loaded.rows,
        [
            "-1|2.0|true|2024-01-31|1000000|500000|2000000|01234|99999999999999999999|null",
            "7|0.1|false|null|86400000000|0|60000000|99999|1.5|null"
        ]
    );
}

#[test]
fn reads_the_ways_that_people_save_one_table() {
    let plain = "city,amount,day\nZürich,1234.5,2024-01-31\nKöln,2,2024-02-01\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let mut inputs: Vec<Vec<u8>> = [
        plain.to_owned(),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace(',', "\t"),
        plain.replace(',', "|"),
        plain.replace(',', ", "),
        plain.replace('\n', ",\n"),
        plain.trim_end().to_owned(),
        format!("\u{feff}{plain}\n   \n,,\n"),
        format!("Report,,\n,,\n{plain}"),
        format!("# Exported today\n{plain}"),
        "sep=;\ncity;amount;day\nZürich;1.234,5;31.01.2024\nKöln;2;01.02.2024\n".to_owned(),
        "\"city\",\"amount\",\"day\"\n\"Zürich\",\"1,234.5\",\"1/31/2024\"\n\"Köln\",\"2\",\"1 Feb 2024\"\n"
            .to_owned(),
    ]
    .map(String::into_bytes)
    .into();
    let (start, end) = plain.as_bytes().split_at(20);
    inputs.extend([utf16(plain), utf16(&format!("\u{feff}{plain}")), [gzip(start), gzip(end)].concat()]);
    inputs.push(encoding_rs::WINDOWS_1252.encode(plain).0.into_owned());
    for input in inputs {
        let (loaded, text) = (load(&input, "{}", None), String::from_utf8_lossy(&input));
        assert_eq!(loaded.columns(), "city string, amount double, day date", "{text}");
        assert_eq!(loaded.rows, ["Zürich|1234.5|2024-01-31", "Köln|2.0|2024-02-01"], "{text}");
    }
}

#[test]
fn quotes_never_swallow_a_line() {
    let loaded = load("a,b\n1,5\" pipe\n2,6\" pipe\n3,\"x,\"\"y\"\"\nz\"\n4,\"\"\n5,\n", "{}", None);
    assert_eq!(loaded.rows, ["1|5\" pipe", "2|6\" pipe", "3|x,\"y\"\nz", "4|", "5|null"]);
    assert_refused("a,b\n1,x\n2,\"open\n3,y\n", "{}", None, "line 3: a quote is never closed");
    assert_refused("a,b\n1,\"open\n2,\"y\"\n", "{}", None, "line 2, field 2");
    assert_refused("a,b\n1,\"x\ny\"\n\n2\n", "{}", None, "line 5 has 1 fields");
}

#[test]
fn asks_where_a_file_is_ambiguous() {
    assert_refused("a,b\nx,01/02/2024\n", "{}", None, "line 2, column b: \"01/02/2024\"");
    assert_eq!(load("a,b\nx,01/02/2024\n", r#"{"date_order":"mdy"}"#, None).rows, ["x|2024-01-02"]);
    assert_refused("a;b\nx;1.234\n", "{}", None, "set decimal");
    assert_eq!(load("a;b\nx;1.234\n", r#"{"decimal":","}"#, None).rows, ["x|1234"]);
    assert_eq!(load("a,b\nx,1.234\n", "{}", None).rows, ["x|1.234"]);
    assert_refused("1,x\n2,y\n", "{}", None, "set header");
    assert_eq!(load("1,x\n2,NA\n", r#"{"header":"none","null":"NA"}"#, None).rows, ["1|x", "2|null"]);
}

#[test]
fn names_match_the_table_and_stay_distinct() {
    let loaded =
        load(" ID ,Unit Price,x,x,\n1,2.50,a,b,c\n", "{}", Some(&table("id int, unit_price decimal(9, 2)")));
    assert_eq!(loaded.columns(), "id int, unit_price decimal(9, 2), x string, x_2 string, column_5 string");
    assert_eq!(loaded.rows, ["1|2.50|a|b|c"]);
}

#[test]
fn a_late_value_counts_as_much_as_an_early_one() {
    let rows = 120_000;
    let start = format!("n,note,late\r\n{}", "1,\"a,\nb\",\r\n".repeat(rows));
    let ends: [(&[u8], &str); 3] = [
        (b"007,a,", "n string, note string, late string"),
        (b"1,a,2.5", "n long, note string, late double"),
        (b"1,d\xe9j\xe0 vu,", "n long, note string, late string"),
    ];
    for (end, columns) in ends {
        let input = [start.as_bytes(), end].concat();
        assert!(matches!(read(&input, &options("{}"), None, Inference::Sample), Err(RowError::Atypical)));
        let loaded = read(&input, &options("{}"), None, Inference::Whole).unwrap();
        assert_eq!((loaded.columns().as_str(), loaded.rows.len()), (columns, rows + 1));
    }
    let wanted = format!("line {}, column n", 2 * rows + 2);
    assert_refused(format!("{start}x,a,"), "{}", Some(&table("n long")), &wanted);
}

#[test]
fn refuses_damage() {
    let zipped = gzip(b"a,b\n1,2\n");
    assert_refused(&zipped[..zipped.len() - 4], "{}", None, "gzip");
    assert_refused(b"a\n\xc3\xa9\xc3\xa9\n\xff\n", "{}", None, "line 3 is not valid UTF-8");
    assert_refused(b"PK\x03\x04\0", "{}", None, "zip");
}
