//! Validates and converts the operands of query operators.

use std::ops::Range;

use cladedb_index::{DocRef, Elements, Error, MAX_NESTING, OptionReader, Path, Result, ValueRef};

#[cold]
pub(super) fn make_invalid_argument(message: impl Into<String>) -> Error {
    Error::InvalidArgument(message.into())
}

/// The error for an operand of the wrong kind.
#[cold]
pub(super) fn make_operand_error(operator: &str, expected: &str, found: ValueRef<'_>) -> Error {
    const SHOWN_BYTES: usize = 80;
    if found.payload().len() > SHOWN_BYTES {
        return make_invalid_argument(format!(
            "{operator} needs {expected}, not this {}",
            type_name(found)
        ));
    }
    make_invalid_argument(format!("{operator} needs {expected}, not {found}"))
}

pub(super) fn name_text(name: &[u8]) -> Result<&str> {
    str::from_utf8(name).map_err(|_| make_invalid_argument("a field name is not UTF-8"))
}

pub(super) fn document_operand<'a>(operator: &str, operand: ValueRef<'a>) -> Result<DocRef<'a>> {
    operand.as_document().ok_or_else(|| make_operand_error(operator, "a document", operand))
}

pub(super) fn array_operand<'a>(operator: &str, operand: ValueRef<'a>) -> Result<Elements<'a>> {
    operand.as_array().ok_or_else(|| make_operand_error(operator, "an array", operand))
}

pub(super) fn string_operand<'a>(operator: &str, operand: ValueRef<'a>) -> Result<&'a str> {
    operand.as_str().ok_or_else(|| make_operand_error(operator, "a string", operand))
}

pub(super) fn whole_operand(operator: &str, operand: ValueRef<'_>) -> Result<i64> {
    operand.as_whole().ok_or_else(|| make_operand_error(operator, "a whole number", operand))
}

pub(super) fn count_operand(operator: &str, operand: ValueRef<'_>) -> Result<u64> {
    let count = operand.as_whole().and_then(|whole| u64::try_from(whole).ok());
    count
        .ok_or_else(|| make_operand_error(operator, "a whole number that is not negative", operand))
}

/// The values of the options called `names`. Any other option is an error.
pub(super) fn options<'a, const N: usize>(
    operator: &str,
    operand: ValueRef<'a>,
    names: [&str; N],
) -> Result<[Option<ValueRef<'a>>; N]> {
    OptionReader { subject: operator, fields: document_operand(operator, operand)? }.read_all(names)
}

pub(super) fn required<'a>(
    operator: &str,
    name: &str,
    value: Option<ValueRef<'a>>,
) -> Result<ValueRef<'a>> {
    value.ok_or_else(|| make_invalid_argument(format!("{operator} needs the option {name:?}")))
}

/// Equality takes undefined for null.
#[inline]
pub(crate) fn as_compared(value: ValueRef<'_>) -> ValueRef<'_> {
    if is_nullish(value) { ValueRef::NULL } else { value }
}

/// The elements of an array, or any other value alone.
#[inline]
pub(super) fn one_or_many(operand: ValueRef<'_>) -> impl Iterator<Item = ValueRef<'_>> {
    let mut elements = operand.as_array();
    let mut lone = elements.is_none().then_some(operand);
    std::iter::from_fn(move || lone.take().or_else(|| elements.as_mut()?.next()))
}

/// The name of the first field, if it starts with `$`.
pub(super) fn leading_operator(document: DocRef<'_>) -> Option<&[u8]> {
    document.iter().next().map(|(name, _)| name).filter(|name| name.starts_with(b"$"))
}

/// The depth of a parser one level further in.
pub(super) fn increment_depth(depth: usize) -> Result<usize> {
    if depth < MAX_NESTING {
        return Ok(depth + 1);
    }
    Err(Error::LimitExceeded(format!("a query nests deeper than {MAX_NESTING} levels")))
}

/// False, null, undefined and zero are false, and everything else is true.
pub(super) fn is_truthy(value: ValueRef<'_>) -> bool {
    let is_zero = || value.is_number() && value.as_whole() == Some(0);
    value.as_bool().unwrap_or_else(|| !is_nullish(value) && !is_zero())
}

#[inline]
pub(super) fn is_nullish(value: ValueRef<'_>) -> bool {
    value.is_null() || value.element_type() == bson::spec::ElementType::Undefined
}

/// MongoDB's names for the BSON types, with their numbers.
pub(super) const TYPE_NAMES: [(&str, u8); 21] = [
    ("double", 1),
    ("string", 2),
    ("object", 3),
    ("array", 4),
    ("binData", 5),
    ("undefined", 6),
    ("objectId", 7),
    ("bool", 8),
    ("date", 9),
    ("null", 10),
    ("regex", 11),
    ("dbPointer", 12),
    ("javascript", 13),
    ("symbol", 14),
    ("javascriptWithScope", 15),
    ("int", 16),
    ("timestamp", 17),
    ("long", 18),
    ("decimal", 19),
    ("maxKey", 127),
    ("minKey", 255),
];

pub(super) fn type_name(value: ValueRef<'_>) -> &'static str {
    let tag = value.element_type() as u8;
    TYPE_NAMES.iter().find(|(_, known)| *known == tag).map_or("value", |(name, _)| name)
}

/// The positions that `$slice` keeps of `length` elements: the first or last few, or `count`
/// from a position.
pub(super) fn get_slice_range(length: usize, first: i64, count: Option<i64>) -> Range<usize> {
    let clamp = |number: i64| number.unsigned_abs().min(length as u64) as usize;
    let start = if first < 0 { length - clamp(first) } else { clamp(first) };
    match count {
        Some(count) => start..length.min(start + clamp(count)),
        None if first < 0 => start..length,
        None => 0..start,
    }
}

pub(super) fn path_operand(option: &str, operand: ValueRef<'_>) -> Result<Path> {
    Path::parse(string_operand(option, operand)?)
}

/// Whether `operand` is `{"$meta": "textScore"}`.
pub(super) fn is_text_score(operand: ValueRef<'_>) -> bool {
    let mut fields = operand.as_document().into_iter().flatten();
    matches!((fields.next(), fields.next()), (Some((b"$meta", name)), None) if name.as_str() == Some("textScore"))
}
