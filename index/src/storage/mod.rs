//! What an index needs from a store: numbered tables of bytes, with no word of files or pages.
//!
//! A *tree* is an ordered map of byte strings that counts its entries. An *array* holds records
//! of one width under `u32` numbers, and finds one by arithmetic alone.

pub(crate) mod row_set;
pub(crate) mod rows;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

#[doc(hidden)]
pub use crate::document::bson_cache::BsonCache;
use crate::error::{Error, Result};

/// The number under which a collection stores a document. It is never shown to users.
pub type RowId = u32;

/// The highest row number. Those above it are free for an index to use as markers.
pub const MAX_ROW: RowId = RowId::MAX - 16;

/// The widest record that an array can have.
pub const MAX_RECORD_BYTES: usize = 4064;

/// Names a table within a store.
pub type TableId = u32;

/// The shape of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// An ordered map. Keys and values may have any length.
    Tree,
    /// Records of this many bytes, each all zeros until it is written.
    Array(u16),
}

impl Layout {
    /// The width of an array's records.
    pub fn width(self) -> Option<u16> {
        if let Self::Array(width) = self { Some(width) } else { None }
    }
}

/// The order in which keys are visited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// Least key first.
    #[default]
    Ascending,
    /// Greatest key first.
    Descending,
}

/// A key and its value.
pub type Entry<'k, 'v> = (&'k [u8], &'v [u8]);

/// Walks the entries of a tree within a range.
pub trait Cursor<'a> {
    /// The next entry. The key is valid until the next call.
    fn next(&mut self) -> Result<Option<Entry<'_, 'a>>>;

    /// The value of the next entry, which may be quicker to get than the whole entry.
    fn next_value(&mut self) -> Result<Option<&'a [u8]>> {
        Ok(self.next()?.map(|(_, value)| value))
    }

    /// Skips ahead, so that the next entry is the first at or after `key`, or, when descending,
    /// the last one before `key`. The key must not lie behind the cursor. A near key is cheap.
    fn seek(&mut self, key: &[u8]) -> Result<()>;

    /// Appends the rows of up to `limit` entries whose keys end in a big-endian row number.
    /// Fewer than `limit` means that the range has ended.
    fn next_rows(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        for _ in 0..limit {
            let Some((key, _)) = self.next()? else { break };
            rows.push(trailing_row(key)?);
        }
        Ok(())
    }

    /// As [`next_rows`](Self::next_rows) of an ascending cursor, but skips the entries before
    /// `start`, and stops short of those from `end` on.
    fn next_rows_within(
        &mut self,
        start: &[u8],
        end: Option<&[u8]>,
        rows: &mut Vec<RowId>,
        limit: usize,
    ) -> Result<()>;
}

/// The row whose big-endian number ends `key`.
#[inline]
pub fn trailing_row(key: &[u8]) -> Result<RowId> {
    match key.last_chunk() {
        Some(bytes) => Ok(RowId::from_be_bytes(*bytes)),
        None => Err(Error::Inconsistent("a key is too short to hold a row".into())),
    }
}

/// Read access to the tables of a snapshot or a transaction.
///
/// A range runs from `start`, inclusive, to `end`, exclusive, or to the end of the tree.
pub trait Storage {
    /// The check that an iterator makes before it yields bytes that it borrowed in an earlier call.
    fn get_fork_check(&self) -> ForkCheck {
        static UNCHANGING_COUNT: AtomicU32 = AtomicU32::new(0);
        ForkCheck::new(&UNCHANGING_COUNT)
    }

    /// The owner of the BSON that is rebuilt from shaped documents, if this storage holds any.
    #[doc(hidden)]
    fn get_bson_cache(&self) -> Option<&BsonCache> {
        None
    }

    /// The value under `key`.
    fn get(&self, tree: TableId, key: &[u8]) -> Result<Option<&[u8]>>;

    /// The value of one row of a tree whose keys are big-endian row numbers.
    fn get_row(&self, tree: TableId, row: RowId) -> Result<Option<&[u8]>> {
        self.get(tree, &row.to_be_bytes())
    }

    /// Appends the value of each row of a tree whose keys are big-endian row numbers. The cache
    /// misses of a batch overlap, and neighbouring rows share a descent. A missing row is an error.
    fn get_rows<'a>(
        &'a self,
        tree: TableId,
        rows: &[RowId],
        values: &mut Vec<&'a [u8]>,
    ) -> Result<()>;

    /// The number of entries, in constant time.
    fn len(&self, tree: TableId) -> Result<u64>;

    /// The number of entries whose key is less than `key`, in logarithmic time.
    fn rank(&self, tree: TableId, key: &[u8]) -> Result<u64>;

    /// A cursor over a range.
    fn range<'a>(
        &'a self,
        tree: TableId,
        start: &[u8],
        end: Option<&[u8]>,
        direction: Direction,
    ) -> Result<Box<dyn Cursor<'a> + 'a>>;

    /// The record under `number`. Its length is always the array's width.
    fn record(&self, array: TableId, number: u32) -> Result<&[u8]>;

    /// The number of the first record at or after `start` that is not all zeros.
    fn find_next_record(&self, array: TableId, start: u32) -> Result<Option<u32>>;

    /// The record under `number` and any that the store keeps beside it, with the number of the
    /// first. Neighbouring records can then be read without another call.
    fn records_around(&self, array: TableId, number: u32) -> Result<(u32, &[u8])> {
        Ok((number, self.record(array, number)?))
    }

    /// Follows a chain through records that each begin with the next record's number plus one,
    /// little-endian. Fills `chain` with the numbers after `start`, and returns how many it
    /// wrote. The chain ends at a link of zero or past [`MAX_ROW`]` + 1`.
    fn follow(&self, array: TableId, start: u32, chain: &mut [u32]) -> Result<usize> {
        Ok(follow_links([start], [chain], |number| self.record(array, number))?[0])
    }

    /// Follows two chains in step, so that their cache misses overlap.
    fn follow_both(
        &self,
        array: TableId,
        starts: [u32; 2],
        chains: [&mut [u32]; 2],
    ) -> Result<[usize; 2]> {
        follow_links(starts, chains, |number| self.record(array, number))
    }

    /// A hint that `key` will soon be read, so that its cache misses can overlap other work.
    fn prefetch(&self, _tree: TableId, _key: &[u8]) {}

    /// The same hint for [`get_row`](Self::get_row).
    fn prefetch_row(&self, _tree: TableId, _row: RowId) {}
}

/// The loop of [`Storage::follow`], for a store that has a quicker way to its records.
#[inline(always)]
pub fn follow_links<'a, const N: usize, E>(
    mut numbers: [u32; N],
    chains: [&mut [u32]; N],
    record: impl Fn(u32) -> Result<&'a [u8], E>,
) -> Result<[usize; N], E> {
    let mut filled = [0; N];
    loop {
        let mut has_moved = false;
        for lane in 0..N {
            if numbers[lane] <= MAX_ROW
                && let Some(slot) = chains[lane].get_mut(filled[lane])
            {
                let link = record(numbers[lane])?.first_chunk();
                numbers[lane] = link.map_or(0, |bytes| u32::from_le_bytes(*bytes)).wrapping_sub(1);
                *slot = numbers[lane];
                filled[lane] += usize::from(numbers[lane] <= MAX_ROW);
                has_moved = true;
            }
        }
        if !has_moved {
            return Ok(filled);
        }
    }
}

/// Write access to the tables of a transaction.
pub trait StorageMut: Storage {
    /// Stores `value` under `key`, and returns whether the key is new.
    fn put(&mut self, tree: TableId, key: &[u8], value: &[u8]) -> Result<bool>;

    /// Stores many entries. Those that ascend past the tree's last key are packed into full
    /// pages at a small cost each, so give them sorted, about a megabyte at a time.
    fn put_sorted(&mut self, tree: TableId, entries: &[Entry<'_, '_>]) -> Result<()>;

    /// Removes `key`, and returns whether it was there.
    fn delete(&mut self, tree: TableId, key: &[u8]) -> Result<bool>;

    /// Removes a range, a page at a time.
    fn delete_range(&mut self, tree: TableId, start: &[u8], end: Option<&[u8]>) -> Result<()>;

    /// Overwrites bytes from `offset` within a record. They may run on into the next records.
    /// Only these bytes are logged, so patch no more than has changed. Zero the records that are
    /// no longer used, because a page of zeros takes no space.
    fn patch(&mut self, array: TableId, number: u32, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Empties a table of either layout.
    fn clear(&mut self, table: TableId) -> Result<()>;
}

/// Detects a `fork`, after which the parent process may overwrite the bytes that the child borrows.
#[derive(Clone, Copy, Debug)]
pub struct ForkCheck {
    fork_count: &'static AtomicU32,
    expected_count: u32,
}

impl ForkCheck {
    /// A check that fails once `fork_count` has changed.
    #[inline]
    pub fn new(fork_count: &'static AtomicU32) -> Self {
        Self { fork_count, expected_count: fork_count.load(Relaxed) }
    }

    /// Whether this process was forked after the check was created.
    #[inline(always)]
    pub fn has_forked(self) -> bool {
        self.fork_count.load(Relaxed) != self.expected_count
    }
}
