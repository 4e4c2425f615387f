//! The tables of one version, and the reads that find their way to a tree or an array.

mod directory;
pub(crate) mod page_visitor;
pub(crate) mod relocation;

use cladedb_index::storage::{Cursor, TableId, follow_links};
use cladedb_index::{Direction, RowId};

use super::array::Array;
use super::btree;
use super::btree::BTreeCursor;
use super::error::{Result, StoreError};
use super::format::page::{BODY, PagePointer};
use super::pager::page_reader::PageReader;
use super::prefetch::prefetch_lines;
pub use directory::{MAX_TABLES, TableDirectory, TableRoot};

#[cold]
pub fn make_missing_table_error(id: TableId) -> StoreError {
    StoreError::inconsistent(format!("table {id} is missing, or has another layout"))
}

/// What a snapshot and a transaction both read from.
#[derive(Clone, Copy)]
pub struct TableReader<'a> {
    pub reader: &'a PageReader,
    pub tables: &'a TableDirectory,
}

impl<'a> TableReader<'a> {
    #[inline]
    pub fn tree(self, id: TableId) -> Result<PagePointer> {
        match self.tables.get(id) {
            Some(&TableRoot::Tree(root)) => Ok(root),
            _ => Err(make_missing_table_error(id)),
        }
    }

    #[inline]
    fn array(self, id: TableId) -> Result<&'a Array> {
        match self.tables.get(id) {
            Some(TableRoot::Array(array)) => Ok(array),
            _ => Err(make_missing_table_error(id)),
        }
    }

    #[inline]
    pub fn get(self, id: TableId, key: &[u8]) -> Result<Option<&'a [u8]>> {
        btree::get(self.reader, self.tree(id)?, key)
    }

    #[inline(always)]
    pub fn get_row(self, id: TableId, row: RowId) -> Result<Option<&'a [u8]>> {
        btree::get_row(self.reader, self.tree(id)?, row)
    }

    #[inline]
    pub fn prefetch_row(self, id: TableId, row: RowId) -> Result<()> {
        btree::prefetch_row(self.reader, self.tree(id)?, row)
    }

    #[inline]
    pub fn get_rows(self, id: TableId, rows: &[RowId], values: &mut Vec<&'a [u8]>) -> Result<()> {
        btree::get_rows(self.reader, self.tree(id)?, rows, values)
    }

    pub fn rank(self, id: TableId, key: &[u8]) -> Result<u64> {
        btree::rank(self.reader, self.tree(id)?, key)
    }

    pub fn range(
        self,
        id: TableId,
        start: &[u8],
        end: Option<&[u8]>,
        direction: Direction,
    ) -> Result<Box<dyn Cursor<'a> + 'a>> {
        Ok(BTreeCursor::new(self.reader, self.tree(id)?, start, end, direction)?)
    }

    #[inline(always)]
    pub fn record(self, id: TableId, number: u32) -> Result<&'a [u8]> {
        let record = self.array(id)?.record(self.reader, number)?;
        prefetch_lines::<1>(record, 0);
        // A small block is read whole, and its lines would otherwise arrive one by one.
        if (64..=512).contains(&record.len()) {
            prefetch_lines::<5>(record, 64);
        }
        Ok(record)
    }

    #[inline]
    pub fn records_around(self, id: TableId, number: u32) -> Result<(u32, &'a [u8])> {
        let array = self.array(id)?;
        let ordinal = array.locate_record(number).0;
        let (first, bytes) = array.page_span(ordinal);
        Ok((first, &array.records(self.reader, array.top(self.reader)?, ordinal)?[BODY..][..bytes]))
    }

    pub fn find_next_record(self, id: TableId, start: u32) -> Result<Option<u32>> {
        self.array(id)?.find_next_record(self.reader, start)
    }

    #[inline(always)]
    pub fn follow<const N: usize>(
        self,
        id: TableId,
        starts: [u32; N],
        chains: [&mut [u32]; N],
    ) -> Result<[usize; N]> {
        let array = *self.array(id)?;
        let top = array.top(self.reader)?;
        follow_links(
            starts,
            chains,
            #[inline(always)]
            |number| array.record_under(self.reader, top, number),
        )
    }

    #[inline]
    pub fn prefetch(self, id: TableId, key: &[u8]) -> Result<()> {
        btree::prefetch_leaf(self.reader, self.tree(id)?, key)
    }
}

/// Implements `Storage` for a type with `fn tables(&self) -> Result<TableReader>`, whose field
/// `$bson_cache` is a `BsonCache`.
macro_rules! impl_storage {
    ($type:ty, $bson_cache:tt) => {
        const _: () = {
            use cladedb_index::storage::{BsonCache, Cursor, ForkCheck, Storage, TableId};
            use cladedb_index::{Direction, Result, RowId};

            impl Storage for $type {
                fn get_fork_check(&self) -> ForkCheck {
                    ForkCheck::new(cladedb_wal::ForkGeneration::get_fork_count())
                }

                fn get_bson_cache(&self) -> Option<&BsonCache> {
                    Some(&self.$bson_cache)
                }

                fn get(&self, tree: TableId, key: &[u8]) -> Result<Option<&[u8]>> {
                    Ok(self.tables()?.get(tree, key)?)
                }

                fn get_row(&self, tree: TableId, row: RowId) -> Result<Option<&[u8]>> {
                    Ok(self.tables()?.get_row(tree, row)?)
                }

                fn get_rows<'a>(
                    &'a self,
                    tree: TableId,
                    rows: &[RowId],
                    values: &mut Vec<&'a [u8]>,
                ) -> Result<()> {
                    Ok(self.tables()?.get_rows(tree, rows, values)?)
                }

                fn len(&self, tree: TableId) -> Result<u64> {
                    Ok(self.tables()?.tree(tree)?.count)
                }

                fn rank(&self, tree: TableId, key: &[u8]) -> Result<u64> {
                    Ok(self.tables()?.rank(tree, key)?)
                }

                fn range<'a>(
                    &'a self,
                    tree: TableId,
                    start: &[u8],
                    end: Option<&[u8]>,
                    direction: Direction,
                ) -> Result<Box<dyn Cursor<'a> + 'a>> {
                    Ok(self.tables()?.range(tree, start, end, direction)?)
                }

                fn record(&self, array: TableId, number: u32) -> Result<&[u8]> {
                    Ok(self.tables()?.record(array, number)?)
                }

                fn find_next_record(&self, array: TableId, start: u32) -> Result<Option<u32>> {
                    Ok(self.tables()?.find_next_record(array, start)?)
                }

                fn follow(&self, array: TableId, start: u32, chain: &mut [u32]) -> Result<usize> {
                    Ok(self.tables()?.follow(array, [start], [chain])?[0])
                }

                fn follow_both(
                    &self,
                    array: TableId,
                    starts: [u32; 2],
                    chains: [&mut [u32]; 2],
                ) -> Result<[usize; 2]> {
                    Ok(self.tables()?.follow(array, starts, chains)?)
                }

                fn records_around(&self, array: TableId, number: u32) -> Result<(u32, &[u8])> {
                    Ok(self.tables()?.records_around(array, number)?)
                }

                fn prefetch(&self, tree: TableId, key: &[u8]) {
                    // The read itself will report any corruption.
                    let _ = self.tables().and_then(|tables| tables.prefetch(tree, key));
                }

                fn prefetch_row(&self, tree: TableId, row: RowId) {
                    let _ = self.tables().and_then(|tables| tables.prefetch_row(tree, row));
                }
            }
        };
    };
}
pub(in crate::store) use impl_storage;
