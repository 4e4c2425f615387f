//! Maps each document to one document, as `$project` and `$replaceRoot` do.

use cladedb_index::{DocRef, Result};

use super::operator::{BoxedOperator, DocumentOperator};

/// Makes one document of each.
pub(in crate::executor) struct MapOperator<'a, F> {
    input: BoxedOperator<'a>,
    write: F,
    out: Vec<u8>,
}

impl<'a, F: FnMut(DocRef<'_>, &mut Vec<u8>) -> Result<()> + 'a> MapOperator<'a, F> {
    /// `write` replaces the contents of the buffer that it is given.
    pub fn boxed(input: BoxedOperator<'a>, write: F) -> BoxedOperator<'a> {
        Box::new(Self { input, write, out: Vec::new() })
    }
}

impl<F: FnMut(DocRef<'_>, &mut Vec<u8>) -> Result<()>> DocumentOperator for MapOperator<'_, F> {
    fn advance(&mut self) -> Result<bool> {
        if !self.input.advance()? {
            return Ok(false);
        }
        (self.write)(self.input.current(), &mut self.out).map(|()| true)
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(&self.out)
    }
}
