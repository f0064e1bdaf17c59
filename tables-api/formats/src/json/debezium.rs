//! The row inside a Debezium change event.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveTime};
use nunatak_files::check_json;
use serde_json::Value as Json;

use super::Record;
use super::values::{Members, Value, cause};
use crate::block::Kind;
use crate::limits::MAX_JSON_TREE_BYTES;
use crate::settings::POSITION;
use crate::shown;
use crate::time::{MICROS, NANOS};

/// Stands in for a large value that PostgreSQL left out of its log.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BYTES: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

#[derive(Clone, Copy)]
enum Logical {
    Date,
    /// With the ticks in a second.
    Time(i64),
    Timestamp(i64),
    Decimal {
        precision: u8,
        scale: i32,
    },
    VariableDecimal,
    Declared(Kind),
}

#[derive(Default)]
pub struct Envelopes {
    /// Events repeat their schema, so the last one is kept with its meaning.
    schema: String,
    types: HashMap<String, Logical>,
}

impl Envelopes {
    /// `None` for a tombstone.
    pub fn open<'a>(
        &mut self,
        outer: Members<'a>,
        adds_position: bool,
    ) -> Result<Option<Record<'a>>, String> {
        let (event, schema) = match outer.get("payload").filter(|_| outer.get("op").is_none()) {
            Some(payload) if payload.get() == "null" => return Ok(None),
            Some(_) => (outer.object("payload").ok_or("payload is not an object")?, outer.get("schema")),
            None => (outer, None),
        };
        self.learn(schema.map_or("null", |schema| schema.get()))?;
        let op = event.get("op").ok_or("the record has no op, so it is not a Debezium change event")?;
        let (side, is_delete) = match &*Value::of(op)?.text {
            "c" | "r" | "u" => ("after", false),
            "d" => ("before", true),
            "t" => return Err("a truncate event (op t) cannot be loaded".to_owned()),
            "m" => return Err("a message event (op m) cannot be loaded".to_owned()),
            other => return Err(format!("the op {} is unknown", shown(other))),
        };
        let row = event.object(side).ok_or_else(|| format!("the event has no object in {side}"))?;
        let mut values = Vec::with_capacity(row.0.len() + 1);
        for (name, raw) in row.0 {
            let mut value = Value::of(raw).map_err(|cause| format!("column {name}: {cause}"))?;
            if !is_delete && matches!(&*value.text, UNAVAILABLE | UNAVAILABLE_BYTES) {
                return Err(format!(
                    "the source left out the value of column {name}: set REPLICA IDENTITY FULL there"
                ));
            }
            if let Some(logical) = self.types.get(&*name).filter(|_| value.kind != Kind::Null) {
                value = decode(value, *logical).ok_or_else(|| {
                    format!("column {name}: {} does not fit the event's schema", shown(raw.get()))
                })?;
            }
            values.push((name, value));
        }
        if adds_position {
            let source = event.object("source");
            let in_source = |name: &str| source.as_ref().and_then(|source| source.get(name));
            let places = [in_source("lsn"), in_source("ts_ms"), event.get("ts_ms")];
            let mut texts = places.into_iter().flatten().map(|raw| raw.get().trim_matches('"'));
            let position = texts.find(|text| text.parse::<i64>().is_ok());
            let text = position.ok_or("the event has no source.lsn, source.ts_ms or ts_ms: name a cursor")?;
            values.push((Cow::Borrowed(POSITION), Value { kind: Kind::Literal, text: Cow::Borrowed(text) }));
        }
        Ok(Some(Record { values, is_delete }))
    }

    fn learn(&mut self, schema: &str) -> Result<(), String> {
        if self.schema == schema {
            return Ok(());
        }
        check_json(schema.as_bytes(), MAX_JSON_TREE_BYTES).map_err(|error| error.to_string())?;
        let parsed: Json = serde_json::from_str(schema).map_err(|error| cause(&error))?;
        let rows = fields(&parsed).filter(|side| matches!(side["field"].as_str(), Some("before" | "after")));
        let typed = |column: &Json| Some((column["field"].as_str()?.to_owned(), logical(column)?));
        self.types = rows.flat_map(fields).filter_map(typed).collect();
        schema.clone_into(&mut self.schema);
        Ok(())
    }
}

fn fields(schema: &Json) -> impl Iterator<Item = &Json> {
    schema["fields"].as_array().into_iter().flatten()
}

fn logical(column: &Json) -> Option<Logical> {
    let name = column["name"].as_str().unwrap_or("");
    let own = name.strip_prefix("io.debezium.").and_then(|name| name.rsplit('.').next());
    let parameter = |name: &str| column["parameters"][name].as_str()?.parse::<i32>().ok();
    Some(match own.or_else(|| name.strip_prefix("org.apache.kafka.connect.data.")).unwrap_or("") {
        "Date" => Logical::Date,
        "Time" => Logical::Time(1000),
        "MicroTime" => Logical::Time(MICROS),
        "NanoTime" => Logical::Time(NANOS),
        "Timestamp" => Logical::Timestamp(1000),
        "MicroTimestamp" => Logical::Timestamp(MICROS),
        "NanoTimestamp" => Logical::Timestamp(NANOS),
        "IsoTime" => Logical::Declared(Kind::Text),
        // These are ISO text already.
        "ZonedTimestamp" | "IsoTimestamp" | "IsoDate" => return None,
        "Decimal" => Logical::Decimal {
            precision: parameter("connect.decimal.precision").unwrap_or(38).clamp(1, 38) as u8,
            scale: parameter("scale").unwrap_or(0),
        },
        "VariableScaleDecimal" => Logical::VariableDecimal,
        _ => match column["type"].as_str()? {
            "string" => Logical::Declared(Kind::Text),
            "bytes" => Logical::Declared(Kind::Bytes),
            _ => return None,
        },
    })
}

fn decode(value: Value<'_>, logical: Logical) -> Option<Value<'_>> {
    let ticks = value.text.parse::<i64>().ok();
    let split = |per_second: i64| {
        ticks.map(|ticks| {
            (ticks.div_euclid(per_second), (ticks.rem_euclid(per_second) * (NANOS / per_second)) as u32)
        })
    };
    let (kind, text) = match logical {
        Logical::Declared(kind) => return Some(Value { kind, ..value }),
        Logical::Date => {
            (Kind::String, DateTime::from_timestamp(ticks?.checked_mul(86_400)?, 0)?.date_naive().to_string())
        }
        Logical::Time(per_second) => {
            let (seconds, nanos) = split(per_second)?;
            let time = NaiveTime::from_num_seconds_from_midnight_opt(u32::try_from(seconds).ok()?, nanos)?;
            (Kind::Time, time.to_string())
        }
        Logical::Timestamp(per_second) => {
            let (seconds, nanos) = split(per_second)?;
            (Kind::String, DateTime::from_timestamp(seconds, nanos)?.naive_utc().to_string())
        }
        Logical::Decimal { precision, .. } if value.kind == Kind::Literal => {
            return Some(Value { kind: Kind::Decimal(precision), ..value });
        }
        Logical::Decimal { precision, scale } => (Kind::Decimal(precision), decimal(&value.text, scale)?),
        Logical::VariableDecimal => {
            check_json(value.text.as_bytes(), MAX_JSON_TREE_BYTES).ok()?;
            let parts: Json = serde_json::from_str(&value.text).ok()?;
            let scale = i32::try_from(parts["scale"].as_i64()?).ok()?;
            (Kind::Decimal(38), decimal(parts["value"].as_str()?, scale)?)
        }
    };
    Some(Value { kind, text: Cow::Owned(text) })
}

/// From the base64 of big-endian two's complement.
fn decimal(encoded: &str, scale: i32) -> Option<String> {
    let bytes = STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() <= 16)?;
    let (first, rest) = bytes.split_first()?;
    let unscaled = rest.iter().fold(i128::from(*first as i8), |high, byte| (high << 8) | i128::from(*byte));
    let places = usize::from(u8::try_from(scale.unsigned_abs()).ok()?);
    if scale <= 0 {
        return Some(format!("{unscaled}{}", "0".repeat(places)));
    }
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Some(format!("{}{whole}.{fraction}", if unscaled < 0 { "-" } else { "" }))
}
