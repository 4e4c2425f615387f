//! Functions of arrays.

use cladedb_index::{DocBuilder, Result, Value};

use super::function::{
    ANY, Function, FunctionArguments, FunctionResult, NULL_RESULT, collect_array, define_function,
    define_strict_function, get_option, get_search_range, iterate_values, return_value,
};
use crate::query::expression::computed::Computed;
use crate::query::operand::{
    array_operand, get_slice_range, is_nullish, make_invalid_argument, make_operand_error,
    whole_operand,
};
use crate::query::output::check_size;

pub(super) static FUNCTIONS: &[Function] = &[
    define_function("$size", 1..=1, |name, it| {
        return_value(array_operand(name, it[0].or_null())?.count() as i32)
    }),
    define_function("$in", 2..=2, |name, it| {
        return_value(
            array_operand(name, it[1].or_null())?.any(|element| Some(element) == it[0].get()),
        )
    }),
    define_strict_function("$first", 1..=1, |name, it| get_element_at(name, &it[0], 0)),
    define_strict_function("$last", 1..=1, |name, it| get_element_at(name, &it[0], -1)),
    define_strict_function("$arrayElemAt", 2..=2, |name, it| {
        get_element_at(name, &it[0], whole_operand(name, it[1].or_null())?)
    }),
    define_strict_function("$slice", 2..=3, slice_array),
    define_strict_function("$concatArrays", ANY, |name, it| {
        let arrays = iterate_values(it).map(|array| array_operand(name, array));
        collect_array(arrays.collect::<Result<Vec<_>>>()?.into_iter().flatten())
    }),
    define_strict_function("$reverseArray", 1..=1, |name, it| {
        collect_array(array_operand(name, it[0].or_null())?.collect::<Vec<_>>().into_iter().rev())
    }),
    define_function("$indexOfArray", 2..=4, find_element),
    define_function("$range", 2..=3, generate_range),
];

fn get_element_at(name: &str, array: &Computed<'_>, position: i64) -> FunctionResult {
    let mut elements = array_operand(name, array.or_null())?;
    let position = if position < 0 { position + elements.clone().count() as i64 } else { position };
    Ok(Computed::copied(usize::try_from(position).ok().and_then(|at| elements.nth(at))))
}

fn slice_array(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let elements = array_operand(name, arguments[0].or_null())?;
    let first = whole_operand(name, arguments[1].or_null())?;
    let count = arguments.get(2).map(|count| whole_operand(name, count.or_null())).transpose()?;
    if count.is_some_and(|count| count <= 0) {
        return Err(make_invalid_argument("$slice needs a positive count after a position"));
    }
    let kept = get_slice_range(elements.clone().count(), first, count);
    collect_array(elements.take(kept.end).skip(kept.start))
}

fn find_element(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    if is_nullish(arguments[0].or_null()) {
        return NULL_RESULT;
    }
    let range = get_search_range(name, arguments)?;
    let elements = array_operand(name, arguments[0].or_null())?.enumerate();
    let mut elements = elements.take(range.end).skip(range.start);
    let found = elements.find(|(_, element)| Some(*element) == arguments[1].get());
    return_value(found.map_or(-1, |(index, _)| index as i32))
}

fn generate_range(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let get_integer = |index| {
        let Some(value) = get_option(arguments, index) else { return Ok(1) };
        let integer = value.as_whole().and_then(|whole| i32::try_from(whole).ok());
        integer.ok_or_else(|| make_operand_error(name, "32-bit integers", value))
    };
    let (start, end, step) = (get_integer(0)?, get_integer(1)?, get_integer(2)?);
    if step == 0 {
        return Err(make_invalid_argument("$range needs a step other than 0"));
    }
    let integers = std::iter::successors(Some(start), |integer| integer.checked_add(step));
    let mut array = DocBuilder::new_array();
    for integer in integers.take_while(|it| if step > 0 { *it < end } else { *it > end }) {
        array.push(Value::from(integer).as_ref());
        check_size(array.size())?;
    }
    return_value(array.finish_value())
}
