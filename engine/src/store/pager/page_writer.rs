//! Allocates, copies on write, frees and spills the pages of the open transaction.
//!
//! A page of the current page sequence number is edited in place, and any other is copied first.
//! A transaction's allocations stay private until it commits, and the pages that it frees stay
//! intact, so a rollback only releases the allocations. The same holds for a savepoint.

use std::sync::Arc;

use cladedb_index::Error;
use cladedb_index::storage::TableId;
use cladedb_wal::Unreachable;
use fixedbitset::FixedBitSet;

use super::flush::PAGES_PER_HUGE_PAGE;
use super::free_list::FreeList;
use super::memory::FramePool;
use super::ownership::{PageSequences, PendingFree, UnreachablePage};
use super::page_reader::PageReader;
use super::slabs::HeapLimit;
use crate::store::error::{Result, StoreError};
use crate::store::format::page;
use crate::store::format::page::{
    BODY, Extent, FIRST_PAGE, PAGE_BYTES, PageBytes, PagePointer, PageType,
};

/// The result of a checkpoint's file operations.
pub struct WrittenPages {
    /// The pages that were written from frames.
    pub frames: Vec<PagePointer>,
    /// The pages that the file now has.
    pub file_pages: u32,
}

struct PageSavepoint {
    /// Pages with a lower `created_sequence` existed at the savepoint.
    first_sequence: u64,
    allocated_extent_count: usize,
    pending_free_count: usize,
    /// The uncommitted pages from before the savepoint that have been freed since.
    deferred_frees: Vec<PendingFree>,
}

pub struct PageWriter {
    pub reader: PageReader,
    pub free_list: FreeList,
    /// The pages of earlier commits that this transaction has freed.
    pub pending_frees: Vec<PendingFree>,
    /// The table that new nodes belong to.
    pub current_table: TableId,
    sequences: PageSequences,
    savepoint: Option<PageSavepoint>,
    frame_pool: FramePool,
    /// The first page of all that has been allocated since the checkpoint and is still in use.
    allocated_since_checkpoint: FixedBitSet,
    /// The same for the checkpoint that is running, or whose frames are in `written_frames`.
    checkpoint_pages: FixedBitSet,
    /// Frames that the last checkpoint wrote. The next version reads their pages from the file.
    written_frames: Vec<PagePointer>,
    /// The pages that the commits since the checkpoint have left for the next one to write.
    committed_dirty_pages: usize,
    /// What the transaction has given frames to, in order. Some may have been freed since.
    allocated_extents: Vec<Extent>,
    /// How many of `allocated_extents` were there at the last spill.
    spilled_extent_count: usize,
    /// The frames among those that it passed over.
    retained_frames: Vec<u32>,
    transaction_dirty_pages: usize,
}

impl PageWriter {
    /// No page may have been written with a `created_sequence` above `last_used_sequence`.
    pub fn new(reader: PageReader, free_list: FreeList, last_used_sequence: u64) -> Self {
        Self {
            current_table: 0,
            sequences: PageSequences::new(last_used_sequence),
            savepoint: None,
            checkpoint_pages: FixedBitSet::default(),
            written_frames: Vec::new(),
            reader,
            free_list,
            pending_frees: Vec::new(),
            frame_pool: FramePool::default(),
            allocated_since_checkpoint: FixedBitSet::default(),
            committed_dirty_pages: 0,
            allocated_extents: Vec::new(),
            spilled_extent_count: 0,
            retained_frames: Vec::new(),
            transaction_dirty_pages: 0,
        }
    }

    /// The `created_sequence` of the next new page.
    pub fn get_page_sequence(&self) -> u64 {
        self.sequences.get_current()
    }

    /// Offloads frames past `max_bytes` to temporary files beside the data file.
    pub fn limit_frame_heap(&mut self, max_bytes: usize) {
        let directory = self.reader.files.data.path().with_file_name(".");
        self.frame_pool.heap_limit = Some(HeapLimit { max_bytes, directory });
    }

    pub fn committed_dirty_bytes(&self) -> usize {
        self.committed_dirty_pages * PAGE_BYTES
    }

    /// The memory that the open transaction's frames take.
    #[inline]
    pub fn transaction_dirty_bytes(&self) -> usize {
        self.transaction_dirty_pages * PAGE_BYTES
    }

    /// Takes pages from the free list, outside the transaction and with no frame.
    #[inline(always)]
    pub fn allocate_extent(&mut self, pages: u32) -> Result<Extent> {
        let extent = self.free_list.allocate(pages).ok_or_else(make_size_limit_error)?;
        if extent.end() as usize > self.reader.page_table.capacity() {
            self.grow_page_table(extent)?;
        }
        if self.reader.page_table.frame(extent.first).is_some()
            || self.allocated_since_checkpoint.contains(extent.first as usize)
        {
            return Err(self
                .reader
                .make_corruption_error(extent.first, "it is both in use and free"));
        }
        Ok(extent)
    }

    /// Returns a pointer to the first page.
    #[inline(always)]
    fn allocate(&mut self, pages: u32) -> Result<PagePointer> {
        let extent = self.allocate_extent(pages)?;
        self.allocated_since_checkpoint.grow_and_insert(extent.first as usize);
        self.allocated_extents.push(extent);
        self.transaction_dirty_pages += pages as usize;
        Ok(PagePointer {
            page: extent.first,
            created_sequence: self.sequences.get_current(),
            count: 0,
        })
    }

    #[cold]
    fn grow_page_table(&mut self, extent: Extent) -> Result<()> {
        let grown =
            self.reader.files.data.run(|file| self.reader.page_table.grown(file, extent.end()));
        self.reader.page_table = Arc::new(grown.inspect_err(|_| self.free_list.release(extent))?);
        Ok(())
    }

    /// Switches to a new mapping that admits only `file_pages`, so that no page past them counts as
    /// verified.
    pub fn lower_file_pages(&mut self, file_pages: u32) -> Result<()> {
        let (reader, end) = (&mut self.reader, self.free_list.end());
        reader.page_table =
            Arc::new(reader.files.data.run(|file| reader.page_table.grown(file, end))?);
        reader.file_pages = file_pages;
        Ok(())
    }

    /// A new page whose bytes after the common header are unspecified.
    #[inline]
    pub fn new_page(&mut self, page_type: PageType, level: u8, used: usize) -> Result<PagePointer> {
        let pointer = self.allocate(1)?;
        let mut header = [0; BODY];
        page::initialize(&mut header, pointer, page_type, level, used);
        self.frame_pool
            .add(&self.reader.page_table, pointer.page, &header)
            .map_err(|e| self.reader.io_error(e))?;
        Ok(pointer)
    }

    pub fn new_overflow(&mut self, value: &[u8]) -> Result<PagePointer> {
        let used = BODY + value.len();
        if u32::try_from(used).is_err() {
            return Err(Error::LimitExceeded("a key or value is larger than 4 GiB".into()).into());
        }
        let pointer =
            PagePointer { count: value.len() as u64, ..self.allocate(page::pages_for(used))? };
        self.frame_pool
            .add_overflow(&self.reader.page_table, pointer, value)
            .map_err(|e| self.reader.io_error(e))?;
        Ok(pointer)
    }

    /// A pointer to the contents of `pointer` in a page that may be edited.
    #[inline(always)]
    pub fn writable(&mut self, pointer: PagePointer, page_type: PageType) -> Result<PagePointer> {
        // A whole pointer would pass through memory, and wait there behind the copy's stores.
        let page = if self.is_writable(pointer) {
            pointer.page
        } else {
            self.copy(pointer.page, pointer.created_sequence, page_type)?
        };
        let created_sequence = self.sequences.get_current();
        Ok(PagePointer { page, created_sequence, count: pointer.count })
    }

    #[inline(always)]
    pub fn is_writable(&self, pointer: PagePointer) -> bool {
        pointer.created_sequence == self.sequences.get_current()
    }

    /// Returns the number of the copy.
    #[inline(never)]
    fn copy(&mut self, page: u32, created_sequence: u64, page_type: PageType) -> Result<u32> {
        let old = PagePointer { page, created_sequence, count: 0 };
        self.reader.verify_before_copy(old, old.as_page())?;
        let new = self.allocate(1)?;
        let contents = self.reader.page(old)?;
        if !page_type.is(contents) || page::used(contents) > PAGE_BYTES {
            return Err(self.reader.make_page_type_error(page));
        }
        self.frame_pool
            .add_copy(&self.reader.page_table, new.page, page, contents)
            .map_err(|e| self.reader.io_error(e))?;
        self.write(new, page::IDENTITY, &new.identity())?;
        self.free_valid_extent(old.as_page(), created_sequence);
        Ok(new.page)
    }

    /// Overwrites some bytes of a page from `new_page` or `writable`.
    #[inline(always)]
    pub fn write(&mut self, pointer: PagePointer, at: usize, bytes: &[u8]) -> Result<()> {
        let page = self.sequences.claim_for_edit(pointer).ok_or_else(make_shared_page_error)?;
        let written = self.frame_pool.write(&mut self.reader.page_table, page, at, bytes);
        written.ok_or_else(make_shared_page_error)
    }

    /// The bytes of a page from `new_page` or `writable`.
    #[inline(always)]
    pub fn edit(&mut self, pointer: PagePointer) -> Result<&mut PageBytes> {
        let page = self.sequences.claim_for_edit(pointer).ok_or_else(make_shared_page_error)?;
        self.frame_pool.edit(&mut self.reader.page_table, page).ok_or_else(make_shared_page_error)
    }

    /// Frees a page whose entries may have been copied elsewhere.
    #[inline]
    pub fn free_page(&mut self, pointer: PagePointer) -> Result<()> {
        self.reader.verify_before_copy(pointer, pointer.as_page())?;
        self.free(pointer.as_page(), pointer.created_sequence)
    }

    /// Frees an overflow extent whose value may have been copied elsewhere.
    pub fn free_overflow(&mut self, pointer: PagePointer) -> Result<()> {
        self.reader.verify_before_copy(pointer, pointer.as_overflow_extent())?;
        self.free(pointer.as_overflow_extent(), pointer.created_sequence)
    }

    pub fn free(&mut self, extent: Extent, created_sequence: u64) -> Result<()> {
        if extent.first < FIRST_PAGE || extent.end() > self.free_list.end() {
            return Err(self
                .reader
                .make_corruption_error(extent.first, "it lies outside the file"));
        }
        self.free_valid_extent(extent, created_sequence);
        Ok(())
    }

    #[inline(always)]
    fn free_valid_extent(&mut self, extent: Extent, created_sequence: u64) {
        let pending_free = PendingFree { extent, created_sequence, is_frame_only: false };
        if !self.sequences.is_uncommitted(created_sequence) {
            return self.pending_frees.push(pending_free);
        }
        match self.savepoint.as_mut().filter(|it| created_sequence < it.first_sequence) {
            Some(savepoint) => savepoint.deferred_frees.push(pending_free),
            None => self.release_uncommitted_extent(extent),
        }
    }

    fn release_uncommitted_extent(&mut self, extent: Extent) {
        if remove_page(&mut self.allocated_since_checkpoint, extent.first) {
            self.release_uncommitted_frame(extent);
            self.free_list.release(extent);
        }
    }

    fn release_uncommitted_frame(&mut self, extent: Extent) {
        let frame_sequence = self.reader.page_table.get_frame_sequence(extent.first);
        // The pool must also forget a page that has no frame, since its number will be reused.
        let Some(page) = self.sequences.claim_for_release(extent.first, frame_sequence) else {
            return;
        };
        self.frame_pool.release(&mut self.reader.page_table, page);
        let released_pages = frame_sequence.map_or(0, |_| extent.pages as usize);
        self.transaction_dirty_pages = self.transaction_dirty_pages.saturating_sub(released_pages);
    }

    /// Takes back the frame of a page that no version needs any more, and returns the page.
    #[inline]
    pub fn release_frame(&mut self, reclaimed: Unreachable<PendingFree>) -> PendingFree {
        let (page, pending_free) = UnreachablePage::from_reclaimed(reclaimed);
        self.frame_pool.release(&mut self.reader.page_table, page);
        pending_free
    }

    /// The extents that the open transaction has freed, and that are not in the free list yet.
    pub fn list_freed_extents(&self) -> impl Iterator<Item = &PendingFree> {
        self.pending_frees.iter().chain(self.savepoint.iter().flat_map(|it| &it.deferred_frees))
    }

    /// Writes the transaction's frames to their pages, which no version uses, and releases them.
    pub fn spill(&mut self, batch_bytes: usize) -> Result<()> {
        self.spill_where(batch_bytes, |_, _| true)?;
        self.transaction_dirty_pages = 0;
        Ok(())
    }

    /// The memory of the frames that have come since the last spill.
    pub fn dirty_bytes_since_spill(&self) -> usize {
        self.transaction_dirty_pages.saturating_sub(self.retained_frames.len()) * PAGE_BYTES
    }

    /// Spills what a bulk write has left behind it: the leaves, up to a huge page boundary near the
    /// end.
    pub fn spill_finished(&mut self, batch_bytes: usize) -> Result<()> {
        let limit = self.free_list.end().saturating_sub(PAGES_PER_HUGE_PAGE / 4)
            / PAGES_PER_HUGE_PAGE
            * PAGES_PER_HUGE_PAGE;
        self.spill_where(batch_bytes, |number, frame| number < limit && page::level(frame) == 0)
    }

    fn spill_where(
        &mut self,
        batch_bytes: usize,
        is_due: impl Fn(u32, &PageBytes) -> bool,
    ) -> Result<()> {
        let mut pages = std::mem::take(&mut self.retained_frames);
        pages.extend(
            self.allocated_extents[self.spilled_extent_count..].iter().map(|extent| extent.first),
        );
        pages.sort_unstable();
        pages.dedup();
        pages.retain(|&page| {
            match self
                .reader
                .page_table
                .frame(page)
                .filter(|_| self.allocated_since_checkpoint.contains(page as usize))
            {
                Some(frame) if !is_due(page, frame) => {
                    self.retained_frames.push(page);
                    false
                }
                frame => frame.is_some(),
            }
        });
        // No later write may have the same page number and sequence number as one of these.
        self.sequences.advance();
        self.reader.write_frames(pages.iter().copied(), batch_bytes)?;
        for first in pages {
            let bytes = self.reader.page_table.frame_bytes(first).map_or(0, <[u8]>::len);
            self.release_uncommitted_frame(Extent { first, pages: page::pages_for(bytes) });
        }
        self.spilled_extent_count = self.allocated_extents.len();
        Ok(())
    }

    /// Returns the pages that a checkpoint of the newest version must write, in ascending order.
    /// That version must have been installed just before.
    pub fn start_checkpoint(&mut self) -> Vec<u32> {
        self.checkpoint_pages = std::mem::take(&mut self.allocated_since_checkpoint);
        self.committed_dirty_pages = 0;
        self.checkpoint_pages.ones().map(|page| page as u32).collect()
    }

    /// From now on reads the pages of the checkpoint at `page_sequence` from the file.
    pub fn finish_checkpoint(&mut self, page_sequence: u64, written_pages: WrittenPages) {
        self.reader.checkpoint = page_sequence;
        self.reader.file_pages = self.reader.file_pages.max(written_pages.file_pages);
        self.written_frames = written_pages.frames;
    }

    /// Makes the transaction's allocations and frees final, and returns the page sequence number of
    /// its version. The caller takes `pending_frees`.
    #[inline]
    pub fn commit_allocations(&mut self) -> u64 {
        self.release_savepoint();
        self.committed_dirty_pages += std::mem::take(&mut self.transaction_dirty_pages);
        for &PendingFree { extent, .. } in &self.pending_frees {
            if remove_page(&mut self.allocated_since_checkpoint, extent.first) {
                self.committed_dirty_pages =
                    self.committed_dirty_pages.saturating_sub(extent.pages as usize);
            } else {
                remove_page(&mut self.checkpoint_pages, extent.first);
            }
        }
        if !self.written_frames.is_empty() {
            self.free_written_frames();
        }
        self.allocated_extents.clear();
        self.retained_frames.clear();
        self.spilled_extent_count = 0;
        self.sequences.commit()
    }

    /// A page that was freed during the checkpoint is left out: its frame goes with the page, and a
    /// second release could come after its number has been reused.
    #[cold]
    fn free_written_frames(&mut self) {
        let pages_in_use = std::mem::take(&mut self.checkpoint_pages);
        let frames = std::mem::take(&mut self.written_frames).into_iter();
        let frames = frames.filter(|pointer| pages_in_use.contains(pointer.page as usize));
        self.pending_frees.extend(frames.map(|pointer| PendingFree {
            extent: pointer.as_page(),
            created_sequence: pointer.created_sequence,
            is_frame_only: true,
        }));
    }

    pub fn roll_back(&mut self) {
        self.release_allocations_after(0);
        self.pending_frees.clear();
        self.retained_frames.clear();
        (self.savepoint, self.transaction_dirty_pages) = (None, 0);
    }

    fn release_allocations_after(&mut self, kept_count: usize) {
        // Newest first, since a page may have been freed and then have begun a longer overflow
        // extent.
        while self.allocated_extents.len() > kept_count
            && let Some(extent) = self.allocated_extents.pop()
        {
            self.release_uncommitted_extent(extent);
        }
        self.spilled_extent_count = self.spilled_extent_count.min(kept_count);
    }

    /// Keeps every existing page intact until the savepoint ends. It replaces any open savepoint.
    pub fn create_savepoint(&mut self) {
        self.release_savepoint();
        self.sequences.advance();
        self.savepoint = Some(PageSavepoint {
            first_sequence: self.sequences.get_current(),
            allocated_extent_count: self.allocated_extents.len(),
            pending_free_count: self.pending_frees.len(),
            deferred_frees: Vec::new(),
        });
    }

    /// Ends the savepoint, if one is open, and keeps the changes.
    #[inline]
    pub fn release_savepoint(&mut self) {
        if let Some(savepoint) = self.savepoint.take() {
            savepoint
                .deferred_frees
                .iter()
                .for_each(|it| self.release_uncommitted_extent(it.extent));
        }
    }

    /// Ends the savepoint, and cancels the allocations and frees since it.
    pub fn roll_back_to_savepoint(&mut self) {
        if let Some(savepoint) = self.savepoint.take() {
            self.release_allocations_after(savepoint.allocated_extent_count);
            self.pending_frees.truncate(savepoint.pending_free_count);
        }
    }
}

/// Removes `page` from `pages`, and returns whether it was present.
#[inline]
fn remove_page(pages: &mut FixedBitSet, page: u32) -> bool {
    let was_present = pages.contains(page as usize);
    if was_present {
        pages.remove(page as usize);
    }
    was_present
}

#[cold]
fn make_shared_page_error() -> StoreError {
    StoreError::inconsistent("a page is linked from two places")
}

#[cold]
fn make_size_limit_error() -> StoreError {
    Error::LimitExceeded("the database has reached its limit of 16 TiB".into()).into()
}
