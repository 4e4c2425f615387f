//! The write-ahead log of [cladedb](https://docs.rs/cladedb), and the one file-system interface
//! that all of the database's I/O crosses.
//!
//! A [`LogWriter`] appends checksummed records, a [`LogReader`] reads them back after a crash, and
//! a [`CommitQueue`] lets concurrent committers share one sync. A [`CurrentVersion`] publishes
//! commits to readers, and a [`Reclaimer`] tells when the last of them has released it.
//!
//! This crate serves the engine, and may change in any release. Depend on `cladedb`.

#[cfg(not(unix))]
compile_error!("cladedb needs a Unix system whose mappings stay coherent with pwrite");

mod commit;
mod error;
mod fs;
mod log;
#[cfg(all(test, not(loom)))]
mod tests;

pub use commit::commit_queue::CommitQueue;
pub use commit::current_version::{CurrentVersion, VersionGuard, thread_number};
pub use commit::job_monitor::JobMonitor;
pub use commit::reclaim::{Reclaimer, Unreachable, Versioned};
pub use error::{Error, Result};
pub use fs::file::NamedFile;
pub use fs::file_system::{Access, File, FileSystem};
pub use fs::os::OsFileSystem;
pub use fs::permissions::PermissionLimit;
pub use fs::process::ForkGeneration;
pub use fs::remap::remap_to_file;
#[cfg(any(test, feature = "simulation"))]
pub use fs::simulation;
pub use log::format::{Identity, LogGeneration, LogPosition};
pub use log::reader::LogReader;
pub use log::writer::LogWriter;
