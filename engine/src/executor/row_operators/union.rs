//! The union of row id streams, for `$or`.

use cladedb_index::{Result, RowId, RowIdStream, RowSet};

use crate::planner::row_stream::BoxedRowIdStream;

/// The rows of several streams, each once.
pub(crate) struct Union<'a> {
    streams: Vec<BoxedRowIdStream<'a>>,
    current: usize,
    seen: RowSet,
}

impl<'a> Union<'a> {
    pub fn new(streams: Vec<BoxedRowIdStream<'a>>) -> Self {
        Self { streams, current: 0, seen: RowSet::new() }
    }
}

impl RowIdStream for Union<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let first = rows.len();
        while rows.len() == first
            && let Some(stream) = self.streams.get_mut(self.current)
        {
            stream.fill(rows, limit)?;
            self.current += usize::from(rows.len() == first);
            self.seen.keep_new(rows, first);
        }
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.streams.iter().map(|stream| stream.keys_examined()).sum()
    }
}
