//! A read handle that pins one committed version of the store.

use std::sync::Arc;

use cladedb_index::storage::BsonCache;
use cladedb_wal::VersionGuard;

use super::follower::FollowOutcome;
use crate::store::commit::state::StoreVersion;
use crate::store::commit::transaction_state::VersionMetadata;
use crate::store::error::{Result, StoreError};
use crate::store::table::{TableReader, impl_storage};

/// Reads the version that was visible when it was taken, however long it is held.
#[derive(Clone)]
pub struct StoreSnapshot(
    pub(in crate::store) VersionGuard<StoreVersion>,
    pub(in crate::store) BsonCache,
    pub(in crate::store) Option<Arc<FollowOutcome>>,
);

impl StoreSnapshot {
    /// What the version's transaction left attached.
    #[inline]
    pub fn get_version_metadata(&self) -> &VersionMetadata {
        &self.0.version_metadata
    }

    /// Whether this process is a forked child of the one that opened the store.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        !self.0.reader.fork_generation.is_current()
    }

    /// Fails if every read of this snapshot would.
    #[inline]
    pub fn check_readable(&self) -> cladedb_index::Result<()> {
        Ok(self.tables().map(drop)?)
    }

    /// Returns the failure of following the writer, if that is what `fork_error` stands for.
    #[cold]
    fn replace_error(&self, fork_error: StoreError) -> StoreError {
        self.2.as_ref().and_then(|outcome| outcome.get_error()).unwrap_or(fork_error)
    }

    #[inline(always)]
    pub(in crate::store) fn tables(&self) -> Result<TableReader<'_>> {
        self.0.reader.check_process().map_err(|error| self.replace_error(error))?;
        Ok(TableReader { reader: &self.0.reader, tables: &self.0.tables })
    }
}

impl_storage!(StoreSnapshot, 1);
