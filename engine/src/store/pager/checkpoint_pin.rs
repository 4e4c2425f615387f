//! The locks by which a reader in another process keeps the pages of one checkpoint from reuse.
//!
//! A reader takes a shared lock on the slot of the data file that has the checkpoint's page sequence
//! number, and then confirms that the superblock still names that checkpoint. The writer looks for
//! locks after it has replaced the superblock. So one of them always notices the other. The lock
//! needs no write access, and the kernel drops it when the process dies.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::files::StoreFiles;
use crate::store::error::Result;
use crate::store::format::meta::Superblock;
use crate::store::format::page::MAX_SEQUENCE;

/// The lock slot of page sequence number 0. `files.rs` uses the slots below it.
const FIRST_PIN_SLOT: u64 = 1 << 8;

/// The lock of one checkpoint, which is held while it has a [`CheckpointPin`].
pub struct CheckpointLock {
    /// No other `CheckpointLock` may use these handles, because the kernel does not count locks.
    pub files: Arc<StoreFiles>,
    slot: u64,
    /// A writer of format 1 looks only at the lock of the log.
    needs_log_lock: bool,
    pin_count: Mutex<usize>,
}

impl CheckpointLock {
    pub fn new(files: Arc<StoreFiles>, superblock: &Superblock) -> Arc<Self> {
        Arc::new(Self {
            files,
            slot: FIRST_PIN_SLOT + superblock.page_sequence,
            needs_log_lock: superblock.identity.version == 1,
            pin_count: Mutex::new(0),
        })
    }

    pub fn acquire_pin(self: &Arc<Self>) -> Result<CheckpointPin> {
        let mut pin_count = self.pin_count.lock();
        *pin_count += 1;
        let result = if *pin_count == 1 { self.lock_files() } else { Ok(()) };
        if result.is_err() {
            *pin_count = 0;
            self.unlock_files();
        }
        result.map(|()| CheckpointPin(Arc::clone(self)))
    }

    fn lock_files(&self) -> Result<()> {
        self.files.data.run(|file| file.lock_slot(self.slot))?;
        if self.needs_log_lock {
            self.files.get_log()?.run(|file| file.lock_shared())?;
        }
        Ok(())
    }

    /// After a failure the locks last until the files are closed, which only costs space.
    fn unlock_files(&self) {
        let _ = self.files.data.file().unlock_slot(self.slot);
        if self.needs_log_lock
            && let Ok(log) = self.files.get_log()
        {
            let _ = log.file().unlock();
        }
    }
}

pub struct CheckpointPin(Arc<CheckpointLock>);

impl Drop for CheckpointPin {
    fn drop(&mut self) {
        // A forked child would release its parent's lock.
        if self.0.files.fork_generation.is_current() {
            let mut pin_count = self.0.pin_count.lock();
            *pin_count -= 1;
            if *pin_count == 0 {
                self.0.unlock_files();
            }
        }
    }
}

/// The page sequence numbers of the checkpoints that other handles have pinned, as sorted ranges.
pub fn list_pinned_checkpoints(files: &StoreFiles) -> Result<Vec<Range<u64>>> {
    let (mut checkpoints, mut unsearched) = (Vec::new(), Vec::new());
    unsearched.push(FIRST_PIN_SLOT..FIRST_PIN_SLOT + MAX_SEQUENCE + 1);
    while let Some(slots) = unsearched.pop() {
        if !slots.is_empty()
            && let Some(locked) = files.data.run(|file| file.find_locked_slots(slots.clone()))?
        {
            checkpoints.push(locked.start - FIRST_PIN_SLOT..locked.end - FIRST_PIN_SLOT);
            unsearched.extend([slots.start..locked.start, locked.end..slots.end]);
        }
    }
    checkpoints.sort_unstable_by_key(|range| range.start);
    Ok(checkpoints)
}
