//! Creating, building and dropping collections and indexes.

use std::sync::Arc;

use bson::{Bson, Document};
use cladedb_index::primary::PrimaryIndex;
use cladedb_index::storage::StorageMut;
use cladedb_index::{
    Definition, DocBuilder, DocRef, Error, Index, IndexKind, Layout, Result, ShapeRegistry,
};

use super::context::StatementContext;
use crate::catalog::{
    Catalog, CollectionRecord, Declaration, EXPIRE_AFTER_SECONDS, ExecutionContext, IndexEntry,
    IndexRecord, PRIMARY_INDEX, check_collection_name, get_index_version, open_index,
};
use crate::store::CATALOG;

impl StatementContext<'_> {
    /// Creates an empty collection, unless there is one of that name.
    pub fn create_collection(&mut self, name: &str) -> Result<()> {
        if self.catalog.collection(name).is_some() {
            return Ok(());
        }
        check_collection_name(name)?;
        self.all_or_abort(|writer| {
            let documents = writer.txn.create_tables(&[Layout::Tree])?;
            let ids = writer.txn.create_tables(&PrimaryIndex::TABLES)?;
            let record = CollectionRecord { documents, ids, ..CollectionRecord::default() };
            writer.store_with_new_shapes(name, record)
        })
    }

    /// Creates the collection `name` if it is missing, and its shape tables if it is of format 1.
    pub(super) fn prepare_collection(&mut self, name: &str) -> Result<()> {
        match self.catalog.collection(name) {
            None => self.create_collection(name),
            Some(entry) if entry.shapes.is_some() => Ok(()),
            Some(entry) => {
                let record = entry.record();
                self.all_or_abort(|writer| writer.store_with_new_shapes(name, record))
            }
        }
    }

    fn store_with_new_shapes(&mut self, name: &str, mut record: CollectionRecord) -> Result<()> {
        record.set_shapes(ShapeRegistry {
            first_table: self.txn.create_tables(&ShapeRegistry::TABLES)?,
        });
        self.store_collection(name, Some(record))
    }

    /// Drops a collection with its indexes, and returns whether it existed.
    pub fn drop_collection(&mut self, name: &str) -> Result<bool> {
        let catalog = Arc::clone(&self.catalog);
        let Some(entry) = catalog.collection(name) else { return Ok(false) };
        self.all_or_abort(|writer| {
            entry.indexes.iter().try_for_each(|index| writer.drop_tables(&index.record))?;
            entry.list_document_tables().try_for_each(|table| writer.txn.drop_table(table))?;
            writer.drop_journal(entry)?;
            writer.modified_collections.retain(|modified| modified.documents != entry.documents);
            writer.store_collection(name, None)?;
            Ok(true)
        })
    }

    /// Creates and builds the index of one `createIndexes` entry unless it exists, and returns its
    /// name. Documents that the index refuses leave the transaction usable.
    pub fn create_index(&mut self, collection: &str, definition: &Document) -> Result<String> {
        let definition = Declaration::parse(definition)?;
        let mut index = IndexRecord {
            name: definition.name.clone(),
            kind: definition.kind.clone(),
            definition: definition.bytes.clone(),
            deferred: definition.deferred,
            ..IndexRecord::default()
        };
        let implementation = self.open_index(&mut index)?;
        if let Some(kind) = self.catalog.kinds().get(&index.kind) {
            let options = DocRef::stored(&index.definition).to_document()?;
            kind.validate_declaration(&Definition::new(&index.name, &options))?;
        }
        self.create_collection(collection)?;
        let entry = self.catalog.require(collection)?;
        if let Some(found) = definition.find_in(entry)? {
            return Ok(found.name.clone());
        }
        let mut record = entry.record();
        self.build_in_new_tables(&record, &mut index, &*implementation)?;
        record.indexes.push(index);
        self.all_or_abort(|writer| writer.store_collection(collection, Some(record)))?;
        Ok(definition.name)
    }

    pub fn drop_index(&mut self, collection: &str, name: &str) -> Result<()> {
        let (mut record, position) = self.find_index_record(collection, name)?;
        self.all_or_abort(|writer| {
            writer.drop_tables(&record.indexes.remove(position))?;
            writer.store_collection(collection, Some(record))
        })
    }

    /// Sets the `expireAfterSeconds` of an existing index, without rebuilding it.
    pub fn set_index_expiry(&mut self, collection: &str, name: &str, seconds: Bson) -> Result<()> {
        if name == PRIMARY_INDEX {
            return Err(Error::InvalidArgument(format!(
                "the index {PRIMARY_INDEX} cannot have {EXPIRE_AFTER_SECONDS}"
            )));
        }
        let (mut record, position) = self.find_index_record(collection, name)?;
        let index = &mut record.indexes[position];
        let mut definition = DocRef::stored(&index.definition).to_document()?;
        definition.insert(EXPIRE_AFTER_SECONDS, seconds);
        index.definition = DocBuilder::encode(&definition)?;
        self.open_index(&mut index.clone())?;
        self.all_or_abort(|writer| writer.store_collection(collection, Some(record)))
    }

    /// Builds an index afresh from the documents, with the version of its kind that is registered.
    pub fn rebuild_index(&mut self, collection: &str, name: &str) -> Result<()> {
        if name == PRIMARY_INDEX {
            let catalog = Arc::clone(&self.catalog);
            let index = &catalog.require(collection)?.indexes[0];
            return self.all_or_abort(|writer| {
                index.tables().try_for_each(|table| writer.txn.clear(table))?;
                writer.build(index.table_ids, &PrimaryIndex)
            });
        }
        let (mut record, position) = self.find_index_record(collection, name)?;
        let mut index = record.indexes[position].clone();
        let implementation = self.open_index(&mut index)?;
        self.build_in_new_tables(&record, &mut index, &*implementation)?;
        let old = std::mem::replace(&mut record.indexes[position], index);
        self.all_or_abort(|writer| {
            writer.drop_tables(&old)?;
            writer.store_collection(collection, Some(record))
        })
    }

    /// Brings up to date one of the [`indexes_to_restore`], so that writes reach it again.
    pub fn restore_index(&mut self, collection: &str, name: &str) -> Result<()> {
        let catalog = Arc::clone(&self.catalog);
        let entry = catalog.require(collection)?;
        match entry.index(name) {
            Some(index) if index.get_implementation().is_some() => self.all_or_abort(|writer| {
                writer.catch_up_index(index)?;
                writer.store_collection(collection, Some(entry.record()))
            }),
            _ => self.rebuild_index(collection, name),
        }
    }

    /// Makes a kind known from this transaction on, and brings its indexes up to date.
    pub fn register_kind(&mut self, kind: Arc<dyn IndexKind>) -> Result<()> {
        let name = kind.name().to_owned();
        let mut kinds = self.catalog.kinds().clone();
        kinds.register(kind);
        self.all_or_abort(|writer| {
            let budget = writer.catalog.memory_budget();
            let mut catalog = Catalog::load(&writer.txn, kinds, budget)?;
            catalog.spill_directory = writer.catalog.spill_directory.clone();
            catalog.expiry_listener = writer.catalog.expiry_listener.clone();
            writer.set_catalog(catalog);
            for (collection, index) in indexes_to_restore(writer.source()) {
                let entry = writer.catalog.require(&collection)?.index(&index);
                if entry.is_some_and(|entry| entry.kind == name) {
                    writer.restore_index(&collection, &index)?;
                }
            }
            Ok(())
        })
    }

    /// Opens the implementation for `index`, and notes its version there.
    fn open_index(&self, index: &mut IndexRecord) -> Result<Box<dyn Index>> {
        let kinds = self.catalog.kinds();
        let kind = kinds.get(&index.kind).ok_or_else(|| {
            let known = kinds.names().join(", ");
            Error::InvalidArgument(format!("unknown index kind {:?}; known: {known}", index.kind))
        })?;
        let definition = DocRef::stored(&index.definition).to_document()?;
        let implementation = open_index(kind, &index.name, &definition)?;
        if index.deferred && implementation.enforces_constraint() {
            return Err(Error::InvalidArgument(format!(
                "index {:?} enforces a constraint, so it cannot be deferred",
                index.name
            )));
        }
        index.version = Some(get_index_version(kind, &definition));
        Ok(implementation)
    }

    /// Gives `index` tables and fills them. If the build fails, they are dropped again.
    fn build_in_new_tables(
        &mut self,
        collection: &CollectionRecord,
        index: &mut IndexRecord,
        implementation: &dyn Index,
    ) -> Result<()> {
        self.all_or_abort(|writer| {
            let layouts = implementation.tables();
            index.widths = IndexRecord::widths_of(&layouts);
            index.first_table = writer.txn.create_tables(&layouts)?;
            let may_lag = !implementation.enforces_constraint();
            index.pending =
                may_lag.then(|| writer.txn.create_tables(&[Layout::Tree])).transpose()?;
            let table_ids = collection.make_table_ids(index.first_table);
            match writer.build(table_ids, implementation) {
                Err(error) if writer.drop_tables(index).is_err() => Err(error),
                outcome => Ok(outcome),
            }
        })?
    }

    fn drop_tables(&mut self, index: &IndexRecord) -> Result<()> {
        index.tables().try_for_each(|(table, _)| self.txn.drop_table(table))
    }

    /// A collection's record, and the position there of an index other than `_id_`.
    fn find_index_record(&self, collection: &str, name: &str) -> Result<(CollectionRecord, usize)> {
        let record = self.catalog.require(collection)?.record();
        match record.indexes.iter().position(|index| index.name == name) {
            Some(position) => Ok((record, position)),
            None if name == PRIMARY_INDEX => {
                Err(Error::InvalidArgument(format!("the index {PRIMARY_INDEX} cannot be dropped")))
            }
            None => {
                let names = record.indexes.iter().map(|index| index.name.as_str());
                let names: Vec<_> = [PRIMARY_INDEX].into_iter().chain(names).collect();
                Err(Error::IndexNotFound(format!(
                    "collection {collection:?} has no index {name:?}; it has {names:?}"
                )))
            }
        }
    }

    pub(super) fn store_collection(
        &mut self,
        name: &str,
        record: Option<CollectionRecord>,
    ) -> Result<()> {
        match &record {
            Some(record) => self.txn.put(CATALOG, name.as_bytes(), &record.encode()?)?,
            None => self.txn.delete(CATALOG, name.as_bytes())?,
        };
        let mut catalog = Catalog::clone(&self.catalog);
        catalog.set_collection(name, record, &self.txn)?;
        self.set_catalog(catalog);
        Ok(())
    }

    fn set_catalog(&mut self, catalog: Catalog) {
        catalog.notify_expiry_listener();
        self.catalog = Arc::new(catalog);
        self.txn.set_version_metadata(self.catalog.clone());
    }
}

/// The collection and name of each index whose kind is here, but which was built by another
/// version of it or was written without it.
pub(crate) fn indexes_to_restore(source: ExecutionContext<'_>) -> Vec<(String, String)> {
    let needs_restore = |index: &&IndexEntry| match index.get_implementation() {
        Some(_) => index.get_pending_changes().is_some() && !index.record.deferred,
        None => source.catalog.kinds().get(&index.kind).is_some(),
    };
    let mut names = Vec::new();
    for entry in source.catalog.collections() {
        let indexes = entry.indexes.iter().filter(needs_restore);
        names.extend(indexes.map(|index| (entry.name.clone(), index.name.clone())));
    }
    names
}
