//! Decodes one column of one stripe. A column has no entry for a value whose parent is null.

use arrow_schema::DataType;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;

use super::super::avro::builder::{BatchSize, Builder};
use super::super::{malformed, unsupported};
use super::compression::Stream;
use super::runs::{Bits, ByteRuns, Integers, Presence, Sign};
use super::schema::Node;
use super::stripe::Stripe;
use super::time::{Clock, check_calendar};
use crate::Result;

pub(super) struct Column {
    presence: Presence,
    values: Values,
}

enum Values {
    Boolean(Bits),
    Byte(ByteRuns),
    Short(Integers),
    Int(Integers),
    Long(Integers),
    Float(Stream),
    Double(Stream),
    Date {
        days: Integers,
        proleptic: bool,
    },
    Timestamp {
        seconds: Integers,
        nanos: Box<Integers>,
        clock: Clock,
    },
    Decimal {
        digits: Stream,
        scales: Integers,
        scale: i8,
    },
    Bytes {
        lengths: Integers,
        data: Stream,
        padded: bool,
    },
    Dictionary {
        indexes: Integers,
        offsets: Vec<u32>,
        data: Vec<u8>,
        padded: bool,
    },
    Struct(Vec<Column>),
    /// A map is a list of structs.
    List {
        lengths: Integers,
        element: Box<Column>,
    },
}

impl Column {
    pub fn open(node: &Node, stripe: &mut Stripe, proleptic: bool) -> Result<Self> {
        use StreamKind::{Data, Length, Secondary};
        let column = node.columns.start;
        let mut children = Vec::new();
        for child in &node.children {
            children.push(Self::open(child, stripe, proleptic)?);
        }
        let padded = node.kind == Kind::Char;
        let values = match (&node.data_type, stripe.dictionary_size(column)?) {
            (DataType::Utf8 | DataType::Binary, Some(size)) => dictionary(stripe, column, size, padded)?,
            (other, Some(_)) => return Err(unsupported(format!("an ORC dictionary of {other}"))),
            (DataType::Boolean, _) => Values::Boolean(Bits::new(stripe.stream(column, Data))),
            (DataType::Int8, _) => Values::Byte(ByteRuns::new(stripe.stream(column, Data))),
            (DataType::Int16, _) => Values::Short(stripe.integers(column, Data, Sign::Signed)?),
            (DataType::Int32, _) => Values::Int(stripe.integers(column, Data, Sign::Signed)?),
            (DataType::Int64, _) => Values::Long(stripe.integers(column, Data, Sign::Signed)?),
            (DataType::Float32, _) => Values::Float(stripe.stream(column, Data)),
            (DataType::Float64, _) => Values::Double(stripe.stream(column, Data)),
            (DataType::Date32, _) => {
                Values::Date { days: stripe.integers(column, Data, Sign::Signed)?, proleptic }
            }
            (DataType::Timestamp(unit, _), _) => {
                let zone = if node.kind == Kind::TimestampInstant { "UTC" } else { stripe.writer_zone() };
                let clock = Clock::new(zone, *unit, proleptic)?;
                let seconds = stripe.integers(column, Data, Sign::Signed)?;
                let nanos = Box::new(stripe.integers(column, Secondary, Sign::Unsigned)?);
                Values::Timestamp { seconds, nanos, clock }
            }
            (DataType::Decimal128(_, scale), _) => Values::Decimal {
                digits: stripe.stream(column, Data),
                scales: stripe.integers(column, Secondary, Sign::Signed)?,
                scale: *scale,
            },
            (DataType::Utf8 | DataType::Binary, _) => Values::Bytes {
                lengths: stripe.integers(column, Length, Sign::Unsigned)?,
                data: stripe.stream(column, Data),
                padded,
            },
            (DataType::Struct(_), _) => Values::Struct(children),
            (DataType::List(_), _) => Values::List {
                lengths: stripe.integers(column, Length, Sign::Unsigned)?,
                element: Box::new(children.remove(0)),
            },
            (DataType::Map(..), _) => Values::List {
                lengths: stripe.integers(column, Length, Sign::Unsigned)?,
                element: Box::new(Self { presence: Presence::default(), values: Values::Struct(children) }),
            },
            (other, _) => return Err(unsupported(format!("an ORC column of {other}"))),
        };
        Ok(Self { presence: stripe.presence(column), values })
    }

    pub fn append(&mut self, out: &mut Builder, size: &mut BatchSize) -> Result<()> {
        if !self.presence.is_present()? {
            return out.push_null(size);
        }
        match &mut self.values {
            Values::Boolean(bits) => out.push(u8::from(bits.read()?), size),
            Values::Byte(bytes) => out.push(bytes.read()? as i8, size),
            Values::Short(integers) => out.push(integers.narrow::<i16>()?, size),
            Values::Int(integers) => out.push(integers.narrow::<i32>()?, size),
            Values::Long(integers) => out.push(integers.read()?, size),
            Values::Float(data) => out.push(f32::from_le_bytes(data.array()?), size),
            Values::Double(data) => out.push(f64::from_le_bytes(data.array()?), size),
            Values::Date { days, proleptic } => {
                let day = days.narrow::<i32>()?;
                check_calendar(i64::from(day), *proleptic)?;
                out.push(day, size)
            }
            Values::Timestamp { seconds, nanos, clock } => {
                out.push(clock.ticks(seconds.read()?, nanos.read()?)?, size)
            }
            Values::Decimal { digits, scales, scale } => {
                let zigzag = digits.varint()?;
                let unscaled = ((zigzag >> 1) as i128) ^ -((zigzag & 1) as i128);
                let rescaled = rescale(unscaled, scales.narrow()?, *scale)
                    .ok_or_else(|| unsupported("an ORC decimal has no exact value at its column's scale"))?;
                out.push(rescaled, size)
            }
            Values::Bytes { lengths, data, padded } => {
                let length = lengths.narrow::<usize>()?;
                out.push_bytes_with(length, size, |values| {
                    data.pieces(length, |piece| values.extend_from_slice(piece))?;
                    check_padding(&values.as_slice()[values.len() - length..], *padded)
                })
            }
            Values::Dictionary { indexes, offsets, data, padded } => {
                let Some(&[start, end, ..]) = offsets.get(indexes.narrow::<usize>()?..) else {
                    return Err(malformed("an ORC value lies outside its dictionary"));
                };
                let value = &data[start as usize..end as usize];
                check_padding(value, *padded)?;
                out.push_bytes(value, size)
            }
            Values::Struct(members) => {
                for (member, child) in members.iter_mut().zip(&mut out.children) {
                    member.append(child, size)?;
                }
                out.end_struct(size)
            }
            Values::List { lengths, element } => {
                for _ in 0..lengths.narrow::<usize>()? {
                    element.append(&mut out.children[0], size)?;
                }
                out.end_list(size)
            }
        }
    }
}

fn dictionary(stripe: &mut Stripe, column: usize, size: u32, padded: bool) -> Result<Values> {
    stripe.reserve(u64::from(size) * size_of::<u32>() as u64)?;
    let mut lengths = stripe.integers(column, StreamKind::Length, Sign::Unsigned)?;
    let mut offsets = Vec::with_capacity(size as usize + 1);
    offsets.push(0);
    let mut end = 0u32;
    for _ in 0..size {
        let length = lengths.narrow::<u32>()?;
        // The stripe's limit also keeps the sum within 32 bits.
        stripe.reserve(u64::from(length))?;
        end += length;
        offsets.push(end);
    }
    let mut data = Vec::with_capacity(end as usize);
    stripe
        .stream(column, StreamKind::DictionaryData)
        .pieces(end as usize, |piece| data.extend_from_slice(piece))?;
    let indexes = stripe.integers(column, StreamKind::Data, Sign::Unsigned)?;
    Ok(Values::Dictionary { indexes, offsets, data, padded })
}

fn check_padding(value: &[u8], padded: bool) -> Result<()> {
    if padded && value.ends_with(b" ") {
        return Err(unsupported("an ORC char value has padding, which some readers keep and some trim"));
    }
    Ok(())
}

/// Each value has its own scale, since writers drop trailing zeros.
pub(super) fn rescale(unscaled: i128, from: i32, to: i8) -> Option<i128> {
    let to = i32::from(to);
    if from == to || unscaled == 0 {
        return Some(unscaled);
    }
    let factor = 10i128.checked_pow(from.abs_diff(to))?;
    if from < to {
        unscaled.checked_mul(factor)
    } else {
        (unscaled % factor == 0).then_some(unscaled / factor)
    }
}
