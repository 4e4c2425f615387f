//! The maintenance driver: the order in which a write reaches the indexes of a collection.
//!
//! The engine and the in-memory test collection both write through this module, so an index sees
//! the same calls from either. Every index admits a change before anything is written.

use bson::Bson;

use super::change::{Change, FollowUp};
use super::context::{IndexTableIds, ReadContext, WriteContext};
use super::index::Index;
use super::shape_registry::DocumentEncoder;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::storage::{RowId, StorageMut, TableId};

/// One index of a collection whose tables are in a storage of type `S`.
pub trait MaintainedIndex<S> {
    /// Returns the implementation, or `None` if it is not loaded.
    fn get_implementation(&self) -> Option<&dyn Index>;

    /// Returns the ids of the collection's tables and of the index's own.
    fn get_table_ids(&self) -> IndexTableIds;

    /// Records `change` for later if the index is deferred, and returns whether it did. It must
    /// return `true` or an error if the implementation is not loaded.
    fn defer_change(&self, _storage: &mut S, _change: &Change<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Called when a change fails after it was admitted, so that `storage` may hold a part of it.
    fn abort_transaction(_storage: &mut S) {}
}

/// Writes one change to a collection's documents and indexes.
#[derive(Debug)]
pub struct ChangeWriter<'a, S, I> {
    /// The storage that holds the tables.
    pub storage: &'a mut S,
    /// The tree from row id to document.
    pub document_table: TableId,
    /// All the indexes, beginning with the primary index.
    pub indexes: &'a [I],
    /// The bytes of heap that an index may use for sorting.
    pub memory_budget: usize,
    /// Incremented once `change` is admitted, whether or not it is then applied successfully.
    pub write_count: &'a mut u64,
}

impl<S: StorageMut, I: MaintainedIndex<S>> ChangeWriter<'_, S, I> {
    /// Calls [`Index::admit`] on every index, stores the document, and then calls [`Index::apply`].
    #[inline]
    pub fn write_change(mut self, change: &Change<'_>) -> Result<()> {
        for index in self.indexes {
            // A deferred index is asked too, so that it can later apply every stored document.
            if let Some(implementation) = index.get_implementation() {
                implementation
                    .admit(ReadContext::new(self.storage, index.get_table_ids()), change)?;
            }
        }
        *self.write_count += 1;
        self.apply_change(change).inspect_err(|_| I::abort_transaction(self.storage))
    }

    #[inline]
    fn apply_change(&mut self, change: &Change<'_>) -> Result<()> {
        let key = change.row.to_be_bytes();
        match change.new {
            Some(new) => {
                let shapes = self.indexes.first().and_then(|index| index.get_table_ids().shapes);
                let mut encoded = Vec::new();
                let plain_bytes = DocumentEncoder::new(shapes).encode_document(
                    self.storage,
                    new,
                    &mut encoded,
                )?;
                self.storage.put(self.document_table, &key, plain_bytes.unwrap_or(&encoded))?
            }
            None => self.storage.delete(self.document_table, &key)?,
        };
        for index in self.indexes {
            if !index.defer_change(self.storage, change)?
                && let Some(implementation) = index.get_implementation()
            {
                let mut context =
                    WriteContext::new(self.storage, index.get_table_ids(), self.memory_budget);
                implementation.apply(&mut context, change)?;
            }
        }
        Ok(())
    }
}

/// A statement on one collection, to which [`run_follow_ups`] adds the writes that indexes request.
pub trait FollowUpTarget {
    /// Returns the number of changes so far. A write that changes no document does not count.
    fn get_write_count(&self) -> u64;

    /// Returns the number of secondary indexes, which bounds each `position`.
    fn get_index_count(&self) -> usize;

    /// Returns the name of the secondary index at `position`.
    fn get_index_name(&self, position: usize) -> &str;

    /// Returns the result of [`Index::follow_ups`], or nothing if the index is stale or not loaded.
    fn get_follow_ups(&self, position: usize) -> Result<Vec<FollowUp>>;

    /// Returns whether `row` holds a document.
    fn contains_row(&self, row: RowId) -> Result<bool>;

    /// Deletes the document in `row`.
    fn delete_row(&mut self, row: RowId) -> Result<()>;

    /// Sets the field at `path` of the document in `row`.
    fn set_field(&mut self, row: RowId, path: &Path, value: &Bson) -> Result<()>;
}

/// Makes the writes that the indexes request, until a pass over all of them requests none.
///
/// # Errors
///
/// [`Error::Inconsistent`] if none of an index's follow-ups changes a document, because the index
/// would request them again indefinitely.
#[inline]
pub fn run_follow_ups(target: &mut impl FollowUpTarget) -> Result<()> {
    loop {
        let initial_write_count = target.get_write_count();
        for position in 0..target.get_index_count() {
            let follow_ups = target.get_follow_ups(position)?;
            if !follow_ups.is_empty() && !apply_follow_ups(target, follow_ups)? {
                return Err(Error::Inconsistent(format!(
                    "index {:?} keeps asking for writes that change nothing",
                    target.get_index_name(position)
                )));
            }
        }
        if target.get_write_count() == initial_write_count {
            return Ok(());
        }
    }
}

/// Returns whether any of `follow_ups` changed a document.
fn apply_follow_ups(target: &mut impl FollowUpTarget, follow_ups: Vec<FollowUp>) -> Result<bool> {
    let initial_write_count = target.get_write_count();
    for follow_up in follow_ups {
        match follow_up {
            FollowUp::Delete(row) if target.contains_row(row)? => target.delete_row(row)?,
            FollowUp::Set(row, path, value) if target.contains_row(row)? => {
                target.set_field(row, &path, &value)?;
            }
            _ => {}
        }
    }
    Ok(target.get_write_count() > initial_write_count)
}
