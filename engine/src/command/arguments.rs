//! Reading the fields of a command, with errors that name them.

use cladedb_index::{DocRef, Error, OptionReader, Result, ValueRef};

use crate::catalog::check_collection_name;
use crate::query::prepared::QuerySpec;

/// A command, or an entry of one of its lists, that is known to have no unknown field.
#[derive(Clone, Copy)]
pub(super) struct CommandArguments<'c>(OptionReader<'c, 'c>);

impl<'c> CommandArguments<'c> {
    /// Checks that a command has only its name, a `comment` and `options`.
    pub fn from_command(command: DocRef<'c>, options: &[&str]) -> Result<Self> {
        let name = command.iter().next().and_then(|(name, _)| str::from_utf8(name).ok());
        let subject = name.unwrap_or_default();
        Self::from_reader(OptionReader { subject, fields: command }, options, &[subject, "comment"])
    }

    /// Checks that an entry of the list `subject` has only `options`.
    pub fn from_entry(subject: &'c str, entry: DocRef<'c>, options: &[&str]) -> Result<Self> {
        Self::from_reader(OptionReader { subject, fields: entry }, options, &[])
    }

    fn from_reader(
        reader: OptionReader<'c, 'c>,
        names: &[&str],
        implied_names: &[&str],
    ) -> Result<Self> {
        reader.check_names(names, implied_names).map(|()| Self(reader))
    }

    /// The collection that is the value of the command's name.
    pub fn collection(self) -> Result<&'c str> {
        let name = self.require(self.0.subject, self.string(self.0.subject)?)?;
        check_collection_name(name).map(|()| name)
    }

    /// The value of a field. Null counts as absent.
    pub fn value(self, name: &str) -> Option<ValueRef<'c>> {
        self.0.fields.get(name).filter(|value| !value.is_null())
    }

    pub fn string(self, name: &str) -> Result<Option<&'c str>> {
        self.read_nullable(name, "a string", ValueRef::as_str)
    }

    pub fn document(self, name: &str) -> Result<Option<DocRef<'c>>> {
        // A null filter is refused, because it would otherwise match everything.
        self.0.read_option(name, "a document", ValueRef::as_document)
    }

    /// An array of documents, which must be given.
    pub fn documents(self, name: &str) -> Result<Vec<DocRef<'c>>> {
        let list = |value: ValueRef<'c>| value.as_array()?.map(ValueRef::as_document).collect();
        self.require(name, self.read_nullable(name, "an array of documents", list)?)
    }

    /// A boolean. As in MongoDB, a number will do.
    pub fn flag(self, name: &str) -> Result<Option<bool>> {
        self.read_nullable(name, "true or false", OptionReader::convert_flag)
    }

    pub fn integer(self, name: &str) -> Result<Option<i64>> {
        self.read_nullable(name, "a whole number", ValueRef::as_whole)
    }

    pub fn count(self, name: &str) -> Result<Option<u64>> {
        self.read_nullable(name, "a whole number, 0 or more", |value| {
            value.as_whole()?.try_into().ok()
        })
    }

    /// The filter under the name `filter`, with `sort`, `hint` and `collation`.
    pub fn parse_query_spec(self, filter: &str) -> Result<QuerySpec<'c>> {
        let (filter, sort) = (self.document(filter)?, self.document("sort")?);
        let (hint, collation) = (self.value("hint"), self.value("collation"));
        Ok(QuerySpec { filter, sort, hint, collation, ..QuerySpec::default() })
    }

    /// Turns the absence of the field `name` into an error.
    pub fn require<T>(self, name: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.invalid(format_args!("{name:?} is missing")))
    }

    pub fn invalid(self, problem: impl std::fmt::Display) -> Error {
        self.0.make_error(problem)
    }

    fn read_nullable<T>(
        self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(ValueRef<'c>) -> Option<T>,
    ) -> Result<Option<T>> {
        let convert_nullable = |value: ValueRef<'c>| {
            if value.is_null() { Some(None) } else { convert(value).map(Some) }
        };
        Ok(self.0.read_option(name, expected, convert_nullable)?.flatten())
    }
}
