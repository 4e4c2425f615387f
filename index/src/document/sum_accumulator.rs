//! The accumulator behind `$sum`, `$avg`, roll-ups and view reductions.
//!
//! Decimal terms are added exactly and rounded once, so their order does not affect the result.

use bigdecimal::BigDecimal;
use bson::spec::ElementType;

use super::borrowed::ValueRef;
use super::decimal::{convert_special_value, round_to_decimal128, to_big_decimal};
use super::owned::Value;
use super::sum::Sum;

/// A running sum of numbers of any BSON type. The result is a decimal if any term is one.
///
/// Integers and doubles are added as in [`Sum`], without allocating.
#[derive(Clone, Debug, Default)]
pub struct SumAccumulator {
    binary: Sum,
    decimal: Option<Box<DecimalSum>>,
    term_count: u64,
}

impl SumAccumulator {
    /// Adds `value` if it is a number, and returns whether it is.
    #[inline(always)]
    pub fn add_value(&mut self, value: ValueRef<'_>) -> bool {
        let is_number = match value.element_type() {
            ElementType::Decimal128 => {
                self.add_decimal_power(value, 1);
                true
            }
            _ => self.binary.add(value),
        };
        self.term_count += u64::from(is_number);
        is_number
    }

    /// Adds the square of `value` if it is a number.
    #[inline]
    pub(crate) fn add_square(&mut self, value: ValueRef<'_>) {
        if let Some(square) = value.as_i64().and_then(|integer| integer.checked_mul(integer)) {
            self.binary.add_integer(square, true);
        } else if value.element_type() == ElementType::Decimal128 {
            self.add_decimal_power(value, 2);
        } else if let Some(double) = value.as_f64() {
            self.binary.add_float(double * double);
        } else {
            return;
        }
        self.term_count += 1;
    }

    #[inline(never)]
    fn add_decimal_power(&mut self, value: ValueRef<'_>, exponent: u32) {
        self.decimal.get_or_insert_default().add_power(value, exponent);
    }

    /// Adds all the terms of `other`.
    pub fn merge_from(&mut self, other: &Self) {
        self.binary.merge(&other.binary);
        self.term_count += other.term_count;
        if let Some(other) = &other.decimal {
            let decimal = self.decimal.get_or_insert_default();
            decimal.add_finite(&other.finite);
            decimal.non_finite += other.non_finite;
        }
    }

    /// Returns the number of terms that have been added.
    #[inline]
    pub fn get_term_count(&self) -> u64 {
        self.term_count
    }

    /// Returns the sum in the widest type of its terms, or in a wider one if it does not fit.
    pub fn to_value(&self) -> Value {
        let Some(decimal) = &self.decimal else { return self.binary.to_value() };
        let mut total = DecimalSum::clone(decimal);
        match self.binary.as_integer() {
            Some(integer) => total.add_finite(&integer.into()),
            None => total.add_power(self.binary.to_value().as_ref(), 1),
        }
        if total.non_finite.is_finite() {
            round_to_decimal128(total.finite).into()
        } else {
            convert_special_value(total.non_finite).into()
        }
    }
}

#[derive(Clone, Debug, Default)]
struct DecimalSum {
    /// The exact sum of the finite terms, with the largest scale of any of them.
    finite: BigDecimal,
    /// The sum of the terms that are infinite or NaN, or zero if there are none.
    non_finite: f64,
}

impl DecimalSum {
    fn add_power(&mut self, number: ValueRef<'_>, exponent: u32) {
        match to_big_decimal(number).map(BigDecimal::into_bigint_and_scale) {
            Some((coefficient, scale)) => self.add_finite(&BigDecimal::new(
                coefficient.pow(exponent),
                scale * i64::from(exponent),
            )),
            None => self.non_finite += number.as_f64().unwrap_or(f64::NAN).powi(exponent as i32),
        }
    }

    /// IEEE 754 keeps trailing zeros, so that 0.10 + 0.20 is 0.30.
    fn add_finite(&mut self, term: &BigDecimal) {
        let scale = self.finite.fractional_digit_count().max(term.fractional_digit_count());
        self.finite += term;
        if self.finite.fractional_digit_count() != scale {
            self.finite = self.finite.with_scale(scale);
        }
    }
}
