//! Writes a whole database as a directory that `mongorestore` loads.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use bson::{Bson, Document, doc};

use super::index_definitions::definitions;
use super::options::Export;
use super::writer::ExportReport;
use crate::transfer::dump_layout::{
    DOCUMENTS_SUFFIX, METADATA_SUFFIX, NATIVE_DEFINITIONS_FIELD, encode_file_stem,
};
use crate::transfer::{Format, json, make_write_error};
use crate::{Database, Error, Result};

const MONGODB_COLLECTION_OPTIONS: [&str; 3] = ["validator", "validationLevel", "validationAction"];
const MONGODB_INDEX_OPTIONS: [&str; 11] = [
    "key",
    "name",
    "unique",
    "sparse",
    "partialFilterExpression",
    "expireAfterSeconds",
    "collation",
    "weights",
    "default_language",
    "language_override",
    "textIndexVersion",
];

/// Writes every collection, from one snapshot, into `directory` in the layout of `mongodump`.
///
/// The directory is created if necessary, and no file in it is replaced. The notes list the indexes
/// and options that only [`Import::run_dump`](crate::transfer::Import::run_dump) restores.
pub fn export_dump(db: &Database, directory: impl AsRef<Path>) -> Result<ExportReport> {
    let (directory, snapshot) = (directory.as_ref(), db.snapshot());
    fs::create_dir_all(directory).map_err(|source| Error::Io { path: directory.into(), source })?;
    let mut report = ExportReport::default();
    for collection in snapshot.list_collection_names() {
        let get_path = |suffix| directory.join(encode_file_stem(&collection) + suffix);
        write_file(db, &get_path(DOCUMENTS_SUFFIX), |file| {
            report.documents +=
                Export::new().format(Format::Bson).run(&snapshot, &collection, file)?;
            Ok(())
        })?;
        let metadata =
            build_metadata(&collection, definitions(&snapshot, &collection)?, &mut report.notes);
        let text = json::to_string(&metadata.into())?;
        write_file(db, &get_path(METADATA_SUFFIX), |file| {
            writeln!(file, "{text}").map_err(make_write_error)
        })?;
    }
    Ok(report)
}

fn write_file(
    db: &Database,
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let make_error = |source: io::Error| Error::Io { path: path.into(), source };
    let mut file = db.create_export_file(path, None).map_err(make_error)?;
    write(&mut file)?;
    file.sync_all().map_err(make_error)
}

fn build_metadata(collection: &str, definitions: Document, notes: &mut Vec<String>) -> Document {
    let mut omitted = Vec::new();
    let mut indexes = vec![doc! { "v": 2, "key": { "_id": 1 }, "name": "_id_" }];
    for index in
        definitions.get_array("indexes").into_iter().flatten().filter_map(Bson::as_document)
    {
        let name = format!("index {:?}", index.get_str("name").unwrap_or_default());
        let mut kinds = index
            .get_document("key")
            .into_iter()
            .flat_map(Document::values)
            .filter_map(Bson::as_str);
        if kinds.all(|kind| kind == "text") {
            let mut supported = doc! { "v": 2 };
            supported.extend(select_options(index, &MONGODB_INDEX_OPTIONS, &name, &mut omitted));
            indexes.push(supported);
        } else {
            omitted.push(name);
        }
    }
    let options = definitions.get_document("options").map_or_else(
        |_| Document::new(),
        |options| {
            select_options(options, &MONGODB_COLLECTION_OPTIONS, "the collection", &mut omitted)
        },
    );
    if !omitted.is_empty() {
        notes.push(format!("{collection:?}: MongoDB will not restore {}", omitted.join(", ")));
    }
    doc! {
        "collectionName": collection,
        "type": "collection",
        "options": options,
        "indexes": indexes,
        NATIVE_DEFINITIONS_FIELD: definitions,
    }
}

/// Returns the `options` with one of `names`, and describes the others in `omitted`.
fn select_options(
    options: &Document,
    names: &[&str],
    owner: &str,
    omitted: &mut Vec<String>,
) -> Document {
    let (selected, others): (Document, Document) =
        options.clone().into_iter().partition(|(name, _)| names.contains(&name.as_str()));
    omitted.extend(others.keys().map(|name| format!("option {name:?} of {owner}")));
    selected
}
