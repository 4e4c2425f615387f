//! One search of a text index, as the planner uses it.

use std::cell::RefCell;

use super::definition::TextDefinition;
use super::matcher::TextMatcher;
use super::ranking::Bm25Scorer;
use super::tables::{TOTALS, read_counter};
use crate::{ReadContext, Result, RowId, RowIdStream, TextMatches, TextQuery, TextSearcher};

struct PreparedTextSearch<'a> {
    /// Answers for single rows. A listing or a ranking works on a clone.
    matcher: RefCell<TextMatcher<'a>>,
    scorer: Bm25Scorer,
    document_count: u64,
}

impl TextSearcher for TextDefinition {
    fn search<'a>(
        &'a self,
        context: ReadContext<'a>,
        query: &TextQuery,
    ) -> Result<Box<dyn TextMatches<'a> + 'a>> {
        let matcher = TextMatcher::new(self, context, query)?;
        let document_count = context.document_count()?;
        let scorer = Bm25Scorer::new(&matcher, document_count, read_counter(context, TOTALS, &[])?);
        Ok(Box::new(PreparedTextSearch { matcher: RefCell::new(matcher), scorer, document_count }))
    }
}

impl<'a> TextMatches<'a> for PreparedTextSearch<'a> {
    fn estimate_count(&self) -> u64 {
        self.matcher.borrow().estimate_count().min(self.document_count)
    }

    fn get_exact_count(&self) -> Option<u64> {
        self.matcher.borrow().is_single_term().then(|| self.estimate_count())
    }

    fn open_rows(&self) -> Box<dyn RowIdStream + 'a> {
        Box::new(self.matcher.borrow().clone())
    }

    fn contains_row(&self, row: RowId) -> Result<bool> {
        Ok(self.matcher.borrow_mut().find_match(row, row)? == row)
    }

    fn compute_score(&self, row: RowId) -> Result<f64> {
        self.scorer.score_row(&mut self.matcher.borrow_mut(), row)
    }

    fn find_best(
        &self,
        limit: usize,
        accept: &mut dyn FnMut(RowId) -> Result<bool>,
    ) -> Result<Vec<(RowId, f64)>> {
        let matcher = self.matcher.borrow().clone();
        self.scorer.find_best(matcher, limit, accept)
    }
}
