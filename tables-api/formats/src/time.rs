//! Dates and times as people spell them.

use chrono::{Datelike, NaiveDate};

pub const MICROS: i64 = 1_000_000;
pub const NANOS: i64 = 1_000_000_000;
const DAYS_BEFORE_EPOCH: i32 = 719_163;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// How to read `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970.
    pub day: i32,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    /// Seconds ahead of UTC.
    pub offset: Option<i64>,
}

impl Moment {
    /// `2024-01-31`, with or without a time and a zone.
    pub fn iso(text: &[u8]) -> Option<Self> {
        let (date, rest) = text.split_at_checked(10)?;
        Scan(rest).after_date(iso_day(date)?)
    }

    pub fn parse(text: &str, order: Order) -> Option<Self> {
        Self::iso(text.as_bytes()).or_else(|| {
            let mut scan = Scan(text.as_bytes());
            let day = scan.date(order)?;
            scan.after_date(day)
        })
    }

    /// The day, unless it has a time that would be lost.
    pub fn date(self) -> Option<i32> {
        (self.time.unwrap_or(0) == 0 && self.offset.unwrap_or(0) == 0).then_some(self.day)
    }

    /// Ticks since 1970 in UTC, unless it falls between two.
    #[inline]
    pub fn ticks(self, per_second: i64) -> Option<i64> {
        let seconds = i64::from(self.day) * 86_400 - self.offset.unwrap_or(0);
        seconds.checked_mul(per_second)?.checked_add(rescale(self.time.unwrap_or(0), NANOS, per_second)?)
    }
}

/// The same time in another number of ticks per second, if it has an exact value there.
#[inline]
pub fn rescale(ticks: i64, from: i64, to: i64) -> Option<i64> {
    if from <= to {
        return ticks.checked_mul(to / from);
    }
    (ticks % (from / to) == 0).then_some(ticks / (from / to))
}

#[inline]
pub fn iso_day(text: &[u8]) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    day_of(value_of(&[a, b, c, d])?, value_of(&[e, f])?, value_of(&[g, h])?)
}

/// A time of day, in microseconds.
pub fn time_of_day(text: &str) -> Option<i64> {
    let mut scan = Scan(text.as_bytes());
    let nanos = scan.clock()?;
    rescale(nanos, NANOS, MICROS).filter(|_| scan.0.is_empty())
}

fn day_of(year: u32, month: u32, day: u32) -> Option<i32> {
    Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.num_days_from_ce() - DAYS_BEFORE_EPOCH)
}

/// Of nine digits at most.
#[inline]
fn value_of(digits: &[u8]) -> Option<u32> {
    digits
        .iter()
        .try_fold(0, |value: u32, byte| byte.is_ascii_digit().then(|| value * 10 + u32::from(byte - b'0')))
}

#[derive(Clone, Copy)]
enum Part {
    /// A day or a month.
    Short(u32),
    Year(u32),
    Month(u32),
}

#[derive(Clone, Copy)]
struct Scan<'a>(&'a [u8]);

impl<'a> Scan<'a> {
    fn run(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (run, rest) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        self.0 = rest;
        run
    }

    fn eat(&mut self, wanted: u8) -> bool {
        let is_next = self.0.first() == Some(&wanted);
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    fn pair(&mut self) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(2)?;
        self.0 = rest;
        value_of(digits).map(i64::from)
    }

    fn part(&mut self) -> Option<Part> {
        let digits = self.run(u8::is_ascii_digit);
        match digits.len() {
            0 => {
                let word = self.run(u8::is_ascii_alphabetic);
                let is_named = |month: &&str| {
                    month.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
                };
                let month = MONTHS.iter().position(is_named).filter(|_| word.len() >= 3)?;
                Some(Part::Month(month as u32 + 1))
            }
            1 | 2 => value_of(digits).map(Part::Short),
            4 => value_of(digits).map(Part::Year),
            _ => None,
        }
    }

    fn date(&mut self, order: Order) -> Option<i32> {
        use Part::{Month, Short, Year};
        let is_gap = |byte: &u8| b" ,./-".contains(byte);
        let (first, gap) = (self.part()?, self.run(is_gap));
        let (second, next_gap) = (self.part()?, self.run(is_gap));
        let is_even = gap == next_gap && matches!(gap, [b'.' | b'/' | b'-'] | [b'.', b' ']);
        match (first, second, self.part()?) {
            (Short(day), Month(month), Year(year))
            | (Month(month), Short(day), Year(year))
            | (Year(year), Month(month), Short(day)) => day_of(year, month, day),
            _ if !is_even => None,
            (Year(year), Short(month), Short(day)) => day_of(year, month, day),
            (Short(day), Short(month), Year(year)) if order == Order::DayFirst => day_of(year, month, day),
            (Short(month), Short(day), Year(year)) => day_of(year, month, day),
            _ => None,
        }
    }

    fn after_date(mut self, day: i32) -> Option<Moment> {
        if self.0.is_empty() {
            return Some(Moment { day, time: None, offset: None });
        }
        self.eat(b',');
        if !(self.eat(b'T') || self.eat(b' ') || self.eat(b't')) {
            return None;
        }
        let time = Some(self.clock()?);
        let offset = if self.0.is_empty() { None } else { Some(self.offset()?) };
        self.0.is_empty().then_some(Moment { day, time, offset })
    }

    fn clock(&mut self) -> Option<i64> {
        let digits = self.run(u8::is_ascii_digit);
        if !(1..=2).contains(&digits.len()) || !self.eat(b':') {
            return None;
        }
        let (mut hour, minute) = (i64::from(value_of(digits)?), self.pair()?);
        let (mut second, mut nanos) = (0, 0);
        if self.eat(b':') {
            second = self.pair()?;
            if self.eat(b'.') || self.eat(b',') {
                let digits = self.run(u8::is_ascii_digit);
                if !(1..=9).contains(&digits.len()) {
                    return None;
                }
                nanos = i64::from(value_of(digits)?) * 10i64.pow(9 - digits.len() as u32);
            }
        }
        let mut ahead = *self;
        ahead.eat(b' ');
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = ahead.0 {
            if !(1..=12).contains(&hour) {
                return None;
            }
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest;
        }
        (hour < 24 && minute < 60 && second < 60)
            .then_some(((hour * 60 + minute) * 60 + second) * NANOS + nanos)
    }

    fn offset(&mut self) -> Option<i64> {
        self.eat(b' ');
        match self.run(u8::is_ascii_alphabetic) {
            b"Z" | b"z" | b"UTC" | b"GMT" if self.0.is_empty() => return Some(0),
            b"" | b"UTC" | b"GMT" => {}
            _ => return None,
        }
        let is_behind = self.eat(b'-');
        if !is_behind && !self.eat(b'+') {
            return None;
        }
        let hours = self.pair()?;
        let minutes = if self.eat(b':') || !self.0.is_empty() { self.pair()? } else { 0 };
        let seconds = (hours * 60 + minutes) * 60;
        (hours < 24 && minutes < 60).then_some(if is_behind { -seconds } else { seconds })
    }
}
