//! Finding one's way in the tour: from a marker to its block, up, down and sideways.
//!
//! The tour is a balanced tree of blocks. Every search here climbs at most once and descends at
//! most once, so it takes logarithmic time and ends even if the tables are damaged.

use super::dirty_blocks::DirtyBlocks;
use super::layout::{
    CLOSING_AT, ChildEntry, HEADER_BYTES, INNER, LINKS, MAX_LEVEL, NODES, NodeRecord, OPENING_AT,
    PARENTS, Parent, ROOT, RangeSummary, RecordLayout, TourBlock, TourToken, VALUES, damaged, word,
};
use crate::contract::context::ReadContext;
use crate::error::Result;
use crate::storage::{Direction, RowId};

/// Names an item of a block, in a way that survives edits around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TourItem {
    Opening(RowId),
    Closing(RowId),
    /// The entry for this block in its parent.
    ChildEntry(TourBlock),
}

/// An item by its place, or the gap before it. An edit makes it stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TourPosition {
    pub block: TourBlock,
    pub index: usize,
}

impl TourPosition {
    /// The gap after the item.
    #[inline]
    pub fn after(self) -> Self {
        Self { index: self.index + 1, ..self }
    }
}

/// Read access to the tour, through the drafts of an edit if there is one.
#[derive(Clone, Copy)]
pub(super) struct EulerTour<'a> {
    pub context: ReadContext<'a>,
    pub shape: &'a RecordLayout,
    pub drafts: Option<&'a DirtyBlocks>,
}

impl<'a> EulerTour<'a> {
    #[inline]
    pub fn new(context: ReadContext<'a>, shape: &'a RecordLayout) -> Self {
        Self { context, shape, drafts: None }
    }

    #[inline]
    pub fn node(self, row: RowId) -> Result<NodeRecord<'a>> {
        self.context.record(NODES, row).map(NodeRecord)
    }

    #[inline]
    pub fn parent(self, row: RowId) -> Result<Parent> {
        self.context.record(PARENTS, row).map(Parent::decode)
    }

    /// Reads the roll-up values of rows that are near one another.
    #[inline]
    pub fn value_reader(self) -> impl Fn(RowId) -> Result<&'a [u8]> {
        self.reader(VALUES, self.shape.value_bytes())
    }

    /// Reads records of this width, quickly where their rows are near one another.
    #[inline]
    pub fn reader(self, table: u32, width: usize) -> impl Fn(RowId) -> Result<&'a [u8]> {
        let near = std::cell::Cell::new((0, &[][..]));
        move |row| {
            let pick = |(first, records): (u32, &'a [u8])| {
                let start = row.checked_sub(first)? as usize * width;
                records.get(start..start + width)
            };
            if let Some(record) = pick(near.get()) {
                return Ok(record);
            }
            near.set(self.context.records_around(table, row)?);
            pick(near.get()).ok_or_else(|| damaged("has a short record"))
        }
    }

    pub fn root(self) -> Result<TourBlock> {
        let drafts = self.drafts.map(DirtyBlocks::all).unwrap_or_default();
        if let Some(draft) = drafts.iter().find(|draft| draft.block.is_root()) {
            return Ok(draft.block);
        }
        match self.context.record(INNER, ROOT)?.get(1) {
            Some(&below) if below < MAX_LEVEL => Ok(TourBlock { level: below + 1, number: ROOT }),
            _ => Err(damaged("is impossibly tall")),
        }
    }

    #[inline(always)]
    pub fn items(self, block: TourBlock) -> Result<&'a [u8]> {
        if let Some(drafts) = self.drafts
            && let Some(position) = drafts.position(block)
        {
            return Ok(&drafts.all()[position].items);
        }
        let record = self.context.record(block.table(), block.number)?;
        let length = usize::from(record.first().copied().unwrap_or_default());
        let end = HEADER_BYTES + length * self.shape.stride(block.level);
        record.get(HEADER_BYTES..end).ok_or_else(|| damaged("has an overlong block"))
    }

    pub fn length(self, block: TourBlock) -> Result<usize> {
        Ok(self.items(block)?.len() / self.shape.stride(block.level))
    }

    /// The items of a block before a gap, and those after it.
    #[inline(always)]
    pub fn around(self, gap: TourPosition) -> Result<(&'a [u8], &'a [u8])> {
        let at = gap.index * self.shape.stride(gap.block.level);
        self.items(gap.block)?.split_at_checked(at).ok_or_else(|| damaged("has a short block"))
    }

    /// The entries among the items of an inner block.
    #[inline]
    pub fn entries(self, items: &'a [u8]) -> impl DoubleEndedIterator<Item = ChildEntry<'a>> {
        items.chunks_exact(self.shape.stride(1)).map(ChildEntry)
    }

    /// What the links hold for a block: its parent's number, or the next free one.
    #[inline]
    pub fn link(self, block: TourBlock) -> Result<u32> {
        Ok(word(self.context.record(LINKS, block.number)?, block.link_at()))
    }

    /// The block that holds an item.
    #[inline(always)]
    pub fn home(self, item: TourItem) -> Result<TourBlock> {
        match item {
            TourItem::Opening(row) => Ok(self.node(row)?.block(OPENING_AT)),
            TourItem::Closing(row) => Ok(self.node(row)?.block(CLOSING_AT)),
            TourItem::ChildEntry(block) if block.level < MAX_LEVEL => {
                Ok(TourBlock { level: block.level + 1, number: self.link(block)? })
            }
            TourItem::ChildEntry(_) => Err(damaged("has a loop of blocks")),
        }
    }

    #[inline]
    pub fn find(self, item: TourItem) -> Result<TourPosition> {
        let block = self.home(item)?;
        let items = self.items(block)?;
        let index = match item {
            TourItem::Opening(row) => TourToken::all(items).position(|m| m.row == row && m.opens()),
            TourItem::Closing(row) => {
                TourToken::all(items).position(|m| m.row == row && m.closes())
            }
            TourItem::ChildEntry(child) => self.index_of_entry(items, child.number),
        };
        index.map(|index| TourPosition { block, index }).ok_or_else(|| damaged("has lost an item"))
    }

    /// Each entry is a cache line of its own. A bulk build numbers blocks in order, and splits only
    /// push them along, so the search begins where the number suggests.
    #[inline]
    fn index_of_entry(self, items: &[u8], child: u32) -> Option<usize> {
        let stride = self.shape.stride(1);
        let guess = child.wrapping_sub(word(items, 0)) as usize;
        let guess = if guess * stride < items.len() { guess } else { 0 };
        let onward = (guess..).take_while(|index| index * stride < items.len());
        onward.chain((0..guess).rev()).find(|index| word(items, index * stride) == child)
    }

    /// The entry for a block in its parent, unless it is the root.
    #[inline]
    pub fn above(self, block: TourBlock) -> Result<Option<TourPosition>> {
        if block.is_root() { Ok(None) } else { self.find(TourItem::ChildEntry(block)).map(Some) }
    }

    /// The block at `level` that a walk in `direction` meets first within `block`.
    fn descend(
        self,
        mut block: TourBlock,
        level: u8,
        direction: Direction,
    ) -> Result<Option<TourBlock>> {
        while block.level > level {
            let Some(entry) = nearest(self.entries(self.items(block)?), direction) else {
                return Ok(None);
            };
            block = block.child(entry);
        }
        Ok(Some(block))
    }

    /// The gap where a walk over the whole tour begins, unless the tour is empty.
    pub fn start(self, direction: Direction) -> Result<Option<TourPosition>> {
        let Some(block) = self.descend(self.root()?, 0, direction)? else { return Ok(None) };
        let index = if direction == Direction::Ascending { 0 } else { self.length(block)? };
        Ok(Some(TourPosition { block, index }))
    }

    /// The next block on the same level, under whatever parent.
    pub fn beside(self, block: TourBlock, direction: Direction) -> Result<Option<TourBlock>> {
        let mut climber = block;
        while let Some(spot) = self.above(climber)? {
            let further = match direction {
                Direction::Ascending => self.around(spot.after())?.1,
                Direction::Descending => self.around(spot)?.0,
            };
            if let Some(entry) = nearest(self.entries(further), direction) {
                return self.descend(spot.block.child(entry), block.level, direction);
            }
            climber = spot.block;
        }
        Ok(None)
    }

    /// The marker on one side of a gap.
    pub fn marker(self, gap: TourPosition, direction: Direction) -> Result<Option<TourToken>> {
        let (before, after) = self.around(gap)?;
        let mut items = if direction == Direction::Ascending { after } else { before };
        if items.is_empty()
            && let Some(block) = self.beside(gap.block, direction)?
        {
            items = self.items(block)?;
        }
        Ok(nearest(TourToken::all(items), direction))
    }

    /// The nodes that open before a gap, and its depth.
    pub fn measure(self, mut gap: TourPosition) -> Result<(u64, u32)> {
        let (mut nodes, mut depth) = (0, 0);
        loop {
            let mut span = RangeSummary::default();
            span.extend(self.shape, gap.block.level, self.around(gap)?.0);
            (nodes, depth) = (nodes + span.nodes, depth + span.net);
            match self.above(gap.block)? {
                Some(entry) => gap = entry,
                None => return Ok((nodes, depth as u32)),
            }
        }
    }

    /// The opening of the node that has `position` nodes before it, with its row and depth.
    pub fn select(self, mut position: u64) -> Result<(TourPosition, RowId, u32)> {
        let (mut block, mut depth) = (self.root()?, 0);
        'levels: while block.level > 0 {
            for entry in self.entries(self.items(block)?) {
                let span = entry.span();
                if position < span.nodes {
                    block = block.child(entry);
                    continue 'levels;
                }
                (position, depth) = (position - span.nodes, depth + span.net);
            }
            return Err(damaged("miscounts its nodes"));
        }
        for (index, marker) in TourToken::all(self.items(block)?).enumerate() {
            if marker.opens() && position == 0 {
                return Ok((TourPosition { block, index }, marker.row, depth as u32));
            }
            (position, depth) = (position - u64::from(marker.opens()), depth + marker.net());
        }
        Err(damaged("miscounts its nodes"))
    }

    /// The node that is open `levels` levels above a gap, where 1 is the innermost. Its opening
    /// follows the last gap before this one that is so much shallower.
    pub fn enclosing(self, mut gap: TourPosition, levels: u32) -> Result<Option<RowId>> {
        let mut excess = i64::from(levels);
        let mut is_descending = false;
        let mut items = self.around(gap)?.0;
        'blocks: loop {
            if gap.block.level == 0 {
                for marker in TourToken::all(items).rev() {
                    excess -= marker.net();
                    if excess <= 0 {
                        return Ok(Some(marker.row));
                    }
                }
            } else {
                for entry in self.entries(items).rev() {
                    let span = entry.span();
                    if excess - span.net + span.least <= 0 {
                        gap.block = gap.block.child(entry);
                        (items, is_descending) = (self.items(gap.block)?, true);
                        continue 'blocks;
                    }
                    excess -= span.net;
                }
            }
            if is_descending {
                return Err(damaged("has a wrong least depth"));
            }
            let Some(entry) = self.above(gap.block)? else { return Ok(None) };
            (gap, items) = (entry, self.around(entry)?.0);
        }
    }

    /// Visits, in tour order, the fewest runs of items that cover the stretch between two gaps,
    /// each with its level. Visits none and returns false if `to` comes before `from`.
    pub fn cover(
        self,
        mut from: TourPosition,
        mut to: TourPosition,
        mut visit: impl FnMut(u8, &'a [u8]) -> Result<()>,
    ) -> Result<bool> {
        let mut flanks = smallvec::SmallVec::<[_; 8]>::new();
        while from.block != to.block {
            flanks.push((self.around(from)?.1, self.around(to)?.0));
            from = self.find(TourItem::ChildEntry(from.block))?.after();
            to = self.find(TourItem::ChildEntry(to.block))?;
        }
        let start = from.index * self.shape.stride(from.block.level);
        let Some(middle) = self.around(to)?.0.get(start..) else { return Ok(false) };
        for (level, (left, _)) in flanks.iter().enumerate() {
            visit(level as u8, left)?;
        }
        visit(from.block.level, middle)?;
        for (level, (_, right)) in flanks.iter().enumerate().rev() {
            visit(level as u8, right)?;
        }
        Ok(true)
    }

    /// The shape of the stretch between two gaps, unless `to` comes before `from`.
    pub fn span(self, from: TourPosition, to: TourPosition) -> Result<Option<RangeSummary>> {
        let mut span = RangeSummary::default();
        let is_ordered = self.cover(from, to, |level, items| {
            span.extend(self.shape, level, items);
            Ok(())
        })?;
        Ok(is_ordered.then_some(span))
    }

    /// The gaps before and after the subtree of `row`.
    pub fn subtree(self, row: RowId) -> Result<(TourPosition, TourPosition)> {
        Ok((self.find(TourItem::Opening(row))?, self.find(TourItem::Closing(row))?.after()))
    }

    /// Fails once a walk has taken more steps than any walk over intact tables can. It looks only
    /// now and then, so short walks never pay for it.
    #[inline]
    pub fn check_progress(self, steps: u64) -> Result<()> {
        let is_due = steps >= 256 && steps.is_power_of_two();
        if is_due && steps / 4 > self.context.document_count()? {
            return Err(damaged("leads round in a circle"));
        }
        Ok(())
    }
}

/// The first item that a walk in `direction` meets.
#[inline]
fn nearest<T>(mut items: impl DoubleEndedIterator<Item = T>, direction: Direction) -> Option<T> {
    if direction == Direction::Ascending { items.next() } else { items.next_back() }
}
