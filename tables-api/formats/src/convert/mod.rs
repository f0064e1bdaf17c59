//! Text into a column's type. A value that would change on the way is refused.

mod nested;
mod plain;

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array, new_null_array,
};
use arrow_schema::DataType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use iceberg::spec::{PrimitiveType, Type};
use uuid::Uuid;

use crate::block::{Cells, Kind};
use crate::draft::type_name;
use crate::number::{Mark, Number, flag, special};
use crate::shown;
use crate::time::{MICROS, Moment, NANOS, Order, time_of_day};

/// How to read what can be read in two ways. Where it is `None`, such a value is refused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Style {
    pub mark: Option<Mark>,
    pub order: Option<Order>,
}

impl Style {
    fn number(self, kind: Kind, text: &str) -> Option<Number<'_>> {
        match (kind, self.mark) {
            (Kind::Literal | Kind::Decimal(_), _) | (_, None) => {
                Number::parse(text, Mark::Point).filter(|number| !number.is_grouped)
            }
            (_, Some(mark)) => Number::parse(text, mark),
        }
    }

    fn moment(self, text: &str) -> Option<Moment> {
        match self.order {
            Some(order) => Moment::parse(text, order),
            None => Moment::parse(text, Order::DayFirst)
                .filter(|moment| Moment::parse(text, Order::MonthFirst) == Some(*moment)),
        }
    }
}

/// A value that cannot be stored.
pub struct Fault {
    pub row: usize,
    /// From the column down to the member: `.address.city`.
    pub path: String,
    pub reason: String,
}

impl Fault {
    fn new(row: usize, reason: String) -> Self {
        Self { row, path: String::new(), reason }
    }

    fn unsupported(row: usize) -> Self {
        Self::new(row, "values cannot be loaded into its type".to_owned())
    }
}

/// The column at full speed, if every value is spelled plainly.
pub fn convert_plain(cells: Cells<'_>, target: &Type, style: Style) -> Option<ArrayRef> {
    let Type::Primitive(primitive) = target else { return None };
    plain::column(cells, primitive, style.mark.unwrap_or(Mark::Point))
}

/// `memory` is the Arrow type that the table's files give `target`.
pub fn convert(cells: Cells<'_>, target: &Type, memory: &DataType, style: Style) -> Result<ArrayRef, Fault> {
    if let Some(array) = convert_plain(cells, target, style) {
        return Ok(array);
    }
    match (target, memory) {
        (Type::Primitive(primitive), _) => primitives(cells, primitive, memory, style),
        (Type::Struct(members), DataType::Struct(fields)) => nested::structs(cells, members, fields, style),
        (Type::List(list), DataType::List(field)) => nested::lists(cells, &list.element_field, field, style),
        (Type::Map(map), DataType::Map(field, _)) => nested::maps(cells, map, field, style),
        _ => match cells.cells.iter().position(|cell| cells.value(*cell).is_some()) {
            Some(row) => Err(Fault::unsupported(row)),
            None => Ok(new_null_array(memory, cells.cells.len())),
        },
    }
}

fn parse_all<T>(
    cells: Cells<'_>,
    target: &PrimitiveType,
    parse: impl Fn(Kind, &str) -> Option<T>,
) -> Result<Vec<Option<T>>, Fault> {
    let takes_bytes = matches!(target, PrimitiveType::Binary | PrimitiveType::Fixed(_) | PrimitiveType::Uuid);
    let mut values = Vec::with_capacity(cells.cells.len());
    for (row, cell) in cells.cells.iter().enumerate() {
        let Some(text) = cells.value(*cell) else {
            values.push(None);
            continue;
        };
        let is_suited = match cell.kind {
            Kind::Bytes => takes_bytes,
            Kind::Literal => !takes_bytes,
            _ => true,
        };
        let Some(value) = parse(cell.kind, text).filter(|_| is_suited) else {
            return Err(Fault::new(
                row,
                format!("{} does not fit the type {}", shown(text), type_name(target)),
            ));
        };
        values.push(Some(value));
    }
    Ok(values)
}

fn primitives(
    cells: Cells<'_>,
    target: &PrimitiveType,
    memory: &DataType,
    style: Style,
) -> Result<ArrayRef, Fault> {
    use PrimitiveType as P;
    let longs =
        |parse: &dyn Fn(Kind, &str) -> Option<i64>| parse_all(cells, target, parse).map(Int64Array::from);
    let fixed = |length: usize,
                 parse: &dyn Fn(&str) -> Option<Vec<u8>>|
     -> Result<FixedSizeBinaryArray, Fault> {
        let values = parse_all(cells, target, |_, text| parse(text).filter(|bytes| bytes.len() == length))?;
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), length as i32)
            .map_err(|error| Fault::new(0, error.to_string()))
    };
    let array: ArrayRef = match target {
        P::Boolean => Arc::new(BooleanArray::from(parse_all(cells, target, |_, text| flag(text))?)),
        P::Int => Arc::new(Int32Array::from(parse_all(cells, target, |kind, text| {
            i32::try_from(style.number(kind, text)?.long()?).ok()
        })?)),
        P::Long => Arc::new(longs(&|kind, text| style.number(kind, text)?.long())?),
        P::Float => Arc::new(Float32Array::from(parse_all(cells, target, |kind, text| {
            special(text).or_else(|| style.number(kind, text)?.floating::<f32>())
        })?)),
        P::Double => Arc::new(Float64Array::from(parse_all(cells, target, |kind, text| {
            special(text).map(f64::from).or_else(|| style.number(kind, text)?.floating::<f64>())
        })?)),
        P::Decimal { precision, scale } => {
            let bound = 10u128.saturating_pow(*precision);
            let values = parse_all(cells, target, |kind, text| {
                style.number(kind, text)?.scaled(*scale).filter(|value| value.unsigned_abs() < bound)
            })?;
            Arc::new(Decimal128Array::from(values).with_data_type(memory.clone()))
        }
        P::Date => {
            Arc::new(Date32Array::from(parse_all(cells, target, |_, text| style.moment(text)?.date())?))
        }
        P::Time => Arc::new(longs(&|_, text| time_of_day(text))?),
        P::Timestamp | P::Timestamptz => Arc::new(longs(&|_, text| style.moment(text)?.ticks(MICROS))?),
        P::TimestampNs | P::TimestamptzNs => Arc::new(longs(&|_, text| style.moment(text)?.ticks(NANOS))?),
        P::Uuid => Arc::new(fixed(16, &|text| {
            Uuid::try_parse(text).ok().map(|uuid| uuid.as_bytes().to_vec()).or_else(|| from_base64(text))
        })?),
        P::Fixed(length) => Arc::new(fixed(*length as usize, &from_base64)?),
        P::Binary => {
            let values = parse_all(cells, target, |_, text| from_base64(text))?;
            Arc::new(values.into_iter().collect::<BinaryArray>())
        }
        // Any text is a plain string.
        P::String => return Err(Fault::unsupported(0)),
    };
    Ok(array)
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}
