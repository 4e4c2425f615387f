//! Reads on a [`Database`]: each takes a snapshot, after the stale indexes that it uses catch up.

use cladedb_index::{Error, Result};

use super::Database;
use crate::api::access::ReadScope;
use crate::api::cursor::{Cursor, ResultIterator};
use crate::catalog::ExecutionContext;
use crate::planner::index_usage::{CatchUp, IndexUsage};
use crate::write::StatementContext;
use crate::{Durability, Snapshot};

impl Database {
    /// A snapshot on which the indexes that `usage` requires are current, if this handle can update
    /// them. Returns `None` if a concurrent write made one stale again.
    #[inline]
    fn take_current_snapshot(&self, usage: &IndexUsage<'_>) -> Result<Option<Snapshot>> {
        let snapshot = self.snapshot();
        let catch_up = usage.get_catch_up(snapshot.source())?;
        if catch_up == CatchUp::Unnecessary {
            return Ok(Some(snapshot));
        }
        drop(snapshot);
        self.catch_up_indexes(usage, catch_up)
    }

    #[cold]
    fn catch_up_indexes(
        &self,
        usage: &IndexUsage<'_>,
        catch_up: CatchUp,
    ) -> Result<Option<Snapshot>> {
        let is_required = catch_up == CatchUp::Required;
        let writer = match is_required {
            true => self.writer().map(Some),
            false => StatementContext::try_begin(self.store()),
        };
        let result = writer.and_then(|writer| {
            let Some(mut writer) = writer else { return Ok(()) };
            writer.catch_up(usage.collection.filter(|_| !is_required))?;
            // If this commit is lost, the index merely catches up again.
            writer.commit(Durability::Os)
        });
        match result {
            // The operation reports a required index that is still stale.
            Err(Error::ReadOnly | Error::NestedWrite) => return Ok(Some(self.snapshot())),
            Err(error) if !is_required => {
                tracing::warn!(collection = usage.collection, %error, "a deferred index failed to catch up");
            }
            result => result?,
        }
        let snapshot = self.snapshot();
        Ok((usage.get_catch_up(snapshot.source())? != CatchUp::Required).then_some(snapshot))
    }

    /// Reads under the writer lock, so that no other write can make an index stale.
    #[cold]
    fn read_as_writer<R>(
        &self,
        operation: impl FnOnce(ExecutionContext<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut writer = self.writer()?;
        writer.catch_up(None)?;
        let result = operation(writer.source())?;
        writer.commit(Durability::Os)?;
        Ok(result)
    }
}

impl ReadScope for Database {
    #[inline]
    fn can_iterate_lazily(&self) -> bool {
        true
    }

    #[inline]
    fn read<R>(&self, mut operation: impl FnMut(ExecutionContext<'_>) -> Result<R>) -> Result<R> {
        operation(self.snapshot().try_source()?)
    }

    fn iterate<I: 'static>(
        &self,
        open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        Cursor::lazy(self.snapshot(), open)
    }

    #[inline]
    fn read_with_indexes<R>(
        &self,
        usage: &IndexUsage<'_>,
        mut operation: impl FnMut(ExecutionContext<'_>) -> Result<R>,
    ) -> Result<R> {
        match self.take_current_snapshot(usage)? {
            Some(snapshot) => operation(snapshot.try_source()?),
            None => self.read_as_writer(operation),
        }
    }

    fn iterate_with_indexes<I: 'static>(
        &self,
        usage: &IndexUsage<'_>,
        mut open: impl for<'s> FnMut(ExecutionContext<'s>) -> Result<ResultIterator<'s, I>>,
    ) -> Result<Cursor<I>> {
        match self.take_current_snapshot(usage)? {
            Some(snapshot) => Cursor::lazy(snapshot, open),
            None => self.read_as_writer(|source| open(source).map(Cursor::materialize)),
        }
    }
}
