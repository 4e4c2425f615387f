//! The simulated disk really does what its fault model says.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use crate::fs::simulation::{CrashKind, Fault, Operation, SimulatedDisk};
use crate::{Access, File, FileSystem, OsFileSystem};

/// A disk with the durable file `/f`, two sectors of ones.
fn with_file(seed: u64) -> (SimulatedDisk, Box<dyn File>) {
    let disk = SimulatedDisk::new(seed);
    let file = disk.open(Path::new("/f"), Access::Create).unwrap();
    file.write_at(&[1; 1024], 0).and_then(|()| file.sync()).unwrap();
    disk.sync_directory(Path::new("/")).unwrap();
    (disk, file)
}

/// The byte that fills each sector of `/f`.
fn sectors(disk: &SimulatedDisk) -> Vec<u8> {
    let bytes = disk.read("/f").unwrap();
    assert!(bytes.chunks(512).all(|sector| sector.iter().all(|byte| *byte == sector[0])));
    bytes.into_iter().step_by(512).collect()
}

#[test]
fn power_loss_tears_reorders_and_drops_unsynced_writes() {
    let outcomes = (0..2000).map(|seed| {
        let (disk, file) = with_file(seed);
        file.write_at(&[2; 1024], 0).and_then(|()| file.write_at(&[3; 512], 1024)).unwrap();
        drop(file);
        disk.restart(CrashKind::Kill);
        assert_eq!(sectors(&disk), [2, 2, 3]);
        disk.restart(CrashKind::PowerCut);
        sectors(&disk)
    });
    let heads = [[1, 1], [1, 2], [2, 1], [2, 2]];
    let all = heads.iter().flat_map(|head| [&[][..], &[0], &[3]].map(|tail| [head, tail].concat()));
    assert_eq!(outcomes.collect::<BTreeSet<_>>(), all.collect());
}

#[test]
fn failed_sync_leaves_cached_bytes_non_durable() {
    let is_lost = |seed: &u64| {
        let (disk, file) = with_file(*seed);
        disk.schedule(Fault::Error, Some(Operation::Sync), 0);
        file.write_at(&[2; 1024], 0).unwrap();
        file.sync().unwrap_err();
        file.sync().unwrap();
        assert_eq!(sectors(&disk), [2, 2]);
        drop(file);
        disk.restart(CrashKind::Eviction);
        sectors(&disk) == [1, 1]
    };
    assert!((1..50).contains(&(0..50).filter(is_lost).count()));
}

#[test]
fn directory_entries_are_durable_only_after_directory_sync() {
    let (disk, file) = with_file(0);
    drop(file);
    disk.rename(Path::new("/f"), Path::new("/g")).unwrap();
    disk.create_directory(Path::new("/d")).unwrap();
    disk.open(Path::new("/d/f"), Access::Create).unwrap();
    disk.sync_directory(Path::new("/d")).unwrap();
    disk.restart(CrashKind::TotalPowerCut);
    let exists = ["/f", "/g", "/d", "/d/f"].map(|path| disk.exists(Path::new(path)).unwrap());
    assert_eq!(exists, [true, false, false, false]);
}

#[test]
fn full_disk_rejects_growth_and_halted_disk_rejects_all_writes() {
    let (disk, file) = with_file(0);
    disk.schedule(Fault::Full, None, 0);
    file.write_at(&[2; 512], 0).unwrap();
    assert_eq!(file.write_at(&[3; 1024], 512).unwrap_err().kind(), ErrorKind::StorageFull);
    disk.halt();
    file.write_at(&[4; 512], 0).unwrap_err();
    assert_eq!(sectors(&disk), [2, 3]);
}

#[test]
fn simulated_locks_match_flock() {
    let directory = tempfile::tempdir().unwrap();
    let systems: [(&dyn FileSystem, _); 2] =
        [(&OsFileSystem, directory.path().join("f")), (&SimulatedDisk::new(0), "/f".into())];
    for (system, path) in systems {
        let [a, b, c] = [(); 3].map(|()| system.open(&path, Access::Create).unwrap());
        assert!(a.try_lock().unwrap() && !b.try_lock().unwrap());
        a.unlock().and_then(|()| a.lock_shared()).and_then(|()| b.lock_shared()).unwrap();
        drop(a);
        assert!(!c.try_lock().unwrap());
        drop(b);
        assert!(c.try_lock().unwrap());
    }
}

/// `sync_file_range` fails with `ESPIPE` on a character device.
#[test]
fn rejected_writeback_hint_is_not_an_error() {
    let device = OsFileSystem.open("/dev/null".as_ref(), Access::Write).unwrap();
    assert!(device.start_writeback(0, 4096).is_ok());
}
