//! Finds the rows that match a search, a document at a time.
//!
//! A row matches if it has a positive term, every required term and every phrase, and no negated
//! term or phrase. The terms of phrases are positive and required. Phrases are checked against the
//! stored positions; only their stop words need the document.

use std::borrow::Cow;

use foldhash::HashMap;

use super::analyzer::remove_diacritics;
use super::cursor::{END_ROW, PostingCursor};
use super::definition::TextDefinition;
use super::query::ParsedSearch;
use crate::{ReadContext, Result, RowId, RowIdStream, TextQuery};

#[derive(Clone)]
struct PhraseWord {
    offset: u32,
    cursor_index: usize,
    word: String,
    /// See [`PostingCursor::for_each_position`].
    word_index_cache: Option<(usize, Option<usize>)>,
}

#[derive(Clone, Default)]
struct Phrase {
    words: Vec<PhraseWord>,
    /// The offset and the token of each stop word.
    stop_words: Vec<(u32, String)>,
    is_negated: bool,
}

#[derive(Clone)]
pub(super) struct TextMatcher<'a> {
    definition: &'a TextDefinition,
    context: ReadContext<'a>,
    /// The first `positive_count` are those of the positive terms.
    pub cursors: Vec<PostingCursor<'a>>,
    pub positive_count: usize,
    /// Indexes into `cursors`, rarest term first.
    required: Vec<usize>,
    /// The indexes of the cursors whose union gives the candidates if no term is required.
    pub driving: Vec<usize>,
    negated: Vec<usize>,
    phrases: Vec<Phrase>,
    /// The positions at which the phrase under test can start, and those of one of its words.
    starts: Vec<u32>,
    positions: Vec<u32>,
    /// The row from which the stream continues.
    next_row: RowId,
}

impl<'a> TextMatcher<'a> {
    pub fn new(
        definition: &'a TextDefinition,
        context: ReadContext<'a>,
        query: &TextQuery,
    ) -> Result<Self> {
        let analyzer = &definition.analyzer;
        let search = ParsedSearch::parse(analyzer, query)?;
        let (mut cursors, mut cursor_indexes) = (Vec::new(), HashMap::default());
        if let Some(prefix) = &search.prefix {
            let (word, term) = (remove_diacritics(prefix), analyzer.find_term(prefix));
            let term = term.as_deref().map(str::as_bytes);
            cursors.push(PostingCursor::open_prefix(context, word.as_bytes(), term)?);
        }
        let mut open_cursor = |token: &str| -> Result<Option<usize>> {
            let Some(term) = analyzer.find_term(token).map(Cow::into_owned) else {
                return Ok(None);
            };
            if !cursor_indexes.contains_key(&term) {
                cursors.push(PostingCursor::open(context, term.as_bytes())?);
            }
            Ok(Some(*cursor_indexes.entry(term).or_insert(cursors.len() - 1)))
        };
        let mut positive_count = usize::from(search.prefix.is_some());
        for token in search.tokens.iter().chain(search.phrases.iter().flatten()) {
            positive_count = positive_count.max(open_cursor(token)?.map_or(0, |index| index + 1));
        }
        let mut negated = Vec::new();
        for token in &search.negated_tokens {
            negated.extend(open_cursor(token)?);
        }
        let (mut phrases, mut required) = (Vec::new(), Vec::new());
        for (is_negated, token_lists) in [(false, search.phrases), (true, search.negated_phrases)] {
            for tokens in token_lists {
                let mut phrase = Phrase { is_negated, ..Phrase::default() };
                for (offset, token) in (0..).zip(tokens) {
                    let Some(cursor_index) = open_cursor(&token)? else {
                        phrase.stop_words.push((offset, token));
                        continue;
                    };
                    let word = remove_diacritics(&token).into_owned();
                    phrase.words.push(PhraseWord {
                        offset,
                        cursor_index,
                        word,
                        word_index_cache: None,
                    });
                    required.extend((!is_negated).then_some(cursor_index));
                }
                phrases.push(phrase);
            }
        }
        if query.requires_all_terms || positive_count == 1 {
            required.extend(0..positive_count);
        }
        required.sort_unstable_by_key(|index| (cursors[*index].document_count, *index));
        required.dedup();
        Ok(Self {
            definition,
            context,
            cursors,
            positive_count,
            required,
            driving: (0..positive_count).collect(),
            negated,
            phrases,
            starts: Vec::new(),
            positions: Vec::new(),
            next_row: 0,
        })
    }

    /// Whether the matches are exactly the postings of the first cursor.
    pub fn is_single_term(&self) -> bool {
        self.positive_count == 1 && self.negated.is_empty() && self.phrases.is_empty()
    }

    /// Returns an upper bound of the number of matches.
    pub fn estimate_count(&self) -> u64 {
        match self.required.first() {
            Some(rarest) => self.cursors[*rarest].document_count,
            None => self.cursors[..self.positive_count].iter().map(|it| it.document_count).sum(),
        }
    }

    /// Returns the least match in `target..=last_row`. If there is none, it returns a greater row
    /// below which there is none either.
    #[inline]
    pub fn find_match(&mut self, mut target: RowId, last_row: RowId) -> Result<RowId> {
        loop {
            let row = self.find_candidate(target, last_row)?;
            if row > last_row || row == END_ROW || self.passes_filters(row)? {
                return Ok(row);
            }
            target = row + 1;
        }
    }

    #[inline(always)]
    fn find_candidate(&mut self, mut target: RowId, last_row: RowId) -> Result<RowId> {
        let Some((rarest, others)) = self.required.split_first() else {
            let mut least_row = END_ROW;
            for index in &self.driving {
                least_row = least_row.min(self.cursors[*index].seek(target)?);
            }
            return Ok(least_row);
        };
        'leapfrog: while target <= last_row {
            target = self.cursors[*rarest].seek(target)?;
            if target > last_row {
                break;
            }
            for index in others {
                let row = self.cursors[*index].seek(target)?;
                if row > target {
                    target = row;
                    continue 'leapfrog;
                }
            }
            break;
        }
        Ok(target)
    }

    #[inline(always)]
    fn passes_filters(&mut self, row: RowId) -> Result<bool> {
        for index in &self.negated {
            if self.cursors[*index].seek(row)? == row {
                return Ok(false);
            }
        }
        for phrase_index in 0..self.phrases.len() {
            if self.contains_phrase(phrase_index, row)? == self.phrases[phrase_index].is_negated {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn contains_phrase(&mut self, phrase_index: usize, row: RowId) -> Result<bool> {
        let Self { phrases, cursors, starts, positions, .. } = self;
        let Phrase { words, stop_words, .. } = &mut phrases[phrase_index];
        starts.clear();
        for PhraseWord { offset, cursor_index, word, word_index_cache } in words {
            let cursor = &mut cursors[*cursor_index];
            if cursor.seek(row)? != row {
                return Ok(false);
            }
            positions.clear();
            cursor.for_each_position(word.as_bytes(), word_index_cache, |position| {
                if position >= *offset {
                    positions.push(position - *offset);
                }
            })?;
            if !intersect_starts(starts, positions) {
                return Ok(false);
            }
        }
        for (offset, stop_word) in stop_words {
            positions.clear();
            self.definition.for_each_token(self.context.document(row)?, |token, position, _| {
                if token == stop_word {
                    positions.extend(position.checked_sub(*offset));
                }
            });
            if !intersect_starts(starts, positions) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Keeps those of `starts` that are in the ascending `positions`, or takes `positions` if `starts`
/// is empty. Returns whether any start remains.
#[inline]
fn intersect_starts(starts: &mut Vec<u32>, positions: &mut Vec<u32>) -> bool {
    if starts.is_empty() {
        std::mem::swap(starts, positions);
    } else {
        starts.retain(|start| positions.binary_search(start).is_ok());
    }
    !starts.is_empty()
}

impl RowIdStream for TextMatcher<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let end = rows.len().saturating_add(limit.max(1));
        let is_single_term = self.is_single_term();
        while rows.len() < end && self.next_row != END_ROW {
            let row = if is_single_term {
                let block_rows = self.cursors[0].seek_rows(self.next_row)?;
                let batch = &block_rows[..block_rows.len().min(end - rows.len())];
                rows.extend_from_slice(batch);
                batch.last().copied().unwrap_or(END_ROW)
            } else {
                let row = self.find_match(self.next_row, END_ROW - 1)?;
                if row != END_ROW {
                    rows.push(row);
                }
                row
            };
            self.next_row = row.saturating_add(1);
        }
        Ok(())
    }

    fn skip_to(&mut self, row: RowId) -> Result<()> {
        self.next_row = self.next_row.max(row);
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.cursors.iter().map(|cursor| cursor.decoded_count).sum()
    }
}
