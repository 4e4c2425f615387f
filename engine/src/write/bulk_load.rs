//! Fills an empty collection in full pages and builds each index once, for a load or a compaction.
//!
//! This is the only code that writes documents outside a `Statement`.
//! Each index checks its constraints while it is built, and any failure aborts the transaction.

use std::sync::Arc;

use cladedb_index::primary::PrimaryIndex;
use cladedb_index::storage::{Entry, StorageMut, TableId};
use cladedb_index::{DocRef, DocumentEncoder, Result, RowId, WriteContext};

use super::clustering_order::ClusteringOrder;
use super::context::{StatementContext, mark_modified};
use super::statement::{admit_batch, check_constraints_have_code};
use crate::catalog::{CollectionEntry, IndexEntry};
use crate::store::{CATALOG, Durability, Store};

const BATCH_DOCUMENTS: usize = 4096;

/// A batch ends once its encoded documents exceed this size.
const BATCH_BYTES: usize = 1 << 20;

/// Rewrites the data file of `store` by bulk-loading every collection into a new one.
pub(crate) fn compact_store(store: &Store) -> Result<()> {
    store.rewrite(|snapshot, mut transaction| {
        transaction.copy_table(snapshot, CATALOG)?;
        let mut writer = StatementContext::new(transaction);
        // The new transaction starts with the catalog of `snapshot`.
        let catalog = Arc::clone(&writer.catalog);
        for entry in catalog.collections() {
            let documents = entry.context(snapshot).documents(0)?;
            let documents = documents.map(|item| Ok(item?.1)).collect::<Result<_>>()?;
            writer.fill_collection(&entry.name, documents)?;
            writer.write_journal(&entry.name, |journal| journal.copy_from(snapshot))?;
        }
        writer.commit(Durability::Sync)
    })
}

impl StatementContext<'_> {
    /// Stores normalized `documents`: in bulk if `collection` is empty, and else by inserts.
    pub fn load_documents(&mut self, collection: &str, documents: Vec<DocRef<'_>>) -> Result<()> {
        self.create_collection(collection)?;
        let entry = self.catalog.require(collection)?;
        if entry.context(&self.txn).document_count()? == 0 {
            if let Some(validator) = &entry.options.validator {
                documents.iter().try_for_each(|document| validator.check_write(None, *document))?;
            }
            self.fill_collection(collection, documents)?;
            return self.write_journal(collection, |journal| journal.record_bulk_load());
        }
        admit_batch(entry, &documents)?;
        self.statement(collection, |statement| {
            documents
                .iter()
                .try_for_each(|document| statement.insert(document.as_bytes()).map(drop))
        })
    }

    /// Makes `documents` the contents of the empty `collection`, and builds its indexes. An index
    /// whose implementation is not loaded is marked for a rebuild.
    fn fill_collection(&mut self, collection: &str, documents: Vec<DocRef<'_>>) -> Result<()> {
        self.prepare_collection(collection)?;
        let catalog = Arc::clone(&self.catalog);
        let index_name = ClusteringOrder::choose_index(&catalog, collection)?;
        let entry = catalog.require(collection)?;
        let clustering_index = index_name.as_deref().and_then(|name| entry.index(name));
        check_constraints_have_code(entry)?;
        self.all_or_abort(|writer| {
            mark_modified(&mut writer.modified_collections, entry.documents).next_row = None;
            let index_tables = entry.secondary_indexes().iter().flat_map(IndexEntry::tables);
            // The collection is empty, so no document has any of its shapes.
            let mut tables = entry.list_document_tables().chain(index_tables);
            tables.try_for_each(|table| writer.txn.clear(table))?;
            let built_table = writer.write_clustered(entry, clustering_index, documents)?;
            let mut record = entry.record();
            for (index, stored) in entry.secondary_indexes().iter().zip(&mut record.indexes) {
                match index.get_implementation() {
                    Some(_) if built_table == Some(index.table_ids.first_table) => {}
                    Some(implementation) => writer.build(index.table_ids, implementation)?,
                    None => stored.version = None,
                }
            }
            writer.store_collection(collection, Some(record))
        })
    }

    /// Writes `documents` in the order of `clustering_index`, and the primary index. Returns the
    /// first table of `clustering_index` if it was built too.
    fn write_clustered(
        &mut self,
        entry: &CollectionEntry,
        clustering_index: Option<&IndexEntry>,
        documents: Vec<DocRef<'_>>,
    ) -> Result<Option<TableId>> {
        let (transaction, memory_budget) = (&mut self.txn, self.catalog.memory_budget());
        let ClusteringOrder { order, rows, build } = clustering_index
            .and_then(|index| ClusteringOrder::from_index(index, &documents))
            .unwrap_or_default();
        if let Some(shapes) = entry.shapes {
            shapes.register_frequent_shapes(transaction, &documents)?;
        }
        write_documents(transaction, entry, documents.len(), |row| {
            documents[order.get(row) as usize]
        })?;
        // Ids often arrive sorted, so the primary index receives them in input order.
        let numbered =
            documents.into_iter().enumerate().map(|(index, document)| (rows.get(index), document));
        let table_ids = entry.indexes[0].table_ids;
        PrimaryIndex::fill(
            &mut WriteContext::new(transaction, table_ids, memory_budget),
            numbered,
        )?;
        drop((order, rows));
        let Some((table_ids, build)) = build else { return Ok(None) };
        build(&mut WriteContext::new(transaction, table_ids, memory_budget))?;
        Ok(Some(table_ids.first_table))
    }
}

fn write_documents<'d>(
    storage: &mut impl StorageMut,
    entry: &CollectionEntry,
    count: usize,
    get_document: impl Fn(usize) -> DocRef<'d>,
) -> Result<()> {
    let mut encoder = DocumentEncoder::new(entry.shapes);
    let (mut rows, mut encoded, mut batch) = (0..count, Vec::new(), Vec::new());
    while !rows.is_empty() {
        encoded.clear();
        batch.clear();
        while batch.len() < BATCH_DOCUMENTS
            && encoded.len() < BATCH_BYTES
            && let Some(row) = rows.next()
        {
            let start = encoded.len();
            let plain_bytes = encoder.encode_document(storage, get_document(row), &mut encoded)?;
            batch.push(((row as RowId).to_be_bytes(), plain_bytes, start..encoded.len()));
        }
        let entries = batch.iter().map(|(key, plain_bytes, range)| {
            (&key[..], plain_bytes.unwrap_or(&encoded[range.clone()]))
        });
        storage.put_sorted(entry.documents, &entries.collect::<Vec<Entry<'_, '_>>>())?;
    }
    Ok(())
}
