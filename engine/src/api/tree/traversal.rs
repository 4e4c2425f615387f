//! Lists of a node's relatives, as Rust values or as borrowed documents.

use bson::Bson;
use cladedb_index::tree::Nodes;
use cladedb_index::{DocRef, DocumentIterator, Path, Result, ValueRef};
use serde::de::DeserializeOwned;

use super::Tree;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::{Cursor, IntoId};

/// Which relatives of a node are wanted.
#[derive(Clone, Copy)]
enum Axis {
    Children,
    Descendants,
    Subtree,
    Ancestors,
    Siblings,
}

impl Axis {
    #[inline(always)]
    fn of<'s>(self, nodes: Nodes<'s>, id: ValueRef<'_>) -> Result<DocumentIterator<'s>> {
        let row = nodes.row(id)?;
        if !matches!(self, Self::Ancestors) {
            nodes.prefetch_near(row);
        }
        Ok(match self {
            Self::Children => nodes.documents(nodes.children(Some(row))?),
            Self::Descendants => nodes.documents(nodes.walk(Some(row), 1..=u32::MAX)?),
            Self::Subtree => nodes.documents(nodes.walk(Some(row), 0..=u32::MAX)?),
            Self::Ancestors => nodes.lineage(row)?,
            Self::Siblings => {
                let mut rows = nodes.children(nodes.parent(row)?)?.into_rows()?;
                rows.retain(|&sibling| sibling != row);
                nodes.documents_of(rows)
            }
        })
    }
}

impl<T: DeserializeOwned + 'static, A: Access> Tree<T, A> {
    /// The parent, or `None` for a root.
    pub fn parent(&self, id: impl IntoId) -> Result<Option<T>> {
        self.read_node(id, |nodes, row| {
            nodes.parent(row)?.map(|row| self.decode(nodes.document(row)?)).transpose()
        })
    }

    /// The children, in order.
    pub fn children(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.list(Axis::Children, id)
    }

    /// The nodes below this one, depth first.
    pub fn descendants(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.list(Axis::Descendants, id)
    }

    /// The node itself and then its descendants.
    pub fn subtree(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.list(Axis::Subtree, id)
    }

    /// The nodes above this one, from the root down.
    pub fn ancestors(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.list(Axis::Ancestors, id)
    }

    /// The other children of the node's parent, in order. The siblings of a root are the other roots.
    pub fn siblings(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.list(Axis::Siblings, id)
    }

    /// The nodes that have no parent, in order.
    pub fn roots(&self) -> Result<Cursor<T>> {
        self.collection.access().iterate(|source| {
            let nodes = self.nodes(source)?;
            Ok(Box::new(
                nodes.documents(nodes.children(None)?).map(make_decoder(&self.collection.name)),
            ))
        })
    }

    /// The nodes of a subtree that have no children, depth first. A leaf is its own only leaf.
    pub fn leaves(&self, id: impl IntoId) -> Result<Cursor<T>> {
        let id = id.into_id()?;
        self.collection.access().iterate(|source| {
            let nodes = self.nodes(source)?;
            let mut walk = nodes.walk(Some(nodes.row(id.as_ref())?), 0..=u32::MAX)?;
            let steps = std::iter::from_fn(move || walk.step().transpose());
            let leaves = steps.filter(|step| !step.as_ref().is_ok_and(|step| step.has_children));
            let decode = make_decoder(&self.collection.name);
            Ok(Box::new(leaves.map(move |step| decode(nodes.document(step?.row)))))
        })
    }

    /// The deepest node whose subtree holds both nodes, which may be one of the two. It is `None`
    /// if they have different roots.
    pub fn lowest_common_ancestor(&self, a: impl IntoId, b: impl IntoId) -> Result<Option<T>> {
        let (a, b) = (a.into_id()?, b.into_id()?);
        self.read(|nodes| {
            find_common_ancestor(nodes, a.as_ref(), b.as_ref())?
                .map(|node| self.decode(node))
                .transpose()
        })
    }

    #[inline]
    fn decode(&self, node: DocRef<'_>) -> Result<T> {
        node.decode_in(self.collection.name())
    }

    fn list(&self, axis: Axis, id: impl IntoId) -> Result<Cursor<T>> {
        let id = id.into_id()?;
        let access = self.collection.access();
        access.iterate(|source| {
            Ok(Box::new(
                axis.of(self.nodes(source)?, id.as_ref())?.map(make_decoder(&self.collection.name)),
            ))
        })
    }
}

impl<T, A: Access> Tree<T, A> {
    /// The value of `field` in each node from the root down to this one, or null where it is absent.
    pub fn breadcrumbs(&self, id: impl IntoId, field: &str) -> Result<Vec<Bson>> {
        let field = Path::parse(field)?;
        self.read_node(id, |nodes, row| {
            let trail = nodes.lineage(row)?.chain([nodes.document(row)]);
            trail.map(|node| field.get(node?).unwrap_or(ValueRef::NULL).to_bson()).collect()
        })
    }
}

impl<'a, T, A: BorrowAccess<'a>> Tree<T, A> {
    /// As [`parent`](Self::parent), but the document is borrowed, not copied.
    #[inline]
    pub fn parent_raw(&self, id: impl IntoId) -> Result<Option<DocRef<'a>>> {
        let nodes = self.borrow_nodes()?;
        nodes.parent(nodes.row(id.into_id()?.as_ref())?)?.map(|row| nodes.document(row)).transpose()
    }

    /// As [`children`](Self::children), but the documents are borrowed, not copied.
    #[inline]
    pub fn children_raw(&self, id: impl IntoId) -> Result<DocumentIterator<'a>> {
        id.with_value_ref(|id| Axis::Children.of(self.borrow_nodes()?, id))
    }

    /// As [`descendants`](Self::descendants), but the documents are borrowed, not copied.
    #[inline]
    pub fn descendants_raw(&self, id: impl IntoId) -> Result<DocumentIterator<'a>> {
        id.with_value_ref(|id| Axis::Descendants.of(self.borrow_nodes()?, id))
    }

    /// As [`subtree`](Self::subtree), but the documents are borrowed, not copied.
    #[inline]
    pub fn subtree_raw(&self, id: impl IntoId) -> Result<DocumentIterator<'a>> {
        id.with_value_ref(|id| Axis::Subtree.of(self.borrow_nodes()?, id))
    }

    /// As [`ancestors`](Self::ancestors), but the documents are borrowed, not copied.
    #[inline]
    pub fn ancestors_raw(&self, id: impl IntoId) -> Result<DocumentIterator<'a>> {
        id.with_value_ref(|id| Axis::Ancestors.of(self.borrow_nodes()?, id))
    }

    /// As [`roots`](Self::roots), but the documents are borrowed, not copied.
    pub fn roots_raw(&self) -> Result<DocumentIterator<'a>> {
        let nodes = self.borrow_nodes()?;
        Ok(nodes.documents(nodes.children(None)?))
    }

    /// As [`lowest_common_ancestor`](Self::lowest_common_ancestor), but the document is borrowed,
    /// not copied.
    #[inline]
    pub fn lowest_common_ancestor_raw(
        &self,
        a: impl IntoId,
        b: impl IntoId,
    ) -> Result<Option<DocRef<'a>>> {
        a.with_value_ref(|a| b.with_value_ref(|b| find_common_ancestor(self.borrow_nodes()?, a, b)))
    }

    #[inline(always)]
    pub(super) fn borrow_nodes(&self) -> Result<Nodes<'a>> {
        self.nodes(self.collection.access().source())
    }
}

#[inline(always)]
fn find_common_ancestor<'s>(
    nodes: Nodes<'s>,
    a: ValueRef<'_>,
    b: ValueRef<'_>,
) -> Result<Option<DocRef<'s>>> {
    let (a, b) = nodes.rows(a, b)?;
    nodes.lowest_common_ancestor(a, b)?.map(|row| nodes.document(row)).transpose()
}
