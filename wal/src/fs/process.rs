//! Distinguishes a process from its forked children without a system call, so that every read can
//! afford the check.

#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Written only in a new child process, so its cache line is never contended.
#[repr(align(128))]
struct ForkCount(AtomicU32);

static FORK_COUNT: ForkCount = ForkCount(AtomicU32::new(0));

extern "C" fn increment_fork_count() {
    FORK_COUNT.0.fetch_add(1, Relaxed);
}

/// Identifies the process that created a value, among the children that inherit the value.
#[derive(Clone, Copy, Debug)]
pub struct ForkGeneration(u32);

impl ForkGeneration {
    /// A generation that no process reaches.
    pub const NEVER_CURRENT: Self = Self(u32::MAX);

    /// The generation of the calling process.
    #[inline]
    pub fn get_current() -> Self {
        static REGISTRATION: Once = Once::new();
        REGISTRATION.call_once(|| {
            // SAFETY: the handler only increments an atomic, which is async-signal-safe.
            let status = unsafe { libc::pthread_atfork(None, None, Some(increment_fork_count)) };
            assert_eq!(status, 0, "pthread_atfork failed to allocate memory");
        });
        Self(FORK_COUNT.0.load(Relaxed))
    }

    /// The counter that each `fork` increments in the child, once a generation has been created.
    #[inline]
    pub fn get_fork_count() -> &'static AtomicU32 {
        &FORK_COUNT.0
    }

    /// `false` in a child that was forked after this value was created.
    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.0 == FORK_COUNT.0.load(Relaxed)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::ForkGeneration;

    #[test]
    fn generation_is_not_current_in_forked_child() {
        let (generation, mut status) = (ForkGeneration::get_current(), 0);
        // SAFETY: the child only reads an atomic and exits, and `status` outlives the wait.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(if generation.is_current() { 1 } else { 7 }),
                child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
            }
        }
        assert_eq!((libc::WEXITSTATUS(status), generation.is_current()), (7, true));
    }
}
