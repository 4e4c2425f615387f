//! A seeded disk in memory that fails in every way that the database claims to survive.
//!
//! Each file has a page cache, which reads and mappings see, and durable contents, which are all
//! that is sure to outlast a power cut. `docs/testing.md` gives the fault model: [`Fault`] is what
//! can go wrong with one operation, and [`CrashKind`] what becomes of everything unsynced.

mod contents;
mod disk;
mod fault;
mod handle;
mod inode;
mod names;
mod state;

pub use disk::SimulatedDisk;
pub use fault::{CrashKind, Fault, Operation};
