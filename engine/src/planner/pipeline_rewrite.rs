//! Rewrites pipeline stages into cheaper equivalents: leading stages into one query, a `$group` over
//! a subtree into roll-up reads, and `$graphLookup` into a hierarchy traversal.

use std::iter::Peekable;
use std::vec;

use bson::Bson;
use cladedb_index::tree::Rollup;
use cladedb_index::{Hierarchy, Path, ReadContext, Result, TraversalDirection, Value, ValueRef};

use super::binder::BoundTraversals;
use crate::catalog::{Ambiguity, ExecutionContext};
use crate::query::pipeline::{GraphLookup, NumberSummary, Stage};
use crate::query::prepared::{Hint, Query};
use crate::query::{Conjunct, FieldPredicate, Filter, SortField};

pub(crate) type StageQueue = Peekable<vec::IntoIter<Stage>>;

/// Moves each `$match`, `$sort`, `$skip` and `$limit` ahead of the joins just before it whose output
/// it does not read. A join keeps the number and the order of its documents, so the result is the
/// same, and a document that is dropped is never joined.
pub(crate) fn move_stages_before_joins(stages: Vec<Stage>) -> Vec<Stage> {
    let mut moved: Vec<Stage> = Vec::with_capacity(stages.len());
    for stage in stages {
        let commutes = |earlier: &&Stage| match earlier {
            Stage::Lookup(lookup) => is_independent_of(&stage, &lookup.into),
            Stage::GraphLookup(lookup) => is_independent_of(&stage, &lookup.into),
            _ => false,
        };
        let position = moved.len() - moved.iter().rev().take_while(commutes).count();
        match (moved[..position].last_mut(), stage) {
            (Some(Stage::Match(earlier)), Stage::Match(filter)) if !filter.has_text() => {
                earlier.and(filter)
            }
            (_, stage) => moved.insert(position, stage),
        }
    }
    moved
}

fn is_independent_of(stage: &Stage, output: &Path) -> bool {
    match stage {
        Stage::Match(filter) => !filter.has_text() && !filter.may_read_root_of(output),
        Stage::Sort(sort) => sort.fields().iter().all(|(field, _)| {
            matches!(field, SortField::Path(path) if path.parts().next() != output.parts().next())
        }),
        Stage::Skip(_) | Stage::Limit(_) => true,
        _ => false,
    }
}

pub(crate) fn prepend_filter(stages: &mut Vec<Stage>, mut filter: Filter) {
    match stages.first_mut() {
        Some(Stage::Match(first)) => {
            filter.and(std::mem::take(first));
            *first = filter;
        }
        _ => stages.insert(0, Stage::Match(filter)),
    }
}

/// Takes the stages that the planner can run.
pub(crate) fn take_leading_query(stages: &mut StageQueue, hint: Option<Hint>) -> Query {
    let mut query = Query { hint, ..Query::default() };
    if let Some(Stage::Match(filter)) = stages.next_if(|it| matches!(it, Stage::Match(_))) {
        query.filter = filter;
    }
    if let Some(Stage::Sort(sort)) = stages.next_if(|it| matches!(it, Stage::Sort(_))) {
        query.sort = Some(sort);
    }
    (query.skip, query.limit) = take_skip_and_limit(stages, 0, None);
    let needs_rows = |stage: &Stage| matches!(stage, Stage::Project(it) if it.uses_meta());
    if let Some(Stage::Project(projection)) = stages.next_if(needs_rows) {
        query.projection = Some(projection.into());
    }
    query
}

/// Takes any `$skip` and `$limit` that come next, and joins them to an earlier skip and limit.
pub(crate) fn take_skip_and_limit(
    stages: &mut StageQueue,
    mut skip: u64,
    mut limit: Option<u64>,
) -> (u64, Option<u64>) {
    loop {
        match stages.peek() {
            Some(&Stage::Skip(more)) => {
                (skip, limit) =
                    (skip.saturating_add(more), limit.map(|it| it.saturating_sub(more)));
            }
            Some(&Stage::Limit(max_count)) => {
                limit = Some(limit.map_or(max_count, |limit| limit.min(max_count)))
            }
            _ => return (skip, limit),
        }
        stages.next();
    }
}

/// The summaries of `paths` over the results of `query`, if those are a whole subtree, with or
/// without its root, and a tree has exact roll-ups for it.
pub(crate) fn read_rollups<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    query: &Query,
    paths: &[&Path],
) -> Result<Option<(&'a str, Vec<NumberSummary>)>> {
    let filter = &query.filter;
    let ([Conjunct::Field(field, FieldPredicate::Reached(_))], [traversal]) =
        (filter.clauses(), filter.traversals())
    else {
        return Ok(None);
    };
    let is_whole = query.hint.is_none() && query.skip == 0 && query.limit.is_none();
    let (true, [root], TraversalDirection::Descendants, 0 | 1, u32::MAX) = (
        is_whole && field.is_id() && traversal.glob.is_none(),
        &traversal.starts[..],
        traversal.toward,
        traversal.min_depth,
        traversal.max_depth,
    ) else {
        return Ok(None);
    };
    let traversals = BoundTraversals::bind(source, collection, filter)?;
    if !traversals.0.iter().all(|bound| bound.are_rows && bound.is_forest) {
        return Ok(None);
    }
    let tree = traversals.resolve_forest(source, collection)?;
    let Some(row) = tree.context.row_of(root.as_ref())? else { return Ok(None) };
    let mut summaries = Vec::new();
    for &path in paths {
        // A roll-up includes the root, so it serves the descendants only if the root adds nothing.
        let own = path.get(tree.context.document(row)?).is_some_and(ValueRef::is_number);
        if !tree.forest.summarizes(path) || (own && traversal.min_depth == 1) {
            return Ok(None);
        }
        match tree.forest.get_rollup(tree.context, row, path)?.and_then(convert_exact_rollup) {
            Some(summary) => summaries.push(summary),
            None => return Ok(None),
        }
    }
    Ok(Some((&tree.index.name, summaries)))
}

/// A roll-up of integers alone. With doubles the sum could round differently from a scan, and with
/// decimals `min` and `max` could be another representation of the same value.
fn convert_exact_rollup(rollup: Rollup) -> Option<NumberSummary> {
    rollup.sum_as_i64()?;
    let convert_bound = |bound: Option<Bson>| Value::from_bson(&bound.unwrap_or(Bson::Null)).ok();
    Some(NumberSummary {
        count: rollup.count,
        sum: Value::from_bson(&rollup.sum).ok()?,
        min: convert_bound(rollup.min)?,
        max: convert_bound(rollup.max)?,
    })
}

/// A hierarchy of the foreign documents whose edges are the ones that the search follows.
pub(crate) struct IndexedTraversal<'a> {
    pub hierarchy: &'a dyn Hierarchy,
    pub context: ReadContext<'a>,
    pub toward: TraversalDirection,
    /// How far from a start the first documents found are: 0 if they have it as their id, and 1
    /// if they link to it.
    pub first_distance: u32,
}

impl<'a> IndexedTraversal<'a> {
    pub fn find(source: ExecutionContext<'a>, lookup: &GraphLookup) -> Result<Option<Self>> {
        // A restriction cuts off all that lies beyond a document that it refuses, and a hierarchy
        // compares ids by code point.
        if lookup.restriction.is_some() || lookup.collation.is_some() {
            return Ok(None);
        }
        let match_edges = |_, hierarchy: &'a dyn Hierarchy| {
            let edges = hierarchy.edges();
            if !edges.node.is_id() || edges.scope.is_some() || edges.link.is_dotted() {
                return None;
            }
            let (toward, first_distance) = match (&lookup.connect_from, &lookup.connect_to) {
                (from, to) if from == edges.link && to.is_id() => (edges.link_leads, 0),
                (from, to) if from.is_id() && to == edges.link => match edges.link_leads {
                    TraversalDirection::Ancestors => (TraversalDirection::Descendants, 1),
                    TraversalDirection::Descendants => (TraversalDirection::Ancestors, 1),
                },
                _ => return None,
            };
            Some((hierarchy, toward, first_distance))
        };
        let resolved = source.catalog.resolve_hierarchy_index(
            &lookup.from,
            None,
            Ambiguity::UseFirst,
            match_edges,
        )?;
        let Some((index, (hierarchy, toward, first_distance))) = resolved else { return Ok(None) };
        let context = index.context(source.storage);
        // To a hierarchy a null link is no edge, but a breadth-first search follows it to a null id.
        let is_usable =
            !index.is_stale(source.storage)? && context.row_of(ValueRef::NULL)?.is_none();
        Ok(is_usable.then_some(Self { hierarchy, context, toward, first_distance }))
    }
}
