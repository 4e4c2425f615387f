//! A set of ancestors or descendants, which can be counted, tested and listed.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::block::{Member, NodeId, high, low, member};
use super::definition::ClosureIndex;
use super::pairs::{ANCESTORS, DESCENDANTS};
use super::sets::{ALL, Blocks};
use super::{edge_documents, pairs};
use crate::contract::context::ReadContext;
use crate::contract::document_iterator::DocumentIterator;
use crate::contract::hierarchy::{ReachableSet, Traversal, TraversalDirection};
use crate::document::borrowed::ValueRef;
use crate::document::owned::Value;
use crate::error::Result;
use crate::storage::RowId;
use crate::storage::rows::{RowIdStream, RowList};

/// The nodes that a [`Traversal`] describes. From one start they are listed nearest first.
pub struct Relatives<'a> {
    index: &'a ClosureIndex,
    context: ReadContext<'a>,
    scope: Value,
    /// Distinct and ascending.
    starts: SmallVec<[NodeId; 2]>,
    toward: TraversalDirection,
    depths: RangeInclusive<u32>,
    /// The ancestors of several starts, once one has been tested.
    united: OnceCell<HashSet<NodeId>>,
}

impl<'a> Relatives<'a> {
    pub(super) fn new(
        index: &'a ClosureIndex,
        context: ReadContext<'a>,
        scope: ValueRef<'_>,
        mut starts: SmallVec<[NodeId; 2]>,
        reach: &Traversal<'_>,
    ) -> Self {
        let depths = reach.min_depth..=reach.max_depth;
        if depths.is_empty() {
            starts.clear();
        }
        starts.sort_unstable();
        starts.dedup();
        let (scope, toward, united) = (scope.into(), reach.toward, OnceCell::new());
        Self { index, context, scope, starts, toward, depths, united }
    }

    /// The nodes' documents or, where documents are edges, the edges that lead to the nodes.
    pub fn documents(&self) -> Result<DocumentIterator<'a>> {
        let rows = match self.index.documents_are_edges() {
            true => Box::new(self.find_edge_rows()?),
            false => self.nodes()?,
        };
        Ok(DocumentIterator::new(self.context, rows))
    }

    /// Returns the rows of the edges that a traversal from the starts follows within `depths`.
    ///
    /// An edge's depth is one more than the distance to the node that the traversal leaves by it.
    /// A document with no link has its node's distance, and depth 0 selects every document whose
    /// `node` is a start.
    fn find_edge_rows(&self) -> Result<RowList> {
        let mut distances: HashMap<NodeId, u32> =
            self.starts.iter().map(|node| (*node, 0)).collect();
        let range = 1..=*self.depths.end();
        for &start in self.starts.iter().filter(|_| !range.is_empty()) {
            pairs::for_each_relative(
                self.context,
                start,
                self.toward,
                &range,
                |node, distance| {
                    let shortest = distances.entry(node).or_insert(distance);
                    *shortest = distance.min(*shortest);
                },
            )?;
        }
        let is_within_depths = |node, offset| {
            let depth = distances.get(&node).and_then(|distance| distance.checked_add(offset));
            depth.is_some_and(|depth| self.depths.contains(&depth))
        };
        let follows_links = self.index.fields.link_leads == self.toward;
        let is_selected = |holder, target| match target {
            _ if self.includes_starts() && self.starts.binary_search(&holder).is_ok() => true,
            edge_documents::NO_TARGET => is_within_depths(holder, 0),
            _ => is_within_depths(if follows_links { holder } else { target }, 1),
        };
        edge_documents::find_rows(self.context, distances.keys().copied().collect(), is_selected)
    }

    /// The number of nodes. Those of several starts have to be listed for it.
    pub fn size(&self) -> Result<u64> {
        match self.starts[..] {
            [start] => self.size_from(start, true),
            _ => Ok(self.gather()?.0.len() as u64),
        }
    }

    fn includes_starts(&self) -> bool {
        *self.depths.start() == 0
    }

    /// The nodes' numbers.
    pub(super) fn nodes(&self) -> Result<Box<dyn RowIdStream + 'a>> {
        if let ([start], TraversalDirection::Descendants) = (&self.starts[..], self.toward)
            && self.recent_count(*start)? == 0
        {
            let range = pairs::at_depths(&self.depths);
            return Ok(Box::new(Descendants {
                start: self.includes_starts().then_some(*start),
                blocks: Some(DESCENDANTS.blocks(self.context, *start, *range.start())?),
                range,
                keys_examined: 0,
            }));
        }
        let (nodes, keys_examined) = self.gather()?;
        Ok(Box::new(RowList::new(nodes, keys_examined)))
    }

    /// All the nodes at once, and the number of pairs that gave them.
    fn gather(&self) -> Result<(Vec<NodeId>, u64)> {
        let (mut nodes, mut seen, mut pair_count) = (Vec::new(), HashSet::default(), 0);
        let mut found = SmallVec::<[Member; 32]>::new();
        for &start in &self.starts {
            found.extend(self.includes_starts().then_some(member(0, start)));
            pairs::for_each_relative(
                self.context,
                start,
                self.toward,
                &self.depths,
                |node, at| {
                    found.push(member(at, node));
                },
            )?;
            found.sort_unstable();
            pair_count += found.len() as u64;
            let is_new = |node: &NodeId| self.starts.len() == 1 || seen.insert(*node);
            nodes.extend(found.iter().copied().map(low).filter(is_new));
            found.clear();
        }
        Ok((nodes, pair_count))
    }

    /// The number of relatives that are [recent leaves](crate::kinds::closure::header).
    fn recent_count(&self, start: NodeId) -> Result<u64> {
        let mut count = 0;
        if self.toward == TraversalDirection::Descendants {
            pairs::for_each_recent_descendant(self.context, start, &self.depths, |_, _| {
                count += 1
            })?;
        }
        Ok(count)
    }

    fn size_from(&self, start: NodeId, is_exact: bool) -> Result<u64> {
        let range = pairs::at_depths(&self.depths);
        let mut size = 0;
        match self.toward {
            TraversalDirection::Descendants if is_exact => {
                size = DESCENDANTS.count(self.context, start, range)?
            }
            TraversalDirection::Descendants => {
                size = DESCENDANTS.estimate(self.context, start, range)?
            }
            TraversalDirection::Ancestors => {
                let count = |_, _| size += 1;
                pairs::for_each_relative(self.context, start, self.toward, &self.depths, count)?;
            }
        }
        Ok(size + self.recent_count(start)? + u64::from(self.includes_starts()))
    }

    fn contains_node(&self, node: NodeId) -> Result<bool> {
        let is_within =
            |distance: Option<u32>| distance.is_some_and(|at| self.depths.contains(&at));
        match (&self.starts[..], self.toward) {
            ([start], TraversalDirection::Descendants) => {
                pairs::distance(self.context, node, *start).map(is_within)
            }
            ([start], TraversalDirection::Ancestors) => {
                pairs::distance(self.context, *start, node).map(is_within)
            }
            (starts, TraversalDirection::Descendants) => {
                let is_start = |node| starts.binary_search(&node).is_ok();
                let mut is_found = self.includes_starts() && is_start(node);
                ANCESTORS.scan(self.context, node, ALL, |found| {
                    is_found |= self.depths.contains(&low(found)) && is_start(high(found));
                    !is_found
                })?;
                Ok(is_found)
            }
            (_, TraversalDirection::Ancestors) => {
                if let Some(united) = self.united.get() {
                    return Ok(united.contains(&node));
                }
                let (nodes, _) = self.gather()?;
                Ok(self.united.get_or_init(|| nodes.into_iter().collect()).contains(&node))
            }
        }
    }
}

impl<'a> ReachableSet<'a> for Relatives<'a> {
    /// A table that cannot be read counts as empty here, and fails when it is listed or tested.
    fn estimate(&self) -> u64 {
        self.starts.iter().filter_map(|start| self.size_from(*start, false).ok()).sum()
    }

    fn count(&self) -> Option<u64> {
        (self.starts.len() <= 1).then(|| self.size().ok())?
    }

    fn contains(&self, id: ValueRef<'_>) -> Result<bool> {
        let node = self.index.get_representation().node(
            self.index,
            self.context,
            self.scope.as_ref(),
            id,
        )?;
        node.map_or(Ok(false), |node| self.contains_node(node))
    }

    fn contains_row(&self, row: RowId) -> Result<Option<bool>> {
        (!self.index.documents_are_edges()).then(|| self.contains_node(row)).transpose()
    }

    fn for_each_id(&self, visit: &mut dyn FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        const BATCH: usize = 256;
        let (mut stream, mut nodes, mut ids) = (self.nodes()?, Vec::new(), Vec::new());
        loop {
            nodes.clear();
            stream.fill(&mut nodes, BATCH)?;
            if nodes.is_empty() {
                return Ok(());
            }
            self.index.get_representation().ids(self.context, &nodes, &mut ids)?;
            ids.drain(..).try_for_each(&mut *visit)?;
        }
    }

    fn rows(&self) -> Result<Option<Box<dyn RowIdStream + 'a>>> {
        (!self.index.documents_are_edges()).then(|| self.nodes()).transpose()
    }
}

/// Streams the descendants of one node a block at a time.
struct Descendants<'a> {
    /// The node itself, if it is wanted and not yet given.
    start: Option<NodeId>,
    blocks: Option<Blocks<'a>>,
    range: RangeInclusive<Member>,
    keys_examined: u64,
}

impl RowIdStream for Descendants<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let (before, first, last) = (rows.len(), *self.range.start(), *self.range.end());
        rows.extend(self.start.take());
        while let Some(blocks) = self.blocks.as_mut().filter(|_| rows.len() - before < limit.max(1))
        {
            let goes_on = blocks.next()?.map_or(Ok(false), |(_, block)| {
                rows.reserve(block.len());
                block.scan(|found| {
                    if (first..=last).contains(&found) {
                        rows.push(low(found));
                    }
                    found <= last
                })
            })?;
            if !goes_on {
                self.blocks = None;
            }
        }
        self.keys_examined += (rows.len() - before) as u64;
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.keys_examined
    }
}
