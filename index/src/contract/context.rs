//! What the engine lends to an index for one call: its own tables, and the collection's documents.
//!
//! An index numbers its tables from 0, in the order of [`Index::tables`](crate::Index::tables).

use super::dense_id;
use super::shape_registry::{DocumentDecoder, ShapeRegistry};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::key;
use crate::storage::{Cursor, Direction, Entry, RowId, Storage, StorageMut, TableId, trailing_row};

/// Where a collection and one of its indexes keep their data.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct IndexTableIds {
    /// The tree from big-endian row number to document.
    pub documents: TableId,
    /// The tree from encoded `_id` to big-endian row number. The shortcuts of ids follow it.
    pub ids: TableId,
    /// The first of the index's own tables, which are consecutive.
    pub first_table: TableId,
    /// The shapes of the documents. A collection that has none stores only BSON.
    pub shapes: Option<ShapeRegistry>,
}

/// Read access for one index.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("ReadContext {{ .. }}")]
pub struct ReadContext<'a> {
    pub(crate) storage: &'a dyn Storage,
    table_ids: IndexTableIds,
}

impl<'a> ReadContext<'a> {
    /// Lends the tables at `table_ids`.
    #[doc(hidden)]
    #[inline]
    pub fn new(storage: &'a dyn Storage, table_ids: IndexTableIds) -> Self {
        Self { storage, table_ids }
    }

    /// One of the index's trees.
    #[inline]
    pub fn tree(self, table: u32) -> TreeReader<'a> {
        TreeReader { storage: self.storage, tree: self.table_ids.first_table + table }
    }

    /// A record of one of the index's arrays; see [`Storage::record`].
    #[inline(always)]
    pub fn record(self, table: u32, number: u32) -> Result<&'a [u8]> {
        self.storage.record(self.table_ids.first_table + table, number)
    }

    /// See [`Storage::find_next_record`].
    pub(crate) fn find_next_record(self, table: u32, start: u32) -> Result<Option<u32>> {
        self.storage.find_next_record(self.table_ids.first_table + table, start)
    }

    /// Follows links through one of the index's arrays; see [`Storage::follow`].
    #[inline]
    pub fn follow(self, table: u32, start: u32, chain: &mut [u32]) -> Result<usize> {
        self.storage.follow(self.table_ids.first_table + table, start, chain)
    }

    /// Follows two chains in step; see [`Storage::follow_both`].
    #[inline]
    pub fn follow_both(
        self,
        table: u32,
        starts: [u32; 2],
        chains: [&mut [u32]; 2],
    ) -> Result<[usize; 2]> {
        self.storage.follow_both(self.table_ids.first_table + table, starts, chains)
    }

    /// A record and its neighbours; see [`Storage::records_around`].
    #[inline]
    pub fn records_around(self, table: u32, number: u32) -> Result<(u32, &'a [u8])> {
        self.storage.records_around(self.table_ids.first_table + table, number)
    }

    /// The record of an id's shortcut, or nothing if it can have none.
    #[inline(always)]
    fn get_dense_id_record(self, id: ValueRef<'_>) -> Result<&'a [u8]> {
        let Some(number) = dense_id::number_of(id) else { return Ok(&[]) };
        self.storage.record(self.table_ids.ids + dense_id::TABLE, number)
    }

    /// A hint that the document in `row`, or those just after it, will soon be read.
    #[inline]
    pub fn prefetch_document(self, row: RowId) {
        self.storage.prefetch_row(self.table_ids.documents, row);
    }

    /// The row of the document with this `_id`.
    #[inline(always)]
    pub fn row_of(self, id: ValueRef<'_>) -> Result<Option<RowId>> {
        match dense_id::decode(self.get_dense_id_record(id)?) {
            Some(row) => Ok(Some(row)),
            None => self.search_for(id),
        }
    }

    /// The rows of two ids, whose look-ups overlap.
    #[inline(always)]
    pub(crate) fn rows_of(self, a: ValueRef<'_>, b: ValueRef<'_>) -> Result<[Option<RowId>; 2]> {
        // Asking for a record only starts to load it.
        let records = [self.get_dense_id_record(a)?, self.get_dense_id_record(b)?];
        if let [Some(a), Some(b)] = records.map(dense_id::decode) {
            return Ok([Some(a), Some(b)]);
        }
        self.storage.prefetch(self.table_ids.ids, &key::of(b));
        Ok([self.search_for(a)?, self.search_for(b)?])
    }

    #[inline(never)]
    fn search_for(self, id: ValueRef<'_>) -> Result<Option<RowId>> {
        self.row_of_key(&key::of(id))
    }

    /// The row of the document whose `_id` encodes to `key`.
    #[inline]
    pub fn row_of_key(self, key: &[u8]) -> Result<Option<RowId>> {
        self.storage.get(self.table_ids.ids, key)?.map(trailing_row).transpose()
    }

    /// The document in `row`, if there is one.
    #[inline(always)]
    pub fn try_document(self, row: RowId) -> Result<Option<DocRef<'a>>> {
        let bytes = self.storage.get_row(self.table_ids.documents, row)?;
        bytes.map(|bytes| self.decode_stored(bytes)).transpose()
    }

    /// The document that a value of the document table encodes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn decode_stored(self, bytes: &'a [u8]) -> Result<DocRef<'a>> {
        self.create_decoder().decode_document(bytes)
    }

    #[inline(always)]
    pub(crate) fn create_decoder(self) -> DocumentDecoder<'a> {
        DocumentDecoder::new(self.storage, self.table_ids.shapes)
    }

    /// The document in a row that the index holds.
    #[inline(always)]
    pub fn document(self, row: RowId) -> Result<DocRef<'a>> {
        self.try_document(row)?
            .ok_or_else(|| Error::Inconsistent(format!("row {row} is indexed but has no document")))
    }

    /// Appends the document in each row; see [`Storage::get_rows`].
    pub fn fetch_documents(self, rows: &[RowId], documents: &mut Vec<DocRef<'a>>) -> Result<()> {
        if let [row] = *rows {
            return self.document(row).map(|document| documents.push(document));
        }
        let (mut values, mut decoder) = (Vec::new(), self.create_decoder());
        self.fetch_stored(rows, &mut values)?;
        documents.reserve(values.len());
        for bytes in values {
            documents.push(decoder.decode_document(bytes)?);
        }
        Ok(())
    }

    /// Appends [`DocRef::as_bytes`] of the document in each row, which rebuilds the BSON of shaped
    /// documents. [`fetch_documents`](Self::fetch_documents) reads them in place.
    pub fn fetch(self, rows: &[RowId], documents: &mut Vec<&'a [u8]>) -> Result<()> {
        let mut fetched = Vec::new();
        self.fetch_documents(rows, &mut fetched)?;
        documents.extend(fetched.into_iter().map(DocRef::as_bytes));
        Ok(())
    }

    /// Appends the value of each row in the document table, which may be shaped.
    #[inline]
    pub(crate) fn fetch_stored(self, rows: &[RowId], values: &mut Vec<&'a [u8]>) -> Result<()> {
        self.storage.get_rows(self.table_ids.documents, rows, values)
    }

    /// The number of documents in the collection.
    pub fn document_count(self) -> Result<u64> {
        self.storage.len(self.table_ids.documents)
    }

    /// Appends the next `limit` rows that have documents, from `first` on, or all that are left.
    pub fn rows_from(self, first: RowId, limit: u32, rows: &mut Vec<RowId>) -> Result<()> {
        let tree = TreeReader { storage: self.storage, tree: self.table_ids.documents };
        let (start, end) = (first.to_be_bytes(), first.saturating_add(limit));
        // Only deletes leave gaps, and a count shows that a stretch has none without reading it.
        if end - first == limit && tree.count(&start, Some(&end.to_be_bytes()))? == u64::from(limit)
        {
            rows.extend(first..end);
            return Ok(());
        }
        tree.range(&start, None, Direction::Ascending)?.next_rows(rows, limit as usize)
    }

    /// The documents in row order, from `first` on.
    pub fn documents(self, first: RowId) -> Result<Documents<'a>> {
        let (tree, start) = (self.table_ids.documents, first.to_be_bytes());
        let cursor = self.storage.range(tree, &start, None, Direction::Ascending)?;
        Ok(Documents { cursor, decoder: self.create_decoder() })
    }
}

/// Iterates over a collection's rows and their documents.
#[derive(derive_more::Debug)]
#[debug("Documents {{ .. }}")]
pub struct Documents<'a> {
    cursor: Box<dyn Cursor<'a> + 'a>,
    decoder: DocumentDecoder<'a>,
}

impl<'a> Iterator for Documents<'a> {
    type Item = Result<(RowId, DocRef<'a>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.cursor.next().transpose()?;
        Some(entry.and_then(|(key, bytes)| {
            Ok((trailing_row(key)?, self.decoder.decode_document(bytes)?))
        }))
    }
}

/// Read access to one tree. A range includes `start`, and excludes `end`.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("TreeReader {{ .. }}")]
pub struct TreeReader<'a> {
    storage: &'a dyn Storage,
    tree: TableId,
}

impl<'a> TreeReader<'a> {
    /// The value under `key`.
    #[inline]
    pub fn get(self, key: &[u8]) -> Result<Option<&'a [u8]>> {
        self.storage.get(self.tree, key)
    }

    /// Appends the value under each big-endian number; see [`Storage::get_rows`].
    #[inline]
    pub fn get_rows(self, rows: &[RowId], values: &mut Vec<&'a [u8]>) -> Result<()> {
        self.storage.get_rows(self.tree, rows, values)
    }

    /// The number of entries.
    pub fn len(self) -> Result<u64> {
        self.storage.len(self.tree)
    }

    /// Whether the tree has no entries.
    pub fn is_empty(self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// The number of entries in a range, in logarithmic time.
    pub fn count(self, start: &[u8], end: Option<&[u8]>) -> Result<u64> {
        let below_end = end.map_or_else(|| self.len(), |end| self.storage.rank(self.tree, end))?;
        Ok(below_end.saturating_sub(self.storage.rank(self.tree, start)?))
    }

    /// A cursor over a range.
    pub fn range(
        self,
        start: &[u8],
        end: Option<&[u8]>,
        direction: Direction,
    ) -> Result<Box<dyn Cursor<'a> + 'a>> {
        self.storage.range(self.tree, start, end, direction)
    }

    /// An ascending cursor over the keys that begin with `prefix`.
    pub fn with_prefix(self, prefix: &[u8]) -> Result<Box<dyn Cursor<'a> + 'a>> {
        self.range(prefix, key::prefix_end(prefix).as_deref(), Direction::Ascending)
    }
}

/// Write access for one index. The methods are those of [`StorageMut`].
#[derive(derive_more::Debug)]
#[debug("WriteContext {{ .. }}")]
pub struct WriteContext<'a> {
    storage: &'a mut dyn StorageMut,
    table_ids: IndexTableIds,
    memory_budget: usize,
}

impl<'a> WriteContext<'a> {
    /// Lends the tables at `table_ids`.
    #[doc(hidden)]
    pub fn new(
        storage: &'a mut dyn StorageMut,
        table_ids: IndexTableIds,
        memory_budget: usize,
    ) -> Self {
        Self { storage, table_ids, memory_budget }
    }

    /// Read access, which sees the writes so far.
    #[inline]
    pub fn read(&self) -> ReadContext<'_> {
        ReadContext::new(self.storage, self.table_ids)
    }

    /// The bytes of heap that a bulk build may use for sorting.
    pub fn memory_budget(&self) -> usize {
        self.memory_budget
    }

    /// Stores `value` under `key`, and returns whether the key is new.
    pub fn put(&mut self, table: u32, key: &[u8], value: &[u8]) -> Result<bool> {
        self.storage.put(self.table_ids.first_table + table, key, value)
    }

    /// Stores many entries, which should be sorted.
    pub fn put_sorted(&mut self, table: u32, entries: &[Entry<'_, '_>]) -> Result<()> {
        self.storage.put_sorted(self.table_ids.first_table + table, entries)
    }

    /// Removes `key`, and returns whether it was there.
    pub fn delete(&mut self, table: u32, key: &[u8]) -> Result<bool> {
        self.storage.delete(self.table_ids.first_table + table, key)
    }

    /// Removes a range.
    pub fn delete_range(&mut self, table: u32, start: &[u8], end: Option<&[u8]>) -> Result<()> {
        self.storage.delete_range(self.table_ids.first_table + table, start, end)
    }

    /// Overwrites bytes of an array from `offset` within a record.
    #[inline]
    pub fn patch(&mut self, table: u32, number: u32, offset: usize, bytes: &[u8]) -> Result<()> {
        self.storage.patch(self.table_ids.first_table + table, number, offset, bytes)
    }

    /// Empties a table.
    pub fn clear(&mut self, table: u32) -> Result<()> {
        self.storage.clear(self.table_ids.first_table + table)
    }
}
