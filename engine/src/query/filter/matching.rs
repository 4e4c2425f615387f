//! Runs clauses on a document.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use cladedb_index::offer::Comparison;
use cladedb_index::{
    BlockMatches, DocRef, Error, FieldName, PathMatch, Result, TypeOrder, Value, ValueRef, segments,
};
use fixedbitset::FixedBitSet;

use super::ast::{Conjunct, FieldPredicate, Filter, Membership, SegmentSpec};
use crate::query::expression::Context;
use crate::query::operand::{as_compared, is_nullish};
use crate::query::timestamp;

impl Filter {
    #[inline]
    pub(crate) fn matches(&self, document: DocRef<'_>, reached: Membership<'_>) -> Result<bool> {
        for clause in &self.clauses {
            if !clause.matches(document, reached)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What a positional `$` stands for: the first matching position in the array of the last
    /// clause that matched inside one.
    pub(crate) fn position(
        &self,
        document: DocRef<'_>,
        reached: Membership<'_>,
    ) -> Result<Option<usize>> {
        let mut matcher = Matcher { reached, position: None, failure: None };
        let is_match = matcher.all(&self.clauses, Subject::Document(document));
        matcher.failure.map_or(Ok(matcher.position.filter(|_| is_match)), |error| Err(*error))
    }
}

/// A clause that compares a top-level field, as most do. That needs none of the general machinery.
#[derive(Clone, Copy)]
pub(crate) struct PlainClause<'a> {
    name: FieldName<'a>,
    /// `None` for equality.
    comparison: Option<Comparison>,
    operand: ValueRef<'a>,
    /// The operand if it is an integer, and a bit each for whether less, equal and greater pass.
    integer: Option<(i64, u8)>,
}

impl PlainClause<'_> {
    #[inline(always)]
    pub(crate) fn matches(self, document: DocRef<'_>) -> bool {
        let value = document.field(self.name).unwrap_or(ValueRef::NULL);
        if let Some(((operand, passing), value)) = self.integer.zip(value.as_i64()) {
            return passing >> (u8::from(value >= operand) + u8::from(value > operand)) & 1 == 1;
        }
        self.passes(value)
            || value.is_array() && self.has_passing_element(DocRef::stored(value.payload()))
    }

    /// A bit for each of at most [`BlockMatches::BLOCK_SIZE`] `documents` that matches.
    pub(crate) fn match_block(self, documents: &[DocRef<'_>]) -> u64 {
        let Some(range) = self.get_integer_range() else {
            let append_bit =
                |mask, document: &DocRef<'_>| mask << 1 | u64::from(self.matches(*document));
            return documents.iter().rev().fold(0, append_bit);
        };
        let BlockMatches { mut matching, mut undecided } =
            self.name.match_integer_range(documents, range);
        while undecided != 0 {
            let index = undecided.trailing_zeros();
            matching |= u64::from(self.matches(documents[index as usize])) << index;
            undecided &= undecided - 1;
        }
        matching
    }

    /// The estimated cost of testing one document, in units of an integer comparison.
    pub(crate) fn get_relative_cost(self) -> f64 {
        if self.integer.is_some() { 1.0 } else { 3.0 }
    }

    /// The integers that pass, if the operand is an integer and any do.
    fn get_integer_range(self) -> Option<RangeInclusive<i64>> {
        let (operand, passing) = self.integer?;
        let exclusion = i64::from(passing & 0b010 == 0);
        let start = if passing & 0b001 == 0 { operand.checked_add(exclusion)? } else { i64::MIN };
        let end = if passing & 0b100 == 0 { operand.checked_sub(exclusion)? } else { i64::MAX };
        Some(start..=end)
    }

    #[inline(never)]
    fn has_passing_element(&self, elements: DocRef<'_>) -> bool {
        elements.values().any(|element| self.passes(element))
    }

    #[inline(always)]
    fn passes(self, value: ValueRef<'_>) -> bool {
        match self.comparison {
            None => equals(value, self.operand),
            Some(how) => compares(value, how, self.operand),
        }
    }
}

impl Conjunct {
    #[inline]
    pub(crate) fn as_plain(&self) -> Option<PlainClause<'_>> {
        let (path, comparison, operand) = match self {
            Self::Field(path, FieldPredicate::Equals(operand)) => (path, None, operand),
            Self::Field(path, FieldPredicate::Compares(how, operand)) => {
                (path, Some(*how), operand)
            }
            _ => return None,
        };
        let passing = comparison.map_or(0b010, |how| {
            u8::from(how.is_inclusive()) << 1 | if how.is_lower_bound() { 0b100 } else { 0b001 }
        });
        let operand = operand.as_ref();
        let integer = operand.as_i64().map(|integer| (integer, passing));
        let plain = PlainClause { name: path.first_name(), comparison, operand, integer };
        (!path.is_dotted()).then_some(plain)
    }

    pub(crate) fn matches(&self, document: DocRef<'_>, reached: Membership<'_>) -> Result<bool> {
        if let Some(plain) = self.as_plain() {
            return Ok(plain.matches(document));
        }
        let mut matcher = Matcher { reached, position: None, failure: None };
        let is_match = matcher.holds(self, Subject::Document(document));
        matcher.failure.map_or(Ok(is_match), |error| Err(*error))
    }
}

/// What clauses apply to.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Document(DocRef<'a>),
    /// An element under `$elemMatch`, which is tested whole even if it is an array.
    Element(ValueRef<'a>),
}

struct Matcher<'a> {
    reached: Membership<'a>,
    position: Option<usize>,
    /// The first error, which voids the answer. Keeping it here lets the tests return a `bool`.
    failure: Option<Box<Error>>,
}

impl Matcher<'_> {
    fn all(&mut self, clauses: &[Conjunct], subject: Subject<'_>) -> bool {
        clauses.iter().all(|clause| self.holds(clause, subject))
    }

    /// Like [`all`](Self::all), for clauses that do not decide the position.
    fn all_aside(&mut self, clauses: &[Conjunct], subject: Subject<'_>) -> bool {
        let position = self.position;
        let is_match = self.all(clauses, subject);
        self.position = position;
        is_match
    }

    fn holds(&mut self, clause: &Conjunct, subject: Subject<'_>) -> bool {
        match (clause, subject) {
            (Conjunct::Field(path, test), Subject::Document(document)) => {
                path.any(document, |found, position| {
                    let is_match = self.passes(test, found);
                    if is_match && position.is_some() {
                        self.position = position;
                    }
                    is_match
                })
            }
            (Conjunct::Field(_, test), Subject::Element(value)) => {
                self.passes(test, PathMatch::Value(value))
            }
            (Conjunct::ContainsAll(path, operands), Subject::Document(document)) => {
                let mut is_found = FixedBitSet::with_capacity(operands.len());
                path.for_each(document, |found| {
                    let value = found.value().unwrap_or(ValueRef::NULL);
                    is_found.extend(find_operand(operands, value));
                });
                is_found.is_full()
            }
            (Conjunct::ContainsAll(_, operands), Subject::Element(value)) => {
                operands.iter().all(|operand| equals(value, operand.as_ref()))
            }
            (Conjunct::Or(branches), _) => branches.iter().any(|branch| {
                let position = self.position;
                self.all(branch, subject) || {
                    self.position = position;
                    false
                }
            }),
            (Conjunct::Not(clauses), _) => !self.all_aside(clauses, subject),
            (Conjunct::Expr(expression), Subject::Document(document)) => {
                self.or_fail(expression.is_true(&Context::new(document)))
            }
            (Conjunct::Expr(_), Subject::Element(_)) => false,
        }
    }

    fn passes(&mut self, test: &FieldPredicate, found: PathMatch<'_>) -> bool {
        let value = found.value().unwrap_or(ValueRef::NULL);
        let whole_array = || value.as_array().filter(|_| matches!(found, PathMatch::Value(_)));
        match test {
            FieldPredicate::Equals(operand) => equals(value, operand.as_ref()),
            FieldPredicate::Compares(how, operand) => compares(value, *how, operand.as_ref()),
            FieldPredicate::ComparesEither(how, bounds) => {
                bounds.iter().any(|bound| compares(value, *how, bound.as_ref()))
            }
            FieldPredicate::In(operands) => find_operand(operands, value).is_some(),
            FieldPredicate::Timestamp(how, operand) => {
                passes_by_time(value, *how, operand.as_ref())
            }
            FieldPredicate::Collated(predicate) => predicate.accepts_value(value),
            FieldPredicate::Exists => found.value().is_some(),
            FieldPredicate::Type(tags) => {
                found.value().is_some() && tags.contains(&(value.element_type() as u8))
            }
            FieldPredicate::Regex(regex) => regex.matches(value),
            FieldPredicate::Under(spec) => spec.admits(value, segments::depth_below),
            FieldPredicate::Above(spec) => spec.admits(value, |value, start, separator| {
                segments::depth_below(start, value, separator)
            }),
            FieldPredicate::Reached(traversal) => self.or_fail((self.reached)(*traversal, value)),
            FieldPredicate::Mod { divisor, remainder } => {
                value.as_truncated().is_some_and(|whole| whole.wrapping_rem(*divisor) == *remainder)
            }
            FieldPredicate::Size(size) => {
                whole_array().is_some_and(|array| array.count() as u64 == *size)
            }
            FieldPredicate::ElementValue(clauses) | FieldPredicate::ElementFields(clauses) => {
                let position = whole_array().into_iter().flatten().position(|element| {
                    if matches!(test, FieldPredicate::ElementValue(_)) {
                        return self.all_aside(clauses, Subject::Element(element));
                    }
                    matches!(element.bracket(), TypeOrder::Document | TypeOrder::Array)
                        && self.all_aside(
                            clauses,
                            Subject::Document(DocRef::stored(element.payload())),
                        )
                });
                self.position = position.or(self.position);
                position.is_some()
            }
        }
    }

    fn or_fail(&mut self, outcome: Result<bool>) -> bool {
        outcome.unwrap_or_else(|error| {
            self.failure.get_or_insert_with(|| Box::new(error));
            false
        })
    }
}

/// The position of the operand that equals `value`. `operands` is sorted.
#[inline(always)]
fn find_operand(operands: &[Value], value: ValueRef<'_>) -> Option<usize> {
    let value = as_compared(value);
    operands.binary_search_by(|operand| operand.as_ref().compare(value)).ok()
}

#[inline(always)]
fn equals(value: ValueRef<'_>, operand: ValueRef<'_>) -> bool {
    if operand.is_null() { is_nullish(value) } else { value == operand }
}

#[inline(always)]
fn compares(value: ValueRef<'_>, comparison: Comparison, operand: ValueRef<'_>) -> bool {
    let order = match (value.as_i64(), operand.as_i64()) {
        (Some(value), Some(operand)) => Some(value.cmp(&operand)),
        _ => bracketed_order(value, operand),
    };
    match order {
        Some(Ordering::Equal) => comparison.is_inclusive(),
        Some(order) => order.is_gt() == comparison.is_lower_bound(),
        None => false,
    }
}

/// Evaluates a [`FieldPredicate::Timestamp`].
#[inline(never)]
pub(in crate::query) fn passes_by_time(
    value: ValueRef<'_>,
    comparison: Option<Comparison>,
    operand: ValueRef<'_>,
) -> bool {
    let padded = timestamp::pad_truncations(value, operand);
    let value = padded.as_ref().map_or(value, |padded| padded.as_ref());
    comparison.map_or_else(|| value == operand, |how| compares(value, how, operand))
}

/// Values of different brackets have no order here, and neither has NaN beside another number.
fn bracketed_order(value: ValueRef<'_>, operand: ValueRef<'_>) -> Option<Ordering> {
    let is_ordered = match operand.bracket() {
        TypeOrder::MinKey | TypeOrder::MaxKey => true,
        TypeOrder::Null => return is_nullish(value).then_some(Ordering::Equal),
        TypeOrder::Number => value.is_number() && value.is_nan() == operand.is_nan(),
        bracket => value.bracket() == bracket,
    };
    is_ordered.then(|| value.compare(operand))
}

impl SegmentSpec {
    fn admits(
        &self,
        value: ValueRef<'_>,
        distance: impl Fn(&[u8], &[u8], &[u8]) -> Option<u32>,
    ) -> bool {
        let Some(value) = value.as_str_bytes() else { return false };
        self.starts.iter().any(|start| {
            distance(value, start.as_bytes(), self.separator.as_bytes())
                .is_some_and(|depth| (self.min_depth..=self.max_depth).contains(&depth))
        })
    }
}
