//! The visible version, and the guards through which readers hold it.
//!
//! Taking a guard finds the version and pins it in one step, under locks that are held for a few
//! instructions and never across a commit's work. Each thread has a shard with a guard of its own
//! to clone, so readers write to no cache line that they share.

use std::ops::Deref;

use crossbeam_utils::CachePadded;

use super::sync::atomic::{AtomicU64, Ordering};
use super::sync::{Arc, Mutex};

const SHARDS: usize = if cfg!(loom) { 1 } else { 32 };

struct PinnedVersion<T> {
    version: Arc<T>,
    generation: u64,
    /// Keeps the reference counts of two guards apart, at less cost than an aligned allocation.
    _padding: [u64; 12],
}

/// Keeps a version and its pages alive.
pub struct VersionGuard<T>(Arc<PinnedVersion<T>>);

impl<T> Clone for VersionGuard<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for VersionGuard<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.version
    }
}

type Shard<T> = Mutex<Option<VersionGuard<T>>>;

struct CurrentState<T> {
    version: Arc<T>,
    /// A bit for each shard that may hold a guard.
    shards_in_use: u32,
}

/// The version that readers see.
pub struct CurrentVersion<T> {
    current: Mutex<CurrentState<T>>,
    /// Changes under the lock of `current`. A guard of an earlier generation is not handed out
    /// again, so no reader sees an older version than one that another has seen.
    generation: AtomicU64,
    shards: Box<[CachePadded<Shard<T>>]>,
}

impl<T> CurrentVersion<T> {
    /// Makes `version` the first.
    pub fn new(version: Arc<T>) -> Self {
        Self {
            current: Mutex::new(CurrentState { version, shards_in_use: 0 }),
            generation: AtomicU64::new(0),
            shards: (0..SHARDS).map(|_| CachePadded::new(Mutex::new(None))).collect(),
        }
    }

    /// Holds the visible version.
    #[inline]
    pub fn pin_version(&self) -> VersionGuard<T> {
        let index = thread_number() % SHARDS;
        let mut shard = self.shards[index].lock();
        let generation = self.generation.load(Ordering::Acquire);
        if let Some(guard) = shard.as_ref().filter(|guard| guard.0.generation == generation) {
            return guard.clone();
        }
        let mut current = self.current.lock();
        current.shards_in_use |= 1 << index;
        let (version, generation) =
            (current.version.clone(), self.generation.load(Ordering::Relaxed));
        drop(current);
        shard
            .insert(VersionGuard(Arc::new(PinnedVersion {
                version,
                generation,
                _padding: [0; 12],
            })))
            .clone()
    }

    /// Makes `version` the visible one.
    pub fn publish(&self, version: Arc<T>) {
        let mut current = self.current.lock();
        self.generation.fetch_add(1, Ordering::Release);
        let old = std::mem::replace(&mut *current, CurrentState { version, shards_in_use: 0 });
        drop(current);
        // An idle thread's guard would keep the old version's pages from reuse.
        let mut shards = old.shards_in_use;
        while shards != 0 {
            *self.shards[shards.trailing_zeros() as usize].lock() = None;
            shards &= shards - 1;
        }
    }
}

/// A number, never 0, that no other thread of this process has had.
#[inline]
pub fn thread_number() -> usize {
    use std::sync::atomic::AtomicUsize;
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    NUMBER.with(|number| *number)
}
