//! Splits a filter document into its shape and its parameters, and binds parameters to a [`Filter`].
//!
//! A parameter is an operand that the parser copies into exactly one predicate. Every other byte of
//! the document is part of the shape, so an operator that this module does not know is still cached
//! correctly. [`Filter::accepts_parameters`] verifies the correspondence once for each shape.

use std::mem::discriminant;

use bson::spec::ElementType;
use cladedb_index::key::Collation;
use cladedb_index::{DocRef, Path, Value, ValueRef};
use smallvec::SmallVec;

use super::ast::{Conjunct, FieldPredicate, Filter, TraversalSpec};
use super::parse::{is_field_operator, operators_in};
use crate::query::expression::Expression;
use crate::query::operand::leading_operator;
use crate::query::timestamp::contains_timestamp;

/// A filter that nests deeper is not cached.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ParameterKind {
    /// The operand of an equality or a comparison.
    Scalar,
    /// The array of `$in` or `$nin`.
    List,
    /// The single start of a hierarchy or path operator.
    Start,
}

/// An operand, with the path of its predicate.
#[derive(Clone, Copy)]
pub(crate) struct Parameter<'a> {
    kind: ParameterKind,
    path: &'a [u8],
    value: ValueRef<'a>,
}

/// The tags of a shape. The encoding is injective, so equal bytes mean equal shapes.
#[repr(u8)]
enum ShapeTag {
    Literal,
    Parameter,
    Begin,
    End,
}

/// Appends shapes to a buffer, and collects their parameters in document order.
pub(crate) struct ShapeWriter<'s, 'a> {
    shape: &'s mut Vec<u8>,
    pub parameters: SmallVec<[Parameter<'a>; 4]>,
}

impl<'s, 'a> ShapeWriter<'s, 'a> {
    #[inline]
    pub fn new(shape: &'s mut Vec<u8>) -> Self {
        Self { shape, parameters: SmallVec::new() }
    }

    /// Appends a value that is part of the shape, or its absence.
    #[inline]
    pub fn write_optional(&mut self, value: Option<ValueRef<'_>>) {
        match value {
            Some(value) => self.write_literal(b"", value),
            None => self.shape.push(ShapeTag::End as u8),
        }
    }

    /// Appends the shape of `filter`. Returns `None` if an operand can change the parsed structure,
    /// as a timestamp does, so that the filter must be parsed.
    pub fn write_filter(&mut self, filter: DocRef<'a>, depth: usize) -> Option<()> {
        for (name, operand) in filter {
            match (name, operators_in(operand)) {
                (b"$and" | b"$or" | b"$nor", _) => {
                    self.write_container(name, operand, depth)?;
                    for branch in operand.as_array()? {
                        self.write_filter(branch.as_document()?, depth + 1)?;
                    }
                    self.shape.push(ShapeTag::End as u8);
                }
                (b"$text", _) => {
                    self.write_container(name, operand, depth)?;
                    for (option, value) in operand.as_document()? {
                        match option {
                            b"$search" => {
                                self.write_parameter(option, ParameterKind::Start, b"_id", value)?
                            }
                            _ => self.write_literal(option, value),
                        }
                    }
                    self.shape.push(ShapeTag::End as u8);
                }
                ([b'$', ..], _) => self.write_literal(name, operand),
                (_, Some(operators)) => {
                    self.write_container(name, operand, depth)?;
                    self.write_operators(name, operators, depth + 1)?;
                }
                (_, None) if operand.as_regex().is_some() => self.write_literal(name, operand),
                (_, None) => self.write_parameter(name, ParameterKind::Scalar, name, operand)?,
            }
        }
        self.shape.push(ShapeTag::End as u8);
        Some(())
    }

    fn write_operators(
        &mut self,
        path: &'a [u8],
        operators: DocRef<'a>,
        depth: usize,
    ) -> Option<()> {
        for (name, operand) in operators {
            match name {
                b"$eq" | b"$ne" | b"$lt" | b"$lte" | b"$gt" | b"$gte" => {
                    self.write_parameter(name, ParameterKind::Scalar, path, operand)?;
                }
                b"$in" | b"$nin" => {
                    self.write_parameter(name, ParameterKind::List, path, operand)?
                }
                b"$descendantOf" | b"$subtreeOf" | b"$ancestorOf" | b"$under" | b"$above" => {
                    self.write_parameter(name, ParameterKind::Start, path, operand)?;
                }
                b"$all" => {
                    self.write_container(name, operand, depth)?;
                    for value in operand.as_array()? {
                        operators_in(value).is_none().then_some(())?;
                        self.write_parameter(b"", ParameterKind::Scalar, path, value)?;
                    }
                    self.shape.push(ShapeTag::End as u8);
                }
                b"$not" if let Some(negated) = operators_in(operand) => {
                    self.write_container(name, operand, depth)?;
                    self.write_operators(path, negated, depth + 1)?;
                }
                b"$elemMatch" if let Some(filter) = operand.as_document() => {
                    self.write_container(name, operand, depth)?;
                    if leading_operator(filter).is_some_and(is_field_operator) {
                        self.write_operators(b"", filter, depth + 1)?;
                    } else {
                        self.write_filter(filter, depth + 1)?;
                    }
                }
                _ => self.write_literal(name, operand),
            }
        }
        self.shape.push(ShapeTag::End as u8);
        Some(())
    }

    #[inline]
    fn write_header(&mut self, tag: ShapeTag, name: &[u8], value: ValueRef<'_>) {
        self.shape.extend_from_slice(&[tag as u8, value.element_type() as u8]);
        self.shape.extend_from_slice(name);
        self.shape.push(0);
    }

    fn write_container(&mut self, name: &[u8], value: ValueRef<'_>, depth: usize) -> Option<()> {
        (depth < MAX_DEPTH).then(|| self.write_header(ShapeTag::Begin, name, value))
    }

    /// A payload encodes its own length.
    #[inline]
    fn write_literal(&mut self, name: &[u8], value: ValueRef<'_>) {
        self.write_header(ShapeTag::Literal, name, value);
        self.shape.extend_from_slice(value.payload());
    }

    #[inline]
    fn write_parameter(
        &mut self,
        name: &[u8],
        kind: ParameterKind,
        path: &'a [u8],
        value: ValueRef<'a>,
    ) -> Option<()> {
        let is_bindable = match kind {
            ParameterKind::Scalar => is_plain_value(value),
            ParameterKind::List => {
                value.as_array()?.all(|it| is_plain_value(it) && operators_in(it).is_none())
            }
            ParameterKind::Start => {
                is_plain_value(value) && !value.is_array() && value.as_document().is_none()
            }
        };
        self.write_header(ShapeTag::Parameter, name, value);
        is_bindable.then(|| self.parameters.push(Parameter { kind, path, value }))
    }
}

/// Whether the parser accepts `value` unchanged.
#[inline]
fn is_plain_value(value: ValueRef<'_>) -> bool {
    !matches!(value.element_type(), ElementType::RegularExpression | ElementType::Undefined)
        && !contains_timestamp(value)
}

fn parse_list(list: ValueRef<'_>) -> FieldPredicate {
    FieldPredicate::one_of(list.as_array().into_iter().flatten().map(Value::from).collect())
}

/// The values that a predicate holds.
fn get_operands<'f>(predicate: &'f FieldPredicate, traversals: &'f [TraversalSpec]) -> &'f [Value] {
    match predicate {
        FieldPredicate::Equals(value) | FieldPredicate::Compares(_, value) => {
            std::slice::from_ref(value)
        }
        FieldPredicate::In(values) => values,
        FieldPredicate::Reached(number) => &traversals[*number].starts,
        _ => &[],
    }
}

/// Visits the predicates that can hold a parameter, in document order.
fn for_each_slot(conjuncts: &mut [Conjunct], visit: &mut impl FnMut(&Path, &mut FieldPredicate)) {
    use FieldPredicate::{
        Above, Collated, Compares, ElementFields, ElementValue, Equals, In, Reached, Under,
    };
    for conjunct in conjuncts {
        match conjunct {
            Conjunct::Field(
                path,
                predicate @ (Equals(_) | Compares(..) | In(_) | Collated(_) | Reached(_) | Under(_)
                | Above(_)),
            ) => visit(path, predicate),
            Conjunct::Field(_, ElementValue(inner) | ElementFields(inner))
            | Conjunct::Not(inner) => {
                for_each_slot(inner, visit);
            }
            Conjunct::Or(branches) => branches.iter_mut().for_each(|it| for_each_slot(it, visit)),
            _ => {}
        }
    }
}

impl Filter {
    /// Whether this filter, parsed from the document that `parameters` came from, holds each of them
    /// unchanged and in order. If so, other parameters of that shape can be bound to it.
    pub(crate) fn accepts_parameters(&mut self, parameters: &[Parameter<'_>]) -> bool {
        let (mut remaining, mut is_accepted) = (parameters.iter(), true);
        let traversals = &self.traversals;
        for_each_slot(&mut self.clauses, &mut |path, predicate| {
            is_accepted &= remaining.next().is_some_and(|&Parameter { kind, path: name, value }| {
                use FieldPredicate::{Above, Compares, Equals, In, Reached, Under};
                let operands = get_operands(predicate, traversals);
                path.as_bytes() == name
                    && match (kind, &*predicate) {
                        (ParameterKind::Scalar, Equals(_) | Compares(..))
                        | (ParameterKind::Start, Reached(_)) => {
                            matches!(operands, [operand] if operand.as_ref().is_identical(value))
                        }
                        (ParameterKind::List, Equals(_) | In(_)) => {
                            operands == get_operands(&parse_list(value), &[])
                        }
                        (ParameterKind::Start, Under(spec) | Above(spec)) => {
                            spec.starts.iter().map(String::as_str).eq(value.as_str())
                        }
                        _ => false,
                    }
            });
        });
        parameters.is_empty() || is_accepted && remaining.next().is_none()
    }

    /// Replaces the operands of a filter that [accepts](Self::accepts_parameters) parameters of this
    /// shape. Returns whether a predicate changed its variant, as an `$in` of one value does.
    #[inline]
    pub(crate) fn bind_parameters(&mut self, parameters: &[Parameter<'_>]) -> bool {
        let (mut remaining, mut has_variant_changed) = (parameters.iter(), false);
        let traversals = &mut self.traversals;
        for_each_slot(&mut self.clauses, &mut |_, predicate| {
            let Some(&Parameter { kind, value, .. }) = remaining.next() else { return };
            match predicate {
                _ if kind == ParameterKind::List => {
                    let previous = std::mem::replace(predicate, parse_list(value));
                    has_variant_changed |= discriminant(&previous) != discriminant(predicate);
                }
                FieldPredicate::Equals(operand) | FieldPredicate::Compares(_, operand) => {
                    *operand = value.into();
                }
                FieldPredicate::Reached(number) => traversals[*number].starts[0] = value.into(),
                FieldPredicate::Under(spec) | FieldPredicate::Above(spec) => {
                    value.as_str().unwrap_or_default().clone_into(&mut spec.starts[0]);
                }
                _ => {}
            }
        });
        has_variant_changed
    }

    /// Calls `edit` on this filter with `collation` removed, so that it sees the predicates that the
    /// parser built. Returns its result, and whether other predicates are collated than before.
    #[inline]
    pub(crate) fn edit_without_collation(
        &mut self,
        collation: Option<&Collation>,
        edit: impl FnOnce(&mut Self) -> bool,
    ) -> (bool, bool) {
        if collation.is_none() {
            return (edit(self), false);
        }
        let mut was_collated = SmallVec::<[bool; 8]>::new();
        for_each_slot(&mut self.clauses, &mut |_, predicate| {
            was_collated.push(matches!(predicate, FieldPredicate::Collated(_)));
            if let FieldPredicate::Collated(collated) = predicate {
                let mut operands = std::mem::take(&mut collated.operands);
                *predicate = match collated.comparison {
                    Some(comparison) => FieldPredicate::Compares(comparison, operands.remove(0)),
                    None => FieldPredicate::one_of(operands),
                };
            }
        });
        let result = edit(self);
        *self = std::mem::take(self).with_collation(collation);
        let (mut was_collated, mut has_changed) = (was_collated.into_iter(), false);
        for_each_slot(&mut self.clauses, &mut |_, predicate| {
            has_changed |=
                was_collated.next() != Some(matches!(predicate, FieldPredicate::Collated(_)));
        });
        (result, has_changed)
    }

    /// The number of regexes that hold a compiled program, each of which can take megabytes.
    pub(crate) fn count_compiled_regexes(&self) -> usize {
        count_compiled_regexes(&self.clauses)
    }
}

fn count_compiled_regexes(conjuncts: &[Conjunct]) -> usize {
    let count_in_conjunct = |conjunct: &Conjunct| match conjunct {
        Conjunct::Field(_, FieldPredicate::Regex(regex)) => usize::from(regex.is_compiled()),
        Conjunct::Field(
            _,
            FieldPredicate::ElementValue(inner) | FieldPredicate::ElementFields(inner),
        )
        | Conjunct::Not(inner) => count_compiled_regexes(inner),
        Conjunct::Expr(expression) if let Expression::MatchesSchema(schema) = &**expression => {
            schema.regex_count
        }
        Conjunct::Or(branches) => branches.iter().map(|it| count_compiled_regexes(it)).sum(),
        _ => 0,
    };
    conjuncts.iter().map(count_in_conjunct).sum()
}
