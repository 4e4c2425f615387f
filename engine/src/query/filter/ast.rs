//! Filters: their parsed form, which the planner inspects.
//!
//! A filter is a list of clauses that must all hold. `$and` and `$all` are flattened into that
//! list, each operator is a clause of its own, and every negation is a [`Conjunct::Not`].

use cladedb_index::key::Glob;
use cladedb_index::offer::{Comparison, Segments};
use cladedb_index::{Path, Result, TextQuery, TraversalDirection, Value, ValueRef};
use smallvec::SmallVec;

use super::collated_predicate::CollatedPredicate;
use crate::query::expression::Expression;
use crate::query::operand::make_invalid_argument;
use crate::query::regex::Regex;
use crate::query::timestamp;

/// Tells whether a value is among the ids that one of [`Filter::traversals`] leads to.
pub(crate) type Membership<'a> = &'a dyn Fn(usize, ValueRef<'_>) -> Result<bool>;

/// The [`Membership`] for a filter that has no hierarchy operator.
pub(crate) fn no_hierarchy(_traversal: usize, _id: ValueRef<'_>) -> Result<bool> {
    Err(make_invalid_argument(NO_HIERARCHY))
}

pub(crate) const NO_HIERARCHY: &str =
    "$text, $descendantOf, $subtreeOf, $ancestorOf and $glob cannot be used here";

/// A compiled filter. The default one matches every document.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(super) clauses: Vec<Conjunct>,
    pub(super) traversals: Vec<TraversalSpec>,
}

/// One condition on a document.
#[derive(Clone, Debug)]
pub(crate) enum Conjunct {
    /// Something that the path leads to passes the test.
    Field(Path, FieldPredicate),
    /// The path leads to each of these values, which are sorted and distinct. This is the part of a
    /// long `$all` that no index sees.
    ContainsAll(Path, Vec<Value>),
    /// All the clauses of some branch hold.
    Or(Vec<Vec<Conjunct>>),
    /// Not all of these hold.
    Not(Vec<Conjunct>),
    /// `$expr`.
    Expr(Box<Expression>),
}

/// A test of one value. Equality, order and membership take a missing field for null.
#[derive(Clone, Debug)]
pub(crate) enum FieldPredicate {
    Equals(Value),
    Compares(Comparison, Value),
    /// A comparison with a timestamp's text bound or with its BSON date.
    ComparesEither(Comparison, Box<[Value; 2]>),
    /// The values are sorted and distinct.
    In(Vec<Value>),
    /// An equality (`None`) or a comparison in which the operand's timestamps compare by time.
    /// Indexes do not see it; see [`timestamp`].
    Timestamp(Option<Comparison>, Value),
    /// An equality, a comparison or an `$in` with strings, under a collation.
    Collated(Box<CollatedPredicate>),
    Exists,
    Regex(Box<Regex>),
    Under(Box<SegmentSpec>),
    Above(Box<SegmentSpec>),
    /// Membership in the reach at this position of [`Filter::traversals`].
    Reached(usize),
    /// `$elemMatch` with operators, which apply to the element itself. The paths are empty.
    ElementValue(Vec<Conjunct>),
    /// `$elemMatch` with a filter on the element's fields.
    ElementFields(Vec<Conjunct>),
    Size(u64),
    /// The numbers of the BSON types that pass.
    Type(Vec<u8>),
    Mod {
        divisor: i64,
        remainder: i64,
    },
}

/// A `$descendantOf`, `$subtreeOf`, `$ancestorOf`, `$glob` or `$text` with its options.
#[derive(Clone, Debug)]
pub(crate) struct TraversalSpec {
    pub starts: SmallVec<[Value; 1]>,
    pub toward: TraversalDirection,
    pub min_depth: u32,
    pub max_depth: u32,
    pub from: Option<String>,
    pub index: Option<String>,
    pub scope: Option<Value>,
    /// Present for `$text`, whose search string is the only start.
    pub text_options: Option<Box<TextQuery>>,
    /// Present for `$glob`, which reaches only the descendants that match.
    pub glob: Option<Box<GlobSpec>>,
}

#[derive(Clone, Debug)]
pub(crate) struct GlobSpec {
    pub pattern: Glob,
    /// The field that holds a node's name.
    pub field: Path,
}

/// An `$under` or `$above` with its options.
#[derive(Clone, Debug)]
pub(crate) struct SegmentSpec {
    pub starts: Vec<String>,
    pub separator: String,
    pub min_depth: u32,
    pub max_depth: u32,
}

impl SegmentSpec {
    /// The form in which indexes are asked for it.
    pub(crate) fn as_offer(&self) -> Segments<'_> {
        let starts = self.starts.iter().map(String::as_str).collect();
        let mut segments = Segments::new(starts, &self.separator);
        (segments.min_depth, segments.max_depth) = (self.min_depth, self.max_depth);
        segments
    }
}

impl Filter {
    /// `{path: {$eq: value}}`.
    pub(crate) fn equals(path: Path, value: ValueRef<'_>) -> Self {
        Self {
            clauses: vec![Conjunct::Field(path, FieldPredicate::Equals(value.into()))],
            traversals: Vec::new(),
        }
    }

    /// `{path: {$in: values}}`, with any regex among them taken as a plain value.
    pub(crate) fn one_of(path: Path, values: Vec<Value>) -> Self {
        Self {
            clauses: vec![Conjunct::Field(path, FieldPredicate::one_of(values))],
            traversals: Vec::new(),
        }
    }

    /// Adds the conditions of another filter.
    pub(crate) fn and(&mut self, mut other: Self) {
        renumber_traversals(&mut other.clauses, self.traversals.len());
        self.clauses.append(&mut other.clauses);
        self.traversals.append(&mut other.traversals);
    }

    /// The clauses, all of which must hold.
    pub(crate) fn clauses(&self) -> &[Conjunct] {
        &self.clauses
    }

    /// Whether the filter has a `$text`.
    pub(crate) fn has_text(&self) -> bool {
        self.traversals.iter().any(|spec| spec.text_options.is_some())
    }

    /// Every hierarchy operator, however deep in the clauses it is.
    pub(crate) fn traversals(&self) -> &[TraversalSpec] {
        &self.traversals
    }
}

fn renumber_traversals(clauses: &mut [Conjunct], first: usize) {
    for clause in clauses {
        match clause {
            Conjunct::Field(_, FieldPredicate::Reached(number)) => *number += first,
            Conjunct::Field(
                _,
                FieldPredicate::ElementValue(inner) | FieldPredicate::ElementFields(inner),
            )
            | Conjunct::Not(inner) => renumber_traversals(inner, first),
            Conjunct::Or(branches) => {
                branches.iter_mut().for_each(|it| renumber_traversals(it, first))
            }
            Conjunct::Field(..) | Conjunct::ContainsAll(..) | Conjunct::Expr(_) => {}
        }
    }
}

impl FieldPredicate {
    /// Equality with a user's operand, whose timestamps match at any fraction width and as dates.
    #[inline(always)]
    pub(super) fn from_equality(operand: Value) -> Self {
        if timestamp::contains_timestamp(operand.as_ref()) {
            return Self::from_timestamp_equality(operand);
        }
        Self::Equals(operand)
    }

    #[inline(never)]
    pub(super) fn from_timestamp_equality(operand: Value) -> Self {
        let representations = timestamp::list_representations(operand.as_ref());
        representations.map_or(Self::Timestamp(None, operand), Self::one_of)
    }

    /// A comparison with `text_bound`, or with the BSON date of `operand` if it has one.
    pub(super) fn from_timestamp_bound(
        comparison: Comparison,
        text_bound: Value,
        operand: &Value,
    ) -> Self {
        match timestamp::convert_to_date(operand.as_ref()) {
            Some(date) => Self::ComparesEither(comparison, Box::new([text_bound, date])),
            None => Self::Compares(comparison, text_bound),
        }
    }

    /// The operand, if this test is an equality with one value.
    pub(crate) fn get_equality_operand(&self) -> Option<&Value> {
        match self {
            Self::Equals(operand) | Self::Timestamp(None, operand) => Some(operand),
            Self::Collated(predicate) => predicate.get_equality_operand(),
            Self::In(values) if values.len() <= timestamp::MAX_REPRESENTATIONS => {
                let longest = values.iter().max_by_key(|it| it.as_ref().payload().len())?;
                let expanded = Self::from_equality(longest.clone());
                matches!(expanded, Self::In(expanded) if expanded == *values).then_some(longest)
            }
            _ => None,
        }
    }

    pub(super) fn one_of(mut values: Vec<Value>) -> Self {
        values.sort();
        values.dedup();
        match <[Value; 1]>::try_from(values) {
            Ok([value]) => Self::Equals(value),
            Err(values) => Self::In(values),
        }
    }
}
