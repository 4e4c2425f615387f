//! An entry of a function table, and the helpers that the tables share.

use std::ops::{Range, RangeInclusive};

use bson::spec::ElementType;
use cladedb_index::{DocBuilder, Result, Value, ValueRef};

use crate::query::expression::computed::Computed;
use crate::query::operand::{count_operand, is_nullish, make_operand_error};
use crate::query::output::check_size;

pub(super) type FunctionArguments<'a> = &'a [Computed<'a>];
pub(super) type FunctionResult = Result<Computed<'static>>;
type FunctionBody = fn(&str, FunctionArguments<'_>) -> FunctionResult;

pub(super) const ANY: RangeInclusive<usize> = 0..=usize::MAX;
pub(super) const NULL_RESULT: FunctionResult = Ok(Computed::Borrowed(ValueRef::NULL));

/// The argument for a named option that is not given. No valid BSON value equals it.
pub(in crate::query::expression) const ABSENT_OPTION: ValueRef<'static> =
    ValueRef::new(ElementType::DbPointer, &[]);

#[derive(Debug)]
pub(crate) struct Function {
    pub name: &'static str,
    /// With named `options`, its start is the number of required ones.
    pub arity: RangeInclusive<usize>,
    /// The names of the arguments, if the operand is a document of them.
    pub options: &'static [&'static str],
    /// Whether a null or missing argument makes the result null.
    propagates_null: bool,
    body: FunctionBody,
}

pub(super) const fn define_function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    body: FunctionBody,
) -> Function {
    Function { name, arity, options: &[], propagates_null: false, body }
}

/// Defines a function whose result is null if an argument is null or missing.
pub(super) const fn define_strict_function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    body: FunctionBody,
) -> Function {
    Function { name, arity, options: &[], propagates_null: true, body }
}

impl Function {
    pub(super) const fn with_options(self, options: &'static [&'static str]) -> Self {
        Self { options, ..self }
    }

    /// The parser has checked the number of `arguments`.
    pub(in crate::query::expression) fn call(
        &self,
        arguments: FunctionArguments<'_>,
    ) -> FunctionResult {
        if self.propagates_null && iterate_values(arguments).any(is_nullish) {
            return NULL_RESULT;
        }
        (self.body)(self.name, arguments)
    }
}

/// Returns the optional argument at `index`, if it is given. A missing value counts as null.
pub(super) fn get_option<'a>(
    arguments: FunctionArguments<'a>,
    index: usize,
) -> Option<ValueRef<'a>> {
    arguments.get(index).map(Computed::or_null).filter(|value| !value.is_identical(ABSENT_OPTION))
}

pub(super) fn return_value(value: impl Into<Value>) -> FunctionResult {
    Ok(Computed::Owned(value.into()))
}

pub(super) fn iterate_values<'a>(
    arguments: FunctionArguments<'a>,
) -> impl Iterator<Item = ValueRef<'a>> + Clone {
    arguments.iter().map(Computed::or_null)
}

/// The elements of an only argument that is an array, or else the arguments.
pub(super) fn spread_arguments<'a>(
    arguments: FunctionArguments<'a>,
) -> impl Iterator<Item = ValueRef<'a>> {
    let elements = match arguments {
        [only] => only.or_null().as_array(),
        _ => None,
    };
    let plain = if elements.is_some() { &[] } else { arguments };
    elements.into_iter().flatten().chain(iterate_values(plain))
}

pub(super) fn require_number<'a>(name: &str, value: ValueRef<'a>) -> Result<ValueRef<'a>> {
    if value.is_number() { Ok(value) } else { Err(make_operand_error(name, "numbers", value)) }
}

pub(in crate::query::expression) fn collect_array<'a>(
    elements: impl Iterator<Item = ValueRef<'a>>,
) -> FunctionResult {
    let mut array = DocBuilder::new_array();
    for element in elements {
        array.push(element);
        check_size(array.size())?;
    }
    return_value(array.finish_value())
}

/// Returns the optional start and end, at indexes 2 and 3, of a search in a string or an array.
pub(super) fn get_search_range(
    name: &str,
    arguments: FunctionArguments<'_>,
) -> Result<Range<usize>> {
    let get_bound = |index, default| {
        get_option(arguments, index).map_or(Ok(default), |it| Ok(count_operand(name, it)? as usize))
    };
    get_bound(2, 0).and_then(|start| Ok(start..get_bound(3, usize::MAX)?))
}
