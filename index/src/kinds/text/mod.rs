//! The `text` index: an inverted index with positions, ranked by BM25.
//!
//! A *word* is a token in lower case without diacritics. Its *term* is its stem, or the stem that
//! represents its synonyms. Stop words take up positions but have no postings.
//!
//! | Table | Key | Value |
//! |---|---|---|
//! | Postings | The term, a zero byte, and a big-endian upper bound of the rows | A `block` |
//! | Words | A word that differs from its term, a zero byte, and the term, front-coded | Its number of occurrences, as a varint |
//! | Totals | Empty | The sum of the document lengths, as a varint |
//!
//! A block holds rows above the bound of the previous block of its term, and is never empty.

mod analyzer;
mod block;
mod cursor;
mod definition;
mod encoding;
mod maintain;
mod matcher;
mod posting_buffer;
mod query;
mod ranking;
mod search;
mod stop_words;
mod tables;
mod verify;

use self::definition::TextDefinition;
use crate::{
    Change, Definition, Index, IndexKind, Layout, ReadContext, Result, TextSearcher, WriteContext,
};

/// The kind of `{"key": {"title": "text"}}`.
#[derive(Debug)]
pub struct TextKind;

impl IndexKind for TextKind {
    fn name(&self) -> &str {
        "text"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        Ok(Box::new(TextIndex(TextDefinition::parse(definition)?)))
    }
}

struct TextIndex(TextDefinition);

impl Index for TextIndex {
    fn tables(&self) -> Vec<Layout> {
        vec![Layout::Tree; tables::TABLE_COUNT]
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        maintain::apply_change(&self.0, context, change)
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        maintain::build_tables(&self.0, context)
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        verify::verify_tables(&self.0, context, report)
    }

    fn text_searcher(&self) -> Option<&dyn TextSearcher> {
        Some(&self.0)
    }
}
