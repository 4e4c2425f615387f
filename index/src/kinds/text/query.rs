//! Parses a search string into tokens and phrases, by MongoDB's rules.
//!
//! A `-` at the start or after white space negates everything up to the next white space, or a
//! phrase that follows it directly. A quote that is never closed is a delimiter.

use super::analyzer::{TextAnalyzer, find_language};
use crate::{Error, Result, TextQuery};

const MAX_SEARCH_TOKENS: usize = 1024;
const MAX_SEARCH_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct ParsedSearch {
    /// The tokens outside phrases, without the prefix.
    pub tokens: Vec<String>,
    pub prefix: Option<String>,
    pub negated_tokens: Vec<String>,
    pub phrases: Vec<Vec<String>>,
    pub negated_phrases: Vec<Vec<String>>,
}

impl ParsedSearch {
    pub fn parse(analyzer: &TextAnalyzer, query: &TextQuery) -> Result<Self> {
        if let Some(language) = &query.language
            && find_language(language).is_none_or(|(name, _)| name != analyzer.language)
        {
            return Err(Error::InvalidArgument(format!(
                "$language is {language:?}, but the text index has the language {:?}",
                analyzer.language
            )));
        }
        let make_limit_error = || {
            Error::LimitExceeded(format!(
                "$search can have at most {MAX_SEARCH_TOKENS} words and {MAX_SEARCH_BYTES} bytes"
            ))
        };
        if query.search.len() > MAX_SEARCH_BYTES {
            return Err(make_limit_error());
        }
        let (mut parsed, mut token_count) = (Self::default(), 0);
        let mut tokenize = |text: &str| {
            let mut tokens = Vec::new();
            analyzer.for_each_token(text, |token| tokens.push(token.to_owned()));
            token_count += tokens.len();
            tokens
        };
        let mut remainder = query.search.as_str();
        while !remainder.is_empty() {
            let quoted = remainder.split_once('"').and_then(|(unquoted, tail)| {
                tail.split_once('"').map(|(phrase, tail)| (unquoted, phrase, tail))
            });
            let (unquoted, phrase);
            (unquoted, phrase, remainder) = quoted.unwrap_or((remainder, "", ""));
            let mut is_negated = false;
            for chunk in unquoted.split(char::is_whitespace) {
                is_negated = chunk.starts_with('-');
                let tokens =
                    if is_negated { &mut parsed.negated_tokens } else { &mut parsed.tokens };
                tokens.extend(tokenize(chunk));
            }
            let phrases =
                if is_negated { &mut parsed.negated_phrases } else { &mut parsed.phrases };
            phrases.extend(Some(tokenize(phrase)).filter(|tokens| !tokens.is_empty()));
        }
        if token_count > MAX_SEARCH_TOKENS {
            return Err(make_limit_error());
        }
        parsed.prefix = parsed.tokens.pop_if(|_| query.is_prefix);
        Ok(parsed)
    }
}
