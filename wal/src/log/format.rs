//! The bytes of a log: a header that never changes, then records, each aligned to 8 bytes.
//!
//! A log is recycled by writing over it. A record counts only if it has the next sequence number,
//! names the checksum of the record before it, and was checksummed under the generation's salt, so
//! nothing left from an earlier use can pass for a new record.
//!
//! The records of a generation form segments, one for each background checkpoint. A segment begins
//! where the previous one ends, or else at [`FIRST_RECORD`].

/// Where the first record begins, in a sector of its own.
pub(crate) const FIRST_RECORD: u64 = 512;
pub(crate) const RECORD_HEADER_BYTES: usize = 32;
pub(crate) const ALIGNMENT: usize = 8;

const MAGIC: &[u8; 8] = b"cladelog";

/// Ties a log to its database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The version of the database's format.
    pub version: u32,
    /// The features that a program needs in order to open the database.
    pub features: u32,
    /// The database's UUID.
    pub uuid: [u8; 16],
}

impl Identity {
    pub(crate) fn header(&self) -> [u8; FIRST_RECORD as usize] {
        let mut header = [0; FIRST_RECORD as usize];
        header[..8].copy_from_slice(MAGIC);
        header[8..12].copy_from_slice(&self.version.to_le_bytes());
        header[12..16].copy_from_slice(&self.features.to_le_bytes());
        header[16..32].copy_from_slice(&self.uuid);
        header
    }
}

/// One use of the log, from a checkpoint to the next. The checkpoint stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogGeneration {
    /// The checkpoint's sequence number. The first record has the one after it.
    pub sequence: u64,
    /// A random number that every checksum of the generation covers.
    pub salt: u64,
}

/// Where a record is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogPosition {
    /// The offset in the file.
    pub offset: u64,
    /// The checksum of the preceding record.
    pub previous_checksum: u32,
}

impl LogPosition {
    /// The position of the first record under a new salt.
    pub const FIRST: Self = Self { offset: FIRST_RECORD, previous_checksum: 0 };

    /// The file offset of the little-endian sequence number of a record at this position.
    pub fn get_sequence_offset(self) -> u64 {
        self.offset + 8
    }

    /// Whether a writer can have produced this position.
    pub fn is_well_formed(self) -> bool {
        (FIRST_RECORD..1 << 62).contains(&self.offset)
            && self.offset.is_multiple_of(ALIGNMENT as u64)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RecordHeader {
    pub checksum: u32,
    pub payload_bytes: u32,
    pub sequence: u64,
    /// The last record that was durable when this one was written.
    pub synced: u64,
    pub previous_checksum: u32,
    /// The commit becomes visible only after a sync.
    pub awaits_sync: bool,
}

impl RecordHeader {
    pub fn encode(&self) -> [u8; RECORD_HEADER_BYTES] {
        let mut bytes = [0; RECORD_HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.checksum.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.payload_bytes.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.sequence.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.synced.to_le_bytes());
        bytes[24..28].copy_from_slice(&self.previous_checksum.to_le_bytes());
        bytes[28] = self.awaits_sync.into();
        bytes
    }

    pub fn decode(bytes: &[u8; RECORD_HEADER_BYTES]) -> Self {
        let words = bytes.as_chunks::<4>().0;
        let longs = bytes.as_chunks::<8>().0;
        Self {
            checksum: u32::from_le_bytes(words[0]),
            payload_bytes: u32::from_le_bytes(words[1]),
            sequence: u64::from_le_bytes(longs[1]),
            synced: u64::from_le_bytes(longs[2]),
            previous_checksum: u32::from_le_bytes(words[6]),
            awaits_sync: bytes[28] & 1 != 0,
        }
    }

    /// The bytes from this header to the next.
    pub fn record_bytes(&self) -> usize {
        RECORD_HEADER_BYTES + (self.payload_bytes as usize).next_multiple_of(ALIGNMENT)
    }
}

/// The checksum of a whole record, less the four bytes that hold it. The salt goes in as data,
/// because CRC-32 has seeds that zeros leave unchanged.
pub(crate) fn checksum(salt: u64, record: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&salt.to_le_bytes());
    hasher.update(&record[4..]);
    hasher.finalize()
}
