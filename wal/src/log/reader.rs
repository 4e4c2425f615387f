//! Reads the records of one generation back, in order and in bounded memory.
//!
//! The records end at the first one that is not valid. That is a torn tail, unless the durable
//! sequence number or a later valid record confirms that it had been synced: then it is corruption,
//! and an error. A later valid record alone proves nothing, because unsynced writes can reach the
//! disk in any order.

use super::format;
use super::format::{ALIGNMENT, FIRST_RECORD, RECORD_HEADER_BYTES, RecordHeader};
use super::format::{Identity, LogGeneration, LogPosition};
use crate::error::{Error, Result};
use crate::fs::file::NamedFile;

/// The read-ahead doubles with each read, so that reading only the newest record is cheap.
const MIN_READ_AHEAD_BYTES: usize = 1 << 10;
const MAX_READ_AHEAD_BYTES: usize = 256 << 10;

/// The reading end of a log. Another process may be appending to it.
pub struct LogReader<'a> {
    file: &'a NamedFile,
    size: u64,
    salt: u64,
    sequence: u64,
    previous_checksum: u32,
    position: u64,
    /// The offset of the checkpoint's first record.
    start_offset: u64,
    durable_sequence: u64,
    is_awaiting_sync: bool,
    has_tail_scan: bool,
    read_ahead_bytes: usize,
    window: Vec<u8>,
    window_start: u64,
}

impl<'a> LogReader<'a> {
    /// Checks that `file` is the log of this database, and starts at the first record of
    /// `generation`.
    pub fn new(
        file: &'a NamedFile,
        identity: &Identity,
        generation: LogGeneration,
    ) -> Result<Self> {
        let mut reader = Self {
            file,
            size: file.run(|file| file.size())?,
            salt: generation.salt,
            sequence: generation.sequence,
            previous_checksum: 0,
            position: FIRST_RECORD,
            start_offset: FIRST_RECORD,
            durable_sequence: 0,
            is_awaiting_sync: false,
            has_tail_scan: true,
            read_ahead_bytes: MIN_READ_AHEAD_BYTES,
            window: Vec::new(),
            window_start: 0,
        };
        // An upgrade of the data file leaves the header's version unchanged.
        let header = reader.bytes(0, FIRST_RECORD as usize)?;
        let mut identities =
            (1..=identity.version).map(|version| Identity { version, ..*identity });
        if !identities.any(|identity| header == Some(&identity.header())) {
            return Err(
                reader.make_corruption_error(0, "this is not the log of this database".into())
            );
        }
        Ok(reader)
    }

    /// Starts at `start` instead, and makes it an error if the records end before
    /// `durable_sequence`, which must have been read before this reader was created.
    pub fn with_bounds(self, start: LogPosition, durable_sequence: u64) -> Self {
        let LogPosition { offset, previous_checksum } = start;
        Self { position: offset, start_offset: offset, previous_checksum, durable_sequence, ..self }
    }

    /// Does not search the rest of the file for a record that shows the last one to be corrupt.
    pub fn without_tail_scan(self) -> Self {
        Self { has_tail_scan: false, ..self }
    }

    /// Where the record after the last one returned is expected.
    pub fn get_position(&self) -> LogPosition {
        LogPosition { offset: self.position, previous_checksum: self.previous_checksum }
    }

    /// Whether the commit of the last record returned becomes visible only after a sync.
    pub fn is_awaiting_sync(&self) -> bool {
        self.is_awaiting_sync
    }

    /// The sequence number of the last record returned, or else of the generation's checkpoint.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The payload of the next record.
    pub fn next_payload(&mut self) -> Result<Option<&[u8]>> {
        let header = match self.expected_record()? {
            Some(header) => header,
            None if self.sequence >= self.durable_sequence
                && !(self.has_tail_scan && self.is_confirmed_durable()?) =>
            {
                return Ok(None);
            }
            None => {
                // A live writer may have finished the record since it was read.
                self.window.clear();
                self.expected_record()?.ok_or_else(|| {
                    let detail = format!("synced record {} is unreadable", self.sequence + 1);
                    self.make_corruption_error(self.position, detail)
                })?
            }
        };
        let payload = self.position + RECORD_HEADER_BYTES as u64;
        (self.sequence, self.previous_checksum) = (header.sequence, header.checksum);
        self.position += header.record_bytes() as u64;
        self.is_awaiting_sync = header.awaits_sync;
        self.bytes(payload, header.payload_bytes as usize)
    }

    /// Finds the next record at the current position or at the start of the file, and moves to it.
    fn expected_record(&mut self) -> Result<Option<RecordHeader>> {
        let expected = (self.sequence + 1, self.previous_checksum);
        let is_next =
            |header: &RecordHeader| (header.sequence, header.previous_checksum) == expected;
        for offset in [self.position, FIRST_RECORD] {
            if let Some(header) = self.valid_record(offset, is_next)? {
                self.position = offset;
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    /// Whether any later record says that the one at the current position was durable.
    fn is_confirmed_durable(&mut self) -> Result<bool> {
        let broken = self.sequence + 1;
        let start = if self.start_offset > FIRST_RECORD { FIRST_RECORD } else { self.position };
        let latest = broken.saturating_add(self.size / RECORD_HEADER_BYTES as u64);
        // Look-alikes in stale payloads must not make the search quadratic.
        let mut bytes_left_to_hash = self.size.saturating_mul(4);
        for offset in (start..self.size).step_by(ALIGNMENT) {
            let room = bytes_left_to_hash.min(self.size - offset);
            let confirms_sync = |header: &RecordHeader| {
                let plausible = (broken..header.sequence).contains(&header.synced)
                    && header.sequence <= latest
                    && header.record_bytes() as u64 <= room;
                if plausible {
                    bytes_left_to_hash -= header.record_bytes() as u64;
                }
                plausible
            };
            if self.valid_record(offset, confirms_sync)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn valid_record(
        &mut self,
        offset: u64,
        is_candidate: impl FnOnce(&RecordHeader) -> bool,
    ) -> Result<Option<RecordHeader>> {
        let header = self.bytes(offset, RECORD_HEADER_BYTES)?.and_then(<[u8]>::first_chunk);
        let Some(header) = header.map(RecordHeader::decode).filter(is_candidate) else {
            return Ok(None);
        };
        let salt = self.salt;
        let record = self.bytes(offset, header.record_bytes())?;
        let is_valid = record.is_some_and(|bytes| format::checksum(salt, bytes) == header.checksum);
        Ok(is_valid.then_some(header))
    }

    /// `length` bytes from `offset`, or `None` if the file ends first.
    #[inline]
    fn bytes(&mut self, offset: u64, length: usize) -> Result<Option<&[u8]>> {
        let end = offset + length as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.window_start || end > self.window_start + self.window.len() as u64 {
            self.window
                .resize(length.max(self.read_ahead_bytes).min((self.size - offset) as usize), 0);
            self.window_start = offset;
            self.read_ahead_bytes = MAX_READ_AHEAD_BYTES.min(2 * self.read_ahead_bytes);
            self.file.run(|file| file.read_at(&mut self.window, offset))?;
        }
        Ok(Some(&self.window[(offset - self.window_start) as usize..][..length]))
    }

    fn make_corruption_error(&self, offset: u64, detail: String) -> Error {
        Error::Damaged { path: self.file.path().to_owned(), offset, detail }
    }
}
