//! Edits blocks in memory, then restores the balance and the summaries once, bottom up.
//!
//! While an edit is open a block may be too long or too short and its entry may be stale, but only
//! the root is ever empty, and every item's link to its block is right, so items can be found.
//! Leaf and inner blocks differ only in the stride of their items, and share all of this code.

use std::ops::Range;

use smallvec::SmallVec;

use super::dirty_blocks::{DirtyBlock, DirtyBlocks};
use super::euler_tour::{EulerTour, TourItem, TourPosition};
use super::layout::{
    HEADER_BYTES, INNER, LINKS, MAX_LEVEL, NODE_BYTES, NODES, ROOT, RecordLayout, TOKEN_BYTES,
    TourBlock, TourToken, check_block_number, damaged, word,
};
use super::summary::describe;
use crate::contract::context::WriteContext;
use crate::error::Result;
use crate::storage::Direction;

/// Blocks are compared in pieces of this size, which take one vector instruction.
const CHUNK: usize = 16;
/// To log this many unchanged bytes costs less than another patch.
const JOINED_GAP: usize = 64;

/// An edit of the tour, which [`finish`](Self::finish) must end.
pub(super) struct Editor<'e, 'c> {
    context: &'e mut WriteContext<'c>,
    shape: &'e RecordLayout,
    drafts: DirtyBlocks,
}

impl<'e, 'c> Editor<'e, 'c> {
    pub fn new(context: &'e mut WriteContext<'c>, shape: &'e RecordLayout) -> Self {
        Self { context, shape, drafts: DirtyBlocks::new() }
    }

    #[inline]
    pub fn tour(&self) -> EulerTour<'_> {
        EulerTour { context: self.context.read(), shape: self.shape, drafts: Some(&self.drafts) }
    }

    /// The items of a block, to change. Its summary will be recomputed.
    pub fn draft(&mut self, block: TourBlock) -> Result<&mut Vec<u8>> {
        let position = match self.drafts.position(block) {
            Some(position) => position,
            None => self
                .drafts
                .add(block, EulerTour::new(self.context.read(), self.shape).items(block)?),
        };
        Ok(self.drafts.items_mut(position))
    }

    /// Puts items into a gap, and links them to its block.
    pub fn insert(&mut self, gap: TourPosition, items: &[u8]) -> Result<()> {
        let (block, stride) = (gap.block, self.shape.stride(gap.block.level));
        let at = self.tour().around(gap)?.0.len();
        let draft = self.draft(block)?;
        let end = draft.len();
        draft.extend_from_slice(items);
        draft.copy_within(at..end, at + items.len());
        draft[at..][..items.len()].copy_from_slice(items);
        if block.level == 0 {
            return self.link_markers(items, block);
        }
        items.chunks_exact(stride).try_for_each(|entry| {
            self.set_link(
                TourBlock { level: block.level - 1, number: word(entry, 0) },
                block.number,
            )
        })
    }

    /// Takes `count` items out. The caller must refill or [`prune`](Self::prune) the block.
    pub fn take(&mut self, from: TourPosition, count: usize) -> Result<Vec<u8>> {
        let stride = self.shape.stride(from.block.level);
        let range = from.index * stride..(from.index + count) * stride;
        let draft = self.draft(from.block)?;
        let items = draft.get(range.clone()).ok_or_else(|| damaged("has a short block"))?.to_vec();
        draft.drain(range);
        Ok(items)
    }

    /// Moves `count` items to a gap that is not among them.
    pub fn transfer(
        &mut self,
        from: TourPosition,
        count: usize,
        mut to: TourPosition,
    ) -> Result<()> {
        if to.block == from.block && to.index > from.index {
            to.index = to.index.saturating_sub(count).max(from.index);
        }
        let items = self.take(from, count)?;
        self.insert(to, &items)?;
        self.prune(from.block)
    }

    /// Frees a block if it is empty, and so on upward.
    pub fn prune(&mut self, mut block: TourBlock) -> Result<()> {
        while self.tour().items(block)?.is_empty()
            && let Some(entry) = self.tour().above(block)?
        {
            self.take(entry, 1)?;
            self.free(block)?;
            block = entry.block;
        }
        Ok(())
    }

    /// Makes a gap fall between two blocks. Only the smaller side changes block.
    pub fn cut(&mut self, gap: TourPosition) -> Result<()> {
        let after = self.tour().length(gap.block)?.saturating_sub(gap.index);
        if gap.index == 0 || after == 0 {
            return Ok(());
        }
        let entry = self.tour().find(TourItem::ChildEntry(gap.block))?;
        let (place, from, count) = match gap.index < after {
            true => (entry, TourPosition { index: 0, ..gap }, gap.index),
            false => (entry.after(), gap, after),
        };
        let block = self.add_child(place)?;
        self.transfer(from, count, TourPosition { block, index: 0 })
    }

    /// Adds an empty block, for the caller to fill, at a gap of an inner block.
    pub fn add_child(&mut self, gap: TourPosition) -> Result<TourBlock> {
        let block = self.allocate(gap.block.level - 1)?;
        let mut entry = vec![0; self.shape.stride(gap.block.level)];
        entry[..4].copy_from_slice(&block.number.to_le_bytes());
        self.insert(gap, &entry)?;
        Ok(block)
    }

    /// Rebalances, recomputes the summaries of what changed, and writes the differences.
    pub fn finish(mut self) -> Result<()> {
        let mut entry = Vec::new();
        for level in 0..MAX_LEVEL {
            self.rebalance(level)?;
            for at in 0..self.drafts.all().len() {
                let DirtyBlock { block, ref items } = self.drafts.all()[at];
                let tour = self.tour();
                if block.level == level
                    && let Some(spot) = tour.above(block)?
                {
                    entry.clear();
                    describe(self.shape, block, items, tour.value_reader(), &mut entry)?;
                    let start = spot.index * entry.len();
                    self.draft(spot.block)?[start..][..entry.len()].copy_from_slice(&entry);
                }
            }
            if self.drafts.all().iter().all(|draft| draft.block.level <= level) {
                break;
            }
        }
        self.shorten()?;
        (0..self.drafts.all().len()).try_for_each(|at| {
            let block = self.drafts.all()[at].block;
            write(self.context, self.shape, block, self.drafts.items_mut(at))
        })
    }

    /// Brings each changed block of a level within its bounds.
    fn rebalance(&mut self, level: u8) -> Result<()> {
        let stride = self.shape.stride(level);
        let bounds = self.shape.least_fill(level)..=self.shape.capacity(level);
        // An edit leaves a handful of blocks to mend, and each round mends one.
        for _ in 0..256 {
            let on_level = self.drafts.all().iter().filter(|draft| draft.block.level == level);
            let mut lengths = on_level.map(|draft| (draft.block, draft.items.len() / stride));
            let Some((block, length)) = lengths.find(|(_, length)| !bounds.contains(length)) else {
                return Ok(());
            };
            if length < *bounds.start() {
                if !self.refill(block, length)? {
                    return Ok(());
                }
            } else if block.is_root() {
                self.heighten(block)?;
            } else {
                self.cut(TourPosition { block, index: length / 2 })?;
            }
        }
        Err(damaged("cannot be balanced"))
    }

    /// Merges a short block into its shorter neighbour, under whatever parent, or borrows from it.
    /// Returns false if the block is alone on its level.
    fn refill(&mut self, block: TourBlock, length: usize) -> Result<bool> {
        let mut shortest: Option<(usize, TourBlock, Direction)> = None;
        for side in [Direction::Descending, Direction::Ascending] {
            if let Some(other) = self.tour().beside(block, side)? {
                let held = self.tour().length(other)?;
                if shortest.is_none_or(|(least, ..)| held < least) {
                    shortest = Some((held, other, side));
                }
            }
        }
        let Some((held, other, side)) = shortest else { return Ok(false) };
        let is_before = side == Direction::Descending;
        let (mine, theirs) =
            (|index| TourPosition { block, index }, |index| TourPosition { block: other, index });
        if held + length <= self.shape.capacity(block.level) {
            self.transfer(mine(0), length, theirs(if is_before { held } else { 0 }))?;
        } else {
            let wanted = self.shape.least_fill(block.level) - length;
            let (from, to) = if is_before { (held - wanted, 0) } else { (0, length) };
            self.transfer(theirs(from), wanted, mine(to))?;
        }
        Ok(true)
    }

    /// Moves the entries of an overlong root into a new block below it.
    fn heighten(&mut self, root: TourBlock) -> Result<()> {
        let items = std::mem::take(self.draft(root)?);
        let taller = self.set_root_level(root.level + 1);
        let block = self.add_child(TourPosition { block: taller, index: 0 })?;
        self.insert(TourPosition { block, index: 0 }, &items)
    }

    /// While the root has one inner block below it, takes over that block's entries.
    fn shorten(&mut self) -> Result<()> {
        loop {
            let tour = self.tour();
            let root = tour.root()?;
            if root.level == 1 || tour.length(root)? > 1 {
                return Ok(());
            }
            let only = tour.entries(tour.items(root)?).next().map(|entry| root.child(entry));
            self.draft(root)?.clear();
            let shorter = self.set_root_level(root.level - 1);
            if let Some(only) = only {
                let items = self.tour().items(only)?.to_vec();
                self.free(only)?;
                self.insert(TourPosition { block: shorter, index: 0 }, &items)?;
            }
        }
    }

    fn set_root_level(&mut self, level: u8) -> TourBlock {
        let root = TourBlock { level, number: ROOT };
        self.drafts.relevel(root);
        root
    }

    /// Neighbours in the tour often have consecutive rows, and then share one patch.
    fn link_markers(&mut self, items: &[u8], block: TourBlock) -> Result<()> {
        let row = |marker: &[u8; TOKEN_BYTES]| TourToken::decode(marker).row;
        let mut records = SmallVec::<[u8; 512]>::new();
        for run in items.as_chunks().0.chunk_by(|a, b| row(a).checked_add(1) == Some(row(b))) {
            records.clear();
            let node = self.tour().reader(NODES, NODE_BYTES);
            for marker in run.iter().map(TourToken::decode) {
                let start = records.len();
                records.extend_from_slice(node(marker.row)?);
                marker.link_to(block, &mut records[start..]);
            }
            drop(node);
            self.context.patch(NODES, row(&run[0]), 0, &records)?;
        }
        Ok(())
    }

    fn set_link(&mut self, block: TourBlock, link: u32) -> Result<()> {
        self.context.patch(LINKS, block.number, block.link_at(), &link.to_le_bytes())
    }

    fn allocate(&mut self, level: u8) -> Result<TourBlock> {
        let mut block = TourBlock { level, number: 0 };
        let (tour, at) = (self.tour(), block.allocator_at());
        let allocator = tour.context.record(INNER, 0)?;
        block.number = word(allocator, at + 4);
        if block.number == 0 {
            let highest = word(allocator, at).max(if level == 0 { 0 } else { ROOT });
            block.number = check_block_number(highest.saturating_add(1))?;
            self.context.patch(INNER, 0, at, &block.number.to_le_bytes())?;
        } else {
            let next = tour.link(block)?;
            self.context.patch(INNER, 0, at + 4, &next.to_le_bytes())?;
        }
        self.drafts.add(block, &[]);
        Ok(block)
    }

    fn free(&mut self, block: TourBlock) -> Result<()> {
        self.drafts.remove(block);
        write(self.context, self.shape, block, &mut Vec::new())?;
        let at = block.allocator_at() + 4;
        let next = word(self.context.read().record(INNER, 0)?, at);
        self.set_link(block, next)?;
        self.context.patch(INNER, 0, at, &block.number.to_le_bytes())
    }
}

/// Patches the stretches that differ from the stored block.
fn write(
    context: &mut WriteContext<'_>,
    shape: &RecordLayout,
    block: TourBlock,
    items: &mut Vec<u8>,
) -> Result<()> {
    let stride = shape.stride(block.level);
    let length = items.len() / stride;
    if length > shape.capacity(block.level) {
        return Err(damaged("cannot be balanced"));
    }
    let header = if length == 0 { [0; HEADER_BYTES] } else { block.header(length) };
    let record = context.read().record(block.table(), block.number)?;
    let stored_bytes = usize::from(record.first().copied().unwrap_or_default()) * stride;
    items.resize(items.len().max(stored_bytes), 0);
    let old = record.get(HEADER_BYTES..HEADER_BYTES + items.len());
    let old = old.ok_or_else(|| damaged("has an overlong block"))?;
    let is_header_stale = !record.starts_with(&header);
    let runs = differences(old, items);
    if is_header_stale {
        context.patch(block.table(), block.number, 0, &header)?;
    }
    runs.into_iter().try_for_each(|run| {
        context.patch(block.table(), block.number, HEADER_BYTES + run.start, &items[run])
    })
}

/// Stretches that cover every difference between two strings of one length.
#[inline]
fn differences(old: &[u8], new: &[u8]) -> SmallVec<[Range<usize>; 4]> {
    let mut runs = SmallVec::<[Range<usize>; 4]>::new();
    let mut note = |changed: Range<usize>| match runs.last_mut() {
        Some(run) if run.end + JOINED_GAP >= changed.start => run.end = changed.end,
        _ => runs.push(changed),
    };
    let (old_chunks, old_rest) = old.as_chunks::<CHUNK>();
    let (new_chunks, new_rest) = new.as_chunks::<CHUNK>();
    let mut same = old_chunks.iter().zip(new_chunks).map(|(old, new)| old == new).enumerate();
    while let Some((first, _)) = same.find(|(_, is_same)| !is_same) {
        let end = same.find(|(_, is_same)| *is_same).map_or(new_chunks.len(), |(end, _)| end);
        note(first * CHUNK..end * CHUNK);
    }
    if new_rest != old_rest {
        note(new.len() - new_rest.len()..new.len());
    }
    runs
}
