//! Inverts documents in memory. Each distinct token is stemmed once.

use foldhash::HashMap;

use super::analyzer::remove_diacritics;
use super::block::{Occurrence, Posting, PostingList, WordBytes};
use super::definition::TextDefinition;
use crate::{DocRef, Error, ReadContext, Result, RowId};

/// The estimated heap usage of a distinct token, with its term.
const TOKEN_BYTES: usize = 512;

#[derive(Clone, Copy)]
struct TokenLocation {
    list_index: u32,
    word_index: u32,
}

pub(super) struct PostingBuffer<'d> {
    definition: &'d TextDefinition,
    /// `None` for a stop word.
    tokens: HashMap<WordBytes, Option<TokenLocation>>,
    list_indexes: HashMap<WordBytes, u32>,
    lists: Vec<PostingList>,
    /// The location, position and weight of each token of the current document.
    document_tokens: Vec<(TokenLocation, u32, u32)>,
    /// The sum of the lengths of the documents.
    pub total_length: u64,
}

impl<'d> PostingBuffer<'d> {
    pub fn new(definition: &'d TextDefinition) -> Self {
        let (tokens, list_indexes, lists, document_tokens) = Default::default();
        Self { definition, tokens, list_indexes, lists, document_tokens, total_length: 0 }
    }

    /// Adds documents from `first_row` on until the buffer takes about `memory_budget` bytes.
    /// Returns the row at which to resume, or `None` after the last document.
    pub fn fill(
        &mut self,
        context: ReadContext<'_>,
        first_row: RowId,
        memory_budget: usize,
    ) -> Result<Option<RowId>> {
        // A vector may have twice the capacity that it uses.
        const OCCURRENCE_BYTES: usize = 2 * (size_of::<Posting>() + size_of::<Occurrence>());
        let mut next_row = first_row;
        for item in context.documents(first_row)? {
            let (row, document) = item?;
            if !(next_row..RowId::MAX).contains(&row) {
                return Err(Error::Inconsistent(format!("row {row} is out of order")));
            }
            self.add_document(row, document);
            next_row = row + 1;
            if self.total_length as usize * OCCURRENCE_BYTES + self.tokens.len() * TOKEN_BYTES
                >= memory_budget
            {
                return Ok(Some(next_row));
            }
        }
        Ok(None)
    }

    /// `row` must be above those already added.
    pub fn add_document(&mut self, row: RowId, document: DocRef<'_>) {
        let definition = self.definition;
        definition.for_each_token(document, |token, position, weight| {
            let location = match self.tokens.get(token.as_bytes()) {
                Some(location) => *location,
                None => self.register_token(token),
            };
            if let Some(location) = location {
                self.document_tokens.push((location, position, weight));
            }
        });
        let length = self.document_tokens.len() as u32;
        self.total_length += u64::from(length);
        for (TokenLocation { list_index, word_index }, position, weight) in
            self.document_tokens.drain(..)
        {
            let list = &mut self.lists[list_index as usize];
            list.occurrences.push(Occurrence { position, word_index });
            match list.postings.last_mut() {
                Some(posting) if posting.row == row => {
                    posting.frequency = posting.frequency.saturating_add(weight);
                    posting.occurrence_count += 1;
                }
                _ => list.postings.push(Posting {
                    row,
                    frequency: weight,
                    length,
                    occurrence_count: 1,
                }),
            }
        }
    }

    #[inline(never)]
    fn register_token(&mut self, token: &str) -> Option<TokenLocation> {
        let location = self.definition.analyzer.find_term(token).map(|term| {
            let term = WordBytes::from_slice(term.as_bytes());
            let list_index = *self.list_indexes.entry(term).or_insert_with(|| {
                self.lists.push(PostingList::default());
                self.lists.len() as u32 - 1
            });
            let (words, word) =
                (&mut self.lists[list_index as usize].words, remove_diacritics(token));
            let word_index = words.iter().position(|known| known[..] == *word.as_bytes());
            let word_index = word_index.unwrap_or_else(|| {
                words.push(WordBytes::from_slice(word.as_bytes()));
                words.len() - 1
            });
            TokenLocation { list_index, word_index: word_index as u32 }
        });
        self.tokens.insert(WordBytes::from_slice(token.as_bytes()), location);
        location
    }

    pub fn contains_term(&self, term: &[u8]) -> bool {
        self.list_indexes.contains_key(term)
    }

    /// Returns each term with its postings, in the order of the terms.
    pub fn sort_lists(&self) -> impl Iterator<Item = (&[u8], &PostingList)> {
        // The first eight bytes, as an integer, decide most comparisons.
        let abbreviate = |term: &[u8]| {
            u64::from_be_bytes(std::array::from_fn(|it| term.get(it).copied().unwrap_or(0)))
        };
        let terms =
            self.list_indexes.iter().map(|(term, index)| (abbreviate(term), &term[..], *index));
        let mut terms: Vec<_> = terms.collect();
        terms.sort_unstable();
        terms.into_iter().map(|(_, term, index)| (term, &self.lists[index as usize]))
    }
}
