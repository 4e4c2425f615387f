//! Parses `$text`.
//!
//! It becomes a [`TraversalSpec`] whose one start is the search string. So the planner treats the
//! matches as it does the nodes of a subtree, and the plan cache binds the string as a parameter.

use cladedb_index::{OptionReader, Result, TextQuery, TraversalDirection, ValueRef};

use super::ast::TraversalSpec;
use crate::query::operand::{document_operand, make_invalid_argument, required, string_operand};

pub(super) fn parse_text(operand: ValueRef<'_>) -> Result<TraversalSpec> {
    const NAME: &str = "$text";
    const SENSITIVITY_OPTIONS: [&str; 2] = ["$caseSensitive", "$diacriticSensitive"];
    let reader = OptionReader { subject: NAME, fields: document_operand(NAME, operand)? };
    reader.check_names(
        &["$search", "$operator", "$prefix", "$language", "$index"],
        &SENSITIVITY_OPTIONS,
    )?;
    let read_flag = |name| {
        reader.read_option(name, "true or false", ValueRef::as_bool).map(|it| it == Some(true))
    };
    let read_string =
        |name| reader.read_option(name, "a string", |it| it.as_str().map(str::to_owned));
    for option in SENSITIVITY_OPTIONS {
        if read_flag(option)? {
            return Err(make_invalid_argument(format!("$text does not support {option}: true")));
        }
    }
    let search = required(NAME, "$search", reader.fields.get("$search"))?;
    string_operand("$search", search)?;
    let operator = reader.read_option("$operator", "\"and\" or \"or\"", |value| {
        value.as_str().filter(|operator| matches!(*operator, "and" | "or"))
    })?;
    let mut options = TextQuery::default();
    options.requires_all_terms = operator == Some("and");
    options.is_prefix = read_flag("$prefix")?;
    options.language = read_string("$language")?;
    Ok(TraversalSpec {
        starts: smallvec::smallvec![search.into()],
        toward: TraversalDirection::Descendants,
        min_depth: 0,
        max_depth: 0,
        from: None,
        index: read_string("$index")?,
        scope: None,
        glob: None,
        text_options: Some(Box::new(options)),
    })
}

impl TraversalSpec {
    /// Returns the query, if this is a `$text`.
    #[inline]
    pub(crate) fn get_text_query(&self) -> Option<TextQuery> {
        let mut query = TextQuery::clone(self.text_options.as_ref()?);
        query.search = self.starts.first()?.as_ref().as_str()?.to_owned();
        Some(query)
    }
}
