//! The state of one write transaction, from its beginning to its commit.
//!
//! Invariant: `open_steps` is zero between calls, unless a step failed or panicked after a write.
//! The transaction is then aborted and cannot commit.

use std::sync::Arc;
use std::time::Duration;

use cladedb_index::storage::TableId;
use cladedb_index::{Error, Index, IndexTableIds, Result, RowId, WriteContext};
use smallvec::SmallVec;

use super::buffers::Buffers;
use crate::catalog::{Catalog, ExecutionContext};
use crate::store::{self, Durability, Store};

/// A store transaction with its catalog.
pub(crate) struct StatementContext<'db> {
    pub(super) txn: store::StoreTransaction<'db>,
    pub(super) catalog: Arc<Catalog>,
    /// The collections whose indexes must `finish` before the commit.
    pub(super) modified_collections: SmallVec<[ModifiedCollection; 4]>,
    /// The first tables of indexes that were built, and must `finish` too. The other indexes of
    /// the collection need not, so that one damaged index does not keep another from being rebuilt.
    built: Vec<TableId>,
    pub(super) buffers: Buffers,
    /// Steps that began and have not succeeded. Nonzero between calls means aborted.
    pub(super) open_steps: u32,
}

pub(super) struct ModifiedCollection {
    pub(super) documents: TableId,
    /// A row above all that are in use, once one is known.
    pub(super) next_row: Option<RowId>,
}

impl<'db> StatementContext<'db> {
    /// Waits for the writer lock and begins a transaction.
    #[inline]
    pub fn begin(store: &'db Store) -> Result<Self> {
        store.begin().map(Self::new)
    }

    /// Waits for the writer lock for at most `timeout`.
    pub fn begin_timeout(store: &'db Store, timeout: Duration) -> Result<Self> {
        store.begin_timeout(timeout).map(Self::new)
    }

    /// Returns `None` if the writer lock is held.
    pub fn try_begin(store: &'db Store) -> Result<Option<Self>> {
        Ok(store.try_begin()?.map(Self::new))
    }

    #[inline]
    pub(super) fn new(txn: store::StoreTransaction<'db>) -> Self {
        let catalog = Arc::clone(txn.get_version_metadata()).downcast();
        let catalog = catalog.expect("the catalog is attached on opening");
        let (modified_collections, built) = (SmallVec::new(), Vec::new());
        Self { txn, catalog, modified_collections, built, buffers: Buffers::take(), open_steps: 0 }
    }

    /// The state with the writes so far.
    #[inline]
    pub fn source(&self) -> ExecutionContext<'_> {
        self.catalog.source(&self.txn)
    }

    /// A snapshot of the state that [`source`](Self::source) has, if nothing has been written.
    pub fn take_equal_snapshot(&self) -> Option<store::StoreSnapshot> {
        self.txn.take_equal_snapshot()
    }

    #[inline]
    pub fn check_usable(&self) -> Result<()> {
        if self.open_steps > 0 { Err(Error::TransactionAborted) } else { Ok(()) }
    }

    /// Runs a step whose failure or panic aborts the transaction.
    pub fn all_or_abort<R>(&mut self, step: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.open_steps += 1;
        let value = step(self)?;
        self.open_steps -= 1;
        Ok(value)
    }

    pub(super) fn build(
        &mut self,
        table_ids: IndexTableIds,
        implementation: &dyn Index,
    ) -> Result<()> {
        self.built.push(table_ids.first_table);
        implementation.build(&mut WriteContext::new(
            &mut self.txn,
            table_ids,
            self.catalog.memory_budget(),
        ))
    }

    /// Lets the indexes check their rules, and commits.
    pub fn commit(mut self, durability: Durability) -> Result<()> {
        self.check_usable()?;
        let is_modified =
            |documents| self.modified_collections.iter().any(|seen| seen.documents == documents);
        let modified = self.modified_collections.iter();
        let collections =
            modified.filter_map(|it| self.catalog.find_by_document_table(it.documents));
        let changed = collections.flat_map(|entry| &entry.indexes);
        let others = self.catalog.collections().filter(|entry| !is_modified(entry.documents));
        let built = others.flat_map(|entry| &entry.indexes);
        let built = built.filter(|index| self.built.contains(&index.table_ids.first_table));
        for index in changed.chain(built.take(self.built.len())) {
            if let Some(implementation) = index.usable(&self.txn)? {
                let budget = self.catalog.memory_budget();
                implementation.finish(&mut WriteContext::new(
                    &mut self.txn,
                    index.table_ids,
                    budget,
                ))?;
            }
        }
        self.txn.commit(durability)
    }
}

#[inline]
pub(super) fn mark_modified(
    modified_collections: &mut SmallVec<[ModifiedCollection; 4]>,
    documents: TableId,
) -> &mut ModifiedCollection {
    let position = modified_collections
        .iter()
        .position(|seen| seen.documents == documents)
        .unwrap_or_else(|| {
            modified_collections.push(ModifiedCollection { documents, next_row: None });
            modified_collections.len() - 1
        });
    &mut modified_collections[position]
}
