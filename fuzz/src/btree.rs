//! The store's trees and arrays against ordered maps in memory, through commits, rollbacks,
//! checkpoints, old snapshots and recovery.

use cladedb::Durability;
use cladedb::internals::Store;
use cladedb_generators::{Input, StorageWorkload, TREE_TABLE};
use cladedb_index::Layout;
use cladedb_index::memory::MemoryStorage;
use tempfile::TempDir;

use crate::files::{Files, assert_pages_sound, open_store};

fn run_transaction(workload: &mut StorageWorkload<'_>, store: &Store, model: &mut MemoryStorage) {
    let mut transaction = store.begin().unwrap();
    let rollback_state = workload.input.is_one_in(6).then(|| model.clone());
    let is_growing = !workload.input.is_one_in(3);
    for _ in 0..=workload.input.choose_index(4) {
        workload.apply_change([&mut transaction, model], is_growing);
    }
    workload.compare_probes([&transaction, model], 3);
    match rollback_state {
        Some(state) => *model = state,
        None => transaction.commit(Durability::Os).unwrap(),
    }
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let budget = input.choose_item(&[64 << 20, 256 << 10]);
    let distribution = input.choose_index(4 * StorageWorkload::FIRST_MIXED_DISTRIBUTION);
    let workload = &mut StorageWorkload::new(input, distribution);
    let layouts = workload.choose_layouts();
    let mut directory = TempDir::new().unwrap();
    let mut store = open_store(&directory, false, budget).unwrap();
    let mut model = MemoryStorage::new();
    model.create_tables(&[Layout::Tree]);
    model.create_tables(&layouts);
    let mut txn = store.begin().unwrap();
    assert_eq!(txn.create_tables(&layouts).unwrap(), TREE_TABLE);
    txn.commit(Durability::Os).unwrap();

    let mut held = None;
    for _ in 0..16 {
        if !workload.input.has_more() {
            break;
        }
        run_transaction(workload, &store, &mut model);
        match workload.input.choose_index(10) {
            7 => store.checkpoint().unwrap(),
            8 => held = held.or_else(|| Some((store.snapshot(), model.clone()))),
            9 => {
                directory = Files::read(directory.path()).write();
                store = open_store(&directory, false, budget).unwrap();
            }
            _ => {}
        }
    }
    workload.compare_stores([&store.snapshot(), &model]);
    if let Some((snapshot, then)) = held {
        workload.compare_stores([&snapshot, &then]);
    }
    assert_pages_sound(&store);
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(32, 1024)
}
