//! Streams of row numbers, which come in batches so that dynamic dispatch costs nothing a row.

use super::RowId;
use crate::error::Result;

/// A stream of distinct rows.
pub trait RowIdStream {
    /// Appends about `limit` rows, and at least one unless the stream has ended.
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()>;

    /// In a stream whose row numbers ascend, allows the rows below `row` to be left out.
    fn skip_to(&mut self, _row: RowId) -> Result<()> {
        Ok(())
    }

    /// The index entries read so far, for `explain`.
    fn keys_examined(&self) -> u64;
}

/// Rows that are already known.
#[derive(derive_more::Debug)]
#[debug("RowList {{ .. }}")]
pub struct RowList {
    rows: Vec<RowId>,
    taken: usize,
    keys_examined: u64,
}

impl RowList {
    /// Streams `rows`, which took `keys_examined` index entries to find.
    pub fn new(rows: Vec<RowId>, keys_examined: u64) -> Self {
        Self { rows, taken: 0, keys_examined }
    }
}

impl RowIdStream for RowList {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        if rows.capacity() == 0 && self.taken == 0 && self.rows.len() <= limit {
            std::mem::swap(rows, &mut self.rows);
            return Ok(());
        }
        let rest = &self.rows[self.taken..];
        let batch = &rest[..limit.min(rest.len())];
        rows.extend_from_slice(batch);
        self.taken += batch.len();
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.keys_examined
    }
}
