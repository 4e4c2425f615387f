//! Arithmetic and rounding.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use bson::DateTime;
use bson::spec::ElementType;
use cladedb_index::decimal::{round_to_decimal128, to_big_decimal};
use cladedb_index::{Result, Value, ValueRef};

use super::function::{
    ANY, Function, FunctionArguments, FunctionResult, define_function, define_strict_function,
    get_option, iterate_values, require_number, return_value, spread_arguments,
};
use crate::query::accumulator::Accumulation;
use crate::query::arithmetic::ArithmeticOperation;
use crate::query::operand::{make_invalid_argument, make_operand_error};

pub(super) static FUNCTIONS: &[Function] = &[
    define_strict_function("$add", ANY, add_values),
    define_strict_function("$subtract", 2..=2, subtract_values),
    define_strict_function("$multiply", ANY, |name, it| {
        return_value(fold_numbers(name, ArithmeticOperation::Multiply, 1, iterate_values(it))?)
    }),
    define_strict_function("$divide", 2..=2, |name, it| {
        divide_numbers(name, ArithmeticOperation::Divide, it)
    }),
    define_strict_function("$mod", 2..=2, |name, it| {
        divide_numbers(name, ArithmeticOperation::Remainder, it)
    }),
    define_strict_function("$abs", 1..=1, compute_absolute),
    define_function("$sum", ANY, accumulate_values),
    define_function("$avg", ANY, accumulate_values),
    define_function("$min", ANY, accumulate_values),
    define_function("$max", ANY, accumulate_values),
    define_strict_function("$round", 1..=2, |name, it| {
        round_number(name, it, RoundingMode::HalfEven)
    }),
    define_strict_function("$trunc", 1..=2, |name, it| round_number(name, it, RoundingMode::Down)),
    define_strict_function("$floor", 1..=1, |name, it| round_number(name, it, RoundingMode::Floor)),
    define_strict_function("$ceil", 1..=1, |name, it| {
        round_number(name, it, RoundingMode::Ceiling)
    }),
    define_strict_function("$pow", 2..=2, compute_power),
    define_strict_function("$sqrt", 1..=1, |name, it| {
        apply_to_double(name, it, |x| x < 0.0, f64::sqrt)
    }),
    define_strict_function("$exp", 1..=1, |name, it| {
        apply_to_double(name, it, |_| false, f64::exp)
    }),
    define_strict_function("$ln", 1..=1, |name, it| {
        apply_to_double(name, it, |x| x <= 0.0, f64::ln)
    }),
    define_strict_function("$log10", 1..=1, |name, it| {
        apply_to_double(name, it, |x| x <= 0.0, f64::log10)
    }),
];

fn fold_numbers<'a>(
    name: &str,
    operation: ArithmeticOperation,
    identity: i32,
    mut operands: impl Iterator<Item = ValueRef<'a>>,
) -> Result<Value> {
    operands.try_fold(Value::from(identity), |result, operand| {
        Ok(operation.widening(result.as_ref(), require_number(name, operand)?))
    })
}

fn add_values(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let date =
        iterate_values(arguments).enumerate().find_map(|(at, it)| Some((at, it.as_datetime()?)));
    let others =
        iterate_values(arguments).enumerate().filter(|(at, _)| Some(*at) != date.map(|it| it.0));
    let sum = fold_numbers(name, ArithmeticOperation::Add, 0, others.map(|(_, value)| value))?;
    match date {
        Some((_, date)) => shift_date(date, sum.as_ref(), i64::checked_add),
        None => return_value(sum),
    }
}

fn subtract_values(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let (left, right) = (arguments[0].or_null(), arguments[1].or_null());
    let millis = |date: DateTime| Value::from(date.timestamp_millis());
    match (left.as_datetime(), right.as_datetime()) {
        (Some(left), Some(right)) => return_value(
            ArithmeticOperation::Subtract.widening(millis(left).as_ref(), millis(right).as_ref()),
        ),
        (Some(date), None) => shift_date(date, require_number(name, right)?, i64::checked_sub),
        _ => return_value(
            ArithmeticOperation::Subtract
                .widening(require_number(name, left)?, require_number(name, right)?),
        ),
    }
}

fn shift_date(
    date: DateTime,
    millis: ValueRef<'_>,
    apply: fn(i64, i64) -> Option<i64>,
) -> FunctionResult {
    let rounded = || Value::from(millis.as_f64()?.round()).as_ref().as_whole();
    let shifted =
        millis.as_whole().or_else(rounded).and_then(|by| apply(date.timestamp_millis(), by));
    return_value(DateTime::from_millis(
        shifted.ok_or_else(|| make_invalid_argument("a date is out of range"))?,
    ))
}

fn divide_numbers(
    name: &str,
    operation: ArithmeticOperation,
    arguments: FunctionArguments<'_>,
) -> FunctionResult {
    let (left, right) = (
        require_number(name, arguments[0].or_null())?,
        require_number(name, arguments[1].or_null())?,
    );
    if right.as_whole() == Some(0) {
        return Err(make_invalid_argument(format!("{name} cannot divide by zero")));
    }
    return_value(operation.widening(left, right))
}

fn compute_absolute(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let value = require_number(name, arguments[0].or_null())?;
    let sign = if value < Value::from(0).as_ref() { -1 } else { 1 };
    return_value(ArithmeticOperation::Multiply.widening(value, Value::from(sign).as_ref()))
}

fn accumulate_values(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let mut accumulator = Accumulation::named(name).unwrap_or(Accumulation::Sum).start();
    for value in spread_arguments(arguments) {
        accumulator.add(Some(value), None)?;
    }
    return_value(accumulator.finish())
}

/// Rounds the first argument to as many decimal places as the second gives, and keeps its type.
fn round_number(
    name: &str,
    arguments: FunctionArguments<'_>,
    mode: RoundingMode,
) -> FunctionResult {
    let value = require_number(name, arguments[0].or_null())?;
    let places = get_option(arguments, 1).map_or(Ok(0), |places| {
        let valid = places.as_whole().filter(|places| (-20..=100).contains(places));
        valid.ok_or_else(|| make_operand_error(name, "from -20 to 100 decimal places", places))
    })?;
    let double = value.as_f64().filter(|_| value.element_type() == ElementType::Double);
    let exact = match (double, places, mode) {
        (Some(double), 0, RoundingMode::HalfEven) => return return_value(double.round_ties_even()),
        (Some(double), 0, RoundingMode::Floor) => return return_value(double.floor()),
        (Some(double), 0, RoundingMode::Ceiling) => return return_value(double.ceil()),
        (Some(double), ..) => BigDecimal::try_from(double).ok(),
        (None, 0.., _) if value.as_i64().is_some() => None,
        (None, ..) => to_big_decimal(value),
    };
    let Some(rounded) = exact.map(|exact| exact.with_scale_round(places, mode)) else {
        return return_value(value);
    };
    match (value.element_type(), rounded.to_i32(), rounded.to_i64()) {
        (ElementType::Decimal128, ..) => return_value(round_to_decimal128(rounded)),
        // Parsing rounds correctly, which `to_f64` does not promise.
        (ElementType::Double, ..) => return_value(rounded.to_string().parse().unwrap_or(f64::NAN)),
        (ElementType::Int32, Some(integer), _) => return_value(integer),
        (_, _, Some(integer)) => return_value(integer),
        _ => Err(make_operand_error(name, "a number whose result fits in 64 bits", value)),
    }
}

fn compute_power(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    /// Past it, only the bases 0, 1 and -1 have a power that fits in 64 bits.
    const MAX_EXACT_EXPONENT: i64 = 64;
    let (base, exponent) = (arguments[0].or_null(), arguments[1].or_null());
    let (base_double, exponent_double) = (get_double(name, base)?, get_double(name, exponent)?);
    if base_double == 0.0 && exponent_double < 0.0 {
        return Err(make_invalid_argument("$pow cannot raise 0 to a negative exponent"));
    }
    let exact = base.as_i64().zip(exponent.as_i64()).and_then(|operands| match operands {
        (base, exponent @ 0..=MAX_EXACT_EXPONENT) => base.checked_pow(exponent as u32),
        (base @ -1..=1, exponent) => Some(base.pow(2 - (exponent & 1) as u32)),
        _ => None,
    });
    let is_narrow = [base, exponent].iter().all(|it| it.element_type() == ElementType::Int32);
    match exact {
        Some(power) if is_narrow && let Ok(power) = i32::try_from(power) => return_value(power),
        Some(power) => return_value(power),
        None => return_value(base_double.powf(exponent_double)),
    }
}

fn apply_to_double(
    name: &str,
    arguments: FunctionArguments<'_>,
    is_outside_domain: fn(f64) -> bool,
    function: fn(f64) -> f64,
) -> FunctionResult {
    let value = arguments[0].or_null();
    match get_double(name, value)? {
        double if is_outside_domain(double) => {
            Err(make_operand_error(name, "a positive number", value))
        }
        double => return_value(function(double)),
    }
}

/// Rejects a decimal, whose precision a double would lose.
fn get_double(name: &str, value: ValueRef<'_>) -> Result<f64> {
    let double = value.as_f64().filter(|_| value.element_type() != ElementType::Decimal128);
    double.ok_or_else(|| make_operand_error(name, "an int, a long or a double", value))
}
