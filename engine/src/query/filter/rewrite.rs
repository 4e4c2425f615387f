//! Inspections and edits of a parsed filter, for the rewrites of pipelines.

use cladedb_index::{Path, Value};

use super::ast::{Conjunct, FieldPredicate, Filter};
use crate::query::expression::Expression;

impl Filter {
    /// Whether the result can depend on the top-level field in which `path` begins.
    pub(crate) fn may_read_root_of(&self, path: &Path) -> bool {
        may_read_root_of(&self.clauses, path)
    }

    /// Removes the conjuncts on fields of the embedded document at `prefix`, and returns them as a
    /// filter on that document.
    pub(crate) fn split_off_embedded(&mut self, prefix: &Path) -> Self {
        let mut embedded = Self::default();
        if self.traversals.is_empty() {
            self.clauses.retain(|conjunct| {
                let Conjunct::Field(path, predicate) = conjunct else { return true };
                let rest =
                    path.as_str().strip_prefix(prefix.as_str()).and_then(|it| it.strip_prefix('.'));
                let Some(Ok(rest)) = rest.map(Path::parse_any) else { return true };
                embedded.clauses.push(Conjunct::Field(rest, predicate.clone()));
                false
            });
        }
        embedded
    }

    /// Visits the operands of equalities and the constants of the common forms of `$expr`, always in
    /// the same order. The second argument tells whether the value is in an expression.
    pub(crate) fn for_each_constant(&mut self, visit: &mut impl FnMut(&mut Value, bool)) {
        visit_conjunct_constants(&mut self.clauses, visit);
    }
}

fn may_read_root_of(conjuncts: &[Conjunct], other: &Path) -> bool {
    conjuncts.iter().any(|conjunct| match conjunct {
        Conjunct::Field(path, _) | Conjunct::ContainsAll(path, _) => {
            path.parts().next() == other.parts().next()
        }
        Conjunct::Or(branches) => branches.iter().any(|branch| may_read_root_of(branch, other)),
        Conjunct::Not(inner) => may_read_root_of(inner, other),
        Conjunct::Expr(_) => true,
    })
}

fn visit_conjunct_constants(conjuncts: &mut [Conjunct], visit: &mut impl FnMut(&mut Value, bool)) {
    for conjunct in conjuncts {
        match conjunct {
            Conjunct::Field(_, FieldPredicate::Equals(operand)) => visit(operand, false),
            Conjunct::Or(branches) => {
                branches.iter_mut().for_each(|it| visit_conjunct_constants(it, visit))
            }
            Conjunct::Not(inner) => visit_conjunct_constants(inner, visit),
            Conjunct::Expr(expression) => visit_expression_constants(expression, visit),
            Conjunct::Field(..) | Conjunct::ContainsAll(..) => {}
        }
    }
}

fn visit_expression_constants(
    expression: &mut Expression,
    visit: &mut impl FnMut(&mut Value, bool),
) {
    let operands: &mut [Expression] = match expression {
        Expression::Constant(Some(value)) => return visit(value, true),
        Expression::Inside(outer, _) => std::slice::from_mut(outer),
        Expression::Cond(parts) => &mut **parts,
        Expression::And(operands)
        | Expression::Or(operands)
        | Expression::IfNull(operands)
        | Expression::Array(operands)
        | Expression::Call(_, operands) => operands,
        _ => &mut [],
    };
    operands.iter_mut().for_each(|operand| visit_expression_constants(operand, visit));
}
