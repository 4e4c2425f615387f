//! Indexes that writes skip, because they are deferred or their implementation is absent.
//!
//! A write records in the index's pending-change table the document that the index last applied in
//! that row, or no bytes if there was none. Later writes to the row keep that record, so
//! catching up costs
//! one change for each row, however often it was written.

use std::sync::Arc;

use cladedb_index::storage::{Storage, StorageMut, TableId, trailing_row};
use cladedb_index::{Change, Direction, DocRef, Index, Result, RowId, WriteContext};

use super::context::{StatementContext, mark_modified};
use crate::catalog::{CollectionEntry, ExecutionContext, IndexEntry};
use crate::planner::index_usage::{CatchUp, IndexUsage};

/// Records in the table `pending` that its index has not applied `change`.
pub(super) fn record_pending_change(
    txn: &mut impl StorageMut,
    pending: TableId,
    change: &Change<'_>,
) -> Result<()> {
    let key = change.row.to_be_bytes();
    if txn.get(pending, &key)?.is_none() {
        txn.put(pending, &key, change.old.map_or(&[], |old| old.as_bytes()))?;
    }
    Ok(())
}

impl StatementContext<'_> {
    /// The state with the writes so far, after any stale index that `usage` requires has caught up.
    #[inline]
    pub fn bind_indexes(&mut self, usage: &IndexUsage<'_>) -> Result<ExecutionContext<'_>> {
        if usage.get_catch_up(self.source())? == CatchUp::Required {
            self.catch_up(None)?;
        }
        Ok(self.source())
    }

    /// Catches up the indexes of one collection, or of all, whose implementation is here.
    pub fn catch_up(&mut self, collection: Option<&str>) -> Result<()> {
        let catalog = Arc::clone(&self.catalog);
        let is_selected =
            |entry: &&CollectionEntry| collection.is_none_or(|name| name == entry.name);
        let mut indexes =
            catalog.collections().filter(is_selected).flat_map(|entry| &entry.indexes);
        indexes.try_for_each(|index| self.catch_up_index(index))
    }

    pub(super) fn catch_up_index(&mut self, index: &IndexEntry) -> Result<()> {
        let (Some(implementation), Some(pending)) =
            (index.get_implementation(), index.get_pending_changes())
        else {
            return Ok(());
        };
        let pending_count = self.txn.len(pending)?;
        if pending_count == 0 {
            return Ok(());
        }
        self.all_or_abort(|writer| {
            // A bulk build costs several times less for each row than a change does.
            if pending_count > writer.txn.len(index.table_ids.documents)? / 4 {
                index.record.tables().try_for_each(|(table, _)| writer.txn.clear(table))?;
                return writer.build(index.table_ids, implementation);
            }
            mark_modified(&mut writer.modified_collections, index.table_ids.documents);
            // An `_id` may have moved to another row, so it leaves the old before it enters the new.
            writer.replay_pending_changes(index, implementation, pending, ReplayPass::Removals)?;
            writer.replay_pending_changes(index, implementation, pending, ReplayPass::Upserts)?;
            writer.txn.clear(pending)
        })
    }

    fn replay_pending_changes(
        &mut self,
        index: &IndexEntry,
        implementation: &dyn Index,
        pending: TableId,
        pass: ReplayPass,
    ) -> Result<()> {
        let (mut old_bytes, mut new_bytes) = (Vec::new(), Vec::new());
        let mut next = Some(0);
        while let Some(start) = next {
            let Some(row) = find_pending_change(&self.txn, pending, start, &mut old_bytes)? else {
                break;
            };
            next = row.max(start).checked_add(1);
            let current = index.context(&self.txn).try_document(row)?;
            new_bytes.clear();
            if let Some(current) = current {
                current.append_bson_to(&mut new_bytes);
            }

            let [old, new] = [&old_bytes, &new_bytes]
                .map(|bytes| (!bytes.is_empty()).then(|| DocRef::stored(bytes)));
            let ids = old.and_then(|old| old.id()).zip(new.and_then(|new| new.id()));
            let has_same_id = ids.is_some_and(|(old, new)| old.compare(new).is_eq());
            let change = match pass {
                ReplayPass::Removals if old.is_some() && !has_same_id => {
                    Change::new(row, old, None)
                }
                ReplayPass::Upserts if new.is_some() && old_bytes != new_bytes => {
                    Change::new(row, old.filter(|_| has_same_id), new)
                }
                _ => continue,
            };
            let budget = self.catalog.memory_budget();
            implementation
                .apply(&mut WriteContext::new(&mut self.txn, index.table_ids, budget), &change)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum ReplayPass {
    /// Removes the documents that are no longer in their rows.
    Removals,
    /// Inserts and updates.
    Upserts,
}

/// The first row at or after `start` with a pending change, whose old document is copied to `old`.
fn find_pending_change(
    storage: &dyn Storage,
    pending: TableId,
    start: RowId,
    old: &mut Vec<u8>,
) -> Result<Option<RowId>> {
    let mut changes = storage.range(pending, &start.to_be_bytes(), None, Direction::Ascending)?;
    let Some((key, bytes)) = changes.next()? else { return Ok(None) };
    old.clear();
    old.extend_from_slice(bytes);
    trailing_row(key).map(Some)
}
