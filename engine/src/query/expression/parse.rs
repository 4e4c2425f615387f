//! Turns a BSON value into an expression.

use cladedb_index::{DocRef, Error, ItemSpec, NodeProperty, OptionReader, Path, Result, ValueRef};

use super::ast::{Bindings, Expression, MetaProperty};
use super::collation::{get_bound_collation, uses_collation};
use super::functions::{ABSENT_OPTION, Function, find_function, find_timestamp_variant};
use crate::query::element_order::ElementOrder;
use crate::query::operand::{
    array_operand, document_operand, increment_depth, is_text_score, leading_operator,
    make_invalid_argument, make_operand_error, name_text, options, required, string_operand,
};

/// Parses expressions, and notes what they need.
pub(in crate::query) struct ExpressionParser<'a> {
    pub bindings: Bindings<'a>,
    /// The variables in scope, innermost last.
    variables: Vec<String>,
    pub uses_meta: bool,
    /// Whether a `$meta` needs a tree index.
    pub uses_tree: bool,
    /// Whether an expression reads the current document.
    pub uses_document: bool,
}

impl Expression {
    pub(in crate::query) fn parse(value: ValueRef<'_>, bindings: Bindings<'_>) -> Result<Self> {
        ExpressionParser::new(bindings).expression(value, 0)
    }
}

impl<'a> ExpressionParser<'a> {
    pub fn new(bindings: Bindings<'a>) -> Self {
        Self {
            bindings,
            variables: Vec::new(),
            uses_meta: false,
            uses_tree: false,
            uses_document: false,
        }
    }

    pub fn expression(&mut self, value: ValueRef<'_>, depth: usize) -> Result<Expression> {
        if let Some(reference) = value.as_str().and_then(|text| text.strip_prefix('$')) {
            return match reference.strip_prefix('$') {
                Some(variable) => self.variable(variable),
                None => {
                    self.uses_document = true;
                    Ok(Expression::Field(Path::parse(reference)?))
                }
            };
        }
        if value.is_array() {
            return Ok(Expression::Array(self.list(value, increment_depth(depth)?)?));
        }
        match value.as_document() {
            Some(document) => self.document(document, increment_depth(depth)?),
            None => Ok(Expression::Constant(Some(value.into()))),
        }
    }

    fn variable(&mut self, reference: &str) -> Result<Expression> {
        let (name, path) = match reference.split_once('.') {
            Some((name, path)) => (name, Some(Path::parse(path)?)),
            None => (reference, None),
        };
        let local = self.variables.iter().rev().position(|known| known == name);
        let bound = self.bindings.iter().rfind(|(known, _)| known == name);
        let variable = match (name, local, bound) {
            ("ROOT" | "CURRENT", ..) => {
                self.uses_document = true;
                return Ok(path.map_or(Expression::Root, Expression::Field));
            }
            ("REMOVE", ..) => Expression::Constant(None),
            (_, Some(levels), _) => Expression::Variable(levels),
            (_, _, Some((_, value))) => Expression::Constant(value.clone()),
            _ => return Err(make_invalid_argument(format!("unknown variable $${name}"))),
        };
        Ok(match path {
            Some(path) => Expression::Inside(Box::new(variable), path),
            None => variable,
        })
    }

    /// The elements of an array, or any other value as the only one.
    fn list(&mut self, value: ValueRef<'_>, depth: usize) -> Result<Vec<Expression>> {
        match value.as_array() {
            Some(elements) => elements.map(|element| self.expression(element, depth)).collect(),
            None => Ok(vec![self.expression(value, depth)?]),
        }
    }

    fn document(&mut self, document: DocRef<'_>, depth: usize) -> Result<Expression> {
        if document.get("$meta").is_some() {
            self.uses_meta = true;
            if is_text_score(document.into()) {
                return Ok(Expression::Meta(MetaProperty::TextScore));
            }
            self.uses_tree = true;
            return meta(document).map(|it| Expression::Meta(MetaProperty::Node(it)));
        }
        if let (Some(name), Some(operand)) = (leading_operator(document), document.values().next())
        {
            let name = name_text(name)?;
            if document.iter().nth(1).is_some() {
                return Err(make_invalid_argument(format!(
                    "{name} must be the only field of its document"
                )));
            }
            return self.operator(name, operand, depth);
        }
        let field = |(name, value)| {
            Ok((plain_name(name_text(name)?)?.to_owned(), self.expression(value, depth)?))
        };
        Ok(Expression::Document(document.iter().map(field).collect::<Result<_>>()?))
    }

    fn operator(&mut self, name: &str, operand: ValueRef<'_>, depth: usize) -> Result<Expression> {
        let wrong_count =
            || make_invalid_argument(format!("{name} has the wrong number of arguments"));
        Ok(match name {
            "$literal" => Expression::Constant(Some(operand.into())),
            "$and" => Expression::And(self.list(operand, depth)?),
            "$or" => Expression::Or(self.list(operand, depth)?),
            "$ifNull" => match self.list(operand, depth)? {
                choices if choices.len() < 2 => return Err(wrong_count()),
                choices => Expression::IfNull(choices),
            },
            "$cond" => {
                let names = ["if", "then", "else"];
                let parts = match operand.as_document() {
                    Some(_) => (names.into_iter().zip(options(name, operand, names)?))
                        .map(|(part, value)| self.expression(required(name, part, value)?, depth))
                        .collect::<Result<_>>()?,
                    None => self.list(operand, depth)?,
                };
                Expression::Cond(parts.try_into().map_err(|_| wrong_count())?)
            }
            "$map" => {
                let [input, variable, body] = options(name, operand, ["input", "as", "in"])?;
                let input = self.expression(required(name, "input", input)?, depth)?;
                let body = required(name, "in", body)?;
                let body = self.parse_in_scope(&[parse_element_name(variable)?], body, depth)?;
                Expression::Map(Box::new([input, body]))
            }
            "$filter" => self.parse_filter(operand, depth)?,
            "$reduce" => {
                let [input, initial, body] =
                    options(name, operand, ["input", "initialValue", "in"])?;
                Expression::Reduce(Box::new([
                    self.expression(required(name, "input", input)?, depth)?,
                    self.expression(required(name, "initialValue", initial)?, depth)?,
                    self.parse_in_scope(&["value", "this"], required(name, "in", body)?, depth)?,
                ]))
            }
            "$sortArray" => {
                let [input, order] = options(name, operand, ["input", "sortBy"])?;
                Expression::SortArray(
                    Box::new(self.expression(required(name, "input", input)?, depth)?),
                    ElementOrder::parse("sortBy", required(name, "sortBy", order)?)?,
                    get_bound_collation(self.bindings)?,
                )
            }
            "$let" => self.parse_let(operand, depth)?,
            "$switch" => self.parse_switch(operand, depth)?,
            _ => {
                let function = find_function(name).ok_or_else(|| {
                    make_invalid_argument(format!("unknown expression operator {name}"))
                })?;
                let arguments = match function.options {
                    [] => self.list(operand, depth)?,
                    _ => self.parse_named_arguments(function, operand, depth)?,
                };
                if !function.arity.contains(&arguments.len()) {
                    return Err(wrong_count());
                }
                let by_time = find_timestamp_variant(name)
                    .filter(|_| arguments.iter().any(Expression::has_timestamp_literal));
                match get_bound_collation(self.bindings)? {
                    Some(collation) if by_time.is_none() && uses_collation(function) => {
                        Expression::CollatedCall(function, arguments, collation)
                    }
                    _ => Expression::Call(by_time.unwrap_or(function), arguments),
                }
            }
        })
    }

    /// Returns one argument for each of the function's options.
    fn parse_named_arguments(
        &mut self,
        function: &Function,
        operand: ValueRef<'_>,
        depth: usize,
    ) -> Result<Vec<Expression>> {
        // The functions that extract a part of a date also take the date alone.
        if function.options == ["date", "timezone"]
            && operand.as_document().is_none_or(|it| leading_operator(it).is_some())
        {
            let arguments = self.list(operand, depth)?;
            return Ok(if arguments.len() == 1 { arguments } else { Vec::new() });
        }
        let fields = document_operand(function.name, operand)?;
        OptionReader { subject: function.name, fields }.check_names(function.options, &[])?;
        let arguments =
            function.options.iter().enumerate().map(|(index, option)| match fields.get(option) {
                None if index >= *function.arity.start() => {
                    Ok(Expression::Constant(Some(ABSENT_OPTION.into())))
                }
                value => self.expression(required(function.name, option, value)?, depth),
            });
        arguments.collect()
    }

    fn parse_filter(&mut self, operand: ValueRef<'_>, depth: usize) -> Result<Expression> {
        const NAME: &str = "$filter";
        let [input, variable, condition, limit] =
            options(NAME, operand, ["input", "as", "cond", "limit"])?;
        let condition = required(NAME, "cond", condition)?;
        Ok(Expression::Filter(Box::new([
            self.expression(required(NAME, "input", input)?, depth)?,
            self.parse_in_scope(&[parse_element_name(variable)?], condition, depth)?,
            self.expression(limit.unwrap_or(ValueRef::NULL), depth)?,
        ])))
    }

    fn parse_let(&mut self, operand: ValueRef<'_>, depth: usize) -> Result<Expression> {
        let [variables, body] = options("$let", operand, ["vars", "in"])?;
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for (name, value) in document_operand("vars", required("$let", "vars", variables)?)? {
            names.push(variable_name(name_text(name)?)?);
            values.push(self.expression(value, depth)?);
        }
        let body = self.parse_in_scope(&names, required("$let", "in", body)?, depth)?;
        Ok(Expression::Let(values, Box::new(body)))
    }

    fn parse_switch(&mut self, operand: ValueRef<'_>, depth: usize) -> Result<Expression> {
        const NAME: &str = "$switch";
        let [branches, default] = options(NAME, operand, ["branches", "default"])?;
        let mut parsed = Vec::new();
        for branch in array_operand("branches", required(NAME, "branches", branches)?)? {
            let [case, result] = options("a branch of $switch", branch, ["case", "then"])?;
            parsed.push([
                self.expression(required(NAME, "case", case)?, depth)?,
                self.expression(required(NAME, "then", result)?, depth)?,
            ]);
        }
        if parsed.is_empty() {
            return Err(make_invalid_argument("$switch needs at least one branch"));
        }
        let default = default.map(|it| self.expression(it, depth).map(Box::new));
        Ok(Expression::Switch(parsed, default.transpose()?))
    }

    /// Parses `body` with the variables `names` in scope.
    fn parse_in_scope(
        &mut self,
        names: &[&str],
        body: ValueRef<'_>,
        depth: usize,
    ) -> Result<Expression> {
        /// A variable is found by a linear search.
        const MAX_VARIABLES: usize = 1000;
        let outer_count = self.variables.len();
        if outer_count + names.len() > MAX_VARIABLES {
            let message =
                format!("an expression can have at most {MAX_VARIABLES} variables in scope");
            return Err(Error::LimitExceeded(message));
        }
        self.variables.extend(names.iter().map(|name| (*name).to_owned()));
        let body = self.expression(body, depth);
        self.variables.truncate(outer_count);
        body
    }
}

/// Parses the option `as`.
fn parse_element_name(name: Option<ValueRef<'_>>) -> Result<&str> {
    variable_name(name.map_or(Ok("this"), |name| string_operand("as", name))?)
}

/// Checks the name of a field that is being made.
pub(in crate::query) fn plain_name(name: &str) -> Result<&str> {
    if name.is_empty() || name.starts_with('$') || name.contains(['.', '\0']) {
        return Err(make_invalid_argument(format!(
            "{name:?} is no field name: it is empty, or has a $ or a dot"
        )));
    }
    Ok(name)
}

pub(in crate::query) fn variable_name(name: &str) -> Result<&str> {
    let starts_well =
        name.starts_with(|first: char| first.is_ascii_lowercase() || !first.is_ascii());
    if starts_well && name.chars().all(|it| it.is_alphanumeric() || it == '_') {
        return Ok(name);
    }
    Err(make_invalid_argument(format!(
        "{name:?} is no variable name: use letters and digits, lower case first"
    )))
}

fn meta(document: DocRef<'_>) -> Result<NodeProperty> {
    let [kind, field, from, on] =
        options("$meta", document.into(), ["$meta", "field", "from", "on"])?;
    let kind = kind.unwrap_or(ValueRef::NULL);
    let field = field.map(|field| Path::parse(string_operand("field", field)?)).transpose()?;
    if from.or(on).is_some() || kind.as_str() == Some("itemCount") {
        if !matches!((kind.as_str(), &field), (Some("itemCount"), None) | (Some("rollup"), Some(_)))
        {
            let expected = "itemCount without a field, or rollup with one";
            return Err(make_operand_error("$meta over the items of a collection", expected, kind));
        }
        let collection = string_operand("from", required("$meta", "from", from)?)?.into();
        let reference = Path::parse(string_operand("on", required("$meta", "on", on)?)?)?;
        return Ok(NodeProperty::Items(Box::new(ItemSpec { collection, reference, field })));
    }
    Ok(match (string_operand("$meta", kind)?, field) {
        ("inherited", Some(field)) => NodeProperty::Inherited(field),
        ("ancestors", field) => NodeProperty::Ancestors(field),
        ("children", field) => NodeProperty::Children(field),
        ("rollup", Some(field)) => NodeProperty::Rollup(field),
        (name @ ("rollup" | "inherited"), None) => {
            return Err(make_invalid_argument(format!(
                "$meta {name:?} needs the option \"field\""
            )));
        }
        ("depth", None) => NodeProperty::Depth,
        ("path", None) => NodeProperty::Path,
        ("left", None) => NodeProperty::Left,
        ("right", None) => NodeProperty::Right,
        ("descendantCount", None) => NodeProperty::DescendantCount,
        (_, Some(_)) => {
            return Err(make_operand_error(
                "$meta with a field",
                "ancestors, children, inherited or rollup",
                kind,
            ));
        }
        _ => {
            let known = "textScore, depth, ancestors, children, path, left, right, descendantCount, inherited, itemCount or rollup";
            return Err(make_operand_error("$meta", known, kind));
        }
    })
}
