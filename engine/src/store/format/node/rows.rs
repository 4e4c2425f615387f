//! The nodes of a tree whose keys are rows, with their headers read once.
//!
//! Every key there is its own abbreviated key, so a branch is an array of abbreviated keys and an
//! array of pointers, and a leaf without gaps is an array of values.

use super::layout::{
    ABBREVIATED_KEY_BYTES, BTreeNode, CELL_BYTES, CELL_HEADER, CONSECUTIVE, FLAGS, ONE_SIZE,
    PREFIX, PREFIX_BYTES, SHARED_CELL_HEADER,
};
use super::search::{AbbreviatedKey, FULL_BRANCH, PositionEstimate, count_below};
use crate::store::format::page::{PAGE_BYTES, PageBytes, PagePointer, u16_at};
use crate::store::prefetch::{prefetch, prefetch_lines};

pub struct RowBranch<'a> {
    abbreviated_keys: &'a [AbbreviatedKey],
    pointers: &'a [[u8; PagePointer::BYTES]],
    bounds: [u32; 2],
}

/// The child of a branch that covers some row.
pub struct RowChild {
    pub index: usize,
    pub pointer: PagePointer,
    /// The rows from this one to `last` lead here.
    first: u32,
    last: u32,
}

/// A leaf whose rows are consecutive and whose values are all in the page.
pub struct DenseLeaf<'a> {
    first_row: u32,
    /// Empty if the values have one size.
    ends: &'a [[u8; 2]],
    size: usize,
    cells: &'a [u8],
}

impl<'a> BTreeNode<'a> {
    #[inline(always)]
    fn has_row_keys(self, flags: u8) -> bool {
        [self.0[FLAGS] | ONE_SIZE, self.0[PREFIX_BYTES]] == [flags | ONE_SIZE, 0]
            && u16_at(self.0, CELL_HEADER) == ABBREVIATED_KEY_BYTES
    }

    #[inline(always)]
    pub fn as_row_branch(self) -> Option<RowBranch<'a>> {
        if !self.has_row_keys(SHARED_CELL_HEADER)
            || !self.has(ONE_SIZE)
            || u16_at(self.0, CELL_BYTES) != PagePointer::BYTES
        {
            return None;
        }
        let (abbreviated_keys, pointers) =
            self.0[PREFIX..].split_at_checked(self.len() * ABBREVIATED_KEY_BYTES)?;
        Some(RowBranch {
            abbreviated_keys: abbreviated_keys.as_chunks().0,
            pointers: pointers.as_chunks().0,
            bounds: self.bounds(),
        })
    }

    #[inline(always)]
    pub fn as_dense(self) -> Option<DenseLeaf<'a>> {
        let size = u16_at(self.0, CELL_BYTES);
        let (ends, cells) = match self.has(ONE_SIZE) {
            true => (&[][..], self.0[PREFIX..].get(..size * self.len())?),
            false => self.0[PREFIX..].split_at_checked(2 * self.len())?,
        };
        let dense =
            DenseLeaf { first_row: self.bounds()[0], ends: ends.as_chunks().0, size, cells };
        (self.has_row_keys(CONSECUTIVE | SHARED_CELL_HEADER) && size > 0).then_some(dense)
    }
}

impl RowBranch<'_> {
    #[inline(always)]
    pub fn child(&self, row: u32) -> RowChild {
        let up_to = match row.checked_add(1) {
            Some(next) => count_below(self.abbreviated_keys, self.bounds, next, drop),
            None => self.abbreviated_keys.len(),
        };
        let index = up_to.saturating_sub(1);
        let abbreviated_key = |index: usize| {
            self.abbreviated_keys
                .get(index)
                .map(|abbreviated_key| u32::from_le_bytes(*abbreviated_key))
        };
        RowChild {
            index,
            pointer: PagePointer::decode(&self.pointers[index]),
            first: abbreviated_key(index).unwrap_or_default().min(row),
            last: abbreviated_key(index + 1).unwrap_or_default().wrapping_sub(1),
        }
    }
}

impl RowChild {
    /// How many of `rows`, from the front, lead here.
    #[inline(always)]
    pub fn count_leading_rows(&self, rows: &[u32]) -> usize {
        let span = self.last.wrapping_sub(self.first);
        let covers = |row: &u32| row.wrapping_sub(self.first) <= span;
        if !rows.first().is_some_and(covers) {
            return 0;
        }
        // With no early exit, the test of a chunk compiles to vector instructions.
        let is_covered = |chunk: &&[u32; 8]| chunk.iter().fold(true, |all, row| all & covers(row));
        let whole = 8 * rows.as_chunks().0.iter().take_while(is_covered).count();
        whole + rows[whole..].iter().take_while(|row| covers(row)).count()
    }

    /// Starts to load what a search for `row` reads of this child, which is at `level`.
    #[inline(always)]
    pub fn prefetch(&self, page: &PageBytes, level: u8, row: u32) {
        prefetch(page, 0);
        match level {
            0 => {
                prefetch(page, PREFIX + 2 * (row - self.first).min(PAGE_BYTES as u32 / 4) as usize)
            }
            1 => self
                .position_estimate(row)
                .into_iter()
                .for_each(|it| it.prefetch(page, FULL_BRANCH)),
            // Higher branches are few enough to stay in the cache.
            _ => {}
        }
    }

    /// Starts to load the likely position of a value in a full leaf, before its header has arrived.
    #[inline(always)]
    pub fn prefetch_value(&self, page: &PageBytes, row: u32) {
        if let Some(position_estimate) = self.position_estimate(row) {
            let cells = PREFIX + 2 * (self.pointer.count as usize).min(PAGE_BYTES / 8);
            prefetch_lines::<5>(
                page,
                position_estimate.within(cells, PAGE_BYTES - 48).wrapping_sub(80),
            );
        }
    }

    #[inline(always)]
    fn position_estimate(&self, row: u32) -> Option<PositionEstimate> {
        PositionEstimate::new(row - self.first, self.last.wrapping_sub(self.first).wrapping_add(1))
    }
}

impl<'a> DenseLeaf<'a> {
    /// The values of `count` consecutive rows, if they are here and differ in size.
    #[inline(always)]
    pub fn get_consecutive_values(
        &self,
        first: u32,
        count: usize,
    ) -> Option<impl Iterator<Item = &'a [u8]>> {
        let (index, cells) = (first.wrapping_sub(self.first_row) as usize, self.cells);
        let offset = |end: &[u8; 2]| usize::from(u16::from_le_bytes(*end));
        let mut start = self.ends.get(index.wrapping_sub(1)).map_or(0, offset);
        Some(
            self.ends.get(index..index + count)?.iter().map(offset).map(move |end| {
                cells.get(std::mem::replace(&mut start, end)..end).unwrap_or_default()
            }),
        )
    }

    #[inline(always)]
    pub fn value(&self, row: u32) -> Option<&'a [u8]> {
        let index = row.wrapping_sub(self.first_row) as usize;
        if self.ends.is_empty() {
            return self.cells.get(index * self.size..(index + 1) * self.size);
        }
        let end_of = |index| self.ends.get(index).map(|end| usize::from(u16::from_le_bytes(*end)));
        self.cells.get(end_of(index.wrapping_sub(1)).unwrap_or(0)..end_of(index)?)
    }
}
