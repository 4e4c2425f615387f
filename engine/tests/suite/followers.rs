//! Read-only handles that follow the writer, and waiting for commits.

use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use cladedb::bson::Document;
use cladedb::{Database, Durability, Error, MapView, Options, Snapshot, doc};
use fastrand::Rng;

use crate::support::{all, assert_sound, get_first_seed};

const DOCUMENT_COUNT: i32 = 300;
const TIMEOUT: Duration = Duration::from_secs(60);

/// The small budget makes a checkpoint of every few dozen commits.
fn get_writer_options() -> Options {
    Options::new().durability(Durability::Os).memory_budget(256 << 10)
}

fn open_reader(path: impl AsRef<Path>) -> Database {
    Options::new().read_only(true).open(path).unwrap()
}

fn save_revision(db: &Database, id: i32, revision: i32) {
    let document = doc! { "_id": id, "revision": revision, "padding": "x".repeat(1500) };
    db.collection::<Document>("c").save(document).unwrap();
}

fn read_revisions(snapshot: &Snapshot) -> Vec<i32> {
    all(&snapshot.collection("c")).iter().map(|it| it.get_i32("revision").unwrap()).collect()
}

#[test]
fn snapshots_have_every_acknowledged_commit_and_never_change() {
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(get_first_seed()));
    let mut db = get_writer_options().open(&directory).unwrap();
    let readers = [open_reader(&directory), open_reader(&directory)];
    let (mut model, mut held_snapshots) = (vec![0; 40], Vec::new());
    (0..40).for_each(|id| save_revision(&db, id, 0));
    for revision in 1..1200 {
        match rng.u32(..120) {
            0 => db.checkpoint().unwrap(),
            1 | 2 => {
                drop(db);
                if rng.bool() {
                    Database::compact(&directory, &get_writer_options()).unwrap();
                }
                db = get_writer_options().open(&directory).unwrap();
            }
            3..8 if !held_snapshots.is_empty() => {
                let (snapshot, expected) =
                    held_snapshots.swap_remove(rng.usize(..held_snapshots.len()));
                assert_eq!(read_revisions(&snapshot), expected);
            }
            8..12 => held_snapshots.push((readers[rng.usize(..2)].snapshot(), model.clone())),
            12 => assert_sound(&readers[0]),
            _ => {
                let id = rng.usize(..model.len());
                save_revision(&db, id as i32, revision);
                model[id] = revision;
            }
        }
        let reader = &readers[usize::from(rng.u32(..50) == 0)];
        assert_eq!(read_revisions(&reader.snapshot()), model);
    }
    for (snapshot, expected) in held_snapshots {
        assert_eq!(read_revisions(&snapshot), expected);
    }
}

#[test]
fn reader_follows_schema_changes_and_synced_commits() {
    let directory = tempfile::tempdir().unwrap();
    let (db, reader) = (Database::open(&directory).unwrap(), open_reader(&directory));
    let (nodes, followed) = (db.collection::<Document>("c"), reader.collection::<Document>("c"));
    nodes.insert_many([doc! { "_id": 1 }, doc! { "_id": 2, "parent": 1 }]).unwrap();
    assert_eq!(followed.len().unwrap(), 2);
    nodes.ensure_tree("parent").unwrap();
    assert_eq!(followed.tree("parent").children(1).unwrap().count(), 1);
    // A cached plan must not outlive its index.
    for (field, other_field) in [("a", "b"), ("b", "a")] {
        nodes.update_many(doc! {}, doc! { "$set": { field: 1, other_field: 2 } }).unwrap();
        let index_name = nodes.create_index(doc! { "key": { field: 1 } }).unwrap();
        assert_eq!(followed.count_documents(doc! { "a": 1 }).unwrap(), 2 * u64::from(field == "a"));
        assert_eq!(followed.count_documents(doc! { "b": 1 }).unwrap(), 2 * u64::from(field == "b"));
        nodes.drop_index(&index_name).unwrap();
    }
    nodes.drop().unwrap();
    assert!(reader.list_collection_names().is_empty());
}

#[test]
fn reader_does_not_use_an_index_that_the_writer_left_stale() {
    let directory = tempfile::tempdir().unwrap();
    let create_view = || MapView::new("all", "1", |_, out| out.emit(1, 1));
    let db = Database::open(&directory).unwrap();
    db.collection::<Document>("c").ensure_map_view(create_view(), doc! {}).unwrap();
    drop(db);
    let db = Database::open(&directory).unwrap();
    let reader = Options::new().read_only(true).view(create_view()).open(&directory).unwrap();
    let count_rows =
        || reader.collection::<Document>("c").view("all").query().rows().map(Iterator::count);
    assert_eq!(count_rows().unwrap(), 0);
    save_revision(&db, 1, 1);
    assert!(matches!(count_rows(), Err(Error::IndexUnavailable(_))));
}

/// Returns the size of the data file after many updates, each of which `observe` follows.
fn measure_file_size(mut observe: impl FnMut(&Path)) -> u64 {
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let db = get_writer_options().open(&directory).unwrap();
    (0..DOCUMENT_COUNT).for_each(|id| save_revision(&db, id, 0));
    for revision in 1..2000 {
        save_revision(&db, rng.i32(0..DOCUMENT_COUNT), revision);
        observe(directory.path());
    }
    directory.path().join("data.clade").metadata().unwrap().len()
}

#[test]
fn reader_pins_only_the_checkpoints_of_its_open_snapshots() {
    let size_alone = measure_file_size(|_| {});
    let mut reader = None;
    let size_beside_idle = measure_file_size(|path| {
        reader.get_or_insert_with(|| open_reader(path));
    });
    assert!(size_beside_idle <= size_alone * 5 / 4, "{size_beside_idle} and {size_alone}");

    // The snapshots overlap, so there is no moment without one.
    let (mut reader, mut snapshot) = (None, None);
    let size_beside_busy = measure_file_size(|path| {
        snapshot = Some(reader.get_or_insert_with(|| open_reader(path)).snapshot());
    });
    assert!(size_beside_busy <= size_alone * 5 / 4, "{size_beside_busy} and {size_alone}");

    let mut first_snapshot = None;
    let size_beside_old = measure_file_size(|path| {
        first_snapshot.get_or_insert_with(|| open_reader(path).snapshot());
    });
    assert!(size_beside_old <= size_alone * 5 / 2, "{size_beside_old} and {size_alone}");
    assert_eq!(read_revisions(&first_snapshot.unwrap()).iter().sum::<i32>(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn reader_closes_the_data_file_that_a_compaction_replaced() {
    let directory = tempfile::tempdir().unwrap();
    save_revision(&Database::open(&directory).unwrap(), 0, 7);
    let reader = open_reader(&directory);
    let has_deleted_file = || {
        let entries = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let mut targets = entries.filter_map(|entry| entry.path().read_link().ok());
        targets.any(|target| target == directory.path().join("data.clade (deleted)"))
    };
    Database::compact(&directory, &Options::new()).unwrap();
    assert!(has_deleted_file());
    assert_eq!(read_revisions(&reader.snapshot()), [7]);
    assert!(!has_deleted_file());
}

#[test]
fn reader_threads_see_monotonic_states_beside_a_busy_writer() {
    let directory = tempfile::tempdir().unwrap();
    let db = get_writer_options().open(&directory).unwrap();
    (0..8).for_each(|id| save_revision(&db, id, id));
    let (reader, is_done) = (open_reader(&directory), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut latest = 0;
                while !is_done.load(Relaxed) {
                    let mut revisions = read_revisions(&reader.snapshot());
                    revisions.sort_unstable();
                    assert!(revisions[7] >= latest && revisions[7] - revisions[0] == 7);
                    latest = revisions[7];
                }
            });
        }
        let _stop = std::mem::DropGuard::new((), |()| is_done.store(true, Relaxed));
        for revision in 8..2000 {
            save_revision(&db, revision % 8, revision);
            if revision % 10 == 0 {
                assert_eq!(read_revisions(&reader.snapshot())[revision as usize % 8], revision);
            }
        }
    });
}

#[test]
fn watchers_wake_after_a_commit() {
    let db = Database::temporary().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for (id, handle) in (0..).zip([db.clone(), open_reader(db.path())]) {
        let mut blocking = handle.watch_commits();
        let (mut asynchronous, mut slow) = (blocking.clone(), blocking.clone());
        assert!(!blocking.wait_timeout(Duration::from_millis(5)).unwrap());
        assert!(pin!(slow.wait()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let task = runtime.spawn(async move { asynchronous.wait().await });
        thread::scope(|scope| {
            scope.spawn(|| assert!(blocking.wait_timeout(TIMEOUT).unwrap()));
            scope.spawn(|| runtime.block_on(task).unwrap().unwrap());
            thread::sleep(Duration::from_millis(20));
            save_revision(&db, id, 1);
        });
        save_revision(&db, id, 2);
        assert!(slow.wait_timeout(Duration::ZERO).unwrap());
        assert!(!slow.wait_timeout(Duration::ZERO).unwrap());
    }
}

#[test]
fn close_ends_the_wait() {
    let db = Database::temporary().unwrap();
    let mut commits = db.watch_commits();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| while commits.wait_timeout(Duration::MAX).is_ok() {});
        thread::sleep(Duration::from_millis(20));
        db.close().unwrap();
        waiter.join().unwrap();
    });
    assert!(matches!(commits.wait_timeout(TIMEOUT), Err(Error::WritesStopped(_))));
}
