//! Reading one state of the database, with results that borrow from it.

use cladedb_index::Result;

use super::access::{Access, BorrowAccess, BorrowScope, ReadScope};
use super::cursor::{Cursor, ResultIterator};
use crate::catalog::{Catalog, ExecutionContext};
use crate::{Collection, store};

/// The database as it was at one commit. Writers neither wait for it nor change it.
///
/// The pages that it sees cannot be reused while it lives, so drop it when you are done.
///
/// ```
/// use cladedb::{Database, bson::Document, doc};
///
/// let db = Database::temporary()?;
/// let books = db.collection::<Document>("books");
/// books.insert_one(doc! { "_id": 1, "title": "Emma" })?;
///
/// let snapshot = db.snapshot();
/// books.delete(1)?;
///
/// let book = books.with(&snapshot).get_raw(1)?.unwrap();
/// assert_eq!(book.get("title").and_then(|title| title.as_str()), Some("Emma"));
/// # Ok::<(), cladedb::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Snapshot {{ .. }}")]
pub struct Snapshot(pub(crate) store::StoreSnapshot);

impl Snapshot {
    /// A handle that reads a collection in this snapshot. It allocates only for a `name` longer
    /// than 24 bytes.
    #[inline]
    pub fn collection<T>(&self, name: &str) -> Collection<T, &Self> {
        Collection::new(self, name)
    }

    /// The names of the collections, in order.
    pub fn list_collection_names(&self) -> Vec<String> {
        self.source().catalog.collections().map(|entry| entry.name.clone()).collect()
    }

    /// As [`source`](Self::source), but fails at once if a read-only handle could not follow its
    /// writer, so that not even the catalog answers from an earlier commit.
    #[inline]
    pub(crate) fn try_source(&self) -> Result<ExecutionContext<'_>> {
        self.0.check_readable().map(|()| self.source())
    }

    #[inline]
    pub(crate) fn source(&self) -> ExecutionContext<'_> {
        let catalog = self.0.get_version_metadata().downcast_ref::<Catalog>();
        catalog.expect("the catalog is attached on opening").source(&self.0)
    }
}

impl Access for &Snapshot {}

impl<'a> BorrowAccess<'a> for &'a Snapshot {}

impl<'a> BorrowScope<'a> for &'a Snapshot {
    #[inline]
    fn source(&self) -> ExecutionContext<'a> {
        Snapshot::source(self)
    }
}

impl ReadScope for &Snapshot {
    #[inline]
    fn can_iterate_lazily(&self) -> bool {
        true
    }

    #[inline]
    fn read<R>(&self, mut operation: impl FnMut(ExecutionContext<'_>) -> Result<R>) -> Result<R> {
        operation(self.try_source()?)
    }

    fn iterate<I: 'static>(
        &self,
        open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        Cursor::lazy(Snapshot::clone(self), open)
    }
}

/// Reads a transaction's own writes in place. See [`Transaction::reader`](crate::Transaction::reader).
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Reader {{ .. }}")]
pub struct Reader<'a>(pub(crate) ExecutionContext<'a>);

impl Reader<'_> {
    /// A handle that reads a collection as the transaction has it.
    #[inline]
    pub fn collection<T>(self, name: &str) -> Collection<T, Self> {
        Collection::new(self, name)
    }
}

impl Access for Reader<'_> {}

impl<'a> BorrowAccess<'a> for Reader<'a> {}

impl<'a> BorrowScope<'a> for Reader<'a> {
    #[inline]
    fn source(&self) -> ExecutionContext<'a> {
        self.0
    }
}

impl ReadScope for Reader<'_> {
    #[inline]
    fn read<R>(&self, mut operation: impl FnMut(ExecutionContext<'_>) -> Result<R>) -> Result<R> {
        operation(self.0)
    }
}
