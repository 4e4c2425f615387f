//! Creates the collection with the options, indexes and views that an import declares.

use std::io::Read;
use std::thread;

use bson::{Bson, Document, doc};

use super::error::{format_field_list, make_input_error, make_read_error};
use super::input::open_input;
use super::options::Import;
use crate::api::access::WriteScope;
use crate::catalog::CollectionOptions;
use crate::transfer::dump_layout::NATIVE_DEFINITIONS_FIELD;
use crate::transfer::{Format, MAX_LINE_BYTES, json};
use crate::{Collection, Error, Result, Transaction};

/// Reads the JSON for [`Import::definitions`], gzipped or not.
pub fn read_definitions(source: impl Read + Send) -> Result<Document> {
    thread::scope(|scope| {
        let input = open_input(scope, source, &Import::new().format(Format::Json))?;
        let mut text = Vec::new();
        let mut content = input.content.take(MAX_LINE_BYTES as u64 + 1);
        if content.read_to_end(&mut text).map_err(make_read_error)? > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(make_input_error(format!(
                "the definitions exceed the limit of {limit} MiB"
            )));
        }
        json::parse(&text)
    })
}

/// The validated contents of `--definitions`.
#[derive(Default)]
pub(super) struct CollectionDefinitions {
    /// The options of the command `create`.
    options: Document,
    /// The entries of `createIndexes.indexes`.
    pub indexes: Vec<Document>,
}

impl CollectionDefinitions {
    pub fn from_document(definitions: &Document) -> Result<Self> {
        let definitions = definitions.get_document(NATIVE_DEFINITIONS_FIELD).unwrap_or(definitions);
        if definitions.is_empty() {
            return Ok(Self::default());
        }
        let make_error = || {
            let expected = r#"{"indexes": [{"key": ..}, ..], "options": {..}}"#;
            Error::InvalidArgument(format!("definitions must have the form {expected}"))
        };
        let options =
            definitions.get("options").map(|options| options.as_document().ok_or_else(make_error));
        let options = options.transpose()?.cloned().unwrap_or_default().into_iter();
        let options: Document =
            options.filter(|(name, value)| name != "capped" || *value != false.into()).collect();
        let unsupported =
            options.keys().filter(|name| !CollectionOptions::NAMES.contains(&name.as_str()));
        if let names @ [_, ..] = &Vec::from_iter(unsupported)[..] {
            return Err(Error::InvalidArgument(format!(
                "the definitions have unsupported collection options: {}",
                format_field_list(names)
            )));
        }
        let mut indexes = Vec::new();
        for index in definitions.get_array("indexes").map_err(|_| make_error())? {
            let mut index = index.as_document().ok_or_else(make_error)?.clone();
            index.remove("ns");
            indexes.push(index);
        }
        Ok(Self { options, indexes })
    }
}

pub(super) fn create_collection(
    transaction: &Transaction<'_>,
    name: &str,
    options: &Import,
    definitions: CollectionDefinitions,
) -> Result<()> {
    transaction.write(|writer| match definitions.options.is_empty() {
        true => writer.create_collection(name),
        false => writer.create_collection_with(name, &definitions.options),
    })?;
    let collection: Collection<Document, _> = transaction.collection(name);
    for definition in definitions.indexes {
        collection.create_index(definition)?;
    }
    let mut requested = Document::new();
    let key = match (options.get_tree_field(), options.get_closure_field()) {
        (Some(field), _) => doc! { field: "tree" },
        (_, Some(field)) => doc! { field: "closure" },
        _ => return Ok(()),
    };
    if let Some(order) = options.order_by.as_deref().or(options.get_position_field()) {
        requested.insert("orderBy", order);
    }
    if !options.rollups.is_empty() {
        requested.insert("rollup", &options.rollups);
    }
    let indexes = collection.list_indexes()?;
    let has_key = |index: &&Document| index.get_document("key").is_ok_and(|other| *other == key);
    let Some(existing) = indexes.iter().find(has_key) else {
        requested.insert("key", key);
        return collection.create_index(requested).map(drop);
    };
    let is_explicit = |option: &str| option != "orderBy" || options.order_by.is_some();
    let differs = |(option, value): (&String, &Bson)| {
        is_explicit(option) && existing.get(option) != Some(value)
    };
    if requested.iter().any(differs) {
        return Err(Error::InvalidArgument(format!(
            "the tree index is already {existing}; drop it, or omit --order-by and --rollup"
        )));
    }
    Ok(())
}
