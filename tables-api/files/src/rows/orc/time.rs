//! Dates and timestamps as Iceberg's Java readers give them. A value on which readers disagree is refused,
//! since a rewrite would change it for some of them.

use std::ops::Range;

use arrow_array::temporal_conversions::as_datetime_with_timezone;
use arrow_array::timezone::Tz;
use arrow_array::types::TimestampSecondType;
use arrow_schema::TimeUnit;

use super::super::{malformed, unsupported};
use crate::{FileError, Result};

/// Seconds count from the start of 2015 in the writer's zone.
const EPOCH: i64 = 1_420_070_400;
const SECONDS_PER_DAY: i64 = 86_400;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const NANOS_PER_MILLI: i64 = 1_000_000;
/// 15 October 1582.
pub const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1970 to 2037. Outside these years, zone libraries differ on offsets.
const AGREED_ZONE_SECONDS: Range<i64> = 0..2_145_916_800;
/// Iceberg writes the first. A stripe that names no zone is read as if in UTC.
const UTC_NAMES: [&str; 9] = ["UTC", "", "GMT", "Etc/UTC", "Etc/GMT", "UCT", "Etc/UCT", "Universal", "Zulu"];

/// Iceberg labels its files Julian-Gregorian and converts nothing, so such a file's numbers stand. Java
/// readers shift the early dates of a file labelled proleptic, and other readers don't.
pub(super) fn check_calendar(day: i64, proleptic: bool) -> Result<()> {
    if proleptic && day < FIRST_GREGORIAN_DAY {
        return Err(unsupported("a date before 1582-10-15 in an ORC file with the proleptic calendar"));
    }
    Ok(())
}

pub(super) struct Clock {
    /// None for UTC.
    zone: Option<Tz>,
    epoch: i64,
    unit: TimeUnit,
    proleptic: bool,
}

impl Clock {
    pub fn new(zone: &str, unit: TimeUnit, proleptic: bool) -> Result<Self> {
        if UTC_NAMES.contains(&zone) {
            return Ok(Self { zone: None, epoch: EPOCH, unit, proleptic });
        }
        let unknown = || unsupported(format!("the ORC writer's time zone {zone:?}"));
        // Java names a fixed offset as in GMT+08:00, and takes a bare offset for UTC.
        let name = match zone.strip_prefix("GMT") {
            Some(offset) if offset.contains(':') => offset,
            _ if zone.starts_with(['+', '-']) => return Err(unknown()),
            _ => zone,
        };
        let zone: Tz = name.parse().map_err(|_| unknown())?;
        let epoch = EPOCH - offset(zone, EPOCH - offset(zone, EPOCH)?)?;
        Ok(Self { zone: Some(zone), epoch, unit, proleptic })
    }

    /// What the writer's clock showed, in the column's unit since 1970.
    pub fn ticks(&self, stored_seconds: i64, stored_nanos: i64) -> Result<i64> {
        let nanos = nanos(stored_nanos)?;
        let mut seconds = stored_seconds.checked_add(self.epoch).ok_or_else(out_of_range)?;
        // Writers round milliseconds towards zero to get the seconds, which before 1970 is upwards.
        if seconds < 0 && nanos >= NANOS_PER_MILLI {
            seconds = seconds.saturating_sub(1);
        }
        if let Some(zone) = self.zone {
            seconds += offset(zone, seconds)?;
        }
        check_calendar(seconds.div_euclid(SECONDS_PER_DAY), self.proleptic)?;
        let (per_second, fraction) = match self.unit {
            TimeUnit::Nanosecond => (NANOS_PER_SECOND, nanos),
            _ if nanos % 1000 == 0 => (NANOS_PER_SECOND / 1000, nanos / 1000),
            _ => return Err(unsupported("an ORC timestamp has nanoseconds in a column of microseconds")),
        };
        let ticks = i128::from(seconds) * i128::from(per_second) + i128::from(fraction);
        i64::try_from(ticks).map_err(|_| out_of_range())
    }
}

/// The low three bits count the zeros that were dropped, less one.
fn nanos(stored: i64) -> Result<i64> {
    let factor = match (stored & 7) as u32 {
        0 => 1,
        zeros => 10i64.pow(zeros + 1),
    };
    let nanos = (stored >> 3).saturating_mul(factor);
    if nanos.unsigned_abs() >= NANOS_PER_SECOND.unsigned_abs() {
        return Err(malformed("the fraction of an ORC timestamp is a second or more"));
    }
    // The C++ writer stores what it is given, and Iceberg's Java readers take such a value a second early.
    if nanos <= -NANOS_PER_MILLI {
        return Err(unsupported("an ORC timestamp has a negative fraction, on which readers disagree"));
    }
    Ok(nanos)
}

/// Seconds east of UTC at an instant.
fn offset(zone: Tz, seconds: i64) -> Result<i64> {
    let refused = || unsupported("an ORC timestamp outside 1970 to 2037, written in a zone other than UTC");
    if !AGREED_ZONE_SECONDS.contains(&seconds) {
        return Err(refused());
    }
    let time = as_datetime_with_timezone::<TimestampSecondType>(seconds, zone).ok_or_else(refused)?;
    Ok(time.naive_local().and_utc().timestamp() - seconds)
}

fn out_of_range() -> FileError {
    unsupported("an ORC timestamp does not fit 64 bits in its column's unit")
}
