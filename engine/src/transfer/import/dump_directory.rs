//! Imports every collection of a `mongodump` directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::error::{format_field_list, make_input_error};
use super::index_definitions::read_definitions;
use super::job::{ImportReport, import_in_transaction};
use super::options::Import;
use crate::transfer::Format;
use crate::transfer::dump_layout::{
    DOCUMENTS_SUFFIX, METADATA_SUFFIX, NATIVE_DEFINITIONS_FIELD, decode_file_stem,
};
use crate::{Database, Error, Result, Transaction};

/// The databases in which a MongoDB server keeps its own state.
const SERVER_DATABASES: [&str; 3] = ["admin", "config", "local"];

/// The files of one collection.
#[derive(Default)]
struct DumpedCollection {
    documents: Option<PathBuf>,
    metadata: Option<PathBuf>,
}

impl Import {
    /// Imports every collection in `directory`, with its indexes and options, in one transaction, and
    /// returns the report of each. `directory` is what `mongodump` or
    /// [`export_dump`](crate::transfer::export_dump) wrote for one database, or its parent.
    ///
    /// # Errors
    ///
    /// An unsupported index, option or kind of collection is an error that names it, as is any
    /// option of `self` other than [`upsert`](Self::upsert). After any error nothing has changed.
    pub fn run_dump(
        &self,
        db: &Database,
        directory: impl AsRef<Path>,
    ) -> Result<BTreeMap<String, ImportReport>> {
        if *self != Self::new().upsert(self.upsert) {
            let message = "the import of a dump directory accepts no option other than --upsert";
            return Err(Error::InvalidArgument(message.into()));
        }
        let collections = find_collections(directory.as_ref())?;
        let transaction = db.begin()?;
        let mut reports = BTreeMap::new();
        for (stem, files) in collections {
            let (name, report) = self.import_collection(db, &transaction, &stem, &files).map_err(
                |error| match error {
                    Error::Io { ref path, .. } if path != Path::new("input") => error,
                    Error::Corrupt { .. } => error,
                    error => make_input_error(format!(
                        "collection {:?}: {error}",
                        decode_file_stem(&stem)
                    )),
                },
            )?;
            if reports.insert(name.clone(), report).is_some() {
                return Err(make_input_error(format!("the dump has collection {name:?} twice")));
            }
        }
        transaction.commit().map(|()| reports)
    }

    fn import_collection(
        &self,
        db: &Database,
        transaction: &Transaction<'_>,
        stem: &str,
        files: &DumpedCollection,
    ) -> Result<(String, ImportReport)> {
        let open_file =
            |path: &PathBuf| File::open(path).map_err(|source| make_io_error(path, source));
        let metadata = files.metadata.as_ref().map(|path| read_definitions(open_file(path)?));
        let metadata = metadata.transpose()?.unwrap_or_default();
        let name =
            metadata.get_str("collectionName").map_or_else(|_| decode_file_stem(stem), Into::into);
        if name.starts_with("system.") && !metadata.contains_key(NATIVE_DEFINITIONS_FIELD) {
            let kind = if name.starts_with("system.buckets.") { "time series" } else { "system" };
            let detail =
                format!("{kind} collections are not supported; remove its files from the dump");
            return Err(make_input_error(detail));
        }
        let documents: Box<dyn Read + Send> = match &files.documents {
            Some(path) => Box::new(open_file(path)?),
            // The options of a view or a time series are rejected by name.
            None if metadata.get_str("type").is_ok_and(|kind| kind != "collection") => {
                Box::new(io::empty())
            }
            None => {
                return Err(make_input_error(format!(
                    "the file {stem}{DOCUMENTS_SUFFIX} is missing"
                )));
            }
        };
        let options = self.clone().format(Format::Bson).definitions(metadata);
        import_in_transaction(&options, db, transaction, &name, documents)
            .map(|report| (name, report))
    }
}

fn make_io_error(path: &Path, source: io::Error) -> Error {
    Error::Io { path: path.into(), source }
}

/// The collections, by file stem, in `directory` or else in its only database subdirectory.
fn find_collections(directory: &Path) -> Result<BTreeMap<String, DumpedCollection>> {
    let (collections, mut databases) = list_directory(directory)?;
    if collections.get("oplog").is_some_and(|files| files.metadata.is_none())
        && !databases.is_empty()
    {
        return Err(make_input_error(
            "oplog.bson cannot be replayed; name the directory of one database to omit it",
        ));
    }
    databases.retain(|name| !SERVER_DATABASES.contains(&name.as_str()));
    let collections = match &databases[..] {
        _ if !collections.is_empty() => collections,
        [] => collections,
        [name] => list_directory(&directory.join(name))?.0,
        names => {
            let names = format_field_list(names);
            return Err(make_input_error(format!(
                "the dump has the databases {names}; name the directory of one"
            )));
        }
    };
    if collections.is_empty() {
        return Err(make_input_error(format!(
            "the directory has no {DOCUMENTS_SUFFIX} file of a dump"
        )));
    }
    Ok(collections)
}

/// Returns the collections and the names of the subdirectories.
fn list_directory(directory: &Path) -> Result<(BTreeMap<String, DumpedCollection>, Vec<String>)> {
    let (mut collections, mut subdirectories) =
        (BTreeMap::<_, DumpedCollection>::new(), Vec::new());
    for entry in fs::read_dir(directory).map_err(|source| make_io_error(directory, source))? {
        let entry = entry.map_err(|source| make_io_error(directory, source))?;
        let (path, file_name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let name = file_name.trim_suffix(".gz");
        let previous = if path.is_dir() {
            subdirectories.push(file_name.clone());
            None
        } else if let Some(stem) = name.strip_suffix(DOCUMENTS_SUFFIX) {
            collections.entry(stem.to_owned()).or_default().documents.replace(path)
        } else if let Some(stem) = name.strip_suffix(METADATA_SUFFIX) {
            collections.entry(stem.to_owned()).or_default().metadata.replace(path)
        } else {
            None
        };
        if previous.is_some() {
            return Err(make_input_error(format!(
                "the dump has both {name:?} and its gzipped form; remove one"
            )));
        }
    }
    subdirectories.sort();
    Ok((collections, subdirectories))
}
