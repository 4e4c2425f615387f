//! Functions of strings. Indexes and lengths count code points.

use std::cell::RefCell;

use cladedb_index::{DocBuilder, Result};

use super::function::{
    ANY, Function, FunctionArguments, FunctionResult, NULL_RESULT, define_function,
    define_strict_function, get_option, get_search_range, iterate_values, return_value,
};
use crate::query::expression::computed::Computed;
use crate::query::operand::{count_operand, is_nullish, make_invalid_argument, string_operand};
use crate::query::output::check_size;
use crate::query::regex::Regex;

pub(super) static FUNCTIONS: &[Function] = &[
    define_strict_function("$concat", ANY, concatenate_strings),
    define_strict_function("$split", 2..=2, split_string),
    define_function("$toLower", 1..=1, |name, it| {
        return_value(get_text_or_empty(name, &it[0])?.to_ascii_lowercase())
    }),
    define_function("$toUpper", 1..=1, |name, it| {
        return_value(get_text_or_empty(name, &it[0])?.to_ascii_uppercase())
    }),
    define_function("$strLenCP", 1..=1, |name, it| {
        return_value(string_operand(name, it[0].or_null())?.chars().count() as i32)
    }),
    define_function("$strLenBytes", 1..=1, |name, it| {
        return_value(string_operand(name, it[0].or_null())?.len() as i32)
    }),
    define_function("$substrCP", 3..=3, |name, it| {
        let [start, length] = [1, 2].map(|index| count_operand(name, it[index].or_null()));
        let text = split_at_code_point(get_text_or_empty(name, &it[0])?, start? as usize).1;
        return_value(split_at_code_point(text, length? as usize).0)
    }),
    define_function("$indexOfCP", 2..=4, find_substring),
    define_strict_function("$trim", 1..=2, trim_string).with_options(&["input", "chars"]),
    define_strict_function("$ltrim", 1..=2, trim_string).with_options(&["input", "chars"]),
    define_strict_function("$rtrim", 1..=2, trim_string).with_options(&["input", "chars"]),
    define_strict_function("$replaceOne", 3..=3, |name, it| replace_substrings(name, it, 1))
        .with_options(&["input", "find", "replacement"]),
    define_strict_function("$replaceAll", 3..=3, |name, it| {
        replace_substrings(name, it, usize::MAX)
    })
    .with_options(&["input", "find", "replacement"]),
    define_function("$regexMatch", 2..=3, match_regex).with_options(&["input", "regex", "options"]),
];

fn concatenate_strings(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let mut text = String::new();
    for piece in iterate_values(arguments) {
        text.push_str(string_operand(name, piece)?);
        check_size(text.len())?;
    }
    return_value(text)
}

fn split_string(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let text = string_operand(name, arguments[0].or_null())?;
    let separator = string_operand(name, arguments[1].or_null())?;
    if separator.is_empty() {
        return Err(make_invalid_argument("$split needs a separator that is not empty"));
    }
    let mut array = DocBuilder::new_array();
    for piece in text.split(separator) {
        array.append_str("", piece);
        check_size(array.size())?;
    }
    return_value(array.finish_value())
}

fn get_text_or_empty<'a>(name: &str, argument: &'a Computed<'_>) -> Result<&'a str> {
    let value = argument.or_null();
    if is_nullish(value) { Ok("") } else { string_operand(name, value) }
}

/// An `index` past the end counts as the end.
fn split_at_code_point(text: &str, index: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset))
}

fn find_substring(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    if is_nullish(arguments[0].or_null()) {
        return NULL_RESULT;
    }
    let range = get_search_range(name, arguments)?;
    let text = split_at_code_point(string_operand(name, arguments[0].or_null())?, range.end).0;
    let (skipped, searched) = split_at_code_point(text, range.start);
    let offset = searched.find(string_operand(name, arguments[1].or_null())?);
    let offset = offset.filter(|_| skipped.chars().count() == range.start);
    return_value(offset.map_or(-1, |it| (range.start + searched[..it].chars().count()) as i32))
}

fn trim_string(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    let text = string_operand(name, arguments[0].or_null())?;
    let characters = get_option(arguments, 1).map(|it| string_operand(name, it)).transpose()?;
    let characters: Option<foldhash::HashSet<_>> = characters.map(|it| it.chars().collect());
    let is_trimmed = |character: char| match &characters {
        Some(characters) => characters.contains(&character),
        None => character.is_whitespace() || character == '\0',
    };
    return_value(match name {
        "$ltrim" => text.trim_start_matches(is_trimmed),
        "$rtrim" => text.trim_end_matches(is_trimmed),
        _ => text.trim_matches(is_trimmed),
    })
}

fn replace_substrings(
    name: &str,
    arguments: FunctionArguments<'_>,
    limit: usize,
) -> FunctionResult {
    let [text, pattern, replacement] =
        [0, 1, 2].map(|it| string_operand(name, arguments[it].or_null()));
    let (text, pattern, replacement) = (text?, pattern?, replacement?);
    let match_count = text.matches(pattern).take(limit).count();
    check_size(text.len() - match_count * pattern.len() + match_count * replacement.len())?;
    return_value(text.replacen(pattern, replacement, limit))
}

fn match_regex(name: &str, arguments: FunctionArguments<'_>) -> FunctionResult {
    /// Each compiled regex can take megabytes.
    const MAX_CACHED_REGEXES: usize = 16;
    thread_local! {
        static REGEX_CACHE: RefCell<Vec<Regex>> = const { RefCell::new(Vec::new()) };
    }
    let (input, regex) = (arguments[0].or_null(), arguments[1].or_null());
    if is_nullish(input) || is_nullish(regex) {
        return return_value(false);
    }
    string_operand(name, input)?;
    let flags = get_option(arguments, 2).filter(|flags| !is_nullish(*flags));
    let flags = flags.map_or(Ok(""), |flags| string_operand(name, flags))?;
    let (pattern, flags) = match regex.as_regex() {
        Some((pattern, "")) => (pattern, flags),
        Some(literal) if flags.is_empty() => literal,
        Some(_) => {
            return Err(make_invalid_argument("$regexMatch has flags in its regex and beside it"));
        }
        None => (string_operand(name, regex)?, flags),
    };
    REGEX_CACHE.with_borrow_mut(|cache| {
        if let Some(regex) =
            cache.iter().find(|it| it.pattern() == pattern && it.options() == flags)
        {
            return return_value(regex.matches(input));
        }
        cache.truncate(MAX_CACHED_REGEXES - 1);
        return_value(cache.insert_mut(0, Regex::new(pattern, flags)?).matches(input))
    })
}
