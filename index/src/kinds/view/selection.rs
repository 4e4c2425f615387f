//! Which rows a query wants, and the ranges of entries that hold them.

use super::collation;
use crate::document::owned::Value;
use crate::error::{Error, Result};
use crate::key;
use crate::storage::Direction;

/// Above the first byte of any key or id, and of an ordinal. Appended to a beginning, it gives a
/// bound above all that begins so.
pub(super) const AFTER: u8 = u8::MAX;

/// The rows to read from a view. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Only these keys, in this order. It excludes the other bounds.
    pub keys: Option<Vec<Value>>,
    /// Only the keys that are arrays and begin with these elements.
    pub prefix: Option<Vec<Value>>,
    /// The first key in the direction of reading.
    pub start_key: Option<Value>,
    /// Among the rows of `start_key`, the first document's id.
    pub start_id: Option<Value>,
    /// The last key in the direction of reading.
    pub end_key: Option<Value>,
    /// Among the rows of `end_key`, the last document's id.
    pub end_id: Option<Value>,
    /// Whether the rows at the end are left out.
    pub excludes_end: bool,
    /// The direction of reading. Descending reverses `keys` too.
    pub direction: Direction,
    /// How many results to pass over.
    pub skip: u64,
    /// The most results to give.
    pub limit: Option<u64>,
    /// Whether each row comes with its document.
    pub include_docs: bool,
}

/// From `start`, inclusive, to `end`, exclusive.
#[derive(Default)]
pub(super) struct Range {
    pub(super) start: Vec<u8>,
    pub(super) end: Vec<u8>,
}

impl Range {
    pub(super) fn beginning_with(start: Vec<u8>) -> Self {
        Self { end: [&start[..], &[AFTER]].concat(), start }
    }

    fn of_key(key: &Value, id: Option<&Value>) -> Self {
        let mut start = Vec::with_capacity(32);
        collation::encode(key.as_ref(), &mut start);
        if let Some(id) = id {
            key::encode(id.as_ref(), &mut start);
        }
        Self::beginning_with(start)
    }
}

impl Selection {
    /// The ranges in the reverse of their reading order, so that the next can be popped.
    pub(super) fn ranges(&self) -> Result<Vec<Range>> {
        let invalid = |problem: &str| Err(Error::InvalidArgument(problem.into()));
        let is_ascending = self.direction == Direction::Ascending;
        let bounds = [(&self.start_key, &self.start_id), (&self.end_key, &self.end_id)];
        if bounds.iter().any(|(key, id)| key.is_none() && id.is_some()) {
            return invalid("a document id narrows a start key or an end key, so it needs one");
        }
        let [first, last] = bounds.map(|(key, id)| Some(Range::of_key(key.as_ref()?, id.as_ref())));
        if let Some(keys) = &self.keys {
            if first.is_some() || last.is_some() || self.prefix.is_some() {
                return invalid("a list of keys cannot be combined with a range of keys");
            }
            let mut ranges: Vec<Range> = keys.iter().map(|key| Range::of_key(key, None)).collect();
            if is_ascending {
                ranges.reverse();
            }
            return Ok(ranges);
        }

        let (low, high) = if is_ascending { (first, last) } else { (last, first) };
        if low.as_ref().zip(high.as_ref()).is_some_and(|(low, high)| low.start >= high.end) {
            return invalid(
                "no row can lie from this start key to this end key; swap them, or turn descending \
                 on or off",
            );
        }
        let mut start = Vec::new();
        if let Some(elements) = &self.prefix {
            collation::encode_prefix(elements.iter().map(Value::as_ref), &mut start);
        }
        let Range { mut start, mut end } = Range::beginning_with(start);
        if let Some(low) = low {
            start = start.max(if self.excludes_end && !is_ascending { low.end } else { low.start });
        }
        if let Some(high) = high {
            end = end.min(if self.excludes_end && is_ascending { high.start } else { high.end });
        }
        Ok(if start < end { vec![Range { start, end }] } else { Vec::new() })
    }
}
