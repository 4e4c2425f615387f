//! An open file of the simulated disk, with a lock that behaves as `flock` does.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapRaw;
use parking_lot::Mutex;

use super::contents::FileContents;
use super::fault::{Fault, Operation};
use super::inode::Inode;
use super::state::{DiskState, OperationOutcome};
use crate::fs::file_system::{Access, File};

pub struct SimulatedFile {
    disk: Arc<Mutex<DiskState>>,
    inode: Arc<Mutex<Inode>>,
    path: PathBuf,
    access: Access,
}

impl SimulatedFile {
    pub fn new(
        disk: Arc<Mutex<DiskState>>,
        inode: Arc<Mutex<Inode>>,
        path: &Path,
        access: Access,
    ) -> Self {
        Self { disk, inode, path: path.to_owned(), access }
    }

    /// Runs an operation that needs a file of `size` bytes, and fails it if a fault is due.
    fn change(
        &self,
        operation: Operation,
        size: usize,
        change: impl FnOnce(&mut FileContents, OperationOutcome, &mut fastrand::Rng) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.access == Access::Read {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let mut disk = self.disk.lock();
        let contents = &mut self.inode.lock().contents;
        let outcome = disk.begin(operation, &self.path, size > contents.bytes().len())?;
        change(contents, outcome, &mut disk.rng)?;
        outcome.into_result()
    }

    /// Gives up this handle's lock, and takes it anew if `exclusive_request` is given and the lock
    /// is free.
    fn set_lock(&self, exclusive_request: Option<bool>) -> bool {
        let (mut inode, address) = (self.inode.lock(), std::ptr::from_ref(self).addr());
        inode.holders.retain(|holder| *holder != address);
        let Some(alone) = exclusive_request else { return true };
        let is_free = inode.holders.is_empty() || !alone && !inode.is_exclusive;
        if is_free {
            inode.holders.push(address);
            inode.is_exclusive = alone;
        }
        is_free
    }
}

impl Drop for SimulatedFile {
    fn drop(&mut self) {
        self.set_lock(None);
        let _ = self.unlock_slot(0);
        self.disk.lock().open_handles -= 1;
    }
}

impl File for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.inode.lock().contents.bytes().len() as u64)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.change(Operation::Resize, size as usize, |contents, outcome, _| match outcome {
            OperationOutcome::Succeeds => contents.resize(size as usize),
            OperationOutcome::Fails(_) => Ok(()),
        })
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let (inode, offset) = (self.inode.lock(), offset as usize);
        let bytes = inode.contents.bytes().get(offset..offset + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let offset = offset as usize;
        self.change(Operation::Write, offset + bytes.len(), |contents, outcome, rng| {
            let written = match outcome {
                OperationOutcome::Succeeds => bytes.len(),
                OperationOutcome::Fails(Fault::Full) => {
                    contents.bytes().len().saturating_sub(offset)
                }
                OperationOutcome::Fails(_) => rng.usize(..=bytes.len()),
            };
            contents.write(offset, &bytes[..written])
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.change(Operation::Sync, 0, |contents, outcome, rng| {
            match outcome {
                OperationOutcome::Succeeds => contents.save_all(),
                // The kernel goes on with what a dead process left.
                OperationOutcome::Fails(Fault::Halt) => {}
                OperationOutcome::Fails(_) => contents.save_some(rng),
            }
            Ok(())
        })
    }

    fn map(&self, length: usize) -> io::Result<MmapRaw> {
        self.disk.lock().begin(Operation::Map, &self.path, false)?.into_result()?;
        self.inode.lock().contents.map(length)
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(self.set_lock(Some(true)))
    }

    fn lock_shared(&self) -> io::Result<()> {
        while !self.set_lock(Some(false)) {
            std::thread::yield_now();
        }
        Ok(())
    }

    fn unlock(&self) -> io::Result<()> {
        self.set_lock(None);
        Ok(())
    }

    fn lock_slot(&self, slot: u64) -> io::Result<()> {
        self.inode.lock().slots.insert(std::ptr::from_ref(self).addr(), slot);
        Ok(())
    }

    fn has_distinct_slots(&self) -> bool {
        true
    }

    fn unlock_slot(&self, _slot: u64) -> io::Result<()> {
        self.inode.lock().slots.remove(&std::ptr::from_ref(self).addr());
        Ok(())
    }

    fn find_locked_slots(&self, slots: Range<u64>) -> io::Result<Option<Range<u64>>> {
        let inode = self.inode.lock();
        let slot = inode.slots.values().filter(|slot| slots.contains(slot)).min();
        Ok(slot.map(|&slot| slot..slot + 1))
    }
}
