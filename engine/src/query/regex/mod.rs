//! Regular expressions with the meaning that PCRE gives them in MongoDB, matched in linear time.
//!
//! A pattern is translated for the `regex` crate. What cannot be translated exactly is an error.

mod class;
mod translate;

use bson::spec::ElementType;
use cladedb_index::{Error, Result, ValueRef};

use self::translate::{Flags, LineStart, translate};
use super::operand::make_invalid_argument;

const MAX_PATTERN_BYTES: usize = 32 << 10;
const MAX_COMPILED_BYTES: usize = 2 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Regex {
    pattern: String,
    options: String,
    program: Program,
}

#[derive(Clone, Debug)]
enum Program {
    /// Plain text, for which compiling would cost more than most queries do.
    Literal {
        text: String,
        at_start: bool,
        at_end: bool,
    },
    Compiled(regex::Regex),
    /// PCRE starts no line after a final newline, and the `regex` crate does. So a match there
    /// counts only if `first_line`, in which `^` is the start of the text, matches too.
    Multiline {
        any_line: regex::Regex,
        first_line: regex::Regex,
    },
}

impl Regex {
    pub(super) fn new(pattern: &str, options: &str) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Error::LimitExceeded("a regex is longer than the limit of 32 KiB".into()));
        }
        let refuse = |cause: String| {
            make_invalid_argument(format!("cannot use the regex {pattern:?}: {cause}"))
        };
        let flags = Flags::parse(options).map_err(refuse)?;
        let program = match literal(pattern).filter(|_| flags == Flags::default()) {
            Some(literal) => literal,
            None => compile(pattern, flags).map_err(refuse)?,
        };
        Ok(Self { pattern: pattern.into(), options: options.into(), program })
    }

    /// The pattern as the user wrote it.
    pub(crate) fn pattern(&self) -> &str {
        &self.pattern
    }

    /// The option letters.
    pub(crate) fn options(&self) -> &str {
        &self.options
    }

    pub(super) fn is_compiled(&self) -> bool {
        !matches!(self.program, Program::Literal { .. })
    }

    /// Whether a value is text that matches, or is this very regex.
    pub(super) fn matches(&self, value: ValueRef<'_>) -> bool {
        if !matches!(value.element_type(), ElementType::String | ElementType::Symbol) {
            return value.as_regex() == Some((&self.pattern, &self.options));
        }
        let text = ValueRef::new(ElementType::String, value.payload()).as_str();
        text.is_some_and(|text| self.program.is_match(text))
    }
}

impl Program {
    fn is_match(&self, subject: &str) -> bool {
        match self {
            Self::Literal { text, at_start: true, at_end: false } => subject.starts_with(text),
            Self::Literal { text, at_start: false, at_end: false } => subject.contains(text),
            Self::Literal { text, at_start, .. } => {
                let ends = |line: &str| if *at_start { line == text } else { line.ends_with(text) };
                ends(subject) || subject.strip_suffix('\n').is_some_and(ends)
            }
            Self::Compiled(regex) => regex.is_match(subject),
            Self::Multiline { any_line, first_line } => any_line
                .find(subject)
                .is_some_and(|found| found.start() < subject.len() || first_line.is_match(subject)),
        }
    }
}

fn literal(pattern: &str) -> Option<Program> {
    let body = pattern.strip_prefix('^');
    let (at_start, mut rest) = (body.is_some(), body.unwrap_or(pattern).chars());
    let (mut text, mut at_end) = (String::with_capacity(pattern.len()), false);
    while let Some(character) = rest.next() {
        match character {
            '\\' => text.push(rest.next().filter(char::is_ascii_punctuation)?),
            '$' if rest.as_str().is_empty() => at_end = true,
            '^' | '$' | '.' | '[' | '|' | '(' | ')' | '?' | '*' | '+' | '{' => return None,
            _ => text.push(character),
        }
    }
    Some(Program::Literal { text, at_start, at_end })
}

fn compile(pattern: &str, flags: Flags) -> Result<Program, String> {
    let build = |translated: &str| {
        let built = regex::RegexBuilder::new(translated).size_limit(MAX_COMPILED_BYTES).build();
        built.map_err(|_| "it is too large, at over 2 MiB compiled, or nests too deeply".to_owned())
    };
    let any_line = translate(pattern, flags, LineStart::AnyLine)?;
    let first_line = translate(pattern, flags, LineStart::FirstLine)?;
    if any_line == first_line {
        return Ok(Program::Compiled(build(&any_line)?));
    }
    Ok(Program::Multiline { any_line: build(&any_line)?, first_line: build(&first_line)? })
}
