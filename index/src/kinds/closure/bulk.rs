//! The whole graph in memory, for building and verifying.
//!
//! Memory follows the nodes and edges, never the pairs: each node's relatives are found by a
//! breadth-first walk, written or compared, and forgotten.

use super::block::{Member, NodeId, high, low, member};
use super::header::ClosureHeader;
use super::pairs;
use super::pairs::{ANCESTORS, DESCENDANTS};
use super::sets::{Scratch, Sets};
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::hierarchy::TraversalDirection;
use crate::error::Result;
use crate::support::bulk_loader::Loader;

/// A node's position in a [`EdgeGraph`]. Positions are in the order of the nodes' numbers.
type Vertex = u32;

/// The neighbours of each vertex in one direction.
struct Adjacency {
    starts: Vec<usize>,
    neighbours: Vec<Vertex>,
}

impl Adjacency {
    fn new(vertex_count: usize, edges: impl Iterator<Item = [Vertex; 2]> + Clone) -> Self {
        // Each start is one place to the right while it serves as its vertex's write position.
        let mut starts = vec![0; vertex_count + 2];
        for [from, _] in edges.clone() {
            starts[from as usize + 2] += 1;
        }
        for at in 1..starts.len() {
            starts[at] += starts[at - 1];
        }
        let mut neighbours = vec![0; starts[vertex_count + 1]];
        for [from, to] in edges {
            let position = &mut starts[from as usize + 1];
            neighbours[*position] = to;
            *position += 1;
        }
        Self { starts, neighbours }
    }

    #[inline]
    fn of(&self, vertex: Vertex) -> &[Vertex] {
        &self.neighbours[self.starts[vertex as usize]..self.starts[vertex as usize + 1]]
    }
}

pub(super) struct EdgeGraph {
    /// The node at each vertex.
    nodes: Vec<NodeId>,
    parents: Adjacency,
    children: Adjacency,
}

impl EdgeGraph {
    /// Takes edges as child and parent. They may repeat.
    pub(super) fn new(mut edges: Vec<[NodeId; 2]>) -> Self {
        edges.sort_unstable();
        edges.dedup();
        let ends = edges.as_flattened_mut();
        let limit = ends.iter().max().map_or(0, |last| *last as usize + 1);
        let mut nodes: Vec<NodeId>;
        if limit <= 2 * ends.len() {
            nodes = (0..limit as NodeId).collect();
        } else {
            nodes = ends.to_vec();
            nodes.sort_unstable();
            nodes.dedup();
            for end in ends {
                *end = nodes.partition_point(|node| node < end) as Vertex;
            }
        }
        let parents = Adjacency::new(nodes.len(), edges.iter().copied());
        let children = Adjacency::new(nodes.len(), edges.iter().map(|edge| [edge[1], edge[0]]));
        Self { nodes, parents, children }
    }

    fn vertices(&self) -> std::ops::Range<Vertex> {
        0..self.nodes.len() as Vertex
    }

    /// The vertices with parents before children, or else the nodes of a cycle, going up.
    pub(super) fn top_down(&self) -> Result<Vec<Vertex>, Vec<NodeId>> {
        let mut waiting: Vec<usize> =
            self.vertices().map(|vertex| self.parents.of(vertex).len()).collect();
        let mut order: Vec<Vertex> =
            self.vertices().filter(|vertex| waiting[*vertex as usize] == 0).collect();
        let mut done = 0;
        while let Some(&vertex) = order.get(done) {
            for &child in self.children.of(vertex) {
                waiting[child as usize] -= 1;
                if waiting[child as usize] == 0 {
                    order.push(child);
                }
            }
            done += 1;
        }
        // A vertex that still waits has a parent that does, so going up comes round to a cycle.
        let is_waiting = |vertex: &Vertex| waiting[*vertex as usize] > 0;
        let mut next = self.vertices().find(is_waiting);
        if next.is_none() {
            return Ok(order);
        }
        let mut path = Vec::new();
        let mut is_on_path = vec![false; self.nodes.len()];
        while let Some(vertex) = next.filter(|vertex| !is_on_path[*vertex as usize]) {
            is_on_path[vertex as usize] = true;
            path.push(vertex);
            next = self.parents.of(vertex).iter().copied().find(is_waiting);
        }
        let cycle = path.into_iter().skip_while(|vertex| Some(*vertex) != next);
        Err(cycle.map(|vertex| self.nodes[vertex as usize]).collect())
    }

    /// Refuses more than `max_pairs`. A node has at least as many ancestors as its longest path
    /// has edges, and at most as many as it has paths. Only between those are the pairs counted.
    pub(super) fn check_size(&self, top_down: &[Vertex], max_pairs: u64) -> Result<()> {
        let mut bounds = vec![(0_u32, 0_u32); self.nodes.len()];
        let (mut at_least, mut at_most) = (0, 0);
        for &vertex in top_down {
            let (mut least, mut most) = (0, 0_u32);
            for &parent in self.parents.of(vertex) {
                let (parent_least, parent_most) = bounds[parent as usize];
                least = least.max(parent_least + 1);
                most = most.saturating_add(parent_most).saturating_add(1);
            }
            bounds[vertex as usize] = (least, most);
            at_least += u64::from(least);
            at_most += u64::from(most);
        }
        let is_too_many = at_most > max_pairs
            && (at_least > max_pairs || {
                let (mut walk, mut total) =
                    (GraphTraversal::new(self, TraversalDirection::Ancestors), 0);
                self.vertices().any(|vertex| {
                    total += walk.by_distance(vertex).len() as u64;
                    total > max_pairs
                })
            });
        if is_too_many { Err(pairs::too_many(max_pairs)) } else { Ok(()) }
    }

    /// Fills the empty tables of pairs.
    pub(super) fn write(&self, context: &mut WriteContext<'_>) -> Result<()> {
        // The blocks come in key order, so short runs lose nothing.
        let mut loader = Loader::new(context.memory_budget().min(4 << 20));
        let mut scratch = Scratch::default();
        let mut ends = 0;
        for (sets, toward, _) in HALVES {
            let mut walk = GraphTraversal::new(self, toward);
            for (vertex, &node) in self.vertices().zip(&self.nodes) {
                let members = walk.members(vertex);
                ends += members.len() as u64;
                Sets::load(node, members, &mut scratch, &mut loader);
                if loader.is_full() {
                    loader.write(context, sets.0)?;
                }
            }
            loader.write(context, sets.0)?;
        }
        ClosureHeader::set_total(context, ends / 2)
    }

    /// Reports how the tables differ from what [`write`](Self::write) makes.
    pub(super) fn verify(
        &self,
        context: ReadContext<'_>,
        name: &dyn Fn(NodeId) -> Result<String>,
        report: &mut dyn FnMut(String),
    ) -> Result<()> {
        let closure_header = ClosureHeader::read(context)?;
        let (mut ends, mut members) = (0, Vec::new());
        for (sets, toward, relatives) in HALVES {
            let mut walk = GraphTraversal::new(self, toward);
            let mut block_count = 0;
            for (vertex, &node) in self.vertices().zip(&self.nodes) {
                walk.members(vertex).clone_into(&mut members);
                ends += members.len() as u64;
                if toward == TraversalDirection::Descendants {
                    members.retain(|found| {
                        closure_header.recent_leaves().all(|leaf| leaf != low(*found))
                    });
                }
                if !members.is_empty() && !sets.holds(context, node, &members, &mut block_count)? {
                    report(format!("the {relatives} of {} are wrong", name(node)?));
                }
            }
            if context.tree(sets.0).len()? != block_count {
                report(format!("some {relatives} belong to no node"));
            }
        }
        let (counted, total) = (closure_header.total, ends / 2);
        if counted != total {
            report(format!("{counted} pairs are counted, but the documents make {total}"));
        }
        Ok(())
    }
}

const HALVES: [(Sets, TraversalDirection, &str); 2] = [
    (ANCESTORS, TraversalDirection::Ancestors, "ancestors"),
    (DESCENDANTS, TraversalDirection::Descendants, "descendants"),
];

/// Breadth-first walks in one direction, at most one from each vertex.
struct GraphTraversal<'g> {
    graph: &'g EdgeGraph,
    toward: TraversalDirection,
    /// The start of the last walk that came to each vertex.
    seen_from: Vec<Vertex>,
    found: Vec<Member>,
}

impl<'g> GraphTraversal<'g> {
    fn new(graph: &'g EdgeGraph, toward: TraversalDirection) -> Self {
        Self { graph, toward, seen_from: vec![Vertex::MAX; graph.nodes.len()], found: Vec::new() }
    }

    /// Distance and vertex of each relative, nearest first.
    fn by_distance(&mut self, start: Vertex) -> &mut [Member] {
        let adjacency = match self.toward {
            TraversalDirection::Ancestors => &self.graph.parents,
            TraversalDirection::Descendants => &self.graph.children,
        };
        self.found.clear();
        self.found.push(member(0, start));
        let mut done = 0;
        while let Some(&current) = self.found.get(done) {
            for &next in adjacency.of(low(current)) {
                if std::mem::replace(&mut self.seen_from[next as usize], start) != start {
                    self.found.push(member(high(current) + 1, next));
                }
            }
            done += 1;
        }
        &mut self.found[1..]
    }

    /// The relatives as their set holds them.
    fn members(&mut self, start: Vertex) -> &[Member] {
        let (nodes, toward) = (&self.graph.nodes, self.toward);
        let members = self.by_distance(start);
        for found in members.iter_mut() {
            let (distance, node) = (high(*found), nodes[low(*found) as usize]);
            *found = match toward {
                TraversalDirection::Ancestors => member(node, distance),
                TraversalDirection::Descendants => member(distance, node),
            };
        }
        members.sort_unstable();
        members
    }
}
