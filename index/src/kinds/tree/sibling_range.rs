//! Lists consecutive siblings in either direction, at a cost that ignores their descendants.

use super::euler_tour::{EulerTour, TourItem, TourPosition};
use super::layout::{Parent, TourToken, damaged};
use super::reader::Nodes;
use super::siblings::SiblingSearch;
use super::splice::SiblingPosition;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::Result;
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::rows::RowIdStream;
use crate::storage::{Direction, RowId};

/// The siblings from one node on, in one direction.
pub(super) struct SiblingStream<'a> {
    tour: EulerTour<'a>,
    /// The gap before the next sibling in `direction`, or `None` after the end.
    gap: Option<TourPosition>,
    direction: Direction,
    /// The sibling after which the stream ends.
    last_row: Option<RowId>,
    block_visits: u64,
    examined_count: u64,
}

impl<'a> SiblingStream<'a> {
    /// Starts at `first_row`, and ends with `last_row` or else with the siblings.
    pub fn new(
        tour: EulerTour<'a>,
        first_row: RowId,
        last_row: Option<RowId>,
        direction: Direction,
    ) -> Result<Self> {
        let gap = Some(match direction {
            Ascending => tour.find(TourItem::Opening(first_row))?,
            Descending => tour.find(TourItem::Closing(first_row))?.after(),
        });
        Ok(Self { tour, gap, direction, last_row, block_visits: 0, examined_count: 0 })
    }

    /// Appends siblings from `tokens`, which follow `gap`, until `rows` has `end` entries. Returns
    /// the gap at which to continue.
    #[inline(always)]
    fn read_tokens(
        &self,
        tokens: impl Iterator<Item = TourToken>,
        mut gap: TourPosition,
        rows: &mut Vec<RowId>,
        end: usize,
    ) -> Result<Option<TourPosition>> {
        let is_forward = self.direction == Ascending;
        for token in tokens.take(end - rows.len()) {
            let is_parent = !if is_forward { token.opens() } else { token.closes() };
            if is_parent {
                return Ok(None);
            }
            rows.push(token.row);
            if Some(token.row) == self.last_row {
                return Ok(None);
            }
            if token.net() != 0 {
                return Ok(Some(match self.direction {
                    Ascending => self.tour.find(TourItem::Closing(token.row))?.after(),
                    Descending => self.tour.find(TourItem::Opening(token.row))?,
                }));
            }
            gap.index = if is_forward { gap.index + 1 } else { gap.index - 1 };
        }
        Ok(Some(gap))
    }

    fn find_adjacent_block(&self, gap: TourPosition) -> Result<Option<TourPosition>> {
        let Some(block) = self.tour.beside(gap.block, self.direction)? else { return Ok(None) };
        match self.tour.length(block)? {
            0 => Err(damaged("has an empty block")),
            _ if self.direction == Ascending => Ok(Some(TourPosition { block, index: 0 })),
            index => Ok(Some(TourPosition { block, index })),
        }
    }
}

impl RowIdStream for SiblingStream<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let (start, end) = (rows.len(), rows.len().saturating_add(limit.max(1)));
        while let Some(gap) = self.gap.filter(|_| rows.len() < end) {
            self.block_visits += 1;
            self.tour.check_progress(self.block_visits)?;
            self.gap = match (self.direction, self.tour.around(gap)?) {
                (Ascending, (_, [])) | (Descending, ([], _)) => self.find_adjacent_block(gap)?,
                (Ascending, (_, after)) => {
                    self.read_tokens(TourToken::all(after), gap, rows, end)?
                }
                (Descending, (before, _)) => {
                    self.read_tokens(TourToken::all(before).rev(), gap, rows, end)?
                }
            };
        }
        self.examined_count += (rows.len() - start) as u64;
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.examined_count
    }
}

impl<'a> Nodes<'a> {
    /// Returns the first child of `parent`, or the first root, for which `is_past` holds. It must
    /// be false for all the children before that one, and true for all after it.
    pub(super) fn find_first_child(
        self,
        parent: Option<RowId>,
        is_past: impl Fn(DocRef<'_>) -> bool,
    ) -> Result<Option<RowId>> {
        let parent = parent.map_or(Parent::None, Parent::NodeRecord);
        Ok(match SiblingSearch::with_predicate(self.tour, parent, is_past).slot()? {
            SiblingPosition::Before(row) => Some(row),
            _ => None,
        })
    }

    /// Returns the child of `parent` before `row`, or the last child if `row` is `None`.
    pub(super) fn find_child_before(
        self,
        parent: Option<RowId>,
        row: Option<RowId>,
    ) -> Result<Option<RowId>> {
        row.map_or_else(|| self.tour.last_child(parent), |row| self.sibling(row, Descending))
    }

    /// Returns the children of `parent` whose first order field equals `value` under the index's
    /// collation. The index must have an order field.
    pub(super) fn find_children_by_order_value(
        self,
        parent: Option<RowId>,
        value: ValueRef<'_>,
    ) -> Result<Vec<RowId>> {
        let compare = |document: DocRef<'_>| self.index().order.compare_field(0, value, document);
        let mut rows = Vec::new();
        let mut next_row = self.find_first_child(parent, |document| compare(document).is_le())?;
        while let Some(row) = next_row
            && compare(self.document(row)?).is_eq()
            && !self.is_waiting(row)?
        {
            rows.push(row);
            self.tour.check_progress(rows.len() as u64)?;
            next_row = self.sibling(row, Ascending)?;
        }
        Ok(rows)
    }
}
