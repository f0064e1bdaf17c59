//! The standard transforms, on single values.

use chrono::Datelike;
use iceberg::spec::{Datum, PrimitiveLiteral};

use crate::value::{Kind, NANOS_PER_DAY, Scalar, date_of, shortest};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    Unknown,
}

impl Transform {
    pub fn parse(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let argument = |prefix: &str| {
            let number: i32 = name.strip_prefix(prefix)?.strip_suffix(']')?.parse().ok()?;
            (number > 0).then_some(number.unsigned_abs())
        };
        match name.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => {
                let bucket = argument("bucket[").map(Self::Bucket);
                bucket.or(argument("truncate[").map(Self::Truncate)).unwrap_or(Self::Unknown)
            }
        }
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }

    pub fn keeps_order(self) -> bool {
        self.is_temporal() || matches!(self, Self::Identity | Self::Truncate(_))
    }

    pub fn accepts(self, source: Kind) -> bool {
        match self {
            Self::Identity | Self::Void | Self::Unknown => true,
            Self::Bucket(_) => !matches!(source, Kind::Boolean | Kind::Float | Kind::Other),
            Self::Truncate(_) => {
                matches!(source, Kind::Integer | Kind::Decimal { .. } | Kind::String | Kind::Binary)
            }
            Self::Year | Self::Month | Self::Day => source.tick().is_some(),
            Self::Hour => matches!(source, Kind::Timestamp { .. }),
        }
    }

    pub fn result(self, source: Kind) -> Kind {
        match self {
            Self::Identity | Self::Truncate(_) | Self::Void => source,
            Self::Bucket(_) | Self::Year | Self::Month | Self::Hour => Kind::Integer,
            Self::Day => Kind::Date,
            Self::Unknown => Kind::Other,
        }
    }

    /// `None` if the result is not known.
    pub fn apply(self, source: Kind, value: &Scalar) -> Option<Scalar> {
        match (self, value) {
            _ if !self.accepts(source) => None,
            (Self::Identity, _) => Some(value.clone()),
            (Self::Bucket(count), _) => bucket(count, source, value),
            (Self::Truncate(width), Scalar::Integer(n)) => {
                n.checked_sub(n.checked_rem_euclid(i128::from(width))?).map(Scalar::Integer)
            }
            (Self::Truncate(width), Scalar::Bytes(bytes)) => {
                let width = usize::try_from(width).ok()?;
                Some(Scalar::Bytes(if source == Kind::String {
                    std::str::from_utf8(bytes).ok()?.chars().take(width).collect::<String>().into_bytes()
                } else {
                    bytes.iter().take(width).copied().collect()
                }))
            }
            (_, Scalar::Integer(n)) if self.is_temporal() => {
                self.period(n.checked_mul(source.tick()?)?).map(Scalar::Integer)
            }
            _ => None,
        }
    }

    fn period(self, nanos: i128) -> Option<i128> {
        let days = nanos.div_euclid(NANOS_PER_DAY);
        match self {
            Self::Hour => Some(nanos.div_euclid(NANOS_PER_DAY / 24)),
            Self::Day => Some(days),
            Self::Month => {
                date_of(days).map(|date| i128::from(date.year() - 1970) * 12 + i128::from(date.month0()))
            }
            _ => date_of(days).map(|date| i128::from(date.year() - 1970)),
        }
    }
}

/// Every type hashes either as a long or as its bytes.
fn bucket(count: u32, source: Kind, value: &Scalar) -> Option<Scalar> {
    let datum = match (source, value) {
        (Kind::Decimal { .. }, Scalar::Integer(n)) => Datum::binary(shortest(&n.to_be_bytes()).to_vec()),
        (Kind::Timestamp { nanos: true, .. }, Scalar::Integer(n)) => {
            Datum::long(i64::try_from(n.div_euclid(1000)).ok()?)
        }
        (_, Scalar::Integer(n)) => Datum::long(i64::try_from(*n).ok()?),
        (_, Scalar::Bytes(bytes)) => Datum::binary(bytes.iter().copied()),
        (_, Scalar::Float(_)) => return None,
    };
    let function =
        iceberg::transform::create_transform_function(&iceberg::spec::Transform::Bucket(count)).ok()?;
    let result = function.transform_literal(&datum).ok()??;
    match result.literal() {
        PrimitiveLiteral::Int(number) => Some(Scalar::Integer(i128::from(*number))),
        _ => None,
    }
}
