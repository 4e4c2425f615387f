//! What the planner asks of an index, and what the index answers.
//!
//! A [`Request`] lists conditions that every wanted document meets. It need not be the whole
//! filter. An [`Offer`] yields at least the rows that meet all of them, each once; the planner
//! tests the documents against whatever the offer does not [settle](Offer::settles).

use std::fmt;

use crate::document::borrowed::ValueRef;
use crate::document::path::Path;
use crate::error::Result;
use crate::key::Collation;
use crate::storage::rows::{RowIdStream, RowList};
use crate::storage::{Direction, RowId};

/// The most conditions that a request holds.
pub const MAX_CONDITIONS: usize = 64;

/// The conditions and the order that a query wants.
#[derive(Clone, Copy, Debug)]
pub struct Request<'q> {
    conditions: &'q [Condition<'q>],
    order: &'q [(&'q Path, Direction)],
    /// The collation of `order`, which hides it from an index that does not ask for it.
    order_collation: Option<&'q Collation>,
    depth_first_order: Option<Direction>,
    limit: Option<u64>,
    is_explained: bool,
}

impl<'q> Request<'q> {
    /// Asks for the rows that meet all of `conditions`, of which the first [`MAX_CONDITIONS`] count.
    pub fn new(conditions: &'q [Condition<'q>]) -> Self {
        let conditions = &conditions[..conditions.len().min(MAX_CONDITIONS)];
        Self {
            conditions,
            order: &[],
            order_collation: None,
            depth_first_order: None,
            limit: None,
            is_explained: false,
        }
    }

    /// Asks for an order too.
    pub fn with_order(self, order: &'q [(&'q Path, Direction)]) -> Self {
        Self { order, ..self }
    }

    /// States the collation under which the order compares strings.
    pub fn with_order_collation(self, order_collation: Option<&'q Collation>) -> Self {
        Self { order_collation, ..self }
    }

    /// Asks a [`Forest`](crate::Forest) for its depth-first order, which counts as one sorted field.
    pub fn with_depth_first_order(self, depth_first_order: Option<Direction>) -> Self {
        Self { depth_first_order, ..self }
    }

    /// The direction of a sort by `$tree` that this index defines.
    pub fn get_depth_first_order(&self) -> Option<Direction> {
        self.depth_first_order
    }

    /// The request for an index with `collation`, which has an order only under that collation.
    #[inline]
    pub fn for_collation(&self, collation: Option<&Collation>) -> Self {
        let order = if self.order_collation == collation { self.order } else { &[] };
        Self { order, order_collation: None, ..*self }
    }

    /// Says that the query stops after this many documents.
    pub fn with_limit(self, limit: Option<u64>) -> Self {
        Self { limit, ..self }
    }

    /// Asks for [descriptions](Offer::described).
    pub fn explained(self, is_explained: bool) -> Self {
        Self { is_explained, ..self }
    }

    /// The conditions. An offer names them by their positions here.
    pub fn conditions(&self) -> &'q [Condition<'q>] {
        self.conditions
    }

    /// The position and the test of each condition on `path`.
    pub fn tests_on(&self, path: &Path) -> impl Iterator<Item = (usize, &'q Test<'q>)> {
        let on_path =
            |(_, condition): &(_, &Condition<'_>)| condition.path.as_bytes() == path.as_bytes();
        self.conditions.iter().enumerate().filter(on_path).map(|(at, found)| (at, &found.test))
    }

    /// The fields to sort by, most significant first. A sort under a collation is visible only
    /// through [`for_collation`](Self::for_collation).
    pub fn order(&self) -> &'q [(&'q Path, Direction)] {
        if self.order_collation.is_none() { self.order } else { &[] }
    }

    /// The number of documents after which the query stops. An offer still yields all its rows.
    ///
    /// It is `None` for a query without a sort if the order of its
    /// results could otherwise depend on the limit.
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }
}

/// A test of the values at one dotted path.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Condition<'q> {
    /// The dotted path. It is empty for the element itself within [`Test::Element`].
    pub path: &'q str,
    /// What some value there must pass.
    pub test: Test<'q>,
}

impl<'q> Condition<'q> {
    /// Applies `test` to `path`.
    pub fn new(path: &'q str, test: Test<'q>) -> Self {
        Self { path, test }
    }
}

/// A test with the meaning that it has in a filter: where a path leads to an array, one passing
/// element is enough, and two tests may be passed by different elements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Test<'q> {
    /// `$eq`, and each value of `$all`. Null also matches a missing field.
    Equals(ValueRef<'q>),
    /// `$in` without regexes. The values may repeat, and come in any order.
    In(Vec<ValueRef<'q>>),
    /// `$lt`, `$lte`, `$gt` or `$gte`, which only values of the operand's type bracket pass.
    Compares(Comparison, ValueRef<'q>),
    /// A comparison with a timestamp, given as text and as a BSON date. A value passes if it passes
    /// [`Compares`](Self::Compares) with either operand.
    ComparesEither(Comparison, [ValueRef<'q>; 2]),
    /// `$exists: true`.
    Exists,
    /// `$regex`.
    Regex {
        /// The pattern as the user wrote it.
        pattern: &'q str,
        /// Its option letters.
        options: &'q str,
    },
    /// `$under`.
    Under(Segments<'q>),
    /// `$above`.
    Above(Segments<'q>),
    /// `$elemMatch`: one element meets these conditions, and perhaps others, so an offer cannot
    /// settle it. Their paths start at the element.
    Element(Vec<Condition<'q>>),
    /// A test that compares strings under a collation. See [`Test::for_collation`].
    Collated(&'q Collation, Box<Test<'q>>),
    /// A part of the filter that indexes are told nothing about.
    Other,
}

impl<'q> Test<'q> {
    /// The test for an index with `collation`, or `None` if it compares strings in another way.
    #[inline]
    pub fn for_collation(&self, collation: Option<&Collation>) -> Option<&Self> {
        let is_usable = match self {
            Self::Collated(own, test) => return (Some(*own) == collation).then_some(test),
            _ if collation.is_none() => true,
            Self::Equals(value) | Self::Compares(_, value) => !Collation::applies_to(*value),
            Self::In(values) => !values.iter().copied().any(Collation::applies_to),
            _ => matches!(self, Self::Exists),
        };
        is_usable.then_some(self)
    }

    /// The values of [`Equals`](Self::Equals) or [`In`](Self::In).
    pub fn values(&self) -> Option<&[ValueRef<'q>]> {
        match self {
            Self::Equals(value) => Some(std::slice::from_ref(value)),
            Self::In(values) => Some(values),
            _ => None,
        }
    }
}

/// A few words to follow the name of a field in a description, such as `>= 5`.
impl fmt::Display for Test<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARACTERS: usize = 80;
        let text = match self {
            Self::Equals(value) => format!("= {value}"),
            Self::In(values) => format!("in {} values", values.len()),
            Self::Compares(comparison, value) | Self::ComparesEither(comparison, [value, _]) => {
                let sign = if comparison.is_lower_bound() { '>' } else { '<' };
                format!("{sign}{} {value}", if comparison.is_inclusive() { "=" } else { "" })
            }
            Self::Exists => "exists".into(),
            Self::Regex { pattern, options } => format!("matches /{pattern}/{options}"),
            Self::Under(operand) => format!("under {:?}", operand.starts),
            Self::Above(operand) => format!("above {:?}", operand.starts),
            Self::Element(_) => "has a matching element".into(),
            Self::Collated(_, test) => test.to_string(),
            Self::Other => "passes a test".into(),
        };
        let rest = if text.chars().nth(SHOWN_CHARACTERS).is_some() { "..." } else { "" };
        write!(out, "{text:.SHOWN_CHARACTERS$}{rest}")
    }
}

/// How a value must compare with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `$lt`
    Less,
    /// `$lte`
    AtMost,
    /// `$gt`
    Greater,
    /// `$gte`
    AtLeast,
}

impl Comparison {
    /// Whether the operand is a lower bound.
    pub fn is_lower_bound(self) -> bool {
        matches!(self, Self::Greater | Self::AtLeast)
    }

    /// Whether the operand itself passes.
    pub fn is_inclusive(self) -> bool {
        matches!(self, Self::AtMost | Self::AtLeast)
    }
}

/// The operand of `$under` or `$above`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Segments<'q> {
    /// The paths to start from, whose results unite.
    pub starts: Vec<&'q str>,
    /// What parts the segments. Empty segments are ignored.
    pub separator: &'q str,
    /// The least number of segments by which a value differs from a start.
    pub min_depth: u32,
    /// The greatest such number, or `u32::MAX` for any.
    pub max_depth: u32,
}

impl<'q> Segments<'q> {
    /// Everything beyond `starts`, at any distance.
    pub fn new(starts: Vec<&'q str>, separator: &'q str) -> Self {
        Self { starts, separator, min_depth: 1, max_depth: u32::MAX }
    }
}

type StreamOpener<'a> = Box<dyn FnOnce() -> Result<Box<dyn RowIdStream + 'a>> + 'a>;

enum RowSource<'a> {
    Known(Vec<RowId>),
    Lazy(StreamOpener<'a>),
}

/// One way to produce rows for a [`Request`].
#[derive(derive_more::Debug)]
#[debug("Offer {{ .. }}")]
pub struct Offer<'a> {
    row_source: RowSource<'a>,
    facts: ScanProperties,
    description: String,
}

/// What an [`Offer`] says of its rows.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ScanProperties {
    /// About how many rows there are.
    pub rows: u64,
    /// Whether `rows` is their exact number.
    pub is_counted: bool,
    /// About how many index entries are read to list them all.
    pub keys: u64,
    /// About how many searches of a tree that takes.
    pub seeks: u64,
    /// A bit for each condition that narrowed the rows.
    pub used: u64,
    /// A bit for each condition that all the rows meet.
    pub settled: u64,
    /// How many leading fields of the requested order the rows follow.
    pub sorted_fields: usize,
    /// Whether the row numbers ascend.
    pub rows_ascend: bool,
    /// Whether the row numbers ascend among rows that are equal in the `sorted_fields`.
    pub ties_ascend: bool,
}

impl<'a> Offer<'a> {
    /// About `rows` rows. `open` is called only if the planner takes the offer.
    pub fn new(rows: u64, open: impl FnOnce() -> Result<Box<dyn RowIdStream + 'a>> + 'a) -> Self {
        let facts = ScanProperties { rows, keys: rows, seeks: 1, ..ScanProperties::default() };
        Self { row_source: RowSource::Lazy(Box::new(open)), facts, description: String::new() }
    }

    /// Distinct rows that were so few that finding them cost no more than counting them.
    #[inline(always)]
    pub fn known(rows: Vec<RowId>) -> Self {
        let (count, rows_ascend) = (rows.len() as u64, rows.is_sorted());
        let facts = ScanProperties {
            rows: count,
            is_counted: true,
            keys: count,
            rows_ascend,
            ..ScanProperties::default()
        };
        Self { row_source: RowSource::Known(rows), facts, description: String::new() }
    }

    /// Promises that the number of rows is exact, so that a count need not list them.
    pub fn counted(mut self, is_counted: bool) -> Self {
        self.facts.is_counted = is_counted;
        self
    }

    /// States the work of listing the rows, where it is not one search and one entry for each row.
    pub fn reading(mut self, keys: u64, seeks: u64) -> Self {
        (self.facts.keys, self.facts.seeks) = (keys, seeks);
        self
    }

    /// Notes that the condition at this position narrowed the rows. It is still tested.
    pub fn uses(mut self, condition: usize) -> Self {
        self.facts.used |= bit(condition);
        self
    }

    /// Promises that every row meets the condition at this position, so it is not tested again.
    pub fn settles(mut self, condition: usize) -> Self {
        self.facts.settled |= bit(condition);
        self.uses(condition)
    }

    /// [`settles`](Self::settles) if `is_exact`, and otherwise [`uses`](Self::uses).
    pub fn serves(self, condition: usize, is_exact: bool) -> Self {
        if is_exact { self.settles(condition) } else { self.uses(condition) }
    }

    /// Promises that the rows follow this many leading fields of [`Request::order`].
    pub fn sorted_by(mut self, fields: usize) -> Self {
        self.facts.sorted_fields = fields;
        self
    }

    /// Promises that rows which are equal in the [sorted](Self::sorted_by) fields come in ascending
    /// row order. Without this promise, the planner fetches and sorts each group of ties.
    pub fn with_ties_ascending(mut self, ties_ascend: bool) -> Self {
        self.facts.ties_ascend = ties_ascend;
        self
    }

    /// Promises that the row numbers ascend, so that the offer can be intersected with another
    /// by [`RowIdStream::skip_to`].
    pub fn in_row_order(mut self) -> Self {
        self.facts.rows_ascend = true;
        self
    }

    /// Says in a few words how the rows are found. `describe` runs only for `explain`.
    pub fn described(mut self, request: &Request<'_>, describe: impl FnOnce() -> String) -> Self {
        if request.is_explained {
            self.description = describe();
        }
        self
    }

    /// What the offer says of its rows.
    pub fn facts(&self) -> &ScanProperties {
        &self.facts
    }

    /// How the rows are found, or nothing outside `explain`.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Takes the offer.
    #[inline(always)]
    pub fn open(self) -> Result<Box<dyn RowIdStream + 'a>> {
        match self.row_source {
            RowSource::Known(rows) => Ok(Box::new(RowList::new(rows, self.facts.keys))),
            RowSource::Lazy(open) => open(),
        }
    }
}

fn bit(condition: usize) -> u64 {
    if condition < MAX_CONDITIONS { 1 << condition } else { 0 }
}
