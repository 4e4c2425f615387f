//! `$unionWith`: the documents of one input, and then those of another.

use cladedb_index::{DocRef, Result};

use super::operator::{BoxedOperator, DocumentOperator};

pub(in crate::executor) struct UnionWithOperator<'a> {
    pub input: BoxedOperator<'a>,
    /// Replaces `input` when that ends.
    pub next_input: Option<BoxedOperator<'a>>,
}

impl DocumentOperator for UnionWithOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        while !self.input.advance()? {
            let Some(next_input) = self.next_input.take() else { return Ok(false) };
            self.input = next_input;
        }
        Ok(true)
    }

    fn current(&self) -> DocRef<'_> {
        self.input.current()
    }
}
