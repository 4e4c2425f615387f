//! Time zones and calendar units, for the date functions.

use cladedb_index::{Error, Result, ValueRef};
use jiff::civil::{self, DateTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};

use crate::query::operand::{make_invalid_argument, make_operand_error, string_operand};

/// The local time from which `$dateTrunc` counts its bins. It is a Saturday.
const EPOCH: DateTime = civil::datetime(2000, 1, 1, 0, 0, 0, 0);
const WEEKDAYS_FROM_EPOCH: [&str; 7] =
    ["saturday", "sunday", "monday", "tuesday", "wednesday", "thursday", "friday"];

/// A unit, as a multiple of one of the three that do not convert into each other.
#[derive(Clone, Copy)]
pub(super) enum DateUnit {
    Milliseconds(i64),
    Days(i64),
    Months(i64),
}

const UNITS: [(&str, DateUnit); 9] = [
    ("millisecond", DateUnit::Milliseconds(1)),
    ("second", DateUnit::Milliseconds(1000)),
    ("minute", DateUnit::Milliseconds(60_000)),
    ("hour", DateUnit::Milliseconds(3_600_000)),
    ("day", DateUnit::Days(1)),
    ("week", DateUnit::Days(7)),
    ("month", DateUnit::Months(1)),
    ("quarter", DateUnit::Months(3)),
    ("year", DateUnit::Months(12)),
];

impl DateUnit {
    pub fn parse(name: &str, unit: ValueRef<'_>) -> Result<Self> {
        let known = UNITS.iter().find(|(known, _)| unit.as_str() == Some(known));
        known.map(|(_, unit)| *unit).ok_or_else(|| {
            make_operand_error(name, &format!("one of the units {:?}", UNITS.map(|it| it.0)), unit)
        })
    }

    /// Adds `amount` units to `millis`. Days and months keep the local time of day.
    pub fn add_to(self, millis: i64, amount: i64, zone: &TimeZone) -> Option<i64> {
        let span = match self {
            Self::Milliseconds(size) => return millis.checked_add(amount.checked_mul(size)?),
            Self::Days(size) => Span::new().try_days(amount.checked_mul(size)?),
            Self::Months(size) => Span::new().try_months(amount.checked_mul(size)?),
        };
        let start = Timestamp::from_millisecond(millis).ok()?.to_zoned_datetime(zone.clone());
        Some(start.checked_add(span.ok()?).ok()?.timestamp().as_millisecond())
    }

    /// Returns the number of unit boundaries between [`EPOCH`] and `millis`. `week_start` is the
    /// result of [`parse_week_start`].
    pub fn count_boundaries(self, millis: i64, zone: &TimeZone, week_start: i64) -> Option<i64> {
        Some(match self {
            Self::Milliseconds(size) => {
                millis.checked_sub(find_epoch_millis(zone)?)?.div_euclid(size)
            }
            Self::Days(size) => {
                let hours =
                    convert_to_local(millis, zone)?.date().duration_since(EPOCH.date()).as_hours();
                (hours / 24 - week_start % size).div_euclid(size)
            }
            Self::Months(size) => {
                let local = convert_to_local(millis, zone)?;
                (i64::from(local.year() - EPOCH.year()) * 12 + i64::from(local.month() - 1))
                    .div_euclid(size)
            }
        })
    }

    /// Returns the start of the bin of `bin_size` units that contains `millis`.
    pub fn truncate(
        self,
        millis: i64,
        bin_size: i64,
        zone: &TimeZone,
        week_start: i64,
    ) -> Option<i64> {
        let count = self.count_boundaries(millis, zone, week_start)?;
        let count = count.checked_sub(count.rem_euclid(bin_size))?;
        match self {
            Self::Days(size) => {
                let days = count.checked_mul(size)?.checked_add(week_start % size)?;
                Self::Days(1).add_to(find_epoch_millis(zone)?, days, zone)
            }
            _ => self.add_to(find_epoch_millis(zone)?, count, zone),
        }
    }
}

fn find_epoch_millis(zone: &TimeZone) -> Option<i64> {
    zone.to_timestamp(EPOCH).ok().map(Timestamp::as_millisecond)
}

pub(super) fn convert_to_local(millis: i64, zone: &TimeZone) -> Option<DateTime> {
    Timestamp::from_millisecond(millis).ok().map(|timestamp| zone.to_datetime(timestamp))
}

/// Returns the milliseconds of a date, or of the creation time of an object id.
pub(super) fn convert_to_millis(name: &str, value: ValueRef<'_>) -> Result<i64> {
    let date = value.as_datetime().or_else(|| Some(value.as_object_id()?.timestamp()));
    date.map(bson::DateTime::timestamp_millis)
        .ok_or_else(|| make_operand_error(name, "a date", value))
}

/// Parses an IANA name, or an offset such as `+05:30`, `-0800` or `+01`. The default is UTC.
pub(super) fn parse_time_zone(name: &str, zone: Option<ValueRef<'_>>) -> Result<TimeZone> {
    let Some(zone) = zone else { return Ok(TimeZone::UTC) };
    let text = string_operand(name, zone)?;
    let parse_offset = || {
        let digits = text.strip_prefix(['+', '-'])?.replacen(':', "", 1);
        let number = digits.parse::<u16>().ok().map(i32::from)?;
        let minutes = match digits.len() {
            2 => number * 60,
            4 if number % 100 < 60 => number / 100 * 60 + number % 100,
            _ => return None,
        };
        Offset::from_seconds(minutes * if text.starts_with('-') { -60 } else { 60 }).ok()
    };
    let parsed = parse_offset().map(TimeZone::fixed).or_else(|| TimeZone::get(text).ok());
    parsed.ok_or_else(|| make_operand_error(name, "a known time zone or an offset", zone))
}

/// Returns the days from [`EPOCH`] to the first start of a week. The default is Sunday.
pub(super) fn parse_week_start(name: &str, weekday: Option<ValueRef<'_>>) -> Result<i64> {
    let Some(weekday) = weekday else { return Ok(1) };
    let text = string_operand(name, weekday)?.to_ascii_lowercase();
    let index = WEEKDAYS_FROM_EPOCH.iter().position(|known| *known == text || known[..3] == text);
    index.map(|it| it as i64).ok_or_else(|| make_operand_error(name, "a day of the week", weekday))
}

#[cold]
pub(super) fn make_range_error(name: &str) -> Error {
    make_invalid_argument(format!("{name} needs dates within the years -9999 to 9999"))
}
