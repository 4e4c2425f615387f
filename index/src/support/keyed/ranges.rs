//! Sets of key ranges, kept in one buffer so that a long `$in` allocates nothing for each value.

use std::ops::Range;

use smallvec::SmallVec;

use crate::key::encode::compare;

const SHORT_RANGE_BYTES: usize = 40;

#[derive(Clone)]
struct RangeOffsets {
    /// The first eight bytes of the start, which settle most comparisons of a sort.
    head: u64,
    start: Range<usize>,
    /// Empty if the range runs to the end of the tree.
    end: Range<usize>,
}

/// Ranges of keys. They may be added in any order, and may overlap.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Ranges {{ .. }}")]
pub struct Ranges {
    bytes: Vec<u8>,
    spans: SmallVec<[RangeOffsets; 1]>,
    /// Whether some range may hold more than one key.
    is_wide: bool,
    /// Whether some range begins before the one that was added before it ends.
    is_jumbled: bool,
}

impl Ranges {
    /// No keys at all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the entries of one whole key.
    pub fn key(&mut self, key: &[u8]) {
        self.key_with(|bytes| bytes.extend_from_slice(key));
    }

    /// Adds the entries of the key that `write` appends to a buffer.
    pub fn key_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.reserve(SHORT_RANGE_BYTES);
        let start = self.append(write);
        // The least key past all that begin with `start`.
        let kept = self.bytes[start.clone()].iter().rposition(|&byte| byte != u8::MAX);
        let end = self.append(|bytes| {
            if let Some(last) = kept.map(|kept| start.start + kept) {
                bytes.extend_from_within(start.start..last);
                bytes.push(bytes[last] + 1);
            }
        });
        self.push(start, end);
    }

    /// Adds the keys that begin with `prefix`.
    pub fn prefix(&mut self, prefix: &[u8]) {
        self.key(prefix);
        self.is_wide = true;
    }

    /// Adds the keys from `start` up to but excluding `end`, or to the last.
    pub fn range(&mut self, start: &[u8], end: Option<&[u8]>) {
        if end.is_none_or(|end| compare(start, end).is_lt()) {
            self.bytes.reserve(start.len() + end.map_or(0, <[u8]>::len));
            let start = self.append(|bytes| bytes.extend_from_slice(start));
            let end = self.append(|bytes| bytes.extend_from_slice(end.unwrap_or_default()));
            self.push(start, end);
            self.is_wide = true;
        }
    }

    /// Makes room for so many more short keys.
    pub(crate) fn reserve(&mut self, keys: usize) {
        self.spans.reserve(keys);
        self.bytes.reserve(keys.saturating_mul(SHORT_RANGE_BYTES));
    }

    #[inline(always)]
    fn push(&mut self, start: Range<usize>, end: Range<usize>) {
        let key = &self.bytes[start.clone()];
        if let Some(last) = self.spans.last().filter(|_| !self.is_jumbled) {
            self.is_jumbled =
                last.end.is_empty() || compare(key, &self.bytes[last.end.clone()]).is_lt();
        }
        let head = match key.first_chunk() {
            Some(word) => u64::from_be_bytes(*word),
            None => key
                .iter()
                .zip((0..8).rev())
                .map(|(&byte, place)| u64::from(byte) << (8 * place))
                .sum(),
        };
        self.spans.push(RangeOffsets { head, start, end });
    }

    #[inline(always)]
    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.bytes.len();
        write(&mut self.bytes);
        start..self.bytes.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    /// Notes that what were added as keys are only the beginnings of keys.
    pub(crate) fn widen(&mut self) {
        self.is_wide = true;
    }

    pub(crate) fn is_one_key(&self) -> bool {
        self.len() == 1 && self.are_keys()
    }

    /// Whether a normalized set holds `key`.
    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        let after = self.spans.partition_point(|span| &self.bytes[span.start.clone()] <= key);
        after.checked_sub(1).is_some_and(|at| self.get(at).1.is_none_or(|end| key < end))
    }

    /// Whether each range is one whole key.
    pub(crate) fn are_keys(&self) -> bool {
        !self.is_wide
    }

    #[inline]
    pub(crate) fn get(&self, at: usize) -> (&[u8], Option<&[u8]>) {
        let RangeOffsets { start, end, .. } = self.spans[at].clone();
        (&self.bytes[start], (!end.is_empty()).then(|| &self.bytes[end]))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// Sorts the ranges, and joins those that overlap.
    pub(crate) fn normalize(&mut self) {
        if !std::mem::take(&mut self.is_jumbled) {
            return;
        }
        let bytes = &self.bytes;
        self.spans.sort_unstable_by_key(|span| span.head);
        for tied in self.spans.chunk_by_mut(|a, b| a.head == b.head).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by(|a, b| compare(&bytes[a.start.clone()], &bytes[b.start.clone()]));
        }
        self.spans.dedup_by(|next, kept| {
            let end = &bytes[kept.end.clone()];
            let overlaps = end.is_empty() || compare(&bytes[next.start.clone()], end).is_lt();
            if overlaps
                && !end.is_empty()
                && (next.end.is_empty() || &bytes[next.end.clone()] > end)
            {
                kept.end = next.end.clone();
            }
            overlaps
        });
    }

    /// The keys that two normalized sets share.
    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let mut shared = Self::new();
        let (mut mine, mut theirs) = (0, 0);
        while mine < self.len() && theirs < other.len() {
            let (a, b) = (self.get(mine), other.get(theirs));
            let mine_ends_first = a.1.is_some_and(|end| b.1.is_none_or(|other| end <= other));
            shared.range(a.0.max(b.0), if mine_ends_first { a.1 } else { b.1 });
            *(if mine_ends_first { &mut mine } else { &mut theirs }) += 1;
        }
        // A bound never falls among the entries of one key.
        shared.is_wide = self.is_wide && other.is_wide;
        shared
    }

    /// The keys of a normalized set that begin with `prefix`.
    pub(crate) fn restrict_to_prefix(&self, prefix: &[u8]) -> Self {
        let prefix_end = crate::key::prefix_end(prefix);
        let prefix_end = prefix_end.as_deref();
        let first = self.spans.partition_point(|span| {
            !span.end.is_empty() && &self.bytes[span.end.clone()] <= prefix
        });
        let mut restricted = Self::new();
        for (start, end) in (first..self.len()).map(|index| self.get(index)) {
            if prefix_end.is_some_and(|prefix_end| start >= prefix_end) {
                break;
            }
            restricted.range(start.max(prefix), end.into_iter().chain(prefix_end).min());
        }
        restricted
    }

    /// Each of `tails` after each of these whole keys.
    pub(crate) fn followed_by(&self, tails: &Self) -> Self {
        let mut joined = Self { is_wide: tails.is_wide, ..Self::new() };
        joined.reserve(self.len() * tails.len());
        for (head, head_end) in self.iter() {
            for (start, end) in tails.iter() {
                let end = match end {
                    Some(end) => [head, end],
                    None => [head_end.unwrap_or_default(), &[]],
                };
                let [start, end] = [[head, start], end].map(|parts| {
                    joined
                        .append(|bytes| parts.iter().for_each(|part| bytes.extend_from_slice(part)))
                });
                joined.push(start, end);
            }
        }
        joined
    }

    /// About the bytes that [`followed_by`](Self::followed_by) would take.
    pub(crate) fn product_bytes(&self, tails: &Self) -> usize {
        let size = |ranges: &Self| ranges.bytes.len() + ranges.len() * size_of::<RangeOffsets>();
        let heads = size(self).saturating_mul(tails.len());
        heads.saturating_add(tails.bytes.len().saturating_mul(self.len()))
    }
}
