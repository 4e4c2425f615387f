//! The storage traits on ordered maps. Misuse of a table is an error, as it is in a real store.

use std::collections::{BTreeMap, btree_map};
use std::ops::Bound;

use crate::error::{Error, Result};
use crate::storage::{
    Cursor, Direction, Entry, Layout, MAX_RECORD_BYTES, RowId, Storage, StorageMut, TableId,
};

type MemoryTree = BTreeMap<Vec<u8>, Vec<u8>>;

static ZEROS: [u8; MAX_RECORD_BYTES] = [0; MAX_RECORD_BYTES];

/// An array holds no record of zeros, so that tables which read alike compare equal.
#[derive(Clone, Debug, PartialEq, Eq)]
enum MemoryTable {
    Tree(MemoryTree),
    Array { width: usize, records: BTreeMap<u32, Vec<u8>> },
}

/// A [`StorageMut`] in memory. A clone serves as a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryStorage {
    tables: Vec<Option<MemoryTable>>,
}

impl MemoryStorage {
    /// A storage with no tables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds consecutive tables, and returns the number of the first. Numbers start at 0 and are
    /// never reused.
    pub fn create_tables(&mut self, layouts: &[Layout]) -> TableId {
        let first = self.tables.len() as TableId;
        self.tables.extend(layouts.iter().map(|layout| match *layout {
            Layout::Tree => Some(MemoryTable::Tree(MemoryTree::new())),
            Layout::Array(width) => {
                Some(MemoryTable::Array { width: width.into(), records: BTreeMap::new() })
            }
        }));
        first
    }

    /// Removes a table.
    pub fn drop_table(&mut self, table: TableId) -> Result<()> {
        let dropped = self.tables.get_mut(table as usize).and_then(Option::take);
        dropped.map(drop).ok_or_else(|| no_such("table", table))
    }

    fn tree(&self, table: TableId) -> Result<&MemoryTree> {
        match self.tables.get(table as usize) {
            Some(Some(MemoryTable::Tree(tree))) => Ok(tree),
            _ => Err(no_such("tree", table)),
        }
    }

    fn tree_mut(&mut self, table: TableId) -> Result<&mut MemoryTree> {
        match self.tables.get_mut(table as usize) {
            Some(Some(MemoryTable::Tree(tree))) => Ok(tree),
            _ => Err(no_such("tree", table)),
        }
    }
}

fn no_such(what: &str, table: TableId) -> Error {
    Error::Inconsistent(format!("there is no {what} number {table}"))
}

fn entries<'a>(
    tree: &'a MemoryTree,
    start: &[u8],
    end: Option<&[u8]>,
) -> btree_map::Range<'a, Vec<u8>, Vec<u8>> {
    let end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(end.max(start)));
    tree.range::<[u8], _>((Bound::Included(start), end))
}

impl Storage for MemoryStorage {
    fn get(&self, tree: TableId, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.tree(tree)?.get(key).map(Vec::as_slice))
    }

    fn get_rows<'a>(
        &'a self,
        tree: TableId,
        rows: &[RowId],
        values: &mut Vec<&'a [u8]>,
    ) -> Result<()> {
        for row in rows {
            let value = self.get(tree, &row.to_be_bytes())?;
            values.push(value.ok_or_else(|| no_such("row", *row))?);
        }
        Ok(())
    }

    fn len(&self, tree: TableId) -> Result<u64> {
        Ok(self.tree(tree)?.len() as u64)
    }

    fn rank(&self, tree: TableId, key: &[u8]) -> Result<u64> {
        Ok(entries(self.tree(tree)?, &[], Some(key)).count() as u64)
    }

    fn range<'a>(
        &'a self,
        tree: TableId,
        start: &[u8],
        end: Option<&[u8]>,
        direction: Direction,
    ) -> Result<Box<dyn Cursor<'a> + 'a>> {
        let tree = self.tree(tree)?;
        let rest = entries(tree, start, end);
        let (start, end) = (start.to_vec(), end.map(<[u8]>::to_vec));
        Ok(Box::new(MemoryCursor { tree, rest, start, end, direction }))
    }

    fn find_next_record(&self, array: TableId, start: u32) -> Result<Option<u32>> {
        match self.tables.get(array as usize) {
            Some(Some(MemoryTable::Array { records, .. })) => {
                Ok(records.range(start..).next().map(|(number, _)| *number))
            }
            _ => Err(no_such("array", array)),
        }
    }

    fn record(&self, array: TableId, number: u32) -> Result<&[u8]> {
        match self.tables.get(array as usize) {
            Some(Some(MemoryTable::Array { width, records })) if *width <= MAX_RECORD_BYTES => {
                Ok(records.get(&number).map_or(&ZEROS[..*width], Vec::as_slice))
            }
            _ => Err(no_such("array", array)),
        }
    }
}

impl StorageMut for MemoryStorage {
    fn put(&mut self, tree: TableId, key: &[u8], value: &[u8]) -> Result<bool> {
        Ok(self.tree_mut(tree)?.insert(key.to_vec(), value.to_vec()).is_none())
    }

    fn put_sorted(&mut self, tree: TableId, entries: &[Entry<'_, '_>]) -> Result<()> {
        entries.iter().try_for_each(|(key, value)| self.put(tree, key, value).map(drop))
    }

    fn delete(&mut self, tree: TableId, key: &[u8]) -> Result<bool> {
        Ok(self.tree_mut(tree)?.remove(key).is_some())
    }

    fn delete_range(&mut self, tree: TableId, start: &[u8], end: Option<&[u8]>) -> Result<()> {
        let tree = self.tree_mut(tree)?;
        let keys: Vec<_> = entries(tree, start, end).map(|(key, _)| key.clone()).collect();
        for key in keys {
            tree.remove(&key);
        }
        Ok(())
    }

    fn patch(&mut self, array: TableId, number: u32, offset: usize, bytes: &[u8]) -> Result<()> {
        let Some(Some(MemoryTable::Array { width: width @ 1.., records })) =
            self.tables.get_mut(array as usize)
        else {
            return Err(no_such("array", array));
        };
        let (mut offset, mut rest) = (offset, bytes);
        while !rest.is_empty() {
            let number = u32::try_from(number as usize + offset / *width)
                .map_err(|_| Error::Inconsistent("a patch runs past the last record".into()))?;
            let start = offset % *width;
            let (part, tail) = rest.split_at(rest.len().min(*width - start));
            let record = records.entry(number).or_insert_with(|| vec![0; *width]);
            record[start..start + part.len()].copy_from_slice(part);
            if record.iter().all(|byte| *byte == 0) {
                records.remove(&number);
            }
            (offset, rest) = (offset + part.len(), tail);
        }
        Ok(())
    }

    fn clear(&mut self, table: TableId) -> Result<()> {
        match self.tables.get_mut(table as usize) {
            Some(Some(MemoryTable::Tree(tree))) => tree.clear(),
            Some(Some(MemoryTable::Array { records, .. })) => records.clear(),
            _ => return Err(no_such("table", table)),
        }
        Ok(())
    }
}

struct MemoryCursor<'a> {
    tree: &'a MemoryTree,
    rest: btree_map::Range<'a, Vec<u8>, Vec<u8>>,
    start: Vec<u8>,
    end: Option<Vec<u8>>,
    direction: Direction,
}

impl<'a> Cursor<'a> for MemoryCursor<'a> {
    fn next(&mut self) -> Result<Option<Entry<'_, 'a>>> {
        let entry = match self.direction {
            Direction::Ascending => self.rest.next(),
            Direction::Descending => self.rest.next_back(),
        };
        Ok(entry.map(|(key, value)| (key.as_slice(), value.as_slice())))
    }

    fn next_rows_within(
        &mut self,
        start: &[u8],
        end: Option<&[u8]>,
        rows: &mut Vec<RowId>,
        limit: usize,
    ) -> Result<()> {
        if self.rest.clone().next().is_some_and(|(key, _)| key.as_slice() < start) {
            self.seek(start)?;
        }
        let within =
            self.rest.clone().take_while(|(key, _)| end.is_none_or(|end| key.as_slice() < end));
        self.next_rows(rows, within.take(limit).count())
    }

    fn seek(&mut self, key: &[u8]) -> Result<()> {
        let (start, end) = (self.start.as_slice(), self.end.as_deref());
        self.rest = match self.direction {
            Direction::Ascending => entries(self.tree, key.max(start), end),
            Direction::Descending => {
                entries(self.tree, start, Some(end.map_or(key, |end| end.min(key))))
            }
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cursors_seek_within_their_range() -> Result<()> {
        let mut storage = MemoryStorage::new();
        let tree = storage.create_tables(&[Layout::Tree]);
        for key in 0..10 {
            storage.put(tree, &[key], &[key])?;
        }
        for (direction, expected) in
            [(Direction::Ascending, [5, 6, 7]), (Direction::Descending, [4, 3, 2])]
        {
            let mut cursor = storage.range(tree, &[2], Some(&[8]), direction)?;
            cursor.seek(&[5])?;
            let mut seen = Vec::new();
            while let Some((key, _)) = cursor.next()? {
                seen.push(key[0]);
            }
            assert_eq!(seen, expected);
        }
        assert!(storage.range(tree, &[8], Some(&[2]), Direction::Ascending)?.next()?.is_none());
        storage.delete_range(tree, &[1], Some(&[4]))?;
        assert_eq!((storage.len(tree)?, storage.rank(tree, &[6])?), (7, 3));
        Ok(())
    }

    #[test]
    fn patches_run_across_records_and_zeros_leave_no_trace() -> Result<()> {
        let mut storage = MemoryStorage::new();
        let array = storage.create_tables(&[Layout::Array(3)]);
        let empty = storage.clone();
        storage.patch(array, 7, 2, &[1, 2, 3])?;
        assert_eq!(storage.record(array, 7)?, [0, 0, 1]);
        assert_eq!(storage.record(array, 8)?, [2, 3, 0]);
        storage.patch(array, 7, 0, &[0; 6])?;
        assert_eq!(storage, empty);
        assert!(storage.get(array, &[]).is_err());
        Ok(())
    }
}
