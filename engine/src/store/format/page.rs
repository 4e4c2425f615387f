//! What every page has in common: its header, its checksum, and the pointers to it.
//!
//! A page stores its own number and `created_sequence`, and a pointer to it repeats both, so a
//! misdirected or lost write is detected like a flipped bit. An *overflow extent* holds a key or
//! value too large for a leaf, on contiguous pages under one header.

use std::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned, transmute_mut, transmute_ref};

pub use crate::store::page_size::PAGE_BYTES;

/// Pages before this one belong to the two copies of the superblock.
pub const FIRST_PAGE: u32 = 32;
/// Where the contents of an overflow extent or an array page begin.
pub const BODY: usize = 32;

/// Where a page repeats the [identity](PagePointer::identity) of its pointer.
pub const IDENTITY: usize = std::mem::offset_of!(PageHeader, number);

const CHECKSUM_BYTES: usize = size_of::<U32>();

const SEQUENCE_BITS: u32 = 52;
/// The last sequence number that a pointer can hold: a million commits a second for 142 years.
pub const MAX_SEQUENCE: u64 = (1 << SEQUENCE_BITS) - 1;

pub type PageBytes = [u8; PAGE_BYTES];

/// The first bytes of every page and overflow extent.
#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct PageHeader {
    /// CRC-32 of the bytes in use after this field.
    checksum: U32,
    number: U32,
    created_sequence: U64,
    used_bytes: U32,
    page_type: u8,
    level: u8,
}

const HEADER_BYTES: usize = size_of::<PageHeader>();

#[inline(always)]
fn get_header(page: &[u8]) -> &PageHeader {
    transmute_ref!(page.first_chunk::<HEADER_BYTES>().expect("page is at least HEADER_BYTES long"))
}

#[inline(always)]
fn get_header_mut(page: &mut [u8]) -> &mut PageHeader {
    let bytes = page.first_chunk_mut::<HEADER_BYTES>();
    transmute_mut!(bytes.expect("page is at least HEADER_BYTES long"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageType {
    Node = 1,
    Directory = 2,
    Records = 3,
    Overflow = 4,
}

impl PageType {
    pub fn from_page(page: &PageBytes) -> Option<Self> {
        [Self::Node, Self::Directory, Self::Records, Self::Overflow]
            .into_iter()
            .find(|k| k.is(page))
    }

    #[inline]
    pub fn is(self, page: &PageBytes) -> bool {
        get_header(page).page_type == self as u8
    }
}

/// A pointer to a page. The default, to page 0, points nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct PagePointer {
    pub page: u32,
    pub created_sequence: u64,
    /// The entries below a tree node, or the bytes of an overflow extent's value.
    pub count: u64,
}

impl PagePointer {
    pub const BYTES: usize = 16;

    #[inline]
    pub fn is_null(self) -> bool {
        self.page == 0
    }

    #[inline]
    pub fn encode(self) -> [u8; Self::BYTES] {
        let (created_sequence, count) = (u128::from(self.created_sequence), u128::from(self.count));
        (u128::from(self.page) | created_sequence << 32 | count << (32 + SEQUENCE_BITS))
            .to_le_bytes()
    }

    /// The pointer that ends `bytes`, or a null one if they are too few.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        let bits = bytes.last_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes));
        let created_sequence = (bits >> 32) as u64 & MAX_SEQUENCE;
        Self { page: bits as u32, created_sequence, count: (bits >> (32 + SEQUENCE_BITS)) as u64 }
    }

    /// The page number and the `created_sequence`.
    #[inline(always)]
    pub fn identity(self) -> [u8; 12] {
        array_at(
            &(u128::from(self.page) | u128::from(self.created_sequence) << 32).to_le_bytes(),
            0,
        )
    }

    pub fn as_page(self) -> Extent {
        Extent { first: self.page, pages: 1 }
    }

    pub fn as_overflow_extent(self) -> Extent {
        Extent { first: self.page, pages: pages_for(BODY + self.count as usize) }
    }
}

/// Contiguous pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bincode::Encode, bincode::Decode)]
pub struct Extent {
    pub first: u32,
    pub pages: u32,
}

impl Extent {
    pub fn end(self) -> u32 {
        self.first.saturating_add(self.pages)
    }

    pub fn numbers(self) -> Range<u32> {
        self.first..self.end()
    }
}

pub fn pages_for(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(PAGE_BYTES)).unwrap_or(u32::MAX)
}

pub fn offset_of(page: u32) -> u64 {
    u64::from(page) * PAGE_BYTES as u64
}

#[inline]
pub fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}

#[inline]
pub fn u16_at(bytes: &[u8], at: usize) -> usize {
    u16::from_le_bytes(array_at(bytes, at)).into()
}

#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array_at(bytes, at))
}

#[inline]
pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array_at(bytes, at))
}

#[inline]
pub fn write_at(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

/// The bytes in use, from the start of the header. What follows them has no meaning.
#[inline]
pub fn used(page: &[u8]) -> usize {
    get_header(page).used_bytes.get() as usize
}

#[inline]
pub fn set_used(page: &mut [u8], used: usize) {
    get_header_mut(page).used_bytes.set(used as u32);
}

/// The height above the leaves.
#[inline]
pub fn level(page: &PageBytes) -> u8 {
    get_header(page).level
}

pub fn get_created_sequence(page: &[u8]) -> u64 {
    get_header(page).created_sequence.get()
}

#[inline]
pub fn set_identity(page: &mut [u8], pointer: PagePointer) {
    write_at(page, IDENTITY, &pointer.identity());
}

pub fn initialize(
    page: &mut [u8],
    pointer: PagePointer,
    page_type: PageType,
    level: u8,
    used: usize,
) {
    page[..BODY].fill(0);
    set_identity(page, pointer);
    set_used(page, used);
    let header = get_header_mut(page);
    (header.page_type, header.level) = (page_type as u8, level);
}

/// The whole pages of an overflow extent that holds `value`, without the checksum.
pub fn create_overflow(pointer: PagePointer, value: &[u8]) -> Vec<u8> {
    let used = BODY + value.len();
    let mut overflow = Vec::with_capacity(used.next_multiple_of(PAGE_BYTES));
    overflow.resize(BODY, 0);
    initialize(&mut overflow, pointer, PageType::Overflow, 0, used);
    overflow.extend_from_slice(value);
    overflow.resize(used.next_multiple_of(PAGE_BYTES), 0);
    overflow
}

/// Sets the checksum of the bytes in use.
pub fn write_checksum(used_bytes: &mut [u8]) {
    let checksum = crc32fast::hash(&used_bytes[CHECKSUM_BYTES..]);
    get_header_mut(used_bytes).checksum.set(checksum);
}

/// Whether a corrupt page is what was written for `pointer`: its identity is right, or its checksum
/// shows that only the identity is corrupt.
pub fn was_meant_for(page: &PageBytes, pointer: PagePointer) -> bool {
    let mut repaired = *page;
    set_identity(&mut repaired, pointer);
    repaired == *page || verify(&repaired, pointer).is_ok()
}

/// Checks that `bytes`, a page or an overflow extent, are what was written for `pointer`.
pub fn verify(bytes: &[u8], pointer: PagePointer) -> Result<(), &'static str> {
    let covered = bytes
        .get(CHECKSUM_BYTES..used(bytes))
        .filter(|covered| covered.len() >= BODY - CHECKSUM_BYTES);
    if covered.map(crc32fast::hash) != Some(get_header(bytes).checksum.get()) {
        Err("its checksum does not match")
    } else if get_header(bytes).number.get() != pointer.page {
        Err("it holds another page")
    } else if get_created_sequence(bytes) != pointer.created_sequence {
        Err("it is not the version that its link names, so a write was lost")
    } else {
        Ok(())
    }
}
