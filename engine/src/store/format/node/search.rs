//! Finds a key within one node.
//!
//! The abbreviated keys are searched by interpolation: guess the position from the first and last
//! abbreviated key, and count the lesser abbreviated keys in a window around it, which compiles to
//! vector compares. A wrong guess is corrected once, and then bisection takes over. Key suffixes
//! are read only on a tie, and a long key's overflow extent only on a tie of all its inline bytes.

use std::cmp::Ordering;
use std::ops::Range;

use cladedb_index::key::compare;

use super::layout::{
    ABBREVIATED_KEY_BYTES, BTreeNode, CELL_BYTES, CONSECUTIVE, INLINE_KEY_BYTES, NodeCell,
    ONE_SIZE, PREFIX, abbreviate_key, get_key_suffix,
};
use crate::store::error::Result;
use crate::store::format::page::{PAGE_BYTES, PageBytes, PagePointer, u16_at};
use crate::store::prefetch::{prefetch, prefetch_lines};

const WINDOW: usize = 16;
const GUESSES: usize = 2;
/// Up to this many entries are quicker to step over than to search.
const NEAR_ENTRIES: usize = 8;

/// Where a key is, or would go.
#[derive(Clone, Copy)]
pub struct SearchPosition {
    /// The number of lesser keys.
    pub index: usize,
    pub is_match: bool,
}

impl SearchPosition {
    /// The child of a branch that covers the key. The first also covers all that is less.
    #[inline]
    pub fn child(self) -> usize {
        (self.index + usize::from(self.is_match)).saturating_sub(1)
    }
}

impl NodeCell<'_> {
    /// Orders this key, which is not long, and one with the same prefix and abbreviated key.
    #[inline(always)]
    fn compare_key_suffix(&self, unprefixed_key: &[u8]) -> Ordering {
        compare(self.key_suffix, get_key_suffix(unprefixed_key))
            .then(self.unprefixed_bytes.cmp(&unprefixed_key.len()))
    }
}

pub(super) type AbbreviatedKey = [u8; ABBREVIATED_KEY_BYTES];

/// How many of `abbreviated_keys`, which run from `first` to `last`, are less than
/// `abbreviated_key`. `expect` is told each guess.
#[inline(always)]
pub(super) fn count_below(
    abbreviated_keys: &[AbbreviatedKey],
    [first, last]: [u32; 2],
    abbreviated_key: u32,
    expect: impl Fn(usize),
) -> usize {
    let count = abbreviated_keys.len();
    if abbreviated_key <= first || abbreviated_key > last {
        return if abbreviated_key <= first { 0 } else { count };
    }
    let is_less = |other: &AbbreviatedKey| u32::from_le_bytes(*other) < abbreviated_key;
    if count < WINDOW {
        return abbreviated_keys.partition_point(is_less);
    }
    let entries_for =
        |distance: u32| (u64::from(distance) * count as u64 / u64::from(last - first)) as usize;
    let (mut guess, mut range) = (entries_for(abbreviated_key - first), 0..count);
    for _ in 0..GUESSES {
        expect(guess);
        let start = guess.saturating_sub(WINDOW / 2).min(count - WINDOW);
        let window = &abbreviated_keys[start..start + WINDOW];
        match window.iter().map(|other| u32::from(is_less(other))).sum::<u32>() as usize {
            0 => {
                range.end = range.end.min(start);
                let excess = u32::from_le_bytes(window[0]).wrapping_sub(abbreviated_key);
                guess = start.saturating_sub(entries_for(excess));
            }
            WINDOW => {
                range.start = range.start.max(start + WINDOW);
                let lack = abbreviated_key.wrapping_sub(u32::from_le_bytes(window[WINDOW - 1]));
                guess = start + WINDOW + entries_for(lack);
            }
            less => return start + less,
        }
    }
    range.start + abbreviated_keys.get(range).map_or(0, |rest| rest.partition_point(is_less))
}

/// Where a key lies within the keys of a child, from which its position in the child's page
/// follows.
#[derive(Clone, Copy)]
pub(super) struct PositionEstimate(usize);

impl PositionEstimate {
    #[inline(always)]
    pub fn new(distance: u32, span: u32) -> Option<Self> {
        (distance < span).then(|| Self(((u64::from(distance) << 16) / u64::from(span)) as usize))
    }

    /// The offset that lies as far between two others.
    #[inline(always)]
    pub fn within(self, start: usize, end: usize) -> usize {
        start + (((end - start) * self.0) >> 16)
    }

    /// Starts to load the likely abbreviated key and cell of a full node of `count` entries.
    #[inline(always)]
    pub fn prefetch(self, page: &PageBytes, count: usize) {
        let cells = PREFIX + ABBREVIATED_KEY_BYTES * count;
        prefetch_lines::<2>(page, self.within(PREFIX, cells).wrapping_sub(32));
        prefetch_lines::<2>(page, self.within(cells, PAGE_BYTES).wrapping_sub(32));
    }
}

/// The entries of a full branch whose keys are no longer than their abbreviated keys.
pub(super) const FULL_BRANCH: usize =
    (PAGE_BYTES - PREFIX) / (ABBREVIATED_KEY_BYTES + PagePointer::BYTES);

impl<'a> BTreeNode<'a> {
    /// The number of abbreviated keys that are less than `abbreviated_key`.
    #[inline(always)]
    fn count_abbreviated_keys_below(self, abbreviated_key: u32) -> usize {
        let bounds = self.bounds();
        if self.has(CONSECUTIVE) {
            return (abbreviated_key.saturating_sub(bounds[0]) as usize).min(self.len());
        }
        let regions = self.regions();
        count_below(
            self.0[regions.abbreviated_keys..regions.ends].as_chunks().0,
            bounds,
            abbreviated_key,
            |guess| {
                if self.has(ONE_SIZE) {
                    prefetch(self.0, regions.cells + guess * u16_at(self.0, CELL_BYTES));
                }
            },
        )
    }

    /// Starts to load the lines of child `index` that a search for `abbreviated_key` is likely to
    /// read, so that they arrive with its header and not after it. The branch tells where the key
    /// lies within the child's range, and how many entries a leaf has; the child is taken to be
    /// full.
    #[inline(always)]
    pub fn prefetch_child(
        self,
        index: usize,
        abbreviated_key: u32,
        pointer: PagePointer,
        child: &PageBytes,
    ) {
        // Higher branches are few enough to stay in the cache.
        if self.level() > 2 || index + 1 >= self.len() {
            return;
        }
        prefetch(child, 0);
        let low = self.abbreviated_key(index);
        if let Some(position_estimate) = PositionEstimate::new(
            abbreviated_key.wrapping_sub(low),
            self.abbreviated_key(index + 1).wrapping_sub(low),
        ) {
            let entries = (pointer.count as usize).min(PAGE_BYTES / 8);
            position_estimate
                .prefetch(child, if self.level() == 1 { entries } else { FULL_BRANCH });
        }
    }

    /// The abbreviated key that `key` has here, if it has the prefix.
    #[inline(always)]
    pub fn get_abbreviated_key_for(self, key: &[u8]) -> u32 {
        abbreviate_key(key.get(self.prefix().len()..).unwrap_or_default())
    }

    /// Searches a node of a tree whose keys are all four bytes long, and so are their own
    /// abbreviated keys.
    #[inline(always)]
    pub fn search_row(self, row: u32) -> SearchPosition {
        let index = self.count_abbreviated_keys_below(row);
        SearchPosition { index, is_match: index < self.len() && self.abbreviated_key(index) == row }
    }

    /// What follows the prefix in `key`, or else its position before or after all the keys.
    #[inline(always)]
    fn strip_key_prefix(self, key: &[u8]) -> std::result::Result<&[u8], SearchPosition> {
        let prefix = self.prefix();
        let (start, unprefixed_key) = key.split_at(prefix.len().min(key.len()));
        match if prefix.is_empty() { Ordering::Equal } else { compare(start, prefix) } {
            Ordering::Equal => Ok(unprefixed_key),
            Ordering::Less => Err(SearchPosition { index: 0, is_match: false }),
            Ordering::Greater => Err(SearchPosition { index: self.len(), is_match: false }),
        }
    }

    /// The first entry from `index` on that is not less than `key`, if a few steps find it.
    #[inline(always)]
    pub fn step_to(self, index: usize, key: &[u8]) -> Option<usize> {
        let unprefixed_key = match self.strip_key_prefix(key) {
            Ok(unprefixed_key) => unprefixed_key,
            Err(position) => return Some(position.index.max(index)),
        };
        let (abbreviated_key, end) =
            (abbreviate_key(unprefixed_key), self.len().min(index + NEAR_ENTRIES));
        if index >= end || self.abbreviated_key(end - 1) < abbreviated_key {
            return (end == self.len()).then_some(end.max(index));
        }
        for index in index..end {
            let is_less = match self.abbreviated_key(index).cmp(&abbreviated_key) {
                Ordering::Equal => {
                    let cell = Some(self.cell(index)).filter(|cell| !self.is_long(cell))?;
                    cell.compare_key_suffix(unprefixed_key).is_lt()
                }
                order => order.is_lt(),
            };
            if !is_less {
                return Some(index);
            }
        }
        None
    }

    /// Appends the trailing words of the keys that are less than `end`, for as long as the node has
    /// them at hand. Returns whether it stopped because the next key is not less.
    #[inline(always)]
    pub fn append_words_below(
        self,
        indexes: Range<usize>,
        end: &[u8],
        words: &mut Vec<u32>,
    ) -> bool {
        let bound = match self.strip_key_prefix(end) {
            Ok(unprefixed_key) => Some((abbreviate_key(unprefixed_key), unprefixed_key)),
            Err(position) if position.index == 0 => return true,
            Err(_) => None,
        };
        for index in indexes {
            let abbreviated_key = self.abbreviated_key(index);
            if bound.is_some_and(|(abbreviated_end, _)| abbreviated_key > abbreviated_end) {
                return true;
            }
            let cell = self.cell(index);
            let Some(word) = self.word_of(abbreviated_key, &cell) else { break };
            if bound.is_some_and(|(abbreviated_end, end)| {
                abbreviated_key == abbreviated_end && cell.compare_key_suffix(end).is_ge()
            }) {
                return true;
            }
            words.push(word);
        }
        false
    }

    /// Searches for `key`. `read_overflow` fetches a long key.
    #[inline(always)]
    pub fn search(
        self,
        key: &[u8],
        read_overflow: impl Fn(PagePointer) -> Result<&'a [u8]>,
    ) -> Result<SearchPosition> {
        let unprefixed_key = match self.strip_key_prefix(key) {
            Ok(unprefixed_key) => unprefixed_key,
            Err(position) => return Ok(position),
        };
        let abbreviated_key = abbreviate_key(unprefixed_key);
        let position = self.search_row(abbreviated_key);
        if !position.is_match {
            return Ok(position);
        }
        // A key that ends within its abbreviated key comes before the longer ones with that
        // abbreviated key.
        if unprefixed_key.len() <= ABBREVIATED_KEY_BYTES
            && let Some(excess) =
                self.unprefixed_bytes(position.index).checked_sub(unprefixed_key.len())
        {
            return Ok(SearchPosition { is_match: excess == 0, ..position });
        }
        self.break_tie(key, abbreviated_key, position.index, read_overflow)
    }

    fn break_tie(
        self,
        key: &[u8],
        abbreviated_key: u32,
        mut low: usize,
        read_overflow: impl Fn(PagePointer) -> Result<&'a [u8]>,
    ) -> Result<SearchPosition> {
        let mut high = match abbreviated_key.checked_add(1) {
            _ if low + 1 == self.len() || self.abbreviated_key(low + 1) != abbreviated_key => {
                low + 1
            }
            Some(next) => self.count_abbreviated_keys_below(next),
            None => self.len(),
        };
        let unprefixed_key = &key[self.prefix().len()..];
        while low < high {
            let middle = low.midpoint(high);
            let cell = self.cell(middle);
            let order = if self.is_long(&cell) {
                let inline = &cell.key_suffix[..cell.key_suffix.len() - PagePointer::BYTES];
                let end = key.len().min(INLINE_KEY_BYTES) - self.prefix().len();
                match inline.cmp(get_key_suffix(&unprefixed_key[..end])) {
                    Ordering::Equal => {
                        read_overflow(PagePointer::decode(cell.key_suffix))?.cmp(key)
                    }
                    order => order,
                }
            } else {
                cell.compare_key_suffix(unprefixed_key)
            };
            match order {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Ok(SearchPosition { index: middle, is_match: true }),
            }
        }
        Ok(SearchPosition { index: low, is_match: false })
    }
}
