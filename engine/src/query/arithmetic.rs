//! Arithmetic across BSON's types of number. A result has the wider type of its operands.

use bigdecimal::{BigDecimal, Zero};
use bson::Decimal128;
use bson::spec::ElementType;
use cladedb_index::decimal::{convert_special_value, round_to_decimal128, to_big_decimal};
use cladedb_index::{Value, ValueRef};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ArithmeticOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl ArithmeticOperation {
    /// The result for two numbers, or `None` if both are integers and it overflows 64 bits.
    pub fn checked(self, left: ValueRef<'_>, right: ValueRef<'_>) -> Option<Value> {
        let types = [left.element_type(), right.element_type()];
        if types.contains(&ElementType::Decimal128) {
            return Some(self.on_decimals(left, right).into());
        }
        let result = match (self, left.as_i64().zip(right.as_i64())) {
            (Self::Divide, _) | (_, None) => return Some(self.on_doubles(left, right).into()),
            (Self::Add, Some((left, right))) => left.checked_add(right)?,
            (Self::Subtract, Some((left, right))) => left.checked_sub(right)?,
            (Self::Multiply, Some((left, right))) => left.checked_mul(right)?,
            (Self::Remainder, Some((_, -1))) => 0,
            (Self::Remainder, Some((left, right))) => left.checked_rem(right)?,
        };
        Some(match i32::try_from(result) {
            Ok(narrow) if !types.contains(&ElementType::Int64) => narrow.into(),
            _ => result.into(),
        })
    }

    /// The result for two numbers, as a double if integers overflow.
    pub fn widening(self, left: ValueRef<'_>, right: ValueRef<'_>) -> Value {
        self.checked(left, right).unwrap_or_else(|| self.on_doubles(left, right).into())
    }

    fn on_doubles(self, left: ValueRef<'_>, right: ValueRef<'_>) -> f64 {
        self.apply(left.as_f64().unwrap_or(f64::NAN), right.as_f64().unwrap_or(f64::NAN))
    }

    fn on_decimals(self, left: ValueRef<'_>, right: ValueRef<'_>) -> Decimal128 {
        let divides = matches!(self, Self::Divide | Self::Remainder);
        let (exact_left, exact_right) = match (to_big_decimal(left), to_big_decimal(right)) {
            (Some(left), Some(right)) if !(divides && right.is_zero()) => (left, right),
            (Some(left), None) if self == Self::Remainder && !right.is_nan() => {
                return round_to_decimal128(left);
            }
            // With an infinity or NaN, only the sign of a finite operand matters.
            (exact_left, exact_right) => {
                let stand_in = |value: ValueRef<'_>, exact: Option<BigDecimal>| match exact {
                    Some(exact) => f64::from(exact.cmp(&BigDecimal::zero()) as i8),
                    None => value.as_f64().unwrap_or(f64::NAN),
                };
                return convert_special_value(
                    self.apply(stand_in(left, exact_left), stand_in(right, exact_right)),
                );
            }
        };
        let scales = [&exact_left, &exact_right].map(BigDecimal::fractional_digit_count);
        let result = self.apply(exact_left, exact_right);
        // IEEE 754 keeps trailing zeros, so that 1.50 × 1.0 is 1.500.
        let preferred_scale = match self {
            Self::Multiply => scales[0] + scales[1],
            Self::Divide => scales[0] - scales[1],
            _ => scales[0].max(scales[1]),
        };
        if result.is_zero() || result.normalized().fractional_digit_count() <= preferred_scale {
            return round_to_decimal128(result.with_scale(preferred_scale));
        }
        round_to_decimal128(result.normalized())
    }

    fn apply<N: bigdecimal::num_traits::NumOps>(self, left: N, right: N) -> N {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        }
    }
}
