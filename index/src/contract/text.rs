//! What the planner asks of an index that answers `$text`, whatever its kind.

use super::context::ReadContext;
use crate::error::Result;
use crate::storage::RowId;
use crate::storage::rows::RowIdStream;

/// The operand of `$text`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TextQuery {
    /// Terms, `"phrases"`, and either of them negated by a leading `-`.
    pub search: String,
    /// Whether a match needs every term, rather than any.
    pub requires_all_terms: bool,
    /// Whether the last term also matches the words that begin with it.
    pub is_prefix: bool,
    /// The language of `search`, if it is not left to the index.
    pub language: Option<String>,
}

/// An index that answers text searches.
pub trait TextSearcher {
    /// Prepares the set of documents that match `query`.
    fn search<'a>(
        &'a self,
        context: ReadContext<'a>,
        query: &TextQuery,
    ) -> Result<Box<dyn TextMatches<'a> + 'a>>;
}

/// The documents that match a [`TextQuery`], which can be listed, tested or ranked.
pub trait TextMatches<'a> {
    /// Returns about how many rows match.
    fn estimate_count(&self) -> u64;

    /// Returns the number of matches, if it is known without listing them.
    fn get_exact_count(&self) -> Option<u64>;

    /// Lists the matching rows in ascending order.
    fn open_rows(&self) -> Box<dyn RowIdStream + 'a>;

    /// Whether `row` matches. Rows may be tested in any order.
    fn contains_row(&self, row: RowId) -> Result<bool>;

    /// Returns the relevance of the matching `row`. Higher is better.
    fn compute_score(&self, row: RowId) -> Result<f64>;

    /// Returns the `limit` best matches that `accept` passes, by descending score and then by
    /// ascending row. `accept` is called only for rows that rank among the best so far.
    fn find_best(
        &self,
        limit: usize,
        accept: &mut dyn FnMut(RowId) -> Result<bool>,
    ) -> Result<Vec<(RowId, f64)>>;
}
