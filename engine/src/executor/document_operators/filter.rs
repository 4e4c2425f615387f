//! `$match` after the leading stages.

use cladedb_index::{DocRef, Result, ValueRef};

use super::operator::{BoxedOperator, DocumentOperator};
use crate::planner::binder::BoundTraversals;
use crate::query::Filter;

pub(in crate::executor) struct FilterOperator<'a> {
    pub input: BoxedOperator<'a>,
    pub filter: Filter,
    pub traversals: BoundTraversals<'a>,
}

impl DocumentOperator for FilterOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        let reached = |traversal, id: ValueRef<'_>| self.traversals.contains(traversal, id);
        while self.input.advance()? {
            if self.filter.matches(self.input.current(), &reached)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn current(&self) -> DocRef<'_> {
        self.input.current()
    }
}
