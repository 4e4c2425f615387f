//! That nothing is lost: simulated crashes, known faults of other engines, damaged files, and
//! maintenance. `docs/testing.md` describes them.

mod checkpoints;
mod damage;
mod files;
mod fixture;
mod fork;
mod integrity;
mod known_faults;
mod model;
mod operations;
mod planted;
mod processes;
mod read_errors;
mod savepoints;
mod simulator;
mod space;

use std::sync::Arc;

use cladedb::{Database, Options};
use cladedb_wal::simulation::{CrashKind, SimulatedDisk};

const PATH: &str = "/db";
const DATA: &str = "/db/data.clade";
const LOG: &str = "/db/log.clade";
const PAGE_BYTES: usize = 4096;

/// Options for a database on `disk`.
fn on(disk: &SimulatedDisk) -> Options {
    Options::new().file_system(Arc::new(disk.clone()))
}

/// Ends the process that has `db`, its last handle, without closing it.
fn crash(disk: &SimulatedDisk, db: Database, crash_kind: CrashKind) {
    disk.halt();
    drop(db);
    disk.restart(crash_kind);
}

#[track_caller]
fn assert_sound(db: &Database) {
    let problems = db.check().unwrap().problems;
    assert!(problems.is_empty(), "check found {problems:?}");
}

/// The offset of the first occurrence of `pattern`.
fn find_bytes(bytes: &[u8], pattern: &[u8]) -> Option<usize> {
    bytes.windows(pattern.len()).position(|window| window == pattern)
}

/// The number in an environment variable, by which a test is made longer.
fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}
