//! The bounds that a query puts on the two ends, and the runs of keys that lie within them.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::layout::{BY_LEFT, BY_LEVEL_AND_LEFT, BY_LEVEL_AND_RIGHT, Point, entry_key};
use crate::contract::context::TreeReader;
use crate::contract::offer::{Comparison, Request, Test};
use crate::document::path::Path;
use crate::error::Result;
use crate::support::keyed::ranges::Ranges;

/// The ordinals from `low` to `high`, both included. Wide integers spare every overflow check.
#[derive(Clone, Copy, PartialEq, Eq)]
struct OrdinalRange {
    low: i128,
    high: i128,
}

impl OrdinalRange {
    const ALL: Self = Self { low: 0, high: u64::MAX as i128 };

    fn within(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    fn is_empty(self) -> bool {
        self.low > self.high
    }
}

/// The position of each condition that a window reflects, and whether it does so exactly.
type Served = SmallVec<[(usize, bool); 4]>;

#[derive(Clone, Copy)]
pub(super) struct IntervalQuery {
    domain: u8,
    left: OrdinalRange,
    right: OrdinalRange,
    is_bound: [bool; 2],
}

impl IntervalQuery {
    /// With `has_doubts`, a stored ordinal may stand for a value on either side of an operand.
    pub fn of(request: &Request<'_>, ends: &[Path; 2], has_doubts: bool) -> Option<(Self, Served)> {
        let (mut spans, mut is_bound) = ([OrdinalRange::ALL; 2], [false; 2]);
        let (mut domain, mut served) = (None, Served::new());
        for (end, path) in ends.iter().enumerate() {
            for (at, test) in request.tests_on(path) {
                let (comparison, value) = match *test {
                    Test::Compares(comparison, value) => (Some(comparison), value),
                    Test::Equals(value) => (None, value),
                    _ => continue,
                };
                let Some(point) = Point::of(value) else { continue };
                if *domain.get_or_insert(point.domain) != point.domain {
                    continue;
                }
                let ordinal = i128::from(point.ordinal);
                let step = i128::from(point.is_exact && !has_doubts);
                spans[end] = spans[end].within(match comparison {
                    None => OrdinalRange { low: ordinal, high: ordinal },
                    Some(Comparison::Less) => {
                        OrdinalRange { high: ordinal - step, ..OrdinalRange::ALL }
                    }
                    Some(Comparison::AtMost) => OrdinalRange { high: ordinal, ..OrdinalRange::ALL },
                    Some(Comparison::Greater) => {
                        OrdinalRange { low: ordinal + step, ..OrdinalRange::ALL }
                    }
                    Some(Comparison::AtLeast) => OrdinalRange { low: ordinal, ..OrdinalRange::ALL },
                });
                is_bound[end] = true;
                served.push((at, point.is_exact));
            }
        }
        let [mut left, mut right] = spans;
        left.high = left.high.min(right.high);
        right.low = right.low.max(left.low);
        Some((Self { domain: domain?, left, right, is_bound }, served))
    }

    pub fn binds_both_ends(&self) -> bool {
        self.is_bound == [true; 2]
    }

    /// Whether the right end need reach no further than the left does anyway.
    pub fn is_within(&self) -> bool {
        self.right.low == self.left.low
    }

    /// The ordinals that the left end may have, and the right.
    pub fn bounds(&self) -> [RangeInclusive<u64>; 2] {
        [self.left, self.right].map(|span| match span.is_empty() {
            true => RangeInclusive::new(1, 0),
            false => span.low as u64..=span.high as u64,
        })
    }

    /// Every interval whose left end fits.
    pub fn by_left(&self) -> Ranges {
        let mut ranges = Ranges::new();
        self.add(&mut ranges, BY_LEFT, 0, self.left);
        ranges
    }

    /// The runs that hold the matches, and whether they hold anything else.
    pub fn by_level(&self, tree: TreeReader<'_>) -> Result<(Ranges, bool)> {
        let (mut ranges, mut needs_key_filter) = (Ranges::new(), false);
        if self.left.is_empty() || self.right.is_empty() {
            return Ok((ranges, needs_key_filter));
        }
        self.add(&mut ranges, BY_LEVEL_AND_LEFT, 0, self.left.within(self.right));
        let mut longer = tree.with_prefix(&[BY_LEVEL_AND_RIGHT, self.domain])?;
        let Some((&[_, _, least_level @ 1..=64, ..], _)) = longer.next()? else {
            return Ok((ranges, needs_key_filter));
        };
        ranges.reserve(usize::from(65 - least_level));
        for level in least_level..=64 {
            let (first, last) = (self.right.low >> level, self.left.high >> level);
            if first > last {
                continue;
            }
            let between = OrdinalRange { low: (first + 1) << level, high: (last << level) - 1 };
            self.add(&mut ranges, BY_LEVEL_AND_LEFT, level, between);
            for cell in [first].into_iter().chain((last > first).then_some(last)) {
                needs_key_filter |= self.add_cell(&mut ranges, tree, level, cell)?;
            }
        }
        Ok((ranges, needs_key_filter))
    }

    /// Returns whether the window cuts off both ends, so that one is left to the key filter.
    fn add_cell(
        &self,
        ranges: &mut Ranges,
        tree: TreeReader<'_>,
        level: u8,
        cell: i128,
    ) -> Result<bool> {
        let middle = (2 * cell + 1) << (level - 1);
        let lower = OrdinalRange { low: cell << level, high: middle - 1 };
        let upper = OrdinalRange { low: middle, high: ((cell + 1) << level) - 1 };
        let (left, right) = (self.left.within(lower), self.right.within(upper));
        if left.is_empty() || right.is_empty() {
            return Ok(false);
        }
        let (by_left, by_right) = ((BY_LEVEL_AND_LEFT, left), (BY_LEVEL_AND_RIGHT, right));
        let count = |(order, span)| {
            let (start, end) = self.run(order, level, span);
            tree.count(&start, Some(&end))
        };
        let cuts_both = left != lower && right != upper;
        let takes_left =
            if cuts_both { count(by_left)? <= count(by_right)? } else { right == upper };
        let (order, span) = if takes_left { by_left } else { by_right };
        self.add(ranges, order, level, span);
        Ok(cuts_both)
    }

    fn add(&self, ranges: &mut Ranges, order: u8, level: u8, span: OrdinalRange) {
        if !span.is_empty() {
            let (start, end) = self.run(order, level, span);
            ranges.range(&start, Some(&end));
        }
    }

    fn run(&self, order: u8, level: u8, span: OrdinalRange) -> ([u8; 19], [u8; 19]) {
        let start = entry_key([order, self.domain, level], span.low as u64, 0);
        match u64::try_from(span.high + 1) {
            Ok(past) => (start, entry_key([order, self.domain, level], past, 0)),
            Err(_) => (start, entry_key([order, self.domain, level + 1], 0, 0)),
        }
    }
}
