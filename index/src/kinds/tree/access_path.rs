//! What the planner sees of a tree index: sets of reached nodes, depth-first order, and offers.

use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};

use foldhash::HashSet;
use smallvec::SmallVec;

use super::definition::{TreeIndex, id_of};
use super::reader::Nodes;
use super::unresolved_parents;
use super::walk::{Backward, Walk};
use crate::contract::context::ReadContext;
use crate::contract::document_iterator::DocumentIterator;
use crate::contract::hierarchy::{
    Edges, Forest, Hierarchy, NodeProperty, ReachableSet, Traversal, TraversalDirection,
};
use crate::contract::offer::{Offer, Request};
use crate::contract::rollup::Rollup;
use crate::document::borrowed::ValueRef;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::Result;
use crate::storage::rows::{RowIdStream, RowList};
use crate::storage::{Direction, RowId};

/// How many nodes of a walk with depth bounds are listed to estimate the rest.
const SAMPLE: usize = 64;

/// An extrapolation from the listed nodes is used up to this many. An error in a larger one could
/// change the plan.
const MAX_EXTRAPOLATED_NODES: u64 = 1024;

/// How many evenly spaced nodes are inspected in place of a larger extrapolation.
const POSITION_SAMPLES: u64 = 8;

/// A node that a reach starts from. A lone start is never compared with another, so its position
/// and size are left at 0, as is its depth if the way is down.
#[derive(Clone, Copy)]
struct Start {
    row: RowId,
    position: u64,
    depth: u32,
    /// The nodes in its subtree.
    size: u64,
}

/// The nodes within some distances of some starts, which are in depth-first order.
struct Region<'a> {
    nodes: Nodes<'a>,
    starts: SmallVec<[Start; 1]>,
    /// A lone start and its ancestors, if the way is up and they are few.
    lineage: Vec<RowId>,
    toward: TraversalDirection,
    depths: RangeInclusive<u32>,
    /// Whether two starts may reach the same node.
    overlaps: bool,
    /// About how many nodes there are, and whether that is exact, once someone has asked.
    measured: OnceCell<(u64, bool)>,
}

impl<'a> Region<'a> {
    fn new(nodes: Nodes<'a>, reach: &Traversal<'_>) -> Result<Self> {
        let (tour, toward, depths) = (nodes.tour, reach.toward, reach.min_depth..=reach.max_depth);
        let is_down = toward == TraversalDirection::Descendants;
        let (mut starts, mut lineage) = (SmallVec::<[Start; 1]>::new(), Vec::new());
        for &id in reach.starts.iter().filter(|_| !depths.is_empty()) {
            let Some(row) = tour.context.row_of(id)? else { continue };
            let (position, depth) = match reach.starts.len() {
                1 if is_down => (0, 0),
                1 => {
                    lineage = tour.short_lineage(row)?;
                    (
                        0,
                        if lineage.is_empty() {
                            tour.place(row)?.1
                        } else {
                            lineage.len() as u32 - 1
                        },
                    )
                }
                _ => tour.place(row)?,
            };
            let size = if is_down && reach.starts.len() > 1 { tour.size(row)? } else { 0 };
            starts.push(Start { row, position, depth, size });
        }
        starts.sort_unstable_by_key(|start| start.position);
        starts.dedup_by_key(|start| start.row);
        let is_inside = |inner: &Start, outer: &Start| inner.position < outer.position + outer.size;
        if is_down && reach.max_depth == u32::MAX {
            starts.dedup_by(|inner, outer| is_inside(inner, outer));
        }
        let overlaps = starts.windows(2).any(|pair| !is_down || is_inside(&pair[1], &pair[0]));
        Ok(Self { nodes, starts, lineage, toward, depths, overlaps, measured: OnceCell::new() })
    }

    fn measured(&self) -> (u64, bool) {
        let (least, greatest) = self.depths.clone().into_inner();
        let add = |(total, is_counted): (u64, bool), start: &Start| {
            let (count, is_exact) = match self.toward {
                TraversalDirection::Descendants => {
                    count_below(self.nodes, start, least..=greatest).unwrap_or((0, false))
                }
                TraversalDirection::Ancestors => {
                    let reached = u64::from(start.depth.min(greatest)) + 1;
                    (reached.saturating_sub(least.into()), true)
                }
            };
            (total + count, is_counted && is_exact)
        };
        *self.measured.get_or_init(|| self.starts.iter().fold((0, !self.overlaps), add))
    }

    fn holds(&self, row: RowId) -> Result<bool> {
        let (tour, is_down) = (self.nodes.tour, self.toward == TraversalDirection::Descendants);
        let is_within = |distance: Option<u32>| distance.is_some_and(|d| self.depths.contains(&d));
        if !self.lineage.is_empty() {
            return Ok(is_within(
                self.lineage.iter().position(|own| *own == row).map(|at| at as u32),
            ));
        }
        if let [start] = self.starts[..] {
            let (top, bottom) = if is_down { (start.row, row) } else { (row, start.row) };
            return tour.distance(top, bottom).map(is_within);
        }
        let (position, depth) = tour.place(row)?;
        let before = |end| self.starts.partition_point(|start| start.position < end);
        if is_down {
            let candidates = if self.overlaps { usize::MAX } else { 1 };
            let mut earlier = self.starts[..before(position + 1)].iter().rev().take(candidates);
            return Ok(earlier.any(|start| {
                position < start.position + start.size && is_within(depth.checked_sub(start.depth))
            }));
        }
        let below = &self.starts[before(position)..before(position + tour.size(row)?)];
        Ok(below.iter().any(|start| is_within(start.depth.checked_sub(depth))))
    }

    fn list(&self) -> Result<Box<dyn RowIdStream + 'a>> {
        if self.toward == TraversalDirection::Descendants && !self.overlaps {
            let (nodes, depths) = (self.nodes, self.depths.clone());
            if let Some(first) = self.starts.first() {
                nodes.prefetch_near(first.row);
            }
            let tops = self.starts.iter().rev().map(|start| start.row).collect();
            return Ok(Box::new(Walks {
                nodes,
                tops,
                depths,
                current: None,
                trailing_rows: Vec::new(),
                examined: 0,
            }));
        }
        if let ([start], TraversalDirection::Ancestors) = (&self.starts[..], self.toward) {
            return self.list_above(start);
        }
        let (mut rows, mut seen) = (Vec::new(), HashSet::default());
        let mut examined = 0;
        for start in &self.starts {
            if self.toward == TraversalDirection::Descendants {
                let below = self.nodes.walk(Some(start.row), self.depths.clone())?.into_rows()?;
                examined += below.len() as u64;
                rows.extend(below.into_iter().filter(|&row| seen.insert(row)));
                continue;
            }
            let mut next = self.nodes.tour.ancestor(start.row, *self.depths.start())?;
            for _ in *self.depths.start()..=start.depth.min(*self.depths.end()) {
                let Some(row) = next else { break };
                examined += 1;
                if seen.insert(row) {
                    rows.push(row);
                } else if *self.depths.end() == u32::MAX {
                    break;
                }
                next = self.nodes.parent(row)?;
            }
        }
        let placed = rows.iter().map(|&row| Ok((self.nodes.tour.place(row)?.0, row)));
        let mut placed = placed.collect::<Result<Vec<_>>>()?;
        placed.sort_unstable();
        Ok(Box::new(RowList::new(placed.into_iter().map(|(_, row)| row).collect(), examined)))
    }

    fn list_above(&self, start: &Start) -> Result<Box<dyn RowIdStream + 'a>> {
        let (tour, (least, greatest)) = (self.nodes.tour, self.depths.clone().into_inner());
        let mut rows = Vec::with_capacity(SAMPLE);
        if !self.lineage.is_empty() {
            let within = self.lineage.iter().take((greatest as usize).saturating_add(1));
            rows.extend(within.skip(least as usize));
        } else if let Some(nearest) = tour.ancestor(start.row, least)? {
            rows.push(nearest);
            tour.visit_ancestors(nearest, greatest - least, |chain| rows.extend_from_slice(chain))?;
        }
        rows.reverse();
        let examined = rows.len() as u64;
        Ok(Box::new(RowList::new(rows, examined)))
    }
}

/// About how many nodes lie within `depths` below a start, and whether that is exact.
fn count_below(
    nodes: Nodes<'_>,
    start: &Start,
    depths: RangeInclusive<u32>,
) -> Result<(u64, bool)> {
    let (least, greatest) = (*depths.start(), *depths.end());
    let size = if start.size == 0 { nodes.tour.size(start.row)? } else { start.size };
    if least <= 1 && u64::from(greatest) >= size - 1 {
        return Ok((size - u64::from(least), true));
    }
    // Shallower nodes are sampled too, since a walk must pass them and could pass a great many.
    let (mut walk, mut wanted, mut last) =
        (nodes.walk(Some(start.row), 0..=greatest)?, 0, start.row);
    for _ in 0..SAMPLE {
        let Some(step) = walk.step()? else { return Ok((wanted, true)) };
        (wanted, last) = (wanted + u64::from(step.depth >= least), step.row);
    }
    let (position, depth) = nodes.tour.place(start.row)?;
    let depths = least.saturating_add(depth)..=greatest.saturating_add(depth);
    Ok((wanted + estimate_unlisted(nodes, position..position + size, last, wanted, depths)?, false))
}

/// Estimates how many nodes at the absolute `depths` follow `last` within the depth-first
/// `positions`. Up to `last` there are `listed_count`.
fn estimate_unlisted(
    nodes: Nodes<'_>,
    positions: Range<u64>,
    last: RowId,
    listed_count: u64,
    depths: RangeInclusive<u32>,
) -> Result<u64> {
    let tour = nodes.tour;
    let next = tour.place(last)?.0 + 1;
    let remaining = positions.end.saturating_sub(next);
    let covered = next.saturating_sub(positions.start).max(1);
    let extrapolated = remaining.saturating_mul(listed_count.max(1)) / covered;
    if extrapolated <= MAX_EXTRAPOLATED_NODES {
        return Ok(extrapolated + 1);
    }
    // A node at the greatest depth is sampled in proportion to the size of its subtree, so it counts
    // as the inverse of that size.
    let mut weight = 0.0;
    for sample in 0..POSITION_SAMPLES {
        let (_, row, depth) =
            tour.select(next + remaining * (2 * sample + 1) / (2 * POSITION_SAMPLES))?;
        weight += match depth.checked_sub(*depths.end()) {
            Some(levels) => {
                1.0 / tour.size(tour.ancestor(row, levels)?.unwrap_or(row))?.max(1) as f64
            }
            None => f64::from(depths.contains(&depth)),
        };
    }
    Ok((remaining as f64 * weight / POSITION_SAMPLES as f64) as u64 + 1)
}

impl<'a> ReachableSet<'a> for Region<'a> {
    /// A tour that cannot be read counts as empty here, and fails when it is listed or tested.
    fn estimate(&self) -> u64 {
        self.measured().0
    }

    fn count(&self) -> Option<u64> {
        let (nodes, is_exact) = self.measured();
        is_exact.then_some(nodes)
    }

    fn contains(&self, id: ValueRef<'_>) -> Result<bool> {
        self.nodes.tour.context.row_of(id)?.map_or(Ok(false), |row| self.holds(row))
    }

    fn contains_row(&self, row: RowId) -> Result<Option<bool>> {
        self.holds(row).map(Some)
    }

    fn for_each_id(&self, visit: &mut dyn FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        let mut documents = DocumentIterator::new(self.nodes.tour.context, self.list()?);
        documents.try_for_each(|document| visit(id_of(document?)))
    }

    fn rows(&self) -> Result<Option<Box<dyn RowIdStream + 'a>>> {
        self.list().map(Some)
    }
}

/// Walks below several nodes in turn.
struct Walks<'a> {
    nodes: Nodes<'a>,
    /// Those not yet begun, last first.
    tops: SmallVec<[RowId; 2]>,
    depths: RangeInclusive<u32>,
    current: Option<Walk<'a>>,
    /// Yielded after the last walk.
    trailing_rows: Vec<RowId>,
    examined: u64,
}

impl RowIdStream for Walks<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let end = rows.len().saturating_add(limit.max(1));
        loop {
            if let Some(walk) = &mut self.current {
                walk.fill(rows, end - rows.len())?;
            }
            let Some(top) = (rows.len() < end).then(|| self.tops.pop()).flatten() else {
                if rows.len() < end {
                    rows.append(&mut self.trailing_rows);
                }
                return Ok(());
            };
            self.examined = self.keys_examined();
            self.current = Some(self.nodes.walk(Some(top), self.depths.clone())?);
        }
    }

    fn keys_examined(&self) -> u64 {
        self.examined + self.current.as_ref().map_or(0, RowIdStream::keys_examined)
    }
}

/// Offers the children for equality or `$in` on the parent field.
pub(super) fn offers<'a>(
    index: &'a TreeIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
) -> Result<Vec<Offer<'a>>> {
    let mut offers = Vec::new();
    for (at, test) in request.tests_on(&index.parent) {
        let Some(values) = test.values() else { continue };
        let nodes = index.nodes(context);
        let mut parents = SmallVec::<[Option<RowId>; 2]>::new();
        for &value in values {
            parents.extend(if value.is_null() {
                Some(None)
            } else {
                context.row_of(value)?.map(Some)
            });
        }
        // The top level also holds the nodes whose parent is unresolved, and those whose dotted
        // path leads through an array, which a filter follows.
        let (is_dotted, has_unresolved) =
            (index.parent.is_dotted(), !unresolved_parents::is_idle(context)?);
        parents.extend(is_dotted.then_some(None));
        parents.sort_unstable();
        parents.dedup();
        let has_top_level = parents.first() == Some(&None);
        let mut unresolved = Vec::new();
        if has_unresolved && !has_top_level {
            values.iter().try_for_each(|it| {
                unresolved_parents::append_children(context, *it, &mut unresolved)
            })?;
            unresolved.sort_unstable();
            unresolved.dedup();
        }
        let is_exact = !(is_dotted || has_unresolved && has_top_level);
        // No order is promised by `orderBy`: a sort takes an array's least element, where siblings
        // compare whole values.
        let by_id = request.order().first() == Some(&(&index.id, Direction::Ascending));
        let is_sorted = by_id
            && is_exact
            && unresolved.is_empty()
            && parents.len() == 1
            && index.order.get_fields().is_empty();
        let offer = children_offer(nodes, &parents, unresolved)?
            .sorted_by(is_sorted.into())
            .serves(at, is_exact);
        offers.push(offer.described(request, || "the children in the tree".into()));
    }
    Ok(offers)
}

fn children_offer<'a>(
    nodes: Nodes<'a>,
    parents: &[Option<RowId>],
    unresolved: Vec<RowId>,
) -> Result<Offer<'a>> {
    let (mut known, mut unlisted) = (Vec::new(), 0);
    for &parent in parents {
        let first = known.len();
        if let [Some(only)] = parents {
            nodes.prefetch_near(*only);
        }
        nodes.children(parent)?.fill(&mut known, SAMPLE)?;
        if let Some(&last) = known.get(first + SAMPLE - 1) {
            let (positions, depth) = match parent {
                Some(row) => {
                    let (position, depth) = nodes.tour.place(row)?;
                    (position..position + nodes.tour.size(row)?, depth.saturating_add(1))
                }
                None => (0..nodes.tour.context.document_count()?, 0),
            };
            unlisted += estimate_unlisted(nodes, positions, last, SAMPLE as u64, depth..=depth)?;
        }
    }
    known.extend_from_slice(&unresolved);
    if unlisted == 0 {
        return Ok(Offer::known(known));
    }
    let (has_roots, tops) = (parents.contains(&None), parents.iter().flatten().copied().collect());
    Ok(Offer::new(known.len() as u64 + unlisted, move || {
        let current = has_roots.then(|| nodes.children(None)).transpose()?;
        Ok(Box::new(Walks {
            nodes,
            tops,
            depths: 1..=1,
            current,
            trailing_rows: unresolved,
            examined: 0,
        }))
    }))
}

impl Hierarchy for TreeIndex {
    fn edges(&self) -> Edges<'_> {
        Edges {
            node: &self.id,
            link: &self.parent,
            link_leads: TraversalDirection::Ancestors,
            scope: None,
        }
    }

    fn reach<'a>(
        &'a self,
        context: ReadContext<'a>,
        reach: &Traversal<'_>,
    ) -> Result<Box<dyn ReachableSet<'a> + 'a>> {
        Ok(Box::new(Region::new(self.nodes(context), reach)?))
    }

    fn forest(&self) -> Option<&dyn Forest> {
        Some(self)
    }
}

impl Forest for TreeIndex {
    fn depth_first<'a>(
        &'a self,
        context: ReadContext<'a>,
        direction: Direction,
    ) -> Result<Box<dyn RowIdStream + 'a>> {
        Ok(match direction {
            Direction::Ascending => Box::new(self.nodes(context).walk(None, 0..=u32::MAX)?),
            Direction::Descending => Box::new(Backward::new(self.tour(context))?),
        })
    }

    fn position(&self, context: ReadContext<'_>, row: RowId) -> Result<u64> {
        Ok(self.tour(context).place(row)?.0)
    }

    fn meta(&self, context: ReadContext<'_>, row: RowId, meta: &NodeProperty) -> Result<Value> {
        self.nodes(context).meta(row, meta)
    }

    fn get_rollup(
        &self,
        context: ReadContext<'_>,
        row: RowId,
        field: &Path,
    ) -> Result<Option<Rollup>> {
        self.nodes(context).rollup(row, field).map(Some)
    }

    fn match_glob<'a>(
        &'a self,
        context: ReadContext<'a>,
        start: Option<ValueRef<'_>>,
        field: &Path,
        glob: &crate::key::Glob,
    ) -> Result<Box<dyn ReachableSet<'a> + 'a>> {
        Ok(Box::new(super::name_search::GlobMatches::find(
            self.nodes(context),
            start,
            field,
            glob,
        )?))
    }

    fn summarizes(&self, field: &Path) -> bool {
        self.rollups.contains(field)
    }
}
