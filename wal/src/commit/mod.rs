//! Group commit, publication of versions, and reclamation of their pages.

pub(crate) mod commit_queue;
pub(crate) mod current_version;
pub(crate) mod job_monitor;
#[cfg(all(test, loom))]
pub(crate) mod models;
pub(crate) mod reclaim;
pub(crate) mod sync;
