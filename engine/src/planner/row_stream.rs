//! The stream of row ids that access paths and row operators produce.

use cladedb_index::RowIdStream;

/// The most rows that are asked of a stream at once.
pub(crate) const BATCH_ROWS: usize = 256;

pub(crate) type BoxedRowIdStream<'a> = Box<dyn RowIdStream + 'a>;
