//! The options of `create` and `collMod`, which are stored among a collection's attributes.

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, OptionReader, Result, ValueRef};

use super::journal::parse_retain_seconds;
use super::record::CollectionRecord;
use crate::query::Validator;

/// The key of the options in [`CollectionRecord::attributes`].
const OPTIONS_ATTRIBUTE: &str = "options";

/// The parsed options of a collection.
pub(crate) struct CollectionOptions {
    /// The options as they were given.
    pub document: Document,
    /// `None` if there is no `validator`, or `validationLevel` is `off`.
    pub validator: Option<Validator>,
    /// The retention period of the change feed, if it is enabled.
    pub retain_seconds: Option<u64>,
}

impl CollectionOptions {
    pub const NAMES: &[&str] = &["validator", "validationLevel", "validationAction", "changeFeed"];

    /// Parses the options of `record`. An unknown option is an error.
    pub fn from_record(record: &CollectionRecord) -> Result<Self> {
        let document = record.attributes.get_document(OPTIONS_ATTRIBUTE).cloned();
        let document = document.unwrap_or_default();
        let bytes = DocBuilder::encode(&document)?;
        let fields = DocRef::validate(&bytes)?;
        let reader = OptionReader { subject: "collection options", fields };
        reader.check_names(Self::NAMES, &[])?;
        let retain_seconds = parse_retain_seconds(reader)?;
        Ok(Self { validator: parse_validator(reader)?, retain_seconds, document })
    }

    /// Stores `changes` among the options of `record`, and checks the result. A null value removes
    /// its option.
    pub fn merge_into(record: &mut CollectionRecord, changes: &Document) -> Result<Self> {
        let mut options = match record.attributes.remove(OPTIONS_ATTRIBUTE) {
            Some(Bson::Document(options)) => options,
            _ => Document::new(),
        };
        for (name, value) in changes {
            match value {
                Bson::Null if Self::NAMES.contains(&name.as_str()) => options.remove(name),
                _ => options.insert(name, value.clone()),
            };
        }
        if !options.is_empty() {
            record.attributes.insert(OPTIONS_ATTRIBUTE, options);
        }
        // Encoding enforces the size and nesting limits of the attributes.
        record.encode()?;
        Self::from_record(record)
    }
}

fn parse_validator(reader: OptionReader<'_, '_>) -> Result<Option<Validator>> {
    let level = reader.read_option("validationLevel", "strict, moderate or off", |value| {
        value.as_str().filter(|level| matches!(*level, "strict" | "moderate" | "off"))
    })?;
    reader.read_option("validationAction", "\"error\"", |value| {
        value.as_str().filter(|action| *action == "error")
    })?;
    let filter = reader.read_option("validator", "a filter", ValueRef::as_document)?;
    let validator = filter
        .filter(|filter| !filter.is_empty())
        .map(|filter| Validator::parse(filter, level == Some("moderate")));
    Ok(validator.transpose()?.filter(|_| level != Some("off")))
}
