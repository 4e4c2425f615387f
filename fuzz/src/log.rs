//! Recovery from a log that is torn, damaged, or well checksummed and full of nonsense.
//!
//! Damage must give exactly the commits before it, or an error if a later record is whole or
//! the data file says that a lost commit was synced.
//! Nonsense may be refused; if it is replayed, the pages are sound and every opener agrees.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use cladedb::internals::Store;
use cladedb::{Durability, Error};
use cladedb_generators::Input;
use cladedb_index::Layout;
use cladedb_index::storage::{Storage, StorageMut};
use cladedb_wal::{Access, LogGeneration, LogWriter, NamedFile, OsFileSystem};
use tempfile::TempDir;

use crate::files::{self, Entries, Files, assert_pages_sound, field, open_store, word};

const BUDGET: usize = 64 << 20;
const LOG_HEADER_BYTES: usize = 512;
const RECORD_HEADER_BYTES: usize = 32;
const DURABLE_SEQUENCE_SECTOR: Range<usize> = 4096..4608;

/// For each of the first tables: its entries if it is a tree, and a record if it is an array.
type State = Vec<(Option<Entries>, Option<Vec<u8>>)>;

struct Original {
    files: Files,
    records: Vec<Range<usize>>,
    /// The state before each record, and after the last.
    states: Vec<State>,
}

static ORIGINAL: LazyLock<Original> = LazyLock::new(|| original().unwrap());

fn original() -> cladedb::Result<Original> {
    let directory = TempDir::new().unwrap();
    let store = open_store(&directory, false, BUDGET)?;
    let mut txn = store.begin()?;
    let tree = txn.create_tables(&[Layout::Tree, Layout::Array(12), Layout::Tree])?;
    for number in 0..40u8 {
        txn.put(tree, &[number], &vec![number; if number == 9 { 5000 } else { 200 }])?;
    }
    txn.commit(Durability::Sync)?;
    store.checkpoint()?;

    let mut states = vec![state(&store)];
    for step in 0..7u8 {
        let mut txn = store.begin()?;
        txn.put(tree, &[step, 1], &[step; 9])?;
        match step {
            0 => txn.patch(tree + 1, 3, 2, b"on into the next record")?,
            1 => txn.delete(tree, &[9]).map(drop)?,
            2 => txn.delete_range(tree, &[15], Some(&[30]))?,
            3 => txn.create_tables(&[Layout::Array(700), Layout::Tree]).map(drop)?,
            4 => txn.put(tree + 2, &[7; 520], b"a long key").map(drop)?,
            5 => txn.clear(tree + 1)?,
            _ => txn.drop_table(tree + 2)?,
        }
        txn.commit(Durability::Sync)?;
        states.push(state(&store));
    }
    let mut files = Files::read(directory.path());
    let mut end = LOG_HEADER_BYTES;
    let next_record = |_| {
        let start = end;
        end += RECORD_HEADER_BYTES + word(&files.log, start + 4).next_multiple_of(8);
        start..end
    };
    let records = (1..states.len()).map(next_record).collect();
    files.log.truncate(end + 64);
    Ok(Original { files, records, states })
}

fn state(store: &Store) -> State {
    let snapshot = store.snapshot();
    let table =
        |id| (files::entries(&snapshot, id).ok(), snapshot.record(id, 3).ok().map(Vec::from));
    (0..8).map(table).collect()
}

/// What a reader, then a writer, then a reader again all find.
fn recover(directory: &TempDir, memory_budget: usize) -> cladedb::Result<State> {
    let [first, second, third] = [true, false, true].map(|read_only| {
        let store = open_store(directory, read_only, memory_budget)?;
        assert_pages_sound(&store);
        Ok(state(&store))
    });
    assert!(first.as_ref().ok() == second.as_ref().ok(), "a reader and a writer disagree");
    assert!(first.as_ref().ok() == third.as_ref().ok(), "recovery changed the state");
    first
}

fn damaged(input: &mut Input<'_>) {
    let Original { files: whole, records, states } = &*ORIGINAL;
    let mut files = whole.clone();
    if input.is_one_in(3) {
        files.log.truncate(input.choose_index(files.log.len()));
    }
    for _ in 0..input.choose_index(5) {
        let start = if input.is_one_in(16) { 0 } else { input.choose_item(records).start };
        input.corrupt_bytes(files.log.get_mut(start..).unwrap_or_default());
    }
    // A power cut can lose the sector that holds the durable sequence number.
    let has_durable_sequence = input.is_one_in(2);
    if !has_durable_sequence {
        files.data[DURABLE_SEQUENCE_SECTOR].fill(0);
    }
    let is_whole = |it: &Range<usize>| files.log.get(it.clone()) == whole.log.get(it.clone());
    let kept = records.iter().take_while(|record| is_whole(record)).count();
    let is_torn = is_whole(&(0..LOG_HEADER_BYTES))
        && !records[kept..].iter().any(is_whole)
        && (kept == records.len() || !has_durable_sequence);
    match recover(&files.write(), BUDGET) {
        Ok(state) => assert!(is_torn && state == states[kept], "{kept} commits are whole"),
        Err(error) => assert!(!is_torn && matches!(error, Error::Corrupt { .. }), "{error}"),
    }
}

fn nonsense(input: &mut Input<'_>) {
    let Original { files, records, .. } = &*ORIGINAL;
    let mut files = files.clone();
    files.data[DURABLE_SEQUENCE_SECTOR].fill(0);
    let directory = files.write();
    let path = directory.path().join(files::LOG);
    let file = NamedFile::open(&OsFileSystem, path, Access::Write).unwrap();
    file.run(|file| file.set_size(LOG_HEADER_BYTES as u64)).unwrap();
    let [sequence, salt] = [32, 40].map(|at| u64::from_le_bytes(field(&files.data, at)));
    let mut log = LogWriter::new(Arc::new(file), LogGeneration { sequence, salt }).unwrap();
    for _ in 0..input.choose_index(10) {
        let start = input.choose_item(records).start;
        let length = word(&files.log, start + 4);
        let mut payload = files.log[start + RECORD_HEADER_BYTES..][..length].to_vec();
        match input.choose_index(4) {
            0 => {}
            1 => payload = input.read_bytes(80).to_vec(),
            _ => input.corrupt_bytes(&mut payload),
        }
        log.append(&payload, sequence).unwrap();
    }
    log.shrink().unwrap();
    if let Err(error) = recover(&directory, input.choose_item(&[BUDGET, 64 << 10])) {
        assert!(!matches!(error, Error::Io { .. }), "{error}");
    }
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let input = &mut Input::new(bytes);
    if input.read_value() { nonsense(input) } else { damaged(input) }
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(64, 128)
}
