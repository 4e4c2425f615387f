//! The file format stays readable: a database written earlier opens, and a later one is refused.

use std::path::{Path, PathBuf};

use cladedb::bson::Document;
use cladedb::{Database, Error, Options, doc};
use cladedb_wal::simulation::{CrashKind, Fault, SimulatedDisk};

use super::model::{INDEXES, NODES, definition};
use super::{DATA, LOG, PATH, assert_sound, crash, on, setting};
use crate::support::all;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const CURRENT_FORMAT: u32 = 2;
const FILES: [&str; 2] = ["data.clade", "log.clade"];

fn get_fixture_directory(format: u32) -> PathBuf {
    Path::new(FIXTURES).join(format!("format-{format}"))
}

/// The data file and the log of a fixture.
fn read_fixture(format: u32) -> [Vec<u8>; 2] {
    FILES.map(|name| std::fs::read(get_fixture_directory(format).join(name)).unwrap())
}

/// Node 7 has a value and a key that are too long for a leaf.
fn node(id: i32) -> Document {
    let parent = (id > 0).then_some((id - 1) / 3);
    doc! {
        "_id": id,
        "parent": parent,
        "links": Vec::from_iter(parent.into_iter().chain((id > 9).then_some(id % 7))),
        "path": format!("/{}/{id}{}", id % 3, "é".repeat(if id == 7 { 1100 } else { 0 })),
        "n": id * 7 % 50,
        "end": id * 7 % 50 + id % 9,
    }
}

/// The first 100 nodes are checkpointed, with shortcuts. What follows is only in the log, which gets
/// every kind of table operation that documents and indexes can cause.
fn write_fixture() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    let nodes = db.collection::<Document>(NODES);
    INDEXES.iter().try_for_each(|name| nodes.create_index(definition(name)).map(drop)).unwrap();
    nodes.insert_many((0..100).map(node)).unwrap();
    nodes.rebuild_index("_id_").and_then(|()| db.checkpoint()).unwrap();
    nodes.insert_many((100..111).map(node)).unwrap();
    nodes.count_documents(doc! { "end": 3 }).unwrap();
    nodes.delete(110).unwrap();
    let scratch = db.collection::<Document>("scratch");
    scratch.insert_one(node(0)).and_then(|_| scratch.drop()).unwrap();
    drop((nodes, scratch));
    crash(&disk, db, CrashKind::TotalPowerCut);
    let directory = get_fixture_directory(CURRENT_FORMAT);
    std::fs::create_dir(&directory).expect("a released format keeps its fixture");
    for (name, path) in FILES.into_iter().zip([DATA, LOG]) {
        std::fs::write(directory.join(name), disk.read(path).unwrap()).unwrap();
    }
}

#[test]
fn the_fixture_opens_with_every_index_and_replays_its_log() {
    if setting("CLADEDB_WRITE_FIXTURE").is_some() {
        write_fixture();
    }
    (1..=CURRENT_FORMAT).for_each(check_fixture);
}

fn check_fixture(format: u32) {
    let copy = tempfile::tempdir().unwrap();
    let restore = || {
        for (name, bytes) in FILES.into_iter().zip(read_fixture(format)) {
            std::fs::write(copy.path().join(name), bytes).unwrap();
        }
    };
    let assert_has = |db: &Database, count: i32, compared_indexes: u64| {
        assert_eq!(all(&db.collection(NODES)), Vec::from_iter((0..count).map(node)));
        assert_sound(db);
        assert_eq!(db.check().unwrap().indexes, compared_indexes);
    };
    // A read-only opener cannot rebuild an index, so these are compared as they were stored.
    let open_read_only = || Options::new().read_only(true).open(&copy).unwrap();
    restore();
    let log = std::fs::File::options().write(true).open(copy.path().join(FILES[1])).unwrap();
    // The fixture's power cut lost the durable sequence number, so this is no corruption.
    log.set_len(512).unwrap();
    assert_has(&open_read_only(), 100, 7);
    restore();
    assert_has(&open_read_only(), 110, 7);
    assert!(
        FILES.map(|name| std::fs::read(copy.path().join(name)).unwrap()) == read_fixture(format)
    );

    let db = Database::open(&copy).unwrap();
    let nodes = db.collection::<Document>(NODES);
    nodes.insert_one(node(110)).and_then(|_| nodes.count_documents(doc! { "end": 3 })).unwrap();
    assert_has(&db, 111, 8);
}

#[test]
fn crash_during_upgrade_from_format_1_loses_nothing() {
    let [data, log] = read_fixture(1);
    // Format 1 cuts the log to its header when it closes.
    for (log, node_count) in [(&log[..], 110), (&log[..512], 100)] {
        for skip_count in 0.. {
            let disk = SimulatedDisk::new(skip_count.into());
            drop(on(&disk).open(PATH).unwrap());
            disk.overwrite(DATA, &data).and_then(|()| disk.overwrite(LOG, log)).unwrap();
            disk.schedule(Fault::Halt, None, skip_count);
            drop(on(&disk).open(PATH));
            let has_crashed = disk.struck().is_some();
            disk.restart(if skip_count % 3 == 0 { CrashKind::Kill } else { CrashKind::PowerCut });
            for read_only in [true, false] {
                let db = on(&disk).read_only(read_only).open(PATH).unwrap();
                assert_eq!(all(&db.collection(NODES)), Vec::from_iter((0..node_count).map(node)));
                let problems = db.check().unwrap().problems;
                assert!(problems.iter().all(|it| read_only && it.is_repaired_by_opening));
            }
            assert_eq!(disk.read(DATA).unwrap()[8..12], CURRENT_FORMAT.to_le_bytes());
            if !has_crashed {
                break;
            }
        }
    }
}

#[test]
fn an_unknown_version_or_feature_is_refused_by_name_and_left_untouched() {
    for (offset, value, is_checksummed, named) in [
        (8, 3, true, "format version 3"),
        (8, 9, false, "format version 9"),
        (12, 0x40, true, "features 0x40"),
        (0, b'X', true, "not a cladedb file"),
    ] {
        let disk = SimulatedDisk::new(0);
        on(&disk).open(PATH).unwrap().close().unwrap();
        let mut data = disk.read(DATA).unwrap();
        for meta in data.chunks_mut(64 << 10) {
            meta[offset] = value;
            let checksum = if is_checksummed { crc32fast::hash(&meta[..124]) } else { 0 };
            meta[124..128].copy_from_slice(&checksum.to_le_bytes());
        }
        disk.overwrite(DATA, &data).unwrap();
        for read_only in [false, true] {
            let error = on(&disk).read_only(read_only).open(PATH).unwrap_err();
            assert!(matches!(error, Error::UnsupportedFormat { .. }), "{error}");
            assert!(error.to_string().contains(named), "{error}");
        }
        assert!(disk.read(DATA).unwrap() == data);
    }
}
