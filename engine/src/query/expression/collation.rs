//! A command's collation as the parsers receive it, and the functions that compare under it.

use std::collections::BTreeMap;

use cladedb_index::key::Collation;
use cladedb_index::{DocBuilder, Result, Value, ValueRef};
use smallvec::SmallVec;

use super::computed::Computed;
use super::functions::Function;
use crate::query::operand::one_or_many;

/// A name that no variable can have. The collation is bound to it, and so reaches every nested
/// filter, expression and pipeline as the variables do.
const COLLATION_BINDING: &str = ".collation";

/// The functions whose result depends on the order or equality of their arguments.
const COMPARING_FUNCTIONS: [&str; 11] = [
    "$eq",
    "$ne",
    "$lt",
    "$lte",
    "$gt",
    "$gte",
    "$cmp",
    "$in",
    "$indexOfArray",
    "$setEquals",
    "$setIsSubset",
];

/// The functions that also return some of their arguments, or of those arguments' elements.
const SELECTING_FUNCTIONS: [&str; 5] =
    ["$min", "$max", "$setUnion", "$setIntersection", "$setDifference"];

/// Returns the bindings for a command with this `collation` option, which is validated.
#[inline]
pub(in crate::query) fn bind_collation(
    collation: Option<ValueRef<'_>>,
) -> Result<Vec<(String, Option<Value>)>> {
    match collation {
        Some(option) if Collation::parse(option)?.is_some() => {
            Ok(vec![(COLLATION_BINDING.to_owned(), Some(option.into()))])
        }
        _ => Ok(Vec::new()),
    }
}

/// Returns the collation that [`bind_collation`] put among `bindings`.
#[inline]
pub(in crate::query) fn get_bound_collation(
    bindings: &[(String, Option<Value>)],
) -> Result<Option<Collation>> {
    match bindings.iter().find(|(name, _)| name == COLLATION_BINDING) {
        Some((_, Some(option))) => Collation::parse(option.as_ref()),
        _ => Ok(None),
    }
}

pub(super) fn uses_collation(function: &Function) -> bool {
    COMPARING_FUNCTIONS.contains(&function.name) || SELECTING_FUNCTIONS.contains(&function.name)
}

/// Calls `function` on the sort values of `arguments`, and converts those in its result back.
pub(super) fn call_with_collation(
    function: &Function,
    arguments: &[Computed<'_>],
    collation: &Collation,
) -> Result<Computed<'static>> {
    let convert = |argument: &Computed<'_>| {
        argument.get().map_or(Computed::Missing, |it| Computed::Owned(collation.to_sort_value(it)))
    };
    let result = function.call(&arguments.iter().map(convert).collect::<SmallVec<[_; 3]>>())?;
    let Some(selected) = result.get().filter(|_| SELECTING_FUNCTIONS.contains(&function.name))
    else {
        return Ok(result);
    };
    let mut originals = BTreeMap::new();
    for argument in arguments.iter().filter_map(Computed::get) {
        for value in one_or_many(argument).chain([argument]) {
            originals.entry(collation.to_sort_value(value)).or_insert(value);
        }
    }
    let restore = |value: ValueRef<'_>| originals.get(&Value::from(value)).copied();
    Ok(Computed::Owned(match (restore(selected), selected.as_array()) {
        (Some(original), _) => original.into(),
        (None, None) => selected.into(),
        (None, Some(elements)) => {
            let mut array = DocBuilder::new_array();
            elements.filter_map(restore).for_each(|element| array.push(element));
            array.finish_value()
        }
    }))
}
