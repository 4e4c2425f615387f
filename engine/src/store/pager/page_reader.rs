//! Resolves a page pointer of one version to a frame or to the mapped file, without locking.
//!
//! A pointer with `created_sequence <= checkpoint` refers to the file. A later one refers to a
//! frame, or to the file if its transaction spilled. A page of the file is verified on first
//! access, after it has been rewritten, and before it is copied.

use std::sync::Arc;

use cladedb_index::Error;
use cladedb_wal::ForkGeneration;
use parking_lot::Mutex;

use super::files::StoreFiles;
use super::flush::{PageFlusher, write_frames};
use super::memory::PageTable;
use crate::store::error::{Result, StoreError};
use crate::store::format::array_directory;
use crate::store::format::node::BTreeNode;
use crate::store::format::page;
use crate::store::format::page::{BODY, Extent, FIRST_PAGE, PageBytes, PagePointer, PageType};

#[derive(Clone)]
pub struct PageReader {
    pub page_table: Arc<PageTable>,
    /// Holding the files holds their locks, which keep other processes off these pages.
    pub files: Arc<StoreFiles>,
    /// The page sequence number of the last checkpoint.
    pub checkpoint: u64,
    /// The process that opened the files.
    pub fork_generation: ForkGeneration,
    /// The pages that the file is known to have.
    pub file_pages: u32,
    /// Only the page writer has one, while pages that it spilled may still be on their way to the
    /// file.
    pub flusher: Option<Arc<Mutex<PageFlusher>>>,
}

impl PageReader {
    /// Fails in a forked child, whose snapshots do not keep the parent from reusing their pages.
    #[inline(always)]
    pub fn check_process(&self) -> Result<()> {
        if self.fork_generation.is_current() {
            Ok(())
        } else {
            Err(StoreError::from_forked_process())
        }
    }

    /// The page that `pointer` leads to. Its bytes are not touched once it has been verified.
    #[inline(always)]
    pub fn page(&self, pointer: PagePointer) -> Result<&PageBytes> {
        if pointer.created_sequence > self.checkpoint
            && let Some(frame) = self.page_table.frame(pointer.page)
        {
            return Ok(frame);
        }
        match self.page_table.verified_page(pointer.page) {
            Some(page) => Ok(page),
            None => self.verify_page(pointer.page, pointer.created_sequence),
        }
    }

    #[cold]
    #[inline(never)]
    fn verify_page(&self, page: u32, created_sequence: u64) -> Result<&PageBytes> {
        let pointer = PagePointer { page, created_sequence, count: 0 };
        self.page_table.advise_first_read(page);
        let bytes = self.verified(pointer, pointer.as_page())?;
        bytes
            .first_chunk()
            .ok_or_else(|| self.make_corruption_error(pointer.page, "it is cut short"))
    }

    /// Writes the frames of `pages`, which ascend. Follow with [`Self::finish_writes`].
    pub fn write_frames(
        &mut self,
        pages: impl Iterator<Item = u32>,
        batch_bytes: usize,
    ) -> Result<()> {
        let create_flusher = || Arc::new(Mutex::new(PageFlusher::new(&self.files)));
        let flusher = self.flusher.get_or_insert_with(create_flusher);
        let result = write_frames(
            &mut flusher.lock(),
            &self.page_table,
            self.file_pages,
            pages,
            batch_bytes,
        );
        self.file_pages = self.file_pages.max(result.map_err(|error| self.io_error(error))?);
        Ok(())
    }

    fn await_writes(&self) -> Result<()> {
        let outcome = self.flusher.as_ref().map_or(Ok(()), |flusher| flusher.lock().wait());
        outcome.map_err(|error| self.io_error(error))
    }

    /// Waits for the pages that are on their way to the file, and ends their threads. After an
    /// error nothing more may be written.
    pub fn finish_writes(&mut self) -> Result<()> {
        let flusher = self.flusher.take().and_then(Arc::into_inner);
        let outcome = flusher.map_or(Ok(()), |flusher| flusher.into_inner().finish());
        outcome.map_err(|error| self.io_error(error))
    }

    /// Verifies pages of the file, whether or not that was done before.
    fn verified(&self, pointer: PagePointer, extent: Extent) -> Result<&[u8]> {
        self.check_process()?;
        self.await_writes()?;
        let bytes =
            self.page_table.mapped(extent, self.file_pages).filter(|_| pointer.page >= FIRST_PAGE);
        let Some((bytes, first)) = bytes.and_then(|bytes| Some((bytes, bytes.first_chunk()?)))
        else {
            return Err(self.make_corruption_error(pointer.page, "it lies outside the file"));
        };
        page::verify(bytes, pointer)
            .map_err(|detail| self.make_corruption_error(pointer.page, detail))?;
        let is_well_formed = match PageType::from_page(first) {
            Some(PageType::Node) => BTreeNode::new(first).is_some_and(BTreeNode::validate),
            Some(PageType::Directory) => array_directory::validate(first),
            Some(PageType::Records) => page::used(first) == first.len(),
            Some(PageType::Overflow) => true,
            None => false,
        };
        if !is_well_formed {
            return Err(self.make_corruption_error(pointer.page, "its structure is malformed"));
        }
        self.page_table.mark_verified(bytes);
        Ok(bytes)
    }

    /// Verifies the stored form of a page or overflow extent anew, if it has one.
    pub fn verify_again(&self, pointer: PagePointer, extent: Extent) -> Result<()> {
        if pointer.created_sequence <= self.checkpoint
            || self.page_table.frame(pointer.page).is_none()
        {
            self.verified(pointer, extent)?;
        }
        Ok(())
    }

    /// Checks the checksum of a file page that was verified earlier, before its bytes go into a
    /// frame. Corruption since then would otherwise get a valid checksum.
    #[inline(always)]
    pub fn verify_before_copy(&self, pointer: PagePointer, extent: Extent) -> Result<()> {
        let is_frame = pointer.created_sequence > self.checkpoint
            && self.page_table.frame(pointer.page).is_some();
        if is_frame { Ok(()) } else { self.verify_checksum_if_read(pointer, extent) }
    }

    #[inline(never)]
    fn verify_checksum_if_read(&self, pointer: PagePointer, extent: Extent) -> Result<()> {
        let bytes = self.page_table.mapped(extent, self.file_pages);
        let Some(bytes) = bytes.filter(|_| self.page_table.is_verified(pointer.page)) else {
            return Ok(());
        };
        page::verify(bytes, pointer).map_err(|detail| {
            self.page_table.mark_unverified(pointer.page);
            self.make_corruption_error(pointer.page, detail)
        })
    }

    /// The root node of a tree that is not empty.
    #[inline(always)]
    pub fn root(&self, pointer: PagePointer) -> Result<BTreeNode<'_>> {
        BTreeNode::new(self.page(pointer)?).ok_or_else(|| self.make_page_type_error(pointer.page))
    }

    /// A node that must be at `level`. Levels fall on the way down, so every descent ends.
    #[inline(always)]
    pub fn node(&self, pointer: PagePointer, level: u8) -> Result<BTreeNode<'_>> {
        self.as_node(self.page(pointer)?, pointer.page, level)
    }

    #[inline(always)]
    pub fn as_node<'a>(
        &self,
        page: &'a PageBytes,
        number: u32,
        level: u8,
    ) -> Result<BTreeNode<'a>> {
        BTreeNode::new(page)
            .filter(|node| node.level() == level)
            .ok_or_else(|| self.make_page_type_error(number))
    }

    #[inline(always)]
    pub fn child<'a>(&'a self, branch: BTreeNode<'a>, index: usize) -> Result<BTreeNode<'a>> {
        self.node(branch.child(index), branch.level() - 1)
    }

    /// The value in an overflow extent.
    pub fn read_overflow(&self, pointer: PagePointer) -> Result<&[u8]> {
        let frame = (pointer.created_sequence > self.checkpoint)
            .then(|| self.page_table.frame_bytes(pointer.page));
        let mapped = || self.page_table.mapped(pointer.as_overflow_extent(), self.file_pages);
        let bytes = match frame.flatten() {
            Some(frame) => frame,
            None => match self.page_table.is_verified(pointer.page).then(mapped).flatten() {
                Some(bytes) => bytes,
                None => self.verified(pointer, pointer.as_overflow_extent())?,
            },
        };
        let end = BODY.saturating_add(pointer.count as usize);
        let value = bytes.get(BODY..end).filter(|_| page::used(bytes) == end);
        value.ok_or_else(|| self.make_page_type_error(pointer.page))
    }

    #[cold]
    pub fn io_error(&self, source: std::io::Error) -> StoreError {
        Error::Io { path: self.files.data.path().to_owned(), source }.into()
    }

    #[cold]
    pub fn make_page_type_error(&self, page: u32) -> StoreError {
        self.make_corruption_error(page, "it is not the kind of page that its link needs")
    }

    #[cold]
    pub fn make_corruption_error(&self, page: u32, detail: &str) -> StoreError {
        let file = self.files.data.path().to_owned();
        Error::Corrupt { file, page: page.into(), detail: detail.to_owned() }.into()
    }
}
