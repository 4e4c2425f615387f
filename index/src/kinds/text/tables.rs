//! The keys and the counters of a text index's tables.

use super::block::make_block_error;
use super::encoding::{append_front_coded, append_varint, take_front_coded, take_varint};
use crate::{Error, ReadContext, Result, RowId, WriteContext};

pub(super) const POSTINGS: u32 = 0;
pub(super) const WORDS: u32 = 1;
pub(super) const TOTALS: u32 = 2;
pub(super) const TABLE_COUNT: usize = 3;

/// Returns the prefix of the keys of the blocks of `term`.
pub(super) fn make_term_prefix(term: &[u8]) -> Vec<u8> {
    [term, &[0]].concat()
}

pub(super) fn make_block_key(term: &[u8], row_bound: RowId) -> Vec<u8> {
    [term, &[0], &row_bound.to_be_bytes()].concat()
}

/// Returns the term and the row bound.
#[inline]
pub(super) fn parse_block_key(key: &[u8]) -> Result<(&[u8], RowId)> {
    match key.split_last_chunk() {
        Some(([term @ .., 0], bound)) => Ok((term, RowId::from_be_bytes(*bound))),
        _ => Err(make_block_error()),
    }
}

/// Returns `None` for a word that equals its term, which has no entry.
pub(super) fn make_word_key(word: &[u8], term: &[u8]) -> Option<Vec<u8>> {
    (word != term).then(|| {
        let mut key = Vec::with_capacity(word.len() + term.len() + 5);
        key.extend_from_slice(word);
        key.push(0);
        append_front_coded(&mut key, word, term);
        key
    })
}

/// Returns the term in a key of the words table.
pub(super) fn parse_word_key(key: &[u8]) -> Result<Vec<u8>> {
    let word_length = key.iter().position(|byte| *byte == 0);
    let parts = word_length.and_then(|end| take_front_coded(&mut &key[end + 1..], &key[..end]));
    parts.map(|parts| parts.concat()).ok_or_else(make_counter_error)
}

/// Returns the counter under `key`, or 0.
pub(super) fn read_counter(context: ReadContext<'_>, table: u32, key: &[u8]) -> Result<u64> {
    let Some(mut bytes) = context.tree(table).get(key)? else { return Ok(0) };
    take_varint(&mut bytes).ok_or_else(make_counter_error)
}

pub(super) fn encode_counter(count: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_varint(&mut bytes, count);
    bytes
}

/// Adds `difference` to the counter under `key`. A counter of 0 has no entry.
pub(super) fn adjust_counter(
    context: &mut WriteContext<'_>,
    table: u32,
    key: &[u8],
    difference: i64,
) -> Result<()> {
    if difference == 0 {
        return Ok(());
    }
    match read_counter(context.read(), table, key)?.checked_add_signed(difference) {
        Some(0) => context.delete(table, key).map(drop),
        Some(count) => context.put(table, key, &encode_counter(count)).map(drop),
        None => Err(make_counter_error()),
    }
}

#[cold]
fn make_counter_error() -> Error {
    Error::Inconsistent("a counter of a text index is malformed".into())
}
