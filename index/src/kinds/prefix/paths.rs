//! Paths as lists of segments, so that `a/b`, `/a/b/` and `a//b` are one, and `a/bc` is apart.
//!
//! A segment follows its length: one byte from 1 to 254, or `FF` and four bytes. A zero ends the
//! key. So a path comes just before all that lie under it.

use foldhash::HashSet;

use crate::contract::context::TreeReader;
use crate::contract::offer::Segments;
use crate::document::segments;
use crate::error::Result;
use crate::key;
use crate::storage::Direction;
use crate::support::keyed::ranges::Ranges;
use crate::support::keyed::scan::{FilterDecision, Scan};

const END: u8 = 0;
const LONG: u8 = 0xFF;

pub(super) fn write_key(path: &str, separator: &str, bytes: &mut Vec<u8>) {
    for segment in segments::split(path.as_bytes(), separator.as_bytes()) {
        match u8::try_from(segment.len()) {
            Ok(length) if length != LONG => bytes.push(length),
            _ => bytes.extend([LONG].into_iter().chain((segment.len() as u32).to_be_bytes())),
        }
        bytes.extend_from_slice(segment);
    }
    bytes.push(END);
}

fn key_of(path: &str, separator: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(path.len() + 2);
    write_key(path, separator, &mut key);
    key
}

/// `start`, and then the offset after each segment from there on.
fn boundaries(key: &[u8], start: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), move |&at| match *key.get(at..)? {
        [LONG, a, b, c, d, ..] => Some(at + 5 + u32::from_be_bytes([a, b, c, d]) as usize),
        [length, ..] if length != END => Some(at + 1 + usize::from(length)),
        _ => None,
    })
}

/// The scan for `$under`, and whether it is exact.
pub(super) fn under<'a>(tree: TreeReader<'a>, operand: &Segments<'_>) -> (Scan<'a>, bool) {
    let Segments { min_depth, max_depth, .. } = *operand;
    let mut ranges = Ranges::new();
    let mut stem_length = 0;
    for start in &operand.starts {
        let mut key = key_of(start, operand.separator);
        stem_length = key.len() - 1;
        if min_depth == 0 {
            ranges.key(&key);
        }
        if max_depth > 0 {
            key[stem_length] = END + 1;
            ranges.range(&key, key::prefix_end(&key[..stem_length]).as_deref());
        }
    }
    let scan = Scan::new(tree, ranges);
    let is_unbounded = min_depth <= 1 && max_depth == u32::MAX;
    if is_unbounded || operand.starts.len() != 1 {
        return (scan, is_unbounded);
    }
    let (min_depth, max_depth) = (min_depth as usize, max_depth as usize);
    let scan = scan.with_key_filter(move |entry| {
        let (mut depth, mut length) = (0, stem_length);
        for boundary in boundaries(entry, stem_length).skip(1) {
            if depth == max_depth {
                return FilterDecision::SkipPrefix(length);
            }
            (depth, length) = (depth + 1, boundary);
        }
        if depth < min_depth { FilterDecision::Drop } else { FilterDecision::Keep }
    });
    (scan, true)
}

/// The scan for `$above`. Only the ancestors that exist get a range: all of them together would
/// be quadratic in the length of the operand.
pub(super) fn above<'a>(tree: TreeReader<'a>, operand: &Segments<'_>) -> Result<Scan<'a>> {
    let mut ranges = Ranges::new();
    let mut target = Vec::new();
    let keys: Vec<_> = operand.starts.iter().map(|it| key_of(it, operand.separator)).collect();
    let mut found = HashSet::default();
    for key in &keys {
        let ends: Vec<usize> = boundaries(key, 0).collect();
        let deepest = ends.len().saturating_sub(operand.min_depth as usize);
        let mut level = (ends.len() - 1).saturating_sub(operand.max_depth as usize);
        let mut cursor = None;
        while level < deepest {
            target.clear();
            target.extend(key[..ends[level]].iter().chain(&[END]));
            let cursor = match &mut cursor {
                None => cursor.insert(tree.range(&target, None, Direction::Ascending)?),
                Some(cursor) => cursor.seek(&target).map(|()| cursor)?,
            };
            let Some((entry, _)) = cursor.next()? else { break };
            // No ancestor lies between the target and the entry, and none shares more than it.
            let shared = entry.iter().zip(key).take_while(|(a, b)| a == b).count();
            let reached = ends.partition_point(|&end| end <= shared) - 1;
            let is_ancestor = entry.get(ends[reached]) == Some(&END);
            if reached < level || (!is_ancestor && entry > &key[..]) {
                break;
            }
            if is_ancestor && reached < deepest && found.insert(&key[..ends[reached]]) {
                ranges.key(&entry[..=ends[reached]]);
            }
            level = reached + 1;
        }
    }
    Ok(Scan::new(tree, ranges))
}
