//! The exact upkeep of the [pairs](crate::kinds::closure::pairs) as edges come and go.

use smallvec::SmallVec;

use super::block::{CAPACITY, NodeId, high, low, member};
use super::header::{ClosureHeader, MOST_RECENT_LEAVES};
use super::pairs::{ANCESTORS, DESCENDANTS, distance, too_many, with_relatives};
use super::sets::{ALL, Scratch, SetEdit, Sets};
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::hierarchy::TraversalDirection;
use crate::error::Result;

const MOST_WAITING_EDITS: usize = 1 << 18;

/// Puts a node that has no edges yet below `parents`, as a [recent leaf](crate::kinds::closure::header).
pub(super) fn add_leaf(
    context: &mut WriteContext<'_>,
    node: NodeId,
    parents: &[NodeId],
    max_pairs: u64,
) -> Result<()> {
    if parents.is_empty() {
        return Ok(());
    }
    if ClosureHeader::read(context.read())?.recent_leaves().len() == MOST_RECENT_LEAVES {
        flush_recent_leaves(context)?;
    }
    let above = with_relatives(context.read(), parents, TraversalDirection::Ancestors)?;
    let closure_header = ClosureHeader::read(context.read())?;
    let (count, total) = (
        closure_header.recent_leaves().len(),
        closure_header.total.saturating_add(above.len() as u64),
    );
    if total > max_pairs {
        return Err(too_many(max_pairs));
    }
    let one_further =
        |(ancestor, height): (NodeId, u32)| member(ancestor, height.saturating_add(1));
    ANCESTORS.create(context, node, above.into_iter().map(one_further).collect())?;
    ClosureHeader::push_leaf(context, count, node, total)
}

/// Adds the recent leaves to the descendants of their ancestors.
pub(super) fn flush_recent_leaves(context: &mut WriteContext<'_>) -> Result<()> {
    let leaves: SmallVec<[NodeId; MOST_RECENT_LEAVES]> =
        ClosureHeader::read(context.read())?.recent_leaves().collect();
    if leaves.is_empty() {
        return Ok(());
    }
    let (mut edits, mut scratch) = (Vec::with_capacity(32), Scratch::default());
    for &leaf in &leaves {
        ANCESTORS.for_each(context.read(), leaf, ALL, |found| {
            edits.push(SetEdit {
                node: high(found),
                member: member(low(found), leaf),
                is_added: true,
            });
        })?;
        if edits.len() >= MOST_WAITING_EDITS {
            flush(context, DESCENDANTS, &mut edits, &mut scratch)?;
        }
    }
    flush(context, DESCENDANTS, &mut edits, &mut scratch)?;
    ClosureHeader::clear_leaves(context, leaves.len())
}

/// Adds an edge from each of `children` to each of `parents`. They must close no cycle, so no path
/// takes two of them. Too many pairs are refused before any is written.
pub(super) fn link(
    context: &mut WriteContext<'_>,
    children: &[NodeId],
    parents: &[NodeId],
    max_pairs: u64,
) -> Result<()> {
    if children.is_empty() || parents.is_empty() {
        return Ok(());
    }
    flush_recent_leaves(context)?;
    let above = with_relatives(context.read(), parents, TraversalDirection::Ancestors)?;
    let below = with_relatives(context.read(), children, TraversalDirection::Descendants)?;
    let mut changes = Changes::new(context.read())?;
    let mut known = Vec::new();
    if changes.total.saturating_add(above.len() as u64 * below.len() as u64) > max_pairs {
        let mut total = changes.total;
        for &(node, _) in &below {
            distances(context.read(), node, &above, &mut known)?;
            total = total.saturating_add(known.iter().filter(|old| old.is_none()).count() as u64);
            if total > max_pairs {
                return Err(too_many(max_pairs));
            }
        }
    }
    for &(node, depth) in &below {
        distances(context.read(), node, &above, &mut known)?;
        for (&(ancestor, height), &old) in above.iter().zip(&known) {
            let new = depth.saturating_add(height).saturating_add(1);
            if old.is_none_or(|old| new < old) {
                changes.record(node, ancestor, old, Some(new));
            }
        }
        changes.end_node(context)?;
    }
    changes.finish(context)
}

/// Sets `known` to the distance from `node` up to each of `candidates`, which ascend.
fn distances(
    context: ReadContext<'_>,
    node: NodeId,
    candidates: &[(NodeId, u32)],
    known: &mut Vec<Option<u32>>,
) -> Result<()> {
    known.clear();
    // One pass over the ancestors, unless they prove so many that searching for each costs less.
    let mut allowance = CAPACITY * candidates.len();
    ANCESTORS.scan(context, node, ALL, |found| {
        while let Some(&(next, _)) = candidates.get(known.len()).filter(|c| c.0 <= high(found)) {
            known.push((next == high(found)).then_some(low(found)));
        }
        allowance = allowance.saturating_sub(1);
        allowance > 0 && known.len() < candidates.len()
    })?;
    for &(next, _) in &candidates[known.len()..] {
        known.push(if allowance > 0 { None } else { distance(context, node, next)? });
    }
    Ok(())
}

/// Removes the edge from each of `children` to each of `parents`.
///
/// Only distances from below the edges to above them can change. Each is recomputed from the
/// node's remaining parents, which are dealt with first.
pub(super) fn unlink(
    context: &mut WriteContext<'_>,
    children: &[NodeId],
    parents: &[NodeId],
) -> Result<()> {
    if children.is_empty() || parents.is_empty() {
        return Ok(());
    }
    flush_recent_leaves(context)?;
    let above = with_relatives(context.read(), parents, TraversalDirection::Ancestors)?;
    let mut changes = Changes::new(context.read())?;
    let mut remaining_parents = Vec::new();
    let mut affected: Vec<(NodeId, u32, Option<u32>)> = Vec::new();
    for (_, node, depth) in top_down(context.read(), children)? {
        remaining_parents.clear();
        affected.clear();
        ANCESTORS.for_each(context.read(), node, ALL, |found| {
            let (ancestor, old) = (high(found), low(found));
            let height = above.binary_search_by_key(&ancestor, |next| next.0).map(|at| above[at].1);
            let is_parent = old == 1 && (depth, height) != (0, Ok(0));
            if is_parent {
                remaining_parents.push(ancestor);
            } else if height.is_ok() {
                affected.push((ancestor, old, None));
            }
        })?;
        for &parent in &remaining_parents {
            ANCESTORS.for_each(context.read(), parent, ALL, |found| {
                if let Ok(at) = affected.binary_search_by_key(&high(found), |next| next.0) {
                    let (best, through) = (&mut affected[at].2, low(found).saturating_add(1));
                    *best = Some(best.map_or(through, |best| best.min(through)));
                }
            })?;
        }
        for &(ancestor, old, new) in affected.iter().filter(|(_, old, new)| Some(*old) != *new) {
            changes.record(node, ancestor, Some(old), new);
        }
        changes.end_node(context)?;
    }
    changes.finish(context)
}

/// `nodes` and their descendants, as number of ancestors, node and depth below `nodes`. A child
/// has more ancestors than any of its parents, so parents come first.
fn top_down(context: ReadContext<'_>, nodes: &[NodeId]) -> Result<Vec<(u64, NodeId, u32)>> {
    let below = with_relatives(context, nodes, TraversalDirection::Descendants)?;
    if let [(node, depth)] = below[..] {
        return Ok(vec![(0, node, depth)]);
    }
    let ranked = |&(node, depth)| Ok((ANCESTORS.count(context, node, ALL)?, node, depth));
    let mut order = below.iter().map(ranked).collect::<Result<Vec<_>>>()?;
    order.sort_unstable();
    Ok(order)
}

/// Changed distances on their way to the tables. A node's ancestors are written as soon as it is
/// done. Descendants wait, so that each block is rewritten for many nodes at once.
struct Changes {
    ancestors: Vec<SetEdit>,
    descendants: Vec<SetEdit>,
    scratch: Scratch,
    total: u64,
}

impl Changes {
    fn new(context: ReadContext<'_>) -> Result<Self> {
        let (ancestors, descendants) = (Vec::with_capacity(32), Vec::with_capacity(32));
        Ok(Self {
            ancestors,
            descendants,
            scratch: Scratch::default(),
            total: ClosureHeader::read(context)?.total,
        })
    }

    fn record(&mut self, node: NodeId, ancestor: NodeId, old: Option<u32>, new: Option<u32>) {
        for (distance, is_added) in [(old, false), (new, true)] {
            let Some(distance) = distance else { continue };
            self.ancestors.push(SetEdit { node, member: member(ancestor, distance), is_added });
            self.descendants.push(SetEdit {
                node: ancestor,
                member: member(distance, node),
                is_added,
            });
            self.total = self.total.saturating_add_signed(if is_added { 1 } else { -1 });
        }
    }

    fn end_node(&mut self, context: &mut WriteContext<'_>) -> Result<()> {
        flush(context, ANCESTORS, &mut self.ancestors, &mut self.scratch)?;
        if self.descendants.len() >= MOST_WAITING_EDITS {
            flush(context, DESCENDANTS, &mut self.descendants, &mut self.scratch)?;
        }
        Ok(())
    }

    fn finish(mut self, context: &mut WriteContext<'_>) -> Result<()> {
        flush(context, DESCENDANTS, &mut self.descendants, &mut self.scratch)?;
        ClosureHeader::set_total(context, self.total)
    }
}

fn flush(
    context: &mut WriteContext<'_>,
    sets: Sets,
    edits: &mut Vec<SetEdit>,
    scratch: &mut Scratch,
) -> Result<()> {
    // Each node left a run that is sorted already, which this sort merges.
    edits.sort();
    sets.edit(context, edits, scratch)?;
    edits.clear();
    Ok(())
}
