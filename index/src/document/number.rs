//! The exact values of BSON's four types of number, and their one order.

use std::cmp::Ordering;

use bson::Decimal128;

const DIGITS: u32 = 34;
const EXPONENT_BIAS: i32 = 6176;
const MAX_EXPONENT: i32 = 6111;
const COEFFICIENT_BITS: u32 = 113;
/// 2^63, the least magnitude that a positive `i64` cannot hold.
pub(crate) const INTEGER_LIMIT: f64 = 9_223_372_036_854_775_808.0;

/// A number. A decimal zero is an integer here, and a decimal infinity or NaN is a double.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(i64),
    Double(f64),
    Decimal(Decimal),
}

/// A finite decimal other than zero, whose coefficient has exactly 34 digits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal {
    pub is_negative: bool,
    pub exponent: i32,
    pub coefficient: u128,
}

impl Number {
    /// Reads IEEE 754's binary integer encoding, in which too large a coefficient means zero.
    pub(super) fn from_decimal128(decimal: Decimal128) -> Self {
        let bits = u128::from_le_bytes(decimal.bytes());
        let is_negative = bits >> 127 == 1;
        match (bits >> 122) & 0b11111 {
            0b11111 => Self::Double(f64::NAN),
            0b11110 => Self::Double(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY }),
            0b11000.. => Self::Integer(0),
            _ => {
                let exponent = ((bits >> COEFFICIENT_BITS) & 0x3FFF) as i32 - EXPONENT_BIAS;
                let coefficient = bits & ((1 << COEFFICIENT_BITS) - 1);
                Decimal::new(is_negative, coefficient, exponent)
                    .map_or(Self::Integer(0), Self::Decimal)
            }
        }
    }

    /// The whole part, if it fits, and whether there is a fraction.
    pub fn truncate(self) -> Option<(i64, bool)> {
        match self {
            Self::Integer(integer) => Some((integer, false)),
            Self::Double(double) => (-INTEGER_LIMIT..INTEGER_LIMIT)
                .contains(&double)
                .then_some((double as i64, double as i64 as f64 != double)),
            Self::Decimal(decimal) => {
                let Ok(places) = u32::try_from(-decimal.exponent) else { return None };
                let unit = 10u128.pow(places.min(DIGITS));
                let whole = (decimal.coefficient / unit) as i128;
                let whole = i64::try_from(if decimal.is_negative { -whole } else { whole }).ok()?;
                Some((whole, decimal.coefficient % unit != 0))
            }
        }
    }

    /// The exact order, in which NaN equals itself and precedes every other number.
    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left.cmp(&right),
            (Self::Double(left), Self::Double(right)) => {
                left.partial_cmp(&right).unwrap_or_else(|| right.is_nan().cmp(&left.is_nan()))
            }
            (Self::Integer(left), Self::Double(right)) => compare_with_double(left, right),
            (Self::Double(left), Self::Integer(right)) => {
                compare_with_double(right, left).reverse()
            }
            (Self::Decimal(left), right) => left.compare(right),
            (left, Self::Decimal(right)) => right.compare(left).reverse(),
        }
    }
}

#[inline]
fn compare_with_double(integer: i64, double: f64) -> Ordering {
    // Rounding keeps order, so only a tie needs a second look.
    match (integer as f64).partial_cmp(&double) {
        Some(Ordering::Equal) => i128::from(integer).cmp(&(double as i128)),
        Some(order) => order,
        None => Ordering::Greater,
    }
}

impl Decimal {
    /// `coefficient` × 10^`exponent`, unless that is zero or has more than 34 digits.
    pub fn new(is_negative: bool, coefficient: u128, exponent: i32) -> Option<Self> {
        let padding = DIGITS.checked_sub(coefficient.checked_ilog10()? + 1)?;
        let coefficient = coefficient * 10u128.pow(padding);
        Some(Self { is_negative, exponent: exponent - padding as i32, coefficient })
    }

    /// The encoding with the fewest digits, if the exponent is in range.
    pub fn to_decimal128(self) -> Option<Decimal128> {
        let Self { mut exponent, mut coefficient, .. } = self;
        while coefficient % 10 == 0 && exponent < MAX_EXPONENT {
            (coefficient, exponent) = (coefficient / 10, exponent + 1);
        }
        let biased = u128::try_from(exponent + EXPONENT_BIAS).ok()?;
        let bits = u128::from(self.is_negative) << 127 | biased << COEFFICIENT_BITS | coefficient;
        (exponent <= MAX_EXPONENT).then(|| Decimal128::from_bytes(bits.to_le_bytes()))
    }

    pub fn nearest_double(self) -> f64 {
        let text = format!("{}e{}", self.coefficient, self.exponent);
        let magnitude: f64 = text.parse().unwrap_or(f64::NAN);
        if self.is_negative { -magnitude } else { magnitude }
    }

    /// The greatest double that is at most the magnitude, and whether it is all of it.
    pub fn magnitude_as_double(self) -> (f64, bool) {
        let nearest = self.nearest_double().abs();
        match self.compare_magnitude(nearest) {
            Ordering::Less => (nearest.next_down(), false),
            order => (nearest, order.is_eq()),
        }
    }

    fn compare(self, other: Number) -> Ordering {
        let magnitudes = |other: Self| {
            (self.exponent, self.coefficient).cmp(&(other.exponent, other.coefficient))
        };
        let (is_other_negative, order) = match other {
            Number::Double(double) if double.is_nan() => return Ordering::Greater,
            Number::Double(double) => {
                let (floor, is_exact) = self.magnitude_as_double();
                let tie = if is_exact { Ordering::Equal } else { Ordering::Greater };
                (double < 0.0, floor.total_cmp(&double.abs()).then(tie))
            }
            Number::Integer(integer) => {
                let other = Self::new(false, integer.unsigned_abs().into(), 0);
                (integer < 0, other.map_or(Ordering::Greater, magnitudes))
            }
            Number::Decimal(other) => (other.is_negative, magnitudes(other)),
        };
        let order = if self.is_negative == is_other_negative { order } else { Ordering::Greater };
        if self.is_negative { order.reverse() } else { order }
    }

    /// Compares with a double that is not negative, through its digits, which Rust prints exactly.
    fn compare_magnitude(self, double: f64) -> Ordering {
        /// No double has more significant digits.
        const ALL_DIGITS: usize = 767;
        if double == 0.0 || double.is_infinite() {
            return if double == 0.0 { Ordering::Greater } else { Ordering::Less };
        }
        let own = self.coefficient.to_string();
        let compare_at = |places: usize| {
            let text = format!("{double:.places$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or_default();
            let exponent = exponent.parse::<i32>().unwrap_or_default() - (DIGITS as i32 - 1);
            let own = own.bytes().chain(std::iter::repeat(b'0')).take(places + 1);
            self.exponent
                .cmp(&exponent)
                .then_with(|| own.cmp(digits.bytes().filter(|&b| b != b'.')))
        };
        compare_at(DIGITS as usize).then_with(|| compare_at(ALL_DIGITS))
    }
}
