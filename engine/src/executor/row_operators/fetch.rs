//! Fetches the documents of a plan's rows in batches, and applies the residual filter.

use std::cell::Cell;
use std::rc::Rc;

use cladedb_index::offer::MAX_CONDITIONS;
use cladedb_index::storage::MAX_ROW;
use cladedb_index::{Error, ReadContext, Result, RowId, RowSet, ValueRef};
use smallvec::SmallVec;

use super::batch_filter::{BatchFilter, DocumentBatch};
use super::operator_builder::OperatorBuilder;
use crate::planner::binder::BoundTraversals;
use crate::planner::candidate_plan::{AccessMethod, AccessPath, CandidatePlan};
use crate::planner::row_stream::{BATCH_ROWS, BoxedRowIdStream};
use crate::query::Conjunct;
use crate::query::prepared::Query;

/// What the caller needs in a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::executor) enum Prefetch {
    Documents,
    RowIds,
}

/// The first batches are small, for a caller who takes only a few documents, and since small
/// buffers are the quickest to allocate.
const FIRST_BATCH_ROWS: usize = 128;

enum RowInput<'a> {
    /// Every row from this one on.
    Scan(RowId),
    One(Option<RowId>),
    Rows(BoxedRowIdStream<'a>),
}

/// The state of a plan that starts on an index and continues as a scan.
struct ScanSwitch {
    /// How many more rows come from the index.
    remaining_rows: usize,
    /// The rows that came from the index, which the scan omits.
    seen: RowSet,
}

/// The documents that match a filter, in the order of the plan.
pub(in crate::executor) struct Fetch<'a> {
    pub context: ReadContext<'a>,
    input: RowInput<'a>,
    scan_switch: Option<Box<ScanSwitch>>,
    is_over_budget: Option<Rc<Cell<bool>>>,
    /// The hierarchy operators that are probed for each row, with the bits of their clauses.
    index_probes: SmallVec<[(usize, u64); 1]>,
    /// A bit for each clause that needs no test.
    settled: u64,
    has_residual_filter: bool,
    batch_filter: BatchFilter,
    /// Rows of the stream that the last batch had no room for.
    buffered_rows: Vec<RowId>,
    rows_taken: usize,
    other_keys: u64,
    pub documents_examined: u64,
}

impl<'a> Fetch<'a> {
    #[inline(always)]
    pub fn open(
        context: ReadContext<'a>,
        access_paths: &mut [AccessPath<'a>],
        plan: &CandidatePlan,
        query: &Query,
        traversals: &BoundTraversals<'a>,
    ) -> Result<Self> {
        let mut builder = OperatorBuilder {
            context,
            sort: query.sort.as_ref(),
            traversals,
            index_probes: SmallVec::new(),
            listed_ids: 0,
            is_over_budget: None,
        };
        let input = match plan.driving_input.map(|it| &access_paths[it].access_method) {
            // One row needs no stream, and has only index probes.
            Some(&AccessMethod::IdLookup(_, row)) => {
                builder.open_probe_inputs(access_paths, plan, 1.0)?;
                builder.listed_ids += u64::from(row.is_some());
                RowInput::One(row)
            }
            _ => builder.open_plan(access_paths, plan)?.map_or(RowInput::Scan(0), RowInput::Rows),
        };
        let mut fetch = Self::new(context, input, plan.settled);
        fetch.has_residual_filter =
            (plan.settled.trailing_ones() as usize) < query.filter.clauses().len();
        (fetch.index_probes, fetch.other_keys) = (builder.index_probes, builder.listed_ids);
        fetch.is_over_budget = builder.is_over_budget;
        fetch.scan_switch = plan
            .scan_after
            .map(|remaining_rows| Box::new(ScanSwitch { remaining_rows, seen: RowSet::new() }));
        Ok(fetch)
    }

    #[inline(always)]
    fn new(context: ReadContext<'a>, input: RowInput<'a>, settled: u64) -> Self {
        Self {
            context,
            input,
            scan_switch: None,
            is_over_budget: None,
            index_probes: SmallVec::new(),
            settled,
            has_residual_filter: false,
            batch_filter: BatchFilter::default(),
            buffered_rows: Vec::new(),
            rows_taken: 0,
            other_keys: 0,
            documents_examined: 0,
        }
    }

    /// Fetches `rows`, all of which match.
    pub fn from_matches(context: ReadContext<'a>, rows: BoxedRowIdStream<'a>) -> Self {
        Self::new(context, RowInput::Rows(rows), u64::MAX)
    }

    /// Goes on with the same matches in another order.
    pub fn reorder(&mut self, rows: BoxedRowIdStream<'a>) {
        let other_keys = self.keys_examined();
        *self = Self { other_keys, ..Self::from_matches(self.context, rows) };
    }

    /// Whether the input has ended because the plan exceeded its row budget.
    pub fn is_over_budget(&self) -> bool {
        self.is_over_budget.as_deref().is_some_and(Cell::get)
    }

    pub fn keys_examined(&self) -> u64 {
        match &self.input {
            RowInput::Scan(_) | RowInput::One(_) => self.other_keys,
            RowInput::Rows(rows) => self.other_keys + rows.keys_examined(),
        }
    }

    /// Cuts the batch down to its first `row_limit` matches.
    ///
    /// Each plain clause goes over the whole batch in a tight loop. The others may be costly or
    /// fail, so they see only the documents that are left, and none past the last that is needed.
    fn apply_residual_filter(
        &mut self,
        batch: &mut DocumentBatch<'a>,
        row_limit: usize,
        residual_filter: ResidualFilter<'_, 'a>,
    ) -> Result<()> {
        let reached =
            |traversal, id: ValueRef<'_>| residual_filter.traversals.contains(traversal, id);
        let mut others = SmallVec::<[&Conjunct; 8]>::new();
        let settled = self.settled;
        let clauses = residual_filter.clauses.iter().enumerate();
        let unsettled = clauses.filter(|(position, _)| !is_settled(settled, *position));
        let plain_clauses = unsettled.filter_map(|(position, clause)| {
            let plain = clause.as_plain();
            if plain.is_none() {
                others.push(clause);
            }
            Some((position, plain?))
        });
        self.batch_filter.apply_clauses(batch, plain_clauses)?;
        if !others.is_empty() || batch.rows.len() > row_limit {
            let untested = batch.retain(row_limit, |document| {
                others.iter().try_fold(true, |all, it| Ok(all && it.matches(document, &reached)?))
            })?;
            self.buffered_rows.extend(untested.iter().rev());
        }
        Ok(())
    }

    /// Replaces the batch with the next matches, at most `row_limit` and none only at the end. With
    /// [`Prefetch::RowIds`], the documents may be left out.
    pub fn next_batch(
        &mut self,
        batch: &mut DocumentBatch<'a>,
        row_limit: u64,
        prefetch: Prefetch,
        residual_filter: ResidualFilter<'_, 'a>,
    ) -> Result<()> {
        batch.rows.clear();
        batch.documents.clear();
        let row_limit = row_limit.min(BATCH_ROWS as u64) as usize;
        let mut size =
            row_limit.min(if self.rows_taken < BATCH_ROWS { FIRST_BATCH_ROWS } else { BATCH_ROWS });
        while batch.rows.is_empty() && self.next_rows(&mut batch.rows, size)? {
            self.apply_index_probes(&mut batch.rows, residual_filter.traversals)?;
            if prefetch == Prefetch::Documents || self.has_residual_filter {
                self.context.fetch_documents(&batch.rows, &mut batch.documents)?;
                self.documents_examined += batch.rows.len() as u64;
            }
            if self.has_residual_filter {
                self.apply_residual_filter(batch, row_limit, residual_filter)?;
                size = (2 * size).min(BATCH_ROWS);
            }
        }
        Ok(())
    }

    /// Takes up to `size` rows, and returns whether there were any.
    fn next_rows(&mut self, rows: &mut Vec<RowId>, size: usize) -> Result<bool> {
        if !self.buffered_rows.is_empty() {
            rows.extend(
                self.buffered_rows.drain(self.buffered_rows.len().saturating_sub(size)..).rev(),
            );
        } else if size > 0 {
            match self.scan_switch.take() {
                None => self.read_input(rows, size)?,
                Some(mut switch) => {
                    self.read_switching_input(&mut switch, rows, size)?;
                    self.scan_switch = Some(switch);
                }
            }
            if rows.len() > size {
                self.buffered_rows.extend(rows.drain(size..).rev());
            }
        }
        self.rows_taken += rows.len();
        Ok(!rows.is_empty())
    }

    /// Reads about `size` rows into `rows`, which is empty.
    #[inline(always)]
    fn read_input(&mut self, rows: &mut Vec<RowId>, size: usize) -> Result<()> {
        match &mut self.input {
            RowInput::Scan(next) => {
                self.context.rows_from(*next, size as u32, rows)?;
                *next = match rows.last() {
                    Some(&last) if last < *next || last > MAX_ROW => {
                        return Err(Error::Inconsistent(format!("row {last} is out of place")));
                    }
                    last => last.map_or(*next, |last| last + 1),
                };
            }
            RowInput::One(row) => rows.extend(row.take()),
            RowInput::Rows(stream) => stream.fill(rows, size)?,
        }
        Ok(())
    }

    /// Like `read_input`. The switch comes after an exact number of rows, whatever `size` is.
    fn read_switching_input(
        &mut self,
        switch: &mut ScanSwitch,
        rows: &mut Vec<RowId>,
        size: usize,
    ) -> Result<()> {
        if switch.remaining_rows > 0 {
            self.read_input(rows, size)?;
            rows.truncate(switch.remaining_rows);
            switch.remaining_rows -= rows.len();
            rows.iter().for_each(|row| _ = switch.seen.insert(*row));
            return Ok(());
        }
        if matches!(self.input, RowInput::Rows(_)) {
            self.other_keys = self.keys_examined();
            (self.input, self.settled, self.has_residual_filter) = (RowInput::Scan(0), 0, true);
            self.index_probes.clear();
        }
        while rows.is_empty() {
            self.read_input(rows, BATCH_ROWS)?;
            if rows.is_empty() {
                break;
            }
            rows.retain(|row| !switch.seen.contains(*row));
        }
        Ok(())
    }

    fn apply_index_probes(
        &mut self,
        rows: &mut Vec<RowId>,
        traversals: &BoundTraversals<'a>,
    ) -> Result<()> {
        for &(traversal, clause) in &self.index_probes {
            let mut kept = 0;
            for position in 0..rows.len() {
                let answer = traversals.0[traversal].nodes.contains_row(rows[position])?;
                if answer.is_none() {
                    // This hierarchy knows only ids, so its clause is tested after all.
                    (self.settled, self.has_residual_filter) = (self.settled & !clause, true);
                }
                rows[kept] = rows[position];
                kept += usize::from(answer != Some(false));
            }
            self.other_keys += rows.len() as u64;
            rows.truncate(kept);
        }
        Ok(())
    }
}

fn is_settled(settled: u64, clause: usize) -> bool {
    clause < MAX_CONDITIONS && settled >> clause & 1 == 1
}

/// The filter, borrowed for one batch.
#[derive(Clone, Copy)]
pub(in crate::executor) struct ResidualFilter<'t, 'a> {
    pub clauses: &'t [Conjunct],
    pub traversals: &'t BoundTraversals<'a>,
}
