//! MongoDB's rules for names, and for index definitions that meet existing ones.

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Error, Result};

use super::entry::{CollectionEntry, IndexEntry, PRIMARY_INDEX};
use super::kind_registry::{ORDERED, is_clustered};

const MAX_COLLECTION_NAME_BYTES: usize = 255;
const MAX_INDEXES: usize = 64;

pub(crate) fn check_collection_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_COLLECTION_NAME_BYTES || name.contains(['$', '\0']) {
        return Err(Error::InvalidArgument(format!(
            "{name:?} cannot name a collection: a name has 1 to {MAX_COLLECTION_NAME_BYTES} bytes, \
             with no $ or NUL"
        )));
    }
    Ok(())
}

/// One entry of `createIndexes.indexes`, split into the engine's part and the kind's.
pub(crate) struct Declaration {
    pub name: String,
    pub kind: String,
    pub deferred: bool,
    is_clustered: bool,
    /// `key` and the kind's options, as valid BSON.
    pub bytes: Vec<u8>,
}

impl Declaration {
    pub fn parse(given: &Document) -> Result<Self> {
        let invalid = |message: &str| Error::InvalidArgument(format!("an index's {message}"));
        let mut rest = DocRef::validate(&DocBuilder::encode(given)?)?.to_document()?;
        // MongoDB's tools write these into every definition, and they mean nothing here.
        rest.remove("v");
        rest.remove("background");
        let key = match given.get("key") {
            Some(Bson::Document(key)) if !key.is_empty() => key,
            _ => return Err(invalid("key must be a document that names at least one field")),
        };
        let name = match rest.remove("name") {
            None => default_name(key),
            Some(Bson::String(name)) if !matches!(&*name, "" | "*") && !name.contains('\0') => name,
            Some(_) => return Err(invalid("name must be a string other than \"\" and \"*\"")),
        };
        let deferred = match rest.remove("deferred") {
            None => false,
            Some(Bson::Boolean(deferred)) => deferred,
            Some(_) => return Err(invalid("deferred option must be true or false")),
        };
        let bytes = DocBuilder::encode(&rest)?;
        let is_clustered = is_clustered(&name, &rest)?;
        Ok(Self { name, kind: kind_of(key)?.to_owned(), deferred, is_clustered, bytes })
    }

    /// The index of `collection` that this defines already. One that has its name or its
    /// definition, but not both, is a conflict.
    pub fn find_in<'c>(&self, collection: &'c CollectionEntry) -> Result<Option<&'c IndexEntry>> {
        for index in &collection.indexes {
            let stored = DocBuilder::encode(&index.definition)?;
            let (ours, theirs) = (DocRef::stored(&self.bytes), DocRef::stored(&stored));
            let is_alike = includes(ours, theirs) && includes(theirs, ours);
            let is_namesake = index.name == self.name;
            let is_same = is_namesake && index.record.deferred == self.deferred;
            if is_alike && (is_same || index.name == PRIMARY_INDEX && !self.deferred) {
                return Ok(Some(index));
            }
            if is_alike || is_namesake {
                return Err(Error::IndexConflict(format!(
                    "index {:?} conflicts with the existing index {}; drop that one first",
                    self.name,
                    index.describe()
                )));
            }
        }
        if let Some(other) = collection.clustered_index().filter(|_| self.is_clustered) {
            return Err(Error::IndexConflict(format!(
                "index {:?} cannot be clustered, because {:?} is, and documents have one order",
                self.name, other.name
            )));
        }
        if collection.indexes.len() >= MAX_INDEXES {
            return Err(Error::LimitExceeded(format!(
                "a collection can have at most {MAX_INDEXES} indexes"
            )));
        }
        Ok(None)
    }
}

/// Whether `whole` has every option of `part`. An option that is false counts as absent.
fn includes(whole: DocRef<'_>, part: DocRef<'_>) -> bool {
    part.iter().all(|(name, value)| whole.get(name).unwrap_or(false.into()) == value)
}

/// `a_1_b_-1` for `{"a": 1, "b": -1}`.
fn default_name(key: &Document) -> String {
    let part = |(field, value): (&String, &Bson)| match value {
        Bson::String(kind) => format!("{field}_{kind}"),
        direction => format!("{field}_{direction}"),
    };
    key.iter().map(part).collect::<Vec<_>>().join("_")
}

/// The one word among the values of `key`. The kind judges the others.
fn kind_of(key: &Document) -> Result<&str> {
    let mut words = key.values().filter_map(Bson::as_str);
    let kind = words.next().unwrap_or(ORDERED);
    match words.find(|word| *word != kind) {
        Some(other) => Err(Error::InvalidArgument(format!(
            "an index has one kind, but its key names both {kind:?} and {other:?}"
        ))),
        None => Ok(kind),
    }
}
