//! The first operator of a pipeline, which reads a planned query.

use cladedb_index::{DocRef, Result};

use super::operator::DocumentOperator;
use crate::catalog::ExecutionContext;
use crate::executor::builder::find;
use crate::executor::cursor::QueryCursor;
use crate::planner::plan_cache::CachedQuery;

/// The results of a planned query.
pub(in crate::executor) struct QuerySource<'a> {
    cursor: Box<QueryCursor<'a>>,
    current: DocRef<'a>,
    /// Present if the query has a projection.
    projected: Option<Vec<u8>>,
}

impl<'a> QuerySource<'a> {
    pub fn new(source: ExecutionContext<'a>, collection: &str, query: CachedQuery) -> Result<Self> {
        let projected = query.query.projection.is_some().then(Vec::new);
        Ok(Self { cursor: find(source, collection, query)?, current: DocRef::EMPTY, projected })
    }
}

impl DocumentOperator for QuerySource<'_> {
    fn advance(&mut self) -> Result<bool> {
        let Some((row, document)) = self.cursor.next_stored()? else { return Ok(false) };
        self.current = document;
        if let Some(projected) = &mut self.projected {
            projected.clear();
            self.cursor.project(row, document)?.append_bson_to(projected);
        }
        Ok(true)
    }

    fn current(&self) -> DocRef<'_> {
        self.projected.as_deref().map_or(self.current, DocRef::stored)
    }
}
