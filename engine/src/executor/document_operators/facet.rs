//! `$facet`: one document that holds the results of several pipelines over the same input.

use std::rc::Rc;

use cladedb_index::{DocBuilder, DocRef, Result};

use super::operator::{BoxedOperator, DocumentOperator};
use crate::executor::memory_budget::{MemoryBudget, MemoryConsumer};
use crate::query::check_size;

/// Concatenated BSON documents, which each clone reads from the start.
#[derive(Clone, Default)]
pub(in crate::executor) struct BufferedDocuments {
    bytes: Rc<Vec<u8>>,
    /// The offsets of the current document.
    start: usize,
    end: usize,
}

impl BufferedDocuments {
    /// Reads all of `input`, within `memory_budget`.
    pub fn from_input(mut input: BoxedOperator<'_>, memory_budget: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        while input.advance()? {
            input.current().append_bson_to(&mut bytes);
            MemoryBudget(memory_budget)
                .check_usage(MemoryConsumer::Stage("$facet"), bytes.len())?;
        }
        Ok(Self { bytes: Rc::new(bytes), ..Self::default() })
    }

    /// Runs each pipeline, and returns the one document of their results.
    pub fn from_facets<'a>(
        facets: impl Iterator<Item = (String, Result<BoxedOperator<'a>>)>,
    ) -> Result<Self> {
        let mut document = DocBuilder::new();
        for (name, results) in facets {
            let mut results = results?;
            document.begin_array(name);
            while results.advance()? {
                document.push(DocRef::stored(&results.current().to_bson_bytes()).into());
                check_size(document.size())?;
            }
            document.end();
        }
        Ok(Self { bytes: Rc::new(document.finish()), ..Self::default() })
    }
}

impl DocumentOperator for BufferedDocuments {
    fn advance(&mut self) -> Result<bool> {
        let Some(length) = self.bytes[self.end..].first_chunk() else { return Ok(false) };
        // The length prefix of a damaged document may be wrong.
        let length = (u32::from_le_bytes(*length) as usize).max(size_of::<u32>());
        (self.start, self.end) = (self.end, self.bytes.len().min(self.end + length));
        Ok(true)
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(&self.bytes[self.start..self.end])
    }
}
