//! Runs queries and pipelines on a snapshot. Each module imports only those below it in this table.
//!
//! | Module | Purpose |
//! |---|---|
//! | `pipeline` | Opens one operator for each stage |
//! | `document_operators` | Pipeline stages and `distinct` |
//! | `explain` | Runs a query and reports its statistics |
//! | `builder` | The entry points `find` and `count` |
//! | `cursor` | Opens a plan; sorts, skips, limits and projects |
//! | `node_properties` | Computes `$meta` values |
//! | `subtree_items` | Totals the documents that name the nodes of a subtree |
//! | `plan_description` | Formats plans for `explain` |
//! | `row_operators` | Intersect, unite, merge, fetch, filter and sort rows |
//! | `memory_budget` | Limits the heap usage of an operator |
//!
//! The order of results is specified in [`crate::planner`].

mod builder;
mod cursor;
mod document_operators;
mod explain;
mod external_sort;
mod memory_budget;
mod node_properties;
pub(crate) mod pipeline;
mod plan_description;
mod row_operators;
pub(crate) mod subtree_items;

pub(crate) use self::builder::{count, find};
pub(crate) use self::cursor::QueryCursor;
pub(crate) use self::document_operators::distinct::distinct;
pub(crate) use self::explain::{explain, explain_count};
pub(crate) use crate::query::prepared::Query;
