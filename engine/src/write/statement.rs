//! Changes to the documents of one collection, which reach its indexes through the maintenance driver.

use std::borrow::Borrow;

use bson::Bson;
use cladedb_index::maintenance::{ChangeWriter, FollowUpTarget, MaintainedIndex, run_follow_ups};
use cladedb_index::primary::PrimaryIndex;
use cladedb_index::storage::{MAX_ROW, Storage, TableId};
use cladedb_index::{
    Change, DocRef, Error, FollowUp, Index, IndexTableIds, Path, Result, RowId, Value, ValueRef,
};
use serde::Serialize;

use super::buffers::Buffers;
use super::change_feed::JournalWriter;
use super::document::{normalize_document, normalize_replacement};
use super::{index_catch_up, serialize};
use crate::catalog::{
    Catalog, CollectionEntry, ExecutionContext, IndexEntry, find_row_by_truncated_id,
};
use crate::query::Update;
use crate::query::timestamp::contains_timestamp;
use crate::store;

/// How much of a stream of inserts the indexes are shown ahead.
const BATCH_BYTES: usize = 8 << 20;

pub(crate) struct Statement<'w, 'db> {
    target: CollectionWriter<'w, 'db>,
    buffers: &'w mut Buffers,
}

/// The collection that a statement writes.
struct CollectionWriter<'w, 'db> {
    txn: &'w mut store::StoreTransaction<'db>,
    catalog: &'w Catalog,
    entry: &'w CollectionEntry,
    next_row: &'w mut Option<RowId>,
    writes: u64,
}

impl<'w, 'db> Statement<'w, 'db> {
    #[inline]
    pub(super) fn new(
        txn: &'w mut store::StoreTransaction<'db>,
        catalog: &'w Catalog,
        entry: &'w CollectionEntry,
        next_row: &'w mut Option<RowId>,
        buffers: &'w mut Buffers,
    ) -> Result<Self> {
        check_constraints_have_code(entry)?;
        Ok(Self { target: CollectionWriter { txn, catalog, entry, next_row, writes: 0 }, buffers })
    }

    /// The state with the writes so far.
    #[inline]
    pub fn source(&self) -> ExecutionContext<'_> {
        self.target.catalog.source(self.target.txn)
    }

    #[inline]
    pub fn entry(&self) -> &'w CollectionEntry {
        self.target.entry
    }

    #[inline]
    pub(super) fn has_written(&self) -> bool {
        self.target.writes > 0
    }

    /// Validates and inserts a document, and returns it as it was stored.
    #[inline]
    pub fn insert<'d>(&'d mut self, bytes: &'d [u8]) -> Result<DocRef<'d>> {
        self.target.insert(normalize_document(bytes, &mut self.buffers.prepared)?)
    }

    /// Inserts a Rust value, and returns it as it was stored.
    #[inline]
    pub fn insert_serialized(&mut self, value: &impl Serialize) -> Result<DocRef<'_>> {
        let Buffers { draft, prepared, .. } = self.buffers;
        draft.clear();
        serialize(value, draft)?;
        self.target.insert(normalize_document(draft, prepared)?)
    }

    /// Inserts Rust values, a few megabytes at a time, and returns their number.
    pub fn insert_all<T: Serialize>(
        &mut self,
        values: impl Iterator<Item: Borrow<T>>,
    ) -> Result<u64> {
        let Buffers { draft, prepared, .. } = self.buffers;
        let (mut values, mut count) = (values.fuse(), 0);
        loop {
            draft.clear();
            let mut bounds = vec![0];
            while draft.len() < BATCH_BYTES
                && let Some(value) = values.next()
            {
                serialize(value.borrow(), draft)?;
                bounds.push(draft.len());
            }
            let batch: Vec<_> =
                bounds.windows(2).map(|ends| DocRef::stored(&draft[ends[0]..ends[1]])).collect();
            if batch.is_empty() {
                return Ok(count);
            }
            admit_batch(self.target.entry, &batch)?;
            for document in batch {
                self.target.insert(normalize_document(document.as_bytes(), prepared)?)?;
                count += 1;
            }
        }
    }

    /// Replaces a document whole, and returns whether that changed it.
    pub fn replace(&mut self, row: RowId, bytes: &[u8]) -> Result<bool> {
        let old = self.target.copy(row, &mut self.buffers.old)?;
        if DocRef::stored(bytes)
            .id()
            .is_some_and(|id| contains_timestamp(id) && old.id() != Some(id))
        {
            // The update keeps the stored form of an equal timestamp id, and rejects any other id.
            return self.update(row, &Update::replacement(DocRef::validate(bytes)?)?);
        }
        let new = normalize_replacement(old, bytes, &mut self.buffers.prepared)?;
        self.target.rewrite(row, old, new, true)
    }

    /// Applies an update, and returns whether the document counts as modified.
    pub fn update(&mut self, row: RowId, update: &Update) -> Result<bool> {
        self.update_at(row, update, None)
    }

    /// As [`update`](Self::update), with the array position that `$` stands for.
    pub(super) fn update_at(
        &mut self,
        row: RowId,
        update: &Update,
        position: Option<usize>,
    ) -> Result<bool> {
        for path in update.get_renamed_paths() {
            check_rename(self.target.entry, path)?;
        }
        let Buffers { old, draft, prepared } = self.buffers;
        let old = self.target.copy(row, old)?;
        if let Some(new) = update.try_patch(old, draft) {
            return self.target.rewrite(row, old, new, false);
        }
        let is_modified = update.apply(old, position, draft)?;
        let new = normalize_replacement(old, draft, prepared)?;
        self.target.rewrite(row, old, new, update.may_omit_fields())?;
        Ok(is_modified)
    }

    /// Sets fields as `$set` does, and returns whether that changed the document.
    pub fn set(&mut self, row: RowId, fields: &[(&Path, ValueRef<'_>)]) -> Result<bool> {
        self.update(row, &Update::set(fields)?)
    }

    pub fn delete(&mut self, row: RowId) -> Result<()> {
        let old = self.target.copy(row, &mut self.buffers.old)?;
        self.target.write(&Change::new(row, Some(old), None))
    }

    /// Deletes `rows`, in the order that the indexes prefer.
    pub(super) fn delete_rows(&mut self, rows: &mut [RowId]) -> Result<()> {
        if rows.len() > 1 {
            for index in self.entry().secondary_indexes() {
                if let Some(implementation) = index.usable(self.target.txn)? {
                    implementation.sort_deletions(index.context(self.target.txn), rows)?;
                }
            }
        }
        rows.iter().try_for_each(|row| self.delete(*row))
    }

    /// Makes the writes that the indexes ask for, until they ask for no more.
    #[inline]
    pub(super) fn follow_up(&mut self) -> Result<()> {
        if self.has_written() { run_follow_ups(self) } else { Ok(()) }
    }
}

impl FollowUpTarget for Statement<'_, '_> {
    #[inline]
    fn get_write_count(&self) -> u64 {
        self.target.writes
    }

    #[inline]
    fn get_index_count(&self) -> usize {
        self.entry().secondary_indexes().len()
    }

    fn get_index_name(&self, position: usize) -> &str {
        &self.entry().secondary_indexes()[position].name
    }

    #[inline]
    fn get_follow_ups(&self, position: usize) -> Result<Vec<FollowUp>> {
        let index = &self.entry().secondary_indexes()[position];
        let Some(implementation) = index.usable(self.target.txn)? else { return Ok(Vec::new()) };
        implementation.follow_ups(index.context(self.target.txn))
    }

    fn contains_row(&self, row: RowId) -> Result<bool> {
        Ok(self.entry().context(self.target.txn).try_document(row)?.is_some())
    }

    fn delete_row(&mut self, row: RowId) -> Result<()> {
        self.delete(row)
    }

    fn set_field(&mut self, row: RowId, path: &Path, value: &Bson) -> Result<()> {
        self.set(row, &[(path, Value::from_bson(value)?.as_ref())]).map(drop)
    }
}

impl CollectionWriter<'_, '_> {
    fn copy<'d>(&self, row: RowId, buffer: &'d mut Vec<u8>) -> Result<DocRef<'d>> {
        buffer.clear();
        self.entry.context(self.txn).document(row)?.append_bson_to(buffer);
        Ok(DocRef::stored(buffer))
    }

    #[inline]
    fn insert<'d>(&mut self, document: DocRef<'d>) -> Result<DocRef<'d>> {
        if let Some(id) = document.id().filter(|id| contains_timestamp(*id)) {
            self.check_timestamp_id_is_unique(id)?;
        }
        let documents = self.entry.documents;
        let above_all = self.next_row.map_or_else(|| row_after_last(self.txn, documents), Ok)?;
        let row = if above_all > MAX_ROW || self.should_reuse_rows(above_all)? {
            first_gap(self.txn, documents)?
        } else {
            above_all
        };
        self.write(&Change::new(row, None, Some(document)))?;
        *self.next_row = Some(above_all.max(row + 1));
        Ok(document)
    }

    /// Whether most rows below `row_limit` are unused, in a collection with an index that addresses
    /// arrays by row, whose size follows the highest row. Other collections keep insertion order.
    #[inline]
    fn should_reuse_rows(&self, row_limit: RowId) -> Result<bool> {
        const MIN_UNUSED_ROWS: u64 = 4096;
        let has_array = |index: &IndexEntry| index.record.widths.iter().any(Option::is_some);
        Ok(u64::from(row_limit) > MIN_UNUSED_ROWS
            && u64::from(row_limit) - MIN_UNUSED_ROWS > 2 * self.txn.len(self.entry.documents)?
            && self.entry.secondary_indexes().iter().any(has_array))
    }

    /// Rejects an `id` that is stored with a shorter fraction, which `_id_` takes for another key.
    #[cold]
    fn check_timestamp_id_is_unique(&self, id: ValueRef<'_>) -> Result<()> {
        let context = self.entry.context(self.txn);
        let Some(row) = find_row_by_truncated_id(context, id)? else { return Ok(()) };
        PrimaryIndex.admit(context, &Change::new(row, None, Some(context.document(row)?)))
    }

    fn rewrite(
        &mut self,
        row: RowId,
        old: DocRef<'_>,
        new: DocRef<'_>,
        is_replacement: bool,
    ) -> Result<bool> {
        if old.as_bytes() == new.as_bytes() {
            return Ok(false);
        }
        let mut change = Change::new(row, Some(old), Some(new));
        change.is_replacement = is_replacement;
        self.write(&change).map(|()| true)
    }

    /// Passes `change` to the maintenance driver, which stores it and updates every index.
    fn write(&mut self, change: &Change<'_>) -> Result<()> {
        if let (Some(validator), Some(new)) = (&self.entry.options.validator, change.new) {
            validator.check_write(change.old, new)?;
        }
        let writer = ChangeWriter {
            storage: &mut *self.txn,
            document_table: self.entry.documents,
            indexes: &self.entry.indexes,
            memory_budget: self.catalog.memory_budget(),
            write_count: &mut self.writes,
        };
        writer.write_change(change)?;
        let Some(journal) = &self.entry.journal else { return Ok(()) };
        let mut journal = JournalWriter { txn: self.txn, entry: self.entry, journal };
        journal.record_change(change).inspect_err(|_| self.txn.abort())
    }
}

impl<'db> MaintainedIndex<store::StoreTransaction<'db>> for IndexEntry {
    #[inline]
    fn get_implementation(&self) -> Option<&dyn Index> {
        self.get_implementation()
    }

    #[inline]
    fn get_table_ids(&self) -> IndexTableIds {
        self.table_ids
    }

    #[inline]
    fn defer_change(
        &self,
        txn: &mut store::StoreTransaction<'db>,
        change: &Change<'_>,
    ) -> Result<bool> {
        match (self.get_pending_changes(), self.get_implementation()) {
            (Some(pending), _) => {
                index_catch_up::record_pending_change(txn, pending, change).map(|()| true)
            }
            (None, Some(_)) => Ok(false),
            (None, None) => Err(self.unavailable()),
        }
    }

    fn abort_transaction(txn: &mut store::StoreTransaction<'db>) {
        txn.abort();
    }
}

/// Rejects a `$rename` of a field that defines the edges of a hierarchy, which would remove them.
#[cold]
fn check_rename(entry: &CollectionEntry, renamed: &Path) -> Result<()> {
    for index in entry.secondary_indexes() {
        let Some(edges) = index.get_hierarchy().map(|it| it.edges()) else { continue };
        let node = Some(edges.node).filter(|node| !node.is_id());
        let mut fields = [Some(edges.link), node, edges.scope].into_iter().flatten();
        if let Some(field) = fields.find(|it| it.starts_with(renamed) || renamed.starts_with(it)) {
            return Err(Error::InvalidArgument(format!(
                "cannot $rename {renamed:?}: hierarchy index {:?} reads its edges from {field:?}; \
                 drop the index, rename the field, and create an index on the new name",
                index.name
            )));
        }
    }
    Ok(())
}

/// Refuses to write a collection with a rule that this process cannot enforce.
#[inline]
pub(super) fn check_constraints_have_code(entry: &CollectionEntry) -> Result<()> {
    match entry
        .indexes
        .iter()
        .find(|index| index.get_implementation().is_none() && index.get_pending_changes().is_none())
    {
        Some(index) => Err(index.unavailable()),
        None => Ok(()),
    }
}

/// Lets the indexes refuse many inserts at once, before the work of finding out one by one.
pub(crate) fn admit_batch(entry: &CollectionEntry, documents: &[DocRef<'_>]) -> Result<()> {
    const LEAST_WORTH_ASKING: usize = 1000;
    if documents.len() < LEAST_WORTH_ASKING {
        return Ok(());
    }
    let mut implementations = entry.indexes.iter().filter_map(|index| index.get_implementation());
    implementations.try_for_each(|implementation| implementation.admit_batch(documents))
}

#[inline]
fn row_after_last(txn: &store::StoreTransaction<'_>, documents: TableId) -> Result<RowId> {
    Ok(txn.last_row(documents)?.map_or(0, |last| last.saturating_add(1)))
}

/// The error for one document more than there are rows.
#[cold]
pub(crate) fn too_many_documents() -> Error {
    Error::LimitExceeded(format!("a collection holds at most {} documents", MAX_ROW + 1))
}

/// The least unused row: below it, as many rows are in use as there are numbers.
#[cold]
fn first_gap(storage: &dyn Storage, documents: TableId) -> Result<RowId> {
    let (mut low, mut high) = (0, storage.len(documents)?.min(u64::from(MAX_ROW) + 1) as RowId);
    while low < high {
        let middle = low + (high - low) / 2;
        if storage.rank(documents, &(middle + 1).to_be_bytes())? > u64::from(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if low > MAX_ROW {
        return Err(too_many_documents());
    }
    Ok(low)
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::*;
    use crate::Database;
    use crate::api::access::WriteScope;

    #[test]
    fn gaps_are_filled_once_the_last_row_is_taken() -> Result<()> {
        let db = Database::temporary()?;
        let numbers = db.collection::<Document>("numbers");
        numbers.insert_many((0..5).map(|id| doc! { "_id": id }))?;
        numbers.delete(2)?;
        db.write(|writer| {
            writer.statement("numbers", |statement| {
                *statement.target.next_row = Some(MAX_ROW);
                statement.insert_serialized(&doc! { "_id": 10 }).map(drop)
            })
        })?;
        numbers.insert_many([doc! { "_id": 11 }, doc! { "_id": 12 }])?;

        let snapshot = db.snapshot();
        let source = snapshot.source();
        let context = source.catalog.collection("numbers").unwrap().context(source.storage);
        let row_of = |id: i32| context.row_of(Value::from(id).as_ref()).unwrap();
        assert_eq!([10, 11, 12].map(row_of), [Some(MAX_ROW), Some(2), Some(5)]);
        Ok(())
    }
}
