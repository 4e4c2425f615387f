//! Pages in memory: the read-only mapping of the file, and the *frames* that hold pages changed
//! since the last checkpoint. `slabs.rs` owns the memory of the frames.
//!
//! # Safety argument
//!
//! A slice over a page is sound while the page stays mapped and nothing writes to it.
//!
//! *Mapped.* A slice borrows a [`PageTable`], which owns its mapping and shares the [`Slabs`]
//! that own every frame. A file that outgrows its mapping gets a new `PageTable`, and the old one
//! lives as long as any snapshot holds it. The file is cut only past the pages that every
//! remaining `PageReader` of this process admits,
//! and [`PageTable::mapped`] refuses pages past the length that the file is known to have.
//!
//! *Unwritten.* No slice ever covers the whole mapping. The store asks only for pages that pointers
//! of one version lead to, and it keeps these rules, on which this module relies:
//!
//! 1. The writer changes a frame only if the open transaction created it, so no snapshot has a
//!    pointer to it. [`FramePool::edit`] and `FramePool::write` require an [`OwnedPage`], and borrow
//!    the transaction's own `PageTable` handle mutably, so the transaction has no slice either.
//! 2. A frame is released, and a page of the file is written, only when no version that is or can
//!    become visible has a pointer to it (`Reclaimer`), in this process or another.
//!    [`FramePool::release`] requires an [`UnreachablePage`]. The open
//!    transaction waits for its own spills before it maps a page that is not verified.
//! 3. A page from the file has no pointer to a page newer than itself (`PageReader` checks that),
//!    so stored bytes never lead a reader into the frames.
//!
//! A frame's slot and contents reach other threads through the mutex that publishes their version.
//!
//! The `unsafe` trait `FileSystem` guarantees the behaviour of the mapping and of the locks. A
//! forked child is not covered by rule 2, so `PageReader::check_process` fails its reads.
//!
//! No mapping can defend against another program that rewrites or cuts the file, and a read error
//! of the device arrives as SIGBUS. `docs/guarantees.md` states both assumptions.

#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use cladedb_wal::File;
use memmap2::{Advice, MmapMut, MmapRaw};
use parking_lot::Mutex;

use super::frame_cache::{FrameReuseCache, LINE_BYTES};
use super::ownership::{OwnedPage, UnreachablePage};
use super::slabs::{HeapLimit, SLAB_BYTES, Slabs, map_huge_pages};
use crate::store::format::page;
use crate::store::format::page::{BODY, Extent, PAGE_BYTES, PageBytes, PagePointer};

const MIN_CAPACITY: usize = 1 << 12;
/// Among 64 adjacent pages, so many are read singly before the kernel may read around them.
const ISOLATED_READS: u32 = 3;
/// The slots of a very large file are mostly unused, and huge pages would make them all resident.
const MAX_HUGE_SLOT_BYTES: usize = 8 << 20;

/// The page capacity of a mapping with room for twice `page_count` pages. Its length in bytes is at
/// most `max_bytes`, so no offset in the mapping overflows a 32-bit `usize`.
fn compute_capacity(page_count: u32, max_bytes: usize) -> io::Result<usize> {
    let capacity = (2 * u64::from(page_count)).next_power_of_two().max(MIN_CAPACITY as u64);
    let max_capacity = max_bytes / PAGE_BYTES;
    usize::try_from(capacity).ok().filter(|capacity| *capacity <= max_capacity).ok_or_else(|| {
        let message =
            format!("mapping of {capacity} pages exceeds the address space ({max_capacity} pages)");
        io::Error::new(io::ErrorKind::FileTooLarge, message)
    })
}

/// Finds the bytes of any page number below its capacity.
// The alignment keeps the reference count, which each commit changes, off the readers' lines.
#[repr(align(128))]
pub struct PageTable {
    map: MmapRaw,
    /// An `AtomicPtr` to each page's frame, then a bit for each page that has been verified.
    /// Anonymous memory begins as zeros and costs nothing until it is touched.
    side_table: MmapRaw,
    capacity: usize,
    arena: Arc<Mutex<Slabs>>,
}

impl PageTable {
    /// Maps `file` with room to grow to twice `pages`.
    pub fn new(file: &dyn File, pages: u32) -> io::Result<Self> {
        let capacity = compute_capacity(pages, isize::MAX as usize)?;
        let map = file.map(capacity * PAGE_BYTES)?;
        if map.len() < capacity * PAGE_BYTES {
            return Err(io::Error::other("the mapping is shorter than was asked for"));
        }
        let slot_bytes = capacity * size_of::<AtomicPtr<u8>>();
        let side_table = match slot_bytes + capacity / 8 {
            bytes if slot_bytes < SLAB_BYTES => MmapMut::map_anon(bytes)?.into(),
            bytes => map_huge_pages(
                bytes.next_multiple_of(SLAB_BYTES),
                slot_bytes.min(MAX_HUGE_SLOT_BYTES),
            )?,
        };
        Ok(Self { map, side_table, capacity, arena: Arc::default() })
    }

    /// Another `PageTable` with the same frames, all of which must lie below `pages`.
    pub fn grown(&self, file: &dyn File, pages: u32) -> io::Result<Self> {
        let grown = Self { arena: Arc::clone(&self.arena), ..Self::new(file, pages)? };
        for (old, new) in self.slots().iter().zip(grown.slots()) {
            if let Some(frame) = NonNull::new(old.load(Relaxed)) {
                new.store(frame.as_ptr(), Relaxed);
            }
        }
        Ok(grown)
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn slots(&self) -> &[AtomicPtr<u8>] {
        // SAFETY: `side_table` is page-aligned, begins with `capacity` words, and is only ever
        // accessed through atomics, for which zeros are valid.
        unsafe { std::slice::from_raw_parts(self.side_table.as_ptr().cast(), self.capacity) }
    }

    #[inline]
    fn verified_bits(&self) -> &[AtomicU64] {
        let start = self.slots().as_ptr_range().end.addr();
        let start = self.side_table.as_ptr().with_addr(start).cast();
        // SAFETY: as in `slots`; `capacity / 8` more bytes follow them, and 64 divides `capacity`.
        unsafe { std::slice::from_raw_parts(start, self.capacity / 64) }
    }

    #[inline]
    pub fn is_verified(&self, page: u32) -> bool {
        let word = self.verified_bits().get(page as usize / 64);
        word.is_some_and(|word| word.load(Relaxed) >> (page % 64) & 1 != 0)
    }

    /// A page of the file that has been verified, and so is known to lie within it.
    #[inline(always)]
    pub fn verified_page(&self, page: u32) -> Option<&PageBytes> {
        // SAFETY: `mark_verified` sets a bit only for a page that `mapped` gave out, the file
        // is not cut below that page while this table exists, and rule 2 keeps the page unwritten.
        self.is_verified(page)
            .then(|| unsafe { &*self.map.as_ptr().cast::<PageBytes>().add(page as usize) })
    }

    /// Records that `bytes`, which came from `mapped`, are intact.
    pub fn mark_verified(&self, bytes: &[u8]) {
        let page = bytes.as_ptr().addr().wrapping_sub(self.map.as_ptr().addr()) / PAGE_BYTES;
        self.verified_bits()[page / 64].fetch_or(1 << (page % 64), Relaxed);
    }

    /// Prepares the first access to `page`. A fault on an uncached page reads hundreds of its
    /// neighbours, which suits a scan but not a look-up. So until the neighbours have been used too,
    /// the page is requested alone, and the fault then finds it in the cache.
    pub fn advise_first_read(&self, page: u32) {
        let neighbours = self.verified_bits().get(page as usize / 64);
        if neighbours.is_some_and(|word| word.load(Relaxed).count_ones() < ISOLATED_READS) {
            // The advice is only a hint.
            let _ = self.map.advise_range(Advice::WillNeed, page as usize * PAGE_BYTES, PAGE_BYTES);
        }
    }

    /// Records that a page of the file has been rewritten.
    pub fn mark_unverified(&self, page: u32) {
        self.verified_bits()[page as usize / 64].fetch_and(!(1 << (page % 64)), Relaxed);
    }

    /// Makes the next touch of every page verify it again.
    pub fn forget_verified(&self) {
        self.verified_bits().iter().for_each(|word| word.store(0, Relaxed));
    }

    /// Pages of the file, if they lie within its first `file_pages`.
    #[inline]
    pub fn mapped(&self, extent: Extent, file_pages: u32) -> Option<&[u8]> {
        let (first, pages) = (extent.first as usize, extent.pages as usize);
        (first.saturating_add(pages) <= self.capacity.min(file_pages as usize)).then(|| {
            // SAFETY: the range is within the mapping and the file, and rule 2 keeps it unwritten.
            unsafe {
                let start = self.map.as_ptr().add(first * PAGE_BYTES);
                std::slice::from_raw_parts(start, pages * PAGE_BYTES)
            }
        })
    }

    #[inline]
    fn frame_address(&self, page: u32) -> Option<NonNull<PageBytes>> {
        NonNull::new(self.slots().get(page as usize)?.load(Relaxed).cast())
    }

    /// The frame of a page, or the first page of an overflow extent's frame.
    #[inline]
    pub fn frame(&self, page: u32) -> Option<&PageBytes> {
        // SAFETY: a slot points to at least a page of the arena, which rules 1 to 3 keep in place
        // and unwritten.
        self.frame_address(page).map(|frame| unsafe { frame.as_ref() })
    }

    /// The `created_sequence` in the frame of a page.
    #[inline]
    pub fn get_frame_sequence(&self, page: u32) -> Option<u64> {
        self.frame(page).map(|frame| page::get_created_sequence(frame))
    }

    /// The bytes in use of a frame, be it a page or an overflow extent.
    #[inline]
    pub fn frame_bytes(&self, page: u32) -> Option<&[u8]> {
        let frame = self.frame_address(page)?;
        // SAFETY: as in `frame`. Only an overflow extent's header counts more than a page, and
        // `add_overflow` made its frame that long.
        unsafe {
            let first = frame.as_ref();
            let longest = if page::PageType::Overflow.is(first) { usize::MAX } else { PAGE_BYTES };
            Some(std::slice::from_raw_parts(frame.as_ptr().cast(), page::used(first).min(longest)))
        }
    }
}

/// Allocates, modifies and releases frames. Only the writer has one.
#[derive(Default)]
pub struct FramePool {
    /// The most recently released come last, since they are likeliest to be in the cache.
    free_frames: Vec<NonNull<PageBytes>>,
    /// The frames of overflow extents. While there is none, a release need not touch a frame to
    /// learn its kind.
    overflow_extents: usize,
    reuse_cache: FrameReuseCache<NonNull<PageBytes>>,
    pub heap_limit: Option<HeapLimit>,
    has_offloaded_slabs: bool,
}

// SAFETY: the free frames and the previous frames belong to this value alone, and are touched only
// while a `PageTable` that shares their arena is borrowed.
unsafe impl Send for FramePool {}

impl FramePool {
    /// Gives `page`, which has no frame, one that begins with `contents`.
    #[inline]
    pub fn add(&mut self, page_table: &PageTable, page: u32, contents: &[u8]) -> io::Result<()> {
        assert!(contents.len() <= PAGE_BYTES);
        let frame = match self.free_frames.pop() {
            Some(frame) => frame,
            None => self.add_slab(page_table)?,
        };
        // SAFETY: a spare frame is a page long, and nothing else refers to it.
        unsafe {
            ptr::copy_nonoverlapping(contents.as_ptr(), frame.as_ptr().cast(), contents.len())
        };
        page_table.slots()[page as usize].store(frame.as_ptr().cast(), Relaxed);
        Ok(())
    }

    /// Gives `page`, which has no frame, a copy of the bytes in use of the committed page
    /// `original`.
    #[inline(always)]
    pub fn add_copy(
        &mut self,
        page_table: &PageTable,
        page: u32,
        original: u32,
        contents: &PageBytes,
    ) -> io::Result<()> {
        let used = page::used(contents).min(PAGE_BYTES);
        if let Some((mut previous_frame, mut lines)) = self.reuse_cache.take(original) {
            // SAFETY: a previous frame was released as any free frame was, so nothing else refers
            // to it.
            let frame = unsafe { previous_frame.as_mut() };
            while lines != 0 {
                let line = lines.trailing_zeros() as usize;
                frame.as_chunks_mut::<LINE_BYTES>().0[line] = contents.as_chunks().0[line];
                lines &= lines - 1;
            }
            debug_assert_eq!(frame[..used], contents[..used]);
            page_table.slots()[page as usize].store(previous_frame.as_ptr().cast(), Relaxed);
        } else {
            self.add(page_table, page, &contents[..used])?;
        }
        let evicted = self.reuse_cache.record_copy(page, original);
        self.recycle_frame(page_table, evicted);
        Ok(())
    }

    /// Takes back a frame that neither a slot nor the reuse cache holds.
    #[inline(always)]
    fn recycle_frame(&mut self, page_table: &PageTable, frame: Option<NonNull<PageBytes>>) {
        if let Some(frame) = frame
            && !(self.has_offloaded_slabs && self.release_if_offloaded(page_table, frame))
        {
            self.free_frames.push(frame);
        }
    }

    #[cold]
    fn release_if_offloaded(&mut self, page_table: &PageTable, frame: NonNull<PageBytes>) -> bool {
        let slabs = &mut page_table.arena.lock();
        // SAFETY: `recycle_frame` receives each frame once, when nothing else refers to it.
        let is_offloaded = unsafe { slabs.release_page_frame(frame.addr().get()) };
        self.has_offloaded_slabs = slabs.has_offloaded_page_slabs();
        is_offloaded
    }

    #[cold]
    fn add_slab(&mut self, page_table: &PageTable) -> io::Result<NonNull<PageBytes>> {
        let mut arena = page_table.arena.lock();
        // SAFETY: `free_frames` is empty, and every write to a frame borrows `self` mutably.
        let slab = unsafe { arena.allocate_page_slab(self.heap_limit.as_ref()) };
        let slab = slab.map(|slab| (slab.as_mut_ptr(), slab.len()));
        self.has_offloaded_slabs = arena.has_offloaded_page_slabs();
        let (start, bytes) = slab?;
        let start = start.cast::<PageBytes>();
        let frames = (0..bytes / PAGE_BYTES).rev().map(|index| start.wrapping_add(index));
        self.free_frames.extend(frames.filter_map(NonNull::new));
        self.free_frames.pop().ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }

    /// Gives the overflow extent at `pointer`, which has no frame, one that holds `value`.
    pub fn add_overflow(
        &mut self,
        page_table: &PageTable,
        pointer: PagePointer,
        value: &[u8],
    ) -> io::Result<()> {
        let (used, limit) = (BODY + value.len(), self.heap_limit.as_ref());
        let frame_bytes = used.next_multiple_of(PAGE_BYTES);
        // SAFETY: every write to a frame borrows `self` mutably.
        let address =
            unsafe { page_table.arena.lock().allocate_overflow_frame(frame_bytes, limit)? };
        // SAFETY: the memory is mapped, at least `used` long, and nothing else refers to it.
        let frame = unsafe { std::slice::from_raw_parts_mut(address, used) };
        page::initialize(frame, pointer, page::PageType::Overflow, 0, used);
        frame[BODY..].copy_from_slice(value);
        page_table.slots()[pointer.page as usize].store(address, Relaxed);
        self.overflow_extents += 1;
        Ok(())
    }

    /// The frame of a page that the open transaction created.
    #[inline]
    pub fn edit<'a>(
        &'a mut self,
        page_table: &'a mut Arc<PageTable>,
        page: OwnedPage,
    ) -> Option<&'a mut PageBytes> {
        let previous_frame = self.reuse_cache.forget(page.get_number());
        self.recycle_frame(page_table, previous_frame);
        Self::get_frame_mut(page_table, &page)
    }

    /// Overwrites some bytes of such a frame, which keeps its next copy cheap.
    #[inline(always)]
    pub fn write(
        &mut self,
        page_table: &mut Arc<PageTable>,
        page: OwnedPage,
        at: usize,
        bytes: &[u8],
    ) -> Option<()> {
        page::write_at(Self::get_frame_mut(page_table, &page)?, at, bytes);
        if !bytes.is_empty() {
            self.reuse_cache.record_write(page.get_number(), at..at + bytes.len());
        }
        Some(())
    }

    #[inline(always)]
    fn get_frame_mut<'a>(
        page_table: &'a mut Arc<PageTable>,
        page: &OwnedPage,
    ) -> Option<&'a mut PageBytes> {
        // SAFETY: by rule 1 no other reference to the frame exists while this borrow lasts.
        page_table.frame_address(page.get_number()).map(|mut frame| unsafe { frame.as_mut() })
    }

    /// Releases the frame of `page`, if it has one.
    #[inline]
    pub fn release(&mut self, page_table: &mut Arc<PageTable>, page: UnreachablePage) {
        let page = page.get_number();
        let mut frame = page_table.frame_address(page);
        if frame.is_some() {
            let is_overflow = self.overflow_extents > 0
                && page_table.frame(page).is_some_and(|first| page::PageType::Overflow.is(first));
            page_table.slots()[page as usize].store(ptr::null_mut(), Relaxed);
            if is_overflow {
                let address = frame.map_or(0, |frame| frame.addr().get());
                // SAFETY: the page is unreachable, and its slot has just been cleared.
                unsafe { page_table.arena.lock().release_overflow_frame(address) };
                (self.overflow_extents, frame) = (self.overflow_extents - 1, None);
            }
        }
        let previous_frame = self.reuse_cache.forget(page);
        self.recycle_frame(page_table, previous_frame);
        let unretained = self.reuse_cache.retain_frame(page, frame);
        self.recycle_frame(page_table, unretained);
    }
}

/// Bytes that were written to a file without a name, mapped for reading.
pub struct MappedTempFile(memmap2::Mmap);

impl MappedTempFile {
    /// Takes the only handle of a file from `tempfile::tempfile_in`.
    pub fn new(unnamed: std::fs::File) -> io::Result<Self> {
        // SAFETY: the file has no name and its one handle ends here, so nothing can change it.
        unsafe { memmap2::Mmap::map(&unnamed) }.map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::{PAGE_BYTES, compute_capacity};

    #[test]
    fn mapping_length_does_not_overflow_32_bit_address_space() {
        let max_bytes = i32::MAX as usize;
        assert_eq!(compute_capacity(1 << 17, max_bytes).unwrap() * PAGE_BYTES, 1 << 30);
        for page_count in [(1 << 17) + 1, (1 << 18) + 1, 1 << 31, u32::MAX] {
            let error = compute_capacity(page_count, max_bytes).unwrap_err();
            assert_eq!(error.kind(), std::io::ErrorKind::FileTooLarge, "{page_count}");
        }
    }
}
