//! The superblock, which names the last checkpoint. Writing it is what commits a checkpoint.
//!
//! There are two copies, 64 KiB apart so that no OS page holds both. They are written one after the
//! other with a sync between, so one is always intact, and at rest they are identical, so the loss
//! of either loses nothing.

use cladedb_index::Error;
use cladedb_wal::{Identity, LogGeneration, LogPosition, NamedFile};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned, transmute, transmute_ref};

use super::page;
use super::page::{Extent, FIRST_PAGE, MAX_SEQUENCE, PagePointer};
use crate::store::error::Result;

pub const FORMAT_VERSION: u32 = 2;
/// The required features that this release has.
const KNOWN_FEATURES: u32 = 0;

const MAGIC: &[u8; 8] = b"cladedb\0";
const COPIES: [u64; 2] = [0, 64 << 10];
const SUPERBLOCK_BYTES: usize = 128;

const CLOSED_FLAG: u32 = 1;

/// The reserved pages that take the manifest's replica in turn, if it fits.
pub const REPLICA_SLOTS: [Extent; 2] =
    [Extent { first: 2, pages: 14 }, Extent { first: 17, pages: 14 }];

/// How many page sequence numbers one write of the superblock reserves. A crash discards them.
const RESERVED_PAGE_SEQUENCES: u64 = 1 << 24;

type SuperblockBytes = [u8; SUPERBLOCK_BYTES];

/// The layout of one copy in the file.
#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct StoredSuperblock {
    magic: [u8; 8],
    version: U32,
    features: U32,
    uuid: [u8; 16],
    sequence: U64,
    salt: U64,
    manifest: [u8; PagePointer::BYTES],
    page_count: U32,
    // Format 1 has zeros from here to the checksum.
    flags: U32,
    page_sequence: U64,
    reserved_page_sequence: U64,
    replica: [u8; PagePointer::BYTES],
    log_offset: U64,
    log_previous_checksum: U32,
    revision: U64,
    checksum: U32,
}

impl StoredSuperblock {
    fn compute_checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..std::mem::offset_of!(Self, checksum)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Superblock {
    pub identity: Identity,
    pub log_generation: LogGeneration,
    /// The pages that the file has at least.
    pub pages: u32,
    /// The overflow extent that lists the tables and the free pages; null in a new database.
    pub manifest: PagePointer,
    /// The manifest again, then the catalog; null in a new database and in format 1.
    pub replica: PagePointer,
    /// Where the first record after the checkpoint is.
    pub log_start: LogPosition,
    /// No page of the checkpoint has a higher `created_sequence`.
    pub page_sequence: u64,
    /// No page has ever been written with a higher `created_sequence`.
    pub reserved_page_sequence: u64,
    /// Orders the superblocks of one checkpoint.
    pub revision: u64,
    /// The writer closed the store, so the log has no records and need not exist.
    pub is_closed: bool,
}

impl Superblock {
    /// The superblock of a new database.
    pub fn new(uuid: [u8; 16]) -> Self {
        Self {
            identity: Identity { version: FORMAT_VERSION, features: KNOWN_FEATURES, uuid },
            log_generation: LogGeneration { sequence: 0, salt: new_salt() },
            pages: FIRST_PAGE,
            manifest: PagePointer::default(),
            replica: PagePointer::default(),
            log_start: LogPosition::FIRST,
            page_sequence: 0,
            reserved_page_sequence: 0,
            revision: 0,
            is_closed: true,
        }
    }

    /// The next revision, which reserves page sequence numbers after `last_used`.
    pub fn with_reservation(self, last_used: u64) -> Result<Self> {
        let reserved_page_sequence = last_used + RESERVED_PAGE_SEQUENCES;
        if reserved_page_sequence >= MAX_SEQUENCE / 2 {
            let detail = "page sequence numbers have run out; a backup restarts them";
            return Err(Error::LimitExceeded(detail.into()).into());
        }
        Ok(Self { reserved_page_sequence, revision: self.revision.wrapping_add(1), ..self })
    }

    /// The extents of the manifest and the replica, unless they are null or in reserved pages.
    pub fn list_record_extents(self) -> impl Iterator<Item = Extent> {
        let extents = [self.manifest, self.replica].map(PagePointer::as_overflow_extent);
        extents.into_iter().filter(|extent| extent.first >= FIRST_PAGE)
    }

    fn is_well_formed(&self) -> bool {
        self.pages >= FIRST_PAGE
            && self.log_generation.sequence < MAX_SEQUENCE / 2
            && self.log_start.is_well_formed()
            && self.page_sequence <= self.reserved_page_sequence
            && self.reserved_page_sequence < MAX_SEQUENCE / 2
            && self.list_record_extents().all(|extent| extent.end() <= self.pages)
    }

    /// Writes and syncs each copy in turn.
    pub fn write(&self, data: &NamedFile) -> Result<()> {
        let bytes = self.encode();
        for offset in COPIES {
            data.run(|file| file.write_at(&bytes, offset).and_then(|()| file.sync()))?;
        }
        Ok(())
    }

    /// The newest copy that is intact.
    pub fn read(data: &NamedFile) -> Result<Self> {
        let copies = read_copies(data)?;
        let valid = copies.iter().filter(|bytes| is_valid(bytes)).map(Self::decode);
        let newest = valid.max_by_key(|it| (it.log_generation.sequence, it.revision));
        // Another version may checksum its record in another way, but keeps the first fields.
        let claimed = newest.unwrap_or_else(|| Self::decode(&copies[0])).identity;
        let is_trusted = newest.is_some() || copies[0][..16] == copies[1][..16];
        let file = data.path().to_owned();
        let detail = match newest {
            // Too little is left to call it anything else.
            None if data.run(|file| file.size())? < SUPERBLOCK_BYTES as u64
                && copies[0].iter().zip(MAGIC).all(|(byte, magic)| [0, *magic].contains(byte)) =>
            {
                let detail = "the file ends within its superblock".into();
                return Err(Error::Corrupt { file, page: 0, detail }.into());
            }
            _ if !copies.iter().any(|bytes| bytes.starts_with(MAGIC)) => {
                "not a cladedb file".into()
            }
            _ if is_trusted && !(1..=FORMAT_VERSION).contains(&claimed.version) => format!(
                "it has format version {}, and this release reads versions 1 to {FORMAT_VERSION}",
                claimed.version
            ),
            Some(_) if claimed.features & !KNOWN_FEATURES != 0 => {
                format!("it needs features {:#x}, which this release lacks", claimed.features)
            }
            Some(superblock) if superblock.is_well_formed() => return Ok(superblock),
            _ => {
                let detail = "both copies of the superblock are corrupt".into();
                return Err(Error::Corrupt { file, page: 0, detail }.into());
            }
        };
        Err(Error::UnsupportedFormat { file, detail }.into())
    }

    /// The pages of the copies that are not intact.
    pub fn damaged_copies(data: &NamedFile) -> Result<Vec<u32>> {
        let copies = read_copies(data)?.into_iter().zip(COPIES);
        let damaged = copies.filter(|(bytes, _)| !is_valid(bytes));
        Ok(damaged.map(|(_, offset)| page::pages_for(offset as usize)).collect())
    }

    fn encode(&self) -> SuperblockBytes {
        let mut stored = StoredSuperblock {
            magic: *MAGIC,
            version: self.identity.version.into(),
            features: self.identity.features.into(),
            uuid: self.identity.uuid,
            sequence: self.log_generation.sequence.into(),
            salt: self.log_generation.salt.into(),
            manifest: self.manifest.encode(),
            page_count: self.pages.into(),
            flags: if self.is_closed { CLOSED_FLAG } else { 0 }.into(),
            page_sequence: self.page_sequence.into(),
            reserved_page_sequence: self.reserved_page_sequence.into(),
            replica: self.replica.encode(),
            log_offset: self.log_start.offset.into(),
            log_previous_checksum: self.log_start.previous_checksum.into(),
            revision: self.revision.into(),
            checksum: U32::ZERO,
        };
        stored.checksum.set(stored.compute_checksum());
        transmute!(stored)
    }

    fn decode(bytes: &SuperblockBytes) -> Self {
        let stored: &StoredSuperblock = transmute_ref!(bytes);
        let (version, features) = (stored.version.get(), stored.features.get());
        let superblock = Self {
            identity: Identity { version, features, uuid: stored.uuid },
            log_generation: LogGeneration {
                sequence: stored.sequence.get(),
                salt: stored.salt.get(),
            },
            manifest: PagePointer::decode(&stored.manifest),
            pages: stored.page_count.get(),
            replica: PagePointer::decode(&stored.replica),
            log_start: LogPosition {
                offset: stored.log_offset.get(),
                previous_checksum: stored.log_previous_checksum.get(),
            },
            page_sequence: stored.page_sequence.get(),
            reserved_page_sequence: stored.reserved_page_sequence.get(),
            revision: stored.revision.get(),
            is_closed: stored.flags.get() & CLOSED_FLAG != 0,
        };
        if version != 1 {
            return superblock;
        }
        // Format 1 numbers pages by commit, and its log holds fewer commits than one reservation.
        let page_sequence = superblock.log_generation.sequence;
        Self {
            log_start: LogPosition::FIRST,
            page_sequence,
            reserved_page_sequence: page_sequence.saturating_add(RESERVED_PAGE_SEQUENCES),
            ..superblock
        }
    }
}

/// Random even if the program has seeded a generator, so that no two log generations share a salt.
pub fn new_salt() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

fn is_valid(bytes: &SuperblockBytes) -> bool {
    let stored: &StoredSuperblock = transmute_ref!(bytes);
    stored.magic == *MAGIC && stored.compute_checksum() == stored.checksum.get()
}

/// Both copies, with zeros where the file ends first.
fn read_copies(data: &NamedFile) -> Result<[SuperblockBytes; 2]> {
    let size = data.run(|file| file.size())?;
    let mut copies = [[0; SUPERBLOCK_BYTES]; 2];
    for (bytes, offset) in copies.iter_mut().zip(COPIES).filter(|(_, offset)| *offset < size) {
        let length = (size - offset).min(SUPERBLOCK_BYTES as u64) as usize;
        data.run(|file| file.read_at(&mut bytes[..length], offset))?;
    }
    Ok(copies)
}
