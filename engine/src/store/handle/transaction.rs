//! A write transaction: the writer's lock, and the changes made under it.
//!
//! A change that fails or panics may have left the page writer half made, so it aborts the
//! transaction. However a transaction ends, it returns only once the version that it read is
//! visible: its caller may act on what it saw, and that must not be lost afterwards.

use std::sync::atomic::Ordering::Relaxed;

use cladedb_index::storage::{BsonCache, Entry, MAX_RECORD_BYTES, StorageMut, TableId};
use cladedb_index::{Error, Layout, RowId};

use super::writer_lock::WriterLockGuard;
use super::{Durability, Store};
use crate::store::btree;
use crate::store::commit::apply;
use crate::store::commit::log_record::LogOperation;
use crate::store::commit::state::{StoreSavepoint, StoreState};
use crate::store::commit::transaction_state::{TransactionStatus, VersionMetadata};
use crate::store::error::Result;
use crate::store::table::{MAX_TABLES, TableReader, TableRoot, impl_storage};

/// The one open write transaction. Dropping it rolls it back.
pub struct StoreTransaction<'a> {
    store: &'a Store,
    pub(in crate::store) state: WriterGuard<'a>,
    /// Cleared by each change, which ends all borrows from the transaction.
    bson_cache: BsonCache,
    /// Dropped after the lock is released, so that the next writer does not wait with it.
    _read: AwaitVisible<'a>,
}

/// The writer's lock. It rolls back whatever is not committed when it is released.
pub(in crate::store) struct WriterGuard<'a> {
    store: &'a Store,
    lock_guard: WriterLockGuard<'a, StoreState>,
}

impl<'a> WriterGuard<'a> {
    pub fn new(store: &'a Store, lock_guard: WriterLockGuard<'a, StoreState>) -> Self {
        store.writing_thread.store(cladedb_wal::thread_number(), Relaxed);
        Self { store, lock_guard }
    }
}

impl std::ops::Deref for WriterGuard<'_> {
    type Target = StoreState;

    #[inline]
    fn deref(&self) -> &StoreState {
        &self.lock_guard
    }
}

impl std::ops::DerefMut for WriterGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut StoreState {
        &mut self.lock_guard
    }
}

impl Drop for WriterGuard<'_> {
    fn drop(&mut self) {
        if self.transaction.status != TransactionStatus::Clean {
            // A failure here stops all writing, which the next write reports.
            let _ =
                self.store.stop_on_failure(|| self.lock_guard.page_writer.reader.finish_writes());
            self.lock_guard.roll_back();
        }
        self.store.writing_thread.store(0, Relaxed);
    }
}

struct AwaitVisible<'a> {
    store: &'a Store,
    sequence: Option<u64>,
}

impl Drop for AwaitVisible<'_> {
    fn drop(&mut self) {
        // A failure here has stopped all writing, which the next write reports.
        // In a forked child, the thread that would finish the sync does not exist.
        let sequence = self.sequence.filter(|_| self.store.fork_generation.is_current());
        let _ = sequence.map(|sequence| self.store.await_visible(sequence, false));
    }
}

impl<'a> StoreTransaction<'a> {
    #[inline]
    pub(in crate::store) fn new(store: &'a Store, mut state: WriterGuard<'a>) -> Self {
        state.reclaim(false);
        let _read = AwaitVisible { store, sequence: Some(state.sequence()) };
        Self { store, state, bson_cache: BsonCache::default(), _read }
    }

    /// What is attached to the version that the transaction is making.
    #[inline]
    pub fn get_version_metadata(&self) -> &VersionMetadata {
        self.state
            .transaction
            .version_metadata
            .as_ref()
            .unwrap_or(&self.state.versions.newest().version_metadata)
    }

    /// A snapshot of exactly what the transaction reads, if it has changed nothing and the version
    /// that it began with is visible.
    pub fn take_equal_snapshot(&self) -> Option<super::StoreSnapshot> {
        let snapshot = (self.state.transaction.status == TransactionStatus::Clean)
            .then(|| self.store.snapshot());
        snapshot.filter(|snapshot| snapshot.0.sequence == self.state.sequence())
    }

    /// Replaces the version metadata, for this transaction and, if it commits, for those after it.
    pub fn set_version_metadata(&mut self, version_metadata: VersionMetadata) {
        self.state.transaction.mark_dirty();
        self.state.transaction.version_metadata = Some(version_metadata);
    }

    /// Makes every later call fail, and the commit too.
    pub fn abort(&mut self) {
        self.state.transaction.status = TransactionStatus::Aborted;
    }

    /// Starts a savepoint, which must end before the next one starts.
    pub(crate) fn create_savepoint(&mut self) -> cladedb_index::Result<StoreSavepoint> {
        self.tables()?;
        Ok(self.state.create_savepoint())
    }

    /// Ends a savepoint, and keeps the changes since it.
    pub(crate) fn release_savepoint(&mut self, _savepoint: StoreSavepoint) {
        self.state.page_writer.release_savepoint();
    }

    /// Ends a savepoint, and undoes the changes since it, and any abort.
    pub(crate) fn roll_back_to_savepoint(
        &mut self,
        savepoint: StoreSavepoint,
    ) -> cladedb_index::Result<()> {
        self.store.check_writable()?;
        self.store.check_running()?;
        self.bson_cache.clear_entries();
        self.state.roll_back_to_savepoint(savepoint);
        Ok(())
    }

    /// The greatest key of a tree whose keys are rows.
    #[inline]
    pub fn last_row(&self, table: TableId) -> cladedb_index::Result<Option<RowId>> {
        let tables = self.tables()?;
        Ok(btree::last_row(tables.reader, tables.tree(table)?)?)
    }

    /// Creates tables with consecutive ids, and returns the first.
    pub fn create_tables(&mut self, layouts: &[Layout]) -> cladedb_index::Result<TableId> {
        let mut first = 0;
        for (id, table) in self.state.transaction.tables.iter().enumerate() {
            if id >= first + layouts.len() {
                break;
            } else if table != TableRoot::Unused {
                first = id + 1;
            }
        }
        if first + layouts.len() > MAX_TABLES {
            return Err(Error::LimitExceeded(format!(
                "a database has at most {MAX_TABLES} tables"
            )));
        }
        for (table, layout) in (first as TableId..).zip(layouts) {
            self.execute_operation(LogOperation::Create { table, width: layout.width() })?;
        }
        Ok(first as TableId)
    }

    /// Removes a table and frees its pages.
    pub fn drop_table(&mut self, table: TableId) -> cladedb_index::Result<()> {
        self.execute_operation(LogOperation::Drop { table }).map(drop)
    }

    /// Makes the changes visible, and as durable as asked. After an I/O error they may or may not
    /// be there when the database is next opened.
    pub fn commit(self, durability: Durability) -> cladedb_index::Result<()> {
        self.tables()?;
        let Self { store, mut state, _read: mut read, .. } = self;
        // A write that found its work done by an unsynced commit has still promised durability.
        if state.transaction.has_changes()
            || durability == Durability::Sync && store.is_unsynced(&state)?
        {
            store.commit(&mut state, durability)?;
        }
        let sequence = state.sequence();
        read.sequence = None;
        drop(state);
        let result = store.await_visible(sequence, true);
        store.commit_signal.notify_waiters();
        Ok(result?)
    }

    #[inline(always)]
    fn tables(&self) -> Result<TableReader<'_>> {
        if self.state.transaction.status == TransactionStatus::Aborted {
            return Err(Error::TransactionAborted.into());
        }
        self.state.page_writer.reader.check_process()?;
        Ok(self.state.get_table_reader())
    }

    #[inline(always)]
    fn apply_change<T>(
        &mut self,
        apply_change: impl FnOnce(&mut StoreState) -> Result<T>,
    ) -> cladedb_index::Result<T> {
        self.tables()?;
        self.bson_cache.clear_entries();
        self.state.transaction.status = TransactionStatus::Aborted;
        let outcome = apply_change(&mut self.state)?;
        if self.state.must_spill() {
            self.store.stop_on_failure(|| self.state.spill())?;
        }
        self.state.transaction.status = TransactionStatus::Dirty;
        Ok(outcome)
    }

    fn spill_finished(&mut self) -> cladedb_index::Result<()> {
        let store = self.store;
        self.apply_change(|state| store.stop_on_failure(|| state.spill_finished()))
    }

    #[inline(always)]
    fn execute_operation(&mut self, operation: LogOperation<'_>) -> cladedb_index::Result<bool> {
        self.apply_change(|state| {
            state.log_operation(&operation)?;
            state.apply(operation)
        })
    }
}

impl_storage!(StoreTransaction<'_>, bson_cache);

/// How much of a bulk write goes in between two looks at the memory budget.
const MAX_BATCH_ENTRIES: usize = 4096;
const MAX_BATCH_BYTES: usize = 1 << 20;

impl StorageMut for StoreTransaction<'_> {
    fn put(&mut self, table: TableId, key: &[u8], value: &[u8]) -> cladedb_index::Result<bool> {
        self.execute_operation(LogOperation::Put { table, key, value })
    }

    fn put_sorted(
        &mut self,
        table: TableId,
        mut entries: &[Entry<'_, '_>],
    ) -> cladedb_index::Result<()> {
        while !entries.is_empty() {
            let mut bytes = 0;
            let has_room = |(key, value): &&Entry<'_, '_>| {
                let had_room = bytes < MAX_BATCH_BYTES;
                bytes += key.len() + value.len();
                had_room
            };
            let batch;
            (batch, entries) = entries
                .split_at(entries.iter().take(MAX_BATCH_ENTRIES).take_while(has_room).count());
            self.apply_change(|state| {
                if state.transaction.is_logged() {
                    for &(key, value) in batch {
                        state.log_operation(&LogOperation::Put { table, key, value })?;
                    }
                }
                let page_writer = &mut state.page_writer;
                let root = apply::select_tree(page_writer, &mut state.transaction.tables, table)?;
                btree::put_sorted(page_writer, root, batch)
            })?;
            self.spill_finished()?;
        }
        Ok(())
    }

    fn delete(&mut self, table: TableId, key: &[u8]) -> cladedb_index::Result<bool> {
        self.execute_operation(LogOperation::Delete { table, key })
    }

    fn delete_range(
        &mut self,
        table: TableId,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> cladedb_index::Result<()> {
        self.execute_operation(LogOperation::DeleteRange { table, start, end }).map(drop)
    }

    fn patch(
        &mut self,
        table: TableId,
        number: u32,
        offset: usize,
        bytes: &[u8],
    ) -> cladedb_index::Result<()> {
        let offset = u32::try_from(offset).unwrap_or(u32::MAX);
        self.execute_operation(LogOperation::Patch { table, number, offset, bytes })?;
        if bytes.len() >= MAX_RECORD_BYTES { self.spill_finished() } else { Ok(()) }
    }

    fn clear(&mut self, table: TableId) -> cladedb_index::Result<()> {
        self.execute_operation(LogOperation::Clear { table }).map(drop)
    }
}
