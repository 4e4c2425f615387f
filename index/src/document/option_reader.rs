//! Reads the named options of a command, a query operator or an index definition.

use std::fmt::Display;

use super::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};

/// A document of named options. Every error names the subject and the option.
#[derive(Clone, Copy, Debug)]
pub struct OptionReader<'s, 'a> {
    /// The command, operator or index that takes the options.
    pub subject: &'s str,
    /// The options.
    pub fields: DocRef<'a>,
}

impl<'a> OptionReader<'_, 'a> {
    /// Rejects a field that is in neither `names` nor `implied_names`. The error lists `names`.
    pub fn check_names(self, names: &[&str], implied_names: &[&str]) -> Result<()> {
        let is_known =
            |name: &[u8]| names.iter().chain(implied_names).any(|known| known.as_bytes() == name);
        match self.fields.iter().find(|(name, _)| !is_known(name)) {
            Some((name, _)) => Err(self.make_unknown_option_error(name, names)),
            None => Ok(()),
        }
    }

    /// Returns the last value of each of `names`, and rejects any other field.
    pub fn read_all<const N: usize>(self, names: [&str; N]) -> Result<[Option<ValueRef<'a>>; N]> {
        let mut values = [None; N];
        for (name, value) in self.fields {
            let index = names.iter().position(|known| known.as_bytes() == name);
            values[index.ok_or_else(|| self.make_unknown_option_error(name, &names))?] =
                Some(value);
        }
        Ok(values)
    }

    /// Converts the option `name`, if present. `expected` describes what `convert` accepts.
    pub fn read_option<T>(
        self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(ValueRef<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        let make_error = || self.make_error(format_args!("{name:?} must be {expected}"));
        self.fields.get(name).map(|value| convert(value).ok_or_else(make_error)).transpose()
    }

    /// Converts a boolean or, as in MongoDB, a number, which is true unless it is zero.
    pub fn convert_flag(value: ValueRef<'_>) -> Option<bool> {
        value.as_bool().or_else(|| value.as_f64().map(|number| number != 0.0))
    }

    /// Returns an error that names the subject and `problem`.
    #[cold]
    pub fn make_error(self, problem: impl Display) -> Error {
        Error::InvalidArgument(format!("{}: {problem}", self.subject))
    }

    #[cold]
    fn make_unknown_option_error(self, name: &[u8], names: &[&str]) -> Error {
        let name = String::from_utf8_lossy(name);
        self.make_error(format_args!("unknown option {name:?}; it takes {names:?}"))
    }
}
