//! Runs a query, and reports its plans and execution statistics.

use std::time::Instant;

use bson::{Document, doc};
use cladedb_index::Result;

use super::cursor::QueryCursor;
use super::plan_description::PlanDescriptions;
use crate::catalog::ExecutionContext;
use crate::planner::candidate_plan::OutputKind;
use crate::planner::plan_cache::{CachedQuery, IntoCachedQuery};
use crate::query::prepared::Query;

/// Runs a query, and returns `queryPlanner` and `executionStats`.
pub(crate) fn explain(
    source: ExecutionContext<'_>,
    collection: &str,
    query: impl IntoCachedQuery,
) -> Result<Document> {
    run_and_describe(
        source,
        collection,
        query.into_cached_query(collection)?,
        OutputKind::Documents,
    )
}

/// Like [`explain`], for a count.
pub(crate) fn explain_count(
    source: ExecutionContext<'_>,
    collection: &str,
    query: impl IntoCachedQuery,
) -> Result<Document> {
    let mut planned = query.into_cached_query(collection)?;
    if planned.query.sort.is_some() {
        planned = Query { sort: None, ..planned.query.clone() }.into_cached_query(collection)?;
    }
    run_and_describe(source, collection, planned, OutputKind::Count)
}

fn run_and_describe(
    source: ExecutionContext<'_>,
    collection: &str,
    query: CachedQuery,
    output_kind: OutputKind,
) -> Result<Document> {
    let start = Instant::now();
    let winning = doc! { "stage": "EOF", "steps": ["the collection does not exist"] };
    let mut plans = PlanDescriptions { winning, rejected: Vec::new() };
    let mut cursor = QueryCursor::open(source, collection, query, output_kind, Some(&mut plans))?;
    let mut returned = 0;
    match output_kind {
        OutputKind::Count => returned = cursor.count()?,
        OutputKind::Documents => {
            while cursor.next_projected()?.is_some() {
                returned += 1;
            }
        }
    }
    let (keys, documents) = cursor.get_examined_counts();
    Ok(doc! {
        "queryPlanner": {
            "collection": collection,
            "winningPlan": plans.winning,
            "rejectedPlans": plans.rejected,
        },
        "executionStats": {
            "nReturned": returned as i64,
            "totalKeysExamined": keys as i64,
            "totalDocsExamined": documents as i64,
            "executionTimeMicros": start.elapsed().as_micros() as i64,
        },
    })
}
