//! The ways to reach a database, behind traits that let each operation be written once.
//!
//! A handle such as [`Collection`](crate::Collection) is generic over its access. An operation is
//! a function of an [`ExecutionContext`] or a [`StatementContext`], and the access decides where
//! that comes from: a snapshot or a transaction made for the one call, or one that the caller
//! holds.

// The supertraits are private so that their methods are, and so that the public ones are sealed.
#![expect(private_bounds)]

use cladedb_index::Result;

use super::cursor::{Cursor, ResultIterator};
use crate::catalog::ExecutionContext;
use crate::planner::index_usage::IndexUsage;
use crate::write::StatementContext;

/// What a handle reads through.
///
/// | Access | Each call sees | [Writes](WriteAccess) | [Borrowed results](BorrowAccess) |
/// |---|---|---|---|
/// | [`Database`](crate::Database) | the latest commit | a commit each | no |
/// | [`&Snapshot`](crate::Snapshot) | that snapshot | no | yes |
/// | [`&Transaction`](crate::Transaction) | its writes so far | in the transaction | no |
/// | [`Reader`](crate::Reader) | a transaction's writes so far | no | yes |
pub trait Access: Clone + ReadScope {}

/// An [`Access`] that can write: a database or a transaction.
pub trait WriteAccess: Access + WriteScope {}

/// An [`Access`] whose data cannot change during `'a`, so that results can borrow from it.
pub trait BorrowAccess<'a>: Access + BorrowScope<'a> {}

pub(crate) trait ReadScope {
    /// Whether a cursor can keep a snapshot. Otherwise it must read all its results when it opens.
    fn can_iterate_lazily(&self) -> bool {
        false
    }

    /// Runs a read that uses no deferred index.
    fn read<R>(&self, operation: impl FnMut(ExecutionContext<'_>) -> Result<R>) -> Result<R>;

    /// Runs a read with many results that uses no deferred index.
    fn iterate<I: 'static>(
        &self,
        mut open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        self.read(|source| open(source).map(Cursor::materialize))
    }

    /// As [`read`](Self::read). If this access can write, the stale indexes of `usage` catch up first.
    #[inline]
    fn read_with_indexes<R>(
        &self,
        _usage: &IndexUsage<'_>,
        operation: impl FnMut(ExecutionContext<'_>) -> Result<R>,
    ) -> Result<R> {
        self.read(operation)
    }

    /// As [`iterate`](Self::iterate), with the catch-up of [`read_with_indexes`](Self::read_with_indexes).
    #[inline]
    fn iterate_with_indexes<I: 'static>(
        &self,
        _usage: &IndexUsage<'_>,
        open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        self.iterate(open)
    }
}

pub(crate) trait WriteScope {
    fn write<R>(&self, operation: impl FnOnce(&mut StatementContext<'_>) -> Result<R>)
    -> Result<R>;

    /// The database's directory, where scratch files are sure to find a real disk.
    fn directory(&self) -> &std::path::Path;
}

pub(crate) trait BorrowScope<'a> {
    fn source(&self) -> ExecutionContext<'a>;
}
