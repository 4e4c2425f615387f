//! Filters: their parsed form, their parser and their evaluation.

mod ast;
mod collated_predicate;
mod collation;
mod glob;
pub(crate) mod index_predicate;
mod matching;
mod operand;
mod parameters;
mod parse;
mod rewrite;
mod text;

pub(crate) use self::ast::{Conjunct, FieldPredicate, Filter, TraversalSpec, no_hierarchy};
pub(crate) use self::matching::PlainClause;
pub(crate) use self::parameters::{Parameter, ShapeWriter};
pub(super) use self::parse::is_field_operator;
