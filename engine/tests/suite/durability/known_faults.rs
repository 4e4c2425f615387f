//! Ways in which other engines have lost data, one test each. The race between a reader's
//! registration and a commit is a loom model in the log's crate.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cladedb::bson::Document;
use cladedb::{Database, Durability, Error, MapView, Options, Result, doc};
use cladedb_wal::simulation::{CrashKind, Fault, Operation, SimulatedDisk};

use super::{DATA, LOG, PATH, assert_sound, crash, on};
use crate::support::ids;

fn padded(id: i32, bytes: usize) -> Document {
    doc! { "_id": id, "padding": "x".repeat(bytes) }
}

fn insert(db: &Database, id: i32) -> Result<()> {
    db.collection::<Document>("c").insert_one(padded(id, 1500)).map(drop)
}

fn stored(db: &Database) -> Vec<i32> {
    assert_sound(db);
    ids(&db.collection("c"))
}

/// A database on a new disk, whose log holds one commit for each id below `count`.
fn with_commits(seed: u64, count: i32) -> (SimulatedDisk, Database) {
    let disk = SimulatedDisk::new(seed);
    let db = on(&disk).open(PATH).unwrap();
    (0..count).try_for_each(|id| insert(&db, id)).unwrap();
    (disk, db)
}

/// Tries each seed with a fault at each operation in turn, until `trial` says that none struck.
fn at_each_operation(seeds: u64, mut trial: impl FnMut(u64, u32) -> bool) {
    for seed in 0..seeds {
        let struck = (0..).take_while(|&spared| trial(seed << 32 | u64::from(spared), spared));
        assert!(struck.count() > 1);
    }
}

#[test]
fn damage_in_the_middle_of_the_log_is_not_taken_for_a_torn_tail() {
    let (disk, db) = with_commits(0, 5);
    crash(&disk, db, CrashKind::Kill);
    let mut log = disk.read(LOG).unwrap();
    log[4000] ^= 1;
    disk.overwrite(LOG, &log).unwrap();
    for read_only in [false, true] {
        let error = on(&disk).read_only(read_only).open(PATH).unwrap_err();
        assert!(matches!(&error, Error::Corrupt { file, .. } if file == LOG), "{error}");
    }
    // The refusal has destroyed nothing.
    log[4000] ^= 1;
    disk.overwrite(LOG, &log).unwrap();
    assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [0, 1, 2, 3, 4]);
}

#[test]
fn nothing_is_appended_after_a_short_write() {
    at_each_operation(4, |seed, spared| {
        let (disk, db) = with_commits(seed, 0);
        disk.schedule(Fault::Error, Some(Operation::Write), spared);
        let Some(failed) = (0..12).find(|id| insert(&db, *id).is_err()) else { return false };
        assert!(matches!(insert(&db, 99), Err(Error::WritesStopped(_))));
        assert_eq!(stored(&db), Vec::from_iter(0..failed));
        crash(&disk, db, CrashKind::PowerCut);
        let found = stored(&on(&disk).open(PATH).unwrap());
        assert!([failed, failed + 1].iter().any(|end| found == Vec::from_iter(0..*end)));
        true
    });
}

#[test]
fn stale_records_of_a_recycled_log_revive_nothing() {
    let (disk, db) = with_commits(0, 10);
    db.collection::<Document>("c").delete_many(doc! {}).unwrap();
    db.checkpoint().unwrap();
    (0..3).try_for_each(|id| insert(&db, id)).unwrap();
    crash(&disk, db, CrashKind::TotalPowerCut);
    assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [0, 1, 2]);
}

#[test]
fn what_is_adopted_after_a_failed_sync_outlasts_a_power_cut() {
    at_each_operation(12, |seed, spared| {
        let (disk, db) = with_commits(seed, 2);
        disk.schedule(Fault::Error, Some(Operation::Sync), spared);
        if insert(&db, 2).and_then(|()| db.checkpoint()).is_ok() {
            return false;
        }
        let files = || [DATA, LOG].map(|path| disk.read(path).unwrap());
        let before = files();
        assert!(stored(&db).starts_with(&[0, 1]));
        assert!(matches!(db.close(), Err(Error::WritesStopped(_))) && files() == before);

        let db = on(&disk).open(PATH).unwrap();
        insert(&db, 3).unwrap();
        let adopted = stored(&db);
        crash(&disk, db, CrashKind::TotalPowerCut);
        assert_eq!(stored(&on(&disk).open(PATH).unwrap()), adopted);
        true
    });
}

#[test]
fn a_failure_in_the_background_stops_all_writing() {
    const BUDGET: usize = 16 << 20;
    for (operation, commits) in
        [Operation::Write, Operation::Sync].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        for spared in 0..3 {
            let disk = SimulatedDisk::new(spared.into());
            let db = on(&disk).memory_budget(BUDGET).open(PATH).unwrap();
            insert(&db, 0).unwrap();
            disk.schedule(Fault::Error, Some(operation), spared);
            let txn = db.begin().unwrap();
            let documents = (1..100).map(|id| padded(id, 200_000));
            let written =
                db.collection::<Document>("c").with(&txn).insert_many(documents).map(drop);
            let outcome = if commits {
                written.and(txn.commit())
            } else {
                drop(txn);
                Ok(())
            };
            // How often the background syncs depends on timing, but it does so at least once.
            if disk.struck().is_none() {
                assert!(operation == Operation::Sync && spared > 0 && !commits);
                continue;
            }
            assert_eq!(outcome.is_err(), commits);
            assert!(matches!(insert(&db, 1000), Err(Error::WritesStopped(_))));
            assert_eq!(stored(&db), [0]);
            crash(&disk, db, CrashKind::PowerCut);
            let found = stored(&on(&disk).open(PATH).unwrap());
            assert!(found == [0] || commits && found == Vec::from_iter(0..100));
        }
    }
}

#[test]
fn names_and_lengths_left_by_an_interrupted_creation_are_synced() {
    at_each_operation(4, |seed, spared| {
        let (disk, path) = (SimulatedDisk::new(seed), "/a/b/c/db");
        disk.schedule(Fault::Halt, None, spared);
        let was_struck = on(&disk).open(path).is_err();
        disk.restart(CrashKind::Kill);
        let db = on(&disk).open(path).unwrap();
        insert(&db, 0).unwrap();
        crash(&disk, db, CrashKind::TotalPowerCut);
        assert_eq!(stored(&on(&disk).create(false).open(path).unwrap()), [0]);
        was_struck
    });
}

#[test]
fn a_checkpoint_spares_the_pages_of_the_one_before_until_it_is_durable() {
    at_each_operation(12, |seed, spared| {
        let (disk, db) = with_commits(seed, 12);
        for first in [0, 1] {
            db.checkpoint().unwrap();
            let thirds = doc! { "_id": { "$mod": [3, first] } };
            db.collection::<Document>("c").delete_many(thirds).unwrap();
            insert(&db, 20 + first * 3).unwrap();
        }
        disk.schedule(Fault::Halt, None, spared);
        let was_struck = db.checkpoint().is_err();
        crash(&disk, db, CrashKind::PowerCut);
        assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [2, 5, 8, 11, 20, 23]);
        was_struck
    });
}

#[test]
fn the_file_stops_growing_under_churn_even_with_an_old_snapshot() {
    for holds_snapshot in [false, true] {
        let (disk, mut rng) = (SimulatedDisk::new(0), fastrand::Rng::with_seed(0));
        let db = on(&disk).memory_budget(1 << 20).open(PATH).unwrap();
        let c = db.collection::<Document>("c");
        c.insert_many((0..300).map(|id| padded(id, 300))).unwrap();
        let old = holds_snapshot.then(|| db.snapshot());
        let mut churn = |writes| {
            for _ in 0..writes {
                let bytes = if rng.u32(..20) == 0 { rng.usize(..20_000) } else { rng.usize(..600) };
                c.save(padded(rng.i32(0..300), bytes)).unwrap();
            }
            [DATA, LOG].map(|path| disk.read(path).unwrap().len()).iter().sum::<usize>()
        };
        let (early, late) = (churn(3000), churn(7000));
        assert!(late < early * 5 / 4 && late < 3 << 20, "{early} bytes, then {late}");
        // A few saves change nothing, and are no commits.
        assert_eq!(db.stats().unwrap().oldest_snapshot_age >= 9_900, holds_snapshot);
        if let Some(old) = old {
            assert!((0..300).all(|id| c.with(&old).get(id).unwrap() == Some(padded(id, 300))));
        }
        assert_sound(&db);
    }
}

#[test]
fn a_borrowed_document_outlasts_a_new_mapping_and_a_failed_one() {
    let (disk, db) = with_commits(0, 1);
    db.checkpoint().unwrap();
    let (snapshot, c) = (db.snapshot(), db.collection::<Document>("c"));
    let borrowed = c.with(&snapshot).get_raw(0).unwrap().unwrap();
    let grow = || c.insert_many((1..3).map(|id| padded(id, 9 << 20)));
    disk.schedule(Fault::Error, Some(Operation::Map), 0);
    assert!(matches!(grow(), Err(Error::Io { .. })));
    assert_eq!(stored(&db), [0]);
    grow().unwrap();
    assert_eq!(stored(&db), [0, 1, 2]);
    assert_eq!(borrowed.to_document().unwrap(), padded(0, 1500));
}

/// The simulated disk's mappings are real, so a read past the end would kill this process.
#[test]
fn a_full_disk_and_a_cut_file_are_errors_and_no_signal() {
    let (disk, db) = with_commits(0, 3);
    disk.schedule(Fault::Full, None, 0);
    let error = db.checkpoint().unwrap_err();
    assert!(matches!(error, Error::Io { source, .. } if source.kind() == ErrorKind::StorageFull));
    assert_eq!(stored(&db), [0, 1, 2]);
    drop(db);
    assert_eq!(stored(&on(&disk).read_only(true).open(PATH).unwrap()), [0, 1, 2]);
    disk.restart(CrashKind::Kill);
    assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [0, 1, 2]);

    let data = disk.read(DATA).unwrap();
    for length in (0..data.len()).step_by(4096).chain([3, 100, data.len() - 1]) {
        disk.overwrite(DATA, &data[..length]).unwrap();
        let error = on(&disk).open(PATH).unwrap_err();
        assert!(matches!(&error, Error::Corrupt { file, .. } if file == DATA), "{length}: {error}");
    }
}

#[test]
fn the_loss_of_a_64_kib_os_page_of_metadata_loses_nothing() {
    for start in [0, 64 << 10] {
        let (disk, db) = with_commits(0, 2);
        db.checkpoint().and_then(|()| insert(&db, 2)).unwrap();
        crash(&disk, db, CrashKind::Kill);
        let mut data = disk.read(DATA).unwrap();
        fastrand::Rng::with_seed(0).fill(&mut data[start..][..64 << 10]);
        disk.overwrite(DATA, &data).unwrap();
        let report = on(&disk).read_only(true).open(PATH).unwrap().check().unwrap();
        assert!(!report.is_ok() && report.problems.iter().all(|it| it.is_repaired_by_opening));
        assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [0, 1, 2]);
    }
}

#[test]
fn a_panic_in_index_code_leaks_no_page_and_commits_nothing() {
    for budget in [32 << 10, 64 << 20] {
        let db = Options::new().memory_budget(budget).durability(Durability::Os);
        let db = db.open_temporary().unwrap();
        let (c, calls_left) = (db.collection::<Document>("c"), Arc::new(AtomicU32::new(0)));
        let fuse = Arc::clone(&calls_left);
        let view = MapView::new("fused", "1", move |_, out| {
            assert!(fuse.fetch_sub(1, Relaxed) != 1, "the fuse has burnt down");
            out.emit(1, 1)
        });
        c.ensure_map_view(view, doc! {}).unwrap();
        for step in 1..=12 {
            calls_left.store(step, Relaxed);
            let txn = db.begin().unwrap();
            let write = || c.with(&txn).insert_many((0..12).map(|id| padded(id, 3000)));
            catch_unwind(AssertUnwindSafe(write)).unwrap_err();
            assert!(matches!(txn.commit(), Err(Error::TransactionAborted)));
            assert!(stored(&db).is_empty());
        }
    }
}

#[test]
fn a_panic_in_any_file_operation_stops_writing_and_loses_nothing() {
    at_each_operation(1, |seed, spared| {
        let (disk, db) = with_commits(seed, 2);
        disk.schedule(Fault::Panic, None, spared);
        let write = || insert(&db, 2).and_then(|()| db.checkpoint());
        if let Ok(Ok(())) = catch_unwind(AssertUnwindSafe(write)) {
            disk.halt();
            return false;
        }
        assert!(matches!(insert(&db, 3), Err(Error::WritesStopped(_))));
        crash(&disk, db, CrashKind::PowerCut);
        assert!(stored(&on(&disk).open(PATH).unwrap()).starts_with(&[0, 1]));
        true
    });
}

#[test]
fn a_log_larger_than_the_memory_budget_is_replayed_and_does_not_recur() {
    const BUDGET: usize = 256 << 10;
    let (disk, db) = with_commits(0, 1000);
    assert!(db.stats().unwrap().log_bytes > 5 * BUDGET as u64);
    crash(&disk, db, CrashKind::PowerCut);
    let db = on(&disk).memory_budget(BUDGET).open(PATH).unwrap();
    for id in 1000..1300 {
        insert(&db, id).unwrap();
        assert!(id % 10 != 0 || db.stats().unwrap().log_bytes < BUDGET as u64 / 2);
    }
    assert_eq!(stored(&db), Vec::from_iter(0..1300));
}

#[test]
fn a_crash_in_recovery_and_an_idle_reopening_lose_no_later_write() {
    at_each_operation(6, |seed, spared| {
        let (disk, db) = with_commits(seed, 3);
        crash(&disk, db, CrashKind::PowerCut);
        disk.schedule(Fault::Halt, None, spared);
        let was_struck = on(&disk).open(PATH).is_err();
        disk.restart(CrashKind::PowerCut);
        crash(&disk, on(&disk).open(PATH).unwrap(), CrashKind::PowerCut);
        let db = on(&disk).open(PATH).unwrap();
        insert(&db, 3).unwrap();
        crash(&disk, db, CrashKind::PowerCut);
        assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [0, 1, 2, 3]);
        was_struck
    });
}

#[test]
fn a_synced_write_that_finds_its_work_done_makes_that_work_durable() {
    let (disk, db) = with_commits(0, 0);
    for durability in [Durability::Os, Durability::Sync] {
        let mut txn = db.begin().unwrap();
        txn.set_durability(durability);
        txn.collection::<Document>("c").save(padded(0, 1)).unwrap();
        txn.commit().unwrap();
    }
    crash(&disk, db, CrashKind::TotalPowerCut);
    assert_eq!(stored(&on(&disk).open(PATH).unwrap()), [0]);
}

#[test]
fn no_opener_reads_an_operation_across_two_log_records() {
    use cladedb_wal::{Access, LogGeneration, LogWriter, NamedFile};

    // The operation that creates table 9 as a tree: its variant, the table, and no width.
    for (payloads, is_whole) in [([&[5, 9, 0][..], &[]], true), ([&[5, 9], &[0]], false)] {
        let (disk, db) = with_commits(0, 1);
        db.checkpoint().unwrap();
        crash(&disk, db, CrashKind::Kill);
        let meta = disk.read(DATA).unwrap();
        let [sequence, salt] = [4, 5].map(|at| u64::from_le_bytes(meta.as_chunks().0[at]));
        let file = NamedFile::open(&disk, LOG.into(), Access::Write).unwrap();
        let mut log = LogWriter::new(Arc::new(file), LogGeneration { sequence, salt }).unwrap();
        payloads.iter().try_for_each(|payload| log.append(payload, sequence).map(drop)).unwrap();
        for read_only in [true, false] {
            assert_eq!(on(&disk).read_only(read_only).open(PATH).is_ok(), is_whole);
        }
    }
}
