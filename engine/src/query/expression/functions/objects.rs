//! Functions that take documents apart and build them.

use cladedb_index::{DocBuilder, Result, ValueRef};
use foldhash::HashMap;

use super::function::{
    ANY, Function, FunctionResult, define_function, define_strict_function, return_value,
    spread_arguments,
};
use crate::query::operand::{
    array_operand, document_operand, is_nullish, make_operand_error, name_text, options, required,
};
use crate::query::output::check_size;

pub(super) static FUNCTIONS: &[Function] = &[
    define_function("$mergeObjects", ANY, |name, it| {
        let documents = spread_arguments(it).filter(|value| !is_nullish(*value));
        let documents = documents.map(|document| document_operand(name, document));
        merge_fields(documents.collect::<Result<Vec<_>>>()?.into_iter().flatten())
    }),
    define_strict_function("$arrayToObject", 1..=1, |name, it| {
        let fields = array_operand(name, it[0].or_null())?.map(|pair| parse_pair(name, pair));
        merge_fields(fields.collect::<Result<Vec<_>>>()?)
    }),
    define_strict_function("$objectToArray", 1..=1, |name, it| {
        let mut array = DocBuilder::new_array();
        for (field_name, value) in document_operand(name, it[0].or_null())? {
            array.begin_document("");
            array.append_str("k", name_text(field_name)?);
            array.append("v", value);
            array.end();
            check_size(array.size())?;
        }
        return_value(array.finish_value())
    }),
];

/// Builds a document in which a repeated name has its first position and its last value.
fn merge_fields<'a>(fields: impl IntoIterator<Item = (&'a [u8], ValueRef<'a>)>) -> FunctionResult {
    let (mut distinct, mut indexes) = (Vec::new(), HashMap::default());
    for field in fields {
        let index = *indexes.entry(field.0).or_insert(distinct.len());
        match distinct.get_mut(index) {
            Some(earlier) => *earlier = field,
            None => distinct.push(field),
        }
    }
    let mut merged = DocBuilder::new();
    distinct.into_iter().for_each(|(name, value)| merged.append(name, value));
    check_size(merged.size())?;
    return_value(merged.finish_value())
}

/// Parses `[name, value]` or `{"k": name, "v": value}`.
fn parse_pair<'a>(name: &str, pair: ValueRef<'a>) -> Result<(&'a [u8], ValueRef<'a>)> {
    let (key, value) = match pair.as_array().map(|it| it.take(3).collect::<Vec<_>>()).as_deref() {
        Some(&[key, value]) => (key, value),
        Some(_) => return Err(make_operand_error(name, "pairs of a name and a value", pair)),
        None => {
            let [key, value] = options(name, pair, ["k", "v"])?;
            (required(name, "k", key)?, required(name, "v", value)?)
        }
    };
    let field_name = key.as_str_bytes().filter(|bytes| !bytes.contains(&0));
    Ok((field_name.ok_or_else(|| make_operand_error(name, "a string without NUL", key))?, value))
}
