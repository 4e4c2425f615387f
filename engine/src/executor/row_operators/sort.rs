//! Sorts matches within the memory budget.
//!
//! Only sort keys and rows are held. When the keys fill the budget, their rows are stored as a
//! sorted run and the keys are dropped; the runs are merged by making the keys again from the
//! documents. So a sort of any size takes four bytes for each document, and writes no file.

use std::cmp::Ordering;

use cladedb_index::key::Collation;
use cladedb_index::storage::trailing_row;
use cladedb_index::{
    Direction, DocRef, Loader, Path, ReadContext, Result, RowId, RowList, Value, key,
};

use super::merge::{SortKeyEncoder, SortedMerge};
use crate::executor::memory_budget::{MemoryBudget, MemoryConsumer};
use crate::planner::binder::BoundForest;
use crate::planner::row_stream::BoxedRowIdStream;
use crate::planner::text_binding::BoundText;
use crate::query::{Sort, SortField};

/// With a limit, the keys beyond it are dropped once there are this many, or as many as the limit.
const MIN_EXCESS_KEYS: u64 = 64;

/// The first field of a key, by which most documents are seen to come after it.
struct CutoffPrefix {
    path: Path,
    direction: Direction,
    value: Value,
}

impl CutoffPrefix {
    fn from_key(sort: &Sort, key: &[u8]) -> Option<Self> {
        let (SortField::Path(path), direction) = sort.fields().first()? else { return None };
        if sort.get_collation().is_some() {
            // A collated key does not decode to its string.
            return None;
        }
        let mut key = key.to_vec();
        if *direction == Direction::Descending {
            key::invert(&mut key);
        }
        Some(Self { path: path.clone(), direction: *direction, value: key::decode(&key).ok()?.0 })
    }

    /// How many of `documents`, from the front, surely come after this value.
    #[inline(never)]
    fn count_later(&self, documents: &[DocRef<'_>]) -> usize {
        let (name, prefix) = (self.path.first_name(), self.value.as_ref());
        let later =
            if self.direction == Direction::Ascending { Ordering::Greater } else { Ordering::Less };
        let is_dotted = self.path.is_dotted();
        let is_later = |&&document: &&DocRef<'_>| {
            let value = if is_dotted { self.path.get(document) } else { document.field(name) };
            value.is_some_and(|value| value.compare(prefix) == later && !value.is_array())
        };
        documents.iter().take_while(is_later).count()
    }
}

pub(in crate::executor) struct RowSorter<'a> {
    keys: SortKeyEncoder<'a>,
    row_limit: u64,
    memory_budget: usize,
    /// How many leading fields the documents already follow as they arrive.
    sorted_fields: usize,
    previous: Option<DocRef<'a>>,
    input_count: u64,
    loader: Loader,
    loaded: u64,
    /// No key beyond this one is among the first `row_limit`. Empty until that is known.
    cutoff: Vec<u8>,
    cutoff_prefix: Option<CutoffPrefix>,
    key: Vec<u8>,
    runs: Vec<Vec<RowId>>,
    /// The rows of the runs, and the key that a merge holds for each.
    run_bytes: usize,
}

impl<'a> RowSorter<'a> {
    pub fn new(
        sort: Sort,
        tree: Option<BoundForest<'a>>,
        text: Option<BoundText<'a>>,
        sorted_fields: usize,
        row_limit: Option<u64>,
        memory_budget: usize,
    ) -> Self {
        Self {
            keys: SortKeyEncoder { tree: tree.filter(|_| sort.uses_tree()), text, sort },
            row_limit: row_limit.unwrap_or(u64::MAX),
            memory_budget,
            sorted_fields,
            previous: None,
            input_count: 0,
            loader: Loader::new(memory_budget / 2),
            loaded: 0,
            cutoff: Vec::new(),
            cutoff_prefix: None,
            key: Vec::new(),
            runs: Vec::new(),
            run_bytes: 0,
        }
    }

    /// Adds documents, and returns whether any later one could still be within the limit.
    pub fn push(&mut self, rows: &[RowId], documents: &[DocRef<'a>]) -> Result<bool> {
        let mut position = 0;
        loop {
            if let Some(prefix) = self.cutoff_prefix.as_ref().filter(|_| self.sorted_fields == 0) {
                position += prefix.count_later(&documents[position..]);
            }
            let Some(document) = documents.get(position).copied() else {
                return Ok(true);
            };
            if self.sorted_fields > 0 {
                if self.input_count >= self.row_limit && !self.ties_with_previous(document) {
                    return Ok(false);
                }
                (self.previous, self.input_count) = (Some(document), self.input_count + 1);
            }
            self.load(rows[position], document)?;
            position += 1;
        }
    }

    fn load(&mut self, row: RowId, document: DocRef<'a>) -> Result<()> {
        self.keys.encode_key(row, document, &mut self.key)?;
        if self.cutoff.is_empty() || self.key < self.cutoff {
            self.loader.push(&self.key, &[]);
            self.loaded += 1;
            if self.loader.is_full() {
                self.flush_run()?;
            } else if self.loaded
                >= self.row_limit.saturating_add(self.row_limit.max(MIN_EXCESS_KEYS))
            {
                self.truncate_to_limit();
            }
        }
        Ok(())
    }

    /// An index orders only by fields that hold no arrays, so each has one value.
    fn ties_with_previous(&self, document: DocRef<'_>) -> bool {
        let mut fields = self.keys.sort.fields().iter().take(self.sorted_fields);
        fields.all(|(field, _)| match (field, self.previous) {
            (SortField::Path(path), Some(previous)) => {
                let [left, right] = [previous, document]
                    .map(|it| path.get(it).unwrap_or(cladedb_index::ValueRef::NULL));
                Collation::compare_with(self.keys.sort.get_collation(), left, right).is_eq()
            }
            _ => true,
        })
    }

    fn truncate_to_limit(&mut self) {
        let mut kept = Loader::new(self.memory_budget / 2);
        for (key, _) in self.loader.sorted().take(self.row_limit as usize) {
            kept.push(key, &[]);
            key.clone_into(&mut self.cutoff);
        }
        self.cutoff_prefix = CutoffPrefix::from_key(&self.keys.sort, &self.cutoff);
        (self.loader, self.loaded) = (kept, self.row_limit);
    }

    fn take_run(&mut self) -> Result<(Vec<RowId>, usize)> {
        let mut rows = Vec::with_capacity(self.loaded.min(self.row_limit) as usize);
        let mut longest_key = 0;
        for (key, _) in self.loader.sorted().take(self.row_limit as usize) {
            rows.push(trailing_row(key)?);
            longest_key = longest_key.max(key.len());
        }
        self.loader.clear();
        self.loaded = 0;
        Ok((rows, longest_key))
    }

    fn flush_run(&mut self) -> Result<()> {
        let (rows, longest_key) = self.take_run()?;
        self.run_bytes += size_of_val(rows.as_slice()) + longest_key;
        self.runs.push(rows);
        // The runs may use half of the budget; the loader has the other half.
        MemoryBudget(self.memory_budget)
            .check_usage(MemoryConsumer::RowSort, self.run_bytes.saturating_mul(2))
    }

    /// The rows in order.
    pub fn finish(mut self, context: ReadContext<'a>) -> Result<BoxedRowIdStream<'a>> {
        let (last, _) = self.take_run()?;
        if self.runs.is_empty() {
            return Ok(Box::new(RowList::new(last, 0)));
        }
        self.runs.push(last);
        let runs = self
            .runs
            .into_iter()
            .map(|rows| Box::new(RowList::new(rows, 0)) as BoxedRowIdStream<'a>);
        SortedMerge::open(self.keys, context, runs, None)
    }
}
