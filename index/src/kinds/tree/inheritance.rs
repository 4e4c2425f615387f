//! Inherited values: a field of a node or of its nearest ancestor in which it is present and not null.

use foldhash::HashMap;

use super::reader::Nodes;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::path::Path;
use crate::error::Result;
use crate::storage::RowId;

#[inline(always)]
fn get_own_value<'a>(field: &Path, document: DocRef<'a>) -> Option<ValueRef<'a>> {
    field.get(document).filter(|value| !value.is_null())
}

impl<'a> Nodes<'a> {
    /// Returns the value of `field` that `row` inherits. It reads the ancestors up to the one that
    /// has the value.
    pub fn find_inherited(self, row: RowId, field: &Path) -> Result<Option<ValueRef<'a>>> {
        let (mut next_row, mut step_count) = (Some(row), 0);
        while let Some(row) = next_row {
            if let Some(value) = get_own_value(field, self.document(row)?) {
                return Ok(Some(value));
            }
            step_count += 1;
            self.tour.check_progress(step_count)?;
            next_row = self.parent(row)?;
        }
        Ok(None)
    }

    /// Lists the subtree of `top` depth first, each document with the value that it inherits.
    pub fn list_inherited(
        self,
        top: RowId,
        field: Path,
    ) -> Result<impl Iterator<Item = Result<(DocRef<'a>, Option<ValueRef<'a>>)>> + use<'a>> {
        let above_top = self.parent(top)?.map_or(Ok(None), |it| self.find_inherited(it, &field))?;
        // The value that the nodes at each depth inherit from their parent.
        let mut values_by_depth = vec![above_top];
        let mut walk = self.walk(Some(top), 0..=u32::MAX)?;
        Ok(self.documents(self.walk(Some(top), 0..=u32::MAX)?).map(move |document| {
            let (document, step) = (document?, walk.step()?);
            values_by_depth.truncate(step.map_or(0, |step| step.depth as usize) + 1);
            let value = get_own_value(&field, document).or_else(|| *values_by_depth.last()?);
            if step.is_some_and(|step| step.has_children) {
                values_by_depth.push(value);
            }
            Ok((document, value))
        }))
    }
}

/// Finds the inherited values of one field for many nodes in any order, and reads each ancestor once.
pub struct InheritanceCache<'a> {
    nodes: Nodes<'a>,
    field: Path,
    /// The inherited value of each ancestor that has been visited.
    values: HashMap<RowId, Option<ValueRef<'a>>>,
}

impl<'a> InheritanceCache<'a> {
    /// Creates an empty cache for `field`.
    pub fn new(nodes: Nodes<'a>, field: Path) -> Self {
        Self { nodes, field, values: HashMap::default() }
    }

    /// The inherited field.
    pub fn get_field(&self) -> &Path {
        &self.field
    }

    /// Returns the value that `row` inherits.
    pub fn find_inherited(&mut self, row: RowId) -> Result<Option<ValueRef<'a>>> {
        let mut value = get_own_value(&self.field, self.nodes.document(row)?);
        let mut ancestors = Vec::new();
        while value.is_none()
            && let Some(parent) = self.nodes.parent(ancestors.last().copied().unwrap_or(row))?
        {
            if let Some(cached) = self.values.get(&parent) {
                value = *cached;
                break;
            }
            ancestors.push(parent);
            self.nodes.tour.check_progress(ancestors.len() as u64)?;
            value = get_own_value(&self.field, self.nodes.document(parent)?);
        }
        self.values.extend(ancestors.into_iter().map(|ancestor| (ancestor, value)));
        Ok(value)
    }
}
