use super::{assert_refused, load, table, table_of};

#[test]
fn a_table_grows_to_hold_the_input() {
    let table = table("id int not null, gone string not null, f float, d decimal(3, 1)");
    let loaded = load("id,f,d,new\n3000000000,1e40,1234.5,x\n", "{}", Some(&table));
    assert_eq!(
        loaded.changes,
        [
            "widened id from int to long",
            "widened f from float to double",
            "widened d from decimal(3, 1) to decimal(5, 1)",
            "added new (string)",
            "made gone optional"
        ]
    );
    assert_eq!(loaded.schema.unwrap().fields[4].id, 5);
    assert!(load("id,gone,f\n1,x,0.1\n", "{}", Some(&table)).changes.is_empty());
    assert_refused("id,gone\n1,x\n1.5,x\n", "{}", Some(&table), "line 3, column id");
    assert_refused("id,gone\n1,\n", "{}", Some(&table), "line 2, column gone");
    assert_refused("id,d\n1,0.25\n", "{}", Some(&table), "\"0.25\" does not fit");
    assert_refused("", r#"{"schema":"id string"}"#, Some(&table), "cannot become string");
}

#[test]
fn text_converts_to_every_primitive() {
    let table = table("b boolean, t time, u uuid, x fixed[2], y binary, n long, d double");
    let input = "b,t,u,x,y,n,d\nYes,0:00:01,00000000-0000-0000-0000-0000000000ff,AQI=,/w==,12.0,(1.5)\n";
    assert_eq!(
        load(input, "{}", Some(&table)).rows,
        ["true|1000000|000000000000000000000000000000ff|0102|ff|12|-1.5"]
    );
    assert_refused("d\n9007199254740993\n", "{}", Some(&table), "does not fit the type double");
}

#[test]
fn a_write_default_fills_what_is_not_mentioned() {
    let mut schema = table("id long, n int not null").current_schema().clone();
    schema.fields[1].extra.insert("write-default".to_owned(), 7.into());
    let table = table_of(schema);
    let loaded = load("id\n1\n", "{}", Some(&table));
    assert_eq!((loaded.rows, loaded.changes), (vec!["1|7".to_owned()], Vec::<String>::new()));
    assert_eq!(load(r#"{"id":1,"n":2} {"id":2}"#, "{}", Some(&table)).rows, ["1|2", "2|7"]);
}

#[test]
fn zero_records_create_only_a_stated_table() {
    assert!(load("a,b\n", "{}", None).schema.is_none());
    let settings = r#"{"schema":"p struct<x: list<int>>, id long","key":["ID"]}"#;
    let schema = load("a,b\n", settings, None).schema.unwrap();
    assert_eq!(schema.identifier_field_ids, [2]);
    assert_eq!(table_of(schema.clone()).current_schema(), &schema);
}

#[test]
fn delete_records_need_only_their_key() {
    let table = table("id long not null, n long not null");
    let settings = r#"{"key":["id"],"delete_column":"gone"}"#;
    let loaded = load("id,n,gone\n1,5,\n2,junk,yes\n3,6,0\n", settings, Some(&table));
    assert_eq!(loaded.rows, ["1|5", "2|null", "3|6"]);
    assert_eq!(loaded.deletes, [1]);
    assert!(loaded.changes.is_empty());
    let only = load("id,op\n1,D\n", r#"{"key":["id"],"delete_column":"op=D"}"#, Some(&table));
    assert_eq!((only.deletes.len(), only.changes.len()), (1, 0));
    assert_refused("id,n,gone\n,1,yes\n", settings, Some(&table), "line 2, column id");
    assert_refused("id,n\n1,1\n", settings, Some(&table), "no column gone");
}
