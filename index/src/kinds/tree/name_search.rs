//! Finds nodes by their names: one child, or every path that matches a glob pattern.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::reader::Nodes;
use crate::contract::hierarchy::ReachableSet;
use crate::document::borrowed::ValueRef;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::Result;
use crate::key::Collation;
use crate::key::glob::{Glob, GlobRemainder};
use crate::storage::rows::{RowIdStream, RowList};
use crate::storage::{Direction, RowId};

impl Nodes<'_> {
    /// Whether siblings sort by `field` first, so that one is found by binary search.
    pub fn is_ordered_by(self, field: &Path) -> bool {
        self.index().order.get_fields().first().is_some_and(|(path, _)| path == field)
    }

    /// Returns the children of `parent`, or the roots, whose `field` equals `name` under the
    /// index's collation.
    pub fn find_children_by_name(
        self,
        parent: Option<RowId>,
        field: &Path,
        name: &str,
    ) -> Result<Vec<RowId>> {
        let (name, collation) = (Value::from(name), self.index().order.get_collation());
        if self.is_ordered_by(field) {
            return self.find_children_by_order_value(parent, name.as_ref());
        }
        let (children, mut rows) = (self.children(parent)?.into_rows()?, Vec::new());
        for (&row, document) in children.iter().zip(self.documents_of(children.clone())) {
            let is_equal = |value| Collation::compare_with(collation, value, name.as_ref()).is_eq();
            if field.get(document?).is_some_and(is_equal) && !self.is_waiting(row)? {
                rows.push(row);
            }
        }
        Ok(rows)
    }

    /// Returns, in depth-first order, the nodes whose path of `field` values matches `glob`. Paths
    /// begin at the children of `start`, or at the roots.
    pub fn find_glob_matches(
        self,
        start: Option<RowId>,
        field: &Path,
        glob: &Glob,
    ) -> Result<Vec<RowId>> {
        let (collation, mut matches) = (self.index().order.get_collation(), Vec::new());
        // The nodes to visit, the next one last, each with the state after its own name.
        let mut pending = vec![(start, glob.get_initial_state())];
        let mut visit_count = 0;
        while let Some((parent, state)) = pending.pop() {
            visit_count += 1;
            self.tour.check_progress(visit_count)?;
            matches.extend(parent.filter(|_| glob.is_full_match(state)));
            let list_descendants =
                || self.walk(parent, u32::from(parent.is_some())..=u32::MAX)?.into_rows();
            let children = match glob.get_remainder(state) {
                GlobRemainder::Nothing => continue,
                GlobRemainder::Everything => {
                    matches.append(&mut list_descendants()?);
                    continue;
                }
                GlobRemainder::LastName(state) => {
                    let rows = list_descendants()?;
                    for (&row, document) in rows.iter().zip(self.documents_of(rows.clone())) {
                        if glob.advance_state(state, field.get(document?), collation) != 0 {
                            matches.push(row);
                        }
                    }
                    continue;
                }
                // Reading a few children together costs less than a binary search.
                GlobRemainder::Literal(name)
                    if self.is_ordered_by(field) && self.has_many_children(parent)? =>
                {
                    self.find_children_by_name(parent, field, name)?
                }
                GlobRemainder::Literal(_) | GlobRemainder::Other => {
                    self.children(parent)?.into_rows()?
                }
            };
            let first_child = pending.len();
            for (&row, document) in children.iter().zip(self.documents_of(children.clone())) {
                let state = glob.advance_state(state, field.get(document?), collation);
                if state != 0 {
                    pending.push((Some(row), state));
                }
            }
            pending[first_child..].reverse();
        }
        Ok(matches)
    }

    fn has_many_children(self, parent: Option<RowId>) -> Result<bool> {
        const MAX_SCANNED_CHILDREN: usize = 32;
        let children =
            self.list_children_page(parent, None, Direction::Ascending, MAX_SCANNED_CHILDREN + 1)?;
        Ok(children.len() > MAX_SCANNED_CHILDREN)
    }
}

/// The nodes that a glob pattern matches.
pub(super) struct GlobMatches<'a> {
    nodes: Nodes<'a>,
    /// In depth-first order.
    rows: Vec<RowId>,
    row_set: OnceCell<HashSet<RowId>>,
}

impl<'a> GlobMatches<'a> {
    /// See [`Forest::match_glob`](crate::Forest::match_glob).
    pub fn find(
        nodes: Nodes<'a>,
        start: Option<ValueRef<'_>>,
        field: &Path,
        glob: &Glob,
    ) -> Result<Self> {
        let start = match start {
            Some(id) if id.is_null() => Some(None),
            Some(id) => nodes.tour.context.row_of(id)?.map(Some),
            None => None,
        };
        let rows =
            start.map_or(Ok(Vec::new()), |start| nodes.find_glob_matches(start, field, glob))?;
        Ok(Self { nodes, rows, row_set: OnceCell::new() })
    }

    fn has_row(&self, row: RowId) -> bool {
        self.row_set.get_or_init(|| self.rows.iter().copied().collect()).contains(&row)
    }
}

impl<'a> ReachableSet<'a> for GlobMatches<'a> {
    fn estimate(&self) -> u64 {
        self.rows.len() as u64
    }

    fn count(&self) -> Option<u64> {
        Some(self.estimate())
    }

    fn contains(&self, id: ValueRef<'_>) -> Result<bool> {
        Ok(self.nodes.tour.context.row_of(id)?.is_some_and(|row| self.has_row(row)))
    }

    fn contains_row(&self, row: RowId) -> Result<Option<bool>> {
        Ok(Some(self.has_row(row)))
    }

    fn for_each_id(&self, visit: &mut dyn FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        self.nodes
            .documents_of(self.rows.clone())
            .try_for_each(|document| visit(document?.stored_id()?))
    }

    fn rows(&self) -> Result<Option<Box<dyn RowIdStream + 'a>>> {
        Ok(Some(Box::new(RowList::new(self.rows.clone(), self.estimate()))))
    }
}
