//! Changes of a collection's options and name, and of the application version.
//!
//! Each change is checked before its first write, so a rejected one leaves the transaction usable.

use bson::Document;
use cladedb_index::storage::StorageMut;
use cladedb_index::{Error, Result};

use super::context::StatementContext;
use crate::catalog::{
    APPLICATION_VERSION_KEY, CollectionOptions, CollectionRecord, check_collection_name,
};
use crate::store::CATALOG;

impl StatementContext<'_> {
    /// Creates `collection` with `options`. If it exists, it must have the same options.
    pub fn create_collection_with(&mut self, collection: &str, options: &Document) -> Result<()> {
        let mut scratch_record = CollectionRecord::default();
        let options = CollectionOptions::merge_into(&mut scratch_record, options)?.document;
        match self.catalog.collection(collection) {
            Some(entry) if entry.options.document == options => Ok(()),
            Some(_) => Err(Error::CollectionExists(collection.to_owned())),
            None => {
                self.create_collection(collection)?;
                self.set_collection_options(collection, &options)
            }
        }
    }

    /// Sets the options in `changes`, and keeps the others. Stored documents are not validated.
    pub fn set_collection_options(&mut self, collection: &str, changes: &Document) -> Result<()> {
        let mut record = self.catalog.require(collection)?.record();
        let options = CollectionOptions::merge_into(&mut record, changes)?;
        let needs_journal = options.retain_seconds.is_some();
        self.all_or_abort(|writer| writer.store_with_journal(collection, record, needs_journal))
    }

    /// Moves the catalog record of `source` to the name `target`. No table changes.
    pub fn rename_collection(
        &mut self,
        source: &str,
        target: &str,
        drop_target: bool,
    ) -> Result<()> {
        let record = self.catalog.require(source)?.record();
        check_collection_name(target)?;
        if source == target {
            return Err(Error::InvalidArgument(format!(
                "cannot rename the collection {source:?} to its own name"
            )));
        }
        if !drop_target && self.catalog.collection(target).is_some() {
            return Err(Error::CollectionExists(target.to_owned()));
        }
        self.all_or_abort(|writer| {
            writer.drop_collection(target)?;
            writer.store_collection(source, None)?;
            writer.store_collection(target, Some(record))
        })
    }

    pub fn set_application_version(&mut self, version: u32) -> Result<()> {
        self.all_or_abort(|writer| {
            writer.txn.put(CATALOG, APPLICATION_VERSION_KEY, &version.to_le_bytes()).map(drop)
        })
    }
}
