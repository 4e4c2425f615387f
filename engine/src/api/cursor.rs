//! The iterator over owned results, which keeps alive the snapshot that it reads.

use std::iter::FusedIterator;

use cladedb_index::{DocRef, Error, Result};
use compact_str::CompactString;
use ouroboros::self_referencing;
use serde::de::DeserializeOwned;

use super::decode::make_decoder;
use crate::Snapshot;
use crate::catalog::ExecutionContext;
use crate::spill_file::SpillFile;

/// Owned results, from an iterator that borrows an [`ExecutionContext`].
pub(crate) type ResultIterator<'s, I> = Box<dyn Iterator<Item = Result<I>> + 's>;

/// The results of a read.
///
/// A document that does not fit `T` yields [`Error::Conversion`], and iteration continues with the
/// next document. Any other error is the last item.
///
/// On a database or a snapshot it is lazy, and sees one state whatever is written meanwhile. So it
/// is in a transaction that has not written yet. After a write, the results are gathered at once,
/// so that the loop over them can write again. Those of a
/// query or a pipeline go to a temporary file once they exceed a sixteenth of the memory budget.
///
/// A cursor stays on its thread; the items that it yields can leave.
#[derive(derive_more::Debug)]
#[debug("Cursor {{ .. }}")]
#[must_use = "a cursor does nothing until it is iterated"]
pub struct Cursor<T>(CursorState<T>);

enum CursorState<T> {
    Lazy(SnapshotIterator<T>),
    Materialized(std::vec::IntoIter<Result<T>>),
    Spilled(ResultIterator<'static, T>),
    Ended,
}

/// An iterator that owns the snapshot that it borrows from.
#[self_referencing]
struct SnapshotIterator<T> {
    snapshot: Snapshot,
    #[borrows(snapshot)]
    #[not_covariant]
    items: ResultIterator<'this, T>,
}

impl<T: 'static> Cursor<T> {
    pub(crate) fn lazy(
        snapshot: Snapshot,
        open: impl for<'s> FnOnce(ExecutionContext<'s>) -> Result<ResultIterator<'s, T>>,
    ) -> Result<Self> {
        let iterator =
            SnapshotIterator::try_new(snapshot, |snapshot| open(snapshot.try_source()?))?;
        Ok(Self(CursorState::Lazy(iterator)))
    }

    pub(crate) fn materialize(items: ResultIterator<'_, T>) -> Self {
        let mut results = Vec::new();
        for item in items {
            let is_last = is_fatal_error(&item);
            results.push(item);
            if is_last {
                break;
            }
        }
        Self(CursorState::Materialized(results.into_iter()))
    }
}

/// The fraction of the memory budget that gathered results may take as BSON. A decoded `Document`
/// takes several times as much.
const GATHER_BUDGET_DIVISOR: usize = 16;

impl<T: DeserializeOwned + 'static> Cursor<T> {
    /// Reads every document of `stream` with `next_document`, in bounded memory.
    pub(crate) fn gather_documents<S>(
        source: ExecutionContext<'_>,
        collection: &CompactString,
        mut stream: S,
        next_document: impl Fn(&mut S) -> Result<Option<DocRef<'_>>>,
    ) -> Result<Self> {
        let decode = make_decoder(collection);
        let (mut decoded, mut remaining_bytes) =
            (Vec::new(), source.memory_budget / GATHER_BUDGET_DIVISOR);
        while remaining_bytes > 0 {
            let Some(document) = next_document(&mut stream).transpose() else { break };
            let length = document.as_ref().map_or(0, |it| it.get_bson_len());
            remaining_bytes = remaining_bytes.saturating_sub(length.max(size_of::<Result<T>>()));
            decoded.push(decode(document));
            if decoded.last().is_some_and(is_fatal_error) {
                break;
            }
        }
        if remaining_bytes > 0 {
            return Ok(Self(CursorState::Materialized(decoded.into_iter())));
        }
        let (mut file, mut buffer) = (SpillFile::new(&source.catalog.spill_directory), Vec::new());
        let last_error = loop {
            match next_document(&mut stream) {
                Ok(Some(document)) => file.append(document.expand_into(&mut buffer).as_bytes())?,
                end => break end.err(),
            }
        };
        let (bytes, mut offset) = (file.into_bytes()?, 0);
        let spilled = std::iter::from_fn(move || {
            let rest = bytes.as_slice().get(offset..)?;
            let document = rest.get(..u32::from_le_bytes(*rest.first_chunk()?) as usize)?;
            offset += document.len().max(1);
            Some(decode(Ok(DocRef::stored(document))))
        });
        let items = decoded.into_iter().chain(spilled).chain(last_error.map(Err));
        Ok(Self(CursorState::Spilled(Box::new(items))))
    }
}

impl<T: 'static> Iterator for Cursor<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let item = match &mut self.0 {
            // A batch of documents may have been borrowed before the fork.
            CursorState::Lazy(iterator) if iterator.borrow_snapshot().0.is_inherited() => {
                Some(Err(Error::ForkedProcess))
            }
            CursorState::Lazy(iterator) => iterator.with_items_mut(|items| items.next()),
            CursorState::Materialized(items) => items.next(),
            CursorState::Spilled(items) => items.next(),
            CursorState::Ended => None,
        };
        if item.as_ref().is_none_or(is_fatal_error) {
            // Releases the snapshot, so that its pages can be reused.
            self.0 = CursorState::Ended;
        }
        item
    }
}

/// Whether `item` is an error that concerns more than one document.
#[inline]
fn is_fatal_error<T>(item: &Result<T>) -> bool {
    !matches!(item, Ok(_) | Err(Error::Conversion(_)))
}

impl<T: 'static> FusedIterator for Cursor<T> {}
