//! Pages of children and of descendants, which resume from sort values and not from a node.
//!
//! A position is a path of [`SortValues`], one for each level below the top of the listing. It stays
//! meaningful when the nodes on it move or are deleted. While they stay, no search is needed.

use super::order::SortValues;
use super::reader::Nodes;
use super::sibling_range::SiblingStream;
use crate::document::borrowed::ValueRef;
use crate::error::{Error, Result};
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::rows::RowIdStream;
use crate::storage::{Direction, RowId};

/// Where some sort values lie among the children of one node.
enum ChildPosition {
    /// At the child that had them, which has passed no sibling since.
    At(RowId),
    /// Before this child, or after the last one.
    Before(Option<RowId>),
}

impl<'a> Nodes<'a> {
    /// Returns up to `limit` children of `parent`, or roots, in `direction`: the first ones, or
    /// those beyond `position`.
    pub fn list_children_page(
        self,
        parent: Option<RowId>,
        position: Option<&[ValueRef<'_>]>,
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<RowId>> {
        let position = position.map(|values| self.locate_child(parent, values)).transpose()?;
        let first_row = match (position, direction) {
            (None, _) => self.first_child(parent, direction)?,
            (Some(ChildPosition::At(row)), _) => self.sibling(row, direction)?,
            (Some(ChildPosition::Before(row)), Ascending) => row,
            (Some(ChildPosition::Before(row)), Descending) => {
                self.find_child_before(parent, row)?
            }
        };
        let mut rows = Vec::with_capacity(limit.min(1024));
        if let Some(first_row) = first_row {
            SiblingStream::new(self.tour, first_row, None, direction)?.fill(&mut rows, limit)?;
        }
        Ok(rows)
    }

    /// Returns up to `limit` descendants of `top`, or nodes of the forest, that follow `position`
    /// in depth-first order. The empty path is the position before all of them.
    pub fn list_descendants_page(
        self,
        top: Option<RowId>,
        position: &[SortValues<'_>],
        limit: usize,
    ) -> Result<Vec<RowId>> {
        let mut walk = self.walk(top, u32::from(top.is_some())..=u32::MAX)?;
        // The node that the walk has passed last, its level in `position`, and whether the walk
        // has passed its descendants too.
        let (mut last_row, mut level_count, mut skips_children) = (top, 0, false);
        for values in position {
            let next_row = match self.locate_child(last_row, values)? {
                ChildPosition::At(row) => Some(row),
                ChildPosition::Before(row) => {
                    let Some(previous) = self.find_child_before(last_row, row)? else { break };
                    skips_children = true;
                    Some(previous)
                }
            };
            (last_row, level_count) = (next_row, level_count + 1);
            if skips_children {
                break;
            }
        }
        if let Some(row) = last_row.filter(|_| level_count > 0) {
            walk.resume_after(row, level_count - u32::from(top.is_none()))?;
            if skips_children {
                walk.skip_children()?;
            }
        }
        let mut rows = Vec::new();
        walk.fill(&mut rows, limit)?;
        Ok(rows)
    }

    /// Returns the position of `row` below `top`, or in the forest.
    pub fn get_page_position(self, top: Option<RowId>, row: RowId) -> Result<Vec<SortValues<'a>>> {
        let ancestor_count = match top {
            None => u32::MAX,
            Some(top) => match self.distance(top, row)? {
                Some(distance @ 1..) => distance - 1,
                _ => {
                    let (id, top) = (self.id(row)?, self.id(top)?);
                    return Err(Error::InvalidArgument(format!(
                        "{id} is not a descendant of {top}"
                    )));
                }
            },
        };
        let mut rows = self.ancestors(row, ancestor_count)?;
        rows.reverse();
        rows.push(row);
        let order = &self.index().order;
        self.documents_of(rows).map(|document| Ok(order.get_sort_values(document?))).collect()
    }

    fn locate_child(self, parent: Option<RowId>, values: &[ValueRef<'_>]) -> Result<ChildPosition> {
        let order = &self.index().order;
        let Some(id) = values.last().filter(|_| values.len() == order.get_fields().len() + 1)
        else {
            let problem = "the page token is from a tree index with a different orderBy";
            return Err(Error::InvalidArgument(problem.into()));
        };
        let mut child = self.tour.context.row_of(*id)?;
        if let Some(row) = child {
            if self.parent(row)? != parent {
                child = None;
            } else if order.compare_values(values, self.document(row)?).is_eq() {
                return Ok(ChildPosition::At(row));
            }
        }
        let next_row =
            self.find_first_child(parent, |it| order.compare_values(values, it).is_lt())?;
        Ok(match child {
            Some(row) if next_row == child || next_row == self.sibling(row, Ascending)? => {
                ChildPosition::At(row)
            }
            _ => ChildPosition::Before(next_row),
        })
    }
}
