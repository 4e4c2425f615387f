//! What an index kind is given to make an index from.

use bson::spec::ElementType;
use bson::{Bson, Document};

use super::offer::Request;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::option_reader::OptionReader;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::key::Collation;

/// A compiled filter that depends on nothing but the document that it tests.
pub trait Predicate: Send + Sync {
    /// Whether `document` passes.
    fn matches(&self, document: DocRef<'_>) -> bool;

    /// Whether every document that meets the request's conditions is certain to pass. In doubt
    /// the answer is no.
    fn is_implied_by(&self, request: &Request<'_>) -> bool;
}

/// Compiles a filter document.
pub type CompileFilter = fn(&Document) -> Result<Box<dyn Predicate>>;

/// The definition of one index, and the engine's help in parsing it.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Definition {{ .. }}")]
pub struct Definition<'a> {
    name: &'a str,
    document: &'a Document,
    compile: Option<CompileFilter>,
}

impl<'a> Definition<'a> {
    /// `document` holds `key` and the kind's options, without `name`, `deferred` and `clustered`.
    pub fn new(name: &'a str, document: &'a Document) -> Self {
        Self { name, document, compile: None }
    }

    /// Supplies the filter language, without which [`predicate`](Self::predicate) fails.
    #[doc(hidden)]
    pub fn with_filters(self, compile: CompileFilter) -> Self {
        Self { compile: Some(compile), ..self }
    }

    /// The name of the index.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// `key` and the kind's options.
    pub fn document(&self) -> &'a Document {
        self.document
    }

    /// Each field of `key` with its value. There is at least one.
    pub fn fields(&self) -> Result<Vec<(Path, &'a Bson)>> {
        let key = self.document.get_document("key").ok().filter(|key| !key.is_empty());
        let key = key.ok_or_else(|| self.invalid("key must be a document that names a field"))?;
        key.iter().map(|(field, value)| Ok((Path::parse(field)?, value))).collect()
    }

    /// The fields of `key`, which must be `N` in number and all have the value `kind`.
    pub fn paths<const N: usize>(&self, kind: &str) -> Result<[Path; N]> {
        let fields = self.fields()?;
        let is_uniform = fields.iter().all(|(_, value)| value.as_str() == Some(kind));
        let paths: Vec<Path> = fields.into_iter().map(|(path, _)| path).collect();
        paths.try_into().ok().filter(|_| is_uniform).ok_or_else(|| {
            self.invalid(format!("key must have {N} field(s), each with the value \"{kind}\""))
        })
    }

    /// Refuses any option that is not one of `known`.
    pub fn allow_options(&self, known: &[&str]) -> Result<()> {
        self.with_option_reader(|reader| reader.check_names(known, &["key"]))
    }

    /// An option that is true or false, and false when absent. As in MongoDB, a number will do.
    pub fn flag(&self, option: &str) -> Result<bool> {
        let convert = |value: ValueRef<'_>| {
            OptionReader::convert_flag(value)
                .filter(|_| value.element_type() != ElementType::Decimal128)
        };
        let flag =
            self.with_option_reader(|reader| reader.read_option(option, "true or false", convert))?;
        Ok(flag.unwrap_or(false))
    }

    /// The option `collation`, or `None` for comparison by code point. The engine rebuilds an index
    /// with this option when the collator's [version](Collation::get_version) changes.
    pub fn get_collation(&self) -> Result<Option<Collation>> {
        let Some(option) = self.document.get("collation") else { return Ok(None) };
        Collation::parse(Value::from_bson(option)?.as_ref()).map_err(|error| self.invalid(error))
    }

    /// Encodes the definition as BSON, and passes a reader of it to `read`.
    fn with_option_reader<T>(
        &self,
        read: impl FnOnce(OptionReader<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let mut builder = DocBuilder::new();
        for (name, value) in self.document {
            builder.append_bson(name, value)?;
        }
        let (subject, bytes) = (format!("index {}", self.name), builder.finish());
        read(OptionReader { subject: &subject, fields: DocRef::stored(&bytes) })
    }

    /// Compiles a filter. One that looks beyond its document, as `$descendantOf` does, is refused.
    pub fn predicate(&self, filter: &Document) -> Result<Box<dyn Predicate>> {
        self.compile.ok_or_else(|| self.invalid("filters need the engine"))?(filter)
    }

    /// An error that names the index and `problem`.
    pub fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::InvalidArgument(format!("index {}: {problem}", self.name))
    }
}
