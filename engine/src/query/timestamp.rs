//! Comparison of timestamp operands with BSON dates, and with stored text that has a shorter fraction.
//!
//! The serializer writes a UTC timestamp with nine fractional digits, and release 0.1.0 wrote fewer.
//! As text, a stored timestamp compares wrongly with a nine-digit operand only if it is a
//! *truncation* of that operand: the same text with trailing fractional digits removed. Padding
//! the truncations with zeros therefore gives time order, and no other value is affected.
//!
//! A BSON date compares with the operand rounded down to a millisecond, which is the date that the
//! `bson` crate stores for that timestamp.
//!
//! An operand may be a timestamp, or a document or array that contains timestamps.

use std::cmp::Ordering;

use bson::DateTime;
use cladedb_index::offer::Comparison;
use cladedb_index::{DocBuilder, DocRef, MAX_NESTING, Value, ValueRef};

const FRACTION_DIGITS: usize = 9;
/// A timestamp with each digit replaced by zero.
const LAYOUT: &[u8] = b"0000-00-00T00:00:00.000000000Z";

/// The most equal representations that are enumerated for one operand.
pub(super) const MAX_REPRESENTATIONS: usize = 128;
/// The most bytes that they may take together.
const MAX_REPRESENTATION_BYTES: usize = 64 << 10;

/// Text of the form `YYYY-MM-DDTHH:MM:SS.nnnnnnnnnZ`.
#[derive(Clone, Copy)]
struct Timestamp<'a> {
    /// The text before the decimal point.
    seconds: &'a str,
    fraction: &'a str,
}

impl<'a> Timestamp<'a> {
    #[inline]
    fn parse(value: ValueRef<'a>) -> Option<Self> {
        value.as_str_bytes().filter(|text| text.len() == LAYOUT.len() && has_layout(text))?;
        let (seconds, fraction) = value.as_str()?.strip_suffix('Z')?.split_once('.')?;
        Some(Self { seconds, fraction })
    }

    /// The number of fractional digits before the trailing zeros.
    fn count_significant_digits(self) -> usize {
        self.fraction.trim_end_matches('0').len()
    }

    fn truncate_fraction(self, digit_count: usize) -> Value {
        let point = if digit_count == 0 { "" } else { "." };
        [self.seconds, point, &self.fraction[..digit_count], "Z"].concat().into()
    }

    /// The BSON date of this timestamp, or `None` if the text is not a valid date and time.
    fn to_date(self) -> Option<DateTime> {
        DateTime::parse_rfc3339_str([self.seconds, ".", &self.fraction[..3], "Z"].concat()).ok()
    }

    /// Text that compares with this timestamp as `stored` does in time order, if `stored` is a
    /// truncation of it or a BSON date.
    fn pad_truncation(self, stored: ValueRef<'_>) -> Option<Value> {
        if let Some(date) = stored.as_datetime() {
            return Some(match date.cmp(&self.to_date()?) {
                Ordering::Less => "".into(),
                Ordering::Equal => self.truncate_fraction(FRACTION_DIGITS),
                Ordering::Greater => "~".into(),
            });
        }
        let Self { seconds, fraction } = self;
        let digits = match stored.as_str()?.strip_prefix(seconds)?.strip_suffix('Z')? {
            "" => "",
            rest => rest.strip_prefix('.').filter(|digits| !digits.is_empty())?,
        };
        let is_truncation = fraction.starts_with(digits);
        is_truncation.then(|| format!("{seconds}.{digits:0<FRACTION_DIGITS$}Z").into())
    }
}

#[inline(never)]
fn has_layout(text: &[u8]) -> bool {
    let mask_digit = |&byte: &u8| if byte.is_ascii_digit() { b'0' } else { byte };
    text.iter().map(mask_digit).eq(LAYOUT.iter().copied())
}

#[inline]
fn get_fields(value: ValueRef<'_>) -> Option<DocRef<'_>> {
    if value.is_array() { Some(DocRef::stored(value.payload())) } else { value.as_document() }
}

/// Whether `operand` is or contains a nine-digit timestamp.
#[inline]
pub(crate) fn contains_timestamp(operand: ValueRef<'_>) -> bool {
    match get_fields(operand) {
        Some(fields) => has_timestamp_field(fields, MAX_NESTING),
        None => Timestamp::parse(operand).is_some(),
    }
}

/// No stored value nests deeper than `MAX_NESTING`, so deeper timestamps are irrelevant.
fn has_timestamp_field(fields: DocRef<'_>, remaining_depth: usize) -> bool {
    remaining_depth > 0
        && fields.values().any(|value| match get_fields(value) {
            Some(inner) => has_timestamp_field(inner, remaining_depth - 1),
            None => Timestamp::parse(value).is_some(),
        })
}

/// Copies the document or array `container`, with each field value for which `replace` returns
/// a replacement replaced.
fn map_fields(
    container: ValueRef<'_>,
    mut replace: impl FnMut(ValueRef<'_>) -> Option<Value>,
) -> Option<Value> {
    let fields = get_fields(container)?;
    let mut copy = DocBuilder::new();
    for (name, value) in fields {
        copy.append(name, replace(value).as_ref().map_or(value, Value::as_ref));
    }
    Some(Value::from_payload(container.element_type(), copy.finish()))
}

/// Copies `operand` with each of its timestamps replaced.
fn map_timestamps(operand: ValueRef<'_>, replace: &mut dyn FnMut(Timestamp<'_>) -> Value) -> Value {
    fn map_value(
        value: ValueRef<'_>,
        remaining_depth: usize,
        replace: &mut dyn FnMut(Timestamp<'_>) -> Value,
    ) -> Option<Value> {
        if let Some(timestamp) = Timestamp::parse(value) {
            return Some(replace(timestamp));
        }
        let remaining_depth = remaining_depth.checked_sub(1)?;
        map_fields(value, |field| map_value(field, remaining_depth, replace))
    }
    map_value(operand, MAX_NESTING, replace).unwrap_or_else(|| operand.into())
}

/// Pads each string in `stored` that is a truncation of the timestamp at the same position in
/// `operand`, and replaces each BSON date at such a position by text with the same relative order.
/// The result is only for comparison with `operand`. `None` means that `stored` needs no change.
pub(crate) fn pad_truncations(stored: ValueRef<'_>, operand: ValueRef<'_>) -> Option<Value> {
    if let Some(timestamp) = Timestamp::parse(operand) {
        return timestamp.pad_truncation(stored);
    }
    let mut operands = get_fields(operand)?.values();
    map_fields(stored, |field| pad_truncations(field, operands.next()?))
}

/// The BSON order of `stored` and `operand`, with the timestamps of `operand` in time order.
#[inline]
pub(crate) fn compare_with_operand(stored: ValueRef<'_>, operand: ValueRef<'_>) -> Ordering {
    let padded = contains_timestamp(operand).then(|| pad_truncations(stored, operand)).flatten();
    padded.as_ref().map_or(stored, Value::as_ref).compare(operand)
}

/// Every value that equals `operand` in time, itself included, or `None` if there are too many.
pub(crate) fn list_representations(operand: ValueRef<'_>) -> Option<Vec<Value>> {
    let count_widths = |it: Timestamp<'_>| FRACTION_DIGITS + 1 - it.count_significant_digits();
    let count_choices = |it: Timestamp<'_>| count_widths(it) + usize::from(it.to_date().is_some());
    let mut count = 1_usize;
    map_timestamps(operand, &mut |timestamp| {
        count = count.saturating_mul(count_choices(timestamp));
        Value::null()
    });
    if count > MAX_REPRESENTATIONS
        || (count - 1) * operand.payload().len() > MAX_REPRESENTATION_BYTES
    {
        return None;
    }
    // `index` is a mixed-radix number, with one digit for each timestamp.
    let build_representation = |mut index: usize| {
        map_timestamps(operand, &mut |timestamp| {
            let choices = count_choices(timestamp);
            let removed_digits = index % choices;
            index /= choices;
            if removed_digits == count_widths(timestamp)
                && let Some(date) = timestamp.to_date()
            {
                return date.into();
            }
            timestamp.truncate_fraction(FRACTION_DIGITS - removed_digits)
        })
    };
    Some((0..count).map(build_representation).collect())
}

/// The BSON date of `operand`, if `operand` itself is a valid nine-digit timestamp.
pub(super) fn convert_to_date(operand: ValueRef<'_>) -> Option<Value> {
    Timestamp::parse(operand)?.to_date().map(Value::from)
}

/// Whether a plain text comparison with `operand` already gives the answer of time order.
pub(super) fn is_text_comparison_exact(comparison: Comparison, operand: ValueRef<'_>) -> bool {
    // Every truncation of a whole second equals it in time, and sorts after it as text.
    matches!(comparison, Comparison::Less | Comparison::AtLeast)
        && Timestamp::parse(operand).is_some_and(|it| it.count_significant_digits() == 0)
}

/// A bound for a text comparison that passes every value that passes `comparison` with `operand`
/// in time order. For a bare timestamp it is at most one second wider, and excludes BSON dates.
pub(super) fn widen_bound(comparison: Comparison, operand: ValueRef<'_>) -> Value {
    // A truncation sorts after its timestamp, and before its seconds followed by `~`.
    if comparison.is_lower_bound() {
        return operand.into();
    }
    match Timestamp::parse(operand) {
        Some(timestamp) => format!("{}~", timestamp.seconds).into(),
        // Inside a document or an array, every BSON date sorts after every string.
        None => map_timestamps(operand, &mut |_| DateTime::MAX.into()),
    }
}

/// A bound such that every value strictly beyond it as text passes `comparison` with `operand` in
/// time order.
pub(super) fn narrow_bound(comparison: Comparison, operand: ValueRef<'_>) -> Value {
    let opposite =
        if comparison.is_lower_bound() { Comparison::AtMost } else { Comparison::AtLeast };
    widen_bound(opposite, operand)
}
