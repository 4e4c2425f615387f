//! The explicit write transaction.

use std::cell::{RefCell, RefMut};
use std::path::Path;

use cladedb_index::{Error, Result};

use super::access::{Access, ReadScope, WriteAccess, WriteScope};
use super::cursor::{Cursor, ResultIterator};
use crate::catalog::ExecutionContext;
use crate::planner::index_usage::{CatchUp, IndexUsage};
use crate::write::StatementContext;
use crate::{Collection, Durability, Reader, Snapshot};

/// Reads and writes across collections, which commit together or not at all.
///
/// Transactions are serializable: there is one at a time, and readers never wait for it. Dropping
/// it without [`commit`](Self::commit) rolls it back.
///
/// A call that is refused before it writes anything, as for a duplicate key, leaves the
/// transaction usable. One that fails or panics halfway aborts it, and every later call returns
/// [`Error::TransactionAborted`].
///
/// ```
/// use cladedb::{Database, bson::Document, doc};
///
/// let db = Database::temporary()?;
/// let txn = db.begin()?;
/// let orders = txn.collection::<Document>("orders");
/// let lines = txn.collection::<Document>("lines");
/// orders.insert_one(doc! { "_id": 7 })?;
/// lines.insert_one(doc! { "order": 7, "item": "tea" })?;
/// assert!(db.list_collection_names().is_empty());
///
/// txn.commit()?;
/// assert_eq!(db.list_collection_names(), ["lines", "orders"]);
/// # Ok::<(), cladedb::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[must_use = "a transaction rolls back unless it is committed"]
pub struct Transaction<'db> {
    #[debug(skip)]
    writer: RefCell<StatementContext<'db>>,
    durability: Durability,
    #[debug(skip)]
    directory: &'db Path,
}

impl<'db> Transaction<'db> {
    pub(crate) fn new(
        writer: StatementContext<'db>,
        durability: Durability,
        directory: &'db Path,
    ) -> Self {
        Self { writer: RefCell::new(writer), durability, directory }
    }

    /// A handle that reads and writes a collection in this transaction.
    #[inline]
    pub fn collection<T>(&self, name: &str) -> Collection<T, &Self> {
        Collection::new(self, name)
    }

    /// Access for lazy, borrowed reads of the writes so far. Nothing can write while it lives.
    pub fn reader(&mut self) -> Result<Reader<'_>> {
        let writer = self.writer.get_mut();
        writer.check_usable()?;
        Ok(Reader(writer.source()))
    }

    /// Overrides the database's durability for this commit.
    pub fn set_durability(&mut self, durability: Durability) {
        self.durability = durability;
    }

    /// Checks the rules that must hold at the end, such as that every parent exists, and makes
    /// the writes durable and visible.
    ///
    /// # Errors
    ///
    /// After a broken rule nothing is committed. After [`Error::Io`] the outcome is unknown until
    /// the database is reopened.
    pub fn commit(self) -> Result<()> {
        self.writer.into_inner().commit(self.durability)
    }

    /// Discards the writes, as dropping the transaction does.
    pub fn rollback(self) {}

    fn take_equal_snapshot(&self) -> Option<Snapshot> {
        let writer = self.writer.try_borrow().ok()?;
        writer.check_usable().ok().and_then(|()| writer.take_equal_snapshot()).map(Snapshot)
    }

    /// Brings up to date any stale index that `usage` requires.
    #[inline]
    fn bind_indexes(&self, usage: &IndexUsage<'_>) -> Result<()> {
        match self.read(|source| usage.get_catch_up(source))? {
            CatchUp::Required => self.writer()?.catch_up(None),
            CatchUp::Optional | CatchUp::Unnecessary => Ok(()),
        }
    }

    #[inline]
    fn writer(&self) -> Result<RefMut<'_, StatementContext<'db>>> {
        let writer = self.writer.try_borrow_mut().map_err(|_| make_reentrancy_error())?;
        writer.check_usable()?;
        Ok(writer)
    }
}

#[cold]
fn make_reentrancy_error() -> Error {
    Error::InvalidArgument(
        "a transaction cannot be used from inside one of its writes, or written from inside one \
         of its reads; collect the items first"
            .into(),
    )
}

impl Access for &Transaction<'_> {}

impl WriteAccess for &Transaction<'_> {}

impl ReadScope for &Transaction<'_> {
    fn can_iterate_lazily(&self) -> bool {
        self.take_equal_snapshot().is_some()
    }

    fn iterate<I: 'static>(
        &self,
        mut open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        match self.take_equal_snapshot() {
            Some(snapshot) => Cursor::lazy(snapshot, open),
            None => self.read(|source| open(source).map(Cursor::materialize)),
        }
    }

    #[inline]
    fn read<R>(&self, mut operation: impl FnMut(ExecutionContext<'_>) -> Result<R>) -> Result<R> {
        // A shared borrow lets a callback of this read make reads of its own.
        let writer = self.writer.try_borrow().map_err(|_| make_reentrancy_error())?;
        writer.check_usable()?;
        operation(writer.source())
    }

    #[inline]
    fn read_with_indexes<R>(
        &self,
        usage: &IndexUsage<'_>,
        operation: impl FnMut(ExecutionContext<'_>) -> Result<R>,
    ) -> Result<R> {
        self.bind_indexes(usage)?;
        self.read(operation)
    }

    fn iterate_with_indexes<I: 'static>(
        &self,
        usage: &IndexUsage<'_>,
        open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        self.bind_indexes(usage)?;
        self.iterate(open)
    }
}

impl WriteScope for &Transaction<'_> {
    fn directory(&self) -> &Path {
        self.directory
    }

    #[inline]
    fn write<R>(
        &self,
        operation: impl FnOnce(&mut StatementContext<'_>) -> Result<R>,
    ) -> Result<R> {
        operation(&mut *self.writer()?)
    }
}
