//! Walks ranges of a tree with one cursor, and yields the rows.
//!
//! An offer first reads a few entries. Most queries end there, with one descent of the tree and
//! an exact count. Only longer scans are counted by rank, and they keep what was read.

use std::rc::Rc;

use super::ranges::Ranges;
use super::ties::{GroupScan, TieKey, TieSorter};
use crate::contract::context::TreeReader;
use crate::contract::offer::{Offer, Request};
use crate::error::Result;
use crate::key::encode::compare;
use crate::storage::row_set::RowSet;
use crate::storage::rows::RowIdStream;
use crate::storage::{Cursor, Direction, RowId, trailing_row};

/// The entries that are read before a scan is counted instead.
const PROBE_KEYS: usize = 32;
/// The same where no other condition could offer fewer rows, so that the entries will be wanted.
const SINGLE_PREDICATE_PROBE_KEYS: usize = 255;
/// Of more ranges than this, a sample is counted.
const COUNTED_RANGES: usize = 24;
const SAMPLED_RANGES: usize = 8;
/// A key filter that skips is taken to read one in so many entries.
const SKIPPED_SHARE: u64 = 16;

/// What a [key filter](Scan::with_key_filter) makes of an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FilterDecision {
    /// Its row is wanted.
    Keep,
    /// Its row is not.
    Drop,
    /// Nothing that shares its first so many bytes is wanted from here on, in an ascending scan.
    SkipPrefix(usize),
}

type KeyFilter<'a> = Rc<dyn Fn(&[u8]) -> FilterDecision + 'a>;

/// The rows under some ranges of keys.
#[derive(derive_more::Debug)]
#[debug("Scan {{ .. }}")]
pub struct Scan<'a> {
    tree: TreeReader<'a>,
    ranges: Ranges,
    direction: Direction,
    key_filter: Option<KeyFilter<'a>>,
    /// The rows yielded so far, where one may come up again.
    seen: Option<RowSet>,
    has_rows_in_values: bool,
    counted_ranges: usize,
    served_conditions: usize,
    sorted_fields: usize,
    ties_ascend: bool,
    /// Present if the order of the entries does not already give ties in row order.
    tie_sorter: Option<Box<TieSorter<'a, Self>>>,
    cursor: Option<Box<dyn Cursor<'a> + 'a>>,
    /// How many ranges lie behind the cursor.
    passed: usize,
    /// Rows that were read for the offer and are not yet yielded.
    ahead: Vec<RowId>,
    /// In a scan of one key, the last row read.
    last_row: Option<RowId>,
    target: Vec<u8>,
    has_skipped: bool,
    keys_examined: u64,
}

impl<'a> Scan<'a> {
    /// Scans `ranges` in key order. No row may have two keys there, unless the scan is told that
    /// [rows repeat](Self::repeating).
    #[inline(always)]
    pub fn new(tree: TreeReader<'a>, mut ranges: Ranges) -> Self {
        ranges.normalize();
        Self {
            tree,
            ranges,
            direction: Direction::Ascending,
            key_filter: None,
            seen: None,
            has_rows_in_values: false,
            counted_ranges: COUNTED_RANGES,
            served_conditions: 1,
            sorted_fields: 0,
            ties_ascend: false,
            tie_sorter: None,
            cursor: None,
            passed: 0,
            ahead: Vec::new(),
            last_row: None,
            target: Vec::new(),
            has_skipped: false,
            keys_examined: 0,
        }
    }

    /// Sets the order in which keys are visited.
    #[inline(always)]
    pub fn toward(mut self, direction: Direction) -> Self {
        self.direction = direction;
        self
    }

    /// Says whether a row may have several keys in the ranges. It is then yielded at the first.
    #[inline(always)]
    pub fn repeating(mut self, may_repeat: bool) -> Self {
        self.seen = (may_repeat && !self.ranges.is_one_key()).then(RowSet::new);
        self
    }

    /// Judges each entry, which is a key followed by four bytes of row.
    pub fn with_key_filter(self, key_filter: impl Fn(&[u8]) -> FilterDecision + 'a) -> Self {
        Self { key_filter: Some(Rc::new(key_filter)), ..self }
    }

    /// Says how many conditions of the request the scan settles, and how many fields of its order
    /// the scan follows, where that is not one and none.
    #[inline(always)]
    pub(crate) fn serving(mut self, served_conditions: usize, sorted_fields: usize) -> Self {
        (self.served_conditions, self.sorted_fields) = (served_conditions, sorted_fields);
        self
    }

    /// Yields the rows that tie on `tie_key` in ascending order. The direction must be set first.
    pub(crate) fn order_ties(mut self, tie_key: TieKey<'a>) -> Self {
        self.ties_ascend = true;
        self.tie_sorter = match tie_key {
            TieKey::Unique => None,
            TieKey::WholeKey if self.direction == Direction::Ascending => None,
            TieKey::WholeKey => Some(Box::new(TieSorter::new(None))),
            TieKey::Prefix(ties) => Some(Box::new(TieSorter::new(Some(ties)))),
        };
        self
    }

    /// For ranges so unequal that a sample of them would mislead.
    pub(crate) fn counting_every_range(self) -> Self {
        Self { counted_ranges: usize::MAX, ..self }
    }

    pub(crate) fn with_rows_in_values(self) -> Self {
        Self { has_rows_in_values: true, ..self }
    }

    fn has_other_predicates(&self, request: &Request<'_>) -> bool {
        request.conditions().len() > self.served_conditions
    }

    /// Reads the first few entries, unless that is done, and returns whether they were all.
    pub(crate) fn probe_range(&mut self, request: &Request<'_>) -> Result<bool> {
        if self.cursor.is_none() {
            let most = if self.has_other_predicates(request) {
                PROBE_KEYS
            } else {
                SINGLE_PREDICATE_PROBE_KEYS
            };
            let wanted = request.limit().map_or(most, |limit| limit.min(most as u64) as usize);
            let trial = wanted + 1 + self.ranges.len().min(2 * PROBE_KEYS) * wanted / most;
            let mut rows = Vec::with_capacity(trial.min(most + 1));
            self.advance(&mut rows, trial)?;
            self.ahead = rows;
        }
        Ok(self.has_ended())
    }

    /// Offers the rows, with their count and cost. Go on to say which conditions they meet.
    pub fn offer(mut self, request: &Request<'_>) -> Result<Offer<'a>> {
        if self.probe_range(request)? {
            let offer = Offer::known(self.ahead).reading(self.keys_examined, 0);
            return Ok(offer.sorted_by(self.sorted_fields).with_ties_ascending(self.ties_ascend));
        }
        // A query that will likely end within these rows does not depend on how many follow.
        let is_enough = !self.has_other_predicates(request)
            && self.sorted_fields >= request.order().len()
            && request.limit().is_some_and(|limit| limit <= self.ahead.len() as u64);

        let seeks = self.ranges.len();
        let keys = if is_enough { self.tree.len()? } else { self.count_keys()? };
        let keys = if self.has_skipped { keys / SKIPPED_SHARE } else { keys };
        let keys = keys.max(self.ahead.len() as u64);
        let is_counted = !is_enough
            && seeks <= self.counted_ranges
            && self.key_filter.is_none()
            && self.seen.is_none();
        let sorted_fields = self.sorted_fields;
        let (rows_ascend, ties_ascend) = (self.rows_ascend(), self.ties_ascend);
        // Sorting the rows of each tie group costs about as much as reading them.
        let sorts_rows = self.tie_sorter.as_ref().is_some_and(|sorter| sorter.spans_keys());
        let key_cost = if sorts_rows { keys.saturating_mul(2) } else { keys };
        let offer = Offer::new(keys, move || Ok(Box::new(self))).sorted_by(sorted_fields);
        let offer = offer.counted(is_counted).reading(key_cost, seeks as u64);
        let offer = offer.with_ties_ascending(ties_ascend);
        Ok(if rows_ascend { offer.in_row_order() } else { offer })
    }

    /// The entries in the ranges: exactly, or of many ranges by a sample.
    pub(super) fn count_keys(&self) -> Result<u64> {
        let ranges = self.ranges.len();
        let is_exact = ranges <= self.counted_ranges;
        let (mut keys, mut sampled) = (self.keys_examined, self.passed);
        if is_exact || sampled < SAMPLED_RANGES {
            (keys, sampled) = (0, 0);
            let step = if is_exact { 1 } else { ranges / SAMPLED_RANGES };
            for (start, end) in self.ranges.iter().step_by(step) {
                (keys, sampled) = (keys + self.tree.count(start, end)?, sampled + 1);
            }
        }
        Ok(keys.saturating_mul(ranges as u64) / sampled.max(1) as u64)
    }

    fn rows_ascend(&self) -> bool {
        self.ranges.is_one_key() && self.direction == Direction::Ascending && self.is_plain()
    }

    /// Whether the rows can be read without their keys.
    fn is_plain(&self) -> bool {
        self.key_filter.is_none() && !self.has_rows_in_values && self.tie_sorter.is_none()
    }

    /// Whether the scan would yield the row of `entry`.
    pub(super) fn accepts_entry(&self, entry: &[u8]) -> bool {
        self.ranges.contains(entry)
            && self
                .key_filter
                .as_ref()
                .is_none_or(|key_filter| key_filter(entry) == FilterDecision::Keep)
    }

    fn has_ended(&self) -> bool {
        self.passed >= self.ranges.len()
            && self.tie_sorter.as_ref().is_none_or(|sorter| !sorter.has_long_group())
    }

    /// Reads about `limit` entries.
    fn advance(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let first = rows.len();
        if let Some(sorter) = self.tie_sorter.as_mut().filter(|sorter| sorter.has_long_group()) {
            self.keys_examined += sorter.read_long_group(rows, limit)?;
        } else if self.passed < self.ranges.len() {
            self.advance_cursor(rows, limit)?;
        }
        if let Some(seen) = &mut self.seen {
            seen.keep_new(rows, first);
        }
        Ok(())
    }

    #[inline]
    fn advance_cursor(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let mut cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => {
                let (start, end) = (self.ranges.get(0).0, self.ranges.get(self.ranges.len() - 1).1);
                self.tree.range(start, end, self.direction)?
            }
        };
        let first = rows.len();
        let is_plain = self.is_plain();
        if is_plain && self.ranges.len() == 1 {
            cursor.next_rows(rows, limit)?;
            self.keys_examined += (rows.len() - first) as u64;
            self.passed = usize::from(rows.len() - first < limit);
            self.last_row = rows[first..].last().copied();
        } else if is_plain && self.direction == Direction::Ascending {
            self.advance_by_ranges(&mut *cursor, rows, limit)?;
        } else {
            self.advance_by_entries(&mut *cursor, rows, limit)?;
            self.finish_tie_group(&mut *cursor, rows)?;
        }
        self.cursor = Some(cursor);
        Ok(())
    }

    /// Yields the last tie group, or gives a long one its own scan and moves `cursor` past it.
    fn finish_tie_group(
        &mut self,
        cursor: &mut dyn Cursor<'a>,
        rows: &mut Vec<RowId>,
    ) -> Result<()> {
        let Some(sorter) = &mut self.tie_sorter else { return Ok(()) };
        let range_count = self.ranges.len();
        let Some(prefix) = sorter.get_overflowed_prefix() else {
            if self.passed >= range_count {
                sorter.flush_group(rows);
            }
            return Ok(());
        };
        let (start, end) = (self.ranges.get(0).0, self.ranges.get(range_count - 1).1);
        let prefix_end = crate::key::prefix_end(prefix);
        let target = match self.direction {
            Direction::Ascending => {
                prefix_end.as_deref().filter(|target| end.is_none_or(|end| *target < end))
            }
            Direction::Descending => Some(prefix).filter(|target| *target > start),
        };
        match target {
            Some(target) => cursor.seek(target)?,
            None => self.passed = range_count,
        }
        let ranges = self.ranges.restrict_to_prefix(prefix);
        sorter.start_long_group(Self {
            key_filter: self.key_filter.clone(),
            ..Self::new(self.tree, ranges)
        });
        Ok(())
    }

    /// Reads no keys. Each range counts as an entry, so that empty ones cannot make a trial long.
    fn advance_by_ranges(
        &mut self,
        cursor: &mut dyn Cursor<'a>,
        rows: &mut Vec<RowId>,
        mut limit: usize,
    ) -> Result<()> {
        while limit > 0 && !self.has_ended() {
            let ((start, end), first) = (self.ranges.get(self.passed), rows.len());
            cursor.next_rows_within(start, end, rows, limit)?;
            let found = rows.len() - first;
            self.keys_examined += found as u64;
            self.passed += usize::from(found < limit);
            limit = limit.saturating_sub(found + 1);
        }
        Ok(())
    }

    /// An entry that lies past its range also passes every empty range before it, for free.
    fn advance_by_entries(
        &mut self,
        cursor: &mut dyn Cursor<'a>,
        rows: &mut Vec<RowId>,
        limit: usize,
    ) -> Result<()> {
        let count = self.ranges.len();
        let ascends = self.direction == Direction::Ascending;
        for _ in 0..limit {
            let Some((key, value)) = cursor.next()? else {
                self.passed = count;
                break;
            };
            self.keys_examined += 1;
            let gap_end = loop {
                if self.passed == count {
                    return Ok(());
                }
                // The cursor itself keeps within a lone range.
                if count == 1 {
                    break None;
                }
                let at = if ascends { self.passed } else { count - 1 - self.passed };
                let (start, end) = self.ranges.get(at);
                let is_before = compare(key, start).is_lt();
                let passed_end = end.filter(|end| !is_before && compare(key, end).is_ge());
                match (is_before, passed_end, ascends) {
                    (false, None, _) => break None,
                    (true, _, true) => break Some(start),
                    (false, Some(end), false) => break Some(end),
                    _ => self.passed += 1,
                }
            };
            if let Some(target) = gap_end {
                cursor.seek(target)?;
                continue;
            }
            match self
                .key_filter
                .as_ref()
                .map_or(FilterDecision::Keep, |key_filter| key_filter(key))
            {
                FilterDecision::Keep => {
                    let row = trailing_row(if self.has_rows_in_values { value } else { key })?;
                    let Some(sorter) = &mut self.tie_sorter else {
                        rows.push(row);
                        continue;
                    };
                    sorter.push_entry(key, row, rows)?;
                    if sorter.get_overflowed_prefix().is_some() {
                        break;
                    }
                }
                FilterDecision::SkipPrefix(length) if ascends => {
                    if let Some(target) = key.get(..length).and_then(crate::key::prefix_end) {
                        cursor.seek(&target)?;
                        self.has_skipped = true;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl GroupScan for Scan<'_> {
    fn count_group_keys(&self) -> Result<u64> {
        self.count_keys()
    }

    fn contains_entry(&self, entry: &[u8]) -> bool {
        self.accepts_entry(entry)
    }
}

impl RowIdStream for Scan<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let first = rows.len();
        if rows.is_empty() && !self.ahead.is_empty() {
            std::mem::swap(rows, &mut self.ahead);
        }
        rows.append(&mut self.ahead);
        while rows.len() == first && !self.has_ended() {
            self.advance(rows, limit.max(1))?;
        }
        Ok(())
    }

    fn skip_to(&mut self, row: RowId) -> Result<()> {
        let is_ahead = self.last_row.is_some_and(|last| last < row);
        if is_ahead
            && self.rows_ascend()
            && !self.has_ended()
            && let Some(cursor) = &mut self.cursor
        {
            self.ahead.clear();
            self.target.clear();
            self.target.extend_from_slice(self.ranges.get(0).0);
            self.target.extend_from_slice(&row.to_be_bytes());
            cursor.seek(&self.target)?;
            self.last_row = Some(row);
        }
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.keys_examined
    }
}
