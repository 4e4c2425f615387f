//! Passes the progress and the result of a background job to the thread that started it.
//!
//! The result passes through a mutex, so the job's reads and writes happen before whatever the
//! receiver does next, such as reusing the job's pages.

use std::time::Duration;

use super::sync::{Condvar, Mutex};

struct JobState<T> {
    progress: f64,
    result: Option<T>,
}

/// The state that one job shares with one waiter. `T` is the job's result.
pub struct JobMonitor<T> {
    state: Mutex<JobState<T>>,
    changed: Condvar,
}

impl<T> Default for JobMonitor<T> {
    fn default() -> Self {
        let state = JobState { progress: 0.0, result: None };
        Self { state: Mutex::new(state), changed: Condvar::default() }
    }
}

impl<T> JobMonitor<T> {
    /// Reports the finished fraction of the job.
    pub fn report_progress(&self, progress: f64) {
        self.state.lock().progress = progress;
        self.changed.notify_one();
    }

    /// Ends the job.
    pub fn set_result(&self, result: T) {
        self.state.lock().result = Some(result);
        self.changed.notify_one();
    }

    /// Waits for the end of the job.
    pub fn wait_for_result(&self) -> T {
        let mut state = self.state.lock();
        loop {
            match state.result.take() {
                Some(result) => return result,
                None => state = self.changed.wait(state, None),
            }
        }
    }

    /// Returns the result if the job has ended. If its progress is below `min_progress`, first
    /// waits for its next report, for at most `timeout`.
    pub fn poll_result(&self, min_progress: f64, timeout: Duration) -> Option<T> {
        let mut state = self.state.lock();
        if state.result.is_none() && state.progress < min_progress {
            state = self.changed.wait(state, Some(timeout));
        }
        state.result.take()
    }
}
