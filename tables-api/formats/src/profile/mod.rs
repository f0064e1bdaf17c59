//! What a column's values say about its type and their spelling.
//!
//! Each value only rules possibilities out, so the answer does not depend on their order.

mod evidence;

use iceberg::spec::PrimitiveType;

use crate::block::{Cells, Kind};
use crate::convert::Style;
use crate::number::{Mark, Number, boolean, special};
use crate::shown;
use crate::time::{MICROS, Moment, Order, time_of_day};
use evidence::{Choice, Doubt, Extent};

const BOOLEAN: u8 = 1;
const NUMBER: u8 = 1 << 1;
const DECIMAL: u8 = 1 << 2;
const DATE: u8 = 1 << 3;
const TIMESTAMP: u8 = 1 << 4;
const TIMESTAMPTZ: u8 = 1 << 5;
const TIME: u8 = 1 << 6;
const BINARY: u8 = 1 << 7;
const MOMENTS: u8 = DATE | TIMESTAMP | TIMESTAMPTZ;

const MARKS: [Mark; 2] = [Mark::Point, Mark::Comma];
const ORDERS: [Order; 2] = [Order::DayFirst, Order::MonthFirst];

#[derive(Clone)]
pub enum Goal {
    /// A new column of an input that has no types.
    Infer,
    Keep(PrimitiveType),
    /// This type, or a wider one if a value is out of its range.
    Widen(PrimitiveType),
    Nested,
}

#[derive(Clone, PartialEq)]
pub struct Reading {
    /// `None` for a nested column, and for a new one that has no value.
    pub primitive: Option<PrimitiveType>,
    pub style: Style,
}

#[derive(Clone)]
pub struct Profile {
    goal: Goal,
    /// What the options settle.
    stated: Style,
    doubts_points: bool,
    has_values: bool,
    /// The types that every value so far fits.
    shapes: u8,
    marks: Choice,
    orders: Choice,
    extents: [Extent; 2],
    precision: u32,
}

impl Profile {
    pub fn new(goal: Goal, stated: Style, doubts_points: bool) -> Self {
        use PrimitiveType as P;
        let shapes = match &goal {
            Goal::Infer => u8::MAX,
            Goal::Keep(primitive) | Goal::Widen(primitive) => match primitive {
                P::Int | P::Long | P::Float | P::Double | P::Decimal { .. } => NUMBER,
                P::Date | P::Timestamp | P::Timestamptz | P::TimestampNs | P::TimestamptzNs => MOMENTS,
                _ => 0,
            },
            Goal::Nested => 0,
        };
        let (marks, orders, extents) = Default::default();
        Self { goal, stated, doubts_points, has_values: false, shapes, marks, orders, extents, precision: 0 }
    }

    /// The type that the column has whatever its values are, short of widening.
    pub fn given_type(&self) -> Option<&PrimitiveType> {
        match &self.goal {
            Goal::Keep(primitive) | Goal::Widen(primitive) => Some(primitive),
            Goal::Infer | Goal::Nested => None,
        }
    }

    /// No value can change the reading any more.
    pub fn is_final(&self) -> bool {
        self.shapes == 0
    }

    /// Whether even a plainly spelled CSV value could change the reading.
    pub fn minds_plain_values(&self, reading: &Reading) -> bool {
        let has_fractions =
            matches!(reading.primitive, Some(PrimitiveType::Double | PrimitiveType::Decimal { .. }));
        let is_mark_open =
            self.doubts_points && self.stated.mark.is_none() && self.marks.is_ruled_out == [false; 2];
        reading.primitive.is_none() || (has_fractions && is_mark_open)
    }

    pub fn observe(&mut self, cells: Cells<'_>, places: &[u64]) {
        for (cell, place) in cells.cells.iter().zip(places) {
            if self.is_final() {
                return;
            }
            let Some(text) = cells.value(*cell) else { continue };
            self.has_values = true;
            if matches!(self.goal, Goal::Infer) {
                let is_trimmed = text.len() < cell.range().len();
                let fits = if is_trimmed && cell.kind == Kind::String {
                    0
                } else {
                    self.shapes_of(cell.kind, text, *place)
                };
                self.shapes &= fits;
            } else if self.shapes == NUMBER {
                self.number(cell.kind, text, *place);
            } else {
                self.moment(text, *place);
            }
        }
    }

    fn shapes_of(&mut self, kind: Kind, text: &str, place: u64) -> u8 {
        match kind {
            Kind::Field | Kind::Literal => {
                // `3:45` is as often a duration.
                let is_time = |text: &str| text.len() > 4 && time_of_day(text).is_some();
                if boolean(text.as_bytes()).is_some() {
                    BOOLEAN
                } else if self.shapes & NUMBER != 0 && self.number(kind, text, place) {
                    NUMBER
                } else if let Some(moment) = self.moment(text, place) {
                    shapes_of_moment(moment)
                } else if is_time(text) {
                    TIME
                } else {
                    0
                }
            }
            Kind::String => Moment::iso(text.as_bytes()).map_or(0, shapes_of_moment),
            Kind::Time => time_of_day(text).map_or(0, |_| TIME),
            Kind::Bytes => BINARY,
            Kind::Decimal(precision) => {
                self.precision = self.precision.max(precision.into());
                if self.number(kind, text, place) { DECIMAL } else { 0 }
            }
            Kind::Absent | Kind::Null | Kind::Nested | Kind::Text => 0,
        }
    }

    /// Returns whether it is a number with either mark.
    fn number(&mut self, kind: Kind, text: &str, place: u64) -> bool {
        if special(text).is_some() {
            self.extents.iter_mut().for_each(|extent| extent.is_not_long = true);
            return true;
        }
        let is_literal = matches!(kind, Kind::Literal | Kind::Decimal(_));
        let unmarked = (!text.contains(['.', ','])).then_some(Mark::Point);
        if let Some(mark) = if is_literal { Some(Mark::Point) } else { self.stated.mark.or(unmarked) } {
            let Some(number) = Number::parse(text, mark) else { return false };
            self.extents.iter_mut().for_each(|extent| extent.cover(&number));
            return true;
        }
        let numbers = MARKS.map(|mark| Number::parse(text, mark));
        let fits = [numbers[0].is_some(), numbers[1].is_some()];
        self.marks.note(fits);
        if fits == [true; 2] && self.marks.doubt.is_none() && (self.doubts_points || text.contains(',')) {
            let question =
                format!("{} has a decimal mark or a thousands mark: set decimal to . or ,", shown(text));
            self.marks.doubt = Some(Doubt { place, question });
        }
        for (extent, number) in self.extents.iter_mut().zip(&numbers) {
            if let Some(number) = number {
                extent.cover(number);
            }
        }
        fits != [false; 2]
    }

    fn moment(&mut self, text: &str, place: u64) -> Option<Moment> {
        if let Some(order) = self.stated.order {
            return Moment::parse(text, order);
        }
        if let Some(moment) = Moment::iso(text.as_bytes()) {
            return Some(moment);
        }
        let [day_first, month_first] = ORDERS.map(|order| Moment::parse(text, order));
        self.orders.note([day_first.is_some(), month_first.is_some()]);
        if day_first.zip(month_first).is_some_and(|(one, other)| one != other) && self.orders.doubt.is_none()
        {
            let question =
                format!("{} has the day or the month first: set date_order to dmy or mdy", shown(text));
            self.orders.doubt = Some(Doubt { place, question });
        }
        day_first.or(month_first)
    }

    pub fn reading(&self) -> Result<Reading, Doubt> {
        use PrimitiveType as P;
        let is_new = matches!(self.goal, Goal::Infer);
        if is_new && !self.has_values {
            return Ok(Reading { primitive: None, style: self.stated });
        }
        let (mut style, mut shapes, mut extent) = (self.stated, self.shapes, self.extents[0]);
        if is_new && (self.marks.is_conflict() || self.orders.is_conflict()) {
            shapes = 0;
        }
        let is_text_anyway =
            is_new && self.extents.iter().all(|extent| extent.is_not_long && extent.is_not_double);
        if shapes & NUMBER != 0 && !is_text_anyway {
            let picked = self.marks.pick()?;
            style.mark = style.mark.or(Some(MARKS[picked]));
            extent = self.extents[picked];
        }
        if shapes & MOMENTS != 0 {
            style.order = style.order.or(Some(ORDERS[self.orders.pick()?]));
        }
        let primitive = match &self.goal {
            Goal::Nested => return Ok(Reading { primitive: None, style }),
            Goal::Widen(P::Int) if extent.exceeds_int => P::Long,
            Goal::Widen(P::Float) if extent.exceeds_float => P::Double,
            Goal::Widen(P::Decimal { precision, scale }) => {
                P::Decimal { precision: (extent.whole_digits + scale).min(38).max(*precision), scale: *scale }
            }
            Goal::Keep(primitive) | Goal::Widen(primitive) => primitive.clone(),
            Goal::Infer => self.inferred(shapes, extent),
        };
        let style = if primitive == P::String { self.stated } else { style };
        Ok(Reading { primitive: Some(primitive), style })
    }

    fn inferred(&self, shapes: u8, extent: Extent) -> PrimitiveType {
        use PrimitiveType as P;
        let precision = self.precision.max(extent.whole_digits + extent.scale);
        match shapes {
            BOOLEAN => P::Boolean,
            NUMBER if !extent.is_not_long => P::Long,
            NUMBER if !extent.is_not_double => P::Double,
            DECIMAL if precision <= 38 => P::Decimal { precision, scale: extent.scale },
            _ if shapes & DATE != 0 => P::Date,
            TIMESTAMP => P::Timestamp,
            TIMESTAMPTZ => P::Timestamptz,
            TIME => P::Time,
            BINARY => P::Binary,
            _ => P::String,
        }
    }
}

fn shapes_of_moment(moment: Moment) -> u8 {
    match (moment.time, moment.offset) {
        (None, _) => DATE | TIMESTAMP,
        _ if moment.ticks(MICROS).is_none() => 0,
        (_, None) => TIMESTAMP,
        (_, Some(_)) => TIMESTAMPTZ,
    }
}
