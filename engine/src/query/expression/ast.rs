//! The parsed form of an expression, and its evaluation.

use cladedb_index::key::Collation;
use cladedb_index::{
    DocBuilder, DocRef, Elements, NodeProperty, Path, Result, TypeOrder, Value, ValueRef,
};
use smallvec::SmallVec;

use super::collation::call_with_collation;
use super::computed::Computed;
use super::functions::{Function, collect_array};
use crate::query::element_order::ElementOrder;
use crate::query::json_schema::JsonSchema;
use crate::query::operand::{
    array_operand, is_nullish, is_truthy, make_invalid_argument, make_operand_error,
};
use crate::query::output::check_size;
use crate::query::path_trie::array_position;
use crate::query::timestamp;

/// Variables whose values are known when an expression is parsed. A later one hides an earlier.
pub(crate) type Bindings<'a> = &'a [(String, Option<Value>)];

/// A name that no variable can have. Among [`Bindings`], it marks a parse that only validates a
/// pipeline, before its variables have values.
pub(in crate::query) const UNBOUND_MARKER: &str = ".";

/// What a `$meta` computes.
#[derive(Clone, Debug)]
pub(crate) enum MetaProperty {
    Node(NodeProperty),
    TextScore,
}

/// Computes a `$meta` value for the current document.
pub(crate) type MetaSource<'a> = &'a dyn Fn(&MetaProperty) -> Result<Value>;

/// The [`MetaSource`] of a document that does not come from an index.
pub(crate) fn no_meta(meta: &MetaProperty) -> Result<Value> {
    Err(make_invalid_argument(match meta {
        MetaProperty::Node(_) => {
            "$meta applies only to documents as they come from a collection with a tree index"
        }
        MetaProperty::TextScore => {
            "$meta \"textScore\" applies only to documents as they come from a $text filter"
        }
    }))
}

#[derive(Clone, Debug)]
pub(crate) enum Expression {
    /// `None` is a missing value, as `$$REMOVE` is.
    Constant(Option<Value>),
    Root,
    Field(Path),
    /// The variable that has this many others declared after it and still in scope.
    Variable(usize),
    /// A path into the value of a variable.
    Inside(Box<Expression>, Path),
    Document(Vec<(String, Expression)>),
    Array(Vec<Expression>),
    Meta(MetaProperty),
    And(Vec<Expression>),
    Or(Vec<Expression>),
    IfNull(Vec<Expression>),
    /// If, then, else.
    Cond(Box<[Expression; 3]>),
    /// The input, and what each element becomes.
    Map(Box<[Expression; 2]>),
    /// The input, the test of each element, and the limit.
    Filter(Box<[Expression; 3]>),
    /// The input, the initial value, and the step.
    Reduce(Box<[Expression; 3]>),
    SortArray(Box<Expression>, ElementOrder, Option<Collation>),
    /// The values of the variables, and the body.
    Let(Vec<Expression>, Box<Expression>),
    /// Each case with its result, and the default.
    Switch(Vec<[Expression; 2]>, Option<Box<Expression>>),
    /// The `_id` of a `$bucket`: its input, its ascending boundaries, and its default.
    Bucket(Box<(Expression, Vec<Value>, Option<Value>)>, Option<Collation>),
    /// Whether the current document satisfies a `$jsonSchema`.
    MatchesSchema(JsonSchema),
    Call(&'static Function, Vec<Expression>),
    /// A call of a function that compares strings, under a collation.
    CollatedCall(&'static Function, Vec<Expression>, Collation),
}

/// What an expression is evaluated against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    root: DocRef<'a>,
    meta: MetaSource<'a>,
    /// The variables of the innermost scope, and the context outside it.
    scope: Option<(&'a [Computed<'a>], &'a Context<'a>)>,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(root: DocRef<'a>) -> Self {
        Self::with_meta(root, &no_meta)
    }

    #[inline]
    pub(crate) fn with_meta(root: DocRef<'a>, meta: MetaSource<'a>) -> Self {
        Self { root, meta, scope: None }
    }

    fn bind(&'a self, variables: &'a [Computed<'a>]) -> Self {
        Self { scope: Some((variables, self)), ..*self }
    }
}

impl Expression {
    /// The value, if finding it takes no computing: that of a constant or a top-level field.
    #[inline]
    pub(crate) fn plain<'a>(&'a self, root: DocRef<'a>) -> Option<Option<ValueRef<'a>>> {
        match self {
            Self::Field(path) if !path.is_dotted() => Some(path.first_value(root)),
            Self::Constant(value) => Some(value.as_ref().map(Value::as_ref)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn evaluate<'a>(&'a self, context: &Context<'a>) -> Result<Computed<'a>> {
        self.plain(context.root).map_or_else(|| self.compute(context), |value| Ok(value.into()))
    }

    pub(in crate::query) fn is_true(&self, context: &Context<'_>) -> Result<bool> {
        Ok(is_truthy(self.evaluate(context)?.or_null()))
    }

    fn compute<'a>(&'a self, context: &Context<'a>) -> Result<Computed<'a>> {
        Ok(match self {
            Self::Constant(value) => value.as_ref().map(Value::as_ref).into(),
            Self::Root => Computed::from_document(context.root),
            Self::Field(path) => match path.first_value(context.root) {
                Some(value) => follow(value, path.parts().skip(1)),
                None => Computed::Missing,
            },
            Self::Variable(index) => {
                let scopes = std::iter::successors(context.scope, |it| it.1.scope);
                let mut variables = scopes.flat_map(|(variables, _)| variables.iter().rev());
                variables.nth(*index).and_then(Computed::get).into()
            }
            Self::Inside(outer, path) => {
                let outer = outer.evaluate(context)?;
                Computed::copied(follow(outer.or_null(), path.parts()).get())
            }
            Self::Document(fields) => {
                let mut document = DocBuilder::new();
                for (name, field) in fields {
                    if let Some(value) = field.evaluate(context)?.get() {
                        document.append(name, value);
                        check_size(document.size())?;
                    }
                }
                Computed::Owned(document.finish_value())
            }
            Self::Array(elements) => {
                let mut array = DocBuilder::new_array();
                for element in elements {
                    array.push(element.evaluate(context)?.or_null());
                    check_size(array.size())?;
                }
                Computed::Owned(array.finish_value())
            }
            Self::Meta(meta) => Computed::Owned((context.meta)(meta)?),
            Self::And(operands) | Self::Or(operands) => {
                let decisive = matches!(self, Self::Or(_));
                for operand in operands {
                    if operand.is_true(context)? == decisive {
                        return Ok(Computed::Borrowed(decisive.into()));
                    }
                }
                Computed::Borrowed((!decisive).into())
            }
            Self::IfNull(choices) => {
                let mut chosen = Computed::Missing;
                for choice in choices {
                    chosen = choice.evaluate(context)?;
                    if !is_nullish(chosen.or_null()) {
                        break;
                    }
                }
                chosen
            }
            Self::Cond(parts) => {
                parts[if parts[0].is_true(context)? { 1 } else { 2 }].evaluate(context)?
            }
            Self::Map(parts) => map_elements(parts, context)?,
            Self::Filter(parts) => filter_elements(parts, context)?,
            Self::Reduce(parts) => reduce_elements(parts, context)?,
            Self::SortArray(input, order, collation) => {
                compute_from_elements("$sortArray", input, context, |elements| {
                    let mut elements: Vec<_> = elements.collect();
                    order.sort(&mut elements, collation.as_ref());
                    collect_array(elements.into_iter())
                })?
            }
            Self::Let(values, body) => {
                let values =
                    values.iter().map(|it| it.evaluate(context)).collect::<Result<Vec<_>>>()?;
                Computed::copied(body.evaluate(&context.bind(&values))?.get())
            }
            Self::Switch(branches, default) => {
                for [case, result] in branches {
                    if case.is_true(context)? {
                        return result.evaluate(context);
                    }
                }
                let make_error =
                    || make_invalid_argument("no case of $switch is true, and it has no default");
                default.as_ref().ok_or_else(make_error)?.evaluate(context)?
            }
            Self::Bucket(parts, collation) => select_bucket(
                parts.0.evaluate(context)?.or_null(),
                &parts.1,
                &parts.2,
                collation.as_ref(),
            )?,
            Self::MatchesSchema(schema) => Computed::Borrowed(
                schema.validate(Computed::from_document(context.root).or_null()).is_ok().into(),
            ),
            Self::CollatedCall(function, arguments, collation) => {
                let arguments = arguments.iter().map(|argument| argument.evaluate(context));
                call_with_collation(function, &arguments.collect::<Result<Vec<_>>>()?, collation)?
            }
            Self::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| argument.evaluate(context));
                function.call(&arguments.collect::<Result<SmallVec<[_; 3]>>>()?)?
            }
        })
    }

    /// Whether this is a literal that is or contains a nine-digit timestamp.
    pub(super) fn has_timestamp_literal(&self) -> bool {
        match self {
            Self::Constant(Some(value)) => timestamp::contains_timestamp(value.as_ref()),
            Self::Array(elements) => elements.iter().any(Self::has_timestamp_literal),
            Self::Document(fields) => fields.iter().any(|(_, it)| it.has_timestamp_literal()),
            _ => false,
        }
    }

    /// Visits equalities that, read as a filter, hold wherever this expression is true.
    pub(in crate::query) fn for_each_implied_equality(
        &self,
        visit: &mut impl FnMut(&Path, &Value),
    ) {
        match self {
            Self::And(operands) => {
                operands.iter().for_each(|it| it.for_each_implied_equality(visit))
            }
            Self::Call(function, arguments) | Self::CollatedCall(function, arguments, _)
                if function.name == "$eq" =>
            {
                if let [Self::Field(path), Self::Constant(Some(value))]
                | [Self::Constant(Some(value)), Self::Field(path)] = &arguments[..]
                    && !matches!(value.as_ref().bracket(), TypeOrder::Array | TypeOrder::Undefined)
                    && path.parts().all(|part| array_position(part).is_none())
                {
                    visit(path, value);
                }
            }
            _ => {}
        }
    }
}

/// Returns null for a null or missing `input`, and otherwise the result of `compute` on its elements.
fn compute_from_elements(
    operator: &str,
    input: &Expression,
    context: &Context<'_>,
    compute: impl FnOnce(Elements<'_>) -> Result<Computed<'static>>,
) -> Result<Computed<'static>> {
    let input = input.evaluate(context)?;
    if is_nullish(input.or_null()) {
        return Ok(Computed::Borrowed(ValueRef::NULL));
    }
    compute(array_operand(operator, input.or_null())?)
}

fn map_elements(
    [input, body]: &[Expression; 2],
    context: &Context<'_>,
) -> Result<Computed<'static>> {
    compute_from_elements("$map", input, context, |elements| {
        let mut array = DocBuilder::new_array();
        for element in elements {
            array.push(body.evaluate(&context.bind(&[Computed::Borrowed(element)]))?.or_null());
            check_size(array.size())?;
        }
        Ok(Computed::Owned(array.finish_value()))
    })
}

fn filter_elements(
    [input, condition, limit]: &[Expression; 3],
    context: &Context<'_>,
) -> Result<Computed<'static>> {
    let mut remaining_count = match limit.evaluate(context)?.or_null() {
        limit if is_nullish(limit) => i64::MAX,
        limit => (limit.as_whole().filter(|limit| *limit > 0))
            .ok_or_else(|| make_operand_error("$filter", "a positive whole limit", limit))?,
    };
    compute_from_elements("$filter", input, context, |mut elements| {
        let mut array = DocBuilder::new_array();
        while remaining_count > 0
            && let Some(element) = elements.next()
        {
            if condition.is_true(&context.bind(&[Computed::Borrowed(element)]))? {
                array.push(element);
                remaining_count -= 1;
            }
        }
        Ok(Computed::Owned(array.finish_value()))
    })
}

fn reduce_elements(
    [input, initial, body]: &[Expression; 3],
    context: &Context<'_>,
) -> Result<Computed<'static>> {
    compute_from_elements("$reduce", input, context, |elements| {
        let mut result = Computed::copied(initial.evaluate(context)?.get());
        for element in elements {
            let variables = [result, Computed::Borrowed(element)];
            result = Computed::copied(body.evaluate(&context.bind(&variables))?.get());
            // Each step can nest the result deeper, and recursion over values relies on the limit.
            if let Some(value) =
                result.get().filter(|it| it.is_array() || it.as_document().is_some())
            {
                DocRef::validate_wrapped(value.payload())?;
            }
        }
        Ok(result)
    })
}

fn select_bucket<'a>(
    value: ValueRef<'_>,
    boundaries: &'a [Value],
    default: &'a Option<Value>,
    collation: Option<&Collation>,
) -> Result<Computed<'a>> {
    let upper_index = boundaries.partition_point(|boundary| {
        Collation::compare_with(collation, boundary.as_ref(), value).is_le()
    });
    let is_inside = (1..boundaries.len()).contains(&upper_index);
    let id = if is_inside { boundaries.get(upper_index - 1) } else { default.as_ref() };
    id.map(|id| Computed::Borrowed(id.as_ref())).ok_or_else(|| {
        make_operand_error("$bucket without a default", "values within its boundaries", value)
    })
}

/// Follows a path as expressions do: an array on the way becomes the array of what the rest of
/// the path finds in its documents.
fn follow<'a, 'p>(
    mut value: ValueRef<'a>,
    mut parts: impl Iterator<Item = &'p [u8]> + Clone,
) -> Computed<'a> {
    loop {
        let rest = parts.clone();
        let Some(part) = parts.next() else { return Computed::Borrowed(value) };
        if let Some(elements) = value.as_array() {
            let mut array = DocBuilder::new_array();
            for element in elements.filter(|element| element.as_document().is_some()) {
                if let Some(found) = follow(element, rest.clone()).get() {
                    array.push(found);
                }
            }
            return Computed::Owned(array.finish_value());
        }
        match value.as_document().and_then(|document| document.get(part)) {
            Some(inner) => value = inner,
            None => return Computed::Missing,
        }
    }
}
