//! The expression operators that evaluate all their arguments: one table for each family.

mod arithmetic;
mod arrays;
mod calendar;
mod comparison;
mod conversion;
mod dates;
mod function;
mod objects;
mod sets;
mod strings;

pub(super) use self::function::{ABSENT_OPTION, Function, collect_array};

static FAMILIES: &[&[Function]] = &[
    comparison::FUNCTIONS,
    arithmetic::FUNCTIONS,
    arrays::FUNCTIONS,
    strings::FUNCTIONS,
    objects::FUNCTIONS,
    sets::FUNCTIONS,
    conversion::FUNCTIONS,
    dates::FUNCTIONS,
];

pub(super) fn find_function(name: &str) -> Option<&'static Function> {
    FAMILIES.iter().copied().flatten().find(|function| function.name == name)
}

/// Returns the variant of the comparison `name` that compares timestamps by time.
pub(super) fn find_timestamp_variant(name: &str) -> Option<&'static Function> {
    comparison::TIMESTAMP_FUNCTIONS.iter().find(|function| function.name == name)
}
