//! Lets a text index select the best matches of a query that sorts by `textScore` and has a limit.

use cladedb_index::{ReadContext, Result, RowId, RowList};

use crate::planner::binder::BoundTraversals;
use crate::planner::candidate_plan::{AccessMethod, AccessPath, CandidatePlan};
use crate::planner::row_stream::BoxedRowIdStream;
use crate::query::prepared::Query;

/// The heap bytes for each result of a ranking.
const RANKED_ROW_BYTES: u64 = 64;

/// Returns the number of rows to rank, if the ranking can replace `plan` and the sort. That is so
/// unless the planner found a smaller input than the text matches.
#[inline]
pub(in crate::executor) fn get_ranking_limit(
    query: &Query,
    traversals: &BoundTraversals<'_>,
    (access_paths, plan): (&[AccessPath<'_>], &CandidatePlan),
    memory_budget: usize,
) -> Option<usize> {
    query.sort.as_ref().filter(|sort| sort.is_by_relevance() && query.hint.is_none())?;
    let text_number = traversals.0.iter().position(|bound| bound.text.is_some())?;
    let is_text_required = query
        .filter
        .clauses()
        .iter()
        .any(|it| traversals.find_row_traversal(it) == Some(text_number));
    let is_text_smallest = plan.driving_input.is_none_or(|position| {
        matches!(access_paths[position].access_method, AccessMethod::Traversal(number, _) if number == text_number)
    });
    let limit =
        query.get_row_limit().filter(|it| *it <= memory_budget as u64 / RANKED_ROW_BYTES)?;
    (is_text_required && is_text_smallest).then_some(limit as usize)
}

/// Returns the best `limit` rows that match the whole filter, best first.
pub(in crate::executor) fn rank_rows<'a>(
    context: ReadContext<'a>,
    query: &Query,
    traversals: &BoundTraversals<'a>,
    limit: usize,
) -> Result<BoxedRowIdStream<'a>> {
    let text = traversals.require_text()?;
    let mut candidate_count = 0;
    let mut matches_filter = |row: RowId| -> Result<bool> {
        candidate_count += 1;
        for clause in query.filter.clauses() {
            let answer = match traversals.find_row_traversal(clause).map(|it| &traversals.0[it]) {
                Some(bound) if bound.text.as_ref().is_some_and(|it| std::ptr::eq(it, text)) => {
                    continue;
                }
                Some(bound) => bound.nodes.contains_row(row)?,
                None => None,
            };
            let is_match = match answer {
                Some(is_match) => is_match,
                None => clause.matches(context.document(row)?, &|number, id| {
                    traversals.contains(number, id)
                })?,
            };
            if !is_match {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let best = text.matches.find_best(limit, &mut matches_filter)?;
    Ok(Box::new(RowList::new(best.into_iter().map(|(row, _)| row).collect(), candidate_count)))
}
