//! The output files of `clade export`.
//!
//! A destination is validated before anything is written, and is never a file of a database. A
//! regular file is written under a temporary name, and renamed once it is complete and durable.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cladedb::Database;
use tempfile::{NamedTempFile, TempPath};

use crate::error::{CliError, Result};
use crate::interrupt::lock_incomplete_paths;

/// The limit of Linux.
const MAX_SYMLINK_DEPTH: usize = 40;

/// Where one output of an export goes.
pub struct Destination {
    /// The path as the user gave it.
    path: PathBuf,
    kind: DestinationKind,
    /// `None` if the file does not exist.
    metadata: Option<Metadata>,
}

#[derive(PartialEq)]
enum DestinationKind {
    /// A regular file to create or replace, by its path with every symlink resolved.
    File(PathBuf),
    /// Standard output, also through a symlink such as `/dev/stdout`.
    Stdout,
    /// A device, a pipe or an unlinked file, which a rename cannot replace.
    Stream,
}

impl Destination {
    /// Resolves `path`, and fails if it is a file of a database, such as the one in `database_path`.
    pub fn from_path(path: &Path, database_path: &Path) -> Result<Self> {
        let to_failure = |error| CliError::at(path, error);
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            return Err(CliError::at(path, "an export is not compressed; pipe it through gzip"));
        }
        let metadata = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            result => Some(result.map_err(to_failure)?),
        };
        let kind = match &metadata {
            Some(file) if path.is_symlink() && is_same_file(file, get_stdout_metadata()) => {
                DestinationKind::Stdout
            }
            Some(file) if !file.is_file() || file.nlink() == 0 => DestinationKind::Stream,
            _ => DestinationKind::File(resolve_symlinks(path).map_err(to_failure)?),
        };
        Self { path: path.to_owned(), kind, metadata }.reject_database_file(database_path)
    }

    /// Fails if standard output is redirected to a file of the database in `database_path`.
    pub fn from_stdout(database_path: &Path) -> Result<Self> {
        let (path, metadata) = ("standard output".into(), get_stdout_metadata().ok());
        Self { path, kind: DestinationKind::Stdout, metadata }.reject_database_file(database_path)
    }

    fn reject_database_file(self, database_path: &Path) -> Result<Self> {
        let is_database_file = |name: &str| {
            let has_same_inode = (self.metadata.as_ref())
                .is_some_and(|file| is_same_file(file, database_path.join(name).metadata()));
            let DestinationKind::File(target) = &self.kind else { return has_same_inode };
            // Some file systems ignore case.
            let has_name = target.file_name().is_some_and(|other| other.eq_ignore_ascii_case(name));
            has_same_inode || has_name && Database::exists(get_parent(target))
        };
        match Database::FILE_NAMES.into_iter().find(|name| is_database_file(name)) {
            Some(name) => Err(CliError::at(
                &self.path,
                format_args!("cannot export to {name}, which is a file of a database"),
            )),
            None => Ok(self),
        }
    }

    /// Whether writing one of the two destinations would discard the other's contents.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        use DestinationKind::{File, Stdout};
        match (&self.kind, &other.kind) {
            (File(path), File(other_path)) => path == other_path,
            (File(path), Stdout) | (Stdout, File(path)) => {
                get_stdout_metadata().is_ok_and(|stdout| is_same_file(&stdout, path.metadata()))
            }
            _ => false,
        }
    }

    pub fn is_stdout(&self) -> bool {
        self.kind == DestinationKind::Stdout
    }

    /// Opens the destination. A regular file gets permissions no wider than those of `db`,
    /// or of the file that it replaces.
    pub fn open_file(&self, db: &Database) -> Result<OutputFile<'_>> {
        let result = match &self.kind {
            DestinationKind::File(target) => self
                .create_temporary_file(target, db)
                .map(|(file, temporary_path)| (file, Some(temporary_path))),
            DestinationKind::Stdout => duplicate_stdout().map(|file| (file, None)),
            DestinationKind::Stream => File::create(&self.path).map(|file| (file, None)),
        };
        let (file, temporary_path) = result.map_err(|error| self.make_failure(error))?;
        Ok(OutputFile { file, temporary_path, destination: self })
    }

    fn create_temporary_file(&self, target: &Path, db: &Database) -> io::Result<(File, TempPath)> {
        let create_file = |path: &Path| db.create_export_file(path, self.metadata.as_ref());
        let mut incomplete_paths = lock_incomplete_paths();
        let file: NamedTempFile =
            tempfile::Builder::new().make_in(get_parent(target), create_file)?;
        incomplete_paths.files.push(file.path().to_owned());
        Ok(file.into_parts())
    }

    pub fn make_failure(&self, error: io::Error) -> CliError {
        CliError::at(&self.path, error)
    }
}

/// An open destination. Dropping it leaves a regular file as it was.
pub struct OutputFile<'a> {
    pub file: File,
    temporary_path: Option<TempPath>,
    destination: &'a Destination,
}

/// Syncs all of `outputs`, and then renames each to its destination durably.
pub fn commit_outputs(outputs: Vec<OutputFile<'_>>) -> Result {
    for output in outputs.iter().filter(|output| output.temporary_path.is_some()) {
        output.file.sync_all().map_err(|error| output.destination.make_failure(error))?;
    }
    let _signal_guard = lock_incomplete_paths();
    for OutputFile { temporary_path, destination, .. } in outputs {
        if let (Some(path), DestinationKind::File(target)) = (temporary_path, &destination.kind) {
            rename_durably(path, target).map_err(|error| destination.make_failure(error))?;
        }
    }
    Ok(())
}

fn rename_durably(temporary_path: TempPath, target: &Path) -> io::Result<()> {
    temporary_path.persist(target)?;
    sync_directory(get_parent(target))
}

/// Runs `write` on a temporary directory, and then renames that to `path`, which must be absent or empty.
pub fn write_directory<T>(path: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let to_failure = |error| CliError::at(path, error);
    let is_occupied = match path.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        entries => entries.map_err(to_failure)?.next().is_some(),
    };
    if is_occupied {
        return Err(CliError::at(path, "the directory is not empty"));
    }
    fs::create_dir_all(get_parent(path)).map_err(to_failure)?;
    let target = resolve_symlinks(path.components().as_path()).map_err(to_failure)?;
    let mut incomplete_paths = lock_incomplete_paths();
    let mut temporary = tempfile::tempdir_in(get_parent(&target)).map_err(to_failure)?;
    incomplete_paths.output_directory = Some(temporary.path().to_owned());
    drop(incomplete_paths);
    let result = write(temporary.path())?;
    sync_directory(temporary.path()).map_err(to_failure)?;
    let _signal_guard = lock_incomplete_paths();
    fs::rename(temporary.path(), &target).map_err(to_failure)?;
    temporary.disable_cleanup(true);
    sync_directory(get_parent(&target)).map_err(to_failure)?;
    Ok(result)
}

fn sync_directory(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|directory| directory.sync_all()) {
        // A write-only directory cannot be opened, and some file systems cannot sync one.
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// As `fs::canonicalize`, except that the final target need not exist.
fn resolve_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..MAX_SYMLINK_DEPTH {
        if !target.is_symlink() {
            let has_trailing_slash = target.as_os_str().as_encoded_bytes().ends_with(b"/");
            let name = target.file_name().filter(|_| !has_trailing_slash);
            return Ok(get_parent(&target)
                .canonicalize()?
                .join(name.ok_or(ErrorKind::IsADirectory)?));
        }
        target = get_parent(&target).join(target.read_link()?);
    }
    Err(io::Error::other(format!("more than {MAX_SYMLINK_DEPTH} levels of symlinks")))
}

fn get_parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."))
}

fn is_same_file(file: &Metadata, other: io::Result<Metadata>) -> bool {
    other.is_ok_and(|other| (file.dev(), file.ino()) == (other.dev(), other.ino()))
}

fn duplicate_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

fn get_stdout_metadata() -> io::Result<Metadata> {
    duplicate_stdout()?.metadata()
}
