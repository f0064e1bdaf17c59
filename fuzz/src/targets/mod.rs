//! Each target has `seeds`, which are valid inputs, and `run`, which says whether an input was accepted and panics if
//! a parser does, or if one of its promises is broken.

pub mod expressions;
pub mod plugin_replies;
pub mod policies;
pub mod records;
pub mod signatures;

/// A table's schema, with a column of each kind that has a parser of its own.
const SCHEMA: &str = r#"{"type":"struct","schema-id":0,"fields":[
    {"id":1,"name":"id","required":true,"type":"long"},
    {"id":2,"name":"name","required":false,"type":"string"},
    {"id":3,"name":"at","required":false,"type":"timestamptz"},
    {"id":4,"name":"day","required":false,"type":"date"},
    {"id":5,"name":"price","required":false,"type":"decimal(9, 2)"},
    {"id":6,"name":"ratio","required":false,"type":"double"},
    {"id":7,"name":"key","required":false,"type":"uuid"},
    {"id":8,"name":"raw","required":false,"type":"binary"},
    {"id":9,"name":"user","required":false,"type":{"type":"struct","fields":[
        {"id":10,"name":"is known","required":false,"type":"boolean"}]}}]}"#;
