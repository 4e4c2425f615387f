//! Operators on batches of row ids, up to the fetch and the sort of stored documents.

pub(super) mod batch_filter;
pub(super) mod fetch;
mod intersection;
mod merge;
mod operator_builder;
mod reverse;
mod row_budget;
pub(super) mod sort;
pub(super) mod text_ranking;
mod union;
