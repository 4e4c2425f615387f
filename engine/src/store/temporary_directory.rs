//! The directory of a temporary database.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use cladedb_index::{Error, Result};
use cladedb_wal::ForkGeneration;
use tempfile::TempDir;

const OWNER_ONLY: u32 = 0o700;

/// A directory that only its owner can access. The process that created it removes it on drop.
pub struct TemporaryDirectory {
    directory: TempDir,
    fork_generation: ForkGeneration,
}

impl TemporaryDirectory {
    pub fn new() -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("cladedb-")
            .permissions(Permissions::from_mode(OWNER_ONLY))
            .tempdir()
            .map_err(|source| Error::Io { path: std::env::temp_dir(), source })?;
        Ok(Self { directory, fork_generation: ForkGeneration::get_current() })
    }

    /// Creates the database's own directory, whose mode also limits that of its backups.
    pub fn create_database_directory(&self) -> Result<PathBuf> {
        let path = self.directory.path().join("db");
        match DirBuilder::new().mode(OWNER_ONLY).create(&path) {
            Ok(()) => Ok(path),
            Err(source) => Err(Error::Io { path, source }),
        }
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        self.directory.disable_cleanup(!self.fork_generation.is_current());
    }
}
