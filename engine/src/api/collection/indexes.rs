//! Listing, creating and dropping a collection's indexes.

use std::borrow::Borrow;

use bson::Document;
use cladedb_index::{Error, Index, ReadContext, Result};

use super::Collection;
use crate::api::access::{Access, WriteAccess};
use crate::catalog::{Ambiguity, IndexEntry};
use crate::planner::index_usage::IndexUsage;

impl<T, A: Access> Collection<T, A> {
    /// The definitions of the indexes, `_id_` first, as [`create_index`](Self::create_index)
    /// takes them. A collection that does not exist has none.
    pub fn list_indexes(&self) -> Result<Vec<Document>> {
        self.access.read(|source| {
            let entry = source.catalog.collection(self.name());
            Ok(entry.iter().flat_map(|entry| &entry.indexes).map(IndexEntry::describe).collect())
        })
    }

    /// The definition of the tree or closure index that `selector` chooses by name or link field,
    /// as `$index` does in a filter. Without a selector, it is the only such index.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] if several indexes qualify.
    pub fn resolve_hierarchy_index(&self, selector: Option<&str>) -> Result<Option<Document>> {
        self.access.read(|source| {
            let resolved = source.catalog.resolve_hierarchy_index(
                self.name(),
                selector.map(str::as_bytes),
                Ambiguity::Reject("its name"),
                |_, _| Some(()),
            )?;
            Ok(resolved.map(|(index, ())| index.describe()))
        })
    }

    /// Calls `read` with the implementation of a custom index and its up-to-date tables.
    /// It is the way to ask an index what no filter can express.
    pub fn read_index<I: Index, R>(
        &self,
        name: &str,
        read: impl Fn(&I, ReadContext<'_>) -> Result<R>,
    ) -> Result<R> {
        let hint = cladedb_index::Value::from(name);
        self.access.read_with_indexes(&IndexUsage::from_index_name(hint.as_ref()), |source| {
            let not_found = || {
                let (collection, type_name) = (self.name(), std::any::type_name::<I>());
                Error::IndexNotFound(format!(
                    "{collection:?} has no index {name:?} that is a {type_name}"
                ))
            };
            let collection = source.catalog.collection(self.name());
            let index = collection.and_then(|it| it.index(name)).ok_or_else(not_found)?;
            index.require(source.storage)?;
            read(
                index.downcast_implementation().ok_or_else(not_found)?,
                index.context(source.storage),
            )
        })
    }
}

impl<T, A: WriteAccess> Collection<T, A> {
    /// Creates and builds an index unless it exists, and returns its name. `definition` holds
    /// `key`, the options of its kind, and optionally `name`, `deferred` and `clustered`.
    ///
    /// ```
    /// use cladedb::{Database, Error, bson::Document, doc};
    ///
    /// let users = Database::temporary()?.collection::<Document>("users");
    /// assert_eq!(users.create_index(doc! { "key": { "email": 1 }, "unique": true })?, "email_1");
    /// users.insert_one(doc! { "email": "ada@example.com" })?;
    /// let again = users.insert_one(doc! { "email": "ada@example.com" });
    /// assert!(matches!(again, Err(Error::DuplicateKey { .. })));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::IndexConflict`](crate::Error::IndexConflict) if an index has the same name or the
    /// same definition but not both, and the index's own error if a document breaks its rule.
    pub fn create_index(&self, definition: impl Borrow<Document>) -> Result<String> {
        self.access.write(|writer| writer.create_index(self.name(), definition.borrow()))
    }

    /// Drops the index of this name. Its implementation need not be registered.
    pub fn drop_index(&self, name: &str) -> Result<()> {
        self.access.write(|writer| writer.drop_index(self.name(), name))
    }

    /// Builds the index of this name afresh from the documents.
    pub fn rebuild_index(&self, name: &str) -> Result<()> {
        self.access.write(|writer| writer.rebuild_index(self.name(), name))
    }

    /// Drops the collection with its documents and indexes, and returns whether it existed.
    pub fn drop(&self) -> Result<bool> {
        self.access.write(|writer| writer.drop_collection(self.name()))
    }
}
