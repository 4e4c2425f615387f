//! A cursor over one term's postings, which decodes only the blocks that it stops in.
//!
//! Seeking forward is cheap. Seeking backward is correct too, and costs a binary search.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::block::{
    MAX_BLOCK_POSTINGS, Occurrence, Posting, PostingBlockLayout, PostingList, make_block_error,
};
use super::tables::{POSTINGS, WORDS, make_term_prefix, parse_block_key, parse_word_key};
use crate::{ReadContext, Result, RowId};

/// The row of a cursor that is past its last posting. No document has it.
pub(super) const END_ROW: RowId = RowId::MAX;

/// A row bound and the bytes of a block.
type BoundedBlock<'a> = (RowId, Cow<'a, [u8]>);

#[derive(Clone)]
pub(super) struct PostingCursor<'a> {
    term: Rc<[u8]>,
    blocks: Rc<[BoundedBlock<'a>]>,
    pub document_count: u64,
    /// The least row at or after `target` that has a posting. Before the first seek, `target`
    /// is above it.
    row: RowId,
    target: RowId,
    /// The block that `layout` and `rows` describe.
    block_index: usize,
    layout: PostingBlockLayout,
    rows: Box<[RowId; MAX_BLOCK_POSTINGS]>,
    posting_index: usize,
    /// A posting index, and the index of that posting's first occurrence.
    occurrence_offset: (usize, usize),
    pub decoded_count: u64,
}

impl<'a> PostingCursor<'a> {
    pub fn open(context: ReadContext<'a>, term: &[u8]) -> Result<Self> {
        let mut entries = context.tree(POSTINGS).with_prefix(&make_term_prefix(term))?;
        let mut blocks = Vec::new();
        while let Some((key, block)) = entries.next()? {
            blocks.push((parse_block_key(key)?.1, Cow::Borrowed(block)));
        }
        Self::from_blocks(term, blocks)
    }

    /// Merges the postings of `term` with those in which a word begins with `prefix`. The result
    /// has no positions.
    pub fn open_prefix(
        context: ReadContext<'a>,
        prefix: &[u8],
        term: Option<&[u8]>,
    ) -> Result<Self> {
        let mut postings = SmallVec::<[Posting; 2]>::new();
        let mut add_blocks = |key_prefix: &[u8]| -> Result<()> {
            let mut entries = context.tree(POSTINGS).with_prefix(key_prefix)?;
            while let Some((key, block)) = entries.next()? {
                let block_term = parse_block_key(key)?.0;
                let list = PostingList::decode(block_term, block)?;
                let is_match = |it: &Occurrence| {
                    term == Some(block_term)
                        || list.words[it.word_index as usize].starts_with(prefix)
                };
                let matching = list.iterate().filter(|(_, it)| it.iter().any(is_match));
                postings.extend(
                    matching.map(|(posting, _)| Posting { occurrence_count: 1, ..posting }),
                );
            }
            Ok(())
        };
        add_blocks(prefix)?;
        // The term of a word need not begin as the word does.
        let mut other_terms: BTreeSet<_> = term.map(<[u8]>::to_vec).into_iter().collect();
        let mut words = context.tree(WORDS).with_prefix(prefix)?;
        while let Some((key, _)) = words.next()? {
            other_terms.insert(parse_word_key(key)?);
        }
        for other_term in other_terms.iter().filter(|it| !it.starts_with(prefix)) {
            add_blocks(&make_term_prefix(other_term))?;
        }

        postings.sort_by_key(|posting| posting.row);
        postings.dedup_by(|next, kept| {
            let is_duplicate = next.row == kept.row;
            if is_duplicate {
                kept.frequency = kept.frequency.saturating_add(next.frequency);
            }
            is_duplicate
        });
        let occurrences = smallvec![Occurrence { position: 0, word_index: 0 }; postings.len()];
        let mut blocks = Vec::new();
        PostingList { postings, occurrences, words: smallvec![SmallVec::new()] }.encode_blocks(
            &[],
            false,
            |row, block| blocks.push((row, block.to_vec().into())),
        );
        Self::from_blocks(&[], blocks)
    }

    fn from_blocks(term: &[u8], blocks: Vec<BoundedBlock<'a>>) -> Result<Self> {
        let counts = blocks.iter().map(|(_, block)| PostingBlockLayout::read_posting_count(block));
        Ok(Self {
            term: term.into(),
            document_count: counts.sum::<Result<_>>()?,
            block_index: blocks.len(),
            blocks: blocks.into(),
            row: 0,
            target: END_ROW,
            layout: PostingBlockLayout::default(),
            rows: Box::new([0; MAX_BLOCK_POSTINGS]),
            posting_index: 0,
            occurrence_offset: (0, 0),
            decoded_count: 0,
        })
    }

    /// Returns the least row at or after `target` that has a posting, or [`END_ROW`].
    #[inline(always)]
    pub fn seek(&mut self, target: RowId) -> Result<RowId> {
        if target >= self.target {
            if target <= self.row {
                return Ok(self.row);
            }
            let rows = &self.rows[..self.layout.posting_count];
            if rows.last().is_some_and(|last| target <= *last) {
                while rows[self.posting_index] < target {
                    self.posting_index += 1;
                }
                (self.target, self.row) = (target, rows[self.posting_index]);
                return Ok(self.row);
            }
        }
        self.seek_block(target)
    }

    #[inline(never)]
    fn seek_block(&mut self, target: RowId) -> Result<RowId> {
        (self.target, self.row) = (target, END_ROW);
        for block_index in self.find_block(target)..self.blocks.len() {
            if block_index != self.block_index {
                let block = &self.blocks[block_index].1;
                self.layout = PostingBlockLayout::parse(block)?;
                self.layout.decode_rows(block, &mut self.rows)?;
                (self.block_index, self.occurrence_offset) = (block_index, (0, 0));
                self.decoded_count += self.layout.posting_count as u64;
            }
            let rows = &self.rows[..self.layout.posting_count];
            self.posting_index = rows.partition_point(|row| *row < target);
            if let Some(row) = rows.get(self.posting_index) {
                self.row = *row;
                break;
            }
        }
        Ok(self.row)
    }

    fn find_block(&self, target: RowId) -> usize {
        self.blocks.partition_point(|(row_bound, _)| *row_bound < target)
    }

    /// Returns the rows of one block from the first at or after `target`, or none at the end.
    pub fn seek_rows(&mut self, target: RowId) -> Result<&[RowId]> {
        Ok(match self.seek(target)? {
            END_ROW => &[],
            _ => &self.rows[self.posting_index..self.layout.posting_count],
        })
    }

    /// Returns the row bound of the block that covers `target` and its greatest `score`, without
    /// decoding its postings.
    pub fn find_block_max(
        &self,
        target: RowId,
        score: impl Fn((u32, u32)) -> f64,
    ) -> Result<(RowId, f64)> {
        let Some((row_bound, block)) = self.blocks.get(self.find_block(target)) else {
            return Ok((END_ROW, 0.0));
        };
        let max_score = PostingBlockLayout::parse(block)?.find_max_score(block, score);
        Ok((target.max(*row_bound), max_score))
    }

    /// Returns the frequency and the length of the posting at which the last seek stopped.
    #[inline(always)]
    pub fn get_impact(&self) -> (u32, u32) {
        self.layout.get_impact(&self.blocks[self.block_index].1, self.posting_index)
    }

    /// Visits the positions of `word` in the posting at which the last seek stopped. `cache`
    /// belongs to `word`, and holds a block index with the word's index in that block.
    #[inline]
    pub fn for_each_position(
        &mut self,
        word: &[u8],
        cache: &mut Option<(usize, Option<usize>)>,
        mut visit: impl FnMut(u32),
    ) -> Result<()> {
        let (layout, block) = (&self.layout, &*self.blocks[self.block_index].1);
        if cache.is_none_or(|(block_index, _)| block_index != self.block_index) {
            let mut words = layout.iterate_words(block, &self.term);
            let index = words.position(|[head, tail]| word.strip_prefix(head) == Some(tail));
            *cache = Some((self.block_index, index));
        }
        let Some((_, Some(word_index))) = *cache else { return Ok(()) };

        let (mut counted_index, mut start) = self.occurrence_offset;
        if layout.occurrence_counts.is_zero() {
            (counted_index, start) = (self.posting_index, self.posting_index);
        } else if counted_index > self.posting_index {
            (counted_index, start) = (0, 0);
        }
        let get_count = |index| layout.get_occurrence_count(block, index) as usize;
        start += (counted_index..self.posting_index).map(get_count).sum::<usize>();
        self.occurrence_offset = (self.posting_index, start);
        let end = start + get_count(self.posting_index);
        if end > layout.occurrence_count {
            return Err(make_block_error());
        }
        for occurrence in (start..end).map(|index| layout.get_occurrence(block, index)) {
            if occurrence.word_index as usize == word_index {
                visit(occurrence.position);
            }
        }
        Ok(())
    }
}
