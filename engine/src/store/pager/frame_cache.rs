//! Makes the copy of a frequently modified page cheap, by reusing the frame of its original.
//!
//! Most commits change a few bytes of the same roots and directories. When the *original* of such a
//! page is released, its frame is retained as the page's *previous frame*, which differs from it
//! only in the cache lines that were written. The next copy takes that frame, and copies only
//! those.
//!
//! Both tables are direct-mapped caches: evicting an entry is always correct.

use std::ops::Range;

use crate::store::format::page::PAGE_BYTES;

pub const LINE_BYTES: usize = PAGE_BYTES / u64::BITS as usize;
const ENTRY_COUNT: usize = 256;

/// A recent copy. No page has the number 0, which marks an entry as vacant.
#[derive(Clone, Copy)]
struct CopyRecord<F> {
    page: u32,
    original: u32,
    /// A bit for each line in which the two may differ.
    lines: u64,
    previous_frame: Option<F>,
}

/// `F` is a frame. Each that comes in is handed out once more, or still kept.
pub struct FrameReuseCache<F> {
    by_page: Box<[CopyRecord<F>; ENTRY_COUNT]>,
    /// An original and its copy.
    by_original: Box<[(u32, u32); ENTRY_COUNT]>,
}

impl<F: Copy> Default for FrameReuseCache<F> {
    fn default() -> Self {
        let vacant = CopyRecord { page: 0, original: 0, lines: 0, previous_frame: None };
        Self {
            by_page: Box::new([vacant; ENTRY_COUNT]),
            by_original: Box::new([(0, 0); ENTRY_COUNT]),
        }
    }
}

impl<F: Copy> FrameReuseCache<F> {
    /// Records that `page` is now the same as `original`. Returns a frame that is no longer kept.
    #[inline(always)]
    pub fn record_copy(&mut self, page: u32, original: u32) -> Option<F> {
        self.by_original[original as usize % ENTRY_COUNT] = (original, page);
        let entry = CopyRecord { page, original, lines: 0, previous_frame: None };
        std::mem::replace(&mut self.by_page[page as usize % ENTRY_COUNT], entry).previous_frame
    }

    /// Records a write to some bytes of a page, which must be at least one.
    #[inline(always)]
    pub fn record_write(&mut self, page: u32, bytes: Range<usize>) {
        if let Some(entry) = self.entry(page) {
            let (first, last) = (bytes.start / LINE_BYTES, (bytes.end - 1) / LINE_BYTES);
            entry.lines |= u64::MAX << first & u64::MAX >> (63 - last);
        }
    }

    /// Forgets a page that may change anywhere, or is released. Returns its previous frame.
    #[inline(always)]
    pub fn forget(&mut self, page: u32) -> Option<F> {
        let entry = self.entry(page)?;
        entry.page = 0;
        entry.previous_frame.take()
    }

    /// Keeps the frame of a released page, if it has one and is an original, and else returns it.
    #[inline(always)]
    pub fn retain_frame(&mut self, original: u32, frame: Option<F>) -> Option<F> {
        let pair = &mut self.by_original[original as usize % ENTRY_COUNT];
        if pair.0 != original {
            return frame;
        }
        // The number may soon belong to another page.
        let (_, page) = std::mem::take(pair);
        match self.entry(page).filter(|entry| entry.original == original) {
            Some(entry) => std::mem::replace(&mut entry.previous_frame, frame),
            None => frame,
        }
    }

    /// Takes the previous frame of a page, with a bit for each line in which it may differ.
    #[inline(always)]
    pub fn take(&mut self, page: u32) -> Option<(F, u64)> {
        let entry = self.entry(page)?;
        Some((entry.previous_frame.take()?, entry.lines))
    }

    #[inline(always)]
    fn entry(&mut self, page: u32) -> Option<&mut CopyRecord<F>> {
        Some(&mut self.by_page[page as usize % ENTRY_COUNT]).filter(|entry| entry.page == page)
    }
}
