//! Changes a node in place, when the new entries suit its prefix and its flags and there is room.

use std::ops::Range;

use super::layout::{
    ABBREVIATED_KEY_BYTES, BTreeNode, CELL_BYTES, CELL_HEADER, CONSECUTIVE, COUNT,
    FIRST_ABBREVIATED_KEY, FLAGS, MAX_ENTRIES, NodeEntry, NodeRegions, ONE_SIZE,
    SHARED_CELL_HEADER, abbreviate_key, get_key_suffix, write_bounds, write_entries,
};
use crate::store::format::page;
use crate::store::format::page::{PAGE_BYTES, PageBytes, u16_at, u32_at};

/// A replacement of some entries of a node that is known to fit.
pub struct NodeSplice<'s> {
    range: Range<usize>,
    items: &'s [NodeEntry<'s>],
    cell_bytes: usize,
    /// The first abbreviated key afterwards, if the node's keys are consecutive.
    first_key: u32,
    /// The bytes in use afterwards.
    pub used: usize,
}

impl<'s> NodeSplice<'s> {
    /// Plans to replace the entries in `range` by `items`, or finds that the node must be rebuilt.
    #[inline]
    pub fn plan(
        node: BTreeNode<'_>,
        range: Range<usize>,
        items: &'s [NodeEntry<'s>],
    ) -> Option<Self> {
        let (page, prefix) = (node.0, node.prefix());
        let count = node.len() - range.len() + items.len();
        // Consecutive abbreviated keys count from the first, so entries can come and go at the
        // front, but not in the middle.
        let shifts_later_keys = range.end < node.len() && range.len() != items.len();
        let is_front_edit = shifts_later_keys && range.start == 0;
        if count == 0
            || count > MAX_ENTRIES
            || node.has(CONSECUTIVE) && shifts_later_keys && !is_front_edit
        {
            return None;
        }
        let shift = if is_front_edit { range.len() as i64 - items.len() as i64 } else { 0 };
        let first_key = i64::from(u32_at(page, FIRST_ABBREVIATED_KEY)) + shift;
        let mut cell_bytes = 0;
        for (index, item) in (range.start..).zip(items) {
            let unprefixed_key =
                if prefix.is_empty() { item.key } else { item.key.strip_prefix(prefix)? };
            let bytes = get_key_suffix(unprefixed_key).len() + item.value.len();
            let is_compatible = (prefix.is_empty()
                || unprefixed_key.len() >= ABBREVIATED_KEY_BYTES)
                && (!node.has(SHARED_CELL_HEADER)
                    || item.cell_header(prefix.len()) == u16_at(page, CELL_HEADER))
                && (!node.has(ONE_SIZE) || bytes == u16_at(page, CELL_BYTES))
                && (!node.has(CONSECUTIVE)
                    || i64::from(abbreviate_key(unprefixed_key)) == first_key + index as i64);
            cell_bytes += bytes + if node.has(SHARED_CELL_HEADER) { 0 } else { 2 };
            if !is_compatible || cell_bytes > PAGE_BYTES {
                return None;
            }
        }
        let kept = node.cell_start(node.len()) - node.cell_start(range.end);
        let cells = NodeRegions::from_header(page[FLAGS], prefix.len(), count).cells;
        let used = cells + node.cell_start(range.start) + cell_bytes + kept;
        (used <= PAGE_BYTES).then_some(Self {
            range,
            items,
            cell_bytes,
            first_key: first_key as u32,
            used,
        })
    }

    /// Carries out the plan on the node that it was made for, or on a copy.
    #[inline]
    pub fn apply(self, page: &mut PageBytes) {
        let (node, Range { start, end }) = (BTreeNode(page), self.range);
        let (old_count, after) = (node.len(), start + self.items.len());
        let count = old_count - end + after;
        let (old, new) =
            (node.regions(), NodeRegions::from_header(page[FLAGS], node.prefix().len(), count));
        let (gap_start, gap_end) = (node.cell_start(start), node.cell_start(end));
        let abbreviated_key_bytes = if node.has(CONSECUTIVE) { 0 } else { ABBREVIATED_KEY_BYTES };
        let end_bytes = if node.has(ONE_SIZE) { 0 } else { 2 };

        // Three ranges survive, each between the gaps in two neighbouring regions.
        let moves = [
            (
                old.abbreviated_keys + end * abbreviated_key_bytes..old.ends + start * end_bytes,
                after * abbreviated_key_bytes + new.abbreviated_keys,
            ),
            (old.ends + end * end_bytes..old.cells + gap_start, new.ends + after * end_bytes),
            (old.cells + gap_end..page::used(page), new.cells + gap_start + self.cell_bytes),
        ];
        let moves_left = |(from, to): &&(Range<usize>, usize)| *to < from.start;
        let moves_right = |(from, to): &&(Range<usize>, usize)| *to > from.start;
        for (from, to) in
            moves.iter().filter(moves_left).chain(moves.iter().rev().filter(moves_right))
        {
            page.copy_within(from.clone(), *to);
        }

        let growth = (self.cell_bytes as u16).wrapping_sub((gap_end - gap_start) as u16);
        for end in page[new.ends + after * end_bytes..new.cells].as_chunks_mut().0 {
            *end = u16::from_le_bytes(*end).wrapping_add(growth).to_le_bytes();
        }
        page::write_at(page, COUNT, &(count as u16).to_le_bytes());
        page::set_used(page, self.used);
        write_entries(page, start, self.items);
        page::write_at(page, FIRST_ABBREVIATED_KEY, &self.first_key.to_le_bytes());
        let (first, last) =
            (BTreeNode(page).abbreviated_key(0), BTreeNode(page).abbreviated_key(count - 1));
        write_bounds(page, first, last);
    }
}
