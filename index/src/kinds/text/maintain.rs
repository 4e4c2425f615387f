//! Builds a text index, and applies a write to it.

use super::block::PostingList;
use super::definition::TextDefinition;
use super::posting_buffer::PostingBuffer;
use super::tables::{
    POSTINGS, TOTALS, WORDS, adjust_counter, encode_counter, make_block_key, make_word_key,
    parse_block_key, read_counter,
};
use crate::{Change, Direction, DocRef, Loader, Result, RowId, WriteContext};

/// Indexes the documents in runs that fit the memory budget. Each run adds its own blocks.
pub(super) fn build_tables(
    definition: &TextDefinition,
    context: &mut WriteContext<'_>,
) -> Result<()> {
    let mut resume_row = Some(0);
    while let Some(first_row) = resume_row {
        let mut buffer = PostingBuffer::new(definition);
        resume_row = buffer.fill(context.read(), first_row, context.memory_budget())?;
        let (mut blocks, mut words) = (Loader::new(usize::MAX), Loader::new(usize::MAX));
        for (term, list) in buffer.sort_lists() {
            list.encode_blocks(term, false, |row, block| {
                blocks.push(&make_block_key(term, row), block)
            });
            for (word, count) in list.count_words() {
                if let Some(key) = make_word_key(word, term) {
                    let stored =
                        if first_row > 0 { read_counter(context.read(), WORDS, &key)? } else { 0 };
                    words.push(&key, &encode_counter(stored.saturating_add(count)));
                }
            }
        }
        blocks.write(context, POSTINGS)?;
        words.write(context, WORDS)?;
        adjust_counter(context, TOTALS, &[], buffer.total_length as i64)?;
    }
    Ok(())
}

pub(super) fn apply_change(
    definition: &TextDefinition,
    context: &mut WriteContext<'_>,
    change: &Change<'_>,
) -> Result<()> {
    if let (Some(old), Some(new)) = (change.old, change.new)
        && collect_strings(definition, old) == collect_strings(definition, new)
    {
        return Ok(());
    }
    let [old, new] = [change.old, change.new].map(|document| {
        let mut buffer = PostingBuffer::new(definition);
        buffer.add_document(change.row, document.unwrap_or(DocRef::EMPTY));
        buffer
    });
    for (term, list) in old.sort_lists() {
        adjust_word_counters(context, term, list, -1)?;
        if !new.contains_term(term) {
            replace_posting(context, term, change.row, &PostingList::default())?;
        }
    }
    for (term, list) in new.sort_lists() {
        adjust_word_counters(context, term, list, 1)?;
        replace_posting(context, term, change.row, list)?;
    }
    adjust_counter(context, TOTALS, &[], new.total_length as i64 - old.total_length as i64)
}

fn collect_strings<'d>(definition: &TextDefinition, document: DocRef<'d>) -> Vec<(&'d str, u32)> {
    let mut strings = Vec::new();
    definition.for_each_string(document, |text, weight| strings.push((text, weight)));
    strings
}

fn adjust_word_counters(
    context: &mut WriteContext<'_>,
    term: &[u8],
    list: &PostingList,
    sign: i64,
) -> Result<()> {
    for (word, count) in list.count_words() {
        if let Some(key) = make_word_key(word, term) {
            adjust_counter(context, WORDS, &key, sign * count as i64)?;
        }
    }
    Ok(())
}

/// Rewrites the block of `term` that covers `row`. Past the last bound, a new block gets the
/// greatest bound, so that appends do not change its key.
fn replace_posting(
    context: &mut WriteContext<'_>,
    term: &[u8],
    row: RowId,
    replacement: &PostingList,
) -> Result<()> {
    let (start, end) = (make_block_key(term, row), [term, &[1]].concat());
    let (row_bound, mut list) = match context
        .read()
        .tree(POSTINGS)
        .range(&start, Some(&end), Direction::Ascending)?
        .next()?
    {
        Some((key, block)) => (parse_block_key(key)?.1, PostingList::decode(term, block)?),
        None => (RowId::MAX, PostingList::default()),
    };
    list.replace_row(row, replacement);
    let Some(last_row) = list.postings.last().map(|posting| posting.row) else {
        return context.delete(POSTINGS, &make_block_key(term, row_bound)).map(drop);
    };
    let mut result = Ok(());
    list.encode_blocks(term, row != last_row, |block_last_row, block| {
        let bound = if block_last_row == last_row { row_bound } else { block_last_row };
        if result.is_ok() {
            result = context.put(POSTINGS, &make_block_key(term, bound), block).map(drop);
        }
    });
    result
}
