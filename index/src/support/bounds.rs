//! The keys of one field under which a document that passes a test is sure to be found.

use std::borrow::Cow;

use super::keyed::ranges::Ranges;
use super::literal::Literal;
use super::multikey_paths::{MultikeyPaths, NO_ELEMENT};
use crate::contract::offer::{Comparison, Test};
use crate::document::borrowed::ValueRef;
use crate::document::compare::TypeOrder;
use crate::document::path::Path;
use crate::key;
use crate::storage::Direction;

pub(crate) struct Bounds {
    /// Normalized.
    pub ranges: Ranges,
    /// Whether every document with a key in the ranges passes.
    pub is_exact: bool,
    /// Whether a document that lacks the field may pass.
    pub admits_missing: bool,
}

/// A place between keys: just before or just after all those that begin with some bytes.
#[derive(Clone, Copy)]
struct Edge<'k> {
    prefix: &'k [u8],
    is_after: bool,
}

impl<'k> Edge<'k> {
    fn before(prefix: &'k [u8]) -> Self {
        Self { prefix, is_after: false }
    }

    fn after(prefix: &'k [u8]) -> Self {
        Self { prefix, is_after: true }
    }

    /// No key starts with `00` or `FF`, so there always is a place after a prefix.
    #[inline(always)]
    fn place(self, direction: Direction) -> Cow<'k, [u8]> {
        let mut bytes = Cow::Borrowed(self.prefix);
        let descends = direction == Direction::Descending;
        if descends {
            key::invert(bytes.to_mut());
        }
        if self.is_after == descends {
            bytes
        } else {
            key::prefix_end(&bytes).map_or(bytes, Cow::Owned)
        }
    }
}

impl Bounds {
    pub fn everything() -> Self {
        let mut ranges = Ranges::new();
        ranges.range(&[], None);
        Self { ranges, is_exact: false, admits_missing: true }
    }

    /// The bounds of `test`, if it has any.
    pub fn of(test: &Test<'_>, direction: Direction, shape: MultikeyPaths) -> Option<Self> {
        let mut bounds = Self { ranges: Ranges::new(), is_exact: true, admits_missing: false };
        match test {
            Test::Compares(comparison, value) => bounds.compare(*comparison, *value, direction)?,
            Test::ComparesEither(comparison, values) => {
                values
                    .iter()
                    .try_for_each(|value| bounds.compare(*comparison, *value, direction))?;
            }
            Test::Regex { pattern, options } => {
                let literal = Literal::of(pattern, options).filter(|found| found.is_anchored)?;
                bounds.add_prefix(&key::string_prefix(&literal.text), direction);
                // A stored regex matches the same regex.
                if shape.has_rare_types() {
                    bounds.add_prefix(&[TypeOrder::Regex as u8], direction);
                }
                bounds.is_exact = literal.is_whole && !shape.has_rare_types();
            }
            _ => {
                let values = test.values()?;
                bounds.ranges.reserve(values.len());
                values.iter().for_each(|value| bounds.equal(*value, direction, shape));
            }
        }
        bounds.ranges.normalize();
        Some(bounds)
    }

    /// Leaves the bounds for one value that passes both tests.
    pub fn narrow(&mut self, other: &Self) {
        self.ranges = self.ranges.intersection(&other.ranges);
        self.is_exact &= other.is_exact;
        self.admits_missing &= other.admits_missing;
    }

    fn equal(&mut self, value: ValueRef<'_>, direction: Direction, shape: MultikeyPaths) {
        self.add_key(value, direction);
        match value.bracket() {
            // A whole array is indexed under its elements, of which the first will do.
            TypeOrder::Array => {
                let first = value.as_array().and_then(|mut elements| elements.next());
                self.add_key(first.unwrap_or(NO_ELEMENT), direction);
                self.is_exact = false;
            }
            TypeOrder::Null | TypeOrder::Undefined => {
                if shape.has_rare_types() {
                    self.add_key(NO_ELEMENT, direction);
                    self.add_key(ValueRef::NULL, direction);
                }
                self.admits_missing = true;
                self.is_exact &= value.is_null() && shape == MultikeyPaths::PLAIN;
            }
            _ => {}
        }
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        value: ValueRef<'_>,
        direction: Direction,
    ) -> Option<()> {
        // These operands match whole arrays, missing fields or other brackets.
        use TypeOrder::{Array, MaxKey, MinKey, Null, Undefined};
        if matches!(value.bracket(), Array | Null | Undefined | MinKey | MaxKey) {
            return None;
        }
        let (key, bracket) = (key::of(value), key::type_bounds(value));
        let is_after = comparison.is_lower_bound() != comparison.is_inclusive();
        let edge = Edge { prefix: &key, is_after };
        if comparison.is_lower_bound() {
            self.add_range(edge, Edge::before(&bracket.end), direction);
        } else {
            self.add_range(Edge::before(&bracket.start), edge, direction);
        }
        Some(())
    }

    fn add_key(&mut self, value: ValueRef<'_>, direction: Direction) {
        self.ranges.key_with(|bytes| {
            let start = bytes.len();
            key::encode(value, bytes);
            if direction == Direction::Descending {
                key::invert(&mut bytes[start..]);
            }
        });
    }

    fn add_prefix(&mut self, prefix: &[u8], direction: Direction) {
        self.add_range(Edge::before(prefix), Edge::after(prefix), direction);
    }

    fn add_range(&mut self, low: Edge<'_>, high: Edge<'_>, direction: Direction) {
        let (start, end) =
            if direction == Direction::Ascending { (low, high) } else { (high, low) };
        self.ranges.range(&start.place(direction), Some(&end.place(direction)));
    }
}

/// Words for a scan that these tests narrow.
pub(crate) fn describe<'t>(
    tests: impl Iterator<Item = (&'t Path, &'t Test<'t>)>,
    direction: Direction,
) -> String {
    let tests: Vec<_> = tests.map(|(path, test)| format!("{path} {test}")).collect();
    let keys = if tests.is_empty() { "every key".into() } else { tests.join(" and ") };
    if direction == Direction::Descending { keys + ", backward" } else { keys }
}
