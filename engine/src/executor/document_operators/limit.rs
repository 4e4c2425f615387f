//! `$skip` and `$limit`.

use cladedb_index::{DocRef, Result};

use super::operator::{BoxedOperator, DocumentOperator};

/// `$skip`, then `$limit`.
pub(in crate::executor) struct LimitOperator<'a> {
    input: BoxedOperator<'a>,
    to_skip: u64,
    remaining: u64,
}

impl<'a> LimitOperator<'a> {
    pub fn boxed(
        input: BoxedOperator<'a>,
        (to_skip, limit): (u64, Option<u64>),
    ) -> BoxedOperator<'a> {
        Box::new(Self { input, to_skip, remaining: limit.unwrap_or(u64::MAX) })
    }
}

impl DocumentOperator for LimitOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        while self.remaining > 0 && self.input.advance()? {
            if self.to_skip == 0 {
                self.remaining -= 1;
                return Ok(true);
            }
            self.to_skip -= 1;
        }
        Ok(false)
    }

    fn current(&self) -> DocRef<'_> {
        self.input.current()
    }
}
