//! The expressions of aggregation, computed projections and `$expr`.

mod ast;
mod collation;
mod computed;
mod functions;
mod parse;

pub(super) use self::ast::{Bindings, Context, Expression, MetaSource, UNBOUND_MARKER};
pub(crate) use self::ast::{MetaProperty, no_meta};
pub(super) use self::collation::{bind_collation, get_bound_collation};
pub(super) use self::parse::{ExpressionParser, plain_name, variable_name};
