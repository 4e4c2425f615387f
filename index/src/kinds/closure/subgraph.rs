//! The nodes and edge documents that a traversal from one node reaches, as a graph in memory.

use foldhash::{HashMap, HashMapExt};

use super::block::NodeId;
use super::definition::ClosureIndex;
use super::edge_documents::{EDGES, NO_TARGET};
use super::pairs;
use crate::contract::context::ReadContext;
use crate::contract::hierarchy::TraversalDirection;
use crate::document::borrowed::ValueRef;
use crate::error::{Error, Result};
use crate::storage::{Direction, RowId, trailing_row};

/// One document's edge, between two indexes of [`Subgraph::ids`], in the traversal's direction.
#[derive(Clone, Copy, Debug)]
pub struct SubgraphEdge {
    /// The end that is nearer to the start.
    pub source: u32,
    /// The other end.
    pub target: u32,
    /// The edge's document.
    pub row: RowId,
}

/// What [`ClosureIndex::read_subgraph`] returns.
#[derive(Debug)]
pub struct Subgraph<'a> {
    /// The ids of the nodes.
    pub ids: Vec<ValueRef<'a>>,
    /// The index of the start in `ids`.
    pub start_index: usize,
    /// The edges in topological order: those into a node come before those out of it.
    pub edges: Vec<SubgraphEdge>,
}

impl ClosureIndex {
    /// Rejects `operation` unless the documents are edges, and `scope` is given exactly if the
    /// index has scopes.
    pub fn check_edge_documents(&self, operation: &str, scope: Option<ValueRef<'_>>) -> Result<()> {
        if self.documents_are_edges() {
            return self.fields.checked_scope(scope).map(drop);
        }
        Err(Error::InvalidArgument(format!(
            "{operation} needs a closure index with one document for each edge; see its option \
             \"node\""
        )))
    }

    /// Reads every edge on a path from `start`, in an index whose documents are edges. Going down,
    /// no edge from a parent outside the subgraph is read.
    pub fn read_subgraph<'a>(
        &self,
        context: ReadContext<'a>,
        scope: Option<ValueRef<'_>>,
        start: ValueRef<'_>,
        direction: TraversalDirection,
    ) -> Result<Subgraph<'a>> {
        self.check_edge_documents("a computation of quantities", scope)?;
        let mut nodes =
            vec![self.require_node(context, self.fields.checked_scope(scope)?, start)?];
        let (start, all_depths) = (nodes[0], 1..=u32::MAX);
        pairs::for_each_relative(context, start, direction, &all_depths, |it, _| nodes.push(it))?;
        nodes.sort_unstable();
        let start_index = nodes.partition_point(|node| *node < start);
        let mut indexes = HashMap::with_capacity(nodes.len());
        indexes.extend(nodes.iter().copied().zip(0..));

        // Inclusive ranges of the first eight bytes of edge keys: the holder, then the target.
        let follows_links = self.fields.link_leads == direction;
        let join = |holder: NodeId, target: NodeId| u64::from(holder) << 32 | u64::from(target);
        let mut ranges = Vec::with_capacity(nodes.len());
        for &node in &nodes {
            if follows_links {
                ranges.push((join(node, 0), join(node, NO_TARGET - 1)));
            } else {
                let add_range = |holder, _| ranges.push((join(holder, node), join(holder, node)));
                pairs::for_each_relative(context, node, direction, &(1..=1), add_range)?;
            }
        }
        ranges.sort_unstable();

        let mut edges = Vec::with_capacity(ranges.len());
        let get_index = |node: u64| indexes.get(&(node as NodeId)).copied().ok_or_else(make_error);
        let first_key = ranges.first().map_or(u64::MAX, |range| range.0).to_be_bytes();
        let mut cursor = context.tree(EDGES).range(&first_key, None, Direction::Ascending)?;
        let mut remaining = &ranges[..];
        while let Some((key, _)) = cursor.next()? {
            let ends = u64::from_be_bytes(*key.first_chunk().ok_or_else(make_error)?);
            remaining = &remaining[remaining.iter().take_while(|it| it.1 < ends).count()..];
            match remaining.first() {
                None => break,
                Some((first, _)) if ends < *first => cursor.seek(&first.to_be_bytes())?,
                Some(_) => {
                    let (holder, linked) = (get_index(ends >> 32)?, get_index(ends)?);
                    let (source, target) =
                        if follows_links { (holder, linked) } else { (linked, holder) };
                    edges.push(SubgraphEdge { source, target, row: trailing_row(key)? });
                }
            }
        }
        let mut ids = Vec::with_capacity(nodes.len());
        self.get_representation().ids(context, &nodes, &mut ids)?;
        Ok(Subgraph {
            ids,
            start_index,
            edges: sort_topologically(edges, start_index, nodes.len())?,
        })
    }
}

/// Kahn's algorithm, from `start_index`.
fn sort_topologically(
    mut edges: Vec<SubgraphEdge>,
    start_index: usize,
    node_count: usize,
) -> Result<Vec<SubgraphEdge>> {
    edges.sort_unstable_by_key(|edge| edge.source);
    let (mut offsets, mut in_degrees) = (vec![0; node_count + 1], vec![0_usize; node_count]);
    for edge in &edges {
        offsets[edge.source as usize + 1] += 1;
        in_degrees[edge.target as usize] += 1;
    }
    (0..node_count).for_each(|node| offsets[node + 1] += offsets[node]);
    if in_degrees[start_index] != 0 {
        return Err(make_error());
    }
    let (mut sorted, mut ready_nodes) = (Vec::with_capacity(edges.len()), vec![start_index]);
    while let Some(node) = ready_nodes.pop() {
        for edge in &edges[offsets[node]..offsets[node + 1]] {
            sorted.push(*edge);
            in_degrees[edge.target as usize] -= 1;
            if in_degrees[edge.target as usize] == 0 {
                ready_nodes.push(edge.target as usize);
            }
        }
    }
    if sorted.len() == edges.len() { Ok(sorted) } else { Err(make_error()) }
}

#[cold]
fn make_error() -> Error {
    Error::Inconsistent("the edges of a closure index contradict its pairs; rebuild it".into())
}
