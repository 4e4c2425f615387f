//! Listing and counting a node's descendants and ancestors.

use bson::Bson;
use cladedb_index::closure::Relatives;
use cladedb_index::{DocumentIterator, ReachableSet, Result, Traversal, TraversalDirection, Value};
use serde::de::DeserializeOwned;

use super::Closure;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::catalog::ExecutionContext;
use crate::{Cursor, IntoId};

impl<T, A> Closure<T, A> {
    #[inline]
    fn relatives<'s>(
        &self,
        source: ExecutionContext<'s>,
        id: &Value,
        toward: TraversalDirection,
    ) -> Result<Relatives<'s>> {
        let (index, context) = self.resolve_index(source)?;
        let start = [id.as_ref()];
        let mut reach = Traversal::new(&start, toward);
        (reach.min_depth, reach.max_depth) = (self.min_depth, self.max_depth);
        reach.scope = self.scope_value();
        index.relatives(context, &reach)
    }
}

impl<T, A: Access> Closure<T, A> {
    /// The ids below a node, each once, nearest first.
    pub fn descendant_ids(&self, id: impl IntoId) -> Result<Vec<Bson>> {
        self.ids(&id.into_id()?, TraversalDirection::Descendants)
    }

    /// The ids above a node, each once, nearest first.
    pub fn ancestor_ids(&self, id: impl IntoId) -> Result<Vec<Bson>> {
        self.ids(&id.into_id()?, TraversalDirection::Ancestors)
    }

    /// The number of nodes below a node, without listing them.
    pub fn descendant_count(&self, id: impl IntoId) -> Result<u64> {
        let id = id.into_id()?;
        self.collection
            .access()
            .read(|source| self.relatives(source, &id, TraversalDirection::Descendants)?.size())
    }

    fn ids(&self, id: &Value, toward: TraversalDirection) -> Result<Vec<Bson>> {
        self.collection.access().read(|source| {
            let mut ids = Vec::new();
            let relatives = self.relatives(source, id, toward)?;
            relatives.for_each_id(&mut |id| id.to_bson().map(|id| ids.push(id)))?;
            Ok(ids)
        })
    }
}

impl<T: DeserializeOwned + 'static, A: Access> Closure<T, A> {
    /// The documents below a node, each once, nearest first.
    ///
    /// Where documents are edges, these are the edges on the paths down from the node, in no set
    /// order, and the documents without a link whose `node` is a descendant. The node's own edges
    /// to its children have [depth](Self::depths) 1. Depth 0 adds the documents whose `node` is
    /// `id`.
    pub fn descendants(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.documents(&id.into_id()?, TraversalDirection::Descendants)
    }

    /// As [`descendants`](Self::descendants), but upwards.
    pub fn ancestors(&self, id: impl IntoId) -> Result<Cursor<T>> {
        self.documents(&id.into_id()?, TraversalDirection::Ancestors)
    }

    fn documents(&self, id: &Value, toward: TraversalDirection) -> Result<Cursor<T>> {
        self.collection.access().iterate(|source| {
            let documents = self.relatives(source, id, toward)?.documents()?;
            Ok(Box::new(documents.map(make_decoder(&self.collection.name))))
        })
    }
}

impl<'a, T, A: BorrowAccess<'a>> Closure<T, A> {
    /// As [`descendants`](Self::descendants), but the documents are borrowed, not copied.
    #[inline]
    pub fn descendants_raw(&self, id: impl IntoId) -> Result<DocumentIterator<'a>> {
        let source = self.collection.access().source();
        self.relatives(source, &id.into_id()?, TraversalDirection::Descendants)?.documents()
    }

    /// As [`ancestors`](Self::ancestors), but the documents are borrowed, not copied.
    #[inline]
    pub fn ancestors_raw(&self, id: impl IntoId) -> Result<DocumentIterator<'a>> {
        let source = self.collection.access().source();
        self.relatives(source, &id.into_id()?, TraversalDirection::Ancestors)?.documents()
    }
}
