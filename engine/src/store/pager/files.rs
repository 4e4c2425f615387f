//! A database's directory: its three files, their creation, and the locks on them.
//!
//! The writer locks `lock.clade` and the directory itself, so deleting the lock file admits no
//! second writer. A read-only opener pins single checkpoints (`checkpoint_pin.rs`). Salvage locks one
//! of [`READER_SLOTS`] in the data file, which tells the writer to reuse no checkpointed page.
//! A writer of format 1 learns that from the shared lock of the log instead.
//!
//! Creation makes `new.clade` durable, then the log, and then renames `new.clade` to `data.clade`.
//! So a log with neither of the two means that the data file was deleted.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cladedb_index::Error;
use cladedb_wal::{Access, FileSystem, ForkGeneration, LogWriter, NamedFile};

use crate::store::error::{Result, StoreError};
use crate::store::format::meta::Superblock;
use crate::store::format::page;
use crate::store::format::page::PAGE_BYTES;

pub const DATA: &str = "data.clade";
pub const LOG: &str = "log.clade";
const LOCK: &str = "lock.clade";
const UNFINISHED: &str = "new.clade";
pub const FILE_NAMES: [&str; 4] = [UNFINISHED, DATA, LOG, LOCK];

/// The lock slot of the data file that the writer locks from the end of its recovery.
const WRITER_SLOT: u64 = 0;
/// The lock slots of the data file that salvage locks.
const READER_SLOTS: Range<u64> = 1..2;

pub struct StoreFiles {
    pub data: NamedFile,
    /// `None` if the file is missing.
    log: Option<Arc<NamedFile>>,
    /// The process that opened the files.
    pub fork_generation: ForkGeneration,
    /// The size to which the data file is cut when no mapping of it remains.
    closed_size: OnceLock<u64>,
    locks: Vec<FileLock>,
}

impl Drop for StoreFiles {
    fn drop(&mut self) {
        if !self.fork_generation.is_current() {
            return;
        }
        let data = self.data.file();
        // A failure leaves only unused pages at the end of the file.
        if let Some(&size) = self.closed_size.get()
            && data.size().is_ok_and(|stored_size| stored_size > size)
            && matches!(self.has_outside_readers(), Ok(false))
        {
            let _ = data.set_size(size);
        }
        for slot in [WRITER_SLOT, READER_SLOTS.start] {
            let _ = data.unlock_slot(slot);
        }
    }
}

/// A lock that is released explicitly, because a mapping or a child that is being spawned would
/// keep it past the closing of its file.
pub struct FileLock {
    file: Arc<NamedFile>,
    fork_generation: ForkGeneration,
}

impl FileLock {
    fn from_locked_file(file: Arc<NamedFile>) -> Self {
        Self { file, fork_generation: ForkGeneration::get_current() }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // A forked child would release its parent's lock.
        if self.fork_generation.is_current() {
            let _ = self.file.run(|file| file.unlock());
        }
    }
}

fn lock_for_writing(file_system: &dyn FileSystem, directory: &Path) -> Result<Vec<FileLock>> {
    let targets = [
        (replace_empty_path(directory).to_owned(), Access::Read),
        (directory.join(LOCK), Access::Create),
    ];
    let acquire_lock = |(path, access)| {
        let file = NamedFile::open(file_system, path, access)?;
        if !file.run(|file| file.try_lock())? {
            return Err(Error::Locked(directory.to_owned()).into());
        }
        Ok(FileLock::from_locked_file(Arc::new(file)))
    };
    targets.into_iter().map(acquire_lock).collect()
}

impl StoreFiles {
    /// Opens the files read-only, and keeps every checkpoint from reuse until they are dropped.
    pub fn open_for_reading(file_system: &dyn FileSystem, directory: &Path) -> Result<Self> {
        let mut files = Self::open_without_locks(file_system, directory)?;
        files.data.run(|file| file.lock_slot(READER_SLOTS.start))?;
        files.open_log_for_reading(file_system)?;
        if let Some(log) = &files.log {
            log.run(|file| file.lock_shared())?;
            files.locks.push(FileLock::from_locked_file(Arc::clone(log)));
        }
        Ok(files)
    }

    /// Opens only the data file, read-only.
    pub fn open_without_locks(file_system: &dyn FileSystem, directory: &Path) -> Result<Self> {
        if !has_database(file_system, directory)? {
            return Err(Error::NoDatabase(directory.to_owned()).into());
        }
        let data = NamedFile::open(file_system, directory.join(DATA), Access::Read)?;
        Ok(Self::new(data, None, Vec::new()))
    }

    /// Opens the log, unless it is missing.
    pub fn open_log_for_reading(&mut self, file_system: &dyn FileSystem) -> Result<()> {
        self.log = open_if_present(file_system, self.get_log_path(), Access::Read)?;
        Ok(())
    }

    /// With a `new` superblock, creates the database if there is none.
    pub fn open_for_writing(
        file_system: &dyn FileSystem,
        directory: &Path,
        new: Option<Superblock>,
    ) -> Result<Self> {
        let data_path = directory.join(DATA);
        if new.is_some() {
            create_directories(file_system, directory, None)?;
        } else if !has_database(file_system, directory)? {
            return Err(Error::NoDatabase(directory.to_owned()).into());
        }
        let locks = lock_for_writing(file_system, directory)?;
        if let Some(superblock) = new
            && !has_database(file_system, directory)?
        {
            let data = create_unfinished_database(file_system, directory, &superblock, None)?;
            rename(file_system, data.path(), &data_path)?;
        }
        let (data, log_path) =
            (NamedFile::open(file_system, data_path, Access::Write)?, directory.join(LOG));
        let mut log = open_if_present(file_system, log_path.clone(), Access::Write)?;
        if log.is_none() && Superblock::read(&data)?.is_closed {
            log = Some(Arc::new(create_file(file_system, log_path, Some(data.path()))?));
        }
        // An earlier process may have died between a rename and its sync.
        sync_directory(file_system, directory)?;
        // Or in a compaction. If its file cannot be removed, only space is lost.
        let _ = remove_unfinished_files(file_system, directory);
        Ok(Self::new(data, log, locks))
    }

    /// `locks` is empty if the caller holds them.
    pub fn new(data: NamedFile, log: Option<Arc<NamedFile>>, locks: Vec<FileLock>) -> Self {
        let fork_generation = ForkGeneration::get_current();
        Self { data, log, fork_generation, closed_size: OnceLock::new(), locks }
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.data.path().with_file_name(LOG)
    }

    /// Fails if the log is missing.
    #[inline]
    pub fn get_log(&self) -> Result<&Arc<NamedFile>> {
        self.log.as_ref().ok_or_else(|| {
            let detail = "the file is missing, and the database was not closed".into();
            Error::Corrupt { file: self.get_log_path(), page: 0, detail }.into()
        })
    }

    /// Makes [`has_running_writer`](Self::has_running_writer) true for read-only openers.
    pub fn announce_writer(&self) -> Result<()> {
        Ok(self.data.run(|file| file.lock_slot(WRITER_SLOT))?)
    }

    /// Whether a writer has finished its recovery, and still has the files open. Where all slots
    /// are one lock it assumes so, because the test would release this handle's own.
    pub fn has_running_writer(&self) -> Result<bool> {
        if !self.data.file().has_distinct_slots() {
            return Ok(true);
        }
        self.is_any_slot_locked(WRITER_SLOT..WRITER_SLOT + 1)
    }

    fn is_any_slot_locked(&self, slots: Range<u64>) -> Result<bool> {
        Ok(self.data.run(|file| file.find_locked_slots(slots))?.is_some())
    }

    /// Cuts the data file to `size` when the last version is dropped. The durable superblock must
    /// count no page past it.
    pub fn truncate_on_drop(&self, size: u64) {
        self.closed_size.get_or_init(|| size);
    }

    /// Creates and locks the `directory` of a backup of the data file `source`.
    pub fn lock_backup_directory(
        file_system: &dyn FileSystem,
        directory: &Path,
        source: &Path,
    ) -> Result<Vec<FileLock>> {
        create_directories(file_system, directory, source.parent().map(replace_empty_path))?;
        let locks = lock_for_writing(file_system, directory);
        if has_database(file_system, directory)? {
            let source =
                std::io::Error::new(ErrorKind::AlreadyExists, "it already holds a database");
            return Err(Error::Io { path: directory.to_owned(), source }.into());
        }
        locks
    }

    /// For the writer: whether salvage or a reader of format 1 may be on an earlier checkpoint.
    /// One that comes after this call reads the superblock after it, too.
    pub fn has_outside_readers(&self) -> Result<bool> {
        if self.is_any_slot_locked(READER_SLOTS)? {
            return Ok(true);
        }
        // A reader of format 1 may have opened the store before its upgrade.
        let log = self.get_log()?;
        Ok(log
            .run(|file| if file.try_lock()? { file.unlock().map(|()| false) } else { Ok(true) })?)
    }
}

fn open_if_present(
    file_system: &dyn FileSystem,
    path: PathBuf,
    access: Access,
) -> Result<Option<Arc<NamedFile>>> {
    match NamedFile::open(file_system, path, access).map_err(StoreError::from) {
        Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => Ok(None),
        result => Ok(Some(Arc::new(result?))),
    }
}

fn exists(file_system: &dyn FileSystem, path: &Path) -> Result<bool> {
    match file_system.exists(path) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(false),
        outcome => Ok(outcome.map_err(cladedb_wal::Error::at(path))?),
    }
}

/// Whether `directory` has a data file. Fails if the data file of a database was deleted.
fn has_database(file_system: &dyn FileSystem, directory: &Path) -> Result<bool> {
    let has_file = |name| exists(file_system, &directory.join(name));
    if has_file(DATA)? {
        return Ok(true);
    }
    if !has_file(LOG)? {
        return Ok(false);
    }
    let get_log_size = || file_system.open(&directory.join(LOG), Access::Read)?.size();
    // An interrupted creation leaves a log with no records; an interrupted compaction may not.
    if has_file(UNFINISHED)? && !get_log_size().is_ok_and(|size| size > PAGE_BYTES as u64) {
        return Ok(false);
    }
    // Another process may have finished creating the database since the first check.
    if has_file(DATA)? {
        return Ok(true);
    }
    let detail = format!(
        "the file is missing, but {LOG} exists; restore a backup, or delete {LOG} to create an empty database"
    );
    Err(Error::Corrupt { file: directory.join(DATA), page: 0, detail }.into())
}

/// The parent of a bare file name is the empty path, which system calls reject.
fn replace_empty_path(directory: &Path) -> &Path {
    if directory.as_os_str().is_empty() { Path::new(".") } else { directory }
}

fn sync_directory(file_system: &dyn FileSystem, directory: &Path) -> Result<()> {
    let directory = replace_empty_path(directory);
    Ok(file_system.sync_directory(directory).map_err(cladedb_wal::Error::at(directory))?)
}

/// Syncs the name of a directory, which a process may have made just before it died. That was
/// not in a parent that this one may not read or sync.
fn sync_found_directory(file_system: &dyn FileSystem, directory: &Path) -> Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    let outcome = directory.parent().map_or(Ok(()), |parent| sync_directory(file_system, parent));
    match outcome.as_ref().map_err(StoreError::io_kind) {
        Err(Some(PermissionDenied | ReadOnlyFilesystem | InvalidInput)) => Ok(()),
        _ => outcome,
    }
}

/// Renames a file durably.
pub fn rename(file_system: &dyn FileSystem, from: &Path, to: &Path) -> Result<()> {
    file_system.rename(from, to).map_err(cladedb_wal::Error::at(to))?;
    to.parent().map_or(Ok(()), |directory| sync_directory(file_system, directory))
}

/// Creates `directory` and its ancestors. Its permissions are no wider than `source_directory`'s.
fn create_directories(
    file_system: &dyn FileSystem,
    directory: &Path,
    source_directory: Option<&Path>,
) -> Result<()> {
    let mut missing = Vec::new();
    for ancestor in directory.ancestors().filter(|path| !path.as_os_str().is_empty()) {
        if exists(file_system, ancestor)? {
            if !missing.is_empty() {
                sync_found_directory(file_system, ancestor)?;
            }
            break;
        }
        missing.push(ancestor);
    }
    for path in missing.into_iter().rev() {
        let result = match source_directory.filter(|_| path == directory) {
            Some(source) => file_system.create_restricted_directory(path, source),
            None => file_system.create_directory(path),
        };
        match result {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            outcome => outcome.map_err(cladedb_wal::Error::at(path))?,
        }
        path.parent().map_or(Ok(()), |parent| sync_directory(file_system, parent))?;
    }
    Ok(())
}

/// Creates a file whose permissions are no wider than those of the file `source`.
fn create_file(
    file_system: &dyn FileSystem,
    path: PathBuf,
    source: Option<&Path>,
) -> Result<NamedFile> {
    if let Some(source) = source {
        file_system.create_restricted_file(&path, source).map_err(cladedb_wal::Error::at(&path))?;
    }
    Ok(NamedFile::open(file_system, path, Access::Create)?)
}

/// Creates `new.clade` and the log in a locked `directory` with no database, and returns the
/// former.
pub fn create_unfinished_database(
    file_system: &dyn FileSystem,
    directory: &Path,
    superblock: &Superblock,
    source: Option<&Path>,
) -> Result<NamedFile> {
    let data = create_data_file(file_system, directory, superblock, source)?;
    sync_directory(file_system, directory)?;
    LogWriter::format(
        &create_file(file_system, directory.join(LOG), source)?,
        &superblock.identity,
    )?;
    sync_found_directory(file_system, directory)?;
    sync_directory(file_system, directory)?;
    Ok(data)
}

/// Creates `new.clade`, a data file with no tables, in a locked `directory`.
pub fn create_data_file(
    file_system: &dyn FileSystem,
    directory: &Path,
    superblock: &Superblock,
    source: Option<&Path>,
) -> Result<NamedFile> {
    // An existing file would keep its permissions.
    remove_unfinished_files(file_system, directory)?;
    let data = create_file(file_system, directory.join(UNFINISHED), source)?;
    data.run(|file| file.set_size(page::offset_of(superblock.pages)))?;
    superblock.write(&data)?;
    Ok(data)
}

/// Removes the files of an interrupted creation, backup or compaction from a locked `directory`.
pub fn remove_unfinished_files(file_system: &dyn FileSystem, directory: &Path) -> Result<()> {
    let has_file = |name| exists(file_system, &directory.join(name));
    let remove_file = |name| {
        let path = directory.join(name);
        file_system.remove(&path).map_err(cladedb_wal::Error::at(&path))
    };
    if !has_file(UNFINISHED)? {
        return Ok(());
    }
    if !has_database(file_system, directory)? {
        if has_file(LOG)? {
            remove_file(LOG)?;
        }
        // The log must not outlast `new.clade`, even if an earlier process removed it.
        sync_directory(file_system, directory)?;
    }
    Ok(remove_file(UNFINISHED)?)
}
