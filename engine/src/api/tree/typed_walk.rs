//! Depth-first walks that yield owned Rust values, through any access.

use cladedb_index::tree::Step;
use cladedb_index::{Result, Value};
use serde::de::DeserializeOwned;

use super::Tree;
use crate::api::access::Access;
use crate::api::decode::make_decoder;
use crate::{Cursor, IntoId};

/// A node from [`Tree::walk_typed`], with its position in the walk.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypedVisit<T> {
    /// The node.
    pub node: T,
    /// The distance from the start of the walk.
    pub depth: u32,
    /// Whether the node has children, even beyond `max_depth`.
    pub has_children: bool,
}

impl<T: DeserializeOwned + 'static, A: Access> Tree<T, A> {
    /// As [`walk`](Self::walk), but yields each node as a `T`, and needs no snapshot. To skip
    /// branches, use `walk` and [`Visit::decode`](crate::api::tree::Visit::decode).
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let pages = Database::temporary()?.collection::<Document>("pages");
    /// pages.insert_many([doc! { "_id": "Home" }, doc! { "_id": "About", "parent": "Home" }])?;
    /// let last = pages.ensure_tree("parent")?.walk_typed("Home", u32::MAX)?.last().unwrap()?;
    /// assert_eq!((last.depth, last.node), (1, doc! { "_id": "About", "parent": "Home" }));
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn walk_typed(&self, id: impl IntoId, max_depth: u32) -> Result<Cursor<TypedVisit<T>>> {
        self.open_typed_walk(Some(&id.into_id()?), max_depth)
    }

    /// As [`walk_typed`](Self::walk_typed), over all the trees, with their roots at depth 0.
    pub fn walk_forest_typed(&self, max_depth: u32) -> Result<Cursor<TypedVisit<T>>> {
        self.open_typed_walk(None, max_depth)
    }

    fn open_typed_walk(&self, id: Option<&Value>, max_depth: u32) -> Result<Cursor<TypedVisit<T>>> {
        self.collection.access().iterate(|source| {
            let nodes = self.nodes(source)?;
            let start_row = id.map(|id| nodes.row(id.as_ref())).transpose()?;
            let mut walk = nodes.walk(start_row, 0..=max_depth)?;
            let steps = std::iter::from_fn(move || walk.step().transpose());
            let decode = make_decoder(&self.collection.name);
            Ok(Box::new(steps.map(move |step| {
                let Step { row, depth, has_children, .. } = step?;
                Ok(TypedVisit { node: decode(nodes.document(row))?, depth, has_children })
            })))
        })
    }
}
