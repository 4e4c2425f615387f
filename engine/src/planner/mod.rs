//! Chooses how to run a query. Each module imports only those below it in this table.
//!
//! | Module | Purpose |
//! |---|---|
//! | `pipeline_cache` | Plans pipelines and correlated joins through the plan cache |
//! | `pipeline_rewrite` | Replaces pipeline stages with a query, roll-ups or a traversal |
//! | `index_usage` | Finds the stale indexes that must catch up before an operation |
//! | `plan_cache` | Keeps parsed queries and their plans by shape |
//! | `instantiation` | Chooses a candidate for the bound operands and the snapshot |
//! | `access_path` | Collects index offers, traversals and unions |
//! | `optimizer` | Enumerates candidates and compares them |
//! | `cost` | Estimates the cost of a candidate |
//! | `candidate_plan` | Defines candidates and access paths, which borrow a snapshot |
//! | `physical_plan` | Builds the owned plan of a query shape |
//! | `binder` | Resolves hierarchy operators to their indexes |
//! | `row_stream` | Defines the stream of row ids |
//!
//! Nothing here names an index kind, and every plan gives the answer that a scan gives.
//!
//! # Result order
//!
//! On unchanged data and indexes, `skip` and `limit` select a slice of one sequence: the result of
//! the same query without them. Two rules ensure this.
//!
//! - **With a sort**, the order is total: the sort fields, then the row number ascending, in both
//!   sort directions. Every plan yields that order, so the choice of plan may use the limit. An
//!   access path replaces the sort only if it also orders ties by row, or if there can be none.
//! - **Without a sort**, the order is that of the driving access path, so neither the indexes nor
//!   the choice of that path may see `skip` or `limit`. They may decide only what preserves the
//!   order: the intersections and the batch sizes. See `optimizer::choose_unsorted_plan`.
//!   A deferred index can become usable between two pages, so a query that one could serve is
//!   ordered by row number instead, as if by a sort with no fields.

pub(crate) mod access_path;
pub(crate) mod binder;
pub(crate) mod candidate_plan;
pub(crate) mod cost;
pub(crate) mod index_usage;
pub(crate) mod instantiation;
pub(crate) mod optimizer;
pub(crate) mod physical_plan;
pub(crate) mod pipeline_cache;
pub(crate) mod pipeline_rewrite;
pub(crate) mod plan_cache;
pub(crate) mod row_stream;
pub(crate) mod text_binding;
