//! The entry points that run a query: for its documents, or for their number.

use cladedb_index::Result;

use super::cursor::QueryCursor;
use crate::catalog::ExecutionContext;
use crate::planner::candidate_plan::OutputKind;
use crate::planner::plan_cache::IntoCachedQuery;

/// Opens a cursor on the results. It reads no document until it is advanced.
#[inline]
pub(crate) fn find<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    query: impl IntoCachedQuery,
) -> Result<Box<QueryCursor<'a>>> {
    let query = query.into_cached_query(collection)?;
    QueryCursor::open(source, collection, query, OutputKind::Documents, None)
}

/// Counts the matches, after `skip` and up to `limit`.
pub(crate) fn count(
    source: ExecutionContext<'_>,
    collection: &str,
    query: impl IntoCachedQuery,
) -> Result<u64> {
    let query = query.into_cached_query(collection)?;
    QueryCursor::open(source, collection, query, OutputKind::Count, None)?.count()
}
