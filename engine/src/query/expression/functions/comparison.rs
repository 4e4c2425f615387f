//! Comparisons, negation and type tests.

use std::cmp::Ordering;

use cladedb_index::{Value, ValueRef};

use super::function::{Function, FunctionArguments, define_function, return_value};
use crate::query::operand::{array_operand, is_truthy, type_name};
use crate::query::timestamp::{compare_with_operand, pad_truncations};

pub(super) static FUNCTIONS: &[Function] = &[
    define_function("$eq", 2..=2, |_, it| return_value(compare_arguments(it).is_eq())),
    define_function("$ne", 2..=2, |_, it| return_value(compare_arguments(it).is_ne())),
    define_function("$lt", 2..=2, |_, it| return_value(compare_arguments(it).is_lt())),
    define_function("$lte", 2..=2, |_, it| return_value(compare_arguments(it).is_le())),
    define_function("$gt", 2..=2, |_, it| return_value(compare_arguments(it).is_gt())),
    define_function("$gte", 2..=2, |_, it| return_value(compare_arguments(it).is_ge())),
    define_function("$cmp", 2..=2, |_, it| return_value(compare_arguments(it) as i32)),
    define_function("$not", 1..=1, |_, it| return_value(!is_truthy(it[0].or_null()))),
    define_function("$type", 1..=1, |_, it| return_value(it[0].get().map_or("missing", type_name))),
    define_function("$isArray", 1..=1, |_, it| return_value(it[0].or_null().is_array())),
    define_function("$isNumber", 1..=1, |_, it| return_value(it[0].or_null().is_number())),
];

/// The comparisons for arguments that include a timestamp literal.
pub(super) static TIMESTAMP_FUNCTIONS: &[Function] = &[
    define_function("$eq", 2..=2, |_, it| return_value(compare_arguments_by_time(it).is_eq())),
    define_function("$ne", 2..=2, |_, it| return_value(compare_arguments_by_time(it).is_ne())),
    define_function("$lt", 2..=2, |_, it| return_value(compare_arguments_by_time(it).is_lt())),
    define_function("$lte", 2..=2, |_, it| return_value(compare_arguments_by_time(it).is_le())),
    define_function("$gt", 2..=2, |_, it| return_value(compare_arguments_by_time(it).is_gt())),
    define_function("$gte", 2..=2, |_, it| return_value(compare_arguments_by_time(it).is_ge())),
    define_function("$cmp", 2..=2, |_, it| return_value(compare_arguments_by_time(it) as i32)),
    define_function("$in", 2..=2, |name, it| {
        let mut elements = array_operand(name, it[1].or_null())?;
        return_value(
            it[0].get().is_some_and(|value| elements.any(|it| compare_by_time(value, it).is_eq())),
        )
    }),
];

/// A missing value comes just before null.
fn compare_arguments(arguments: FunctionArguments<'_>) -> Ordering {
    let missing = ValueRef::new(bson::spec::ElementType::Undefined, &[]);
    arguments[0].get().unwrap_or(missing).compare(arguments[1].get().unwrap_or(missing))
}

fn compare_arguments_by_time(arguments: FunctionArguments<'_>) -> Ordering {
    let values = arguments[0].get().zip(arguments[1].get());
    values
        .map_or_else(|| compare_arguments(arguments), |(left, right)| compare_by_time(left, right))
}

/// Compares two values, either of which may be the one with the nine-digit timestamps.
fn compare_by_time(left: ValueRef<'_>, right: ValueRef<'_>) -> Ordering {
    let padded = pad_truncations(right, left);
    compare_with_operand(left, padded.as_ref().map_or(right, Value::as_ref))
}
