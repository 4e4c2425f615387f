//! The pairs of ancestor and descendant, and the ways to read them.
//!
//! A node's ancestors are sorted by number, so that one can be looked up. Its descendants are
//! sorted by distance first, so that a bound on depth is a range. An edge is a pair at distance 1.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashMapExt};

use super::block::{Member, NodeId, high, low, member};
use super::header;
use super::header::ClosureHeader;
use super::sets::{ALL, Sets};
use crate::contract::context::ReadContext;
use crate::contract::hierarchy::TraversalDirection;
use crate::error::{Error, Result};
use crate::storage::Layout;

/// Members are an ancestor and its distance.
pub(super) const ANCESTORS: Sets = Sets(0);
/// Members are a distance and a descendant.
pub(super) const DESCENDANTS: Sets = Sets(1);
pub(super) const TABLES: [Layout; 3] = [Layout::Tree, Layout::Tree, header::LAYOUT];

pub(super) fn too_many(max_pairs: u64) -> Error {
    Error::LimitExceeded(format!(
        "the closure index would hold more than its maxPairs of {max_pairs} pairs of ancestor and \
         descendant; if each node has one parent use a tree index, which takes any depth, and \
         otherwise raise maxPairs"
    ))
}

/// The members of [`DESCENDANTS`] at these distances.
#[inline]
pub(super) fn at_depths(depths: &RangeInclusive<u32>) -> RangeInclusive<Member> {
    let first = if *depths.start() <= 1 { 0 } else { member(*depths.start(), 0) };
    first..=member(*depths.end(), u32::MAX)
}

/// The length of the shortest path up from `node` to `ancestor`.
#[inline]
pub(super) fn distance(
    context: ReadContext<'_>,
    node: NodeId,
    ancestor: NodeId,
) -> Result<Option<u32>> {
    if node == ancestor {
        return Ok(Some(0));
    }
    let mut distance = None;
    ANCESTORS.scan(context, node, member(ancestor, 0)..=member(ancestor, u32::MAX), |found| {
        distance = Some(low(found));
        false
    })?;
    Ok(distance)
}

/// Visits the relatives of `node` within `depths`, with their distances. It is not among them.
#[inline]
pub(super) fn for_each_relative(
    context: ReadContext<'_>,
    node: NodeId,
    toward: TraversalDirection,
    depths: &RangeInclusive<u32>,
    mut visit: impl FnMut(NodeId, u32),
) -> Result<()> {
    match toward {
        TraversalDirection::Ancestors => ANCESTORS.for_each(context, node, ALL, |found| {
            if depths.contains(&low(found)) {
                visit(high(found), low(found));
            }
        }),
        TraversalDirection::Descendants => {
            let range = at_depths(depths);
            DESCENDANTS.for_each(context, node, range, |found| visit(low(found), high(found)))?;
            for_each_recent_descendant(context, node, depths, visit)
        }
    }
}

/// Visits the descendants within `depths` that [`DESCENDANTS`] does not hold yet.
#[inline]
pub(super) fn for_each_recent_descendant(
    context: ReadContext<'_>,
    node: NodeId,
    depths: &RangeInclusive<u32>,
    mut visit: impl FnMut(NodeId, u32),
) -> Result<()> {
    for leaf in ClosureHeader::read(context)?.recent_leaves().filter(|leaf| *leaf != node) {
        if let Some(depth) = distance(context, leaf, node)?.filter(|depth| depths.contains(depth)) {
            visit(leaf, depth);
        }
    }
    Ok(())
}

/// The parents or the children of `node`.
pub(super) fn neighbours(
    context: ReadContext<'_>,
    node: NodeId,
    toward: TraversalDirection,
) -> Result<Vec<NodeId>> {
    let mut nodes = Vec::new();
    for_each_relative(context, node, toward, &(1..=1), |next, _| nodes.push(next))?;
    Ok(nodes)
}

/// `nodes` and their relatives in ascending order, each with its least distance from one of them.
pub(super) fn with_relatives(
    context: ReadContext<'_>,
    nodes: &[NodeId],
    toward: TraversalDirection,
) -> Result<Vec<(NodeId, u32)>> {
    let compact = |found: &mut Vec<(NodeId, u32)>| {
        found.sort_unstable();
        found.dedup_by_key(|(node, _)| *node);
    };
    let mut found = Vec::with_capacity(16);
    let mut compact_at = 1 << 16;
    for &node in nodes {
        found.push((node, 0));
        for_each_relative(context, node, toward, &(1..=u32::MAX), |next, distance| {
            found.push((next, distance));
        })?;
        if found.len() > compact_at {
            compact(&mut found);
            compact_at = compact_at.max(2 * found.len());
        }
    }
    compact(&mut found);
    Ok(found)
}

/// A path up from `from` to `to`, with both ends, that takes no edge from child to parent for
/// which `is_closed` holds.
pub(super) fn route(
    context: ReadContext<'_>,
    from: NodeId,
    to: NodeId,
    is_closed: impl Fn(NodeId, NodeId) -> bool,
) -> Result<Option<Vec<NodeId>>> {
    if distance(context, from, to)?.is_none() {
        return Ok(None);
    }
    let mut came_from = HashMap::new();
    let mut stack = vec![from];
    while let Some(node) = stack.pop() {
        if node == to {
            let backwards = std::iter::successors(Some(to), |node| came_from.get(node).copied());
            let mut path: Vec<NodeId> = backwards.collect();
            path.reverse();
            return Ok(Some(path));
        }
        for parent in neighbours(context, node, TraversalDirection::Ancestors)? {
            let is_new = parent != from && !came_from.contains_key(&parent);
            if is_new && !is_closed(node, parent) && distance(context, parent, to)?.is_some() {
                came_from.insert(parent, node);
                stack.push(parent);
            }
        }
    }
    Ok(None)
}
