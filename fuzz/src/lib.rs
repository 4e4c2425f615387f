//! The fuzz targets of cladedb. Each is a module with `run`, which panics at a fault, and `seeds`.
//!
//! Databases are made in the temporary directory, which `fuzz/run` puts in memory.

pub mod btree;
pub mod damage;
mod files;
pub mod hierarchy;
pub mod import;
pub mod log;
pub mod plans;
pub mod values;

use cladedb::{Database, Durability, Options};

/// Defines the fuzz target of a module.
#[macro_export]
macro_rules! target {
    ($module:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::write_seeds($crate::$module::seeds),
            |bytes: &[u8]| $crate::$module::run(bytes)
        );
    };
}

/// Writes a target's seeds into the directory that `CLADEDB_SEEDS` names, if it is set.
pub fn write_seeds(seeds: fn() -> Vec<Vec<u8>>) {
    let Some(directory) = std::env::var_os("CLADEDB_SEEDS") else { return };
    for (number, seed) in seeds().into_iter().enumerate() {
        let path = std::path::Path::new(&directory).join(format!("seed-{number}"));
        std::fs::write(path, seed).unwrap();
    }
}

/// Seeds for a target that reads its input as a list of choices.
fn noise(count: u64, longest: usize) -> Vec<Vec<u8>> {
    let seed = |number| {
        let mut random = fastrand::Rng::with_seed(number);
        let mut bytes = vec![0; random.usize(longest / 8..longest)];
        random.fill(&mut bytes);
        bytes
    };
    (0..count).map(seed).collect()
}

fn options() -> Options {
    Options::new().durability(Durability::Os)
}

#[track_caller]
fn assert_sound(db: &Database) {
    let report = db.check().unwrap();
    assert!(report.is_ok(), "{report:?}");
}
