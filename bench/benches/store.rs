//! The layers under the documents, each alone: the log and the B-tree.

use std::hint::black_box;
use std::sync::Arc;

use cladedb::Durability;
use cladedb::index::storage::{Direction, Layout, Storage, StorageMut, TableId};
use cladedb::internals::{Config, Store};
use cladedb_wal::{Access, Identity, LogGeneration, LogReader, LogWriter, NamedFile, OsFileSystem};
use criterion::{Criterion, Throughput};
use fastrand::Rng;
use tempfile::TempDir;

const IDENTITY: Identity = Identity { version: 1, features: 0, uuid: [7; 16] };
const RECORD: [u8; 200] = [7; _];
/// The log is recycled at this size, as a checkpoint would do.
const LOG_BYTES: u64 = 16 << 20;
const REPLAYED_RECORDS: u64 = 10_000;

const ENTRIES: u32 = 1_000_000;
const VALUE: [u8; 100] = [7; _];
const SCANNED_ENTRIES: u32 = 1000;

/// On the disk that builds use, since a temporary directory may be in memory, where syncs are free.
fn directory() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn log(criterion: &mut Criterion) {
    let dir = directory();
    let file =
        Arc::new(NamedFile::open(&OsFileSystem, dir.path().join("log"), Access::Create).unwrap());
    LogWriter::format(&file, &IDENTITY).unwrap();
    let mut epoch = LogGeneration { sequence: 0, salt: 1 };
    let mut writer = LogWriter::new(Arc::clone(&file), epoch).unwrap();
    for _ in 0..REPLAYED_RECORDS {
        writer.append(&RECORD, 0).unwrap();
    }

    let mut group = criterion.benchmark_group("log");
    group.throughput(Throughput::Elements(REPLAYED_RECORDS)).bench_function("replay", |bencher| {
        bencher.iter(|| {
            let mut reader = LogReader::new(&file, &IDENTITY, epoch).unwrap();
            while black_box(reader.next_payload().unwrap()).is_some() {}
            assert_eq!(reader.sequence(), REPLAYED_RECORDS);
        });
    });
    for (name, sync) in [("append", false), ("append-sync", true)] {
        group.throughput(Throughput::Elements(1)).bench_function(name, |bencher| {
            bencher.iter(|| {
                let sequence = writer.append(&RECORD, epoch.sequence).unwrap();
                if sync {
                    file.run(|file| file.sync()).unwrap();
                }
                if writer.bytes_written() > LOG_BYTES {
                    epoch = LogGeneration { sequence, salt: epoch.salt + 1 };
                    writer.recycle(epoch);
                }
            });
        });
    }
}

/// A store with one tree, whose keys are the numbers below `len`.
fn loaded(dir: &TempDir, len: u32) -> (Store, TableId) {
    let file_system = Arc::new(OsFileSystem);
    let config = Config { create: true, read_only: false, memory_budget: 256 << 20, file_system };
    let store = Store::open(&dir.path().join("store"), config).unwrap();
    let mut txn = store.begin().unwrap();
    let tree = txn.create_tables(&[Layout::Tree]).unwrap();
    for keys in Vec::from_iter((0..len).map(u32::to_be_bytes)).chunks(10_000) {
        let entries = Vec::from_iter(keys.iter().map(|key| (&key[..], &VALUE[..])));
        txn.put_sorted(tree, &entries).unwrap();
    }
    txn.commit(Durability::Os).unwrap();
    store.checkpoint().unwrap();
    (store, tree)
}

fn tree_reads(criterion: &mut Criterion) {
    let dir = directory();
    let (store, tree) = loaded(&dir, ENTRIES);
    let (snapshot, mut rng) = (store.snapshot(), Rng::with_seed(1));
    let mut key = || rng.u32(..ENTRIES - SCANNED_ENTRIES).to_be_bytes();

    let mut group = criterion.benchmark_group("btree");
    group.bench_function("snapshot", |bencher| bencher.iter(|| store.snapshot()));
    group.bench_function("get", |bencher| {
        bencher.iter(|| snapshot.get(tree, &key()).unwrap().unwrap())
    });
    group.bench_function("rank", |bencher| bencher.iter(|| snapshot.rank(tree, &key()).unwrap()));
    group.throughput(Throughput::Elements(SCANNED_ENTRIES.into())).bench_function(
        "scan",
        |bencher| {
            bencher.iter(|| {
                let mut cursor = snapshot.range(tree, &key(), None, Direction::Ascending).unwrap();
                for _ in 0..SCANNED_ENTRIES {
                    black_box(cursor.next().unwrap().unwrap());
                }
            });
        },
    );
}

fn tree_writes(criterion: &mut Criterion) {
    let dir = directory();
    let (store, tree) = loaded(&dir, ENTRIES);
    let mut rng = Rng::with_seed(2);

    let mut group = criterion.benchmark_group("btree");
    for (name, puts) in [("put-commit", 1), ("put-100-commit", 100)] {
        group.throughput(Throughput::Elements(puts)).bench_function(name, |bencher| {
            bencher.iter(|| {
                let mut txn = store.begin().unwrap();
                for _ in 0..puts {
                    let value = [rng.u8(..); VALUE.len()];
                    txn.put(tree, &rng.u32(..ENTRIES).to_be_bytes(), &value).unwrap();
                }
                txn.commit(Durability::Os).unwrap();
            });
        });
    }
    group.sample_size(10).throughput(Throughput::Elements(ENTRIES.into()));
    group.bench_function("load", |bencher| {
        bencher.iter_batched_ref(
            directory,
            |dir| drop(loaded(dir, ENTRIES)),
            criterion::BatchSize::PerIteration,
        );
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    log(&mut criterion);
    tree_reads(&mut criterion);
    tree_writes(&mut criterion);
    criterion.final_summary();
}
