//! The collections of one database state, and the context in which a read uses them.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cladedb_index::storage::{Storage, TableId};
use cladedb_index::{Error, Result, RowId, ValueRef, key};

use super::entry::CollectionEntry;
use super::id_lookup::find_row;
use super::kind_registry::Kinds;
use super::record::CollectionRecord;

static NEXT_GENERATION: AtomicU64 = AtomicU64::new(1);

/// What any read runs against.
#[derive(Clone, Copy)]
pub(crate) struct ExecutionContext<'a> {
    pub storage: &'a dyn Storage,
    pub catalog: &'a Catalog,
    /// The bytes of heap that one operation may use for sorting and grouping.
    pub memory_budget: usize,
}

impl ExecutionContext<'_> {
    /// The row of the document with this `_id`, if it and its collection exist.
    #[inline]
    pub fn row_of(self, collection: impl AsRef<[u8]>, id: ValueRef<'_>) -> Result<Option<RowId>> {
        let entry = self.catalog.collection(collection);
        entry.map_or(Ok(None), |entry| find_row(entry.context(self.storage), id))
    }
}

/// The collections of one state of the database.
// The alignment keeps the reference count, which each writer changes, off the readers' lines.
#[repr(align(128))]
#[derive(Clone)]
pub(crate) struct Catalog {
    /// Sorted by name.
    collections: Vec<Arc<CollectionEntry>>,
    /// The same entries, sorted by their table of documents.
    by_document_table: Vec<Arc<CollectionEntry>>,
    /// Those of `collections` in which an index can be stale.
    deferred_collections: Vec<Arc<CollectionEntry>>,
    generation: u64,
    kinds: Kinds,
    memory_budget: usize,
    /// Where an operator that exceeds the memory budget writes its temporary files.
    pub spill_directory: PathBuf,
    /// Starts the background deletion of expired documents. It is `None` if read-only.
    pub expiry_listener: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Catalog {
    /// A catalog with no collections.
    pub fn new(kinds: Kinds, memory_budget: usize) -> Self {
        Self {
            collections: Vec::new(),
            by_document_table: Vec::new(),
            deferred_collections: Vec::new(),
            generation: 0,
            kinds,
            memory_budget,
            spill_directory: PathBuf::new(),
            expiry_listener: None,
        }
    }

    /// Calls `expiry_listener` if any index has `expireAfterSeconds`.
    pub fn notify_expiry_listener(&self) {
        if let Some(listener) = &self.expiry_listener
            && self.collections().any(CollectionEntry::has_expiry)
        {
            listener();
        }
    }

    /// Adds, changes or, given no record, removes a collection, and opens its indexes.
    pub fn set_collection(
        &mut self,
        name: &str,
        record: Option<CollectionRecord>,
        storage: &dyn Storage,
    ) -> Result<()> {
        let entry = record.map(|record| CollectionEntry::open(name, record, &self.kinds, storage));
        let replaced = match self.position(name.as_bytes()) {
            Ok(position) => position..position + 1,
            Err(position) => position..position,
        };
        let entry = entry.transpose()?.map(Arc::new);
        let has_deferred_index = |entry: &Arc<CollectionEntry>| {
            entry.indexes.iter().any(|index| index.get_pending_changes().is_some())
        };
        self.deferred_collections.retain(|entry| entry.name != name);
        self.deferred_collections.extend(entry.clone().filter(has_deferred_index));
        if !replaced.is_empty() {
            self.by_document_table.retain(|entry| entry.name != name);
        }
        if let Some(entry) = &entry {
            let index = self.by_document_table.partition_point(|it| it.documents < entry.documents);
            self.by_document_table.insert(index, Arc::clone(entry));
        }
        self.collections.splice(replaced, entry);
        self.generation = NEXT_GENERATION.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// Pairs the catalog with the tables that it describes.
    #[inline]
    pub fn source<'a>(&'a self, storage: &'a dyn Storage) -> ExecutionContext<'a> {
        ExecutionContext { storage, catalog: self, memory_budget: self.memory_budget }
    }

    #[inline]
    pub fn collection(&self, name: impl AsRef<[u8]>) -> Option<&CollectionEntry> {
        self.position(name.as_ref()).ok().map(|position| &*self.collections[position])
    }

    /// The collection whose documents are in `table`.
    #[inline]
    pub fn find_by_document_table(&self, table: TableId) -> Option<&CollectionEntry> {
        let index = self.by_document_table.binary_search_by_key(&table, |entry| entry.documents);
        index.ok().map(|index| &*self.by_document_table[index])
    }

    /// A collection that must exist.
    pub fn require(&self, name: &str) -> Result<&CollectionEntry> {
        self.collection(name).ok_or_else(|| Error::CollectionNotFound(name.to_owned()))
    }

    /// The collections, in the order of their names.
    pub fn collections(&self) -> impl Iterator<Item = &CollectionEntry> {
        self.collections.iter().map(Arc::as_ref)
    }

    #[inline]
    pub fn list_collections_with_deferred_indexes(&self) -> &[Arc<CollectionEntry>] {
        &self.deferred_collections
    }

    /// Identifies this set of collection definitions among those of every database in the process.
    #[inline]
    pub fn get_generation(&self) -> u64 {
        self.generation
    }

    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub fn memory_budget(&self) -> usize {
        self.memory_budget
    }

    #[inline]
    fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.collections.binary_search_by(|entry| key::compare(entry.name.as_bytes(), name))
    }
}
