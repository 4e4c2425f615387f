//! The size of the data file: shrinking, and the fill of leaves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cladedb::bson::Document;
use cladedb::{Database, doc};
use cladedb_wal::simulation::{CrashKind, Fault, SimulatedDisk};
use fastrand::Rng;

use super::model::{INDEXES, State};
use super::processes::{last_written, write_next};
use super::{DATA, PATH, assert_sound, on};

const FREED_BYTES: usize = 3 << 20;

/// Every kind of page and overflow extent lies after `FREED_BYTES` of free pages.
fn create_database_with_hole(disk: &SimulatedDisk) -> (Database, State) {
    let db = on(disk).open(PATH).unwrap();
    let filler = db.collection::<Document>("filler");
    filler
        .insert_one(doc! { "value": "x".repeat(FREED_BYTES) })
        .and_then(|_| db.checkpoint())
        .unwrap();
    let (mut state, mut rng) = (State::default(), Rng::with_seed(0));
    db.transaction(|transaction| {
        INDEXES.into_iter().try_for_each(|name| state.toggle_index(transaction, name))?;
        (0..60).try_for_each(|_| state.edit_node(transaction, &mut rng, 60))?;
        let create_long_id = |digit: u8| doc! { "_id": digit.to_string().repeat(3000) };
        transaction
            .collection::<Document>("long")
            .insert_many((0..10).map(create_long_id))
            .map(drop)
    })
    .unwrap();
    filler.drop().unwrap();
    (db, state)
}

#[test]
fn close_shrinks_file_after_last_snapshot_is_dropped() {
    let disk = SimulatedDisk::new(0);
    let (db, state) = create_database_with_hole(&disk);
    let handle = db.clone();
    db.close().unwrap();
    let snapshot = handle.snapshot();
    drop(handle);
    assert!(disk.read(DATA).unwrap().len() > FREED_BYTES);
    assert!(State::read(&snapshot).unwrap() == state);
    drop(snapshot);

    let stats = on(&disk).read_only(true).open(PATH).unwrap().stats().unwrap();
    assert_eq!(disk.read(DATA).unwrap().len() as u64, stats.file_bytes);
    assert!(stats.free_bytes < FREED_BYTES as u64 / 10, "{stats:?}");
    let db = on(&disk).open(PATH).unwrap();
    assert!(State::read(&db.snapshot()).unwrap() == state);
    assert_sound(&db);
}

#[test]
fn close_keeps_pages_of_read_only_handle() {
    let disk = SimulatedDisk::new(0);
    let (db, state) = create_database_with_hole(&disk);
    let snapshot = on(&disk).read_only(true).open(PATH).unwrap().snapshot();
    db.close().unwrap();
    assert!(State::read(&snapshot).unwrap() == state);
    assert_eq!(crate::support::all(&snapshot.collection("long")).len(), 10);
}

#[test]
fn shrink_defers_truncation_until_snapshot_is_dropped() {
    let disk = SimulatedDisk::new(0);
    let (db, state) = create_database_with_hole(&disk);
    let other_process = on(&disk).read_only(true).open(PATH).unwrap();
    // The first keeps the pages at the end of the file, and the second only its mapping.
    for holder in [&other_process, &db] {
        db.checkpoint().unwrap();
        let snapshot = holder.snapshot();
        db.shrink().unwrap();
        assert!(disk.read(DATA).unwrap().len() > FREED_BYTES);
        assert!(State::read(&snapshot).unwrap() == state);
        assert_sound(&db);
    }
    db.checkpoint().unwrap();
    assert!(disk.read(DATA).unwrap().len() < FREED_BYTES / 2);
    assert!(State::read(&other_process.snapshot()).unwrap() == state);
    assert_sound(&db);
}

#[test]
fn shrink_runs_beside_reader_and_writer() {
    let disk = SimulatedDisk::new(0);
    let (db, state) = create_database_with_hole(&disk);
    write_next(&db, 0);
    let is_finished = AtomicBool::new(false);
    let last_number = std::thread::scope(|scope| {
        let numbers = (1..).take_while(|_| !is_finished.load(Relaxed));
        let writer = scope.spawn(|| numbers.inspect(|number| write_next(&db, *number)).last());
        scope.spawn(|| {
            while !is_finished.load(Relaxed) {
                last_written(&db.snapshot());
            }
        });
        let results = [db.shrink(), db.shrink(), db.shrink()];
        is_finished.store(true, Relaxed);
        results.into_iter().for_each(Result::unwrap);
        writer.join().unwrap().unwrap_or(0)
    });
    db.checkpoint().unwrap();
    assert!(disk.read(DATA).unwrap().len() < FREED_BYTES);
    super::crash(&disk, db, CrashKind::PowerCut);
    let db = on(&disk).open(PATH).unwrap();
    assert_eq!(last_written(&db.snapshot()), last_number);
    assert!(State::read(&db.snapshot()).unwrap() == state);
    assert_sound(&db);
}

#[test]
fn crash_during_shrinking_loses_nothing() {
    [false, true].into_iter().for_each(crash_at_each_shrink_operation);
}

fn crash_at_each_shrink_operation(is_online: bool) {
    for skip_count in 0.. {
        let disk = SimulatedDisk::new(skip_count.into());
        let (db, state) = create_database_with_hole(&disk);
        disk.schedule(Fault::Halt, None, skip_count);
        if is_online {
            assert_eq!(db.shrink().is_err(), disk.struck().is_some());
            disk.halt();
        }
        drop(db);
        let has_crashed = disk.struck().is_some();
        disk.restart(CrashKind::PowerCut);
        let db = on(&disk).open(PATH).unwrap();
        assert!(State::read(&db.snapshot()).unwrap() == state);
        assert_sound(&db);
        if !has_crashed {
            assert!(skip_count > 15);
            break;
        }
    }
}

/// The bytes of the first secondary index of the collection "c".
fn get_index_bytes(db: &Database) -> u64 {
    db.stats().unwrap().collections[0].indexes[1].bytes
}

#[test]
fn random_inserts_fill_leaves_to_three_quarters() {
    let (db, collection) = crate::support::fresh();
    let name = collection.create_index(doc! { "key": { "key": 1 } }).unwrap();
    let mut rng = Rng::with_seed(0);
    let create_document = |id: i32| doc! { "_id": id, "key": format!("{:032x}", rng.u128(..)) };
    collection.insert_many((0..20_000).map(create_document)).unwrap();
    let inserted_bytes = get_index_bytes(&db);
    assert_sound(&db);
    collection.rebuild_index(&name).unwrap();
    // Splitting alone gives 69%.
    let fill_percent = 100 * get_index_bytes(&db) / inserted_bytes;
    assert!(fill_percent >= 77, "{fill_percent}%");
}

#[test]
fn descending_inserts_keep_consecutive_keys_implicit() {
    let (db, collection) = crate::support::fresh();
    collection.create_index(doc! { "key": { "status": 1 } }).unwrap();
    collection.insert_many((0..6000).map(|id| doc! { "_id": id, "status": "open" })).unwrap();
    for id in (0..6000).rev() {
        collection.update(id, doc! { "$set": { "status": "done" } }).unwrap();
    }
    assert_eq!(collection.count_documents(doc! { "status": "done" }).unwrap(), 6000);
    assert_sound(&db);
    assert!(get_index_bytes(&db) < 6000 * 8, "{}", get_index_bytes(&db));
}

#[test]
fn tree_index_size_follows_document_count_under_churn() {
    let (db, collection) = crate::support::fresh();
    collection.create_index(doc! { "key": { "parent": "tree" } }).unwrap();
    collection.insert_one(doc! { "_id": -1 }).unwrap();
    let run_rounds = |rounds: std::ops::Range<i32>| {
        for first_id in rounds.map(|round| round * 1000) {
            let create_node = |id| doc! { "_id": id, "parent": -1 };
            collection.insert_many((first_id..first_id + 1000).map(create_node)).unwrap();
            collection
                .delete_many(doc! { "_id": { "$gte": first_id, "$lt": first_id + 999 } })
                .unwrap();
        }
        get_index_bytes(&db)
    };
    let (early_bytes, late_bytes) = (run_rounds(0..6), run_rounds(6..24));
    assert!(late_bytes <= early_bytes * 5 / 4, "{early_bytes} bytes, then {late_bytes}");
    assert_eq!(collection.count_documents(doc! { "parent": -1 }).unwrap(), 24);
    assert_sound(&db);
}
