//! The fiscal year, quarter, month or week of a day.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};
use nunatak_transform::{Date, Text};

/// 1970-01-01, where 0001-01-01 is day 1.
const EPOCH: i32 = 719_163;

enum Unit {
    Year,
    Quarter,
    Month,
    Week,
}

pub fn fiscal_period(day: Date, first_month: i32, unit: &str) -> Result<Option<Text<10>>, &'static str> {
    if !(1..=12).contains(&first_month) {
        return Err("the first month must be from 1 to 12");
    }
    let unit = match unit {
        "year" => Unit::Year,
        "quarter" => Unit::Quarter,
        "month" => Unit::Month,
        "week" => Unit::Week,
        _ => return Err("the unit must be 'year', 'quarter', 'month' or 'week'"),
    };
    Ok(label(day, first_month as u32, unit))
}

fn label(day: Date, first_month: u32, unit: Unit) -> Option<Text<10>> {
    let day = NaiveDate::from_num_days_from_ce_opt(day.0.checked_add(EPOCH)?)?;
    let starts_in = day.year() - i32::from(day.month() < first_month);
    let ends_in = starts_in + i32::from(first_month > 1);
    // With four digits, labels sort in the order of time.
    if !(1..=9999).contains(&ends_in) {
        return None;
    }
    let months = (day.month() + 12 - first_month) % 12;
    let mut label = Text::default();
    let written = match unit {
        Unit::Year => write!(label, "FY{ends_in:04}"),
        Unit::Quarter => write!(label, "FY{ends_in:04}-Q{}", months / 3 + 1),
        Unit::Month => write!(label, "FY{ends_in:04}-M{:02}", months + 1),
        Unit::Week => {
            let start = NaiveDate::from_ymd_opt(starts_in, first_month, 1)?;
            let days = day.num_days_from_ce() - start.num_days_from_ce();
            write!(label, "FY{ends_in:04}-W{:02}", days / 7 + 1)
        }
    };
    written.is_ok().then_some(label)
}

nunatak_transform::export! {
    fiscal_period(day, first_month, unit),
    description: "The fiscal 'year', 'quarter', 'month' or 'week' of a day",
    vectors: [
        ("2024-09-30", 10, "quarter") => "FY2024-Q4",
        ("2024-10-01", 10, "quarter") => "FY2025-Q1",
        ("2024-02-29", 4, "month") => "FY2024-M11",
        ("2024-12-31", 1, "week") => "FY2024-W53",
        ("1969-12-31", 7, "year") => "FY1970",
        ("9999-12-31", 7, "year") => null,
    ],
}
