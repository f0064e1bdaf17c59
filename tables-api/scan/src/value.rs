//! Types and values, reduced to what comparing them needs.

use nunatak_catalog::metadata::Type;
use nunatak_files::PartitionValue;

pub(crate) const NANOS_PER_DAY: i128 = 86_400_000_000_000;
/// From the start of the common era, where chrono counts from, to 1970.
const EPOCH_DAY: i32 = 719_163;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    /// An int or a long.
    Integer,
    /// A float or a double.
    Float,
    Decimal {
        scale: u8,
    },
    Date,
    Time,
    Timestamp {
        nanos: bool,
        utc: bool,
    },
    String,
    Uuid,
    /// Of any length, or fixed.
    Binary,
    /// Nested, variant, geospatial or unknown: nothing is pruned by these.
    Other,
}

/// Only values of one kind are compared with each other.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub(crate) enum Scalar {
    /// Also a boolean, an unscaled decimal, and the days or ticks of a date or time.
    Integer(i128),
    Float(f64),
    Bytes(Vec<u8>),
}

impl Kind {
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Primitive(name) => Self::parse(name),
            Type::Nested(_) => Self::Other,
        }
    }

    pub fn parse(name: &str) -> Self {
        match name {
            "boolean" => Self::Boolean,
            "int" | "long" => Self::Integer,
            "float" | "double" => Self::Float,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamptz" | "timestamp_ns" | "timestamptz_ns" => {
                Self::Timestamp { nanos: name.ends_with("_ns"), utc: name.contains("tz") }
            }
            "string" => Self::String,
            "uuid" => Self::Uuid,
            _ if name == "binary" || name.starts_with("fixed[") => Self::Binary,
            _ => decimal_scale(name).map_or(Self::Other, |scale| Self::Decimal { scale }),
        }
    }

    /// The nanoseconds in one unit of a date or a timestamp.
    pub fn tick(self) -> Option<i128> {
        match self {
            Self::Date => Some(NANOS_PER_DAY),
            Self::Timestamp { nanos, .. } => Some(if nanos { 1 } else { 1000 }),
            _ => None,
        }
    }

    pub fn is_comparable_with(self, other: Self) -> bool {
        let is_number = |kind: Self| matches!(kind, Self::Integer | Self::Float | Self::Decimal { .. });
        self == other || (is_number(self) && is_number(other)) || self.tick().and(other.tick()).is_some()
    }

    /// Reads a bound. Its length tells whether it was written before the column's type was promoted.
    pub fn decode(self, bytes: &[u8]) -> Option<Scalar> {
        let narrow = <[u8; 4]>::try_from(bytes).ok();
        let wide = <[u8; 8]>::try_from(bytes).ok();
        let int = narrow.map(|bytes| i128::from(i32::from_le_bytes(bytes)));
        let long = wide.map(|bytes| i128::from(i64::from_le_bytes(bytes)));
        match self {
            Self::Boolean => bytes.first().map(|byte| Scalar::Integer(i128::from(*byte != 0))),
            Self::Integer => int.or(long).map(Scalar::Integer),
            Self::Date => int.map(Scalar::Integer),
            Self::Time => long.map(Scalar::Integer),
            Self::Timestamp { .. } => {
                let per_day = NANOS_PER_DAY / self.tick()?;
                long.or(int.map(|days| days * per_day)).map(Scalar::Integer)
            }
            Self::Float => {
                let float = narrow.map(|bytes| f64::from(f32::from_le_bytes(bytes)));
                float.or(wide.map(f64::from_le_bytes)).map(Scalar::Float)
            }
            Self::Decimal { .. } => unscaled(bytes).map(Scalar::Integer),
            Self::Uuid => (bytes.len() == 16).then(|| Scalar::Bytes(bytes.to_vec())),
            Self::String | Self::Binary => Some(Scalar::Bytes(bytes.to_vec())),
            Self::Other => None,
        }
    }

    /// `None` for a null, and for a value that is not of this kind.
    pub fn scalar(self, value: &PartitionValue) -> Option<Scalar> {
        match (self, value) {
            (Self::Boolean, PartitionValue::Bool(flag)) => Some(Scalar::Integer(i128::from(*flag))),
            (
                Self::Integer | Self::Date | Self::Time | Self::Timestamp { .. },
                PartitionValue::Integer(n),
            ) => Some(Scalar::Integer(i128::from(*n))),
            (Self::Float, PartitionValue::Float(bits)) => Some(Scalar::Float(f64::from_bits(*bits))),
            (
                Self::Decimal { .. } | Self::String | Self::Uuid | Self::Binary,
                PartitionValue::Bytes(bytes),
            ) => self.decode(bytes),
            _ => None,
        }
    }
}

impl Scalar {
    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes.as_slice()),
            _ => None,
        }
    }
}

fn decimal_scale(name: &str) -> Option<u8> {
    let (_, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    scale.trim().parse().ok()
}

/// Drops the leading bytes of a two's complement number that only repeat its sign.
pub(crate) fn shortest(mut bytes: &[u8]) -> &[u8] {
    while let [0, 0..=0x7f, ..] | [0xff, 0x80..=0xff, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}

fn unscaled(bytes: &[u8]) -> Option<i128> {
    let digits = shortest(bytes);
    let sign: i128 = if *digits.first()? < 0x80 { 0 } else { -1 };
    (digits.len() <= 16).then(|| digits.iter().fold(sign, |value, byte| (value << 8) | i128::from(*byte)))
}

pub(crate) fn parse_uuid(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.replace('-', "")).ok().filter(|bytes| bytes.len() == 16)
}

pub(crate) fn date_of(days: i128) -> Option<chrono::NaiveDate> {
    chrono::NaiveDate::from_num_days_from_ce_opt(i32::try_from(days).ok()?.checked_add(EPOCH_DAY)?)
}

pub(crate) fn days_of(date: chrono::NaiveDate) -> i128 {
    i128::from(chrono::Datelike::num_days_from_ce(&date)) - i128::from(EPOCH_DAY)
}
