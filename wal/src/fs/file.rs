//! An open file that knows its path, so that every error names it.

use std::io;
use std::path::{Path, PathBuf};

use super::file_system::{Access, File, FileSystem};
use crate::error::{Error, Result};

/// A [`File`] and the path that it was opened by.
pub struct NamedFile {
    path: PathBuf,
    file: Box<dyn File>,
}

impl NamedFile {
    /// Opens `path`.
    pub fn open(file_system: &dyn FileSystem, path: PathBuf, access: Access) -> Result<Self> {
        let file = file_system.open(&path, access).map_err(Error::at(&path))?;
        Ok(Self { path, file })
    }

    /// The path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file itself, whose errors do not name it.
    pub fn file(&self) -> &dyn File {
        &*self.file
    }

    /// Runs an operation of [`File`], and names the path if it fails.
    #[inline]
    pub fn run<T>(&self, operation: impl FnOnce(&dyn File) -> io::Result<T>) -> Result<T> {
        operation(&*self.file).map_err(Error::at(&self.path))
    }
}
