//! Shrinks the data file of an open store, in short transactions between those of other writers.

use std::mem::DropGuard;
use std::time::Duration;

use super::{Store, StoreTransaction};
use crate::store::format::page::PAGE_BYTES;

/// The most that one transaction relocates.
const STEP_BYTES: usize = 16 << 20;

/// How long a step waits for older snapshots, which keep the relocated pages in use.
const SNAPSHOT_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_SNAPSHOT_POLLS: usize = 100;

impl Store {
    /// Moves pages from the end of the data file to its free pages, and truncates it.
    pub fn shrink(&self) -> cladedb_index::Result<()> {
        let max_step_count = {
            let mut transaction = self.begin_at_checkpoint()?;
            let state = &mut *transaction.state;
            // Other writers must not refill the end of the file meanwhile.
            state.page_writer.free_list.set_prefers_lowest_pages(true);
            let step_pages = STEP_BYTES.min(state.limits.committed_dirty_bytes) / PAGE_BYTES;
            state.page_writer.free_list.count_free_pages() as usize / step_pages.max(1) + 3
        };
        let _restore_allocation = DropGuard::new((), |()| {
            if let Ok(mut state) = self.lock_writer() {
                state.page_writer.free_list.set_prefers_lowest_pages(false);
            }
        });
        for _ in 0..max_step_count {
            let mut transaction = self.begin_at_checkpoint()?;
            if !transaction.state.relocate_tail_pages(STEP_BYTES)? {
                break;
            }
            self.commit_by_checkpoint(&mut transaction.state)?;
            self.wait_for_older_snapshots(transaction)?;
        }
        let mut transaction = self.begin_at_checkpoint()?;
        if let Some(version) = self.stop_on_failure(|| transaction.state.trim_file_end())? {
            self.enqueue(version, false);
        }
        self.wait_for_older_snapshots(transaction)?;
        let mut transaction = self.begin_at_checkpoint()?;
        Ok(self.stop_on_failure(|| transaction.state.truncate_log())?)
    }

    /// Begins a transaction after a checkpoint of every commit, with all unused pages released.
    pub(super) fn begin_at_checkpoint(&self) -> cladedb_index::Result<StoreTransaction<'_>> {
        let mut transaction = self.begin()?;
        self.checkpoint_if_stale(&mut transaction.state)?;
        self.stop_on_failure(|| transaction.state.release_checkpointed_extents())?;
        Ok(transaction)
    }

    /// Ends `transaction`, and waits briefly until no version before the newest one is held.
    fn wait_for_older_snapshots(
        &self,
        transaction: StoreTransaction<'_>,
    ) -> cladedb_index::Result<()> {
        let page_sequence = transaction.state.versions.newest().page_sequence;
        drop(transaction);
        for _ in 0..MAX_SNAPSHOT_POLLS {
            // The first pause also lets waiting writers in.
            std::thread::sleep(SNAPSHOT_POLL_INTERVAL);
            let mut state = self.lock_writer()?;
            state.reclaim(true);
            if state.versions.get_oldest().page_sequence >= page_sequence {
                break;
            }
        }
        Ok(())
    }
}
