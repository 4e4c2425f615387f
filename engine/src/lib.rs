//! An embedded document database for data that is a hierarchy.
//!
//! A [`Database`] is a directory that holds collections of BSON documents. Queries and updates are
//! MongoDB's, written with [`doc!`]. Documents are your own serde types, or [`DocRef`]s that are
//! read in place.
//!
//! ```
//! use cladedb::{Database, Place, doc};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Category {
//!     #[serde(rename = "_id")]
//!     name: String,
//!     parent: Option<String>,
//! }
//!
//! let rows = [("Books", None), ("Programming", Some("Books")), ("Databases", Some("Programming"))]
//!     .map(|(name, parent)| Category { name: name.into(), parent: parent.map(Into::into) });
//!
//! let db = Database::temporary()?; // or Database::open("shop.clade")?
//! let categories = db.collection::<Category>("categories");
//! let tree = categories.ensure_tree("parent")?;
//! categories.insert_many(rows)?;
//! for category in tree.descendants("Programming")? {
//!     assert_eq!(category?.name, "Databases");
//! }
//! tree.move_to("Databases", Place::Under("Books"))?;
//! assert_eq!(categories.count_documents(doc! { "_id": { "$descendantOf": "Programming" } })?, 0);
//! # Ok::<(), cladedb::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | open a database | [`Database::open`], [`Options`] |
//! | read and write documents | [`Collection`] |
//! | query and edit a hierarchy | [`Tree`] for one parent, [`Closure`] for many |
//! | join and total documents by a compound key | [`View`] |
//! | search text, with the feature `text` | [`Collection::search`] |
//! | make several reads of one state, without copying | [`Snapshot`] |
//! | make several writes atomic | [`Transaction`] |
//! | keep a copy of a collection or a subtree up to date | [`Collection::changes`] |
//! | run MongoDB's command documents | [`Database::run_command`] |
//! | import and export JSON, CSV and BSON | `transfer`, with the feature of that name |
//! | write an index kind of your own | [`index`] |
//!
//! Every handle has the same methods on a database, a snapshot and a transaction: see [`Access`].
//! Every fallible call returns the one [`Error`].

mod api;
mod catalog;
mod command;
mod executor;
mod planner;
mod query;
mod spill_file;
mod store;
#[cfg(feature = "transfer")]
pub mod transfer;
mod write;

pub use api::access::{Access, BorrowAccess, WriteAccess};
pub use api::bulk_load::Load;
pub use api::change_feed::{ChangeCursor, ChangeQuery, FeedEvent};
pub use api::closure::{Closure, PartQuantity};
pub use api::collection::{
    Aggregate, Collection, Find, Modify, PreparedQuery, PreparedUpdate, RawCursor,
};
pub use api::collection::{DeleteResult, InsertManyResult, InsertOneResult, UpdateResult};
pub use api::collection::{Search, SearchHit};
pub use api::commit_watcher::CommitWatcher;
pub use api::cursor::Cursor;
pub use api::database::Database;
pub use api::decode::Decode;
pub use api::id::IntoId;
pub use api::maintenance::{CheckReport, CollectionStats, IndexStats, Problem, Stats};
pub use api::operand::to_bson;
pub use api::options::Options;
pub use api::snapshot::{Reader, Snapshot};
pub use api::transaction::Transaction;
pub use api::tree::{NodeTotals, Page, PageToken, Place, Rollup, Tree, TypedVisit, Visit, Walker};
pub use api::view::{ReducedRow, View, ViewQuery, ViewRow};
pub use bson;
pub use cladedb_index::DocumentIterator as Fetched;
pub use cladedb_index::view::{
    Emitter, Grouping, Groups, MapView, RawViewRow, RawViewRows, Reduce,
};
pub use cladedb_index::{
    DocRef, DocumentIterator, Elements, Error, Fields, Result, Value, ValueRef,
};
pub use store::Durability;
pub use write::ReturnDocument;

/// What an index kind of your own is written with.
///
/// Implement [`IndexKind`](index::IndexKind) and [`Index`](index::Index), or the shorter
/// [`keyed::KeyedIndex`](index::keyed::KeyedIndex), and register the
/// kind with [`Options::index_kind`].
/// [`memory::MemoryCollection`](index::memory::MemoryCollection)
/// tests one with no database.
pub mod index {
    #[doc(inline)]
    pub use cladedb_index::{
        Change, Clustering, Definition, Direction, DocBuilder, DocRef, Documents, Edges, FollowUp,
        Forest, Hierarchy, Index, IndexKind, Layout, Loader, MAX_DOCUMENT_BYTES, MAX_NESTING,
        NodeProperty, Path, PathMatch, Predicate, ReachableSet, ReadContext, RowId, RowIdStream,
        RowList, RowSet, Sum, SumAccumulator, TextMatches, TextQuery, TextSearcher, Traversal,
        TraversalDirection, TreeReader, TypeOrder, Value, ValueRef, WriteContext, key, keyed,
        memory, offer, segments, storage,
    };

    /// The names under which version 0.1 documents these types.
    #[doc(no_inline)]
    pub use cladedb_index::{
        NodeProperty as Meta, PathMatch as Found, ReachableSet as Reached, RowId as Row,
        RowIdStream as Rows, Traversal as Reach, TraversalDirection as Toward,
        TypeOrder as Bracket,
    };
}

/// What the expansion of [`doc!`] refers to. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::operand::{FieldPath, SelectDirect, SelectInto, SelectSerialize, Selector};
}

/// The store of bytes, for this project's benchmarks and fuzz targets. It changes without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::store::{CATALOG, Config, Store, StoreSnapshot, StoreTransaction};
}

/// Runs the examples of the manual as tests.
#[cfg(all(doctest, feature = "transfer"))]
mod manual {
    macro_rules! page {
        ($name:ident, $path:literal) => {
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        };
    }

    page!(readme, "README.md");
    page!(api, "docs/api.md");
    page!(change_feed, "docs/change-feed.md");
    page!(collations, "docs/collations.md");
    page!(commands, "docs/commands.md");
    page!(graphs, "docs/graphs.md");
    page!(indexes, "docs/indexes.md");
    page!(hierarchies, "docs/hierarchies.md");
    page!(migrating, "docs/migrating.md");
    page!(queries, "docs/queries.md");
    page!(rust_types, "docs/rust-types.md");
    page!(schema_changes, "docs/schema-changes.md");
    #[cfg(feature = "text")]
    page!(search, "docs/search.md");
    page!(tutorial, "docs/tutorial.md");
    page!(views, "docs/views.md");
    page!(writing_an_index, "docs/writing-an-index.md");
}
