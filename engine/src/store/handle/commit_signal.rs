//! Wakes the threads and tasks that wait for a commit.
//!
//! A waiter calls [`Store::listen_for_commit`], and only then reads the visible sequence number, so
//! it misses no commit. No commit is queued for a waiter, so the writer never waits for one. In a
//! read-only store, a thread polls the files while there are waiters.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, fence};
use std::thread;
use std::time::{Duration, Instant};

use cladedb_index::{Error, Result};
use event_listener::{Event, EventListener};
use parking_lot::Mutex;

use super::Store;

const ACTIVE_POLL_INTERVAL: Duration = Duration::from_micros(250);
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long after a commit the shorter interval is used.
const ACTIVE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct CommitSignal {
    event: Event,
    waiter_count: AtomicUsize,
    has_polling_thread: Mutex<bool>,
}

impl CommitSignal {
    /// Must follow each change of the visible version, and the end of all writing.
    #[inline]
    pub fn notify_waiters(&self) {
        fence(SeqCst);
        if self.waiter_count.load(Relaxed) > 0 {
            self.event.notify(usize::MAX);
        }
    }
}

/// Counts as a waiter until it is dropped.
pub struct WaiterGuard<'a>(&'a CommitSignal);

impl Drop for WaiterGuard<'_> {
    fn drop(&mut self) {
        self.0.waiter_count.fetch_sub(1, Relaxed);
    }
}

impl Store {
    /// The listener completes after the next commit, or earlier, if the guard is still held.
    pub fn listen_for_commit(self: &Arc<Self>) -> Result<(EventListener, WaiterGuard<'_>)> {
        if !self.fork_generation.is_current() {
            return Err(Error::ForkedProcess);
        }
        let signal = &self.commit_signal;
        signal.waiter_count.fetch_add(1, Relaxed);
        let registration = (signal.event.listen(), WaiterGuard(signal));
        fence(SeqCst);
        if self.follower.is_some() {
            let mut has_polling_thread = signal.has_polling_thread.lock();
            if !*has_polling_thread {
                let store = Arc::clone(self);
                let builder = thread::Builder::new().name("cladedb-watch".into());
                let spawned = builder.spawn(move || store.poll_for_commits());
                spawned.map_err(|source| Error::Io { path: self.directory.clone(), source })?;
                *has_polling_thread = true;
            }
        }
        Ok(registration)
    }

    /// The sequence number of the latest commit that a snapshot sees.
    pub fn get_visible_sequence(&self) -> Result<u64> {
        let snapshot = self.snapshot();
        snapshot.tables()?;
        Ok(snapshot.0.sequence)
    }

    /// Fails if the store was closed or a write has failed, so that no commit can follow.
    pub fn check_commit_possible(&self) -> Result<()> {
        Ok(self.check_running().map(drop)?)
    }

    fn poll_for_commits(&self) {
        let signal = &self.commit_signal;
        let (mut last_sequence, mut last_change_time) = (None, Instant::now());
        loop {
            let is_active = last_change_time.elapsed() < ACTIVE_PERIOD;
            thread::sleep(if is_active { ACTIVE_POLL_INTERVAL } else { IDLE_POLL_INTERVAL });
            let mut has_polling_thread = signal.has_polling_thread.lock();
            if signal.waiter_count.load(Relaxed) == 0 {
                *has_polling_thread = false;
                return;
            }
            drop(has_polling_thread);
            // After an error, each waiter repeats the read and reports its own.
            let sequence = self.get_visible_sequence().ok();
            if sequence.is_none() || sequence != last_sequence {
                (last_sequence, last_change_time) = (sequence, Instant::now());
                signal.notify_waiters();
            }
        }
    }
}
