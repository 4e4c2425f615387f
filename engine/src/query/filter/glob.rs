//! Parses `$glob`, the hierarchy operator that matches paths of names.

use cladedb_index::key::Glob;
use cladedb_index::{DocRef, Path, Result, TraversalDirection, Value, ValueRef};
use smallvec::SmallVec;

use super::ast::{GlobSpec, TraversalSpec};
use super::operand::for_each_start;
use crate::query::expression::Bindings;
use crate::query::operand::{make_invalid_argument, path_operand, required, string_operand};

/// The only start is null, for the roots, unless `$start` is given. It has no start if that is an
/// expression whose result is missing.
pub(super) fn parse_glob(
    pattern: ValueRef<'_>,
    operators: DocRef<'_>,
    bindings: Bindings<'_>,
) -> Result<TraversalSpec> {
    let pattern = Glob::parse(string_operand("$glob", pattern)?)?;
    let field: Path =
        path_operand("$field", required("$glob", "$field", operators.get("$field"))?)?;
    let mut starts = SmallVec::new();
    for_each_start("$start", operators.get("$start").unwrap_or(ValueRef::NULL), bindings, |id| {
        starts.push(Value::from(id));
        Ok(())
    })?;
    if starts.len() > 1 {
        return Err(make_invalid_argument("$start takes one id, not several"));
    }
    let read_string =
        |name| operators.get(name).map(|it| string_operand(name, it).map(String::from)).transpose();
    Ok(TraversalSpec {
        starts,
        toward: TraversalDirection::Descendants,
        min_depth: 1,
        max_depth: u32::MAX,
        from: read_string("$from")?,
        index: read_string("$index")?,
        scope: None,
        text_options: None,
        glob: Some(Box::new(GlobSpec { pattern, field })),
    })
}
