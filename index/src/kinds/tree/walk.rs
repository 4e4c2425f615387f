//! Lists nodes in depth-first order, by reading the markers of one leaf block after another.
//!
//! A branch is passed over by jumping to its closing marker, so a walk costs what it yields, and
//! nothing for what lies below its greatest depth.

use std::ops::RangeInclusive;

use super::euler_tour::{EulerTour, TourItem, TourPosition};
use super::layout::{TOKEN_BYTES, TourBlock, TourToken, damaged};
use crate::error::Result;
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::RowId;
use crate::storage::rows::RowIdStream;

/// A node that a [`Walk`] has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The node.
    pub row: RowId,
    /// Its distance from the top of the walk, or from its root in a walk over the whole forest.
    pub depth: u32,
    /// Whether it has children, whatever the walk's bounds.
    pub has_children: bool,
}

/// A depth-first walk over a subtree or the whole forest.
pub struct Walk<'a> {
    tour: EulerTour<'a>,
    /// The current leaf block, or `None` once the walk has ended.
    block: Option<TourBlock>,
    markers: &'a [[u8; TOKEN_BYTES]],
    /// The entries that follow the current block in its parent, if they are known.
    following: &'a [u8],
    /// The depth of the next node to open.
    depth: u32,
    depths: RangeInclusive<u32>,
    /// Whether the walk ends on returning to depth 0.
    is_subtree: bool,
    /// The node that was yielded last, if it has children.
    entered: Option<RowId>,
    hops: u64,
    examined: u64,
}

impl<'a> Walk<'a> {
    /// Starts at the opening of `top`, or of the first root.
    #[inline(always)]
    pub(super) fn new(
        tour: EulerTour<'a>,
        top: Option<RowId>,
        depths: RangeInclusive<u32>,
    ) -> Result<Self> {
        let mut walk = Self {
            tour,
            block: None,
            markers: &[],
            following: &[],
            depth: 0,
            depths,
            is_subtree: top.is_some(),
            entered: None,
            hops: 0,
            examined: 0,
        };
        match top {
            Some(row) => walk.jump(tour.find(TourItem::Opening(row))?)?,
            None => tour.start(Ascending)?.map_or(Ok(()), |gap| walk.jump(gap))?,
        }
        Ok(walk)
    }

    /// Goes on as if `row`, which is at `depth` within the walk, had just been yielded.
    pub(super) fn resume_after(&mut self, row: RowId, depth: u32) -> Result<()> {
        self.jump(self.tour.find(TourItem::Opening(row))?)?;
        self.depth = depth;
        let depths = std::mem::replace(&mut self.depths, 0..=u32::MAX);
        self.step()?;
        self.depths = depths;
        if depth >= *self.depths.end() { self.skip_children() } else { Ok(()) }
    }

    /// The next node.
    #[inline(always)]
    pub fn step(&mut self) -> Result<Option<Step>> {
        self.entered = None;
        while self.has_markers()? {
            let (marker, depth) = (TourToken::decode(&self.markers[0]), self.depth);
            self.markers = &self.markers[1..];
            self.depth = depth.wrapping_add(marker.net() as u32);
            self.examined += u64::from(marker.opens());
            let has_children = !marker.closes();
            if has_children && depth >= *self.depths.end() {
                self.leave(marker.row)?;
            } else {
                self.end_at_top();
                self.entered =
                    (has_children && depth >= *self.depths.start()).then_some(marker.row);
            }
            if marker.opens() && self.depths.contains(&depth) {
                return Ok(Some(Step { row: marker.row, depth, has_children }));
            }
        }
        Ok(None)
    }

    /// Passes over the descendants of the node that was yielded last.
    pub fn skip_children(&mut self) -> Result<()> {
        self.entered.take().map_or(Ok(()), |row| self.leave(row))
    }

    /// Passes over the descendants and the later siblings of `step`, which was yielded last.
    pub fn skip_siblings(&mut self, step: Step) -> Result<()> {
        let parent = self.tour.parent(step.row)?.row().filter(|_| step.depth > 0);
        (self.depth, self.entered) = (step.depth, None);
        match parent {
            Some(parent) => self.leave(parent)?,
            None => (self.block, self.markers) = (None, &[]),
        }
        Ok(())
    }

    /// Fills `rows` from the front, and returns how many it wrote: fewer only at the end.
    #[inline]
    fn next_rows(&mut self, rows: &mut [RowId]) -> Result<usize> {
        let mut filled = 0;
        let (least, greatest) = (*self.depths.start(), *self.depths.end());
        // Whether every node but the top is within the bounds.
        let is_unbounded = greatest == u32::MAX && least <= u32::from(self.is_subtree);
        while filled < rows.len() && self.has_markers()? {
            if is_unbounded && self.depth >= least {
                filled += self.copy_rows(&mut rows[filled..]);
            } else if let leaves @ 1.. = self.copy_leaves(&mut rows[filled..]) {
                filled += leaves;
            } else if let Some(step) = self.step()? {
                rows[filled] = step.row;
                filled += 1;
            }
        }
        Ok(filled)
    }

    /// All the rows that remain.
    pub fn into_rows(mut self) -> Result<Vec<RowId>> {
        let mut rows = Vec::new();
        self.fill(&mut rows, usize::MAX)?;
        Ok(rows)
    }

    /// Copies the rows that open in the current block, with no branch on a marker's kind.
    #[inline]
    fn copy_rows(&mut self, rows: &mut [RowId]) -> usize {
        let floor = if self.is_subtree { 0 } else { u32::MAX };
        let (mut filled, mut depth, mut markers) = (0, self.depth, self.markers.iter());
        while let Some(slot) = rows.get_mut(filled)
            && let Some(marker) = markers.next().map(TourToken::decode)
        {
            *slot = marker.row;
            filled += usize::from(marker.opens());
            depth = depth.wrapping_add(marker.net() as u32);
            if depth == floor {
                break;
            }
        }
        (self.markers, self.depth, self.entered) = (markers.as_slice(), depth, None);
        self.examined += filled as u64;
        self.end_at_top();
        filled
    }

    /// Copies the rows of the siblings without children that come next, if they are within bounds.
    #[inline]
    fn copy_leaves(&mut self, rows: &mut [RowId]) -> usize {
        if self.depth == 0 || !self.depths.contains(&self.depth) {
            return 0;
        }
        let mut filled = 0;
        for (slot, marker) in rows.iter_mut().zip(self.markers.iter().map(TourToken::decode)) {
            if marker != TourToken::leaf(marker.row) {
                break;
            }
            *slot = marker.row;
            filled += 1;
        }
        (self.markers, self.entered) = (&self.markers[filled..], None);
        self.examined += filled as u64;
        filled
    }

    #[inline]
    fn end_at_top(&mut self) {
        if self.is_subtree && self.depth == 0 {
            (self.block, self.markers) = (None, &[]);
        }
    }

    /// Jumps past the closing of the open node `row`.
    fn leave(&mut self, row: RowId) -> Result<()> {
        self.depth = self.depth.wrapping_sub(1);
        self.end_at_top();
        if self.block.is_none() {
            return Ok(());
        }
        // The markers at hand are in the cache, which the node's record may not be.
        match self.markers.iter().position(|marker| TourToken::decode(marker).row == row) {
            Some(index) => self.markers = &self.markers[index + 1..],
            None => self.jump(self.tour.find(TourItem::Closing(row))?.after())?,
        }
        Ok(())
    }

    #[inline(always)]
    fn jump(&mut self, gap: TourPosition) -> Result<()> {
        self.following = &[];
        self.enter(gap)
    }

    #[inline(always)]
    fn enter(&mut self, gap: TourPosition) -> Result<()> {
        self.hops += 1;
        self.tour.check_progress(self.hops)?;
        (self.block, self.markers) = (Some(gap.block), self.tour.around(gap)?.1.as_chunks().0);
        Ok(())
    }

    #[inline]
    fn has_markers(&mut self) -> Result<bool> {
        if self.markers.is_empty() { self.next_block() } else { Ok(true) }
    }

    fn next_block(&mut self) -> Result<bool> {
        let Some(block) = self.block.take() else { return Ok(false) };
        if self.following.is_empty() {
            self.following =
                self.tour.around(self.tour.find(TourItem::ChildEntry(block))?.after())?.1;
        }
        let next = match self.tour.entries(self.following).next() {
            Some(entry) => {
                self.following = &self.following[entry.0.len()..];
                Some(TourBlock::leaf(entry.child()))
            }
            None => self.tour.beside(block, Ascending)?,
        };
        let Some(block) = next else { return Ok(false) };
        self.enter(TourPosition { block, index: 0 })?;
        if self.markers.is_empty() { Err(damaged("has an empty block")) } else { Ok(true) }
    }
}

impl RowIdStream for Walk<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let mut wanted = limit.max(1);
        while wanted > 0 && self.block.is_some() {
            let (start, room) = (rows.len(), wanted.min(256));
            rows.resize(start + room, 0);
            let filled =
                self.next_rows(&mut rows[start..]).inspect_err(|_| rows.truncate(start))?;
            rows.truncate(start + filled);
            wanted -= filled;
        }
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.examined
    }
}

/// Every row, in the reverse of depth-first order.
pub(super) struct Backward<'a> {
    tour: EulerTour<'a>,
    block: Option<TourBlock>,
    hops: u64,
    examined: u64,
}

impl<'a> Backward<'a> {
    pub fn new(tour: EulerTour<'a>) -> Result<Self> {
        let block = tour.start(Descending)?.map(|gap| gap.block);
        Ok(Self { tour, block, hops: 0, examined: 0 })
    }
}

impl RowIdStream for Backward<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let start = rows.len();
        while rows.len() - start < limit.max(1)
            && let Some(block) = self.block
        {
            self.hops += 1;
            self.tour.check_progress(self.hops)?;
            let markers = TourToken::all(self.tour.items(block)?).rev();
            rows.extend(markers.filter(|marker| marker.opens()).map(|marker| marker.row));
            self.block = self.tour.beside(block, Descending)?;
        }
        self.examined += (rows.len() - start) as u64;
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.examined
    }
}
