//! The interface of the operators that produce one document at a time.

use cladedb_index::{DocRef, Result};

/// Documents that are borrowed one at a time.
pub(in crate::executor) trait DocumentOperator {
    /// Moves to the next document, and tells whether there is one.
    fn advance(&mut self) -> Result<bool>;

    /// The document that [`advance`](Self::advance) moved to.
    fn current(&self) -> DocRef<'_>;
}

pub(in crate::executor) type BoxedOperator<'a> = Box<dyn DocumentOperator + 'a>;
