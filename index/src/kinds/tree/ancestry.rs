//! A node's relatives, as the tour and the parent links give them.
//!
//! Following parent links beats searching the tour while the way is short. So each question about
//! ancestors follows a bounded number of links, and turns to the tour only if that did not settle it.

use super::euler_tour::{EulerTour, TourItem};
use super::layout::{PARENTS, damaged};
use crate::error::Result;
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::{Direction, RowId};

/// The most links that are followed before the tour is searched instead.
const NEAR: usize = 64;

impl EulerTour<'_> {
    /// The first child of a node, or the first node at the top level.
    pub fn first_child(self, parent: Option<RowId>) -> Result<Option<RowId>> {
        self.end_child(parent, Ascending)
    }

    /// The last child of a node, or the last node at the top level.
    pub fn last_child(self, parent: Option<RowId>) -> Result<Option<RowId>> {
        self.end_child(parent, Descending)
    }

    pub fn end_child(self, parent: Option<RowId>, direction: Direction) -> Result<Option<RowId>> {
        let gap = match (parent, direction) {
            (None, _) => self.start(direction)?,
            (Some(row), Ascending) => Some(self.find(TourItem::Opening(row))?.after()),
            (Some(row), Descending) => Some(self.find(TourItem::Closing(row))?),
        };
        let Some(gap) = gap else { return Ok(None) };
        // Beside a leaf's one marker lies a stranger, so look at the node's own marker first.
        let back = if direction == Ascending { Descending } else { Ascending };
        if parent.is_some() && self.marker(gap, back)?.is_none_or(|own| own.net() == 0) {
            return Ok(None);
        }
        Ok(self.marker(gap, direction)?.map(|marker| marker.row))
    }

    /// The sibling next to `row` on one side.
    pub fn sibling(self, row: RowId, direction: Direction) -> Result<Option<RowId>> {
        let marker = match direction {
            Ascending => {
                let gap = self.find(TourItem::Closing(row))?.after();
                self.marker(gap, direction)?.filter(|marker| marker.opens())
            }
            Descending => {
                let gap = self.find(TourItem::Opening(row))?;
                self.marker(gap, direction)?.filter(|marker| marker.closes())
            }
        };
        Ok(marker.map(|marker| marker.row))
    }

    /// The nodes before `row` in depth-first order, and its depth.
    pub fn place(self, row: RowId) -> Result<(u64, u32)> {
        self.measure(self.find(TourItem::Opening(row))?)
    }

    /// The number of nodes in the subtree of `row`, itself included.
    pub fn size(self, row: RowId) -> Result<u64> {
        let (from, to) = self.subtree(row)?;
        let nodes = self.span(from, to)?.map(|span| span.nodes).filter(|&nodes| nodes > 0);
        nodes.ok_or_else(|| damaged("is out of order"))
    }

    pub fn depth(self, row: RowId) -> Result<u32> {
        match self.context.follow(PARENTS, row, &mut [0; NEAR])? {
            NEAR => Ok(self.place(row)?.1),
            depth => Ok(depth as u32),
        }
    }

    /// A node and its ancestors, nearest first, or nothing if they are many.
    pub fn short_lineage(self, row: RowId) -> Result<Vec<RowId>> {
        let mut chain = [row; NEAR + 1];
        Ok(match self.context.follow(PARENTS, row, &mut chain[1..])? {
            NEAR => Vec::new(),
            depth => chain[..=depth].to_vec(),
        })
    }

    /// The ancestor `levels` levels above `row`, where 0 is the node itself.
    pub fn ancestor(self, row: RowId, levels: u32) -> Result<Option<RowId>> {
        if levels == 0 {
            return Ok(Some(row));
        }
        self.enclosing(self.find(TourItem::Opening(row))?, levels)
    }

    /// Hands `visit` the ancestors in batches, nearest first and at most `limit` of them.
    #[inline(always)]
    pub fn visit_ancestors(
        self,
        mut row: RowId,
        limit: u32,
        mut visit: impl FnMut(&[RowId]),
    ) -> Result<()> {
        let (mut chain, mut climbed) = ([0; NEAR], 0);
        loop {
            let room = NEAR.min(limit as usize - climbed);
            let found = self.context.follow(PARENTS, row, &mut chain[..room])?;
            visit(&chain[..found]);
            if found < NEAR {
                return Ok(());
            }
            (row, climbed) = (chain[NEAR - 1], climbed + NEAR);
            self.check_progress(climbed as u64)?;
        }
    }

    /// How many levels `row` lies below `top`, if it is in that subtree.
    #[inline(always)]
    pub fn distance(self, top: RowId, row: RowId) -> Result<Option<u32>> {
        if top == row {
            return Ok(Some(0));
        }
        let mut chain = [0; NEAR];
        let found = self.context.follow(PARENTS, row, &mut chain)?;
        let near = chain[..found].iter().position(|&ancestor| ancestor == top);
        if near.is_some() || found < NEAR {
            return Ok(near.map(|index| index as u32 + 1));
        }
        let inside = self.find(TourItem::Opening(top))?.after();
        let span = self.span(inside, self.find(TourItem::Opening(row))?)?;
        let is_open = self.first_child(Some(top))?.is_some();
        Ok(span.filter(|span| is_open && span.least == 0).map(|span| (span.net + 1) as u32))
    }

    /// The deepest node whose subtree holds both `a` and `b`.
    #[inline]
    pub fn common_ancestor(self, a: RowId, b: RowId) -> Result<Option<RowId>> {
        let (mut above_a, mut above_b) = ([a; NEAR + 1], [b; NEAR + 1]);
        let chains = [&mut above_a[1..], &mut above_b[1..]];
        let [depth_a, depth_b] = self.context.follow_both(PARENTS, [a, b], chains)?;
        if depth_a < NEAR && depth_b < NEAR {
            let pairs = above_a[..=depth_a].iter().rev().zip(above_b[..=depth_b].iter().rev());
            return Ok(pairs.take_while(|(a, b)| a == b).last().map(|(&row, _)| row));
        }
        for (first, second) in [(a, b), (b, a)] {
            let from = self.find(TourItem::Opening(first))?;
            if let Some(span) = self.span(from, self.find(TourItem::Opening(second))?)? {
                return match self.distance(first, second)? {
                    Some(_) => Ok(Some(first)),
                    None => self.enclosing(from, (1 - span.least) as u32),
                };
            }
        }
        Err(damaged("is out of order"))
    }
}
