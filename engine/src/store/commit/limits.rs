//! The thresholds that the memory budget sets for spills, log records and checkpoints.

use crate::store::format::codec;
use crate::store::pager::flush::BATCH_BYTES;

/// How the memory budget is divided.
#[derive(Clone, Copy)]
pub struct MemoryLimits {
    /// The frames of committed pages, past which a checkpoint starts.
    pub committed_dirty_bytes: usize,
    /// The frames of one transaction, past which it spills.
    pub transaction_dirty_bytes: usize,
    /// All frames, past which the oldest move to temporary files. Only snapshots retain so many.
    pub frame_heap_bytes: usize,
    /// A log segment, past which a checkpoint starts. This bounds the time that recovery takes.
    pub log_bytes: u64,
    /// One transaction's log record.
    pub record_bytes: usize,
    /// The pages that are handed over to be written at a time.
    pub batch_bytes: usize,
}

impl MemoryLimits {
    pub fn from_budget(memory_budget: usize) -> Self {
        Self {
            committed_dirty_bytes: memory_budget / 2,
            transaction_dirty_bytes: memory_budget / 4,
            frame_heap_bytes: memory_budget,
            log_bytes: (memory_budget as u64 / 4).min(64 << 20),
            record_bytes: (memory_budget / 32).min(codec::MAX_LOGGED_BYTES / 2),
            batch_bytes: (memory_budget / 16).min(BATCH_BYTES),
        }
    }

    /// The log that commits may append while a checkpoint is running.
    pub fn get_log_allowance(&self) -> u64 {
        (self.log_bytes / 2).max(1)
    }

    /// The frames that commits may add while a checkpoint is running.
    pub fn get_dirty_allowance(&self) -> usize {
        (self.committed_dirty_bytes / 2).max(1)
    }

    /// Whether checkpoints get a thread. Under a smaller budget they are short, so committers run
    /// their steps, which also makes a simulation deterministic.
    pub fn has_checkpoint_thread(&self) -> bool {
        self.batch_bytes == BATCH_BYTES
    }
}
