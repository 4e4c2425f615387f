//! The operating system's own file system.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt, chown};
use std::path::Path;

use memmap2::{MmapOptions, MmapRaw};

use super::file_system::{Access, File, FileSystem};
use super::permissions::PermissionLimit;
use super::permissions::restrict_for_other_group;

/// Real files, through `pread`, `pwrite`, `fdatasync`, `mmap` and `flock`.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFileSystem;

// SAFETY: `pwrite`, a shared `mmap` and `flock` give these guarantees, under the assumptions of
// `docs/guarantees.md`.
#[allow(unsafe_code)]
unsafe impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let mut options = fs::File::options();
        options.read(true).write(access != Access::Read).create(access == Access::Create);
        Ok(Box::new(OsFile(options.open(path)?)))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        path.try_exists()
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn create_restricted_directory(&self, path: &Path, source: &Path) -> io::Result<()> {
        let source_mode = source.metadata().map_or(0, |metadata| metadata.mode());
        fs::DirBuilder::new().mode(0o700 | (source_mode & 0o077)).create(path)
    }

    fn create_restricted_file(&self, path: &Path, source: &Path) -> io::Result<()> {
        match PermissionLimit::from_source_file(source).create_file(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result.map(drop),
        }
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        let source = fs::metadata(from)?;
        // Any member may give a file to a group, but only root may give it to another user.
        let _ = chown(to, None, Some(source.gid()));
        let _ = chown(to, Some(source.uid()), None);
        let is_same_group = fs::metadata(to)?.gid() == source.gid();
        let mode =
            if is_same_group { source.mode() } else { restrict_for_other_group(source.mode()) };
        fs::set_permissions(to, fs::Permissions::from_mode(mode))
    }
}

struct OsFile(fs::File);

impl File for OsFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// The link count alone would miss the removal of one name after the addition of another.
    fn get_name_stamp(&self) -> io::Result<Option<u128>> {
        let metadata = self.0.metadata()?;
        let change_time = (metadata.ctime() as u64) << 32 | metadata.ctime_nsec() as u64;
        let stamp = u128::from(metadata.nlink()) << 64 | u128::from(change_time);
        Ok((metadata.nlink() > 0).then_some(stamp))
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    /// Without a flag to wait, the call consumes no error that the next sync must report.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn start_writeback(&self, offset: u64, length: u64) -> io::Result<()> {
        let file = std::os::fd::AsRawFd::as_raw_fd(&self.0);
        // SAFETY: the descriptor is open, and the call touches no memory of this process.
        let status = unsafe {
            libc::sync_file_range(file, offset as _, length as _, libc::SYNC_FILE_RANGE_WRITE)
        };
        // Any other error, such as a seccomp filter's, means only that the hint was not applied.
        let is_write_error = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::EIO | libc::ENOSPC | libc::EDQUOT))
        };
        (status != 0).then(io::Error::last_os_error).filter(is_write_error).map_or(Ok(()), Err)
    }

    fn map(&self, length: usize) -> io::Result<MmapRaw> {
        MmapOptions::new().len(length).map_raw_read_only(&self.0)
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn lock_shared(&self) -> io::Result<()> {
        loop {
            // `flock` fails with EINTR if a signal arrives while it waits.
            match self.0.lock_shared() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }

    fn unlock(&self) -> io::Result<()> {
        self.0.unlock()
    }

    #[cfg(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64"))]
    fn lock_slot(&self, slot: u64) -> io::Result<()> {
        self.control_range_lock(libc::F_OFD_SETLK, libc::F_RDLCK as _, slot..slot + 1).map(drop)
    }

    #[cfg(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64"))]
    fn has_distinct_slots(&self) -> bool {
        true
    }

    #[cfg(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64"))]
    fn unlock_slot(&self, slot: u64) -> io::Result<()> {
        self.control_range_lock(libc::F_OFD_SETLK, libc::F_UNLCK as _, slot..slot + 1).map(drop)
    }

    #[cfg(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64"))]
    fn find_locked_slots(
        &self,
        slots: std::ops::Range<u64>,
    ) -> io::Result<Option<std::ops::Range<u64>>> {
        let lock = self.control_range_lock(libc::F_OFD_GETLK, libc::F_WRLCK as _, slots.clone())?;
        // Another program may lock any range. A length of 0 means that it has no end.
        let end = if lock.l_len > 0 { lock.l_start as u64 + lock.l_len as u64 } else { u64::MAX };
        let overlap = slots.start.max(lock.l_start as u64)..slots.end.min(end);
        Ok((lock.l_type != libc::F_UNLCK as libc::c_short).then_some(overlap))
    }
}

/// A slot is one byte of an advisory lock that belongs to the open file description, so two handles
/// of one process see each other's locks.
#[cfg(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64"))]
impl OsFile {
    #[allow(unsafe_code)]
    fn control_range_lock(
        &self,
        command: libc::c_int,
        lock_type: libc::c_short,
        bytes: std::ops::Range<u64>,
    ) -> io::Result<libc::flock> {
        let mut lock = libc::flock {
            l_type: lock_type,
            l_whence: libc::SEEK_SET as _,
            l_start: bytes.start as _,
            l_len: (bytes.end - bytes.start) as _,
            l_pid: 0,
        };
        let file = std::os::fd::AsRawFd::as_raw_fd(&self.0);
        // SAFETY: the descriptor is open, and each of these commands accesses only `lock`.
        let status = unsafe { libc::fcntl(file, command, &raw mut lock) };
        if status == -1 { Err(io::Error::last_os_error()) } else { Ok(lock) }
    }
}
