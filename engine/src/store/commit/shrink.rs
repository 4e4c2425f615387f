//! Shrinks the data file: moves pages from its end to free pages before it, and cuts the end off.
//!
//! The order is: relocate, checkpoint, record the lower page count in the superblock, and truncate
//! once no version's mapping admits the removed pages. The newest version must be the checkpoint's.

use std::sync::Arc;

use super::state::{StoreState, StoreVersion};
use crate::store::error::Result;
use crate::store::format::meta::Superblock;
use crate::store::format::page::{self, FIRST_PAGE, PAGE_BYTES};
use crate::store::table::relocation::relocate_tables;

/// A close relocates pages only if at least this many, and a sixteenth of the file, are free.
const MIN_FREE_PAGES: u32 = 256;

impl StoreState {
    /// Whether a close should relocate pages. The number of free pages must differ from
    /// `initial_free_pages`, so pages that cannot move do not slow every later close.
    pub fn should_shrink_on_close(&self, initial_free_pages: u32) -> bool {
        let free_list = &self.page_writer.free_list;
        let free_pages = free_list.count_free_pages();
        free_pages >= MIN_FREE_PAGES.max(free_list.end() / 16)
            && free_pages.abs_diff(initial_free_pages) >= MIN_FREE_PAGES
            && self.free_after_checkpoint.is_empty()
            && self.versions.pending().all(|pending_free| pending_free.is_frame_only)
    }

    /// Copies up to `max_bytes` of pages from the end of the file to its lowest free pages, in the
    /// open transaction. Returns whether any was copied; the caller must then commit by checkpoint.
    pub fn relocate_tail_pages(&mut self, max_bytes: usize) -> Result<bool> {
        let max_pages = max_bytes.min(self.limits.committed_dirty_bytes) / PAGE_BYTES;
        let free_list = &mut self.page_writer.free_list;
        let used_end = free_list.end() - free_list.count_free_pages();
        // The copies of the moved pages' ancestors need room too.
        let ancestor_pages = used_end.saturating_sub(FIRST_PAGE) / 64 + 8;
        let (boundary, moved_pages) = free_list.find_tail(
            used_end.saturating_add(ancestor_pages),
            max_pages.try_into().unwrap_or(u32::MAX),
        );
        if moved_pages == 0 {
            return Ok(false);
        }
        self.transaction.stop_logging();
        let record_extents = self.list_record_extents().filter(|extent| extent.first >= boundary);
        let record_pages: u32 = record_extents.map(|extent| extent.pages).sum();
        let (tables, table_pages) =
            (&mut self.transaction.tables, moved_pages.saturating_sub(record_pages));
        relocate_tables(&mut self.page_writer, tables, boundary, table_pages)?;
        // The checkpoint itself moves the manifest and its replica.
        Ok(record_pages > 0 || self.page_writer.transaction_dirty_bytes() > 0)
    }

    /// The next revision of the superblock, without the free pages at the end of the file.
    fn trim_superblock(&mut self) -> Superblock {
        self.page_writer.free_list.trim_end();
        Superblock {
            pages: self.page_writer.free_list.end().min(self.superblock.pages),
            revision: self.superblock.revision.wrapping_add(1),
            ..self.superblock
        }
    }

    /// Removes the free pages at the end of the file from the checkpoint. If there are any, returns
    /// a version to publish, whose mapping excludes them.
    pub fn trim_file_end(&mut self) -> Result<Option<Arc<StoreVersion>>> {
        let superblock = self.trim_superblock();
        if superblock.pages >= self.page_writer.reader.file_pages {
            return Ok(None);
        }
        self.write_superblock(superblock)?;
        self.page_writer.lower_file_pages(superblock.pages)?;
        let version = self.install_version(self.sequence());
        self.pending_truncation = Some(version.page_sequence);
        Ok(Some(version))
    }

    /// Records that the checkpoint needs no log. The free pages at the end of the file are cut off
    /// once no snapshot remains.
    pub fn mark_closed(&mut self) -> Result<()> {
        let (superblock, reserved_page_sequence) =
            (self.trim_superblock(), self.page_writer.get_page_sequence());
        self.write_superblock(Superblock {
            is_closed: true,
            reserved_page_sequence,
            ..superblock
        })?;
        self.page_writer.reader.files.truncate_on_drop(page::offset_of(superblock.pages));
        self.truncate_log()
    }

    /// Cuts the log after its last record.
    pub fn truncate_log(&mut self) -> Result<()> {
        Ok(self.log.as_mut().map_or(Ok(()), |log| log.shrink())?)
    }
}
