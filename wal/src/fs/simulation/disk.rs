//! The simulated [`FileSystem`], and the controls that a test has over it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::fault::{CrashKind, Fault, Operation};
use super::handle::SimulatedFile;
use super::names::{DirectoryEntry, Namespace};
use super::state::{DiskState, ScheduledFault};
use crate::fs::file_system::{Access, File, FileSystem};

/// The disk. Clones share it. It begins with the one directory `/`.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<DiskState>>);

impl SimulatedDisk {
    /// An empty disk, all of whose choices follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(DiskState {
            rng: Rng::with_seed(seed),
            names: Namespace::new(),
            scheduled_fault: None,
            condition: None,
            struck: None,
            is_read_only: false,
            open_handles: 0,
        })))
    }

    /// Lets `skip_count` operations pass and strikes the next, counting `only` that kind if given.
    pub fn schedule(&self, fault: Fault, only: Option<Operation>, skip_count: u32) {
        self.0.lock().scheduled_fault = Some(ScheduledFault { fault, only, skip_count });
    }

    /// The first operation that a fault has struck since the last restart, and its file.
    pub fn struck(&self) -> Option<(Operation, PathBuf)> {
        self.0.lock().struck.clone()
    }

    /// Halts the process now, so that dropping its handles writes nothing.
    pub fn halt(&self) {
        self.0.lock().condition = Some(Fault::Halt);
    }

    /// Makes every change fail, as read-only media do.
    pub fn set_read_only(&self, is_read_only: bool) {
        self.0.lock().is_read_only = is_read_only;
    }

    /// Ends all faults, and simulates a crash of `crash_kind`.
    ///
    /// # Panics
    ///
    /// If a file is still open, unless `crash_kind` is `Kill`, which other processes outlive.
    pub fn restart(&self, crash_kind: CrashKind) {
        let disk = &mut *self.0.lock();
        (disk.scheduled_fault, disk.condition, disk.struck) = (None, None, None);
        if crash_kind == CrashKind::Kill {
            return;
        }
        assert_eq!(disk.open_handles, 0, "files are still open");
        if crash_kind != CrashKind::Eviction {
            disk.names.cut_power(|| crash_kind == CrashKind::PowerCut && disk.rng.bool());
        }
        for inode in disk.names.files() {
            let contents = &mut inode.lock().contents;
            match crash_kind {
                CrashKind::PowerCut => contents.save_some(&mut disk.rng),
                CrashKind::TotalPowerCut => contents.save_none(),
                CrashKind::Kill | CrashKind::Eviction => {}
            }
            contents.reload().expect("the file behind a mapping can be written");
        }
    }

    /// The bytes of a file.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        Ok(self.0.lock().names.file(path.as_ref())?.lock().contents.bytes().to_vec())
    }

    /// Durably replaces the bytes of a file, as damage does.
    pub fn overwrite(&self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        self.0.lock().names.file(path.as_ref())?.lock().contents.replace(bytes)
    }
}

// SAFETY: a mapping is backed by an unnamed real file that receives the same writes and resizes.
#[allow(unsafe_code)]
unsafe impl FileSystem for SimulatedDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let mut disk = self.0.lock();
        if disk.is_read_only && access != Access::Read {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        if access == Access::Create && !disk.names.contains(path) {
            let file = DirectoryEntry::File(Arc::default());
            disk.change_names(Operation::Name, path, |names| names.create(path, file))?;
        }
        let inode = if access == Access::Read {
            disk.names.get_inode(path)
        } else {
            disk.names.file(path)
        }?;
        disk.open_handles += 1;
        Ok(Box::new(SimulatedFile::new(Arc::clone(&self.0), inode, path, access)))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.0.lock().names.contains(path))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let create =
            |names: &mut Namespace| names.create(path, DirectoryEntry::Directory(Arc::default()));
        self.0.lock().change_names(Operation::Name, path, create)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.0.lock().change_names(Operation::SyncDirectory, path, |names| names.sync(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.lock().change_names(Operation::Name, to, |names| names.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.lock().change_names(Operation::Name, path, |names| names.remove(path))
    }
}
