//! Opening read-only, and following the writer's files: replays the log into memory, and writes
//! nothing.
//!
//! While a writer is running, a reader stops before the first commit that awaits a sync which the
//! durable sequence number does not cover. With no writer it takes every record, as recovery would,
//! because a power cut can leave that number too low.
//!
//! The log is overwritten only after the superblock has changed, so whatever was read from it is
//! complete if the superblock is unchanged afterwards. A data file is replaced only after its
//! superblock has been marked closed.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use cladedb_index::Error;
use cladedb_wal::{FileSystem, LogGeneration, LogPosition, LogReader};

use super::limits::MemoryLimits;
use super::recovery::{at_checkpoint, open_log, replay};
use super::state::StoreState;
use crate::store::error::{Result, StoreError};
use crate::store::format::durable_sequence::read_durable_sequence;
use crate::store::format::meta::Superblock;
use crate::store::pager::checkpoint_pin::{CheckpointLock, CheckpointPin};
use crate::store::pager::files::{LOG, StoreFiles};
use crate::store::pager::mapped_header::MappedHeader;

/// How often a reader starts again because the writer moved on meanwhile.
const MAX_ATTEMPTS: usize = 1000;

/// The bytes of the first copy of the superblock.
type SuperblockWords = [u64; 16];

/// One record of the log.
pub struct LoggedCommit {
    pub operations: Vec<u8>,
    is_awaiting_sync: bool,
    end: LogPosition,
}

/// How the end of the log is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TailCheck {
    /// By the durable sequence number, and by a search of the whole file for later records.
    FullScan,
    /// By the durable sequence number alone.
    DurableSequence,
}

#[derive(PartialEq, Eq)]
pub enum FileChange {
    None,
    /// The log may have a new commit.
    Log,
    /// The directory may have another data file.
    DataFileName,
    Superblock,
}

/// How far a reader has followed the files, within one checkpoint.
pub struct FollowCursor {
    pub lock: Arc<CheckpointLock>,
    superblock: Superblock,
    superblock_words: SuperblockWords,
    data_header: MappedHeader,
    /// `None` if the store is closed.
    log_header: Option<MappedHeader>,
    name_stamp: Option<u128>,
    sequence: u64,
    position: LogPosition,
}

/// Returns the state with every visible commit, as the newest version. Its pages may be read only
/// under a pin that was taken before a [`FollowCursor::detect_change`] with no `Superblock` result,
/// or under the returned one.
pub fn open_for_reading(
    file_system: &dyn FileSystem,
    directory: &Path,
    limits: MemoryLimits,
    tail_check: TailCheck,
) -> Result<(StoreState, FollowCursor, CheckpointPin)> {
    for _ in 0..MAX_ATTEMPTS {
        let mut cursor = FollowCursor::open(file_system, directory)?;
        let (files, pin) = (Arc::clone(&cursor.lock.files), cursor.lock.acquire_pin()?);
        // Reading is far quicker than replaying, so a busy writer seldom forces another attempt.
        let Some(commits) = cursor.read_new_commits(tail_check)? else { continue };
        let mut state = match at_checkpoint(&files, cursor.superblock, limits) {
            // A writer that closes cuts off the free pages at the end of the file.
            Err(_) if cursor.has_superblock_changed() => continue,
            state => state?,
        };
        if !cursor.superblock.is_closed {
            cursor.log_header = Some(MappedHeader::new(files.get_log()?)?);
        }
        cursor.apply_commits(&mut state, &commits)?;
        state.install_version(cursor.sequence);
        return Ok((state, cursor, pin));
    }
    let busy =
        std::io::Error::new(ErrorKind::ResourceBusy, "it is being rewritten too fast to read");
    Err(Error::Io { path: directory.join(LOG), source: busy }.into())
}

impl FollowCursor {
    fn open(file_system: &dyn FileSystem, directory: &Path) -> Result<Self> {
        let mut files = StoreFiles::open_without_locks(file_system, directory)?;
        let name_stamp = files.data.run(|file| file.get_name_stamp())?;
        // Rejects a file that is too short to map.
        read_superblock(&files)?;
        let data_header = MappedHeader::new(&files.data)?;
        let superblock_words = data_header.read_words(0);
        let superblock = read_superblock(&files)?;
        if !superblock.is_closed {
            files.open_log_for_reading(file_system)?;
        }
        Ok(Self {
            lock: CheckpointLock::new(Arc::new(files), &superblock),
            superblock,
            superblock_words,
            data_header,
            log_header: None,
            name_stamp,
            sequence: superblock.log_generation.sequence,
            position: superblock.log_start,
        })
    }

    /// The sequence number of the last commit that was applied.
    pub fn get_sequence(&self) -> u64 {
        self.sequence
    }

    /// Makes one system call.
    #[inline]
    pub fn detect_change(&self) -> Result<FileChange> {
        let change = match &self.log_header {
            Some(log_header) if self.has_next_record(log_header)? => FileChange::Log,
            None if self.name_stamp.is_none() || self.read_name_stamp()? != self.name_stamp => {
                FileChange::DataFileName
            }
            _ => FileChange::None,
        };
        Ok(if self.has_superblock_changed() { FileChange::Superblock } else { change })
    }

    #[inline]
    fn has_superblock_changed(&self) -> bool {
        self.data_header.read_words(0) != self.superblock_words
    }

    fn read_name_stamp(&self) -> Result<Option<u128>> {
        Ok(self.lock.files.data.run(|file| file.get_name_stamp())?)
    }

    /// The next record follows the last one, or begins a segment at the start of the log.
    #[inline]
    fn has_next_record(&self, log_header: &MappedHeader) -> Result<bool> {
        let (mut bytes, offset) = ([0; 8], self.position.get_sequence_offset());
        let result = self.lock.files.get_log()?.run(|file| file.read_at(&mut bytes, offset));
        if let Err(error) = result.map_err(StoreError::from)
            && !is_truncation(&error)
        {
            return Err(error);
        }
        let [first] = log_header.read_words(LogPosition::FIRST.get_sequence_offset() as usize);
        Ok([u64::from_le_bytes(bytes), first].contains(&(self.sequence + 1)))
    }

    /// Whether `directory` has a data file with another superblock, as after a compaction.
    pub fn is_data_file_replaced(
        &mut self,
        file_system: &dyn FileSystem,
        directory: &Path,
    ) -> Result<bool> {
        let name_stamp = self.read_name_stamp()?;
        let files = match StoreFiles::open_without_locks(file_system, directory) {
            Err(error) if matches!(error.error(), Error::NoDatabase(_)) => return Ok(false),
            files => files?,
        };
        let is_replaced = read_superblock(&files)? != self.superblock;
        if !is_replaced {
            self.name_stamp = name_stamp;
        }
        Ok(is_replaced)
    }

    /// Returns the visible commits after the cursor, or `None` if the superblock has changed.
    pub fn read_new_commits(&self, tail_check: TailCheck) -> Result<Option<Vec<LoggedCommit>>> {
        let result = self.read_visible_commits(tail_check);
        if self.has_superblock_changed() || result.as_ref().is_err_and(is_truncation) {
            return Ok(None);
        }
        result.map(Some)
    }

    fn read_visible_commits(&self, tail_check: TailCheck) -> Result<Vec<LoggedCommit>> {
        let (files, mut commits) = (&self.lock.files, Vec::new());
        if tail_check == TailCheck::FullScan {
            read_log(files, &self.superblock, &mut commits)?;
        } else if !self.superblock.is_closed {
            let generation =
                LogGeneration { sequence: self.sequence, ..self.superblock.log_generation };
            let durable_sequence = read_durable_sequence(&files.data)?;
            let log = LogReader::new(files.get_log()?, &self.superblock.identity, generation)?;
            let log = log.with_bounds(self.position, durable_sequence).without_tail_scan();
            collect_commits(log, &mut commits)?;
        }
        if commits.iter().any(|commit| commit.is_awaiting_sync) && files.has_running_writer()? {
            let durable_sequence = read_durable_sequence(&files.data)?;
            let visible = (self.sequence + 1..).zip(&commits).take_while(|(sequence, commit)| {
                !commit.is_awaiting_sync || *sequence <= durable_sequence
            });
            commits.truncate(visible.count());
        }
        Ok(commits)
    }

    /// Replays `commits` into the open transaction of `state`, and moves past them.
    pub fn apply_commits(
        &mut self,
        state: &mut StoreState,
        commits: &[LoggedCommit],
    ) -> Result<()> {
        for commit in commits {
            replay(state, &commit.operations)?;
            state.replayed_bytes += commit.operations.len() as u64;
            (self.sequence, self.position) = (self.sequence + 1, commit.end);
        }
        Ok(())
    }
}

fn is_truncation(error: &StoreError) -> bool {
    error.io_kind() == Some(ErrorKind::UnexpectedEof)
}

/// Retries once, because the writer can be halfway through each copy just as it is read.
fn read_superblock(files: &StoreFiles) -> Result<Superblock> {
    Superblock::read(&files.data).or_else(|_| Superblock::read(&files.data))
}

/// Appends the commits after the checkpoint of `superblock`, up to the first error.
pub fn read_log(
    files: &StoreFiles,
    superblock: &Superblock,
    commits: &mut Vec<LoggedCommit>,
) -> Result<()> {
    if superblock.is_closed {
        Ok(())
    } else {
        collect_commits(open_log(files, superblock)?, commits)
    }
}

fn collect_commits(mut log: LogReader<'_>, commits: &mut Vec<LoggedCommit>) -> Result<()> {
    while let Some(operations) = log.next_payload()?.map(<[u8]>::to_vec) {
        let (is_awaiting_sync, end) = (log.is_awaiting_sync(), log.get_position());
        commits.push(LoggedCommit { operations, is_awaiting_sync, end });
    }
    Ok(())
}
