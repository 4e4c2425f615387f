//! The freed pages that a checkpoint still references.
//!
//! Such a page waits for the next checkpoint, because recovery may read it. It then waits for as
//! long as a reader in another process has pinned a checkpoint that contains it.

use std::ops::Range;

use crate::store::error::Result;
use crate::store::format::page::Extent;
use crate::store::pager::checkpoint_pin::list_pinned_checkpoints;
use crate::store::pager::files::StoreFiles;
use crate::store::pager::free_list::{FreeList, coalesce_extents};

/// The most transactions between two searches for pins, while any extent is pinned.
const MAX_RETRY_INTERVAL: u32 = 32;

#[derive(Default)]
pub struct RetiredExtents {
    /// Each with the page sequence number of its creation.
    awaiting_checkpoint: Vec<(Extent, u64)>,
    /// Each with the page sequence numbers of the checkpoints that may contain it.
    pinned: Vec<(Extent, Range<u64>)>,
    /// The pins against which `pinned` was last filtered.
    known_pins: Option<Vec<Range<u64>>>,
    /// Pins that were newer than the checkpoint at opening, as after a failed sync of a superblock.
    /// Their pages are unknown. `None` before the first search.
    unknown_pins: Option<Vec<Range<u64>>>,
    retry_interval: u32,
    transactions_since_search: u32,
}

impl RetiredExtents {
    /// `unused` are the free pages of the checkpoint at opening, which any earlier one may contain.
    pub fn new(unused: Vec<Extent>) -> Self {
        let awaiting_checkpoint = unused.into_iter().map(|extent| (extent, 0)).collect();
        Self { awaiting_checkpoint, ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, extent: Extent, created_sequence: u64) {
        self.awaiting_checkpoint.push((extent, created_sequence));
    }

    pub fn is_empty(&self) -> bool {
        self.awaiting_checkpoint.is_empty() && self.pinned.is_empty()
    }

    #[inline]
    pub fn has_pinned(&self) -> bool {
        !self.pinned.is_empty()
    }

    pub fn list_extents(&self) -> impl Iterator<Item = Extent> {
        let awaiting = self.awaiting_checkpoint.iter().map(|(extent, _)| *extent);
        awaiting.chain(self.pinned.iter().map(|(extent, _)| *extent))
    }

    /// Frees what no reader needs, once the superblock names a `checkpoint` with none of the pages.
    pub fn release_after_checkpoint(
        &mut self,
        checkpoint: u64,
        files: &StoreFiles,
        free_list: &mut FreeList,
    ) -> Result<()> {
        let retired = self.awaiting_checkpoint.drain(..);
        self.pinned.extend(retired.map(|(extent, created)| (extent, created..checkpoint)));
        (self.known_pins, self.retry_interval, self.transactions_since_search) = (None, 1, 0);
        if self.unknown_pins.is_none() {
            let pins = list_pinned_checkpoints(files)?.into_iter();
            self.unknown_pins = Some(pins.filter(|pin| pin.start > checkpoint).collect());
        }
        self.release_unpinned(files, free_list)
    }

    /// Called before each transaction. A busy reader leaves a checkpoint just after it is replaced,
    /// so the interval between searches starts short, and doubles.
    pub fn retry_release(&mut self, files: &StoreFiles, free_list: &mut FreeList) -> Result<()> {
        self.transactions_since_search += 1;
        if self.transactions_since_search < self.retry_interval {
            return Ok(());
        }
        self.transactions_since_search = 0;
        self.retry_interval = MAX_RETRY_INTERVAL.min(2 * self.retry_interval);
        self.release_unpinned(files, free_list)
    }

    fn release_unpinned(&mut self, files: &StoreFiles, free_list: &mut FreeList) -> Result<()> {
        let pins = list_pinned_checkpoints(files)?;
        let unknown_pins = self.unknown_pins.get_or_insert_default();
        unknown_pins.retain(|pin| pins.contains(pin));
        if !unknown_pins.is_empty()
            || self.known_pins.as_ref() == Some(&pins)
            || files.has_outside_readers()?
        {
            return Ok(());
        }
        let is_pinned = |checkpoints: &Range<u64>| {
            let index = pins.partition_point(|pin| pin.end <= checkpoints.start);
            pins.get(index).is_some_and(|pin| pin.start < checkpoints.end)
        };
        let released = self.pinned.extract_if(.., |(_, checkpoints)| !is_pinned(checkpoints));
        for extent in coalesce_extents(released.map(|(extent, _)| extent).collect()) {
            free_list.merge(extent);
        }
        self.known_pins = Some(pins);
        Ok(())
    }
}
