//! The options, checked and parsed.

use crate::convert::Style;
use crate::draft::Draft;
use crate::names::Names;
use crate::number::Mark;
use crate::time::Order;
use crate::{Options, Result, invalid, shown};

/// The cursor that is taken from a Debezium envelope.
pub const POSITION: &str = "_cdc_position";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Header {
    Detected,
    Line(u64),
    Missing,
}

pub struct Marker {
    pub column: String,
    pub value: Option<String>,
}

pub struct Settings {
    /// The columns of the table and of the stated schema.
    pub known: Names,
    /// Those of the stated schema alone, in its order.
    pub stated: Vec<String>,
    pub delimiter: Option<u8>,
    pub header: Header,
    pub null: Option<String>,
    pub style: Style,
    pub marker: Option<Marker>,
    pub debezium: bool,
    /// Whether the cursor is [`POSITION`].
    pub has_position: bool,
    pub key: Vec<String>,
    pub cursor: Option<String>,
    pub constants: Vec<(String, Option<String>)>,
}

impl Settings {
    pub fn new(options: &Options, draft: &Draft) -> Result<Self> {
        let known = Names::new(draft.schema.fields.iter().map(|field| field.name.as_str()));
        let spell = |name: &str| known.spell(name.trim()).to_owned();
        let marker = options.delete_column.as_deref().map(|text| match text.split_once('=') {
            Some((name, value)) => Marker { column: spell(name), value: Some(value.trim().to_owned()) },
            None => Marker { column: spell(text), value: None },
        });
        if options.debezium && marker.is_some() {
            return Err(invalid!("debezium and delete_column cannot be used together"));
        }
        let has_position = options.debezium && options.cursor.as_deref().is_none_or(|name| name == POSITION);
        let cursor = if has_position { Some(POSITION) } else { options.cursor.as_deref() };
        let (key, cursor) = (options.key.iter().map(|name| spell(name)).collect(), cursor.map(spell));
        let marks = [(".", Mark::Point), (",", Mark::Comma)];
        let orders = [("dmy", Order::DayFirst), ("mdy", Order::MonthFirst)];
        Ok(Self {
            known,
            stated: draft.stated.clone(),
            delimiter: options.delimiter.as_deref().map(delimiter).transpose()?,
            header: options.header.as_deref().map_or(Ok(Header::Detected), header)?,
            null: options.null.clone(),
            style: Style {
                mark: choose("decimal", options.decimal.as_deref(), &marks)?,
                order: choose("date_order", options.date_order.as_deref(), &orders)?,
            },
            marker,
            debezium: options.debezium,
            has_position,
            key,
            cursor,
            constants: options.constants.clone(),
        })
    }
}

pub fn choose<T: Copy>(option: &str, text: Option<&str>, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some(text) = text else { return Ok(None) };
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, value)| Some(*value)).ok_or_else(|| {
        let names: Vec<String> = choices.iter().map(|(name, _)| shown(name)).collect();
        invalid!("{option} must be {}, not {}", names.join(" or "), shown(text))
    })
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(*byte),
        _ => Err(invalid!("delimiter must be one ASCII character or \"tab\", not {}", shown(text))),
    }
}

fn header(text: &str) -> Result<Header> {
    match text.trim().parse::<u64>() {
        Ok(line @ 1..) => Ok(Header::Line(line)),
        _ if text.trim().eq_ignore_ascii_case("none") => Ok(Header::Missing),
        _ => Err(invalid!("header must be a line number from 1, or \"none\", not {}", shown(text))),
    }
}
