//! Brings a read-only store up to date with its writer, each time that a snapshot is taken.
//!
//! A snapshot pins its checkpoint, and then looks for changes: new log records are replayed into the
//! state, and a new superblock replaces the state. Pinning takes two system calls, so during a burst
//! of snapshots a thread holds one pin for them all, for [`LEASE_DURATION`] at a time.
//!
//! The lock order is the follower's `progress`, and then the store's writer lock.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use cladedb_index::Error;
use cladedb_wal::{CurrentVersion, ForkGeneration};
use parking_lot::RwLock;

use super::{Store, StoreSnapshot};
use crate::store::CATALOG;
use crate::store::commit::limits::MemoryLimits;
use crate::store::commit::read_only::{self, FileChange, FollowCursor, TailCheck};
use crate::store::commit::state::{StoreState, StoreVersion};
use crate::store::commit::transaction_state::VersionMetadata;
use crate::store::error::{Result, StoreError};
use crate::store::pager::checkpoint_pin::CheckpointPin;

/// The longest that a handle pins a checkpoint without a snapshot.
const LEASE_DURATION: Duration = Duration::from_millis(10);
/// The number of snapshots within [`LEASE_DURATION`] that starts a lease.
const BURST_LENGTH: u32 = 16;

/// Returns the metadata of a followed version, or `None` to keep that of the previous one. The flag
/// says that the snapshot has that metadata, and that the table [`CATALOG`] is unchanged.
pub type MetadataLoader = Box<
    dyn Fn(&StoreSnapshot, bool) -> cladedb_index::Result<Option<VersionMetadata>> + Send + Sync,
>;

/// What a snapshot of a read-only store holds beside its version.
pub(in crate::store) enum FollowOutcome {
    Pinned {
        _pin: CheckpointPin,
    },
    /// The files could not be read. Every read of the snapshot returns this error.
    Failed(Error),
}

impl FollowOutcome {
    /// A copy of the error, if there is one.
    #[cold]
    pub(super) fn get_error(&self) -> Option<StoreError> {
        let Self::Failed(error) = self else { return None };
        Some(StoreError::from(match error {
            Error::Io { path, source } => {
                let source = std::io::Error::new(source.kind(), source.to_string());
                Error::Io { path: path.clone(), source }
            }
            Error::Corrupt { file, page, detail } => {
                Error::Corrupt { file: file.clone(), page: *page, detail: detail.clone() }
            }
            Error::UnsupportedFormat { file, detail } => {
                Error::UnsupportedFormat { file: file.clone(), detail: detail.clone() }
            }
            Error::NoDatabase(path) => Error::NoDatabase(path.clone()),
            Error::Inconsistent(detail) => Error::Inconsistent(detail.clone()),
            other => Error::Inconsistent(other.to_string()),
        }))
    }
}

pub(super) struct Follower {
    /// Absolute, because it is opened again after each checkpoint.
    directory: PathBuf,
    fork_generation: ForkGeneration,
    metadata_loader: OnceLock<MetadataLoader>,
    progress: Arc<RwLock<FollowProgress>>,
}

struct FollowProgress {
    /// `None` after a failure, which may have left the state half changed.
    cursor: Option<FollowCursor>,
    /// A pin of the cursor's checkpoint.
    lease: Option<Arc<FollowOutcome>>,
    has_lease_thread: bool,
    burst_start: Instant,
    burst_length: u32,
}

impl Follower {
    pub fn new(directory: &Path, cursor: FollowCursor) -> Self {
        let progress = FollowProgress {
            cursor: Some(cursor),
            lease: None,
            has_lease_thread: false,
            burst_start: Instant::now(),
            burst_length: 0,
        };
        Self {
            directory: std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned()),
            fork_generation: ForkGeneration::get_current(),
            metadata_loader: OnceLock::new(),
            progress: Arc::new(RwLock::new(progress)),
        }
    }

    /// Keeps `pin` for later snapshots if this one is part of a burst.
    fn offer_lease(&self, progress: &mut FollowProgress, pin: &Arc<FollowOutcome>) {
        if !progress.has_lease_thread {
            if progress.burst_start.elapsed() > LEASE_DURATION {
                (progress.burst_start, progress.burst_length) = (Instant::now(), 0);
            }
            progress.burst_length += 1;
            progress.has_lease_thread =
                progress.burst_length >= BURST_LENGTH && self.spawn_lease_thread();
        }
        progress.lease = progress.has_lease_thread.then(|| Arc::clone(pin));
    }

    fn spawn_lease_thread(&self) -> bool {
        let progress = Arc::downgrade(&self.progress);
        let end_lease = move || {
            thread::sleep(LEASE_DURATION);
            if let Some(progress) = progress.upgrade() {
                let mut progress = progress.write();
                (progress.lease, progress.has_lease_thread) = (None, false);
            }
        };
        thread::Builder::new().name("cladedb-lease".into()).spawn(end_lease).is_ok()
    }

    /// Installs the open transaction of `state` with its metadata.
    fn install_version(
        &self,
        state: &mut StoreState,
        sequence: u64,
        is_catalog_unchanged: bool,
    ) -> Result<Arc<StoreVersion>> {
        let version = state.install_version(sequence);
        let Some(load_metadata) = self.metadata_loader.get() else { return Ok(version) };
        let snapshot = create_unpublished_snapshot(Arc::clone(&version), None);
        state.transaction.version_metadata = load_metadata(&snapshot, is_catalog_unchanged)?;
        Ok(match state.transaction.version_metadata {
            Some(_) => state.install_version(sequence),
            None => version,
        })
    }
}

fn create_unpublished_snapshot(
    version: Arc<StoreVersion>,
    outcome: Option<Arc<FollowOutcome>>,
) -> StoreSnapshot {
    StoreSnapshot(CurrentVersion::new(version).pin_version(), Default::default(), outcome)
}

impl Store {
    /// Sets how a read-only store gets the metadata of the versions that it follows.
    pub fn set_metadata_loader(&self, loader: MetadataLoader) {
        if let Some(follower) = &self.follower {
            follower.metadata_loader.get_or_init(|| loader);
        }
    }

    #[inline(never)]
    pub(super) fn follow_writer(&self, follower: &Follower) -> StoreSnapshot {
        if !follower.fork_generation.is_current() {
            return self.pin_visible_version(None);
        }
        let progress = follower.progress.read();
        if let (Some(cursor), Some(lease)) = (&progress.cursor, &progress.lease)
            && matches!(cursor.detect_change(), Ok(FileChange::None))
        {
            return self.pin_visible_version(Some(Arc::clone(lease)));
        }
        drop(progress);
        let mut progress = follower.progress.write();
        match self.catch_up(follower, &mut progress) {
            Ok(pin) => {
                follower.offer_lease(&mut progress, &pin);
                self.pin_visible_version(Some(pin))
            }
            Err(error) => {
                // No checkpoint is pinned, so the version must fail the check before each read.
                let mut version = StoreVersion::clone(&self.visible.pin_version());
                version.reader.fork_generation = ForkGeneration::NEVER_CURRENT;
                let outcome = Arc::new(FollowOutcome::Failed(error.into()));
                create_unpublished_snapshot(Arc::new(version), Some(outcome))
            }
        }
    }

    /// Publishes every visible commit, and returns a pin of that version's checkpoint.
    fn catch_up(
        &self,
        follower: &Follower,
        progress: &mut FollowProgress,
    ) -> Result<Arc<FollowOutcome>> {
        let share_pin = |pin| Arc::new(FollowOutcome::Pinned { _pin: pin });
        if let (Some(mut cursor), lease) = (progress.cursor.take(), progress.lease.take()) {
            let pin = lease.map_or_else(|| cursor.lock.acquire_pin().map(share_pin), Ok)?;
            if self.advance_cursor(follower, &mut cursor)? {
                progress.cursor = Some(cursor);
                return Ok(pin);
            }
        }
        let (mut new_state, cursor, pin) = read_only::open_for_reading(
            &*self.config.file_system,
            &follower.directory,
            MemoryLimits::from_budget(self.config.memory_budget),
            TailCheck::DurableSequence,
        )?;
        let version = follower.install_version(&mut new_state, cursor.get_sequence(), false)?;
        let mut state = self.state.lock();
        *state = new_state;
        self.enqueue(version, false);
        progress.cursor = Some(cursor);
        Ok(share_pin(pin))
    }

    /// Publishes the log's new commits. Returns `false` if the cursor's checkpoint is obsolete.
    fn advance_cursor(&self, follower: &Follower, cursor: &mut FollowCursor) -> Result<bool> {
        let commits = match cursor.detect_change()? {
            FileChange::None => return Ok(true),
            FileChange::Superblock => return Ok(false),
            FileChange::DataFileName => {
                let file_system = &*self.config.file_system;
                return Ok(!cursor.is_data_file_replaced(file_system, &follower.directory)?);
            }
            FileChange::Log => cursor.read_new_commits(TailCheck::DurableSequence)?,
        };
        let Some(commits) = commits else { return Ok(false) };
        if !commits.is_empty() {
            let state = &mut *self.state.lock();
            state.reclaim(false);
            let get_catalog_root =
                |state: &StoreState| state.transaction.tables.get(CATALOG).copied();
            let old_catalog_root = get_catalog_root(state);
            cursor.apply_commits(state, &commits)?;
            let is_catalog_unchanged = get_catalog_root(state) == old_catalog_root;
            let version =
                follower.install_version(state, cursor.get_sequence(), is_catalog_unchanged)?;
            self.enqueue(version, false);
        }
        Ok(true)
    }
}
