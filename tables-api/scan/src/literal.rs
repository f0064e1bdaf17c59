//! A filter's constants, in the type of what they are compared with.
//!
//! Clients send them before binding, and bind them in different ways: 1.5 against an int may be rounded either
//! way, and 1.1 may be a float or a double. So a constant has several readings, and any of them keeps a file.

use chrono::{FixedOffset, NaiveTime, Timelike};
use serde_json::Value;

use crate::value::{Kind, NANOS_PER_DAY, Scalar, days_of, parse_uuid};

/// Never empty. `None` if the constant cannot have this type.
pub(crate) fn readings(kind: Kind, json: &Value) -> Option<Vec<Scalar>> {
    let text = match json {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => json.to_string(),
        _ => return None,
    };
    let exactly = |n: i128| vec![Scalar::Integer(n)];
    match (kind, json.as_i64().map(i128::from)) {
        (Kind::Boolean, _) => Some(exactly(i128::from(text.to_ascii_lowercase().parse::<bool>().ok()?))),
        (Kind::Integer, _) => decimal(&text, 0),
        (Kind::Decimal { scale }, _) => decimal(&text, scale),
        (Kind::Float, _) => float(text.parse().ok()?),
        // A bare number is microseconds to some clients, even for this type.
        (Kind::Timestamp { nanos: true, .. }, Some(n)) => {
            Some(vec![Scalar::Integer(n), Scalar::Integer(n * 1000)])
        }
        (Kind::Date | Kind::Time | Kind::Timestamp { .. }, Some(n)) => Some(exactly(n)),
        _ if !json.is_string() => None,
        (Kind::Date | Kind::Timestamp { .. }, None) => Some(around(instant(&text)?, kind.tick()?)),
        (Kind::Time, None) => Some(around(time_of_day(&text)?, 1000)),
        (Kind::String, _) => Some(vec![Scalar::Bytes(text.into_bytes())]),
        (Kind::Uuid, _) => Some(vec![Scalar::Bytes(parse_uuid(&text)?)]),
        (Kind::Binary, _) => Some(vec![Scalar::Bytes(hex::decode(text).ok()?)]),
        (Kind::Other, _) => None,
    }
}

/// The quotient, or the two whole numbers beside it.
pub(crate) fn around(value: i128, divisor: i128) -> Vec<Scalar> {
    let floor = value.div_euclid(divisor);
    let mut found = vec![Scalar::Integer(floor)];
    if value.rem_euclid(divisor) != 0 {
        found.push(Scalar::Integer(floor + 1));
    }
    found
}

fn float(value: f64) -> Option<Vec<Scalar>> {
    if value.is_nan() {
        return None;
    }
    let mut found = vec![value, f64::from(value as f32)];
    // Java orders -0.0 below 0.0, where others find them equal.
    if found.contains(&0.0) {
        found.extend([-f64::MIN_POSITIVE, f64::MIN_POSITIVE]);
    }
    found.dedup();
    Some(found.into_iter().map(Scalar::Float).collect())
}

/// A number too large for any column saturates, which leaves every comparison as it was.
pub(crate) fn decimal(text: &str, scale: u8) -> Option<Vec<Scalar>> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let is_negative = number.starts_with('-');
    let number = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let point =
        i64::try_from(whole.len()).ok()? + i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale);
    let point = usize::try_from(point).unwrap_or(0);
    let (kept, dropped) = digits.split_at(point.min(digits.len()));
    let padding = std::iter::repeat_n(b'0', (point - kept.len()).min(40));
    let push = |value: i128, digit: u8| value.saturating_mul(10).saturating_add(i128::from(digit - b'0'));
    let size = kept.bytes().chain(padding).fold(0, push);
    let mut sizes = vec![size];
    if dropped.bytes().any(|digit| digit != b'0') {
        sizes.push(size.saturating_add(1));
    }
    Some(sizes.into_iter().map(|size| Scalar::Integer(if is_negative { -size } else { size })).collect())
}

pub(crate) fn time_of_day(text: &str) -> Option<i128> {
    let time: NaiveTime = text.parse().ok()?;
    Some(i128::from(time.num_seconds_from_midnight()) * 1_000_000_000 + i128::from(time.nanosecond()))
}

/// Nanoseconds since 1970. PyIceberg writes UTC without an offset.
pub(crate) fn instant(text: &str) -> Option<i128> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00:00"));
    let time = time.strip_suffix('Z').unwrap_or(time);
    let (time, offset) = time.split_at(time.find(['+', '-']).unwrap_or(time.len()));
    let seconds = if offset.is_empty() { 0 } else { offset.parse::<FixedOffset>().ok()?.local_minus_utc() };
    Some(
        days_of(date.parse().ok()?) * NANOS_PER_DAY + time_of_day(time)?
            - i128::from(seconds) * 1_000_000_000,
    )
}
