//! Rewrites a parsed filter so that it compares strings under a collation.

use cladedb_index::key::Collation;

use super::ast::{Conjunct, FieldPredicate, Filter};
use super::collated_predicate::CollatedPredicate;

impl Filter {
    /// Makes the equalities and comparisons follow `collation`. An `$expr` takes its collation when
    /// it is parsed, and is not changed.
    #[inline]
    pub(crate) fn with_collation(mut self, collation: Option<&Collation>) -> Self {
        if let Some(collation) = collation {
            apply_collation(&mut self.clauses, collation);
        }
        self
    }
}

fn apply_collation(conjuncts: &mut Vec<Conjunct>, collation: &Collation) {
    for conjunct in std::mem::take(conjuncts) {
        match conjunct {
            Conjunct::ContainsAll(path, values) => conjuncts.extend(
                values
                    .into_iter()
                    .map(|it| Conjunct::Field(path.clone(), FieldPredicate::Equals(it))),
            ),
            conjunct => conjuncts.push(conjunct),
        }
    }
    for conjunct in conjuncts {
        match conjunct {
            Conjunct::Field(
                _,
                FieldPredicate::ElementValue(inner) | FieldPredicate::ElementFields(inner),
            )
            | Conjunct::Not(inner) => apply_collation(inner, collation),
            Conjunct::Or(branches) => {
                branches.iter_mut().for_each(|it| apply_collation(it, collation))
            }
            Conjunct::Field(_, predicate) => collate_predicate(predicate, collation),
            _ => {}
        }
    }
}

fn collate_predicate(predicate: &mut FieldPredicate, collation: &Collation) {
    let (comparison, operands) = match &*predicate {
        FieldPredicate::Equals(operand) => (None, std::slice::from_ref(operand)),
        FieldPredicate::Compares(comparison, operand) => {
            (Some(*comparison), std::slice::from_ref(operand))
        }
        FieldPredicate::In(operands) => (None, &operands[..]),
        _ => return,
    };
    if operands.iter().any(|operand| Collation::applies_to(operand.as_ref())) {
        let mut operands = operands.to_vec();
        operands.sort_by_cached_key(|operand| collation.to_sort_value(operand.as_ref()));
        let collation = collation.clone();
        *predicate = FieldPredicate::Collated(Box::new(CollatedPredicate {
            collation,
            comparison,
            operands,
        }));
    }
}
