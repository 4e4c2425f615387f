//! Turns a filter document into clauses.

use bson::spec::ElementType;
use cladedb_index::offer::{Comparison, MAX_CONDITIONS};
use cladedb_index::{DocRef, Path, Result, TraversalDirection, Value, ValueRef};
use smallvec::SmallVec;

use super::ast::{Conjunct, FieldPredicate, Filter, NO_HIERARCHY, SegmentSpec, TraversalSpec};
use super::glob::parse_glob;
use super::operand::{for_each_start, parse_scope};
use super::text::parse_text;
use crate::query::expression::{Bindings, Expression, get_bound_collation};
use crate::query::json_schema::JsonSchema;
use crate::query::operand::{
    TYPE_NAMES, array_operand, count_operand, document_operand, increment_depth, is_truthy,
    leading_operator, make_invalid_argument, make_operand_error, name_text, one_or_many,
    string_operand,
};
use crate::query::regex::Regex;
use crate::query::timestamp;

const REACH_OPERATORS: &[&str] = &["$descendantOf", "$subtreeOf", "$ancestorOf"];
const SEGMENT_OPERATORS: &[&str] = &["$under", "$above"];

/// Each compiled regex can take megabytes.
const MAX_REGEXES: usize = 128;

#[inline(always)]
pub(super) fn filter(filter: DocRef<'_>, bindings: Bindings<'_>) -> Result<Filter> {
    let mut parser =
        FilterParser { bindings, traversals: Vec::new(), regexes: 0, in_element: false };
    let clauses = parser.clauses(filter, 0)?;
    Ok(Filter { clauses, traversals: parser.traversals })
}

/// Whether a document that starts with this name tests one value, rather than being a filter or
/// a literal.
pub(in crate::query) fn is_field_operator(name: &[u8]) -> bool {
    const OTHERS: [&[u8]; 10] = [
        b"$and",
        b"$or",
        b"$nor",
        b"$expr",
        b"$text",
        b"$jsonSchema",
        b"$comment",
        b"$ref",
        b"$id",
        b"$db",
    ];
    name.starts_with(b"$") && !OTHERS.contains(&name)
}

struct FilterParser<'a> {
    bindings: Bindings<'a>,
    traversals: Vec<TraversalSpec>,
    regexes: usize,
    in_element: bool,
}

impl FilterParser<'_> {
    fn clauses(&mut self, filter: DocRef<'_>, depth: usize) -> Result<Vec<Conjunct>> {
        let (mut out, depth) = (Vec::with_capacity(2), increment_depth(depth)?);
        for (name, operand) in filter {
            let name = name_text(name)?;
            if name.starts_with('$') && !matches!(name, "$ref" | "$id" | "$db") {
                self.logical(name, operand, depth, &mut out)?;
                continue;
            }
            let path = Path::parse_any(name)?;
            match operators_in(operand) {
                Some(operators) => self.operators(&path, operators, depth, &mut out)?,
                None => out.push(Conjunct::Field(path, self.literal(operand)?)),
            }
        }
        Ok(out)
    }

    fn logical(
        &mut self,
        name: &str,
        operand: ValueRef<'_>,
        depth: usize,
        out: &mut Vec<Conjunct>,
    ) -> Result<()> {
        match name {
            "$and" | "$or" | "$nor" => {
                let branches = array_operand(name, operand)?
                    .map(|branch| self.clauses(document_operand(name, branch)?, depth))
                    .collect::<Result<Vec<_>>>()?;
                match (name, branches.len()) {
                    (_, 0) => return Err(make_operand_error(name, "at least one filter", operand)),
                    ("$nor", _) => out.extend(branches.into_iter().map(Conjunct::Not)),
                    ("$or", 2..) => out.push(Conjunct::Or(branches)),
                    _ => out.extend(branches.into_iter().flatten()),
                }
            }
            "$expr" | "$text" | "$jsonSchema" if self.in_element => {
                return Err(make_invalid_argument(format!("{name} cannot be inside $elemMatch")));
            }
            "$text" if self.traversals.iter().any(|spec| spec.text_options.is_some()) => {
                return Err(make_invalid_argument("a filter can have only one $text"));
            }
            "$text" => {
                out.push(Conjunct::Field(
                    Path::id(),
                    FieldPredicate::Reached(self.traversals.len()),
                ));
                self.traversals.push(parse_text(operand)?);
            }
            "$jsonSchema" => {
                let schema = JsonSchema::parse(operand, &mut self.regexes)?;
                out.push(Conjunct::Expr(Box::new(Expression::MatchesSchema(schema))));
            }
            "$expr" => {
                let expression = Expression::parse(operand, self.bindings)?;
                // These add nothing to the meaning, but an index can serve them.
                expression.for_each_implied_equality(&mut |path, value| {
                    out.push(Conjunct::Field(
                        path.clone(),
                        FieldPredicate::from_equality(value.clone()),
                    ));
                });
                out.push(Conjunct::Expr(Box::new(expression)));
            }
            "$comment" => {}
            _ => {
                return Err(make_invalid_argument(format!(
                    "unknown top-level filter operator {name}"
                )));
            }
        }
        Ok(())
    }

    /// What a value means where no operator precedes it.
    #[inline(always)]
    fn literal(&mut self, value: ValueRef<'_>) -> Result<FieldPredicate> {
        match value.as_regex() {
            Some((pattern, options)) => self.regex(pattern, options),
            None => Ok(FieldPredicate::from_equality(comparable("equality", value)?)),
        }
    }

    fn regex(&mut self, pattern: &str, options: &str) -> Result<FieldPredicate> {
        let regex = Regex::new(pattern, options)?;
        self.regexes += usize::from(regex.is_compiled());
        if self.regexes > MAX_REGEXES {
            let message =
                format!("a filter can have at most {MAX_REGEXES} regexes that are not plain text");
            return Err(cladedb_index::Error::LimitExceeded(message));
        }
        Ok(FieldPredicate::Regex(Box::new(regex)))
    }

    fn operators(
        &mut self,
        path: &Path,
        operators: DocRef<'_>,
        depth: usize,
        out: &mut Vec<Conjunct>,
    ) -> Result<()> {
        let depth = increment_depth(depth)?;
        for (name, operand) in operators {
            match name_text(name)? {
                "$elemMatch" => {
                    out.push(Conjunct::Field(path.clone(), self.element(operand, depth)?))
                }
                "$not" => out.push(Conjunct::Not(self.negated(path, operand, depth)?)),
                "$all" => self.all(path, operand, depth, out)?,
                name => self.parse_leaf_operator(path, name, operand, operators, out)?,
            }
        }
        Ok(())
    }

    /// Parses an operator that contains no filter. It is a separate function so that its large
    /// stack frame is not repeated at each level of nesting.
    fn parse_leaf_operator(
        &mut self,
        path: &Path,
        name: &str,
        operand: ValueRef<'_>,
        operators: DocRef<'_>,
        out: &mut Vec<Conjunct>,
    ) -> Result<()> {
        let field = |test| Conjunct::Field(path.clone(), test);
        let not = |clause| Conjunct::Not(vec![clause]);
        let mut compares = |comparison| {
            let operand = comparable(name, no_regex(name, operand)?)?;
            if !timestamp::contains_timestamp(operand.as_ref()) {
                return Ok(field(FieldPredicate::Compares(comparison, operand)));
            }
            if timestamp::is_text_comparison_exact(comparison, operand.as_ref()) {
                return Ok(field(FieldPredicate::from_timestamp_bound(
                    comparison,
                    operand.clone(),
                    &operand,
                )));
            }
            // An index serves the wider text range. The exact test comes last, so that it
            // decides the positional `$`.
            let bound = timestamp::widen_bound(comparison, operand.as_ref());
            out.push(field(FieldPredicate::from_timestamp_bound(comparison, bound, &operand)));
            Ok(field(FieldPredicate::Timestamp(Some(comparison), operand)))
        };
        let equals = |operand| Ok(field(FieldPredicate::from_equality(comparable(name, operand)?)));
        let bindings = self.bindings;
        let clause: Result<Conjunct> = match name {
            "$eq" => equals(operand),
            "$ne" => equals(no_regex(name, operand)?).map(not),
            "$lt" => compares(Comparison::Less),
            "$lte" => compares(Comparison::AtMost),
            "$gt" => compares(Comparison::Greater),
            "$gte" => compares(Comparison::AtLeast),
            "$in" => self.one_of(path, name, operand),
            "$nin" => self.one_of(path, name, operand).map(not),
            "$exists" if is_truthy(operand) => Ok(field(FieldPredicate::Exists)),
            "$exists" => Ok(not(field(FieldPredicate::Exists))),
            "$size" => Ok(field(FieldPredicate::Size(count_operand(name, operand)?))),
            "$type" => types(operand).map(field),
            "$mod" => modulo(operand).map(field),
            "$regex" => self.regex_operator(operand, operators.get("$options")).map(field),
            "$under" => {
                Ok(field(FieldPredicate::Under(segments(name, operand, operators, bindings)?)))
            }
            "$above" => {
                Ok(field(FieldPredicate::Above(segments(name, operand, operators, bindings)?)))
            }
            "$descendantOf" | "$subtreeOf" | "$ancestorOf" => {
                self.traversals.push(reach(name, operand, operators, bindings)?);
                Ok(field(FieldPredicate::Reached(self.traversals.len() - 1)))
            }
            "$glob" => {
                self.traversals.push(parse_glob(operand, operators, bindings)?);
                Ok(field(FieldPredicate::Reached(self.traversals.len() - 1)))
            }
            _ => return check_option(name, operators),
        };
        out.push(clause?);
        Ok(())
    }

    fn one_of(&mut self, path: &Path, name: &str, operand: ValueRef<'_>) -> Result<Conjunct> {
        let (mut values, mut branches) = (Vec::new(), Vec::new());
        for value in array_operand(name, operand)? {
            if operators_in(value).is_some() {
                return Err(make_operand_error(name, "values without operators", value));
            }
            match self.literal(value)? {
                FieldPredicate::Equals(value) => values.push(value),
                FieldPredicate::In(representations) => values.extend(representations),
                test => branches.push(vec![Conjunct::Field(path.clone(), test)]),
            }
        }
        let values = Conjunct::Field(path.clone(), FieldPredicate::one_of(values));
        if branches.is_empty() {
            return Ok(values);
        }
        branches.push(vec![values]);
        Ok(Conjunct::Or(branches))
    }

    fn all(
        &mut self,
        path: &Path,
        operand: ValueRef<'_>,
        depth: usize,
        out: &mut Vec<Conjunct>,
    ) -> Result<()> {
        let (mut has_element_tests, mut later_values) = (None, Vec::new());
        for (position, value) in array_operand("$all", operand)?.enumerate() {
            let operators = operators_in(value);
            let element = operators.and_then(|operators| operators.get("$elemMatch"));
            if operators.is_some() != element.is_some()
                || *has_element_tests.get_or_insert(element.is_some()) != element.is_some()
            {
                return Err(make_operand_error(
                    "$all",
                    "only values or only $elemMatch tests",
                    operand,
                ));
            }
            let test = match element {
                Some(element) => self.element(element, depth)?,
                None => self.literal(value)?,
            };
            match test {
                FieldPredicate::Equals(value) if position >= MAX_CONDITIONS => {
                    later_values.push(value)
                }
                test => out.push(Conjunct::Field(path.clone(), test)),
            }
        }
        // The last value stays a conjunct of its own, because it decides the positional `$`.
        if let Some(last) = later_values.pop() {
            later_values.sort();
            later_values.dedup();
            out.push(Conjunct::ContainsAll(path.clone(), later_values));
            out.push(Conjunct::Field(path.clone(), FieldPredicate::Equals(last)));
        }
        if has_element_tests.is_none() {
            out.push(Conjunct::Field(path.clone(), FieldPredicate::In(Vec::new())));
        }
        Ok(())
    }

    fn regex_operator(
        &mut self,
        regex: ValueRef<'_>,
        options: Option<ValueRef<'_>>,
    ) -> Result<FieldPredicate> {
        let options = options.map_or(Ok(""), |options| string_operand("$options", options))?;
        match regex.as_regex() {
            Some((pattern, "")) => self.regex(pattern, options),
            Some((pattern, own)) if options.is_empty() => self.regex(pattern, own),
            Some(_) => Err(make_invalid_argument("options are given in both $regex and $options")),
            None => self.regex(string_operand("$regex", regex)?, options),
        }
    }

    fn element(&mut self, operand: ValueRef<'_>, depth: usize) -> Result<FieldPredicate> {
        let filter = document_operand("$elemMatch", operand)?;
        let was_in_element = std::mem::replace(&mut self.in_element, true);
        let test = if leading_operator(filter).is_some_and(is_field_operator) {
            let mut clauses = Vec::new();
            self.operators(&Path::parse_any("")?, filter, depth, &mut clauses)?;
            FieldPredicate::ElementValue(clauses)
        } else {
            FieldPredicate::ElementFields(self.clauses(filter, depth)?)
        };
        self.in_element = was_in_element;
        Ok(test)
    }

    fn negated(
        &mut self,
        path: &Path,
        operand: ValueRef<'_>,
        depth: usize,
    ) -> Result<Vec<Conjunct>> {
        if let Some((pattern, options)) = operand.as_regex() {
            return Ok(vec![Conjunct::Field(path.clone(), self.regex(pattern, options)?)]);
        }
        let operators = operators_in(operand);
        let operators =
            operators.ok_or_else(|| make_operand_error("$not", "a regex or operators", operand))?;
        let mut clauses = Vec::new();
        self.operators(path, operators, depth, &mut clauses)?;
        Ok(clauses)
    }
}

/// The value as a document of operators, unless it is a literal. A DBRef is a literal.
#[inline(always)]
pub(super) fn operators_in(value: ValueRef<'_>) -> Option<DocRef<'_>> {
    let document = value.as_document()?;
    (!matches!(leading_operator(document)?, b"$ref" | b"$id" | b"$db")).then_some(document)
}

#[inline(always)]
fn comparable(operator: &str, operand: ValueRef<'_>) -> Result<Value> {
    if operand.element_type() == ElementType::Undefined {
        return Err(make_invalid_argument(format!("{operator} cannot compare with undefined")));
    }
    Ok(operand.into())
}

#[inline(always)]
fn no_regex<'a>(operator: &str, operand: ValueRef<'a>) -> Result<ValueRef<'a>> {
    match operand.as_regex() {
        Some(_) => Err(make_invalid_argument(format!("{operator} cannot take a regex"))),
        None => Ok(operand),
    }
}

/// Refuses a name unless it is an option of an operator beside it.
fn check_option(name: &str, operators: DocRef<'_>) -> Result<()> {
    let owners: &[&[&str]] = match name {
        "$options" => &[&["$regex"]],
        "$separator" => &[SEGMENT_OPERATORS],
        "$field" | "$start" => &[&["$glob"]],
        "$from" | "$index" => &[REACH_OPERATORS, &["$glob"]],
        "$scope" => &[REACH_OPERATORS],
        "$minDepth" | "$maxDepth" => &[REACH_OPERATORS, SEGMENT_OPERATORS],
        _ => return Err(make_invalid_argument(format!("unknown filter operator {name}"))),
    };
    if owners.iter().copied().flatten().any(|owner| operators.get(owner).is_some()) {
        return Ok(());
    }
    Err(make_invalid_argument(format!("{name} needs {} beside it", owners.concat().join(" or "))))
}

fn types(operand: ValueRef<'_>) -> Result<FieldPredicate> {
    use ElementType::{Decimal128, Double, Int32, Int64};
    let mut tags = Vec::new();
    for expected in one_or_many(operand) {
        if expected.as_str() == Some("number") {
            tags.extend([Int32, Int64, Double, Decimal128].map(|number| number as u8));
            continue;
        }
        // MinKey is type 255 in BSON and -1 in queries.
        let is_wanted = |&&(name, tag): &&(&str, u8)| {
            expected.as_str() == Some(name) || expected.as_whole() == Some((tag as i8).into())
        };
        let known = TYPE_NAMES.iter().find(is_wanted);
        tags.push(
            known
                .ok_or_else(|| {
                    make_operand_error("$type", "the name or number of a type", expected)
                })?
                .1,
        );
    }
    if tags.is_empty() {
        return Err(make_operand_error("$type", "at least one type", operand));
    }
    Ok(FieldPredicate::Type(tags))
}

fn modulo(operand: ValueRef<'_>) -> Result<FieldPredicate> {
    let numbers: Vec<_> = array_operand("$mod", operand)?.map(ValueRef::as_truncated).collect();
    match numbers[..] {
        [Some(divisor), Some(remainder)] if divisor != 0 => {
            Ok(FieldPredicate::Mod { divisor, remainder })
        }
        _ => Err(make_operand_error("$mod", "a divisor other than 0 and a remainder", operand)),
    }
}

fn depth_option(operators: DocRef<'_>, name: &str, default: u32) -> Result<u32> {
    let Some(depth) = operators.get(name) else { return Ok(default) };
    Ok(count_operand(name, depth)?.try_into().unwrap_or(u32::MAX))
}

fn string_option(operators: DocRef<'_>, name: &str) -> Result<Option<String>> {
    operators.get(name).map(|value| Ok(string_operand(name, value)?.to_owned())).transpose()
}

#[inline(always)]
fn reach(
    name: &str,
    operand: ValueRef<'_>,
    operators: DocRef<'_>,
    bindings: Bindings<'_>,
) -> Result<TraversalSpec> {
    let mut spec = TraversalSpec {
        starts: SmallVec::new(),
        toward: if name == "$ancestorOf" {
            TraversalDirection::Ancestors
        } else {
            TraversalDirection::Descendants
        },
        min_depth: u32::from(name != "$subtreeOf"),
        max_depth: u32::MAX,
        from: None,
        index: None,
        scope: None,
        glob: None,
        text_options: None,
    };
    for_each_start(name, operand, bindings, |id| {
        if operators_in(id).is_some() {
            return Err(make_operand_error(name, "an id, an array of ids or {\"$expr\": ...}", id));
        }
        if timestamp::contains_timestamp(id)
            && let Some(representations) = timestamp::list_representations(id)
        {
            spec.starts.extend(representations);
        } else {
            spec.starts.push(no_regex(name, id)?.into());
        }
        Ok(())
    })?;
    if operators.iter().nth(1).is_some() {
        spec.min_depth = depth_option(operators, "$minDepth", spec.min_depth)?;
        spec.max_depth = depth_option(operators, "$maxDepth", spec.max_depth)?;
        spec.from = string_option(operators, "$from")?;
        spec.index = string_option(operators, "$index")?;
        spec.scope = operators.get("$scope").map(|it| parse_scope(it, bindings)).transpose()?;
    }
    Ok(spec)
}

fn segments(
    name: &str,
    operand: ValueRef<'_>,
    operators: DocRef<'_>,
    bindings: Bindings<'_>,
) -> Result<Box<SegmentSpec>> {
    let separator = string_option(operators, "$separator")?.unwrap_or_else(|| "/".into());
    if separator.is_empty() {
        return Err(make_invalid_argument("$separator cannot be empty"));
    }
    let mut starts = Vec::new();
    for_each_start(name, operand, bindings, |start| {
        string_operand(name, start).map(|start| starts.push(start.to_owned()))
    })?;
    Ok(Box::new(SegmentSpec {
        starts,
        separator,
        min_depth: depth_option(operators, "$minDepth", 1)?,
        max_depth: depth_option(operators, "$maxDepth", u32::MAX)?,
    }))
}

impl Filter {
    #[inline(always)]
    pub(crate) fn parse(filter: DocRef<'_>) -> Result<Self> {
        Self::parse_with(filter, &[])
    }

    /// Parses a filter whose `$expr` can use variables.
    #[inline(always)]
    pub(in crate::query) fn parse_with(filter: DocRef<'_>, bindings: Bindings<'_>) -> Result<Self> {
        Ok(self::filter(filter, bindings)?.with_collation(get_bound_collation(bindings)?.as_ref()))
    }

    /// Parses a filter that looks at nothing but the document that it tests.
    pub(in crate::query) fn parse_pure(filter: DocRef<'_>) -> Result<Self> {
        let filter = Self::parse(filter)?;
        if filter.traversals.is_empty() {
            Ok(filter)
        } else {
            Err(make_invalid_argument(NO_HIERARCHY))
        }
    }
}
