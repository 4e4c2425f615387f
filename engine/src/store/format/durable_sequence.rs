//! The sector of the data file that holds the sequence number of the last synced commit.
//!
//! It is written after each sync of the log and is not synced itself, so it may be too low, but
//! never too high. One write stores the value twice, so a partial write leaves one valid copy.

use cladedb_wal::NamedFile;

use super::page::{PAGE_BYTES, u32_at, u64_at};

const OFFSET: u64 = PAGE_BYTES as u64;
const COPY_BYTES: usize = 12;
/// A concurrent write can tear both copies of one read.
const MAX_READ_ATTEMPTS: usize = 4;

pub fn write_durable_sequence(data: &NamedFile, sequence: u64) -> cladedb_wal::Result<()> {
    let mut copy = [0; COPY_BYTES];
    copy[..8].copy_from_slice(&sequence.to_le_bytes());
    copy[8..].copy_from_slice(&crc32fast::hash(&sequence.to_le_bytes()).to_le_bytes());
    data.run(|file| file.write_at([copy; 2].as_flattened(), OFFSET))
}

/// Returns 0 if neither copy is valid, as in format 1.
pub fn read_durable_sequence(data: &NamedFile) -> cladedb_wal::Result<u64> {
    let mut copies = [[0; COPY_BYTES]; 2];
    for _ in 0..MAX_READ_ATTEMPTS {
        data.run(|file| file.read_at(copies.as_flattened_mut(), OFFSET))?;
        let valid = copies.iter().filter(|copy| crc32fast::hash(&copy[..8]) == u32_at(*copy, 8));
        if let Some(sequence) = valid.map(|copy| u64_at(copy, 0)).max() {
            return Ok(sequence);
        }
    }
    Ok(0)
}
