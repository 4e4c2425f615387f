//! Conversions between BSON types.

use bson::DateTime;
use bson::oid::ObjectId;
use bson::spec::ElementType;
use cladedb_index::decimal::parse_decimal;
use cladedb_index::{Value, ValueRef};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::function::{
    Function, FunctionArguments, FunctionResult, NULL_RESULT, define_function,
    define_strict_function, get_option,
};
use crate::query::expression::computed::Computed;
use crate::query::operand::{TYPE_NAMES, is_nullish, is_truthy, make_operand_error, type_name};

pub(super) static FUNCTIONS: &[Function] = &[
    define_strict_function("$toString", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::String)
    }),
    define_strict_function("$toInt", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::Int32)
    }),
    define_strict_function("$toLong", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::Int64)
    }),
    define_strict_function("$toDouble", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::Double)
    }),
    define_strict_function("$toDecimal", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::Decimal128)
    }),
    define_strict_function("$toBool", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::Boolean)
    }),
    define_strict_function("$toDate", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::DateTime)
    }),
    define_strict_function("$toObjectId", 1..=1, |name, it| {
        convert_value(name, it[0].or_null(), ElementType::ObjectId)
    }),
    define_function("$convert", 2..=4, convert_with_fallbacks)
        .with_options(&["input", "to", "onError", "onNull"]),
];

fn convert_with_fallbacks(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    use ElementType::{Boolean, Decimal128, Double, Int32, Int64};
    let get_fallback =
        |index| get_option(arguments, index).map(|_| Ok(Computed::copied(arguments[index].get())));
    let (input, target) = (arguments[0].or_null(), arguments[1].or_null());
    let is_target = |(name, tag): &&(&str, u8)| {
        target.as_str() == Some(name) || target.as_whole() == Some((*tag).into())
    };
    let element_type =
        TYPE_NAMES.iter().find(is_target).and_then(|(_, tag)| ElementType::from(*tag));
    match element_type {
        None if !is_nullish(target) => Err(make_operand_error(name, "a type as \"to\"", target)),
        _ if is_nullish(input) => get_fallback(3).unwrap_or(NULL_RESULT),
        None => NULL_RESULT,
        Some(
            element_type @ (Boolean
            | Decimal128
            | Double
            | Int32
            | Int64
            | ElementType::String
            | ElementType::DateTime
            | ElementType::ObjectId),
        ) => convert_value(name, input, element_type)
            .or_else(|error| get_fallback(2).unwrap_or(Err(error))),
        Some(_) => Err(make_operand_error(
            name,
            "a number type, bool, string, date or objectId as \"to\"",
            target,
        )),
    }
}

fn convert_value(name: &str, value: ValueRef<'_>, target: ElementType) -> FunctionResult {
    let converted = match target {
        _ if value.element_type() == target => Some(value.into()),
        ElementType::Boolean => Some(is_truthy(value).into()),
        ElementType::Int32 if value.as_datetime().is_some() => None,
        ElementType::Int32 => {
            convert_to_long(value).and_then(|it| i32::try_from(it).ok()).map(Value::from)
        }
        ElementType::Int64 => convert_to_long(value).map(Value::from),
        ElementType::Double => convert_to_double(value).map(Value::from),
        ElementType::Decimal128 => convert_to_decimal(value),
        ElementType::DateTime => convert_to_date(value).map(Value::from),
        ElementType::ObjectId => {
            value.as_str().and_then(|it| ObjectId::parse_str(it).ok()).map(Value::from)
        }
        _ => convert_to_string(value).map(Value::from),
    };
    converted.map(Computed::Owned).ok_or_else(|| {
        let expected =
            format!("a value that converts to {}", type_name(ValueRef::new(target, &[])));
        make_operand_error(name, &expected, value)
    })
}

fn convert_to_long(value: ValueRef<'_>) -> Option<i64> {
    match value.element_type() {
        ElementType::String => value.as_str()?.parse().ok(),
        ElementType::Boolean => value.as_bool().map(i64::from),
        ElementType::DateTime => value.as_datetime().map(DateTime::timestamp_millis),
        _ => value.as_truncated(),
    }
}

fn convert_to_double(value: ValueRef<'_>) -> Option<f64> {
    let Some(text) = value.as_str() else {
        let double = value.as_f64().or_else(|| Some(convert_to_long(value)? as f64))?;
        let has_overflowed = double.is_infinite() && value != Value::from(double).as_ref();
        return (!has_overflowed).then_some(double);
    };
    text.parse()
        .ok()
        .filter(|it: &f64| it.is_finite() || !text.contains(|it: char| it.is_ascii_digit()))
}

fn convert_to_decimal(value: ValueRef<'_>) -> Option<Value> {
    let text = match value.element_type() {
        ElementType::String => value.as_str()?.to_owned(),
        // MongoDB keeps 15 significant digits of a double.
        ElementType::Double => match value.as_f64()? {
            double if double.is_normal() => format!("{double:.14e}"),
            double => format_double(double),
        },
        _ => convert_to_long(value)?.to_string(),
    };
    parse_decimal(&text).ok().map(Value::from)
}

/// A string is ISO 8601, and is in UTC unless it has an offset.
fn convert_to_date(value: ValueRef<'_>) -> Option<DateTime> {
    let millis = match value.element_type() {
        ElementType::ObjectId => return Some(value.as_object_id()?.timestamp()),
        ElementType::Int32 => return None,
        ElementType::String => {
            let text = value.as_str()?;
            let parse_civil = || TimeZone::UTC.to_timestamp(text.parse()?);
            let timestamp = text.parse::<Timestamp>().or_else(|_| parse_civil()).ok()?;
            timestamp.as_nanosecond().div_euclid(1_000_000) as i64
        }
        _ => value.as_truncated()?,
    };
    Some(DateTime::from_millis(millis))
}

fn convert_to_string(value: ValueRef<'_>) -> Option<String> {
    Some(match value.element_type() {
        ElementType::Boolean => value.as_bool()?.to_string(),
        ElementType::Double => format_double(value.as_f64()?),
        ElementType::Decimal128 => value.as_decimal128()?.to_string(),
        ElementType::ObjectId => value.as_object_id()?.to_hex(),
        ElementType::DateTime => {
            format!(
                "{:.3}",
                Timestamp::from_millisecond(value.as_datetime()?.timestamp_millis()).ok()?
            )
        }
        _ => value.as_i64()?.to_string(),
    })
}

fn format_double(double: f64) -> String {
    match double.abs() {
        f64::INFINITY => if double < 0.0 { "-Infinity" } else { "Infinity" }.to_owned(),
        1e17.. => format!("{double:e}").replace('e', "e+"),
        magnitude if magnitude > 0.0 && magnitude < 1e-4 => format!("{double:e}"),
        _ => double.to_string(),
    }
}
