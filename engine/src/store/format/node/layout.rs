//! The header fields, accessors and validation of a node. The parent module describes the format.

use std::ops::Range;

use cladedb_index::storage::TableId;

use crate::store::format::page;
use crate::store::format::page::{PAGE_BYTES, PageBytes, PagePointer, PageType, u16_at, u32_at};
use crate::store::prefetch::prefetch_lines;

/// A longer key is stored as this many of its bytes, then a pointer to an overflow extent that
/// holds all of it.
pub const INLINE_KEY_BYTES: usize = 512;
pub(super) const LONG_KEY_BYTES: usize = INLINE_KEY_BYTES + PagePointer::BYTES;
/// A value goes to an overflow extent if it and its stored key are longer, so any two entries share
/// a node.
pub const INLINE_ENTRY_BYTES: usize = 2000;

pub(super) const ABBREVIATED_KEY_BYTES: usize = 4;
pub(super) const MAX_PREFIX_BYTES: usize = 255;
/// Bounds the work of one edit where entries take no space at all.
pub(super) const MAX_ENTRIES: usize = 4096;

pub(super) const FLAGS: usize = 22;
pub(super) const PREFIX_BYTES: usize = 23;
pub(super) const COUNT: usize = 24;
pub(super) const CELL_HEADER: usize = 26;
pub(super) const CELL_BYTES: usize = 28;
const TABLE_TAG: usize = 30;
pub(super) const FIRST_ABBREVIATED_KEY: usize = 32;
pub(super) const LAST_ABBREVIATED_KEY: usize = 36;
pub(super) const PREFIX: usize = 40;

pub(super) const SHARED_CELL_HEADER: u8 = 1;
pub(super) const ONE_SIZE: u8 = 2;
pub(super) const CONSECUTIVE: u8 = 4;

/// In a cell header, above the length of the key after the prefix: the value is a pointer to an
/// overflow extent.
pub(super) const OVERFLOW_VALUE: usize = 0x8000;

/// The number by which a node names its table, for salvage. A node of format 1 has 0.
#[inline]
pub fn compute_table_tag(table: TableId) -> u16 {
    (table % u32::from(u16::MAX)) as u16 + 1
}

pub fn set_table_tag(page: &mut PageBytes, table: TableId) {
    page::write_at(page, TABLE_TAG, &compute_table_tag(table).to_le_bytes());
}

/// An entry as a node stores it.
#[derive(Clone, Copy, Debug)]
pub struct NodeEntry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub has_overflow_value: bool,
}

impl NodeEntry<'_> {
    pub(super) fn cell_header(&self, prefix_bytes: usize) -> usize {
        (self.key.len() - prefix_bytes) | if self.has_overflow_value { OVERFLOW_VALUE } else { 0 }
    }
}

/// The overflow extent that holds all of a stored key, if the key is long.
#[inline]
pub fn get_key_overflow(stored: &[u8]) -> Option<PagePointer> {
    (stored.len() > INLINE_KEY_BYTES).then(|| PagePointer::decode(stored))
}

/// The first four bytes, padded with zeros, as an integer that orders as they do.
#[inline]
pub(super) fn abbreviate_key(unprefixed_key: &[u8]) -> u32 {
    u32::from_be_bytes(match *unprefixed_key {
        [a, b, c, d, ..] => [a, b, c, d],
        [a, b, c] => [a, b, c, 0],
        [a, b] => [a, b, 0, 0],
        [a] => [a, 0, 0, 0],
        [] => [0; 4],
    })
}

#[inline]
pub(super) fn get_key_suffix(unprefixed_key: &[u8]) -> &[u8] {
    unprefixed_key.get(ABBREVIATED_KEY_BYTES..).unwrap_or_default()
}

/// Where the parts of a node begin.
#[derive(Clone, Copy)]
pub(super) struct NodeRegions {
    pub(super) abbreviated_keys: usize,
    pub(super) ends: usize,
    pub(super) cells: usize,
}

impl NodeRegions {
    #[inline]
    pub(super) fn from_header(flags: u8, prefix_bytes: usize, count: usize) -> Self {
        let abbreviated_keys = PREFIX + prefix_bytes.next_multiple_of(ABBREVIATED_KEY_BYTES);
        let ends = abbreviated_keys
            + if flags & CONSECUTIVE == 0 { count * ABBREVIATED_KEY_BYTES } else { 0 };
        Self {
            abbreviated_keys,
            ends,
            cells: ends + if flags & ONE_SIZE == 0 { count * 2 } else { 0 },
        }
    }
}

/// What follows an entry's abbreviated key.
#[derive(Clone, Copy)]
pub struct NodeCell<'a> {
    pub(super) unprefixed_bytes: usize,
    pub(super) key_suffix: &'a [u8],
    pub value: &'a [u8],
    pub has_overflow_value: bool,
}

/// A view of a page of kind [`PageType::Node`]. It has at least one entry.
#[derive(Clone, Copy)]
pub struct BTreeNode<'a>(pub(super) &'a PageBytes);

impl<'a> BTreeNode<'a> {
    #[inline]
    pub fn new(page: &'a PageBytes) -> Option<Self> {
        PageType::Node.is(page).then_some(Self(page))
    }

    #[inline]
    pub fn page(self) -> &'a PageBytes {
        self.0
    }

    #[inline]
    pub fn level(self) -> u8 {
        page::level(self.0)
    }

    #[inline]
    pub fn len(self) -> usize {
        u16_at(self.0, COUNT)
    }

    pub fn get_table_tag(self) -> u16 {
        u16_at(self.0, TABLE_TAG) as u16
    }

    #[inline]
    pub(super) fn has(self, flag: u8) -> bool {
        self.0[FLAGS] & flag != 0
    }

    #[inline]
    pub fn prefix(self) -> &'a [u8] {
        &self.0[PREFIX..PREFIX + usize::from(self.0[PREFIX_BYTES])]
    }

    #[inline(always)]
    pub(super) fn regions(self) -> NodeRegions {
        NodeRegions::from_header(self.0[FLAGS], self.prefix().len(), self.len())
    }

    /// The header's copies of the first abbreviated key and the last.
    #[inline(always)]
    pub(super) fn bounds(self) -> [u32; 2] {
        [u32_at(self.0, FIRST_ABBREVIATED_KEY), u32_at(self.0, LAST_ABBREVIATED_KEY)]
    }

    /// The length of key `index` after the prefix.
    #[inline(always)]
    pub(super) fn unprefixed_bytes(self, index: usize) -> usize {
        let at = if self.has(SHARED_CELL_HEADER) {
            CELL_HEADER
        } else {
            self.regions().cells + self.cell_start(index)
        };
        u16_at(self.0, at) & !OVERFLOW_VALUE
    }

    /// In a tree keyed by row number, this is the row.
    #[inline]
    pub fn abbreviated_key(self, index: usize) -> u32 {
        if self.has(CONSECUTIVE) {
            u32_at(self.0, FIRST_ABBREVIATED_KEY).wrapping_add(index as u32)
        } else {
            u32_at(self.0, self.regions().abbreviated_keys + index * ABBREVIATED_KEY_BYTES)
        }
    }

    /// Where cell `index` begins among the cells. `index` may be the count.
    #[inline]
    pub(super) fn cell_start(self, index: usize) -> usize {
        match index {
            _ if self.has(ONE_SIZE) => index * u16_at(self.0, CELL_BYTES),
            0 => 0,
            _ => u16_at(self.0, self.regions().ends + 2 * (index - 1)),
        }
    }

    #[inline(always)]
    pub fn cell(self, index: usize) -> NodeCell<'a> {
        let cells = self.regions().cells;
        let bytes = &self.0[cells + self.cell_start(index)..cells + self.cell_start(index + 1)];
        let (cell_header, bytes) = match self.has(SHARED_CELL_HEADER) {
            true => (u16_at(self.0, CELL_HEADER), bytes),
            false => (u16_at(bytes, 0), &bytes[2..]),
        };
        let unprefixed_bytes = cell_header & !OVERFLOW_VALUE;
        let (key_suffix, value) =
            bytes.split_at(unprefixed_bytes.saturating_sub(ABBREVIATED_KEY_BYTES));
        NodeCell {
            unprefixed_bytes,
            key_suffix,
            value,
            has_overflow_value: cell_header & OVERFLOW_VALUE != 0,
        }
    }

    /// Where a branch keeps pointer `index`: at the end of its cell.
    #[inline]
    pub fn get_pointer_offset(self, index: usize) -> usize {
        self.regions().cells + self.cell_start(index + 1) - PagePointer::BYTES
    }

    #[inline]
    pub fn child(self, index: usize) -> PagePointer {
        PagePointer::decode(&page::array_at::<{ PagePointer::BYTES }>(
            self.0,
            self.get_pointer_offset(index),
        ))
    }

    /// Appends the stored form of key `index`, whose cell is `cell`.
    #[inline]
    pub fn append_key(self, index: usize, cell: &NodeCell<'_>, key: &mut Vec<u8>) {
        if !self.prefix().is_empty() {
            key.extend_from_slice(self.prefix());
        }
        self.append_unprefixed_key(index, cell, key);
    }

    /// Appends what follows the prefix in that key.
    #[inline(always)]
    pub fn append_unprefixed_key(self, index: usize, cell: &NodeCell<'_>, key: &mut Vec<u8>) {
        let end = key.len() + cell.unprefixed_bytes;
        key.extend_from_slice(&self.abbreviated_key(index).to_be_bytes());
        if cell.key_suffix.is_empty() {
            key.truncate(end)
        } else {
            key.extend_from_slice(cell.key_suffix)
        }
    }

    pub fn stored_key(self, index: usize) -> Vec<u8> {
        let mut key = Vec::new();
        self.append_key(index, &self.cell(index), &mut key);
        key
    }

    /// The last four bytes of key `index`, if the node has them at hand.
    #[inline(always)]
    pub fn trailing_word(self, index: usize) -> Option<u32> {
        self.word_of(self.abbreviated_key(index), &self.cell(index))
    }

    #[inline(always)]
    pub(super) fn word_of(self, abbreviated_key: u32, cell: &NodeCell<'_>) -> Option<u32> {
        if self.is_long(cell) || cell.unprefixed_bytes < ABBREVIATED_KEY_BYTES {
            return None;
        }
        Some(match cell.key_suffix.last_chunk() {
            Some(bytes) => u32::from_be_bytes(*bytes),
            None => {
                cell.key_suffix.iter().fold(abbreviated_key, |word, &b| word << 8 | u32::from(b))
            }
        })
    }

    /// Appends trailing words for as long as the node has them at hand, and returns their number.
    #[inline(never)]
    pub fn append_trailing_words(self, indexes: Range<usize>, words: &mut Vec<u32>) -> usize {
        let (first, NodeRegions { ends, cells, .. }) = (words.len(), self.regions());
        // Most keys of an index have their last four bytes in their key suffixes, and are not long.
        let usual = 2 * ABBREVIATED_KEY_BYTES..=INLINE_KEY_BYTES - self.prefix().len();
        let (has_shared_header, mut start) =
            (self.has(SHARED_CELL_HEADER), self.cell_start(indexes.start));
        let (ends, size) = (self.0[ends..cells].as_chunks().0, u16_at(self.0, CELL_BYTES));
        words.reserve(indexes.len());
        for index in indexes.clone() {
            let (cell_header, key_suffix) = if has_shared_header {
                (CELL_HEADER, cells + start)
            } else {
                (cells + start, cells + start + 2)
            };
            let unprefixed_bytes = u16_at(self.0, cell_header) & !OVERFLOW_VALUE;
            if !usual.contains(&unprefixed_bytes) {
                break;
            }
            words.push(u32::from_be_bytes(page::array_at(
                self.0,
                key_suffix + unprefixed_bytes - 2 * ABBREVIATED_KEY_BYTES,
            )));
            start = ends.get(index).map_or(start + size, |end| u16::from_le_bytes(*end).into());
        }
        for index in indexes.skip(words.len() - first) {
            let Some(word) = self.trailing_word(index) else { break };
            words.push(word);
        }
        words.len() - first
    }

    #[inline]
    pub(super) fn is_long(self, cell: &NodeCell<'_>) -> bool {
        self.prefix().len() + cell.unprefixed_bytes > INLINE_KEY_BYTES
    }

    /// The overflow extents that entry `index` owns: its long key, and its large value.
    #[inline]
    pub fn get_overflow_pointers(self, index: usize) -> impl Iterator<Item = PagePointer> + use<> {
        let cell = self.cell(index);
        let key = self.is_long(&cell).then(|| PagePointer::decode(cell.key_suffix));
        key.into_iter().chain(cell.has_overflow_value.then(|| PagePointer::decode(cell.value)))
    }

    /// The overflow extents of all the entries.
    pub fn get_all_overflow_pointers(self) -> impl Iterator<Item = PagePointer> {
        let has_none =
            self.has(SHARED_CELL_HEADER) && self.get_overflow_pointers(0).next().is_none();
        (0..if has_none { 0 } else { self.len() })
            .flat_map(move |index| self.get_overflow_pointers(index))
    }

    /// The pointers to the overflow extents of all the entries, each with its offset in the page.
    pub fn list_overflow_offsets(self) -> Vec<(usize, PagePointer)> {
        let mut pointers = Vec::new();
        for index in 0..self.len() {
            let (cell, last_offset) = (self.cell(index), || self.get_pointer_offset(index));
            if self.is_long(&cell) {
                pointers
                    .push((last_offset() - cell.value.len(), PagePointer::decode(cell.key_suffix)));
            }
            if cell.has_overflow_value {
                pointers.push((last_offset(), PagePointer::decode(cell.value)));
            }
        }
        pointers
    }

    /// The entries below some children of a branch.
    #[inline]
    pub fn count_below(self, children: Range<usize>) -> u64 {
        let NodeRegions { ends, cells, .. } = self.regions();
        let count = |end: usize| PagePointer::decode(&self.0[..cells + end]).count;
        if self.has(ONE_SIZE) {
            let size = u16_at(self.0, CELL_BYTES);
            return children.map(|index| count((index + 1) * size)).sum();
        }
        let ends = &self.0[ends..cells].as_chunks().0[children];
        ends.iter().map(|end| count(u16::from_le_bytes(*end).into())).sum()
    }

    /// Checks that no accessor can leave the page, and that no pointer is newer than the page.
    pub fn validate(self) -> bool {
        let (count, cells, used) = (self.len(), self.regions().cells, page::used(self.0));
        let is_framed = (1..=MAX_ENTRIES).contains(&count)
            && cells <= used
            && used <= PAGE_BYTES
            && (self.has(SHARED_CELL_HEADER) || !self.has(ONE_SIZE))
            && cells + self.cell_start(count) == used;
        let distinct_cells = if self.has(ONE_SIZE) { 1 } else { count };
        if !is_framed || !(0..distinct_cells).all(|index| self.validate_cell(index)) {
            return false;
        }
        let children = (0..if self.level() > 0 { count } else { 0 }).map(|index| self.child(index));
        children
            .chain(self.get_all_overflow_pointers())
            .all(|pointer| pointer.created_sequence <= page::get_created_sequence(self.0))
    }

    #[inline]
    pub(super) fn validate_cell(self, index: usize) -> bool {
        let cells = &self.0[self.regions().cells..page::used(self.0)];
        let Some(bytes) = cells.get(self.cell_start(index)..self.cell_start(index + 1)) else {
            return false;
        };
        let (cell_header, rest) = match bytes.split_first_chunk() {
            _ if self.has(SHARED_CELL_HEADER) => (u16_at(self.0, CELL_HEADER), bytes),
            Some((cell_header, rest)) => (u16::from_le_bytes(*cell_header).into(), rest),
            None => return false,
        };
        let (prefix_bytes, unprefixed_bytes) = (self.prefix().len(), cell_header & !OVERFLOW_VALUE);
        let key_bytes = prefix_bytes + unprefixed_bytes;
        let holds_pointer = self.level() > 0 || cell_header & OVERFLOW_VALUE != 0;
        rest.len().checked_sub(unprefixed_bytes.saturating_sub(ABBREVIATED_KEY_BYTES)).is_some_and(
            |value_bytes| {
                (key_bytes <= INLINE_KEY_BYTES || key_bytes == LONG_KEY_BYTES)
                    && (prefix_bytes == 0 || unprefixed_bytes >= ABBREVIATED_KEY_BYTES)
                    && key_bytes + value_bytes <= INLINE_ENTRY_BYTES
                    && (!holds_pointer || value_bytes == PagePointer::BYTES)
            },
        )
    }

    /// Whether the header's copies of the first and last abbreviated key are right. Only a search's
    /// answer depends on that, so it is left to the full check.
    pub fn has_true_bounds(self) -> bool {
        self.bounds() == [self.abbreviated_key(0), self.abbreviated_key(self.len() - 1)]
    }
}

/// Writes the cell of `item` at the start of `out`, and returns its length.
#[inline]
pub(super) fn write_cell(
    out: &mut [u8],
    item: &NodeEntry<'_>,
    flags: u8,
    prefix_bytes: usize,
) -> usize {
    let mut at = 0;
    if flags & SHARED_CELL_HEADER == 0 {
        page::write_at(out, 0, &(item.cell_header(prefix_bytes) as u16).to_le_bytes());
        at = 2;
    }
    for part in [get_key_suffix(&item.key[prefix_bytes..]), item.value] {
        if !part.is_empty() {
            page::write_at(out, at, part);
            at += part.len();
        }
    }
    at
}

/// Writes `items` as the entries from `first` on, into a node whose header is final.
#[inline]
pub(super) fn write_entries(page: &mut PageBytes, first: usize, items: &[NodeEntry<'_>]) {
    let node = BTreeNode(page);
    let (flags, prefix_bytes, regions) = (page[FLAGS], node.prefix().len(), node.regions());
    let mut end = node.cell_start(first);
    for (index, item) in (first..).zip(items) {
        // A bulk load gathers its values from all over memory.
        if let Some(later) = items.get(index - first + 8) {
            prefetch_lines::<2>(later.value, 0);
        }
        end += write_cell(&mut page[regions.cells + end..], item, flags, prefix_bytes);
        if flags & CONSECUTIVE == 0 {
            let abbreviated_key = abbreviate_key(&item.key[prefix_bytes..]);
            page::write_at(
                page,
                regions.abbreviated_keys + index * ABBREVIATED_KEY_BYTES,
                &abbreviated_key.to_le_bytes(),
            );
        }
        if flags & ONE_SIZE == 0 {
            page::write_at(page, regions.ends + index * 2, &(end as u16).to_le_bytes());
        }
    }
}

pub(super) fn write_bounds(page: &mut PageBytes, first_key: u32, last_key: u32) {
    page::write_at(page, FIRST_ABBREVIATED_KEY, &first_key.to_le_bytes());
    page::write_at(page, LAST_ABBREVIATED_KEY, &last_key.to_le_bytes());
}
