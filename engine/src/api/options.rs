//! How a database is opened.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cladedb_index::view::MapView;
use cladedb_index::{IndexKind, Result};
use cladedb_wal::{FileSystem, OsFileSystem};

use crate::catalog::Kinds;
use crate::store::TemporaryDirectory;
use crate::{Database, Durability, store};

const DEFAULT_MEMORY_BUDGET: usize = 256 << 20;

/// Settings for opening a [`Database`]. None of them is stored in it.
///
/// ```
/// use cladedb::{Durability, Options};
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let path = directory.path().join("cache.clade");
/// let db = Options::new().durability(Durability::Os).memory_budget(64 << 20).open(&path)?;
/// # Ok::<(), cladedb::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) durability: Durability,
    pub(crate) memory_budget: usize,
    pub(crate) read_only: bool,
    pub(crate) expiry_interval: Duration,
    pub(crate) kinds: Kinds,
    create: bool,
    file_system: Arc<dyn FileSystem>,
}

impl Options {
    /// The defaults: create the database if it is missing, and sync every commit.
    pub fn new() -> Self {
        Self {
            durability: Durability::default(),
            memory_budget: DEFAULT_MEMORY_BUDGET,
            read_only: false,
            expiry_interval: Duration::from_secs(60),
            kinds: Kinds::built_in(),
            create: true,
            file_system: Arc::new(OsFileSystem),
        }
    }

    /// What a commit survives, unless its transaction says otherwise.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// The bytes of heap for changed pages, and for each sort or index build. The default is
    /// 256 MiB.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.memory_budget = bytes;
        self
    }

    /// Opens an existing database for reading only. Another process may be writing it; each
    /// snapshot then has every commit that was acknowledged before it.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Whether a missing database is created, rather than being [`Error::NoDatabase`](crate::Error::NoDatabase).
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// The time before each background pass that deletes expired documents: by default a minute,
    /// and at least a millisecond. [`Duration::MAX`] disables the passes.
    pub fn expiry_interval(mut self, interval: Duration) -> Self {
        self.expiry_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// Registers an index kind, in place of any other of its name.
    pub fn index_kind(mut self, kind: impl IndexKind) -> Self {
        self.kinds.register(Arc::new(kind));
        self
    }

    /// Replaces the file system, as a simulation of faults does.
    #[doc(hidden)]
    pub fn file_system(mut self, file_system: Arc<dyn FileSystem>) -> Self {
        self.file_system = file_system;
        self
    }

    /// Opens the database in the directory `path`, recovering it after a crash.
    ///
    /// # Errors
    ///
    /// [`Error::Locked`](crate::Error::Locked) if it is open for writing elsewhere.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Database> {
        Database::open_with(path.as_ref(), self, None)
    }

    /// Opens a database read-only, even if its data file is cut or its log cannot be replayed
    /// whole. It is for [`Database::salvage`] and [`Database::check`]: where commits are missing
    /// in part, other reads may contradict each other.
    ///
    /// # Errors
    ///
    /// [`Error::Corrupt`](crate::Error::Corrupt) if both copies of the superblock, the manifest or
    /// the catalog are corrupt.
    pub fn open_for_salvage(&self, path: impl AsRef<Path>) -> Result<Database> {
        let store = store::Store::open_for_salvage(path.as_ref(), self.store_config())?;
        Database::from_store(store, &self.clone().read_only(true), None)
    }

    /// Opens an empty database that is deleted when its last handle is dropped. Its directory has
    /// mode 0700.
    pub fn open_temporary(&self) -> Result<Database> {
        let directory = TemporaryDirectory::new()?;
        let path = directory.create_database_directory()?;
        Database::open_with(&path, self, Some(directory))
    }

    pub(crate) fn store_config(&self) -> store::Config {
        store::Config {
            create: self.create && !self.read_only,
            read_only: self.read_only,
            memory_budget: self.memory_budget,
            file_system: Arc::clone(&self.file_system),
        }
    }

    /// Registers the code of a view that exists, as a read-only database needs to query it.
    pub fn view(self, view: MapView) -> Self {
        self.index_kind(view)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Options")
            .field("durability", &self.durability)
            .field("memory_budget", &self.memory_budget)
            .field("read_only", &self.read_only)
            .field("expiry_interval", &self.expiry_interval)
            .field("create", &self.create)
            .field("index_kinds", &self.kinds.names())
            .finish_non_exhaustive()
    }
}
