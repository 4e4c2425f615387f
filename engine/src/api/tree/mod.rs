//! The handle on a tree index: a hierarchy in which each node has one parent.
//!
//! Reads turn ids into rows, ask the index, and fetch documents. Writes only ever change documents,
//! through a statement, so the index learns of them as it does of any other write.

mod edit;
mod glob;
mod inheritance;
mod items;
mod name_path;
mod nested;
mod page_token;
mod paging;
mod position;
mod sibling_order;
mod traversal;
mod typed_walk;
mod walk;

use std::fmt;

use cladedb_index::tree::{Nodes, TreeIndex};
use cladedb_index::{Path, Result, RowId};

use super::access::{Access, WriteAccess};
use crate::catalog::ExecutionContext;
use crate::write::Statement;
use crate::{Collection, Database, IntoId};
pub use cladedb_index::tree::Rollup;
use compact_str::CompactString;
pub use items::NodeTotals;
pub use page_token::PageToken;
pub use paging::Page;
pub use position::Place;
pub use typed_walk::TypedVisit;
pub use walk::{Visit, Walker};

/// The forest that a collection's documents form through a parent field.
///
/// Siblings come in the order of the index's `orderBy` fields and then of `_id`, and descendants in
/// depth-first order. A call on an id that no document has returns
/// [`Error::NotFound`](crate::Error::NotFound).
///
/// ```
/// use cladedb::{Database, Place, bson::Document, doc};
///
/// let categories = Database::temporary()?.collection::<Document>("categories");
/// let tree = categories.ensure_tree("parent")?;
/// categories.insert_many([
///     doc! { "_id": "Books" },
///     doc! { "_id": "Programming", "parent": "Books" },
///     doc! { "_id": "Databases", "parent": "Programming" },
/// ])?;
/// assert_eq!(tree.descendant_count("Books")?, 2);
/// tree.move_to("Databases", Place::Under("Books"))?;
/// assert!(!tree.is_ancestor("Programming", "Databases")?);
/// # Ok::<(), cladedb::Error>(())
/// ```
pub struct Tree<T, A = Database> {
    collection: Collection<T, A>,
    /// The index's field, or its name.
    selector: CompactString,
}

impl<T, A: Access> Tree<T, A> {
    /// The same tree through another access, such as `&snapshot` or `&transaction`.
    #[inline]
    pub fn with<B: Access>(&self, access: B) -> Tree<T, B> {
        Tree { collection: self.collection.with(access), selector: self.selector.clone() }
    }

    /// The collection that holds the nodes.
    pub fn collection(&self) -> &Collection<T, A> {
        &self.collection
    }

    /// The number of ancestors, which is 0 for a root.
    #[inline]
    pub fn depth(&self, id: impl IntoId) -> Result<u32> {
        self.read_node(id, |nodes, row| nodes.depth(row))
    }

    /// Whether `descendant` lies below `ancestor`. No node is its own ancestor.
    #[inline]
    pub fn is_ancestor(&self, ancestor: impl IntoId, descendant: impl IntoId) -> Result<bool> {
        ancestor.with_value_ref(|ancestor| {
            descendant.with_value_ref(|descendant| {
                self.read(|nodes| {
                    let (top, row) = nodes.rows(ancestor, descendant)?;
                    Ok(nodes.distance(top, row)? > Some(0))
                })
            })
        })
    }

    /// The number of nodes below this one, in logarithmic time.
    #[inline]
    pub fn descendant_count(&self, id: impl IntoId) -> Result<u64> {
        self.read_node(id, |nodes, row| nodes.descendant_count(row))
    }

    /// The count, sum, minimum and maximum of the numbers in `field`, over a node and its
    /// descendants. It takes logarithmic time if the index lists the field under `rollup`; any
    /// other field, and a subtree with a Decimal128 in it, is read from the documents.
    pub fn rollup(&self, id: impl IntoId, field: &str) -> Result<Rollup> {
        let field = Path::parse(field)?;
        self.read_node(id, |nodes, row| nodes.rollup(row, &field))
    }

    #[inline]
    pub(super) fn read<R>(&self, mut operation: impl FnMut(Nodes<'_>) -> Result<R>) -> Result<R> {
        self.collection.access().read(|source| operation(self.nodes(source)?))
    }

    /// Asks about one node.
    #[inline]
    fn read_node<R>(
        &self,
        id: impl IntoId,
        mut operation: impl FnMut(Nodes<'_>, RowId) -> Result<R>,
    ) -> Result<R> {
        id.with_value_ref(|id| self.read(|nodes| operation(nodes, nodes.row(id)?)))
    }
}

impl<T, A: WriteAccess> Tree<T, A> {
    /// Runs one statement, unless there is no such index.
    #[inline]
    fn write<R>(&self, body: impl FnOnce(&mut Statement<'_, '_>) -> Result<R>) -> Result<R> {
        self.collection.access().write(|writer| {
            self.nodes(writer.source())?;
            writer.statement(self.collection.name(), body)
        })
    }
}

impl<T, A> Tree<T, A> {
    #[inline]
    pub(super) fn new(collection: Collection<T, A>, selector: &str) -> Self {
        Self { collection, selector: CompactString::new(selector) }
    }

    #[inline(always)]
    fn nodes<'s>(&self, source: ExecutionContext<'s>) -> Result<Nodes<'s>> {
        let (collection, selector) = (self.collection.name(), &self.selector);
        let (index, context) =
            source.select_hierarchy::<TreeIndex>(collection, selector, "tree")?;
        Ok(index.nodes(context))
    }
}

impl<T, A: Access> Clone for Tree<T, A> {
    fn clone(&self) -> Self {
        self.with(self.collection.access().clone())
    }
}

impl<T, A: fmt::Debug> fmt::Debug for Tree<T, A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Tree");
        fields.field("collection", &self.collection).field("index", &self.selector).finish()
    }
}
