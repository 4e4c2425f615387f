//! Ends the driving input of a plan that has read more rows than the planner allowed.

use std::cell::Cell;
use std::rc::Rc;

use cladedb_index::{Result, RowId, RowIdStream};

use crate::planner::row_stream::BoxedRowIdStream;

pub(super) struct BudgetedStream<'a> {
    pub input: BoxedRowIdStream<'a>,
    pub remaining_rows: usize,
    /// Set when the stream ends because of the budget.
    pub is_exceeded: Rc<Cell<bool>>,
}

impl RowIdStream for BudgetedStream<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        if self.remaining_rows == 0 {
            self.is_exceeded.set(true);
            return Ok(());
        }
        let previous_length = rows.len();
        self.input.fill(rows, limit.min(self.remaining_rows))?;
        self.remaining_rows = self.remaining_rows.saturating_sub(rows.len() - previous_length);
        Ok(())
    }

    fn skip_to(&mut self, row: RowId) -> Result<()> {
        self.input.skip_to(row)
    }

    fn keys_examined(&self) -> u64 {
        self.input.keys_examined()
    }
}
