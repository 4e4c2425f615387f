//! Parses numbers in text. Text is a number only if the conversion preserves its value.

use smallvec::SmallVec;

/// The separator between a number's integer part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl DecimalMark {
    pub(super) fn to_char(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// Any decimal with this many significant digits round-trips through a double.
const SAFE_DIGITS: usize = 15;
const MINUS_SIGN: char = '\u{2212}';
/// The thousands separators of either decimal mark. U+0020 is excluded, because telephone numbers
/// contain it.
const GROUP_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\u{2009}', '\u{2019}'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ParsedNumber {
    Integer(i64),
    Double(f64),
}

impl ParsedNumber {
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Double(value) => value,
        }
    }
}

/// Parses an integer without separators, which is independent of the decimal mark.
#[inline]
pub(super) fn parse_plain_integer(cell: &str) -> Option<i64> {
    match cell.strip_prefix('-').unwrap_or(cell).as_bytes() {
        [b'1'..=b'9', ..] | [b'0'] => cell.parse().ok(),
        _ => None,
    }
}

#[inline]
pub(super) fn parse_number(cell: &str, mark: DecimalMark) -> Option<ParsedNumber> {
    parse_plain_integer(cell)
        .map(ParsedNumber::Integer)
        .or_else(|| parse_formatted_number(cell, mark))
}

fn parse_formatted_number(cell: &str, mark: DecimalMark) -> Option<ParsedNumber> {
    let (point, group) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let unsigned = cell.strip_prefix(['-', MINUS_SIGN]).unwrap_or(cell);
    let (mantissa, exponent) = split_optional_suffix(unsigned, |c| matches!(c, 'e' | 'E'));
    let (whole, fraction) = split_optional_suffix(mantissa, |c| c == point);
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    if whole.len() > 1 && whole.starts_with('0') || !fraction.is_none_or(is_digits) {
        return None;
    }
    let mut plain = SmallVec::<[u8; 64]>::new();
    if unsigned.len() < cell.len() {
        plain.push(b'-');
    }
    if !whole.is_empty() || fraction.is_none() {
        for (index, part) in whole.split(|c| c == group || GROUP_MARKS.contains(&c)).enumerate() {
            let fits = if index > 0 { part.len() == 3 } else { part.len() <= 3 || part == whole };
            if !fits || !is_digits(part) {
                return None;
            }
            plain.extend_from_slice(part.as_bytes());
        }
    }
    if fraction.is_none() && exponent.is_none() {
        return str::from_utf8(&plain).ok()?.parse().ok().map(ParsedNumber::Integer);
    }
    plain.push(b'.');
    plain.extend_from_slice(fraction.unwrap_or_default().as_bytes());
    let mantissa_length = plain.len();
    plain.push(b'e');
    plain.extend_from_slice(exponent.unwrap_or("0").as_bytes());
    let plain = str::from_utf8(&plain).ok()?;
    let value = plain.parse().ok()?;
    preserves_digits(&plain[..mantissa_length], value).then_some(ParsedNumber::Double(value))
}

fn split_optional_suffix(text: &str, is_separator: impl Fn(char) -> bool) -> (&str, Option<&str>) {
    text.split_once(is_separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Whether `value` prints with the significant digits of `mantissa`.
fn preserves_digits(mantissa: &str, value: f64) -> bool {
    fn iterate_significant_digits(text: &str) -> impl Iterator<Item = u8> {
        text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit)
    }
    match iterate_significant_digits(mantissa).count() {
        0 => true,
        _ if !value.is_normal() => false,
        1..=SAFE_DIGITS => true,
        count @ ..=40 => {
            [format!("{value:e}"), format!("{value:.*e}", count - 1)].iter().any(|printed| {
                iterate_significant_digits(split_optional_suffix(printed, |c| c == 'e').0)
                    .eq(iterate_significant_digits(mantissa))
            })
        }
        _ => false,
    }
}

/// The digits after `mark`, if `cell` has a fraction and no exponent.
pub(super) fn get_fraction_digits(cell: &str, mark: DecimalMark) -> Option<&str> {
    let (_, digits) = cell.rsplit_once(mark.to_char())?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then_some(digits)
}

pub(super) fn parse_boolean(cell: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|&value| cell.eq_ignore_ascii_case(if value { "true" } else { "false" }))
}

/// Whether `cell` is a number with optional formatting or a unit, such as `(12)`, `$5` or `3.5 kg`.
pub(super) fn resembles_number(cell: &str) -> bool {
    let amount = match cell.rsplit_once(' ') {
        Some((amount, unit)) if unit.len() <= 3 && !unit.contains(char::is_numeric) => amount,
        _ => cell,
    };
    let digits = amount.trim_matches(|c: char| !c.is_alphanumeric());
    let is_mark = |c: char| matches!(c, '.' | ',' | ' ') || GROUP_MARKS.contains(&c);
    !digits.is_empty() && digits.chars().all(|c| c.is_numeric() || is_mark(c))
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::ParsedNumber::{Double, Integer};
    use super::*;

    #[test]
    fn parse_number_preserves_value() {
        for (cell, mark, number) in [
            ("0", Point, Integer(0)),
            ("-9223372036854775808", Point, Integer(i64::MIN)),
            ("1.50", Point, Double(1.5)),
            (".5", Point, Double(0.5)),
            ("1.2E+03", Point, Double(1200.0)),
            ("1e3", Point, Double(1000.0)),
            ("\u{2212}4", Point, Integer(-4)),
            ("1,234.5", Point, Double(1234.5)),
            ("1.234,5", Comma, Double(1234.5)),
            ("1\u{a0}234", Comma, Integer(1234)),
            ("0.30000000000000004", Point, Double(0.1 + 0.2)),
            ("0.10000000000000001", Point, Double(0.1)),
        ] {
            assert_eq!(parse_number(cell, mark), Some(number), "{cell}");
        }
    }

    #[test]
    fn parse_number_rejects_lossy_and_malformed_text() {
        for cell in [
            "007",
            "-01",
            "00.5",
            "+47123",
            "5.",
            "-",
            ".",
            "e5",
            "1e",
            "1e999",
            "1e-999",
            "NaN",
            "inf",
            "12,34",
            "0,123",
            "1 234",
            "9223372036854775808",
            "0.1234567890123456789",
            "1.2.3",
            "0x10",
        ] {
            assert_eq!(parse_number(cell, Point), None, "{cell}");
        }
    }
}
