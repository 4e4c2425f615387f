//! Cuts sorted entries into nodes, and writes each in the densest form that it allows.

use super::layout::{
    ABBREVIATED_KEY_BYTES, CELL_BYTES, CELL_HEADER, CONSECUTIVE, COUNT, FLAGS, MAX_ENTRIES,
    MAX_PREFIX_BYTES, NodeEntry, NodeRegions, ONE_SIZE, PREFIX, PREFIX_BYTES, SHARED_CELL_HEADER,
    abbreviate_key, write_bounds, write_entries,
};
use crate::store::format::page;
use crate::store::format::page::{PAGE_BYTES, PageBytes};

/// How to spread entries that need several nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FillPolicy {
    /// Fill each node in turn, as suits keys that ascend past the end of the tree.
    Full,
    /// Leave about the same room in each.
    Even,
}

/// The form of the node that would hold the first `count` of some entries.
#[derive(Clone, Copy)]
pub struct Packing {
    pub count: usize,
    flags: u8,
    prefix_bytes: usize,
    /// The bytes of the values and of the keys, counting each key as at least an abbreviated key.
    entry_bytes: usize,
}

impl Packing {
    /// Cuts `items` into nodes. Any one entry fits a node.
    pub fn cut(items: &[NodeEntry<'_>], level: u8, fill: FillPolicy) -> Vec<Self> {
        let full = Self::cut_at(items, level, usize::MAX);
        if fill == FillPolicy::Full || full.len() < 2 {
            return full;
        }
        let bytes: usize = full.iter().map(|packing| packing.entry_bytes).sum();
        Self::cut_at(items, level, bytes.div_ceil(full.len()))
    }

    /// Ends each node when it is full, or has reached `enough_bytes`.
    fn cut_at(mut items: &[NodeEntry<'_>], level: u8, enough_bytes: usize) -> Vec<Self> {
        let mut packings = Vec::new();
        while let Some((first, rest)) = items.split_first() {
            let mut packing = Self::of_one(first, level);
            for item in rest {
                let longer = packing.with(first, item);
                let fits = longer.used() <= PAGE_BYTES && longer.count <= MAX_ENTRIES;
                if !fits || packing.entry_bytes >= enough_bytes {
                    break;
                }
                packing = longer;
            }
            items = &items[packing.count..];
            packings.push(packing);
        }
        packings
    }

    fn of_one(item: &NodeEntry<'_>, level: u8) -> Self {
        Self {
            count: 1,
            flags: SHARED_CELL_HEADER | ONE_SIZE | if level == 0 { CONSECUTIVE } else { 0 },
            prefix_bytes: item
                .key
                .len()
                .saturating_sub(ABBREVIATED_KEY_BYTES)
                .min(MAX_PREFIX_BYTES),
            entry_bytes: item.key.len().max(ABBREVIATED_KEY_BYTES) + item.value.len(),
        }
    }

    #[inline]
    fn with(self, first: &NodeEntry<'_>, item: &NodeEntry<'_>) -> Self {
        let mut prefix_bytes =
            self.prefix_bytes.min(item.key.len().saturating_sub(ABBREVIATED_KEY_BYTES));
        if prefix_bytes > 0 && first.key[..prefix_bytes] != item.key[..prefix_bytes] {
            prefix_bytes = first.key.iter().zip(item.key).take_while(|(a, b)| a == b).count();
        }
        let mut flags = self.flags;
        if item.cell_header(0) != first.cell_header(0) {
            flags &= !(SHARED_CELL_HEADER | ONE_SIZE);
        } else if item.value.len() != first.value.len() {
            flags &= !ONE_SIZE;
        }
        let abbreviated_key =
            |item: &NodeEntry<'_>| u64::from(abbreviate_key(&item.key[prefix_bytes..]));
        if prefix_bytes != self.prefix_bytes
            || abbreviated_key(item) != abbreviated_key(first) + self.count as u64
        {
            flags &= !CONSECUTIVE;
        }
        let entry_bytes =
            self.entry_bytes + item.key.len().max(ABBREVIATED_KEY_BYTES) + item.value.len();
        Self { count: self.count + 1, flags, prefix_bytes, entry_bytes }
    }

    #[inline]
    fn cell_bytes(&self) -> usize {
        let cell_header_bytes = if self.flags & SHARED_CELL_HEADER == 0 { 2 } else { 0 };
        self.entry_bytes + self.count * cell_header_bytes
            - self.count * (self.prefix_bytes + ABBREVIATED_KEY_BYTES)
    }

    #[inline]
    pub fn used(&self) -> usize {
        NodeRegions::from_header(self.flags, self.prefix_bytes, self.count).cells
            + self.cell_bytes()
    }

    /// Writes the `count` entries that this packing was cut for into an initialized page.
    pub fn write(&self, page: &mut PageBytes, items: &[NodeEntry<'_>]) {
        let (first, last) = (&items[0], &items[self.count - 1]);
        (page[FLAGS], page[PREFIX_BYTES]) = (self.flags, self.prefix_bytes as u8);
        page::write_at(page, COUNT, &(self.count as u16).to_le_bytes());
        page::write_at(
            page,
            CELL_HEADER,
            &(first.cell_header(self.prefix_bytes) as u16).to_le_bytes(),
        );
        page::write_at(page, CELL_BYTES, &((self.cell_bytes() / self.count) as u16).to_le_bytes());
        page::write_at(page, PREFIX + self.prefix_bytes, &[0; ABBREVIATED_KEY_BYTES]);
        page::write_at(page, PREFIX, &first.key[..self.prefix_bytes]);
        let abbreviated_key = |item: &NodeEntry<'_>| abbreviate_key(&item.key[self.prefix_bytes..]);
        write_bounds(page, abbreviated_key(first), abbreviated_key(last));
        write_entries(page, 0, items);
    }
}
