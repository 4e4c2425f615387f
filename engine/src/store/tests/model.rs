//! The store against ordered maps in memory, under seeded random operations.

use cladedb_generators::{Input, StorageWorkload, TREE_TABLE, generate_bytes};
use cladedb_index::Layout;
use cladedb_index::memory::MemoryStorage;
use cladedb_index::storage::Storage;

use super::{assert_integrity, config, open};
use crate::store::{Config, Durability, Store};

fn compare_nonzero_records(actual: &dyn Storage, expected: &dyn Storage, layouts: &[Layout]) {
    for (table, _) in (TREE_TABLE..).zip(layouts).filter(|(_, layout)| layout.width().is_some()) {
        let [actual, expected] = [actual, expected].map(|storage| {
            let find_next = |start| storage.find_next_record(table, start).unwrap();
            Vec::from_iter(std::iter::successors(find_next(0), |it| find_next(it.checked_add(1)?)))
        });
        assert_eq!(actual, expected);
    }
}

fn check_seed(seed: u64) {
    println!("seed {seed}");
    let directory = tempfile::tempdir().unwrap();
    let budget = [1 << 19, 64 << 20][(seed / 6 + seed) as usize % 2];
    let mut store = open(directory.path(), budget);
    let bytes = generate_bytes(seed, 1 << 20);
    let mut workload = StorageWorkload::new(Input::new(&bytes), seed as usize);
    let layouts = workload.choose_layouts();
    let change_counts = if workload.is_mixed() { [1, 4, 10] } else { [1, 20, 400] };
    let mut model = MemoryStorage::new();
    model.create_tables(&[Layout::Tree]);
    model.create_tables(&layouts);
    let mut transaction = store.begin().unwrap();
    assert_eq!(transaction.create_tables(&layouts).unwrap(), TREE_TABLE);
    transaction.commit(Durability::Sync).unwrap();

    let mut held = Vec::new();
    for round in 0..30 {
        let (mut transaction, mut changed) = (store.begin().unwrap(), model.clone());
        for _ in 0..workload.input.choose_item(&change_counts) {
            workload.apply_change([&mut transaction, &mut changed], round % 20 < 11);
        }
        if !workload.input.is_one_in(6) {
            transaction.commit(Durability::Os).unwrap();
            model = changed;
        } else {
            workload.compare_stores([&transaction, &changed]);
            drop(transaction);
        }
        match workload.input.choose_index(12) {
            0 => store.checkpoint().unwrap(),
            1 | 2 => held.push((store.snapshot(), model.clone())),
            3 => {
                let reader =
                    Store::open(directory.path(), Config { read_only: true, ..config(budget) });
                assert_integrity(reader.as_ref().unwrap());
                held.push((reader.unwrap().snapshot(), model.clone()));
            }
            4 | 5 => {
                held.drain(..)
                    .for_each(|(snapshot, then)| workload.compare_stores([&snapshot, &then]));
                if workload.input.is_one_in(2) {
                    store.queue.stop("as if the process had died".into());
                }
                drop(store);
                store = open(directory.path(), budget);
            }
            6 | 7 => assert_integrity(&store),
            8 => compare_nonzero_records(&store.snapshot(), &model, &layouts),
            _ => workload.compare_stores([&store.snapshot(), &model]),
        }
    }
    held.drain(..).for_each(|(snapshot, then)| workload.compare_stores([&snapshot, &then]));
    store.backup(&directory.path().join("backup")).unwrap();
    for store in [store, open(&directory.path().join("backup"), budget)] {
        workload.compare_stores([&store.snapshot(), &model]);
        assert_integrity(&store);
    }
    assert!(workload.input.has_more(), "seed {seed} needs more random bytes");
}

#[test]
fn store_matches_model_across_rollbacks_spills_snapshots_and_reopens() {
    (0..StorageWorkload::FIRST_MIXED_DISTRIBUTION as u64 + 2).for_each(check_seed);
}
