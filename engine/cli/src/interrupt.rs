//! Removes a command's incomplete files when SIGINT, SIGTERM or SIGHUP terminates it.
//!
//! The signals are blocked in every thread, and one thread waits for them. It removes the registered
//! paths and re-raises the signal with the registry locked, so the exit status is that of the
//! signal. Creating or completing a file under the same lock is therefore atomic with respect to it.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, ptr, thread};

use cladedb::Database;
use nix::libc;
use nix::sys::signal::{SigSet, Signal, raise};

use crate::error::Result;
use crate::terminal::print_diagnostic;

/// The paths to remove if the command does not complete.
#[derive(Default)]
pub struct IncompletePaths {
    pub files: Vec<PathBuf>,
    /// Children precede their parents.
    directories: Vec<PathBuf>,
    /// A temporary directory that is removed with its contents.
    pub output_directory: Option<PathBuf>,
}

impl IncompletePaths {
    /// The files and directories that creating a database at `path` would add.
    pub fn from_new_database(path: &Path) -> Self {
        if Database::exists(path) {
            return Self::default();
        }
        let is_absent = |path: &Path| !path.is_empty() && path.symlink_metadata().is_err();
        let mut files = Vec::from(Database::FILE_NAMES.map(|name| path.join(name)));
        // The files of an interrupted creation are replaced; any others are kept.
        if is_absent(&files[0]) {
            files.retain(|file| is_absent(file));
        }
        let directories = path.ancestors().take_while(|ancestor| is_absent(ancestor));
        Self { files, directories: directories.map(Path::to_owned).collect(), ..Self::default() }
    }

    /// The file that compacting the database at `path` writes.
    pub fn from_compaction(path: &Path) -> Self {
        let [unfinished_file_name, ..] = Database::FILE_NAMES;
        Self { files: vec![path.join(unfinished_file_name)], ..Self::default() }
    }

    /// Removes the paths from the file system and from the registry, and reports those that remain.
    pub fn remove_all(&mut self) {
        let files = self.files.drain(..).map(|path| (fs::remove_file(&path), path));
        let directories = self.directories.drain(..).map(|path| (fs::remove_dir(&path), path));
        let output = self.output_directory.take().map(|path| (fs::remove_dir_all(&path), path));
        for (result, path) in files.chain(directories).chain(output) {
            if let Err(error) = result
                && error.kind() != ErrorKind::NotFound
            {
                print_diagnostic(format_args!("cannot remove {}: {error}", path.display()));
            }
        }
    }
}

/// Locks the registry. Termination by a signal is delayed until the guard is dropped.
pub fn lock_incomplete_paths() -> MutexGuard<'static, IncompletePaths> {
    static REGISTRY: Mutex<IncompletePaths> = Mutex::new(IncompletePaths {
        files: Vec::new(),
        directories: Vec::new(),
        output_directory: None,
    });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `operation`, and removes `paths` if a signal terminates the process before it returns.
pub fn remove_on_signal<T>(paths: IncompletePaths, operation: impl FnOnce() -> T) -> T {
    *lock_incomplete_paths() = paths;
    let result = operation();
    *lock_incomplete_paths() = IncompletePaths::default();
    result
}

/// Starts the signal thread. It must be called before any other thread is spawned, so that every
/// thread inherits the signal mask.
pub fn start_signal_thread() -> Result {
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    let signals: SigSet = signals.into_iter().filter(|signal| !is_ignored(*signal)).collect();
    signals.thread_block().map_err(io::Error::from)?;
    thread::Builder::new().name("clade-signals".into()).spawn(move || -> nix::Result<()> {
        let signal = signals.wait()?;
        let mut paths = lock_incomplete_paths();
        paths.remove_all();
        signals.thread_unblock()?;
        raise(signal)
    })?;
    Ok(())
}

/// Whether the parent process, such as `nohup`, set `signal` to be ignored.
#[allow(unsafe_code)]
fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action the call only writes to `action`, which is valid when zeroed.
    unsafe {
        libc::sigaction(signal as libc::c_int, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
