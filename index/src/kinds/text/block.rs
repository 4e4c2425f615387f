//! A compressed block of one term's postings.
//!
//! | Part | Encoding |
//! |---|---|
//! | Posting count, occurrence count, first row | Varints |
//! | Impacts: the (frequency, length) pairs that no other posting dominates | A section of varints, empty in a small block |
//! | Words | A section of strings, front-coded against the term |
//! | Row gaps, frequencies, lengths, occurrence counts, positions, word indexes | Bit-packed columns; gaps, frequencies and counts are stored minus one |
//!
//! The impacts bound a block's BM25 score for any average length, so they never need an update.

use std::ops::Range;

use smallvec::SmallVec;

use super::encoding::{
    PackedColumn, append_column, append_front_coded, append_section, append_varint,
    take_front_coded, take_section, take_varint,
};
use crate::{Error, Result, RowId};

pub(super) const MAX_BLOCK_POSTINGS: usize = 128;
/// A block ends once it has this many occurrences, which bounds the cost of rewriting it.
const MAX_BLOCK_OCCURRENCES: usize = 512;
const MIN_POSTINGS_FOR_IMPACTS: usize = 16;

/// The occurrences of one term in one document.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Posting {
    pub row: RowId,
    /// The sum of the weights of the occurrences.
    pub frequency: u32,
    /// The number of indexed words in the document.
    pub length: u32,
    pub occurrence_count: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Occurrence {
    pub position: u32,
    /// An index into [`PostingList::words`].
    pub word_index: u32,
}

/// The bytes of a token, a word or a term, which are inline for most.
pub(super) type WordBytes = SmallVec<[u8; 16]>;

/// Decoded postings of one term, by ascending row. Most terms are rare, and need no allocation.
#[derive(Default)]
pub(super) struct PostingList {
    pub postings: SmallVec<[Posting; 2]>,
    /// Those of each posting in turn, by ascending position.
    pub occurrences: SmallVec<[Occurrence; 2]>,
    pub words: SmallVec<[WordBytes; 1]>,
}

#[cold]
pub(super) fn make_block_error() -> Error {
    Error::Inconsistent("a block of a text index is malformed".into())
}

impl PostingList {
    pub fn decode(term: &[u8], block: &[u8]) -> Result<Self> {
        let layout = PostingBlockLayout::parse(block)?;
        let mut rows = [0; MAX_BLOCK_POSTINGS];
        layout.decode_rows(block, &mut rows)?;
        let make_posting = |index| {
            let (frequency, length) = layout.get_impact(block, index);
            let occurrence_count = layout.get_occurrence_count(block, index);
            Posting { row: rows[index], frequency, length, occurrence_count }
        };
        let list = Self {
            postings: (0..layout.posting_count).map(make_posting).collect(),
            occurrences: (0..layout.occurrence_count)
                .map(|it| layout.get_occurrence(block, it))
                .collect(),
            words: layout
                .iterate_words(block, term)
                .map(|parts| parts.into_iter().flatten().copied().collect())
                .collect(),
        };
        let is_valid = count_occurrences(&list.postings) == list.occurrences.len()
            && list.occurrences.iter().all(|it| (it.word_index as usize) < list.words.len());
        if is_valid { Ok(list) } else { Err(make_block_error()) }
    }

    /// Returns each posting with its occurrences.
    pub fn iterate(&self) -> impl Iterator<Item = (Posting, &[Occurrence])> {
        self.postings.iter().scan(&self.occurrences[..], |remainder, posting| {
            Some((*posting, remainder.split_off(..posting.occurrence_count as usize)?))
        })
    }

    /// Returns each word with its number of occurrences.
    pub fn count_words(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut counts: SmallVec<[u64; 8]> = smallvec::smallvec![0; self.words.len()];
        self.occurrences.iter().for_each(|it| counts[it.word_index as usize] += 1);
        self.words.iter().map(WordBytes::as_slice).zip(counts)
    }

    /// Removes the posting of `row`, and inserts `replacement`, which has postings of `row` only.
    pub fn replace_row(&mut self, row: RowId, replacement: &Self) {
        let start = self.postings.partition_point(|posting| posting.row < row);
        let end = self.postings.partition_point(|posting| posting.row <= row);
        let removed =
            count_occurrences(&self.postings[..start])..count_occurrences(&self.postings[..end]);
        let mut word_indexes = SmallVec::<[u32; 8]>::new();
        for word in &replacement.words {
            let index = self.words.iter().position(|known| known == word).unwrap_or_else(|| {
                self.words.push(word.clone());
                self.words.len() - 1
            });
            word_indexes.push(index as u32);
        }
        let inserted = replacement.occurrences.iter();
        let inserted = inserted
            .map(|it| Occurrence { word_index: word_indexes[it.word_index as usize], ..*it });
        self.occurrences.drain(removed.clone());
        self.occurrences.insert_many(removed.start, inserted);
        self.postings.drain(start..end);
        self.postings.insert_from_slice(start, &replacement.postings);
    }

    /// Visits the last row and the bytes of each block. With `is_balanced`, a list of two blocks
    /// is split in half, which leaves room for inserts in both.
    pub fn encode_blocks(
        &self,
        term: &[u8],
        is_balanced: bool,
        mut visit: impl FnMut(RowId, &[u8]),
    ) {
        let is_split = is_balanced && self.postings.len() > MAX_BLOCK_POSTINGS;
        let max_postings = if is_split { MAX_BLOCK_POSTINGS / 2 + 1 } else { MAX_BLOCK_POSTINGS };
        let (mut start, mut occurrence_start, mut occurrence_end) = (0, 0, 0);
        let (mut block, mut section) = (Vec::with_capacity(1024), Vec::with_capacity(64));
        for (end, posting) in (1..).zip(&self.postings) {
            occurrence_end += posting.occurrence_count as usize;
            if end - start == max_postings
                || occurrence_end - occurrence_start >= MAX_BLOCK_OCCURRENCES
                || end == self.postings.len()
            {
                block.clear();
                self.encode_block(
                    term,
                    start..end,
                    occurrence_start..occurrence_end,
                    &mut block,
                    &mut section,
                );
                visit(posting.row, &block);
                (start, occurrence_start) = (end, occurrence_end);
            }
        }
    }

    fn encode_block(
        &self,
        term: &[u8],
        postings: Range<usize>,
        occurrences: Range<usize>,
        block: &mut Vec<u8>,
        section: &mut Vec<u8>,
    ) {
        let (postings, occurrences) = (&self.postings[postings], &self.occurrences[occurrences]);
        for number in [postings.len() as u64, occurrences.len() as u64, postings[0].row.into()] {
            append_varint(block, number);
        }
        section.clear();
        if postings.len() >= MIN_POSTINGS_FOR_IMPACTS {
            for (frequency, length) in find_impacts(postings) {
                append_varint(section, frequency.into());
                append_varint(section, length.into());
            }
        }
        append_section(block, section);

        // The block numbers its own words, in the order of their first occurrences.
        section.clear();
        let mut local_indexes: SmallVec<[Option<u32>; 8]> =
            smallvec::smallvec![None; self.words.len()];
        let mut local_count = 0;
        for index in occurrences.iter().map(|it| it.word_index as usize) {
            local_indexes[index].get_or_insert_with(|| {
                append_front_coded(section, term, &self.words[index]);
                local_count += 1;
                local_count - 1
            });
        }
        append_section(block, section);

        append_column(block, postings.windows(2).map(|pair| pair[1].row - pair[0].row - 1));
        append_column(block, postings.iter().map(|it| it.frequency - 1));
        append_column(block, postings.iter().map(|it| it.length));
        append_column(block, postings.iter().map(|it| it.occurrence_count - 1));
        append_column(block, occurrences.iter().map(|it| it.position));
        let get_local_index = |it: &Occurrence| local_indexes[it.word_index as usize].unwrap_or(0);
        append_column(block, occurrences.iter().map(get_local_index));
    }
}

fn count_occurrences(postings: &[Posting]) -> usize {
    postings.iter().map(|posting| posting.occurrence_count as usize).sum()
}

/// Returns the (frequency, length) pairs for which no posting is as frequent in a shorter document.
fn find_impacts(postings: &[Posting]) -> SmallVec<[(u32, u32); 8]> {
    let dominates = |left: (u32, u32), right: (u32, u32)| left.0 >= right.0 && left.1 <= right.1;
    let mut impacts = SmallVec::<[(u32, u32); 8]>::new();
    for impact in postings.iter().map(|posting| (posting.frequency, posting.length)) {
        if !impacts.iter().any(|kept| dominates(*kept, impact)) {
            impacts.retain(|kept| !dominates(impact, *kept));
            impacts.push(impact);
        }
    }
    impacts
}

/// The parsed header of a block. Every method takes the bytes from which it was parsed.
#[derive(Clone, Default)]
pub(super) struct PostingBlockLayout {
    pub posting_count: usize,
    pub occurrence_count: usize,
    first_row: RowId,
    impacts: Range<usize>,
    words: Range<usize>,
    row_gaps: PackedColumn,
    frequencies: PackedColumn,
    lengths: PackedColumn,
    pub occurrence_counts: PackedColumn,
    positions: PackedColumn,
    word_indexes: PackedColumn,
}

impl PostingBlockLayout {
    #[inline]
    pub fn read_posting_count(mut block: &[u8]) -> Result<u64> {
        let count = take_varint::<u8>(&mut block);
        count.map(u64::from).ok_or_else(make_block_error)
    }

    #[inline]
    pub fn parse(block: &[u8]) -> Result<Self> {
        Self::try_parse(block).ok_or_else(make_block_error)
    }

    #[inline]
    fn try_parse(block: &[u8]) -> Option<Self> {
        let remainder = &mut &block[..];
        let posting_count =
            take_varint(remainder).filter(|it| (1..=MAX_BLOCK_POSTINGS).contains(it))?;
        // Distinct positions take a bit each, which bounds the allocations for a damaged block.
        let occurrence_count =
            take_varint::<usize>(remainder).filter(|it| *it <= posting_count + 8 * block.len())?;
        let first_row = take_varint(remainder)?;
        let mut take_range = || {
            let length = take_section(remainder)?.len();
            let end = block.len() - remainder.len();
            Some(end - length..end)
        };
        let (impacts, words) = (take_range()?, take_range()?);
        let mut take_column = |count| PackedColumn::take(block, remainder, count);
        Some(Self {
            posting_count,
            occurrence_count,
            first_row,
            impacts,
            words,
            row_gaps: take_column(posting_count - 1)?,
            frequencies: take_column(posting_count)?,
            lengths: take_column(posting_count)?,
            occurrence_counts: take_column(posting_count)?,
            positions: take_column(occurrence_count)?,
            word_indexes: take_column(occurrence_count)?,
        })
    }

    /// Fills the first `posting_count` of `rows`, which then ascend strictly.
    #[inline]
    pub fn decode_rows(&self, block: &[u8], rows: &mut [RowId; MAX_BLOCK_POSTINGS]) -> Result<()> {
        let mut row = u64::from(self.first_row);
        rows[0] = self.first_row;
        for (index, output) in rows[1..self.posting_count].iter_mut().enumerate() {
            row += u64::from(self.row_gaps.get(block, index)) + 1;
            *output = row as RowId;
        }
        if row <= u64::from(crate::storage::MAX_ROW) { Ok(()) } else { Err(make_block_error()) }
    }

    /// Returns the frequency and the length of the posting at `index`.
    #[inline(always)]
    pub fn get_impact(&self, block: &[u8], index: usize) -> (u32, u32) {
        (self.frequencies.get(block, index).saturating_add(1), self.lengths.get(block, index))
    }

    #[inline(always)]
    pub fn get_occurrence_count(&self, block: &[u8], index: usize) -> u32 {
        self.occurrence_counts.get(block, index).saturating_add(1)
    }

    #[inline(always)]
    pub fn get_occurrence(&self, block: &[u8], index: usize) -> Occurrence {
        let position = self.positions.get(block, index);
        Occurrence { position, word_index: self.word_indexes.get(block, index) }
    }

    /// Returns the greatest `score` of a frequency and a length among the postings.
    #[inline]
    pub fn find_max_score(&self, block: &[u8], score: impl Fn((u32, u32)) -> f64) -> f64 {
        let mut bytes = &block[self.impacts.clone()];
        let unsummarized = 0..if bytes.is_empty() { self.posting_count } else { 0 };
        let impacts = std::iter::from_fn(|| take_varint(&mut bytes).zip(take_varint(&mut bytes)));
        let impacts = impacts.chain(unsummarized.map(|index| self.get_impact(block, index)));
        impacts.map(score).fold(0.0, f64::max)
    }

    /// Returns the two parts of each word.
    #[inline]
    pub fn iterate_words<'b>(
        &self,
        block: &'b [u8],
        term: &'b [u8],
    ) -> impl Iterator<Item = [&'b [u8]; 2]> + use<'b> {
        let mut bytes = &block[self.words.clone()];
        std::iter::from_fn(move || take_front_coded(&mut bytes, term))
    }
}
