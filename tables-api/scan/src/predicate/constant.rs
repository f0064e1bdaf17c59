//! A predicate's constants, in the type of their column. Unlike a filter's, each has one meaning or is refused.

use std::ops::RangeInclusive;

use super::names::Subject;
use super::tokens::Token;
use crate::filter::one_of;
use crate::literal::{around, decimal, instant, time_of_day};
use crate::prune::Test;
use crate::value::{Kind, NANOS_PER_DAY, Scalar, parse_uuid};

const DATE_SHAPE: &str = "0000-00-00";
/// Down to nanoseconds. Further digits would be dropped silently.
const CLOCK_SHAPE: &str = "00:00:00.000000000";
const NANOS_PER_MICRO: i128 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Boolean,
    Number,
    String,
    Hex,
    Date,
    Time,
    Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Constant<'a> {
    pub form: Form,
    pub token: Token<'a>,
}

/// A constant among the values of a column.
pub(super) struct Placed {
    /// The greatest value that is not above the constant.
    floor: Scalar,
    is_exact: bool,
}

impl Placed {
    pub fn below(self, or_equal: bool) -> Test {
        Test::Below(self.floor, or_equal || !self.is_exact)
    }

    pub fn above(self, or_equal: bool) -> Test {
        Test::Above(self.floor, or_equal && self.is_exact)
    }

    /// No value equals a constant that lies between two.
    pub fn one_of(members: Vec<Self>) -> Test {
        one_of(members.into_iter().filter(|member| member.is_exact).map(|member| member.floor).collect())
    }

    fn exactly(floor: Scalar) -> Self {
        Self { floor, is_exact: true }
    }

    /// From one whole number, or the two beside the constant.
    fn within(range: RangeInclusive<i128>, neighbours: &[Scalar]) -> Option<Self> {
        let (floor, ceiling) = match neighbours {
            [Scalar::Integer(only)] => (*only, *only),
            [Scalar::Integer(a), Scalar::Integer(b)] => (*a.min(b), *a.max(b)),
            _ => return None,
        };
        (range.contains(&floor) && range.contains(&ceiling))
            .then_some(Self { floor: Scalar::Integer(floor), is_exact: floor == ceiling })
    }
}

impl Constant<'_> {
    pub fn place(&self, column: &Subject<'_>) -> Result<Placed, String> {
        self.read(column).ok_or_else(|| {
            let (shown, wanted) = (self.token.shown(), wanted(column.kind));
            format!(
                "{shown} does not fit the {} column {}, which takes {wanted}",
                column.type_name, column.name
            )
        })
    }

    fn read(&self, column: &Subject<'_>) -> Option<Placed> {
        let text = self.token.content();
        let bytes = |bytes: Vec<u8>| Placed::exactly(Scalar::Bytes(bytes));
        match (column.kind, self.form) {
            (Kind::Boolean, Form::Boolean) => {
                Some(Placed::exactly(Scalar::Integer(i128::from(self.token.is("TRUE")))))
            }
            (Kind::Integer, Form::Number | Form::String) => {
                Placed::within(range(column)?, &decimal(&text, 0)?)
            }
            (Kind::Decimal { scale }, Form::Number | Form::String) => {
                Placed::within(range(column)?, &decimal(&text, scale)?)
            }
            (Kind::Float, Form::Number | Form::String) => float(&text, column.type_name).map(Placed::exactly),
            (Kind::Date | Kind::Timestamp { .. }, Form::Date) if shape(&text) != DATE_SHAPE => None,
            (Kind::Date | Kind::Timestamp { .. }, Form::String | Form::Date | Form::Timestamp) => {
                Placed::within(range(column)?, &around(strict_instant(&text)?, column.kind.tick()?))
            }
            (Kind::Time, Form::String | Form::Time) if is_clock(&text) => {
                Placed::within(range(column)?, &around(time_of_day(&text)?, NANOS_PER_MICRO))
            }
            (Kind::String, Form::String) => Some(bytes(text.into_bytes())),
            (Kind::Uuid, Form::String | Form::Hex) => parse_uuid(&text).map(bytes),
            (Kind::Binary, Form::Hex) => {
                let value = hex::decode(text).ok()?;
                let fits =
                    column.type_name == "binary" || column.type_name == format!("fixed[{}]", value.len());
                fits.then(|| bytes(value))
            }
            _ => None,
        }
    }

    pub fn like(&self, column: &Subject<'_>) -> Result<Test, String> {
        if column.kind != Kind::String || self.form != Form::String {
            return Err("LIKE needs a string column and a pattern in single quotes".to_owned());
        }
        let refused = |cause: &str| format!("the LIKE pattern {} {cause}", self.token.shown());
        let pattern = self.token.content();
        let (mut rest, mut plain) = (pattern.chars(), String::new());
        while let Some(next) = rest.next() {
            match next {
                '\\' => match rest.next() {
                    Some(escaped @ ('%' | '_' | '\\')) => plain.push(escaped),
                    _ => return Err(refused("has a backslash that is not followed by %, _ or a backslash")),
                },
                '_' => {
                    return Err(refused(
                        "has the wildcard _, which is not supported: write \\_ for an underscore",
                    ));
                }
                '%' if rest.clone().all(|c| c == '%') => {
                    return Ok(Test::Prefix(Scalar::Bytes(plain.into_bytes())));
                }
                '%' => return Err(refused("has % before its end: only prefix patterns are supported")),
                _ => plain.push(next),
            }
        }
        Ok(one_of(vec![Scalar::Bytes(plain.into_bytes())]))
    }
}

fn wanted(kind: Kind) -> &'static str {
    match kind {
        Kind::Boolean => "TRUE or FALSE",
        Kind::Integer | Kind::Float | Kind::Decimal { .. } => "a number within its range",
        Kind::Date => "a date such as '2024-01-31'",
        Kind::Time => "a time such as '23:59:00'",
        Kind::Timestamp { .. } => "a time within its range, such as '2024-01-31 23:59:00+01:00'",
        Kind::String => "a string in single quotes",
        Kind::Uuid => "a UUID in single quotes",
        Kind::Binary => "bytes such as X'00ff', of a length that it can hold",
        Kind::Other => "no constant",
    }
}

/// The whole numbers that a column can store.
fn range(column: &Subject<'_>) -> Option<RangeInclusive<i128>> {
    Some(match (column.kind, column.type_name) {
        (Kind::Decimal { .. }, name) => {
            let (precision, _) = name.strip_prefix("decimal(")?.split_once(',')?;
            let greatest = 10i128.checked_pow(precision.trim().parse().ok()?)? - 1;
            -greatest..=greatest
        }
        (Kind::Time, _) => 0..=NANOS_PER_DAY / NANOS_PER_MICRO - 1,
        (_, "int" | "date") => i128::from(i32::MIN)..=i128::from(i32::MAX),
        _ => i128::from(i64::MIN)..=i128::from(i64::MAX),
    })
}

/// `None` if rounding would make the number infinite, or zero.
fn float(text: &str, type_name: &str) -> Option<Scalar> {
    let is_zero = decimal(text, 0)? == [Scalar::Integer(0)];
    let value: f64 =
        if type_name == "float" { f64::from(text.parse::<f32>().ok()?) } else { text.parse().ok()? };
    (value.is_finite() && (value == 0.0) == is_zero).then_some(Scalar::Float(value))
}

fn shape(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "0")
}

fn is_clock(text: &str) -> bool {
    text.len() >= "00:00".len() && !text.ends_with([':', '.']) && CLOCK_SHAPE.starts_with(&shape(text))
}

/// chrono alone would read `24-01-31` as the year 24, and ignore whatever follows an offset.
fn strict_instant(text: &str) -> Option<i128> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let (clock, zone) = time.split_at(time.find(['+', '-', 'Z', ' ']).unwrap_or(time.len()));
    let zone = zone.trim_start();
    let offset = match shape(zone).as_str() {
        "" | "Z" | "UTC" => String::new(),
        "+00" | "-00" => format!("{zone}:00"),
        "+0000" | "-0000" | "+00:00" | "-00:00" => zone.to_owned(),
        _ => return None,
    };
    if shape(date) != DATE_SHAPE || !is_clock(clock) {
        return None;
    }
    instant(&format!("{date}T{clock}{offset}"))
}
