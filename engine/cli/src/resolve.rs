//! Opens what the user named, or says what does exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cladedb::bson::oid::ObjectId;
use cladedb::bson::{Document, doc};
use cladedb::transfer::json;
use cladedb::{Collection, Database, Error, Options, Snapshot, Value};

use crate::error::{CliError, Result};

const MOST_LISTED: usize = 12;
const DOCUMENTS_SAMPLED: u64 = 1000;

/// Opens a database beside any process that writes it.
pub fn open_read_only(path: &Path) -> Result<Database> {
    explain_absence(Options::new().read_only(true).create(false).open(path))
}

/// Opens whatever damage has left of a database.
pub fn open_for_salvage(path: &Path) -> Result<Database> {
    explain_absence(Options::new().open_for_salvage(path))
}

/// Opens a database for writing, and does not create it.
pub fn open_writable(path: &Path) -> Result<Database> {
    explain_absence(Options::new().create(false).open(path))
}

fn explain_absence<T>(opened: cladedb::Result<T>) -> Result<T> {
    let Err(error @ Error::NoDatabase(path)) = &opened else { return Ok(opened?) };
    let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let neighbours = fs::read_dir(parent).into_iter().flatten().flatten();
    let databases = neighbours.filter(|entry| Database::exists(entry.path()));
    let names = databases.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let requested = path.file_name().unwrap_or_default().to_string_lossy();
    Err(CliError::new(match nearest_first(&requested, names) {
        Some(names) => format!("{error}; the databases beside it are {names}"),
        None => format!("{error}; `clade import` creates one"),
    }))
}

pub fn get_collection<'s>(
    snapshot: &'s Snapshot,
    name: &str,
) -> Result<Collection<Document, &'s Snapshot>> {
    let names = snapshot.list_collection_names();
    if names.iter().any(|known| known == name) {
        return Ok(snapshot.collection(name));
    }
    Err(CliError::new(match nearest_first(name, names) {
        Some(names) => format!("there is no collection {name:?}; the collections are {names}"),
        None => format!("there is no collection {name:?}; the database is empty"),
    }))
}

/// What to tell the user if the collection has documents, and none has the field.
pub fn unknown_field(
    collection: &Collection<Document, &Snapshot>,
    field: &str,
) -> Result<Option<String>> {
    let mut names = BTreeSet::new();
    for document in collection.find(doc! {}).limit(DOCUMENTS_SAMPLED).run_raw()? {
        names.extend(document?.iter().map(|(name, _)| String::from_utf8_lossy(name).into_owned()));
    }
    if collection.find(doc! { field: { "$exists": true } }).limit(1).count()? > 0 {
        return Ok(None);
    }
    let names = nearest_first(field, names);
    Ok(names
        .map(|names| format!("no document has the field {field:?}; the fields include {names}")))
}

/// Lists some names, with the likeliest meant first.
pub fn nearest_first(requested: &str, names: impl IntoIterator<Item = String>) -> Option<String> {
    let distance =
        |name: &str| strsim::osa_distance(&requested.to_lowercase(), &name.to_lowercase());
    let mut names: Vec<_> = names.into_iter().map(|name| (distance(&name), name)).collect();
    names.sort();
    let mut shown: Vec<_> =
        names.iter().take(MOST_LISTED).map(|(_, name)| format!("{name:?}")).collect();
    if names.len() > MOST_LISTED {
        shown.push(format!("and {} more", names.len() - MOST_LISTED));
    }
    (!shown.is_empty()).then(|| shown.join(", "))
}

/// The first reading of an argument that names something: as JSON, as text, or as an ObjectId.
pub fn parse_id(
    text: &str,
    exists: impl Fn(&Value) -> cladedb::Result<bool>,
) -> Result<Option<Value>> {
    let as_json = json::parse_value(text.as_bytes()).ok();
    let as_object_id = ObjectId::parse_str(text).ok().map(Value::from);
    for value in [as_json, Some(text.into()), as_object_id].into_iter().flatten() {
        if exists(&value)? {
            return Ok(Some(value));
        }
    }
    Ok(None)
}
