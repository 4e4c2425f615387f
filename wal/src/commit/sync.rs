//! The locks and atomics of the commit path, which are loom's under `cfg(loom)`, so that its
//! models run the real code.

#[cfg(not(loom))]
pub use real::*;

#[cfg(loom)]
pub use modelled::*;

#[cfg(not(loom))]
mod real {
    pub use std::sync::{Arc, atomic};
    use std::time::Duration;

    pub use parking_lot::{Mutex, MutexGuard};

    /// A condition variable that passes the guard by value, as loom's does.
    #[derive(Default)]
    pub struct Condvar(parking_lot::Condvar);

    impl Condvar {
        /// Waits for a notification, or until `timeout` has passed.
        pub fn wait<'a, T>(
            &self,
            mut guard: MutexGuard<'a, T>,
            timeout: Option<Duration>,
        ) -> MutexGuard<'a, T> {
            match timeout {
                Some(timeout) => drop(self.0.wait_for(&mut guard, timeout)),
                None => self.0.wait(&mut guard),
            }
            guard
        }

        /// Wakes a waiter.
        pub fn notify_one(&self) {
            self.0.notify_one();
        }

        /// Wakes every waiter.
        pub fn notify_all(&self) {
            self.0.notify_all();
        }
    }
}

#[cfg(loom)]
mod modelled {
    use std::sync::PoisonError;
    use std::time::Duration;

    pub use loom::sync::{Arc, MutexGuard, atomic};

    /// A mutex that is never poisoned, like parking_lot's.
    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        /// Guards `value`.
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        /// Waits for the lock.
        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }
    }

    /// A condition variable whose timeouts expire at once, because loom has no clock.
    #[derive(Default)]
    pub struct Condvar(loom::sync::Condvar);

    impl Condvar {
        /// Waits for a notification, unless there is a timeout.
        pub fn wait<'a, T>(
            &self,
            guard: MutexGuard<'a, T>,
            timeout: Option<Duration>,
        ) -> MutexGuard<'a, T> {
            match timeout {
                Some(_) => guard,
                None => self.0.wait(guard).unwrap_or_else(PoisonError::into_inner),
            }
        }

        /// Wakes a waiter.
        pub fn notify_one(&self) {
            self.0.notify_one();
        }

        /// Wakes every waiter.
        pub fn notify_all(&self) {
            self.0.notify_all();
        }
    }
}
