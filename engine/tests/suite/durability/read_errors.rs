//! Fails each read call in turn. The error must be reported, and no commit may be lost.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use cladedb::bson::Document;
use cladedb::{Database, Options, Result, doc};
use cladedb_wal::simulation::{CrashKind, SimulatedDisk};
use cladedb_wal::{Access, File, FileSystem};
use memmap2::MmapRaw;

use super::{PATH, assert_sound, crash, on};
use crate::support::ids;

const ERROR_MESSAGE: &str = "injected read error";
const DOCUMENT_COUNT: i32 = 40;

/// Wraps a file system or a file, and fails one call of `read_at` or `size`.
struct FailingReads<T> {
    inner: T,
    /// The number of calls that succeed before the failure. It is negative afterwards.
    remaining_reads: Arc<AtomicI64>,
}

impl<T> FailingReads<T> {
    fn count_read(&self) -> io::Result<()> {
        match self.remaining_reads.fetch_sub(1, Relaxed) {
            0 => Err(io::Error::other(ERROR_MESSAGE)),
            _ => Ok(()),
        }
    }
}

/// Implements each method by calling that of `self.inner`.
macro_rules! delegate_methods {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $output:ty;)+) => {$(
        fn $name(&self, $($parameter: $type),*) -> io::Result<$output> {
            self.inner.$name($($parameter),*)
        }
    )+};
}

// SAFETY: mappings, locks and writes are those of `SimulatedDisk`.
unsafe impl FileSystem for FailingReads<SimulatedDisk> {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let inner = self.inner.open(path, access)?;
        Ok(Box::new(FailingReads { inner, remaining_reads: self.remaining_reads.clone() }))
    }

    delegate_methods! {
        exists(path: &Path) -> bool;
        create_directory(path: &Path) -> ();
        sync_directory(path: &Path) -> ();
        rename(from: &Path, to: &Path) -> ();
        remove(path: &Path) -> ();
    }
}

impl File for FailingReads<Box<dyn File>> {
    fn size(&self) -> io::Result<u64> {
        self.count_read()?;
        self.inner.size()
    }

    fn has_distinct_slots(&self) -> bool {
        true
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.count_read()?;
        self.inner.read_at(buffer, offset)
    }

    delegate_methods! {
        set_size(size: u64) -> ();
        write_at(bytes: &[u8], offset: u64) -> ();
        sync() -> ();
        map(length: usize) -> MmapRaw;
        try_lock() -> bool;
        lock_shared() -> ();
        unlock() -> ();
        lock_slot(slot: u64) -> ();
        unlock_slot(slot: u64) -> ();
        find_locked_slots(slots: Range<u64>) -> Option<Range<u64>>;
    }
}

/// Half of the documents are in a checkpoint, and half only in the log.
fn create_crashed_database() -> SimulatedDisk {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    for id in 0..DOCUMENT_COUNT {
        let document = doc! { "_id": id, "padding": "x".repeat(8000) };
        db.collection::<Document>("c").insert_one(document).unwrap();
        if id == DOCUMENT_COUNT / 2 {
            db.checkpoint().unwrap();
        }
    }
    crash(&disk, db, CrashKind::Kill);
    disk
}

fn assert_complete(db: &Database) {
    assert_eq!(ids(&db.collection::<Document>("c")), Vec::from_iter(0..DOCUMENT_COUNT));
}

/// Runs `operation` once for each of its reads, with that read failing.
fn check_each_read_failure(operation: fn(Options) -> Result<()>) {
    let mut error_count = 0;
    for read_index in 0.. {
        let disk = create_crashed_database();
        let remaining_reads = Arc::new(AtomicI64::new(read_index));
        let file_system =
            FailingReads { inner: disk.clone(), remaining_reads: remaining_reads.clone() };
        let result = operation(Options::new().file_system(Arc::new(file_system)));
        if remaining_reads.load(Relaxed) >= 0 {
            result.unwrap();
            break;
        }
        // Closing a database has no result, so a failure there is not reported.
        if let Err(error) = result {
            assert!(error.to_string().contains(ERROR_MESSAGE), "read {read_index}: {error}");
            error_count += 1;
        }
        let db = on(&disk).open(PATH).unwrap();
        assert_complete(&db);
        assert_sound(&db);
    }
    assert!(error_count >= 3, "only {error_count} read errors were reported");
}

#[test]
fn read_error_during_recovery_or_backup_loses_no_commit() {
    check_each_read_failure(|options| {
        let db = options.clone().open(PATH)?;
        assert_complete(&db);
        db.checkpoint()?;
        db.backup("/backup")?;
        assert_complete(&options.open("/backup")?);
        Ok(())
    });
}

#[test]
fn read_error_in_read_only_open_hides_no_commit() {
    check_each_read_failure(|options| {
        // The snapshot reads the files too, and its reads report a failure there.
        let snapshot = options.read_only(true).open(PATH)?.snapshot();
        snapshot.collection::<Document>("absent").len()?;
        assert_eq!(ids(&snapshot.collection::<Document>("c")), Vec::from_iter(0..DOCUMENT_COUNT));
        Ok(())
    });
}
