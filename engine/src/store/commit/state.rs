//! The state of the one writer, and how the open transaction becomes a version.

use std::sync::Arc;

use cladedb_index::Error;
use cladedb_wal::{LogWriter, Reclaimer};
use fixedbitset::FixedBitSet;

use super::checkpoint_job::CheckpointRunner;
use super::limits::MemoryLimits;
use super::log_record::LogOperation;
use super::retired_extents::RetiredExtents;
use super::transaction_state::{TransactionState, TransactionStatus, VersionMetadata};
use crate::store::error::Result;
use crate::store::format::meta::Superblock;
use crate::store::format::page::{Extent, FIRST_PAGE, MAX_SEQUENCE};
use crate::store::pager::free_list;
use crate::store::pager::ownership::PendingFree;
use crate::store::pager::page_reader::PageReader;
use crate::store::pager::page_writer::PageWriter;
use crate::store::table::{TableDirectory, TableReader, page_visitor};

/// The state after one commit. It never changes.
#[derive(Clone)]
pub struct StoreVersion {
    /// The sequence number of the commit.
    pub sequence: u64,
    /// No page of the version has a higher `created_sequence`, and every later page has.
    pub page_sequence: u64,
    pub reader: PageReader,
    pub tables: TableDirectory,
    pub version_metadata: VersionMetadata,
}

/// A checkpoint that has started, and whose result has not been received.
pub struct RunningCheckpoint {
    /// Declared first, so that its thread ends before the version is unpinned.
    pub runner: CheckpointRunner,
    pub _pinned_version: Arc<StoreVersion>,
    pub superblock: Superblock,
    /// The size of the log segment that it makes obsolete.
    pub segment_bytes: u64,
}

/// The part of a savepoint that is not in the page writer.
pub struct StoreSavepoint {
    tables: TableDirectory,
    version_metadata: Option<VersionMetadata>,
    operation_bytes: usize,
}

/// All state under the writer lock.
pub struct StoreState {
    pub running_checkpoint: Option<RunningCheckpoint>,
    pub transaction: TransactionState,
    pub page_writer: PageWriter,
    /// Ordered by page sequence number.
    pub versions: Reclaimer<StoreVersion, PendingFree>,
    /// The last completed checkpoint.
    pub superblock: Superblock,
    /// The superblock, the manifest or the replica is corrupt, which a checkpoint repairs.
    pub has_corrupt_records: bool,
    /// The page sequence number of the first version whose mapping excludes the end of the file. The
    /// file is truncated when no earlier version remains.
    pub pending_truncation: Option<u64>,
    /// `None` where nothing may be written.
    pub log: Option<LogWriter>,
    /// Without a log to write: the bytes of the commits that opening found in it.
    pub replayed_bytes: u64,
    pub limits: MemoryLimits,
    /// Freed pages that a checkpoint may hold. Recovery or another process may read them until the
    /// next one.
    pub free_after_checkpoint: RetiredExtents,
}

impl StoreState {
    /// The sequence number of the newest commit, which may not be visible yet.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.versions.newest().sequence
    }

    /// Reads the open transaction.
    #[inline(always)]
    pub fn get_table_reader(&self) -> TableReader<'_> {
        TableReader { reader: &self.page_writer.reader, tables: &self.transaction.tables }
    }

    #[inline]
    pub fn log_operation(&mut self, operation: &LogOperation<'_>) -> Result<()> {
        self.transaction.log_operation(operation, self.limits.record_bytes)
    }

    #[inline]
    pub fn must_spill(&self) -> bool {
        self.page_writer.transaction_dirty_bytes() > self.limits.transaction_dirty_bytes
            && self.log.is_some()
    }

    /// Whether the transaction's record fits the log while a checkpoint is running.
    #[inline]
    pub fn has_log_room(&self) -> bool {
        self.log.as_ref().is_none_or(|log| log.has_room(self.transaction.operations.len()))
    }

    /// Appends the transaction's record, and makes its version the newest.
    #[inline]
    pub fn commit_to_log(&mut self, synced: u64, needs_sync: bool) -> Result<Arc<StoreVersion>> {
        if self.sequence() >= MAX_SEQUENCE - 1 {
            return Err(Error::LimitExceeded("commit numbers have run out".into()).into());
        }
        let log = self.log.as_mut().ok_or(Error::ReadOnly)?;
        let sequence = match needs_sync {
            true => log.append_awaiting_sync(&self.transaction.operations, synced)?,
            false => log.append(&self.transaction.operations, synced)?,
        };
        Ok(self.install_version(sequence))
    }

    /// Installs the open transaction as the newest version.
    #[inline]
    pub fn install_version(&mut self, sequence: u64) -> Arc<StoreVersion> {
        let version_metadata = self.transaction.version_metadata.take();
        let page_sequence = self.page_writer.commit_allocations();
        let version = Arc::new(StoreVersion {
            sequence,
            page_sequence,
            reader: self.page_writer.reader.clone(),
            tables: self.transaction.tables.clone(),
            version_metadata: version_metadata
                .unwrap_or_else(|| self.versions.newest().version_metadata.clone()),
        });
        let pending_frees = &mut self.page_writer.pending_frees;
        self.versions.push(page_sequence, Arc::clone(&version), pending_frees);
        self.transaction.reset();
        version
    }

    pub fn roll_back(&mut self) {
        self.page_writer.roll_back();
        self.transaction.tables.clone_from(&self.versions.newest().tables);
        self.transaction.reset();
    }

    /// Starts a savepoint. At most one is open at a time.
    pub fn create_savepoint(&mut self) -> StoreSavepoint {
        self.transaction.mark_dirty();
        self.page_writer.create_savepoint();
        StoreSavepoint {
            tables: self.transaction.tables.clone(),
            version_metadata: self.transaction.version_metadata.clone(),
            operation_bytes: self.transaction.operations.len(),
        }
    }

    /// Undoes the changes since `savepoint`, a failed one included.
    pub fn roll_back_to_savepoint(&mut self, savepoint: StoreSavepoint) {
        self.page_writer.roll_back_to_savepoint();
        self.transaction.tables = savepoint.tables;
        self.transaction.version_metadata = savepoint.version_metadata;
        self.transaction.operations.truncate(savepoint.operation_bytes);
        self.transaction.status = TransactionStatus::Dirty;
    }

    /// Takes back the frames and pages that no version in this process needs.
    #[inline]
    pub fn reclaim(&mut self, is_full_sweep: bool) {
        let (page_writer, free_after_checkpoint) =
            (&mut self.page_writer, &mut self.free_after_checkpoint);
        self.versions.collect(is_full_sweep, |reclaimed| {
            let pending_free = page_writer.release_frame(reclaimed);
            match pending_free.created_sequence <= page_writer.reader.checkpoint {
                _ if pending_free.is_frame_only => {}
                true => {
                    free_after_checkpoint.push(pending_free.extent, pending_free.created_sequence)
                }
                false => page_writer.free_list.release(pending_free.extent),
            }
        });
    }

    /// Every page that the open transaction does not use, whether or not it may be reused yet.
    pub fn unused_extents(&self) -> Vec<Extent> {
        let pending_frees = self.versions.pending().chain(self.page_writer.list_freed_extents());
        let pending = pending_frees.filter(|it| !it.is_frame_only).map(|it| it.extent);
        let unused =
            self.page_writer.free_list.extents().chain(self.free_after_checkpoint.list_extents());
        free_list::coalesce_extents(unused.chain(pending).collect())
    }

    /// The allocated extents of the latest manifest and replica, which may not be written yet.
    pub fn list_record_extents(&self) -> impl Iterator<Item = Extent> + use<> {
        let running = self.running_checkpoint.as_ref();
        running.map_or(self.superblock, |it| it.superblock).list_record_extents()
    }

    /// Makes one change in the open transaction.
    #[inline(always)]
    pub fn apply(&mut self, operation: LogOperation<'_>) -> Result<bool> {
        let outcome = operation.apply(&mut self.page_writer, &mut self.transaction.tables)?;
        if !outcome && matches!(operation, LogOperation::Clear { .. } | LogOperation::Drop { .. }) {
            self.free_lost_pages()?;
        }
        Ok(outcome)
    }

    /// Frees the pages that corruption hid from their table's removal: all that are neither in use
    /// nor free. While another table is corrupt some may be its own, so they wait for it to go.
    #[cold]
    fn free_lost_pages(&mut self) -> Result<()> {
        let (reader, mut known) = (&self.page_writer.reader, FixedBitSet::default());
        for table in self.transaction.tables.iter() {
            let mut is_intact = |visited: page_visitor::VisitedPage<'_>| visited.contents.map(drop);
            if page_visitor::visit_pages(reader, table, &mut known, &mut is_intact).is_err() {
                return Ok(());
            }
        }
        let others = self.unused_extents().into_iter().chain(self.list_record_extents());
        for page in others.flat_map(Extent::numbers) {
            known.grow_and_insert(page as usize);
        }
        // Their creating sequence numbers are unknown, so they are kept for every snapshot, however
        // old.
        let mut lost = (FIRST_PAGE..self.page_writer.free_list.end())
            .filter(|page| !known.contains(*page as usize));
        lost.try_for_each(|first| self.page_writer.free(Extent { first, pages: 1 }, 0))
    }
}
