//! The search of `$graphLookup`: through a hierarchy that has the same edges, or else breadth
//! first, which visits each document and each value once and so is safe in cycles.

use cladedb_index::key::Key;
use cladedb_index::{DocRef, Result, RowId, Traversal, ValueRef, key};
use foldhash::HashSet;

use super::hash_table::{JoinHashTable, JoinMatch};
use super::join_probe::AdaptiveJoinProbe;
use crate::catalog::ExecutionContext;
use crate::executor::memory_budget::{MemoryBudget, MemoryConsumer};
use crate::planner::binder::BoundTraversals;
use crate::planner::pipeline_rewrite::IndexedTraversal;
use crate::planner::row_stream::BATCH_ROWS;
use crate::query::as_compared;
use crate::query::pipeline::{GraphLookup, for_each_join_value};

const STAGE: &str = "$graphLookup";

pub(in crate::executor) struct GraphSearch<'a> {
    pub breadth_first: BreadthFirstSearch<'a>,
    probe: AdaptiveJoinProbe<'a>,
    indexed_traversal: Option<IndexedTraversal<'a>>,
}

pub(in crate::executor) struct BreadthFirstSearch<'a> {
    pub lookup: GraphLookup,
    /// Those of the restriction.
    traversals: BoundTraversals<'a>,
    memory_budget: usize,
}

impl<'a> GraphSearch<'a> {
    pub fn new(source: ExecutionContext<'a>, lookup: GraphLookup) -> Result<Self> {
        let traversals =
            lookup.restriction.as_ref().map(|it| BoundTraversals::bind(source, &lookup.from, it));
        let traversals = traversals.transpose()?.unwrap_or_default();
        Ok(Self {
            probe: AdaptiveJoinProbe::new(source, &lookup.from, lookup.connect_to.clone())
                .with_collation(lookup.collation.clone()),
            indexed_traversal: IndexedTraversal::find(source, &lookup)?,
            breadth_first: BreadthFirstSearch {
                lookup,
                traversals,
                memory_budget: source.memory_budget,
            },
        })
    }

    /// Replaces the contents of `found` with what `document` leads to and, if a depth field asks
    /// for them, those of `depths` with the depth of each.
    pub fn search(
        &mut self,
        document: DocRef<'_>,
        found: &mut Vec<JoinMatch<'a>>,
        depths: &mut Vec<u32>,
    ) -> Result<()> {
        let Self { breadth_first, probe, indexed_traversal } = self;
        breadth_first.lookup.with_starts(document, |starts| {
            if let Some(indexed_traversal) = indexed_traversal
                && collect_reachable(indexed_traversal, starts, breadth_first, found)?
            {
                if breadth_first.lookup.depth_field.is_none() {
                    return Ok(());
                }
                // A hierarchy tells no distances, so they come from a breadth-first search of what it reached.
                let reached = found.iter().copied().map(Ok);
                if let Some(table) = JoinHashTable::build(
                    &breadth_first.lookup.connect_to,
                    reached,
                    breadth_first.memory_budget,
                )? {
                    return breadth_first.run(starts, found, depths, |values, level| {
                        table.find(values, level);
                        Ok(())
                    });
                }
            }
            breadth_first.run(starts, found, depths, |values, level| probe.find(values, level))
        })
    }
}

impl<'a> BreadthFirstSearch<'a> {
    fn run<'s>(
        &self,
        starts: &[ValueRef<'s>],
        found: &mut Vec<JoinMatch<'a>>,
        depths: &mut Vec<u32>,
        mut find: impl FnMut(&[ValueRef<'_>], &mut Vec<JoinMatch<'a>>) -> Result<()>,
    ) -> Result<()>
    where
        'a: 's,
    {
        found.clear();
        depths.clear();
        let (mut rows, mut values) = (HashSet::<RowId>::default(), HashSet::<Key>::default());
        let (mut frontier, mut level, mut bytes) = (starts.to_vec(), Vec::new(), 0);
        for depth in 0..=self.lookup.max_depth {
            frontier.retain(|value| values.insert(key::of(*value)));
            if frontier.is_empty() {
                break;
            }
            find(&frontier, &mut level)?;
            let has_null = frontier.iter().any(|value| as_compared(*value).is_null());
            bytes += frontier
                .drain(..)
                .map(|it| 2 * size_of::<Key>() + it.payload().len())
                .sum::<usize>();
            for &(row, document) in &level {
                if rows.insert(row) && self.accepts_document(document, has_null)? {
                    found.push((row, document));
                    depths.push(depth);
                    for_each_join_value(document, &self.lookup.connect_from, &mut |it| {
                        frontier.push(it)
                    });
                }
            }
            let buffered = bytes + 2 * size_of_val(&found[..]) + size_of_val(&frontier[..]);
            MemoryBudget(self.memory_budget).check_usage(MemoryConsumer::Stage(STAGE), buffered)?;
        }
        Ok(())
    }

    fn accepts_document(&self, document: DocRef<'_>, has_null: bool) -> Result<bool> {
        // Unlike in a filter, null does not lead to documents that lack the field.
        if has_null && !self.lookup.connect_to.any(document, |found, _| found.value().is_some()) {
            return Ok(false);
        }
        let Some(restriction) = &self.lookup.restriction else { return Ok(true) };
        restriction.matches(document, &|traversal, id| self.traversals.contains(traversal, id))
    }
}

/// Replaces the contents of `found`, and tells whether a breadth-first search would find the same.
fn collect_reachable<'a>(
    indexed: &IndexedTraversal<'a>,
    starts: &[ValueRef<'_>],
    breadth_first: &BreadthFirstSearch<'_>,
    found: &mut Vec<JoinMatch<'a>>,
) -> Result<bool> {
    // Documents can link to a value that is no node: to null, or inside a transaction to a
    // parent that has yet to arrive.
    for &start in starts.iter().filter(|_| indexed.first_distance > 0) {
        if indexed.context.row_of(start)?.is_none() {
            return Ok(false);
        }
    }
    let mut traversal = Traversal::new(starts, indexed.toward);
    traversal.min_depth = indexed.first_distance;
    traversal.max_depth = breadth_first.lookup.max_depth.saturating_add(indexed.first_distance);
    let Some(mut stream) = indexed.hierarchy.reach(indexed.context, &traversal)?.rows()? else {
        return Ok(false);
    };
    found.clear();
    let (mut rows, mut documents) = (Vec::new(), Vec::new());
    loop {
        stream.fill(&mut rows, BATCH_ROWS)?;
        if rows.is_empty() {
            return Ok(true);
        }
        indexed.context.fetch_documents(&rows, &mut documents)?;
        found.extend(rows.drain(..).zip(documents.drain(..)));
        MemoryBudget(breadth_first.memory_budget)
            .check_usage(MemoryConsumer::Stage(STAGE), size_of_val(&found[..]))?;
    }
}
