//! Turns a stream of rows into their documents.

use super::context::ReadContext;
use super::shape_registry::DocumentDecoder;
use crate::document::borrowed::DocRef;
use crate::error::{Error, Result};
use crate::storage::rows::RowIdStream;
use crate::storage::{ForkCheck, RowId};

/// The rows whose documents are fetched together, so that their cache misses overlap.
const BATCH: usize = 128;

/// Iterates over the borrowed documents of a stream of rows. It ends after its first error.
#[derive(derive_more::Debug)]
#[debug("DocumentIterator {{ .. }}")]
pub struct DocumentIterator<'a> {
    context: ReadContext<'a>,
    stream: Option<Box<dyn RowIdStream + 'a>>,
    rows: Vec<RowId>,
    /// How many of `rows` were fetched.
    fetched: usize,
    /// The stored form, which is decoded only when yielded, after its prefetch has had time.
    documents: Vec<&'a [u8]>,
    decoder: DocumentDecoder<'a>,
    /// How many of `documents` were yielded.
    taken: usize,
    fork_check: ForkCheck,
}

impl<'a> DocumentIterator<'a> {
    /// The documents of `rows`, in their order.
    #[inline]
    pub fn new(context: ReadContext<'a>, rows: Box<dyn RowIdStream + 'a>) -> Self {
        Self { stream: Some(rows), ..Self::listed(context, Vec::new()) }
    }

    /// The documents of rows that are already known.
    #[inline]
    pub fn listed(context: ReadContext<'a>, rows: Vec<RowId>) -> Self {
        let fork_check = context.storage.get_fork_check();
        Self {
            context,
            fork_check,
            stream: None,
            rows,
            fetched: 0,
            documents: Vec::new(),
            decoder: context.create_decoder(),
            taken: 0,
        }
    }

    #[cold]
    fn end_with_error(&mut self, error: Error) -> Error {
        *self = Self::listed(self.context, Vec::new());
        error
    }

    fn refill(&mut self) -> Result<()> {
        if self.fork_check.has_forked() {
            return Err(Error::ForkedProcess);
        }
        self.documents.clear();
        self.taken = 0;
        if let Some(stream) = self.stream.as_mut().filter(|_| self.fetched == self.rows.len()) {
            self.rows.clear();
            self.fetched = 0;
            stream.fill(&mut self.rows, BATCH)?;
        }
        let batch = &self.rows[self.fetched..self.rows.len().min(self.fetched + BATCH)];
        if batch.is_empty() {
            self.stream = None;
            return Ok(());
        }
        self.fetched += batch.len();
        self.documents.reserve(batch.len());
        self.context.fetch_stored(batch, &mut self.documents)
    }
}

impl<'a> Iterator for DocumentIterator<'a> {
    type Item = Result<DocRef<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if (self.taken == self.documents.len() || self.fork_check.has_forked())
            && let Err(error) = self.refill()
        {
            return Some(Err(self.end_with_error(error)));
        }
        let document = self.documents.get(self.taken)?;
        self.taken += 1;
        Some(self.decoder.decode_document(document).map_err(|error| self.end_with_error(error)))
    }
}
