//! Locks, kills and read-only openers, with real files and real processes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cladedb::bson::Document;
use cladedb::{Database, Durability, Error, Options, Snapshot, doc};

use super::assert_sound;

const CHILD_DATABASE: &str = "CLADEDB_CHILD_DATABASE";
const SLOTS: i32 = 40;

/// Overwrites one slot and the count of such writes, together.
pub fn write_next(db: &Database, number: i32) {
    db.transaction(|txn| {
        let slot = doc! { "_id": number % SLOTS, "number": number, "padding": "x".repeat(900) };
        txn.collection::<Document>("slots").save(slot)?;
        txn.collection::<Document>("count").save(doc! { "_id": 0, "last": number })
    })
    .unwrap();
}

/// The number of the last write, after checking that the slots hold exactly those up to it.
pub fn last_written(snapshot: &Snapshot) -> i32 {
    let count = snapshot.collection::<Document>("count").get(0).unwrap().unwrap();
    let last = count.get_i32("last").unwrap();
    let slots = crate::support::all(&snapshot.collection("slots"));
    let mut numbers: Vec<_> = slots.iter().map(|slot| slot.get_i32("number").unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter((last + 1 - SLOTS).max(0)..=last));
    last
}

/// Killed when dropped, so that a failed test leaves no process.
struct Writer(Child);

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Runs the calling test again in another process, under this one's emulator if it has one.
fn spawn_writer(path: &Path) -> Writer {
    let name = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH);
    let runner = std::env::var(name.to_uppercase()).unwrap_or_default();
    let mut command = Command::new("env");
    command.args(runner.split_whitespace()).arg(std::env::current_exe().unwrap());
    command.args(["--nocapture", "another_process_reads_while_one_writes"]);
    command.env(CHILD_DATABASE, path).stdout(Stdio::null()).stderr(Stdio::piped());
    Writer(command.spawn().unwrap())
}

#[test]
fn another_process_reads_while_one_writes_and_takes_over_when_it_is_killed() {
    if let Some(path) = std::env::var_os(CHILD_DATABASE) {
        // The small budget makes a checkpoint of every few commits.
        let options = Options::new().durability(Durability::Os).memory_budget(128 << 10);
        let db = options.open(path).unwrap();
        for number in 0..i32::MAX {
            write_next(&db, number);
            eprintln!("{number}");
        }
    }
    let directory = tempfile::tempdir().unwrap();
    let mut writer = spawn_writer(directory.path());
    let lines = BufReader::new(writer.0.stderr.take().unwrap()).lines();
    let mut acknowledged = lines.map(|line| line.unwrap().parse::<i32>().unwrap());
    let mut held = Vec::new();
    for round in 0..30 {
        let owed = acknowledged.nth(12).unwrap();
        let error = Database::open(directory.path()).unwrap_err();
        assert!(error.to_string().contains("already open for writing"), "{error}");
        let reader = Options::new().read_only(true).open(directory.path()).unwrap();
        assert_sound(&reader);
        let snapshot = reader.snapshot();
        let last = last_written(&snapshot);
        assert!(last >= owed);
        held.push((snapshot, last));
        if round % 5 == 4 {
            held.drain(..).for_each(|(snapshot, last)| assert_eq!(last_written(&snapshot), last));
        }
    }
    drop(writer);
    let db = Database::open(directory.path()).unwrap();
    assert!(last_written(&db.snapshot()) >= acknowledged.last().unwrap_or(0));
    assert_sound(&db);
}

#[test]
fn the_lock_lasts_until_the_last_handle_and_snapshot_are_gone() {
    let directory = tempfile::tempdir().unwrap();
    let is_locked = || matches!(Database::open(directory.path()), Err(Error::Locked(_)));
    let db = Database::open(directory.path()).unwrap();
    write_next(&db, 0);
    assert!(is_locked());
    assert!(matches!(Database::compact(directory.path(), &Options::new()), Err(Error::Locked(_))));
    let (handle, snapshot) = (db.collection::<Document>("slots"), db.snapshot());
    db.close().unwrap();
    assert!(matches!(handle.delete(0), Err(Error::WritesStopped(_))));
    drop(handle);
    assert!(is_locked());
    drop(snapshot);
    Database::open(directory.path()).unwrap().close().unwrap();
    assert_eq!(last_written(&Database::open(directory.path()).unwrap().snapshot()), 0);
}

#[test]
fn children_that_are_being_spawned_do_not_keep_the_lock() {
    let (directory, is_done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let all_ran = (0..20).all(|_| Command::new("true").status().is_ok());
            is_done.store(true, Relaxed);
            assert!(all_ran);
        });
        while !is_done.load(Relaxed) {
            Database::open(directory.path()).unwrap();
        }
    });
}

#[test]
fn a_read_only_opener_counts_the_commits_in_the_log() {
    let db = cladedb::Database::temporary().unwrap();
    let reader_counts = || {
        let reader = cladedb::Options::new().read_only(true).open(db.path()).unwrap();
        reader.stats().unwrap().log_bytes
    };
    db.collection::<cladedb::bson::Document>("c").insert_one(cladedb::doc! { "_id": 1 }).unwrap();
    assert!((1..=db.stats().unwrap().log_bytes).contains(&reader_counts()));
    db.checkpoint().unwrap();
    assert_eq!(reader_counts(), 0);
}
