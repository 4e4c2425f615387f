//! `$bucket` and `$sortByCount`, each of which is a `$group` and then a `$sort`.

use cladedb_index::key::Collation;
use cladedb_index::{DocBuilder, DocRef, Result, Value, ValueRef};

use super::group::GroupSpec;
use crate::query::expression::{Bindings, Expression, get_bound_collation};
use crate::query::operand::{
    array_operand, document_operand, make_invalid_argument, make_operand_error, options, required,
};
use crate::query::sort::Sort;

pub(super) fn parse_bucket(
    operand: ValueRef<'_>,
    bindings: Bindings<'_>,
) -> Result<(GroupSpec, Sort)> {
    const NAME: &str = "$bucket";
    let [input, boundaries, default, output] =
        options(NAME, operand, ["groupBy", "boundaries", "default", "output"])?;
    let input = parse_group_key(NAME, required(NAME, "groupBy", input)?, bindings)?;
    let boundary_array = required(NAME, "boundaries", boundaries)?;
    let boundaries: Vec<_> = array_operand("boundaries", boundary_array)?.collect();
    let collation = get_bound_collation(bindings)?;
    let is_less = |left, right| Collation::compare_with(collation.as_ref(), left, right).is_lt();
    let is_ascending = boundaries
        .is_sorted_by(|&left, &right| is_less(left, right) && left.bracket() == right.bracket());
    let (true, &[lowest, .., highest]) = (is_ascending, &boundaries[..]) else {
        return Err(make_operand_error(
            NAME,
            "two or more ascending boundaries of one type",
            boundary_array,
        ));
    };
    if let Some(default) = default.filter(|&it| !is_less(it, lowest) && is_less(it, highest)) {
        return Err(make_operand_error(NAME, "a default outside its boundaries", default));
    }
    let boundaries = boundaries.into_iter().map(Value::from).collect();
    let id = Expression::Bucket(
        Box::new((input, boundaries, default.map(Value::from))),
        collation.clone(),
    );
    let group = match output.map(|output| document_operand("output", output)).transpose()? {
        None => GroupSpec::count_by(id, collation.clone()),
        Some(output) if output.id().is_some() => {
            return Err(make_invalid_argument("the output of $bucket cannot have the field _id"));
        }
        Some(output) => GroupSpec::parse_with_id(id, output, bindings)?,
    };
    Ok((group, make_sort("_id", 1)?.with_collation(collation)))
}

pub(super) fn parse_sort_by_count(
    operand: ValueRef<'_>,
    bindings: Bindings<'_>,
) -> Result<(GroupSpec, Sort)> {
    let id = parse_group_key("$sortByCount", operand, bindings)?;
    Ok((GroupSpec::count_by(id, get_bound_collation(bindings)?), make_sort("count", -1)?))
}

/// Rejects a literal, which is usually a field name without its `$`.
fn parse_group_key(
    name: &str,
    operand: ValueRef<'_>,
    bindings: Bindings<'_>,
) -> Result<Expression> {
    if operand.as_document().is_none() && !operand.as_str().is_some_and(|it| it.starts_with('$')) {
        return Err(make_operand_error(
            name,
            "a field path such as \"$size\", or an operator",
            operand,
        ));
    }
    Expression::parse(operand, bindings)
}

fn make_sort(field: &str, direction: i32) -> Result<Sort> {
    let mut sort = DocBuilder::new();
    sort.append(field, Value::from(direction).as_ref());
    Sort::parse(DocRef::stored(&sort.finish()))
}
