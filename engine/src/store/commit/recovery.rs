//! Opening for writing: from the files to a writer whose newest version holds every commit.
//!
//! The opener first rewrites and syncs the superblock that it adopts, because what it read may only
//! have been in the page cache. That write also upgrades format 1, and reserves new page sequence
//! numbers. Unless the store was closed, the opener then replays the log and writes a checkpoint
//! with a new salt, so nothing is ever appended after a torn tail. Until that checkpoint it writes
//! only to unused pages, so a crash during recovery just repeats it.

use std::sync::Arc;

use cladedb_index::Error;
use cladedb_wal::{LogReader, LogWriter, Reclaimer};

use super::limits::MemoryLimits;
use super::log_record::LogOperation;
use super::manifest::{CheckpointManifest, list_corrupt_records};
use super::retired_extents::RetiredExtents;
use super::state::{StoreState, StoreVersion};
use super::transaction_state::TransactionState;
use crate::store::error::Result;
use crate::store::format::codec;
use crate::store::format::durable_sequence::{read_durable_sequence, write_durable_sequence};
use crate::store::format::meta::{FORMAT_VERSION, Superblock, new_salt};
use crate::store::format::page::PAGE_BYTES;
use crate::store::pager::files::StoreFiles;
use crate::store::pager::free_list::FreeList;
use crate::store::pager::memory::PageTable;
use crate::store::pager::page_reader::PageReader;
use crate::store::pager::page_writer::PageWriter;

pub fn open_for_writing(files: StoreFiles, limits: MemoryLimits) -> Result<StoreState> {
    let (stored, files) = (Superblock::read(&files.data)?, Arc::new(files));
    let mut state = at_checkpoint(&files, stored, limits)?;
    let mut superblock = stored.with_reservation(stored.reserved_page_sequence)?;
    (superblock.identity.version, superblock.is_closed) = (FORMAT_VERSION, false);
    let log = if stored.is_closed {
        LogWriter::format(files.get_log()?, &superblock.identity)?;
        superblock.log_generation.salt = new_salt();
        None
    } else {
        Some(open_log(&files, &stored)?)
    };
    state.write_superblock(superblock)?;
    state.enable_writing()?;
    state.release_checkpointed_extents()?;
    let mut sequence = stored.log_generation.sequence;
    if let Some(mut log) = log {
        while let Some(payload) = log.next_payload()? {
            replay(&mut state, payload)?;
        }
        let commits = log.sequence() - sequence;
        tracing::info!(commits, data = %files.data.path().display(), "recovered from the log");
        sequence = log.sequence();
    }
    if !stored.is_closed || !list_corrupt_records(&state.page_writer.reader, &stored)?.is_empty() {
        state.checkpoint(sequence + 1)?;
        state.release_checkpointed_extents()?;
    }
    write_durable_sequence(&files.data, state.sequence())?;
    files.announce_writer()?;
    Ok(state)
}

impl StoreState {
    /// Attaches the log, which must have no record of the superblock's generation, unless a
    /// checkpoint follows.
    pub fn enable_writing(&mut self) -> Result<()> {
        let log = Arc::clone(self.page_writer.reader.files.get_log()?);
        self.log = Some(LogWriter::new(log, self.superblock.log_generation)?);
        self.page_writer.limit_frame_heap(self.limits.frame_heap_bytes);
        Ok(())
    }
}

/// A reader of the commits after the checkpoint of `superblock`.
pub fn open_log<'a>(files: &'a StoreFiles, superblock: &Superblock) -> Result<LogReader<'a>> {
    let has_sector = count_stored_pages(files)? > 1;
    let durable_sequence = if has_sector { read_durable_sequence(&files.data)? } else { 0 };
    let log = LogReader::new(files.get_log()?, &superblock.identity, superblock.log_generation)?;
    Ok(log.with_bounds(superblock.log_start, durable_sequence))
}

pub fn count_stored_pages(files: &StoreFiles) -> Result<u64> {
    Ok(files.data.run(|file| file.size())? / PAGE_BYTES as u64)
}

/// A writer with no log, whose unused pages are all still in `free_after_checkpoint`.
pub fn at_checkpoint(
    files: &Arc<StoreFiles>,
    superblock: Superblock,
    limits: MemoryLimits,
) -> Result<StoreState> {
    let stored_pages = count_stored_pages(files)?;
    if stored_pages < superblock.pages.into() {
        let (file, detail) = (
            files.data.path().to_owned(),
            format!("the file ends before its {} pages do", superblock.pages),
        );
        return Err(Error::Corrupt { file, page: stored_pages, detail }.into());
    }
    load_checkpoint(files, superblock, limits, superblock.pages)
}

/// As [`at_checkpoint`], for a file of which only `file_pages` exist.
pub fn load_checkpoint(
    files: &Arc<StoreFiles>,
    superblock: Superblock,
    limits: MemoryLimits,
    file_pages: u32,
) -> Result<StoreState> {
    let reader = PageReader {
        page_table: Arc::new(files.data.run(|file| PageTable::new(file, superblock.pages))?),
        files: Arc::clone(files),
        checkpoint: superblock.page_sequence,
        fork_generation: files.fork_generation,
        file_pages,
        flusher: None,
    };
    let CheckpointManifest { tables, unused } = CheckpointManifest::read(&reader, &superblock)?;
    let version = StoreVersion {
        sequence: superblock.log_generation.sequence,
        page_sequence: superblock.page_sequence,
        reader: reader.clone(),
        tables: tables.clone(),
        version_metadata: Arc::new(()),
    };
    let free_list = FreeList::new(superblock.pages);
    Ok(StoreState {
        running_checkpoint: None,
        transaction: TransactionState::new(tables),
        page_writer: PageWriter::new(reader, free_list, superblock.reserved_page_sequence),
        versions: Reclaimer::new(superblock.page_sequence, Arc::new(version)),
        superblock,
        has_corrupt_records: false,
        pending_truncation: None,
        log: None,
        replayed_bytes: 0,
        limits,
        free_after_checkpoint: RetiredExtents::new(unused),
    })
}

/// Applies the operations of one log record to the open transaction.
pub fn replay(state: &mut StoreState, mut operations: &[u8]) -> Result<()> {
    while !operations.is_empty() {
        state.apply(codec::take::<LogOperation<'_>>(&mut operations)?)?;
        if state.must_spill() {
            state.spill()?;
        }
    }
    Ok(())
}
