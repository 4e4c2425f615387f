//! The handles of the store: [`Store`], its snapshots and its write transaction.
//!
//! They refer to each other, and are the only modules of the store that do.

mod commit_signal;
mod follower;
mod shrink;
mod snapshot;
mod transaction;
mod writer_lock;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cladedb_index::Error;
use cladedb_wal::{CommitQueue, CurrentVersion, FileSystem, ForkGeneration, thread_number};

use super::commit::limits::MemoryLimits;
use super::commit::state::{StoreState, StoreVersion};
use super::commit::transaction_state::VersionMetadata;
use super::commit::{read_only, recovery, salvage_recovery};
use super::error::{Result, StoreError};
use super::format::durable_sequence::write_durable_sequence;
use super::format::meta::Superblock;
use super::pager::files;
use super::pager::files::StoreFiles;
use commit_signal::CommitSignal;
pub use follower::MetadataLoader;
use follower::{FollowOutcome, Follower};
pub use snapshot::StoreSnapshot;
pub use transaction::StoreTransaction;
use transaction::WriterGuard;
use writer_lock::WriterLock;

/// How to open a store.
#[derive(Clone)]
pub struct Config {
    /// Whether to create the store if the directory has none.
    pub create: bool,
    /// Whether to open it without the writer's lock, and follow the commits of the writer.
    pub read_only: bool,
    /// The bytes that changed pages and log records may take.
    pub memory_budget: usize,
    /// Where the files are.
    pub file_system: Arc<dyn FileSystem>,
}

/// What a commit has survived by the time that it returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// A power cut. The commit is synced to the disk, and concurrent commits share one sync.
    #[default]
    Sync,
    /// The death of the process. A power cut may lose the latest such commits, but each one
    /// whole, and never an earlier one without the later ones.
    Os,
}

/// An open store. Dropping it closes it.
pub struct Store {
    visible: CurrentVersion<StoreVersion>,
    pub(in crate::store) queue: CommitQueue<Arc<StoreVersion>>,
    state: WriterLock<StoreState>,
    /// The number of the thread that holds `state`, or 0.
    writing_thread: AtomicUsize,
    /// The process that opened the store.
    fork_generation: ForkGeneration,
    /// Only a read-only store has one, unless it was opened for salvage.
    follower: Option<Follower>,
    commit_signal: CommitSignal,
    log_damage: Option<(u64, String)>,
    /// The corrupt page of a catalog that salvage has rebuilt.
    pub(in crate::store) corrupt_catalog_page: Option<u32>,
    /// The free pages that the file had when it was opened.
    initial_free_pages: u32,
    pub(in crate::store) directory: PathBuf,
    pub(in crate::store) config: Config,
}

impl Store {
    /// Opens the store in `directory`, and recovers it if it was not closed.
    pub fn open(directory: &Path, config: Config) -> cladedb_index::Result<Self> {
        let (file_system, limits) =
            (&*config.file_system, MemoryLimits::from_budget(config.memory_budget));
        if config.read_only {
            let (state, cursor, _pin) = read_only::open_for_reading(
                file_system,
                directory,
                limits,
                read_only::TailCheck::FullScan,
            )?;
            let mut store = Self::from_state(state, directory, config);
            store.follower = Some(Follower::new(directory, cursor));
            return Ok(store);
        }
        let new = config.create.then(|| Superblock::new(bson::Uuid::new().bytes()));
        let state = recovery::open_for_writing(
            StoreFiles::open_for_writing(file_system, directory, new)?,
            limits,
        )?;
        Ok(Self::from_state(state, directory, config))
    }

    /// Whether the operating system has a store in `directory`.
    pub fn exists(directory: &Path) -> bool {
        directory.join(files::DATA).is_file()
    }

    /// Opens a store read-only in spite of corruption, which leaves its tables at odds.
    pub fn open_for_salvage(directory: &Path, config: Config) -> cladedb_index::Result<Self> {
        let files = StoreFiles::open_for_reading(&*config.file_system, directory)?;
        let salvage_recovery::SalvagedState { state, log_error, catalog_error } =
            salvage_recovery::open_for_salvage(
                files,
                MemoryLimits::from_budget(config.memory_budget),
            )?;
        let mut store = Self::from_state(state, directory, Config { read_only: true, ..config });
        if let Some(Error::Corrupt { page, .. }) = catalog_error.map(Error::from) {
            store.corrupt_catalog_page = Some(page as u32);
        }
        store.log_damage = match log_error.map(Error::from) {
            Some(Error::Corrupt { page, detail, .. }) => Some((page, detail)),
            Some(error) => return Err(error),
            None => None,
        };
        Ok(store)
    }

    /// Why a store that was opened for salvage lacks the last commits of its log.
    pub fn log_damage(&self) -> Option<Error> {
        let (page, detail) = self.log_damage.clone()?;
        Some(Error::Corrupt { file: self.directory.join(files::LOG), page, detail })
    }

    pub(in crate::store) fn from_state(
        mut state: StoreState,
        directory: &Path,
        config: Config,
    ) -> Self {
        let sequence = state.sequence();
        Self {
            visible: CurrentVersion::new(state.install_version(sequence)),
            queue: CommitQueue::new(sequence),
            fork_generation: state.page_writer.reader.fork_generation,
            initial_free_pages: state.page_writer.free_list.count_free_pages(),
            corrupt_catalog_page: None,
            state: WriterLock::new(state),
            writing_thread: AtomicUsize::new(0),
            follower: None,
            commit_signal: CommitSignal::default(),
            log_damage: None,
            directory: directory.to_owned(),
            config,
        }
    }

    /// The directory that the store was opened by.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Sets the first version metadata, before any transaction has begun.
    pub fn initialize_version_metadata(&self, version_metadata: VersionMetadata) {
        let mut state = self.state.lock();
        state.transaction.version_metadata = Some(version_metadata);
        let sequence = state.sequence();
        self.visible.publish(state.install_version(sequence));
    }

    /// The visible version.
    #[inline]
    pub fn snapshot(&self) -> StoreSnapshot {
        match &self.follower {
            None => self.pin_visible_version(None),
            Some(follower) => self.follow_writer(follower),
        }
    }

    /// In a store with a follower, `outcome` must pin the checkpoint of the visible version.
    #[inline]
    pub(in crate::store) fn pin_visible_version(
        &self,
        outcome: Option<Arc<FollowOutcome>>,
    ) -> StoreSnapshot {
        StoreSnapshot(self.visible.pin_version(), Default::default(), outcome)
    }

    /// Waits for the writer's lock, and begins a transaction.
    #[inline]
    pub fn begin(&self) -> cladedb_index::Result<StoreTransaction<'_>> {
        self.check_writable()?;
        self.begin_locked(self.lock_writer()?)
    }

    /// As [`begin`](Self::begin), but waits for the lock for at most `timeout`.
    pub fn begin_timeout(&self, timeout: Duration) -> cladedb_index::Result<StoreTransaction<'_>> {
        self.check_writable()?;
        self.check_not_nested()?;
        let state = self.state.try_lock_for(timeout).ok_or(Error::WriterTimeout(timeout))?;
        self.begin_locked(WriterGuard::new(self, state))
    }

    /// Begins a transaction, unless one is open.
    pub fn try_begin(&self) -> cladedb_index::Result<Option<StoreTransaction<'_>>> {
        self.check_writable()?;
        let Some(state) = self.state.try_lock() else { return Ok(None) };
        self.begin_locked(WriterGuard::new(self, state)).map(Some)
    }

    #[inline]
    fn begin_locked<'a>(
        &'a self,
        mut state: WriterGuard<'a>,
    ) -> cladedb_index::Result<StoreTransaction<'a>> {
        if state.running_checkpoint.is_some() {
            // A failure stops all writing, which is reported below.
            let _ = self.stop_on_failure(|| state.advance_checkpoint(0.0));
        }
        if state.free_after_checkpoint.has_pinned() {
            // After a failure the extents stay pinned, which only costs space.
            let _ = state.release_unpinned_extents();
        }
        self.check_running()?;
        Ok(StoreTransaction::new(self, state))
    }

    /// Writes every commit into the data file durably, and truncates the log.
    pub fn checkpoint(&self) -> cladedb_index::Result<()> {
        let mut transaction = self.begin_at_checkpoint()?;
        Ok(self.stop_on_failure(|| transaction.state.truncate_log())?)
    }

    /// Checkpoints, shrinks the files, and refuses further writes. The locks are held until the
    /// store and all its snapshots are dropped.
    pub fn close(&self) -> cladedb_index::Result<()> {
        if self.config.read_only {
            return Ok(());
        }
        let mut transaction = self.begin_at_checkpoint()?;
        let state = &mut *transaction.state;
        if state.should_shrink_on_close(self.initial_free_pages) {
            state.page_writer.free_list.set_prefers_lowest_pages(true);
            // Only space is at stake, so a corrupt page does not fail the close.
            match state.relocate_tail_pages(usize::MAX) {
                Ok(true) => self.commit_by_checkpoint(state)?,
                Ok(false) | Err(_) => state.roll_back(),
            }
        }
        self.stop_on_failure(|| state.mark_closed())?;
        self.queue.stop("the database has been closed".into());
        self.commit_signal.notify_waiters();
        Ok(())
    }

    #[inline]
    pub(in crate::store) fn check_writable(&self) -> Result<()> {
        if self.config.read_only {
            return Err(Error::ReadOnly.into());
        }
        if !self.fork_generation.is_current() {
            return Err(StoreError::from_forked_process());
        }
        Ok(())
    }

    #[inline]
    pub(in crate::store) fn check_running(&self) -> Result<u64> {
        Ok(self.queue.synced()?)
    }

    /// Whether a power cut could lose the newest commit.
    fn is_unsynced(&self, state: &StoreState) -> Result<bool> {
        Ok(state.sequence() > self.check_running()?.max(state.superblock.log_generation.sequence))
    }

    #[inline]
    pub(in crate::store) fn lock_writer(&self) -> Result<WriterGuard<'_>> {
        self.check_not_nested()?;
        Ok(WriterGuard::new(self, self.state.lock()))
    }

    #[inline]
    fn check_not_nested(&self) -> Result<()> {
        if self.writing_thread.load(Relaxed) == thread_number() {
            return Err(Error::NestedWrite.into());
        }
        Ok(())
    }

    /// Queues the writer's changes for publication.
    #[inline]
    fn commit(&self, state: &mut StoreState, durability: Durability) -> Result<()> {
        if !state.transaction.is_logged() {
            return self.commit_by_checkpoint(state);
        }
        let (synced, needs_sync) = (self.check_running()?, durability == Durability::Sync);
        let version = self.stop_on_failure(|| {
            if !state.has_log_room() {
                state.finish_checkpoint()?;
            }
            state.commit_to_log(synced, needs_sync)
        })?;
        self.enqueue(version, needs_sync);
        if state.running_checkpoint.is_some() || state.is_checkpoint_due() {
            // The log alone makes the commit durable. A failure here stops later writes.
            let _ = self.drive_background_checkpoint(state);
        }
        Ok(())
    }

    #[inline(never)]
    fn drive_background_checkpoint(&self, state: &mut StoreState) -> Result<()> {
        self.stop_on_failure(|| state.apply_backpressure())?;
        if state.is_checkpoint_due() {
            // A checkpoint must not hold a commit whose sync can still fail.
            self.await_visible(state.sequence(), false)?;
            self.check_running()?;
            self.stop_on_failure(|| state.start_background_checkpoint())?;
        }
        Ok(())
    }

    fn checkpoint_if_stale(&self, state: &mut StoreState) -> Result<()> {
        self.stop_on_failure(|| state.finish_checkpoint())?;
        if state.is_checkpoint_stale() { self.commit_by_checkpoint(state) } else { Ok(()) }
    }

    fn commit_by_checkpoint(&self, state: &mut StoreState) -> Result<()> {
        self.await_visible(state.sequence(), false)?;
        self.check_running()?;
        let version = self.stop_on_failure(|| state.checkpoint(state.sequence() + 1))?;
        self.enqueue(version, false);
        self.stop_on_failure(|| state.release_checkpointed_extents())
    }

    #[inline]
    fn enqueue(&self, version: Arc<StoreVersion>, needs_sync: bool) {
        self.queue
            .push(version.sequence, needs_sync, version, |version| self.visible.publish(version));
    }

    #[inline]
    pub(in crate::store) fn await_visible(
        &self,
        sequence: u64,
        allow_commit_delay: bool,
    ) -> Result<()> {
        let sync = |covered_sequence| {
            // Only a writer has commits to wait for, and it has a log.
            let files = Arc::clone(&self.visible.pin_version().reader.files);
            files.get_log().map_or(Ok(()), |log| log.run(|file| file.sync()))?;
            write_durable_sequence(&files.data, covered_sequence)
        };
        Ok(self
            .queue
            .wait(sequence, allow_commit_delay, sync, |version| self.visible.publish(version))?)
    }

    /// Runs a step that writes to the files, and stops all writing if it fails or panics.
    #[inline]
    fn stop_on_failure<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        struct StopOnPanic<'a>(&'a Store);
        impl Drop for StopOnPanic<'_> {
            fn drop(&mut self) {
                self.0.queue.stop("a write panicked".into());
            }
        }
        let guard = StopOnPanic(self);
        let outcome = step();
        std::mem::forget(guard);
        outcome.inspect_err(|error| {
            tracing::error!(error = %error.error(), "writing has stopped");
            self.queue.stop(error.error().to_string());
            self.commit_signal.notify_waiters();
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Whatever fails here, the log still has every commit.
        let _ = self.close();
    }
}
