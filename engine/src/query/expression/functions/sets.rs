//! Functions that treat arrays as sets. A result has the order of its inputs.

use std::collections::BTreeSet;

use cladedb_index::{Result, ValueRef};

use super::function::{
    ANY, Function, FunctionArguments, FunctionResult, collect_array, define_function,
    define_strict_function, iterate_values, return_value,
};
use crate::query::operand::{array_operand, is_truthy};

pub(super) static FUNCTIONS: &[Function] = &[
    define_strict_function("$setUnion", ANY, |name, it| {
        let arrays = iterate_values(it).map(|array| array_operand(name, array));
        collect_distinct(arrays.collect::<Result<Vec<_>>>()?.into_iter().flatten())
    }),
    define_strict_function("$setIntersection", ANY, |name, it| {
        let sets = collect_sets(name, it)?;
        let first = iterate_values(it).take(1).filter_map(ValueRef::as_array).flatten();
        collect_distinct(first.filter(|element| sets.iter().all(|set| set.contains(element))))
    }),
    define_strict_function("$setDifference", 2..=2, |name, it| {
        let removed = collect_sets(name, &it[1..])?;
        collect_distinct(
            array_operand(name, it[0].or_null())?.filter(|it| !removed[0].contains(it)),
        )
    }),
    define_function("$setIsSubset", 2..=2, |name, it| {
        let sets = collect_sets(name, it)?;
        return_value(sets[0].is_subset(&sets[1]))
    }),
    define_function("$setEquals", 2..=usize::MAX, |name, it| {
        return_value(collect_sets(name, it)?.windows(2).all(|pair| pair[0] == pair[1]))
    }),
    define_function("$anyElementTrue", 1..=1, |name, it| {
        return_value(array_operand(name, it[0].or_null())?.any(is_truthy))
    }),
    define_function("$allElementsTrue", 1..=1, |name, it| {
        return_value(array_operand(name, it[0].or_null())?.all(is_truthy))
    }),
];

fn collect_sets<'a>(
    name: &str,
    arguments: FunctionArguments<'a>,
) -> Result<Vec<BTreeSet<ValueRef<'a>>>> {
    iterate_values(arguments).map(|array| Ok(array_operand(name, array)?.collect())).collect()
}

fn collect_distinct<'a>(elements: impl Iterator<Item = ValueRef<'a>>) -> FunctionResult {
    let mut seen = BTreeSet::new();
    collect_array(elements.filter(|element| seen.insert(*element)))
}
