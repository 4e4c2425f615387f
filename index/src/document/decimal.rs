//! Conversions between Decimal128, text and arbitrary-precision decimals.
//!
//! Arithmetic is done on exact [`BigDecimal`] values, and only the result is rounded.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use bson::Decimal128;

use super::borrowed::ValueRef;
use crate::error::{Error, Result};

/// The number of significant digits in a Decimal128.
const PRECISION: NonZeroU64 = NonZeroU64::new(34).unwrap();
/// The maximum number of fractional digits in a Decimal128.
const MAX_SCALE: i64 = 6176;

/// Parses the text of a `$numberDecimal`.
///
/// Use this for all external input: `Decimal128::from_str` accepts a significand that has no
/// digits, such as `"."`, or a second sign, such as `"-+1"`.
///
/// # Errors
///
/// [`Error::InvalidArgument`] if `text` is malformed or has no exact Decimal128 representation.
pub fn parse_decimal(text: &str) -> Result<Decimal128> {
    let problem = if is_well_formed(text) {
        match text.parse() {
            Ok(decimal) => return Ok(decimal),
            Err(_) => "exceeds the 34 significant digits or the exponent range of a Decimal128",
        }
    } else {
        r#"is not a decimal number; expected a form such as "-12.50" or "1.5E+3""#
    };
    let prefix = &text[..text.floor_char_boundary(60)];
    let ellipsis = if prefix.len() < text.len() { "…" } else { "" };
    Err(Error::InvalidArgument(format!("{prefix:?}{ellipsis} {problem}")))
}

fn is_well_formed(text: &str) -> bool {
    fn strip_sign(text: &str) -> &str {
        text.strip_prefix(['+', '-']).unwrap_or(text)
    }
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = strip_sign(text);
    if ["inf", "infinity", "nan", "snan"].iter().any(|name| unsigned.eq_ignore_ascii_case(name)) {
        return true;
    }
    let (significand, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (integer, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    let exponent = strip_sign(exponent);
    [integer, fraction, exponent].into_iter().all(is_digits)
        && !(integer.is_empty() && fraction.is_empty())
        && !exponent.is_empty()
}

/// Converts a finite number. As in MongoDB, a double is rounded to 15 significant digits.
pub fn to_big_decimal(number: ValueRef<'_>) -> Option<BigDecimal> {
    if let Some(integer) = number.as_i64() {
        return Some(integer.into());
    }
    let text = match number.as_decimal128() {
        Some(decimal) => decimal.to_string(),
        None => match number.as_f64()? {
            0.0 => "0".into(),
            double => format!("{double:.14e}"),
        },
    };
    text.parse().ok()
}

/// Rounds half to even. A `number` above the range of Decimal128 becomes an infinity.
pub fn round_to_decimal128(mut number: BigDecimal) -> Decimal128 {
    let excess_digits = number.digits().saturating_sub(PRECISION.get()) as i64;
    if number.fractional_digit_count() - excess_digits > MAX_SCALE {
        number = number.with_scale_round(MAX_SCALE, RoundingMode::HalfEven);
    } else if excess_digits > 0 {
        number = number.with_precision_round(PRECISION, RoundingMode::HalfEven);
    }
    let overflow = if number < BigDecimal::zero() { f64::NEG_INFINITY } else { f64::INFINITY };
    let (coefficient, scale) = number.into_bigint_and_exponent();
    format!("{coefficient}E{}", -scale).parse().unwrap_or_else(|_| convert_special_value(overflow))
}

/// Converts a `double` that is an infinity, NaN or zero.
pub fn convert_special_value(double: f64) -> Decimal128 {
    double.to_string().parse().unwrap_or(Decimal128::from_bytes([0; 16]))
}
