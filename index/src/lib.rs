//! The index trait of [cladedb](https://docs.rs/cladedb), the built-in index kinds, and the
//! borrowed BSON values, field paths and key encoding that they share.
//!
//! Nothing here knows of files, pages or locks: an index works on the tables of [`storage`].
//!
//! Depend on `cladedb`, which exports the stable part of this crate. The rest serves the engine,
//! and may change in any release.

mod contract;
mod document;
mod error;
pub mod key;
mod kinds;
pub mod storage;
mod support;
mod testing;

/// Tables and a collection in memory, for testing an index kind without a database.
///
/// They are written for obvious correctness, and are not optimized.
pub mod memory {
    pub use crate::testing::collection::MemoryCollection;
    pub use crate::testing::tables::MemoryStorage;
}

pub use contract::change::{Change, FollowUp};
pub use contract::context::{Documents, IndexTableIds, ReadContext, TreeReader, WriteContext};
pub use contract::definition::{CompileFilter, Definition, Predicate};
pub use contract::document_iterator::DocumentIterator;
pub use contract::hierarchy::{
    Edges, Forest, Hierarchy, ItemSpec, NodeProperty, ReachableSet, Traversal, TraversalDirection,
};
pub use contract::index::{Clustering, Index, IndexKind};
#[doc(hidden)]
pub use contract::shape_registry::{DocumentEncoder, ShapeRegistry};
pub use contract::text::{TextMatches, TextQuery, TextSearcher};
pub use contract::{maintenance, offer};
pub use document::borrowed::{DocRef, Elements, FieldName, Fields, ValueRef};
pub use document::builder::DocBuilder;
#[doc(hidden)]
pub use document::column::BlockMatches;
pub use document::compare::TypeOrder;
pub use document::limits::{MAX_DOCUMENT_BYTES, MAX_NESTING, MAX_WRAPPED_NESTING};
#[doc(hidden)]
pub use document::option_reader::OptionReader;
pub use document::owned::Value;
pub use document::path::{Path, PathMatch};
pub use document::serializer::{serialize_document, serialize_operand};
pub use document::sum::Sum;
pub use document::sum_accumulator::SumAccumulator;
pub use document::{decimal, segments};
pub use error::{Error, Result};
#[cfg(feature = "text")]
pub use kinds::text;
pub use kinds::{closure, interval, ordered, prefix, primary, tree, view};
pub use storage::row_set::RowSet;
pub use storage::rows::{RowIdStream, RowList};
pub use storage::{Direction, Layout, RowId};
pub use support::bulk_loader::Loader;
pub use support::keyed;
