//! The interface between the engine and an index kind: the traits, their contexts, and the driver
//! that calls them. Nothing here depends on a particular kind.

pub(crate) mod change;
pub(crate) mod context;
pub(crate) mod definition;
pub(crate) mod dense_id;
pub(crate) mod document_iterator;
pub(crate) mod hierarchy;
pub(crate) mod index;
pub mod maintenance;
pub mod offer;
pub(crate) mod rollup;
pub(crate) mod shape_registry;
pub(crate) mod text;
