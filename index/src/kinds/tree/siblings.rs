//! Finds where a node belongs among its siblings.
//!
//! No table lists siblings by key. They already lie in order along the tour, so a binary search
//! picks a position, climbs from the node there to the sibling that it is under, and compares with
//! that sibling's document. Waiting nodes lie after the roots, and count as greater than any.

use std::ops::Range;

use super::definition::TreeIndex;
use super::euler_tour::{EulerTour, TourItem};
use super::layout::{Parent, damaged};
use super::splice::SiblingPosition;
use crate::contract::context::ReadContext;
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::RowId;

/// A binary search among the children of one node.
pub(super) struct SiblingSearch<'a, F> {
    tour: EulerTour<'a>,
    parent: Parent,
    /// Whether the sought position is before the sibling with this document.
    is_past: F,
}

/// Returns a search for the position of `document` among the children of `parent`.
#[inline]
pub(super) fn search_for_document<'a>(
    index: &'a TreeIndex,
    context: ReadContext<'a>,
    parent: Parent,
    document: DocRef<'a>,
) -> SiblingSearch<'a, impl Fn(DocRef<'_>) -> bool> {
    let values = index.order.get_sort_values(document);
    SiblingSearch::with_predicate(index.tour(context), parent, move |sibling: DocRef<'_>| {
        index.order.compare_values(&values, sibling).is_lt()
    })
}

impl<'a, F: Fn(DocRef<'_>) -> bool> SiblingSearch<'a, F> {
    pub fn with_predicate(tour: EulerTour<'a>, parent: Parent, is_past: F) -> Self {
        Self { tour, parent, is_past }
    }

    /// The slot for a node that is not yet a child of the parent.
    pub fn slot(&self) -> Result<SiblingPosition> {
        let last = self.parent.row().map_or(SiblingPosition::End, SiblingPosition::LastUnder);
        if self.parent == Parent::Missing {
            return Ok(last);
        }
        match self.tour.last_child(self.parent.row())? {
            Some(child) if self.precedes(child)? => self.search_up_to(child),
            _ => Ok(last),
        }
    }

    /// The new slot for a child whose rank has changed, unless it is still in order. Its own
    /// document no longer fits its position, so the search keeps to one side of it.
    pub fn new_slot(&self, row: RowId) -> Result<Option<SiblingPosition>> {
        if let Some(previous) = self.tour.sibling(row, Descending)?
            && self.precedes(previous)?
        {
            return self.search_up_to(previous).map(Some);
        }
        let Some(next) = self.tour.sibling(row, Ascending)? else { return Ok(None) };
        if self.precedes(next)? {
            return Ok(None);
        }
        match self.tour.last_child(self.parent.row())? {
            Some(last) if self.precedes(last)? => {
                let (start, (end, depth)) = (self.tour.place(next)?.0, self.tour.place(last)?);
                self.search(start..end, depth, last).map(Some)
            }
            _ => {
                Ok(Some(self.parent.row().map_or(SiblingPosition::End, SiblingPosition::LastUnder)))
            }
        }
    }

    fn precedes(&self, sibling: RowId) -> Result<bool> {
        if self.parent == Parent::None && self.tour.parent(sibling)? == Parent::Missing {
            return Ok(true);
        }
        Ok((self.is_past)(self.tour.context.document(sibling)?))
    }

    /// Searches the siblings before `greater`.
    fn search_up_to(&self, greater: RowId) -> Result<SiblingPosition> {
        if self.tour.sibling(greater, Descending)?.is_none() {
            return Ok(SiblingPosition::Before(greater));
        }
        let start =
            self.parent.row().map_or(Ok(0), |row| self.tour.place(row).map(|at| at.0 + 1))?;
        let (end, depth) = self.tour.place(greater)?;
        self.search(start..end, depth, greater)
    }

    /// Searches the siblings at `depth` whose subtrees fill `positions`, which `greater` follows.
    fn search(
        &self,
        mut positions: Range<u64>,
        depth: u32,
        mut greater: RowId,
    ) -> Result<SiblingPosition> {
        while !positions.is_empty() {
            let middle = positions.start.midpoint(positions.end);
            let (spot, row, found_depth) = self.tour.select(middle)?;
            let sibling = match found_depth.saturating_sub(depth) {
                0 => row,
                up => self.tour.enclosing(spot, up)?.ok_or_else(|| damaged("has a wrong depth"))?,
            };
            // Cutting off the sibling's whole subtree means that none is compared twice.
            if self.precedes(sibling)? {
                let start = if sibling == row { middle } else { self.tour.place(sibling)?.0 };
                (greater, positions.end) = (sibling, start.min(middle));
            } else if self
                .tour
                .marker(spot, Ascending)?
                .is_some_and(|m| m.row == sibling && m.closes())
            {
                positions.start = middle + 1;
            } else {
                let (end, _) = self.tour.measure(self.tour.find(TourItem::Closing(sibling))?)?;
                positions.start = end.max(middle + 1);
            }
        }
        Ok(SiblingPosition::Before(greater))
    }
}
