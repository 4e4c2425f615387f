//! The questions that a tree index answers, in terms of rows.

use std::ops::RangeInclusive;

use super::definition::{TreeIndex, id_of};
use super::euler_tour::EulerTour;
use super::layout::Parent;
use super::summary::{RollupSummary, count_value};
use super::walk::Walk;
use crate::contract::context::ReadContext;
use crate::contract::document_iterator::DocumentIterator;
use crate::contract::hierarchy::{NodeProperty, append_path_segment};
use crate::contract::rollup::Rollup;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::storage::{Direction, RowId};

/// One state of a tree index. Each row given to it must be that of a document.
///
/// Within a transaction, a node whose parent is missing counts as a root after all the others.
#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    index: &'a TreeIndex,
    pub(super) tour: EulerTour<'a>,
}

impl<'a> Nodes<'a> {
    #[inline]
    pub(super) fn new(index: &'a TreeIndex, context: ReadContext<'a>) -> Self {
        Self { index, tour: index.tour(context) }
    }

    /// The definition.
    pub fn index(self) -> &'a TreeIndex {
        self.index
    }

    /// The row of the node with this id, or [`Error::NotFound`].
    #[inline(always)]
    pub fn row(self, id: ValueRef<'_>) -> Result<RowId> {
        found(self.tour.context.row_of(id)?, id)
    }

    /// The rows of two nodes, whose look-ups overlap.
    #[inline(always)]
    pub fn rows(self, a: ValueRef<'_>, b: ValueRef<'_>) -> Result<(RowId, RowId)> {
        let [first, second] = self.tour.context.rows_of(a, b)?;
        Ok((found(first, a)?, found(second, b)?))
    }

    /// A hint that documents near this node in depth-first order will soon be read.
    #[inline(always)]
    pub fn prefetch_near(self, row: RowId) {
        // Asking for the node's record starts to load it too.
        let _ = self.tour.node(row);
        self.tour.context.prefetch_document(row);
    }

    /// The document of a node.
    #[inline(always)]
    pub fn document(self, row: RowId) -> Result<DocRef<'a>> {
        self.tour.context.document(row)
    }

    /// The `_id` of a node.
    #[inline]
    pub fn id(self, row: RowId) -> Result<ValueRef<'a>> {
        self.document(row).map(id_of)
    }

    /// The parent, unless the node is a root.
    #[inline]
    pub fn parent(self, row: RowId) -> Result<Option<RowId>> {
        Ok(self.tour.parent(row)?.row())
    }

    /// Whether the node names a parent that does not exist, as it may until its transaction ends.
    pub fn is_waiting(self, row: RowId) -> Result<bool> {
        Ok(self.tour.parent(row)? == Parent::Missing)
    }

    /// The number of ancestors.
    pub fn depth(self, row: RowId) -> Result<u32> {
        self.tour.depth(row)
    }

    /// The nearest `limit` ancestors, nearest first.
    #[inline(always)]
    pub fn ancestors(self, row: RowId, limit: u32) -> Result<Vec<RowId>> {
        let mut chain = Vec::new();
        self.tour.visit_ancestors(row, limit, |rows| chain.extend_from_slice(rows))?;
        Ok(chain)
    }

    /// How many levels `row` lies below `top`, if it is in that subtree.
    #[inline(always)]
    pub fn distance(self, top: RowId, row: RowId) -> Result<Option<u32>> {
        self.tour.distance(top, row)
    }

    /// The deepest node whose subtree holds both, unless they have different roots.
    #[inline]
    pub fn lowest_common_ancestor(self, a: RowId, b: RowId) -> Result<Option<RowId>> {
        self.tour.common_ancestor(a, b)
    }

    /// The number of nodes in the forest.
    pub fn get_node_count(self) -> Result<u64> {
        self.tour.context.document_count()
    }

    /// The number of descendants.
    pub fn descendant_count(self, row: RowId) -> Result<u64> {
        Ok(self.tour.size(row)? - 1)
    }

    /// The child of a node, or the root, that comes first in `direction`.
    pub fn first_child(self, parent: Option<RowId>, direction: Direction) -> Result<Option<RowId>> {
        self.tour.end_child(parent, direction)
    }

    /// The sibling next to a node in `direction`.
    pub fn sibling(self, row: RowId, direction: Direction) -> Result<Option<RowId>> {
        self.tour.sibling(row, direction)
    }

    /// The nodes within `depths` of `top`, or with no top the nodes of the forest at those depths.
    #[inline(always)]
    pub fn walk(self, top: Option<RowId>, depths: RangeInclusive<u32>) -> Result<Walk<'a>> {
        Walk::new(self.tour, top, depths)
    }

    /// The children of a node, or the roots.
    #[inline(always)]
    pub fn children(self, parent: Option<RowId>) -> Result<Walk<'a>> {
        let depth = u32::from(parent.is_some());
        self.walk(parent, depth..=depth)
    }

    /// The documents of the nodes of a walk.
    #[inline(always)]
    pub fn documents(self, walk: Walk<'a>) -> DocumentIterator<'a> {
        DocumentIterator::new(self.tour.context, Box::new(walk))
    }

    /// The documents in these rows.
    #[inline]
    pub fn documents_of(self, rows: Vec<RowId>) -> DocumentIterator<'a> {
        DocumentIterator::listed(self.tour.context, rows)
    }

    /// Rolls up a field over a subtree. That takes logarithmic time if the index summarizes the
    /// field and no decimal is among its values there; otherwise the documents are read.
    pub fn rollup(self, row: RowId, field: &Path) -> Result<Rollup> {
        if let Some(field) = self.index.rollups.iter().position(|path| path == field) {
            let (tour, mut summary) = (self.tour, RollupSummary::default());
            let (from, to) = tour.subtree(row)?;
            tour.cover(from, to, |level, items| {
                summary.extend(tour.shape, field, (level, items), tour.value_reader())
            })?;
            if let Some(rollup) = summary.finish()? {
                return Ok(rollup);
            }
        }
        let documents = self.documents(self.walk(Some(row), 0..=u32::MAX)?);
        Rollup::of(documents.map(|document| Ok(field.get(document?))))
    }

    /// The documents of the ancestors, from the root down.
    #[inline(always)]
    pub fn lineage(self, row: RowId) -> Result<DocumentIterator<'a>> {
        let mut chain = self.ancestors(row, u32::MAX)?;
        chain.reverse();
        Ok(self.documents_of(chain))
    }

    pub(super) fn meta(self, row: RowId, meta: &NodeProperty) -> Result<Value> {
        let list = |documents: DocumentIterator<'a>, field: &Option<Path>| {
            let field = field.as_ref().unwrap_or(&self.index.id);
            let mut values = DocBuilder::new_array();
            for document in documents {
                values.push(field.get(document?).unwrap_or(ValueRef::NULL));
            }
            Ok(values.finish_value())
        };
        // Each earlier node has taken two numbers, but for the ancestors, which are still open.
        let left = || {
            self.tour
                .place(row)
                .map(|(before, depth)| (2 * before + 1).saturating_sub(depth.into()))
        };
        match meta {
            NodeProperty::Depth => Ok(count_value(self.depth(row)?.into())),
            NodeProperty::Ancestors(field) => list(self.lineage(row)?, field),
            NodeProperty::Children(field) => list(self.documents(self.children(Some(row))?), field),
            NodeProperty::Path => self.materialized_path(row),
            NodeProperty::Left => left().map(count_value),
            NodeProperty::Right => Ok(count_value(left()? + 2 * self.tour.size(row)? - 1)),
            NodeProperty::DescendantCount => self.descendant_count(row).map(count_value),
            NodeProperty::Rollup(field) => self.rollup(row, field)?.to_value(),
            NodeProperty::Inherited(field) => {
                Ok(self.find_inherited(row, field)?.unwrap_or(ValueRef::NULL).into())
            }
            NodeProperty::Items(spec) => Err(Error::InvalidArgument(format!(
                "an index cannot read the items in the collection {:?}; run a query",
                spec.collection
            ))),
        }
    }

    fn materialized_path(self, row: RowId) -> Result<Value> {
        let mut path = String::from(",");
        for ancestor in self.lineage(row)? {
            append_path_segment(&mut path, id_of(ancestor?))?;
        }
        Ok(if path.len() == 1 { Value::null() } else { path.into() })
    }
}

#[inline(always)]
fn found(row: Option<RowId>, id: ValueRef<'_>) -> Result<RowId> {
    #[cold]
    fn not_found(id: ValueRef<'_>) -> Error {
        id.to_bson().map_or_else(|error| error, |id| Error::NotFound(Box::new(id)))
    }
    row.ok_or_else(|| not_found(id))
}

impl TreeIndex {
    /// The index as `context` has it.
    #[inline]
    pub fn nodes<'a>(&'a self, context: ReadContext<'a>) -> Nodes<'a> {
        Nodes::new(self, context)
    }
}
