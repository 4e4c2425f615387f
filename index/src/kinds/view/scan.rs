//! Reads the rows of a view, with their documents if those are wanted.

use super::entry::{ENTRIES, StoredEntry, malformed};
use super::selection::{Range, Selection};
use crate::contract::context::ReadContext;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::storage::{Cursor, Direction, ForkCheck, RowId};

/// The documents that are fetched together, so that their cache misses overlap.
const BATCH: usize = 32;

/// A row of a view, borrowed from the database.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RawViewRow<'a> {
    /// The `_id` of the document that emitted the row.
    pub id: ValueRef<'a>,
    /// The emitted key.
    pub key: ValueRef<'a>,
    /// The emitted value.
    pub value: ValueRef<'a>,
    /// If documents are included: the one that the value names by an `_id` field, where it has
    /// such a field, and otherwise the one that emitted the row.
    pub doc: Option<DocRef<'a>>,
}

/// The bytes of a row, and its document if that is wanted and exists.
type Unparsed<'a> = (&'a [u8], Option<DocRef<'a>>);

/// Iterates over borrowed rows. It ends after its first error.
#[derive(derive_more::Debug)]
#[debug("RawViewRows {{ .. }}")]
pub struct RawViewRows<'a> {
    context: ReadContext<'a>,
    ranges: Vec<Range>,
    direction: Direction,
    cursor: Option<Box<dyn Cursor<'a> + 'a>>,
    skip: u64,
    remaining: u64,
    include_docs: bool,
    /// Stored rows that have their documents, the next one last.
    ready: Vec<Unparsed<'a>>,
    fork_check: ForkCheck,
    rows: Vec<RowId>,
    documents: Vec<DocRef<'a>>,
}

impl<'a> RawViewRows<'a> {
    pub(super) fn new(context: ReadContext<'a>, selection: &Selection) -> Result<Self> {
        Ok(Self {
            context,
            ranges: selection.ranges()?,
            direction: selection.direction,
            cursor: None,
            skip: selection.skip,
            remaining: selection.limit.unwrap_or(u64::MAX),
            include_docs: selection.include_docs,
            ready: Vec::new(),
            fork_check: context.storage.get_fork_check(),
            rows: Vec::new(),
            documents: Vec::new(),
        })
    }

    #[inline]
    fn next_stored(&mut self) -> Result<Option<&'a [u8]>> {
        while self.remaining > 0 {
            let entry = self.cursor.as_mut().map_or(Ok(None), |cursor| cursor.next_value())?;
            match entry {
                Some(stored) if self.skip == 0 => {
                    self.remaining -= 1;
                    return Ok(Some(stored));
                }
                Some(_) => self.skip -= 1,
                None => self.open_next_range()?,
            }
        }
        Ok(None)
    }

    fn open_next_range(&mut self) -> Result<()> {
        match self.ranges.pop() {
            Some(Range { start, end }) => {
                let entries = self.context.tree(ENTRIES);
                self.cursor = Some(entries.range(&start, Some(&end), self.direction)?);
            }
            None => self.remaining = 0,
        }
        Ok(())
    }

    fn fetch_documents(&mut self) -> Result<()> {
        self.rows.clear();
        while self.ready.len() < BATCH {
            let Some(stored) = self.next_stored()? else { break };
            let StoredEntry { row, id, value, .. } =
                StoredEntry::parse(stored).ok_or_else(malformed)?;
            let row = match value.as_document().and_then(DocRef::id) {
                Some(linked) if !linked.is_identical(id) => self.context.row_of(linked)?,
                _ => Some(row),
            };
            self.rows.extend(row);
            self.ready.push((stored, row.map(|_| DocRef::EMPTY)));
        }
        self.context.fetch_documents(&self.rows, &mut self.documents)?;
        let places = self.ready.iter_mut().filter_map(|(_, document)| document.as_mut());
        for (place, document) in places.zip(self.documents.drain(..)) {
            *place = document;
        }
        self.ready.reverse();
        Ok(())
    }

    #[inline(always)]
    fn next_with_document(&mut self) -> Result<Option<Unparsed<'a>>> {
        if !self.include_docs {
            return Ok(self.next_stored()?.map(|stored| (stored, None)));
        }
        if self.ready.is_empty() {
            self.fetch_documents()?;
        } else if self.fork_check.has_forked() {
            return Err(Error::ForkedProcess);
        }
        Ok(self.ready.pop())
    }

    #[cold]
    fn end_with(&mut self, error: Error) -> Error {
        self.remaining = 0;
        self.ready.clear();
        error
    }
}

impl<'a> Iterator for RawViewRows<'a> {
    type Item = Result<RawViewRow<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (stored, doc) = match self.next_with_document() {
            Ok(row) => row?,
            Err(error) => return Some(Err(self.end_with(error))),
        };
        let Some(StoredEntry { id, key, value, .. }) = StoredEntry::parse(stored) else {
            return Some(Err(self.end_with(malformed())));
        };
        Some(Ok(RawViewRow { id, key, value, doc }))
    }
}
