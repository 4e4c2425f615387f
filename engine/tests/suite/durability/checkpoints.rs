//! Background checkpoints: crashes and failures while commits go on, and the frames of snapshots.

use std::collections::BTreeMap;

use cladedb::bson::Document;
use cladedb::{Database, Durability, Error, Options, Result, Snapshot, doc};
use cladedb_wal::simulation::{CrashKind, Fault, Operation, SimulatedDisk};
use fastrand::Rng;

use super::{DATA, LOG, PATH, assert_sound, crash, on};
use crate::support::{all, get_first_seed};

/// Under this budget committers run the steps of a checkpoint, so a seed repeats exactly.
const INLINE_BUDGET: usize = 256 << 10;
/// The least budget under which a checkpoint has its own thread.
const THREAD_BUDGET: usize = 16 << 20;
const SLOT_COUNT: u32 = 61;

/// Write number `n` replaces one document, so the contents determine the last write.
struct Workload {
    max_value_bytes: usize,
    write_count: u32,
}

impl Workload {
    fn create_document(&self, number: u32) -> Document {
        let value_bytes = Rng::with_seed(number.into()).usize(..self.max_value_bytes);
        let id = (number * 17 % SLOT_COUNT) as i32;
        doc! { "_id": id, "number": i64::from(number), "value": "x".repeat(value_bytes) }
    }

    /// Commits the next `count` writes together.
    fn commit(&mut self, db: &Database, count: u32, durability: Durability) -> Result<()> {
        let mut transaction = db.begin()?;
        transaction.set_durability(durability);
        for number in self.write_count..self.write_count + count {
            transaction.collection::<Document>("c").save(self.create_document(number))?;
        }
        transaction.commit()?;
        self.write_count += count;
        Ok(())
    }

    /// Checks that `snapshot` holds exactly a prefix of the writes, and returns its length.
    fn count_writes(&self, snapshot: &Snapshot) -> u32 {
        let key_by_number = |it: Document| (it.get_i64("number").unwrap() as u32, it);
        let found =
            BTreeMap::from_iter(all(&snapshot.collection("c")).into_iter().map(key_by_number));
        let count = found.last_key_value().map_or(0, |(number, _)| number + 1);
        let expected = (count.saturating_sub(SLOT_COUNT)..count).map(|it| self.create_document(it));
        assert!(found.into_values().eq(expected), "the documents are no prefix of the writes");
        count
    }
}

/// The offset of the log's first record, according to the superblock.
fn get_log_start(disk: &SimulatedDisk) -> u64 {
    u64::from_le_bytes(disk.read(DATA).unwrap().as_chunks().0[13])
}

/// Returns how many crashes left a background checkpoint whose log begins in mid-file.
fn simulate_crashes(seed: u64, budget: usize, max_value_bytes: usize, crash_count: u32) -> u32 {
    let (disk, mut rng) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
    let (mut workload, mut mid_file_count) = (Workload { max_value_bytes, write_count: 0 }, 0);
    let open = || on(&disk).memory_budget(budget).open(PATH).unwrap();
    let mut db = open();
    for _ in 0..crash_count {
        let fault = rng.choice([Fault::Halt, Fault::Error]).unwrap();
        let sync_percent = rng.choice([0, 20]).unwrap();
        match rng.bool() {
            true => disk.schedule(fault, Some(Operation::Sync), rng.u32(..9 + 2 * sync_percent)),
            false => disk.schedule(fault, None, rng.u32(..400)),
        }
        let (mut durable_count, mut snapshots) = (workload.write_count, Vec::new());
        let attempted_count = loop {
            // A long transaction spills, which must wait for the running checkpoint.
            let count = if rng.u32(..100) == 0 { 50 } else { 1 };
            let is_synced = rng.u32(..100) < sync_percent;
            let durability = if is_synced { Durability::Sync } else { Durability::Os };
            if let Err(error) = workload.commit(&db, count, durability) {
                assert!(disk.struck().is_some(), "seed {seed}: {error}");
                break workload.write_count + count;
            }
            durable_count = if is_synced { workload.write_count } else { durable_count };
            match rng.u32(..100) {
                0 | 1 => snapshots.push((db.snapshot(), workload.write_count)),
                2 => assert_sound(&db),
                3 => match on(&disk).read_only(true).open(PATH) {
                    Ok(reader) => snapshots.push((reader.snapshot(), workload.write_count)),
                    Err(Error::Io { .. }) if disk.struck().is_some() => disk.halt(),
                    Err(error) => panic!("seed {seed}: {error}"),
                },
                _ => {}
            }
        };
        let result = workload.commit(&db, 1, Durability::Os);
        assert!(matches!(result, Err(Error::WritesStopped(_))), "seed {seed}: {result:?}");
        for (snapshot, expected_count) in snapshots {
            assert_eq!(workload.count_writes(&snapshot), expected_count, "seed {seed}");
        }
        let crash_kinds = [CrashKind::Kill, CrashKind::PowerCut, CrashKind::TotalPowerCut];
        let crash_kind = rng.choice(crash_kinds).unwrap();
        crash(&disk, db, crash_kind);
        mid_file_count += u32::from(get_log_start(&disk) > 512);

        db = open();
        let min_count =
            if crash_kind == CrashKind::Kill { workload.write_count } else { durable_count };
        workload.write_count = workload.count_writes(&db.snapshot());
        assert!((min_count..=attempted_count).contains(&workload.write_count), "seed {seed}");
        assert_sound(&db);
    }
    mid_file_count
}

#[test]
fn crash_during_inline_checkpoint_loses_no_commit() {
    let seeds = get_first_seed()..get_first_seed() + 6;
    let mid_file_count: u32 =
        seeds.map(|seed| simulate_crashes(seed, INLINE_BUDGET, 3000, 50)).sum();
    assert!(mid_file_count >= 30, "only {mid_file_count} crashes followed a background checkpoint");
}

#[test]
fn crash_during_threaded_checkpoint_loses_no_commit() {
    assert!(simulate_crashes(get_first_seed(), THREAD_BUDGET, 200_000, 12) > 0);
}

#[test]
fn failure_on_checkpoint_thread_stops_writes_and_loses_no_commit() {
    // Commits do not sync here, so every sync is one of a checkpoint.
    for (fault, skip_count) in [(Fault::Error, 0), (Fault::Error, 2), (Fault::Panic, 1)] {
        let disk = SimulatedDisk::new(0);
        let db = on(&disk).memory_budget(THREAD_BUDGET).open(PATH).unwrap();
        disk.schedule(fault, Some(Operation::Sync), skip_count);
        let mut workload = Workload { max_value_bytes: 200_000, write_count: 0 };
        let error = (0..1000).find_map(|_| workload.commit(&db, 1, Durability::Os).err());
        assert!(error.is_some() && disk.struck().is_some_and(|(_, path)| path.as_os_str() == DATA));
        assert!(matches!(db.checkpoint(), Err(Error::WritesStopped(_))));
        assert_eq!(workload.count_writes(&db.snapshot()), workload.write_count);
        crash(&disk, db, CrashKind::Eviction);
        let db = on(&disk).open(PATH).unwrap();
        assert_eq!(workload.count_writes(&db.snapshot()), workload.write_count);
        assert_sound(&db);
    }
}

#[test]
fn log_size_is_bounded_and_explicit_checkpoint_truncates_it() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).memory_budget(INLINE_BUDGET).open(PATH).unwrap();
    let mut workload = Workload { max_value_bytes: 1500, write_count: 0 };
    (0..2000).try_for_each(|_| workload.commit(&db, 1, Durability::Os)).unwrap();
    assert!((INLINE_BUDGET / 4..2 * INLINE_BUDGET).contains(&disk.read(LOG).unwrap().len()));
    db.checkpoint().unwrap();
    assert_eq!(disk.read(LOG).unwrap().len(), 512);
}

#[test]
#[cfg(target_os = "linux")]
fn frames_of_old_snapshots_move_to_temporary_files() {
    // Values in leaves, in overflow extents, and larger than a slab.
    for (document_count, value_bytes) in [(1500, 1800), (200, 9000), (1, 2_500_000)] {
        check_offloading(document_count, value_bytes);
    }
}

#[cfg(target_os = "linux")]
fn check_offloading(document_count: i32, value_bytes: usize) {
    let directory = tempfile::tempdir().unwrap();
    let options = Options::new()
        .memory_budget(if document_count > 1 { 8 << 20 } else { 96 << 20 })
        .durability(Durability::Os);
    let db = options.open(&directory).unwrap();
    let count_offloaded_slabs = || {
        let (maps, path) =
            (std::fs::read_to_string("/proc/self/maps").unwrap(), db.path().to_str());
        maps.lines().filter(|it| it.contains(path.unwrap()) && it.ends_with("(deleted)")).count()
    };
    let create_document = |id, round: usize| doc! { "_id": id, "value": (round % 10).to_string().repeat(value_bytes) };
    let collection = db.collection::<Document>("c");
    let write_round = |round: usize| {
        db.checkpoint().unwrap();
        (0..document_count)
            .for_each(|id| drop(collection.save(create_document(id, round)).unwrap()));
        db.snapshot()
    };
    let first_snapshot = write_round(0);
    let borrowed = collection.with(&first_snapshot).get_raw(document_count - 1).unwrap().unwrap();
    let snapshots = Vec::from_iter((1..if document_count > 1 { 10 } else { 45 }).map(write_round));
    assert!(count_offloaded_slabs() > 0);
    assert_eq!(borrowed.to_document().unwrap(), create_document(document_count - 1, 0));
    for (round, snapshot) in (1..).zip(&snapshots) {
        let expected = (0..document_count).map(|id| create_document(id, round));
        assert!(all(&snapshot.collection("c")).into_iter().eq(expected));
    }
    drop((first_snapshot, snapshots));
    drop(write_round(0));
    db.checkpoint().unwrap();
    assert_eq!(count_offloaded_slabs(), 0);
    assert_sound(&db);
}
