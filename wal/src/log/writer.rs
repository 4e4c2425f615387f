//! Appends records to a log.
//!
//! The file is filled with zeros ahead of the records, so that a sync seldom has a new length or
//! new blocks to record. After any error the caller must write no more, because a later record
//! would lie behind a broken one.

use std::io;
use std::sync::Arc;

use super::format;
use super::format::{ALIGNMENT, FIRST_RECORD, RECORD_HEADER_BYTES, RecordHeader};
use super::format::{Identity, LogGeneration, LogPosition};
use crate::error::{Error, Result};
use crate::fs::file::NamedFile;

/// The kernel caches a file in pieces as large as the writes that made them, and a small write
/// into a large piece is slow. So the zeros go in small writes.
const FILL_BYTES: usize = 16 << 10;
const MAX_GROWTH_BYTES: u64 = 1 << 20;

/// Each finished range of this size is sent to the disk, so that a sync after many unsynced commits
/// does not stall on all of them.
const WRITEBACK_BYTES: u64 = 1 << 20;

/// The writing end of a log.
pub struct LogWriter {
    file: Arc<NamedFile>,
    generation: LogGeneration,
    sequence: u64,
    previous_checksum: u32,
    position: u64,
    /// The offset of the current segment.
    segment_start: u64,
    /// The offset of the previous segment, while that is needed and follows the current one.
    segment_limit: u64,
    size: u64,
    record: Vec<u8>,
}

impl LogWriter {
    /// Makes `file` an empty, durable log. A valid header stays valid throughout.
    pub fn format(file: &NamedFile, identity: &Identity) -> Result<()> {
        file.run(|file| {
            file.write_at(&identity.header(), 0)?;
            file.set_size(FIRST_RECORD)?;
            file.sync()
        })
    }

    /// Writes from the start of `file`. No record may ever have been written under `generation`.
    pub fn new(file: Arc<NamedFile>, generation: LogGeneration) -> Result<Self> {
        let size = file.run(|file| file.size())?;
        let (sequence, position) = (generation.sequence, FIRST_RECORD);
        Ok(Self {
            file,
            generation,
            sequence,
            previous_checksum: 0,
            position,
            segment_start: position,
            segment_limit: u64::MAX,
            size,
            record: Vec::new(),
        })
    }

    /// Starts again from the top, once a durable checkpoint holds every record and names
    /// `generation`.
    pub fn recycle(&mut self, generation: LogGeneration) {
        (self.generation, self.sequence) = (generation, generation.sequence);
        (self.previous_checksum, self.position) = (0, FIRST_RECORD);
        (self.segment_start, self.segment_limit) = (FIRST_RECORD, u64::MAX);
        self.record = Vec::new();
    }

    /// Ends the current segment, which stays intact until
    /// [`release_previous_segment`](Self::release_previous_segment). The new one goes to the start
    /// of the file if at least `min_bytes` are unused there. Returns its position.
    pub fn begin_segment(&mut self, min_bytes: u64) -> LogPosition {
        if self.segment_start >= FIRST_RECORD + min_bytes {
            (self.position, self.segment_limit) = (FIRST_RECORD, self.segment_start);
        }
        self.segment_start = self.position;
        LogPosition { offset: self.position, previous_checksum: self.previous_checksum }
    }

    /// Allows the previous segment to be overwritten, once a durable checkpoint holds its records.
    pub fn release_previous_segment(&mut self) {
        self.segment_limit = u64::MAX;
    }

    /// Whether a record with `payload_bytes` fits without overwriting the previous segment.
    #[inline]
    pub fn has_room(&self, payload_bytes: usize) -> bool {
        let record_bytes = RECORD_HEADER_BYTES + payload_bytes.next_multiple_of(ALIGNMENT);
        self.position + record_bytes as u64 <= self.segment_limit
    }

    /// Gives back the space after the last record.
    pub fn shrink(&mut self) -> Result<()> {
        if self.size > self.position {
            self.file.run(|file| file.set_size(self.position))?;
            self.size = self.position;
        }
        Ok(())
    }

    /// The bytes of the current segment.
    pub fn bytes_written(&self) -> u64 {
        self.position - self.segment_start
    }

    /// Writes the next record without syncing it, and returns its sequence number. `synced` is the
    /// last record known to be durable, which this one confirms.
    #[inline]
    pub fn append(&mut self, payload: &[u8], synced: u64) -> Result<u64> {
        self.write_record(payload, synced, false)
    }

    /// As [`append`](Self::append), for a commit that readers must not see before its sync.
    #[inline]
    pub fn append_awaiting_sync(&mut self, payload: &[u8], synced: u64) -> Result<u64> {
        self.write_record(payload, synced, true)
    }

    fn write_record(&mut self, payload: &[u8], synced: u64, awaits_sync: bool) -> Result<u64> {
        let payload_bytes = u32::try_from(payload.len())
            .ok()
            .filter(|_| self.has_room(payload.len()))
            .ok_or_else(|| Error::at(self.file.path())(io::ErrorKind::FileTooLarge.into()))?;
        let header = RecordHeader {
            checksum: 0,
            payload_bytes,
            sequence: self.sequence + 1,
            synced,
            previous_checksum: self.previous_checksum,
            awaits_sync,
        };
        self.record.clear();
        self.record.reserve(RECORD_HEADER_BYTES + payload.len());
        self.record.extend_from_slice(&header.encode());
        self.record.extend_from_slice(payload);
        self.record.resize(header.record_bytes(), 0);
        let checksum = format::checksum(self.generation.salt, &self.record);
        self.record[..4].copy_from_slice(&checksum.to_le_bytes());

        let end = self.position + self.record.len() as u64;
        if end > self.size {
            self.fill_after(end)?;
        }
        self.file.run(|file| file.write_at(&self.record, self.position))?;
        let finished = end / WRITEBACK_BYTES * WRITEBACK_BYTES;
        if finished > self.position {
            let start = self.position / WRITEBACK_BYTES * WRITEBACK_BYTES;
            self.file.run(|file| file.start_writeback(start, finished - start))?;
        }
        (self.sequence, self.previous_checksum, self.position) = (header.sequence, checksum, end);
        Ok(self.sequence)
    }

    #[cold]
    fn fill_after(&mut self, end: u64) -> Result<()> {
        let new_size = end + end.min(MAX_GROWTH_BYTES);
        self.size = end;
        while self.size < new_size {
            let zeros = &[0; FILL_BYTES][self.size as usize % FILL_BYTES..];
            self.file.run(|file| file.write_at(zeros, self.size))?;
            self.size += zeros.len() as u64;
        }
        Ok(())
    }
}
