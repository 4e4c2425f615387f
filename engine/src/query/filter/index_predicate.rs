//! Clauses in the form in which indexes see them, and the filters that indexes hold.

use bson::Document;
use cladedb_index::offer::{Comparison, Condition, Request};
use cladedb_index::{DocBuilder, DocRef, Predicate, Result, TypeOrder, Value, ValueRef, offer};

use super::ast::{Conjunct, FieldPredicate, Filter, no_hierarchy};
use super::matching::passes_by_time;
use crate::query::timestamp;

impl Conjunct {
    /// What an index is told of the clause. It means the same, except that
    /// [`offer::Test::Other`] says nothing, and so may hide part of an `$elemMatch`.
    #[inline(always)]
    pub(crate) fn as_condition(&self) -> Condition<'_> {
        let Self::Field(path, test) = self else { return Condition::new("", offer::Test::Other) };
        let test = match test {
            FieldPredicate::Equals(value) => offer::Test::Equals(value.as_ref()),
            FieldPredicate::Compares(how, value) => offer::Test::Compares(*how, value.as_ref()),
            FieldPredicate::ComparesEither(how, bounds) => {
                offer::Test::ComparesEither(*how, bounds.each_ref().map(Value::as_ref))
            }
            FieldPredicate::In(values) => {
                offer::Test::In(values.iter().map(Value::as_ref).collect())
            }
            FieldPredicate::Collated(predicate) => predicate.to_index_test(),
            FieldPredicate::Exists => offer::Test::Exists,
            FieldPredicate::Regex(it) => {
                offer::Test::Regex { pattern: it.pattern(), options: it.options() }
            }
            FieldPredicate::Under(spec) => offer::Test::Under(spec.as_offer()),
            FieldPredicate::Above(spec) => offer::Test::Above(spec.as_offer()),
            FieldPredicate::ElementValue(inner) | FieldPredicate::ElementFields(inner) => {
                // A field whose name is empty must not pass for the element itself.
                let is_value = matches!(test, FieldPredicate::ElementValue(_));
                let inner = inner.iter().map(Self::as_condition);
                offer::Test::Element(inner.filter(|it| it.path.is_empty() == is_value).collect())
            }
            _ => offer::Test::Other,
        };
        Condition::new(path.as_str(), test)
    }
}

/// Compiles the filter of a partial index or a view.
pub(crate) fn compile_predicate(filter: &Document) -> Result<Box<dyn Predicate>> {
    Ok(Box::new(Filter::parse_pure(DocRef::stored(&DocBuilder::encode(filter)?))?))
}

impl Predicate for Filter {
    /// A document on which an `$expr` fails does not pass.
    fn matches(&self, document: DocRef<'_>) -> bool {
        Filter::matches(self, document, &no_hierarchy).unwrap_or(false)
    }

    fn is_implied_by(&self, request: &Request<'_>) -> bool {
        are_implied(self.clauses(), request)
    }
}

fn are_implied(clauses: &[Conjunct], request: &Request<'_>) -> bool {
    clauses.iter().all(|clause| match clause {
        Conjunct::Field(path, test) => {
            request.tests_on(path).any(|(_, known)| implies(known, test))
        }
        Conjunct::Or(branches) => branches.iter().any(|branch| are_implied(branch, request)),
        _ => false,
    })
}

/// Whether every value that passes `known` passes `required`.
fn implies(known: &offer::Test<'_>, required: &FieldPredicate) -> bool {
    // These operands also match what is missing, or values of other brackets.
    use TypeOrder::{MaxKey, MinKey, Null, Undefined};
    let is_plain =
        |value: ValueRef<'_>| !matches!(value.bracket(), Null | Undefined | MinKey | MaxKey);
    let is_beyond = |value: ValueRef<'_>, how: Comparison, bound: ValueRef<'_>, may_tie: bool| {
        let order = value.compare(bound);
        is_plain(value)
            && (value.bracket(), value.is_nan()) == (bound.bracket(), bound.is_nan())
            && if order.is_eq() { may_tie } else { order.is_gt() == how.is_lower_bound() }
    };
    if let offer::Test::ComparesEither(how, bounds) = known {
        return bounds.iter().all(|&bound| implies(&offer::Test::Compares(*how, bound), required));
    }
    if let FieldPredicate::ComparesEither(how, bounds) = required {
        let implies_bound = |known: &offer::Test<'_>| {
            bounds
                .iter()
                .any(|bound| implies(known, &FieldPredicate::Compares(*how, bound.clone())))
        };
        return match known.values() {
            Some(values) => values.iter().all(|&value| implies_bound(&offer::Test::Equals(value))),
            None => implies_bound(known),
        };
    }
    if let Some(values) = known.values() {
        return values.iter().all(|&value| match required {
            FieldPredicate::Equals(operand) => operand.as_ref() == value,
            FieldPredicate::In(operands) => {
                operands.binary_search_by(|it| it.as_ref().compare(value)).is_ok()
            }
            FieldPredicate::Compares(how, bound) => {
                is_beyond(value, *how, bound.as_ref(), how.is_inclusive())
            }
            FieldPredicate::Timestamp(how, operand) => {
                passes_by_time(value, *how, operand.as_ref())
            }
            FieldPredicate::Exists => is_plain(value),
            _ => false,
        });
    }
    match (known, required) {
        (offer::Test::Compares(known, value), FieldPredicate::Compares(how, bound)) => {
            let may_tie = how.is_inclusive() || !known.is_inclusive();
            known.is_lower_bound() == how.is_lower_bound()
                && is_beyond(*value, *how, bound.as_ref(), may_tie)
        }
        (offer::Test::Compares(_, value), FieldPredicate::Timestamp(Some(how), operand))
            if value.as_datetime().is_some() =>
        {
            timestamp::convert_to_date(operand.as_ref())
                .is_some_and(|date| implies(known, &FieldPredicate::Compares(*how, date)))
        }
        (offer::Test::Compares(known, value), FieldPredicate::Timestamp(Some(how), operand)) => {
            let bound = timestamp::narrow_bound(*how, operand.as_ref());
            known.is_lower_bound() == how.is_lower_bound()
                && is_beyond(*value, *how, bound.as_ref(), !known.is_inclusive())
        }
        (offer::Test::Compares(_, value), FieldPredicate::Exists) => is_plain(*value),
        (offer::Test::Regex { pattern, options }, FieldPredicate::Regex(regex)) => {
            (*pattern, *options) == (regex.pattern(), regex.options())
        }
        (
            offer::Test::Exists | offer::Test::Regex { .. } | offer::Test::Element(_),
            FieldPredicate::Exists,
        ) => true,
        (offer::Test::Under(_) | offer::Test::Above(_), FieldPredicate::Exists) => true,
        _ => false,
    }
}
