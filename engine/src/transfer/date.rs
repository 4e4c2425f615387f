//! Parses dates in text, by trying `strptime` formats with `jiff`.

use bson::DateTime;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;

/// The order of day and month in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// The first of February.
    DayFirst,
    /// The second of January.
    MonthFirst,
}

#[derive(Debug, PartialEq)]
pub(super) enum DateError {
    /// The result depends on the [`DateOrder`].
    Ambiguous,
    Invalid,
}

const SEPARATORS: [char; 5] = ['-', '/', '.', ' ', ','];
// The date formats apply after the separators have been replaced by spaces.
const YEAR_FIRST_FORMATS: &[&str] = &["%Y %m %d", "%Y %B %d", "%Y %b %d"];
const MONTH_NAME_FORMATS: &[&str] =
    &["%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d %B %y", "%d %b %y"];
const TIME_FORMATS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S%.f"];
const OFFSET_FORMATS: &[&str] = &["%:z", "%z", "%:::z"];

/// Parses a date with an optional time. A time without an offset is in UTC, and a two-digit year
/// is in 1969 to 2068.
pub(super) fn parse_date(text: &str, order: Option<DateOrder>) -> Result<DateTime, DateError> {
    let first_length = text.find(SEPARATORS).unwrap_or(text.len());
    let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
    if digit_count == 8 {
        return parse_with_formats(text, &["%Y%m%d"], 0).ok_or(DateError::Invalid);
    }
    let (second, rest) = text[first_length..]
        .trim_start_matches(SEPARATORS)
        .split_once(SEPARATORS)
        .ok_or(DateError::Invalid)?;
    let rest = rest.trim_start();
    let normalized = [&text[..first_length], second, rest].join(" ").replace("Sept ", "Sep ");
    if digit_count == 4 {
        return parse_with_formats(&normalized, YEAR_FIRST_FORMATS, 0).ok_or(DateError::Invalid);
    }
    let parse = |formats: &[&str]| parse_with_formats(&normalized, formats, 1000);
    if digit_count == 0 || second.starts_with(char::is_alphabetic) {
        return parse(MONTH_NAME_FORMATS).ok_or(DateError::Invalid);
    }
    let parse_day_first = || parse(&["%d %m %Y", "%d %m %y"]);
    let parse_month_first = || parse(&["%m %d %Y", "%m %d %y"]);
    let is_dotted = text[first_length..].starts_with('.');
    let has_full_year = rest.bytes().take_while(u8::is_ascii_digit).count() == 4;
    let date = match order {
        _ if digit_count > 2 => None,
        Some(DateOrder::DayFirst) => parse_day_first(),
        Some(DateOrder::MonthFirst) => parse_month_first(),
        None if is_dotted => parse_day_first().filter(|_| has_full_year),
        None => match (parse_day_first(), parse_month_first()) {
            (None, None) => None,
            (Some(first), Some(second)) if first != second => return Err(DateError::Ambiguous),
            // The two-digit year might also be the first part.
            _ if !has_full_year => return Err(DateError::Ambiguous),
            (first, second) => first.or(second),
        },
    };
    date.ok_or(DateError::Invalid)
}

/// `%Y` also matches a shorter year, which `min_year` excludes.
fn parse_with_formats(text: &str, formats: &[&str], min_year: i16) -> Option<DateTime> {
    formats.iter().find_map(|format| {
        let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let date = fields.to_date().ok().filter(|date| date.year() >= min_year)?;
        let (time, offset_seconds) = parse_time(text.get(length..)?)?;
        // `jiff::Timestamp` ends before 9999-12-31, which is a common sentinel.
        let epoch = Date::constant(1970, 1, 1).to_datetime(Time::midnight());
        let nanoseconds = date.to_datetime(time).duration_since(epoch).as_nanos();
        let milliseconds = nanoseconds.div_euclid(1_000_000) as i64;
        Some(DateTime::from_millis(milliseconds - i64::from(offset_seconds) * 1000))
    })
}

/// Parses the text after a date as a time and an offset from UTC in seconds.
fn parse_time(text: &str) -> Option<(Time, i32)> {
    if text.is_empty() {
        return Some((Time::midnight(), 0));
    }
    let text = text.strip_prefix(['T', 't', ' ', ','])?.trim_start().replace('\u{202f}', " ");
    TIME_FORMATS.iter().find_map(|format| {
        let (fields, length) = BrokenDownTime::parse_prefix(format, &text).ok()?;
        Some((fields.to_time().ok()?, parse_offset(text.get(length..)?.trim_start())?))
    })
}

fn parse_offset(text: &str) -> Option<i32> {
    match text.trim_prefix("UTC").trim_prefix("GMT") {
        "" | "Z" | "z" => Some(0),
        text => OFFSET_FORMATS
            .iter()
            .find_map(|format| Some(BrokenDownTime::parse(format, text).ok()?.offset()?.seconds())),
    }
}
