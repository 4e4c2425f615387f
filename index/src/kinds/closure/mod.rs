//! The closure index: every pair of ancestor and descendant in an acyclic graph, with the
//! shortest distance between them.
//!
//! The edges come from documents that are nodes and list their parents or children, or from
//! documents that are edges. Either way each node has a dense number, and the pairs are kept over
//! those numbers, once from each end. No path counts are kept, since they overflow: removing an
//! edge recomputes the distances that it may have carried.

mod block;
mod bulk;
mod definition;
mod edge_documents;
mod fields;
mod header;
mod maintain;
mod node_documents;
mod pairs;
mod reachable_set;
mod sets;
mod subgraph;
#[cfg(test)]
mod tests;

use self::block::NodeId;
use self::definition::GraphRepresentation;
use self::edge_documents::EdgeDocuments;
use self::fields::ClosureFields;
use self::header::ClosureHeader;
use self::node_documents::NodeDocuments;
use crate::contract::change::{Change, FollowUp};
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::definition::Definition;
use crate::contract::hierarchy::{Edges, Hierarchy, ReachableSet, Traversal, check_field_retained};
use crate::contract::index::{Index, IndexKind};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::owned::Value;
use crate::error::{Error, Result};
use crate::storage::{Layout, RowId};

pub use self::definition::ClosureIndex;
pub use self::reachable_set::Relatives;
pub use self::subgraph::{Subgraph, SubgraphEdge};

/// The pairs that an index may hold unless its `maxPairs` says otherwise.
pub const DEFAULT_MAX_PAIRS: u64 = 50_000_000;

/// The kind `closure`, as in `{"key": {"parents": "closure"}}`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClosureKind;

impl IndexKind for ClosureKind {
    fn name(&self) -> &str {
        "closure"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        definition.allow_options(&["links", "node", "scope", "onDelete", "maxPairs"])?;
        let max_pairs = match definition.document().get("maxPairs") {
            None => DEFAULT_MAX_PAIRS,
            Some(limit) => Value::from_bson(limit)?
                .as_ref()
                .as_whole()
                .and_then(|limit| u64::try_from(limit).ok().filter(|limit| *limit > 0))
                .ok_or_else(|| definition.invalid("maxPairs must be a positive whole number"))?,
        };
        let fields = ClosureFields::parse(definition)?;
        let representation: &dyn GraphRepresentation =
            if fields.documents_are_edges { &EdgeDocuments } else { &NodeDocuments };
        Ok(Box::new(ClosureIndex { fields, max_pairs, representation }))
    }
}

impl ClosureIndex {
    /// The length of the shortest path down from `ancestor` to `descendant`, which is 0 from a
    /// node to itself. An unknown id is [`Error::NotFound`].
    pub fn distance(
        &self,
        context: ReadContext<'_>,
        scope: Option<ValueRef<'_>>,
        ancestor: ValueRef<'_>,
        descendant: ValueRef<'_>,
    ) -> Result<Option<u32>> {
        let scope = self.fields.checked_scope(scope)?;
        let ancestor = self.require_node(context, scope, ancestor)?;
        pairs::distance(context, self.require_node(context, scope, descendant)?, ancestor)
    }

    /// Prepares the set that `reach` describes, as [`Hierarchy::reach`] does, but an unknown start
    /// is [`Error::NotFound`].
    pub fn relatives<'a>(
        &'a self,
        context: ReadContext<'a>,
        reach: &Traversal<'_>,
    ) -> Result<Relatives<'a>> {
        let scope = self.fields.checked_scope(reach.scope)?;
        let starts = reach.starts.iter().map(|id| self.require_node(context, scope, *id));
        Ok(Relatives::new(self, context, scope, starts.collect::<Result<_>>()?, reach))
    }

    /// The rows of the documents that state the edge from `child` to `parent`. Where documents
    /// are nodes, an unknown id is [`Error::NotFound`].
    pub fn edge_rows(
        &self,
        context: ReadContext<'_>,
        scope: Option<ValueRef<'_>>,
        child: ValueRef<'_>,
        parent: ValueRef<'_>,
    ) -> Result<Vec<RowId>> {
        let scope = self.fields.checked_scope(scope)?;
        let node = |id| match self.documents_are_edges() {
            true => self.get_representation().node(self, context, scope, id),
            false => self.require_node(context, scope, id).map(Some),
        };
        let (Some(child), Some(parent)) = (node(child)?, node(parent)?) else {
            return Ok(Vec::new());
        };
        let (holder, target) = self.fields.orient(child, parent);
        let mut rows = Vec::new();
        if self.documents_are_edges() {
            edge_documents::rows(context, &[holder, target], &mut rows)?;
        } else if pairs::distance(context, child, parent)? == Some(1) {
            rows.push(holder);
        }
        Ok(rows)
    }

    /// The number of pairs of ancestor and descendant, which `maxPairs` limits.
    pub fn pair_count(&self, context: ReadContext<'_>) -> Result<u64> {
        Ok(ClosureHeader::read(context)?.total)
    }

    fn require_node(
        &self,
        context: ReadContext<'_>,
        scope: ValueRef<'_>,
        id: ValueRef<'_>,
    ) -> Result<NodeId> {
        match self.get_representation().node(self, context, scope, id)? {
            Some(node) => Ok(node),
            None => Err(Error::NotFound(Box::new(id.to_bson()?))),
        }
    }

    fn graph(&self, mut edges: Vec<[NodeId; 2]>) -> bulk::EdgeGraph {
        for edge in &mut edges {
            *edge = self.fields.orient(edge[0], edge[1]).into();
        }
        bulk::EdgeGraph::new(edges)
    }
}

impl Index for ClosureIndex {
    fn tables(&self) -> Vec<Layout> {
        [&pairs::TABLES[..], self.get_representation().tables()].concat()
    }

    fn enforces_constraint(&self) -> bool {
        true
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        check_field_retained(change, &self.fields.link, "remove its edges")?;
        let Some(edit) = self.edit(change)? else { return Ok(()) };
        if let Some(new) = edit.new.as_ref().filter(|new| new.links.contains(&new.id)) {
            return Err(self.cycle(context, new.id, &[]));
        }
        self.get_representation().admit(self, context, &edit)
    }

    /// The documents' own edges make no more pairs than they will together with the others.
    fn admit_batch(&self, documents: &[DocRef<'_>]) -> Result<()> {
        if (documents.len() as u64).saturating_pow(2) <= self.max_pairs {
            return Ok(());
        }
        let mut numbering = edge_documents::Numbering::default();
        let mut edges = Vec::new();
        for declared in documents.iter().filter_map(|next| self.fields.declared(*next).ok()?) {
            let holder = numbering.number(declared.scope, declared.id)?;
            for link in declared.links {
                edges.push([holder, numbering.number(declared.scope, link)?]);
            }
        }
        let graph = self.graph(edges);
        graph.top_down().map_or(Ok(()), |order| graph.check_size(&order, self.max_pairs))
    }

    /// Removing an edge recomputes every node below it, so descendants go first. A node has more
    /// ancestors than any of its own ancestors has.
    fn sort_deletions(&self, context: ReadContext<'_>, rows: &mut [RowId]) -> Result<()> {
        let count_ancestors = |row| {
            let Some(holder) = self.fields.declared(context.document(row)?)? else { return Ok(0) };
            let node = self.get_representation().node(self, context, holder.scope, holder.id)?;
            node.map_or(Ok(0), |node| pairs::ANCESTORS.count(context, node, sets::ALL))
        };
        let ranked = rows.iter().map(|&row| Ok((std::cmp::Reverse(count_ancestors(row)?), row)));
        let mut ranked = ranked.collect::<Result<Vec<_>>>()?;
        ranked.sort_unstable();
        rows.iter_mut().zip(ranked).for_each(|(row, (_, sorted_row))| *row = sorted_row);
        Ok(())
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        let Some(edit) = self.edit(change)? else { return Ok(()) };
        if edit.old.is_some() {
            maintain::flush_recent_leaves(context)?;
        }
        self.get_representation().apply(self, context, &edit)
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        let graph = self.graph(self.get_representation().build(self, context)?);
        let order = graph.top_down().map_err(|cycle| self.cycle_through(context.read(), &cycle))?;
        graph.check_size(&order, self.max_pairs)?;
        graph.write(context)
    }

    fn follow_ups(&self, context: ReadContext<'_>) -> Result<Vec<FollowUp>> {
        if self.fields.unlinks { node_documents::unlinkings(self, context) } else { Ok(Vec::new()) }
    }

    fn finish(&self, context: &mut WriteContext<'_>) -> Result<()> {
        maintain::flush_recent_leaves(context)?;
        if self.documents_are_edges() {
            return Ok(());
        }
        node_documents::check_resolved(self, context.read())
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        if self.documents_are_edges() {
            edge_documents::offers(self, context, request)
        } else {
            node_documents::offers(self, context, request)
        }
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        let graph = self.graph(self.get_representation().verify(self, context, report)?);
        if let Err(cycle) = graph.top_down() {
            report(format!("the documents form a loop: {}", self.cycle_through(context, &cycle)));
            return Ok(());
        }
        let name = |node| {
            let mut ids = Vec::new();
            self.get_representation().ids(context, &[node], &mut ids)?;
            Ok(ids.iter().map(ValueRef::to_string).collect())
        };
        graph.verify(context, &name, report)
    }

    fn hierarchy(&self) -> Option<&dyn Hierarchy> {
        Some(self)
    }
}

impl Hierarchy for ClosureIndex {
    fn edges(&self) -> Edges<'_> {
        let ClosureFields { node, link, link_leads, scope, .. } = &self.fields;
        Edges { node, link, link_leads: *link_leads, scope: scope.as_ref() }
    }

    fn reach<'a>(
        &'a self,
        context: ReadContext<'a>,
        reach: &Traversal<'_>,
    ) -> Result<Box<dyn ReachableSet<'a> + 'a>> {
        let scope = self.fields.checked_scope(reach.scope)?;
        let starts =
            reach.starts.iter().map(|id| self.get_representation().node(self, context, scope, *id));
        let starts = starts.filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(Box::new(Relatives::new(self, context, scope, starts, reach)))
    }
}
