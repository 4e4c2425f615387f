//! The types whose serde form would not sort as their Rust values do. Each gets a form that does,
//! or an error with the remedy.
//!
//! Serde passes a serializer no type information for text and tuples, so these types are recognized
//! by `type_name`. A `String` is therefore never altered, and cladedb depends on none of these
//! crates. The engine's `rust_types` tests fail if a release of one renames a type.

use super::error::{Result, SerializeError};

/// The length of `YYYY-MM-DDTHH:MM:SS`.
const SECONDS_END: usize = 19;
/// The length of `YYYY-MM-DDTHH:MM:SS.nnnnnnnnn`.
const FRACTION_END: usize = 29;

/// The element types of `time::OffsetDateTime`. The first six are those of the types without an
/// offset. They identify these types inside `#[serde(transparent)]` and untagged enums too.
const TIME_TUPLE_TYPES: [&str; 9] = ["i32", "u16", "u8", "u8", "u8", "u32", "i8", "i8", "i8"];

const DATE_TIME_REMEDY: &str = "store a bson::DateTime, a chrono::DateTime<Utc> or a \
    jiff::Timestamp, or use #[serde(with = \"time::serde::timestamp::milliseconds_i64\")]";
const DURATION_REMEDY: &str = "store a std::time::Duration or an integer";

/// Splits a type name into its crate and its last segment, ignoring references and smart pointers.
fn split_type_name(type_name: &str) -> Option<(&str, &str)> {
    let path = type_name.trim_end_matches('>').rsplit(['<', '&', ' ']).next()?;
    Some((path.split_once("::")?.0, path.rsplit_once("::")?.1))
}

#[cold]
fn reject_type(type_name: &str, form: &str, remedy: &str) -> SerializeError {
    SerializeError::new(format_args!(
        "{type_name} serializes as {form}, which does not sort in the order of its values; {remedy}"
    ))
}

/// Rejects the ordered types that serialize as tuples, since an array sorts by its least or
/// greatest element.
#[inline]
pub(super) fn check_tuple_type(type_name: &str) -> Result<()> {
    if type_name.ends_with([')', ']']) {
        return Ok(());
    }
    let Some((crate_name, name)) = split_type_name(type_name) else { return Ok(()) };
    let remedy = match (crate_name, name) {
        ("time", "OffsetDateTime" | "UtcDateTime" | "PlainDateTime" | "PrimitiveDateTime") => {
            DATE_TIME_REMEDY
        }
        ("time", "Date" | "Time") => "store it as text, with time::serde::format_description!",
        ("time", "Duration" | "SignedDuration") | ("chrono", "TimeDelta") => DURATION_REMEDY,
        ("core", "Ipv4Addr" | "Ipv6Addr") => "store an IpAddr",
        ("core", "SocketAddrV4" | "SocketAddrV6") => "store a SocketAddr",
        _ => return Ok(()),
    };
    Err(reject_type(&format!("{crate_name}'s {name}"), "an array", remedy))
}

#[inline]
pub(super) fn is_time_tuple_length(length: usize) -> bool {
    matches!(length, 6 | 9)
}

#[inline]
pub(super) fn is_time_tuple_element(index: usize, type_name: &str) -> bool {
    TIME_TUPLE_TYPES.get(index) == Some(&type_name)
}

pub(super) fn reject_time_tuple() -> SerializeError {
    reject_type("a date and time of the time crate", "an array", DATE_TIME_REMEDY)
}

/// Rewrites `bytes[offset..]`, the `Display` output of a value of type `type_name`, so that text
/// order is time order.
#[inline]
pub(super) fn normalize_text(type_name: &str, bytes: &mut Vec<u8>, offset: usize) -> Result<()> {
    // chrono passes a wrapper that is declared inside the `Serialize` implementation of the type.
    let type_name = type_name.trim_start_matches(['&', '<']);
    if type_name.starts_with("chrono::datetime::") {
        pad_fraction(bytes, offset)
    } else if type_name.starts_with("chrono::naive::date") {
        check_year(&bytes[offset..])
    } else if type_name.starts_with("jiff::") {
        match split_type_name(type_name).map_or("", |(_, name)| name) {
            "Timestamp" => pad_fraction(bytes, offset),
            "Date" | "DateTime" => check_year(&bytes[offset..]),
            "Zoned" | "ZonedDateTime" => Err(reject_type(
                "jiff's ZonedDateTime",
                "local time",
                "store its timestamp(), and the time zone in another field",
            )),
            "SignedDuration" => Err(reject_type("jiff's SignedDuration", "text", DURATION_REMEDY)),
            _ => Ok(()),
        }
    } else {
        Ok(())
    }
}

/// Other years have a sign, which sorts before every digit.
fn check_year(text: &[u8]) -> Result<()> {
    if text.first().is_some_and(u8::is_ascii_digit) {
        return Ok(());
    }
    Err(SerializeError::new(format_args!(
        "the year of {} is outside 0000 to 9999, so its text does not sort in time order; \
         store a bson::DateTime, or None for an open bound",
        String::from_utf8_lossy(text)
    )))
}

/// Extends the fraction of a UTC timestamp to nine digits.
fn pad_fraction(bytes: &mut Vec<u8>, offset: usize) -> Result<()> {
    let text = &bytes[offset..];
    check_year(text)?;
    if !text.ends_with(b"Z") {
        return Err(SerializeError::new(format_args!(
            "{} has a UTC offset, so its text does not sort in time order; \
             store its to_utc(), also in existing documents, and the offset in another field",
            String::from_utf8_lossy(text)
        )));
    }
    bytes.pop();
    if bytes.len() == offset + SECONDS_END {
        bytes.push(b'.');
    }
    bytes.resize(offset + FRACTION_END, b'0');
    bytes.push(b'Z');
    Ok(())
}
