//! The mutex of the single writer, with eventual fairness.
//!
//! An unfair mutex lets a thread that commits in a loop starve the others, and a strictly fair one
//! costs a context switch for each transaction. This one is released unfairly until
//! [`HANDOFF_INTERVAL`] has elapsed since a waiter last acquired it, and is then handed directly to
//! the first parked thread. Without contention it does not read the clock.

use std::mem::DropGuard;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

/// How long running threads may reacquire the lock ahead of parked ones.
const HANDOFF_INTERVAL: Duration = Duration::from_micros(500);

pub(in crate::store) struct WriterLock<T> {
    mutex: Mutex<LockedValue<T>>,
    /// The number of threads in `lock_contended`. A stale value only delays one handoff.
    waiter_count: AtomicUsize,
}

struct LockedValue<T> {
    value: T,
    handoff_deadline: Instant,
}

struct AcquiredLock<'a, T> {
    state: MutexGuard<'a, LockedValue<T>>,
    waiter_count: &'a AtomicUsize,
}

pub(in crate::store) struct WriterLockGuard<'a, T>(
    DropGuard<AcquiredLock<'a, T>, fn(AcquiredLock<'a, T>)>,
);

impl<T> WriterLock<T> {
    pub fn new(value: T) -> Self {
        let state = LockedValue { value, handoff_deadline: Instant::now() };
        Self { mutex: Mutex::new(state), waiter_count: AtomicUsize::new(0) }
    }

    /// Acquires the lock, however long that takes.
    #[inline]
    pub fn lock(&self) -> WriterLockGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| {
            self.lock_contended(|mutex| Some(mutex.lock())).expect("Mutex::lock has no timeout")
        })
    }

    /// Acquires the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<WriterLockGuard<'_, T>> {
        self.mutex.try_lock().map(|state| self.make_guard(state))
    }

    /// Acquires the lock, or returns `None` once `timeout` has elapsed.
    pub fn try_lock_for(&self, timeout: Duration) -> Option<WriterLockGuard<'_, T>> {
        self.try_lock().or_else(|| self.lock_contended(|mutex| mutex.try_lock_for(timeout)))
    }

    #[cold]
    fn lock_contended<'a>(
        &'a self,
        acquire: impl FnOnce(&'a Mutex<LockedValue<T>>) -> Option<MutexGuard<'a, LockedValue<T>>>,
    ) -> Option<WriterLockGuard<'a, T>> {
        self.waiter_count.fetch_add(1, Relaxed);
        let state = acquire(&self.mutex);
        self.waiter_count.fetch_sub(1, Relaxed);
        let mut state = state?;
        state.handoff_deadline = Instant::now() + HANDOFF_INTERVAL;
        Some(self.make_guard(state))
    }

    #[inline]
    fn make_guard<'a>(&'a self, state: MutexGuard<'a, LockedValue<T>>) -> WriterLockGuard<'a, T> {
        let held = AcquiredLock { state, waiter_count: &self.waiter_count };
        WriterLockGuard(DropGuard::new(held, release_lock))
    }
}

#[inline]
fn release_lock<T>(held: AcquiredLock<'_, T>) {
    if held.waiter_count.load(Relaxed) > 0 && Instant::now() >= held.state.handoff_deadline {
        MutexGuard::unlock_fair(held.state);
    }
}

impl<T> Deref for WriterLockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.state.value
    }
}

impl<T> DerefMut for WriterLockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.state.value
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// With an unfair release the holder reacquires the lock before the parked thread wakes.
    #[test]
    fn release_hands_lock_to_parked_waiter() {
        for _ in 0..5 {
            let lock = WriterLock::new(false);
            thread::scope(|scope| {
                let mut has_waiter_run = lock.lock();
                scope.spawn(|| *lock.lock() = true);
                while lock.waiter_count.load(Relaxed) == 0 {
                    thread::yield_now();
                }
                // Parking is not observable, so a slow waiter gets several opportunities.
                for _ in 0..20 {
                    thread::sleep(Duration::from_millis(20));
                    drop(has_waiter_run);
                    has_waiter_run = lock.lock();
                    if *has_waiter_run {
                        return;
                    }
                }
                panic!("the waiter did not acquire the lock in 20 releases");
            });
        }
    }

    #[test]
    fn timeout_unregisters_waiter() {
        let lock = WriterLock::new(());
        let guard = lock.lock();
        assert!(lock.try_lock_for(Duration::from_millis(1)).is_none());
        assert_eq!(lock.waiter_count.load(Relaxed), 0);
        drop(guard);
        assert!(lock.try_lock_for(Duration::MAX).is_some());
    }
}
