//! The simulation is only as good as the bugs that it catches, so these tests plant some, in a
//! wrapper that makes the database seem to have them.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cladedb_wal::simulation::SimulatedDisk;
use cladedb_wal::{Access, File, FileSystem};
use memmap2::MmapRaw;

use super::simulator::{Tally, simulate};

const SECOND_META: u64 = 64 << 10;
/// Where the superblock points to the manifest and to its replica.
const MANIFEST_POINTERS: [u64; 2] = [48, 88];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    NoLogSync,
    NoSyncBeforeMeta,
    NoMetaSync,
    NoDirectorySync,
    FailedSyncRetried,
    FailedWriteIgnored,
    /// A checkpoint writes to a page that it has freed, and that the one before still needs.
    PageReusedEarly,
}

struct Buggy<T> {
    bug: Bug,
    inner: T,
}

struct Opened {
    file: Box<dyn File>,
    is_log: bool,
    last_offset: AtomicU64,
}

// SAFETY: mappings and locks are those of `SimulatedDisk`. The extra writes, of
// `PageReusedEarly`, target a checkpoint's manifest, which no snapshot borrows.
#[allow(unsafe_code)]
unsafe impl FileSystem for Buggy<SimulatedDisk> {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let (file, is_log) = (self.inner.open(path, access)?, path.ends_with("log.clade"));
        Ok(Box::new(Buggy { bug: self.bug, inner: Opened { file, is_log, last_offset: 0.into() } }))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        self.inner.exists(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.inner.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        if self.bug == Bug::NoDirectorySync { Ok(()) } else { self.inner.sync_directory(path) }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.inner.remove(path)
    }
}

impl File for Buggy<Opened> {
    fn sync(&self) -> io::Result<()> {
        let Opened { file, is_log, last_offset } = &self.inner;
        let offset = last_offset.load(Relaxed);
        let follows_pages = !is_log && offset > SECOND_META;
        match self.bug {
            Bug::NoLogSync if *is_log && offset > 0 => Ok(()),
            Bug::NoSyncBeforeMeta if follows_pages => Ok(()),
            Bug::NoMetaSync if !is_log && !follows_pages && file.size()? > 2 * SECOND_META => {
                Ok(())
            }
            Bug::FailedSyncRetried => file.sync().or_else(|_| file.sync()),
            Bug::PageReusedEarly if follows_pages => {
                let (mut number, mut page) = ([0; 4], [0; 4096]);
                file.read_at(&mut page, offset)?;
                for pointer_offset in MANIFEST_POINTERS {
                    file.read_at(&mut number, pointer_offset)?;
                    if let number @ 1.. = u64::from(u32::from_le_bytes(number)) {
                        file.write_at(&page, number * 4096)?;
                    }
                }
                file.sync()
            }
            _ => file.sync(),
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.inner.last_offset.store(offset, Relaxed);
        let outcome = self.inner.file.write_at(bytes, offset);
        if self.bug == Bug::FailedWriteIgnored && self.inner.is_log { Ok(()) } else { outcome }
    }

    fn size(&self) -> io::Result<u64> {
        self.inner.file.size()
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.inner.file.set_size(size)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.inner.file.read_at(buffer, offset)
    }

    fn map(&self, length: usize) -> io::Result<MmapRaw> {
        self.inner.file.map(length)
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.inner.file.try_lock()
    }

    fn lock_shared(&self) -> io::Result<()> {
        self.inner.file.lock_shared()
    }

    fn unlock(&self) -> io::Result<()> {
        self.inner.file.unlock()
    }

    fn lock_slot(&self, slot: u64) -> io::Result<()> {
        self.inner.file.lock_slot(slot)
    }

    fn has_distinct_slots(&self) -> bool {
        true
    }

    fn unlock_slot(&self, slot: u64) -> io::Result<()> {
        self.inner.file.unlock_slot(slot)
    }

    fn find_locked_slots(&self, slots: Range<u64>) -> io::Result<Option<Range<u64>>> {
        self.inner.file.find_locked_slots(slots)
    }
}

#[test]
fn the_simulation_catches_planted_bugs() {
    for (bug, symptom) in [
        (Bug::NoLogSync, "a commit is lost"),
        (Bug::NoSyncBeforeMeta, "data.clade"),
        (Bug::NoMetaSync, "a commit is lost"),
        (Bug::NoDirectorySync, "there is no database"),
        (Bug::FailedSyncRetried, "data.clade"),
        (Bug::FailedWriteIgnored, "a commit is lost"),
        (Bug::PageReusedEarly, "it holds another page"),
    ] {
        let mut tally = Tally::default();
        let run = |seed| simulate(seed, |inner| Arc::new(Buggy { bug, inner }), &mut tally).err();
        let caught = (0..40).filter_map(run).find(|failure| failure.contains(symptom));
        println!("{bug:?}: {}", caught.unwrap_or_else(|| panic!("{bug:?} went unnoticed")));
    }
}
