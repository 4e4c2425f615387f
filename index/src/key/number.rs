//! The keys of numbers.
//!
//! A tag gives the sign and a byte count from 1 to 8. That many big-endian bytes follow, holding
//! the whole part of the magnitude, shifted left, with the low bit set if there is a fraction. A
//! magnitude of 2^63 or more has a tag of its own and no such bytes.
//!
//! Unless the number is a whole one below 2^63, eight more bytes hold the greatest double that is
//! at most its magnitude, shifted left, with the low bit set if that double falls short. Only a
//! decimal can, and then its exponent and its coefficient, padded to 34 digits, end the key.
//!
//! A negative number has every byte after the tag inverted.

use super::bytes::{KeyReader, KeySink};
use crate::document::compare::TypeOrder;
use crate::document::number::{Decimal, Number};
use crate::document::owned::Value;

const NAN_TAG: u8 = TypeOrder::Number as u8;
/// No key has this tag: a byte count is added to it or, for a negative number, taken from it.
const MIDDLE_TAG: u8 = 0x20;
/// Stands for the byte count of a magnitude of 2^63 or more.
const HUGE: u8 = 9;
pub(super) const LEAST_TAG: u8 = MIDDLE_TAG - HUGE;
pub(super) const GREATEST_TAG: u8 = MIDDLE_TAG + HUGE;
const EXPONENT_OFFSET: i32 = 0x4000;

/// The key of an integer that is not negative, padded, and its length.
#[inline]
pub(super) fn natural(integer: i64) -> Option<([u8; 16], usize)> {
    let (count, body) = shortest(u64::try_from(integer).ok()? << 1);
    // Whole words are stored, because a load that spans two recent stores must wait for both.
    let key = u128::from(MIDDLE_TAG + count) << 120 | u128::from(u64::from_be_bytes(body)) << 56;
    Some((key.to_be_bytes(), usize::from(count) + 1))
}

/// How many bytes `word` needs, and those bytes, big-endian and padded at the end.
#[inline]
fn shortest(word: u64) -> (u8, [u8; 8]) {
    let spare = (word | 1).leading_zeros() / 8;
    (8 - spare as u8, (word << (spare * 8)).to_be_bytes())
}

pub(super) fn write(number: Number, out: &mut impl KeySink) {
    if matches!(number, Number::Double(double) if double.is_nan()) {
        return out.put(&[NAN_TAG]);
    }
    let is_negative = number.compare(Number::Integer(0)).is_lt();
    let whole = number.truncate().filter(|&(whole, _)| whole != i64::MIN);
    let (count, body) = whole.map_or((HUGE, [0; 8]), |(whole, has_fraction)| {
        shortest(whole.unsigned_abs() << 1 | u64::from(has_fraction))
    });
    out.put(&[if is_negative { MIDDLE_TAG - count } else { MIDDLE_TAG + count }]);

    let mask = if is_negative { u64::MAX } else { 0 };
    let mut put = |word: u64, count: usize| out.put(&(word ^ mask).to_be_bytes()[..count]);
    if let Some((_, has_fraction)) = whole {
        put(u64::from_be_bytes(body), count.into());
        if !has_fraction {
            return;
        }
    }
    let (floor, is_exact) = match number {
        Number::Integer(least) => (least as f64, true),
        Number::Double(double) => (double, true),
        Number::Decimal(decimal) => decimal.magnitude_as_double(),
    };
    put(floor.to_bits() << 1 | u64::from(!is_exact), 8);
    if let (Number::Decimal(decimal), false) = (number, is_exact) {
        put(((decimal.exponent + EXPONENT_OFFSET) as u64) << 48, 2);
        put((decimal.coefficient >> 64) as u64, 8);
        put(decimal.coefficient as u64, 8);
    }
}

/// Reads what follows `tag`, as the narrowest type that holds the number exactly.
#[inline]
pub(super) fn read(tag: u8, reader: &mut KeyReader<'_>) -> Option<Value> {
    if tag == NAN_TAG {
        return Some(f64::NAN.into());
    }
    let (is_negative, count) = (tag < MIDDLE_TAG, tag.abs_diff(MIDDLE_TAG));
    let mask = if is_negative { u8::MAX } else { 0 };
    let mut word = |count: u8| {
        let bytes = reader.take(count.into())?;
        Some(bytes.iter().fold(0, |word, byte| word << 8 | u64::from(byte ^ mask)))
    };
    if !(1..=HUGE).contains(&count) {
        return None;
    }
    if count < HUGE {
        let body = word(count)?;
        if body & 1 == 0 {
            let whole = if is_negative { -((body >> 1) as i64) } else { (body >> 1) as i64 };
            return Some(i32::try_from(whole).map_or_else(|_| whole.into(), Value::from));
        }
    }
    let floor = word(8)?;
    if floor & 1 == 0 {
        let double = f64::from_bits(floor >> 1 | u64::from(is_negative) << 63);
        return Some(if double == i64::MIN as f64 { i64::MIN.into() } else { double.into() });
    }
    let exponent = word(2)? as i32 - EXPONENT_OFFSET;
    let coefficient = u128::from(word(8)?) << 64 | u128::from(word(8)?);
    Some(Decimal::new(is_negative, coefficient, exponent)?.to_decimal128()?.into())
}

/// Whether a key with this first byte is a number's.
#[inline]
pub(super) fn is_tag(tag: u8) -> bool {
    (NAN_TAG..=GREATEST_TAG).contains(&tag)
}

/// The length of a key that starts with an integer that is not negative.
#[inline]
pub(super) fn natural_length(key: &[u8]) -> Option<usize> {
    let count = usize::from(key.first()?.checked_sub(MIDDLE_TAG)?);
    ((1..HUGE.into()).contains(&count) && key.get(count)? & 1 == 0).then_some(count + 1)
}
