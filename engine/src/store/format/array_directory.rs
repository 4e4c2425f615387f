//! The format of an array's inner pages: up to 256 pointers, any of which may be null.
//!
//! Slots past the bytes in use are null, so a sparse directory is cheap to copy.

use super::page;
use super::page::{BODY, PageBytes, PagePointer, u32_at, u64_at};

pub const SLOT_BITS: u32 = 8;
pub const SLOTS: usize = 1 << SLOT_BITS;
const SLOT_BYTES: usize = 12;

/// Where a slot is. It holds the [identity](PagePointer::identity) of a pointer.
#[inline(always)]
pub fn offset(slot: u8) -> usize {
    BODY + usize::from(slot) * SLOT_BYTES
}

#[inline(always)]
pub fn pointer(page: &PageBytes, slot: u8) -> PagePointer {
    let at = offset(slot);
    if at >= page::used(page) {
        return PagePointer::default();
    }
    PagePointer { page: u32_at(page, at), created_sequence: u64_at(page, at + 4), count: 0 }
}

#[inline]
pub fn set_pointer(page: &mut PageBytes, slot: u8, pointer: PagePointer) {
    let (at, used) = (offset(slot), page::used(page));
    if at >= used {
        page[used..at].fill(0);
        page::set_used(page, at + SLOT_BYTES);
    }
    page::write_at(page, at, &pointer.identity());
}

/// The pointers that are not null, with their slots.
pub fn pointers(page: &PageBytes) -> impl Iterator<Item = (u8, PagePointer)> {
    (0..=u8::MAX).map(|slot| (slot, pointer(page, slot))).filter(|(_, pointer)| !pointer.is_null())
}

pub fn validate(page: &PageBytes) -> bool {
    let bytes = page::used(page) - BODY;
    bytes.is_multiple_of(SLOT_BYTES)
        && bytes <= SLOTS * SLOT_BYTES
        && pointers(page)
            .all(|(_, pointer)| pointer.created_sequence <= page::get_created_sequence(page))
}
