//! MongoDB's query language as pure functions of documents.
//!
//! Everything here is parsed once and then runs on raw BSON. Nothing reads storage: what a query
//! needs from a hierarchy comes in through a callback. Parsing refuses deep nesting, which bounds
//! the recursion of all that runs afterwards.

mod accumulator;
pub(crate) mod arithmetic;
mod element_order;
mod expression;
mod filter;
mod json_schema;
mod operand;
mod output;
mod path_trie;
pub(crate) mod pipeline;
pub(crate) mod prepared;
mod projection;
mod ranked_values;
mod regex;
pub(crate) mod shape_cache;
mod sort;
pub(crate) mod template;
#[cfg(test)]
mod tests;
pub(crate) mod timestamp;
mod update;
mod validator;

pub(crate) use self::expression::{MetaProperty, no_meta};
pub(crate) use self::filter::{
    Conjunct, FieldPredicate, Filter, PlainClause, TraversalSpec, no_hierarchy,
};
pub(crate) use self::operand::as_compared;
#[cfg(feature = "transfer")]
pub(crate) use self::output::rebuild;
pub(crate) use self::output::{check_size, overwrite};
pub(crate) use self::projection::Projection;
pub(crate) use self::sort::{Sort, SortField};
pub(crate) use self::update::Update;
pub(crate) use self::validator::Validator;
pub(crate) use filter::index_predicate::compile_predicate;
