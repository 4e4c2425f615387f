//! Group commit: commits wait here between their append and their publication.
//!
//! Commits are published in order, and one that asked for a sync only after a sync that began
//! after its append. One waiter at a time syncs for all. A failed sync is never retried, because
//! the kernel may have dropped the data and would report success the second time.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::sync::{Condvar, Mutex, MutexGuard};
use crate::error::{Error, Result};

/// About what it takes a committer to wake and come back with its next commit.
const RETURN_TIME: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 50 });

/// The commits that are appended but not yet published. `T` is what a commit publishes.
pub struct CommitQueue<T> {
    queue: Mutex<QueueState<T>>,
    /// The waiters for even rounds of syncing and for odd ones, so that a round wakes its own.
    rounds: [Condvar; 2],
}

struct QueueState<T> {
    waiting: VecDeque<PendingCommit<T>>,
    published: u64,
    synced: u64,
    /// The last commit that the sync under way covers, if there is one.
    syncing: Option<u64>,
    /// The number of syncs that have ended.
    round: usize,
    /// How many committers the last sync saw. As many are likely to be back soon.
    last_group_size: usize,
    last_sync_time: Duration,
    failure: Option<String>,
}

struct PendingCommit<T> {
    sequence: u64,
    needs_sync: bool,
    item: T,
}

impl<T> QueueState<T> {
    fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(Error::Stopped(cause.clone())))
    }

    /// Publishes the newest commit that is ready, which stands for all before it.
    fn publish_ready(&mut self, publish: impl FnOnce(T)) {
        let synced = self.synced;
        let mut newest = None;
        while let Some(ready) = self.waiting.pop_front_if(|w| !w.needs_sync || w.sequence <= synced)
        {
            newest = Some(ready);
        }
        if let Some(ready) = newest {
            self.published = ready.sequence;
            publish(ready.item);
        }
    }
}

impl<T> CommitQueue<T> {
    /// A queue in which everything up to `sequence` is durable and published.
    pub fn new(sequence: u64) -> Self {
        let queue = QueueState {
            waiting: VecDeque::new(),
            published: sequence,
            synced: sequence,
            syncing: None,
            round: 0,
            last_group_size: 1,
            last_sync_time: Duration::ZERO,
            failure: None,
        };
        Self { queue: Mutex::new(queue), rounds: Default::default() }
    }

    /// The last commit known to be durable, or an error if writing has stopped.
    pub fn synced(&self) -> Result<u64> {
        let queue = self.queue.lock();
        queue.check().map(|()| queue.synced)
    }

    /// Stops all writing for good, and fails the commits that no sync is under way for.
    pub fn stop(&self, cause: String) {
        self.queue.lock().failure.get_or_insert(cause);
        self.rounds.iter().for_each(Condvar::notify_all);
    }

    /// Adds a commit whose record has been appended. Callers must come in sequence order.
    pub fn push(&self, sequence: u64, needs_sync: bool, item: T, publish: impl FnOnce(T)) {
        let mut queue = self.queue.lock();
        queue.waiting.push_back(PendingCommit { sequence, needs_sync, item });
        queue.publish_ready(publish);
    }

    /// Returns once the pushed commit `sequence` is published, syncing the log if no one else is.
    /// `sync` receives the sequence number of the last commit that it covers.
    ///
    /// With `allow_commit_delay`, a slow sync is delayed for at most the time that one takes, while
    /// fewer committers are waiting than last time. A quick one begins at once, and the others make
    /// their commits meanwhile. A lone committer never delays.
    pub fn wait(
        &self,
        sequence: u64,
        mut allow_commit_delay: bool,
        sync: impl FnOnce(u64) -> Result<()>,
        publish: impl FnOnce(T),
    ) -> Result<()> {
        let mut queue = self.queue.lock();
        while queue.published < sequence {
            if let Some(covered) = queue.syncing {
                let round = queue.round + usize::from(sequence > covered);
                queue = self.rounds[round % 2].wait(queue, None);
                continue;
            }
            queue.check()?;
            let is_slow = queue.last_sync_time >= RETURN_TIME * queue.last_group_size as u32;
            if !(allow_commit_delay && is_slow) || queue.waiting.len() >= queue.last_group_size {
                return self.lead_sync(queue, sync, publish);
            }
            allow_commit_delay = false;
            let (timeout, round) = (queue.last_sync_time, queue.round);
            queue = self.rounds[round % 2].wait(queue, Some(timeout));
        }
        Ok(())
    }

    fn lead_sync(
        &self,
        mut queue: MutexGuard<'_, QueueState<T>>,
        sync: impl FnOnce(u64) -> Result<()>,
        publish: impl FnOnce(T),
    ) -> Result<()> {
        let covered = queue.waiting.back().map_or(queue.synced, |last| last.sequence);
        queue.syncing = Some(covered);
        drop(queue);
        let started = Instant::now();
        // A panic must not leave the others waiting for ever.
        let outcome = catch_unwind(AssertUnwindSafe(|| sync(covered)))
            .unwrap_or_else(|_| Err(Error::Stopped("a sync panicked".into())));
        let mut queue = self.queue.lock();
        let round = queue.round;
        (queue.syncing, queue.round) = (None, round.wrapping_add(1));
        match &outcome {
            Ok(()) => {
                (queue.last_group_size, queue.last_sync_time) =
                    (queue.waiting.len(), started.elapsed());
                queue.synced = covered;
                queue.publish_ready(publish);
            }
            Err(error) => drop(queue.failure.get_or_insert(error.to_string())),
        }
        // The next round needs only its leader, unless some of its waiters are complete or failed.
        let is_plain = queue.failure.is_none() && queue.published <= covered;
        drop(queue);
        let (ended, next) = (&self.rounds[round % 2], &self.rounds[1 - round % 2]);
        if is_plain {
            next.notify_one()
        } else {
            next.notify_all()
        }
        ended.notify_all();
        outcome
    }
}
