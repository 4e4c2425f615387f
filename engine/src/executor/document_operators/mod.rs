//! Operators that consume one document at a time: the pipeline stages and `distinct`.

pub(super) mod distinct;
pub(super) mod facet;
pub(super) mod filter;
pub(super) mod graph_lookup;
pub(super) mod group;
mod hash_table;
pub(super) mod join_probe;
pub(super) mod limit;
pub(super) mod lookup;
pub(super) mod map;
pub(super) mod operator;
pub(super) mod query_source;
pub(super) mod sort;
mod spilled_join_table;
pub(super) mod summary;
pub(super) mod union_with;
pub(super) mod unwind;
