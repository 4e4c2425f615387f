//! Functions of dates.

use cladedb_index::ValueRef;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::calendar::{
    DateUnit, convert_to_local, convert_to_millis, make_range_error, parse_time_zone,
    parse_week_start,
};
use super::function::{
    Function, FunctionArguments, FunctionResult, NULL_RESULT, define_function,
    define_strict_function, get_option, iterate_values, return_value,
};
use crate::query::expression::computed::Computed;
use crate::query::operand::{
    is_nullish, make_invalid_argument, make_operand_error, string_operand, whole_operand,
};
use crate::query::output::check_size;

pub(super) static FUNCTIONS: &[Function] = &[
    define_part("$year", |name, arguments| get_part(name, arguments, |it| it.year())),
    define_part("$month", |name, arguments| get_part(name, arguments, |it| it.month().into())),
    define_part("$dayOfMonth", |name, arguments| get_part(name, arguments, |it| it.day().into())),
    define_part("$dayOfYear", |name, arguments| get_part(name, arguments, |it| it.day_of_year())),
    define_part("$dayOfWeek", |name, arguments| {
        get_part(name, arguments, |it| it.weekday().to_sunday_one_offset().into())
    }),
    define_part("$isoDayOfWeek", |name, arguments| {
        get_part(name, arguments, |it| it.weekday().to_monday_one_offset().into())
    }),
    define_part("$isoWeek", |name, arguments| {
        get_part(name, arguments, |it| it.iso_week_date().week().into())
    }),
    define_part("$isoWeekYear", |name, arguments| {
        get_part(name, arguments, |it| it.iso_week_date().year())
    }),
    define_part("$week", |name, arguments| {
        get_part(name, arguments, |it| {
            (it.day_of_year() + 7 - i16::from(it.weekday().to_sunday_one_offset())) / 7
        })
    }),
    define_part("$hour", |name, arguments| get_part(name, arguments, |it| it.hour().into())),
    define_part("$minute", |name, arguments| get_part(name, arguments, |it| it.minute().into())),
    define_part("$second", |name, arguments| get_part(name, arguments, |it| it.second().into())),
    define_part("$millisecond", |name, arguments| get_part(name, arguments, |it| it.millisecond())),
    define_function("$dateToString", 1..=4, format_date)
        .with_options(&["date", "format", "timezone", "onNull"]),
    define_strict_function("$dateTrunc", 2..=5, truncate_date).with_options(&[
        "date",
        "unit",
        "binSize",
        "timezone",
        "startOfWeek",
    ]),
    define_strict_function("$dateAdd", 3..=4, |name, it| add_to_date(name, it, 1))
        .with_options(SHIFT_OPTIONS),
    define_strict_function("$dateSubtract", 3..=4, |name, it| add_to_date(name, it, -1))
        .with_options(SHIFT_OPTIONS),
    define_strict_function("$dateDiff", 3..=5, subtract_dates).with_options(&[
        "startDate",
        "endDate",
        "unit",
        "timezone",
        "startOfWeek",
    ]),
];

const SHIFT_OPTIONS: &[&str] = &["startDate", "unit", "amount", "timezone"];

const fn define_part(
    name: &'static str,
    body: fn(&str, FunctionArguments<'_>) -> FunctionResult,
) -> Function {
    define_strict_function(name, 1..=2, body).with_options(&["date", "timezone"])
}

fn get_part(
    name: &str,
    arguments: FunctionArguments<'_>,
    select: fn(civil::DateTime) -> i16,
) -> FunctionResult {
    let zone = parse_time_zone(name, get_option(arguments, 1))?;
    let local = convert_to_local(convert_to_millis(name, arguments[0].or_null())?, &zone);
    return_value(i32::from(select(local.ok_or_else(|| make_range_error(name))?)))
}

fn return_date(name: &str, millis: Option<i64>) -> FunctionResult {
    return_value(bson::DateTime::from_millis(millis.ok_or_else(|| make_range_error(name))?))
}

fn truncate_date(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let millis = convert_to_millis(name, arguments[0].or_null())?;
    let unit = DateUnit::parse(name, arguments[1].or_null())?;
    let bin_size = get_option(arguments, 2).map_or(Ok(1), |size| {
        let positive = size.as_whole().filter(|size| *size > 0);
        positive.ok_or_else(|| make_operand_error(name, "a positive whole binSize", size))
    })?;
    let zone = parse_time_zone(name, get_option(arguments, 3))?;
    let week_start = parse_week_start(name, get_option(arguments, 4))?;
    return_date(name, unit.truncate(millis, bin_size, &zone, week_start))
}

fn add_to_date(name: &str, arguments: FunctionArguments<'_>, sign: i64) -> FunctionResult {
    let millis = convert_to_millis(name, arguments[0].or_null())?;
    let unit = DateUnit::parse(name, arguments[1].or_null())?;
    let amount = whole_operand(name, arguments[2].or_null())?.checked_mul(sign);
    let zone = parse_time_zone(name, get_option(arguments, 3))?;
    return_date(name, amount.and_then(|amount| unit.add_to(millis, amount, &zone)))
}

fn subtract_dates(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let unit = DateUnit::parse(name, arguments[2].or_null())?;
    let zone = parse_time_zone(name, get_option(arguments, 3))?;
    let week_start = parse_week_start(name, get_option(arguments, 4))?;
    let count_boundaries = |index: usize| {
        let millis = convert_to_millis(name, arguments[index].or_null())?;
        unit.count_boundaries(millis, &zone, week_start).ok_or_else(|| make_range_error(name))
    };
    let difference = count_boundaries(1)?.checked_sub(count_boundaries(0)?);
    return_value(difference.ok_or_else(|| make_range_error(name))?)
}

fn format_date(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    if is_nullish(arguments[0].or_null()) {
        return Ok(Computed::copied(
            get_option(arguments, 3).map_or(Some(ValueRef::NULL), |_| arguments[3].get()),
        ));
    }
    if iterate_values(&arguments[1..3]).any(is_nullish) {
        return NULL_RESULT;
    }
    let zone = parse_time_zone(name, get_option(arguments, 2))?;
    let format = match get_option(arguments, 1) {
        Some(format) => string_operand(name, format)?,
        None if zone == TimeZone::UTC => "%Y-%m-%dT%H:%M:%S.%LZ",
        None => "%Y-%m-%dT%H:%M:%S.%L",
    };
    let timestamp = Timestamp::from_millisecond(convert_to_millis(name, arguments[0].or_null())?);
    let date = timestamp.map_err(|_| make_range_error(name))?.to_zoned_datetime(zone);
    let (mut text, mut characters) = (String::new(), format.chars());
    while let Some(character) = characters.next() {
        if character != '%' {
            text.push(character);
            continue;
        }
        text += &match characters.next() {
            Some('L') => format!("{:03}", date.millisecond()),
            Some('w') => date.weekday().to_sunday_one_offset().to_string(),
            Some('Z') => (date.offset().seconds() / 60).to_string(),
            // These mean the same to MongoDB and to `strftime`.
            Some(specifier) if "YmdHMSjuUVGzbB%".contains(specifier) => {
                date.strftime(&format!("%{specifier}")).to_string()
            }
            specifier => {
                let specifier = String::from_iter(specifier);
                return Err(make_invalid_argument(format!(
                    "{name} has no format specifier %{specifier}"
                )));
            }
        };
        check_size(text.len())?;
    }
    return_value(text)
}
