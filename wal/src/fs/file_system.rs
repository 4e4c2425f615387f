//! The interface between the database and its disk, which a simulated disk can stand in for.
//!
//! Nothing is durable until it is synced: a file's bytes and length by [`File::sync`], and its
//! name by [`FileSystem::sync_directory`].

use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapRaw;

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// For reading. The file must exist.
    Read,
    /// For reading and writing. The file must exist.
    Write,
    /// For reading and writing. A missing file is created, and an existing one is kept whole.
    Create,
}

/// The operations on names of files and directories.
///
/// # Safety
///
/// The engine borrows slices from mappings, so every [`File`] that `open` returns must guarantee:
///
/// - A mapping is readable below every length that [`File::size`] has returned, and below the end
///   of every successful [`File::write_at`] or [`File::set_size`], until the file is truncated.
/// - Mapped bytes change only through a `write_at` or `set_size` that covers them.
/// - The locks exclude each other as `flock` locks do, and [`File::find_locked_slots`] reports
///   a range that has a locked slot.
///
/// Safe code therefore cannot supply a file system:
///
/// ```compile_fail,E0200
/// # use std::{io::Result, path::Path};
/// # use cladedb_wal::{Access, File, FileSystem};
/// struct Untrusted;
///
/// impl FileSystem for Untrusted {
/// #   fn open(&self, _: &Path, _: Access) -> Result<Box<dyn File>> { unimplemented!() }
/// #   fn exists(&self, _: &Path) -> Result<bool> { unimplemented!() }
/// #   fn create_directory(&self, _: &Path) -> Result<()> { unimplemented!() }
/// #   fn sync_directory(&self, _: &Path) -> Result<()> { unimplemented!() }
/// #   fn rename(&self, _: &Path, _: &Path) -> Result<()> { unimplemented!() }
/// #   fn remove(&self, _: &Path) -> Result<()> { unimplemented!() }
/// }
/// ```
#[allow(unsafe_code)]
pub unsafe trait FileSystem: Send + Sync {
    /// Opens a file. With [`Access::Read`] it also opens a directory, for locking.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;

    /// Whether a file or directory has this name.
    fn exists(&self, path: &Path) -> io::Result<bool>;

    /// Creates one directory, whose parent exists.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    /// As [`create_directory`](Self::create_directory), with permissions no wider than those of
    /// the directory `source`.
    fn create_restricted_directory(&self, path: &Path, _source: &Path) -> io::Result<()> {
        self.create_directory(path)
    }

    /// Creates an empty file, unless `path` exists, that only users with access to the file
    /// `source` can access.
    fn create_restricted_file(&self, path: &Path, _source: &Path) -> io::Result<()> {
        self.open(path, Access::Create).map(drop)
    }

    /// Makes the names in a directory durable.
    fn sync_directory(&self, path: &Path) -> io::Result<()>;

    /// Renames a file, replacing any other of the new name in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file's name.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Gives a file the permissions of another, where files have any, and its owner if allowed.
    fn copy_permissions(&self, _from: &Path, _to: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// An open file.
pub trait File: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// A value that changes when the file gains or loses a name, and possibly at other times. It is
    /// `None` if the file has no name, or the file system cannot tell.
    fn get_name_stamp(&self) -> io::Result<Option<u128>> {
        Ok(None)
    }

    /// Cuts the file, or extends it with zeros.
    fn set_size(&self, size: u64) -> io::Result<()>;

    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Writes all of `bytes` at `offset`. After a failure any part of them may have been written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;

    /// Makes the bytes and the length durable.
    fn sync(&self) -> io::Result<()>;

    /// A hint that a range will soon be synced, so that the disk can begin. It fails only if
    /// the device reports a write error.
    fn start_writeback(&self, _offset: u64, _length: u64) -> io::Result<()> {
        Ok(())
    }

    /// Maps the first `length` bytes, which may reach past the end. The mapping shows every later
    /// write, and must stay readable wherever the file has bytes.
    fn map(&self, length: usize) -> io::Result<MmapRaw>;

    /// Takes the file's lock alone, or returns `false` if another handle holds it.
    fn try_lock(&self) -> io::Result<bool>;

    /// Takes a share of the file's lock, waiting while another handle holds it alone.
    fn lock_shared(&self) -> io::Result<()>;

    /// Releases this handle's lock.
    fn unlock(&self) -> io::Result<()>;

    /// Takes a shared lock on the number `slot`, which is below 2^63. It needs no write access, and
    /// ends with the handle or the process. A handle holds at most one slot, and then no other lock.
    ///
    /// The default locks every slot at once.
    fn lock_slot(&self, _slot: u64) -> io::Result<()> {
        self.lock_shared()
    }

    /// `false` for the default methods, whose search for locked slots releases this handle's lock.
    fn has_distinct_slots(&self) -> bool {
        false
    }

    /// Releases the lock of [`lock_slot`](Self::lock_slot).
    fn unlock_slot(&self, _slot: u64) -> io::Result<()> {
        self.unlock()
    }

    /// Returns any part of the non-empty range `slots` that another handle has locked.
    fn find_locked_slots(&self, slots: Range<u64>) -> io::Result<Option<Range<u64>>> {
        if self.try_lock()? { self.unlock().map(|()| None) } else { Ok(Some(slots)) }
    }
}
