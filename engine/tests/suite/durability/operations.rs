//! Backup, compaction, read-only opening, large transactions and the bulk load.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use cladedb::bson::Document;
use cladedb::{Database, Error, Options, doc};
use cladedb_wal::FileSystem;
use cladedb_wal::simulation::{CrashKind, Fault, SimulatedDisk};
use fastrand::Rng;

use super::model::{INDEXES, NODES, State, id_of};
use super::processes::{last_written, write_next};
use super::{DATA, LOG, PATH, assert_sound, crash, on};

/// Gives the database every index kind, and nodes in a random order.
fn fill(db: &Database, nodes: i32) -> State {
    let (mut state, mut rng) = (State::default(), Rng::with_seed(0));
    db.transaction(|txn| {
        INDEXES.into_iter().try_for_each(|name| state.toggle_index(txn, name))?;
        (0..nodes).try_for_each(|_| state.edit_node(txn, &mut rng, nodes))
    })
    .unwrap();
    state
}

#[track_caller]
fn assert_holds(db: &Database, state: &State) {
    assert!(State::read(&db.snapshot()).unwrap() == *state);
    assert_sound(db);
}

/// Whether a scan meets the nodes in the order of a depth-first walk.
fn is_clustered(db: &Database) -> bool {
    let snapshot = db.snapshot();
    let nodes = snapshot.collection::<Document>(NODES);
    let scanned = nodes.find(doc! {}).run_raw().unwrap().map(|node| id_of(node.unwrap()));
    let walked = nodes.tree("tree").walk_forest(u32::MAX).unwrap();
    scanned.eq(walked.map(|visit| id_of(visit.unwrap().document())))
}

#[test]
fn a_backup_during_writes_holds_one_state_no_older_than_its_start() {
    let disk = SimulatedDisk::new(0);
    let (db, last) = (on(&disk).memory_budget(128 << 10).open(PATH).unwrap(), AtomicI32::new(0));
    write_next(&db, 0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for number in 1..1500 {
                write_next(&db, number);
                last.store(number, SeqCst);
            }
        });
        for copy in (0..40).take_while(|copy| *copy == 0 || !writer.is_finished()) {
            let (owed, path) = (last.load(SeqCst), format!("/backups/{copy}"));
            db.backup(&path).unwrap();
            let copy = on(&disk).create(false).open(&path).unwrap();
            assert!(last_written(&copy.snapshot()) >= owed);
            assert_sound(&copy);
        }
    });
    for occupied in [PATH, "/backups/0"] {
        let error = db.backup(occupied).unwrap_err();
        assert!(error.to_string().contains("already holds a database"), "{error}");
    }
}

#[test]
fn compaction_returns_space_restores_clustering_and_keeps_permissions() {
    let directory = tempfile::tempdir().unwrap();
    let (db, data) = (Database::open(&directory).unwrap(), directory.path().join("data.clade"));
    let (state, bulk) = (fill(&db, 300), db.collection::<Document>("bulk"));
    bulk.insert_one(doc! { "padding": "x".repeat(2 << 20) }).and_then(|_| db.checkpoint()).unwrap();
    bulk.drop().unwrap();
    assert!(!is_clustered(&db));
    let reader = Options::new().read_only(true).open(&directory).unwrap();
    // The snapshot keeps the close from shrinking the file.
    let _snapshot = reader.snapshot();
    drop((db, bulk));
    std::fs::set_permissions(&data, PermissionsExt::from_mode(0o600)).unwrap();

    let before = data.metadata().unwrap();
    Database::compact(&directory, &Options::new()).unwrap();
    let after = data.metadata().unwrap();
    assert!(after.len() + (2 << 20) < before.len());
    assert_eq!(after.permissions(), before.permissions());
    let db = Database::open(&directory).unwrap();
    assert!(is_clustered(&db));
    assert_holds(&db, &state);
    assert_holds(&reader, &state);
}

#[test]
fn a_crash_anywhere_in_a_compaction_loses_nothing_and_leaves_no_file() {
    let disk = SimulatedDisk::new(0);
    let state = fill(&on(&disk).open(PATH).unwrap(), 30);
    for crash_kind in [CrashKind::Kill, CrashKind::PowerCut, CrashKind::TotalPowerCut] {
        for spared in 0.. {
            disk.schedule(Fault::Halt, None, spared);
            let outcome = Database::compact(PATH, &on(&disk));
            disk.restart(crash_kind);
            assert_holds(&on(&disk).create(false).open(PATH).unwrap(), &state);
            assert!(!disk.exists("/db/new.clade".as_ref()).unwrap());
            if outcome.is_ok() {
                break;
            }
        }
    }
}

#[test]
fn a_read_only_opener_replays_the_log_on_read_only_media_and_changes_no_byte() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    let state = fill(&db, 100);
    crash(&disk, db, CrashKind::TotalPowerCut);
    disk.remove("/db/lock.clade".as_ref()).unwrap();
    let files = || [DATA, LOG, "/db/lock.clade"].map(|path| disk.read(path).ok());
    let before = files();
    for is_media_read_only in [false, true] {
        disk.set_read_only(is_media_read_only);
        let db = on(&disk).read_only(true).memory_budget(32 << 10).open(PATH).unwrap();
        assert_holds(&db, &state);
        assert!(matches!(db.collection::<Document>(NODES).delete(1), Err(Error::ReadOnly)));
        assert!(matches!(db.checkpoint(), Err(Error::ReadOnly)));
        db.close().unwrap();
        assert!(files() == before);
    }
    assert!(matches!(on(&disk).open(PATH), Err(Error::Io { .. })));
    assert!(matches!(on(&disk).read_only(true).open("/none"), Err(Error::NoDatabase(_))));
}

#[test]
fn a_transaction_many_times_the_memory_budget_is_all_or_nothing() {
    const BUDGET: usize = 128 << 10;
    let disk = SimulatedDisk::new(0);
    let open = || on(&disk).memory_budget(BUDGET).open(PATH).unwrap();
    let padding = "x".repeat(1000);
    let documents = || (0..2000).map(|id| doc! { "_id": id, "padding": &padding });
    let mut db = open();
    for commits in [false, true] {
        let txn = db.begin().unwrap();
        txn.collection::<Document>("c").insert_many(documents()).unwrap();
        assert!(disk.read(DATA).unwrap().len() > 10 * BUDGET, "it has not spilled");
        assert!(db.collection::<Document>("c").is_empty().unwrap());
        if commits {
            txn.commit().unwrap()
        } else {
            txn.rollback()
        }
        assert_sound(&db);
        crash(&disk, db, CrashKind::PowerCut);
        db = open();
        let expected = Vec::from_iter(documents().filter(|_| commits));
        assert!(crate::support::all(&db.collection("c")) == expected);
        assert_sound(&db);
    }
}

#[test]
fn a_bulk_load_equals_ordinary_inserts() {
    let (mut state, mut rng) = (State::default(), Rng::with_seed(0));
    let mut nodes: Vec<_> = (0..400).map(|id| state.new_node(id, &mut rng)).collect();
    rng.shuffle(&mut nodes);
    let [loaded, inserted] = [(); 2].map(|()| Database::temporary().unwrap());
    state.indexes = [&loaded, &inserted].map(|db| fill(db, 0))[0].indexes.clone();
    let load = |nodes: &[Document]| {
        let mut load = loaded.collection::<Document>(NODES).load();
        nodes.iter().try_for_each(|node| load.push(node)).and_then(|()| load.finish())
    };

    let repeated = load(&[&nodes[..], &nodes[..1]].concat());
    assert!(matches!(repeated, Err(Error::DuplicateKey { .. })), "{repeated:?}");
    let orphan = load(&[doc! { "_id": 1, "parent": 0 }]);
    assert!(matches!(orphan, Err(Error::MissingParent { .. })), "{orphan:?}");
    assert_eq!(load(&nodes).unwrap(), 400);
    assert!(is_clustered(&loaded));
    inserted.collection::<Document>(NODES).insert_many(&nodes).unwrap();

    // A second load meets a collection that has documents.
    let more: Vec<_> = (400..420).map(|id| state.new_node(id, &mut rng)).collect();
    load(&more).unwrap();
    inserted.collection::<Document>(NODES).insert_many(&more).unwrap();
    assert_holds(&loaded, &state);
    assert_holds(&inserted, &state);
}
