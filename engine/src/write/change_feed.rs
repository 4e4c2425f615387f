//! Writes the journal of a change feed, in the transaction of the changes that it records.
//!
//! A change costs one append and one array patch. Superseded updates are removed later, in
//! batches, and expired segments when a new one begins.

use std::sync::Arc;

use cladedb_index::storage::{Entry, Storage, StorageMut};
use cladedb_index::tree::TreeIndex;
use cladedb_index::{Change, DocRef, Error, Path, Result, RowId, ValueRef, key};
use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::context::StatementContext;
use crate::catalog::journal::{
    JOURNAL_ATTRIBUTE, Journal, JournalState, Segment, StructuralChange, StructuralKind,
    encode_update_key, get_unix_time,
};
use crate::catalog::{CollectionEntry, CollectionRecord};
use crate::store::{StoreSnapshot, StoreTransaction, codec};

/// A change outlives the retention period by at most this fraction of it.
const SEGMENTS_PER_RETENTION_PERIOD: u64 = 16;
/// The number of changes between two searches for superseded updates.
const CLEANUP_INTERVAL: u64 = 128;
/// The updates that one search examines. At least half of all are superseded when it runs, so it
/// removes them faster than they arrive.
const CLEANUP_BATCH_SIZE: usize = 4 * CLEANUP_INTERVAL as usize;
const BULK_BATCH_SIZE: usize = 4096;

impl StatementContext<'_> {
    /// Stores the changed `record` of `collection`, and creates or drops its journal as needed.
    pub(super) fn store_with_journal(
        &mut self,
        collection: &str,
        mut record: CollectionRecord,
        needs_journal: bool,
    ) -> Result<()> {
        let catalog = Arc::clone(&self.catalog);
        let old_entry = catalog.require(collection)?;
        let is_new = needs_journal && old_entry.journal.is_none();
        if is_new {
            let first_table = self.txn.create_tables(&Journal::LAYOUTS)?;
            record.attributes.insert(JOURNAL_ATTRIBUTE, i64::from(first_table));
        } else if !needs_journal {
            self.drop_journal(old_entry)?;
            record.attributes.remove(JOURNAL_ATTRIBUTE);
        }
        self.store_collection(collection, Some(record))?;
        if !is_new {
            return Ok(());
        }
        self.write_journal(collection, |journal| journal.put_segment(0, 0))
    }

    pub(super) fn drop_journal(&mut self, entry: &CollectionEntry) -> Result<()> {
        let mut tables = entry.journal.iter().flat_map(Journal::list_tables);
        tables.try_for_each(|table| self.txn.drop_table(table))
    }

    /// Runs `write` if `collection` has a change feed. A failure aborts the transaction.
    pub(super) fn write_journal(
        &mut self,
        collection: &str,
        write: impl FnOnce(&mut JournalWriter<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        self.all_or_abort(|Self { txn, catalog, .. }| {
            let entry = catalog.require(collection)?;
            let Some(journal) = &entry.journal else { return Ok(()) };
            write(&mut JournalWriter { txn, entry, journal })
        })
    }
}

/// The journal of one collection in an open transaction.
pub(super) struct JournalWriter<'w, 'db> {
    pub txn: &'w mut StoreTransaction<'db>,
    pub entry: &'w CollectionEntry,
    pub journal: &'w Journal,
}

impl JournalWriter<'_, '_> {
    pub fn record_change(&mut self, change: &Change<'_>) -> Result<()> {
        let (journal, position) = (self.journal, self.prepare_append()?);
        match self.encode_structural_change(change)? {
            Some(value) => {
                self.txn.put(journal.structural_changes, &position.to_be_bytes(), &value)?
            }
            None => self.txn.put(journal.updates, &encode_update_key(position, change.row), &[])?,
        };
        let latest_position = if change.new.is_some() { position } else { 0 };
        self.txn.patch(journal.latest_positions, change.row, 0, &latest_position.to_le_bytes())?;
        if position.is_multiple_of(CLEANUP_INTERVAL) {
            self.remove_superseded_updates()?;
        }
        Ok(())
    }

    /// Records an insert for every document of a collection that a bulk load has filled.
    pub fn record_bulk_load(&mut self) -> Result<()> {
        let mut first_row = 0;
        loop {
            let (mut rows, mut values) = (Vec::new(), Vec::new());
            for item in self.entry.context(self.txn).documents(first_row)?.take(BULK_BATCH_SIZE) {
                let (row, document) = item?;
                values.push(encode_entry(StructuralKind::Insert, row, document, Vec::new())?);
                rows.push(row);
            }
            let Some(last_row) = rows.last() else { return Ok(()) };
            first_row = last_row + 1;
            let first_position = self.prepare_append()?;
            let keys: Vec<_> = (first_position..).take(rows.len()).map(u64::to_be_bytes).collect();
            let entries: Vec<Entry<'_, '_>> =
                keys.iter().zip(&values).map(|(key, value)| (&key[..], &value[..])).collect();
            self.txn.put_sorted(self.journal.structural_changes, &entries)?;
            let mut positions = (first_position..).map(u64::to_le_bytes);
            for run in rows.chunk_by(|row, next| row + 1 == *next) {
                let records: Vec<_> = positions.by_ref().take(run.len()).collect();
                self.txn.patch(self.journal.latest_positions, run[0], 0, records.as_flattened())?;
            }
        }
    }

    /// Fills the empty tables from `source`, in which the same documents have other rows.
    /// Superseded updates and expired segments are left out.
    pub fn copy_from(&mut self, source: &StoreSnapshot) -> Result<()> {
        let journal = self.journal;
        self.txn.copy_table(source, journal.segments)?;
        let mut state = journal.read_state(source)?;
        let next_position = journal.get_last_position(source, &state)? + 1;
        self.remove_expired_segments(&mut state, next_position)?;
        let expired_position = state.expired_position.get();
        let mut copied_count = 0;
        for item in journal.scan_updates(source, expired_position)? {
            let (position, row) = item?;
            if let Some(row) = self.translate_row(source, position, row)? {
                self.txn.put(journal.updates, &encode_update_key(position, row), &[])?;
                copied_count += 1;
            }
        }
        for item in journal.scan_structural_changes(source, expired_position)? {
            let (position, mut change) = item?;
            change.row = self.translate_row(source, position, change.row)?.unwrap_or(0);
            let value = codec::encode(&change)?;
            self.txn.put(journal.structural_changes, &position.to_be_bytes(), &value)?;
            copied_count += 1;
        }
        state.removed_count.set(next_position - 1 - copied_count);
        self.write_state(&state)
    }

    /// Returns the new row of the entry at `position` of `source`, unless it is superseded, and
    /// sets the latest position of that row.
    fn translate_row(
        &mut self,
        source: &StoreSnapshot,
        position: u64,
        source_row: RowId,
    ) -> Result<Option<RowId>> {
        if self.journal.get_latest_position(source, source_row)? != position {
            return Ok(None);
        }
        let document = self.entry.context(source).document(source_row)?;
        let id = document.stored_id()?;
        let row = self.entry.context(self.txn).row_of(id)?;
        let row = row.ok_or_else(|| Error::Inconsistent(format!("_id {id} was not copied")))?;
        self.txn.patch(self.journal.latest_positions, row, 0, &position.to_le_bytes())?;
        Ok(Some(row))
    }

    /// Returns the next position, and starts a segment there if the last one is closed.
    #[inline]
    fn prepare_append(&mut self) -> Result<u64> {
        let (state, now) = (self.journal.read_state(self.txn)?, get_unix_time());
        let position = self.journal.get_last_position(self.txn, &state)? + 1;
        if state.nonce.get() != self.journal.writer_nonce || now >= state.closing_time.get() {
            self.start_segment(state, position, now)?;
        }
        Ok(position)
    }

    #[cold]
    fn start_segment(&mut self, mut state: JournalState, position: u64, now: u64) -> Result<()> {
        self.remove_expired_segments(&mut state, position)?;
        let duration = self.journal.retain_milliseconds / SEGMENTS_PER_RETENTION_PERIOD;
        state.nonce.set(self.journal.writer_nonce);
        state.closing_time.set(now.saturating_add(duration));
        self.put_segment(position, state.closing_time.get())?;
        self.write_state(&state)
    }

    fn put_segment(&mut self, first_position: u64, closing_time: u64) -> Result<()> {
        let parent_fields = list_parent_fields(self.entry).map(Path::as_str).collect();
        let segment = Segment { nonce: self.journal.writer_nonce, closing_time, parent_fields };
        let value = codec::encode(&segment)?;
        self.txn.put(self.journal.segments, &first_position.to_be_bytes(), &value).map(drop)
    }

    /// The record of the last expired segment stays, to validate a token at its last position.
    fn remove_expired_segments(
        &mut self,
        state: &mut JournalState,
        next_position: u64,
    ) -> Result<()> {
        let (journal, now) = (self.journal, get_unix_time());
        let (mut last_expired_start, mut first_retained_position) = (None, next_position);
        for item in journal.scan_segments(self.txn, state.expired_position.get())? {
            let (first_position, segment) = item?;
            if !journal.is_expired(&segment, now) {
                first_retained_position = first_position;
                break;
            }
            last_expired_start = Some(first_position);
        }
        let Some(last_expired_start) = last_expired_start else { return Ok(()) };
        self.txn.delete_range(journal.segments, &[], Some(&last_expired_start.to_be_bytes()))?;
        let end = first_retained_position.to_be_bytes();
        for table in [journal.updates, journal.structural_changes] {
            state.removed_count += self.txn.rank(table, &end)?;
            self.txn.delete_range(table, &[], Some(&end))?;
        }
        state.expired_position.set(first_retained_position - 1);
        Ok(())
    }

    /// Keeps the number of updates proportional to the number of documents.
    #[cold]
    fn remove_superseded_updates(&mut self) -> Result<()> {
        let journal = self.journal;
        let document_count = self.entry.context(self.txn).document_count()?;
        if self.txn.len(journal.updates)? <= 2 * document_count + CLEANUP_BATCH_SIZE as u64 {
            return Ok(());
        }
        let mut state = journal.read_state(self.txn)?;
        let mut batch = Vec::with_capacity(CLEANUP_BATCH_SIZE);
        let updates = journal.scan_updates(self.txn, state.cleanup_position.get())?;
        for item in updates.take(CLEANUP_BATCH_SIZE) {
            let (position, row) = item?;
            batch.push((position, journal.get_latest_position(self.txn, row)? != position));
        }
        let runs = batch.chunk_by(|update, next| update.1 == next.1);
        for run in runs.filter(|run| matches!(run[0], (_, true))) {
            let [start, end] = [run[0].0, run[run.len() - 1].0 + 1].map(u64::to_be_bytes);
            self.txn.delete_range(journal.updates, &start, Some(&end))?;
            state.removed_count += run.len() as u64;
        }
        state.cleanup_position.set(batch.get(CLEANUP_BATCH_SIZE - 1).map_or(0, |last| last.0));
        self.write_state(&state)
    }

    fn write_state(&mut self, state: &JournalState) -> Result<()> {
        self.txn.patch(self.journal.state, 0, 0, state.as_bytes())
    }

    /// Returns `None` for an update that changes no parent field.
    #[inline]
    fn encode_structural_change(&self, change: &Change<'_>) -> Result<Option<Vec<u8>>> {
        let Some(old) = change.old else {
            let encode = |new| encode_entry(StructuralKind::Insert, change.row, new, Vec::new());
            return change.new.map(encode).transpose();
        };
        let mut former_parents = SmallVec::<[_; 2]>::new();
        for field in list_parent_fields(self.entry) {
            let former_parent = get_parent_id(field, old);
            if change.new.is_none_or(|new| get_parent_id(field, new) != former_parent) {
                former_parents.push((field.as_str(), former_parent.map(key::of)));
            }
        }
        let kind = match change.new {
            Some(_) if former_parents.is_empty() => return Ok(None),
            Some(_) => StructuralKind::Move,
            None => StructuralKind::Delete,
        };
        let keys =
            former_parents.iter().map(|(field, key)| (*field, key.as_deref().unwrap_or(&[])));
        encode_entry(kind, change.row, old, keys.collect()).map(Some)
    }
}

fn encode_entry(
    kind: StructuralKind,
    row: RowId,
    document: DocRef<'_>,
    former_parents: Vec<(&str, &[u8])>,
) -> Result<Vec<u8>> {
    let id = document.stored_id()?;
    let (id_type, id_payload) = (id.element_type() as u8, id.payload());
    let mut bytes = Vec::with_capacity(2 * id_payload.len() + 32);
    codec::append(
        &StructuralChange { kind, row, id_type, id_payload, former_parents },
        &mut bytes,
    )?;
    Ok(bytes)
}

#[inline]
fn list_parent_fields(entry: &CollectionEntry) -> impl Iterator<Item = &Path> {
    let indexes = entry.secondary_indexes().iter();
    indexes.filter_map(|index| index.downcast_implementation().map(TreeIndex::parent_field))
}

#[inline]
fn get_parent_id<'d>(field: &Path, document: DocRef<'d>) -> Option<ValueRef<'d>> {
    field.get(document).filter(|value| !value.is_null())
}
