//! The engine's tests through its public API, in one binary so that they are linked once.

mod aggregation;
mod application_api;
mod change_feed;
mod closures;
mod collations;
mod collections;
mod commands;
#[cfg(feature = "transfer")]
mod conformance;
mod decimals;
mod decoding;
mod durability;
mod edge_documents;
mod every_plan;
mod expressions;
mod followers;
#[cfg(feature = "transfer")]
mod golden_plans;
mod hierarchy_rules;
mod indexes;
mod lagging_indexes;
mod manual;
mod order_by;
mod paging;
mod plan_cache;
mod planner;
mod prepared;
mod quantities;
mod query_costs;
mod rust_types;
mod schema_changes;
mod shapes;
mod spilling;
mod stored_timestamps;
mod stress;
mod support;
#[cfg(feature = "text")]
mod text_search;
mod transactions;
#[cfg(feature = "transfer")]
mod transfer;
mod tree_model;
mod trees;
mod typed_results;
mod views;
