//! Predicates that compare strings under a collation.
//!
//! They are a variant of their own, so that code which assumes comparison by code point, such as a
//! look-up by `_id` or an index without that collation, does not recognize them.

use cladedb_index::key::Collation;
use cladedb_index::offer::{Comparison, Test};
use cladedb_index::{Value, ValueRef};

use crate::query::operand::as_compared;

#[derive(Clone, Debug)]
pub(crate) struct CollatedPredicate {
    pub(super) collation: Collation,
    /// `None` for equality with any of the operands.
    pub(super) comparison: Option<Comparison>,
    /// Sorted under the collation. A comparison has one.
    pub(super) operands: Vec<Value>,
}

impl CollatedPredicate {
    pub(super) fn accepts_value(&self, value: ValueRef<'_>) -> bool {
        let compare =
            |operand: &Value| self.collation.compare(operand.as_ref(), as_compared(value));
        let Some(comparison) = self.comparison else {
            return self.operands.binary_search_by(compare).is_ok();
        };
        let operand = &self.operands[0];
        operand.as_ref().bracket() == value.bracket()
            && match compare(operand) {
                order if order.is_eq() => comparison.is_inclusive(),
                order => order.is_lt() == comparison.is_lower_bound(),
            }
    }

    pub(super) fn get_equality_operand(&self) -> Option<&Value> {
        self.operands.first().filter(|_| self.comparison.is_none() && self.operands.len() == 1)
    }

    pub(super) fn to_index_test(&self) -> Test<'_> {
        let test = match (self.comparison, &self.operands[..]) {
            (Some(comparison), [operand]) => Test::Compares(comparison, operand.as_ref()),
            (_, [operand]) => Test::Equals(operand.as_ref()),
            (_, operands) => Test::In(operands.iter().map(Value::as_ref).collect()),
        };
        Test::Collated(&self.collation, Box::new(test))
    }
}
