//! A stable merge sort of key-value records that do not fit in the memory budget.
//!
//! Sorted runs go to one unnamed temporary file, so no failure can leave a file behind. The merge
//! reads them through a mapping, and keeps only two slices on the heap for each run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use cladedb_index::{Error, Loader, Result};
use ouroboros::self_referencing;

use crate::catalog::ExecutionContext;
use crate::spill_file::{SpillFile, SpilledBytes};

/// The insertion number that ends each stored key, and makes the sort stable.
const SEQUENCE_BYTES: usize = size_of::<u64>();

/// The fraction of the memory budget that one sorter's buffer may use.
const BUDGET_DIVISOR: usize = 4;

pub(super) struct ExternalSorter {
    buffer: Loader,
    record_count: u64,
    key: Vec<u8>,
    file: SpillFile,
    file_length: usize,
    runs: Vec<Range<usize>>,
}

impl ExternalSorter {
    pub fn new(source: ExecutionContext<'_>) -> Self {
        Self {
            buffer: Loader::new(source.memory_budget / BUDGET_DIVISOR),
            record_count: 0,
            key: Vec::new(),
            file: SpillFile::new(&source.catalog.spill_directory),
            file_length: 0,
            runs: Vec::new(),
        }
    }

    /// Adds a record. No key may be a proper prefix of another.
    pub fn push_record(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.key.clear();
        self.key.extend_from_slice(key);
        self.key.extend_from_slice(&self.record_count.to_be_bytes());
        self.record_count += 1;
        self.buffer.push(&self.key, value);
        if self.buffer.is_full() { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> Result<()> {
        let start = self.file_length;
        for part in self.buffer.sorted().flat_map(|(key, value)| [key, value]) {
            self.file.append(&(part.len() as u32).to_le_bytes())?;
            self.file.append(part)?;
            self.file_length += size_of::<u32>() + part.len();
        }
        self.runs.push(start..self.file_length);
        self.buffer.clear();
        Ok(())
    }

    pub fn finish_sorting(mut self) -> Result<SortedRecords> {
        self.write_run()?;
        let runs = self.runs;
        let merge = RunMerge::try_new(self.file.into_bytes()?, |bytes| {
            let runs = runs.into_iter().filter(|run| !run.is_empty());
            runs.map(|run| read_run_head(bytes.as_slice().get(run).unwrap_or_default())).collect()
        })?;
        Ok(SortedRecords { merge, has_started: false })
    }
}

/// The first record of a run, and the bytes after it. Keys are unique, so they decide the order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunHead<'a> {
    key: &'a [u8],
    value: &'a [u8],
    rest: &'a [u8],
}

fn read_run_head(mut run: &[u8]) -> Result<Reverse<RunHead<'_>>> {
    let mut read_part = || {
        let length = u32::from_le_bytes(*run.split_off(..size_of::<u32>())?.first_chunk()?);
        run.split_off(..length as usize)
    };
    match (read_part(), read_part()) {
        (Some(key), Some(value)) if key.len() >= SEQUENCE_BYTES => {
            Ok(Reverse(RunHead { key, value, rest: run }))
        }
        _ => Err(Error::Inconsistent("a temporary file has a truncated record".into())),
    }
}

#[self_referencing]
struct RunMerge {
    bytes: SpilledBytes,
    #[borrows(bytes)]
    #[covariant]
    heads: BinaryHeap<Reverse<RunHead<'this>>>,
}

/// The records in key order, and for equal keys in insertion order.
pub(super) struct SortedRecords {
    merge: RunMerge,
    has_started: bool,
}

impl SortedRecords {
    /// Moves to the next record, and returns whether there is one.
    pub fn advance_record(&mut self) -> Result<bool> {
        let has_current = std::mem::replace(&mut self.has_started, true);
        self.merge.with_heads_mut(|heads| {
            if has_current
                && let Some(Reverse(head)) = heads.pop()
                && !head.rest.is_empty()
            {
                heads.push(read_run_head(head.rest)?);
            }
            Ok(!heads.is_empty())
        })
    }

    /// The key and the value of the current record.
    pub fn get_record(&self) -> (&[u8], &[u8]) {
        let head = self.merge.borrow_heads().peek();
        head.map_or((&[], &[]), |Reverse(it)| (&it.key[..it.key.len() - SEQUENCE_BYTES], it.value))
    }
}
