//! Reverses a stream of row ids.

use cladedb_index::{Result, RowList};

use crate::planner::row_stream::{BATCH_ROWS, BoxedRowIdStream};

/// Reads a stream whole, and gives its rows last first.
pub(crate) fn reverse_rows(mut stream: BoxedRowIdStream<'_>) -> Result<BoxedRowIdStream<'_>> {
    let mut rows = Vec::new();
    loop {
        let before = rows.len();
        stream.fill(&mut rows, BATCH_ROWS)?;
        if rows.len() == before {
            rows.reverse();
            return Ok(Box::new(RowList::new(rows, stream.keys_examined())));
        }
    }
}
