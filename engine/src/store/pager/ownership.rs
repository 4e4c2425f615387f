//! Decides who may modify or release a frame, and issues the tokens that `FramePool` requires.
//!
//! Each page records the *page sequence number* under which it was created. That number only
//! increases: at each commit, spill and savepoint. So only pages with the current number are
//! modified in place, and a page number and a sequence number together identify one write to the
//! file.

use cladedb_wal::{Unreachable, Versioned};

use crate::store::format::page::{Extent, PagePointer};

/// A page that the open transaction created under the current sequence number. No version, savepoint
/// or file write refers to it.
pub struct OwnedPage(u32);

impl OwnedPage {
    #[inline(always)]
    pub fn get_number(&self) -> u32 {
        self.0
    }
}

/// A page whose frame no version can reach.
pub struct UnreachablePage(u32);

impl UnreachablePage {
    #[inline(always)]
    pub fn from_reclaimed(reclaimed: Unreachable<PendingFree>) -> (Self, PendingFree) {
        let pending_free = reclaimed.into_inner();
        (Self(pending_free.extent.first), pending_free)
    }

    #[inline(always)]
    pub fn get_number(&self) -> u32 {
        self.0
    }
}

/// A replaced extent, or only its frame, that snapshots may still read.
#[derive(Clone, Copy, Debug)]
pub struct PendingFree {
    pub extent: Extent,
    pub created_sequence: u64,
    /// A checkpoint has put the page, which remains in use, in the file.
    pub is_frame_only: bool,
}

impl Versioned for PendingFree {
    fn get_created_sequence(&self) -> u64 {
        self.created_sequence
    }
}

/// The page sequence numbers of the open transaction: `transaction_start..=current`.
pub struct PageSequences {
    transaction_start: u64,
    current: u64,
}

impl PageSequences {
    /// No page may have been written with a number above `last_used`.
    pub fn new(last_used: u64) -> Self {
        Self { transaction_start: last_used + 1, current: last_used + 1 }
    }

    #[inline(always)]
    pub fn get_current(&self) -> u64 {
        self.current
    }

    /// Makes every existing page immutable.
    pub fn advance(&mut self) {
        self.current += 1;
    }

    /// Gives every existing page to a version, and returns that version's page sequence number.
    #[inline]
    pub fn commit(&mut self) -> u64 {
        let committed = self.current;
        *self = Self::new(committed);
        committed
    }

    #[inline(always)]
    pub fn is_uncommitted(&self, created_sequence: u64) -> bool {
        created_sequence >= self.transaction_start
    }

    #[inline(always)]
    pub fn claim_for_edit(&self, pointer: PagePointer) -> Option<OwnedPage> {
        (pointer.created_sequence == self.current).then_some(OwnedPage(pointer.page))
    }

    /// `frame_sequence` is the `created_sequence` in the header of the page's frame, if it has one.
    #[inline]
    pub fn claim_for_release(
        &self,
        page: u32,
        frame_sequence: Option<u64>,
    ) -> Option<UnreachablePage> {
        frame_sequence.is_none_or(|it| self.is_uncommitted(it)).then_some(UnreachablePage(page))
    }
}
