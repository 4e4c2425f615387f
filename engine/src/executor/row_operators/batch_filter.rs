//! Filters a batch of documents by one clause at a time.
//!
//! A plain clause cannot fail, so the order of the clauses changes no result. They run in the order
//! of their cost for each document that they have rejected so far.

use cladedb_index::{BlockMatches, DocRef, Result, RowId};
use smallvec::SmallVec;

use crate::query::PlainClause;

/// A smaller batch is not worth ordering the clauses or gathering a column.
const MIN_ORDERED_ROWS: usize = 16;

/// Rows with their documents, position by position.
#[derive(Default)]
pub(in crate::executor) struct DocumentBatch<'a> {
    pub rows: Vec<RowId>,
    pub documents: Vec<DocRef<'a>>,
}

impl DocumentBatch<'_> {
    /// Keeps the documents that pass, and returns the rows that came after the `row_limit`th of them.
    #[inline(never)]
    pub(super) fn retain(
        &mut self,
        row_limit: usize,
        mut passes: impl FnMut(DocRef<'_>) -> Result<bool>,
    ) -> Result<Vec<RowId>> {
        let rows = self.rows.as_mut_slice();
        let documents = &mut self.documents[..rows.len()];
        let (mut kept, mut position) = (0, 0);
        while position < rows.len() && kept < row_limit {
            if passes(documents[position])? {
                (rows[kept], documents[kept]) = (rows[position], documents[position]);
                kept += 1;
            }
            position += 1;
        }
        let untested = rows[position..].to_vec();
        self.truncate(kept);
        Ok(untested)
    }

    /// Keeps the documents that match `clause`, which tests a block at a time.
    fn retain_matching(&mut self, clause: PlainClause<'_>) {
        let (rows, documents) = (self.rows.as_mut_slice(), self.documents.as_mut_slice());
        let mut kept = 0;
        for start in (0..rows.len()).step_by(BlockMatches::BLOCK_SIZE) {
            let end = rows.len().min(start + BlockMatches::BLOCK_SIZE);
            let mut matching = clause.match_block(&documents[start..end]);
            while matching != 0 {
                let position = start + matching.trailing_zeros() as usize;
                (rows[kept], documents[kept]) = (rows[position], documents[position]);
                kept += 1;
                matching &= matching - 1;
            }
        }
        self.truncate(kept);
    }

    fn truncate(&mut self, length: usize) {
        self.rows.truncate(length);
        self.documents.truncate(length);
    }
}

#[derive(Clone, Copy, Default)]
struct ClauseCounts {
    tested: u64,
    rejected: u64,
}

/// What the plain clauses of one query have rejected, by their positions in its filter.
#[derive(Default)]
pub(super) struct BatchFilter(Vec<ClauseCounts>);

impl BatchFilter {
    /// Keeps the documents that match all `clauses`, which come with their ascending positions.
    #[inline]
    pub fn apply_clauses<'c>(
        &mut self,
        batch: &mut DocumentBatch<'_>,
        clauses: impl Iterator<Item = (usize, PlainClause<'c>)>,
    ) -> Result<()> {
        if batch.rows.len() >= MIN_ORDERED_ROWS {
            self.apply_in_cost_order(batch, &mut clauses.collect::<SmallVec<[_; 4]>>());
            return Ok(());
        }
        for (_, clause) in clauses {
            batch.retain(usize::MAX, move |document| Ok(clause.matches(document)))?;
        }
        Ok(())
    }

    fn apply_in_cost_order(
        &mut self,
        batch: &mut DocumentBatch<'_>,
        clauses: &mut [(usize, PlainClause<'_>)],
    ) {
        let clause_count = clauses.last().map_or(0, |(position, _)| position + 1);
        self.0.resize(self.0.len().max(clause_count), ClauseCounts::default());
        let estimate_cost = |&(position, clause): &(usize, PlainClause<'_>)| {
            // An untested clause is assumed to reject half of the documents.
            let ClauseCounts { tested, rejected } = self.0[position];
            clause.get_relative_cost() * (tested + 2) as f64 / (rejected + 1) as f64
        };
        clauses
            .sort_unstable_by(|left, right| estimate_cost(left).total_cmp(&estimate_cost(right)));
        for &(position, clause) in &*clauses {
            let tested = batch.rows.len() as u64;
            batch.retain_matching(clause);
            self.0[position].tested += tested;
            self.0[position].rejected += tested - batch.rows.len() as u64;
        }
    }
}
