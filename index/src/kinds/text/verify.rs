//! Compares a text index with its documents.
//!
//! Block boundaries depend on the order of writes, so the postings are compared by an
//! order-independent checksum, in bounded memory.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::block::PostingList;
use super::definition::TextDefinition;
use super::posting_buffer::PostingBuffer;
use super::tables::{POSTINGS, TOTALS, WORDS, make_word_key, parse_block_key, read_counter};
use crate::{ReadContext, Result};

const BUFFER_BYTES: usize = 32 << 20;

pub(super) fn verify_tables(
    definition: &TextDefinition,
    context: ReadContext<'_>,
    report: &mut dyn FnMut(String),
) -> Result<()> {
    // Each checksum adds what the documents imply and subtracts what is stored.
    let hasher = RandomState::default();
    let (mut posting_checksum, mut word_checksum, mut total_length) = (0_u64, 0_u64, 0);
    let hash_word = |key: &[u8], count: u64| (hasher.hash_one(key) | 1).wrapping_mul(count);
    let mut resume_row = Some(0);
    while let Some(first_row) = resume_row {
        let mut buffer = PostingBuffer::new(definition);
        resume_row = buffer.fill(context, first_row, BUFFER_BYTES)?;
        total_length += buffer.total_length;
        for (term, list) in buffer.sort_lists() {
            posting_checksum = posting_checksum.wrapping_add(hash_postings(&hasher, term, list));
            for (word, count) in list.count_words() {
                let hash = make_word_key(word, term).map_or(0, |key| hash_word(&key, count));
                word_checksum = word_checksum.wrapping_add(hash);
            }
        }
    }

    let mut blocks = context.tree(POSTINGS).with_prefix(&[])?;
    let (mut previous_term, mut previous_bound) = (Vec::new(), None);
    while let Some((key, block)) = blocks.next()? {
        let (term, row_bound) = parse_block_key(key)?;
        let list = PostingList::decode(term, block)?;
        posting_checksum = posting_checksum.wrapping_sub(hash_postings(&hasher, term, &list));
        let lower_bound = previous_bound.filter(|_| previous_term == term);
        let mut is_valid =
            list.postings.iter().all(|it| lower_bound < Some(it.row) && it.row <= row_bound);
        list.encode_blocks(term, false, |_, expected| is_valid &= expected == block);
        if !is_valid {
            let term = String::from_utf8_lossy(term);
            report(format!("a block of the term {term:?} has a wrong bound or header"));
        }
        term.clone_into(&mut previous_term);
        previous_bound = Some(row_bound);
    }

    let mut words = context.tree(WORDS).with_prefix(&[])?;
    while let Some((key, _)) = words.next()? {
        word_checksum =
            word_checksum.wrapping_sub(hash_word(key, read_counter(context, WORDS, key)?));
    }
    for (is_equal, subject) in [
        (posting_checksum == 0, "the postings"),
        (word_checksum == 0, "the word counts"),
        (read_counter(context, TOTALS, &[])? == total_length, "the length statistics"),
    ] {
        if !is_equal {
            report(format!("{subject} differ from the documents"));
        }
    }
    Ok(())
}

fn hash_postings(hasher: &RandomState, term: &[u8], list: &PostingList) -> u64 {
    let hashes = list.iterate().flat_map(|(posting, occurrences)| {
        occurrences.iter().map(move |occurrence| {
            let word = &list.words[occurrence.word_index as usize];
            hasher.hash_one((term, word, posting, occurrence.position))
        })
    });
    hashes.fold(0, u64::wrapping_add)
}
