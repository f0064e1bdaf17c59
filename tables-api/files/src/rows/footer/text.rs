//! Values as a path spells them. One that its type cannot hold exactly is refused.

use arrow_cast::parse::{string_to_datetime, string_to_time_nanoseconds};
use bytes::Bytes;
use chrono::{NaiveDate, Utc};
use iceberg::spec::PrimitiveType;

use crate::PartitionValue;
use crate::rows::avro::parse_uuid;

/// A timestamp that names no zone is taken as UTC.
pub(super) fn parse(primitive: &PrimitiveType, text: &str) -> Option<PartitionValue> {
    use {PartitionValue as V, PrimitiveType as P};
    let bytes = |bytes: &[u8]| V::Bytes(Bytes::copy_from_slice(bytes));
    let instant = || string_to_datetime(&Utc, text).ok();
    Some(match primitive {
        P::Boolean => V::Bool(text.to_ascii_lowercase().parse().ok()?),
        P::Int | P::Long => V::Integer(text.parse().ok()?),
        P::Float => V::Float(f64::from(text.parse::<f32>().ok()?).to_bits()),
        P::Double => V::Float(text.parse::<f64>().ok()?.to_bits()),
        P::Decimal { scale, .. } => bytes(&unscaled(text, *scale as usize)?.to_be_bytes()),
        P::Date => V::Integer(i64::from(text.parse::<NaiveDate>().ok()?.to_epoch_days())),
        P::Time => {
            V::Integer(string_to_time_nanoseconds(text).ok().filter(|nanos| nanos % 1000 == 0)? / 1000)
        }
        P::Timestamp | P::Timestamptz => {
            let exact = instant().filter(|time| time.timestamp_subsec_nanos().is_multiple_of(1000));
            V::Integer(exact?.timestamp_micros())
        }
        P::TimestampNs | P::TimestamptzNs => V::Integer(instant()?.timestamp_nanos_opt()?),
        P::Uuid => bytes(&parse_uuid(text.as_bytes())?.to_be_bytes()),
        P::String | P::Binary | P::Fixed(_) => bytes(text.as_bytes()),
    })
}

/// Arrow's parser drops the digits beyond the scale.
fn unscaled(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_number =
        text.ends_with(|last: char| last.is_ascii_digit()) && fraction.bytes().all(|b| b.is_ascii_digit());
    let fraction = fraction.trim_end_matches('0');
    if !is_number || fraction.len() > scale {
        return None;
    }
    format!("{whole}{fraction:0<scale$}").parse().ok()
}
