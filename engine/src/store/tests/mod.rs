//! Tests of the store through its own interface.

mod encoding;
mod model;

use std::path::Path;
use std::sync::Arc;

use cladedb_wal::OsFileSystem;

use super::{Config, Store};

fn config(memory_budget: usize) -> Config {
    Config { create: true, read_only: false, memory_budget, file_system: Arc::new(OsFileSystem) }
}

fn open(directory: &Path, memory_budget: usize) -> Store {
    Store::open(directory, config(memory_budget)).unwrap()
}

/// Every page is intact, and is in use or free exactly once.
#[track_caller]
fn assert_integrity(store: &Store) {
    store.inspect().unwrap().check(&mut |table, error| panic!("{table:?}: {error}")).unwrap();
}
