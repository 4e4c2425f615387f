//! Aggregation pipelines: their stages, and the work of each that needs no storage.

mod bucket;
mod field_copy;
mod group;
mod join;
mod stage;
mod unwind;

pub(crate) use self::field_copy::{copy_with_field, copy_with_value};
pub(crate) use self::group::{GroupSpec, GroupTable, NumberSummary};
pub(crate) use self::join::{GraphLookup, for_each_join_value};
pub(crate) use self::stage::{Lookup, Stage, parse};
pub(crate) use self::unwind::Unwind;
