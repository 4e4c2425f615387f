//! Converts a stored value to the form that a well-known Rust type expects.
//!
//! The types are recognized by the description that their visitor gives in `expecting`, so this
//! crate depends on none of their serde implementations. Every conversion is lossless, except
//! that a `bson::DateTime` keeps only the milliseconds of a text timestamp.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use bson::spec::{BinarySubtype, ElementType};
use bson::{Binary, Bson};
use serde::de::{DeserializeOwned, Expected};

use super::error::EXPECTED_BSON_DATE;
use super::extended_json::split_binary;
use super::source::ValueDeserializer;
use crate::document::borrowed::ValueRef;

/// The BSON date of RFC 3339 text, rounded down to a millisecond.
fn parse_date(value: ValueRef<'_>) -> Option<bson::DateTime> {
    let text = value.as_str()?;
    // The `bson` crate rounds toward 1970, so it receives only three of nine fractional digits.
    match text.split_at_checked("0000-00-00T00:00:00.000".len()) {
        Some((head, tail))
            if let [digits @ .., b'Z'] = tail.as_bytes()
                && digits.len() == 6
                && digits.iter().all(u8::is_ascii_digit) =>
        {
            bson::DateTime::parse_rfc3339_str(format!("{head}Z")).ok()
        }
        _ => bson::DateTime::parse_rfc3339_str(text).ok(),
    }
}

/// The RFC 3339 text of a BSON date.
#[cold]
pub(super) fn format_date(value: ValueRef<'_>) -> Option<String> {
    value.as_datetime()?.try_to_rfc3339_string().ok()
}

/// The integers from which `SystemTime` or a timestamp of the `time` crate deserializes, if
/// `expected` is one of those types and `value` is a BSON date.
pub(super) fn get_components(value: ValueRef<'_>, expected: &dyn Expected) -> Option<Vec<i64>> {
    let milliseconds = value.as_datetime()?.timestamp_millis();
    let (seconds, nanosecond) =
        (milliseconds.div_euclid(1000), milliseconds.rem_euclid(1000) * 1_000_000);
    let utc_offset: &[i64] = match expected.to_string().as_str() {
        "struct SystemTime" => return Some(vec![seconds, nanosecond]),
        "an `OffsetDateTime`" => &[0; 3],
        "a `UtcDateTime`" => &[],
        _ => return None,
    };
    let year: i32 = format_date(value)?.get(..4)?.parse().ok()?;
    let year_start = bson::DateTime::builder().year(year).month(1).day(1).build().ok()?;
    let elapsed = seconds - year_start.timestamp_millis() / 1000;
    let (ordinal, hour, minute) = (elapsed / 86_400 + 1, elapsed / 3600 % 24, elapsed / 60 % 60);
    Some([&[year.into(), ordinal, hour, minute, elapsed % 60, nanosecond], utc_offset].concat())
}

/// Whether [`convert_value`] may convert `value` for some type.
pub(super) fn is_convertible(value: ValueRef<'_>) -> bool {
    match value.element_type() {
        ElementType::DateTime => true,
        ElementType::String => parse_date(value).is_some(),
        ElementType::Binary => matches!(split_binary(value), Some((BinarySubtype::Uuid, _))),
        _ => format_address(value).is_some(),
    }
}

/// Converts `value` to the form in which a human-readable deserializer supplies `expected`.
pub(super) fn convert_value(value: ValueRef<'_>, expected: &str) -> Option<Bson> {
    if expected == EXPECTED_BSON_DATE {
        return parse_date(value).map(Bson::DateTime);
    }
    if let Some(components) = get_components(value, &expected) {
        return Some(components.into());
    }
    if expected.ends_with(" address") {
        return format_address(value).map(Bson::String);
    }
    if let Some((BinarySubtype::Uuid, bytes)) = split_binary(value) {
        let binary = Binary { subtype: BinarySubtype::Generic, bytes: bytes.to_vec() };
        return expected.contains("UUID").then(|| binary.into());
    }
    // The descriptions of `chrono::DateTime` and `jiff::Timestamp`.
    let is_timestamp =
        expected.ends_with("date and time string") || expected == "a timestamp string";
    format_date(value).filter(|_| is_timestamp).map(Bson::String)
}

/// The text of an IP or socket address that is stored in serde's compact form.
fn format_address(value: ValueRef<'_>) -> Option<String> {
    fn format_as<T: DeserializeOwned + ToString>(value: ValueRef<'_>) -> Option<String> {
        T::deserialize(ValueDeserializer::new(value)).ok().map(|address| address.to_string())
    }
    match (value.is_array(), value.nested()?.iter().take(17).count()) {
        (false, 1) => format_as::<IpAddr>(value).or_else(|| format_as::<SocketAddr>(value)),
        (true, 2) => format_as::<SocketAddrV6>(value).or_else(|| format_as::<SocketAddrV4>(value)),
        (true, 4) => format_as::<Ipv4Addr>(value),
        (true, 16) => format_as::<Ipv6Addr>(value),
        _ => None,
    }
}
