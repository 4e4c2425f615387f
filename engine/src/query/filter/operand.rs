//! Operands of the hierarchy and path operators, which `{"$expr": ...}` can compute from the
//! variables of a `$lookup`. They are evaluated during parsing, so the planner sees constants.

use cladedb_index::{DocRef, Result, Value, ValueRef};

use crate::query::expression::{Bindings, Context, ExpressionParser, UNBOUND_MARKER};
use crate::query::operand::{make_invalid_argument, one_or_many};

/// Calls `visit` with each start in `operand`: one start or an array, each literal or computed.
/// An expression whose result is missing adds no start.
#[inline(always)]
pub(super) fn for_each_start(
    operator: &str,
    operand: ValueRef<'_>,
    bindings: Bindings<'_>,
    mut visit: impl FnMut(ValueRef<'_>) -> Result<()>,
) -> Result<()> {
    for start in one_or_many(operand) {
        if let Some(expression) = get_expression(start) {
            let starts = evaluate_constant(operator, expression, bindings)?;
            starts.iter().flat_map(|it| one_or_many(it.as_ref())).try_for_each(&mut visit)?;
        } else {
            reject_bare_variable(operator, start, bindings)?;
            visit(start)?;
        }
    }
    Ok(())
}

/// The value of `$scope`. An expression whose result is missing gives null.
pub(super) fn parse_scope(operand: ValueRef<'_>, bindings: Bindings<'_>) -> Result<Value> {
    let Some(expression) = get_expression(operand) else {
        return reject_bare_variable("$scope", operand, bindings).map(|()| operand.into());
    };
    Ok(evaluate_constant("$scope", expression, bindings)?.unwrap_or_else(Value::null))
}

#[inline]
fn get_expression(operand: ValueRef<'_>) -> Option<ValueRef<'_>> {
    let mut fields = operand.as_document()?.iter();
    match (fields.next(), fields.next()) {
        (Some((b"$expr", expression)), None) => Some(expression),
        _ => None,
    }
}

fn evaluate_constant(
    operator: &str,
    expression: ValueRef<'_>,
    bindings: Bindings<'_>,
) -> Result<Option<Value>> {
    let mut parser = ExpressionParser::new(bindings);
    let expression = parser.expression(expression, 0)?;
    if parser.uses_document || parser.uses_meta {
        return Err(make_invalid_argument(format!(
            "the $expr of {operator} cannot read the tested document; bind the value with \"let\" \
             in a $lookup"
        )));
    }
    if bindings.iter().any(|(name, _)| name == UNBOUND_MARKER) {
        return Ok(None);
    }
    Ok(expression.evaluate(&Context::new(DocRef::EMPTY))?.get().map(Value::from))
}

/// Rejects a literal such as `"$$top"` or `"$$top.id"` where `top` is a bound variable.
#[inline]
fn reject_bare_variable(
    operator: &str,
    operand: ValueRef<'_>,
    bindings: Bindings<'_>,
) -> Result<()> {
    if !bindings.is_empty()
        && let Some(text) = operand.as_str()
        && let Some(name) = text.strip_prefix("$$").and_then(|it| it.split('.').next())
        && bindings.iter().any(|(bound, _)| bound == name)
    {
        return Err(make_invalid_argument(format!(
            "{operator} does not expand the variable in {text:?}; write {{\"$expr\": {text:?}}}"
        )));
    }
    Ok(())
}
