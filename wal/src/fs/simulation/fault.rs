//! The fault model: the operations that can fail, how they fail, and the kinds of crash.

#[cfg(doc)]
use crate::fs::file_system::{File, FileSystem};

/// The operations that a fault can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    /// [`File::write_at`].
    Write,
    /// [`File::set_size`].
    Resize,
    /// [`File::sync`].
    Sync,
    /// [`File::map`].
    Map,
    /// Creating, renaming or removing a name.
    Name,
    /// [`FileSystem::sync_directory`].
    SyncDirectory,
}

/// What goes wrong with an operation. A write that fails has written some first part of its
/// bytes. A sync that fails has made some writes durable, and no later sync saves the others,
/// although they can still be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The process is gone: the operation is left half done, and no later one has any effect.
    Halt,
    /// This operation fails, and later ones work.
    Error,
    /// From now on no file can grow.
    Full,
    /// The operation panics.
    Panic,
}

/// What happens between one process and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CrashKind {
    /// Only the process ends. The page cache stays.
    Kill,
    /// The process ends, and the cache forgets what failed syncs left in it.
    Eviction,
    /// Any part of what was not synced is lost: bytes, lengths and names.
    PowerCut,
    /// All that was not synced is lost.
    TotalPowerCut,
}
