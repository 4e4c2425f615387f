//! The parsed definition of a closure index, and the edge operations that both graph
//! representations share.

use bson::Bson;

use super::block::NodeId;
use super::fields::ClosureFields;
use super::{fields, maintain};
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::hierarchy::TraversalDirection;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::storage::{Layout, RowId};

/// One closure index. Its methods take a scope exactly when it is defined with one.
pub struct ClosureIndex {
    pub(super) fields: ClosureFields,
    pub(super) max_pairs: u64,
    pub(super) representation: &'static dyn GraphRepresentation,
}

/// What differs between documents that are nodes and documents that are edges.
pub(super) trait GraphRepresentation: Sync {
    /// The tables after those of the pairs.
    fn tables(&self) -> &'static [Layout];

    /// The node that has this id in this scope.
    fn node(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        scope: ValueRef<'_>,
        id: ValueRef<'_>,
    ) -> Result<Option<NodeId>>;

    /// Appends the id of each node.
    fn ids<'a>(
        &self,
        context: ReadContext<'a>,
        nodes: &[NodeId],
        ids: &mut Vec<ValueRef<'a>>,
    ) -> Result<()>;

    fn admit(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        edit: &EdgeChange<'_>,
    ) -> Result<()>;

    fn apply(
        &self,
        index: &ClosureIndex,
        context: &mut WriteContext<'_>,
        edit: &EdgeChange<'_>,
    ) -> Result<()>;

    /// Fills the form's own tables, and returns each document's edges as node and link target.
    fn build(
        &self,
        index: &ClosureIndex,
        context: &mut WriteContext<'_>,
    ) -> Result<Vec<[NodeId; 2]>>;

    /// Checks the form's own tables, and returns the same edges as [`build`](Self::build).
    fn verify(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        report: &mut dyn FnMut(String),
    ) -> Result<Vec<[NodeId; 2]>>;
}

/// A change to what one row says of the graph.
pub(super) struct EdgeChange<'a> {
    pub(super) row: RowId,
    pub(super) old: Option<fields::Declared<'a>>,
    pub(super) new: Option<fields::Declared<'a>>,
}

impl ClosureIndex {
    /// Whether each document is an edge, rather than a node.
    pub fn documents_are_edges(&self) -> bool {
        self.fields.documents_are_edges
    }

    pub(super) fn get_representation(&self) -> &'static dyn GraphRepresentation {
        self.representation
    }

    /// `None` if the change leaves the graph alone.
    pub(super) fn edit<'a>(&self, change: &Change<'a>) -> Result<Option<EdgeChange<'a>>> {
        let declared = |document: Option<DocRef<'a>>| {
            document.map_or(Ok(None), |document| self.fields.declared(document))
        };
        let (old, new) = (declared(change.old)?, declared(change.new)?);
        Ok((old != new).then_some(EdgeChange { row: change.row, old, new }))
    }

    /// Adds an edge between each of `holders` and each of the `targets` of their links.
    pub(super) fn link(
        &self,
        context: &mut WriteContext<'_>,
        holders: &[NodeId],
        targets: &[NodeId],
    ) -> Result<()> {
        let (children, parents) = self.fields.orient(holders, targets);
        maintain::link(context, children, parents, self.max_pairs)
    }

    /// As [`link`](Self::link), for a holder that has no edges yet.
    pub(super) fn link_new(
        &self,
        context: &mut WriteContext<'_>,
        holder: NodeId,
        targets: &[NodeId],
    ) -> Result<()> {
        match self.fields.link_leads {
            TraversalDirection::Ancestors => {
                maintain::add_leaf(context, holder, targets, self.max_pairs)
            }
            TraversalDirection::Descendants => self.link(context, &[holder], targets),
        }
    }

    /// Undoes [`link`](Self::link).
    pub(super) fn unlink(
        &self,
        context: &mut WriteContext<'_>,
        holders: &[NodeId],
        targets: &[NodeId],
    ) -> Result<()> {
        let (children, parents) = self.fields.orient(holders, targets);
        maintain::unlink(context, children, parents)
    }

    /// The error for a cycle that leads up from `first`, through `nodes`, and back to `first`.
    pub(super) fn cycle(
        &self,
        context: ReadContext<'_>,
        first: ValueRef<'_>,
        nodes: &[NodeId],
    ) -> Error {
        let mut ids = vec![first];
        let named = self.get_representation().ids(context, nodes, &mut ids).and_then(|()| {
            ids.iter().chain([&first]).map(|id| id.to_bson()).collect::<Result<Vec<Bson>>>()
        });
        named.map_or_else(|error| error, Error::Cycle)
    }

    /// The error for a cycle through `nodes`, each a child of the next and the last of the first.
    pub(super) fn cycle_through(&self, context: ReadContext<'_>, nodes: &[NodeId]) -> Error {
        let (first, rest) = nodes.split_at(nodes.len().min(1));
        let mut ids = Vec::new();
        match self.get_representation().ids(context, first, &mut ids) {
            Ok(()) => self.cycle(context, ids.pop().unwrap_or(ValueRef::NULL), rest),
            Err(error) => error,
        }
    }
}
