//! Deleted files, and the permissions of copies, on the real file system.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cladedb::{Database, Error, Options};

use super::processes::{last_written, write_next};

fn get_mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o777
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn second_writer_is_rejected_after_lock_file_is_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let db = Database::open(&directory).unwrap();
    fs::remove_file(directory.path().join("lock.clade")).unwrap();
    assert!(matches!(Database::open(&directory), Err(Error::Locked(_))));
    assert!(matches!(Database::compact(&directory, &Options::new()), Err(Error::Locked(_))));
    write_next(&db, 0);
    drop(db);
    assert_eq!(last_written(&Database::open(&directory).unwrap().snapshot()), 0);
}

#[test]
fn open_fails_if_data_file_is_deleted_and_log_remains() {
    let directory = tempfile::tempdir().unwrap();
    write_next(&Database::open(&directory).unwrap(), 0);
    let (data_path, log_path) =
        (directory.path().join("data.clade"), directory.path().join("log.clade"));
    fs::remove_file(&data_path).unwrap();
    let log = fs::read(&log_path).unwrap();
    let errors = [
        Database::open(&directory).unwrap_err(),
        Options::new().create(false).open(&directory).unwrap_err(),
        Options::new().read_only(true).open(&directory).unwrap_err(),
        Database::temporary().unwrap().backup(&directory).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(&error, Error::Corrupt { file, .. } if *file == data_path), "{error}");
    }
    assert!(!data_path.exists());
    assert_eq!(fs::read(&log_path).unwrap(), log);

    fs::remove_file(log_path).unwrap();
    assert!(Database::open(&directory).unwrap().list_collection_names().is_empty());
}

#[test]
fn backup_permissions_are_no_wider_than_source() {
    for (directory_mode, file_mode, max_mode) in
        [(0o700, 0o644, 0o600), (0o755, 0o600, 0o600), (0o750, 0o644, 0o640), (0o755, 0o644, 0o644)]
    {
        let root = tempfile::tempdir().unwrap();
        let [source, created, existing] =
            ["db", "created", "existing"].map(|name| root.path().join(name));
        let db = Database::open(&source).unwrap();
        set_mode(&source, directory_mode);
        set_mode(source.join("data.clade"), file_mode);
        fs::create_dir(&existing).unwrap();
        // The files of an interrupted backup must not pass on their permissions.
        for name in ["new.clade", "log.clade"] {
            fs::write(existing.join(name), "").unwrap();
            set_mode(existing.join(name), 0o666);
        }
        let default_mode = get_mode(source.join("log.clade"));
        for destination in [&created, &existing] {
            db.backup(destination).unwrap();
            for name in ["data.clade", "log.clade"] {
                assert_eq!(get_mode(destination.join(name)), max_mode & default_mode, "{name}");
            }
        }
        assert_eq!(get_mode(&created), directory_mode & get_mode(&existing));
    }
}

#[test]
fn temporary_database_and_its_backup_are_owner_only() {
    let (db, destination) = (Database::temporary().unwrap(), tempfile::tempdir().unwrap());
    assert_eq!([db.path(), db.path().parent().unwrap()].map(get_mode), [0o700; 2]);
    db.backup(&destination).unwrap();
    assert_eq!(get_mode(destination.path().join("data.clade")), 0o600);
}

/// Records the mode of `new.clade` whenever it is opened.
struct ModeRecorder(std::sync::Mutex<Vec<u32>>);

mod mode_recorder {
    use std::io::Result;
    use std::path::Path;

    use cladedb_wal::{Access, File, FileSystem, OsFileSystem};

    // SAFETY: every file comes from `OsFileSystem`.
    #[allow(unsafe_code)]
    unsafe impl FileSystem for super::ModeRecorder {
        fn open(&self, path: &Path, access: Access) -> Result<Box<dyn File>> {
            let file = OsFileSystem.open(path, access)?;
            if path.ends_with("new.clade") {
                self.0.lock().unwrap().push(super::get_mode(path));
            }
            Ok(file)
        }

        fn create_restricted_file(&self, path: &Path, source: &Path) -> Result<()> {
            OsFileSystem.create_restricted_file(path, source)
        }

        fn exists(&self, path: &Path) -> Result<bool> {
            OsFileSystem.exists(path)
        }

        fn create_directory(&self, path: &Path) -> Result<()> {
            OsFileSystem.create_directory(path)
        }

        fn sync_directory(&self, path: &Path) -> Result<()> {
            OsFileSystem.sync_directory(path)
        }

        fn rename(&self, from: &Path, to: &Path) -> Result<()> {
            OsFileSystem.rename(from, to)
        }

        fn remove(&self, path: &Path) -> Result<()> {
            OsFileSystem.remove(path)
        }
    }
}

#[test]
fn compaction_file_is_restricted_from_creation() {
    let directory = tempfile::tempdir().unwrap();
    write_next(&Database::open(&directory).unwrap(), 0);
    set_mode(directory.path().join("data.clade"), 0o600);
    let recorder = std::sync::Arc::new(ModeRecorder(Default::default()));
    Database::compact(&directory, &Options::new().file_system(recorder.clone())).unwrap();
    assert_eq!(*recorder.0.lock().unwrap(), [0o600]);
}
